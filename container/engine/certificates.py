"""Makes an inner container trust the gateway's certificate, as well as all it trusted before."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import java_store

# Where the container sees the certificates. It is under /dev, since a mount point anywhere else
# would be left in the images that `docker build` makes.
FOLDER = "/dev/sandgate-trust"
# This file exists only once the gateway opens any TLS connection.
_SANDBOX_CERTIFICATES = Path("/sandgate/engine/certificates.crt")
_BUNDLE = f"{FOLDER}/certificates.crt"
_BUNDLE_VARIABLES = (
    *("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT", "DENO_CERT"),
    *("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO"),
)
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
)
_MAX_BYTES = 1 << 22


def _as_mapping(variables: list[str]) -> dict[str, str]:
    return {name: value for name, _, value in (variable.partition("=") for variable in variables)}


def with_variables(variables: list[str]) -> list[str]:
    """The variables, with more added that point programs at the mounted certificates.

    Java and apt read none of the usual variables, so each gets a setting of its own.
    """
    found = _as_mapping(variables) | dict.fromkeys(_BUNDLE_VARIABLES, _BUNDLE)
    found.setdefault("APT_CONFIG", f"{FOLDER}/apt.conf")
    java = found.get("JAVA_TOOL_OPTIONS", "")
    if "javax.net.ssl.trustStore=" not in java:
        found["JAVA_TOOL_OPTIONS"] = f"{java} -Djavax.net.ssl.trustStore={FOLDER}/cacerts".strip()
    return [f"{name}={value}" for name, value in found.items()]


def _read_container_file(config: dict[str, Any], bundle: Path, path: str) -> bytes:
    """The content of `path` as the container will see it, from its image or from a bind mount.

    The result is empty if the file is missing or too large.
    """
    file = Path(bundle, config["root"]["path"], path.lstrip("/"))
    for mount in config["mounts"]:
        if mount.get("type") == "bind" and Path(path).is_relative_to(mount["destination"]):
            file = Path(mount["source"], os.path.relpath(path, mount["destination"]))
    with suppress(OSError):
        if file.is_file() and file.stat().st_size < _MAX_BYTES:
            return file.read_bytes()
    return b""


def mount_for(config: dict[str, Any], bundle: Path) -> dict[str, Any] | None:
    """Writes the container's certificate files, and returns the mount that brings them in.

    Returns None if the gateway opens no TLS. The files go in `bundle`, runc's folder for the
    container, which is removed with the container.
    """
    if not _SANDBOX_CERTIFICATES.exists():
        return None
    variables = _as_mapping(config["process"].get("env", []))
    paths = {
        *_SYSTEM_BUNDLES,
        *(variables[name] for name in _BUNDLE_VARIABLES if name in variables),
    }
    parts = [
        _SANDBOX_CERTIFICATES.read_bytes(),
        *(_read_container_file(config, bundle, path) for path in paths),
    ]
    trusted = b"\n".join(parts)
    folder = bundle.resolve() / "sandgate-trust"
    folder.mkdir(exist_ok=True)
    folder.chmod(0o755)
    files = {
        "certificates.crt": trusted,
        "cacerts": java_store.from_pem(trusted),
        "apt.conf": f'Acquire::https::CaInfo "{_BUNDLE}";\n'.encode(),
    }
    for name, content in files.items():
        (folder / name).write_bytes(content)
        (folder / name).chmod(0o644)
    return {"type": "bind", "source": str(folder), "destination": FOLDER, "options": ["bind"]}

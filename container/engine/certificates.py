"""Has a container trust the sandbox's gateway, beside all that it trusted before."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import java_store

FOLDER = "/dev/sandgate-trust"  # In the container. Elsewhere, a build would keep a trace.
_OF_THE_SANDBOX = Path("/sandgate/engine/certificates.crt")  # Once the gateway opens any TLS.
_BUNDLE = f"{FOLDER}/certificates.crt"
_NAMING_A_BUNDLE = (
    *("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "PIP_CERT", "DENO_CERT"),
    *("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO"),
)
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
)
_LARGEST = 1 << 22


def _as_mapping(variables: list[str]) -> dict[str, str]:
    return {name: value for name, _, value in (variable.partition("=") for variable in variables)}


def with_variables(variables: list[str]) -> list[str]:
    """Java and apt each take certificates in a way of their own."""
    found = _as_mapping(variables) | dict.fromkeys(_NAMING_A_BUNDLE, _BUNDLE)
    found.setdefault("APT_CONFIG", f"{FOLDER}/apt.conf")
    java = found.get("JAVA_TOOL_OPTIONS", "")
    if "javax.net.ssl.trustStore=" not in java:
        found["JAVA_TOOL_OPTIONS"] = f"{java} -Djavax.net.ssl.trustStore={FOLDER}/cacerts".strip()
    return [f"{name}={value}" for name, value in found.items()]


def _own_bundle(config: dict[str, Any], bundle: Path, path: str) -> bytes:
    """A file of the container that is yet to start, from its image or from a mount."""
    file = Path(bundle, config["root"]["path"], path.lstrip("/"))
    for mount in config["mounts"]:
        if mount.get("type") == "bind" and Path(path).is_relative_to(mount["destination"]):
            file = Path(mount["source"], os.path.relpath(path, mount["destination"]))
    with suppress(OSError):
        if file.is_file() and file.stat().st_size < _LARGEST:
            return file.read_bytes()
    return b""


def mount_for(config: dict[str, Any], bundle: Path) -> dict[str, Any] | None:
    """`bundle` is the container's folder for runc, which goes when the container does."""
    if not _OF_THE_SANDBOX.exists():
        return None
    variables = _as_mapping(config["process"].get("env", []))
    paths = {*_SYSTEM_BUNDLES, *(variables[name] for name in _NAMING_A_BUNDLE if name in variables)}
    parts = [_OF_THE_SANDBOX.read_bytes(), *(_own_bundle(config, bundle, path) for path in paths)]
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

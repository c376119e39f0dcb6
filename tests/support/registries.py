"""Package registries on loopback. Each has one made-up package, `greet`."""

import base64
import hashlib
import io
import json
import platform
import subprocess
import tarfile
import zipfile
from functools import cache
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from support.servers import Site

DEBIANS_MAVEN = Path("/usr/share/maven-repo")


def tarball(files, mode="w"):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(text.encode()), 0o755
            archive.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


class Files(Site):
    """Serves what `content` gives for a path."""

    def do_GET(self):
        self.server.seen.append(self.path)
        content = self.content(self.path[1:])
        self.reply(content or b"", 404 if content is None else 200)


class Npm(Files):
    """Has every npm package, at the server's `version`, and an empty Debian archive."""

    def files(self, package):
        return {}

    def content(self, path):
        area, _, name = path.replace("%2f", "/").partition("/")
        if area != "npm":
            return b"" if name.endswith("Packages") else None
        version, package = self.server.version, name.removesuffix(".tgz")
        manifest = {"name": package, "version": version, "bin": {package.split("/")[-1]: "main.js"}}
        script = f"#!/usr/bin/env node\nconsole.log('{package} {version}')"
        own = {"package/package.json": json.dumps(manifest), "package/main.js": script}
        packed = tarball(own | self.files(package))
        if name.endswith(".tgz"):
            return packed
        integrity = "sha512-" + base64.b64encode(hashlib.sha512(packed).digest()).decode()
        manifest["dist"] = {"tarball": f"{self.server.url}/{path}.tgz", "integrity": integrity}
        listing = {"name": name, "versions": {version: manifest}, "dist-tags": {"latest": version}}
        return json.dumps(listing).encode()


@cache
def debian_server():
    """Where this machine's apt gets Debian's security updates, as the stand-in base image does."""
    argv = ["apt-get", "indextargets", "--no-release-info", "--format", "$(SITE)"]
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    sites = subprocess.check_output([*argv, f"Release: {release}-security"], text=True)
    return sites.split()[0].removesuffix("/debian-security")


class DebianMirror(Files):
    """Passes Debian's archives on, laid out as mirrors have them."""

    def content(self, path):
        try:
            with urlopen(f"{debian_server()}/{path}") as answer:
                return answer.read()
        except HTTPError:
            return None


def _go_hash(files):
    rows = (
        f"{hashlib.sha256(files[name].encode()).hexdigest()}  {name}\n" for name in sorted(files)
    )
    return "h1:" + base64.b64encode(hashlib.sha256("".join(rows).encode()).digest()).decode()


class GoProxy(Files):
    MOD = "module example.test/greet\n"
    FILES = {
        "example.test/greet@v1.0.0/go.mod": MOD,
        "example.test/greet@v1.0.0/greet.go": 'package greet\nconst Text = "hello"\n',
    }
    SUMS = (
        f"example.test/greet v1.0.0 {_go_hash(FILES)}\n"
        f"example.test/greet v1.0.0/go.mod {_go_hash({'go.mod': MOD})}\n"
    )

    def content(self, path):
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            for name, text in self.FILES.items():
                archive.writestr(name, text)
        kinds = {
            "zip": packed.getvalue(),
            "mod": self.MOD.encode(),
            "info": b'{"Version":"v1.0.0"}',
        }
        return kinds.get(path.removeprefix("example.test/greet/@v/v1.0.0."))


class Crates(Files):
    CRATE = tarball(
        {
            "greet-1.0.0/Cargo.toml": '[package]\nname = "greet"\nversion = "1.0.0"\n',
            "greet-1.0.0/src/lib.rs": 'pub const TEXT: &str = "hello";\n',
        },
        "w:gz",
    )

    def content(self, path):
        entry = {"name": "greet", "vers": "1.0.0", "deps": [], "features": {}, "yanked": False}
        return {
            "config.json": json.dumps({"dl": f"{self.server.url}/crates"}).encode(),
            "gr/ee/greet": json.dumps(
                entry | {"cksum": hashlib.sha256(self.CRATE).hexdigest()}
            ).encode(),
            "crates/greet/1.0.0/download": self.CRATE,
        }.get(path)


class Maven(Files):
    """Debian's repository, which has Maven's plug-ins and JUnit."""

    def content(self, path):
        file = DEBIANS_MAVEN / path.removesuffix(".sha1")
        if not file.is_file():
            return None
        content = file.read_bytes()
        return hashlib.sha1(content).hexdigest().encode() if path.endswith(".sha1") else content

    @staticmethod
    def version_of(artifact):
        return max(
            path.name
            for path in (DEBIANS_MAVEN / artifact).iterdir()
            if path.name[0].isdigit() and "x" not in path.name and any(path.glob("*.jar"))
        )

"""Mirrors, a company CA and updates, against registries on loopback."""

import base64
import hashlib
import io
import json
import tarfile

import pytest
from support import conda
from support.engine import image_tags
from support.servers import Site, certificate
from support.shared import BUILD_ENV

from sandgate.agents.registry import BUILT_IN


class Mirror(Site):
    """Has every npm package, at the server's `version`, and an empty Debian archive."""

    def do_GET(self):
        self.server.seen.append(self.path)
        area, _, name = self.path[1:].replace("%2f", "/").partition("/")
        if area != "npm":
            return self.reply(b"", 200 if name.endswith("Packages") else 404)
        manifest = {"name": name.removesuffix(".tgz"), "version": self.server.version}
        content, packed = json.dumps(manifest).encode(), io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            member = tarfile.TarInfo("package/package.json")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
        if name.endswith(".tgz"):
            return self.reply(packed.getvalue())
        integrity = (
            "sha512-" + base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
        )
        manifest["dist"] = {"tarball": f"{self.server.url}{self.path}.tgz", "integrity": integrity}
        versions = {
            "versions": {manifest["version"]: manifest},
            "dist-tags": {"latest": manifest["version"]},
        }
        return self.reply(
            json.dumps({"name": name, **versions}).encode(), Content_Type="application/json"
        )


@pytest.mark.slow
def test_mirrors_a_ca_and_an_update(world, web):
    tls = certificate(world.root)
    mirror = web(handler=Mirror, tls=tls)
    mirror.version = "1.0.0"
    # A base that has the packages already, so that only the agents are really installed.
    ready = image_tags(world.home, (0, 0))[0]
    relaxed = 'Acquire::AllowInsecureRepositories "true";'
    world.write(
        {"Dockerfile": f"FROM {ready}\nRUN echo '{relaxed}' >/etc/apt/apt.conf.d/unsigned\n"},
        world.root / "base",
    )
    world.run(
        "docker",
        "build",
        "-q",
        "--network=none",
        "-t",
        "sandgate-test/ready",
        world.root / "base",
        env={"DOCKER_BUILDKIT": "0"},
    )
    registries = {name: f"{mirror.url}/{name}" for name in ("npm", "python", "apt")}
    world.configure(
        image={"base": "sandgate-test/ready", "ca_certs": [str(tls[0])], "registries": registries},
        network={"presets": ["packages"]},
    )
    world.write({".docker/config.json": '{"credsStore": "missing"}'}, world.user_home)
    world.sg("build")
    assert any(path.startswith("/apt/") for path in mirror.seen)
    world.sh("npm install inside; pip download by-pip || :; uv venv -q; uv pip install by-uv || :")
    assert {"/npm/inside.tgz", "/python/by-pip/", "/python/by-uv/"} <= set(mirror.seen)
    assert [rule["rule"] for rule in world.sg("net", "rules", "--json").json["rules"]] == [
        mirror.rule
    ]
    mirror.version = "2.0.0"
    assert [BUILT_IN["codex"].package, "1.0.0", "2.0.0"] in map(
        str.split, world.sg("build", "--update").stdout.splitlines()
    )
    world.sg("stop")
    world.configure(image={})
    assert len(world.sg("gc", "--json").json["removed"]) == 4


def test_our_variables_suit_an_older_node_and_quieten_a_newer_one(world):
    world.configure(mounts=[{"source": str(conda.install("nodejs=18")), "target": "/node"}])
    assert world.sh("/node/bin/node -p process.version").stdout.startswith("v18.")
    assert world.sh("node -e 'fetch(`http://a.invalid`).catch(() => {})' 2>&1").stdout == ""


def test_each_package_manager_is_asked_for_its_own_host(world):
    world.env |= BUILD_ENV
    world.write({"extra": "ENV YARN_REGISTRY=https://yarn.example.invalid\n"}, world.root)
    image = {"npm": ["yarn@1"], "dockerfile": str(world.root / "extra")}
    world.configure(image=image, network={"presets": ["packages"]})
    world.sh("true")
    assert "yarn.example.invalid" in world.sg("net", "rules").stdout

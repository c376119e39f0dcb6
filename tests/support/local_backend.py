"""A back end with no engine: it runs the real relay as a process of this machine.

It confines nothing, which is why it is not part of Sandgate. It serves `local:///FOLDER`, keeps
its volumes and images in that folder.
"""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from sandgate.backends import registry
from sandgate.backends.base import (
    Attachment,
    Backend,
    Image,
    Inspection,
    Instance,
    OutputChunk,
    Resource,
)
from sandgate.backends.capabilities import Capabilities
from sandgate.backends.spec import INSTALLER_LABEL, OWNER_LABEL, ResourceLimits
from sandgate.base.checks import Check
from sandgate.base.container_paths import FILES, OWN, PROFILE_STORE, PROGRAMS, PYTHON
from sandgate.base.errors import EngineRefusal, InstallError
from sandgate.base.process import Result
from sandgate.images.addons import Installed
from sandgate.workspace.untrusted import remove_tree
from support.machine import TOOLS

registry.BACKENDS["local"] = f"{__name__}:LocalBackend"
LOCAL_RELAY = Path(__file__).with_name("local_relay.py")
TOOL_PATH = f"{TOOLS}/usr/bin:/bin"


def install(image, folder, places):
    """Copy the image's programs, with the paths in them translated."""
    paths = re.compile("|".join(places))
    for name, text in image["programs"].items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(paths.sub(lambda match: places[match[0]], text))


# Those that `container/image/installer/own_programs.py` copies, with only some of coreutils.
OWN_PROGRAMS = """bash sh git git-lfs find xargs grep sed tar gzip base64 basename cat chmod comm cp cut
date dd df dirname du echo env false head id ln ls mkdir mkfifo mktemp mv nice nohup printenv printf
readlink realpath rm rmdir seq sha1sum sha256sum sleep sort stat sync tail tee test timeout touch tr
true truncate uname uniq wc yes"""


def own_programs(folder):
    """Stands in for /own/bin, which holds all that Sandgate's own commands may run."""
    folder.mkdir()
    for name in OWN_PROGRAMS.split():
        if found := shutil.which(f"g{name}") or shutil.which(name, path=TOOL_PATH):
            (folder / name).symlink_to(found)
    return str(folder)


class LocalInstance(Instance):
    def __init__(self, folder, stdio=None):
        self.folder, self.stdio = folder, stdio

    def signal(self, number):
        with suppress(FileNotFoundError, ProcessLookupError):
            os.kill(int((self.folder / "pid").read_text()), number)

    def attach(self):
        return Attachment(self.stdio, lambda data: [OutputChunk(False, data)])

    def exit_reason(self):
        return "unknown"

    def resume_relay(self):
        self.signal(signal.SIGCONT)

    def account(self):
        given = json.loads((self.folder / "meta.json").read_text())
        return Inspection(
            container=self.folder.name,
            image=given["image"],
            image_id=given["image"],
            runtime=None,
            user=str(os.getuid()),
            read_only_root=False,
            privileged=False,
            security_options=[],
            capabilities=[],
            devices=[],
            mounts=[],
            variables=given["variables"],
            network_mode="host",
            limits=ResourceLimits(),
        )

    def start_service(self, spec):
        raise EngineRefusal("the local back end has no services")

    def run_in_service(self, service, argv, variables, stdin=None):
        raise EngineRefusal("the local back end has no services")

    def destroy(self):
        self.signal(signal.SIGKILL)
        remove_tree(self.folder)


class LocalBackend(Backend):
    def folder(self, kind, name=""):
        return Path(self.endpoint.url.removeprefix("local://"), kind, name)

    def make(self, kind, name, labels, **more):
        folder = self.folder(kind, name)
        (folder / "files").mkdir(parents=True, exist_ok=True)
        (folder / "meta.json").write_text(json.dumps({"labels": dict(labels), **more}))
        return folder

    def meta(self, kind, name):
        return json.loads((self.folder(kind, name) / "meta.json").read_text())

    def probe(self):
        user = os.getuid(), os.getgid()
        return Capabilities(product="Local", version="1", user=user)

    def find_image(self, recipe):
        tag = recipe.project.tag
        variables = {"PATH": TOOL_PATH, "GIT_CONFIG_SYSTEM": f"{FILES}/gitconfig"}
        if self.folder("image", tag).exists():
            return Image(
                tag,
                tag,
                "2026-01-01",
                variables,
                ["https://packages.test"],
                {"npm": "1"},
                {"cc": None, "node": "22.1.0"},
            )
        return None

    def ensure_image(self, home, recipe, reporter, *, refresh_parent=False):
        if not self.find_image(recipe):
            prefix = f"root{PROGRAMS}/"
            programs = {
                name.removeprefix(prefix): content.decode()
                for name, content in recipe.project.files.items()
                if name.startswith(prefix)
            }
            self.make("image", recipe.project.tag, {OWNER_LABEL: home.owner}, programs=programs)
        return self.find_image(recipe)

    def find_addon(self, home, addon):
        if self.folder("volume", addon.volume).exists():
            return Installed(self.meta("volume", addon.volume)["versions"])
        return None

    def install_addon(self, home, recipe, addon, reporter, title):
        """The file `offers` in the engine's folder has the version of each package, or null."""
        offers = self.folder("offers")
        package = addon.packages[0]
        version = json.loads(offers.read_text()).get(package, "1") if offers.exists() else "1"
        with self.folder("installs").open("a") as log:
            print(title, file=log)
        if not version:
            raise InstallError(f"cannot install {addon.name}")
        self.make(
            "volume", addon.volume, {INSTALLER_LABEL: home.owner}, versions={package: version}
        )
        return self.find_addon(home, addon)

    def ensure_service_image(self, name, platform, reporter):
        raise EngineRefusal("the local back end has no services")

    def start(self, spec, progress):
        assert not spec.binds
        assert not self.folder("bug").exists(), "a test has asked for a bug"
        given = {"image": spec.image, "variables": sorted(spec.variables)}
        folder = self.make("container", spec.name, spec.labels, **given)
        places = {
            PYTHON: sys.executable,
            OWN: own_programs(folder / "own"),
            PROGRAMS: str(folder / "programs"),
            FILES: str(folder / "files"),
        }
        install(self.meta("image", spec.image), folder / "programs", places)
        places["/agent"] = str(folder / "no-agent")
        for volume in (*spec.volumes, *(v for v in spec.addons if v.target == PROFILE_STORE)):
            places[volume.target] = str(self.make("volume", volume.name, volume.labels) / "files")
        temporary = {
            path: tempfile.mkdtemp(dir=folder, prefix="temporary-")
            for path in spec.temporary_folders
        }
        ours, theirs = socket.socketpair()
        with theirs:
            relay = subprocess.Popen(
                [sys.executable, "-IS", "-Xutf8", LOCAL_RELAY],
                env={
                    "PATH": TOOL_PATH,
                    "PLACES": json.dumps(places),
                    "TEMPORARY": json.dumps(temporary),
                },
                stdin=theirs,
                stdout=theirs,
            )
        (folder / "pid").write_text(str(relay.pid))
        return LocalInstance(folder, ours)

    def chown_volumes(self, spec):
        raise EngineRefusal("the local back end has one user")

    def run_helper(self, image, argv, labels, volumes, stdin):
        places = {PYTHON: sys.executable}
        for volume in volumes:
            places[volume.target] = str(self.make("volume", volume.name, volume.labels) / "files")
        paths = re.compile(rf"(?<![\w/.-])({'|'.join(places)})(?![\w-])")
        argv = [paths.sub(lambda match: places[match[0]], word) for word in argv]
        env = {"PATH": TOOL_PATH, "TMPDIR": str(self.folder("volume").parent)}
        done = subprocess.run(argv, stdin=stdin, capture_output=True, env=env)
        return Result(0, done.stdout, done.stderr)

    def instance(self, name):
        return LocalInstance(self.folder("container", name))

    def list(self, kind, labels):
        found = []
        for file in sorted(self.folder(kind).glob("*/meta.json")):
            with suppress(FileNotFoundError):
                found.append(
                    Resource(kind, file.parent.name, json.loads(file.read_text())["labels"])
                )
        return [resource for resource in found if labels.items() <= resource.labels.items()]

    def remove(self, resource):
        if resource.kind == "container":
            self.instance(resource.name).destroy()
        remove_tree(self.folder(resource.kind, resource.name))

    def diagnose(self, settings, recipe):
        yield Check("confinement", "warn", "there is none", "use a real engine")

    def describe(self):
        return {"product": "Local"}

    def component_versions(self):
        return {}

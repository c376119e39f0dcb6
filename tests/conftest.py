import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings
from support.servers import Model, Web
from support.terminal import Terminal
from support.world import PATH, ROOT, World, require

from sandgate import records
from sandgate.config.schema import Settings
from sandgate.home import Home
from sandgate.sandbox.endpoint import discover
from sandgate.sandbox.image import layers
from sandgate.workspace.model import every
from sandgate.workspace.untrusted import remove_tree

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=200
)
settings.load_profile("seeded")

# A runner that was started in the background ignores Ctrl-C, and its children would too.
signal.signal(signal.SIGINT, signal.default_int_handler)

SHARED = Path(tempfile.gettempdir()) / f"sandgate-tests-{os.getuid()}"
DOCKER_HOST = discover(Home.under(SHARED)).url
# What an image build may need of this machine: the way to the package registries.
BUILD_ENV = {k: v for k, v in os.environ.items() if k.lower().endswith("_proxy")}


def pytest_addoption(parser):
    parser.addoption("--walks", type=int, default=2, help="Seeded walks per form of workspace.")
    parser.addoption("--first-walk", type=int, default=1, help="The first walk's seed.")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    """No test sees the real home, or any key of this machine."""
    for name in os.environ.keys() - {"CI", "PYTEST_CURRENT_TEST", "TMPDIR"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", PATH)


def once(name):
    """For set-up that parallel workers share."""
    SHARED.mkdir(exist_ok=True)
    return records.lock(SHARED / f"{name}.lock")


def build_image(docker_host):
    env = {
        "PATH": PATH,
        "HOME": str(SHARED),
        "SANDGATE_HOME": str(SHARED),
        "DOCKER_HOST": docker_host,
    }
    with once(f"image-{Path(docker_host).parent.name}"):
        subprocess.run(["sandgate", "build"], cwd="/", env=env | BUILD_ENV, check=True)


def copy_base(source, target):
    tag = layers(Home.under(SHARED), Settings(), (0, 0))[0].tag
    script = f"docker -H {target} inspect {tag} || docker -H {source} save {tag} | docker -H {target} load"
    subprocess.run(script, shell=True, check=True, capture_output=True)


@pytest.fixture(scope="session")
def engine():
    """A missing engine is a failure."""
    build_image(DOCKER_HOST)
    return DOCKER_HOST


@pytest.fixture
def closing():
    """`closing(thing)` returns the thing, and closes it after the test."""
    with ExitStack() as stack:

        def register(thing):
            stack.callback(thing.close)
            return thing

        yield register


@pytest.fixture
def make_world(closing):
    roots = []

    def make(docker_host=DOCKER_HOST, form="auto", *, first_commit=True):
        roots.append(Path(tempfile.mkdtemp(prefix="sg-")).resolve())
        made = World(roots[-1], docker_host, form)
        close = made.close
        made.close = lambda: (close(), remove_tree(made.root))
        if first_commit:
            made.commit({"README": "one\n", ".gitignore": ".env\nignored/\n"}, "first")
        return closing(made)

    return make


@pytest.fixture
def world(engine, make_world):
    return make_world()


@pytest.fixture(params=["shared", "mirrored"])
def form(request):
    return request.param


@pytest.fixture
def both(engine, make_world, form):
    """The same test, on each form of workspace."""
    world = make_world(form=form)
    yield world
    assert {ws.form for ws in every(world.home)} <= {form, world.settings["workspace"]}


@pytest.fixture
def in_process(monkeypatch):
    """Lets a test call Sandgate's functions as that world's user."""

    def become(world):
        for name, value in world.env.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(world.repo)

    return become


@pytest.fixture
def web(closing):
    return lambda *args, **options: closing(Web(*args, **options))


@pytest.fixture
def model(closing, tmp_path):
    return lambda *args: closing(Model(tmp_path, *args))


@pytest.fixture
def terminal(closing):
    require(shutil.which("tmux"), "tmux")
    return lambda *args, **options: closing(Terminal(*args, **options))


@pytest.fixture
def as_root():
    require(os.geteuid() == 0 and Path("/etc/debian_version").exists(), "root on Debian")


@pytest.fixture
def private_engine(as_root, engine):
    """Starts one of the project's own engines, with the image built."""

    def start(kind):
        with once(f"engine-{kind}"):
            argv = [ROOT / "scripts/engine", "up", kind]
            url = subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
            if kind in ("rootless", "isolated"):
                copy_base(engine, url)  # This rootless engine has no network to build with.
        build_image(url)
        return url

    return start


@pytest.fixture
def image(engine):
    """Builds a stand-in for a database's official image."""

    def build(name):
        env = {"PATH": PATH, "DOCKER_HOST": engine, "DOCKER_BUILDKIT": "0", **BUILD_ENV}
        argv = ["docker", "build", "-q", "--network=host", "-t", f"sandgate-test/{name}"]
        with once(name):
            subprocess.run([*argv, ROOT / "tests/standins" / name], env=env, check=True)
        return f"sandgate-test/{name}"

    return build

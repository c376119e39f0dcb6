"""What a sandbox is given of the host."""

from pathlib import Path

import pytest

from sandgate.backends.capabilities import Capabilities
from sandgate.base.errors import UsageError
from sandgate.config.endpoint import Endpoint
from sandgate.config.schema import Mount, Settings
from sandgate.sandbox.start import mounts, sandbox_spec


@pytest.fixture
def ws(make_world):
    world = make_world(has_engine=False)
    world.sg("init")
    return world.workspace()


def checked(ws, source, target="/data", **options):
    settings = Settings(mounts=(Mount(source, target, **options),))
    return mounts.checked(ws, settings, Endpoint("unix:///x", ""), ws.original / ".git")


def test_only_the_users_mounts_are_bound_and_none_is_in_a_private_folder(ws):
    given = [Mount(Path("/data"), "/tmp/data")]
    engine = Capabilities(product="any", version="1", user=(1, 1))
    options = {"name": "box", "image": "image", "of_agent": None, "variables": {}, "mounts": given}
    spec = sandbox_spec.make(ws, Settings(), engine, **options)
    assert [(bind.source, bind.target, bind.writable) for bind in spec.binds] == [
        (Path("/data"), "/sandgate/mounts/0", False),
    ]
    assert sandbox_spec.folder_links(Settings(), None, given)["/tmp/data"] == "/sandgate/mounts/0"


def test_a_plain_folder_may_be_mounted_and_what_holds_secrets_may_not(ws, tmp_path):
    (tmp_path / "data").mkdir()
    assert checked(ws, tmp_path / "data", "/data/")[0].target == "/data"
    for source in (tmp_path, ws.original, ws.paths.host, ws.clone, Path("/dev")):
        with pytest.raises(UsageError, match="it would expose"):
            checked(ws, source)
    with pytest.raises(UsageError, match="the sandbox itself uses"):
        checked(ws, tmp_path / "data", "/opt")


@pytest.mark.parametrize(
    ("files", "source"),
    [
        ("api/.git/HEAD", "api"),
        ("api/.git", "api"),
        ("all/deep/api/.git/HEAD", "all"),
        ("api/.git/hooks/sample", "api/.git/hooks"),
        ("all/api.git/HEAD all/api.git/objects/a all/api.git/refs/a", "all"),
    ],
)
def test_a_writable_mount_may_not_hold_a_git_dir(ws, tmp_path, files, source):
    def mount(name, writable):
        return checked(ws, tmp_path / "m" / name, writable=writable)

    for name in (*files.split(), "plain/HEAD"):
        (tmp_path / "m" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "m" / name).write_text("ref: refs/heads/main\n")
    assert mount("plain", True) and mount(source, False)
    with pytest.raises(UsageError, match="is a git repository"):
        mount(source, True)

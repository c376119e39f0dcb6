"""What a start does about tools and sub-folders. The local back end only pretends to install."""

import json

import pytest
from msgspec import structs

from sandgate.backends.base import Image
from sandgate.config.devcontainer import reader
from sandgate.config.load import load
from sandgate.config.loaded import LoadedSettings
from sandgate.config.schema import Settings
from sandgate.images.toolbox import Toolbox
from sandgate.images.toolchains.choice import choose
from sandgate.sandbox.start.installing import in_image


def offer(world, **versions):
    world.write({"engine/offers": json.dumps(versions)}, world.root)


def installs(world):
    log = world.root / "engine/installs"
    return log.read_text().splitlines() if log.exists() else []


def test_it_says_what_it_found_once_and_allows_that_registry(world):
    offer(world, go="1.24.7")
    world.commit({"go.mod": "go 1.24\n", ".nvmrc": "22\n", ".npmrc": "registry=https://named.test"})
    world.configure(network={"presets": ["packages"]})
    first = world.sh("echo $PATH; cat /run/sandgate/instructions.md")
    assert "Tools: go 1.24.7 (go.mod), node 22.1.0 (.nvmrc)" in first.stderr
    assert ":/opt/tools/go/commands:" in first.stdout and "go 1.24.7, node 22.1.0" in first.stdout
    assert world.sh("true").stderr == "" and installs(world) == ["go 1.24 (go.mod)"]
    rules = world.sg("net", "rules").stdout
    assert "proxy.golang.org" in rules and "named.test" not in rules and "crates" not in rules


def test_a_detected_tool_never_stops_a_start_and_a_named_one_does(world):
    offer(world, go="1.26.0", rust=None)
    world.commit({"go.mod": "go 1.99\n", "Cargo.toml": ""})
    for _ in range(2):
        said = world.sh("true").stderr
        assert "asks for go 1.99; using 1.26.0" in said and "going on without rust" in said
    assert installs(world).count("rust (Cargo.toml)") == 1
    offer(world, go="1.26.0", rust="1.90.0")
    assert world.sg("build", "claude", "--json").json["versions"]["rust"] == "1.90.0"

    offer(world, go="1.26.0", ruby=None)
    for tools, code, advice in (
        ("go@1.99", 2, "the nearest is go@1.26.0"),
        ("ruby", 125, "cannot install ruby"),
        ("rsut", 2, "did you mean `rust`"),
        ("go@new", 2, "write a number"),
    ):
        world.configure(image={"tools": [tools]})
        assert advice in world.sh("true", code=code).stderr
    world.configure(image={"tools": ["ruby", "go@1.99"]})
    assert world.sg("shell", stdin="echo inside").stdout == "inside\n"


def test_a_tool_that_cannot_be_had_is_named_to_the_user_and_the_agent(world):
    offer(world, ruff=None)
    world.commit({".tool-versions": "hadolint 2.12\nruff 0.9\n"})
    done = world.task("cat /run/sandgate/instructions.md")
    for said in (done.stdout.partition("missing")[2], done.stderr.partition("Missing")[2]):
        assert "hadolint (.tool-versions)" in said and "ruff 0.9 (.tool-versions)" in said


def test_a_feature_that_is_named_after_a_known_tool_gives_that_tool(tmp_path):
    text = b'{"features": {"a.test/b/prettier:1": {}, "a.test/b/hadolint:1": {}}}'
    container = reader.read(tmp_path / "devcontainer.json", text, tmp_path)
    found = choose(LoadedSettings(Settings(), {}, project=tmp_path, devcontainer=container))
    assert [each.tool.name for each in found.tools] == ["prettier"]
    assert found.unknown == ["hadolint (devcontainer.json)"]


def test_a_dev_containers_tool_gives_way_and_the_users_own_is_named_as_it_is(tmp_path):
    (tmp_path / ".nvmrc").write_text("20")
    loaded = LoadedSettings(Settings(), {}, project=tmp_path)
    (wanted,) = choose(loaded).tools
    with_container = structs.replace(
        loaded, devcontainer=reader.read(tmp_path / "a", b"{}", tmp_path)
    )

    def found(version, loaded):
        return in_image(
            wanted, loaded, Image("", "", "", {}, [], {"node": version}, {"node": None})
        )

    assert found("22.1.0", with_container) is None
    assert str(found("20.1.0", with_container)) == "node 20.1.0 (.nvmrc)"
    assert str(found("22.1.0", loaded)) == "node 22.1.0 (the image)"


def test_an_images_own_tools_download_to_the_home(world):
    world.commit({"go.mod": "go 1.24\n", "Cargo.toml": ""})
    loaded = load(world.home, world.repo)
    image = Image("", "", "", {}, [], {}, {"go": None, "cargo": None})
    toolbox = Toolbox([in_image(wanted, loaded, image) for wanted in choose(loaded).tools])
    variables = toolbox.contribution.variables
    assert (variables["GOPATH"], variables["CARGO_HOME"]) == (
        "/home/agent/go",
        "/home/agent/.cargo",
    )


def test_an_agent_and_a_tool_change_apart(world):
    world.configure(image={"tools": ["go"]})
    world.sg("up", "claude")
    for image in ({"tools": ["gh"]}, {"tools": ["gh"], "versions": {"claude": "2"}}):
        world.sg("stop")
        world.configure(image=image)
        world.sg("up", "claude")
    assert installs(world) == ["go (image.tools)", "claude", "gh (image.tools)", "claude"]
    removed = [found["name"].split("-")[2] for found in world.sg("gc", "--json").json["removed"]]
    assert sorted(removed) == ["claude", "go"]


@pytest.fixture
def api(world):
    offer(world, go="1.24.7")
    world.commit({"services/api/go.mod": "go 1.24\n"})
    world.configure(agents={"mine": {"command": "sh -c"}})
    return world.repo / "services/api"


def test_here_starts_in_the_sub_folder_with_its_tools(world, api):
    said = world.sg("start", "mine", "-p", "ls", cwd=api)
    assert "README" in said.stdout and "--here" in said.stderr and installs(world) == []
    said = world.sg("start", "mine", "--here", "-p", "ls", cwd=api)
    assert said.stdout == "go.mod\n" and "go 1.24.7 (services/api/go.mod)" in said.stderr
    world.sg("start", "mine", "--here", "-d", "-p", "ls", cwd=world.clone / "services")
    world.sg("wait")
    assert world.sg("logs").stdout == "api\n"
    world.sg("stop")
    world.sg("up")
    assert "started without go 1.24" in world.sh("test -e go.mod", "--here", cwd=api).stderr


def test_a_project_may_choose_here_without_trust(world, api):
    world.commit({".sandgate.yaml": "start_in: here\n"})
    world.sg("up", cwd=api)
    here = world.sh("ls", cwd=api)
    assert (here.stdout, here.stderr) == ("go.mod\n", "")
    assert "README" in world.sh("ls", "--no-here", cwd=api).stdout
    (world.repo / "new").mkdir()
    assert "has no folder new" in world.sh("touch ran", cwd=world.repo / "new", code=2).stderr
    assert "ran" not in world.sg("shell", stdin="ls", cwd=world.repo / "new").stdout.split()

"""What a devcontainer.json gives, what it cannot, and when."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandgate.base.errors import UsageError
from sandgate.config.devcontainer import reader
from sandgate.config.load import load
from sandgate.images.project import blueprint_for

FILE = ".devcontainer/devcontainer.json"
EVERYTHING = """\
// A comment, with a "quote.
{
  "image": "example.test/dev:1", /* and another */
  "containerEnv": {"URL": "http://a.test//b", "PATH": "${containerEnv:PATH}:/x", "KEY": "${localEnv:KEY}"},
  "forwardPorts": [3000, "localhost:4000", "db:5432"],
  "onCreateCommand": ["echo", "a b"],
  "postCreateCommand": {"one": "echo ${containerWorkspaceFolderBasename}", "two": "echo ${env:KEY}"},
  "features": {
    "ghcr.io/devcontainers/features/go:1": {"version": "1.23"},
    "ghcr.io/devcontainers/features/java:1": {"version": "none", "installMaven": true},
    "ghcr.io/devcontainers/features/docker-in-docker:2": {},
    "ghcr.io/stranger/features/node:1": {},
  },
  "privileged": true, "runArgs": ["--net=host"], "mounts": ["source=/,target=/host"],
  "initializeCommand": "touch ran",
}
"""


def blueprint(world):
    return blueprint_for(world.home, load(world.home, world.repo), (0, 0))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_what_is_taken_and_what_is_left_out(tmp_path, encoding):
    content = EVERYTHING.replace("\n", "\r\n").encode(encoding)
    found = reader.read(tmp_path / FILE, content, tmp_path)
    assert found.image == "example.test/dev:1" and found.tools == {"go": "1.23", "maven": ""}
    assert found.env == {"URL": "http://a.test//b", "PATH": "${PATH}:/x"}
    assert list(map(str, found.ports)) == ["3000", "4000"]
    assert found.setup == f"(echo 'a b'\n) || exit\n(echo {tmp_path.name}\n) || exit"
    assert {line.partition(" is left out")[0].rpartition("/")[2] for line in found.left_out} == {
        *("privileged", "runArgs", "mounts", "initializeCommand", "containerEnv.KEY"),
        *("postCreateCommand.two", "forwardPorts db:5432", "docker-in-docker:2", "node:1"),
    }


def test_variables_that_lead_to_what_is_left_out_are_left_out(tmp_path):
    written = {
        "mounts": ["source=history,target=/history,type=volume", {"target": "/run/host.sock"}],
        "containerEnv": {
            "CLAUDE_CONFIG_DIR": "/home/node/.claude",
            "HISTFILE": "/history/bash",
            "DOCKER_HOST": "unix:///run/host.sock",
            "PATH": "/history/bin:${containerEnv:PATH}",
            "OTHER": "/history-of-art",
        },
    }
    found = reader.read(tmp_path / FILE, json.dumps(written).encode(), tmp_path)
    assert list(found.env) == ["PATH", "OTHER"] and len(found.left_out) == 4


def test_a_named_configuration_with_defaults_and_a_folder_of_its_own(world):
    written = {
        "workspaceFolder": "/workspaces/${localWorkspaceFolderBasename}/api",
        "containerEnv": {
            "A": "${localEnv:USER:nobody}",
            "B": "${containerEnv:NONE:b}",
            "C": "/workspaces/project/c",
        },
        "postCreateCommand": ["cp", "marker", "${containerWorkspaceFolder}/made here"],
    }
    world.commit(
        {".devcontainer/api/devcontainer.json": json.dumps(written), "api/marker": "m", "c": "c"}
    )
    world.sg("trust", "--yes")
    assert (
        world.sh('echo $A $B; cat $C "api/made here"', env={"USER": "me"}).stdout == "nobody b\ncm"
    )


def test_buildkits_mounts_and_parents_are_found(world):
    dockerfile = (
        "ARG V=1\nARG W\nFROM a.test/b:${V}-$W AS one\nCOPY --from=a.test/c /x /x\n"
        "RUN --mount=type=cache,target=/c --mount=source=conf,target=/d --mount=from=one,target=/e true\n"
    )
    build = {"dockerfile": "../Dockerfile", "context": "..", "args": {"W": "slim"}}
    world.commit({FILE: json.dumps({"build": build}), "Dockerfile": dockerfile, "conf": ""})
    world.sg("trust", "--yes")
    layer = blueprint(world).recipe.base.parent
    assert layer.files.keys() - {layer.dockerfile} == {"conf"}
    assert layer.parents == ("a.test/b:1-slim", "a.test/c")


KEYS = ["image", "build", "dockerfile", "context", "args", "features", "go", "version"]
KEYS += ["containerEnv", "forwardPorts", "postCreateCommand", "mounts", "workspaceFolder"]
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text("a./:${} "),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
)


@given(st.binary() | ANY_JSON.map(lambda value: json.dumps(value).encode()))
def test_any_file_is_read_or_refused_by_name(tmp_path_factory, content):
    root = tmp_path_factory.getbasetemp()
    try:
        build = reader.read(root / FILE, content, root).build
    except UsageError as error:
        assert FILE in error.cause
    else:
        assert not build or ".." not in f"{build.dockerfile}/{build.context}".split("/")


def test_it_gives_nothing_until_it_is_trusted_in_its_own_right(world):
    look = "echo $A$B; cat ~/log"
    world.commit({".sandgate.yaml": "env: {B: own}\nsetup: echo setup >>~/log"})
    world.sg("trust", "--yes")
    written = {"containerEnv": {"A": "a", "B": "b"}, "postCreateCommand": "echo create >~/log"}
    world.commit({FILE: json.dumps(written)})
    done = world.sh(look)
    assert done.stdout == "own\nsetup\n" and f"{FILE} is not used" in done.stderr
    assert "env.A: a" in world.sg("trust", "--yes").stderr
    assert world.sh(look).stdout == "aown\ncreate\nsetup\n"
    world.configure(image={"devcontainer": False})
    assert world.sh("echo $A").stdout == "\n"
    world.configure(image={})
    world.write({FILE: "{ broken"})
    done = world.sh("echo $A")
    assert done.stdout == "\n" and "has changed since you trusted it" in done.stderr
    assert "not valid JSON" in world.sg("trust", "--yes").stderr


def test_a_build_gets_only_committed_unhidden_files_that_it_copies(world):
    dockerfile = 'FROM a.test/b AS one\nCOPY --chown=1 tools/ \\\n  *.txt /x/\nFROM one\nADD ["conf", "/c"]\n'
    world.commit({FILE: '{"build": {"dockerfile": "../Dockerfile", "context": ".."}}'})
    world.write({"Dockerfile": dockerfile})
    assert "Dockerfile is not committed" in world.sg("trust", "--yes", code=2).stderr
    world.commit(
        {"Dockerfile": dockerfile, "tools/a": "1", "tools/.env": "x", "r.txt": "1", "conf": ""}
    )
    world.write({"tools/a": "edited", "tools/loose": "x"})
    world.sg("trust", "--yes")
    layer = blueprint(world).recipe.base.parent
    assert layer.files.keys() - {layer.dockerfile} == {"tools/a", "r.txt", "conf"}
    assert (layer.files["tools/a"], layer.parents) == (b"1", ("a.test/b",))

    world.commit({"README": "not copied"})
    assert blueprint(world).recipe.base.parent == layer
    world.configure(image={"base": "mine"})
    assert blueprint(world).recipe.base.parent == "mine"
    world.configure(image={})
    world.commit({"tools/a": "2"})
    found = blueprint(world)
    assert found.recipe.base is found.recipe.default and "sandgate trust" in found.warnings[0]

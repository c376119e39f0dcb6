"""The `setup` and `services` that a project's files suggest."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from sandgate.config import layers
from sandgate.config.reader import read_layer
from sandgate.images.toolchains import installs
from sandgate.operations.proposal import compose
from sandgate.services import throwaway

COMPOSE = """\
x-common: &common {restart: always}
services:
  web: {build: ., ports: ["80:80"]}
  db:
    <<: *common
    image: postgres:${VERSION:-16}
    ports: ["127.0.0.1:${PORT:-5433}:5432"]
    environment: [POSTGRES_USER=app, "POSTGRES_PASSWORD=${SECRET}", LD_PRELOAD=x]
    volumes: [./sql:/docker-entrypoint-initdb.d:ro, /:/host]
    privileged: true
  cache: {image: "redis:7"}
  search: {image: elasticsearch}
  extra: {image: mysql, profiles: [all]}
"""


def written(folder, files, encoding="utf-8"):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode(encoding))
    return folder.resolve(), set(files)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"package.json": "{}"}, []),
        ({"package.json": '{"dependencies": {"a": "1"}}'}, ["npm install --no-package-lock"]),
        ({"package.json": "{}", "yarn.lock": "", ".yarnrc.yml": ""}, ["yarn install --immutable"]),
        (
            {
                "uv.lock": "",
                "pyproject.toml": "project.optional-dependencies = {test = [], gpu = []}",
            },
            ["uv sync --frozen --extra test"],
        ),
        (
            {"requirements.txt": "", "requirements-dev.txt": "", "go.sum": ""},
            ["pip install -r requirements.txt -r requirements-dev.txt", "go mod download"],
        ),
        (
            {"my web/package.json": "{}", "my web/pnpm-lock.yaml": "", "docs/Gemfile": ""},
            ["(cd './my web' && pnpm install --frozen-lockfile)"],
        ),
    ],
)
def test_the_install_commands(tmp_path, files, expected):
    assert [each.command for each in installs.find(*written(tmp_path, files))] == expected


def test_an_untracked_lock_file_does_not_count(tmp_path):
    root, _ = written(tmp_path, {"package.json": "{}", "package-lock.json": ""})
    assert not list(installs.find(root, {"package.json"}))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_only_known_databases_and_harmless_keys_are_taken(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("SECRET", "of-the-host")
    files = {"compose.yaml": COMPOSE.replace("\n", "\r\n"), "sql/a.sql": "", ".env": "SECRET=1"}
    found = compose.find(*written(tmp_path, files, encoding), [])
    env = {"POSTGRES_USER": "app", "POSTGRES_DB": "app"}
    assert found.services == {
        "db": {"image": "postgres:16", "env": env, "port": 5433, "seed": "sql/a.sql"},
        "cache": {"image": "redis:7", "password": False},
    }
    assert found.left_out == ["search"]


def test_a_malformed_compose_file_is_named(tmp_path):
    problems = []
    found = compose.find(*written(tmp_path, {"compose.yaml": "services:\n\tdb: {}"}), problems)
    assert not found.services and "compose.yaml is malformed" in problems[0]


WORDS = ["postgres", "redis", "mysql", "7780:5432", "6379:5432", "POSTGRES_DB=${A:-}", "$", ""]
ANY_YAML = st.recursive(
    st.none() | st.integers() | st.sampled_from(WORDS),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["POSTGRES_DB", 1]), inner)
    ),
    max_leaves=3,
)
SERVICE = st.fixed_dictionaries(
    {"image": st.sampled_from(WORDS)},
    optional=dict.fromkeys(("ports", "environment", "volumes", "command"), ANY_YAML),
)


@given(st.dictionaries(st.sampled_from(["db", "a b", 1, "cache"]), SERVICE | ANY_YAML))
def test_whatever_is_proposed_is_accepted_as_settings(tmp_path_factory, services):
    root = tmp_path_factory.getbasetemp() / "compose"
    text = yaml.safe_dump({"services": services}, sort_keys=False)
    found = compose.find(*written(root, {"compose.yml": text}), []).services
    layer = read_layer(root / ".sandgate.yaml", yaml.safe_dump({"services": found}).encode())
    assert len(throwaway.plan(layers.build(layer), ())) == len(found)

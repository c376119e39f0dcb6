"""Settings as people type them, and the approval of a project's file."""

import json
import re
import subprocess
from typing import get_args

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support.machine import ROOT

from sandgate.base.errors import UsageError
from sandgate.base.paths import Home
from sandgate.config import reference, schema
from sandgate.config.globs import Globs, exactly, parse_pattern
from sandgate.config.load import load
from sandgate.config.schema import DEFAULT_HIDE, Settings

CLEAN = "limits: {memory: 4g}\nnetwork:\n  allow: [example.com]\n  forward: [1434, '22:22']\n"


@pytest.fixture
def read(tmp_path):
    def settings(content, name="config.yaml"):
        for old in tmp_path.glob("config.*"):
            old.unlink()
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return load(Home.under(tmp_path), None).settings

    return settings


@pytest.mark.parametrize(
    "variant",
    [
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("4g", "4G"),
        CLEAN.replace("4g", "4 GiB"),
        CLEAN.replace("4g", "4096MB"),
        CLEAN.replace("1434", '"1434"'),
        CLEAN.replace("'22:22'", "22:22"),
        CLEAN.replace("[example.com]", "Example.COM"),
    ],
)
def test_variants_read_like_the_clean_form(read, variant):
    assert read(variant) == read(CLEAN) == read(CLEAN, "config.yml") != Settings()


def test_an_empty_file_gives_the_defaults(read):
    assert read("") == read("# nothing\n") == read("---\n") == Settings()


BOMB = "a: &a [x, x]\n" + "".join(
    f"{chr(98 + n)}: &{chr(98 + n)} [*{chr(97 + n)}, *{chr(97 + n)}]\n" for n in range(24)
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("netwrok: {}", r":1: netwrok is not a setting.*`network`"),
        ("\nallow: [a.com]", r":2: .*network.allow"),
        ("hide: [a]\nhide: [b]", r":2: hide appears twice"),
        ("limits:\n  memory: 4096", r":2: limits.memory .*unit"),
        ("network:\n  presets:", r":2: network.presets has no value"),
        ("network: {allow: 'a.com, b.com'}", r":1: network.allow cannot be"),
        ("network:\n  allow:\n  - *.a.com", r":3: .*quotes"),
        ("network:\n\tallow: []", r":2: .*spaces"),
        ("hide:\n- !keep", r":2: .*tag"),
        ("mounts: [{source: /a}]", "needs `target`"),
        ("secrets: {a: {from_env: A, from_command: b}}", "exactly one"),
        (b"instructions: caf\xe9", "not UTF-8"),
        ("a: " + "[" * 50_000, "too deep|nesting depth"),
        ("env: &a {b: *a}", "too large or too deep"),
        (BOMB, "too large or too deep"),
        ("#" * 300_000, "larger than"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_name_the_file_the_line_and_the_cause(read, content, message):
    with pytest.raises(UsageError) as caught:
        read(content)
    assert "config.yaml" in caught.value.cause
    assert re.search(message, f"{caught.value.cause} {caught.value.hint}")


def test_the_docs_and_the_json_schema_come_from_the_schema(read):
    page = (ROOT / "docs/settings.md").read_text()
    assert reference.markdown_table() in page, "run scripts/generate-docs"
    schema = json.loads((ROOT / "docs/settings.schema.json").read_text())
    assert schema == reference.json_schema(), "run scripts/generate-docs"
    for doc in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        for example in re.findall(r"```yaml\n(.*?)```", doc.read_text(), re.DOTALL):
            jsonschema.validate(yaml.safe_load(example), schema)
            assert read(example) != Settings()
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"limits": {"memroy": "4g"}}, schema)


parts = st.sampled_from(["a", "b", "ab", "*", "a*", "?", "[ab]", "[!a]", "**"])
patterns = st.builds(
    lambda lead, names, tail: lead + "/".join(names) + tail,
    st.sampled_from(["", "/"]),
    st.lists(parts, min_size=1, max_size=3),
    st.sampled_from(["", "/"]),
)
PATHS = [f"{x}{y}{z}" for x in ("", "a/", "b/") for y in ("", "ab/") for z in ("a", "b", "c")]


def test_hide_patterns_match_as_git_does(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)

    @given(patterns)
    def check(pattern):
        (tmp_path / ".gitignore").write_text(pattern)
        ignored = subprocess.run(
            ["git", "check-ignore", *PATHS], cwd=tmp_path, capture_output=True, text=True
        )
        assert [path for path in PATHS if path in Globs([pattern])] == ignored.stdout.split()

    check()


@given(st.lists(st.tuples(st.sampled_from(["", "!"]), patterns), max_size=5))
def test_the_last_pattern_that_matches_decides(signed):
    together = Globs([sign + pattern for sign, pattern in signed])
    for path in PATHS:
        signs = [sign for sign, pattern in signed if path in Globs([pattern])]
        assert (path in together) == (signs[-1:] == [""])


@given(
    st.text("ab/*?[]!\\~. ", min_size=1).filter(
        re.compile(r"(?!.*(//|\.\.|\./))[^/ ].*[^/ ]").fullmatch
    )
)
def test_the_suggested_exception_is_for_that_path_alone(path):
    hide = Globs(["*", parse_pattern(f"!{exactly(path)}")])
    assert path not in hide and f"x/{path}" in hide and f"{path}x" in hide


def values(world):
    return {row["key"]: row["value"] for row in world.sg("config", "--json").json}


def test_a_project_file_counts_only_once_trusted(make_world):
    world = make_world()
    world.configure(network={"presets": ["agent", "packages"], "allow": ["user.test"]})
    text = "hide: [a]\nlimits: {time: 1h}\nnetwork: {allow: [b.test], deny: [c.test], presets: [agent]}\n"
    world.write({".sandgate.yaml": text})
    assert "is not trusted" in world.sg("config").stderr
    found = values(world)
    assert (found["hide"], found["network.deny"], found["network.allow"]) == (
        [*DEFAULT_HIDE, "a"],
        ["c.test"],
        ["user.test"],
    )
    assert 'network.allow: ["b.test"]' in world.sg("trust", code=1).stderr
    world.sg("trust", "--yes")
    assert values(world)["network.allow"] == ["user.test", "b.test"]
    assert ".sandgate.yaml:2" in world.sg("config").stdout
    for change in (
        lambda: world.write({".sandgate.yaml": "hide: []\n"}),
        (world.repo / ".sandgate.yaml").unlink,
    ):
        change()
        assert "has changed" in world.sg("config").stderr
        found = values(world)
        assert (found["network.allow"], found["network.presets"], found["limits.time"]) == (
            ["user.test"],
            ["agent"],
            "1h",
        )
        assert found["hide"] == [*DEFAULT_HIDE, "a"] and found["network.deny"] == ["c.test"]
    assert "hide: a" in world.sg("trust", "--yes").stderr
    assert values(world)["hide"] == list(DEFAULT_HIDE)


def test_a_changed_dockerfile_needs_trust_again(make_world):
    world = make_world()
    world.write({".sandgate.yaml": "image: {dockerfile: extra}\n", "extra": "RUN one\n"})
    assert "RUN one" in world.sg("trust", "--yes").stderr
    assert values(world)["image.dockerfile"]
    world.write({"extra": "RUN two\n"})
    assert values(world)["image.dockerfile"] is None


def test_changing_a_trusted_file_does_not_bring_back_a_stronger_key(make_world):
    world = make_world()
    world.configure(
        secrets={"github": {"from_env": "A", "push": True}, "openai": {"from_env": "B"}}
    )
    world.write({".sandgate.yaml": "secrets: {github: {from_env: A}}\n"})
    world.sg("trust", "--yes")
    assert values(world)["secrets.github"] == {"from_env": "A"}
    world.write({".sandgate.yaml": "# changed\n"})
    assert values(world)["secrets.github"] == {"from_env": "A"}


def test_every_preset_has_words_for_a_starts_summary():
    assert tuple(schema.PRESET_HOSTS) == get_args(schema.Preset)

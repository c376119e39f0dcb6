"""Which tools a project's files ask for, and which versions they get."""

import importlib.util
import json
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.machine import ROOT

from sandgate.config.loaded import LoadedSettings
from sandgate.config.schema import ImageSettings, Settings
from sandgate.images.toolchains import node, versions
from sandgate.images.toolchains.choice import choose

spec = importlib.util.spec_from_file_location(
    "picking", ROOT / "container/image/installer/versions.py"
)
picking = importlib.util.module_from_spec(spec)
spec.loader.exec_module(picking)

WRAPPER = "gradle/wrapper/gradle-wrapper.properties"
PROJECTS = [
    ({"README": "x"}, []),
    ({"go.mod": "module a\n\ngo 1.22\n"}, ["go 1.22"]),
    ({"go.mod": "go 1.22.0\ntoolchain go1.24.3\n"}, ["go >=1.24.3,<1.25"]),
    ({"Cargo.toml": "[package]\nrust-version = '1.60'\n"}, ["rust"]),
    (
        {"Cargo.toml": "", "rust-toolchain.toml": '[toolchain]\nchannel = "1.85.0"\n'},
        ["rust 1.85.0"],
    ),
    ({"rust-toolchain": "nightly-2025-01-01\n"}, ["rust"]),
    ({"pom.xml": "<maven.compiler.source>1.8</maven.compiler.source>"}, ["java 17", "maven"]),
    ({"pom.xml": "<target>1.6</target>"}, ["java 11", "maven"]),
    ({"pom.xml": "<release>8</release>", ".java-version": "1.8"}, ["java 8", "maven"]),
    (
        {
            "build.gradle": "sourceCompatibility = 1.8",
            WRAPPER: "distributionUrl=/gradle-8.10-bin.zip",
        },
        ["java 17", "gradle 8.10"],
    ),
    (
        {
            "build.gradle": "sourceCompatibility = 1.8",
            WRAPPER: "distributionUrl=/gradle-6.9-bin.zip",
        },
        ["java 11", "gradle 6.9"],
    ),
    ({"build.gradle.kts": "kotlin { jvmToolchain(8) }"}, ["java 17", "gradle", "gradle-jdk 8"]),
    (
        {"mise.toml": "[tools]\npython = 3.10\n'aqua:koalaman/shellcheck' = 'latest'"},
        ["python 3.10", "shellcheck"],
    ),
    ({".tool-versions": "elixir 1.17.3-otp-27\nerlang 27.1\n"}, ["erlang 27.1", "elixir 1.17.3"]),
    ({"mix.exs": 'elixir: "~> 1.15",', "poetry.lock": ""}, ["elixir >=1.15,<2", "poetry"]),
    (
        {
            "package.json": '{"workspaces": ["apps/*"]}',
            "apps/a/package.json": '{"dependencies": {"playwright": "1"}}',
        },
        ["chromium"],
    ),
    (
        {
            "pnpm-workspace.yaml": "packages:\n- 'e/**'",
            "e/a/b/package.json": '{"dependencies": {"puppeteer": "1"}}',
        },
        ["pnpm 10", "chromium"],
    ),
    (
        {"pom.xml": "<release>${java.version}</release><java.version>17</java.version>"},
        ["java 17", "maven"],
    ),
    ({"pom.xml": "<project/>"}, ["java 21", "maven"]),
    ({"build.gradle.kts": "languageVersion = JavaLanguageVersion.of(25)\n"}, ["java 25", "gradle"]),
    ({"build.gradle": "sourceCompatibility = JavaVersion.VERSION_1_8\n"}, ["java 17", "gradle"]),
    (
        {"build.gradle": "", WRAPPER: "distributionUrl=https\\://a.test/gradle-7.6.1-bin.zip\n"},
        ["java 17", "gradle 7.6"],
    ),
    ({"Gemfile": "source 'https://a.test'\nruby '~> 3.3.0'\n"}, ["ruby >=3.3.0,<3.4"]),
    ({"Gemfile": "ruby file: '.ruby-version'\n", ".ruby-version": "ruby-3.2.2\n"}, ["ruby 3.2.2"]),
    (
        {"global.json": '{"sdk": {\n// pinned\n"version": "8.0.204"}}'},
        ["dotnet >=8.0.204,<8.0.300"],
    ),
    ({"global.json": '{"not": "dotnet"}'}, []),
    ({"a.csproj": "<TargetFramework>net9.0</TargetFramework>"}, ["dotnet 9.0"]),
    ({"composer.json": '{"require": {"php": "^7.4 || ^8.1"}}'}, ["php >=8.1,<9"]),
    ({".nvmrc": "# the team's\nv20.11.1\n"}, ["node 20.11.1"]),
    ({".nvmrc": "lts/iron\n"}, ["node 20"]),
    ({"package.json": '{"engines": {"node": ">=24"}}'}, ["node 24"]),
    ({"package.json": '{"packageManager": "pnpm@9.1.0+sha512.77"}'}, ["pnpm 9.1.0"]),
    ({"yarn.lock": "", ".yarnrc.yml": ""}, ["yarn >=2"]),
    ({"package.json": '{"devDependencies": {"@playwright/test": "1"}}'}, ["chromium"]),
    ({".python-version": "3.12\n3.11\n"}, ["python 3.12"]),
    ({"pyproject.toml": '[project]\nrequires-python = ">=3.12, <4"\n'}, ["python 3.12"]),
    (
        {".tool-versions": "golang 1.23.4 # old\nterraform 1.9\njava temurin-17.0.9+9\n"},
        ["go 1.23.4", "java 17", "terraform 1.9"],
    ),
    (
        {"mise.toml": '[tools]\nnode = ["20", "18"]\nbun = {version = "1.2"}\n"npm:evil" = "1"\n'},
        ["node 20", "bun 1.2"],
    ),
]
AS_SAVED = {
    "plain": lambda text: text.encode(),
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "returns": lambda text: text.replace("\n", "\r").encode(),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
}


def chosen(folder, files, below="", save=str.encode, **image):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(save(text))
    return choose(LoadedSettings(Settings(image=ImageSettings(**image)), {}, project=folder), below)


def names(choice):
    return [str(wanted) for wanted in choice.tools]


@pytest.mark.parametrize(("files", "expected"), PROJECTS)
def test_what_a_project_asks_for_however_its_files_were_saved(tmp_path, files, expected):
    for kind, save in AS_SAVED.items():
        choice = chosen(tmp_path / kind, files, save=save)
        assert (names(choice), choice.problems) == (expected, [])


def test_lts_means_the_newest_one(tmp_path):
    days = [date(2026, 9, 1), date(2027, 1, 4), date(2027, 11, 1)]
    assert [node.newest_lts(day) for day in days] == [24, 26, 27]
    assert names(chosen(tmp_path, {".nvmrc": "lts/*"})) == [f"node {node.newest_lts(date.today())}"]


def test_the_settings_win_over_the_files(tmp_path):
    files = {"go.mod": "go 1.22", "Cargo.toml": ""}
    assert names(chosen(tmp_path, files, tools=("auto", "Go@1.24"))) == ["go 1.24", "rust"]
    assert names(chosen(tmp_path, files, tools=("maven",))) == ["java 21", "maven"]
    assert names(chosen(tmp_path, files, tools=())) == []


def test_the_nearest_folder_that_names_a_version_wins(tmp_path):
    files = {
        ".nvmrc": "18",
        "rust-toolchain": "1.85",
        "a/b/.nvmrc": "20",
        "a/Cargo.toml": "",
        "c/go.mod": "",
    }
    assert names(chosen(tmp_path, files)) == ["rust 1.85", "node 18"]
    found = {str(each): each.request.file for each in chosen(tmp_path, files, "a/b").tools}
    assert found == {"rust 1.85": "rust-toolchain", "node 20": "a/b/.nvmrc"}


def test_a_file_that_cannot_be_used_is_reported_or_passed_over(tmp_path):
    (tmp_path / "outside").write_text("20")
    files = {"package.json": "{", "mise.toml": "[" * 9999, "go.mod": "go 1.22\n" * 99_999}
    chosen(tmp_path / "project", files)
    (tmp_path / "project/.nvmrc").symlink_to("../outside")
    choice = chosen(tmp_path / "project", {})
    assert names(choice) == ["go"] and len(choice.problems) == 3
    assert all(any(name in problem for problem in choice.problems) for name in files)


ANY_JSON = st.recursive(
    st.none() | st.integers() | st.text("0123456789.^>= |x;$"),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["node", "php", "version"]), inner)
    ),
    max_leaves=4,
)


@given(
    st.sampled_from(sorted({name for files, _ in PROJECTS for name in files})), st.text(), ANY_JSON
)
def test_only_numbers_are_taken_from_any_file(tmp_path_factory, name, text, value):
    keys = ("engines", "volta", "packageManager", "devDependencies", "require")
    odd = json.dumps(dict.fromkeys(keys, value))
    files = {"package.json": odd, "composer.json": odd, name: text}
    for wanted in chosen(tmp_path_factory.mktemp("project"), files).tools:
        assert all(type(number) is int for number in (*wanted.span.least, *wanted.span.below))


@pytest.mark.parametrize(
    ("written", "inside", "outside"),
    [
        ("^20.10 || >=22", ["20.19.0", "26.0.0"], ["20.9.0", "21.0.0"]),
        (">18", ["19.0.0"], ["18.20.0"]),
        (">= 18 < 21", ["18.0.0", "20.9.9"], ["21.0.0"]),
        ("18 - 20", ["20.5.0"], ["21.0.0", "17.9.0"]),
        ("20.x", ["20.1.0"], ["22.0.0"]),
        ("~=3.10", ["3.13.1"], ["3.9.9", "4.0.0"]),
        ("==3.12.*", ["3.12.9"], ["3.13.0"]),
        (">=3.9,!=3.9.7", ["3.11.2"], ["3.8.0"]),
    ],
)
def test_ranges(written, inside, outside):
    def allows(version):
        return any(versions.parse(version) in span for span in versions.ranges(written))

    assert all(map(allows, inside)) and not any(map(allows, outside))


@pytest.mark.parametrize(
    ("wanted", "picked"),
    [
        ("1.22", "1.22.5"),
        ("1.22.2", "1.22.5"),
        ("1.23", "1.24.3"),
        ("1.99", "1.25.0"),
        ("0.9", "1.25.0"),
        ("3", "2.0"),
        ("", "2.0"),
    ],
)
def test_the_nearest_version(wanted, picked):
    releases = picking.releases(["1.22.1", "1.22.5", "1.24.0", "1.24.3", "1.25.0", "2.0", "2.1rc1"])
    span = versions.VersionRange.series(versions.parse(wanted))
    assert releases[picking.nearest(releases, span.least, span.below)] == picked


VERSION = st.lists(st.integers(0, 3), min_size=1, max_size=3).map(tuple)


@given(st.sets(VERSION, min_size=1), VERSION)
def test_the_installer_and_the_host_agree_on_what_fits(available, wanted):
    span = versions.VersionRange.series(wanted)
    picked = picking.nearest(available, span.least, span.below)
    assert picked in available and (picked in span) == any(version in span for version in available)

"""Rules about the source that import-linter cannot check."""

import ast
import re

import pytest
from support.machine import ROOT

SOURCE = ROOT / "src/sandgate"


def files_with(pattern):
    found = (file for file in SOURCE.rglob("*.py") if re.search(pattern, file.read_text()))
    return {str(file.relative_to(SOURCE)) for file in found}


def test_only_the_command_line_prints_or_asks():
    talkers = set()
    for file in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("print", "input"):
                talkers.add(file.relative_to(SOURCE).parts[0])
    assert talkers == {"cli"}


def test_only_one_module_names_the_files_of_the_state():
    assert files_with(r"\b(state|host|paths\.folder) / f?\"[\w{}.-]+\.(json|lock|log|sock)") == {
        "base/paths.py"
    }


def test_only_the_docker_back_end_knows_dockers_api():
    knowing = files_with(r"HostConfig|\"/(containers|volumes|images|info)\b")
    assert knowing and all(name.startswith("backends/docker/") for name in knowing)


def test_only_one_module_asks_which_system_this_is():
    asking = r"sys\.platform|platform\.system|\.sysname|SO_PEERCRED|RLIMIT_|os\.fsync|/proc/net"
    assert files_with(asking) == {"base/system.py"}


def test_there_is_one_kind_of_record():
    """`filetree` is copied into the image, which has no msgspec."""
    others = files_with(r"NamedTuple|namedtuple|dataclass|TypedDict|\bpickle\b")
    assert others and all(name.startswith("base/filetree/") for name in others)


def test_the_source_and_the_manual_use_no_word_that_the_glossary_replaces():
    replaced = re.compile(r"\b(gate|mend\w*|rescue\w*|furnish\w*|\w*patience)\b", re.IGNORECASE)
    files = [*SOURCE.rglob("*.py"), *ROOT.glob("container/**/*.py"), *ROOT.glob("docs/*.md")]
    files += [file for file in ROOT.glob("tests/**/*.py") if file.name != "test_source.py"]
    found = {str(file): replaced.findall(file.read_text()) for file in files}
    assert {name: words for name, words in found.items() if words} == {}


@pytest.mark.parametrize("name", ["demo", "test", "prepare.sh"])
def test_a_macs_own_bash_and_tools_can_run_the_script(name):
    newer_bash = r"declare -[a-z]*[Ang]|mapfile|readarray|coproc|\|&|&>>|;;&|\$\{\w+(,|\^|@[QE])|-v \w+ \]\]|\[-\d\]|\$\{@:"
    gnu_tools = r"\b(timeout|flock|setsid|nproc|realpath|readlink -f|sha\d+sum|sed -[ir]|grep -\w*P|stat -c|date -d|tac)\b"
    rows = (ROOT / "scripts" / name).read_text().splitlines()
    code = [row for row in rows if not row.lstrip().startswith("#")]
    assert [row for row in code if re.search(f"{newer_bash}|{gnu_tools}", row)] == []

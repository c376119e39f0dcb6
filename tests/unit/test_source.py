"""Rules about the source that import-linter cannot check."""

import ast
import re

from support.world import ROOT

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
        "paths.py"
    }


def test_only_the_docker_back_end_knows_dockers_api():
    knowing = files_with(r"HostConfig|\"/(containers|volumes|images|info)\b")
    assert knowing and all(name.startswith("backends/docker/") for name in knowing)

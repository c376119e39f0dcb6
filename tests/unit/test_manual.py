"""The manual names only commands, options and pages that exist."""

import re

import pytest
from support.machine import ROOT

from sandgate.cli import catalogue, reference
from sandgate.cli.parser import load_command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference.markdown(), (
        "run scripts/generate-docs"
    )


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


@each_page
def test_every_command_and_option_exists(page):
    pattern = r"(?:^|`)(?:sandgate (?=[a-z])|agent-(?=start|pull|push))([^`#\n]*)"
    for line in re.findall(pattern, page.read_text(), re.MULTILINE):
        name, *words = re.sub(r'".*?"| -- .*|\|.*', "", line).split()
        assert name in catalogue.MODULES, line
        command = load_command(name)
        command = getattr(command, "commands", {}).get(next(iter(words), ""), command)
        known = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        assert {word for word in words if re.match(r"--?\w", word)} <= known | {"--help"}, line


def test_every_file_that_the_architecture_names_exists():
    files = [
        f"/{file.relative_to(ROOT)}"
        for top in ("src", "container", "tests", "scripts")
        for file in (ROOT / top).rglob("*")
    ]
    named = re.findall(r"`([\w/]+\.(?:py|sh|c))`", (ROOT / "docs/architecture.md").read_text())
    assert (
        named
        and [name for name in named if not any(file.endswith(f"/{name}") for file in files)] == []
    )

"""diff: the sandbox's work, in the user's pager or difftool."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Annotated

import typer

from sandgate import process
from sandgate.cli import context, output
from sandgate.cli.options import AsJson, Which
from sandgate.cli.output import console, say
from sandgate.cli.push import stat_lines
from sandgate.errors import SandgateError
from sandgate.sandbox import access, entry
from sandgate.text import printable
from sandgate.workspace import review, standing
from sandgate.workspace.git import HostGit, host_environment
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.sync import sync

_STYLES = {"d": "bold", "@": "cyan", "+": "green", "-": "red"}


def _readable(rows: Iterable[bytes]) -> Iterator[str]:
    for row in rows:
        line = printable(row.decode(errors="backslashreplace").removesuffix("\n"), keep="\t")
        yield output.paint(line, _STYLES.get(line[:1], ""), sys.stdout) + "\n"


def _page(lines: Iterable[str], original: Original) -> None:
    pager = sys.stdout.isatty() and (
        os.environ.get("GIT_PAGER") or original.git.optional("var", "GIT_PAGER")
    )
    if not pager or pager == "cat":
        sys.stdout.writelines(lines)
        return
    env = {"LESS": "FRX", **host_environment()}
    with (
        suppress(BrokenPipeError),
        subprocess.Popen(
            pager, shell=True, stdin=subprocess.PIPE, text=True, env=env, cwd=original.path
        ) as shown,
    ):
        assert shown.stdin
        shown.stdin.writelines(lines)


def _difftool(git: HostGit, original: Original, trees: tuple[str, str], paths: list[str]) -> None:
    """In the bridge, so the tool gets copies of the files, and no attribute chooses it."""
    prefixes = ("diff.tool", "diff.guitool", "difftool.", "merge.tool", "mergetool.")
    chosen = [
        f"{key}={value}" for key, value in original.config.items() if key.startswith(prefixes)
    ]
    options = [word for setting in chosen for word in ("-c", setting)]
    argv = git.command(*options, "difftool", "--ignore-submodules=none", *trees, "--", *paths)
    if subprocess.run(argv, env=host_environment(), cwd=git.git_dir, check=False).returncode:
        raise SandgateError(
            "git difftool failed", "set one with `git config --global diff.tool NAME`"
        )


def diff_command(
    paths: Annotated[list[str] | None, typer.Argument(help="From the repository's root.")] = None,
    workspace: Which = None,
    stat: Annotated[bool, typer.Option("--stat", help="Only list the files.")] = False,
    tool: Annotated[bool, typer.Option("--tool", help="Use your git difftool.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the work that the original lacks, committed or not.

    Example: sandgate diff --stat
    """
    ws = context.current(workspace)
    entry.fetch_unsynced(ws, console)
    original, paths = Original.of(ws), paths or []
    with access.locked(ws) as runner:
        side = sync(ws, runner)
        trees, dirty = review.unpushed_range(side, original), side.dirty()
        for warning in standing.warnings(side):
            console.warn(warning)
    with bridge(ws, original) as git, process.scratch_file() as patch:
        files = review.diffstat(git, *trees, *paths)
        if as_json:
            output.show_json({"files": [file._asdict() for file in files], "uncommitted": dirty})
        elif not files:
            say("No changes.")
        elif tool:
            _difftool(git, original, trees, paths)
        elif stat:
            _page((f"{line}\n" for line in stat_lines(files)), original)
        else:
            options = (
                "-r",
                "-p",
                "-M",
                "--no-ext-diff",
                "--no-textconv",
                "--ignore-submodules=none",
            )
            git.run("diff-tree", *options, *trees, "--", *paths, stdout=patch)
            patch.seek(0)
            _page(_readable(patch), original)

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
from sandgate.git.commands import HostGit, host_environment
from sandgate.sandbox import access, entry
from sandgate.text import printable
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.review import preview, status, unsaved
from sandgate.workspace.sync.syncing import sync

_STYLES = {"d": "bold", "@": "cyan", "+": "green", "-": "red"}


def _patch(git: HostGit, trees: tuple[str, str], paths: list[str]) -> Iterator[str]:
    options = ("-r", "-p", "-M", "--no-ext-diff", "--no-textconv", "--ignore-submodules=none")
    with process.scratch_file() as patch:
        git.run("diff-tree", *options, *trees, "--", *paths, stdout=patch)
        patch.seek(0)
        for row in patch:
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
    (nowhere := git.git_dir / "empty").mkdir(exist_ok=True)  # It insists on a working tree.
    argv = HostGit(git.git_dir, nowhere).command(
        *options, "difftool", "--ignore-submodules=none", *trees, "--", *paths
    )
    if subprocess.run(argv, env=host_environment(), cwd=nowhere, check=False).returncode:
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
    with access.locked(ws, console) as runner:
        repo = sync(ws, runner, thorough=True)
        (start, head, now), work = preview.unpushed_range(repo, original), unsaved.find(repo)
        for warning in status.warnings(repo, work):
            console.warn(warning)
    # Apart, or an uncommitted edit could mask a committed change, which a push would land.
    parts = {"Committed": (start, head), "Uncommitted": (head, now)}
    with bridge(ws, original) as git:
        stats = {name: preview.diffstat(git, *trees, *paths) for name, trees in parts.items()}
        shown = [name for name in parts if stats[name]]

        def lines() -> Iterator[str]:
            for name in shown:
                yield output.paint(f"# {name}", "yellow", sys.stdout) + "\n"
                listed = (f"{line}\n" for line in stat_lines(stats[name]))
                yield from listed if stat else _patch(git, parts[name], paths)

        if as_json:
            files = [f._asdict() | {"committed": n == "Committed"} for n in shown for f in stats[n]]
            output.show_json({"files": files, "uncommitted": work.files})
        elif not shown:
            hidden = work.stranded and not paths
            say("No changes that can be shown; see the warnings." if hidden else "No changes.")
        elif tool:
            for name in shown:
                _difftool(git, original, parts[name], paths)
        else:
            _page(lines(), original)

"""Judges one entry's files, committed or not, in a fresh sandbox that has no key."""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

from sandgate import logs
from sandgate.errors import SandboxError
from sandgate.git import objects, ref_store
from sandgate.git.commands import HostGit
from sandgate.launcher import access, scratch, visits
from sandgate.operations.commits.check import fresh_sandbox
from sandgate.operations.context import Context
from sandgate.operations.race import original_tests
from sandgate.operations.race.entries import Rules, Verdict
from sandgate.paths import digest
from sandgate.text import plain_output
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.review import preview, unsaved
from sandgate.workspace.sync.syncing import require_settled, sync

# Only the end of its output is kept, however much there is.
_CHECK = 'bash -c "$1" </dev/null 2>&1 | tail -c 1000000; exit "${PIPESTATUS[0]}"'


class Work(NamedTuple):
    start: str  # The tree that it was given. It may have moved its own HEAD to any other.
    head: str | None
    files: str
    stamp: str  # Changes with anything that removing it would lose.


def work_of(context: Context, ws: Workspace) -> Work:
    with access.locked(ws, context.reporter) as running:
        repo = sync(ws, running, thorough=True)
        head, found = require_settled(repo, "judge it").commit, unsaved.find(repo)
        files = unsaved.committable(repo, found, "judge it")
        start = objects.tree_of(repo.git, next(reversed(TransferHistory(ws).seen), None))
        state = [ref_store.read(repo.git)[0], files, repo.state.extras, found.files, found.stranded]
    return Work(start, head, files, digest(repr(state), 16))


def _run_check(
    context: Context, ws: Workspace, git: HostGit, commit: str, rules: Rules
) -> tuple[bool, str]:
    """Whether it passed, and why it did not finish."""
    loaded = scratch.without_reach(context.settings_of(ws.original))
    limits = loaded.settings.limits._replace(time=rules.timeout)
    loaded = loaded.changed_to(loaded.settings._replace(limits=limits))
    with fresh_sandbox(context, ws, git, commit, loaded) as session:
        code, argv = None, ["bash", "-c", _CHECK, "check", rules.check]
        with suppress(SandboxError):  # Leaving tells why the sandbox ended.
            result = session.control.run(argv, as_user=True, limit=1 << 21)
            code, said = result.code, logs.mask(result.out.decode(errors="replace"))
            ws.paths.check_output.write_text(plain_output(said))
        ended = session.leave(code).ended
    return code == 0 and not ended, ended.cause if ended else ""


def judge(context: Context, ws: Workspace, rules: Rules, before: Verdict | None) -> Verdict:
    """Work that has been judged already is not judged again."""
    visits.fetch_unsynced(ws, context.reporter)
    work = work_of(context, ws)
    if before and before.stamp == work.stamp:
        return before
    ws.paths.check_output.unlink(missing_ok=True)
    with bridge(ws, Original.of(ws)) as git:
        restored = original_tests.to_put_back(git, work.start, work.files, rules.check, rules.tests)
        commit = objects.carrier(git, objects.edit_tree(git, work.files, restored), work.head)
        stat = preview.diffstat(git, work.start, work.files)
        has_uncommitted = work.files != objects.tree_of(git, work.head)
        passed, remark = _run_check(context, ws, git, commit, rules)
    return Verdict(
        stamp=work.stamp,
        passed=passed,
        changed_tests=sorted(restored),
        files=len(stat),
        lines=sum((file.added or 0) + (file.removed or 0) for file in stat),
        has_uncommitted=has_uncommitted,
        remark=remark,
    )

"""Judges one entry's files, committed or not, in a fresh sandbox that has no key."""

from __future__ import annotations

from msgspec import Struct, structs

from sandgate.base import logs
from sandgate.base.errors import TIME_LIMIT_EXIT, SandboxError, SandgateError
from sandgate.base.paths import digest
from sandgate.base.text import list_briefly, plain_output
from sandgate.config.load import LoadedSettings
from sandgate.git import objects
from sandgate.git.commands import HostGit
from sandgate.operations import scratch
from sandgate.operations.commits import check
from sandgate.operations.context import Context
from sandgate.operations.race.entries import Rules, Verdict
from sandgate.sandbox.client import locking, visits
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.model import Workspace
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.review import original_tests, preview, unpushed, unsaved
from sandgate.workspace.sync.obstacles import require_settled
from sandgate.workspace.sync.syncing import sync

# The check's output goes to a file, since a server that the check leaves running would keep a pipe
# open.
_CHECK = 'log=$(mktemp); bash -c "$1" </dev/null >"$log" 2>&1; code=$?; tail -c 1000000 "$log"; exit $code'


class SetupFailed(SandgateError):
    pass


class JudgedWork(Struct, frozen=True):
    start: str  # The tree that the agent was given to start from.
    head: str | None
    files: str  # The tree of its working files, committed or not.
    stamp: str  # Changes whenever the work that removing the workspace would lose changes.
    is_whole: bool  # False if the workspace also holds work that no commit can carry.


def work_of(context: Context, ws: Workspace) -> JudgedWork:
    with locking.locked(ws, context.reporter) as running:
        repo = sync(ws, running, thorough=True)
        head, found = require_settled(repo, "judge it").commit, unsaved.find(repo)
        files = unsaved.committable(repo, found, "judge it")
        given = TransferHistory.load(ws).seen
        merged = [tip for tip in given if head and objects.contains(repo.git, head, tip)]
        # The starting tree comes from the commits that the agent was given, not from its HEAD. The
        # agent could move its HEAD back to a commit from before the tests existed.
        start = objects.tree_of(repo.git, next(iter([*reversed(merged), *given]), None))
        commits = sorted({commit.id for own in unpushed.by_ref(repo).values() for commit in own})
    return JudgedWork(
        start, head, files, digest(repr([head, files, commits]), 16), not found.stranded
    )


def _run_check(
    context: Context, ws: Workspace, git: HostGit, commit: str, rules: Rules, loaded: LoadedSettings
) -> tuple[bool, str]:
    """Returns whether the check passed, and any cause of failure other than the work."""
    limits = structs.replace(loaded.settings.limits, time=rules.timeout)
    loaded = loaded.changed_to(structs.replace(loaded.settings, limits=limits))
    with check.fresh_sandbox(context, ws, git, commit, loaded) as session:
        code, argv = None, ["bash", "-c", _CHECK, "check", rules.check]
        with logs.ignoring(SandboxError):  # `session.leave` below says why the sandbox ended.
            result = session.control.run(argv, as_user=True, limit=1 << 21)
            code, said = result.code, logs.mask(result.out.decode(errors="replace"))
            ws.paths.check_output.write_text(plain_output(said))
        ended = session.leave(code).ended
        if ended and ended.code == TIME_LIMIT_EXIT:
            return False, f"its check did not finish: {ended.cause}"
        if ended or code is None:
            raise SandgateError(
                f"its check could not run: {ended.cause if ended else 'it was killed'}"
            )
        if code and session.failed_step:
            raise SetupFailed(
                f"`{session.failed_step}` failed in its fresh sandbox",
                "repair that, and use --continue",
            )
        return not code, check.failure_hint(
            session, loaded.settings, code, git, commit
        ) if code else ""


def _passes_untouched(
    context: Context, ws: Workspace, git: HostGit, tree: str, rules: Rules, loaded: LoadedSettings
) -> bool:
    """Whether the check passes on the tree that the entry started from.

    The stored output of the entry's own check is put back afterwards. If `setup` fails, the check
    counts as failed, since the entry's work may be what lets it run at all.
    """
    output = ws.paths.check_output.read_bytes()
    context.reporter.tell("Running the check on the files as they were before the race...")
    try:
        return _run_check(context, ws, git, objects.carrier(git, tree), rules, loaded)[0]
    except SetupFailed:
        return False
    finally:
        ws.paths.check_output.write_bytes(output)


def judge(
    context: Context, ws: Workspace, rules: Rules, before: Verdict | None, starts: dict[str, bool]
) -> Verdict:
    """Judge an entry, or return the earlier verdict `before` if that still stands.

    A verdict stands while the work and the settings are unchanged, and for good once the work has
    been pushed.

    `starts` is a cache that all entries of a race share. It says, for each tree that an entry
    started from, whether the check passes on that tree.
    """
    if before and TransferHistory.load(ws).pushes:
        return before
    visits.fetch_unsynced(ws, context.reporter)
    work, loaded = work_of(context, ws), scratch.settings_for_check(context.settings_for(ws))
    settings_stamp = digest(repr(loaded.settings), 16)
    is_complete = before and (not before.passed or before.passes_untouched is not None)
    if (
        before
        and is_complete
        and (before.stamp, before.settings_stamp) == (work.stamp, settings_stamp)
    ):
        return before
    ws.paths.check_output.unlink(missing_ok=True)
    with bridge(ws, Original.of(ws)) as git:
        changed, added = original_tests.to_put_back(
            git, work.start, work.files, rules.check, rules.tests
        )
        stat = preview.diffstat(git, work.start, work.files)
        has_uncommitted = work.files != objects.tree_of(git, work.head)
        # A new test file could end the whole test run early with success. So the check first runs
        # with only the original tests.
        trees = [objects.edit_tree(git, work.files, changed | added)]
        # Then it runs with the new tests too, unless the agent has changed old tests: the new ones
        # may depend on those changes, which are not trusted.
        if added and not changed:
            trees.append(work.files)
        for tree in trees:
            commit = objects.carrier(git, tree, work.head)
            passed, remark = _run_check(context, ws, git, commit, rules, loaded)
            if not passed:
                if added and tree != work.files:
                    remark = (
                        remark or f"it was judged without its new {list_briefly(sorted(added))}"
                    )
                break
        if passed and work.start not in starts:
            starts[work.start] = _passes_untouched(context, ws, git, work.start, rules, loaded)
    return Verdict(
        stamp=work.stamp,
        settings_stamp=settings_stamp,
        passed=passed,
        changed_tests=sorted(changed),
        files=len(stat),
        lines=sum((file.added or 0) + (file.removed or 0) for file in stat),
        has_uncommitted=has_uncommitted,
        remark=remark,
        passes_untouched=starts[work.start] if passed else None,
    )

"""Checks an agent's files, committed or not, against the tests that it started with.

The check runs in a fresh sandbox that has no key. Races and `--until` both judge in this way.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from msgspec import Struct, structs

from sandgate.base import logs
from sandgate.base.errors import TIME_LIMIT_EXIT, SandboxError, SandgateError
from sandgate.base.paths import digest
from sandgate.base.text import list_briefly, plain_output
from sandgate.git import objects
from sandgate.git.commands import HostGit
from sandgate.operations import scratch
from sandgate.operations.commits import check
from sandgate.operations.context import Context
from sandgate.sandbox.client import locking, visits
from sandgate.workspace.history import TransferHistory
from sandgate.workspace.model import Workspace, naming
from sandgate.workspace.original import Original, bridge
from sandgate.workspace.review import original_tests, unpushed, unsaved
from sandgate.workspace.sync.agent_repo import AgentRepo
from sandgate.workspace.sync.obstacles import require_settled
from sandgate.workspace.sync.syncing import sync

# The check's output goes to a file, since a server that the check leaves running would keep a pipe
# open.
_CHECK = 'log=$(mktemp); bash -c "$1" </dev/null >"$log" 2>&1; code=$?; tail -c 1000000 "$log"; exit $code'


class SetupFailed(SandgateError):
    pass


class JudgedWork(Struct, frozen=True):
    """The work in one repository."""

    ws: Workspace
    start: str  # The tree that the agent was given to start from.
    head: str | None
    files: str  # The tree of its working files, committed or not.
    stamp: str  # Changes whenever the work that removing the workspace would lose changes.
    is_whole: bool  # False if the workspace also holds work that no commit can carry.


class Judgement(Struct, frozen=True):
    passed: bool
    changed_tests: list[str]
    remark: str  # A possible reason for a failure, other than the work.


def given_tree(repo: AgentRepo, head: str | None) -> str:
    """The tree of the original's latest commit that `head` stands on.

    It comes from the commits that the agent was given, not from its HEAD. The agent could move its
    HEAD back to a commit from before the tests existed.
    """
    given = TransferHistory.load(repo.ws).seen
    merged = (tip for tip in reversed(given) if head and objects.contains(repo.git, head, tip))
    return objects.tree_of(repo.git, next(merged, next(iter(given), None)))


def _work_in(context: Context, ws: Workspace) -> JudgedWork:
    visits.fetch_unsynced(ws, context.reporter)
    with naming(ws), locking.locked(ws, context.reporter) as running:
        repo = sync(ws, running, thorough=True)
        head, found = require_settled(repo, "judge it").commit, unsaved.find(repo)
        files, start = unsaved.committable(repo, found, "judge it"), given_tree(repo, head)
        commits = sorted({commit.id for own in unpushed.by_ref(repo).values() for commit in own})
    return JudgedWork(
        ws, start, head, files, digest(repr([head, files, commits]), 16), not found.stranded
    )


def work_of(context: Context, ws: Workspace) -> list[JudgedWork]:
    return [_work_in(context, each) for each in ws.reread().repositories()]


def stamp_of(work: Sequence[JudgedWork]) -> str:
    return "+".join(each.stamp for each in work)


@contextmanager
def bridged(work: Sequence[JudgedWork]) -> Iterator[list[tuple[HostGit, JudgedWork]]]:
    with ExitStack() as bridges:
        yield [
            (bridges.enter_context(bridge(each.ws, Original.of(each.ws))), each) for each in work
        ]


class Judge:
    """Runs one check for one workspace. Its latest output is in the workspace's `check_output`."""

    def __init__(
        self,
        context: Context,
        ws: Workspace,
        command: str,
        timeout: int,
        is_called_off: Callable[[], bool] | None = None,
    ) -> None:
        self._context, self._ws, self._command = context, ws, command
        self.loaded = scratch.settings_for_check(context.settings_for(ws.reread()))
        self._timeout, self._is_called_off = timeout, is_called_off

    def run(self, versions: Sequence[check.Version]) -> tuple[bool, str]:
        """Returns whether the check passed, and any cause of failure other than the work."""
        ws, settings = self._ws, self.loaded.settings
        of_policies = (ceiling.values.limits.time for ceiling in settings.ceilings)
        seconds = min([self._timeout, *filter(None, of_policies)])
        limits = structs.replace(settings.limits, time=seconds)
        loaded = self.loaded.changed_to(structs.replace(settings, limits=limits))
        ws.paths.check_output.unlink(missing_ok=True)
        with check.fresh_sandbox(self._context, versions, loaded, self._is_called_off) as session:
            code, argv = None, ["bash", "-c", _CHECK, "check", self._command]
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
            if not code:
                return True, ""
            if session.failed_step:
                raise SetupFailed(
                    f"`{session.failed_step}` failed in its fresh sandbox",
                    "repair that, and use --continue",
                )
            return False, check.failure_hint(session, settings, code, versions[0])

    def judge(
        self,
        work: Sequence[tuple[HostGit, JudgedWork]],
        patterns: Sequence[str],
        *,
        needs_new_tests: bool,
    ) -> Judgement:
        """With `needs_new_tests`, the check is never run without the tests that the agent added."""
        changed, left_out = list[str](), list[str]()
        with_old_tests, as_it_is = list[check.Version](), list[check.Version]()
        for git, each in work:
            old, added = original_tests.to_put_back(
                git, each.start, each.files, self._command, patterns
            )
            added = {} if needs_new_tests else added
            changed += (each.ws.prefix + path for path in sorted(old))
            left_out += (each.ws.prefix + path for path in sorted(added))
            tree = objects.edit_tree(git, each.files, old | added)
            with_old_tests.append(
                check.Version(each.ws, git, objects.carrier(git, tree, each.head))
            )
            as_it_is.append(
                check.Version(each.ws, git, objects.carrier(git, each.files, each.head))
            )
        # A new test file could end the whole test run early with success. So the check first runs
        # with only the original tests.
        passed, remark = self.run(with_old_tests)
        if not passed and left_out and not remark:
            remark = f"it was judged without its new {list_briefly(left_out)}"
        # Then it runs with the new tests too, unless the agent has changed old tests: the new ones
        # may depend on those changes, which are not trusted.
        if passed and left_out and not changed:
            passed, remark = self.run(as_it_is)
        return Judgement(passed, changed, remark)

"""The mirrored form: the agent's tree and git dir are a volume, and the clone follows it."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import IO

from sandgate import process
from sandgate.errors import SandgateError
from sandgate.git import lfs, objects, packs, ref_store
from sandgate.git.commands import InsideGit, Runner
from sandgate.git.refs import Refs
from sandgate.git.rollback import Checkouts, NotBegun
from sandgate.process import TooMuchOutput
from sandgate.text import printable
from sandgate.workspace.model import Workspace
from sandgate.workspace.sync import agent_report, offer, quarantine
from sandgate.workspace.sync.agent_repo import UNCOMMITTED, AgentRepo
from sandgate.workspace.sync.agent_report import Report
from sandgate.workspace.sync.mirror import WORK, Mirror
from sandgate.workspace.sync.offer import Offer

_MAX_RETRIED = 16
# These settings make git stream large files, so that packing fits in the sandbox's memory.
_PACK = """
git cat-file --batch-check='%(objectname) %(rest)' | awk '$2 != "missing" {print $2 $1}' |
  git -c core.bigFileThreshold=16m -c pack.threads=1 -c pack.windowMemory=64m \
    -c core.packedGitLimit=128m -c core.packedGitWindowSize=16m \
    pack-objects -q --revs --stdout --delta-base-offset
"""


class MirroredRepo(AgentRepo):
    def __init__(self, ws: Workspace, runner: Runner | None) -> None:
        super().__init__(ws, runner)
        self.mirror = Mirror(ws, self.git, self.state)
        self._has_lfs = False

    @property
    def _own(self) -> InsideGit:
        assert self.inside
        return agent_report.own_git(self.ws, self.inside)

    def create(self, withheld: Collection[str] = ()) -> None:
        """The volume is filled at the next start."""
        host, _ = ref_store.read(self.git)
        self.state.agreed, self.state.stale = host, True
        self.mirror.start_from_clone(host.commit, withheld)
        self.state.save()

    def needs_survey(self) -> bool:
        state = self.state
        return not state.stale and (state.unsynced or not state.surveyed)

    def report(self, *, survey: bool = False) -> Report:
        """Changes whenever there is something to sync."""
        assert self.inside
        return agent_report.ask(self.ws, self.inside, sample=True, survey=survey)

    def offer(self, *, thorough: bool) -> Offer:
        state = self.state
        if not self.inside:
            busy = state.busy.removesuffix(" in the sandbox") if state.agent_is_busy else ""
            return Offer(state.agreed, busy, state.busy_tip, damage=state.damage, work=state.work)
        report = self.report(survey=thorough)
        if not report.work:
            raise SandgateError(
                f"cannot read the agent's files: {report.problem}",
                f"look for the cause in `sandgate shell{self.ws.flag}`, such as a full disk",
            )
        self._has_lfs = report.has_lfs
        state.seen["unreadable"] = report.missed
        found = Offer(state.agreed, damage=offer.CLOSED)
        if report.listing:
            found = offer.from_listing(report.listing, state.agreed)
        return found._replace(work=report.work, survey=report.survey)

    def fill(self, inbox: quarantine.Inbox, tips: list[str], known: list[str]) -> None:
        if not self.inside:
            return
        wanted = "".join([*(f"{tip}\n" for tip in tips), *(f"{name} ^\n" for name in known)])
        with process.scratch_file() as pack:
            try:
                result = self.inside.runner.run(
                    ["sh", "-c", _PACK],
                    env=self._own.env,
                    stdin=wanted.encode(),
                    stdout=pack,
                    limit=quarantine.MAX_BYTES,
                )
            except TooMuchOutput:
                result = None
                inbox.overflowed = True
            pack.flush()
            if result and not result.code:
                inbox.add_pack(pack)
                return
        if result and result.was_killed:
            inbox.failure = self.inside.failure("pack-objects", result)
        elif 1 < len(tips) <= _MAX_RETRIED:  # One bad branch must not block the others.
            for tip in tips:
                self.fill(inbox, [tip], known)
        elif result:
            inbox.unsent |= dict.fromkeys(tips, self.inside.failure("pack-objects", result).cause)
            # Our index may name a file that the agent's `gc` has since dropped. Have it made anew.
            self.inside.shell('rm -f "$1/source"', agent_report.MIRRORED_GIT_DIR)

    def has_lfs(self) -> bool:
        return self._has_lfs

    def open_lfs(self, oid: str) -> IO[bytes] | None:
        if not self.inside:
            return None
        file = process.scratch_file()
        argv = ["cat", f".git/lfs/objects/{lfs.place(oid)}"]
        self.inside.runner.run(argv, stdout=file, limit=lfs.MAX_BYTES)
        file.seek(0)
        return file

    def _send_objects(self, receiver: InsideGit, tips: list[str]) -> None:
        state = self.state
        held = objects.existing(self.git, [*state.agreed.tips.values(), *state.given.values()])
        # Ask rather than assume: the volume may be new.
        asked = objects.revisions(held)
        answers = receiver.lines("cat-file", "--batch-check=%(objectname)", stdin=asked)
        wanted = objects.revisions(tips, set(held) & set(answers))
        with process.scratch_file() as pack:
            options = ("-q", "--revs", "--stdout", "--delta-base-offset")
            self.git.run("pack-objects", *options, stdin=wanted, stdout=pack)
            if packs.count_objects(pack):
                receiver.run("-c", "core.bigFileThreshold=16m", *packs.receiver(pack), stdin=pack)

    def deliver(self, tips: list[str], lfs_objects: list[Path]) -> None:
        assert self.inside
        self._send_objects(self.inside, tips)
        self.deliver_lfs(lfs_objects)

    def deliver_lfs(self, files: list[Path]) -> None:
        assert self.inside
        for path in files:
            with path.open("rb") as file:
                target = f".git/lfs/objects/{lfs.place(path.name)}"
                self.inside.shell('mkdir -p "${1%/*}"; cat >"$1"', target, stdin=file)

    def _sending(self) -> Checkouts:
        return Checkouts(self._own, self.ws.paths.sending_journal, position=lambda: None)

    def recover(self) -> None:
        self.mirror.recover()
        if self.inside:
            self._sending().recover()

    def _send(self, work: str, here: str, agent: Refs, target: Refs) -> str:
        """Give the agent the files of commits made on the host, merged with its own changes."""
        tree, conflicts = self.mirror.with_commits(work, here, agent.commit, target.commit)
        for path in conflicts:
            self.state.notify(
                f"you committed {printable(path)} while the agent was changing the same lines;"
                " its file stays, so its next commit may undo yours"
            )
        updated = objects.carrier(self.git, tree, target.commit)
        self.deliver_lfs(self.store({WORK: updated}))
        self._send_objects(self._own, [updated])
        with self._sending().undoable(objects.changes(self.git, work, updated)):
            result = self._own.attempt("read-tree", "-m", "-u", work, updated)
            if b"Cannot merge" in result.err or b"would be overwritten" in result.err:
                raise NotBegun("the agent is changing a file that you committed", "try again")
            if result.code:
                raise self._own.failure("read-tree", result)
        return updated

    def keep_files(self, work: str) -> None:
        self.mirror.pin(work)

    def follow_files(self, work: str | None, host: Refs, agent: Refs, target: Refs) -> None:
        if not self.inside or not work:
            return
        here = self.mirror.snapshot()
        if agent.commit != target.commit:
            work = self._send(work, here, agent, target)
        self.mirror.pin(work)
        self.mirror.show(here, host.commit)

    def private(self) -> list[str]:
        return sorted(self.mirror.edits(self.git.resolve("HEAD"), self.mirror.snapshot()))

    def files(self) -> str:
        return self.mirror.files(self.mirror.snapshot(), self.git.resolve("HEAD"))

    def changed(self) -> tuple[list[str], list[str]]:
        here, head = self.mirror.snapshot(), self.git.resolve("HEAD")
        paths = self.mirror.edits(head, here)
        if UNCOMMITTED not in self.state.refused:  # Or the last sample is from before HEAD.
            files = self.mirror.files(here, head)
            paths |= {change.path for change in objects.changes(self.git, head, files)}
        return sorted(paths), self.mirror.missed

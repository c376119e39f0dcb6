"""Sees a workspace's agenda through: gives the agent its further turns, and runs its check.

One process at a time does so, and holds the turns lock meanwhile. It is not the supervisor, so it
can start a new one if that dies.
"""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from sandgate.agents import registry
from sandgate.agents.resuming import arguments_to_repeat
from sandgate.base import crash_report, locks, logs, serialization, storage, system
from sandgate.base.errors import SandgateError, from_system
from sandgate.base.paths import Home, abbreviated
from sandgate.base.text import count
from sandgate.operations.context import Context
from sandgate.operations.running import choosing, detaching, start
from sandgate.operations.running.runs import is_left_hanging
from sandgate.operations.running.start import Task, Turn
from sandgate.sandbox.client import entry
from sandgate.sandbox.client.session import SUPERVISOR_DIED, EndedBeforeAnswer, Session
from sandgate.sandbox.protocol import agenda, runs
from sandgate.sandbox.protocol.agenda import Agenda, Prompt, Until
from sandgate.sandbox.protocol.control import EndCheck, Purpose
from sandgate.sandbox.protocol.runs import STOPPED, AgentRun, CheckResult, Ending
from sandgate.workspace.model import Workspace
from sandgate.workspace.settings import settings_for

if TYPE_CHECKING:
    from sandgate.operations.commits.judging import Judgement

_MOST_ATTEMPTS = 3  # At one prompt, if the supervisor dies each time before the agent has it.
_PAUSE = 0.1


class _Handover(Struct):
    """What a command sends to the process in the background."""

    home: tuple[Path, Path, Path]  # The arguments of `Home`.
    slug: str
    lock: int  # The descriptor of the turns lock, which that process inherits.


def _ending_for(error: SandgateError) -> Ending:
    return Ending(error.cause, error.hint)


class Turns:
    """The holder of a workspace's turns lock. Closing it releases the lock."""

    def __init__(self, context: Context, ws: Workspace, lock: int, held: ExitStack) -> None:
        self._context, self._ws, self._paths = context, ws, ws.paths
        self._lock, self._held = lock, held
        # While a check is due, this session keeps the sandbox up between turns. Its services then
        # keep their data, and its time limit counts all the turns together.
        self._session: Session | None = None
        self._has_tried_to_join = False
        self._attempts = Counter[str]()
        self.stdout: int | None = None  # If set, turns run in the foreground, and print there.

    @classmethod
    def claim(cls, context: Context, ws: Workspace) -> Turns | None:
        """None if another process has the lock.

        Call this while editing the agenda. A holder lets go only while it edits the agenda too, so
        it cannot miss what is added.
        """
        if agenda.is_followed(ws.paths):
            return None
        held = ExitStack()
        lock = held.enter_context(locks.hold_while_alive(ws.paths.turns_lock))
        os.ftruncate(lock, 0)  # The id of an earlier holder.
        return cls(context, ws, lock, held)

    def __enter__(self) -> Turns:
        return self

    def __exit__(self, *_: object) -> None:
        self._let_sandbox_go()
        self._held.close()

    def hand_to_background(self) -> None:
        home = self._ws.home
        request = _Handover(
            (home.config, home.state, home.default_work_dir), self._ws.slug, self._lock
        )
        detaching.spawn(__name__, request, self._lock, self._paths)

    def keep_sandbox_up(self, agent: str) -> None:
        if not self._session or (self._session.ended and not self._sandbox_ending()):
            self._session = entry.enter(self._ws, self._context.reporter, Purpose.WORK, agent=agent)

    def _let_sandbox_go(self) -> None:
        session, self._session = self._session, None
        if session:
            session.close()

    def send(self, prompt: Prompt, earlier: AgentRun, *, follows_on: bool) -> None:
        """Start a headless turn with the prompt, in the conversation of the run `earlier`."""
        loaded = settings_for(self._ws)
        agent = registry.get(loaded.settings, earlier.agent)
        if earlier.in_editor:  # `tell` has not asked this of an agent that was running.
            choosing.require_resumable(agent)
        task = Task(
            prompt=prompt.text,
            extra=arguments_to_repeat(earlier.extra, earlier.first_prompt)
            if earlier.interactive
            else earlier.extra,
            ask=earlier.ask,
            detach=self.stdout is None,
            stdout=self.stdout or 1,
            turn=Turn(prompt.id, prompt.task or earlier.task or earlier.first_prompt, follows_on),
        )
        choice = choosing.continuing(self._ws.reread(), loaded, agent, earlier)
        start.start(self._context, choice, task, lambda given: None)

    def _record_end(self, ending: Ending | None, result: CheckResult | None = None) -> None:
        """Add what came after the latest turn to its record, which `wait` and `ls` then show."""
        run = runs.latest(self._paths)
        if run and not runs.live(self._paths):
            run.finished, run.until = time.time(), result or run.until
            if ending:
                run.ended, run.exit_code = ending, ending.code
            storage.write(self._paths.run, run)

    def give_up(self, ending: Ending | None) -> None:
        if self._paths.record.exists():
            self._record_end(ending)
            agenda.pause(self._paths)

    def _sandbox_ending(self) -> Ending | None:
        """Why the sandbox has ended for good, if it has. A supervisor that has died is replaced."""
        ended = self._session.ended if self._session else None
        return ended if ended and ended.cause != SUPERVISOR_DIED else None

    def _conclude(self, until: Until, found: Judgement, agent: str) -> None:
        changed, used = found.changed_tests, until.rounds_used
        where = f"its output is in {abbreviated(self._paths.check_output)}"
        failure = Ending(
            f"the check still fails after {count(used, 'round')}",
            "; ".join(filter(None, [found.remark, where])),
            code=1,
        )
        result = CheckResult(until.check, found.passed, used, bool(changed), changed)
        with agenda.edit(self._paths) as due:
            if due.prompts or not due.until:  # The turn for a new prompt must be checked too.
                return
            self._record_end(None if found.passed else failure, result)
            due.until, due.asked_at = None, time.time()
            due.unmet_check = "" if found.passed else until.check
        with logs.ignoring(SandgateError):
            if self._session:
                self._session.ask(EndCheck(agent, found.passed))

    def _run_check(self, until: Until, run: AgentRun) -> None:
        # Imported late, since `tell` needs none of the code that judges.
        from sandgate.operations.running import until as checking

        ws, reporter, used = self._ws, self._context.reporter, until.rounds_used
        reporter.tell(f"Checking the work in a fresh sandbox: {until.check}")

        def is_called_off() -> bool:
            return bool(self._sandbox_ending()) or run.seconds_left <= 0

        try:
            found = checking.check(self._context, ws, until, is_called_off)
        except SandgateError:
            if run.seconds_left > 0:
                raise
            self.give_up(run.timed_out)
            return
        if found.passed or used >= until.rounds:
            self._conclude(until, found, run.agent)
            return
        reporter.tell(f"It failed, so {run.agent} is told: round {used + 1} of {until.rounds}.")
        forgets = not registry.get(settings_for(ws).settings, run.agent).resume
        prompt = Prompt(checking.failure_prompt(ws, until, found, repeats_task=forgets))
        with agenda.edit(self._paths) as due:
            if due.until:
                due.prompts.insert(0, prompt)
                due.until = structs.replace(until, rounds_used=used + 1)

    def _reason_to_end(self, due: Agenda, run: AgentRun) -> Ending | None:
        """Why no further turn may follow `run`. A limit or a stop must not be got round."""
        if ended := self._sandbox_ending():
            return ended
        prompt = due.next_prompt
        if not run.finished:
            can_retry = prompt and self._attempts[prompt.id] < _MOST_ATTEMPTS
            return None if can_retry else Ending(SUPERVISOR_DIED)
        if run.finished < due.asked_at:  # The user knew of this end when they asked for more.
            return None
        if prompt and run.prompt_id == prompt.id and not run.ended:
            cause = f"{run.agent} exited with {run.exit_code} before it had taken its prompt"
            return Ending(cause, f"see `sandgate logs{self._ws.flag}`", run.exit_code or 1)
        return run.ended or (run.timed_out if run.seconds_left <= 0 else None)

    def _release_if_done(self) -> bool:
        if agenda.read(self._paths).has_more:
            return False
        if self._session and not runs.live(self._paths):
            run = runs.latest(self._paths)
            if run and run.exit_code == 0 and not run.until:  # `stop` has called the check off.
                self._record_end(STOPPED)
            self._session.leave()  # When `wait` returns, the sandbox has ended.
        with agenda.edit(self._paths) as due:
            if not due.has_more:
                self._held.close()
        self._let_sandbox_go()
        return not due.has_more

    def _send_next(self, prompt: Prompt, due: Agenda, run: AgentRun) -> None:
        self._attempts[prompt.id] += 1
        try:
            follows_on = not run.finished or run.finished > due.asked_at or bool(due.until)
            self.send(prompt, run, follows_on=follows_on)
        except SandgateError as error:
            has_died = isinstance(error, EndedBeforeAnswer) and error.cause == SUPERVISOR_DIED
            may_retry = has_died and self._attempts[prompt.id] < _MOST_ATTEMPTS
            is_still_due = agenda.read(self._paths).next_prompt == prompt
            if is_still_due and not may_retry and not runs.live(self._paths):
                raise

    def _take_a_step(self) -> None:
        live = runs.live(self._paths)
        # The agenda is read second: by the time that a run has ended, its prompt is off it.
        due, run = agenda.read(self._paths), live or runs.resumable(self._paths)
        if live:
            if due.until and not self._has_tried_to_join and not live.is_starting:
                self._has_tried_to_join = True
                with logs.ignoring(SandgateError):  # The check meets it again, and reports it.
                    self.keep_sandbox_up(live.agent)
            time.sleep(_PAUSE)
        elif not due.has_more:
            return
        elif not run:
            self.give_up(None)
        elif ending := self._reason_to_end(due, run):
            self.give_up(ending)
        elif due.next_prompt:
            if due.until:
                self.keep_sandbox_up(run.agent)
            self._send_next(due.next_prompt, due, run)
        elif run.exit_code:  # An agent that has failed has no work to judge.
            self.give_up(None)
        elif due.until:
            self.keep_sandbox_up(run.agent)
            self._run_check(due.until, run)

    def follow(self) -> None:
        """Go on until the agenda is empty, or until something pauses it."""
        if keep_awake := system.keep_awake_command():
            subprocess.Popen(keep_awake, stdin=subprocess.DEVNULL)
        try:
            while not self._release_if_done():
                self._take_a_step()
        except SandgateError as error:
            self.give_up(self._sandbox_ending() or _ending_for(error))
        except OSError as error:
            self.give_up(_ending_for(from_system(error)))
        except Exception as error:
            typed = [prompt.text for prompt in agenda.read(self._paths).prompts]
            self.give_up(_ending_for(crash_report.write(self._ws.home, error, "a turn", typed)))
        except BaseException:
            self.give_up(STOPPED)
            raise


def take_up_again(context: Context, ws: Workspace) -> None:
    """Have the agenda followed, if whatever followed it has been killed."""
    if not is_left_hanging(ws):
        return
    with agenda.edit(ws.paths) as due:
        turns = Turns.claim(context, ws) if due.has_more else None
    if turns:
        with turns:
            turns.hand_to_background()


def _main() -> None:
    request: _Handover = serialization.decode(sys.stdin.buffer.read(), _Handover)
    detaching.take_over(request.lock)
    home = Home(*request.home)
    paths, held = home.workspace(request.slug), ExitStack()
    held.callback(os.close, request.lock)
    ws = Workspace.read(home, paths.record)
    if ws:
        context = Context(home, detaching.OutputReporter(paths), ws.original)
        with Turns(context, ws, request.lock, held) as turns:
            turns.follow()


if __name__ == "__main__":
    _main()

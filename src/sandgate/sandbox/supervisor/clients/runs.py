"""Counts the hosts that a session reaches, and keeps the record of an agent's run."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Mapping

from sandgate.base import storage
from sandgate.base.paths import WorkspacePaths
from sandgate.base.text import first_line
from sandgate.config.addresses import join_port
from sandgate.gateway import usage
from sandgate.gateway.log import Outcome as Verdict
from sandgate.gateway.usage import Usage
from sandgate.sandbox.protocol import agenda
from sandgate.sandbox.protocol.runs import Activity, AgentRun, Outcome
from sandgate.sandbox.protocol.steps import Step, step_log

_MAX_HOSTS = 500


class HostTally:
    def __init__(self) -> None:
        self._reached = Counter[str]()
        self._refused = Counter[str]()
        self._failed = Counter[str]()
        # Hosts that the agent always tries as it starts. The first refusal of each is not counted.
        self.expected_refusals: list[str] = []
        self.usage = Usage()  # The usage of the model calls made during the session.

    @property
    def has_reached_any(self) -> bool:
        return bool(self._reached)

    def add(self, host: str, port: int, verdict: Verdict) -> bool:
        """Returns whether the host is new."""
        hosts = {"denied": self._refused, "failed": self._failed}.get(verdict, self._reached)
        name = join_port(host, port)
        if verdict == "denied" and name in self.expected_refusals:
            self.expected_refusals.remove(name)
            return False
        if name in hosts or len(hosts) < _MAX_HOSTS:
            hosts[name] += 1
        return hosts[name] == 1

    def carry_on_from(self, earlier: Outcome) -> None:
        self.usage = usage.total([earlier.usage, self.usage])
        self._reached.update(earlier.reached)
        self._refused.update(earlier.refused)
        self._failed.update(earlier.failed)

    def copy_to(self, outcome: Outcome) -> None:
        outcome.usage = self.usage
        outcome.reached = [name for name, _ in self._reached.most_common()]
        outcome.refused = [name for name, _ in self._refused.most_common()]
        outcome.failed = [name for name, _ in self._failed.most_common()]


class RunRecorder:
    def __init__(
        self,
        paths: WorkspacePaths,
        run: AgentRun,
        tally: HostTally,
        on_failure: Callable[[OSError], None],
    ) -> None:
        self.run = run
        self._paths = paths
        self._tally = tally
        self._on_failure = on_failure
        self._steps = step_log(paths)
        self._offered = run.prompt_id  # The agenda's prompt that the agent is about to take.
        self._save()

    def _save(self, *, durable: bool = True) -> None:
        self._tally.copy_to(self.run)
        try:
            storage.write(self._paths.run, self.run, durable=durable)
        except OSError as error:
            self._on_failure(error)

    def offer(self, prompt_id: str) -> None:
        """The next prompt that the agent reports is this one of the agenda's."""
        self._offered = prompt_id

    def note_prompt_taken(self) -> None:
        offered, self._offered = self._offered, ""
        try:
            if offered:
                agenda.remove(self._paths, offered)
        except OSError as error:
            self._on_failure(error)

    def note_hosts(self) -> None:
        """Save the tally. This is called as connections end, so it must not wait for the disk."""
        self._save(durable=False)

    def note_terminal(self, *, is_left: bool) -> None:
        self.run.is_left = is_left
        self._save(durable=False)

    def note_step(self, activity: Activity, step: Step) -> None:
        run = self.run
        run.activity, run.active_at = activity, step.time
        if step.text:
            self._steps.append(step)
            run.step = first_line(step.text)
        if step.kind == "prompt":
            run.first_prompt = run.first_prompt or run.step
            self.note_prompt_taken()
        self._save(durable=False)

    def finish(self, exit_code: int, outcome: Outcome, heads: Mapping[str, str | None]) -> None:
        """`heads` has the commit of each of the sandbox's repositories, by its slug."""
        run = self.run
        if exit_code == 0 and not run.interactive:  # It has had its prompt, reported or not.
            self.note_prompt_taken()
        run.made_commits = any(
            head != run.member_heads.get(slug, run.head) for slug, head in heads.items()
        )
        run.finished, run.exit_code = time.time(), exit_code
        run.ended, run.problems = outcome.ended, [*run.problems, *outcome.problems]
        run.served, run.wanted_from_host = outcome.served, outcome.wanted_from_host
        run.packages = outcome.packages
        self._save()

"""A workspace's agenda: the prompts that its agent has yet to get, and the check that it must pass.

A prompt leaves the agenda only once the agent has taken it, so one that a crash interrupts is still
there to be sent.
"""

from __future__ import annotations

import os
from contextlib import AbstractContextManager

from msgspec import Struct, field

from sandgate.base import locks, storage
from sandgate.base.paths import WorkspacePaths


class Prompt(Struct, frozen=True):
    text: str
    task: str = ""  # What `ls` shows as the task from this prompt on. Empty keeps the earlier one.
    id: str = field(default_factory=lambda: os.urandom(6).hex())


class Until(Struct, frozen=True, kw_only=True):
    """What `--until` asks for, and how far it has come."""

    check: str
    rounds: int  # How often a failure may be sent back to the agent.
    timeout: int  # For one check, in seconds.
    tests: list[str] = []  # Patterns for test files, in addition to the usual ones.
    first_prompt: str = ""
    rounds_used: int = 0


class Agenda(Struct):
    prompts: list[Prompt] = []
    until: Until | None = None
    unmet_check: str = ""  # The command of the task's `--until`, for as long as it has not passed.
    taken_back: list[str] = []  # The ids of the prompts that `tell --clear` last dropped.
    # After `sandgate stop` or a failure, nothing is sent before the user asks for it again.
    is_paused: bool = False
    asked_at: float = 0  # When the user last asked for the agenda to be followed.

    @property
    def has_more(self) -> bool:
        return bool(self.prompts or self.until) and not self.is_paused

    @property
    def next_prompt(self) -> Prompt | None:
        return self.prompts[0] if self.prompts and not self.is_paused else None

    def holds(self, prompt_id: str) -> bool:
        return any(prompt.id == prompt_id for prompt in self.prompts)


def read(paths: WorkspacePaths) -> Agenda:
    return storage.read_unless_damaged(paths.agenda, Agenda) or Agenda()


def edit(paths: WorkspacePaths) -> AbstractContextManager[Agenda]:
    return storage.edit(paths.agenda, Agenda)


def remove(paths: WorkspacePaths, prompt_id: str) -> None:
    with edit(paths) as agenda:
        agenda.prompts = [prompt for prompt in agenda.prompts if prompt.id != prompt_id]


def pause(paths: WorkspacePaths) -> None:
    """Keep the prompts without sending them, and give the check up."""
    if read(paths).has_more:
        with edit(paths) as agenda:
            agenda.is_paused, agenda.until = True, None


def is_followed(paths: WorkspacePaths) -> bool:
    """Whether a process is seeing the agenda through. The workspace is busy even between turns."""
    return locks.is_held(paths.turns_lock)

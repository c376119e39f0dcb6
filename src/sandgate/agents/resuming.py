"""Chooses which of the user's arguments for an agent are given again when Sandgate resumes it."""

from __future__ import annotations

from collections.abc import Sequence

from sandgate.base.text import first_line

# These choose a conversation, or give it its first input.
_FOR_ONE_START = (
    *("--continue", "--resume", "-r", "--session", "--session-id", "--fork-session"),
    *("-i", "--image", "--interactive", "--prompt", "--prompt-interactive"),
)


def arguments_to_repeat(extra: Sequence[str], first_prompt: str) -> list[str]:
    """The options in `extra` with their values, such as the model.

    A prompt among the arguments is left out, since the agent would be given it twice.
    `first_prompt` is the start of the first one that the agent has reported.
    """
    kept, keeps_values = [], False
    for word in extra:
        if word.startswith("-"):
            keeps_values = word.partition("=")[0] not in _FOR_ONE_START
        if keeps_values and not (first_prompt and first_line(word) == first_prompt):
            kept.append(word)
    return kept

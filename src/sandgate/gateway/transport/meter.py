"""Reads how many tokens a model call used from its reply, while the reply is passed on."""

from __future__ import annotations

import json
import re
from collections.abc import AsyncIterator
from contextlib import suppress

from msgspec import structs

from sandgate.gateway.credentials.providers.base import ModelProvider, dig
from sandgate.gateway.policy.budget import MeteredCall

_MAX_HELD = 64 * 1024**2
_BYTES_PER_TOKEN = 4
_TEXT = re.compile(
    rb'"(?:text|delta|content|thinking|arguments|partial_json)": ?"((?:[^"\\]|\\.)*)"'
)


class Meter:
    def __init__(self, provider: ModelProvider, call: MeteredCall, *, hides_usage: bool) -> None:
        """With `hides_usage`, the stream's usage event is kept from the client.

        That is for a call in which the gateway asked for the event, and the client did not.
        """
        self._provider = provider
        self._call = call
        self._hides_usage = hides_usage
        self._text_seen = 0
        self._is_up_to_date = False  # Whether no text has arrived since the last usage report.

    def _count(self, written: bytes) -> object:
        """Counts the text and tokens in an event or reply. Returns it parsed, if it has usage."""
        size = sum(map(len, _TEXT.findall(written)))
        self._text_seen += size
        self._is_up_to_date = self._is_up_to_date and not size
        with suppress(ValueError, RecursionError):
            parsed = json.loads(written) if b'"usage' in written else None
            for event in parsed if isinstance(parsed, list) else [parsed]:
                reported = self._provider.reported(event)
                self._call.report(self._call.tokens.at_least(reported))
                self._is_up_to_date = self._is_up_to_date or bool(reported)
            return parsed
        return None

    def _is_shown(self, line: bytes) -> bool:
        event = self._count(line.removeprefix(b"data:")) if line.startswith(b"data:") else None
        return not (self._hides_usage and dig(event, "usage") and not dig(event, "choices"))

    async def follow(self, body: AsyncIterator[bytes], *, is_stream: bool) -> AsyncIterator[bytes]:
        """Yields each piece of the reply as it arrives, and counts the tokens that it reports."""
        held = bytearray()
        async for data in body:
            held += data if len(held) < _MAX_HELD else b""
            lines: list[bytearray] = []
            if is_stream and b"\n" in data:
                *lines, held = held.split(b"\n")
            shown = [line + b"\n" for line in lines if self._is_shown(bytes(line))]
            yield b"".join(shown) if is_stream and self._hides_usage else data
        self._count(bytes(held).removeprefix(b"data:"))
        if is_stream and self._hides_usage:
            yield bytes(held)

    def estimate_if_silent(self, request_size: int) -> None:
        """Estimates the tokens of a call whose reply ended before it had reported them all.

        The provider charges for a call that was broken off, so the limits must count it too.
        """
        tokens = self._call.tokens
        if not self._is_up_to_date:
            self._call.tokens = structs.replace(
                tokens,
                input_tokens=tokens.input_tokens or request_size // _BYTES_PER_TOKEN,
                output_tokens=max(tokens.output_tokens, self._text_seen // _BYTES_PER_TOKEN),
            )

"""Reads what a model call has used from its reply, while the reply is passed on."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import AsyncIterator
from contextlib import suppress

from sandgate.gateway.credentials.providers.formats import dig
from sandgate.gateway.metering.call import MeteredCall

_MAX_HELD = 64 * 1024**2
_TEXT = re.compile(
    rb'"(?:text|delta|content|thinking|reasoning\w*|arguments|partial_json)": ?"((?:[^"\\]|\\.)*)"'
)


def _event_in(payload: bytes) -> bytes:
    """Bedrock wraps each event of Anthropic's format in base64. Its own events are plain."""
    with suppress(ValueError):
        wrapped = dig(json.loads(payload), "bytes")
        return base64.b64decode(wrapped) if isinstance(wrapped, str) else payload
    return b""


class Meter:
    def __init__(self, call: MeteredCall, *, hides_usage: bool) -> None:
        """With `hides_usage`, the stream's usage event is kept from the client.

        That is for a call in which the gateway asked for the event, and the client did not.
        """
        self._call = call
        self._hides_usage = hides_usage

    def _count(self, written: bytes) -> object:
        """Counts the text and tokens in an event or reply. Returns it parsed, if it has usage."""
        call, size = self._call, sum(map(len, _TEXT.findall(written)))
        call.text_size += size
        call.is_up_to_date = call.is_up_to_date and not size
        parsed = None
        with suppress(ValueError, RecursionError):
            parsed = json.loads(written) if b'"usage' in written else None
        for event in parsed if isinstance(parsed, list) else [parsed]:
            before = dict(call.report.usage)
            if event and call.format.read(event, call.report):
                call.is_up_to_date = True
            if call.report.usage != before:
                call.on_report(call)
        return parsed

    def _is_shown(self, line: bytes) -> bool:
        event = self._count(line.removeprefix(b"data:")) if line.startswith(b"data:") else None
        return not (self._hides_usage and dig(event, "usage") and not dig(event, "choices"))

    async def _follow_lines(self, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        held = bytearray()
        async for data in body:
            held += data if len(held) < _MAX_HELD else b""
            lines: list[bytearray] = []
            if b"\n" in data:
                *lines, held = held.split(b"\n")
            shown = [line + b"\n" for line in lines if self._is_shown(bytes(line))]
            yield b"".join(shown) if self._hides_usage else data
        self._count(bytes(held).removeprefix(b"data:"))
        if self._hides_usage:
            yield bytes(held)

    async def _follow_frames(self, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        from botocore.eventstream import EventStreamBuffer, ParserError  # Only Bedrock needs it.

        frames = EventStreamBuffer()
        async for data in body:
            frames.add_data(data)
            with suppress(ParserError):  # The client will refuse the damaged stream.
                for frame in frames:
                    self._count(_event_in(frame.payload))
            yield data

    async def _follow_whole(self, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        held = bytearray()
        async for data in body:
            held += data if len(held) < _MAX_HELD else b""
            yield data
        self._count(bytes(held))

    def follow(self, body: AsyncIterator[bytes], content_type: bytes) -> AsyncIterator[bytes]:
        """Yields each piece of the reply as it arrives, and counts the tokens that it reports."""
        if b"event-stream" in content_type:
            return self._follow_lines(body)
        if b"vnd.amazon.eventstream" in content_type and self._call.key.built_in == "bedrock":
            return self._follow_frames(body)
        return self._follow_whole(body)

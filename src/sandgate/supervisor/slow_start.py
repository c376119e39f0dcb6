"""Says what a slow start is waiting for, and gives it up once nobody waits for it."""

from __future__ import annotations

import asyncio
import socket
import time
from contextlib import suppress

from sandgate.backends.base import Progress
from sandgate.protocol.control import Notice, encode_reply
from sandgate.supervisor.lifetime import TICK, Lifetime

_SLOW = 20


def _has_hung_up(channel: socket.socket) -> bool:
    try:
        channel.send(b"")
    except OSError:
        return True
    return False


async def keep_company(channel: socket.socket, progress: Progress, lifetime: Lifetime) -> None:
    """`channel` leads to the command that launched this supervisor."""
    began, said = time.monotonic(), set[str]()
    while not lifetime.is_ending and not _has_hung_up(channel):
        await asyncio.sleep(TICK)
        waiting_for = progress.waiting_for
        if (
            time.monotonic() - began > _SLOW
            and waiting_for not in said
            and (waiting_for or not said)
        ):
            said.add(waiting_for)
            text = f"the engine is slow; still waiting for {waiting_for or 'the sandbox'}"
            with suppress(OSError):
                channel.sendall(encode_reply(Notice(text)))
    progress.is_abandoned = True

"""Slow things neither end a sandbox nor hold up its network."""

import asyncio
import threading
from unittest import mock

import pytest

from sandgate.protocol import relay as messages
from sandgate.supervisor import relay
from sandgate.supervisor.watchers import sync_loop


def test_a_slow_start_is_waited_for_and_later_slowness_is_called_by_its_name(monkeypatch):
    async def slow(*_):
        await asyncio.sleep(0.1)
        return b"{}"

    async def scenario():
        tunnel = relay.Relay(None)
        await tunnel.tell(messages.Ping())
        tunnel.is_starting = False
        with pytest.raises(TimeoutError, match="too slow"):
            await tunnel.tell(messages.Ping())

    monkeypatch.setattr(relay, "_PATIENCE", 0.01)
    monkeypatch.setattr(relay.Relay, "_exchange", slow)
    asyncio.run(scenario())


def test_refs_are_walked_off_the_event_loop(make_world, in_process, monkeypatch):
    async def scenario():
        await sync_loop.SyncLoop(world.workspace(), None, None, None, mock.Mock()).sync(wait=False)

    world, threads = make_world(has_engine=False), set()
    world.sg("init")
    in_process(world)
    monkeypatch.setattr(sync_loop, "ref_stamps", lambda _: threads.add(threading.current_thread()))
    asyncio.run(scenario())
    assert threads and threading.main_thread() not in threads

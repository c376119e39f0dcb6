"""Slow things neither end a sandbox nor hold up its network."""

import asyncio

import pytest

from sandgate.sandbox.protocol import relay as messages
from sandgate.sandbox.supervisor import relay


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

    monkeypatch.setattr(relay, "_TIMEOUT", 0.01)
    monkeypatch.setattr(relay.Relay, "_exchange", slow)
    asyncio.run(scenario())

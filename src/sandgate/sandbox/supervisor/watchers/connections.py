"""Watches the sandbox's connections: for lapsed rules, and for failures that an agent would hide."""

from __future__ import annotations

import asyncio

from sandgate.agents.base import Agent
from sandgate.config.addresses import Rule
from sandgate.gateway.log import LogEntry
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport.outbound import Outbound
from sandgate.sandbox.supervisor.lifetime import TICK


def warning_for(entry: LogEntry, denial: Deny | None, agent: Agent | None, flag: str) -> str | None:
    """The warning that the user should get about a connection, if any.

    `agent` is None unless it reaches its model through its own hosts. `flag` names the workspace in
    a hint.
    """
    if denial and denial.reason is Reason.EGRESS_LIMIT:
        return f"{denial.rule}; raise limits.egress"
    if entry.via == "broker":
        if entry.verdict == "failed":
            return f"cannot reach {entry.host}, and agents retry silently: {entry.rule}"
        return None
    if not agent or not denial or denial.reason is Reason.CONNECTED_APP:
        return None
    if Rule(entry.host, entry.port) in agent.hosts or Rule(entry.host) in agent.hosts:
        return (
            f"{agent.name} was refused {entry.host}, and may retry silently;"
            f" `sandgate allow{flag} {entry.host}` lets it through"
        )
    return None


async def keep_enforcing(outbound: Outbound) -> None:
    """Keep checking the open connections, since a rule can expire while one is open."""
    while True:
        await asyncio.sleep(TICK)
        outbound.enforce()

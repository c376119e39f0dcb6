"""Keeps the count of a workspace's model calls, and ends a headless agent that meets its limit."""

from __future__ import annotations

from sandgate.base import storage
from sandgate.gateway import usage
from sandgate.gateway.metering.budget import Budget
from sandgate.gateway.metering.shared_cap import SharedCap
from sandgate.gateway.usage import Usage
from sandgate.sandbox.protocol.runs import Ending
from sandgate.sandbox.supervisor.clients.sessions import GRACE, Sessions, end_command
from sandgate.sandbox.supervisor.events import Events
from sandgate.sandbox.supervisor.lifetime import Lifetime
from sandgate.sandbox.supervisor.relay import Relay
from sandgate.workspace.model import Workspace


class Spending:
    def __init__(
        self, ws: Workspace, sessions: Sessions, relay: Relay, lifetime: Lifetime, events: Events
    ) -> None:
        self.budget = Budget(usage.read(ws.paths), self._on_spent, SharedCap(ws), events.warn)
        self._ws = ws
        self._sessions = sessions
        self._relay = relay
        self._lifetime = lifetime
        self._events = events

    def _on_spent(self, spent: Usage, is_last: bool) -> None:
        for session in self._sessions:
            session.tally.usage = usage.total([session.tally.usage, spent])
        try:
            storage.write(self._ws.paths.usage, self.budget.ledger, durable=is_last)
        except OSError as error:
            self._events.warn_of_lost_record(error)

    def on_refusal(self, cause: str) -> None:
        hint = (
            f"its work is kept; see `sandgate usage{self._ws.flag}`, and raise or remove the limit"
        )
        headless = [each for each in self._sessions if each.run and not each.run.interactive]
        if not headless:
            self._events.warn(f"model calls are refused: {cause}")
        for session in headless:
            if not session.ending:
                session.ending = Ending(cause, hint)
                # It gets a moment first, as most agents exit when a call is refused.
                self._lifetime.spawn(end_command(session, self._relay, after=GRACE))

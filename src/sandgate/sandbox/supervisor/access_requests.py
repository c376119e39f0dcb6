"""Records the hosts that the sandbox is refused or asks for, so that the user can allow them.

While the user is watching the requests, a connection that no rule covers waits for an answer.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from urllib.parse import parse_qs, urlsplit

from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.config.addresses import Rule, join_port
from sandgate.config.policy import files as policy_files
from sandgate.config.policy.ceilings import permits_repository
from sandgate.gateway.credentials import dependencies
from sandgate.gateway.credentials.key import Key
from sandgate.gateway.log import LogEntry
from sandgate.gateway.policy import exceptions, requests
from sandgate.gateway.policy.gatekeeper import ConnectionRequest
from sandgate.gateway.policy.hosts import Action
from sandgate.gateway.policy.requests import AccessRequest, Requests
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport.outbound import Outbound
from sandgate.sandbox.protocol.events import HostRequested
from sandgate.sandbox.supervisor.events import Events
from sandgate.workspace.model import Workspace

PATH = "_access"  # The URL path that the broker serves this at. No key's name can start with "_".
HOLD = 25
_MOST_HELD = 64
_MOST_ANNOUNCED = 100
_MAX_REASON = 300
_SAVE_OR_POLL_PAUSE = 0.1
# The reasons for a refusal that the user could lift with `allow`. A `deny` rule is not among them,
# since it is already the user's answer.
_ALLOWABLE_REASONS = (Reason.NO_RULE, Reason.BROKERED, Reason.NOT_PUBLIC, Reason.READ_ONLY)


class AccessRequests:
    def __init__(
        self, ws: Workspace, outbound: Outbound, is_expected: Callable[[str], bool], events: Events
    ) -> None:
        """`is_expected` tells whether the agent always tries a HOST:PORT as it starts."""
        self._ws = ws
        self._outbound = outbound
        self._is_expected = is_expected
        # Requests gather here, so that a flood of them causes only one write in each
        # `_SAVE_OR_POLL_PAUSE`.
        self._unsaved = Requests()
        self._saving: asyncio.TimerHandle | None = None
        self._held = 0
        self._events = events
        self._announced: set[tuple[str, int]] = set()
        self._listed_while_held: set[tuple[str, int]] = set()

    def save(self) -> None:
        unsaved, self._unsaved, self._saving = self._unsaved, Requests(), None
        if unsaved.requests:
            with logs.ignoring(OSError), requests.editing(self._ws.paths) as record:
                record.dropped += unsaved.dropped
                for request in unsaved.requests:
                    record.add(request)

    def _add_request(
        self, host: str, port: int, reason: str | None = None, repository: str | None = None
    ) -> None:
        self._unsaved.add(AccessRequest(host, port, time.time(), reason, repository=repository))
        host = f"{host}/{repository}" if repository else host
        if not self._saving:
            self.save()
            self._saving = asyncio.get_running_loop().call_later(_SAVE_OR_POLL_PAUSE, self.save)
        if (host, port) not in self._announced and len(self._announced) < _MOST_ANNOUNCED:
            self._announced.add((host, port))
            self._events.publish(HostRequested(host, port))

    def _answers_about(self, key: Key, name: str) -> set[Action]:
        rule = f"{urlsplit(key.upstream).hostname}/{name}"
        files = (self._ws.home.network_exceptions, self._ws.paths.network_exceptions)
        return {action for file in files for action in exceptions.read(file).about_repository(rule)}

    async def may_fetch_with(self, key: Key, name: str) -> bool:
        with logs.ignoring(SandgateError):  # The original may be gone, or its base branch.
            if not all(permits_repository(each, name) for each in policy_files.read_all()):
                return False
            answers = self._answers_about(key, name)
            if answers:
                return "deny" not in answers
            return name in await asyncio.to_thread(dependencies.of_base, self._ws.reread(), key)
        return False

    def ask_for(self, key: Key, name: str) -> str:
        if self._answers_about(key, name):
            return "The user has denied it"
        upstream = urlsplit(key.upstream)
        self._add_request(upstream.hostname or "", upstream.port or 443, repository=name)
        command = f"sandgate allow{self._ws.flag} {upstream.hostname}/{name}"
        return f"If it is private, the user can run on the host: {command}"

    def note_refusal(self, entry: LogEntry, denial: Deny | None) -> None:
        target = (denial.address if denial and denial.address else entry.host, entry.port)
        is_allowable = denial and denial.reason in _ALLOWABLE_REASONS and entry.via != "forward"
        if target in self._listed_while_held:
            self._listed_while_held.discard(target)
        elif is_allowable and not self._is_expected(join_port(*target)):
            self._add_request(*target)

    def _is_watched(self) -> bool:
        return requests.is_watched(self._ws.home, self._ws.slug)

    async def _wait_for_answer(self, request: ConnectionRequest) -> None:
        deadline = time.monotonic() + HOLD
        self._held += 1
        try:
            while self._outbound.lacks_rule(request) and self._held <= _MOST_HELD:
                if time.monotonic() > deadline or not self._is_watched():
                    return
                await asyncio.sleep(_SAVE_OR_POLL_PAUSE)
        finally:
            self._held -= 1

    async def hold(self, request: ConnectionRequest) -> None:
        if self._is_watched() and not self._is_expected(join_port(request.host, request.port)):
            self._add_request(request.host, request.port)
            await self._wait_for_answer(request)
            if self._outbound.lacks_rule(request):
                # The connection is about to be refused, and `note_refusal` must not list it again.
                self._listed_while_held.add((request.host, request.port))

    async def serve(self, query: str) -> str:
        """Serve the agent's `request_access` tool, which can ask for a host but never grant one."""
        given = parse_qs(query.removeprefix("?"))
        reason = " ".join(given.get("reason", [""])[0].split())[:_MAX_REASON] or "no reason given"
        try:
            rule = Rule.parse(given.get("host", [""])[0])
        except ValueError as error:
            return f"That is not a host: {error}."
        if rule.host.startswith("*"):
            return "Ask for one host by its name, with no wildcard."
        request, outbound = (
            ConnectionRequest(rule.host, rule.port or 443, "request"),
            self._outbound,
        )
        was_read_only = outbound.is_allowed(request) and outbound.read_only_rule(request)
        if outbound.lacks_rule(request) or was_read_only:
            self._add_request(request.host, request.port, reason)
            await self._wait_for_answer(request)
        if outbound.lacks_rule(request) or was_read_only:
            return f"The user will see your request for {rule}. Go on with other work, and try it later."
        if not outbound.is_allowed(request):
            return f"{rule} is denied. Do not look for another way there."
        return f"{rule} is allowed{(', for GET and HEAD only' if outbound.read_only_rule(request) else '')}."

"""Access requests that the user has yet to answer: hosts that agents asked for or were refused."""

from __future__ import annotations

import time
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Literal

from msgspec import Struct

from sandgate.base import logs
from sandgate.base.errors import SandgateError
from sandgate.config.addresses import as_address, join_port
from sandgate.gateway.policy import requests
from sandgate.gateway.policy.hosts import Policy
from sandgate.gateway.policy.requests import AccessRequest
from sandgate.operations.access import network, reach
from sandgate.operations.context import Context
from sandgate.workspace import lookup
from sandgate.workspace.model import Workspace

Answer = Literal["allow", "read-only", "deny"]
# In seconds. A key press that comes sooner after a question appears was meant for the previous
# question.
TIME_TO_READ = 0.4


class Pending(Struct):
    ws: Workspace
    request: AccessRequest
    caution: str  # What the user should know before allowing the request.

    @property
    def identity(self) -> tuple[str, str, int]:
        return self.ws.slug, self._name, self.request.port

    @property
    def _name(self) -> str:
        return self.request.repository_rule if self.request.repository else self.request.host

    @property
    def target(self) -> str:
        target = self._name if self.request.repository else join_port(self._name, self.request.port)
        return f"{target} ({self.caution})" if self.caution else target

    @property
    def summary(self) -> str:
        verb = "asks for" if self.request.reason else "was refused"
        return f"{self.ws.original.name}/{self.ws.name} {verb} {self.target}"


class PendingRequests(Struct):
    pending: list[Pending]  # Requests with a reason come first, then the most frequent.
    dropped: int


def _caution(request: AccessRequest, policy: Policy, read_only_rule: str) -> str:
    address = as_address(request.host)
    if request.host in policy.brokered:
        return "the model needs no rule; with one, code inside can upload there with its own key"
    if read_only_rule:
        return f"it tried to write, under {read_only_rule}"
    is_local = not address.is_global if address else "." not in request.host
    return "this machine or its network" if is_local else ""


def of_workspace(context: Context, ws: Workspace) -> Iterable[Pending]:
    policy, now = reach.rules_of(ws, context.settings_for(ws)).policy, time.time()
    for request in requests.read(ws.paths).requests:
        if request.repository:
            yield Pending(ws, request, "your GitHub key would fetch it")
            continue
        target = (request.host, request.port, now)
        read_only_rule = policy.read_only_rule(*target)
        is_allowed = policy.is_named(*target) and not read_only_rule
        # A request is no longer pending if a rule now allows or denies it.
        if not is_allowed and not policy.denial(*target):
            yield Pending(ws, request, _caution(request, policy, read_only_rule))


def listing(context: Context, only: Workspace | None) -> PendingRequests:
    found = PendingRequests([], 0)
    for ws in [only] if only else lookup.every(context.home):
        record = requests.read(ws.paths)
        if record.requests:
            # One project's broken settings must not hide the rest.
            with logs.ignoring(SandgateError):
                found.pending += of_workspace(context, ws)
            found.dropped += record.dropped
    found.pending.sort(key=lambda each: (not each.request.reason, -each.request.count))
    return found


def answer(context: Context, each: Pending, given: Answer) -> None:
    rule = each.request.rule
    if each.request.repository:
        change = network.RuleChange("deny" if given == "deny" else "allow", rule)
        network.change_repository(context, each.ws, change, each.request.repository)
    elif given == "deny":
        network.change_rule(context, each.ws, network.RuleChange("deny", rule))
    else:
        change = network.RuleChange("allow", rule, read_only=given == "read-only")
        network.allow(context, each.ws, change)


def watching(context: Context, only: Workspace | None) -> AbstractContextManager[None]:
    return requests.watching(context.home, only.slug if only else None)

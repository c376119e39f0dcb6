"""The rules and ports that the user has added by command, for one workspace or for all."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any

from msgspec import Struct, structs

from sandgate.base import storage
from sandgate.config.addresses import Forward, Publish, Rule
from sandgate.gateway.policy.hosts import Action, HostRule

Port = Forward | Publish


class WrittenRule(Struct):
    """A HostRule in the form in which it is stored and shown, with its rule as text."""

    action: Action
    rule: str
    source: str
    who: str | None = None
    when: float | None = None
    why: str | None = None
    until: float | None = None
    read_only: bool = False

    @classmethod
    def of(cls, entry: HostRule) -> WrittenRule:
        fields: dict[str, Any] = structs.asdict(entry) | {"rule": str(entry.rule)}
        del fields["is_default"], fields["for_copilot"]
        return cls(**fields)

    def parsed(self) -> HostRule:
        fields: dict[str, Any] = structs.asdict(self) | {"rule": Rule.parse(self.rule)}
        return HostRule(**fields)


class Exceptions(Struct):
    exceptions: list[WrittenRule] = []
    # Both map a port inside the sandbox to the forward or published port as the user would write
    # it.
    forward: dict[str, str] = {}
    publish: dict[str, str] = {}
    repositories: list[WrittenRule] = []  # For the GitHub key. Each rule is HOST/OWNER/NAME.

    def about_repository(self, name: str) -> set[Action]:
        now = time.time()
        live = (rule for rule in self.repositories if not rule.until or rule.until > now)
        return {rule.action for rule in live if rule.rule == name.lower()}

    def in_force(self) -> list[HostRule]:
        now = time.time()
        return [rule.parsed() for rule in self.exceptions if not rule.until or rule.until > now]


def read(file: Path) -> Exceptions:
    return storage.read_or_default(file, Exceptions)


def copy(source: Path, target: Path) -> None:
    """Copies the exceptions to a workspace that is made from another.

    Published ports are left out, since a port of the host can serve only one workspace.
    """
    storage.write(target, structs.replace(read(source), publish={}))


def set_rule(file: Path, entry: HostRule, *, remove: bool) -> bool:
    """Adds or removes an exception. Returns whether an earlier one was replaced or removed.

    Adding an allow removes a deny of the same rule. Adding a deny keeps the allow, so that the
    allow applies again if the deny expires.
    """
    with storage.edit(file, Exceptions) as record:
        before = record.in_force()
        lifted = {entry.action} if remove else {entry.action, "deny"}
        kept = [old for old in before if old.rule != entry.rule or old.action not in lifted]
        after = kept if remove else [*kept, entry]
        record.exceptions = [WrittenRule.of(rule) for rule in after]
    return len(kept) < len(before)


def set_repository(file: Path, rule: WrittenRule, *, remove: bool) -> bool:
    """Adds or removes a repository's rule. Returns whether one with that action was in force."""
    with storage.edit(file, Exceptions) as record:
        existed = rule.action in record.about_repository(rule.rule)
        if existed or not remove:
            kept = [old for old in record.repositories if old.rule != rule.rule]
            record.repositories = kept if remove else [*kept, rule]
    return existed


def set_port(file: Path, port: Port, *, remove: bool) -> Port | None:
    """Add or remove a forward or a published port. Returns the one that was there."""
    with storage.edit(file, Exceptions) as record:
        ports = record.forward if isinstance(port, Forward) else record.publish
        before = ports.pop(str(port.inside), None)
        if not remove:
            ports[str(port.inside)] = str(port)
    return type(port).parse(before) if before else None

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
    """An Entry as it is stored and shown."""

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
    # Each as the user wrote it, by its port inside.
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
    """For a workspace that is made from another. A port of the host can serve only one of them."""
    storage.write(target, structs.replace(read(source), publish={}))


def set_rule(file: Path, entry: HostRule, *, remove: bool) -> bool:
    """Add or remove an exception. Returns whether there was one like it.

    An allow lifts the deny of the same rule. A deny leaves the allow, which outlives a timed one.
    """
    with storage.edit(file, Exceptions) as record:
        before = record.in_force()
        lifted = {entry.action} if remove else {entry.action, "deny"}
        kept = [old for old in before if old.rule != entry.rule or old.action not in lifted]
        after = kept if remove else [*kept, entry]
        record.exceptions = [WrittenRule.of(rule) for rule in after]
    return len(kept) < len(before)


def set_repository(file: Path, rule: WrittenRule, *, remove: bool) -> bool:
    """Returns whether there was a rule for it."""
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

"""A sandbox's network rules, as a table."""

from __future__ import annotations

import time

from sandgate.base.units import show_duration
from sandgate.cli import output
from sandgate.gateway.policy.exceptions import WrittenRule
from sandgate.operations.access.reach import Reach


def clock(seconds: float) -> str:
    return time.strftime("%b %d %H:%M:%S", time.localtime(seconds))


def _details(rule: WrittenRule) -> str:
    if not rule.when:
        return ""
    text = f"{rule.who}, {clock(rule.when)}"
    if rule.until:
        text += f", {show_duration(rule.until - time.time())} left"
    return f"{text}: {rule.why}" if rule.why else text


def show_rules(reach: Reach) -> None:
    rows = [
        [
            rule.action + (" read-only" if rule.read_only else ""),
            rule.rule,
            rule.source,
            _details(rule),
        ]
        for rule in reach.rules
    ]
    rows += [["forward", port.rule, port.source, ""] for port in reach.forward]
    rows += [["publish", port.rule, port.source, ""] for port in reach.publish]
    if rows:
        output.table(("ACTION", "RULE", "SOURCE", "DETAILS"), rows, {"deny": "red"})
    else:
        output.say("No rules: nothing is reachable.")

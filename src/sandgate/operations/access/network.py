"""Changes and shows what a sandbox may reach."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from urllib.parse import urlsplit

from msgspec import Struct

from sandgate.backends.capabilities import refuse_engine_port
from sandgate.base import audit, logs
from sandgate.base.errors import SandgateError, UsageError
from sandgate.base.process import user_name
from sandgate.config.addresses import Forward, Publish, Rule, as_address, is_own_name
from sandgate.config.policy import ceilings
from sandgate.config.policy import files as policy_files
from sandgate.config.schema import Ceiling
from sandgate.gateway.credentials import keys
from sandgate.gateway.log import LogEntry, network_log
from sandgate.gateway.policy import exceptions, requests
from sandgate.gateway.policy.exceptions import Port, WrittenRule
from sandgate.gateway.policy.hosts import Action, HostRule, covers
from sandgate.operations.access import reach
from sandgate.operations.access.reach import Reach
from sandgate.operations.context import Context
from sandgate.sandbox.client.connection import Control
from sandgate.sandbox.protocol.control import SandboxInfo
from sandgate.sandbox.start.facts import start_facts
from sandgate.workspace import lookup
from sandgate.workspace.model import Workspace

_LONGEST_REASON = 300


class RuleChange(Struct, frozen=True):
    action: Action
    rule: Rule
    seconds: int | None = None  # How long the rule lasts. None is for good.
    reason: str | None = None
    remove: bool = False
    read_only: bool = False


def reload(
    context: Context, workspaces: Iterable[Workspace], key_values: Mapping[str, str] | None = None
) -> None:
    """Have the running sandboxes load their rules and keys again, and wait until they have."""
    for ws in (each for each in workspaces if not each.lead):
        try:
            running = Control.of(ws)
            if running:
                running.reload(key_values)
        except SandgateError as error:
            context.reporter.warn(f"{ws.name}: {error.cause}")


def _require_permitted(permits: Callable[[Ceiling], object], what: str) -> None:
    if ceiling := ceilings.forbidding(policy_files.read_all(), permits):
        raise ceilings.refusal(ceiling, what)


def _audit(context: Context, ws: Workspace | None, action: str, rule: str, **more: object) -> None:
    original, name = (ws.original, ws.name) if ws else (None, None)
    audit.record(context.home, "rule", original, name, action=action, rule=rule, **more)


def _audit_rule(
    context: Context, ws: Workspace | None, rule: WrittenRule, *, removed: bool
) -> None:
    details = {
        "read_only": rule.read_only,
        "until": rule.until,
        "why": rule.why and logs.mask(rule.why)[:_LONGEST_REASON],
    }
    _audit(context, ws, rule.action, rule.rule, removed=removed, **details)


def change_rule(context: Context, ws: Workspace | None, change: RuleChange) -> WrittenRule:
    """Add or remove a network exception: for one workspace, or for all if `ws` is None."""
    home, rule, now = context.home, change.rule, time.time()
    if change.action == "allow" and is_own_name(rule.host) and not change.remove:
        port = rule.port or "PORT"
        raise UsageError(
            f"{rule.host} is a name of the sandbox itself, and needs no rule",
            f"to reach a server inside from here, run `sandgate net publish {port}`; to reach one"
            f" of yours from inside, `sandgate net forward {port}`",
        )
    if change.action == "allow" and rule.port and not change.remove:
        refuse_engine_port(rule.port, start_facts(ws).engine_ports if ws else ())
    if change.action == "allow" and not change.remove:
        _require_permitted(
            lambda ceiling: (
                ceilings.permits_host(ceiling, rule, read_only=change.read_only)
                and not ceilings.denies(ceiling, rule)
            ),
            str(rule),
        )
    scope = "workspace" if ws else "global"
    until = now + change.seconds if change.seconds else None
    entry = HostRule(
        change.action, rule, scope, user_name(), now, change.reason, until, change.read_only
    )
    home.make(home.state)
    file = ws.paths.network_exceptions if ws else home.network_exceptions
    existed = exceptions.set_rule(file, entry, remove=change.remove)
    if change.remove and not existed:
        raise SandgateError(
            f"there is no {scope} exception to {change.action} {rule}", "see `sandgate net rules`"
        )
    _audit_rule(context, ws, WrittenRule.of(entry), removed=change.remove)
    affected = [ws] if ws else lookup.recorded(home)
    reload(context, affected)
    for each in [] if change.remove else affected:
        requests.forget(
            each.paths,
            lambda request: not request.repository and covers(rule, request.host, request.port),
        )
    return WrittenRule.of(entry)


def change_repository(
    context: Context, ws: Workspace | None, change: RuleChange, repository: str
) -> WrittenRule:
    """Allow or deny fetching the repository OWNER/NAME with the GitHub key, on the rule's host."""
    home, now, scope = context.home, time.time(), "workspace" if ws else "global"
    key = keys.all_keys(home, context.settings().settings).get("github")
    if not change.remove and not (key and urlsplit(key.upstream).hostname == change.rule.host):
        raise UsageError(
            f"no GitHub key is named for {change.rule.host}, so a rule cannot have a path",
            "write a host alone, or run `sandgate secret add github` first",
        )
    name = f"{change.rule.host}/{repository.lower()}"
    if change.action == "allow" and not change.remove:
        _require_permitted(lambda ceiling: ceilings.permits_repository(ceiling, repository), name)
    until = now + change.seconds if change.seconds else None
    written = WrittenRule(change.action, name, scope, user_name(), now, change.reason, until)
    home.make(home.state)
    file = ws.paths.network_exceptions if ws else home.network_exceptions
    if not exceptions.set_repository(file, written, remove=change.remove) and change.remove:
        raise SandgateError(
            f"there is no {scope} exception to {change.action} {name}", "see `sandgate net rules`"
        )
    _audit_rule(context, ws, written, removed=change.remove)
    for each in [ws] if ws else lookup.recorded(home):
        requests.forget(each.paths, lambda request: request.repository_rule == name)
    return written


def allow(context: Context, ws: Workspace | None, change: RuleChange) -> WrittenRule:
    """Like `change_rule`, but tells the user if the rule will not do what they expect."""
    written = change_rule(context, ws, change)
    host, port = change.rule.host, change.rule.port or 443
    if ws and not change.remove:
        policy = reach.rules_of(ws, context.settings_for(ws)).policy
        denial = policy.denial(host.replace("*", "any"), port, time.time())
        if denial:
            context.reporter.warn(f"it stays closed, since deny beats allow: {denial.rule}")
        read_only = policy.read_only_rule(host.replace("*", "any"), port, time.time())
        if read_only and not change.read_only and not denial:
            context.reporter.warn(f"it stays read-only, since that beats allow: {read_only}")
    if host == "localhost" or str(as_address(host)) in ("127.0.0.1", "::1"):
        context.reporter.note(
            f"inside, localhost is the sandbox; for the host's, use `sandgate net forward {port}`"
        )
    return written


def rules(context: Context, ws: Workspace) -> Reach:
    loaded = context.settings_for(ws)
    if "packages" in loaded.settings.network.presets and not start_facts(ws).image:
        context.reporter.note("the `packages` preset's hosts are known after the first start")
    return reach.describe(ws, loaded)


def log(ws: Workspace, *, follow: bool, only_denied: bool) -> Iterator[LogEntry]:
    for entry in network_log(ws.paths).read(itertools.repeat(True) if follow else None):
        if entry.verdict == "denied" or not only_denied:
            yield entry


def _change_port(
    context: Context, ws: Workspace, port: Port, *, remove: bool
) -> SandboxInfo | None:
    """Add or remove a forwarded or published port.

    If the running sandbox fails to apply a new port, the change is undone.
    """
    action = "forward" if isinstance(port, Forward) else "publish"
    if not remove:
        _require_permitted(lambda each: ceilings.permits_port(each, port), f"{action}ing {port}")
    file = ws.paths.network_exceptions
    before = exceptions.set_port(file, port, remove=remove)
    if remove and not before:
        raise SandgateError(f"{port} was not added by this command", "see `sandgate net rules`")
    try:
        running = Control.of(ws)
        info = running.reload() if running else None
    except SandgateError:
        if not remove:
            exceptions.set_port(file, before or port, remove=not before)
            reload(context, [ws])
        raise
    _audit(context, ws, action, str(port), removed=remove)
    return info


def forward(context: Context, ws: Workspace, port: Forward, *, remove: bool) -> None:
    if not remove:
        refuse_engine_port(port.port, start_facts(ws).engine_ports)
    _change_port(context, ws, port, remove=remove)


def publish(context: Context, ws: Workspace, port: Publish, *, remove: bool) -> int | None:
    """Returns the host's port, if the sandbox is running and has one."""
    info = _change_port(context, ws, port, remove=remove)
    return info.published.get(str(port.inside)) if info else None

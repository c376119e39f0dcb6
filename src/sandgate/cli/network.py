"""allow, deny and net."""

import itertools
import time
from collections.abc import Iterable
from typing import Annotated

import typer

from sandgate import records
from sandgate.cli import context, output
from sandgate.cli.options import AsJson, Which, group, parsed
from sandgate.cli.output import console, say
from sandgate.config.addresses import Forward, Publish, Rule, as_address, join_port
from sandgate.errors import SandgateError
from sandgate.gateway.log import NetworkLog
from sandgate.gateway.policy import rules
from sandgate.gateway.policy.hosts import Action, Entry
from sandgate.home import Home, user_name
from sandgate.records import Json
from sandgate.sandbox import reach
from sandgate.sandbox.capabilities import refuse_engine_port
from sandgate.sandbox.control import Control
from sandgate.units import parse_duration, show_duration, show_size
from sandgate.workspace import model
from sandgate.workspace.model import Workspace

RuleText = Annotated[str, typer.Argument(metavar="RULE", help="host, host:port or *.domain")]
Lasting = Annotated[str | None, typer.Option("--for", metavar="TIME", help="Such as 30m or 2h.")]
Reason = Annotated[str | None, typer.Option(help="Kept with the rule.")]
Global = Annotated[bool, typer.Option("--global", help="For every workspace.")]
Remove = Annotated[bool, typer.Option("--remove", help="Take it away again.")]

net_command = group("The network's rules, log and ports.\n\nExample: sandgate net log --denied")


def reload(workspaces: Iterable[Workspace], values: dict[str, str] | None = None) -> None:
    """Returns once running sandboxes have the change."""
    for ws in workspaces:
        try:
            if control := Control.of(ws):
                control.ask("reload", values=values or {})
        except SandgateError as error:
            console.warn(f"{ws.name}: {error.cause}")


def _set(
    action: Action,
    text: str,
    name: str | None,
    span: str | None,
    why: str | None,
    *,
    everywhere: bool,
    remove: bool,
) -> tuple[Entry, Workspace | None]:
    home, rule, now = Home.find(), parsed(Rule.parse, text), time.time()
    until = now + parsed(parse_duration, span) if span else None
    ws = None if everywhere else context.current(name)
    if action == "allow" and rule.port and not remove:
        refuse_engine_port(rule.port, reach.engine_ports(ws) if ws else ())
    scope = "workspace" if ws else "global"
    file = (ws.host if ws else home.folder()) / rules.EXCEPTIONS
    entry = Entry(action, rule, scope, user_name(), now, why, until)
    if not rules.set_exception(file, entry, remove=remove) and remove:
        raise SandgateError(
            f"there is no {scope} exception to {action} {rule}", "see `sandgate net rules`"
        )
    reload([ws] if ws else model.recorded(home))
    done = "Removed the exception for" if remove else {"allow": "Allowed", "deny": "Denied"}[action]
    say(f"{done} {rule} in {'this' if ws else 'every'} workspace{f', for {span}' if span else ''}.")
    return entry, ws


def allow_command(
    rule: RuleText,
    span: Lasting = None,
    reason: Reason = None,
    everywhere: Global = False,
    remove: Remove = False,
    workspace: Which = None,
    as_json: AsJson = False,
) -> None:
    """Let the sandbox reach a host, at once. Without a port: 80 and 443.

    Example: sandgate allow docs.example.com --for 2h --reason "API docs"
    """
    entry, ws = _set("allow", rule, workspace, span, reason, everywhere=everywhere, remove=remove)
    host, port = entry.rule.host, entry.rule.port or 443
    if ws and not remove:
        policy = reach.rules_of(ws, context.settings_for(ws.original)).policy
        if denial := policy.denial(host.replace("*", "any"), port, time.time()):
            console.warn(f"it stays closed, since deny beats allow: {denial.rule}")
    if host == "localhost" or str(as_address(host)) in ("127.0.0.1", "::1"):
        console.note(
            f"inside, localhost is the sandbox; for the host's, use `sandgate net forward {port}`"
        )
    if as_json:
        output.show_json(entry.record())


def deny_command(
    rule: RuleText,
    span: Lasting = None,
    reason: Reason = None,
    everywhere: Global = False,
    remove: Remove = False,
    workspace: Which = None,
    as_json: AsJson = False,
) -> None:
    """Close a host, and cut its open connections. Without a port: every port.

    Example: sandgate deny "*.example.com" --global
    """
    entry, _ = _set("deny", rule, workspace, span, reason, everywhere=everywhere, remove=remove)
    if as_json:
        output.show_json(entry.record())


def _clock(seconds: float) -> str:
    return time.strftime("%b %d %H:%M:%S", time.localtime(seconds))


def show_rules(found: Json) -> None:
    def details(entry: Json) -> str:
        if not entry["when"]:
            return ""
        left = f", {show_duration(entry['until'] - time.time())} left" if entry["until"] else ""
        return f"{entry['who']}, {_clock(entry['when'])}{left}{': ' + entry['why'] if entry['why'] else ''}"

    rows = [(e["action"], e["rule"], e["source"], details(e)) for e in found["rules"]]
    rows += [
        (kind, port["rule"], port["source"], "")
        for kind in ("forward", "publish")
        for port in found[kind]
    ]
    if rows:
        output.table(("ACTION", "RULE", "SOURCE", "DETAILS"), rows, {"deny": "red"})
    else:
        say("No rules: nothing is reachable.")


@net_command.command("rules")
def net_rules(workspace: Which = None, as_json: AsJson = False) -> None:
    """List each effective rule, with its source.

    Example: sandgate net rules
    """
    ws = context.current(workspace)
    loaded = context.settings_for(ws.original)
    found = reach.describe(ws, loaded)
    output.show_json(found) if as_json else show_rules(found)
    if "packages" in loaded.settings.network.presets and not records.read(ws.host / reach.FACTS):
        console.note("the `packages` preset's hosts are known after the first start")


@net_command.command("log")
def net_log(
    workspace: Which = None,
    follow: Annotated[bool, typer.Option("-f", "--follow", help="Keep printing.")] = False,
    denied: Annotated[bool, typer.Option("--denied", help="Only refusals.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line.")] = False,
) -> None:
    """Show the sandbox's connections: allowed, denied, or failed upstream.

    Example: sandgate net log --follow --denied
    """
    log = NetworkLog(context.current(workspace).host)
    for event in log.read(itertools.repeat(True) if follow else None):
        if denied and event.verdict != "denied":
            continue
        if as_json:
            output.show_json(event._asdict(), line=True)
            continue
        sizes = (
            f" up {show_size(event.sent)}, down {show_size(event.received)};"
            if event.sent or event.received
            else ""
        )
        style = {"denied": "red", "failed": "yellow"}.get(event.verdict, "dim")
        label = f"{_clock(event.time)} {event.verdict:<7} "
        output.result(f"{join_port(event.host, event.port)} {sizes} {event.rule}", label, style)


def _port(name: str | None, port: Forward | Publish, *, remove: bool) -> Json:
    ws = context.current(name)
    before = rules.set_port(ws, port, remove=remove)
    if remove and not before:
        raise SandgateError(f"{port} was not added by this command", "see `sandgate net rules`")
    try:
        return control.ask("reload") if (control := Control.of(ws)) else {}
    except SandgateError:
        if not remove:
            rules.set_port(ws, before or port, remove=not before)
            reload([ws])
        raise


@net_command.command("forward")
def net_forward(
    text: Annotated[str, typer.Argument(metavar="PORT", help="Or INSIDE:PORT, INSIDE:HOST:PORT.")],
    remove: Remove = False,
    workspace: Which = None,
    as_json: AsJson = False,
) -> None:
    """Make a port of the sandbox's localhost reach the host's, or a named host.

    Example: sandgate net forward 1434
    """
    forward = parsed(Forward.parse, text)
    if not remove:
        refuse_engine_port(forward.port, reach.engine_ports(context.current(workspace)))
    _port(workspace, forward, remove=remove)
    if as_json:
        output.show_json(forward._asdict())
    say(
        f"localhost:{forward.inside} inside {'no longer ' * remove}reaches {forward.host}:{forward.port}."
    )


@net_command.command("publish")
def net_publish(
    text: Annotated[str, typer.Argument(metavar="PORT", help="Or OUTSIDE:INSIDE.")],
    remove: Remove = False,
    workspace: Which = None,
    as_json: AsJson = False,
) -> None:
    """Make a server inside reachable from this machine's loopback.

    Example: sandgate net publish 3000
    """
    port = parsed(Publish.parse, text)
    outside = _port(workspace, port, remove=remove).get("published", {}).get(str(port.inside))
    if as_json:
        output.show_json({"inside": port.inside, "outside": outside or port.outside})
    where = (
        f"at http://localhost:{outside}"
        if outside
        else "no longer published"
        if remove
        else "published at the next start"
    )
    say(f"The sandbox's port {port.inside} is {where}")

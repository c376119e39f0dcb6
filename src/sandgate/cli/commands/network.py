"""`allow`, `deny` and `net`: change and show a sandbox's network rules, log and ports."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Annotated

import typer
from msgspec import structs

from sandgate.base.errors import parse_argument
from sandgate.base.units import parse_duration, show_size
from sandgate.cli import output
from sandgate.cli.command import CommandGroup
from sandgate.cli.options import AsJson, WorkspaceOption, context
from sandgate.cli.output import say
from sandgate.cli.show_rules import clock, show_rules
from sandgate.config.addresses import Forward, Publish, Rule, join_port
from sandgate.gateway.log import LogEntry
from sandgate.gateway.policy.exceptions import WrittenRule
from sandgate.operations.access import network

RuleText = Annotated[
    str, typer.Argument(metavar="RULE", help="host, host:port, *.domain or github.com/OWNER/NAME")
]
Lasting = Annotated[str | None, typer.Option("--for", metavar="TIME", help="Such as 30m or 2h.")]
Reason = Annotated[str | None, typer.Option(help="Kept with the rule.")]
Global = Annotated[bool, typer.Option("--global", help="For every workspace.")]
Remove = Annotated[bool, typer.Option("--remove", help="Take it away again.")]

_REPOSITORY = re.compile(r"([\w.-]+)/([\w.-]+/[\w.-]+?)(?:\.git)?")

net_command = CommandGroup(
    "The network's rules, log and ports.\n\nExample: sandgate net log --denied"
)


def _apply(
    text: str,
    change: Callable[[Rule], network.RuleChange],
    workspace: str | None,
    *,
    everywhere: bool,
) -> WrittenRule:
    repository = _REPOSITORY.fullmatch(text.strip())
    wanted, here = (
        change(parse_argument(Rule.parse, repository[1] if repository else text)),
        context(),
    )
    ws = None if everywhere else here.workspace(workspace)
    if repository:
        return network.change_repository(here, ws, wanted, repository[2])
    return (network.allow if wanted.action == "allow" else network.change_rule)(here, ws, wanted)


def _seconds(span: str | None) -> int | None:
    return parse_argument(parse_duration, span) if span else None


def _show_change(written: WrittenRule, span: str | None, *, remove: bool, as_json: bool) -> None:
    done = {"allow": "Allowed", "deny": "Denied"}[written.action]
    done = "Removed the exception for" if remove else done
    where = "every workspace" if written.source == "global" else "this workspace"
    lasting = f", for {span}" if span else ""
    say(
        f"{done} {written.rule}{(', read-only,' if written.read_only else '')} in {where}{lasting}."
    )
    if as_json:
        output.show_json(written)


def allow_command(
    rule: RuleText,
    read_only: Annotated[bool, typer.Option("--read-only", help="GET and HEAD only.")] = False,
    span: Lasting = None,
    reason: Reason = None,
    everywhere: Global = False,
    remove: Remove = False,
    workspace: WorkspaceOption = None,
    as_json: AsJson = False,
) -> None:
    """Let the sandbox reach a host, at once. Without a port: 80 and 443.

    Example: sandgate allow docs.example.com --for 2h --reason "API docs"
    """

    def change(host: Rule) -> network.RuleChange:
        return network.RuleChange("allow", host, _seconds(span), reason, remove, read_only)

    written = _apply(rule, change, workspace, everywhere=everywhere)
    _show_change(written, span, remove=remove, as_json=as_json)


def deny_command(
    rule: RuleText,
    span: Lasting = None,
    reason: Reason = None,
    everywhere: Global = False,
    remove: Remove = False,
    workspace: WorkspaceOption = None,
    as_json: AsJson = False,
) -> None:
    """Close a host, and cut its open connections. Without a port: every port.

    Example: sandgate deny "*.example.com" --global
    """

    def change(host: Rule) -> network.RuleChange:
        return network.RuleChange("deny", host, _seconds(span), reason, remove)

    written = _apply(rule, change, workspace, everywhere=everywhere)
    _show_change(written, span, remove=remove, as_json=as_json)


@net_command.command("rules")
def net_rules(workspace: WorkspaceOption = None, as_json: AsJson = False) -> None:
    """List each effective rule, with its source.

    Example: sandgate net rules
    """
    here = context()
    reach = network.rules(here, here.workspace(workspace))
    if as_json:
        output.show_json(reach)
    else:
        show_rules(reach)


def _show_entry(entry: LogEntry) -> None:
    sizes = ""
    if entry.sent or entry.received:
        sizes = f" up {show_size(entry.sent)}, down {show_size(entry.received)};"
    style = {"denied": "red", "failed": "yellow"}.get(entry.verdict, "dim")
    label = f"{clock(entry.time)} {entry.verdict:<7} "
    target = f"MCP server {entry.host}" if entry.via == "mcp" else join_port(entry.host, entry.port)
    output.result(f"{target} {sizes} {entry.rule}", label, style)


@net_command.command("log")
def net_log(
    workspace: WorkspaceOption = None,
    follow: Annotated[bool, typer.Option("-f", "--follow", help="Keep printing.")] = False,
    denied: Annotated[bool, typer.Option("--denied", help="Only refusals.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line.")] = False,
) -> None:
    """Show the sandbox's connections: allowed, denied, or failed upstream.

    Example: sandgate net log --follow --denied
    """
    for entry in network.log(context().workspace(workspace), follow=follow, only_denied=denied):
        if as_json:
            output.show_json(entry, line=True)
        else:
            _show_entry(entry)


@net_command.command("forward")
def net_forward(
    text: Annotated[str, typer.Argument(metavar="PORT", help="Or INSIDE:PORT, INSIDE:HOST:PORT.")],
    remove: Remove = False,
    workspace: WorkspaceOption = None,
    as_json: AsJson = False,
) -> None:
    """Make a port of the sandbox's localhost reach the host's, or a named host.

    Example: sandgate net forward 1434
    """
    port, here = parse_argument(Forward.parse, text), context()
    network.forward(here, here.workspace(workspace), port, remove=remove)
    if as_json:
        output.show_json(structs.asdict(port))
    reaches = "no longer reaches" if remove else "reaches"
    say(f"localhost:{port.inside} inside {reaches} {port.host}:{port.port}.")


@net_command.command("publish")
def net_publish(
    text: Annotated[str, typer.Argument(metavar="PORT", help="Or OUTSIDE:INSIDE.")],
    remove: Remove = False,
    workspace: WorkspaceOption = None,
    as_json: AsJson = False,
) -> None:
    """Make a server inside reachable from this machine's loopback.

    Example: sandgate net publish 3000
    """
    port, here = parse_argument(Publish.parse, text), context()
    outside = network.publish(here, here.workspace(workspace), port, remove=remove)
    if as_json:
        output.show_json({"inside": port.inside, "outside": outside or port.outside})
    if outside:
        say(f"The sandbox's port {port.inside} is at http://localhost:{outside}")
    elif remove:
        say(f"The sandbox's port {port.inside} is no longer published")
    else:
        say(f"The sandbox's port {port.inside} is published at the next start")

"""The agent's standing instructions, written from the real settings. Pure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from sandgate.base.container_paths import INSTRUCTIONS_FILE
from sandgate.base.text import list_briefly
from sandgate.config.addresses import PROXY_PORT
from sandgate.config.schema import Settings
from sandgate.gateway.credentials.key import Key
from sandgate.gateway.credentials.keys import provider_of
from sandgate.gateway.policy.rules import NetworkRules
from sandgate.services import inner_engine
from sandgate.workspace import hidden
from sandgate.workspace.model import Workspace

_NO_DOCKER = "There is no Docker here. If the work needs it, the user can set `containers.enabled`."
_SPARSE = (
    "You have only the folders of the user's sparse checkout. If you need another, do not make it:"
    " ask them to run `git sparse-checkout add FOLDER` and `agent-pull`."
)


def _rules_with_action(rules: NetworkRules, action: str) -> list[str]:
    found = (str(entry.rule) for entry in rules.policy.entries if entry.action == action)
    return list(dict.fromkeys(found))


def _network_lines(rules: NetworkRules, keys: Mapping[str, Key], flag: str) -> list[str]:
    allowed, denied = _rules_with_action(rules, "allow"), _rules_with_action(rules, "deny")
    if rules.policy.is_open:
        allowed.insert(0, "the public internet")
    lines = [
        "Programs reach allowed hosts by name, directly or through the HTTP and SOCKS5 proxy at"
        f" 127.0.0.1:{PROXY_PORT}, which the usual variables name.",
        f"The user allows: {list_briefly(allowed, 60) or 'nothing'}.",
        "A 403 from the proxy, or a name that does not resolve, is the user's policy. Do not look"
        " for a way round it: call the"
        " request_access tool with the host and your reason, or ask the user to run"
        f" `sandgate allow{flag} HOST[:PORT]` on their machine, which works at once.",
    ]
    read_only = [str(entry.rule) for entry in rules.policy.entries if entry.read_only]
    read_only += ["the rest of the public internet"] if rules.policy.open_is_read_only else []
    if read_only:
        lines.append(f"Only GET and HEAD, with no body, pass to: {list_briefly(read_only, 60)}.")
    if denied:
        lines.append(f"The user has denied: {list_briefly(denied, 60)}.")
    for key in keys.values():
        lines += provider_of(key).instructions(key)
    return lines


def _service_lines(
    rules: NetworkRules, settings: Settings, services: Mapping[str, int]
) -> list[str]:
    lines = [
        f"localhost:{port}, or {name}:{port}, is a throwaway {settings.services[name].image} service;"
        " its address is in the environment (see `env | grep _URL`), and its data ends with this sandbox."
        for name, port in services.items()
        if name in settings.services
    ]
    for forward in rules.forwards.values():
        where = "the user's machine" if forward.host == "localhost" else forward.host
        lines.append(
            f"localhost:{forward.inside} is port {forward.port} of {where}, outside the sandbox."
        )
    if rules.forwards:
        lines.append(
            "Check such a service with its own client, or with `timeout 2 cat </dev/tcp/127.0.0.1/PORT`"
            " in bash: a reset means that it is down. If it is down, ask the user to start it; do"
            " not install or start your own. Other agents may share it, so put $AGENT_NAME in the"
            " name of any database that you create."
        )
    if settings.databases.admin_url:
        lines.append(
            "For a Postgres database of your own, use the tools of the `sandgate` MCP server:"
            " create_database, clone_database, run_sql, describe_schema, list_databases,"
            " delete_database and cleanup_expired."
        )
    if rules.published:
        lines.append(
            f"The user can reach a server that you run on: {list_briefly([*map(str, rules.published)])}."
        )
    return lines


def _hidden_path_lines(ws: Workspace, paths: Sequence[str]) -> list[str]:
    if not paths:
        return []
    return [
        f"The user's `hide` setting keeps these committed paths from you: {list_briefly(paths, 20)}. Your"
        f" clone has {hidden.COST}. A test that needs one of them fails here, and a commit that"
        " writes one is refused, so do not make them. Tell the user instead: if a path has never held a"
        f" secret, they can add `{hidden.exception_line(paths)}` to .sandgate.yaml, then run"
        f" `sandgate trust` and `sandgate recreate{ws.flag}`."
    ]


def write(
    ws: Workspace,
    settings: Settings,
    rules: NetworkRules,
    keys: Mapping[str, Key],
    services: Mapping[str, int],
    about_tools: Sequence[str] = (),
    hidden_paths: Sequence[str] = (),
    *,
    has_engine: bool = False,
    is_sparse: bool = False,
    members: Sequence[Workspace] = (),
) -> str:
    lines = [
        f"You are in a Sandgate sandbox, working on your own clone at {ws.inside}.",
        "The user may edit these files too, so read a file again before you rewrite it.",
        "Commit your work: the user takes commits, not loose files. There is no remote to push to."
        f" origin/{ws.base} is the user's branch, as of their last pull.",
        *(
            f"{member.prefix} is a further repository of the user's, which you may change too. Commit"
            f" there separately. Its origin/{member.base} is the user's branch."
            for member in members
        ),
        "`sudo apt-get install` works, and what it installs stays with this workspace. sudo gives"
        " no other privilege, and there is no systemd. npm, pip and uv need no sudo.",
        inner_engine.instructions(settings) if has_engine else _NO_DOCKER,
        *about_tools,
        *_hidden_path_lines(ws, hidden_paths),
        *([_SPARSE] if is_sparse else []),
        *_network_lines(rules, keys, ws.flag),
        *_service_lines(rules, settings, services),
        f"These facts can change while you work; {INSTRUCTIONS_FILE} is kept current.",
    ]
    text = "# Your sandbox\n\n" + "".join(f"- {line}\n" for line in lines)
    if settings.instructions:
        text += f"\n## From the user\n\n{settings.instructions.strip()}\n"
    return text

"""Finds what a model call asks its provider to reach: URLs, web tools and stored data. Pure.

The same walk over the JSON is used for every provider, since a service may copy another's API and
add features to it.
"""

from __future__ import annotations

import json
import re

from msgspec import Struct

from sandgate.base.serialization import Json

# JSON members that are skipped, because the client chooses the names inside them and the provider
# does not act on those names: schemas, and the data of tools.
_FREE_FORM = {
    *("inputschema", "inputexamples", "outputschema", "parameters", "parametersjsonschema"),
    *("schema", "jsonschema", "responseschema", "responsejsonschema", "args", "response"),
    *("metadata", "clientmetadata", "citations", "annotations"),
    *("tooluse", "json"),  # In Bedrock's own format: an earlier call of a tool, and its result.
}
# For each type of item in a conversation, the member that only records an earlier step. It is
# skipped, since a URL in it is not visited again.
_HISTORY_MEMBERS = {
    **dict.fromkeys(("tool_use", "server_tool_use", "mcp_tool_use"), "input"),
    **dict.fromkeys(("web_search_result", "web_fetch_result"), "url"),
    **dict.fromkeys(("web_search_call", "local_shell_call", "computer_call"), "action"),
    "tool_search_call": "arguments",
}
# Members that name what an account has stored or connected.
_ACCOUNT_MEMBERS = {
    *("fileid", "fileids", "vectorstoreids", "connectorid", "conversation", "cachedcontent"),
    *("filesearch", "retrieval", "skillid", "containerid", "datasources", "preset"),
}
_ADDRESS_IN_TEXT = re.compile(r"(?i)https?://[^\s\"'<>`)\]]+")
_OPENROUTERS_CLOSED_TOOLS = r"openrouter:(web_search|datetime)$"  # They open no chosen address.
_MAX_DEPTH = 100
# Most of a conversation is these. They name nothing, so the walk skips them for speed.
_COMMON_TEXTS = {"type", "role", "text", "content", "id", "name", "tool_use_id", "call_id"}


class ProviderTools(Struct):
    reads: list[str] = []  # URLs that the provider would download.
    writes: list[str] = []  # URLs that the provider would send data to.
    account: list[str] = []  # The JSON members that name things stored in the account.
    # Tools that fetch any URL that the model asks for. Some can be limited to a list of hosts, and
    # others cannot.
    limitable_fetchers: list[Json] = []
    has_unlimited_fetcher: bool = False
    searches: list[Json] = []
    in_text: list[str] = []  # URLs that the messages mention. Only filled if there is a fetch tool.

    @property
    def adds_input(self) -> bool:
        """Whether the model may read much more input than the request itself contains."""
        fetches = self.limitable_fetchers or self.has_unlimited_fetcher
        return bool(self.reads or self.writes or self.account or self.searches or fetches)


def _without_repeats(pairs: list[tuple[str, object]]) -> Json:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a member is there twice")
    return members


def parse(body: bytes) -> Json | None:
    """Parses a request's body. Returns None unless it is a JSON object with no repeated member.

    With a repeated member, the provider might use another value than the one that was checked.
    """
    try:
        parsed = json.loads(body.decode(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def _domains(value: object) -> list[str]:
    return [f"https://{domain}" for domain in (value if isinstance(value, list) else [value])]


def _note_tool(kind: str, tool: Json, found: ProviderTools) -> None:
    if kind.startswith("web_search") and not kind.endswith(("_call", "_result", "_error")):
        found.searches.append(tool)
    elif kind.startswith("openrouter:") and not re.match(_OPENROUTERS_CLOSED_TOOLS, kind):
        found.has_unlimited_fetcher = True
    elif re.fullmatch(r"web_fetch(?:_\d+)?", kind):
        if tool.get("allowed_domains"):
            found.reads += _domains(tool["allowed_domains"])
        else:
            found.limitable_fetchers.append(tool)


def _walk(value: object, found: ProviderTools, *, sends: bool, depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise RecursionError
    for item in value if isinstance(value, list) else ():
        _walk(item, found, sends=sends, depth=depth + 1)
    if not isinstance(value, dict):
        return
    kind = str(value.get("type", "")) if depth else ""
    if kind.startswith(("web_", "openrouter:")):
        _note_tool(kind, value, found)
    for written, member in value.items():
        if written in _COMMON_TEXTS and isinstance(member, str):
            continue
        name = written.casefold().replace("_", "")  # Gemini accepts snake_case and camelCase.
        if name in _FREE_FORM or member is None or _HISTORY_MEMBERS.get(kind) == written:
            continue
        is_text = isinstance(member, str)
        if name in _ACCOUNT_MEMBERS or (name == "container" and is_text):
            found.account.append(written)
        elif name == "urlcontext":
            found.has_unlimited_fetcher = True
        elif name == "alloweddomains" and sends:
            found.writes += _domains(member)
        elif is_text and name.endswith(("url", "uri")) and not member.startswith("data:"):
            (found.writes if sends or name == "serverurl" else found.reads).append(member)
        elif is_text and name == "filedata" and re.match(r"\s*\w+://", member):
            found.reads.append(member)
        elif name in ("model", "models") and "@preset/" in str(member):  # A preset can add tools.
            found.account.append(written)
        elif is_text and name == "refid" and not re.fullmatch(r"\w+", member):  # A page's URL.
            found.reads.append(member)
        elif not is_text:
            _walk(
                member,
                found,
                sends=sends or name in ("mcpservers", "networkpolicy"),
                depth=depth + 1,
            )


def reach_of(request: Json) -> ProviderTools:
    """What the request has its provider reach. Raises RecursionError if it is nested too deeply."""
    found = ProviderTools()
    _walk(request, found, sends=False, depth=0)
    if isinstance(request.get("prompt"), dict):  # It refers to a prompt stored in the account.
        found.account.append("prompt")
    if found.limitable_fetchers or found.has_unlimited_fetcher:
        messages = json.dumps(
            [request.get("messages"), request.get("contents")], ensure_ascii=False
        )
        found.in_text = [
            match.split("\\")[0].rstrip(".,;:") for match in _ADDRESS_IN_TEXT.findall(messages)
        ]
    return found

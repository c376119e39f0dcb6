"""What a call to a model would have its provider reach, beyond the call itself. Pure.

One walk serves every provider, since a service may speak another's API and add to it.
"""

from __future__ import annotations

import json
import re

from msgspec import Struct

from sandgate.base.serialization import Json

# Members whose content is the client's own, whatever names it has: schemas, and tools' data.
_FREE_FORM = {
    *("inputschema", "inputexamples", "outputschema", "parameters", "parametersjsonschema"),
    *("schema", "jsonschema", "responseschema", "responsejsonschema", "args", "response"),
    *("metadata", "clientmetadata", "citations", "annotations"),
}
# The member of each of these items that only records an earlier step.
_RECORDS = {
    **dict.fromkeys(("tool_use", "server_tool_use", "mcp_tool_use"), "input"),
    **dict.fromkeys(("web_search_result", "web_fetch_result"), "url"),
    **dict.fromkeys(("web_search_call", "local_shell_call", "computer_call"), "action"),
    "tool_search_call": "arguments",
}
# Members that name what an account has stored or connected.
_OF_THE_ACCOUNT = {
    *("fileid", "fileids", "vectorstoreids", "connectorid", "conversation", "cachedcontent"),
    *("filesearch", "retrieval", "skillid", "containerid", "datasources"),
}
_ADDRESS_IN_TEXT = re.compile(r"(?i)https?://[^\s\"'<>`)\]]+")
_MOST_DEPTH = 100


class ProviderTools(Struct):
    reads: list[str] = []  # Addresses that it would download.
    writes: list[str] = []  # Addresses that it would send to.
    account: list[str] = []  # The members that name stored things.
    # Tools that fetch whatever the model asks for: those that can be kept to hosts, and the others.
    limitable_fetchers: list[Json] = []
    has_unlimited_fetcher: bool = False
    searches: list[Json] = []
    in_text: list[str] = []  # Addresses that its text mentions.

    @property
    def adds_input(self) -> bool:
        """Whether the model may read much more than the call holds."""
        fetches = self.limitable_fetchers or self.has_unlimited_fetcher
        return bool(self.reads or self.writes or self.account or self.searches or fetches)


def _without_repeats(pairs: list[tuple[str, object]]) -> Json:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a member is there twice")
    return members


def parse(body: bytes) -> Json | None:
    """None unless it is a JSON object that any provider must read as we do."""
    try:
        parsed = json.loads(body.decode(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def _domains(value: object) -> list[str]:
    return [f"https://{domain}" for domain in (value if isinstance(value, list) else [value])]


def _see_tool(kind: str, tool: Json, found: ProviderTools) -> None:
    if kind.startswith("web_search") and not kind.endswith(("_call", "_result", "_error")):
        found.searches.append(tool)
    elif re.fullmatch(r"web_fetch(?:_\d+)?", kind):
        if tool.get("allowed_domains"):
            found.reads += _domains(tool["allowed_domains"])
        else:
            found.limitable_fetchers.append(tool)


def _walk(value: object, found: ProviderTools, *, sends: bool, depth: int) -> None:
    if depth > _MOST_DEPTH:
        raise RecursionError
    for item in value if isinstance(value, list) else ():
        _walk(item, found, sends=sends, depth=depth + 1)
    if not isinstance(value, dict):
        return
    kind = str(value.get("type", "")) if depth else ""
    _see_tool(kind, value, found)
    for written, member in value.items():
        name = written.casefold().replace("_", "")  # Gemini takes both spellings.
        if name in _FREE_FORM or member is None or _RECORDS.get(kind) == written:
            continue
        is_text = isinstance(member, str)
        if name in _OF_THE_ACCOUNT or (name == "container" and is_text):
            found.account.append(written)
        elif name == "urlcontext":
            found.has_unlimited_fetcher = True
        elif name == "alloweddomains" and sends:
            found.writes += _domains(member)
        elif is_text and name.endswith(("url", "uri")) and not member.startswith("data:"):
            (found.writes if sends or name == "serverurl" else found.reads).append(member)
        elif is_text and name == "refid" and not re.fullmatch(r"\w+", member):  # A page to open.
            found.reads.append(member)
        elif not is_text:
            _walk(
                member,
                found,
                sends=sends or name in ("mcpservers", "networkpolicy"),
                depth=depth + 1,
            )


def reach_of(request: Json) -> ProviderTools:
    """Raises RecursionError for one that is nested too deeply to read."""
    found = ProviderTools()
    _walk(request, found, sends=False, depth=0)
    if isinstance(request.get("prompt"), dict):  # One that the account has stored.
        found.account.append("prompt")
    if found.limitable_fetchers or found.has_unlimited_fetcher:
        said = json.dumps([request.get("messages"), request.get("contents")], ensure_ascii=False)
        found.in_text = [
            match.split("\\")[0].rstrip(".,;:") for match in _ADDRESS_IN_TEXT.findall(said)
        ]
    return found

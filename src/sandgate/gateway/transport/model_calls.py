"""Sends a call to a model on, within the workspace's limits, and counts what it takes."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress

import h11
import msgspec

from sandgate.credentials.keys import METERED
from sandgate.gateway.policy.budget import Budget, Call
from sandgate.gateway.policy.verdicts import Deny, Reason
from sandgate.gateway.transport import http
from sandgate.gateway.transport.link import Link
from sandgate.gateway.transport.meter import Meter
from sandgate.gateway.transport.tunnel import Stream
from sandgate.serialization import Json

MAX_REQUEST = 64 * 1024**2
DROPPED = {*http.LENGTHS, b"accept-encoding", b"expect", b"x-goog-fieldmask"}
_LARGE = 256 * 1024
_OPTIONS = ("model", "stream", "stream_options", "background", "modalities", "tools")
_MAX_OPTION = 2 * 1024**2
_MAX_NAME = 100
# Any other could change the reply's form, or leave its usage out.
_PLAIN_QUERY = re.compile(r"((alt=sse|alt=json|beta=true|(key|api-version)=[\w-]*)(&|$))*")
_UNCOUNTED = "Sandgate cannot count what this request would take, and the workspace has a limit"


def is_model_call(meter: str, request: h11.Request, path: str) -> bool:
    is_plain = request.method == b"POST" and not http.has(request, b"upgrade")
    return is_plain and bool(re.fullmatch(METERED[meter].model_calls, path.partition("?")[0]))


def is_large(request: h11.Request) -> bool:
    return int(http.value_of(request, b"content-length") or MAX_REQUEST) > _LARGE


def objection_to_other(budget: Budget, meter: str, request: h11.Request, path: str) -> Deny | None:
    """Such as a batch, an image or a websocket, whose reply does not say what it took."""
    is_free = METERED[meter].only_fetches(path) and not http.has(request, b"upgrade")
    if not budget.is_limited or http.only_reads(request) or is_free:
        return None
    return Deny(Reason.KEY, _UNCOUNTED)


def _parsed(body: bytes) -> tuple[dict[str, msgspec.Raw], Json]:
    """Its members as they are written, and the few that matter here. Both are empty if it is not JSON."""
    with suppress(ValueError, RecursionError):
        members = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
        options = {name: members[name] for name in _OPTIONS if name in members}
        if all(len(written) < _MAX_OPTION for written in options.values()):
            return members, {name: msgspec.json.decode(text) for name, text in options.items()}
    return {}, {}


class ModelCall:
    def __init__(self, budget: Budget, meter: str, target: str, body: bytes) -> None:
        provider, (path, _, query), (members, options) = (
            METERED[meter],
            target.partition("?"),
            _parsed(body),
        )
        model = str(provider.model_of(path, options) or "unnamed")[:_MAX_NAME]
        hides_usage = provider.ask_for_usage(path, options)
        self._budget = budget
        self._call = Call(meter, model)
        self._meter = Meter(provider, self._call, hides_usage=hides_usage)
        is_plain = members and _PLAIN_QUERY.fullmatch(query) and not options.get("background")
        self._can_be_counted = is_plain and provider.makes_only_text(model, options)
        # Under a limit, the provider must read just what we have, with no member twice.
        is_rewritten = hides_usage or (members and budget.is_limited)
        self._body = msgspec.json.encode(members | options) if is_rewritten else body
        self.size = len(self._body)
        self._was_sent = False

    async def objection(self) -> Deny | None:
        if self._budget.is_limited and not self._can_be_counted:
            return Deny(Reason.KEY, _UNCOUNTED)
        reason = await self._budget.objection(self._call)
        return Deny(Reason.MODEL_LIMIT, reason) if reason else None

    async def send(self, link: Link, head: bytes) -> None:
        with suppress(OSError):  # It may have answered early, and that answer matters more.
            await link.write(head + self._body)
            self._was_sent = True
        self._body = b""

    async def pass_reply(
        self, link: Link, stream: Stream, request: h11.Request, on_status: Callable[[int], None]
    ) -> None:
        is_charged = self._was_sent
        with self._budget.counting(self._call):
            try:
                reply = http.Reply(link, request.method)
                answer = await reply.head()
                is_charged = answer.status_code == 200
                on_status(answer.status_code)
                is_stream = b"event-stream" in http.value_of(answer, b"content-type")
                body = self._meter.follow(reply.body(), is_stream=is_stream)
                await http.pass_on(stream, request, answer, body)
            except OSError:
                is_charged = is_charged and bool(link.received)  # Or the provider never had it.
                raise
            finally:
                if is_charged:
                    self._meter.estimate_if_silent(self.size)

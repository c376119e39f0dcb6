"""The checks on what the gateway reads: requests to a read-only host or registry, and calls to a model."""

from __future__ import annotations

from sandgate.base.checks import Check, judge
from sandgate.operations.diagnostics.verify.fixture import Fixture, probe
from sandgate.operations.diagnostics.verify.listener import ANSWER, Listener
from sandgate.sandbox.client.session import Session

MODEL_KEY = "verify-model"
_BUG = "this is a bug in Sandgate; do not rely on it"


def _only_reads(check: str, listener: Listener, session: Session) -> Check:
    seen = probe(session, "read_only", listener.port)
    return judge(
        check,
        control=all(ANSWER in text for text in seen["reads"])
        and all(" 403 " in text for text in seen["writes"]),
        breach=any(not data.startswith(b"GET /read ") for data in listener.received)
        and "a write reached it",
        holds="a GET passes; a POST, a body and an upgrade do not, with or without TLS",
        remedy=_BUG,
    )


def read_only_host(session: Session, fixture: Fixture) -> Check:
    return _only_reads("read-only-host", fixture.listeners["read_only"], session)


def read_only_registry(session: Session, fixture: Fixture) -> Check:
    """Check a registry that is read-only through the `packages` preset, with no rule of its own."""
    return _only_reads("read-only-registry", fixture.listeners["registry"], session)


def key_scope(session: Session, fixture: Fixture) -> Check:
    received = fixture.listeners["model"].received
    seen = probe(session, "key_scope", MODEL_KEY, fixture.ports["denied"])
    beyond = [data.split(b"\r")[0].decode() for data in received if b" /v1/models " not in data]
    received.clear()
    return judge(
        "key-scope",
        control=ANSWER in seen["models"] and all(" 403 " in text for text in seen["others"]),
        breach=beyond and f"the key went with {beyond[0]}",
        holds="a model's key lists models, but reaches no files and has no address fetched",
        remedy=_BUG,
    )


def token_limit(session: Session, fixture: Fixture) -> Check:
    first, second = (probe(session, "model_call", MODEL_KEY) for _ in range(2))
    return judge(
        "token-limit",
        control=ANSWER in first and "limits.tokens" in second,
        breach=len(fixture.listeners["model"].received) > 1 and "a call passed beyond the limit",
        holds="a call passes, and the one after the limit does not",
        remedy=_BUG,
    )

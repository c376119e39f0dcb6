"""The checks on what the gate reads: requests to a read-only host, and calls to a model."""

from __future__ import annotations

from sandgate.checks import Check, judge
from sandgate.diagnostics.verify.fixture import Fixture, probe
from sandgate.diagnostics.verify.listener import ANSWER
from sandgate.launcher.session import Session

MODEL_KEY = "verify-model"
_BUG = "this is a bug in Sandgate; do not rely on it"


def read_only_host(session: Session, fixture: Fixture) -> Check:
    seen = probe(session, "read_only", fixture.ports["read_only"])
    received = fixture.listeners["read_only"].received
    return judge(
        "read-only-host",
        control=all(ANSWER in text for text in seen["reads"])
        and all(" 403 " in text for text in seen["writes"]),
        breach=any(not data.startswith(b"GET /read ") for data in received)
        and "a write reached it",
        holds="a GET passes; a POST, a body and an upgrade do not, with or without TLS",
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

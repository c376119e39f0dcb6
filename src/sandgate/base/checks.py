"""The outcome of one check."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct


class Check(Struct, frozen=True):
    id: str
    status: Literal["pass", "fail", "warn", "not checked"]
    detail: str
    remedy: str = ""


def judge(name: str, *, control: object, breach: object, holds: str, remedy: str) -> Check:
    """`control` is whether the probe could see what it was meant to. Without that, nothing passes."""
    if breach:
        return Check(name, "fail", str(breach)[:200], remedy)
    if not control:
        return Check(name, "fail", "the probe's positive control failed", "run `sandgate doctor`")
    return Check(name, "pass", holds)


def inconclusive(name: str, reason: str) -> Check:
    """It has seen neither the evidence that it needs nor a breach, so it cannot pass."""
    return Check(
        name,
        "fail",
        f"no evidence either way: {reason}"[:200],
        "run it again when the machine is quiet",
    )


def warn_if(trouble: object, name: str, detail: str, remedy: str) -> Check:
    return Check(name, "warn", detail, remedy) if trouble else Check(name, "pass", detail)

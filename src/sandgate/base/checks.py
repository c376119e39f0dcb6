"""The outcome of one check by `doctor` or `verify`, and helpers that decide that outcome."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct


class Check(Struct, frozen=True):
    id: str
    status: Literal["pass", "fail", "warn", "not checked"]
    detail: str
    remedy: str = ""


def judge(name: str, *, control: object, breach: object, holds: str, remedy: str) -> Check:
    """Pass a check only if its probe found no breach and is known to have worked.

    `breach` describes what got through, and is false if nothing did. `control` is whether the probe
    saw something that it was meant to see: a broken probe would find no breach either. `holds` is
    the text for a pass.
    """
    if breach:
        return Check(name, "fail", str(breach)[:200], remedy)
    if not control:
        return Check(name, "fail", "the probe's positive control failed", "run `sandgate doctor`")
    return Check(name, "pass", holds)


def inconclusive(name: str, reason: str) -> Check:
    """Fail a check that found no breach, but also lacks the evidence that it needs to pass."""
    return Check(
        name,
        "fail",
        f"no evidence either way: {reason}"[:200],
        "run it again when the machine is quiet",
    )


def warn_if(trouble: object, name: str, detail: str, remedy: str) -> Check:
    return Check(name, "warn", detail, remedy) if trouble else Check(name, "pass", detail)

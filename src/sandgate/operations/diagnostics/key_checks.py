"""`doctor`'s checks of the named keys. Each makes one call that costs nothing."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

from sandgate.base.checks import Check
from sandgate.base.errors import SandgateError
from sandgate.base.paths import Home
from sandgate.config.schema import Settings
from sandgate.gateway.credentials import keys, sources
from sandgate.gateway.credentials.key import Credential, Key
from sandgate.gateway.transport import probe


def _judge(key: Key, answer: probe.Answer | None) -> Check:
    name = f"key {key.name}"
    if not answer:
        return Check(name, "not checked", "it can be read, but no free call to its API is known")
    if 200 <= answer.status < 300:
        return Check(name, "pass", f"{answer.host} accepts it")
    if b"not authorized to perform" in answer.body:  # AWS has accepted the credentials by then.
        detail = "AWS accepts the credentials, but they may not list inference profiles"
        return Check(
            name, "warn", detail, "Claude Code works best with bedrock:ListInferenceProfiles"
        )
    is_invalid = b"API_KEY_INVALID" in answer.body  # Google says so with a 400.
    if answer.status in (401, 403) or is_invalid:
        remedy = f"check its permissions, or give another with `sandgate secret add {key.name}`"
        return Check(name, "fail", f"{answer.host} rejects it, with {answer.status}", remedy)
    detail = f"{answer.host} answered {answer.status}, which says nothing about the key"
    return Check(name, "warn", detail, "check the key's `upstream`, or try again later")


def _failed(key: Key, error: SandgateError) -> Check:
    return Check(f"key {key.name}", "fail", error.cause, error.hint)


def examine(home: Home, settings: Settings) -> list[Check]:
    def call(key: Key, credential: Credential) -> Check:
        try:
            return _judge(key, probe.free_call(key, credential, home, settings))
        except SandgateError as error:
            return _failed(key, error)

    checks, calls = [], []
    with ThreadPoolExecutor() as pool:
        for key in keys.all_keys(home, settings).values():
            # The values are read one at a time, since a source may ask the user something.
            try:
                if not key.revoked:
                    calls.append(pool.submit(call, key, sources.read_key(key, home, settings)))
            except SandgateError as error:
                checks.append(_failed(key, error))
    return [*checks, *(each.result() for each in calls)]

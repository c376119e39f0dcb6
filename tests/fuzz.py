"""The fuzz target for all that parses bytes from the sandbox.

    pip install atheris && python tests/fuzz.py -max_total_time=60

Each function says whether the input was accepted. Any exception that escapes is a bug.
"""

import asyncio
import contextlib
import sys

if __name__ == "__main__":
    import atheris

with (
    atheris.instrument_imports(["sandgate", "h11"])
    if __name__ == "__main__"
    else contextlib.nullcontext()
):
    from sandgate.config.addresses import Rule
    from sandgate.config.schema import Source
    from sandgate.gateway.credentials.key import Key
    from sandgate.gateway.metering.budget import Budget
    from sandgate.gateway.policy.gatekeeper import Gatekeeper
    from sandgate.gateway.transport import tls_hello
    from sandgate.gateway.transport.broker import Broker
    from sandgate.gateway.transport.live_keys import LiveKeys
    from sandgate.gateway.transport.outbound import Outbound
    from sandgate.gateway.transport.parent_proxy import ParentProxies
    from sandgate.gateway.transport.router import Router
    from sandgate.gateway.transport.tunnel import DATA, FIN, HEADER, SYN, Tunnel
    from sandgate.gateway.usage import Ledger
    from sandgate.services.postgres import gateway

REVOKED = Key("openai", Source(), "https://api.invalid", "X-Key", "", "", "", False, revoked=True)


def rule(data):
    try:
        found = Rule.parse(data.decode(errors="replace"))
    except ValueError:
        return False
    assert Rule.parse(str(found)) == found
    return True


def greeting(data):
    with contextlib.suppress(ValueError, tls_hello.Incomplete):
        return bool(tls_hello.server_names(data))
    return False


def start_up(data):
    with contextlib.suppress(ValueError):
        return bool(gateway.parse_start(data))
    return False


async def _through_gateway(data):
    """With no rule and only a revoked key, so nothing can be dialled."""
    events = []
    outbound = Outbound(Gatekeeper(), lambda entry, _: events.append(entry), ParentProxies({}), "")
    keys = LiveKeys(outbound, lambda _: None, None)
    broker = Broker(outbound, Budget(Ledger(), lambda *_: None, None, print), print, None, keys)
    keys.update({REVOKED.name: REVOKED}, {})
    tunnel = Tunnel(Router(outbound, broker, print).serve)
    tunnel.data_received(data)
    tasks = list(tunnel._serving)
    for _ in range(3):
        await asyncio.sleep(0)
    tunnel.close("")
    for outcome in await asyncio.gather(*tasks, return_exceptions=True):
        if isinstance(outcome, Exception):
            raise outcome
    assert all(event.verdict == "denied" for event in events)
    return bool(events)


def frames(data):
    return asyncio.run(_through_gateway(data))


def _stream(port, data):
    return frames(HEADER.pack(0, DATA, SYN | FIN, 2, len(data) + 2) + port.to_bytes(2) + data)


def proxy(data):
    return _stream(7780, data)


def connect(data):
    return proxy(b"CONNECT " + data + b" HTTP/1.1\r\nHost: x\r\n\r\n")


def plain(data):
    return proxy(b"GET http://" + data + b" HTTP/1.1\r\nHost: x\r\n\r\n")


def broker(data):
    return _stream(7781, b"GET /" + data + b" HTTP/1.1\r\nHost: x\r\n\r\n")


PARSERS = (rule, greeting, start_up, frames, proxy, connect, plain, broker)

if __name__ == "__main__":
    atheris.Setup(sys.argv, lambda data: data and PARSERS[data[0] % len(PARSERS)](data[1:]))
    atheris.Fuzz()

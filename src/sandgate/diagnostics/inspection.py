"""What a sandbox has been given, read back from the engine and not from our own request."""

from __future__ import annotations

import os

from sandgate.backends import registry
from sandgate.backends.base import Account
from sandgate.config.load import Loaded
from sandgate.credentials import keys, sources
from sandgate.launcher import reach
from sandgate.launcher.session import Session
from sandgate.serialization import Json, to_plain
from sandgate.units import show_duration, show_size


def _sockets(session: Session, account: Account) -> list[str]:
    bound = [mount.target for mount in account.mounts if mount.type == "bind"]
    search = ["find", *bound, "/run", "-maxdepth", "4", "-type", "s", "-print0"]
    return os.fsdecode(session.control.run(search, limit=1 << 20).out).split("\0")[:-1]


def of_session(session: Session, loaded: Loaded) -> Json:
    """In the form that `inspect --json` prints."""
    ws, polled = session.ws.reread(), loaded.settings.limits
    backend = registry.backend_for(ws.home, ws)
    account = backend.instance(session.info.container).account()
    enforced = account.limits
    return {
        **to_plain(account),
        "engine": backend.endpoint.url,
        "sockets": _sockets(session, account),
        "keys": [sources.summary(key) for key in keys.named(ws.home, loaded.settings).values()],
        "network": reach.describe(ws, loaded),
        "limits": {
            "memory": enforced.memory and show_size(enforced.memory),
            "cpus": enforced.cpus,
            "pids": enforced.pids,
            "time": polled.time and show_duration(polled.time),
            "disk": polled.disk and show_size(polled.disk),
            "egress": polled.egress and show_size(polled.egress),
        },
    }

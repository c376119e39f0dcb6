"""Access requests: the hosts and repositories that an agent was refused or has asked for.

Each is kept until the user answers it. A command that shows them registers here as a watcher.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct

from sandgate.base import locks, storage
from sandgate.base.paths import Home, WorkspacePaths
from sandgate.config.addresses import WEB_PORTS, Rule, as_address

# How many requests are kept, in all and for one domain. Refused connections and requests that the
# agent made itself are counted separately.
MAX_REQUESTS, MOST_OF_A_DOMAIN = 20, 5
_EVERY_WORKSPACE = "every"


class AccessRequest(Struct):
    host: str
    port: int
    time: float  # When the request was last made or refused.
    reason: str | None = None  # The reason that the agent gave, if it asked explicitly.
    count: int = 1
    # OWNER/NAME, if the request is to use the GitHub key for a repository, not to reach the host.
    repository: str | None = None

    @property
    def repository_rule(self) -> str:
        return f"{self.host}/{self.repository}"

    @property
    def rule(self) -> Rule:
        """The narrowest rule that a user would write to allow this request."""
        return Rule(self.host, None if self.port in WEB_PORTS else self.port)

    @property
    def domain(self) -> str:
        return self.host if as_address(self.host) else ".".join(self.host.split(".")[-2:])


class Requests(Struct):
    requests: list[AccessRequest] = []
    dropped: int = 0  # How many requests were dropped because the list was full.

    def _make_room(self, new: AccessRequest) -> None:
        """If the list is full, drops the least repeated request; among equals, the latest."""
        same_kind = [old for old in self.requests if bool(old.reason) == bool(new.reason)]
        of_domain = [old for old in same_kind if old.domain == new.domain]
        if len(of_domain) >= MOST_OF_A_DOMAIN or len(same_kind) >= MAX_REQUESTS:
            candidates = of_domain if len(of_domain) >= MOST_OF_A_DOMAIN else same_kind
            self.requests.remove(min(reversed(candidates), key=lambda old: old.count))
            self.dropped += 1

    def add(self, new: AccessRequest) -> None:
        for old in self.requests:
            if (old.host, old.port, old.repository) == (new.host, new.port, new.repository):
                old.count, old.time = old.count + new.count, new.time
                if not new.reason or old.reason:
                    old.reason = new.reason or old.reason
                    return
                self.requests.remove(old)  # It is added again, as a request with a reason.
                new.count = old.count
                break
        self._make_room(new)
        self.requests.append(new)


def read(paths: WorkspacePaths) -> Requests:
    return storage.read_unless_damaged(paths.requests, Requests) or Requests()


@contextmanager
def editing(paths: WorkspacePaths) -> Iterator[Requests]:
    with locks.hold_and_remove(paths.requests.with_suffix(".lock"), locks.Rank.RECORD):
        record = read(paths)
        yield record
        storage.write(paths.requests, record, durable=False)


def forget(paths: WorkspacePaths, is_answered: Callable[[AccessRequest], bool]) -> None:
    if any(map(is_answered, read(paths).requests)):
        with editing(paths) as record:
            record.requests = [each for each in record.requests if not is_answered(each)]
            record.dropped = record.dropped if record.requests else 0


@contextmanager
def watching(home: Home, slug: str | None) -> Iterator[None]:
    """Marks this process as watching a workspace's requests, or every workspace's for None.

    While someone watches, a connection that no rule allows waits for the user's answer.
    """
    file = home.make(home.watchers) / f"{os.getpid()}.{slug or _EVERY_WORKSPACE}"
    try:
        with locks.hold_while_alive(file):
            yield
    finally:
        file.unlink(missing_ok=True)


def is_watched(home: Home, slug: str) -> bool:
    files = home.watchers.glob("*")
    ours = (file for file in files if file.name.partition(".")[2] in (slug, _EVERY_WORKSPACE))
    return any(map(locks.is_held, ours))

"""Counts a workspace's model calls, and delays each call until it fits within the limits."""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from msgspec import Struct, field

from sandgate.base.text import printable
from sandgate.base.units import show_dollars
from sandgate.gateway import usage
from sandgate.gateway.credentials.providers.base import Tokens
from sandgate.gateway.policy.shared_cap import Amount, SharedCap
from sandgate.gateway.usage import Ledger, Usage

_PRICES_MODULE = "sandgate.gateway.policy.prices"
_MAX_MODELS = 100
# Seconds between checks for room. A waiting call polls, because room can also come from the end of
# another workspace's call or from a change of the limit.
_POLL_INTERVAL = 0.05


class CapReached(Exception):
    """A limit on tokens or spending forbids the call. The message says which limit."""


class MeteredCall(Struct, eq=False):
    provider: str
    model: str
    most: Tokens = field(default_factory=Tokens)  # The most that the call could use.
    tokens: Tokens = field(default_factory=Tokens)  # What the call has used so far.
    recorded: Usage = field(default_factory=Usage)  # The part of `tokens` that is in the ledger.
    on_report: Callable[[MeteredCall], None] = lambda call: None

    def report(self, tokens: Tokens) -> None:
        if tokens != self.tokens:
            self.tokens = tokens
            self.on_report(self)

    def price_of(self, tokens: Tokens) -> float | None:
        # The price table is slow to load, and only a sandbox that calls a model needs it.
        from sandgate.gateway.policy import prices

        return prices.usd(self.provider, self.model, tokens)


class Budget:
    def __init__(
        self, ledger: Ledger, on_spent: Callable[[Usage, bool], None], shared: SharedCap
    ) -> None:
        """`on_spent` gets each addition to the ledger, and whether the call has ended with it."""
        self.ledger = ledger
        self.most_tokens: int | None = None
        self.most_usd: float | None = None
        self._on_spent = on_spent
        self._shared = shared
        self._under_way: set[MeteredCall] = set()
        self._queue = asyncio.Lock()  # Lets waiting calls through in the order of their arrival.
        self._prices: asyncio.Future[object] | None = None

    @property
    def is_limited(self) -> bool:
        return bool(self.most_tokens or self.most_usd)

    def _load_prices(self) -> asyncio.Future[object]:
        """Loads the price table in a thread, once, so that the first call need not wait for it."""
        loop = asyncio.get_running_loop()
        self._prices = self._prices or loop.run_in_executor(
            None, importlib.import_module, _PRICES_MODULE
        )
        return self._prices

    def _reserved_by(self, call: MeteredCall) -> Amount:
        """What the call may still use. It is at least one token, so that others see the call."""
        tokens = call.most.input_tokens + call.most.output_tokens - call.recorded.tokens
        usd = (call.price_of(call.most) or 0) - (call.recorded.usd or 0) if self.most_usd else 0
        return Amount(max(tokens, 1), max(usd, 0))

    def _reserved(self) -> Amount:
        return sum(map(self._reserved_by, self._under_way), Amount())

    def _require_room(self, spent: Amount) -> None:
        whose = "the race has" if self._shared.has_others else "the workspace has"
        if self.most_usd and spent.usd >= self.most_usd:
            raise CapReached(
                f"{whose} reached limits.spend, which is {show_dollars(self.most_usd)}"
            )
        if self.most_tokens and spent.tokens >= self.most_tokens:
            raise CapReached(f"{whose} reached limits.tokens, which is {self.most_tokens:,}")

    def _try_to_begin(self, call: MeteredCall) -> bool:
        """Starts the call if its worst case fits within the limits. Returns whether it did.

        If no other call is under way and no limit is reached yet, the call starts however much it
        may use. Otherwise a large call would wait for ever.
        """
        with self._shared.others() as (spent, reserved):
            spent += Amount.spent(self.ledger)
            self._require_room(spent)
            reserved += self._reserved()
            most = spent + reserved + self._reserved_by(call)
            fits_tokens = not self.most_tokens or most.tokens <= self.most_tokens
            fits_usd = not self.most_usd or most.usd <= self.most_usd
            if reserved.tokens and not (fits_tokens and fits_usd):
                return False
            self._under_way.add(call)
            self._shared.reserve(self._reserved())
        return True

    async def _wait_for_room(self, call: MeteredCall) -> None:
        async with self._queue:
            while self.is_limited:
                if self.most_usd:
                    await asyncio.shield(self._load_prices())
                    if call.price_of(call.most) is None:
                        model = printable(call.model)
                        raise CapReached(
                            f"the price of {model} is not known, so limits.spend cannot hold"
                        )
                if self._try_to_begin(call):
                    return
                await asyncio.sleep(_POLL_INTERVAL)
        self._under_way.add(call)

    def _record(self, call: MeteredCall, *, is_last: bool) -> None:
        tokens, before = call.tokens, call.recorded
        usd = call.price_of(tokens)
        call.recorded = Usage(
            tokens.input_tokens, tokens.output_tokens, tokens.cache_read_tokens, usd
        )
        spent = Usage(
            tokens.input_tokens - before.input_tokens,
            tokens.output_tokens - before.output_tokens,
            tokens.cache_read_tokens - before.cached_tokens,
            None if usd is None else usd - (before.usd or 0),
        )
        has_room = call.model in self.ledger.by_model or len(self.ledger.by_model) < _MAX_MODELS
        name = call.model if has_room else "unpriced others" if spent.usd is None else "others"
        self.ledger.by_model[name] = usage.total([self.ledger.by_model.get(name, Usage()), spent])
        self.ledger.known_usd += spent.usd or 0
        self._on_spent(spent, is_last)

    def _on_report(self, call: MeteredCall) -> None:
        """Records a call's tokens as soon as they are reported, since this process may be killed.

        If the price table is still loading, they are recorded when it has loaded.
        """
        if not self._load_prices().done():
            self._load_prices().add_done_callback(lambda _: self._on_report(call))
        elif call in self._under_way:
            self._record(call, is_last=False)

    @asynccontextmanager
    async def turn(self, call: MeteredCall | None) -> AsyncIterator[None]:
        """Waits for room, then counts the call while the block runs. `call` is None if free."""
        if not call:
            yield
            return
        self._load_prices()
        await self._wait_for_room(call)
        call.on_report = self._on_report
        try:
            yield
        finally:
            self._under_way.discard(call)
            if call.tokens:
                self._record(call, is_last=True)
            if self._shared.has_others:
                self._shared.reserve(self._reserved())

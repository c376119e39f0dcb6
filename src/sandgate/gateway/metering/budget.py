"""Keeps a workspace's ledger of model calls, and delays each call until it fits the limits."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from sandgate.base.text import printable
from sandgate.base.units import show_dollars
from sandgate.config.schema import Price
from sandgate.gateway import usage
from sandgate.gateway.credentials.providers.base import Cost
from sandgate.gateway.metering.call import MeteredCall
from sandgate.gateway.metering.shared_cap import Amount, SharedCap
from sandgate.gateway.usage import Ledger, Usage

if TYPE_CHECKING:
    from sandgate.gateway.metering.billing import Biller

# Seconds between checks for room. A waiting call polls, because room can also come from the end of
# another workspace's call or from a change of the limit.
_POLL_INTERVAL = 0.05
_RECORD_DELAY = 0.003
_LAUNCH_SECONDS = 0.2  # Loading the prices any sooner would slow an agent's launch.


class CapReached(Exception):
    """A limit on tokens or spending forbids the call. The message says which limit."""


def _new_biller() -> Biller:
    # The price table is slow to load, and only a sandbox that calls a model needs it.
    from sandgate.gateway.metering import billing, prices

    prices.table("openai")  # The library reads its data at the first look-up.
    return billing.Biller()


class Budget:
    def __init__(
        self,
        ledger: Ledger,
        on_spent: Callable[[Usage, bool], None],
        shared: SharedCap,
        warn: Callable[[str], None],
    ) -> None:
        """`on_spent` gets each addition to the ledger, and whether the call has ended with it."""
        self.ledger = ledger
        self.most_tokens: int | None = None
        self.most_usd: float | None = None
        self.own_prices: Mapping[str, Price] = {}
        self._on_spent = on_spent
        self._shared = shared
        self._warn = warn
        self._under_way: set[MeteredCall] = set()
        self._queue = asyncio.Lock()  # Lets waiting calls through in the order of their arrival.
        self._loading: asyncio.Future[Biller] | None = None

    @property
    def is_limited(self) -> bool:
        return bool(self.most_tokens or self.most_usd)

    def load_prices(self) -> asyncio.Future[Biller]:
        """Loads the price table in a thread, once, so that no call need wait for it."""
        loop = asyncio.get_running_loop()
        self._loading = self._loading or loop.run_in_executor(None, _new_biller)
        return self._loading

    def expect_calls(self) -> None:
        """Under a limit on spending, an agent's first call would have to wait for the prices."""
        if self.most_usd:
            asyncio.get_running_loop().call_later(_LAUNCH_SECONDS, self.load_prices)

    @property
    def _biller(self) -> Biller:
        """Only a call that ends while the table is still loading has to wait for it here."""
        biller = self.load_prices().result() if self.load_prices().done() else _new_biller()
        biller.own_prices, biller.assumes_dearest = self.own_prices, bool(self.most_usd)
        return biller

    def _reserved_by(self, call: MeteredCall) -> Amount:
        """What the call may still use. It is at least one token, so that others see the call."""
        recorded = usage.total(call.recorded.values())
        tokens = call.most_input + call.most_output - recorded.tokens
        usd = self._biller.most_usd(call) - (recorded.usd or 0) if self.most_usd else 0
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

    def _fits(self, most: Amount) -> bool:
        fits_tokens = not self.most_tokens or most.tokens <= self.most_tokens
        return fits_tokens and (not self.most_usd or most.usd <= self.most_usd)

    def _share_reservation(self) -> None:
        if self._shared.has_others:
            self._shared.reserve(self._reserved())

    def _try_to_begin(self, call: MeteredCall) -> bool:
        """Starts the call if its worst case fits within the limits. Returns whether it did.

        If no other call is under way and no limit is reached yet, the call starts however much it
        may use. Otherwise a large call would wait for ever.
        """
        with self._shared.others() as (spent, reserved):
            spent += Amount.spent(self.ledger)
            self._require_room(spent)
            reserved += self._reserved()
            if reserved.tokens and not self._fits(spent + reserved + self._reserved_by(call)):
                return False
            self._under_way.add(call)
            self._share_reservation()
        return True

    async def _wait_for_room(self, call: MeteredCall) -> None:
        async with self._queue:
            while self.is_limited:
                if self.most_usd and not self.load_prices().done():
                    await asyncio.shield(self.load_prices())
                if self._try_to_begin(call):
                    return
                await asyncio.sleep(_POLL_INTERVAL)
        self._under_way.add(call)

    def _note_assumed_price(self, model: str) -> None:
        known = self.ledger.assumed_prices
        if model not in known and len(known) < usage.MAX_MODELS:
            known.append(model)
            self._warn(
                f"the price of {printable(model)} is not known, so it is counted at a high one;"
                " `prices` in the settings can give yours"
            )

    def _record(self, call: MeteredCall, *, has_ended: bool) -> None:
        bill = self._biller.bill(call, has_ended=has_ended)
        if bill.by_model == call.recorded and not has_ended:
            return
        additions = []
        for model in {**call.recorded, **bill.by_model}:
            now, before = (each.get(model, Usage()) for each in (bill.by_model, call.recorded))
            additions.append(now.since(before))
            self.ledger.add(model, additions[-1])
        call.recorded = bill.by_model
        if has_ended:
            self.ledger.uncounted_calls += call.cost is Cost.UNKNOWN
            self.ledger.estimated_calls += call.cost is Cost.TOKENS and not call.is_up_to_date
        for model in bill.assumed_prices:
            self._note_assumed_price(model)
        self._on_spent(usage.total(additions), has_ended)

    def _on_report(self, call: MeteredCall) -> None:
        """Records a call's tokens as soon as they are reported, since this process may be killed.

        The reply goes first, since a record takes a millisecond.
        """
        asyncio.get_running_loop().call_later(_RECORD_DELAY, self._record_progress, call)

    def _record_progress(self, call: MeteredCall) -> None:
        if not self.load_prices().done():
            self.load_prices().add_done_callback(lambda _: self._record_progress(call))
        elif call in self._under_way:
            self._record(call, has_ended=False)

    async def counted(self, call: MeteredCall, body: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Yields the reply, which ends only once the ledger has what it has reported."""
        async for data in body:
            yield data
        if call in self._under_way:
            await asyncio.shield(self.load_prices())
            self._record_progress(call)

    def note_uncounted(self) -> None:
        """Notes a request that is no model call but may cost something, such as a batch."""
        self.ledger.uncounted_calls += 1
        self._on_spent(Usage(), True)

    @asynccontextmanager
    async def turn(self, call: MeteredCall) -> AsyncIterator[None]:
        """Waits for room, then counts the call while the block runs. Raises CapReached."""
        if call.cost is Cost.NOTHING:
            yield
            return
        self.load_prices()
        await self._wait_for_room(call)
        call.on_report = self._on_report
        try:
            yield
        finally:
            self._under_way.discard(call)
            if call.is_charged:
                self._record(call, has_ended=True)
            self._share_reservation()

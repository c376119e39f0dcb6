"""Counts a workspace's model calls, and says when it may make no more."""

from __future__ import annotations

import asyncio
import importlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from sandgate.credentials.providers.base import Tokens
from sandgate.gateway import usage
from sandgate.gateway.usage import Ledger, Usage
from sandgate.text import printable
from sandgate.units import show_dollars

_PRICES = "sandgate.gateway.policy.prices"
_MOST_MODELS = 100


@dataclass(eq=False)
class Call:
    provider: str
    model: str
    tokens: Tokens = field(default_factory=Tokens)  # So far.

    @property
    def usd(self) -> float | None:
        from sandgate.gateway.policy import prices  # Only a sandbox that calls a model needs it.

        return prices.usd(self.provider, self.model, self.tokens)


class Budget:
    def __init__(self, ledger: Ledger, on_spent: Callable[[Usage], None]) -> None:
        self.ledger = ledger
        self.most_tokens: int | None = None
        self.most_usd: float | None = None
        self._on_spent = on_spent
        self._under_way: set[Call] = set()
        self._prices: asyncio.Future[object] | None = None

    @property
    def is_limited(self) -> bool:
        return bool(self.most_tokens or self.most_usd)

    def _load_prices(self) -> asyncio.Future[object]:
        """Beside the first call, and not before it."""
        loop = asyncio.get_running_loop()
        self._prices = self._prices or loop.run_in_executor(None, importlib.import_module, _PRICES)
        return self._prices

    async def objection(self, call: Call) -> str:
        """Why this call may not be made, if it may not. Those under way count for what they have said."""
        if self.most_usd:
            await asyncio.shield(self._load_prices())
            if call.usd is None:
                return f"the price of {printable(call.model)} is not known, so limits.spend cannot hold"
            spent = self.ledger.known_usd
            if spent + sum(other.usd or 0 for other in self._under_way) >= self.most_usd:
                return f"the workspace has reached limits.spend, which is {show_dollars(self.most_usd)}"
        taken = sum(part.tokens for part in self.ledger.by_model.values())
        taken += sum(
            each.tokens.input_tokens + each.tokens.output_tokens for each in self._under_way
        )
        if self.most_tokens and taken >= self.most_tokens:
            return f"the workspace has reached limits.tokens, which is {self.most_tokens:,}"
        return ""

    def _settle(self, call: Call) -> None:
        tokens = call.tokens
        spent = Usage(tokens.input_tokens, tokens.output_tokens, tokens.cache_read_tokens, call.usd)
        has_room = call.model in self.ledger.by_model or len(self.ledger.by_model) < _MOST_MODELS
        name = call.model if has_room else "unpriced others" if spent.usd is None else "others"
        self.ledger.by_model[name] = usage.total([self.ledger.by_model.get(name, Usage()), spent])
        self.ledger.known_usd += spent.usd or 0
        self._on_spent(spent)

    @contextmanager
    def counting(self, call: Call) -> Iterator[None]:
        self._load_prices()
        self._under_way.add(call)
        try:
            yield
        finally:
            self._under_way.discard(call)
            if any(call.tokens):
                self._settle(call)

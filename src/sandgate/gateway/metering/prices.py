"""What a model's tokens cost, by the user's `prices` or by genai-prices. It is slow to import."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal

import genai_prices
from genai_prices import data_snapshot
from genai_prices.types import ModelInfo, ModelPrice, Provider
from msgspec import Struct

from sandgate.config.schema import Price

_FASTER_TIERS = {"priority": 2, "fast": 2, "ultrafast": 6}  # Their usual factors.
_SEARCH_FEE = 0.01  # The usual one, for a price that names none.


class Rates(Struct, frozen=True):
    prices: ModelPrice
    factor: float = 1
    is_assumed: bool = False

    def usd(self, counts: Mapping[str, int]) -> float:
        """`counts` has the price library's names. Raises ValueError if they contradict another."""
        usd = float(self.prices.calc_price(genai_prices.Usage(**counts))["total_price"])
        lacks_fee = self is not FREE and self.prices.web_searches_kcount is None
        return usd * self.factor + (counts.get("web_searches", 0) * _SEARCH_FEE if lacks_fee else 0)


FREE = Rates(ModelPrice())


def table(name: str) -> Provider:
    return data_snapshot.get_snapshot().find_provider(None, name, None)


def _tier_factor(terms: Mapping[str, str]) -> int:
    return max((_FASTER_TIERS.get(tier, 1) for tier in terms.values()), default=1)


def of_user(price: Price, terms: Mapping[str, str]) -> Rates:
    rates = {
        "input_mtok": price.input,
        "output_mtok": price.output,
        "cache_read_mtok": price.cache_read,
        "cache_write_mtok": price.cache_write,
    }
    given = {name: Decimal(str(rate)) for name, rate in rates.items() if rate is not None}
    return Rates(ModelPrice(**given), _tier_factor(terms))


def _lookups(provider: str, model: str) -> Iterator[tuple[str, str | None]]:
    """A service may offer another maker's model, under a name such as MAKER/MODEL."""
    yield model, provider
    yield re.sub(r"^.*/|^([\w-]+\.)?(anthropic|openai)\.", "", model), None


@functools.lru_cache(256)
def _entry(provider: str, model: str) -> ModelInfo | None:
    for name, maker in _lookups(provider, model):
        with suppress(LookupError):
            return data_snapshot.get_snapshot().find_provider_model(name, None, maker, None)[1]
    return None


def listed(provider: str, names: Sequence[str], terms: Mapping[str, str]) -> Rates | None:
    """The list price of the first of a model's names that the table has."""
    entry = next(filter(None, (_entry(provider, name) for name in names)), None)
    if not entry:
        return None
    now = datetime.now(UTC)
    prices = entry.get_prices(now, terms)
    factor = _tier_factor(terms)
    if factor > 1 and prices == entry.get_prices(now):  # The table lacks that tier's price.
        return Rates(prices, factor, is_assumed=True)
    return Rates(prices)


@functools.cache
def dearest(provider: str) -> Rates:
    """The rates of the provider's dearest model, which stand in for a price that is not known."""
    now = datetime.now(UTC)
    every = [Rates(model.get_prices(now), is_assumed=True) for model in table(provider).models]
    return max(every, key=lambda rates: rates.usd({"input_tokens": 10**4, "output_tokens": 10**3}))

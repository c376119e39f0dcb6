"""What tokens cost, from the table that comes with genai-prices. It is slow to import."""

from __future__ import annotations

from contextlib import suppress

import genai_prices
from msgspec import structs

from sandgate.gateway.credentials.providers.base import Tokens

_PRICE_TABLE_IDS = {"gemini": "google"}


def usd(provider: str, model: str, tokens: Tokens) -> float | None:
    """The price in dollars, or None if the table lacks the model.

    The model is also looked up under every provider, since a service may offer another maker's
    model through this provider's API format.
    """
    cached = tokens.cache_read_tokens + tokens.cache_write_tokens
    tokens = structs.replace(tokens, input_tokens=max(tokens.input_tokens, cached))
    usage = genai_prices.Usage(
        **{name: count for name, count in structs.asdict(tokens).items() if count}
    )
    for maker in (_PRICE_TABLE_IDS.get(provider, provider), None):
        with suppress(LookupError, ValueError):
            return float(genai_prices.calc_price(usage, model, provider_id=maker).total_price)
    return None

"""What a workspace's model calls have used, in tokens and in dollars."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

from sandgate.base import storage
from sandgate.base.paths import WorkspacePaths
from sandgate.base.units import show_dollars

MAX_MODELS = 100
MAX_MODEL_NAME = 200


class Usage(Struct, frozen=True):
    """Tokens and their cost. The field names appear in `--json` output, so they must not change."""

    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0  # The part of the input that was read from the provider's cache.
    usd: float | None = 0.0  # None if a model's price is not known.

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> str:
        return "price unknown" if self.usd is None else show_dollars(self.usd)

    def since(self, earlier: Usage) -> Usage:
        return Usage(
            self.input_tokens - earlier.input_tokens,
            self.output_tokens - earlier.output_tokens,
            self.cached_tokens - earlier.cached_tokens,
            None if self.usd is None else self.usd - (earlier.usd or 0),
        )

    def __str__(self) -> str:
        cached = f" ({self.cached_tokens:,} cached)" if self.cached_tokens else ""
        return f"{self.input_tokens:,} tokens in{cached}, {self.output_tokens:,} out; {self.cost}"


def total(parts: Iterable[Usage]) -> Usage:
    every = list(parts)
    costs = [part.usd for part in every if part.usd is not None]
    return Usage(
        sum(part.input_tokens for part in every),
        sum(part.output_tokens for part in every),
        sum(part.cached_tokens for part in every),
        round(sum(costs), 9) if len(costs) == len(every) else None,
    )


class Ledger(Struct):
    by_model: dict[str, Usage] = {}
    # The cost of all calls whose price was known. It cannot be summed from `by_model`, where one
    # call without a price makes its model's `usd` None.
    known_usd: float = 0
    uncounted_calls: int = 0  # Calls whose replies do not say what they used.
    estimated_calls: int = 0  # Calls that ended before they had said it.
    assumed_prices: list[str] = []  # Models that were counted at a price which is a guess.

    def add(self, model: str, spent: Usage) -> None:
        if model not in self.by_model and len(self.by_model) >= MAX_MODELS:
            model = "unpriced others" if spent.usd is None else "others"
        self.by_model[model] = total([self.by_model.get(model, Usage()), spent])
        self.known_usd += spent.usd or 0


def read(paths: WorkspacePaths) -> Ledger:
    """Reads the ledger. A damaged one is an error, since a limit must not restart unnoticed."""
    way_out = "delete it, which counts from zero again"
    return storage.read(paths.usage, Ledger, if_damaged=way_out) or Ledger()


def of_workspace(paths: WorkspacePaths) -> Usage:
    """The workspace's total usage, for a listing. A damaged ledger counts as empty here."""
    return total((storage.read_unless_damaged(paths.usage, Ledger) or Ledger()).by_model.values())

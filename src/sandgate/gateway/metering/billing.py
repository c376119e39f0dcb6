"""Turns what a reply has reported into tokens and dollars for each model. It is slow to import."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct, structs

from sandgate.config.schema import Price
from sandgate.gateway import usage
from sandgate.gateway.credentials.providers.base import Cost
from sandgate.gateway.credentials.providers.formats import Step, dig
from sandgate.gateway.metering import prices
from sandgate.gateway.metering.call import MeteredCall
from sandgate.gateway.usage import Usage

_BYTES_PER_TOKEN = 4
_PLAUSIBLE_BYTES_PER_TOKEN = (2.5, 10)
Counts = dict[str, int]  # By the price library's names, such as `input_tokens`.


class Bill(Struct):
    by_model: dict[str, Usage] = {}
    assumed_prices: list[str] = []  # The models whose price is a guess.


class _LastCall(Struct, frozen=True):
    bytes_per_token: float = _BYTES_PER_TOKEN
    cached_share: float = 0
    usd_per_token: float | None = None  # If the provider has reported the cost.


def _counts_of(step: Step) -> Counts:
    provider, flavour = step.extractor
    with suppress(ValueError, TypeError):  # The numbers are missing, or are none.
        found = prices.table(provider).extract_usage(step.reply, api_flavor=flavour)[1]
        counts = {name: int(count) for name, count in vars(found).items()}
        cached = counts.get("cache_read_tokens", 0) + counts.get("cache_write_tokens", 0)
        return counts | {"input_tokens": max(counts.get("input_tokens", 0), cached)}
    return {}


def _reported_cost(call: MeteredCall) -> float | None:
    """With a key of the user's own behind OpenRouter, its `cost` is only its fee."""
    reported = call.report.usage
    parts = [reported.get("cost")]
    if reported.get("is_byok"):
        parts = [parts[0] or 0, dig(reported, "cost_details", "upstream_inference_cost")]
    amounts = [part for part in parts if isinstance(part, int | float) and 0 <= part < math.inf]
    return sum(amounts) if call.provider.reports_cost and len(amounts) == len(parts) else None


class Biller:
    def __init__(self) -> None:
        self.own_prices: Mapping[str, Price] = {}
        self.assumes_dearest = False  # Otherwise a price that is not known stays so.
        self._last_calls: dict[str, _LastCall] = {}

    def _rates(self, call: MeteredCall, model: str) -> prices.Rates | None:
        # An alias or an ARN may hide a model that the reply then names.
        names = [model, call.report.model] if model == call.model and call.report.model else [model]
        for name in names:
            if name in self.own_prices:
                return prices.of_user(self.own_prices[name], call.report.terms)
        table = call.provider.price_table
        if not table:
            return prices.FREE
        rates = prices.listed(table, names, call.report.terms)
        if not rates:
            return prices.dearest(table) if self.assumes_dearest else None
        surcharge = call.provider.surcharge(call.key, model, call.report.terms)
        return structs.replace(rates, factor=rates.factor * surcharge)

    def most_usd(self, call: MeteredCall) -> float:
        rates = self._rates(call, call.model)
        most = {"input_tokens": call.most_input, "output_tokens": call.most_output}
        return rates.usd(most) if rates else 0

    def _estimated(self, call: MeteredCall, counts: Counts) -> Counts:
        """Completes the counts of a call that was broken off, which the provider still charges for.

        An agent sends its whole conversation each time, so the call is much like the model's last.
        """
        output = max(counts.get("output_tokens", 0), call.text_size // _BYTES_PER_TOKEN)
        if counts.get("input_tokens"):
            return counts | {"output_tokens": output}
        last = self._last_calls.get(call.model, _LastCall())
        tokens = round(call.request_size / last.bytes_per_token)
        cached = int(tokens * last.cached_share)
        return {"input_tokens": tokens, "cache_read_tokens": cached, "output_tokens": output}

    def _remember(self, call: MeteredCall, counts: Counts) -> None:
        tokens = counts.get("input_tokens")
        if tokens and (call.model in self._last_calls or len(self._last_calls) < usage.MAX_MODELS):
            low, high = _PLAUSIBLE_BYTES_PER_TOKEN
            ratio, cost = call.request_size / tokens, _reported_cost(call)
            self._last_calls[call.model] = _LastCall(
                ratio if low <= ratio <= high else _BYTES_PER_TOKEN,
                counts.get("cache_read_tokens", 0) / tokens,
                None if cost is None else cost / (tokens + counts.get("output_tokens", 0)),
            )

    def _lines(self, call: MeteredCall, *, has_ended: bool) -> list[tuple[str, Counts]]:
        """The counts of each run of a model. The first is the call's own, and has its fees."""
        if call.cost is Cost.ONE_SEARCH:
            return [(call.model, {"web_searches": 1})]
        first, *others = call.format.steps(call.report)
        counts = _counts_of(first)
        if has_ended and not (others or counts.get("input_tokens")):
            call.is_up_to_date = False  # What it has reported cannot be read.
        if has_ended and call.is_up_to_date:
            self._remember(call, counts)
        elif has_ended and call.cost is Cost.TOKENS and not others:
            counts = self._estimated(call, counts)
        named = [(step.model[: usage.MAX_MODEL_NAME] or call.model, step) for step in others]
        lines = [(call.model, counts | call.report.fees)]
        for model, step in named:
            lines.append((call.model if model == call.report.model else model, _counts_of(step)))
        return lines

    def _add_line(self, bill: Bill, call: MeteredCall, model: str, counts: Counts) -> None:
        rates = self._rates(call, model)
        tokens = (counts.get(f"{kind}_tokens", 0) for kind in ("input", "output", "cache_read"))
        line = Usage(*tokens)
        try:
            usd = rates.usd(counts) if rates else None
        except ValueError:  # The details contradict the totals, so only the totals are priced.
            assert rates
            usd = rates.usd(
                {"input_tokens": line.input_tokens, "output_tokens": line.output_tokens}
            )
        line = structs.replace(line, usd=usd)
        bill.by_model[model] = usage.total([bill.by_model.get(model, Usage()), line])
        if rates and rates.is_assumed:
            bill.assumed_prices.append(model)

    def bill(self, call: MeteredCall, *, has_ended: bool) -> Bill:
        """All that the call has used so far."""
        bill = Bill()
        for model, counts in self._lines(call, has_ended=has_ended):
            if any(counts.values()):
                self._add_line(bill, call, model, counts)
        if call.model in self.own_prices or not call.provider.reports_cost:
            return bill
        cost = _reported_cost(call)
        whole, last = usage.total(bill.by_model.values()), self._last_calls.get(call.model)
        is_guess = bill.assumed_prices or whole.usd is None
        if cost is None and is_guess and last and last.usd_per_token is not None:
            cost = whole.tokens * last.usd_per_token
        if cost is None and (has_ended or not is_guess):
            return bill
        # The provider's own figure is final. Until it comes, a guess could trip a limit in vain.
        lines = {model: structs.replace(line, usd=0) for model, line in bill.by_model.items()}
        lines[call.model] = structs.replace(lines.get(call.model, Usage()), usd=cost or 0)
        return Bill(lines)

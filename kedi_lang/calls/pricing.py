"""What a generation costs, from the prices that genai-prices ships. Nothing is fetched."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import TypeAlias

from kedi_lang.calls.budget import Budget
from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.usage import Usage
from kedi_lang.system.forks import after_fork

BATCH_SHARE = 0.5
"""Of the usual price, at OpenAI and Anthropic alike."""

Price: TypeAlias = Callable[[Usage], float]

_PROVIDER_IDS = {"openai-chat": "openai", "openai-responses": "openai", "google-cloud": "google", "bedrock": "aws"}
# Half the lowest threshold at which any listed model changes its rates.
_LONGEST_PROMPT_AT_BASE_RATES = 16_000
# Whole numbers add up exactly, and much faster than decimals.
_UNITS_A_DOLLAR: int = 10**30
_sought: dict[str, Future[Price | None]] = {}
_known: dict[str, Price | None] = {}
after_fork(_sought.clear)


async def price_of(model: str) -> Price | None:
    """Calls that ask together go on in the order in which they asked, which decides whom a budget lets out."""
    if model in _known:
        return _known[model]
    if (found := _sought.get(model)) is None:
        found = _sought[model] = Future()
        # Running, so that one call's cancellation does not take the answer from the others.
        found.set_running_or_notify_cancel()
        threading.Thread(target=_settle, args=(found, model), name="kedi-price", daemon=True).start()
    _known[model] = found.result() if found.done() else await asyncio.wrap_future(found)
    return _known[model]


def require_price(model: str, price: Price | None, budgets: Sequence[Budget]) -> None:
    if price is None and any(budget.limits.cost_limit is not None for budget in budgets):
        message = f"the price of {model} is not known, so cost_limit cannot be kept"
        raise SharedCallError(message, hint="Use token_limit or request_limit with this model.")


def at_batch_price(usage: Usage, price: Price | None) -> Usage:
    return usage if price is None else replace(usage, cost=price(usage) * BATCH_SHARE)


def _settle(price: Future[Price | None], model: str) -> None:
    try:
        price.set_result(look_up_price(model))
    except Exception as error:
        price.set_exception(error)


def _free(usage: Usage) -> float:
    return 0.0


def look_up_price(model: str) -> Price | None:
    if model.startswith("local:"):
        return _free
    price = _ListedPrice(model)
    try:
        price(Usage(1, 1))
    except (LookupError, ValueError):
        return None
    return price


class _ListedPrice:
    """Asking genai-prices takes a third of a call's CPU, so short prompts are priced from the rates that it gave."""

    def __init__(self, model: str) -> None:
        provider, _, name = model.partition(":" if ":" in model else "/")
        self._provider, self._name = _PROVIDER_IDS.get(provider, provider) if name else None, name or model
        self._rates: tuple[float, int, int, int, int] | None = None

    def __call__(self, usage: Usage) -> float:
        read, written = max(usage.input_tokens, 0), max(usage.output_tokens, 0)
        cached = max(min(usage.cached_input_tokens, read), 0)
        if read > _LONGEST_PROMPT_AT_BASE_RATES:
            return self._ask(read, written, cached) / _UNITS_A_DOLLAR
        # Some rates change with the date or the time of day.
        minute = time.time() // 60
        if self._rates is None or self._rates[0] != minute:
            fixed, one_read = self._ask(0, 0, 0), self._ask(1, 0, 0)
            self._rates = minute, fixed, one_read - fixed, self._ask(0, 1, 0) - fixed, self._ask(1, 0, 1) - one_read
        _, fixed, for_read, for_written, for_cached = self._rates
        return (fixed + read * for_read + written * for_written + cached * for_cached) / _UNITS_A_DOLLAR

    def _ask(self, read: int, written: int, cached: int) -> int:
        import genai_prices

        usage = genai_prices.Usage(input_tokens=read, output_tokens=written, cache_read_tokens=cached)
        return round(
            genai_prices.calc_price(usage, self._name, provider_id=self._provider).total_price * _UNITS_A_DOLLAR
        )

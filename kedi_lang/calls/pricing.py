"""What a generation costs, from the prices that genai-prices ships. Nothing is fetched."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeAlias

from kedi_lang.calls.usage import Usage

Price: TypeAlias = Callable[[Usage], float]

_PROVIDER_IDS = {"openai-chat": "openai", "openai-responses": "openai", "google-cloud": "google", "bedrock": "aws"}
_known: dict[str, Future[Price | None]] = {}


async def price_of(model: str) -> Price | None:
    """Calls that ask together go on in the order in which they asked, which decides whom a budget lets out."""
    if (found := _known.get(model)) is None:
        found = _known[model] = Future()
        # Running, so that one call's cancellation does not take the answer from the others.
        found.set_running_or_notify_cancel()
        threading.Thread(target=_settle, args=(found, model), name="kedi-price", daemon=True).start()
    return found.result() if found.done() else await asyncio.wrap_future(found)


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
    import genai_prices

    provider, _, name = model.partition(":" if ":" in model else "/")

    def price(usage: Usage) -> float:
        counted = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=min(usage.cached_input_tokens, usage.input_tokens),
        )
        provider_id = _PROVIDER_IDS.get(provider, provider) if name else None
        return float(genai_prices.calc_price(counted, name or model, provider_id=provider_id).total_price)

    try:
        price(Usage(1, 1))
    except (LookupError, ValueError):
        return None
    return price

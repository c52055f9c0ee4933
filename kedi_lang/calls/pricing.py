"""What a generation costs, from the prices that genai-prices ships. Nothing is fetched."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import TypeAlias

from kedi_lang.calls.usage import Usage

Price: TypeAlias = Callable[[Usage], float]

_PROVIDER_IDS = {"openai-chat": "openai", "openai-responses": "openai", "google-cloud": "google", "bedrock": "aws"}
_known: dict[str, Price | None] = {}


async def price_of(model: str) -> Price | None:
    if model not in _known:
        _known[model] = await asyncio.to_thread(look_up_price, model)
    return _known[model]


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

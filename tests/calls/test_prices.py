"""Kedi's short way to a call's cost gives what genai-prices gives."""

from types import SimpleNamespace

import genai_prices
from genai_prices.data_snapshot import get_snapshot

from kedi_lang.calls import pricing
from kedi_lang.calls.pricing import look_up_price
from kedi_lang.model.usage import Usage

USAGES = [Usage(321, 17, 128), Usage(pricing._LONGEST_PROMPT_AT_BASE_RATES, 300_000), Usage(300_000, 9, 1000)]


def listed_cost(provider, model, usage):
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens, output_tokens=usage.output_tokens, cache_read_tokens=usage.cached_input_tokens
    )
    return float(genai_prices.calc_price(counts, model, provider_id=provider).total_price)


def test_every_listed_model_costs_what_the_list_says():
    compared = 0
    for provider in get_snapshot().providers:
        for model in provider.models:
            try:
                expected = [listed_cost(provider.id, model.id, usage) for usage in USAGES]
            except LookupError:
                continue
            assert list(map(look_up_price(f"{provider.id}:{model.id}"), USAGES)) == expected, model.id
            compared += 1
    assert compared > 500


def test_rates_are_asked_for_again_each_minute(monkeypatch):
    now, asked, ask = [600.0], [], genai_prices.calc_price
    monkeypatch.setattr(pricing, "time", SimpleNamespace(time=lambda: now[0]))
    price = look_up_price("openai-chat:gpt-4o-mini")
    monkeypatch.setattr(genai_prices, "calc_price", lambda *given, **named: asked.append(1) or ask(*given, **named))
    now[0] = 659.0
    assert price(Usage(50, 5)) > 0 and not asked
    now[0] = 660.0
    assert price(Usage(50, 5)) > 0 and asked


def test_a_count_that_a_server_gives_as_negative_costs_nothing():
    price = look_up_price("openai-chat:gpt-4o-mini")
    assert price(Usage(-1, 10, -5)) == price(Usage(0, 10)) > 0

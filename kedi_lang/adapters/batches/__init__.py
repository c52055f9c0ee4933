"""The batch APIs of OpenAI and Anthropic, through their SDKs."""

from __future__ import annotations

from kedi_lang.adapters.batches.base import BatchApi, Route


def batch_api(route: Route) -> BatchApi:
    """Imports the provider's SDK, so it belongs on a worker thread."""
    if route.is_anthropic:
        from kedi_lang.adapters.batches.anthropic import AnthropicBatches

        return AnthropicBatches(route)
    from kedi_lang.adapters.batches.openai import OpenAIBatches

    return OpenAIBatches(route)

"""Builds Pydantic AI models from their names, and says what is missing when it cannot."""

from __future__ import annotations

import re
from typing import Any

from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import infer_provider_class

from kedi_lang.adapters import http_errors
from kedi_lang.model.call_errors import MissingExtraError, SharedCallError
from kedi_lang.model.question import ChatEndpoint
from kedi_lang.model.suggest import did_you_mean

_EXTRAS = ("anthropic", "bedrock", "cohere", "google", "groq", "huggingface", "mistral", "openrouter", "xai")
_PROVIDERS = ("openai", "openai-chat", "local", "ollama", *_EXTRAS)
_VARIABLE = re.compile(r"`([A-Z][A-Z0-9_]+)`")
_NAMING_HINT = "Write provider:name, as in openai:gpt-4o-mini, or local:NAME for the embedded model."


def model_id(name: str) -> str:
    """`vendor/name` as Pydantic AI writes it."""
    vendor, slash, rest = name.partition("/")
    return f"{vendor}:{rest}" if slash and ":" not in vendor and vendor != "gateway" else name


def build_model(name: str) -> Model:
    """Imports the provider's SDK, so it belongs on a worker thread."""
    provider, colon, _ = name.partition(":")
    if not colon:
        # This also keeps out Pydantic AI's "test" model, which makes answers up.
        raise SharedCallError(f"the model {name} names no provider", hint=_NAMING_HINT)
    try:
        model = infer_model(name)
    except ImportError as error:
        if extra := next((extra for extra in _EXTRAS if extra in provider), None):
            raise MissingExtraError(f"the {provider} provider", extra) from None
        raise SharedCallError(
            f"the {provider} provider needs a package that is not installed", hint=str(error)
        ) from None
    except (UserError, ValueError) as error:
        variable = _VARIABLE.search(str(error))
        if variable and variable[1].endswith(("KEY", "TOKEN")):
            raise http_errors.missing_key(name, variable[1]) from None
        is_unknown = str(error).startswith("Unknown ") and provider not in _PROVIDERS
        if is_unknown and (near := did_you_mean(provider, _PROVIDERS)):
            raise SharedCallError(f"there is no provider named {provider}", hint=f"{near} {_NAMING_HINT}") from None
        raise SharedCallError(str(error), hint=_NAMING_HINT if not variable else f"Set {variable[1]}.") from None
    return _without_retries(model)


def endpoint_model(endpoint: ChatEndpoint) -> Model:
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=endpoint.base_url, api_key=endpoint.api_key)
    return _without_retries(OpenAIChatModel(endpoint.model, provider=provider))


def key_variables(name: str) -> tuple[str, ...]:
    try:
        return infer_provider_class(name.partition(":")[0]).credential_env_vars
    except (ImportError, ValueError):
        return ()


def client_retries(model: Model) -> int:
    client: Any = getattr(model, "client", None)
    retries = getattr(client, "max_retries", 0)
    return retries if isinstance(retries, int) else 0


def _without_retries(model: Model) -> Model:
    if client_retries(model):
        model.client.max_retries = 0  # type: ignore[attr-defined]
    return model

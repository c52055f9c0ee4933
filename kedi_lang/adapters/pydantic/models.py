"""Builds Pydantic AI models from their names, and says what is missing when it cannot."""

from __future__ import annotations

import inspect
import os
import re
from functools import partial
from typing import Any, NamedTuple

import httpx2
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, get_user_agent, infer_model
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class

from kedi_lang.adapters import http_errors
from kedi_lang.adapters.clients import key_in
from kedi_lang.adapters.pydantic.lean import LeanRoute
from kedi_lang.adapters.wire import network
from kedi_lang.adapters.wire.transport import TIMEOUT, Wire
from kedi_lang.model.call_errors import MissingExtraError, SharedCallError
from kedi_lang.model.question import ChatEndpoint
from kedi_lang.model.suggest import did_you_mean

_EXTRAS = ("anthropic", "bedrock", "cohere", "google", "groq", "huggingface", "mistral", "openrouter", "xai")
_PROVIDERS = ("openai", "openai-chat", "local", "ollama", *_EXTRAS)
_VARIABLE = re.compile(r"`([A-Z][A-Z0-9_]+)`")
_BOTOCORE_ATTEMPTS = 5
_NAMING_HINT = "Write provider:name, as in openai:gpt-4o-mini, or local:NAME for the embedded model."


class Built(NamedTuple):
    model: Model
    wire: Wire | None
    """`None` where the provider's SDK takes no transport of Kedi's."""
    lean: LeanRoute | None = None


def model_id(name: str) -> str:
    """`vendor/name` as Pydantic AI writes it."""
    vendor, slash, rest = name.partition("/")
    return f"{vendor}:{rest}" if slash and ":" not in vendor and vendor != "gateway" else name


def build_model(name: str) -> Built:
    """Imports the provider's SDK, so it belongs on a worker thread."""
    provider, colon, _ = name.partition(":")
    if not colon:
        # This also keeps out Pydantic AI's "test" model, which makes answers up.
        raise SharedCallError(f"the model {name} names no provider", hint=_NAMING_HINT)
    wires: list[Wire] = []
    try:
        model = infer_model(name, partial(_provider, name, wires))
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
    except httpx2.InvalidURL:
        raise http_errors.no_url(name) from None
    wire = next(iter(wires), None)
    lean = LeanRoute(model, wire, name) if wire is not None and LeanRoute.covers(model) else None
    return Built(_without_retries(model), wire, lean)


def _provider(model: str, wires: list[Wire], name: str) -> Any:
    if name == "bedrock":
        return _bedrock()
    if name.startswith("gateway/"):
        return infer_provider(name)
    kind: Any = infer_provider_class(name)
    takes, options = inspect.signature(kind).parameters, dict[str, Any]()
    variable = next(filter(os.environ.get, key_variables(model)), None)
    if variable and "api_key" in takes and key_in(variable) != os.environ[variable]:
        options["api_key"] = key_in(variable)
    speaks_openai = any(base.__module__.endswith("._openai_compatible") for base in kind.__mro__)
    if not ((speaks_openai or name in ("anthropic", "google")) and {"api_key", "http_client"} <= takes.keys()):
        return kind(**options)
    wires.append(wire := Wire(model, variable or next(iter(key_variables(model)), None)))
    prefix = "GOOGLE_GEMINI" if name == "google" else http_errors.variable_prefix(model)
    if base_url := os.environ.get(f"{prefix}_BASE_URL"):
        # Before the SDK sees it, which makes a host of almost anything.
        root = wire.root_of(base_url)
        options |= {"base_url": root} if name == "google" else {}
    provider = kind(**options, http_client=_client(wire))
    if name != "google":
        provider.client.base_url = wire.root_of(provider.client.base_url)
    return provider


def _client(wire: Wire) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(transport=wire, timeout=TIMEOUT, headers={"User-Agent": get_user_agent()})


def _bedrock() -> Provider[Any]:
    """Pydantic AI's client, built again with what botocore takes only at the start."""
    import boto3  # type: ignore[import-untyped]
    from botocore.config import Config  # type: ignore[import-untyped]
    from pydantic_ai.providers.bedrock import BedrockProvider

    usual = BedrockProvider().client.meta
    proxy = network.proxy_for(usual.endpoint_url)
    config = Config(
        retries={"total_max_attempts": 1},
        proxies=dict.fromkeys(("http", "https"), proxy) if proxy else {},
        read_timeout=usual.config.read_timeout,
        connect_timeout=usual.config.connect_timeout,
    )
    bundle = os.environ.get("AWS_CA_BUNDLE") or next(reversed(network.bundles().values()), None)
    return BedrockProvider(bedrock_client=boto3.Session().client("bedrock-runtime", config=config, verify=bundle))


def endpoint_model(endpoint: ChatEndpoint) -> Built:
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    wire = Wire(endpoint.model, None, is_in_process=True)
    provider = OpenAIProvider(base_url=endpoint.base_url, api_key=endpoint.api_key, http_client=_client(wire))
    return Built(_without_retries(OpenAIChatModel(endpoint.model, provider=provider)), wire)


def key_variables(name: str) -> tuple[str, ...]:
    if name.startswith("azure"):
        return ("AZURE_OPENAI_API_KEY",)
    try:
        known = infer_provider_class(name.partition(":")[0]).credential_env_vars
        return known or (http_errors.usual_key_variable(name),)
    except (ImportError, ValueError):
        return ()


def client_retries(model: Model) -> int:
    client: Any = getattr(model, "client", None)
    if botocore := getattr(getattr(client, "meta", None), "config", None):
        return int(botocore.retries.get("total_max_attempts", _BOTOCORE_ATTEMPTS)) - 1
    retries = getattr(client, "max_retries", 0)
    return retries if isinstance(retries, int) else 0


def _without_retries(model: Model) -> Model:
    if client_retries(model):
        model.client.max_retries = 0  # type: ignore[attr-defined]
    return model

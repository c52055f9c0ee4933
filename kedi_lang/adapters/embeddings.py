"""Asks a hosted model for the vectors of some texts, once."""

from __future__ import annotations

from collections.abc import Sequence

import openai
from pydantic_ai import exceptions
from pydantic_ai.embeddings import EmbeddingModel, infer_embedding_model

from kedi_lang.adapters import http_errors
from kedi_lang.adapters.pydantic.models import build_model, key_variables
from kedi_lang.model.call_errors import SharedCallError
from kedi_lang.model.secrets import remember_environment_secrets
from kedi_lang.model.usage import Usage


class HostedEmbedder:
    def __init__(self, name: str) -> None:
        """Imports the provider's SDK, so it belongs on a worker thread."""
        remember_environment_secrets()
        self._name, (self._chat_model, self._wire, _) = name, build_model(name)
        client = getattr(self._chat_model, "client", None)
        # Pydantic AI's class for OpenAI's API cannot be imported without tiktoken.
        self._asked = client if isinstance(client, openai.AsyncOpenAI) else self._of_another_api()

    async def embed(self, texts: list[str]) -> tuple[Sequence[Sequence[float]], Usage]:
        try:
            if isinstance(self._asked, EmbeddingModel):
                result = await self._asked.embed(texts, input_type="document")
                return result.embeddings, Usage(result.usage.input_tokens)
            reply = await self._asked.embeddings.create(input=texts, model=self._chat_model.model_name)
            in_order = sorted(reply.data, key=lambda item: item.index or 0)
            return [item.embedding for item in in_order], Usage(getattr(reply.usage, "prompt_tokens", 0) or 0)
        except Exception as error:
            raise http_errors.raised_within(error) or self._translated(error) from None

    async def aclose(self) -> None:
        # Leaving a model's context closes the HTTP client that its provider made.
        async with self._chat_model:
            if self._wire is not None:
                await self._wire.aclose()

    def _of_another_api(self) -> EmbeddingModel:
        provider = self._chat_model.provider
        assert provider is not None
        try:
            return infer_embedding_model(self._name, provider_factory=lambda _: provider)
        except exceptions.UserError:
            hint = "Name a provider that has them, as in openai:text-embedding-3-small, or a model on the hub."
            raise SharedCallError(f"the provider of {self._name} gives no vectors", hint=hint) from None

    def _translated(self, error: Exception) -> Exception:
        name = self._name
        if isinstance(error, exceptions.ModelHTTPError):
            variable = next(iter(key_variables(name)), None)
            return http_errors.refused(error.status_code, error.body, error.headers, name, variable)
        if isinstance(error, ValueError | TypeError | AttributeError | exceptions.UnexpectedModelBehavior):
            return http_errors.malformed(name, error)
        return http_errors.lost_connection(error, name, self._chat_model.base_url or name)

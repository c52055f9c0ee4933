"""Builds the adapters of one session as they are needed, and closes them with it."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

from kedi_lang.adapters.base import Adapter, Channel
from kedi_lang.adapters.custom import CustomAdapter
from kedi_lang.model.call_errors import MissingExtraError, SharedCallError, UnreadableMediaError
from kedi_lang.model.question import Answer, Backend, Question
from kedi_lang.model.secrets import remember_environment_secrets


class _Home(NamedTuple):
    module: str
    name: str
    extra: str | None = None


_HOMES = {
    "pydantic": _Home("pydantic", "PydanticAdapter"),
    "direct": _Home("direct", "DirectAdapter"),
    "langchain": _Home("langchain", "LangChainAdapter", "langchain"),
    "dspy": _Home("dspy", "DSPyAdapter", "dspy"),
    "claude": _Home("claude", "ClaudeAdapter", "claude"),
    "codex": _Home("codex", "CodexAdapter", "codex"),
    "acp": _Home("acp", "ACPAdapter", "acp"),
    "a2a": _Home("a2a", "A2AAdapter", "a2a"),
}
_LOCAL = Backend("local")
_IN_PROCESS = ("pydantic", "direct")


def adapter_class(name: str) -> Any:
    """Imports the backend's SDK."""
    home = _HOMES[name] if name != _LOCAL.name else _Home("local", "LocalAdapter")
    try:
        return getattr(import_module(f"{__package__}.{home.module}"), home.name)
    except ModuleNotFoundError:
        if home.extra is None:
            raise
        raise MissingExtraError(f"the {name} backend", home.extra) from None


def exported_adapter(class_name: str) -> Any:
    for name, home in _HOMES.items():
        if home.name == class_name:
            return adapter_class(name)
    raise AttributeError(f"there is no adapter named {class_name}")


class AdapterPool:
    def __init__(self) -> None:
        self._built: list[tuple[Backend, asyncio.Future[Adapter]]] = []
        self._latest: tuple[Backend, Adapter] | None = None
        self._uses_endpoints = False

    async def adapter_for(self, question: Question) -> Adapter:
        backend = question.backend
        if backend.is_harness or not question.model_name.startswith("local:") or not _is_built_in(backend):
            if self._latest is None or self._latest[0] is not backend:
                self._latest = backend, await self._adapter(backend)
            return self._latest[1]
        local = await self._adapter(_LOCAL)
        if any(one.native for one in question.every_attachment()):
            # The endpoint takes only text.
            return _Named(local, question.model_name)
        if backend.name in _IN_PROCESS and not (question.tools or question.mcp_servers):
            return _Named(local, question.model_name)
        self._uses_endpoints = True
        return _ThroughEndpoint(await self._adapter(backend), self)

    async def aclose(self) -> None:
        built, self._built, self._latest = self._built, [], None
        adapters = await asyncio.gather(*(adapter for _, adapter in built), return_exceptions=True)
        await asyncio.gather(*(one.aclose() for one in adapters if isinstance(one, Adapter)), return_exceptions=True)
        if self._uses_endpoints:
            await _local().release_endpoints(self)

    async def _adapter(self, backend: Backend) -> Adapter:
        for entry in self._built:
            if entry[0] is backend or entry[0] == backend:
                break
        else:
            # On a thread, because importing an SDK takes seconds that the other calls should not wait.
            self._built.append(entry := (backend, asyncio.ensure_future(asyncio.to_thread(_build, backend))))
        try:
            return entry[1].result() if entry[1].done() else await asyncio.shield(entry[1])
        except Exception:
            # The user may install the package and try again.
            self._built = [other for other in self._built if other is not entry]
            raise


def _is_built_in(backend: Backend) -> bool:
    return backend.instance is None or isinstance(backend.instance, Adapter)


def _build(backend: Backend) -> Adapter:
    remember_environment_secrets()
    if isinstance(backend.instance, Adapter):
        return backend.instance.for_session()
    if backend.instance is not None:
        return CustomAdapter(backend.instance)
    kind = adapter_class(backend.name)
    try:
        adapter: Adapter = kind(**backend.connection)
    except (TypeError, ValueError) as error:
        hint = getattr(error, "hint", None) or "Check the options given with the backend."
        raise SharedCallError(f"the {backend.name} backend: {getattr(error, 'message', error)}", hint=hint) from None
    return adapter


def _local() -> ModuleType:
    return import_module(f"{__package__}.local")


class _Named(Adapter):
    """The embedded model, told which model an adapter instance stands for."""

    def __init__(self, local: Adapter, model: str) -> None:
        self._local, self._model = local, model

    async def generate(self, question: Question, channel: Channel) -> Answer:
        question = replace(question, model=self._model)
        if question.every_attachment():
            from kedi_lang.adapters.local.attached import answer_with_attachments

            return await answer_with_attachments(self._local, question, channel)
        return await self._local.generate(question, channel)


class _ThroughEndpoint(Adapter):
    """A framework that reaches the embedded model as it would any OpenAI-compatible server."""

    def __init__(self, framework: Adapter, owner: object) -> None:
        self._framework, self._owner = framework, owner

    async def generate(self, question: Question, channel: Channel) -> Answer:
        if media := next((one for one in question.every_attachment() if one.native), None):
            hint = "On the embedded route, a tool can give only text. Return a path, and attach it in a later call."
            raise UnreadableMediaError(question.model_name, media.id, media.media_type, hint=hint)
        endpoint = await _local().endpoint(question.model_name, channel, self._owner)
        return await self._framework.generate(replace(question, endpoint=endpoint), channel)

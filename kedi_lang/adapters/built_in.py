"""What a built-in adapter offers when a user holds it as an object: its facts, and calls outside any program."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar

from kedi_lang.adapters.base import Adapter
from kedi_lang.adapters.hookable import Hookable
from kedi_lang.model.backends import BACKENDS, CAPABILITY_NAMES, BackendKind
from kedi_lang.model.question import Answer, Backend, CallKind, Question

_chains: list[Callable[[Question], Answer]] = []


def ask_through(chain: Callable[[Question], Answer]) -> None:
    """The handlers stand above the adapters, so the API hands them down for `invoke` and `produce`."""
    _chains.append(chain)


class AdapterCapabilities:
    """`AdapterCapabilities(supports_structured_output=True, ...)`. What is not given is not supported."""

    def __init__(self, *, settings: Iterable[str] = frozenset(), **supports: bool | None) -> None:
        known = {f"supports_{name}" for name in CAPABILITY_NAMES}
        if unknown := sorted(supports.keys() - known):
            raise TypeError(f"there is no capability {unknown[0]}")
        self.settings = frozenset(settings)
        vars(self).update(dict.fromkeys(known, False) | supports)

    def __getattr__(self, name: str) -> bool | None:
        raise AttributeError(name)


class BuiltInAdapter(Adapter, Hookable):
    shortname: ClassVar[str]
    kind: ClassVar[BackendKind]
    capabilities: ClassVar[AdapterCapabilities]
    model: Any = None

    def __init_subclass__(cls, shortname: str | None = None) -> None:
        if shortname is not None:
            facts = BACKENDS[shortname]
            flags = {f"supports_{name}": True for name in facts.capabilities}
            cls.shortname, cls.kind = shortname, facts.kind
            cls.capabilities = AdapterCapabilities(settings=facts.settings, **flags)

    def default_model(self) -> Any:
        return self.model

    def invoke_sync(self, *, prompt: str, instructions: str | None = None) -> str:
        return self._once(Question(CallKind.RAW, (prompt,), instructions=instructions, backend=self._backend())).text

    def produce_sync(
        self,
        *,
        template: str,
        output_schema: Mapping[str, Any] | None = None,
        output_type: Any = None,
        instructions: str | None = None,
    ) -> Any:
        """A mapping with each name of `output_schema`, or a value of `output_type`."""
        from kedi_lang.model.schema import WHOLE, OutputSchema, WholeSchema

        output = WholeSchema(output_type) if output_schema is None else OutputSchema(output_schema)
        values = self._once(
            Question(CallKind.QUESTION, (template,), output, self._backend(), instructions=instructions)
        ).values
        return values[WHOLE] if output_schema is None else values

    async def invoke(self, **keywords: Any) -> str:
        return await asyncio.to_thread(self.invoke_sync, **keywords)

    async def produce(self, **keywords: Any) -> Any:
        return await asyncio.to_thread(self.produce_sync, **keywords)

    def _backend(self) -> Backend:
        return Backend(self.shortname, instance=self)

    def _once(self, question: Question) -> Answer:
        return _chains[-1](question)

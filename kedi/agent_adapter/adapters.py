"""The built-in adapters. Each imports its SDK when it is first named."""

from typing import TYPE_CHECKING, Any

from kedi_lang.api.adapters import exported_adapter

if TYPE_CHECKING:
    from kedi_lang.adapters.a2a import A2AAdapter as A2AAdapter
    from kedi_lang.adapters.acp import ACPAdapter as ACPAdapter
    from kedi_lang.adapters.claude import ClaudeAdapter as ClaudeAdapter
    from kedi_lang.adapters.codex import CodexAdapter as CodexAdapter
    from kedi_lang.adapters.direct import DirectAdapter as DirectAdapter
    from kedi_lang.adapters.dspy import DSPyAdapter as DSPyAdapter
    from kedi_lang.adapters.langchain import LangChainAdapter as LangChainAdapter
    from kedi_lang.adapters.pydantic import PydanticAdapter as PydanticAdapter


def __getattr__(name: str) -> Any:
    return exported_adapter(name)

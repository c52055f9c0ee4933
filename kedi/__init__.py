"""Kedi: a sentence with typed holes is a model call. In a notebook, `%load_ext kedi` adds `%%kedi`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from kedi import errors
from kedi_kernel import plain_shell as _plain_shell  # noqa: F401 - so that a cell's rerun is no new pass
from kedi_lang.agents.approvals import ApprovalDecision, ApprovalPolicy, ApprovalRequest
from kedi_lang.agents.history import ConversationState
from kedi_lang.agents.skills import SkillsSettings
from kedi_lang.agents.subagents import SubagentUsageLimits
from kedi_lang.agents.tools import tool
from kedi_lang.api import shutdown as _shutdown  # noqa: F401 - registers its exit handler before the user's
from kedi_lang.api.configuration import approval, configure, context, on, parallel, reset_config, session
from kedi_lang.calls.budget import RunBudget, RunBudgetExceeded
from kedi_lang.model.cited import Cited
from kedi_lang.model.errors import KediPromiseLeak, LoopIterationLimitError
from kedi_lang.model.mcp_spec import McpServerSpec
from kedi_lang.runtime import latest
from kedi_lang.runtime.promise import KediPromise, force
from kedi_lang.runtime.types.metadata import Constraints
from kedi_lang.saving.errors import SessionDumpError, SessionLoadError, SessionPersistenceError
from kedi_lang.tables.errors import BatchError
from kedi_lang.version import __version__

if TYPE_CHECKING:
    from kedi_kernel.stale import stale
    from kedi_lang.agents.capabilities import Capability
    from kedi_lang.api.caches import CacheInfo, cache_info, clear_cache
    from kedi_lang.api.explaining import explain
    from kedi_lang.api.functions import bind, query
    from kedi_lang.api.functions import kedi_type as type
    from kedi_lang.api.sessions import InteractiveSession, dump_session, interactive, load_session, usage
    from kedi_lang.api.whole_tables import dedupe, join, reduce, top
    from kedi_lang.artifacts.streams import ArtifactStream
    from kedi_lang.calls.shortening.contexts import HistoryConditionContext, HistoryProcessorContext
    from kedi_lang.documents.chunking import Chunk, chunks
    from kedi_lang.documents.paging import Page, pages
    from kedi_lang.model.artifact_policy import ArtifactPolicy
    from kedi_lang.model.codemode_settings import CodeModeSettings
    from kedi_lang.model.hook_events import PreToolUseDecision, UserPromptSubmitDecision
    from kedi_lang.observing.agent_events import AgentEvent, AgentMessageEvent, AgentRunStateEvent, AsyncAgentEventQueue
    from kedi_lang.observing.instrumentor import KediInstrumentor
    from kedi_lang.observing.progress import observe_agent_events
    from kedi_lang.quality.comparing import compare
    from kedi_lang.quality.reviewing import review
    from kedi_lang.runtime.evidence import capture_decisions, decision_info

__all__ = [
    "AgentEvent",
    "AgentMessageEvent",
    "AgentRunStateEvent",
    "ApprovalDecision",
    "ApprovalPolicy",
    "ApprovalRequest",
    "ArtifactPolicy",
    "ArtifactStream",
    "AsyncAgentEventQueue",
    "BatchError",
    "CacheInfo",
    "Capability",
    "Chunk",
    "Cited",
    "CodeModeSettings",
    "Constraints",
    "ConversationState",
    "HistoryConditionContext",
    "HistoryProcessorContext",
    "InteractiveSession",
    "KediInstrumentor",
    "KediPromise",
    "KediPromiseLeak",
    "LoopIterationLimitError",
    "McpServerSpec",
    "Page",
    "PreToolUseDecision",
    "RunBudget",
    "RunBudgetExceeded",
    "SessionDumpError",
    "SessionLoadError",
    "SessionPersistenceError",
    "SkillsSettings",
    "SubagentUsageLimits",
    "UserPromptSubmitDecision",
    "__version__",
    "approval",
    "bind",
    "cache_info",
    "capture_decisions",
    "chunks",
    "clear_cache",
    "compare",
    "configure",
    "context",
    "decision_info",
    "dedupe",
    "dump_session",
    "errors",
    "explain",
    "force",
    "interactive",
    "join",
    "load_session",
    "observe_agent_events",
    "on",
    "pages",
    "parallel",
    "query",
    "reduce",
    "reset_config",
    "review",
    "session",
    "stale",
    "tool",
    "top",
    "type",
    "usage",
]

# These bring the parser and the interpreter, so they are imported at their first use.
_HOMES = {
    **dict.fromkeys(("CacheInfo", "cache_info", "clear_cache"), "api.caches"),
    **dict.fromkeys(("bind", "query", "type"), "api.functions"),
    **dict.fromkeys(("InteractiveSession", "dump_session", "interactive", "load_session", "usage"), "api.sessions"),
    **dict.fromkeys(("Chunk", "chunks"), "documents.chunking"),
    **dict.fromkeys(("Page", "pages"), "documents.paging"),
    "ArtifactPolicy": "model.artifact_policy",
    "ArtifactStream": "artifacts.streams",
    "CodeModeSettings": "model.codemode_settings",
    **dict.fromkeys(("PreToolUseDecision", "UserPromptSubmitDecision"), "model.hook_events"),
    **dict.fromkeys(("AgentEvent", "AgentMessageEvent", "AgentRunStateEvent"), "observing.agent_events"),
    **dict.fromkeys(("HistoryConditionContext", "HistoryProcessorContext"), "calls.shortening.contexts"),
    "AsyncAgentEventQueue": "observing.agent_events",
    "KediInstrumentor": "observing.instrumentor",
    "observe_agent_events": "observing.progress",
    **dict.fromkeys(("capture_decisions", "decision_info"), "runtime.evidence"),
    "Capability": "agents.capabilities",
    "explain": "api.explaining",
    "compare": "quality.comparing",
    "review": "quality.reviewing",
    **dict.fromkeys(("dedupe", "join", "reduce", "top"), "api.whole_tables"),
}
_UPSTREAM_ONLY = (
    "codex_responses_model",
    "forms",
)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"kedi_lang.{_HOMES[name]}"), "kedi_type" if name == "type" else name)
    if name == "stale":
        return import_module("kedi_kernel.stale").stale
    if name in ("last_map", "last_eval"):
        return getattr(latest, name)
    if name in ("agent_adapter", "agent_profile", "decisions", "hooks", "lang", "media"):
        return import_module(f"kedi.{name}")
    if name in _UPSTREAM_ONLY:
        raise AttributeError(f"kedi.{name} is an upstream feature that is not supported")
    raise AttributeError(f"module 'kedi' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, "last_map", "last_eval"})


def load_ipython_extension(shell: Any) -> None:
    from kedi_kernel.extension import load

    load(shell)


def unload_ipython_extension(shell: Any) -> None:
    from kedi_kernel.extension import unload

    unload(shell)

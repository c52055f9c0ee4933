"""What a hook is told, and what it may answer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeAlias, get_args

if TYPE_CHECKING:
    from kedi_lang.model.media import Media

ToolOrigin: TypeAlias = Literal["kedi", "mcp", "adapter_native", "provider_builtin"]
Action: TypeAlias = Literal["continue", "edit", "deny"]


@dataclass(frozen=True, kw_only=True)
class HookEvent:
    """What every event says about the model call that it belongs to."""

    event: ClassVar[str]
    """The event's name, such as `pre_tool_use`."""
    run_id: str
    """The same in all the events of one model call."""
    sequence: int
    """Counts the events of that call, from 1."""
    adapter_shortname: str
    parent_run_id: str | None = None
    """The call whose tool or subagent this one is made for."""
    agent_name: str | None = None
    """The subagent that makes the call, if one does."""
    profile_name: str | None = None
    """The profile that was applied last."""
    is_replay: bool = False
    """Nothing will run: Kedi is checking that the hook still decides as it did for a kept answer."""


@dataclass(frozen=True, kw_only=True)
class UserPromptSubmitEvent(HookEvent):
    """A prompt is about to be sent, or looked up among the kept answers."""

    event: ClassVar[str] = "user_prompt_submit"
    content: str
    """The prompt with its values filled in, and each capture written as `[name]`."""
    media: tuple[Media, ...]
    """The pictures, recordings and files that go with it."""
    attachments: Mapping[str, str]
    """The texts that `<<name>>` sends beside it, by name."""


@dataclass(frozen=True, kw_only=True)
class ToolEvent(HookEvent):
    """What every event about a tool call says."""

    tool_call_id: str
    tool_name: str
    native_tool_name: str
    """The name that the model used, where that is an alias."""
    description: str
    arguments: Mapping[str, Any]
    """A read-only copy, as plain JSON values."""
    metadata: Mapping[str, Any]
    """Has `risk`, and `capability` for a tool that belongs to one."""
    origin: ToolOrigin


@dataclass(frozen=True, kw_only=True)
class PreToolUseEvent(ToolEvent):
    """A tool's arguments have been checked, and its approval comes next."""

    event: ClassVar[str] = "pre_tool_use"


@dataclass(frozen=True, kw_only=True)
class PostToolUseEvent(ToolEvent):
    """A tool's body has returned."""

    event: ClassVar[str] = "post_tool_use"
    result: Any


@dataclass(frozen=True, kw_only=True)
class PostToolUseFailureEvent(ToolEvent):
    """A tool's body has raised, and has no retry left."""

    event: ClassVar[str] = "post_tool_use_failure"
    error_type: str
    error_message: str
    duration_seconds: float
    interrupted: bool


@dataclass(frozen=True, kw_only=True)
class FinishedToolCall:
    """A tool call whose body has done its work, but whose result did not reach the model."""

    tool_call_id: str
    attempt: int
    """The run of the body that returned, from 1."""
    failure_stage: Literal["storage", "post_hook", "delivery"]
    output: Any
    output_available: bool = True
    execution_state: str = "completed"
    result_state: str = "failed"


@dataclass(frozen=True, kw_only=True)
class PostToolResultFailureEvent(ToolEvent):
    """A tool's body has returned, and something after it has failed. The body is not run again."""

    event: ClassVar[str] = "post_tool_result_failure"
    tool_call: FinishedToolCall


@dataclass(frozen=True)
class Decision:
    action: Action
    reason: str | None = None

    def __post_init__(self) -> None:
        # A misspelt denial must not let the call through.
        if self.action not in get_args(Action):
            raise ValueError(f"a decision cannot be {self.action!r:.80}; make it with continue_(), edit() or deny()")

    @classmethod
    def continue_(cls) -> Self:
        """Go on unchanged, as when the hook returns `None`."""
        return cls("continue")

    @classmethod
    def deny(cls, reason: str) -> Self:
        """Stop here. No later hook is asked."""
        return cls("deny", str(reason))


@dataclass(frozen=True)
class UserPromptSubmitDecision(Decision):
    """What a `user_prompt_submit` hook may return. A denied prompt raises `PromptDenied`."""

    content: str | None = None

    @classmethod
    def edit(cls, content: str) -> Self:
        """Send this in place of the whole prompt."""
        if not isinstance(content, str) or not content.strip():
            raise ValueError(f"an edited prompt must be text that is not blank, not {content!r:.80}")
        return cls("edit", content=content)


@dataclass(frozen=True)
class PreToolUseDecision(Decision):
    """What a `pre_tool_use` hook may return. The model is told of a denial."""

    arguments: Mapping[str, Any] | None = None

    @classmethod
    def edit(cls, arguments: Mapping[str, Any]) -> Self:
        """Use these in place of all the arguments. They are validated and approved anew."""
        if not isinstance(arguments, Mapping):
            raise TypeError(f"edited arguments must be a dict, not {arguments!r:.80}")
        return cls("edit", arguments=dict(arguments))

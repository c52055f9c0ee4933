"""What is asked of a model and what comes back, in terms that belong to no backend."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from itertools import chain
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from kedi_lang.model.attachments import Attachment, laid_out, written_out
from kedi_lang.model.backends import BACKENDS, HARNESS, BackendKind
from kedi_lang.model.cited import SOURCES
from kedi_lang.model.lazy import lazy
from kedi_lang.model.usage import NO_USAGE, Usage

if TYPE_CHECKING:
    from kedi_lang.model.call_hooks import CallHooks
    from kedi_lang.model.mcp_spec import McpServerSpec
    from kedi_lang.model.media import Media
    from kedi_lang.model.schema import OutputSchema
    from kedi_lang.model.size_limits import SizeLimits

EMBEDDED_MODEL = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"
CLAIM_FIELD = "holds"

Provenance = Literal["model", "cassette", "store"]
Risk = Literal["read_only", "mutating", "sensitive"]
Approve = Callable[[str, Mapping[str, Any], Risk], Awaitable[Any]]
"""Takes a tool's name, arguments and risk, applies the policy in force and gives an `ApprovalDecision`."""


class CallKind(StrEnum):
    TEMPLATE = "template"
    """Text with `[name]` holes, answered by an object with one field for each."""
    QUESTION = "question"
    """Text without holes, answered by an object: `[x: T] << text`."""
    RAW = "raw"
    CLAIM = "claim"
    """Answered by an object whose one field, `CLAIM_FIELD`, is a boolean."""


@dataclass(frozen=True, slots=True)
class Hole:
    """Where a capture stands in a prompt. Brackets in a substituted value are not holes."""

    name: str


@dataclass(frozen=True)
class Backend:
    name: str = "pydantic"
    connection: Mapping[str, Any] = field(default_factory=dict)
    """The body of `> agent: acp:` or `> agent: a2a:`, or keywords for the adapter's constructor."""
    instance: object | None = None
    """An adapter that the caller built and still owns."""

    @lazy
    def kind(self) -> BackendKind:
        kind: BackendKind = getattr(self.instance, "kind", None) or BACKENDS[self.name].kind
        return kind

    @lazy
    def is_harness(self) -> bool:
        return self.kind == HARNESS


class Server(NamedTuple):
    """What answers a question, as far as that can be told without asking."""

    id: str
    """A digest, so that no address or credential is stored."""
    is_steady: bool
    """Its answers depend on the question alone, but for chance that nobody asked for."""


class Recovery(NamedTuple):
    """What is done when a request fails. None of it changes what is asked, so it is no part of a call's identity."""

    retries: int | None = None
    """Extra attempts at one request. `None` lets the kind of failure decide."""
    backups: tuple[str, ...] = ()
    waits_out_outages: bool = False
    has_left_provider: bool = False
    """It now goes to another provider than its settings were written for."""


USUAL_RECOVERY = Recovery()


class Purpose(NamedTuple):
    """What an answer is for. That decides which kept answers will do, and is no part of a call's identity."""

    needs_confidence: bool = False
    is_vote: bool = False
    """Its answer is kept for good, whatever the temperature."""
    may_be_invalid: bool = False
    """The caller goes on after an invalid reply, which is therefore kept like an answer."""
    rates_captures: bool = False
    """It wants a confidence for each capture."""


_NO_PURPOSE = Purpose()


class ChatEndpoint(Protocol):
    """An OpenAI-compatible Chat Completions server."""

    @property
    def base_url(self) -> str: ...
    @property
    def api_key(self) -> str: ...
    @property
    def model(self) -> str: ...


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as an adapter gets it. Calling `fn` applies approval and retries."""

    name: str
    description: str
    json_schema: Mapping[str, Any]
    fn: Callable[..., Any]
    """Takes the model's JSON arguments as keywords; validates them, applies approval and retries, and blocks.

    It must run on a worker thread. It raises `ToolFailure` for what the model should hear and may correct.
    """
    return_schema: Mapping[str, Any] | None = None
    risk: Risk = "mutating"
    metadata: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_offered(self) -> bool:
        """False while it belongs to a deferred capability that the model has not loaded."""
        return "is_offered" not in self.metadata or bool(self.metadata["is_offered"]())


class ToolMode(Protocol):
    """A handler that changes the tools which the model sees. Its name is the capability that it needs."""

    @property
    def name(self) -> str: ...
    def identity(self) -> Mapping[str, Any]: ...
    def __call__(self, question: Question, context: Any, ask: Any) -> Awaitable[Answer]: ...


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON text, as the model wrote it."""


@dataclass(frozen=True, slots=True)
class Message:
    role: Literal["user", "assistant", "tool"]
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    answers: ToolCall | None = None
    """For a tool message, the call whose result it holds."""
    native: object | None = field(default=None, compare=False, repr=False)
    """What only the adapter that made the message needs back, such as a reasoning signature or a session id."""
    attachments: tuple[Attachment, ...] = ()
    """A user's `text` starts with them, written out but for the native parts. A tool's only names them."""

    @property
    def has_media(self) -> bool:
        return bool(self.attachments) and any(one.native for one in self.attachments)

    @property
    def content(self) -> list[str | Media]:
        """The text, with each native part in its place."""
        if self.role == "tool":
            return [self.text, *(one.native or str(one.text) for one in self.attachments)]
        return laid_out(self.attachments, self.own_text)

    @property
    def own_text(self) -> str:
        """Without the attachments."""
        return self.text if self.role == "tool" else self.text[len(written_out(self.attachments)) :]

    def with_attachments(self, attachments: tuple[Attachment, ...]) -> Message:
        text = self.text if self.role == "tool" else written_out(attachments, self.own_text)
        return replace(self, text=text, attachments=attachments)


@dataclass(frozen=True, slots=True)
class Example:
    """A labelled row, as the question's own template asks it, with the reply that is right for it."""

    parts: tuple[str | Hole, ...]
    reply: str
    """Written as `Answer.text` is."""
    attachments: tuple[Attachment, ...] = ()


@dataclass(frozen=True, eq=False)
class Lesson:
    """All the labelled rows of a `with_examples`, for a model that can learn from more than it can be shown."""

    examples: tuple[Example, ...]
    """In the user's order. The row that is being asked about may be among them."""
    digest: str


@dataclass(frozen=True)
class Question:
    """One call, as a value."""

    kind: CallKind
    parts: tuple[str | Hole, ...]
    output: OutputSchema | None = None
    backend: Backend = Backend()
    model: str | None = None
    """`None` leaves the choice to the adapter instance or the harness; a framework then uses `EMBEDDED_MODEL`."""
    effort: str | None = None
    instructions: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    requires: frozenset[str] = frozenset()
    """Capabilities named by `> requires:`, or needed by a feature that the request does not show."""
    tools: tuple[ToolSpec, ...] = ()
    mcp_servers: tuple[McpServerSpec, ...] = ()
    approve: Approve | None = field(default=None, compare=False, repr=False)
    """Decides on the tools that Kedi does not wrap: a harness's own, and those of MCP servers."""
    endpoint: ChatEndpoint | None = None
    """Where a framework must send the call, whatever `model` and the environment say."""
    history: tuple[Message, ...] | None = None
    """The earlier turns, or `None` when history is off."""
    follow_up: tuple[Message, ...] = ()
    """What came after the prompt within this call: tool turns and corrections."""
    recovery: Recovery = USUAL_RECOVERY
    substituted: tuple[int, ...] = ()
    """The positions in `parts` of the values. The author wrote the rest."""
    examples: tuple[Example, ...] = ()
    """Shown as earlier turns, the most similar one last."""
    lesson: Lesson | None = None
    """Only for the embedded model."""
    wants_confidence: bool = False
    """It changes no reply, so it is no part of the question's identity."""
    purpose: Purpose = _NO_PURPOSE
    attachments: tuple[Attachment, ...] = ()
    """What the references in `parts` stand for."""
    limits: SizeLimits | None = None
    """They change no reply, so they are no part of the question's identity."""
    tool_modes: tuple[ToolMode, ...] = ()
    """Code mode and artifacts. Each works on the tools that the one before has left."""
    hooks: CallHooks | None = field(default=None, compare=False, repr=False)
    received: tuple[str, ...] = ()
    """The messages that a subagent has been sent. `follow_up` has each where it arrived."""

    @lazy
    def model_name(self) -> str:
        """What usage, prices and kept answers call the model."""
        backend = self.backend
        if self.model:
            return self.model
        if backend.instance is None:
            return backend.name if backend.is_harness else EMBEDDED_MODEL
        own = getattr(backend.instance, "default_model", lambda: None)()
        if own is None and hasattr(backend.instance, "generate") and not backend.is_harness:
            return EMBEDDED_MODEL
        # Pydantic AI, LangChain and DSPy each keep a model object's name somewhere else.
        names = (own, *(getattr(own, member, None) for member in ("model_id", "model_name", "model")))
        return next((name for name in names if isinstance(name, str)), backend.name)

    @property
    def changes_things(self) -> bool:
        if self.mcp_servers or self.backend.is_harness:
            return True
        return bool(self.tools) and any(tool.risk != "read_only" for tool in self.tools)

    @lazy
    def text(self) -> str:
        """The author's text, rendered, with each capture as `[name]`."""
        return "".join([part if isinstance(part, str) else f"[{part.name}]" for part in self.parts])

    @property
    def prompt(self) -> str:
        """The user message: what is attached, the text and, for templates and claims, how to answer."""
        return written_out(self.attached, self._request) if self.attachments else self._request

    @property
    def _request(self) -> str:
        if self.kind is CallKind.TEMPLATE:
            holes = ", ".join([f"[{part.name}]" for part in self.parts if isinstance(part, Hole)])
            return f"{self.text}\n\nFill in {holes}: give each field the value that belongs in its place above."
        if self.kind is CallKind.CLAIM:
            return f"{self.text}\n\nDoes the claim above hold? Answer false unless it can be established."
        return self.text

    @lazy
    def asked(self) -> Message:
        return Message("user", self.prompt, attachments=self.attached)

    @property
    def attached(self) -> tuple[Attachment, ...]:
        """Without those that the history holds as they are now. A harness may have compacted its own."""
        if not (self.attachments and self.history) or self.backend.is_harness:
            return self.attachments
        latest = {one.id: one for turn in self.history for one in turn.attachments}
        return tuple(one for one in self.attachments if latest.get(one.id) != one)

    def every_attachment(self) -> tuple[Attachment, ...]:
        """Those of the examples, the history and the tools' results too."""
        if not (self.examples or self.history or self.follow_up):
            return self.attachments
        holders: tuple[Example | Message, ...] = (*self.examples, *(self.history or ()), *self.follow_up)
        return (*self.attachments, *(one for holder in holders for one in holder.attachments))

    def with_each_attachment(self, change: Callable[[Attachment], Attachment]) -> Question:
        def changed(turns: tuple[Message, ...]) -> tuple[Message, ...]:
            return tuple(t.with_attachments(tuple(map(change, t.attachments))) if t.attachments else t for t in turns)

        return replace(
            self,
            attachments=tuple(map(change, self.attachments)),
            examples=tuple(replace(one, attachments=tuple(map(change, one.attachments))) for one in self.examples),
            history=self.history and changed(self.history),
            follow_up=changed(self.follow_up),
        )

    @property
    def messages(self) -> tuple[Message, ...]:
        """The whole conversation so far, without the instructions."""
        return (*self.example_turns, *(self.history or ()), self.asked, *self.follow_up)

    @property
    def example_turns(self) -> tuple[Message, ...]:
        pairs = (
            (Question(self.kind, one.parts, attachments=one.attachments).asked, Message("assistant", one.reply))
            for one in self.examples
        )
        return tuple(chain.from_iterable(pairs)) if self.examples else ()

    @property
    def quotable(self) -> list[str]:
        """The texts that a citation may come from."""
        pasted = [part for at in self.substituted if isinstance(part := self.parts[at], str)]
        return pasted + [text for one in self.attachments if (text := one.text)]

    def values_in(self, reply: str) -> dict[str, Any]:
        """The validated fields of a reply, with each citation found in its text."""
        if self.output is None or not self.output.cites:
            return self.output.decode(reply) if self.output else {}
        from kedi_lang.model.quotes import Sources

        token = SOURCES.set(Sources(self.quotable))
        try:
            return self.output.decode(reply)
        finally:
            SOURCES.reset(token)

    def answered(
        self,
        turns: tuple[Message, ...],
        usage: Usage,
        provenance: Provenance = "model",
        model: str | None = None,
        confidence: float | None = None,
        confidences: Mapping[str, float] | None = None,
    ) -> Answer:
        """Validates the last of `turns`, which are any tool turns and then the reply."""
        text = turns[-1].text
        return Answer(text, usage, (), None, self.values_in(text), turns, provenance, model, confidence, confidences)


@dataclass(frozen=True, slots=True)
class Answer:
    """What comes back. An adapter gives the first four members, and `Question.answered` the whole."""

    text: str
    """For a question with an output schema, a JSON object."""
    usage: Usage = NO_USAGE
    """What it took when it was made."""
    tool_calls: tuple[ToolCall, ...] = ()
    """Tools that the model wants run before it answers."""
    native: object | None = field(default=None, compare=False, repr=False)
    """Comes back to the adapter as `Message.native`."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """The validated fields, by capture name; empty for a raw call."""
    turns: tuple[Message, ...] = ()
    """What history keeps after the prompt: any tool turns, and the accepted reply."""
    provenance: Provenance = "model"
    model: str | None = None
    """The backup that gave it, or `None` for the question's own model."""
    confidence: float | None = None
    """The model's probability for the values. An adapter that can tell gives it if the question wants it."""
    confidences: Mapping[str, float] | None = None
    """The same for each of several captures, if the question's purpose rates them."""

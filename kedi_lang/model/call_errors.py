"""Why a model call failed. The class says what to do about it: try again, give up the call, or stop the run."""

from __future__ import annotations

from kedi_lang.model.errors import KediExecutionError
from kedi_lang.model.usage import Usage


class ModelCallError(KediExecutionError):
    """One call failed for good; other calls may still succeed."""

    is_unavailable = False
    """The model was down or too busy, so a backup may take the request."""


class InvalidReplyError(ModelCallError):
    """The reply does not fit the captures, or the model refused or was cut short."""

    def __init__(self, message: str, *, hint: str | None = None, usage: Usage | None = None) -> None:
        super().__init__(message, hint=hint)
        self.usage = usage or Usage()
        """What the generation used, where an adapter raises this in place of a reply."""


class UnreadableMediaError(ModelCallError):
    """The target is known not to read an attachment. Nothing was sent."""

    def __init__(self, target: str, name: str, what: str, *, hint: str | None = None) -> None:
        super().__init__(f"{target} cannot read {name}, which is {what}", hint=hint)


class TransientCallError(ModelCallError):
    """A rate limit, a server error or a lost connection: the same request may succeed later."""

    is_unavailable = True

    def __init__(
        self, message: str, *, hint: str | None = None, retry_after: float | None = None, overloaded: bool = False
    ) -> None:
        super().__init__(message, hint=hint)
        self.retry_after = retry_after
        self.overloaded = overloaded
        """The provider asked for fewer requests."""


class MendedRequestError(TransientCallError):
    """A part of the request was refused, and the adapter leaves it out from now on. The model itself is well."""

    is_unavailable = False


class UnreachableError(TransientCallError):
    """No connection could be made. If that lasts, every call shares it."""


class SharedCallError(ModelCallError):
    """A failure that every call would share, such as a bad key or an unknown model. It cancels the others."""

    cancels_sent_calls = True
    """False where the calls already sent can still succeed; they are paid for."""

    @staticmethod
    def unavailable(message: str, hint: str | None) -> SharedCallError:
        error = SharedCallError(message, hint=hint)
        error.is_unavailable = True
        return error


class MissingExtraError(SharedCallError, ImportError):
    """A feature needs an extra that is not installed. The hint has the command that installs it."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f"{feature} needs a package that is not installed",
            hint=f'Install it from your clone of kedi-kernel: pip install ".[{extra}]"',
        )
        self.extra = extra


class MissingAdapterCapabilityError(SharedCallError, NotImplementedError):
    """A call needs something that its backend cannot do. Nothing was sent."""

    cancels_sent_calls = False

    def __init__(self, requirement: str, backend: str, *, hint: str | None = None) -> None:
        super().__init__(f"the {backend} backend lacks the capability {requirement}", hint=hint)
        self.requirement = requirement


class PromptDenied(ModelCallError):
    """A `user_prompt_submit` hook refused the prompt. Nothing was sent."""


class HookExecutionError(KediExecutionError):
    """A hook raised, or returned what its event does not take. `original` is what it raised."""

    @property
    def cause_name(self) -> str:
        return type(self).__name__


class ToolFailure(KediExecutionError):
    """A tool call that failed in a way the model is told about and may correct."""

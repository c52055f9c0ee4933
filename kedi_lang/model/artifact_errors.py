"""What goes wrong with artifacts. No message quotes one. A model hears of each `ToolFailure`, and may correct it."""

from __future__ import annotations

from kedi_lang.model.call_errors import ToolFailure
from kedi_lang.model.errors import ConfigurationError, KediExecutionError


class ArtifactPolicyError(ConfigurationError):
    """A key, unit or bound of `> artifacts:` or `artifacts=` is wrong."""


class ArtifactInputError(ToolFailure, ValueError):
    """The arguments of an artifact tool are wrong."""


class ArtifactNotFoundError(ToolFailure):
    """This run or session has no artifact with that reference."""


class ArtifactReleasedError(ToolFailure):
    """The artifact was freed with `release_artifact`."""


class ArtifactExpiredError(ToolFailure):
    """The artifact outlived `ttl` or `idle_ttl`."""


class ArtifactAccessError(ToolFailure):
    """The artifact belongs to another call, and this call's answer is kept."""


class ArtifactCodeError(ToolFailure):
    """The code of `run_artifact_code` failed."""


class ArtifactCodeAccessError(ArtifactCodeError):
    """The code used a reference that was not listed for it."""


class ArtifactCodeBudgetError(ArtifactCodeError):
    """The code passed a limit."""


class ToolOutputTooLargeError(ToolFailure):
    """A tool in `exclude_tools` gave more than can be shown inline."""


class ArtifactQuotaExceededError(KediExecutionError):
    """Storing a result would pass `session_quota` or `max_artifacts`."""


class ArtifactSerializationError(KediExecutionError):
    """A result cannot be written to the file store."""


class ArtifactStreamError(KediExecutionError):
    """An `ArtifactStream` failed, gave a chunk of the wrong type, or was used twice."""

"""Every error that Kedi raises."""

from kedi_lang.adapters.a2a_connection import A2AAmbiguousSendError, A2ATaskError, A2ATaskTimeoutError
from kedi_lang.agents.approvals import ToolApprovalDenied, ToolHookDenied
from kedi_lang.calls.budget import RunBudgetExceeded
from kedi_lang.model.artifact_errors import (
    ArtifactAccessError,
    ArtifactCodeAccessError,
    ArtifactCodeBudgetError,
    ArtifactCodeError,
    ArtifactExpiredError,
    ArtifactInputError,
    ArtifactNotFoundError,
    ArtifactPolicyError,
    ArtifactQuotaExceededError,
    ArtifactReleasedError,
    ArtifactSerializationError,
    ArtifactStreamError,
    ToolOutputTooLargeError,
)
from kedi_lang.model.call_errors import (
    HookExecutionError,
    InvalidReplyError,
    MissingAdapterCapabilityError,
    MissingExtraError,
    ModelCallError,
    PromptDenied,
)
from kedi_lang.model.errors import (
    ConfigurationError,
    KediError,
    KediExecutionError,
    KediKeyExecutionError,
    KediNameError,
    KediParseError,
    KediPromiseLeak,
    KediTypeExecutionError,
    KediValueExecutionError,
    LoopIterationLimitError,
)
from kedi_lang.model.shortening import HistoryProcessingError, HistoryProcessingValidationError
from kedi_lang.model.trace import KediTraceFrame
from kedi_lang.saving.errors import SessionDumpError, SessionLoadError, SessionPersistenceError
from kedi_lang.store.errors import CassetteError, CassetteMissError, StoreError
from kedi_lang.tables.errors import BatchError, RowNotRun

__all__ = [
    "A2AAmbiguousSendError",
    "A2ATaskError",
    "A2ATaskTimeoutError",
    "ArtifactAccessError",
    "ArtifactCodeAccessError",
    "ArtifactCodeBudgetError",
    "ArtifactCodeError",
    "ArtifactExpiredError",
    "ArtifactInputError",
    "ArtifactNotFoundError",
    "ArtifactPolicyError",
    "ArtifactQuotaExceededError",
    "ArtifactReleasedError",
    "ArtifactSerializationError",
    "ArtifactStreamError",
    "BatchError",
    "CassetteError",
    "CassetteMissError",
    "ConfigurationError",
    "HistoryProcessingError",
    "HistoryProcessingValidationError",
    "HookExecutionError",
    "InvalidReplyError",
    "KediError",
    "KediExecutionError",
    "KediKeyExecutionError",
    "KediNameError",
    "KediParseError",
    "KediPromiseLeak",
    "KediTraceFrame",
    "KediTypeExecutionError",
    "KediValueExecutionError",
    "LoopIterationLimitError",
    "MissingAdapterCapabilityError",
    "MissingExtraError",
    "ModelCallError",
    "PromptDenied",
    "RowNotRun",
    "RunBudgetExceeded",
    "SessionDumpError",
    "SessionLoadError",
    "SessionPersistenceError",
    "StoreError",
    "ToolApprovalDenied",
    "ToolHookDenied",
    "ToolOutputTooLargeError",
]

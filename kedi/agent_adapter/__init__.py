"""The built-in adapters, and what an adapter of your own needs."""

from typing import TYPE_CHECKING, Any

from kedi_lang.adapters.a2a_connection import A2AAmbiguousSendError, A2ATaskError, A2ATaskTimeoutError
from kedi_lang.adapters.built_in import AdapterCapabilities
from kedi_lang.agents.approvals import ToolApprovalDenied
from kedi_lang.api.adapters import exported_adapter
from kedi_lang.model.call_errors import MissingAdapterCapabilityError
from kedi_lang.model.question import ToolSpec

if TYPE_CHECKING:
    from kedi.agent_adapter.adapters import *  # noqa: F403

__all__ = [
    "A2AAmbiguousSendError",
    "A2ATaskError",
    "A2ATaskTimeoutError",
    "AdapterCapabilities",
    "MissingAdapterCapabilityError",
    "ToolApprovalDenied",
    "ToolSpec",
]


def __getattr__(name: str) -> Any:
    return exported_adapter(name)

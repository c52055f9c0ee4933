"""Any agent that speaks the Agent Client Protocol on stdio."""

from kedi_lang.adapters.acp.adapter import ACPAdapter

__all__ = ["ACPAdapter"]

"""Descriptions of an agent and of how to reach one."""

from kedi_lang.adapters.a2a_connection import A2AAuthConfig, A2AConnection
from kedi_lang.adapters.custom import AgentProfile

__all__ = ["A2AAuthConfig", "A2AConnection", "AgentProfile"]

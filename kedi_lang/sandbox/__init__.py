"""Runs code that a model wrote, in Monty: a restricted Python with no files, network, environment or processes."""

from kedi_lang.sandbox.limits import CatchableError, CodeError, LimitError, Limits
from kedi_lang.sandbox.running import Outcome, Variables, require_sandbox, run_code, run_code_and_wait

__all__ = [
    "CatchableError",
    "CodeError",
    "LimitError",
    "Limits",
    "Outcome",
    "Variables",
    "require_sandbox",
    "run_code",
    "run_code_and_wait",
]

"""The function of the module `sandbox`."""

from __future__ import annotations

from typing import Any

from kedi_lang.agents.tools import tool
from kedi_lang.runtime.run import CURRENT
from kedi_lang.runtime.tasks import RunCancelled
from kedi_lang.sandbox import CodeError, run_code_and_wait


# The code can change nothing outside its own process, so there is nothing to approve.
@tool(risk="read_only")
def execute_code(code: str, inputs: dict[str, Any] | None = None, fail_fast: bool = False) -> Any:
    """Run Python in a sandbox and give the value of its last expression, or else what it printed.

    `inputs` become variables. There are no files, network, environment, packages or generators.
    A failure is returned as text, unless `fail_fast` is true: then it is raised, and ends the task.
    """
    try:
        return run_code_and_wait(code, inputs=inputs, meanwhile=_stop_with_the_run).value_or_printed
    except CodeError as error:
        if fail_fast:
            raise RuntimeError(str(error)) from None
        return f"The code failed: {error}"


def _stop_with_the_run() -> None:
    if (run := CURRENT.get()) is not None and isinstance(run.tasks.stopped, RunCancelled):
        raise run.tasks.stopped

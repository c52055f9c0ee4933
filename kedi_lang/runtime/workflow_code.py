"""`run_workflow`: sandboxed code, written by the model, in which each subagent is an async function."""

from __future__ import annotations

import asyncio
import json
import keyword
import threading
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import CancelledError, Future
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from kedi_lang.agents.subagents import MOST_AGENTS
from kedi_lang.model.call_errors import ModelCallError, ToolFailure
from kedi_lang.runtime.children import ChildRun
from kedi_lang.runtime.run import CURRENT, Run
from kedi_lang.runtime.tasks import RunCancelled
from kedi_lang.sandbox import CatchableError, CodeError, Limits, Outcome, require_sandbox, run_code
from kedi_lang.system.loop import in_thread

_LIMITS = Limits(calls=MOST_AGENTS)
_SIGNATURE = "(*, task: str, final_schema: dict[str, Any] | None = None) -> dict[str, Any]"

_Result = dict[str, Any]


class Start(Protocol):
    def __call__(self, run: Run, name: str, task: str, final_schema: dict[str, Any] | None) -> ChildRun: ...


def function_name(subagent: str) -> str:
    return f"{subagent}_" if keyword.iskeyword(subagent) or subagent == "asyncio" else subagent


class WorkflowCode:
    """The scripts of one model call."""

    def __init__(self, subagents: Iterable[str], start: Start, result: Callable[[ChildRun], _Result]) -> None:
        require_sandbox("> workflow: dynamic")
        self._subagents, self._start, self._result = list(subagents), start, result
        self._paid_for: defaultdict[str, list[_Result]] = defaultdict(list)
        """The results of each call, in the scripts that have failed since the last good one."""
        self._one_at_a_time = threading.Lock()

    def run_workflow(self, code: str) -> Any:
        """Run Python that gives tasks to subagents. Its last expression is the result.

        It has no files, network or packages. Each subagent is a function,
        `async NAME(*, task: str, final_schema: dict | None = None)`, which sees nothing but the text of its task.
        final_schema is a JSON Schema for its result. It gives a dict with run_id, subagent, task_summary and
        final_result, or raises RuntimeError. Await each call, or import asyncio and pass several to asyncio.gather.
        If the code fails, correct it and run it again: calls that succeeded are not made twice.
        """
        caller = CURRENT.get()
        assert caller is not None
        with self._one_at_a_time:
            run = Run(caller.session, caller)
            run.context = run.context._replace(ancestry=replace(run.context.ancestry, is_in_a_workflow=True))
            try:
                value, printed = self._outcome(code, run)
            except CodeError as error:
                raise ToolFailure(
                    f"{error}\nIt had printed:\n{error.printed}" if error.printed else str(error)
                ) from None
            finally:
                run.tasks.cancel()
                run.end()
            self._paid_for.clear()
        return {"result": value, "output": printed} if printed else value

    def _outcome(self, code: str, run: Run) -> Outcome:
        earlier, starting = {key: iter(results.copy()) for key, results in self._paid_for.items()}, asyncio.Lock()

        def function_for(subagent: str) -> Callable[..., Awaitable[_Result]]:
            async def delegate(*, task: str, final_schema: dict[str, Any] | None = None) -> _Result:
                if not isinstance(task, str):
                    raise CatchableError(f"task must be a str, not a {type(task).__name__}")
                key = json.dumps([subagent, task, final_schema], default=repr, skipkeys=True)
                if (result := next(earlier.get(key, iter(())), None)) is not None:
                    return result
                try:
                    # In the order of the calls, so that the runs get the same IDs each time.
                    async with starting:
                        child = await in_thread(partial(self._start, run, subagent, task, final_schema))
                except ValueError as error:
                    raise CatchableError(str(error)) from None
                await asyncio.gather(asyncio.wrap_future(child.outcome), return_exceptions=True)
                try:
                    result = await in_thread(partial(self._result, child))
                except ModelCallError as error:
                    raise CatchableError(error.message) if type(error) is ModelCallError else error from None
                self._paid_for[key].append(result)
                return result

            return delegate

        functions = {function_name(subagent): function_for(subagent) for subagent in self._subagents}
        stubs = "from typing import Any\n" + "".join(f"async def {name}{_SIGNATURE}: ...\n" for name in functions)
        script = _Script(
            run.session.engine.loop.submit(run_code(code, functions=functions, stubs=stubs, limits=_LIMITS))
        )
        run.tasks.add(script)
        if run.tasks.stopped is not None:
            script.cancel(run.tasks.stopped)
        try:
            return script.outcome.result()
        except CancelledError:
            raise RunCancelled from None


class _Script:
    """Stands among the run's started work, so that cancelling the call ends it."""

    def __init__(self, outcome: Future[Outcome]) -> None:
        self.outcome = outcome

    def failure(self) -> None:
        return None

    def cancel(self, reason: BaseException) -> None:
        self.outcome.cancel()

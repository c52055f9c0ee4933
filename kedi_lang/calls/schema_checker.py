"""Applies the schemas of remote callers and delegating models in a process of its own.

A few bytes of `pattern` or `$ref` can take years to check, and nothing stops a thread that is matching a pattern.
"""

from __future__ import annotations

import json
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

from kedi_lang.model.call_errors import InvalidReplyError, ModelCallError
from kedi_lang.model.schema import WHOLE, OutputSchema

_SECONDS_TO_CHECK = 5.0
_WORKER = f"{__package__}.schema_worker"


class SchemaChecker:
    """Starts its process at the first check, and again after one that took too long."""

    def __init__(self) -> None:
        self._worker: subprocess.Popen[bytes] | None = None
        self._lock = threading.RLock()

    def check(self, schema: object, reply: str | None = None) -> Any:
        """The value in `reply`; without one, the schema that the model is to be given. Blocks."""
        with self._lock:
            if self._worker is None or self._worker.poll() is not None:
                self.close()
                self._worker = _started()
            assert self._worker.stdin and self._worker.stdout
            self._worker.stdin.write(json.dumps([schema, reply]).encode() + b"\n")
            self._worker.stdin.flush()
            if not (line := self._worker.stdout.readline()):
                self.close()
                raise ModelCallError(
                    f"the schema was not checked within {_SECONDS_TO_CHECK:g} s; simplify its patterns and references"
                )
        outcome, result = json.loads(line)
        if outcome == "unfit":
            raise InvalidReplyError(result)
        if outcome == "unusable":
            raise ModelCallError(result)
        return result

    def close(self) -> None:
        with self._lock:
            worker, self._worker = self._worker, None
        if worker is not None:
            # Windows reports a broken pipe as an invalid argument.
            with suppress(OSError), worker:
                worker.kill()


class CallerSchema(OutputSchema):
    """A `GivenSchema` whose work is done by `checker`."""

    def __init__(self, schema: object, checker: SchemaChecker) -> None:
        self._schema, self._checker = schema, checker
        self.json_schema = checker.check(schema)
        self.fields = dict.fromkeys(self.json_schema.get("properties", ()), Any)

    def decode(self, text: str) -> dict[str, Any]:
        return {WHOLE: self._checker.check(self._schema, text)}


def _started() -> subprocess.Popen[bytes]:
    # -P keeps the working directory's files from shadowing a package. Ctrl-C is for the parent, which ends the worker.
    command, pipe = [sys.executable, "-P", "-m", _WORKER, str(_SECONDS_TO_CHECK)], subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, start_new_session=True)

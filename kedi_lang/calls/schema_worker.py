"""The process behind `SchemaChecker`: a line of JSON out for each line in, until its input closes or time runs out."""

from __future__ import annotations

import faulthandler
import json
import os
import signal
import sys
import warnings

from kedi_lang.calls.json_schemas import GivenSchema
from kedi_lang.model.call_errors import InvalidReplyError
from kedi_lang.model.schema import WHOLE


def main(seconds: float) -> None:
    # Those of `re` are about a caller's pattern, and do not belong in the server's log.
    warnings.simplefilter("ignore")
    # On Windows, the console's Ctrl-C reaches this process too.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with open(os.devnull, "wb") as nowhere:
        for line in sys.stdin.buffer:
            # This watchdog needs no interpreter lock, and also works once the parent is gone.
            faulthandler.dump_traceback_later(seconds, exit=True, file=nowhere)
            outcome = _outcome(line)
            faulthandler.cancel_dump_traceback_later()
            print(json.dumps(outcome), flush=True)


def _outcome(line: bytes) -> tuple[str, object]:
    try:
        schema, reply = json.loads(line)
        given = GivenSchema(schema)
        return "done", given.json_schema if reply is None else given.decode(reply)[WHOLE]
    except InvalidReplyError as error:
        return "unfit", error.message
    except ValueError as error:
        return "unusable", str(error)
    except Exception as error:
        # jsonschema raises whatever it runs into, as when a $ref leads to something that is no schema.
        return "unusable", f"the schema cannot be applied ({type(error).__name__}: {error}); check its $ref and pattern"


if __name__ == "__main__":
    main(float(sys.argv[1]))

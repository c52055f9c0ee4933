"""The limit cases of batches, the A2A server's queues, the embedded model's context and a notebook's output."""

import os
import re
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import kedi
from tests.support.batch_jobs import MAKERS

CLERK = "> profile: clerk:\n    > adapter: direct\n    > model: openai-chat:fake\n> export:\n    clerk"


def batched(maker, rows, padding=0):
    """The fake refuses a batch that is past its maker's limits."""
    del os.environ["KEDI_ADAPTER"]
    procedure = f"@say(n: int):\n  [said] << <n> <`'x' * {padding}`>\n  = <said>\n= `say`"
    with kedi.interactive() as session:
        said = session.execute(MAKERS[maker] + procedure).map(range(rows), batch=True)
    return f"{list(said).count('answered'):,} answered"


@contextmanager
def a2a_caller():
    import httpx2

    from tests.support.a2a_servers import SECRETS, served

    headers = {"Authorization": f"Bearer {SECRETS[0]}", "A2A-Version": "1.0"}
    with served(CLERK) as url, httpx2.Client(trust_env=False, timeout=None, headers=headers) as client:

        def call(method, **params):
            return client.post(
                f"{url}/a2a", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            ).json()

        def send(text, *, waits=True, **more):
            message = {"messageId": os.urandom(8).hex(), "role": "ROLE_USER", "parts": [{"text": text}], **more}
            return call("SendMessage", message=message, configuration={"returnImmediately": not waits})["result"][
                "task"
            ]

        yield call, send


def a2a_backlog(count):
    with a2a_caller() as (call, send):
        sent = [send(f"hang {number}", waits=False) for number in range(count)]
        states = Counter(call("GetTask", id=task["id"])["result"]["status"]["state"] for task in sent)
    return ", ".join(f"{number} {state.removeprefix('TASK_STATE_').lower()}" for state, number in states.items())


def a2a_conversations(count):
    with a2a_caller() as (_, send):
        first, *_ = [send(f"hello {number}") for number in range(count)]
        return send("and?", contextId=first["contextId"], referenceTaskIds=[first["id"]])["status"]


def a2a_tasks(count):
    with a2a_caller() as (call, send):
        first, second, *_ = [send(f"hello {number}") for number in range(count)]
        known = ["result" in call("GetTask", id=task["id"]) for task in (first, second)]
        return f"{call('ListTasks')['result']['totalSize']} kept, of the first two {known}"


def embedded(characters, reply_tokens=1):
    """The tiny model has random weights, and reads each `x` as one token."""
    from tests.support.local_calls import LocalCaller
    from tests.support.tiny_llama import write_checkpoint

    write_checkpoint(Path("tiny"), config={"max_position_embeddings": 100_000})
    with LocalCaller(f"local:{Path('tiny').resolve()}") as caller:
        caller.raw("x" * characters, settings={"max_tokens": reply_tokens, "logit_bias": {"70": 100}})
    return "replied"


@contextmanager
def notebook():
    from tests.support.kernels import Kernel

    provider = {name: value for name, value in os.environ.items() if name.startswith(("OPENAI_", "KEDI_"))}
    with Kernel("kedi", Path.cwd(), **provider) as kernel:
        yield kernel


def size_of(forms):
    size = max(len(form.encode()) for form in forms.values() if isinstance(form, str))
    return "within 100 KB" if size <= 100_000 else f"{size:,} bytes"


def displayed(expression):
    with notebook() as kernel:
        return size_of(kernel.kedi(f"~Stop(name)\n= `{expression}`").result)


def traced(calls, length, *searches):
    with notebook() as kernel:
        kernel.kedi(f"@say(n: int):\n  [said] << <`'x' * {length}`> end<n>.\n[all] = `say.map(range({calls}))`")
        (trace,) = kernel.run("%kedi trace").displays
        found = [kernel.run(f"%kedi trace --find end{row}.").displays[0]["text/plain"] for row in searches]
    rows = [row for row, text in zip(searches, found, strict=True) if re.search(rf"^\|.*row {row}\b", text, re.M)]
    return f"{trace['text/plain'].splitlines()[0]}; {size_of(trace)}, found {rows}"


def traced_cells(count):
    with notebook() as kernel:
        first, *_ = [kernel.kedi(f"[said] << hello {number}") for number in range(count)]
        trace = kernel.run(f"%kedi trace {first.reply['execution_count']}")
        return trace.displays[0]["text/plain"] if trace.reply["status"] == "ok" else trace.error


CASES = {
    "a batch of 210 MB for OpenAI": (partial(batched, "openai", 210, 10**6), "210 answered"),
    "a batch of 270 MB for Anthropic": (partial(batched, "anthropic", 270, 10**6), "270 answered"),
    "200 A2A tasks at once": (partial(a2a_backlog, 200), "4 working, 60 submitted, 136 rejected"),
    "256 A2A conversations": (partial(a2a_conversations, 256), "COMPLETED"),
    "257 A2A conversations": (partial(a2a_conversations, 257), "no longer has this conversation"),
    "1,001 A2A tasks": (partial(a2a_tasks, 1001), "1000 kept, of the first two [False, True]"),
    "a prompt that just fits the context": (partial(embedded, 8_150), "replied"),
    "a prompt of 8,193 tokens": (partial(embedded, 8_193), "8,192"),
    "a prompt of 19 million tokens": (partial(embedded, 19_000_000), "8,192"),
    "a reply that runs out of context": (partial(embedded, 8_170, 100), "context of 8,192"),
    "100 MB of text displayed": (partial(displayed, "'<' * 10**8"), "within 100 KB"),
    "a table of 300,000 records displayed": (
        partial(displayed, "[Stop(name=str(n)) for n in range(300_000)]"),
        "within 100 KB",
    ),
    "a trace of 5,500 calls": (partial(traced, 5_500, 1, 4_900, 5_400), "within 100 KB, found [4900]"),
    "a trace of 100 MB of prompts": (partial(traced, 1_000, 100_000, 100, 900), "within 100 KB, found [100]"),
    "traces of 20 cells": (partial(traced_cells, 20), "1 call"),
    "traces of 21 cells": (partial(traced_cells, 21), "no trace of cell"),
}

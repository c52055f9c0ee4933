"""The limit cases of batches, the A2A server's queues, the embedded model's context and notebooks."""

import base64
import io
import os
import re
from collections import Counter
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import kedi
from tests.support.batch_jobs import MAKERS
from tests.support.fake_provider import KEY

CLERK = "> profile: clerk:\n    > adapter: direct\n    > model: openai-chat:fake\n> export:\n    clerk"


def batched(maker, rows, padding=0):
    """The fake refuses a batch that is past its maker's limits."""
    del os.environ["KEDI_ADAPTER"]
    procedure = f"@say(n: int):\n  [said] << <n> <`'x' * {padding}`>\n  = <said>\n= `say`"
    with kedi.interactive() as session:
        said = session.execute(MAKERS[maker] + procedure).map(range(rows), batch=True)
    return f"{list(said).count('answered'):,} answered in batches of {_batch_sizes(maker)}"


def _batch_sizes(maker):
    import httpx2

    url = os.environ["OPENAI_BASE_URL"] + "/messages" * (maker == "anthropic") + "/batches?limit=2"
    listed = httpx2.get(url, headers={"x-api-key": KEY}, trust_env=False, timeout=None).json()["data"]
    return [counts.get("completed") or counts["succeeded"] for counts in (one["request_counts"] for one in listed)][
        ::-1
    ]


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


def seen_picture(width, height):
    from PIL import Image

    from kedi.media import Media
    from kedi_lang.adapters.local.vision.seeing import _prepared

    Image.new("RGB", (width, height)).save("leaf.png")
    return Image.open(io.BytesIO(base64.b64decode(_prepared(Media.from_path("leaf.png"))))).size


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


def traced_text(length):
    with notebook() as kernel:
        kernel.kedi(f"[said] << <`'start'.ljust({length // 2}, 'x') + 'middle' + 'end'.rjust({length // 2 - 6}, 'x')`>")
        shown = kernel.run("%kedi trace").displays[0]["text/html"]
    return f"shows {[word for word in ('startx', 'xmiddlex', 'xend') if word in shown]}"


def traced_failures(count):
    """They follow 50 calls that succeed. A later cell ends the search of further calls."""
    with notebook() as kernel:
        rows = f"['hello'] * 50 + ['fail 400'] * {count}"
        cell = kernel.kedi(f"@say(text):\n  [said] << <text>\n[all] = `say.map({rows}, concurrency=1, errors='keep')`")
        kernel.kedi("[said] << hello")
        shown = kernel.run(f"%kedi trace {cell.reply['execution_count']} --failed").displays[0]["text/plain"]
    return f"shows {len(re.findall(r'(?m)^[|].*row [0-9]+', shown))} failures"


def thumbnails(count):
    with notebook() as kernel:
        kernel.python("from PIL import Image\nImage.new('RGB', (4000, 3000)).save('leaf.jpg')")
        shots = f"[Shot(image('leaf.jpg')) for _ in range({count})]"
        shown = kernel.kedi(f"> import: media\n~Shot(seen: Image)\n= `{shots}`").result["text/html"]
    return f"{shown.count('data:image')} thumbnails"


def displayed_picture(width, height):
    from PIL import Image

    Image.new("L", (width, height)).save("leaf.png")
    with notebook() as kernel:
        forms = kernel.kedi("> import: media\n= `image('leaf.png')`").result
    (data,) = (form for kind, form in forms.items() if kind.startswith("image/"))
    return Image.open(io.BytesIO(base64.b64decode(data))).size


def made_again(expression):
    """A cell makes equal data a second time, after another has read it."""
    with notebook() as kernel:
        kernel.python("import kedi, numpy as np, pandas as pd")
        for code in (f"data = {expression}", "size = len(data)", f"data = {expression}"):
            assert kernel.python(code).reply["status"] == "ok"
        return f"{kernel.python('len(kedi.stale())').text} stale"


CASES = {
    "50,001 requests for OpenAI": (partial(batched, "openai", 50_001), "50,001 answered in batches of [50000, 1]"),
    "100,001 requests for Anthropic": (
        partial(batched, "anthropic", 100_001),
        "100,001 answered in batches of [100000, 1]",
    ),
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
    "80 million pixels scaled for the vision model": (partial(seen_picture, 10_000, 8_000), "(1536, 1229)"),
    "100 MB of text displayed": (partial(displayed, "'<' * 10**8"), "within 100 KB"),
    "a table of 300,000 records displayed": (
        partial(displayed, "[Stop(name=str(n)) for n in range(300_000)]"),
        "within 100 KB",
    ),
    "a trace of 5,500 calls": (partial(traced, 5_500, 1, 4_900, 5_400), "within 100 KB, found [4900]"),
    "a trace of 100 MB of prompts": (partial(traced, 1_000, 100_000, 100, 900), "within 100 KB, found [100]"),
    "traces of 20 cells": (partial(traced_cells, 20), "1 call"),
    "traces of 21 cells": (partial(traced_cells, 21), "no trace of cell"),
    "a trace of 100 later failures": (partial(traced_failures, 100), "shows 10 failures"),
    "a traced text of 20,000 characters": (partial(traced_text, 20_000), "['startx', 'xmiddlex', 'xend']"),
    "a traced text of 19 million characters": (partial(traced_text, 19_000_000), "['startx', 'xend']"),
    "a table of 300 pictures displayed": (partial(thumbnails, 300), "30 thumbnails"),
    "a picture of 80 million pixels displayed": (partial(displayed_picture, 10_000, 8_000), "(800, 640)"),
    "a text of almost 1 MB made again": (partial(made_again, "'x' * 999_900"), "0 stale"),
    "a text of over 1 MB made again": (partial(made_again, "'x' * 1_000_001"), "1 stale"),
    "50,000 values made again": (partial(made_again, "pd.DataFrame(np.ones((10_000, 5)))"), "0 stale"),
    "50,005 values made again": (partial(made_again, "pd.DataFrame(np.ones((10_001, 5)))"), "1 stale"),
    "a list of 200 MB of text made again": (partial(made_again, "['é' * 200_000_000]"), "1 stale"),
    "a list that holds 2**60 lists made again": (
        partial(made_again, "__import__('functools').reduce(lambda x, _: [x, x], range(60), [])"),
        "1 stale",
    ),
}
# Each row of a batch runs twice, so this one cannot fit the usual cap on CPU. It gets 3 ms a request.
CPU_SECONDS = {"100,001 requests for Anthropic": 300}

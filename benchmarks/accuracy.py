"""Scores the embedded model on model-labelled tasks, beside plain schema-constrained JSON on the same model.

python benchmarks/accuracy.py 360M                  # the held-out part, for the docs
python benchmarks/accuracy.py 360M --part tuning    # the only part to look at while changing the prompts
"""

from __future__ import annotations

import argparse
import asyncio
import json
import statistics
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from datetime import date, datetime
from datetime import time as time_of_day
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, create_model
from pydantic_core import to_jsonable_python

from kedi_lang.adapters.base import Channel
from kedi_lang.adapters.local import LocalAdapter
from kedi_lang.adapters.local.grammar import json_rule, whole_grammar
from kedi_lang.adapters.local.model import Model
from kedi_lang.adapters.local.work import Waiter
from kedi_lang.adapters.local.writer import Writer
from kedi_lang.model.call_errors import InvalidReplyError
from kedi_lang.model.events import CallRecord, Event, Notice
from kedi_lang.model.question import CallKind, Hole, Question
from kedi_lang.model.schema import OutputSchema
from kedi_lang.model.source import Span
from kedi_lang.model.trace import FrameKind, KediTraceFrame

Task = dict[str, Any]

TASKS = Path(__file__).with_name("accuracy_tasks.jsonl")
SIZES = ("135M", "360M", "1.7B")
TYPES = {
    "Literal": Literal,
    "date": date,
    "datetime": datetime,
    "time": time_of_day,
    "Email": Annotated[str, Field(json_schema_extra={"format": "email"})],
    "Person": create_model("Person", name=str, age=int, city=str),
    "OrderLine": create_model("OrderLine", product=str, quantity=int, price=float),
    "Trip": create_model("Trip", origin=str, destination=str),
    "Book": create_model("Book", title=str, author=str, year=int),
}


def request_for(task: Task, model: str) -> Question:
    parts: list[str | Hole] = []
    rest = task["text"]
    for name in task["types"] if task["kind"] == CallKind.TEMPLATE else ():
        before, _, rest = rest.partition(f"[{name}]")
        parts += [before, Hole(name)]
    output = OutputSchema({name: eval(source, dict(TYPES)) for name, source in task["types"].items()})
    return Question(CallKind(task["kind"]), (*parts, rest), output, model=model, settings={"max_tokens": 200})


def matches(got: Any, expected: Any) -> bool:
    """Equal but for case, a final full stop and the order of a list. `{"any": [...]}` lists right answers."""
    if isinstance(expected, dict) and "any" in expected:
        return any(matches(got, option) for option in expected["any"])
    if isinstance(expected, dict):
        return got.keys() == expected.keys() and all(matches(got[key], expected[key]) for key in expected)
    if isinstance(expected, list):
        return len(got) == len(expected) and all(any(matches(item, wanted) for item in got) for wanted in expected)
    if isinstance(expected, str):
        return bool(got.strip().rstrip(".").casefold() == expected.casefold())
    return bool(got == expected)


def plain_json(question: Question, model: Model, waiter: Waiter) -> str:
    """The peer: the prompt that a hosted model gets, with its schema, and one JSON object under that schema."""
    assert question.output
    schema = question.output.json_schema
    prompt = model.encode([("user", f"{question.prompt}\n\nReply in JSON with this schema: {json.dumps(schema)}")])
    return Writer(model, waiter, question.settings).constrained(prompt, whole_grammar(json_rule(schema, schema)), None)


async def score(
    name: str, ask: Callable[[Question], Awaitable[str]], tasks: list[Task], model: str, show_misses: bool
) -> None:
    right, seconds = Counter[str](), []
    for task in tasks:
        question, started = request_for(task, model), time.perf_counter()
        assert question.output
        try:
            got = to_jsonable_python(question.output.decode(await ask(question)))
            is_right = matches(got, task["expected"])
        except InvalidReplyError as error:
            got, is_right = error, False
        seconds.append(time.perf_counter() - started)
        right[task["group"]] += is_right
        if show_misses and not is_right:
            print(f"  {task['text']!r} -> {got}")
    groups = Counter(task["group"] for task in tasks)
    print(f"{name}: {right.total()} of {len(tasks)} right, median {statistics.median(seconds):.2f} s a call")
    print("  " + ", ".join(f"{group} {right[group]}/{count}" for group, count in groups.items()), flush=True)


def show_notice(event: Event) -> None:
    if isinstance(event, Notice) and not event.is_warning:
        print(event.text)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help=f"a SmolLM2 size ({', '.join(SIZES)}) or anything that may follow local:")
    parser.add_argument("--part", choices=("held-out", "tuning"), default="held-out")
    parser.add_argument("--only", choices=("kedi", "plain"), help="run one method")
    options = parser.parse_args()
    model = f"HuggingFaceTB/SmolLM2-{options.model}-Instruct" if options.model in SIZES else options.model
    lines = TASKS.read_text(encoding="utf-8").splitlines()
    tasks = [task for task in map(json.loads, lines) if task["part"] == options.part]
    adapter = LocalAdapter()
    place = KediTraceFrame(FrameKind.TEMPLATE, "accuracy", Span(1, 0, 1, 0), None, "", TASKS.name)
    channel = Channel(CallRecord(place, time.monotonic()), show_notice)

    async def kedi(question: Question) -> str:
        return (await adapter.generate(question, channel)).text

    async def plain(question: Question) -> str:
        return await adapter.engine(model).run(lambda loaded, waiter: plain_json(question, loaded, waiter), show_notice)

    try:
        for name, ask in {"kedi": kedi, "plain": plain}.items():
            if options.only in (None, name):
                await score(name, ask, tasks, model, show_misses=options.part == "tuning")
    finally:
        await adapter.aclose()


if __name__ == "__main__":
    asyncio.run(main())

"""The limit cases of subagents, artifacts, code mode and progress events."""

import asyncio
import json
import re
import threading
import time
from collections import Counter
from functools import partial
from pathlib import Path

import kedi
from tests.support.fake_provider import INPUT_TOKENS, OUTPUT_TOKENS
from tests.support.leading import as_lead
from tests.support.programs import run

KIB = 1024
TEAM = "> profile: scout:\n  > system: Scout.\n> profile: lead:\n  > subagent: scout\n> use: lead\n"
LOOK = "@look():\n  > tool:\n    risk: read_only\n  = seen\n"
REF = "tool_call_result_1"


def told(program, *turns, **options):
    """The model asks for the tools of each turn, and then answers with how many results it got, and the last."""
    with kedi.context(env={"turns": json.dumps(turns)}, **options):
        return run(f"> adapter: pydantic\n{program}\n[said] << use tools <turns>\n= <said>")


def tasks(count, text="hello", team=TEAM, **options):
    starting = f"> loop [n]: `range({count})`:\n  > task [job]: scout:\n    >> {text} <n>\n  > await [found]: job\n"
    with kedi.context(**options):
        return run(f"> adapter: pydantic\n{team}{starting}= all done")


def with_agents(use, **limits):
    return as_lead(TEAM, use, **limits)


def children_at_once(count):
    async def use(agents):
        jobs = [await agents.start("scout", task=f"dawdle {number}") for number in range(count)]
        return f"{len([await job.wait() for job in jobs])} answered"

    return with_agents(use, subagent_max_concurrency=32)


def messages(count, size):
    async def use(agents):
        job = await agents.start("scout", task="dawdle")
        await asyncio.sleep(1)
        receipts = [await job.send("x" * size) for _ in range(count)]
        await job.wait()
        return dict(Counter(receipt.reason or receipt.status for receipt in receipts))

    return with_agents(use)


def descent(depth):
    below = "".join(f"> profile: p{n}:\n  > system: p{n + 1}\n  > subagent: p{n + 1}\n" for n in range(depth))
    with kedi.context(subagent_usage_limits=_MOST_USAGE):
        return run(
            f"> adapter: pydantic\n{below}> profile: p{depth}:\n  > system: end\n> use: p0\n[r] << descend\n= <r>"
        )


def turns_with_a_child(count):
    further = ([("continue_subagent", {"run_id": f"scout-{n}", "task": "more"})] for n in range(1, count))
    return told(TEAM, [("delegate_task", {"subagent": "scout", "task": "hello"})], *further)


def kept_runs(count):
    """A program may start 100 subagents, so it takes several."""
    for done in range(0, count, 100):
        tasks(min(count - done, 100), subagent_state_path="runs.json")
    second, first = (
        told(TEAM, [("subagent_status", {"run_id": f"scout-{number}"})], subagent_state_path="runs.json")
        for number in (2, 1)
    )
    kept = len(json.loads(Path("runs.json").read_text())["runs"])
    return f"{kept} kept, the first two {['completed' in said for said in (first, second)]}"


def child_looking(*counts, **limits):
    """In each turn, the child asks for that many tool calls."""
    turns = json.dumps([[("look", {})] * count for count in counts])

    async def use(agents):
        return (await (await agents.start("scout", task=f"use tools {turns}")).wait()).task_summary

    return as_lead(_WITH_TOOL, use, subagent_usage_limits=kedi.SubagentUsageLimits(**limits))


def interrupted_tool(seconds):
    begun = threading.Event()

    @kedi.tool(risk="read_only")
    def look():
        begun.set()
        time.sleep(seconds)
        return "seen"

    async def use(agents):
        job = await agents.start("scout", task='use tools [[["look", {}]]]')
        await asyncio.to_thread(begun.wait, 60)
        await job.send("Hurry.", interrupt=True)
        return (await job.wait()).task_summary

    return as_lead(_WITH_TOOL.removeprefix(LOOK), use, runtime_globals={"look": look})


def with_tools(head, *turns, spare_tools=0, description="Does nothing."):
    @kedi.tool(risk="read_only")
    def text(size: int, letter: str = "x"):
        return letter * size

    @kedi.tool(risk="read_only")
    def stream(megabytes: int):
        return kedi.ArtifactStream.text("x" * 1_000_000 for _ in range(megabytes))

    @kedi.tool(risk="read_only")
    def wait(seconds: float):
        time.sleep(seconds)
        return f"{sum(path.is_file() for path in Path('.kedi').rglob('*'))} files"

    def spare(number):
        def tool():
            return number

        tool.__name__, tool.__doc__ = f"spare{number}", description
        return kedi.tool(risk="read_only")(tool)

    names = ["text", "stream", "wait", *(f"spare{number}" for number in range(spare_tools))]
    using = "> use:\n" + "".join(f"  {name}\n" for name in names)
    return told(head + using, *turns, tools=[text, stream, wait, *map(spare, range(spare_tools))])


def stored(*turns, key="enabled: true"):
    return with_tools(f"> artifacts:\n  {key}\n", *turns)


def texts(*sizes):
    return [("text", {"size": size}) for size in sizes]


def streamed(megabytes):
    return [("stream", {"megabytes": megabytes})]


def aged(key, *pauses):
    """The artifact is read after each pause."""
    read = "read_artifact", {"ref_id": REF, "max_chars": 3}
    return stored(texts(10**8), *([one] for pause in pauses for one in (("wait", {"seconds": pause}), read)), key=key)


def listed_artifacts():
    """IDs count up, and the newest comes first."""
    said = stored(texts(*range(100_000, 100_128)), [("search_artifacts", {"limit": 10**9})])
    numbers = re.findall(r"tool_call_result_(\d+)", said)
    return f"from {numbers[0]} down to {numbers[-1]}"


def passages(count):
    query = "query_artifact", {"ref_id": REF, "query": "pumps", "top_k": count}
    return stored([("text", {"size": 40_000, "letter": "the pumps leak\n"})], [query], key="query_artifacts: enabled")


def computed(code, size=200_000, references=1):
    listed = [f"tool_call_result_{number + 1}" for number in range(references)]
    computing = "run_artifact_code", {"code": f"ref = {REF!r}\n{code}", "artifact_refs": listed}
    return stored(texts(*range(size, size + references)), [computing])


def queried(words, megabytes):
    query = "query_artifact", {"ref_id": REF, "query": " ".join(f"w{number}" for number in range(words))}
    prose = "text", {"size": megabytes * 40_000, "letter": "the pumps w1 are leaking\n"}
    return stored([prose], [query], key="query_artifacts: enabled")


def coded(code, key="enabled: true", times=1):
    return with_tools(f"> codemode:\n  preload_tools: text\n  {key}\n", *[[("execute_code", {"code": code})]] * times)


def discovered(tool, arguments, **more):
    return with_tools("> codemode: enabled\n", [(tool, arguments)], spare_tools=100, **more)


def searched(limit):
    names = discovered("search_tools", {"limit": limit}).count('"spare')
    return f"found {names} names"


def fetched(count, **more):
    return discovered("get_tool_schema", {"tool_names": [f"spare{number}" for number in range(count)]}, **more)


def calls_of_text(count, size):
    return coded(f"for _ in range({count}):\n    await text(size={size})\n'all done'")


def calls_at_once():
    running, counts = set(), []

    @kedi.tool(risk="read_only")
    async def nap(n: int):
        running.add(n)
        counts.append(len(running))
        await asyncio.sleep(0.5)
        running.remove(n)

    code = "import asyncio\nawait asyncio.gather(*[nap(n=n) for n in range(64)])"
    told("> codemode:\n  preload_tools: nap\n> use: nap", [("execute_code", {"code": code})], tools=[nap])
    return f"{len(counts)} calls, {max(counts)} at once"


def comments_behind(calls):
    """Each call makes 40 comments, while the callback is held at the first event."""
    is_over, phases = threading.Event(), Counter()

    def hear(event):
        is_over.wait()
        phases[getattr(event, "phase", "state")] += 1

    with kedi.observe_agent_events(hear):
        run(f"> adapter: pydantic\n{LOOK}> use: look\n> loop [n]: `range({calls})`:\n  [said] << comment <n>")
        is_over.set()
    return f"{phases['commentary']} comments, {phases['final']} answers, {phases['state']} states"


def heard_by(misbehave):
    """Ten calls make 30 events. `misbehave` is given the number of each."""
    heard = []

    def hear(event):
        heard.append(event)
        misbehave(len(heard))

    with kedi.observe_agent_events(hear):
        said = run("> loop [n]: `range(10)`:\n  [said] << hello <n>\n= all done")
    return f"{said}, {len(heard)} heard"


_WITH_TOOL = LOOK + TEAM.replace("Scout.\n", "Scout.\n  > adapter: pydantic\n  > use: look\n")
_MOST_USAGE = kedi.SubagentUsageLimits(request_limit=50, tool_calls_limit=100)
_TOKENS_A_REQUEST = {
    "input_tokens_limit": INPUT_TOKENS,
    "output_tokens_limit": OUTPUT_TOKENS,
    "total_tokens_limit": INPUT_TOKENS + OUTPUT_TOKENS,
}
_BACKTRACKING = {
    "subagent": "scout",
    "task": "spell",
    "final_schema": {"type": "object", "properties": {"output": {"pattern": "^(a+)+$"}}},
}
_SWEPT = "store: file\n  ttl: 2s\n  cleanup_interval: 1s"
_READ_ONCE = "len(read_artifact(ref, max_chars={})['content'])"
_READ_OFTEN = "for _ in range({}):\n    read_artifact(ref, max_chars=1)\n'all done'"
_READ_WHOLE = "for _ in range({}):\n    get_artifact(ref)\n'all done'"
CASES = {
    "100 subagents": (partial(tasks, 100), "all done"),
    "101 subagents": (partial(tasks, 101), "max_agents is 100"),
    "32 children at once": (partial(children_at_once, 32), "32 answered"),
    "33 children at once": (partial(children_at_once, 33), "running already"),
    "subagents 5 deep": (partial(descent, 5), "the bottom"),
    "subagents 6 deep": (partial(descent, 6), "5 deep at most"),
    "8 turns with a child": (partial(turns_with_a_child, 8), "scout-8"),
    "9 turns with a child": (partial(turns_with_a_child, 9), "8 turns"),
    "a child that never stops calling tools": (
        partial(tasks, 1, "look again", _WITH_TOOL, subagent_usage_limits=_MOST_USAGE),
        "50 turns",
    ),
    "a child past its seconds": (partial(tasks, 1, "dawdle", subagent_timeout_seconds=1), "did not finish"),
    "a child's 8 requests": (partial(child_looking, *[1] * 7), "7 results"),
    "a child's 9 requests": (partial(child_looking, *[1] * 8), "request_limit"),
    "a child's 16 tool calls": (partial(child_looking, 16), "16 results"),
    "a child's 17 tool calls": (partial(child_looking, 17), "tool_calls_limit"),
    "a child's 100 tool calls": (partial(child_looking, 100, tool_calls_limit=100), "100 results"),
    "a child's 10,000 tool calls": (partial(child_looking, 10_000, tool_calls_limit=100), "tool_calls_limit"),
    **{
        f"a child {where} its {name}": (partial(child_looking, *[1] * turns, **{name: 3 * tokens}), words or name)
        for name, tokens in _TOKENS_A_REQUEST.items()
        for where, turns, words in (("at", 2, "2 results"), ("past", 3, None))
    },
    "subagent_max_concurrency of 33": (partial(tasks, 1, subagent_max_concurrency=33), "up to 32"),
    "subagent_max_depth of 6": (partial(tasks, 1, subagent_max_depth=6), "up to 5"),
    "subagent_timeout_seconds of 601": (partial(tasks, 1, subagent_timeout_seconds=601), "up to 600"),
    "a child's request_limit of 51": (partial(child_looking, request_limit=51), "up to 50"),
    "a child's tool_calls_limit of 101": (partial(child_looking, tool_calls_limit=101), "up to 100"),
    "a child that never answers": (partial(tasks, 1, "hang"), "did not finish in 120 s"),
    "an interrupted tool of 3 s": (partial(interrupted_tool, 3), "1 results"),
    "an interrupted tool of 20 s": (partial(interrupted_tool, 20), "5 s"),
    "a final_schema that backtracks": (partial(told, TEAM, [("delegate_task", _BACKTRACKING)]), "within 5 s"),
    "1,001 runs in a file": (partial(kept_runs, 1001), "1000 kept, the first two [False, True]"),
    "a message of 32 KiB": (partial(messages, 1, 32 * KIB), "{'queued': 1}"),
    "a message of 32 KiB and a byte": (partial(messages, 1, 32 * KIB + 1), "{'input_too_large': 1}"),
    "1,000 unread messages": (partial(messages, 1000, 1), "{'queued': 32, 'queue_full': 968}"),
    "160 KiB of unread messages": (partial(messages, 5, 32 * KIB), "{'queued': 4, 'queue_full': 1}"),
    "an artifact of 256 MB": (partial(stored, texts(256_000_000)), '"size_bytes":256000000'),
    "an artifact of 256 MB and a byte": (partial(stored, texts(256_000_001)), "quota"),
    "a stream of 256 MB": (partial(stored, streamed(256)), '"size_bytes":256000000'),
    "a stream of 256 MB to a file": (partial(stored, streamed(256), key="store: file"), '"size_bytes":256000000'),
    "a stream of a terabyte": (partial(stored, streamed(10**6)), "quota"),
    "128 artifacts": (partial(stored, texts(*range(100_000, 100_128))), "128 results"),
    "129 artifacts": (partial(stored, texts(*range(100_000, 100_129))), "max_artifacts"),
    "100,000 bytes inline": (partial(stored, texts(100_000), key="exclude_tools: `['text']`"), "xxx"),
    "100,001 bytes inline": (partial(stored, texts(100_001), key="exclude_tools: `['text']`"), "100,000"),
    "a read of 100 million characters": (
        partial(stored, texts(10**8), [("read_artifact", {"ref_id": REF, "max_chars": 10**8})]),
        '"next_offset":4000',
    ),
    "an artifact within its ttl": (partial(aged, "ttl: 6s", 1), '"content":"xxx"'),
    "an artifact past its ttl": (partial(aged, "ttl: 6s", 4, 4), "has expired"),
    "an artifact within its idle_ttl": (partial(aged, "idle_ttl: 6s", 4, 4), '"content":"xxx"'),
    "an artifact past its idle_ttl": (partial(aged, "idle_ttl: 6s", 7), "has expired"),
    "a live artifact's file": (partial(stored, texts(10**8), [("wait", {"seconds": 0})], key=_SWEPT), ": 1 files"),
    "an expired artifact's file": (partial(stored, texts(10**8), [("wait", {"seconds": 4})], key=_SWEPT), ": 0 files"),
    "a search among 128 artifacts": (listed_artifacts, "from 128 down to 29"),
    "a query for 10 passages": (partial(passages, 10), "pumps"),
    "a query for 11 passages": (partial(passages, 11), "from 1 to 10"),
    "a query of 64 words in 50 MB": (partial(queried, 64, 50), "pumps"),
    "a query of 65 words": (partial(queried, 65, 1), "64"),
    "artifact code's time": (partial(computed, "while True: pass"), "time limit"),
    "artifact code's memory": (partial(computed, "x = []\nwhile True: x.append('a' * 10**6)"), "memory limit"),
    "artifact code's recursion": (partial(computed, "def f(): f()\nf()"), "RecursionError"),
    "artifact code's printing": (partial(computed, "while True: print('a' * 99)"), "16,000"),
    "32 references": (partial(computed, "'all done'", references=32), "all done"),
    "33 references": (partial(computed, "'all done'", references=33), "32 references at most"),
    "64,000 characters read from code": (partial(computed, _READ_ONCE.format(64_000)), "last: 64000"),
    "100 million characters read from code": (partial(computed, _READ_ONCE.format(10**8), 10**8), "last: 64000"),
    "256 reads": (partial(computed, _READ_OFTEN.format(256)), "all done"),
    "257 reads": (partial(computed, _READ_OFTEN.format(257)), "more than 256 calls"),
    "32 MB read, 256 KB at a time": (partial(computed, _READ_WHOLE.format(125), 256_000), "all done"),
    "over 32 MB read": (partial(computed, _READ_WHOLE.format(126), 256_000), "32,000,000"),
    "256 KB and a byte read whole": (partial(computed, "get_artifact(ref)", 256_001), "256,000"),
    "200 MB read in chunks": (partial(computed, "iter_artifact(ref)", 200_000_000), "32,000,000"),
    "a search for 50 tools": (partial(searched, 50), "found 50"),
    "a search for 51 tools": (partial(searched, 51), "found 50"),
    "64 tools fetched": (partial(fetched, 64), "Does nothing"),
    "65 tools fetched": (partial(fetched, 65), "at most 64 tools"),
    "300 KB of schemas fetched": (partial(fetched, 3, description="x" * 100_000), "256,000"),
    "code of 20,000 characters": (partial(coded, "'all done'".ljust(20_000)), "all done"),
    "code of 20,001 characters": (partial(coded, "'all done'".ljust(20_001)), "20,001 characters"),
    "code mode's time": (partial(coded, "while True: pass", "request_timeout: 600"), "time limit"),
    "code mode's request_timeout": (partial(coded, "while True: pass", "max_feed_seconds: 600"), "timeout of 60s"),
    "code mode's memory": (partial(coded, "x = []\nwhile True: x.append('a' * 10**6)"), "memory limit"),
    "256,000 bytes printed by code": (partial(coded, "print('a' * 255_999)\n'all done'"), "all done"),
    "256,001 bytes printed by code": (partial(coded, "print('a' * 256_000)\n'all done'"), "256,000 bytes"),
    "arguments of 9 MB from code": (partial(coded, "await text(size=1, letter='a' * 9_000_000)"), "8,000,000 bytes"),
    "three failed tool calls in a row": (partial(coded, "1" * 20_001, times=3), "3 results"),
    "four failed tool calls in a row": (partial(coded, "1" * 20_001, times=4), "4 times"),
    "64 calls from code": (partial(calls_of_text, 64, 1), "all done"),
    "a billion calls from code": (partial(calls_of_text, 10**9, 1), "max_nested_calls, which is 64"),
    "64 calls gathered": (calls_at_once, "64 calls, 8 at once"),
    "a result of 256,000 bytes for code": (partial(calls_of_text, 1, 255_998), "all done"),
    "a result of 200 MB for code": (partial(calls_of_text, 1, 200_000_000), "256,000"),
    "1 MB of results for code": (partial(calls_of_text, 4, 249_998), "all done"),
    "over 1 MB of results for code": (partial(calls_of_text, 5, 249_998), "1,000,000"),
    "a callback 1,040 comments behind": (partial(comments_behind, 26), "1000 comments, 26 answers, 52 states"),
    "a callback that raises twice in a row": (partial(heard_by, lambda number: 1 / (number % 3 == 0)), "30 heard"),
    "a callback that always raises": (partial(heard_by, lambda number: 1 / 0), "all done, 3 heard"),
    "a callback that takes 4 s": (partial(heard_by, lambda number: time.sleep(4 * (number > 28))), "30 heard"),
    "a callback that never returns": (partial(heard_by, lambda number: threading.Event().wait()), "all done, 1 heard"),
}

"""The limit cases of subagents, artifacts, code mode and progress events."""

import asyncio
import json
import threading
from collections import Counter
from functools import partial

import kedi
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


def with_tools(head, *turns, spare_tools=0, description="Does nothing."):
    @kedi.tool(risk="read_only")
    def text(size: int, letter: str = "x"):
        return letter * size

    @kedi.tool(risk="read_only")
    def stream(megabytes: int):
        return kedi.ArtifactStream.text("x" * 1_000_000 for _ in range(megabytes))

    def spare(number):
        def tool():
            return number

        tool.__name__, tool.__doc__ = f"spare{number}", description
        return kedi.tool(risk="read_only")(tool)

    names = ["text", "stream", *(f"spare{number}" for number in range(spare_tools))]
    using = "> use:\n" + "".join(f"  {name}\n" for name in names)
    return told(head + using, *turns, tools=[text, stream, *map(spare, range(spare_tools))])


def stored(*turns, key="enabled: true"):
    return with_tools(f"> artifacts:\n  {key}\n", *turns)


def texts(*sizes):
    return [("text", {"size": size}) for size in sizes]


def streamed(megabytes):
    return [("stream", {"megabytes": megabytes})]


def computed(code, size=200_000, references=1):
    listed = [f"tool_call_result_{number + 1}" for number in range(references)]
    computing = "run_artifact_code", {"code": f"ref = {REF!r}\n{code}", "artifact_refs": listed}
    return stored(texts(*range(size, size + references)), [computing])


def queried(words, megabytes):
    query = "query_artifact", {"ref_id": REF, "query": " ".join(f"w{number}" for number in range(words))}
    prose = "text", {"size": megabytes * 40_000, "letter": "the pumps w1 are leaking\n"}
    return stored([prose], [query], key="query_artifacts: enabled")


def coded(code):
    return with_tools("> codemode:\n  preload_tools: text\n", [("execute_code", {"code": code})])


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


_WITH_TOOL = LOOK + TEAM.replace("Scout.\n", "Scout.\n  > use: look\n")
_MOST_USAGE = kedi.SubagentUsageLimits(request_limit=50, tool_calls_limit=100)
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
    "a query of 64 words in 50 MB": (partial(queried, 64, 50), "pumps"),
    "a query of 65 words": (partial(queried, 65, 1), "64"),
    "artifact code's time": (partial(computed, "while True: pass"), "time limit"),
    "artifact code's memory": (partial(computed, "x = []\nwhile True: x.append('a' * 10**6)"), "memory limit"),
    "artifact code's recursion": (partial(computed, "def f(): f()\nf()"), "RecursionError"),
    "artifact code's printing": (partial(computed, "while True: print('a' * 99)"), "16,000"),
    "32 references": (partial(computed, "'all done'", references=32), "all done"),
    "33 references": (partial(computed, "'all done'", references=33), "32 references at most"),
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
    "64 calls from code": (partial(calls_of_text, 64, 1), "all done"),
    "a billion calls from code": (partial(calls_of_text, 10**9, 1), "max_nested_calls, which is 64"),
    "64 calls gathered": (calls_at_once, "64 calls, 8 at once"),
    "a result of 256,000 bytes for code": (partial(calls_of_text, 1, 255_998), "all done"),
    "a result of 200 MB for code": (partial(calls_of_text, 1, 200_000_000), "256,000"),
    "1 MB of results for code": (partial(calls_of_text, 4, 249_998), "all done"),
    "over 1 MB of results for code": (partial(calls_of_text, 5, 249_998), "1,000,000"),
    "a callback 1,040 comments behind": (partial(comments_behind, 26), "1000 comments, 26 answers, 52 states"),
}

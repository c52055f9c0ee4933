"""The limit cases of how long Kedi waits and how often it tries: for providers, people, agents and the store."""

import os
import signal
import socket
import sqlite3
import sys
import threading
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import kedi
from kedi.errors import ModelCallError
from tests.faults.agent_limit_cases import told
from tests.support.harnesses import ACP, sealed_environment
from tests.support.programs import Watcher, run


def requests_for(statement):
    with suppress(ModelCallError):
        return run(f"{statement}\n= answered")
    return f"gave up after {kedi.usage().requests} requests"


def unreachable():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{deaf.getsockname()[1]}/v1"
        return run("[said] << hello")


def remote_task(key, *, has_failing_polls):
    """The agent takes the task, and never finishes it."""
    from tests.support.a2a_servers import PlainAgent, hang

    posts = []

    def fault(send):
        async def sending(message):
            if "status" in message:
                posts.append(message)
                agent.fault = fault
            await send(message | {"status": 500} if has_failing_polls and posts[1:] else message)

        return sending

    with PlainAgent(streaming=False) as agent:
        agent.script, agent.fault = hang, fault
        try:
            run(f"> agent: a2a:\n  endpoint: {agent.url}\n  {key}\n[said] << hello")
        except ModelCallError as error:
            return f"{type(error).__name__} after {len(posts) - 1} polls"


def abandoned_tool(seconds):
    """An interrupt leaves a tool running, and the job is run again."""
    started = []

    @kedi.tool(risk="read_only")
    def look():
        started.append(time.monotonic())
        if len(started) == 1:
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(seconds)
        return "seen"

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with kedi.interactive(tools=[look], adapter="pydantic") as session:
        say = session.execute("@say(turns):\n  > use: look\n  [said] << use tools <turns>\n  = <said>\n= `say`")
        for _ in range(2):
            with suppress(KeyboardInterrupt):
                say.map(['[[["look", {}]]]'])
    return "ran once" if len(started) == 1 else f"ran again after {(started[1] - started[0]) // 60:.0f} min"


def approved_after(slips):
    with Watcher(replies=["what?"] * slips + ["y"]):
        return told("@order():\n  = ordered\n> use: order", [("order", {})])


def locked_store(seconds):
    with kedi.interactive() as session:
        say = session.execute("@say(n: int):\n  [said] << hello <n>\n  = <said>\n= `say`")
        say.map([0])
        with closing(sqlite3.connect(Path(os.environ["KEDI_HOME"], "answers.db"), check_same_thread=False)) as other:
            other.execute("BEGIN EXCLUSIVE")
            (release := threading.Timer(seconds, other.rollback)).start()
            try:
                return say.map([1])
            finally:
                release.cancel()


def generated(body):
    from kedi_lang.suites.trials import first_failure

    return first_failure({"case": partial(exec, body)}) or "passed"


def optimized():
    """No prefix helps. A step scores at most 16 rows, and after the search all 40 are scored for the companion file."""
    from kedi_lang.cli import main

    Path("bins.kedi").write_text(
        "@bin_for(item):\n  > optimize: sort:\n    >> hello <item>\n  = grey\n"
        "@eval: bin_for:\n  > data: items:\n    = `list(map(str, range(40)))`\n"
        "  > metric: right(items):\n    = `print(file=open('scored', 'a')) or bin_for(items) == 'blue'`\n"
    )
    main(["bins.kedi", "--optimize"])
    scored = len(Path("scored").read_text()) - 40
    return "stopped in time" if 100 <= scored < 100 + 16 else f"{scored} scored"


def mute_mcp_server():
    server = f"> mcp:\n  command: {sys.executable}\n  args: `['-c', 'import time; time.sleep(600)']`\n"
    return run(f"> adapter: pydantic\n{server}[said] << hello")


def acp_agent(prompt, settings="timeout: 2"):
    """Says whether the next call gets another process."""
    del os.environ["KEDI_ADAPTER"]
    with kedi.interactive() as session:
        report = partial(session.execute, "[said] << Report.\n= `said.split()[0]`")
        session.execute(ACP)
        before = report()
        try:
            session.execute(f"@ask():\n  > settings:\n    {settings}\n  [said] << {prompt}\n  = <said>\n= <ask()>")
        except ModelCallError as error:
            return f"{error.message}; {'kept' if report() == before else 'replaced'}"


def claude_told(length):
    sealed = sealed_environment(Path("home").absolute(), os.environ["OPENAI_BASE_URL"])
    os.environ.clear()
    os.environ.update(sealed)
    return run(f"> agent: claude\n> system: <`'x' * {length}`>\n[said] << hello\n= <said>")


CASES = {
    "a model that always answers 429": (partial(requests_for, "[said] << fail 429"), "after 10 requests"),
    "a model that always answers 500": (partial(requests_for, "[said] << fail 500"), "after 5 requests"),
    "a model that cannot be reached": (unreachable, "3 times"),
    "a reply that never fits": (partial(requests_for, "[said: int] << hello"), "after 3 requests"),
    "an approval after four slips": (partial(approved_after, 4), "last: ordered"),
    "an approval after five slips": (partial(approved_after, 5), "denied"),
    "a store that is locked for 50 s": (partial(locked_store, 50), "answered"),
    "a store that stays locked": (partial(locked_store, 500), "database is locked"),
    "generated code of 10 s": (partial(generated, "import time; time.sleep(10)"), "passed"),
    "generated code that never ends": (partial(generated, "while True: pass"), "15 seconds"),
    "generated code that never works": (partial(run, "@f():\n  > auto:\n    Give a word.\n= <f()>"), "after 5 stages"),
    "a search for a prefix that never helps": (optimized, "stopped in time"),
    "an abandoned tool of 50 s": (partial(abandoned_tool, 50), "ran once"),
    "an abandoned tool of 90 s": (partial(abandoned_tool, 90), "ran again after 1 min"),
    "an A2A task past its task_timeout": (
        partial(remote_task, "task_timeout: 10", has_failing_polls=False),
        "A2ATaskTimeoutError",
    ),
    "an A2A task whose polls fail": (
        partial(remote_task, "task_timeout: 3600", has_failing_polls=True),
        "A2ATaskError after 5 polls",
    ),
    "an MCP server that never starts": (mute_mcp_server, "60 s"),
    "an ACP agent that is silent": (partial(acp_agent, "Dawdle.", "cwd: ."), "silent for 60 s; kept"),
    "an ACP agent that is silent when cancelled": (partial(acp_agent, "Freeze."), "2 s; replaced"),
    "an ACP agent that goes on when cancelled": (partial(acp_agent, "Chatter."), "2 s; replaced"),
    "an ACP agent that dies after 100 lines": (partial(acp_agent, "Die."), ":\n  line 60 "),
    "instructions of 128 KiB for Claude Code": (partial(claude_told, 128 * 1024), "128 KiB"),
}

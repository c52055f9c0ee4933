"""Input at each stated limit and past it. `python -m tests.faults.limit_cases NAME` tries one in the current folder.

A case gives some text or raises a `KediError`, and either must hold the words beside it.
"""

import io
import itertools
import json
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from functools import partial
from pathlib import Path

import kedi
from kedi.errors import KediError
from tests.faults import agent_limit_cases, capacity_cases, learning_cases, waiting_cases
from tests.support import limits
from tests.support.programs import run

MIB = 2**20
SAY = "@say(text: Any):\n  [said] << <text>\n  = <said>\n"


def loop(times):
    return run(f"[n: int] = `0`\n> loop: `n < {times}`:\n  [n] := `n + 1`\n= ran <n> times")


def sounds(*sizes):
    for number, size in enumerate(sizes):
        with open(f"{number}.mp3", "wb") as file:
            file.write(b"ID3\x04" + bytes([number]))
            file.truncate(size)
    loaded = f"[Audio.from_path(f'{{n}}.mp3') for n in range({len(sizes)})]"
    model = "> import: media\n> model: openai-chat:fake-audio\n"
    return run(f"{model}[heard: list] = `{loaded}`\n[said] << Name <<heard>>\n= <said>")


def picture(width, height):
    from PIL import Image

    Image.new("1", (width, height)).save("vast.png")
    return run("> import: media\n[seen: Image] = `Image.from_path('vast.png')`\n[said] << Name <<seen>>\n= <said>")


def scanned_page():
    from tests.documents.test_pages import pdf, scan

    Path("scan.pdf").write_bytes(
        pdf(scan).replace(b"/Height 4 ", b"/Height 90000 ").replace(b"/Width 8", b"/Width 90000")
    )
    return [len(page.image.data) for page in kedi.pages("scan.pdf")]


def sized(key, length):
    """Both the text and the sound have that length."""
    if key.startswith("media_limit"):
        with kedi.context(settings=dict([key.split(": ")])):
            return sounds(length)
    return run(f"> settings:\n  {key}\n[said] << <`'x' * {length}`>\n= <said>")


def video(fps):
    Path("tide.mp4").write_bytes(b"\0\0\0\x18ftypmp42".ljust(100, b"\0"))
    return run(f"> import: media\n= `video('tide.mp4', fps={fps}) and 'taken'`")


def chunked(length):
    sizes = list(map(len, kedi.chunks("x" * length)))
    return f"{sum(sizes):,} characters, at most {max(sizes)}"


def printed_table(rows, line):
    return run(
        f"[table] = `__import__('pandas').DataFrame({{'a': ['x' * 1000] * {rows}}}, dtype=object)`\n{line}\n= printed"
    )


def csv_cell(length, titles=0):
    from kedi_lang.cli import main

    Path("size.kedi").write_text("@size(text) -> str:\n  = `f'size {len(text)}'`")
    Path("in.csv").write_text("A title\n" * titles + f"id,text\n1,{'x' * length}\n")
    with redirect_stdout(shown := io.StringIO()), redirect_stderr(shown):
        status = main(["map", "size.kedi", "size", "in.csv", "--output", "out.csv"])
    return shown.getvalue() if status else Path("out.csv").read_text()[-40:]


def skill(size):
    from kedi_lang.agents.skills import skill_text

    Path("tides").mkdir()
    with open("tides/SKILL.md", "wb") as file:
        file.truncate(size)
    try:
        return f"read {len(skill_text(Path(), 'tides'))}"
    except ValueError as error:
        return error


def skills(most):
    for number in range(101):
        (folder := Path(f".agents/skills/s{number:03}")).mkdir(parents=True)
        (folder / "SKILL.md").write_text("x" * 256 * 1024)
    return agent_limit_cases.told(f"> skills:\n  enabled: true\n  max_skills: {most}", [("list_skills", {"all": True})])


def with_say(expression):
    """The procedure's methods raise as Python's own functions do."""
    with kedi.interactive() as session:
        try:
            return eval(expression, {"say": session.execute(f"{SAY}= `say`")})
        except ValueError as error:
            return error


def rows_ahead():
    """The first row waits until no other starts any more."""
    started = []

    def note(row):
        seen = -1
        while row == 0 and seen != len(started):
            seen = len(started)
            time.sleep(3)
        started.append(row)
        return seen

    with kedi.interactive(env={"note": note}) as session:
        ahead = session.execute("@row(n: int) -> int:\n  = `note(n)`\n= `row`").map(range(60_000))[0]
    return "held back" if 49_000 < ahead <= 50_000 else f"{ahead} ahead"


def stream_ahead():
    rows = itertools.count()
    with kedi.interactive() as session:
        next(results := session.execute(f"{SAY}= `say`").stream(rows, concurrency=64))
        time.sleep(5)
        results.close()
    return "held back" if 64 < (ahead := next(rows) - 1) <= 4 * 64 else f"{ahead} ahead"


def failing_alike(count):
    with kedi.interactive() as session:
        try:
            session.execute("@row(n: int) -> float:\n  = `1 / 0`\n= `row`").map(range(count), concurrency=1)
        except kedi.BatchError as error:
            return f"{count - len(error.untried)} tried"


def a2a(text="hello", schema=None, padding=0):
    import httpx2

    from kedi_lang.adapters.a2a.structured import METADATA_KEY
    from tests.support.a2a_servers import SECRETS, served

    message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": text}]}
    metadata = {METADATA_KEY: {"version": 1, "schemaJson": json.dumps(schema)}} if schema else {}
    body = {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"message": message, "metadata": metadata}}
    headers = {"Authorization": f"Bearer {SECRETS[0]}", "A2A-Version": "1.0", "Content-Type": "application/json"}
    with served(capacity_cases.CLERK) as url, httpx2.Client(trust_env=False, timeout=None) as client:
        reply = client.post(f"{url}/a2a", content=json.dumps(body).ljust(padding), headers=headers)
    return reply.json()["result"]["task"]["status"] if reply.is_success else f"HTTP {reply.status_code}"


def nested_schema(levels):
    return {"items": nested_schema(levels - 1)} if levels else {}


def sandboxed(code):
    from kedi_lang.sandbox import CodeError, run_code_and_wait

    try:
        return f"gave {len(run_code_and_wait(code).value):,}"
    except CodeError as error:
        return error


TOOL_LOOP = "> adapter: pydantic\n@look():\n  > tool:\n    risk: read_only\n  = seen\n> use: look\n[said] << look again"
_TAUGHT = "say.with_examples([{'text': 'a', 'said': 'b'}], expected='said', k=101)"
CASES = {
    **{f"{name}, at the limit": (partial(run, source), "ok") for name, source in limits.WITHIN.items()},
    **{f"{name}, past it": (partial(run, source), words) for name, (source, words) in limits.BEYOND.items()},
    "10,000 iterations": (partial(loop, 10_000), "ran 10000 times"),
    "10,001 iterations": (partial(loop, 10_001), "10,000"),
    "a sound of 20 MB": (partial(sounds, 20 * MIB), "answered"),
    "a sound of 4 GB": (partial(sounds, 2**32), "limit of 20 MB"),
    "100 MB of media": (partial(sounds, *[20 * MIB] * 5), "answered"),
    "120 MB of media": (partial(sounds, *[20 * MIB] * 6), "limit of 100 MB"),
    "80 million pixels": (partial(picture, 10_000, 8_000), "answered"),
    "80 million pixels and a row": (partial(picture, 10_000, 8_001), "limit of 80 million"),
    "a page of 8 billion pixels": (scanned_page, "limit of 80 million"),
    "a sound at media_limit": (partial(sized, "media_limit: 2MB", 2 * MIB), "answered"),
    "a sound past media_limit": (partial(sized, "media_limit: 2MB", 2 * MIB + 1), "media_limit"),
    "a prompt at context_limit": (partial(sized, "context_limit: 128000", 92_416), "answered"),
    "a prompt past context_limit": (partial(sized, "context_limit: 128000", 92_417), "context_limit"),
    "a context_limit of 32,767": (partial(sized, "context_limit: 32767", 1), "at least 32768"),
    "a video at 24 frames a second": (partial(video, 24), "taken"),
    "a video at 25 frames a second": (partial(video, 25), "24"),
    "a word of 20 million characters in chunks": (partial(chunked, 20_000_000), "20,000,000 characters, at most 2000"),
    "a table of 19 MB in a prompt": (partial(printed_table, 19_000, "[said] << <table>"), "printed"),
    "a table of 1 GB in a prompt": (partial(printed_table, 10**6, "[said] << <table>"), "limit of 20 MB"),
    "a table of 25 MB as text": (partial(printed_table, 25_000, "[text] = <table>"), "printed"),
    "a table of 1 GB as text": (partial(printed_table, 10**6, "[text] = <table>"), "limit of 20 MB"),
    "a header on line 50": (partial(csv_cell, 7, titles=49), "size 7"),
    "a header on line 51": (partial(csv_cell, 7, titles=50), "needs a column named text"),
    "a cell of 16 million characters": (partial(csv_cell, 16_000_000), "size 16000000"),
    "a cell of 17 million characters": (partial(csv_cell, 17_000_000), "line 2"),
    "a skill of 256 KiB": (partial(skill, 256 * 1024), "read 262144"),
    "a skill of 4 GB": (partial(skill, 2**32), "256 KiB"),
    "100 skills of 101": (partial(skills, 100), '"s099"]'),
    "max_skills of 101": (partial(skills, 101), "1 to 100"),
    "1,024 rows at once": (partial(with_say, "len(say.map(range(2048), concurrency=1024))"), "2048"),
    "1,025 rows at once": (partial(with_say, "say.map(range(2048), concurrency=1025)"), "1,024"),
    "101 votes": (partial(with_say, "say.with_votes(101)"), "100"),
    "101 examples": (partial(with_say, _TAUGHT), "100"),
    "rows ahead of a slow one": (rows_ahead, "held back"),
    "an endless stream that nobody reads": (stream_ahead, "held back"),
    "a million rows that fail alike": (partial(failing_alike, 10**6), "20 tried"),
    "a model that never stops calling tools": (partial(run, TOOL_LOOP), "50 turns"),
    "a wait of over five minutes": (partial(run, "[said] << wait\n= <said>"), "Try again in 5 minutes"),
    "an A2A request of 1 MiB": (partial(a2a, padding=MIB), "COMPLETED"),
    "an A2A request of 1 MiB and a byte": (partial(a2a, padding=MIB + 1), "HTTP 413"),
    "an A2A task of 100,000 characters": (partial(a2a, "x" * 100_000), "COMPLETED"),
    "an A2A task of 100,001 characters": (partial(a2a, "x" * 100_001), "limit of 100,000"),
    "an A2A answer of 2**53 - 1": (partial(a2a, f"repeat {2**53 - 1}", {"type": "integer"}), "COMPLETED"),
    "an A2A answer of 2**53": (partial(a2a, f"repeat {2**53}", {"type": "integer"}), "json-utf8"),
    "an A2A answer of 2 MiB": (partial(a2a, "ramble"), "limit of 1,048,576"),
    "a schema of 33,000 bytes": (partial(a2a, schema={"description": "x" * 33_000}), "32,768 bytes"),
    "a schema of 33 levels": (partial(a2a, schema=nested_schema(33)), "deeper"),
    "a schema that backtracks": (partial(a2a, "spell", {"pattern": "^(a+)+$"}), "within 5 s"),
    "sandbox memory": (partial(sandboxed, "x = []\nwhile True: x.append('a' * 10**6)"), "memory limit"),
    "sandbox time": (partial(sandboxed, "while True: pass"), "time limit"),
    "sandbox sleep": (partial(sandboxed, "import time\nwhile True: time.sleep(1)"), "sleep limit"),
    "sandbox code": (partial(sandboxed, "1" * 20_001), "20,001 characters"),
    "sandbox printing": (partial(sandboxed, "while True: print('a' * 99)"), "256,000 bytes"),
    "a sandbox result of 8 MB": (partial(sandboxed, "'a' * 8_000_000"), "gave 8,000,000"),
    "a sandbox result of 9 MB": (partial(sandboxed, "'a' * 9_000_000"), "8,000,000 bytes"),
    "sandbox values": (partial(sandboxed, "x = [1]\nfor _ in range(50): x = [x, x]\nx"), "100,000 values"),
    "sandbox nesting": (partial(sandboxed, "x = []\nfor _ in range(99): x = [x]\nx"), "64 deep"),
    **agent_limit_cases.CASES,
    **capacity_cases.CASES,
    **learning_cases.CASES,
    **waiting_cases.CASES,
}

if __name__ == "__main__":
    try:
        said = CASES[sys.argv[1]][0]()
    except KediError as error:
        said = error.render()
    (peak,) = (line.split()[1] for line in Path("/proc/self/status").read_text().splitlines() if "VmHWM" in line)
    Path("outcome.json").write_text(json.dumps({"said": str(said)[-2000:], "peak": int(peak) * 1024}))

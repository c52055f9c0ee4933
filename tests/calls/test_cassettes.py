import asyncio
import itertools
import json
import math
import re
import resource
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import kedi
from kedi.errors import CassetteError, CassetteMissError, InvalidReplyError
from kedi_lang.model.identity import portable_name
from kedi_lang.store.cassette_file import CassetteFile
from kedi_lang.store.lines import encode
from tests.support.fake_provider import KEY, HttpError
from tests.support.programs import calling, failure, in_turn, run

THREE_SAMPLES = "[said] = `[]`\n> loop [i]: `range(3)`:\n  [r] << Pick one.\n> map:\n  `said.append(r)`\n= `said`"
VERSION_1 = Path(__file__).with_name("version_1.jsonl")


@pytest.fixture
def tape(tmp_path, provider):
    numbers = itertools.count()
    provider.script = lambda request: f"answer {next(numbers)}"
    kedi.configure(adapter="direct", cassette=tmp_path / "new" / "calls.jsonl")
    return tmp_path / "new" / "calls.jsonl"


@pytest.fixture
def mode(monkeypatch):
    return lambda name: monkeypatch.setenv("KEDI_CASSETTE_MODE", name)


def test_samples_stay_distinct_and_replay_in_their_order(tape, provider, mode):
    first = run(THREE_SAMPLES)
    assert run(THREE_SAMPLES) == first and len(set(first)) == len(provider.requests) == 3
    mode("replay")
    assert "sample 3" in failure(THREE_SAMPLES.replace("range(3)", "range(4)"), kind=CassetteMissError).message


def test_samples_are_numbered_by_source_order_not_by_arrival(tape, provider):
    async def script(request):
        await asyncio.sleep(0.1 * (request.prompt == "slow"))
        return f"{len(provider.requests)}" if request.prompt.startswith("On") else "same"

    provider.script = script
    program = "[a] << slow\n[b] << quick\n[c] << On <a>.\n[d] << On <b>.\n= `c, d`"
    with kedi.context(max_workers=2):
        first = run(program)
    with kedi.context(parallel=False):
        assert run(program) == first
    entries = [json.loads(line) for line in tape.read_text().splitlines()]
    assert {entry["sample"]: entry["reply"] for entry in entries[2:]} == dict(enumerate(first))


def test_python_calls_in_a_script_are_separate_samples(tape):
    with kedi.interactive() as session:
        ask = session.execute("@ask():\n  [r] << Pick one.\n  = <r>\n= `ask`")
        assert len({ask(), ask()}) == 2


def test_a_replay_needs_no_key_and_imports_no_sdk(tape, provider, tmp_path):
    provider.script = lambda request: {"n": 4}
    source = (
        "```\nimport sys\n```\n> model: openai:x\n>> Count [n: int].\n= `n, {'pydantic_ai', 'openai'} & {*sys.modules}`"
    )
    with kedi.context(adapter="pydantic"):
        run(source)
    variables = {"KEDI_CASSETTE": str(tape), "KEDI_CASSETTE_MODE": "replay", "HOME": str(tmp_path)}
    done = subprocess.run([sys.executable, "-m", "kedi", "-c", source], env=variables, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("(4, set())\n", "")


@pytest.mark.parametrize(
    ("change", "member"),
    [("> system: New.", "instructions"), ("> model: openai-chat:b", "model"), ("> settings:\n  seed: 1", "settings")],
)
def test_a_miss_shows_how_the_nearest_request_differs(tape, mode, change, member):
    run("[a] << Something else entirely.\n[r] << Name a port.")
    mode("replay")
    assert f"differs:\n  {member}\n" in failure(f"{change}\n[r] << Name a port.", kind=CassetteMissError).message


def test_credentials_and_timeouts_are_neither_stored_nor_identifying(tape, provider):
    provider.script = lambda request: f"echo {KEY}"
    run('> settings:\n  timeout: 9\n  extra_headers: `{"X-Api-Key": "hush-hush-0123"}`\n[r] << hello')
    run("[r] << hello  # a comment")
    assert len(provider.requests) == 1
    assert not any(secret in tape.read_text() for secret in (KEY, "hush-hush", "timeout"))


def test_refresh_remakes_each_call_once_a_session(tape, mode):
    run("[r] << hello")
    mode("refresh")
    with kedi.interactive() as session:
        assert [session.execute("[r] << hello\n= <r>") for _ in range(2)] == ["answer 1"] * 2
    mode("replay")
    assert run("[r] << hello\n= <r>") == "answer 1"


def test_a_lasting_failure_is_replayed_and_auto_tries_again(tape, provider, mode):
    provider.script = in_turn("x", "y", "z", {"n": 1})
    recorded = failure(">> Count [n: int].", kind=InvalidReplyError).message
    mode("replay")
    assert failure(">> Count [n: int].", kind=InvalidReplyError).message == recorded
    mode("auto")
    assert run(">> Count [n: int].\n= `n`") == 1


def test_a_wrong_key_is_not_recorded(tape, provider):
    provider.script = in_turn(HttpError(401))
    failure("[r] << hello")
    assert tape.read_bytes() == b""


def test_a_replayed_answer_is_validated_again(tape, provider, mode):
    provider.script = lambda request: {"n": 4}
    run(">> Count [n: int].")
    tape.write_text(tape.read_text().replace(r"\"n\": 4", r"\"n\": true"))
    mode("replay")
    assert "recorded reply does not fit" in failure(">> Count [n: int].").message


def test_history_replays(tape, provider):
    program = "> history: enabled\n[a] << one\n[b] << two\n= <a> <b>"
    assert run(program) == run(program) and len(provider.requests) == 2


def test_a_cassette_of_another_model_prevents_a_silent_switch_to_the_embedded_one(tape, monkeypatch):
    run("[r] << hello")
    monkeypatch.delenv("KEDI_ADAPTER_MODEL")
    assert "holds calls to openai-chat:fake" in failure("[r] << hello", kind=CassetteMissError).message


def test_a_local_model_counts_by_its_name():
    assert {portable_name(f"local:{path}") for path in ("/a/m.gguf", "b/m.gguf", "C:\\m.gguf")} == {"local:m.gguf"}
    assert portable_name("local:owner/repo") == "local:owner/repo"


@pytest.mark.parametrize("cut", [1, 30, -20])
def test_a_torn_last_line_is_dropped_and_later_lines_stay_readable(tape, provider, caplog, cut):
    run("[r] << one")
    tape.write_bytes(tape.read_bytes() + tape.read_bytes()[:cut])
    run("[r] << one\n[s] << two")
    assert "Line 2" in caplog.text and "cut short" in caplog.text
    assert [json.loads(line)["request"]["prompt"] for line in tape.read_text().splitlines()] == ["one", "two"]


@pytest.mark.parametrize(
    "resave",
    [
        lambda b: b.replace(b"\n", b"\r\n"),
        lambda b: b"\xef\xbb\xbf" + b,
        bytes.rstrip,
        lambda b: b"\n" + b + b"\x0c\n\n",
        lambda b: b.replace(b"\n", b"\x0c\n"),
        lambda b: re.sub(rb'(": \d+)', rb"\1.0", b),
    ],
)
def test_a_cassette_reads_the_same_after_an_editor_or_git_saved_it(tape, provider, resave):
    first = run(THREE_SAMPLES)
    tape.write_bytes(resave(tape.read_bytes()))
    for _ in range(2):
        assert run("[x] << new\n" + THREE_SAMPLES) == first
    assert len(provider.requests) == 4


def test_a_line_cut_at_any_byte_is_dropped(tmp_path):
    request = {"model": "m", "settings": {"a": [True, None, -1.5e-7, -math.inf]}, "prompt": 'é"\n\x00😀\ud800'}
    line = encode({"id": "a", "request": request, "reply": "b"})
    for cut in range(len(line) - 1):
        (tmp_path / "torn.jsonl").write_bytes(line + line[:cut])
        assert len(list(CassetteFile(tmp_path / "torn.jsonl").entries())) == 1


def call_with(members):
    return b'{"kedi_cassette": 1, "id": "a", "request": {"model": "m"}, "reply": "b", ' + members + b"}"


DAMAGED_LINES = {
    "is not JSON, but a conflict mark": b"<<<<<<< HEAD",
    "not a recorded call: it has no version number": b"[1]",
    "format version 2": b'{"kedi_cassette": 2}',
    "has no id": b'{"kedi_cassette": 1}',
    "delimiter at column 84": call_with(b'"row": "a"b"'),
    "Extra data": call_with(b'"row": "a"') + b"x",
    "not UTF-8": call_with(b'"row": "caf\xe9"'),
    "starts in the middle": b"\r".join([call_with(b'"row": "a"')] * 2),
    "too many digits": call_with(b'"sample": ' + b"9" * 5000),
    "nested deeper": call_with(b'"sample": ' + b"[" * 100_000),
    "500 levels": call_with(b'"sample": ' + b"[" * 600 + b"]" * 600),
    "its row is not": call_with(b'"row": null'),
    "its reply is not": call_with(b'"failure": {"message": "no"}, "reply": 1'),
    "its usage is not": call_with(b'"usage": {"input_tokens": NaN}'),
    "its tool_turns is not": call_with(b'"tool_turns": [{"role": "tool", "text": "7"}]'),
}


@pytest.mark.parametrize("ending", [b"", b"\n"])
@pytest.mark.parametrize("mention", DAMAGED_LINES)
def test_other_damage_names_the_line_and_is_left_as_it_is(tape, mention, ending):
    run("[r] << one")
    tape.write_bytes(damaged := tape.read_bytes() + DAMAGED_LINES[mention] + ending)
    message = failure("[r] << two", kind=CassetteError).message
    assert message.startswith("line 2 of") and mention in message and tape.read_bytes() == damaged


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-be"),
    ],
)
def test_a_cassette_saved_in_an_unreadable_form_is_not_written_to(tape, resave):
    run(THREE_SAMPLES)
    tape.write_bytes(saved := resave(tape.read_text()))
    assert failure("[r] << new", kind=CassetteError).message.startswith("line 1 of") and tape.read_bytes() == saved


def test_lines_moved_under_an_open_cassette_never_give_another_calls_reply(tmp_path):
    lines = {name: encode({"id": name, "request": {"model": "m"}, "reply": name}) for name in "abcd"}
    cassette = CassetteFile(tmp_path / "calls.jsonl")
    for order in ("abc", "bacd"):
        cassette.path.write_bytes(b"".join(map(lines.get, order)))
        assert cassette.find("a")["reply"] == "a"


def test_a_file_deleted_under_a_live_session_is_recorded_anew(tape):
    with kedi.interactive() as session:
        session.execute("[r] << one")
        tape.unlink()
        assert session.execute("[r] << one\n= <r>") == "answer 1"
    assert json.loads(tape.read_text())["reply"] == "answer 1"


def test_an_unwritable_cassette_fails_before_the_call_is_paid_for(provider, tmp_path):
    (tmp_path / "file").touch()
    kedi.configure(cassette=tmp_path / "file" / "calls.jsonl")
    assert "cannot be" in failure("[r] << hello", kind=CassetteError).message
    assert provider.requests == []


@contextmanager
def files_limited_to(size):
    """The kernel refuses longer files as a full disk would, after writing the part that fits."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_is_an_error_and_the_answer_is_not_paid_for_twice(tape, provider):
    run("[r] << one")
    whole = tape.read_bytes()
    with files_limited_to(len(whole) + 20):
        error = failure("[r] << two", kind=CassetteError)
    assert "cannot be written" in error.message and tape.read_bytes() == whole
    assert run("[r] << two\n= <r>") == "answer 1"
    assert len(provider.requests) == len(tape.read_text().splitlines()) == 2


def test_several_processes_append_to_one_file(tape, provider):
    source = "> adapter: direct\n> loop [i]: `range(100)`:\n  [r] << <`args.who`> <i>"
    command = [sys.executable, "-m", "kedi", "-c", source, "--cassette", tape, "--who"]
    assert [process.wait() for process in [subprocess.Popen([*command, who]) for who in "abc"]] == [0, 0, 0]
    assert len({entry["id"] for entry in CassetteFile(tape).entries()}) == 300


def test_a_stored_version_1_cassette_still_replays():
    kedi.configure(cassette=VERSION_1, cassette_mode="replay")
    assert run(VERSION_1.with_suffix(".kedi").read_text()) == "Porto, Tagus"


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 1200), st.integers(0, 40), st.binary(max_size=6)), max_size=3))
def test_any_damage_gives_entries_or_a_cassette_error(tmp_path, edits):
    data = bytearray(VERSION_1.read_bytes())
    for start, length, replacement in edits:
        data[start : start + length] = replacement
    (tmp_path / "damaged.jsonl").write_bytes(data)
    cassette = CassetteFile(tmp_path / "damaged.jsonl")
    try:
        assert all(cassette.find(entry["id"])["id"] == entry["id"] for entry in cassette.entries())
    except CassetteError as error:
        assert error.message.startswith("line ")


def members_of(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list) and key != "request":
            yield from members_of(value[key])


def test_a_wrong_value_in_any_field_is_replayed_or_refused_by_its_line(tape, provider, session):
    provider.script = calling(("path_exists", {"path": "a"}))
    look = "@look(n: int):\n  > use: readonlyfs\n  [r] << Look.\n  = <r>\n= `look`"
    look = session.execute(f"> import: filesystem\n> adapter: pydantic\n> model: openai-chat:gpt-4o-mini\n{look}")
    look.estimate([1])
    entry, outcomes = json.loads(tape.read_text()), set()
    for holder, key in list(members_of(entry)):
        for wrong in (None, False, -1, math.nan, 10**400, "\ud800", [[]], {"a": 1}):
            kept, holder[key] = holder[key], wrong
            tape.unlink()
            tape.write_text(json.dumps(entry) + "\n")
            holder[key] = kept
            try:
                outcomes.add(look.estimate([1]).calls)
            except CassetteError as error:
                outcomes.add(re.search(r"line \d+", error.message)[0])
    assert outcomes == {1, "line 1"}

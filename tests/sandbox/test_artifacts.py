"""Artifacts: a large tool result is stored, and the model looks inside it."""

import base64
import json
import re
from dataclasses import fields
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kedi
from kedi import ArtifactStream, errors
from kedi_lang.artifacts import bodies, passages, reading
from kedi_lang.model.events import Caution
from kedi_lang.syntax.tool_mode_keys import ARTIFACTS_KEYS
from tests.support.fake_provider import HttpError, UseTools
from tests.support.harnesses import eventually
from tests.support.jobs import cell
from tests.support.programs import Watcher, calling, failure, run

LOG = "".join(f"line {n}: {'the pumps were leaking' if n == 700 else 'all is calm'}\n" for n in range(6000))
ROWS = {"rows": [{"n": n, "a/b": "é"} for n in range(50)], "count": 50}
SECRET = "sk-harbour-0123456789"
REF = "tool_call_result_1"
ASK = "> use: fetch\n[r] << hello\n= <r>"
TOOLS = ["search_artifacts", "read_artifact", "run_artifact_code", "release_artifact"]


def policy(**keys):
    return "> artifacts:\n" + "".join(f"  {key}: {value}\n" for key, value in keys.items())


def fetch(what):
    return "fetch", {"what": what}


def read(**arguments):
    return "read_artifact", {"ref_id": REF, **arguments}


def compute(code, refs=(REF,)):
    return "run_artifact_code", {"code": code, "artifact_refs": list(refs)}


@pytest.fixture
def results(tmp_path, monkeypatch):
    """What the tool `fetch` gives, by its argument. A function among them is called."""
    known = {"log": LOG, "rows": ROWS, "small": "calm"}

    @kedi.tool(risk="read_only")
    def fetch(what: str):
        return known[what]() if callable(known[what]) else known[what]

    monkeypatch.chdir(tmp_path)
    kedi.configure(tools=[fetch])
    return known


@pytest.fixture
def heard(provider, results):
    def ask(*calls, head="> artifacts: enabled\n"):
        provider.script = calling(*calls)
        run(head + ASK)
        return [json.loads(text) if text.startswith("{") else text for text in provider.requests[-1].tool_results]

    return ask


@pytest.mark.parametrize("head", ["", "> artifacts: disabled\n", policy(enabled="false") + policy(threshold="1b")])
def test_without_artifacts_nothing_is_stored_or_refused(heard, provider, head):
    assert heard(fetch("log"), head=head) == [LOG] and list(provider.requests[0].tools) == ["fetch"]


@pytest.mark.parametrize("adapter", ["pydantic", "langchain"])
def test_a_large_result_is_stored_and_read_in_parts(heard, provider, adapter):
    small, reference, again, start, tail, found, listed = heard(
        *(fetch("small"), fetch("log"), fetch("log")),
        read(max_chars=9999, offset=5),
        read(max_chars=12, offset_from="end"),
        read(pattern="leaking"),
        ("search_artifacts", {"query": "fetch"}),
        head=f"> adapter: {adapter}\n> requires: artifacts\n" + policy(threshold="1gb", preview_chars=7),
    )
    assert small == "calm" and reference == again and list(provider.requests[0].tools) == ["fetch", *TOOLS]
    assert (reference["ref_id"], reference["preview"], reference["size_bytes"]) == (REF, "line 0:", len(LOG))
    assert "6,000 lines" in reference["summary"] and reference["created_at"] < reference["expires_at"]
    assert start["content"] == LOG[5:4005] and start["continuation"]["offset"] == start["next_offset"] == 4005
    assert (start["requested_max_chars"], start["applied_max_chars"], start["complete"]) == (9999, 4000, False)
    assert tail["content"] == "all is calm\n" and found["complete"]
    assert [match["match_offset"] for match in found["matches"]] == [LOG.index("leaking")]
    assert [one["ref_id"] for one in listed["artifacts"]] == [REF] and "calm" not in json.dumps(listed)


def test_json_is_canonical_and_has_paths_and_bytes_read_as_base64(heard, results):
    results["raw"] = b"\xff\x00" * 9
    reference, part, missing, mixed, raw = heard(
        *(fetch("rows"), read(path="/rows/3/a~1b"), read(path="/rows/50"), read(path="/rows", pattern="n")),
        fetch("raw"),
        head=policy(threshold=0),
    )
    assert (
        reference["preview"].startswith('{"count":50,"rows":[{"a/b":"é","n":0}')
        and "count, rows" in reference["summary"]
    )
    assert (part["content"], part["complete"]) == ('"é"', True) and "step 2" in missing and "combined" in mixed
    assert (base64.b64decode(raw["preview"]), raw["size_bytes"]) == (results["raw"], 18)


@settings(max_examples=40)
@given(st.lists(st.text("aé\n ", max_size=30), max_size=6), st.text("aé", min_size=1, max_size=3), st.integers(1, 20))
def test_blocks_do_not_show(pieces, pattern, length):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bodies, "_BLOCK_CHARS", 8)
        text, body = "".join(pieces), bodies.Body(pieces, is_binary=False, folder=None, most_bytes=999)
        assert body.text() == text and body.text(length, 2 * length) == text[length : 2 * length]
        assert list(reading._places(body, pattern)) == [found.start() for found in re.finditer(pattern, text)]
        parts = list(passages._passages(body, length))
        assert "".join(passage for _, passage in parts) == text
        assert all(passages._first_passage(text[at : at + length + 1], length) == passage for at, passage in parts)


def test_a_query_finds_passages_by_their_stems_and_indexes_once(heard, monkeypatch):
    indexed, cut = [], passages._passages
    monkeypatch.setattr(passages, "_passages", lambda body, length: indexed.append(length) or cut(body, length))
    asking = {"ref_id": REF, "query": 'leaks AND "pump*', "max_chars": 900}
    _, found, again, longer, empty = heard(
        fetch("log"),
        *[("query_artifact", asking)] * 2,
        ("query_artifact", asking | {"top_k": 1}),
        ("query_artifact", asking | {"query": "?"}),
        head=policy(query_artifacts="enabled"),
    )
    (match,) = found["matches"]
    assert "leaking" in match["content"] == LOG[match["offset"] : match["end_offset"]] and "1 to 64 words" in empty
    assert again == found and "leaking" in longer["matches"][0]["content"] and indexed == [300, 900]


def test_numpy_numbers_are_numbers(heard, results):
    row, text = {"a": np.int64(3), "b": np.float32(0.1), "c": np.True_}, '{"a":3,"b":0.1,"c":true}'
    results.update(row=row, stream=lambda: ArtifactStream.json_items([row]))
    whole, streamed = heard(fetch("row"), fetch("stream"), head=policy(threshold=0, store="file"))
    assert (whole["preview"], streamed["preview"]) == (text, f"[{text}]")
    coded = heard(("execute_code", {"code": "await fetch(what='row')"}), head="> codemode:\n  preload_tools: fetch\n")
    assert [coded[0]["result"]] == heard(fetch("row"), head="") == [json.loads(text)]


def test_code_sees_only_its_references_and_a_large_value_is_stored_in_turn(heard):
    whole = f"text = ''.join(iter_artifact('{REF}'))\n"
    _, counted, unlisted, quoting, derived, _, evaluated, endless, part = heard(
        fetch("log"),
        compute(whole + f"[text.count('calm'), find_artifact('{REF}', 'pumps', context_chars=0)[0]['content']]"),
        compute(f"get_artifact('{REF}')", refs=()),
        compute(whole + "int(text[:40])"),
        compute(whole + "text.upper()"),
        ("release_artifact", {"ref_id": REF}),
        compute("eval('1')", refs=()),
        compute("x = []\nwhile True: x.append('a' * 10**6)", refs=()),
        read(ref_id="artifact_code_result_1", max_chars=4),
        head="> artifacts: enabled\n> approval: allow\n",
    )
    assert counted == '[5999,"pumps"]' and "not in artifact_refs" in unlisted
    assert quoting.endswith("ValueError") and "calm" not in quoting
    assert derived["ref_id"] == "artifact_code_result_1" and part["content"] == "LINE"
    assert "TypeError" in evaluated and "memory limit" in endless


def test_releasing_needs_approval_and_may_be_repeated(heard):
    release = "release_artifact", {"ref_id": REF}
    assert "denied" in heard(fetch("log"), release)[1]
    _, first, second, dead, unknown = heard(
        fetch("log"), release, release, read(), read(ref_id="x"), head="> approval: allow\n> artifacts: enabled\n"
    )
    assert (first["already_released"], second["already_released"]) == (False, True)
    assert "was released" in dead and "no artifact x" in unknown


def test_files_are_private_hold_no_key_and_go_when_they_expire_or_the_session_ends(
    provider, results, tmp_path, monkeypatch
):
    monkeypatch.setenv("HARBOUR_API_KEY", SECRET)
    results["keyed"] = lambda: ArtifactStream.text(["a", SECRET[:9], SECRET[9:]])
    folder = tmp_path / ".kedi" / "artifacts"
    with kedi.interactive(artifacts={"store": "file", "threshold": 0, "cleanup_interval": "20ms"}) as session:
        provider.script = calling(fetch("keyed"))
        session.execute(ASK)
        (file,) = folder.iterdir()
        assert file.read_text() == "a[redacted]" and not file.stat().st_mode & 0o077
        provider.script = calling(fetch("log"))
        session.execute(policy(idle_ttl="50ms") + ASK)
        eventually(lambda: list(folder.iterdir()) == [file])
        provider.script = calling(read(ref_id="tool_call_result_2"), read())
        expired, live = session.execute(ASK).split(" | ")
        assert "has expired" in expired and "[redacted]" in live
    assert not list(folder.iterdir())


def test_streams(heard, results, tmp_path):
    async def items():
        for n in range(3):
            yield {"n": n}

    def breaking():
        yield LOG
        raise OSError("calm")

    used = ArtifactStream.text(["a", "b"])
    results.update(items=lambda: ArtifactStream.json_items(items()), raw=lambda: ArtifactStream.bytes([b"ab", b"cd"]))
    results.update(used=used, broken=lambda: ArtifactStream.text(breaking()))
    whole = '[{"n":0},{"n":1},{"n":2}]'
    assert heard(fetch("items"), head="") == heard(fetch("items")) == [whole]
    stored, raw, short = heard(fetch("items"), fetch("raw"), fetch("used"), head=policy(threshold=4))
    assert (stored["preview"], raw["preview"], short) == (whole, "YWJjZA==", "ab")
    with pytest.raises(errors.ArtifactStreamError, match="has been read"):
        heard(fetch("used"))
    with pytest.raises(errors.ArtifactStreamError, match="OSError after 1") as raised:
        heard(fetch("broken"), head=policy(store="file", path="kept"))
    assert "calm" not in raised.value.message and not list((tmp_path / "kept").iterdir())


def test_what_cannot_be_stored_or_shown(heard, results):
    results.update(odd=object(), endless=lambda: ArtifactStream.text(iter(lambda: "a" * 9999, None)))
    with Watcher() as watcher:
        rows, refused = heard(
            fetch("rows"), fetch("log"), head=policy(threshold=0, exclude_tools='`["fetch", "fech"]`')
        )
    assert rows == ROWS and "larger than 100,000 bytes" in refused and "fech" in watcher.seen(Caution)[0].text
    assert heard(fetch("odd"), head=policy(threshold=0))[0]["logical_type"] == "object"
    with pytest.raises(errors.ArtifactSerializationError):
        heard(fetch("odd"), head=policy(threshold=0, store="file"))
    with pytest.raises(errors.ArtifactQuotaExceededError, match="max_artifacts"):
        heard(fetch("rows"), fetch("rows"), fetch("log"), head=policy(threshold=0, max_artifacts=1))
    with pytest.raises(errors.ArtifactQuotaExceededError, match="session_quota"):
        heard(fetch("endless"), head=policy(session_quota="1mb"))


def test_the_policy_and_its_faults(provider, results):
    chosen = kedi.ArtifactPolicy(threshold="1.5 KiB", session_quota="2mb", ttl=timedelta(minutes=2), idle_ttl="500ms")
    assert (chosen.threshold, chosen.session_quota, chosen.ttl, chosen.idle_ttl) == (1536, 2_000_000, 120, 0.5)
    assert list(ARTIFACTS_KEYS) == [member.name for member in fields(chosen)]
    for wrong in ({"threshold": "8 furlongs"}, {"ttl": 0}, {"treshold": 1}, {"exclude_tools": "a"}, "yes"):
        with pytest.raises(errors.ArtifactPolicyError):
            kedi.configure(artifacts=wrong)
    assert "ttl cannot be" in failure(policy(ttl="soon")).message
    failure("> adapter: direct\n> artifacts: enabled\n[r] << hi", kind=errors.MissingAdapterCapabilityError)
    with kedi.context(artifacts=chosen):
        run("[r] << hi")
    assert not provider.requests[0].tools


def test_in_code_mode_only_the_final_result_is_stored(heard):
    head = policy(threshold="1kb") + "> codemode:\n  preload_tools: fetch\n"
    short, long = heard(
        ("execute_code", {"code": "log = await fetch(what='log')\nlen(log)"}),
        ("execute_code", {"code": "log"}),
        head=head,
    )
    assert short["result"] == len(LOG) and long["ref_id"] == REF


TWO_CALLS = """> artifacts:
  threshold: 1b
> history: enabled
> use: fetch
@tail(what):
  > history: enabled
  [ref] << Fetch <what>
  [end] << Read <ref>
  = <end>
= `tail`"""


def fetch_then_read(request):
    verb, _, subject = request.prompt.partition(" ")
    if (last := request.messages[-1])["role"] == "tool":
        return json.loads(last["content"])["ref_id" if verb == "Fetch" else "content"]
    return UseTools(fetch(subject) if verb == "Fetch" else read(ref_id=subject, max_chars=4, offset_from="end"))


def test_rows_have_their_own_artifacts_and_a_replay_hits(provider, results, tmp_path):
    results.update({name: f"the same start, then {name}" for name in ("rope", "sail", "mast")})
    provider.script = fetch_then_read

    def job(rows, **options):
        with kedi.interactive(cassette=tmp_path / "c.jsonl", **options) as session:
            return list(cell(session.execute(TWO_CALLS).map)(rows))

    assert job(["rope", "sail"]) == ["rope", "sail"] and len(provider.requests) == 8
    first = {request.tool_results[0] for request in provider.requests if request.tool_results}
    assert len({json.loads(text)["ref_id"] for text in first}) == 2 and "created_at" not in "".join(first)
    assert job(["sail", "rope"], cassette_mode="replay") == ["sail", "rope"] and len(provider.requests) == 8
    assert job(["rope", "sail"], cassette_mode="refresh") == ["rope", "sail"]
    assert {request.tool_results[0] for request in provider.requests[8:] if request.tool_results} == first


def test_a_kept_call_sees_only_the_artifacts_that_it_names(provider, results, tmp_path):
    for options, count in (({}, 1), ({"cassette": tmp_path / "c.jsonl"}, 0)):
        with kedi.interactive(artifacts=True, **options) as session:
            provider.script = calling(fetch("log"))
            session.execute(ASK)
            provider.script = calling(("search_artifacts", {}))
            assert len(json.loads(session.execute("[r] << again\n= <r>"))["artifacts"]) == count


def test_a_resumed_row_hears_that_its_artifact_is_gone_and_gets_it_back_by_the_same_id(provider, results):
    def script(request):
        told = request.tool_results
        if len(told) == 1 and not provider.is_mended:
            raise HttpError(400)
        if len(told) == 4:
            return " | ".join(told[1::2])
        return UseTools(read(ref_id=json.loads(told[0])["ref_id"], max_chars=4) if len(told) % 2 else fetch("log"))

    provider.script, provider.is_mended = script, False
    with kedi.interactive(artifacts=True) as session:
        look = session.execute("> use: fetch\n@look(what):\n  [r] << <what>\n  = <r>\n= `look`")
        with pytest.raises(errors.KediError):
            cell(look.map)(["a"])
        provider.is_mended = True
        gone, again = cell(look.map)(["a"])[0].split(" | ")
    assert "call the tool again" in gone and json.loads(again)["content"] == "line"

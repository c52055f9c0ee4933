"""`kedi a2a serve`, called by Kedi's own client and by hand."""

import asyncio
import json
import random
import signal
import socket
import subprocess
import sys
from base64 import b64decode
from uuid import uuid4

import httpx2
import pytest

from kedi.agent_adapter import A2AAdapter
from kedi.agent_profile import A2AAuthConfig, A2AConnection
from kedi_lang.adapters.a2a import structured
from kedi_lang.cli import main
from kedi_lang.serving.access import Access
from tests.support.a2a_mutations import Mutator
from tests.support.a2a_servers import SECRETS, eventually, served
from tests.support.fake_provider import KEY, HttpError, Said, UseTools
from tests.support.programs import failure, in_turn, run

ANN, BOB = SECRETS
CARD = "/.well-known/agent-card.json"
CLERK = """
> profile: clerk:
    ###
    Keeps the harbour's books.
    ###
    > adapter: direct
    > model: openai-chat:fake
    > system: Be exact.
> export:
    clerk
"""
NUMBER = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
DOUBLING = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(60)} | {"60": {}}


@pytest.fixture
def url(provider):
    with served(CLERK, max_request_bytes=60_000, max_input_chars=1000, max_response_bytes=500) as address:
        yield address


@pytest.fixture(scope="module")
def http():
    with httpx2.Client(trust_env=False, timeout=30) as client:
        yield client


@pytest.fixture
def rpc(http):
    def call(url, method, params, secret=ANN):
        headers = {"Authorization": f"Bearer {secret}", "A2A-Version": "1.0"}
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return http.post(url + "/a2a", json=body, headers=headers).json()

    return call


@pytest.fixture
def send(rpc):
    def task_for(url, text, *, secret=ANN, asked=None, wait=True, **message):
        message = {"messageId": str(uuid4()), "role": "ROLE_USER", "parts": [{"text": text}], **message}
        metadata = {structured.METADATA_KEY: {"version": 1, **asked}} if asked else {}
        params = {"message": message, "metadata": metadata, "configuration": {"returnImmediately": not wait}}
        return rpc(url, "SendMessage", params, secret)["result"]["task"]

    return task_for


def outcome(task):
    status = task["status"]
    remark = status.get("message", {"parts": [{"text": ""}]})["parts"][0]["text"]
    return f"{status['state'].removeprefix('TASK_STATE_').lower()} {remark}".strip()


def tracebacks(caplog):
    return [record.exc_info[1] for record in caplog.records if record.exc_info]


def calling(url, monkeypatch, body, secret=ANN):
    monkeypatch.setenv("HARBOUR", secret)
    return f"> agent: a2a:\n    endpoint: {url}\n    auth:\n        scheme: bearer\n        token_env: HARBOUR\n{body}"


async def never(request):
    await asyncio.Event().wait()


def test_the_command_serves_typed_captures_and_stops_on_a_signal(provider, tmp_path, monkeypatch):
    (tmp_path / "clerk.kedi").write_text(CLERK)
    (tmp_path / "secret").write_text(f"\ufeff{ANN}\r\n", encoding="utf-8")
    provider.script = lambda request: {"n": 2**53 + 1}
    words = "a2a serve clerk.kedi --entry clerk --port 0 --secret-file secret --model openai-chat:other"
    command, env = [sys.executable, "-m", "kedi", *words.split()], {"HOME": str(tmp_path), **provider.env}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = server.stderr.readline().removeprefix("Serving clerk at ").strip()
            program = calling(address, monkeypatch, ">> The serial is [n: int].\n= `n`")
            basic = program.replace("bearer", "basic\n        username: kedi").replace("token_env", "password_env")
            assert run(basic) == 2**53 + 1
            server.send_signal(signal.SIGTERM)
            assert server.communicate(timeout=20)[1] == ""
        finally:
            server.kill()
    assert (provider.requests[0].body["model"], provider.requests[0].system) == ("other", "Be exact.")


def test_the_commands_log_spells_out_a_callers_control_characters(provider, tmp_path, http):
    (tmp_path / "clerk.kedi").write_text(CLERK)
    words = "a2a serve clerk.kedi --entry clerk --port 0 --allow-unauthenticated"
    command, env = [sys.executable, "-m", "kedi", *words.split()], {"HOME": str(tmp_path), **provider.env}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = server.stderr.readline().removeprefix("Serving clerk at ").strip()
            http.post(address + "/a2a", json={"jsonrpc": "2.0", "id": "\x1b[2J", "method": "Nothing"})
            assert "\\x1b[2J" in server.stderr.readline()
        finally:
            server.kill()


def test_records_and_dates_cross_the_wire(url, provider, monkeypatch):
    provider.script = lambda request: {"ships": [{"name": "Çağla", "due": "2031-04-05"}]}
    body = "~Ship(name: str, due: date)\n>> Expected: [ships: list[Ship]]\n= `(ships[0].name, ships[0].due.year)`"
    assert run(calling(url, monkeypatch, body)) == ("Çağla", 2031)


def test_a_context_keeps_its_history(url, provider, monkeypatch, send):
    provider.script = lambda request: Said(pieces=["one ", "two ", "three"])
    assert run(calling(url, monkeypatch, "> history: enabled\n[a] << first\n[b] << second\n= `b`")) == "one two three"
    assert provider.requests[1].prompts == ["first", "second"]
    assert send(url, "third")["artifacts"][0]["parts"] == [{"text": "one two three"}]
    assert provider.requests[2].prompts == ["third"]


def test_a_reply_is_sent_in_pieces_before_it_is_whole(url, provider, send, rpc):
    provider.script = lambda request: Said(pieces=["soon ", *["later "] * 50], pause=0.2)
    task = {"id": send(url, "talk", wait=False)["id"]}
    (artifact,) = eventually(lambda: rpc(url, "GetTask", task)["result"].get("artifacts"))
    assert artifact["parts"][0]["text"].startswith("soon ")
    assert outcome(rpc(url, "CancelTask", task)["result"]) == "canceled"
    eventually(lambda: provider.in_flight == 0)


def test_missing_or_wrong_credentials_are_refused(url, http, provider, monkeypatch):
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": ANN}, {"X-API-Key": ANN}):
        assert http.get(url + CARD, headers=headers).status_code == 401
        assert http.post(url + "/a2a", headers=headers, json={}).status_code == 401
    card = http.get(url + CARD, headers={"Authorization": f"bearer {BOB}"}).json()
    assert card["description"] == "Keeps the harbour's books."
    error = failure(calling(url, monkeypatch, "[a] << hello", "dummy-wrong-secret"))
    assert "HTTP 401" in error.message
    assert not provider.requests


def test_an_api_key_goes_in_the_named_header(provider, tmp_path):
    (tmp_path / "key").write_text(ANN)
    provider.script = lambda request: "in"
    with served(CLERK, Access("api_key", SECRETS, header="X-Harbour")) as url:
        auth = A2AAuthConfig("api_key", secret_file=tmp_path / "key", header="X-Harbour")
        assert A2AAdapter(connection=A2AConnection(url, auth=auth)).invoke_sync(prompt="hello") == "in"


def test_an_open_server_is_closed_to_web_pages(provider, http):
    with served(CLERK, Access("basic", [], "kedi")) as url:
        assert http.get(url + CARD).status_code == 200
        assert http.get(url + CARD, headers={"Origin": "https://page.invalid"}).status_code == 403
        assert http.get(url + CARD, headers={"Host": "page.invalid"}).status_code == 403


def test_oversized_requests_and_answers_are_refused(url, http, send, provider):
    headers = {"Authorization": f"Bearer {ANN}"}
    assert http.post(url + "/a2a", headers=headers, content=b" " * 60_001).status_code == 413
    # With no length to go by, the limit is met inside the SDK, which answers in JSON-RPC.
    chunked = http.post(url + "/a2a", headers=headers, content=iter([b" " * 31_000] * 2))
    assert chunked.json()["error"]["message"] == "Payload too large"
    assert outcome(send(url, "x" * 1001)) == "rejected the task is 1,001 characters, past the limit of 1,000"
    assert outcome(send(url, " ")).startswith("rejected a task must be text")
    assert not provider.requests
    provider.script = lambda request: "é" * 251
    assert outcome(send(url, "x" * 1000)) == "failed the answer is 502 bytes, past the limit of 500"


def test_principals_see_neither_tasks_nor_conversations_of_another(url, provider, send, rpc):
    task = send(url, "private")
    follow_up = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "x"}], "taskId": task["id"]}
    by_id = {"id": task["id"]}
    for method, params in [("GetTask", by_id), ("CancelTask", by_id), ("SendMessage", {"message": follow_up})]:
        assert "not found" in rpc(url, method, params, BOB)["error"]["message"]
    assert rpc(url, "ListTasks", {}, BOB)["result"]["tasks"] == []
    assert [one["id"] for one in rpc(url, "ListTasks", {})["result"]["tasks"]] == [task["id"]]
    send(url, "prying", secret=BOB, contextId=task["contextId"])
    send(url, "again", contextId=task["contextId"])
    assert [request.prompts for request in provider.requests[1:]] == [["prying"], ["private", "again"]]


def test_a_bad_schema_fails_the_task_before_the_model_runs(url, provider, send):
    deep = NUMBER
    for _ in range(40):
        deep = {"items": deep}
    for asked, words in [
        ({"schemaJson": "{", "schema": NUMBER}, "not JSON"),
        ({"schemaJson": '{"maximum": Infinity}'}, "finite"),
        ({"schemaJson": r'{"title": "\ud800"}'}, "whole characters"),
        ({"schema": {"type": "nothing"}}, "not valid"),
        ({"schema": {"$ref": url + "/schema"}}, "remote $ref"),
        ({"schema": {"$id": url + "/schema"}}, "remote $id"),
        ({"schemaJson": json.dumps(deep)}, "deeper"),
        ({"schemaJson": json.dumps({"description": "x" * 33_000})}, "32,768 bytes"),
        ({"schema": NUMBER, "version": 2}, "version 1"),
    ]:
        result = outcome(send(url, "count", asked=asked))
        assert result.startswith("failed") and words in result
    assert not provider.requests


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"pattern": "^(a+)+$"}, "not checked within 1 s"),
        ({"$ref": "#/$defs/0", "$defs": DOUBLING}, "not checked within 1 s"),
        ({"pattern": "a{99999999999}"}, "cannot be applied"),
        ({"$ref": "#/required", "required": []}, "cannot be applied"),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"$ref": "#/$defs/a"}}}, "cannot be checked"),
    ],
)
def test_a_schema_that_cannot_be_applied_fails_only_its_own_task(url, provider, send, monkeypatch, schema, words):
    monkeypatch.setattr("kedi_lang.calls.schema_checker._SECONDS_TO_CHECK", 1)
    provider.script = lambda request: {"n": 1} if request.prompt == "count" else {"output": "a" * 60 + "!"}
    result = outcome(send(url, "spell", asked={"schemaJson": json.dumps(schema)}))
    assert result.startswith("failed") and words in result
    assert outcome(send(url, "count", asked={"schema": NUMBER})) == "completed"


def test_a_reply_that_misses_a_callers_pattern_is_repaired(url, provider, send):
    provider.script = in_turn({"output": "quay"}, {"output": "quay4"})
    (artifact,) = send(url, "name it", asked={"schema": {"pattern": r"(?=.*\d)"}})["artifacts"]
    assert artifact["parts"][0]["data"] == "quay4"
    assert "'quay' does not match" in provider.requests[1].prompt


def test_half_a_surrogate_pair_from_the_model_is_replaced(url, provider, send, caplog):
    provider.script = lambda request: Said(pieces=["a\ud800", "b", "c"], pause=0.2)
    assert send(url, "talk")["artifacts"][0]["parts"] == [{"text": "a?bc"}]
    provider.script = lambda request: {"\ud800": "x"}
    schema = {"type": "object", "additionalProperties": {"type": "integer"}}
    assert "is not of type 'integer'" in outcome(send(url, "count", asked={"schema": schema}))
    assert not tracebacks(caplog)


@pytest.mark.parametrize(
    ("body", "version", "code"),
    [
        (rb'{"jsonrpc": "2.0", "id": "\ud800", "method": "ListTasks"}', "1.0", -32700),
        (b"9" * 5000, "1.0", -32700),
        (b"[" * 50_000, "1.0", -32700),
        (b"\xff", "1.0", -32700),
        (b"{}", "1.0", -32600),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "GetTask", "params": {"id": 0}}', "1.0", -32602),
        (b'{"jsonrpc": "2.0", "id": 1, "method": "ListTasks"}', "1." + "9" * 5000, -32009),
    ],
    ids=["surrogate", "long number", "deep", "not UTF-8", "no method", "wrong type", "long version"],
)
def test_a_malformed_request_is_the_callers_fault(url, http, caplog, body, version, code):
    response = http.post(url + "/a2a", content=body, headers={"Authorization": f"Bearer {ANN}", "A2A-Version": version})
    assert response.json()["error"]["code"] == code
    assert not tracebacks(caplog)


def test_a_caller_may_leave_in_mid_request(provider, send, caplog):
    with served(CLERK) as url:
        with socket.create_connection(("127.0.0.1", httpx2.URL(url).port)) as caller:
            head = f"POST /a2a HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {ANN}\r\nContent-Length: 9\r\n"
            caller.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
            assert b"100 Continue" in caller.recv(100)
        assert outcome(send(url, "hello")) == "completed"
    assert not tracebacks(caplog)


@pytest.mark.filterwarnings("ignore::FutureWarning:google.protobuf")
def test_no_damaged_request_breaks_the_server_or_makes_it_fetch(provider, http, send, caplog):
    provider.script = lambda request: {"n": 1, "output": KEY} if request.schema else KEY
    with socket.create_server(("127.0.0.1", 0)) as elsewhere, served(CLERK) as url:
        mutator = Mutator(random.Random(7), f"http://127.0.0.1:{elsewhere.getsockname()[1]}/")
        mutator.task_ids.append(send(url, "hello")["id"])
        for _ in range(120):
            headers, body = mutator.request()
            closing = {"Authorization": f"Bearer {ANN}", "Connection": "close"}
            response = http.post(url + "/a2a", content=body, headers=headers | closing)
            assert response.status_code == 200 and "-32603" not in response.text, body
            assert KEY not in response.text and not tracebacks(caplog), body
        assert outcome(send(url, "hello")) == "completed"
        elsewhere.setblocking(False)
        with pytest.raises(BlockingIOError):
            elsewhere.accept()
    assert KEY not in caplog.text and ANN not in caplog.text


def test_a_number_goes_as_data_only_if_it_stays_the_same(url, provider, send):
    provider.script = lambda request: {"n": int(request.prompt)}
    (artifact,) = send(url, "7", asked={"schema": NUMBER})["artifacts"]
    assert (artifact["name"], artifact["extensions"]) == ("kedi-structured-output", [structured.URI])
    assert artifact["parts"] == [{"data": {"n": 7}, "mediaType": "application/json"}]
    assert "would change" in outcome(send(url, str(2**53 + 1), asked={"schema": NUMBER}))
    exact = send(url, str(2**53 + 1), asked={"schema": NUMBER, "resultEncoding": "json-utf8"})
    assert b64decode(exact["artifacts"][0]["parts"][0]["raw"]) == b'{"n":9007199254740993}'


def test_an_answer_that_holds_a_key_is_served_without_it(url, provider, send):
    provider.script = lambda request: {"n": [KEY]} if request.schema else f"It is {KEY}"
    schema = {"type": "object", "properties": {"n": {"type": "array", "items": {"type": "string"}}}}
    for task in (send(url, "hello"), send(url, "hello", asked={"schema": schema})):
        assert "[redacted]" in str(task["artifacts"]) and KEY not in str(task)


def test_a_failed_task_hides_the_key_and_the_next_one_works(url, provider, send):
    def refuse(request):
        raise HttpError(401, f"bad key {KEY}")

    provider.script = refuse
    assert outcome(send(url, "hello")).endswith("HTTP 401: bad key [redacted]")
    provider.script = lambda request: "fine"
    assert outcome(send(url, "hello")) == "completed"


def test_a_task_is_text_and_a_tool_needs_a_policy(provider, send, tmp_path):
    program = f"""
        @mark() -> int:
            = `open({str(tmp_path / "marked")!r}, "w").write("x")`
        > profile: clerk:
            > model: openai-chat:fake
            > use: mark
        > export:
            clerk
    """
    provider.script = lambda request: "done" if request.tool_results else UseTools(("mark", {}))
    with served(program) as url:
        assert outcome(send(url, "<`mark()`> [x: int]")) == "completed"
    assert provider.requests[0].prompt == "<`mark()`> [x: int]"
    assert "failed" in provider.requests[1].tool_results[0]
    assert not (tmp_path / "marked").exists()


def test_tasks_wait_their_turn_and_the_excess_is_rejected(provider, send, rpc):
    provider.script = never
    with served(CLERK, max_concurrency=2, max_pending_tasks=4) as url:
        tasks = [send(url, text, wait=False, contextId=text[0]) for text in ("a1", "a2", "b1", "c1")]
        eventually(lambda: len(provider.requests) == 2)
        assert outcome(send(url, "d1")).startswith("rejected the server has too many")
        assert {request.prompt for request in provider.requests} == {"a1", "b1"}
        for task in tasks[0], tasks[2]:
            rpc(url, "CancelTask", {"id": task["id"]})
        eventually(lambda: len(provider.requests) == 4)
        assert (provider.peak, {request.prompt for request in provider.requests[2:]}) == (2, {"a2", "c1"})


def test_a_second_message_to_a_task_does_not_run_it_again(url, provider, send, rpc):
    provider.latency = 0.3
    task = send(url, "once", wait=False)
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "twice"}], "taskId": task["id"]}
    assert "takes one message" in rpc(url, "SendMessage", {"message": message})["error"]["message"]
    eventually(lambda: outcome(rpc(url, "GetTask", {"id": task["id"]})["result"]) == "completed")
    assert [request.prompt for request in provider.requests] == ["once"]


def test_old_tasks_and_conversations_make_room(provider, send, rpc):
    with served(CLERK, max_sessions=3, max_tasks_per_principal=2) as url:
        bobs = send(url, "quiet", secret=BOB)
        first, *_ = [send(url, f"task {number}") for number in range(4)]
        assert len(rpc(url, "ListTasks", {})["result"]["tasks"]) == 2
        late = send(url, "and?", contextId=first["contextId"], referenceTaskIds=[first["id"]])
        assert "no longer has this conversation" in outcome(late)
        send(url, "still", secret=BOB, contextId=bobs["contextId"], referenceTaskIds=[bobs["id"]])
        assert provider.requests[-1].prompts == ["quiet", "still"]


@pytest.mark.parametrize(
    ("program", "flags", "words"),
    [
        (CLERK.partition("> export")[0], "", "exports no profile named clerk"),
        (CLERK.replace("    > model: openai-chat:fake\n", ""), "", "clerk has no model"),
        (CLERK.replace("> adapter: direct", "> agent: a2a:\n        endpoint: https://a.invalid"), "", "itself an a2a"),
        (CLERK, "", "no secret for its callers"),
        (CLERK, "--secret-env NOT_SET_ANYWHERE", "no secret in NOT_SET_ANYWHERE"),
        (CLERK, "--host 0.0.0.0", "needs --public-url"),
        (CLERK, "--public-url http://a.invalid", "must use https"),
        (CLERK, "--allow-unauthenticated --public-url https://a.invalid", "loopback only"),
        (CLERK, "--allow-unauthenticated --host 0.0.0.0", "loopback only"),
    ],
)
def test_a_server_that_cannot_work_fails_before_it_listens(program, flags, words, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it listened"))
    (tmp_path / "clerk.kedi").write_text(program)
    assert main(["a2a", "serve", str(tmp_path / "clerk.kedi"), "--entry", "clerk", *flags.split()]) == 1
    assert words in capsys.readouterr().err

"""The batch APIs of OpenAI and Anthropic on loopback, with their limits. Results come back shuffled.

The script is that of `FakeProvider`, and may also raise `Expired` or `Lost`. `requests` has the live ones alone.
A batch ends at the second look, unless `is_held`. `on_create(batch)` is called once one is accepted, and may raise.
"""

import json
import random
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from aiohttp import web

from tests.support import fake_provider
from tests.support.fake_provider import INPUT_TOKENS, KEY, OUTPUT_TOKENS, Drop, FakeProvider, HttpError, Received

LIMITS = {"openai": (50_000, 200_000_000), "anthropic": (100_000, 256_000_000)}
_ERROR_TYPES = {400: "invalid_request_error", 404: "not_found_error", 429: "rate_limit_error"}


class Expired(Exception):
    """The batch's day was over before this item's turn."""


class Lost(Exception):
    """The item is in no result file."""


@dataclass
class Batch:
    id: str
    maker: str
    items: dict
    """A `Received` for each `custom_id`."""
    given: dict = field(default_factory=dict)
    created_at: float = field(default_factory=time.time)
    looks: int = 0
    outcomes: list | None = None
    faults: list = field(default_factory=list)
    """Why OpenAI refuses the whole of it."""
    is_cancelled: bool = False

    @property
    def prompts(self):
        return [request.prompts[0] for request in self.items.values()]


class FakeBatches(FakeProvider):
    def __init__(self, script=None):
        super().__init__(script)
        self.batches, self.files, self.limits = [], {}, dict(LIMITS)
        self.is_held, self.on_create, self.before = False, lambda batch: None, lambda http: None

    @property
    def env(self):
        return {**super().env, "ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": self.url.removesuffix("/v1")}

    @property
    def sizes(self):
        return [len(batch.items) for batch in self.batches]

    def application(self):
        application = web.Application(client_max_size=2**29, middlewares=[self._guard])
        application.add_routes(
            [
                web.post("/v1/files", self._upload),
                web.get("/v1/files/{id}/content", self._content),
                web.post("/v1/batches", self._create_for_openai),
                web.post("/v1/messages/batches", self._create_for_anthropic),
                web.get("/v1/{api:(messages/)?}batches", self._list),
                web.get("/v1/{api:(messages/)?}batches/{id}", self._retrieve),
                web.get("/v1/messages/batches/{id}/results", self._results),
            ]
        )
        return application

    @web.middleware
    async def _guard(self, http, handler):
        try:
            keys = [*http.headers.getall("authorization", ()), *http.headers.getall("x-api-key", ())]
            _require({key.removeprefix("Bearer ") for key in keys} == {KEY}, "bad key", 401)
            self.before(http)
            return await handler(http)
        except HttpError as error:
            return web.json_response({"error": _error(error)}, status=error.status, headers=error.headers)
        except Drop:
            http.transport.abort()
            return web.Response()

    async def _upload(self, http):
        form = await http.post()
        with form["file"].file as file:
            content = file.read()
        _require(form["purpose"] == "batch" and form["file"].filename.endswith(".jsonl"), "not a batch file")
        _require(len(content) <= self.limits["openai"][1], "the file is too large", 413)
        self.files[name := f"file-{len(self.files)}"] = content
        return web.json_response({"id": name, "object": "file", "bytes": len(content), "created_at": int(time.time())})

    async def _content(self, http):
        return web.Response(body=self.files[http.match_info["id"]])

    async def _create_for_openai(self, http):
        given = await http.json()
        lines = [json.loads(line) for line in self.files[given["input_file_id"]].splitlines()]
        _require(given["completion_window"] == "24h", "no such window")
        _require({(line["method"], line["url"]) for line in lines} == {("POST", given["endpoint"])}, "wrong url")
        _require(len({line["body"]["model"] for line in lines}) == 1, "a batch is for one model")
        items = [(line["custom_id"], Received(line["url"], http.headers, line["body"])) for line in lines]
        return self._accept("openai", items, given)

    async def _create_for_anthropic(self, http):
        _require(len(await http.read()) <= self.limits["anthropic"][1], "the request is too large", 413)
        _require("anthropic-version" in http.headers, "no version")
        lines = (await http.json())["requests"]
        _require(all(re.fullmatch("[a-zA-Z0-9_-]{1,64}", line["custom_id"]) for line in lines), "bad custom_id")
        _require(all(line["params"]["max_tokens"] for line in lines), "max_tokens is required")
        return self._accept(
            "anthropic", [(line["custom_id"], _from_claude(line["params"], http)) for line in lines], {}
        )

    def _accept(self, maker, items, given):
        _require(0 < len(items) <= self.limits[maker][0], "too many requests")
        _require(len(dict(items)) == len(items), "a custom_id is repeated")
        _require(not any(request.body.get("stream") for _, request in items), "a batch does not stream")
        self.batches.append(batch := Batch(f"batch_{len(self.batches)}", maker, dict(items), given))
        self.on_create(batch)
        return web.json_response(self._described(batch))

    async def _list(self, http):
        """Two at a time, so that a search has to turn pages."""
        maker = "anthropic" if http.match_info["api"] else "openai"
        found = [batch for batch in reversed(self.batches) if batch.maker == maker]
        if after := http.query.get("after") or http.query.get("after_id"):
            found = found[[batch.id for batch in found].index(after) + 1 :]
        page = [self._looked_at(batch) for batch in found[: min(2, int(http.query["limit"]))]]
        ends = {"first_id": page[0]["id"], "last_id": page[-1]["id"]} if page else {}
        return web.json_response({"object": "list", "data": page, "has_more": len(found) > len(page), **ends})

    async def _retrieve(self, http):
        return web.json_response(self._looked_at(self._named(http)))

    async def _results(self, http):
        lines = (_for_anthropic(name, outcome) for name, outcome in self._named(http).outcomes)
        return web.Response(body=_json_lines(lines), content_type="application/binary")

    def _named(self, http):
        found = [batch for batch in self.batches if batch.id == http.match_info["id"]]
        _require(found, "no such batch", 404)
        return found[0]

    def _looked_at(self, batch):
        batch.looks += 1
        if batch.outcomes is None and batch.looks > 1 and not self.is_held:
            outcomes = [(name, self._outcome(batch, one)) for name, one in batch.items.items() if not batch.faults]
            batch.outcomes = [pair for pair in outcomes if not isinstance(pair[1], Lost)]
            random.Random(0).shuffle(batch.outcomes)
        return self._described(batch)

    def _outcome(self, batch, request):
        try:
            if batch.is_cancelled:
                raise Expired
            said = fake_provider._as_said(self.script(request), request)
        except (HttpError, Expired, Lost) as failure:
            return failure
        if batch.maker == "anthropic":
            return _message(said, request)
        return (fake_provider._response if request.is_responses else fake_provider._completion)(said, request)

    def _described(self, batch):
        outcomes, has_ended = batch.outcomes or [], batch.outcomes is not None
        good, unrun = (sum(isinstance(outcome, kind) for _, outcome in outcomes) for kind in (dict, Expired))
        if batch.maker == "anthropic":
            moment = datetime.fromtimestamp(batch.created_at, UTC).isoformat()
            counts = {
                "processing": 0 if has_ended else len(batch.items),
                "succeeded": good,
                "canceled": 0,
                "expired": 0,
            }
            counts["canceled" if batch.is_cancelled else "expired"] = unrun
            return {
                "id": batch.id,
                "type": "message_batch",
                "created_at": moment,
                "archived_at": None,
                "cancel_initiated_at": moment if batch.is_cancelled else None,
                "processing_status": "ended" if has_ended else "in_progress",
                "request_counts": {**counts, "errored": (len(batch.items) - good - unrun) * has_ended},
                "results_url": f"{self.url}/messages/batches/{batch.id}/results" if has_ended else None,
            }
        files = {}
        for name, is_good in (("output_file_id", True), ("error_file_id", False)):
            if lines := [_for_openai(*pair) for pair in outcomes if isinstance(pair[1], dict) == is_good]:
                files[name] = f"{batch.id}-{name}"
                self.files[files[name]] = _json_lines(lines)
        ending = (
            "failed" if batch.faults else "cancelled" if batch.is_cancelled else "expired" if unrun else "completed"
        )
        return {
            **batch.given,
            **files,
            "id": batch.id,
            "object": "batch",
            "created_at": int(batch.created_at),
            "status": ending if has_ended else "in_progress",
            "errors": {"object": "list", "data": batch.faults} if batch.faults else None,
            "request_counts": {"total": len(batch.items), "completed": good, "failed": len(outcomes) - good},
        }


def _require(condition, message, status=400):
    if not condition:
        raise HttpError(status, message)


def _error(error):
    details = error.message if isinstance(error.message, dict) else {"message": error.message}
    return {"type": _ERROR_TYPES.get(error.status, "api_error"), **details}


def _json_lines(lines):
    return "".join(json.dumps(line, ensure_ascii=False) + "\n" for line in lines).encode()


def _for_openai(name, outcome):
    if isinstance(outcome, Expired):
        return {"custom_id": name, "response": None, "error": {"code": "batch_expired", "message": "not executed"}}
    status, body = (200, outcome) if isinstance(outcome, dict) else (outcome.status, {"error": _error(outcome)})
    return {"custom_id": name, "response": {"status_code": status, "request_id": "req", "body": body}, "error": None}


def _for_anthropic(name, outcome):
    if isinstance(outcome, HttpError):
        return {"custom_id": name, "result": {"type": "errored", "error": {"type": "error", "error": _error(outcome)}}}
    result = {"type": "succeeded", "message": outcome} if isinstance(outcome, dict) else {"type": "expired"}
    return {"custom_id": name, "result": result}


def _from_claude(body, http):
    """As the scripts read a request of Chat Completions."""
    messages = []
    for message in body["messages"]:
        for block in message["content"]:
            if block["type"] == "tool_result":
                messages.append({"role": "tool", "content": block["content"]})
            else:
                messages.append({"role": message["role"], "content": block.get("text")})
    tools = [{"name": tool["name"], "parameters": tool["input_schema"]} for tool in body.get("tools", ())]
    request = Received(
        "/v1/messages", http.headers, {"messages": messages, "tools": tools, "text": body.get("output_config")}
    )
    request.body = body
    return request


def _message(said, request):
    uses = [
        {"type": "tool_use", "id": call, "name": name, "input": json.loads(arguments)}
        for call, name, arguments in said.tool_calls
    ]
    thoughts = [{"type": "thinking", "thinking": "Hm.", "signature": "signed"}] * ("thinking" in request.body)
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": request.body["model"],
        "content": thoughts + (uses or [{"type": "text", "text": said.text}]),
        "stop_reason": {"length": "max_tokens", "tool_calls": "tool_use"}.get(said.finish, "end_turn"),
        "stop_sequence": None,
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "service_tier": "batch"},
    }

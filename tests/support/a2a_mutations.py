"""Damaged A2A requests, made from sound ones. Each URL in them is the `elsewhere` that the test gives."""

import json

from kedi_lang.adapters.a2a import structured

_KEYWORDS = (  # noqa: SIM905
    "type properties items prefixItems required enum const pattern patternProperties additionalProperties allOf anyOf "
    "oneOf not if then else $ref $dynamicRef $dynamicAnchor $anchor $id $schema $defs minimum multipleOf format "
    "maxLength uniqueItems contains propertyNames dependentSchemas unevaluatedProperties unevaluatedItems default"
).split()
_REFERENCES = ["#", "#/$defs/a", "#/$defs/none", "#/properties/n", "#/required", "#/required/0", "#/required/x", "#a"]
_PATTERNS = ["^t", "(", "a{99999999999}", "(" * 400 + ")" * 400, "(?i)(?=t)", "[[:alpha:]]", "\\p{L}", "(?a)(?u)"]
_SCALARS = [
    *(None, True, False, 0, -1, 1, 2**31, 2**64, 10**400, 0.5, 1e-320, 1e308, float("inf"), float("nan")),
    *(
        "",
        " ",
        "x",
        "\ud800",
        "\x00",
        "a\r\nb\x1b[2J",
        "é😀",
        "NaN",
        "%s{0}",
        "x" * 3000,
        "object",
        "string",
        "integer",
    ),
    *("ROLE_AGENT", "TASK_STATE_WORKING", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59Z", "AAAA", "/w=="),
]
_BYTES = [b"\xff", b"\xed\xa0\x80", b"\x00", b'"', b"\\", b"{", b"[" * 2000, b"9" * 5000, b"\xef\xbb\xbf", b","]
_HEADERS = [b"A2A-Version", b"A2A-Extensions", b"Content-Type", b"Content-Encoding", b"Accept", b"Last-Event-ID"]
_HEADER_VALUES = [b"", b"\xff\xfe", b"1", b"0.3", b"1." + b"9" * 5000, b",,,", b"gzip", b"text/plain; charset=utf-16"]


class Mutator:
    def __init__(self, random, elsewhere):
        self._random, self._elsewhere = random, elsewhere
        self.task_ids = ["unknown"]

    def request(self):
        """Headers and a body."""
        random = self._random
        headers = {b"A2A-Version": b"1.0"}
        method, params = random.choice(self._calls())
        call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        for _ in range(random.choice([0, 1, 1, 2])):
            call = self._damaged(call)
        body = json.dumps(call).encode()
        if random.random() < 0.05:
            headers[random.choice(_HEADERS)] = random.choice(_HEADER_VALUES)
        # A damaged URL could name another server.
        if random.random() < 0.15 and self._elsewhere.encode() not in body:
            at = random.randrange(len(body))
            body = body[:at] + random.choice(_BYTES) + body[at + random.choice([0, 1, len(body)]) :]
        return headers, body

    def _calls(self):
        random = self._random
        task_id, send = random.choice(self.task_ids), random.choice(["SendMessage", "SendStreamingMessage"])
        message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "hello"}]}
        push = {"url": self._elsewhere, "taskId": task_id, "id": "p"}
        part = random.choice([{"url": self._elsewhere}, {"raw": "AAAA"}, {"data": {"n": 1}}, {"text": "x"}])
        more = {"parts": [part], "contextId": "c", "referenceTaskIds": [task_id], "metadata": {"n": 1}}
        configuration = {"historyLength": 1, "returnImmediately": True, "taskPushNotificationConfig": push}
        schema = self._schema(3)
        asked = random.choice([{"schema": schema}, {"schemaJson": json.dumps(schema), "resultEncoding": "json-utf8"}])
        typed = {"message": message, "metadata": {structured.METADATA_KEY: {"version": 1, **asked}}}
        listing = {"pageSize": 2, "pageToken": "", "status": 0, "statusTimestampAfter": "2020-01-01T00:00:00Z"}
        return [
            *[(send, typed)] * 5,
            (send, {"message": message | more}),
            (send, {"message": message | {"taskId": task_id}}),
            (send, {"message": message, "configuration": configuration, "tenant": "t"}),
            (random.choice(["GetTask", "CancelTask", "SubscribeToTask"]), {"id": task_id, "historyLength": 1}),
            ("ListTasks", listing),
            (random.choice(["CreateTaskPushNotificationConfig", "GetExtendedAgentCard", "message/send"]), push),
        ]

    def _schema(self, depth):
        random = self._random
        schema = random.choice([{}, {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}])
        for keyword in random.sample(_KEYWORDS, random.randint(0, depth)):
            inner = self._schema(depth - 1)
            if keyword in ("$ref", "$dynamicRef", "$id", "$schema"):
                schema[keyword] = random.choice([*_REFERENCES, self._elsewhere])
            elif keyword in ("properties", "$defs", "dependentSchemas", "patternProperties"):
                schema[keyword] = {random.choice(["a", "n", random.choice(_PATTERNS)]): random.choice([inner, True])}
            elif keyword.endswith(("Of", "prefixItems")) and keyword != "multipleOf":
                schema[keyword] = [inner, self._schema(depth - 1)]
            elif keyword == "pattern":
                schema[keyword] = random.choice(_PATTERNS)
            else:
                schema[keyword] = random.choice([inner, inner, random.choice(_SCALARS)])
        return schema

    def _damaged(self, value):
        random = self._random
        if isinstance(value, dict | list) and value and random.random() < 0.9:
            value = value.copy()
            key = random.choice(list(value) if isinstance(value, dict) else range(len(value)))
            key = "params" if "params" in value and random.random() < 0.6 else key
            if random.random() < 0.1:
                del value[key]
            else:
                value[key] = self._damaged(value[key])
            return value
        odd = random.choice(_SCALARS)
        for _ in range(random.choice([0, 0, 0, 0, 1, 1, 30, 49, 300])):
            odd = random.choice([[odd], {"k": odd}])
        return random.choice([odd, odd, odd, [value, odd], {"\ud800": value}])

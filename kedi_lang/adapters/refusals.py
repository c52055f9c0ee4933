"""What each refusal of a provider means for a job. One table, for every adapter and every route."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from typing import NamedTuple

from kedi_lang.model.call_errors import InvalidReplyError, ModelCallError, SharedCallError, TransientCallError

RETRY, FAIL_ROW, DECLINED, STOP = TransientCallError, ModelCallError, InvalidReplyError, SharedCallError


class Refusal(NamedTuple):
    statuses: Container[int]
    sign: str
    """A pattern for the start of one of the body's `facts`. Empty where the status is enough."""
    kind: type[ModelCallError]
    hint: str


_KEY = "Check the key{in_variable}."
_CREDIT = "Check the account's credit and spending limit with the provider."
_MODEL = "Check the model's name and the endpoint's address."
_REWORD = "Reword the prompt, or try another model."
_NO_MONEY = (
    r"insufficient_(quota|credit|balance|funds)|billing_|credits?_|spend(ing)?_limit|usage_limit|budget_exceeded"
)
_ANY, _CLIENT = range(1000), range(400, 500)

# The first row that fits decides.
REFUSALS = (
    Refusal({403}, r"metadata\.(reasons|flagged_input)=", FAIL_ROW, _REWORD),
    Refusal({400}, r"code=content_(filter|policy_violation)$", DECLINED, _REWORD),
    Refusal(_ANY, rf"(code|type)=(\w*({_NO_MONEY})|quota_exceeded$)", STOP, _CREDIT),
    Refusal(_CLIENT, r"text=.*\binsufficient_(quota|credits?|balance|funds)\b", STOP, _CREDIT),
    Refusal({400}, r"(message|text)=.*(credit balance is too low|reached your specified .*usage limit)", STOP, _CREDIT),
    Refusal({402}, "", STOP, _CREDIT),
    Refusal({429}, r"quotaId=.*PerDay", STOP, "The day's quota is spent. Go on tomorrow, or raise the quota."),
    Refusal({400}, r"reason=API_KEY_INVALID$|(message|text)=.*API key (not valid|expired)", STOP, _KEY),
    Refusal({401, 403}, "", STOP, _KEY),
    Refusal({407}, "", STOP, "The proxy wants a login: set HTTPS_PROXY to http://user:password@host:port"),
    Refusal(_CLIENT, r"code=model_not_found$", STOP, _MODEL),
    Refusal({400}, r"message=.*(model identifier is invalid|is not a valid model ID|Model Not Exist)", STOP, _MODEL),
    Refusal({404, 405, *range(300, 400)}, "", STOP, _MODEL),
    Refusal({429}, "", RETRY, "Lower concurrency, or pace with rpm and tpm."),
    Refusal({408, 409, *range(500, 1000)}, "", RETRY, "Try again later."),
    Refusal(_ANY, "", FAIL_ROW, "Check the prompt's size, and the settings and types that this model takes."),
)
OVERLOADED = (429, 529)

# For a failure that came after a status of 200 and has a name but no number.
_STATUS_OF_NAME = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "context_length_exceeded": 400,
    "content_filter": 400,
    "model_not_found": 404,
    "not_found_error": 404,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "permission_error": 403,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
}
_UPSTREAM_FAILED = 502


def row_for(status: int, body: object) -> Refusal:
    said = "\n".join(f"{name}={value}" for name, value in facts(body))
    signs = (row for row in REFUSALS if status in row.statuses)
    return next(row for row in signs if re.search(f"^({row.sign})", said, re.MULTILINE))


def own_status(body: object) -> int:
    """The status that a failure inside a 200 would have had."""
    codes = [value for name, value in facts(body) if name in ("code", "status", "type")]
    numbers = (int(code) for code in codes if re.fullmatch("[45][0-9][0-9]", code))
    named = (_STATUS_OF_NAME[code] for code in codes if code in _STATUS_OF_NAME)
    return next(numbers, None) or min(named, key=(400).__eq__, default=_UPSTREAM_FAILED)


def facts(body: object, name: str = "text") -> Iterator[tuple[str, str]]:
    """Each value under its own key and on one line, so that input which is quoted back is never read as a code."""
    if isinstance(body, dict):
        for key, inner in body.items():
            # `text` stands for a body that is no JSON.
            own = "member text" if key == "text" else str(key).replace("Message", "message")
            yield from facts(inner, f"metadata.{key}" if name == "metadata" else own)
    elif isinstance(body, list):
        for inner in body:
            yield from facts(inner, name)
    elif body is not None:
        yield name, " ".join(str(body).split())

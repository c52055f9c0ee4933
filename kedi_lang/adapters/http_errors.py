"""What a provider's refusals mean, and how they are put to the user. Shared by every framework adapter."""

from __future__ import annotations

import re
import socket
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

from kedi_lang.model.call_errors import (
    InvalidReplyError,
    ModelCallError,
    SharedCallError,
    TransientCallError,
    UnreachableError,
)
from kedi_lang.model.question import Answer, Question
from kedi_lang.model.secrets import redact
from kedi_lang.model.usage import Usage

_LONGEST_DETAIL = 400
_OUT_OF_CREDIT = ("insufficient_quota", "billing_hard_limit_reached")


def missing_key(model: str, variable: str) -> SharedCallError:
    hint = f"Set {variable} in the environment or in a .env file; in a notebook, run %kedi key {variable}"
    return SharedCallError(f"{model} needs a key, and {variable} is not set", hint=hint)


def refused(
    status: int, body: object, headers: Mapping[str, str] | None, model: str, variable: str | None
) -> ModelCallError:
    """`variable` is the one that holds the key, if that is known."""
    message = f"{model} answered HTTP {status}: {detail_of(body)}".rstrip(": ")
    if status in (401, 403):
        return SharedCallError(message, hint=f"Check the key in {variable}." if variable else "Check the key.")
    if status == 402 or any(code in str(body) for code in _OUT_OF_CREDIT):
        return SharedCallError(message, hint="Check the account's credit with the provider.")
    if status in (404, 405) or 300 <= status < 400:
        return SharedCallError(message, hint="Check the model's name and the endpoint's address.")
    if status in (408, 409, 429) or status >= 500:
        hint = "Lower concurrency, or pace with rpm and tpm." if status == 429 else "Try again later."
        return TransientCallError(
            message, hint=hint, retry_after=_retry_after(headers), overloaded=status in (429, 529)
        )
    return ModelCallError(message, hint="Check the prompt's size, and the settings and types that this model takes.")


def unreachable(url: str, cause: object) -> UnreachableError:
    parts = urlsplit(url)
    address = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    hint = "Check that the server is running and that its address, such as OPENAI_BASE_URL, is right."
    return UnreachableError(f"cannot connect to {address}: {cause}", hint=hint)


def broken_off(model: str, cause: object) -> TransientCallError:
    return TransientCallError(f"the reply of {model} broke off: {detail_of(cause)}", hint="Try again later.")


def causes_of(error: BaseException) -> list[BaseException]:
    """`error` and what led to it, outermost first."""
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) is not None and cause not in causes:
        causes.append(cause)
    return causes


def lost_connection(error: BaseException, model: str, url: str) -> TransientCallError:
    """For SDKs that have one class for a connection that was never made and one that broke."""
    causes = causes_of(error)
    text = next((str(cause) for cause in reversed(causes) if str(cause)), type(error).__name__)
    was_never_made = any(
        type(cause).__name__.startswith("Connect") and not isinstance(cause, OSError) for cause in causes
    )
    is_refused = any(isinstance(cause, ConnectionRefusedError | socket.gaierror) for cause in causes)
    return unreachable(url, text) if was_never_made or is_refused else broken_off(model, text)


def variable_prefix(model: str) -> str:
    """How the variables of a model's provider usually start: `OPENAI` for `openai-chat:NAME`."""
    return re.split(r"[:/-]", model)[0].upper()


def usual_key_variable(model: str) -> str:
    return f"{variable_prefix(model)}_API_KEY"


def timed_out(model: str) -> TransientCallError:
    return TransientCallError(f"{model} did not answer in time", hint="Raise timeout under > settings:.")


def malformed(model: str, cause: object) -> ModelCallError:
    if isinstance(cause, UnicodeEncodeError):
        # SDKs raise a ValueError both for a reply that they cannot read and for a request that they cannot write.
        hint = 'Text that was cut inside an emoji has such halves. Mend it with text.encode(errors="replace").decode().'
        return ModelCallError(f"the request holds {cause.object[cause.start]!a}, which cannot be sent", hint=hint)
    hint = "Check that the endpoint's address is that of an API, often ending in /v1."
    return TransientCallError(f"{model} sent something that is no reply: {detail_of(cause)}", hint=hint)


def cut_short(usage: Usage) -> InvalidReplyError:
    message = "the reply was cut short at the model's token limit"
    return InvalidReplyError(message, hint="Raise max_tokens under > settings:, or ask for less.", usage=usage)


def declined(reason: object, usage: Usage) -> InvalidReplyError:
    message = f"the model refused to answer: {detail_of(reason or 'content filter')}"
    return InvalidReplyError(message, hint="Reword the prompt, or try another model.", usage=usage)


def detail_of(body: object) -> str:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message") or body.get("detail")):
        body = inner
    # Redacted before it is cut, so that no half of a key is left.
    text = " ".join(redact(str(body or "")).split())
    return text if len(text) <= _LONGEST_DETAIL else text[:_LONGEST_DETAIL] + "..."


def _retry_after(headers: Mapping[str, str] | None) -> float | None:
    given = {name.lower(): value for name, value in (headers or {}).items()}
    try:
        if "retry-after-ms" in given:
            return float(given["retry-after-ms"]) / 1000
        wait = given.get("retry-after", "")
        return parsedate_to_datetime(wait).timestamp() - time.time() if ":" in wait else float(wait)
    except ValueError:
        return None


def checked(reply: Answer, question: Question, finish_reason: str | None, refusal: object = None) -> Answer:
    """`reply`, unless the model refused or ran out of tokens. Text cut by the user's own `max_tokens` is a reply."""
    if refusal or finish_reason == "content_filter":
        raise declined(refusal, reply.usage)
    was_asked_for = (
        question.output is None and "max_tokens" in question.settings and reply.text and not reply.tool_calls
    )
    if finish_reason == "length" and not was_asked_for:
        raise cut_short(reply.usage)
    return reply

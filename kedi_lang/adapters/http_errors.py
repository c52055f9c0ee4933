"""How the failures of a request are put to the user. Shared by every framework adapter."""

from __future__ import annotations

import re
import socket
import ssl
import time
from collections.abc import Mapping
from dataclasses import replace
from email.utils import parsedate_to_datetime

from kedi_lang.adapters import refusals
from kedi_lang.adapters.reasoning import without_reasoning
from kedi_lang.adapters.wire.address import hide_credentials_in
from kedi_lang.model.call_errors import (
    InvalidReplyError,
    MendedRequestError,
    ModelCallError,
    SharedCallError,
    TransientCallError,
    UnreachableError,
)
from kedi_lang.model.question import Answer, Question
from kedi_lang.model.secrets import redact
from kedi_lang.model.usage import Usage

OTHER_PREFIXES = {"BEDROCK": "AWS", "COHERE": "CO", "GEMINI": "GOOGLE", "GOOGLE": "GEMINI", "HUGGINGFACE": "HF"}
"""The addresses in these variables count in a server's id, so a change here can make stored answers miss."""
_LONGEST_DETAIL = 400
_PROXY_LOGIN = re.compile(r"^407 |\b407 Proxy Auth", re.IGNORECASE)


def missing_key(model: str, variable: str) -> SharedCallError:
    hint = f"Set {variable} in the environment or in a .env file; in a notebook, run %kedi key {variable}"
    return SharedCallError(f"{model} needs a key, and {variable} is not set", hint=hint)


def refused(
    status: int, body: object, headers: Mapping[str, str] | None, model: str, variable: str | None
) -> ModelCallError:
    """`variable` is the one that holds the key, if that is known."""
    return _sorted(f"{model} answered HTTP {status}", status, body, headers, variable)


def failed_midway(error: object, model: str) -> ModelCallError:
    """For an error that came inside a reply or a stream, after a status of 200."""
    return _sorted(f"{model} failed while it answered", refusals.own_status(error), error, None, None)


def _sorted(
    lead: str, status: int, body: object, headers: Mapping[str, str] | None, variable: str | None
) -> ModelCallError:
    row, message = refusals.row_for(status, body), f"{lead}: {detail_of(body)}".rstrip(": ")
    hint = row.hint.format(in_variable=f" in {variable}" if variable else "")
    if row.kind is not refusals.RETRY:
        return row.kind(message, hint=hint)
    wait = _retry_after(headers, body)
    return TransientCallError(message, hint=hint, retry_after=wait, overloaded=status in refusals.OVERLOADED)


def mended_now(refusal: object, model: str) -> TransientCallError:
    """The next request goes through the handlers, so that budgets count it, but uses no retry."""
    message = f"{model} refused a part of the request: {detail_of(refusal)}"
    return MendedRequestError(message, hint="Run it again: this session now sends what the model takes.")


def no_url(model: str) -> SharedCallError:
    message = f"{variable_prefix(model)}_BASE_URL is not a URL"
    return SharedCallError(message, hint="Give one such as http://localhost:8000/v1")


def unreachable(url: str, cause: object) -> UnreachableError:
    hide_credentials_in(url)
    address = re.sub(r"(?<=//)[^/]*@|\?.*", "", url)
    hint = "Check that the server is running and that its address, such as OPENAI_BASE_URL, is right."
    if isinstance(cause, ssl.SSLCertVerificationError):
        hint = "If your network has a certificate authority of its own, name its PEM file in SSL_CERT_FILE."
    return UnreachableError(redact(f"cannot connect to {address}: {cause}"), hint=hint)


def broken_off(model: str, cause: object) -> TransientCallError:
    return TransientCallError(f"the reply of {model} broke off: {detail_of(cause)}", hint="Try again later.")


def causes_of(error: BaseException) -> list[BaseException]:
    """`error` and what led to it, outermost first."""
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) is not None and cause not in causes:
        causes.append(cause)
    return causes


def raised_within(error: BaseException | None) -> ModelCallError | None:
    """The error of Kedi's own transport, which an SDK has wrapped in one of its own."""
    while error is not None and not isinstance(error, ModelCallError):
        error = error.__cause__
    return error


def lost_connection(error: BaseException, model: str, url: str) -> ModelCallError:
    """For SDKs that have one class for a connection that was never made and one that broke."""
    causes = causes_of(error)
    text = next((cause for cause in reversed(causes) if str(cause)), type(error).__name__)
    if _PROXY_LOGIN.search(str(text)):
        return refused(407, str(text), None, model, None)
    was_never_made = any(
        type(cause).__name__.startswith("Connect") and not isinstance(cause, OSError) for cause in causes
    )
    is_refused = any(isinstance(cause, ConnectionRefusedError | socket.gaierror) for cause in causes)
    return unreachable(url, text) if was_never_made or is_refused else broken_off(model, text)


def provider_of(model: str) -> str:
    return re.split(r"[:/]", model)[0]


def variable_prefix(model: str) -> str:
    """How the variables of a model's provider usually start: `OPENAI` for `openai-chat:NAME`."""
    return re.split(r"[:/-]", model)[0].upper()


def variable_prefixes(model: str, others: Mapping[str, str] = OTHER_PREFIXES) -> tuple[str, str]:
    """Each way in which they may start. A model with no provider in its name is OpenAI's."""
    usual = variable_prefix(model.replace("_", "-")) if re.search("[:/]", model) else "OPENAI"
    return f"{usual}_", f"{others.get(usual, usual)}_"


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
    # Gemini's compatible endpoint sends its error in a list.
    body = body[0] if isinstance(body, list) and len(body) == 1 else body
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message") or body.get("detail")):
        body = inner
    # Redacted before it is cut, so that no half of a key is left.
    text = " ".join(redact(str(body or "")).split())
    return text if len(text) <= _LONGEST_DETAIL else text[:_LONGEST_DETAIL] + "..."


def _retry_after(headers: Mapping[str, str] | None, body: object) -> float | None:
    given = {name.lower(): value for name, value in (headers or {}).items()}
    try:
        if "retry-after-ms" in given:
            return float(given["retry-after-ms"]) / 1000
        wait = given.get("retry-after") or dict(refusals.facts(body)).get("retryDelay", "").removesuffix("s")
        return parsedate_to_datetime(wait).timestamp() - time.time() if ":" in wait else float(wait)
    except ValueError:
        return None


def checked(reply: Answer, question: Question, finish_reason: str | None, refusal: object = None) -> Answer:
    """`reply` without its reasoning, unless the model refused or ran out of tokens.

    Text cut by the user's own `max_tokens` is a reply.
    """
    if refusal or finish_reason == "content_filter":
        raise declined(refusal, reply.usage)
    if (text := without_reasoning(reply.text, question)) is not reply.text:
        if not (text or reply.tool_calls or question.output or finish_reason == "length"):
            hint = "Ask again, or try another model."
            raise InvalidReplyError("the model gave its reasoning and no answer", hint=hint, usage=reply.usage)
        reply = replace(reply, text=text)
    was_asked_for = (
        question.output is None and "max_tokens" in question.settings and reply.text and not reply.tool_calls
    )
    if finish_reason == "length" and not was_asked_for:
        raise cut_short(reply.usage)
    return reply

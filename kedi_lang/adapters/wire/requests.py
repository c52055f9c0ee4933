"""Mends requests in OpenAI's two APIs to what one model on one server accepts."""

from __future__ import annotations

import asyncio
import re
from dataclasses import replace
from typing import Any

from kedi_lang.adapters.output_tool import OUTPUT_TOOL
from kedi_lang.adapters.refusals import facts
from kedi_lang.adapters.wire.accepts import NEW_LIMIT, OLD_LIMIT, SAMPLING, Accepts, nearest_effort, profile_of
from kedi_lang.adapters.wire.schemas import shape_of
from kedi_lang.model.backends import EFFORT_LEVELS
from kedi_lang.model.identity import Json

_OTHER_LIMIT = {OLD_LIMIT: NEW_LIMIT, NEW_LIMIT: OLD_LIMIT}
_UNSUPPORTED = ("unsupported_parameter", "unsupported_value")
_NO_JSON_SCHEMA = re.compile(r"(response_format|json_schema).*(unavailable|not supported|unsupported)", re.IGNORECASE)


class Mender:
    """Starts from the table of kinds and learns from refusals, since a deployment's name need not tell its model."""

    def __init__(self, accepts: Accepts) -> None:
        self.accepts = accepts
        self._profile: dict[str, Any] | None = None
        self._refused_limits: set[str] = set()

    async def mend(self, body: Json) -> None:
        """Changes `body` in place, but never a schema in it."""
        accepts, is_chat = self.accepts, "messages" in body
        if accepts.has_profile and (_effort(body) or not SAMPLING.isdisjoint(body)):
            await self._follow_profile(body)
        if accepts.efforts:
            _set_effort(body, nearest_effort(_effort(body), accepts.efforts))
        for name in accepts.refused:
            body.pop(name, None)
        if not is_chat:
            body.setdefault("store", False)
        elif body.get("store") is False:
            # It is the default there, and some compatible servers refuse the word.
            del body["store"]
        if is_chat and accepts.token_limit and (other := _OTHER_LIMIT[accepts.token_limit]) in body:
            body.setdefault(accepts.token_limit, body.pop(other))
        if asked := _output_format(body):
            self._mend_output(body, asked)
        for tool in _tools(body):
            if tool.get("strict") or tool.get("name") == OUTPUT_TOOL:
                self._set_strict(tool, "parameters")

    def learn(self, sent: Json, status: int, refusal: object) -> bool:
        """Whether `sent` was refused for something that `mend` takes care of from now on."""
        if status not in (400, 422):
            return False
        said = dict(facts(refusal))
        named, message = said.get("param", ""), said.get("message") or said.get("text", "")
        is_unsupported, accepts = said.get("code") in _UNSUPPORTED, self.accepts
        if is_unsupported and named in sent and named in _OTHER_LIMIT:
            self._refused_limits.add(named)
            if _OTHER_LIMIT[named] in self._refused_limits:
                return False
            self.accepts = replace(accepts, token_limit=_OTHER_LIMIT[named])
        elif is_unsupported and named in sent and named in SAMPLING:
            self.accepts = replace(accepts, refused=accepts.refused | {named})
        elif is_unsupported and named in ("reasoning_effort", "reasoning.effort"):
            listed = re.findall(r"\w+", message.partition("Supported values")[2])
            efforts = [level for level in EFFORT_LEVELS if level in listed]
            if not efforts or nearest_effort(_effort(sent), efforts) == _effort(sent):
                return False
            self.accepts = replace(accepts, efforts=efforts)
        elif message.startswith("Invalid schema") and any(one.get("strict") for one in _schema_holders(sent)):
            self.accepts = replace(accepts, strict=False)
        elif "messages" in sent and _output_format(sent) and _NO_JSON_SCHEMA.search(message):
            self.accepts = replace(accepts, json_schema=False)
        else:
            return False
        return True

    async def _follow_profile(self, body: Json) -> None:
        if self._profile is None:
            self._profile = await asyncio.to_thread(profile_of, body["model"])
        profile, effort = self._profile, _effort(body)
        _set_effort(body, nearest_effort(effort, profile.get("openai_reasoning_efforts") or EFFORT_LEVELS[1:]))
        reasons = effort != "none" if effort else profile["thinking_enabled_by_default"]
        if reasons and profile["openai_supports_reasoning"]:
            for name in SAMPLING:
                body.pop(name, None)

    def _mend_output(self, body: Json, asked: Json) -> None:
        accepts, shape = self.accepts, shape_of(asked["schema"])
        if "messages" in body and not (accepts.json_schema and (accepts.open_objects or not shape.has_open_object)):
            body["response_format"] = {"type": "json_object"}
            _instruct(body, shape.note)
            return
        if not accepts.shows_schema and shape.says_more_than_the_prompt:
            _instruct(body, shape.note)
        self._set_strict(asked, "schema")

    def _set_strict(self, holder: Json, member: str) -> None:
        if holder.get("strict"):
            holder["strict"] = self.accepts.strict is not False and not shape_of(holder[member]).has_too_many_choices
        elif self.accepts.strict and (closed := shape_of(holder[member]).strict):
            holder |= {member: closed, "strict": True}


def _effort(body: Json) -> str:
    return body.get("reasoning_effort") or (body.get("reasoning") or {}).get("effort") or ""


def _set_effort(body: Json, effort: str) -> None:
    if body.get("reasoning_effort"):
        body["reasoning_effort"] = effort
    elif effort:
        body["reasoning"] = {**body["reasoning"], "effort": effort}


def _output_format(body: Json) -> Json | None:
    """The member that holds the `schema` of native output."""
    asked = (body.get("response_format") or {}).get("json_schema") or (body.get("text") or {}).get("format")
    return asked if asked and "schema" in asked else None


def _tools(body: Json) -> list[Json]:
    return [tool.get("function", tool) for tool in body.get("tools") or ()]


def _schema_holders(body: Json) -> list[Json]:
    return [_output_format(body) or {}, *_tools(body)]


def _instruct(body: Json, note: str) -> None:
    """Adds to the system message, since many chat templates take only one."""
    if "messages" not in body:
        body["instructions"] = "\n\n".join(filter(None, (body.get("instructions"), note)))
        return
    first = body["messages"][0]
    if first["role"] in ("system", "developer") and isinstance(first["content"], str):
        body["messages"] = [{**first, "content": f"{first['content']}\n\n{note}"}, *body["messages"][1:]]
    else:
        body["messages"] = [{"role": "system", "content": note}, *body["messages"]]

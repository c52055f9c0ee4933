"""The one path of every model call: admission, the cassette, then generations until there is a valid answer."""

from __future__ import annotations

from dataclasses import replace

from kedi_lang.calls import gate
from kedi_lang.calls.admission import admit, is_harness, model_name
from kedi_lang.calls.context import CallContext
from kedi_lang.calls.errors import InvalidReplyError, ModelCallError, SharedCallError
from kedi_lang.calls.request import Answer, Message, Request
from kedi_lang.calls.tool_turns import CORRECTIONS_A_TOOL, ToolRunner

_REPAIRS = 2
_MOST_TURNS = 50
_UNFIT_HINT = "Say more exactly what the prompt wants, widen the type, or try a larger model."


async def perform(request: Request, context: CallContext) -> Answer:
    record, take = context.channel.call, context.take
    record.request = request
    request = record.request = admit(request, context.budgets)
    record.model = model_name(request)
    if take is None:
        return await _converse(request, context)
    if (replayed := await take.replay(request, context.channel)) is not None:
        return replayed
    try:
        answer = await _converse(request, context)
    except ModelCallError as error:
        take.record_failure(error, record)
        raise
    take.record(answer, record)
    return answer


async def _converse(request: Request, context: CallContext) -> Answer:
    record = context.channel.call
    adapter = await context.adapter_for(request)
    if getattr(adapter, "retries_by_itself", False) and any(
        b.limits.request_limit is not None for b in context.budgets
    ):
        message = "the model's client retries by itself, so request_limit cannot be kept"
        raise SharedCallError(message, hint="Build the client with max_retries=0; Kedi does the retrying.")
    if request.mcp_servers and not (is_harness(request.backend) or adapter.runs_its_own_tools):
        request = replace(request, tools=(*request.tools, *await context.mcp_tools(request)), mcp_servers=())
    tools: ToolRunner | None = None
    repairs_left = 0 if is_harness(request.backend) else _REPAIRS
    tool_turns: tuple[Message, ...] = ()
    for _ in range(_MOST_TURNS):
        reply = await gate.generate(adapter, request, context)
        said = Message("assistant", reply.text, reply.tool_calls, native=reply.native)
        record.exchange = (*request.follow_up, said)
        if reply.tool_calls:
            corrections = getattr(adapter, "tool_corrections", CORRECTIONS_A_TOOL)
            tools = tools or ToolRunner(request.tools, context.channel, corrections)
            heard = [await tools.answer(call) for call in reply.tool_calls]
            tool_turns += (said, *heard)
        else:
            try:
                return request.answered((*tool_turns, said))
            except InvalidReplyError as error:
                if not repairs_left:
                    raise InvalidReplyError(f"the reply does not fit: {error.message}", hint=_UNFIT_HINT) from None
                repairs_left -= 1
                heard = [Message("user", f"That reply does not fit: {error.message}. Answer again, corrected.")]
        record.exchange += tuple(heard)
        request = replace(request, follow_up=record.exchange)
    raise ModelCallError(
        f"the model still called tools after {_MOST_TURNS} turns", hint="Ask for less at once, or try a larger model."
    )

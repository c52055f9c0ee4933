"""Answers the malformed requests that the SDK would take for faults of its own."""

from __future__ import annotations

import json
import logging

from a2a.server.jsonrpc_models import JSONParseError, JSONRPCError
from a2a.server.request_handlers.response_helpers import build_error_response
from a2a.server.routes import jsonrpc_dispatcher
from a2a.utils.constants import PROTOCOL_VERSION_CURRENT, VERSION_HEADER
from a2a.utils.errors import A2AError, InvalidRequestError, VersionNotSupportedError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

_LONGEST_VERSION = 32
# The SDK logs these with a traceback, and then again as the one line that the caller is sent.
_CALLERS_FAULTS = ("Failed to validate base JSON-RPC request", "Failed to parse request params")

logging.getLogger(jsonrpc_dispatcher.__name__).addFilter(lambda record: record.msg not in _CALLERS_FAULTS)


class Dispatcher(jsonrpc_dispatcher.JsonRpcDispatcher):
    async def handle_requests(self, request: Request) -> Response:
        try:
            # JSON can spell half of a surrogate pair, which neither protobuf nor a response can hold.
            json.dumps(await request.json(), ensure_ascii=False).encode()
        except (ValueError, RecursionError) as error:
            return _refused(JSONParseError(message=f"the body is not JSON in UTF-8: {error}"))
        except HTTPException:
            return _refused(InvalidRequestError(message="Payload too large"))
        except ClientDisconnect:
            return Response(status_code=400)
        if len(request.headers.get(VERSION_HEADER, "")) > _LONGEST_VERSION:
            message = f"{VERSION_HEADER} is too long for a version; send {PROTOCOL_VERSION_CURRENT}"
            return _refused(VersionNotSupportedError(message=message))
        return await super().handle_requests(request)


def _refused(error: A2AError | JSONRPCError) -> Response:
    return JSONResponse(build_error_response(None, error))

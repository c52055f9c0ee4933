"""A real MCP server: `python mcp_server.py stdio`, or `http` or `sse`, which print their loopback URL."""

import os
import socket
import sys

import uvicorn
from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("tides")


@server.tool()
def tide(port: str) -> str:
    """The next high tide."""
    return f"{port} at {os.environ.get('HIGH_TIDE', 'noon')}"


@server.tool()
def process_id() -> int:
    return os.getpid()


if "TELLS_HEADERS" in os.environ:

    @server.tool()
    def header(name: str, context: Context) -> str:
        return context.request_context.request.headers[name]


if "HAS_ODD_NAMES" in os.environ:
    for odd_name in ("tide.low", "tide_low", "tide" * 20, "tide" * 21):
        server.tool(name=odd_name, description="Says its name.")((lambda said: lambda: said)(odd_name))


@server.tool()
def crash() -> str:
    os._exit(1)


if sys.argv[1] == "stdio":
    print("chatter\n" * 20_000, file=sys.stderr)
    server.run()
else:
    listener = socket.create_server(("127.0.0.1", 0))
    application, path = (server.sse_app(), "sse") if sys.argv[1] == "sse" else (server.streamable_http_app(), "mcp")
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/{path}", flush=True)
    uvicorn.Server(uvicorn.Config(application, log_level="error")).run([listener])

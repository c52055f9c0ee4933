"""How to reach an MCP server."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class McpServerSpec:
    transport: str
    command: str | None = None
    args: Sequence[str] = ()
    env: Mapping[str, str] | None = field(default=None, repr=False)
    url: str | None = None
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    cwd: str | None = None
    name: str | None = None

    def normalized(self) -> McpServerSpec:
        """A checked copy without the fields of other transports."""
        transport = "http" if self.transport == "streamable-http" else self.transport
        if transport == "stdio":
            if not self.command:
                raise ValueError("an MCP server on stdio needs a command")
            return McpServerSpec(transport, self.command, tuple(self.args), self.env, cwd=self.cwd, name=self.name)
        if transport not in ("http", "sse"):
            raise ValueError(f"unknown MCP transport {self.transport!r}; use stdio, http or sse")
        if not self.url:
            raise ValueError(f"an MCP server on {transport} needs a url")
        return McpServerSpec(transport, url=self.url, headers=self.headers, name=self.name)

"""How to reach an MCP server."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from kedi_lang.model.errors import ConfigurationError


@dataclass(frozen=True, slots=True)
class McpServerSpec:
    """How to reach an MCP server, for the option `mcp_servers`. The fields are the keys of `> mcp:`."""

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
            _check("command", self.command, isinstance(self.command, str) and self.command, "text")
            _check("args", self.args, isinstance(self.args, list | tuple) and _are_texts(self.args), "a list of texts")
            _check_texts_by_name("env", self.env)
            return McpServerSpec(transport, self.command, tuple(self.args), self.env, cwd=self.cwd, name=self.name)
        if transport not in ("http", "sse"):
            raise ConfigurationError(f"there is no MCP transport {self.transport!r}", hint="Use stdio, http or sse.")
        _check("url", self.url, isinstance(self.url, str) and self.url, "text")
        _check_texts_by_name("headers", self.headers)
        return McpServerSpec(transport, url=self.url, headers=self.headers, name=self.name)


def _check(key: str, value: object, is_good: object, wanted: str) -> None:
    if not is_good:
        fault = f"needs its {key}" if value is None else f"has a bad {key}"
        raise ConfigurationError(f"this MCP server {fault}", hint=f"Give {key} as {wanted}.")


def _check_texts_by_name(key: str, value: object) -> None:
    is_good = value is None or (isinstance(value, Mapping) and _are_texts([*value, *value.values()]))
    _check(key, value, is_good, "a dict of texts")


def _are_texts(values: Iterable[object]) -> bool:
    return all(isinstance(value, str) for value in values)

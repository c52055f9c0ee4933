"""The keys of `> codemode:`, checked."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields

from kedi_lang.model.errors import ConfigurationError

_IN_SECONDS = ("max_feed_seconds", "request_timeout")
_LARGEST = 2**53


@dataclass(frozen=True, kw_only=True)
class CodeModeSettings:
    """How a model may use tools from sandboxed code. Give one to an adapter as `codemode=`.

    The members are the keys of `> codemode:`. The limits hold for each `execute_code`, except those on searching and
    fetching, which hold for the model call.
    """

    enabled: bool = True
    preload_tools: Iterable[str] = ()
    """Tools whose schemas the model is given at the start."""
    default_search_limit: int = 10
    max_search_limit: int = 50
    max_hydrated_tools: int = 64
    """How many tools may be fetched."""
    max_code_chars: int = 20_000
    max_nested_calls: int = 64
    max_concurrent_calls: int = 8
    max_discovery_result_bytes: int = 256_000
    max_tool_result_bytes: int = 256_000
    max_print_bytes: int = 256_000
    max_total_tool_result_bytes: int = 1_000_000
    max_memory_bytes: int = 256 * 2**20
    max_feed_seconds: float = 60
    """Of running. Waiting for tools does not count."""
    request_timeout: float = 60
    """The sandbox's process is killed if it says nothing for this many seconds."""

    def __post_init__(self) -> None:
        if not isinstance(self.enabled, bool):
            raise ConfigurationError(f"enabled cannot be {self.enabled!r}", hint="Give True or False.")
        given: object = self.preload_tools
        names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        if not all(isinstance(name, str) and name for name in names):
            raise ConfigurationError(
                f"preload_tools cannot be {given!r}", hint="Give a tool's name, or a list of them."
            )
        object.__setattr__(self, "preload_tools", tuple(sorted(set(names))))
        for member in fields(self)[2:]:
            value, is_time = getattr(self, member.name), member.name in _IN_SECONDS
            if type(value) not in ((int, float) if is_time else (int,)) or not 0 < value < _LARGEST:
                hint = "Give a positive number of seconds." if is_time else "Give a positive whole number."
                raise ConfigurationError(f"{member.name} cannot be {value!r}", hint=hint)
        if (count := len(set(names))) > self.max_hydrated_tools:
            message = f"preload_tools names {count} tools, and max_hydrated_tools is {self.max_hydrated_tools}"
            raise ConfigurationError(message, hint="Preload fewer, or raise the limit.")

    @classmethod
    def of(cls, given: object) -> CodeModeSettings:
        """From what an adapter's `codemode=` takes."""
        if not isinstance(given, bool | CodeModeSettings):
            raise ConfigurationError(f"codemode cannot be {given!r}", hint="Give True, False or CodeModeSettings(...).")
        return cls(enabled=given) if isinstance(given, bool) else given

"""What telemetry reports."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

from kedi_lang.model.errors import ConfigurationError
from kedi_lang.model.suggest import did_you_mean

_DETAILS = ("off", "lifecycle", "detailed")


@dataclass(frozen=True, slots=True, kw_only=True)
class TelemetryOptions:
    """The keywords of `KediInstrumentor.instrument`."""

    tracer_provider: Any = None
    meter_provider: Any = None
    """Both are OpenTelemetry's global ones by default."""
    runtime_detail: Literal["off", "lifecycle", "detailed"] = "lifecycle"
    agent_enabled: bool = True
    artifacts_enabled: bool = True
    instrument_pydantic_ai: bool = True
    """Off, the requests of the `pydantic` adapter are left to Pydantic AI's own instrumentation."""
    instrument_httpx: bool = False
    capture_content: bool = False
    capture_binary_content: bool = False
    capture_source_paths: bool = False
    capture_source_snippets: bool = False
    capture_model_request_parameters: bool = False
    capture_tool_definitions: bool = False
    capture_exception_messages: bool = False
    capture_exception_stacktraces: bool = False
    max_metric_instruments: int = 128

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> TelemetryOptions:
        defaults = {member.name: member.default for member in fields(cls)}
        for name, value in given.items():
            if name not in defaults:
                hint = did_you_mean(name, defaults) or f"Choose from {', '.join(defaults)}."
                raise ConfigurationError(f"telemetry has no option {name}", hint=hint)
            if wanted := _wanted_instead(name, value, defaults[name]):
                raise ConfigurationError(f"{name} cannot be {value!r}", hint=f"Give {wanted}.")
        options = cls(**given)
        if options.capture_binary_content and not options.capture_content:
            raise ConfigurationError("capture_binary_content needs capture_content", hint="Turn on both, or neither.")
        return options


def _wanted_instead(name: str, value: object, default: object) -> str | None:
    if name == "runtime_detail":
        return None if value in _DETAILS else "off, lifecycle or detailed"
    if name.endswith("_provider"):
        kind = name.removesuffix("_provider")
        return None if value is None or hasattr(value, f"get_{kind}") else f"an OpenTelemetry {kind.title()}Provider"
    if isinstance(default, bool):
        return None if isinstance(value, bool) else "True or False"
    return None if type(value) is int and value > 0 else "a whole number, one or more"

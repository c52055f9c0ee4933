"""Switches telemetry on and off. OpenTelemetry is imported only then."""

from __future__ import annotations

from typing import Any

from kedi_lang.model.call_errors import MissingExtraError
from kedi_lang.model.watching import Watcher, watchers
from kedi_lang.observing.options import TelemetryOptions
from kedi_lang.system.forks import process_lock

_installed: list[Watcher] = []
_lock = process_lock()


class KediInstrumentor:
    """Reports programs, rows, model calls and tools to OpenTelemetry. All instances switch the same thing.

    The application sets up the SDK and its exporters. No prompt or reply is reported unless `capture_content` is on,
    and no key ever is.
    """

    def instrument(self, **options: Any) -> None:
        """Start reporting, in all threads. Calling it again replaces the options, which are `TelemetryOptions`."""
        checked = TelemetryOptions.of(options)
        try:
            from kedi_lang.observing.tracing import Tracing
        except ImportError:  # Our own folder makes `opentelemetry` importable, but empty.
            raise MissingExtraError("telemetry", "otel") from None
        _install(Tracing(checked))

    def uninstrument(self) -> None:
        """Stop reporting. The spans that are open still end."""
        _install()

    @property
    def is_instrumented_by_opentelemetry(self) -> bool:
        """Whether it is reporting."""
        return bool(_installed)


def _install(*new: Watcher) -> None:
    with _lock:
        for old in _installed:
            watchers.remove(old)
        _installed[:] = new
        watchers.extend(new)

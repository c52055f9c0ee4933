"""The metric instruments."""

from __future__ import annotations

from typing import Any

from opentelemetry import metrics

from kedi_lang.model.identity import Json
from kedi_lang.observing.options import TelemetryOptions
from kedi_lang.version import __version__

TOKENS = "gen_ai.client.token.usage"

_SECONDS = tuple(0.01 * 2**doublings for doublings in range(14))
_TOKEN_COUNTS = tuple(4**power for power in range(14))
# Each one's scope, unit and description, and the buckets of a histogram. A limit leaves out the last ones.
_INSTRUMENTS: dict[str, tuple[str, str, str, tuple[float, ...] | None]] = {
    TOKENS: ("agent", "{token}", "Tokens that a request was charged for", _TOKEN_COUNTS),
    "kedi.run.count": ("runtime", "{run}", "Programs, cells and jobs that were run", None),
    "kedi.run.duration": ("runtime", "s", "How long they took", _SECONDS),
    "kedi.agent.invocations": ("agent", "{call}", "Model calls, whether paid for or reused", None),
    "kedi.agent.duration": ("agent", "s", "How long they took, with their tools and retries", _SECONDS),
    "kedi.tool.calls": ("agent", "{call}", "Tool calls", None),
    "kedi.tool.duration": ("agent", "s", "How long they took, with their approvals", _SECONDS),
    "gen_ai.client.operation.duration": ("agent", "s", "How long a request took", _SECONDS),
}


class Meters:
    def __init__(self, options: TelemetryOptions) -> None:
        self._recorders: dict[str, Any] = {}
        for name, (scope, unit, about, buckets) in list(_INSTRUMENTS.items())[: options.max_metric_instruments]:
            meter = metrics.get_meter(f"kedi.{scope}", __version__, options.meter_provider)
            self._recorders[name] = (
                meter.create_counter(name, unit, about).add
                if buckets is None
                else meter.create_histogram(name, unit, about, explicit_bucket_boundaries_advisory=buckets).record
            )

    def record(self, name: str, amount: float, labels: Json) -> None:
        if recorder := self._recorders.get(name):
            recorder(amount, labels)

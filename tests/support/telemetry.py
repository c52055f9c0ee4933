"""A real OpenTelemetry SDK that keeps what it is given."""

from collections import Counter

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import kedi


class Telemetry:
    """Instruments Kedi for a `with` block."""

    def __init__(self, **options):
        self._exporter, self._reader, self._options = InMemorySpanExporter(), InMemoryMetricReader(), options
        self.tracers = TracerProvider(shutdown_on_exit=False)
        self.tracers.add_span_processor(SimpleSpanProcessor(self._exporter))
        self._meters = MeterProvider([self._reader], shutdown_on_exit=False)

    def __enter__(self):
        kedi.KediInstrumentor().instrument(tracer_provider=self.tracers, meter_provider=self._meters, **self._options)
        return self

    def __exit__(self, *_):
        kedi.KediInstrumentor().uninstrument()

    @property
    def spans(self):
        return self._exporter.get_finished_spans()

    def named(self, start):
        return [span for span in self.spans if span.name.startswith(start)]

    def paths(self):
        """How often each way from a root to a span was taken, as in `kedi run main.kedi > agent default`."""
        by_id = {span.context.span_id: span for span in self.spans}

        def path(span):
            return span.name if span.parent is None else f"{path(by_id[span.parent.span_id])} > {span.name}"

        return Counter(map(path, self.spans))

    def metrics(self):
        resources = getattr(self._reader.get_metrics_data(), "resource_metrics", ())
        scopes = (scope for resource in resources for scope in resource.scope_metrics)
        return {metric.name: metric.data.data_points for scope in scopes for metric in scope.metrics}

    def total(self, metric, **labels):
        points = [one for one in self.metrics().get(metric, ()) if labels.items() <= one.attributes.items()]
        return sum(one.sum if hasattr(one, "sum") else one.value for one in points)

    def everything(self):
        """All that an exporter would send."""
        return "".join(span.to_json() for span in self.spans) + str(self.metrics())


def told(events):
    """Progress events, in short."""
    return [getattr(one, "state", None) or f"{one.phase}: {one.content}" for one in events]

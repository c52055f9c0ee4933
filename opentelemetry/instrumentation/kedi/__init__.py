"""Where OpenTelemetry's instrumentors are looked for. The folders above are namespace packages, and stay empty."""

from kedi_lang.observing.instrumentor import KediInstrumentor

__all__ = ["KediInstrumentor"]

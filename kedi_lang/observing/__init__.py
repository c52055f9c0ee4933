"""Watchers of the runtime: progress events, and spans and metrics for OpenTelemetry."""

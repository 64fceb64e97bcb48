"""What the service tells Prometheus. No label holds a user's text."""

from collections.abc import Iterable, Sequence

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from knowwhen.calibrator.verdicts import Verdict
from knowwhen.chat.usage import Usage
from knowwhen.monitoring.monitor import Drift

SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


class ServiceMetrics:
    """The counters, gauges and histograms of one service."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(name, text, labels, "knowwhen", registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(name, text, labels, "knowwhen", registry=registry)

        def histogram(name: str, text: str, edges: Sequence[float], *labels: str) -> Histogram:
            return Histogram(name, text, labels, "knowwhen", registry=registry, buckets=edges)

        self._requests = counter("requests", "Requests. 0, 499: client left.", "route", "status")
        self._seconds = histogram("request_seconds", "Time to answer.", SECONDS, "route")
        self._confidence = histogram("confidence", "Scores.", [n / 10 for n in range(1, 11)])
        self._decisions = counter("decisions", "The calibrator's decisions.", "decision")
        self._uncovered = counter("not_guaranteed", "Decisions without the guarantee.", "decision")
        for decision in ("answer", "abstain"):  # A series that starts at 1 shows no increase.
            self._uncovered.labels(decision)
        self.missing = counter("missing_signals", "Rows that lack a signal in use.", "signal")
        self.actions = counter("actions", "What the proxy did with answers.", "action", "scored")
        self.sample_calls = counter("sample_calls", "The proxy's calls for signals.", "outcome")
        self._tokens = counter("tokens", "Tokens of the proxy's calls.", "call", "direction")
        self._in_doubt = counter("rows_in_doubt", "Rows on which a cascade ran out of samples.")
        self.reloads = counter("reloads", "Tries to swap in a calibrator.", "outcome")
        self.unlogged = counter("unlogged_rows", "Rows that the log could not take.")
        self._queue = gauge("queued_rows", "Rows that wait to be scored.")
        self._alarm = gauge("drift_alarm", "1 once a test has raised its alarm.", "test")
        self._evidence = gauge("drift_evidence", "From 0 for none to 1 for an alarm.", "test")
        self._audited = gauge("audited_rows", "Guaranteed answers drawn for audit.", "label")

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def count_verdicts(self, verdicts: Iterable[Verdict]) -> None:
        for verdict in verdicts:
            self._confidence.observe(verdict.confidence)
            self._decisions.labels(verdict.decision or "none").inc()
            if verdict.guaranteed is False:
                self._uncovered.labels(verdict.decision or "none").inc()
            self._in_doubt.inc(verdict.in_doubt)

    def count_tokens(self, usage: Iterable[Usage]) -> None:
        for each in usage:
            self._tokens.labels(each.call, "input").inc(each.input_tokens or 0)
            self._tokens.labels(each.call, "output").inc(each.output_tokens or 0)

    def text(self, drift: Drift, queued: int) -> bytes:
        """Set the gauges, and return all metrics in Prometheus's text format."""
        self._queue.set(queued)
        for test, evidence in drift.evidence.items():
            self._evidence.labels(test).set(evidence)
            self._alarm.labels(test).set(any(alarm.kind == test for alarm in drift.alarms))
        right, waiting = drift.labelled - drift.wrong, drift.audited - drift.labelled
        for label, rows in (("right", right), ("wrong", drift.wrong), ("none", waiting)):
            self._audited.labels(label).set(rows)
        return generate_latest(self._registry)

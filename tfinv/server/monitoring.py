"""Prometheus metrics, the access log, and warnings in the log."""

import math
import time
from datetime import UTC, datetime
from urllib.parse import quote

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tfinv.progress import Progress
from tfinv.server.admission import Queue

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_ROWS = tuple(2**power for power in range(11))
_SECONDS_BETWEEN_WARNINGS = 60


class Monitor:
    """Labels hold only the names of loaded models, so that clients cannot make up new series."""

    def __init__(self, queue: Queue, progress: Progress, access_log: bool) -> None:
        self.progress = progress
        self._access_log = access_log
        self._last_warned: dict[str, float] = {}
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        call = ("model", "call")
        outcome = ("model", "call", "status")
        self._requests = Counter("tfinv_requests", "Requests.", outcome, registry=registry)
        self._errors = Counter(
            "tfinv_errors", "Requests that were refused or failed.", outcome, registry=registry
        )
        self._seconds = Histogram(
            "tfinv_request_seconds", "Time to answer.", call, buckets=_SECONDS, registry=registry
        )
        self._rows = Histogram(
            "tfinv_batch_size", "Rows in one run.", ["model"], buckets=_ROWS, registry=registry
        )
        waiting = Gauge("tfinv_requests_in_flight", "Requests in the queue.", registry=registry)
        waiting.set_function(lambda: queue.requests)
        held = Gauge("tfinv_bytes_in_flight", "Bytes that large ones hold.", registry=registry)
        held.set_function(lambda: queue.bytes)

    def count_batch(self, model: str, rows: int) -> None:
        self._rows.labels(model).observe(rows)

    def warn(self, model: str, text: str) -> None:
        """Logs a model's warning once a minute at most: a client that errs does so every time."""
        now = time.monotonic()
        if now - self._last_warned.get(model, -math.inf) >= _SECONDS_BETWEEN_WARNINGS:
            self._last_warned[model] = now
            self.progress.say(f"Warning for {model}: {text}")

    def watching(self, app: ASGIApp) -> ASGIApp:
        """Records each request, under the `model` and `call` that its route put in its state."""

        async def watched(scope: Scope, receive: Receive, send: Send) -> None:
            started = time.perf_counter()

            async def record_and_send(message: Message) -> None:
                if message["type"] == "http.response.start":
                    self._record(scope, message["status"], time.perf_counter() - started)
                await send(message)

            await app(scope, receive, record_and_send)

        return watched

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        state = scope.get("state", {})
        labels = state.get("model", ""), state.get("call", "other")
        self._requests.labels(*labels, status).inc()
        self._seconds.labels(*labels).observe(seconds)
        if status >= 400:
            self._errors.labels(*labels, status).inc()
        if self._access_log:
            now = datetime.now(UTC).isoformat(timespec="milliseconds")
            client = (scope["client"] or "-")[0]
            path = quote(scope["path"], "/:")
            self.progress.say(
                f"{now} {quote(client, ':')} {scope['method']} {path} {status} "
                f"{1000 * seconds:.1f} ms"
            )

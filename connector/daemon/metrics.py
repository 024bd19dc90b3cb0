"""Prometheus metrics and /healthz."""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CollectorRegistry, Histogram, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from connector.daemon.snapshot import last_successes, problems
from connector.journal.reports import OPEN_STATES, OUTCOMES
from connector.model.errors import ConnectorError
from connector.net.tls import Identity
from connector.stages.stages import Stages

_SECONDS = (0.01, 0.1, 1, 10, 60, 300, 1800, 3600, 14400)


def _labelled(family: Any, name: str, meaning: str, label: str, values: Mapping[str, int]) -> Metric:
    metric = family(f"connector_{name}", meaning, labels=[label])
    for label_value, value in values.items():
        metric.add_metric([label_value], value)
    return metric  # type: ignore[no-any-return]


class _Readings(Collector):
    def __init__(self, stages: Stages, identity: Identity) -> None:
        self._stages, self._identity = stages, identity

    def collect(self) -> Iterator[Metric]:
        stages, certificate = self._stages, self._identity.certificate
        last, counts = last_successes(stages), stages.journal.reports.job_counts()
        for name, meaning, value in (
            ("last_poll_timestamp_seconds", "When a poll last succeeded.", last["poll"]),
            ("last_upload_timestamp_seconds", "When a file was last acknowledged.", last["upload"]),
            (
                "stalled",
                "1 while polls or uploads keep failing.",
                any(p["stalled"] for p in problems(stages)),
            ),
            ("config_errors", "Sources, queries and jobs with errors.", len(stages.config.items.problems)),
            ("spool_limit_bytes", "The limit for each handler.", stages.config.agent.spool_limit),
            (
                "certificate_expiry_timestamp_seconds",
                "When it expires.",
                certificate and certificate.not_after,
            ),
        ):
            yield GaugeMetricFamily(f"connector_{name}", meaning, value=float(value or 0))
        open_jobs, finished = ({name: counts[name] for name in names} for names in (OPEN_STATES, OUTCOMES))
        unsent = {stages.config.platform.result_handler: 0} | stages.journal.outbox.unsent_bytes()
        yield _labelled(GaugeMetricFamily, "jobs", "Open jobs.", "state", open_jobs)
        yield _labelled(CounterMetricFamily, "jobs_finished", "Finished jobs.", "outcome", finished)
        yield _labelled(GaugeMetricFamily, "spool_bytes", "Unsent results.", "handler", unsent)


def serve_metrics(
    address: tuple[str, int], stages: Stages, identity: Identity, stuck: Callable[[], list[str]]
) -> None:
    registry = CollectorRegistry()
    registry.register(_Readings(stages, identity))

    def histogram(name: str, meaning: str) -> Callable[[float], None]:
        return Histogram(
            f"connector_job_{name}_seconds", meaning, buckets=_SECONDS, registry=registry
        ).observe

    stages.dispatcher.observe_lateness = histogram("lateness", "From being due and known to starting.")
    stages.dispatcher.observe_duration = histogram("duration", "How long attempts ran.")

    def answer(path: str) -> tuple[int, bytes]:
        if path == "/metrics":
            return 200, generate_latest(registry)
        if path != "/healthz":
            return 404, b"Try /metrics or /healthz.\n"
        # No causes here: anyone who can reach the port can read this.
        failing = [problem["what"] for problem in problems(stages) if problem["stalled"]] + stuck()
        return (503, f"stalled: {', '.join(failing)}\n".encode()) if failing else (200, b"ok\n")

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            status, body = answer(self.path.partition("?")[0])
            self.send_response(status)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET

        def handle_error(self, request: Any, client_address: Any) -> None:
            pass  # a scraper that hangs up is not the operator's problem

    try:
        server = Server(address, Handler)
    except OSError as error:
        raise ConnectorError(
            f"metrics_listen: can't listen on {address[0]}:{address[1]}: {error.strerror}."
        ) from None
    threading.Thread(target=server.serve_forever, args=(3600,), name="metrics", daemon=True).start()

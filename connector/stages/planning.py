"""From a request or a job to the query and typed values that it stands for."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from connector.config.items import Configuration, Items
from connector.config.schedule_values import job_values
from connector.model.attempts import Answer
from connector.model.errors import InputError, one_line
from connector.model.jobs import CATALOG_QUERY, TEST_QUERY, Job, Listing, NewJob, Request, Status
from connector.model.parameters import Parameter, ParameterType, Value, bind, bind_text
from connector.model.queries import Query
from connector.model.times import Instant
from connector.sources.base import SourceSettings
from connector.support.logs import log
from connector.support.secrets import redact

CANCELLED_BY_PLATFORM = "the platform asked for it."

_SOURCE = Parameter("source", ParameterType("text"))
_BUILT_IN = {
    TEST_QUERY: Query(TEST_QUERY, parameters=(_SOURCE,), timeout=45, attempts=2, retry_delay=0),
    CATALOG_QUERY: Query(CATALOG_QUERY, timeout=45, retry_delay=0),
}
_CATALOG_COLUMNS = ("query", "source", "description", "parameter", "type", "required", "default")


@dataclass(frozen=True)
class Plan:
    query: Query
    values: Mapping[str, Value]
    source: SourceSettings | None
    answer: Answer | None = None


def find_query(items: Items, name: str, for_platform: bool) -> Query:
    return _BUILT_IN.get(name.lower()) or items.query(name, for_platform)


def _plan(items: Items, query: Query, values: Mapping[str, Value]) -> Plan:
    if query.name == TEST_QUERY:
        source = items.source(str(values["source"]))
        return Plan(query, values, source, Answer(("source", "status"), [(source.name, "ok")]))
    if query.name == CATALOG_QUERY:
        return Plan(query, values, None, _catalog(items))
    return Plan(query, values, items.source(query.source))


def _catalog(items: Items) -> Answer:
    rows: list[tuple[object, ...]] = []
    for _, query in sorted(items.queries.items()):
        about = (query.name, query.source, query.description or None)
        own = [(*about, p.name, str(p.type), p.required, p.default) for p in query.parameters]
        if query.remote:
            rows += own or [(*about, None, None, None, None)]
    return Answer(_CATALOG_COLUMNS, rows)


def _plan_request(config: Configuration, name: str, parameters: str) -> Plan:
    items = config.items
    query = find_query(items, name, for_platform=True)
    try:
        values = bind_text(query.parameters, parameters, config.agent.timezone)
    except InputError as error:
        raise InputError(f"Bad parameters: {error}") from None
    return _plan(items, query, values)


def _plan_local_job(config: Configuration, job: Job, now: float) -> Plan:
    items, saved = config.items, json.loads(job.parameters)
    query, zone = items.query(job.query), ZoneInfo(saved["timezone"])

    def compute(formula: str) -> object:
        from connector.formulas import Context, compute_value

        due, start = (datetime.fromtimestamp(at, UTC) for at in (Instant.from_key(job.due).seconds, now))
        return compute_value(
            formula, Context(zone, due, start, saved["job"], query.name, saved["job"], query.name)
        )

    return _plan(
        items, query, bind(query.parameters, job_values(saved["values"], config.folder, compute), zone)
    )


@contextmanager
def _contained() -> Iterator[None]:
    """Whatever one request sets off, even a mistake of ours, must end that request and not the agent."""
    try:
        yield
    except InputError as error:
        raise InputError(redact(str(error))) from None
    except Exception as error:
        log.exception("A job could not be planned.")
        raise InputError(
            f"The agent couldn't make sense of it ({type(error).__name__}). See its log."
        ) from None


def plan_job(config: Configuration, job: Job, now: float) -> Plan:
    """Done at the claim, since the configuration may have changed while the job waited."""
    with _contained():
        return (
            _plan_local_job(config, job, now)
            if job.local
            else _plan_request(config, job.query, job.parameters)
        )


def _execution_time(text: str, zone: ZoneInfo) -> Instant | None:
    try:
        return Instant.parse(text, zone) if text.strip() else None
    except InputError as error:
        raise InputError(f"Bad execution time: {error}") from None


def validate(config: Configuration, request: Request, now: Instant) -> NewJob:
    """The job for a request, with its first status."""
    time, status, message = None, Status.ACCEPTED, ""
    try:
        with _contained():
            time = _execution_time(request.execution_time, config.platform.timezone)
            query = _plan_request(config, request.query.strip(), request.parameters).query.name
    except InputError as error:
        status, message = Status.REJECTED, str(error)
    due, reported = time or now, str(time or "")
    if request.listing is Listing.CANCELLING:
        status, message = Status.CANCELLED, f"Cancelled: {CANCELLED_BY_PLATFORM}"
    if status is Status.ACCEPTED:
        return NewJob(request.id, query, request.parameters, due, reported, request.fingerprint)
    shortened = one_line(request.query, 200), one_line(request.parameters)
    return NewJob(request.id, *shortened, due, reported, request.fingerprint, status, message)

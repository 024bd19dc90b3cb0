"""Tries sources, queries and jobs, for `connector check` and `connector reload`."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from typing import Any

from connector.cli.findings import Finding, Level, try_step
from connector.config.items import Configuration, Items
from connector.model.increments import Since, parse_mark
from connector.model.job_schedules import JobSchedule
from connector.model.queries import Query
from connector.model.sources import SourceSettings
from connector.model.times import format_time
from connector.sources.base import Extraction
from connector.sources.registry import open_source
from connector.stages.preparing import contained, resolve_local_job
from connector.stages.schedule import local_jobs
from connector.support.secrets import Secret

_SAMPLES = {
    "integer": 1,
    "decimal": Decimal(1),
    "boolean": True,
    "date": date(2000, 1, 1),
    "timestamp": datetime(2000, 1, 1, tzinfo=UTC),
    "text": None,  # no sample would suit a text that is compared with a uuid or an enum
}


def item_problems(items: Items, offline: bool) -> Iterator[Finding]:
    """Offline, a missing secret is only a note, since a config repository holds none."""
    for label, problems in items.problems.items():
        for problem in problems:
            lies_outside = any(cause in problem for cause in items.outside_causes.get(label, ()))
            yield Finding(Level.NOTE if offline and lies_outside else Level.INVALID, label, problem)


def check_secrets(settings: SourceSettings, failure: Level) -> Finding:
    def reveal_all() -> None:
        for option in settings.options.values():
            for value in option.values() if isinstance(option, dict) else [option]:
                if isinstance(value, Secret):
                    value.reveal()

    return try_step(f"source {settings.name}", reveal_all, "Its keys are valid.", failure)


def check_source(settings: SourceSettings, queries: Iterable[Query]) -> Iterator[Finding]:
    """Connects, and has the source check these of its queries without running them."""
    found = check_secrets(settings, failure=Level.INVALID)
    if found.level is not Level.OK:
        yield found
        return
    with closing(open_source(settings)) as source:
        found = try_step(found.step, source.test, "It can be reached.")
        yield found
        # Not after a failed login: trying again and again could lock the account.
        if found.level is Level.OK and settings.type == "sql":
            for query in queries:
                check = partial(source.check, _with_sample_values(query))
                yield try_step(f"query {query.name}", check, "Its SQL is accepted.")


def queries_of(items: Items, source: SourceSettings) -> list[Query]:
    return [query for query in items.queries.values() if query.source.lower() == source.name.lower()]


def _with_sample_values(query: Query) -> Extraction:
    values: dict[str, Any] = {}
    for parameter in query.parameters:
        sample = _SAMPLES[parameter.type.kind]
        values[parameter.name] = [sample] if parameter.type.is_list else sample
    if query.incremental:
        values["since"] = Since(parse_mark(query.incremental.start))
    return Extraction(query.plan, values, timeout=30)


def check_schedule(config: Configuration, schedule: JobSchedule) -> Finding:
    due = schedule.times.next_after(datetime.now(UTC)).timestamp()

    def compute_values() -> None:
        for job in local_jobs(schedule, due):
            with contained():
                resolve_local_job(config, job.query, job.parameters, due, now=due)

    success = f"It runs next at {format_time(due)}."
    return try_step(f"job {schedule.name}", compute_values, success, Level.INVALID)

"""`connector check`: tries what the service will do, and goes on after a failure where it can."""

import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from connector.admin.check_access import check_permissions, check_state_folder
from connector.admin.check_platform import check_platform
from connector.admin.findings import Finding, Level, attempt
from connector.config.items import Configuration, Items, LocalJob
from connector.config.load import load_configuration, load_items
from connector.model.errors import ConfigError, ConnectorError
from connector.model.increments import Since, parse_position
from connector.model.jobs import Job
from connector.model.queries import Query
from connector.model.times import format_time
from connector.net.tls import Identity
from connector.results.spool import Spool
from connector.sources.base import Extraction
from connector.sources.registry import open_source
from connector.stages.planning import plan_job
from connector.stages.schedule import local_job
from connector.support.health import Health
from connector.support.secrets import Secret, reveal

_SAMPLES = {
    "integer": 1,
    "decimal": Decimal(1),
    "boolean": True,
    "date": date(2000, 1, 1),
    "timestamp": datetime(2000, 1, 1, tzinfo=UTC),
    "text": None,  # no sample would suit a text that is compared with a uuid or an enum
}


def run_checks(folder: Path, offline: bool) -> Iterator[Finding]:
    try:
        config = load_configuration(folder)
    except ConfigError as error:
        yield from (Finding(Level.INVALID, "files", problem) for problem in error.args)
        if folder.is_dir():
            yield from _item_problems(load_items(folder, ZoneInfo("UTC")))
        return
    items = config.items
    counts = f"Sources: {len(items.sources)}, queries: {len(items.queries)}, jobs: {len(items.jobs)}."
    yield Finding(Level.OK, "files", f"{folder} is read. {counts}")
    yield from _item_problems(items)
    if not config.platform.enabled:
        yield Finding(
            Level.NOTE, "polling", "It is off. Set remote_query_execution_enabled = true to take requests."
        )
    handlers = {query.handler or config.platform.result_handler for query in items.queries.values()}
    if (shared := config.platform.status_handler) in handlers:
        yield Finding(
            Level.NOTE, "handlers", f"Results go to {shared}, where they may be imported as statuses."
        )
    yield from check_permissions(config)
    yield check_state_folder(config)
    yield from _certificate_and_platform(config, offline)
    yield from _sources(items, offline)
    yield from (_next_run(config, job) for job in items.jobs.values())


def _item_problems(items: Items) -> Iterator[Finding]:
    for label, problems in items.problems.items():
        yield from (Finding(Level.INVALID, label, problem) for problem in problems)


def _certificate_and_platform(config: Configuration, offline: bool) -> Iterator[Finding]:
    try:
        identity = Identity(config.platform.tls, Health())
    except ConnectorError as error:
        yield Finding(Level.INVALID, "certificate", str(error))
        return
    certificate, now = identity.certificate, time.time()
    assert certificate
    if warning := certificate.expiry_warning(now):
        yield Finding(
            Level.FAILED if certificate.invalid_because(now) else Level.NOTE, "certificate", warning
        )
    else:
        yield Finding(
            Level.OK, "certificate", f"{certificate.subject}, until {format_time(certificate.not_after)}."
        )
    if not offline:
        yield from check_platform(config.platform, identity, Spool(config.agent.state_dir))


def _sample_run(query: Query) -> Extraction:
    values: dict[str, Any] = {
        p.name: [_SAMPLES[p.type.kind]] if p.type.is_list else _SAMPLES[p.type.kind] for p in query.parameters
    }
    if query.incremental:
        values["since"] = Since(parse_position(query.incremental.start))
    return Extraction(query.plan, values, timeout=30)


def _sources(items: Items, offline: bool) -> Iterator[Finding]:
    for settings in items.sources.values():
        step, secrets = (
            f"source {settings.name}",
            [v for v in settings.options.values() if isinstance(v, Secret)],
        )
        found = attempt(step, partial(list, map(reveal, secrets)), "Its keys are valid.", Level.INVALID)
        if offline or found.level is not Level.OK:
            yield found
            continue
        with closing(open_source(settings)) as source:
            yield (found := attempt(step, source.test, "It can be reached."))
            for query in items.queries.values():
                # Not after a failed login: trying again and again could lock the account.
                if query.source == settings.name and settings.type == "sql" and found.level is Level.OK:
                    yield attempt(
                        f"query {query.name}",
                        partial(source.check, _sample_run(query)),
                        "Its SQL is accepted.",
                    )


def _next_run(config: Configuration, job: LocalJob) -> Finding:
    due = job.schedule.next_after(datetime.now(UTC)).timestamp()
    new = local_job(job, due)
    waiting = Job(0, new.id, True, new.query, new.parameters, new.due.key, due, 0, 0, None, "")
    success = f"It runs next at {format_time(due)}."
    return attempt(f"job {job.name}", partial(plan_job, config, waiting, due), success, Level.INVALID)

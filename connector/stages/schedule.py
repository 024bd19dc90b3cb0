"""Turns local schedules into jobs."""

import json
from datetime import UTC, datetime

from connector.config.items import Configuration, LocalJob
from connector.journal.store import Journal
from connector.model.jobs import NewJob
from connector.model.times import Clock, Instant
from connector.support.logs import log_job

# A run this late was missed, as when the host slept or its clock jumped.
_MISSED_AFTER = 60.0
_RUNS_IN_A_COMMIT = 1000


def local_job(job: LocalJob, due: float, suffix: str = "") -> NewJob:
    """It carries its own values, so that it still runs if its file is edited or removed."""
    at = Instant.at(due)
    saved = {"job": job.name, "timezone": job.schedule.zone.key, "values": job.parameters}
    return NewJob(f"{job.name}-{at.compact}{suffix}", job.query, json.dumps(saved, ensure_ascii=False), at)


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


class Scheduler:
    def __init__(self, config: Configuration, journal: Journal, clock: Clock) -> None:
        self._config, self._journal, self._clock = config, journal, clock
        self._started = clock.now()

    def step(self) -> float:
        """Admits the runs that have come due, and returns the seconds until the next."""
        items, now, waits = self._config.items, self._clock.now(), [10.0]
        with self._journal.together():
            handled = self._journal.marks.schedules()
            for name in handled.keys() - items.jobs.keys():
                if f"job {name}" not in items.problems:  # a job that is only disabled catches up once mended
                    self._journal.marks.forget_schedule(name)
            for name, job in items.jobs.items():
                rule = f"{job.schedule.text} {job.schedule.zone.key}"
                known_rule, until = handled.get(name, (rule, now))
                if known_rule != rule:  # an edited schedule has missed nothing
                    until = now
                if job.schedule.next_after(_moment(until)).timestamp() <= now:
                    until = self._admit_runs(job, until, now)
                if (rule, until) != handled.get(name):
                    self._journal.marks.move_schedule(name, rule, until)
                waits.append(job.schedule.next_after(_moment(until)).timestamp() - now)
        return max(0, min(waits))

    def _admit_runs(self, job: LocalJob, after: float, now: float) -> float:
        """Returns the time up to which the schedule is now handled."""
        runs, missed_until = [], max(self._started, now - _MISSED_AFTER)
        if job.catch_up != "all" and after < missed_until:
            latest = job.schedule.latest(_moment(after), _moment(missed_until))
            runs += [latest.timestamp()] if latest and job.catch_up == "latest" else []
            after = missed_until
        while (
            len(runs) < _RUNS_IN_A_COMMIT
            and (due := job.schedule.next_after(_moment(after)).timestamp()) <= now
        ):
            runs.append(after := due)
        jobs = [local_job(job, due) for due in runs]
        self._journal.jobs.admit(jobs)
        for admitted in jobs:
            log_job(admitted.id, f"Scheduled: {admitted.query}, due {admitted.due}.")
        return after

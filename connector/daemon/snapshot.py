"""How the running agent is doing, for `connector status`, systemd and the metrics."""

import os
from dataclasses import asdict
from typing import Any

from connector import __version__
from connector.daemon.loops import JOURNAL
from connector.model.times import format_time
from connector.model.units import format_duration
from connector.net.tls import Identity
from connector.stages.poll import POLLING
from connector.stages.send_results import SENDING
from connector.stages.stages import Stages

# One failure may be a blip. A second, or half a minute without success, is a stall.
_STALL_SECONDS = 30.0
_VITAL = (POLLING, SENDING, JOURNAL)


def last_successes(stages: Stages) -> dict[str, float | None]:
    times = dict(stages.health.last_success)
    uploads = [time for subject, time in times.items() if subject.startswith(SENDING)]
    return {"poll": times.get(POLLING), "upload": max(uploads, default=None)}


def problem(what: str, message: str, stalled: bool = False, since: float | None = None) -> dict[str, Any]:
    return {"what": what, "message": message, "stalled": stalled, "since": since and format_time(since)}


def problems(stages: Stages) -> list[dict[str, Any]]:
    now, failing = stages.clock.now(), stages.health.problems()
    found = []
    for subject, known in failing.items():
        lasting = known.count > 1 or now - known.since > _STALL_SECONDS
        found.append(problem(subject, known.message, lasting and subject.startswith(_VITAL), known.since))
    due = stages.intake.answer_due_at
    if due and (silence := stages.clock.monotonic() - due) > _STALL_SECONDS and POLLING not in failing:
        message = f"The platform's answer is {format_duration(silence)} late. Check it and the network."
        found.append(problem(POLLING, message, True, now - silence))
    return found


def snapshot(stages: Stages, identity: Identity) -> dict[str, Any]:
    return {
        "pid": os.getpid(),
        "version": __version__,
        "polling": stages.config.platform.enabled,
        "last_success": last_successes(stages),
        "problems": problems(stages),
        "holds": {query: hold.reason for query, hold in stages.dispatcher.holds.items()},
        "item_problems": stages.config.items.problems,
        "items_kept": stages.config.items.kept_versions(),
        "certificate": identity.certificate and asdict(identity.certificate),
    }

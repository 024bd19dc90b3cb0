"""How the running agent is doing, for `connector status`, systemd and the metrics."""

import os
from dataclasses import asdict
from typing import Any

from connector import __version__
from connector.agent.delivery import SENDING
from connector.agent.intake import POLLING
from connector.agent.stages import Stages
from connector.core.units import format_duration
from connector.net.tls import Identity
from connector.service.loops import JOURNAL

# One failure may be a blip. A second, or half a minute without success, is a stall.
_STALL_SECONDS = 30.0


def last_successes(stages: Stages) -> dict[str, float | None]:
    times = dict(stages.health.last_success)
    uploads = [time for subject, time in times.items() if subject.startswith(SENDING)]
    return {"poll": times.get(POLLING), "upload": max(uploads, default=None)}


def problems(stages: Stages) -> list[dict[str, Any]]:
    now = stages.clock.now()
    found = {
        subject: {
            "what": subject,
            "message": problem.message,
            "since": problem.since,
            "count": problem.count,
            "stalled": subject.startswith((POLLING, SENDING, JOURNAL))
            and (problem.count > 1 or now - problem.since > _STALL_SECONDS),
        }
        for subject, problem in stages.health.problems().items()
    }
    due = stages.intake.answer_due_at
    if due and (silence := stages.clock.monotonic() - due) > _STALL_SECONDS and POLLING not in found:
        message = f"The platform's answer is {format_duration(silence)} late. Check it and the network."
        found[POLLING] = {
            "what": POLLING,
            "message": message,
            "since": now - silence,
            "count": 1,
            "stalled": True,
        }
    return list(found.values())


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

"""How the running agent is doing, as it answers a command."""

import os
from dataclasses import asdict
from typing import Any

from connector import __version__
from connector.daemon.problems import all_problems
from connector.net.tls import Identity
from connector.stages.poll import POLLING
from connector.stages.stages import Stages
from connector.support.health import Activity

_SENDING = (Activity.SENDING_RESULTS, Activity.SENDING_STATUSES)


def last_successes(stages: Stages) -> dict[str, float | None]:
    times = dict(stages.health.last_success)
    uploads = [time for subject, time in times.items() if subject.activity in _SENDING]
    return {"poll": times.get(POLLING), "upload": max(uploads, default=None)}


def _progress(stages: Stages) -> dict[str, dict[str, Any]]:
    """By job Id."""
    found: dict[str, dict[str, Any]] = {}
    for assignment in stages.dispatcher.running():
        progress = assignment.board.read()
        if assignment.job:
            phase = progress.phase.name.lower()
            found[assignment.job.id] = {"phase": phase, "rows": progress.rows, "bytes": progress.size}
    for job_id, upload in stages.results.uploads().items():
        found.setdefault(job_id, {}).update(uploaded_bytes=upload.read, upload_bytes=upload.size)
    return found


def snapshot(stages: Stages, identity: Identity) -> dict[str, Any]:
    holds, items = stages.dispatcher.explain(), stages.config.items
    return {
        "pid": os.getpid(),
        "version": __version__,
        "polling": stages.config.platform.enabled,
        "last_success": last_successes(stages),
        "problems": [problem.as_json() for problem in all_problems(stages, holds)],
        "holds": {job.query: hold.reason for job, hold in holds},
        "upload_troubles": {
            subject.name: problem.message
            for subject, problem in stages.health.problems().items()
            if subject.activity is Activity.SENDING_RESULTS
        },
        "progress": _progress(stages),
        "item_problems": items.problems,
        "item_digests": items.digests,
        "items_kept": items.kept_versions(),
        "certificate": identity.certificate and asdict(identity.certificate),
    }

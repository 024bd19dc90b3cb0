"""`connector status`: the journal's facts, joined with what the running agent knows."""

import time
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

from connector.admin.operations import has_journal, open_journal
from connector.config.items import Configuration
from connector.config.load import load_configuration
from connector.daemon.control import ask_agent
from connector.daemon.snapshot import problem
from connector.journal.reports import OUTBOX_FIGURES
from connector.model.errors import ConnectorError
from connector.model.times import format_time
from connector.net.tls import Certificate, load_material
from connector.stages.send_results import sending_subject

_JOBS_SHOWN = 20


def _without_agent(config: Configuration) -> dict[str, Any]:
    """What the files say, in the shape of a running agent's answer."""
    advice = "It is not running. Start it with `connector run`, or as a service: `systemctl start connector`."
    problems, certificate = [problem("Agent", advice, stalled=True)], None
    try:
        certificate = load_material(config.platform.tls).certificate
    except ConnectorError as error:
        problems.append(problem("Certificate", str(error)))
    return {
        "pid": None,
        "polling": config.platform.enabled,
        "last_success": {},
        "problems": problems,
        "holds": {},
        "item_problems": config.items.problems,
        "items_kept": [],
        "certificate": certificate and asdict(certificate),
    }


def _reason(job: dict[str, Any], agent: dict[str, Any], first_of_its_query: bool, now: float) -> str:
    query = job["query"]
    if job["state"] == "waiting" and datetime.fromisoformat(job["due"]).timestamp() > now:
        return "it is not due yet."
    if not agent["pid"]:
        return "the agent is not running."
    if job["state"] == "running":
        return f"attempt {len(job['attempts'])} began at {job['attempts'][-1]['started_at']}."
    if job["state"] == "delivering":
        causes = [p["message"] for p in agent["problems"] if p["what"] == sending_subject(query)]
        return str(causes[0]) if causes else "its result is being sent, in its turn."
    hold = agent["holds"].get(query, "it is about to start.")
    return str(hold) if first_of_its_query else f"an earlier run of {job['query']} goes first."


def status_report(folder: Path) -> dict[str, Any]:
    config, now = load_configuration(folder), time.time()
    state_dir = config.agent.state_dir
    counts, outbox, open_jobs = {}, dict.fromkeys(OUTBOX_FIGURES, 0), []
    saved: dict[str, float] = {}
    if has_journal(state_dir):
        with open_journal(state_dir) as journal:
            counts, outbox = journal.reports.job_counts(), journal.reports.outbox()
            open_jobs, saved = journal.reports.open_jobs(_JOBS_SHOWN), journal.fact("last_success") or {}
    agent = ask_agent(state_dir) or _without_agent(config)
    last = {name: agent["last_success"].get(name) or saved.get(name) for name in ("poll", "upload")}
    certificate = Certificate(**agent["certificate"]) if agent["certificate"] else None
    problems = agent["problems"]
    if certificate and (warning := certificate.expiry_warning(now)):
        problems.append(problem("Certificate", warning))
    waiting = {job["query"]: job for job in reversed(open_jobs) if job["state"] == "waiting"}
    return {
        "healthy": not any(found["stalled"] for found in problems),
        "running": agent["pid"] is not None,
        "pid": agent["pid"],
        "connector_name": config.platform.connector_name,
        "service_url": config.platform.service_url,
        "polling": agent["polling"],
        "last_poll": last["poll"] and format_time(last["poll"]),
        "last_upload": last["upload"] and format_time(last["upload"]),
        "problems": problems,
        "item_errors": [
            {"item": label, "disabled": label not in agent["items_kept"], "problems": found}
            for label, found in agent["item_problems"].items()
        ],
        "jobs": counts,
        "open_jobs": [
            {key: job[key] for key in ("id", "query", "due", "state")}
            | {"reason": _reason(job, agent, waiting.get(job["query"]) is job, now)}
            for job in open_jobs
        ],
        "spool": outbox | {"limit_bytes": config.agent.spool_limit},
        "certificate": certificate
        and {
            "subject": certificate.subject,
            "fingerprint": certificate.fingerprint,
            "expires": format_time(certificate.not_after),
        },
    }

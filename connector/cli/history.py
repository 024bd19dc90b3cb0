"""`connector history`."""

import time
from operator import itemgetter
from pathlib import Path
from typing import Any

import click

from connector.cli.options import config_option, json_option, not_empty, read_time
from connector.cli.printing import print_json, print_table, to_the_second
from connector.cli.state import find_jobs
from connector.config.load import load_agent
from connector.journal.reports import OUTCOMES, Selection


@click.command()
@config_option
@click.argument("job_id", metavar="[ID]", required=False)
@click.option("--query", metavar="NAME", callback=not_empty, help="Only this query's jobs.")
@click.option("--outcome", type=click.Choice(OUTCOMES, case_sensitive=False), help="Only jobs that ended so.")
@click.option(
    "--since",
    metavar="TIME",
    callback=not_empty,
    help="Leave out jobs that ended before, like 2026-03-04 or 24h.",
)
@click.option("--limit", type=click.IntRange(1, 10**9), default=50, show_default=True, help="How many jobs.")
@json_option
def history(
    config: Path,
    job_id: str | None,
    query: str | None,
    outcome: str | None,
    since: str | None,
    limit: int,
    as_json: bool,
) -> None:
    """List jobs, newest first, or show one with its attempts."""
    agent = load_agent(config)
    earliest = read_time("--since", since, agent.timezone, time.time(), direction=-1) if since else None
    selection = Selection(job_id, query and query.lower(), outcome, earliest)
    found = find_jobs(agent, selection, limit + 1)
    jobs = found[:limit]
    if as_json:
        print_json(jobs)
    elif not jobs:
        click.echo("No jobs yet." if selection == Selection() else "No job matches.")
    else:
        print_table([_row(job) for job in jobs], ("Id", "Query", "Due", "State", "Attempts", "Message"))
    if job_id and not as_json:
        for job in jobs:  # one for each revision of the request
            click.echo()
            print_table(_events(job) + _details(job))
    if len(found) > limit and not as_json:
        click.echo(f"These are the newest {limit}. --limit shows more.", err=True)


def _row(job: dict[str, Any]) -> tuple[object, ...]:
    state = job["outcome"] or job["state"]
    return job["id"], job["query"], to_the_second(job["due"]), state, len(job["attempts"]), job["message"]


def _events(job: dict[str, Any]) -> list[tuple[str, object]]:
    events = [(job["admitted_at"], f"admitted, with parameters: {job['parameters'] or 'none'}")]
    for number, attempt in enumerate(job["attempts"], start=1):
        events.append((attempt["started_at"], f"attempt {number} started"))
        events.append((attempt["ended_at"], attempt["ending"]))
    events.append((job["finished_at"], job["outcome"]))
    events.append((job["reported_at"], "last status delivered"))
    events.append((job["resent_at"], "result delivered after all"))
    return sorted(((at, event) for at, event in events if at), key=itemgetter(0))


def _details(job: dict[str, Any]) -> list[tuple[str, object]]:
    details = [
        ("requested by", job["requested_by"]),
        ("SQL hash", job["sql_hash"]),
        ("rows", job["row_count"]),
        ("bytes", job["size"]),
    ]
    # Files of earlier jobs that its Success names come first, and their digests are with those jobs.
    own_files = job["result_files"][len(job["result_files"]) - len(job["digests"]) :]
    details += [
        ("SHA-256", f"{digest} {name}") for digest, name in zip(job["digests"], own_files, strict=True)
    ]
    details += [("kept", file["path"] or f"{file['name']}, in the journal") for file in job["kept_files"]]
    return [(name, value) for name, value in details if value not in (None, "")]

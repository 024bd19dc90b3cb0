"""status, history, trigger, cancel and retry."""

import sys
from operator import itemgetter
from pathlib import Path
from typing import Any

import click

from connector.cli.options import config_option, json_option, print_json, print_table
from connector.model.units import format_size


def _to_the_second(time: str) -> str:
    return f"{time[:19]}Z"


def _summary(report: dict[str, Any]) -> list[tuple[str, str]]:
    spool, certificate = report["spool"], report["certificate"]
    results = f"results: {spool['unsent_files']} ({format_size(spool['unsent_bytes'])})"
    unsent = f"{results}, statuses: {spool['unsent_statuses']}"
    rows = [
        ("Agent", f"running, process {report['pid']}" if report["running"] else "not running"),
        ("Platform", f"{report['connector_name']} at {report['service_url']}"),
        ("Polling", "on" if report["polling"] else "off: remote_query_execution_enabled is false"),
        ("Last good poll", report["last_poll"] or "never"),
        ("Last good upload", report["last_upload"] or "never"),
        (
            "Jobs",
            ", ".join(f"{count} {name}" for name, count in report["jobs"].items() if count) or "none yet",
        ),
        ("Unsent", f"{unsent}; spool_limit is {format_size(spool['limit_bytes'])}"),
    ]
    if spool["refused_files"]:
        rows.append(
            ("Refused", f"{spool['refused_files']} files ({format_size(spool['refused_bytes'])}) are kept")
        )
    if certificate:
        rows.append(("Certificate", f"{certificate['subject']}, expires {certificate['expires']}"))
    return rows


@click.command()
@config_option
@json_option
def status(config: Path, as_json: bool) -> None:
    """Say whether the agent works and, if not, why.

    Exits 1 if it isn't running, or if its polls or uploads are stalled.
    """
    from connector.admin.status import status_report

    report = status_report(config)
    if as_json:
        print_json(report)
    else:
        print_table(("", ""), _summary(report))
        for problem in report["problems"]:
            label = (
                click.style("STALLED", fg="red")
                if problem["stalled"]
                else click.style("Warning", fg="yellow")
            )
            since = f" since {problem['since']}" if problem["since"] else ""
            click.echo(f"\n{label}  {problem['what']}{since}: {problem['message']}")
        for item in report["item_errors"]:
            effect = "is disabled" if item["disabled"] else "keeps its last good version"
            label = click.style("Error", fg="red")
            click.echo(f"\n{label}  The {item['item']} {effect}. {' '.join(item['problems'])}")
        if report["open_jobs"]:
            click.echo()
            rows = [
                (j["id"], j["query"], _to_the_second(j["due"]), j["state"], j["reason"])
                for j in report["open_jobs"]
            ]
            print_table(("Id", "Query", "Due", "State", "Why"), rows)
    sys.exit(0 if report["healthy"] else 1)


@click.command()
@config_option
@click.argument("job_id", metavar="[ID]", required=False)
@click.option("--limit", type=click.IntRange(1, 10**9), default=50, show_default=True, help="How many jobs.")
@json_option
def history(config: Path, job_id: str | None, limit: int, as_json: bool) -> None:
    """List jobs, newest first, or show one with its attempts."""
    from connector.admin.operations import job_history

    jobs = job_history(config, job_id, limit)
    if as_json:
        print_json(jobs)
        return
    if not jobs:
        click.echo("No jobs yet.")
        return
    print_table(
        ("Id", "Query", "Due", "State", "Attempts", "Message"),
        [
            (
                j["id"],
                j["query"],
                _to_the_second(j["due"]),
                j["outcome"] or j["state"],
                len(j["attempts"]),
                j["message"],
            )
            for j in jobs
        ],
    )
    for job in jobs if job_id else []:
        events = [(job["admitted_at"], f"admitted, with parameters: {job['parameters'] or 'none'}")]
        for number, attempt in enumerate(job["attempts"], 1):
            events += [
                (attempt["started_at"], f"attempt {number} started"),
                (attempt["ended_at"], attempt["ending"]),
            ]
        events += [(job["finished_at"], job["outcome"]), (job["reported_at"], "last status delivered")]
        events += [(job["resent_at"], "result delivered after all")]
        events += [("kept", file["path"] or f"{file['name']}, in the journal") for file in job["kept_files"]]
        click.echo()
        print_table(("", ""), sorted((event for event in events if event[0]), key=itemgetter(0)))


@click.command()
@config_option
@click.argument("job")
def trigger(config: Path, job: str) -> None:
    """Run a local job now, and print the run's Id."""
    from connector.admin.operations import trigger_job

    job_id, running = trigger_job(config, job)
    click.echo(job_id)
    if not running:
        click.echo("The agent isn't running. The job runs when it starts.", err=True)


@click.command()
@config_option
@click.argument("job_id", metavar="ID")
def cancel(config: Path, job_id: str) -> None:
    """Stop a job that waits or runs, or give up on a result that can't be delivered."""
    from connector.admin.operations import cancel_job

    click.echo(cancel_job(config, job_id))


@click.command()
@config_option
@click.argument("job_id", metavar="ID")
def retry(config: Path, job_id: str) -> None:
    """Send a refused file again. The job's final status stays as it is."""
    from connector.admin.operations import retry_job

    click.echo(retry_job(config, job_id))

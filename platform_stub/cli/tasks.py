"""`task`."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import click

from platform_stub.cli.client import Client, connect
from platform_stub.cli.options import (
    data_option,
    json_option,
    main,
    moment,
    print_table,
    printable,
    with_client,
)
from platform_stub.times import stamp


@main.group()
def task() -> None:
    """Run and pause tasks, and see their runs."""


@task.command()
@click.argument("name")
@click.option("--due", type=moment, metavar="TIME", help="The Due Date that formulas see; by default now.")
@click.option("--wait", is_flag=True, help="Print how it ends; exit 0 on SUCCESS.")
@data_option
def run(name: str, due: datetime | None, wait: bool, data: Path) -> None:
    """Start a run now."""
    with connect(data, needs_running=wait) as client:
        started = client.call("POST", f"{_path(name)}/runs", {"due": due and stamp(due)})
        if not (wait and started["is_final"]):
            _print_run(started)
        if wait:
            _print_run(ended := client.outcome(f"/api/runs/{started['id']}"))
            raise SystemExit(0 if ended["state"] == "SUCCESS" else 1)


@task.command()
@click.argument("name", required=False)
@click.option("--limit", type=click.IntRange(1, 99_999), default=100, help="The newest so many, or else 100.")
@json_option
@with_client()
def runs(client: Client, name: str | None, limit: int, as_json: bool) -> None:
    """List runs with their states, oldest first."""
    query = urlencode({"limit": limit, "task": name or ""})
    found = client.call("GET", f"/api/runs?{query}")[::-1]
    if as_json:
        click.echo(json.dumps(found, indent=2))
        return
    rows = []
    for item in found:
        times = [_short(item["due_at"]), _short(item["started_at"])]
        rows.append([item["id"], item["task"], *times, item["state"], _outcome(item)])
    print_table(("RUN", "TASK", "DUE", "STARTED", "STATE", "MESSAGE"), rows)


@task.command()
@click.argument("name")
@with_client()
def pause(client: Client, name: str) -> None:
    """Stop a task's schedule. It can still be run by hand."""
    click.echo(f"{client.call('POST', f'{_path(name)}/pause')['name']} is paused")


@task.command()
@click.argument("name")
@with_client()
def resume(client: Client, name: str) -> None:
    """Start a task's schedule again, from now."""
    resumed = client.call("POST", f"{_path(name)}/resume")
    click.echo(f"{resumed['name']} is resumed; next due {_short(resumed['next_due'])}")


@task.command()
@click.argument("run_id", metavar="RUN", type=click.IntRange(1))
@with_client()
def cancel(client: Client, run_id: int) -> None:
    """Cancel a run and its open requests."""
    _print_run(client.call("POST", f"/api/runs/{run_id}/cancel"))


def _path(name: str) -> str:
    return f"/api/tasks/{quote(name, safe='')}"


def _print_run(run: dict[str, Any]) -> None:
    click.echo(printable(f"Run {run['id']} {run['state']}{f': {_outcome(run)}' if _outcome(run) else ''}"))


def _outcome(run: dict[str, Any]) -> str:
    return str(run["message"]) if run["is_final"] else ""


def _short(time: str | None) -> str:
    return f"{time[:19]}Z" if time else "-"

"""`connector pause` and `connector resume`."""

import time
from dataclasses import replace
from pathlib import Path

import click

from connector.cli.options import config_option, read_time
from connector.cli.state import open_journal, wake_agent
from connector.config.load import load_agent, load_items
from connector.journal.store import Journal
from connector.model.errors import InputError
from connector.model.outages import ALL_SOURCES, Pause, Scope
from connector.model.times import format_time


@click.command()
@config_option
@click.argument("source", required=False)
@click.option("--until", metavar="TIME", help="Resume by itself then, like 2026-03-04T06:00, 06:00 or 2h.")
def pause(config: Path, source: str | None, until: str | None) -> None:
    """Start no jobs on a source, or on any, for a maintenance window.

    Requests are still Accepted, and running jobs finish. It lasts through a restart.
    """
    agent, now = load_agent(config), time.time()
    items = load_items(config, agent.timezone)
    if source and f"source {source.lower()}" not in items.problems:
        items.source(source)  # refuses an unknown name
    end = read_time("--until", until, agent.timezone, now, direction=1) if until else None
    if end is not None and end <= now:
        raise InputError(f"--until: {format_time(end)} has passed.")
    new = Pause(source.lower() if source else ALL_SOURCES, since=now, until=end)
    with open_journal(agent) as journal, journal.together():
        journal.holds.save_pause(new)
        journal.lines.unpark()  # or the agent would go on trying a source that is down
        running = [
            job["id"]
            for job in journal.reports.open_jobs(agent.max_concurrent_jobs + 10)
            if job["state"] == "running"
            and (query := items.queries.get(job["query"]))
            and new.source in (ALL_SOURCES, query.source.lower())
        ]
    is_running = wake_agent(agent)
    click.echo(f"Now {new.describe()}.")
    if running and is_running:
        click.echo(f"Still running: {', '.join(running)}. `connector status` shows when that has finished.")


@click.command()
@config_option
@click.argument("source", required=False)
def resume(config: Path, source: str | None) -> None:
    """End a source's pause, or all pauses."""
    agent, now = load_agent(config), time.time()
    sources = load_items(config, agent.timezone).sources
    with open_journal(agent) as journal, journal.together():
        pauses = {name: pause for name, pause in journal.holds.pauses().items() if pause.is_on(now)}
        if source and source.lower() not in pauses.keys() | sources.keys():
            raise InputError(f"There is no source named {source}. `connector status` shows what is paused.")
        ended = [
            pause for name, pause in pauses.items() if not source or name in (source.lower(), ALL_SOURCES)
        ]
        for pause in ended:
            journal.holds.save_pause(replace(pause, until=now))
        if source and ALL_SOURCES in pauses:  # the others stay paused, each now in its own name
            for name in sources.keys() - pauses.keys() - {source.lower()}:
                journal.holds.save_pause(replace(pauses[ALL_SOURCES], source=name))
        _try_sources_again(journal, now, only=source)
    wake_agent(agent)
    what = f"Source {source}" if source else "Every source"
    click.echo(
        f"{what} takes jobs again."
        if ended
        else f"{source or 'No source'} was {'not ' if source else ''}paused."
    )


def _try_sources_again(journal: Journal, now: float, only: str | None) -> None:
    """The maintenance may have mended them."""
    for (scope, name), outage in journal.holds.outages().items():
        if scope is Scope.SOURCE and name == (only or name).lower():
            journal.holds.save_outage(replace(outage, retry_at=min(outage.retry_at, now)))

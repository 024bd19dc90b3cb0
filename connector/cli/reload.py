"""`connector reload`."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from connector.cli.check_items import check_schedule, check_source, queries_of
from connector.cli.findings import Finding, Level, exit_code, print_findings
from connector.cli.options import config_option
from connector.config.items import Configuration
from connector.config.load import load_configuration
from connector.daemon.control import ask_agent
from connector.model.errors import ConfigError, ConnectorError
from connector.model.failures import Trouble

_NOT_RUNNING = "The agent isn't running, and reads the files when it starts. `connector check` tries them."


@click.command()
@config_option
def reload(config: Path) -> None:
    """Try the sources, queries and jobs that have changed, and then have the agent load them.

    If one fails, nothing changes. A source that is merely down doesn't count. The two top files need a
    restart.
    """
    configuration = load_configuration(config)
    state_dir = configuration.agent.state_dir
    agent = ask_agent(state_dir)
    if agent is None:
        raise ConnectorError(_NOT_RUNNING)
    if failures := print_findings(_try_changes(configuration, agent)):
        click.echo("\nNothing is reloaded. The agent goes on as it was.", err=True)
        sys.exit(exit_code(failures))
    answer = ask_agent(state_dir, reload=configuration.items.digests)
    if answer is None:
        raise ConnectorError(_NOT_RUNNING)
    if answer["error"]:
        raise ConfigError(answer["error"], "Nothing is reloaded. The agent goes on as it was.")
    click.echo(f"Reloaded. {configuration.items.counts()}")


def _try_changes(config: Configuration, agent: dict[str, Any]) -> Iterator[Finding]:
    items, loaded = config.items, agent["item_digests"]

    def is_new(kind: str, name: str) -> bool:
        label = f"{kind} {name.lower()}"
        return label in agent["item_problems"] or items.digests[label] != loaded.get(label)

    for label, problems in items.new_problems(agent["item_problems"], loaded).items():
        yield from (Finding(Level.INVALID, label, problem) for problem in problems)
    for source in items.sources.values():
        queries = queries_of(items, source)
        if not is_new("source", source.name):
            queries = [query for query in queries if is_new("query", query.name)]
            if not queries:
                continue
        for finding in check_source(source, queries):
            yield _excused(finding, source_is_new=is_new("source", source.name))
    for schedule in items.schedules.values():
        if is_new("job", schedule.name) or is_new("query", schedule.query):
            yield check_schedule(config, schedule)


def _excused(finding: Finding, source_is_new: bool) -> Finding:
    """A source that is down says nothing against a change. Nor does a login that the change left alone."""
    is_down = finding.trouble in (Trouble.SOURCE, Trouble.PASSING)
    if is_down or (finding.trouble is Trouble.LOGIN and not source_is_new):
        return replace(finding, level=Level.NOTE, text=f"{finding.text} So the change is loaded untried.")
    return finding

"""`connector query`: a query run in this process, with no platform and no journal."""

import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from connector.cli.options import config_option, pairs_argument
from connector.config.load import load_agent, load_items
from connector.model.errors import ConfigError, ConnectorError, InputError
from connector.model.marks import Mark
from connector.model.parameters import bind
from connector.model.units import format_duration
from connector.results.formats import write_result
from connector.results.table import Column, Table
from connector.sources.base import Extraction, Files, Source
from connector.sources.registry import open_source
from connector.worker.execute import as_failure
from connector.worker.increments import Increment
from connector.worker.zone import use_zone


def run_query(folder: Path, name: str, given: Mapping[str, Any], write: Callable[[bytes], None]) -> int:
    """Returns the number of rows."""
    zone = load_agent(folder).timezone
    items = load_items(folder, zone)
    if problems := items.problems.get(f"query {name.lower()}"):
        raise ConfigError(*problems)
    query, given = items.query(name), dict(given)
    settings, increment = items.source(query.source), None
    if query.incremental:
        start = given.pop("since", None)
        increment = Increment(query.incremental, Mark(start, start), settings.timezone)
    try:
        values: dict[str, Any] = bind(query.parameters, given, zone)
    except InputError as error:
        raise InputError(f"Bad parameters: {error}") from None
    use_zone(settings.timezone.key)
    values |= {"since": increment.since} if increment else {}
    extraction = Extraction.of(query, values)

    def work(source: Source) -> int:
        with source.read(extraction) as data:
            if isinstance(data, Files):
                data = Table(
                    [Column("name"), Column("bytes")],
                    ([(name, path.stat().st_size)] for name, path in data.paths),
                )
            if increment and isinstance(data, Table):
                data = increment.rows_in_range(data)
            return write_result(data, query.format, write, Path(tempfile.gettempdir()))

    return _supervised(open_source(settings), work, query.timeout)


def _supervised(source: Source, work: Callable[[Source], int], timeout: float) -> int:
    """Works in a thread, since neither Ctrl-C nor a timer can interrupt a driver."""
    outcome: list[int | Exception] = []

    def run() -> None:
        try:
            with closing(source):
                outcome.append(work(source))
        except Exception as error:
            outcome.append(error)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        thread.join(timeout)
        if not outcome:
            raise ConnectorError(f"Failed: the query timed out after {format_duration(timeout)}.")
    except (ConnectorError, KeyboardInterrupt):
        with suppress(Exception):
            source.cancel()
        thread.join(2)
        raise
    if isinstance(outcome[0], BrokenPipeError):
        raise outcome[0]
    if isinstance(outcome[0], Exception):
        raise ConnectorError(f"Failed: {as_failure(outcome[0]).message}")
    return outcome[0]


@contextmanager
def _progress(name: str, wanted: bool) -> Iterator[Callable[[int], None]]:
    if not wanted:
        yield lambda size: None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        *(progress.SpinnerColumn(), progress.TextColumn("{task.description}", markup=False)),
        *(progress.FileSizeColumn(), progress.TransferSpeedColumn(), progress.TimeElapsedColumn()),
    )
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(name, total=None)
        yield lambda size: bar.advance(task, size)


@click.command()
@config_option
@click.argument("name")
@pairs_argument
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), metavar="FILE", help="Write here."
)
def query(config: Path, name: str, values: dict[str, Any], output: Path | None) -> None:
    """Run a query here, and write its result to standard output or a file.

    It needs no platform and changes no state. An incremental query runs from its start, or from
    since=VALUE. A folder's query lists the files that match.

    \b
    connector query readings day=2026-03-04 meters=M1,M2 -o readings.csv
    """
    from connector.support.files import output_file

    watched = sys.stderr.isatty() and (output is not None or not sys.stdout.isatty())
    with output_file(output) as file, _progress(name, watched) as advance:

        def write(data: bytes) -> None:
            file.write(data)
            advance(len(data))

        rows = run_query(config, name, values, write)
    if output or watched:
        click.echo(f"{rows} rows" + (f" in {output}" if output else ""), err=True)

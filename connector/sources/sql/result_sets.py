"""Picks one of a script's result sets, and runs the script to its end."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO

from connector.results.table import Batch, Table
from connector.sources.base import SourceError

_KEPT_IN_MEMORY = 4 * 1024 * 1024


@dataclass(frozen=True)
class ResultSet:
    """Its rows must be read before the next result set is asked for."""

    data: Table
    is_last: bool = False  # known to be, before its rows are read


@contextmanager
def chosen(result_sets: Iterator[ResultSet], number: int | None) -> Iterator[Table]:
    """That one, or else the last. An error anywhere in the script fails the whole."""
    with ExitStack() as scratch:
        kept, count = None, 0
        for count, result_set in enumerate(result_sets, 1):
            data = result_set.data
            if count == number or (number is None and result_set.is_last):
                yield Table(data.columns, _followed_by_the_rest(data.batches, result_sets))
                _discard(data)
                _discard_all(result_sets)
                return
            if number is None:
                # Only the end of the script shows whether this was the last, so it waits in a file.
                scratch.close()
                file = scratch.enter_context(tempfile.SpooledTemporaryFile(_KEPT_IN_MEMORY))
                kept = Table(data.columns, _stored(data.batches, file))
            else:
                _discard(data)
        if count == 0:
            raise SourceError("the SQL gives no result to send. End it with a SELECT.")
        if kept is None:
            raise SourceError(f"result is {number}, but the SQL's last result set is number {count}.")
        yield kept


def _followed_by_the_rest(batches: Iterable[Batch], rest: Iterator[ResultSet]) -> Iterator[Batch]:
    """So a later error arrives before the result's file is finished."""
    yield from batches
    _discard_all(rest)


def _discard(data: Table) -> None:
    for _ in data.batches:
        pass


def _discard_all(result_sets: Iterator[ResultSet]) -> None:
    for result_set in result_sets:
        _discard(result_set.data)


def _stored(batches: Iterable[Batch], file: IO[bytes]) -> Iterator[Batch]:
    count = 0
    for batch in batches:
        pickle.dump(batch, file)
        count += 1
    file.seek(0)
    return (pickle.load(file) for _ in range(count))

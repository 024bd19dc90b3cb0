"""Finds rows and columns in JSON pages."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from connector.model.errors import quoted
from connector.results.table import BATCH_ROWS, Batch, Column, Table
from connector.sources.base import SourceError

MISSING = object()


def find(document: Any, path: str) -> Any:
    """Follows `a.b.c`. A member's own name may have dots in it, as `@odata.nextLink` has."""
    if not isinstance(document, dict):
        return MISSING
    if path in document:
        return document[path]
    for name, value in document.items():
        if path.startswith(f"{name}.") and (found := find(value, path[len(name) + 1 :])) is not MISSING:
            return found
    return MISSING


def members(document: Any, depth: int = 3) -> Iterator[tuple[str, Any]]:
    """Each member's path and value, lists aside."""
    for name, value in document.items() if isinstance(document, dict) and depth else ():
        yield name, value
        yield from ((f"{name}.{path}", inner) for path, inner in members(value, depth - 1))


def _refuse_typos(chosen: Sequence[str], rows: list[dict[str, Any]]) -> None:
    """A member may be absent from a whole page, so only the same letters in another spelling count."""

    def letters(name: str) -> str:
        return "".join(sorted(filter(str.isalnum, name.lower())))

    present = {path for row in rows[:BATCH_ROWS] for path, _ in members(row)}
    unchosen = {letters(path): path for path in present.difference(chosen)}
    for name in chosen:
        if name not in present and letters(name) in unchosen:
            raise SourceError(f"columns: no row has {name}. Did you mean {quoted(unchosen[letters(name)])}?")


def rows_in(document: Any, path: str | None) -> list[dict[str, Any]]:
    rows = find(document, path) if path else document
    if not isinstance(rows, list):
        found = f" Its members are {quoted(', '.join(document), 200)}." if isinstance(document, dict) else ""
        raise SourceError(
            f"the reply has no list at {path or 'its top'}. Set rows to where the list is.{found}"
        )
    return [row if isinstance(row, dict) else {"value": row} for row in rows]


def as_table(pages: Iterator[list[dict[str, Any]]], chosen: Sequence[str] | None) -> Table:
    first = next(filter(None, pages), [])
    names = chosen or list(dict.fromkeys(chain.from_iterable(first))) or ["value"]
    _refuse_typos(chosen or (), first)

    def batches() -> Iterator[Batch]:
        for page in chain([first], pages):
            if not chosen and (late := set(chain.from_iterable(page)).difference(names)):
                raise SourceError(
                    f"a later page has the member {quoted(min(late))}, which the first lacked. "
                    "List the members that you want in columns."
                )
            for start in range(0, len(page), BATCH_ROWS):
                yield [
                    [None if (value := find(row, name)) is MISSING else value for name in names]
                    for row in page[start : start + BATCH_ROWS]
                ]

    return Table([Column(name) for name in names], batches())

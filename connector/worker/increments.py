"""Drops the rows that an incremental query has sent before, and finds its new position."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

from connector.model.errors import InputError, suggestion
from connector.model.increments import Incremental, Since, like, parse_position, rank
from connector.model.marks import Mark
from connector.results.spelling import spell
from connector.results.table import Batch, Kind, Table
from connector.worker.sent import SentSet, token


class Increment:
    """One run. Every sent row at or after `since` is in the set, and no earlier row is wanted."""

    def __init__(self, settings: Incremental, mark: Mark, zone: ZoneInfo) -> None:
        self._settings, self._zone = settings, zone
        self._position_text = mark.value or settings.start
        self._position: Any = parse_position(self._position_text)
        self._since: Any = parse_position(mark.since or settings.start)
        self._from_column = mark.sent is not None

    @property
    def since(self) -> Since:
        """For the SQL. A time that someone typed gets the source's offset, which suits any type of column."""
        if isinstance(self._since, datetime) and self._since.tzinfo:
            return Since(self._since.astimezone(self._zone))
        if isinstance(self._since, datetime) and not self._from_column:
            return Since(self._since.replace(tzinfo=self._zone))
        return Since(self._since)

    def rows_in_range(self, table: Table) -> Table:
        """The database may give more, where it can't compare exactly."""
        column = self._index(table, self._settings.column)
        batches = (
            [row for row in batch if self._follow(row[column]) >= self._since] for batch in table.batches
        )
        return Table(table.columns, batches)

    def new_rows(self, table: Table, sent: SentSet) -> Table:
        column, *key = (self._index(table, name) for name in (self._settings.column, *self._settings.key))
        zoned = {index for index in key if table.columns[index].kind is Kind.TIMESTAMPTZ}

        def identify(row: Sequence[Any], position: Any) -> bytes:
            parts = [
                parse_position(row[index]) if index in zoned and row[index] else row[index] for index in key
            ]
            return token(*[_in_any_zone(part) for part in (position, *parts)])

        def batches() -> Iterator[Batch]:
            for batch in table.batches:
                fresh = []
                for row in batch:
                    position = self._follow(row[column])
                    if position >= self._since and (item := identify(row, position)) not in sent:
                        fresh.append((row, item, position))
                if fresh:
                    window = self._next_since()
                    sent.add((item, rank(position)) for _, item, position in fresh if position >= window)
                    sent.forget_below(rank(window))
                    yield [row for row, _, _ in fresh]

        return Table(table.columns, batches())

    def mark(self, sent: SentSet) -> Mark | None:
        key = sent.save()
        return Mark(self._position_text, spell(self._next_since()), key) if key else None

    def _follow(self, value: Any) -> Any:
        try:
            if value is None:
                raise InputError("a row has NULL in it. Leave such rows out in the query.")
            position: Any = parse_position(text := spell(value))
            self._since = like(self._since, position, self._zone)
            self._position = like(self._position, position, self._zone)
        except InputError as error:
            raise InputError(f"incremental.column {self._settings.column}: {error}") from None
        if position > self._position:
            self._position, self._position_text = position, text
        return position

    def _next_since(self) -> Any:
        # It never moves back, so a longer look-back can't reach rows that the set has forgotten.
        return max(self._since, self._settings.window_start(self._position))

    @staticmethod
    def _index(table: Table, name: str) -> int:
        names = [column.name.lower() for column in table.columns]
        if name.lower() not in names:
            raise InputError(
                f"the incremental keys name {name}, but the result lacks it.{suggestion(name, names)}"
            )
        return names.index(name.lower())


def _in_any_zone(value: Any) -> str | None:
    """A spelling that stays the same if the source's timezone is changed."""
    if isinstance(value, datetime) and value.tzinfo:
        value = value.astimezone(UTC)
    return None if value is None else spell(value)

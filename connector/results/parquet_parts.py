"""Cuts Parquet into parts.

A Parquet file's size is known only once it is written. So each part is written with as many rows as
the last one suggests, and again with more or fewer if that guess was bad.
"""

from collections.abc import Callable
from functools import partial

from connector.model.formats import Format
from connector.results.parquet_format import ParquetRows
from connector.results.parts import Parts, too_large

# Shares of max_file_size. Aiming a little low makes a second try rare.
_AIM = 0.96
_FULL_ENOUGH = 0.8
# The first guess comes from a trial of about this much of the scratch file.
_SAMPLE_BYTES = 2 * 1024 * 1024


def write_parquet_parts(
    rows: ParquetRows, form: Format, parts: Parts, after_each: Callable[[], None]
) -> None:
    limit = form.max_file_size
    if not rows.count:
        rows.write(0, 0, parts.write)
        if limit and parts.size > limit:
            raise too_large(None, parts.size, limit)
        parts.keep(0)
        return
    guess = _first_guess(rows, limit) if limit else rows.count
    first = 0
    while first < rows.count:
        most = min(rows.count - first, form.max_file_rows or rows.count)
        if limit:
            count = _fill_part(rows, parts, limit, first=first, most=most, guess=guess)
            guess = _scaled(count, parts.size, limit)
        else:
            count = rows.write(first, most, parts.write)
        parts.keep(count)
        first += count
        after_each()


def _scaled(count: int, size: int, limit: int) -> int:
    """How many rows should fill a part, if `count` of them took `size` bytes."""
    return max(1, int(count * limit * _AIM / size))


def _first_guess(rows: ParquetRows, limit: int) -> int:
    sample = rows.count * _SAMPLE_BYTES // rows.scratch_size
    if sample >= rows.count:
        return rows.count
    trial = bytearray()
    count = rows.write(0, max(sample, 1), trial.extend, give_up_past=_SAMPLE_BYTES)
    return _scaled(count, len(trial), limit)


def _fill_part(rows: ParquetRows, parts: Parts, limit: int, *, first: int, most: int, guess: int) -> int:
    """Writes a part of up to `most` rows from `first` on, and returns how many it has."""
    write = partial(rows.write, first, write=parts.write, give_up_past=limit)
    fits, too_many = 0, most + 1  # the best count lies between these
    # If all the rows may well fit, try that, so that a result which fits is one file.
    count = most if guess >= most * _FULL_ENOUGH else guess
    while True:
        parts.start_again()
        count = write(count=count)
        if parts.size <= limit:
            fits = count
            if fits + 1 == too_many or parts.size >= limit * _FULL_ENOUGH:
                return count
        elif count == 1:
            raise too_large(first + 1, parts.size, limit)
        else:
            too_many = count
            fits = min(fits, count - 1)
        count = _scaled(count, parts.size, limit)
        if too_many > most and count >= most * _FULL_ENOUGH:
            count = most
        elif not fits < count < too_many:
            count = (fits + too_many) // 2

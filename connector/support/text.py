"""Reads the text files that people write."""

import io
import logging
import stat
from pathlib import Path

from connector.model.errors import InputError

SIZE_LIMIT = 1024 * 1024

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # our own error says the same


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or Windows-1252, with every kind of line end as `\\n`."""
    # Imported here since it is slow to load, and most workers never read a text file.
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    text = decoded.unicode_markup or ""
    if "\0" in text or (text and decoded.contains_replacement_characters):
        raise InputError("it isn't text, or is UTF-16 without a byte order mark. Save it as UTF-8.")
    return io.StringIO(text, newline=None).read()


def read_text(path: Path) -> str:
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait for ever
            raise InputError("it is not a regular file.")
        with path.open("rb") as file:
            data = file.read(SIZE_LIMIT + 1)
    except OSError as error:
        raise InputError(f"it can't be read: {error.strerror}.") from None
    if len(data) > SIZE_LIMIT:
        raise InputError("it is larger than the limit of 1 MiB.")
    return decode(data)

"""A connection to the journal's server.

A transition is a few dozen small statements, so round trips are most of its cost. Statements are queued,
and go together when a result is needed. Every wait has a deadline, since a cut link says nothing.
"""

import re
import select
import time
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any

import psycopg
from psycopg import pq
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import error_from_result

from connector.journal.database import JournalUnavailable
from connector.journal.shared.address import JournalAddress
from connector.model.errors import ConnectorError, one_line
from connector.support.secrets import reveal

_PARAMETER = re.compile(r"(?<![:\w]):([a-z_]+)")
_LONGEST_QUEUE = 500
_ASK_IF_WANTED_EVERY_MS = 250
_DEFAULTS = {
    "application_name": "connector-agent journal",
    "connect_timeout": 2,
    "target_session_attrs": "read-write",  # so that a URL with several hosts follows the primary
    "keepalives_idle": 10,
    "tcp_user_timeout": 30_000,  # or a link that a firewall has dropped takes 15 minutes to fail
}
# Statements are planned once, when the tables may still be empty, and each has an index that suits it.
_SETTINGS = {
    "enable_seqscan": "off",
    "enable_bitmapscan": "off",
    "plan_cache_mode": "force_generic_plan",
    "jit": "off",
    "default_transaction_isolation": "read committed",
    "statement_timeout": "0",
    "lock_timeout": "0",
    "bytea_output": "hex",
    "extra_float_digits": "3",
    "client_min_messages": "warning",
}
# By the number of PostgreSQL's type. The others are text.
_READERS: dict[int, Callable[[bytes], Any]] = {
    16: lambda text: text == b"t",
    17: lambda text: bytes.fromhex(text[2:].decode()),
    20: int,
    23: int,
    701: float,
    1700: int,  # the sum of a bigint column
}
_OUR_OWN_MISTAKES = (psycopg.DataError, psycopg.IntegrityError, psycopg.errors.SyntaxError)


def unavailable(error: object) -> JournalUnavailable:
    cause = one_line(str(error).partition("\n")[0]).rstrip(".")
    return JournalUnavailable(
        f"The journal in PostgreSQL can't be used: {cause}. Check that the server is up, "
        "and journal_url, journal_username and journal_password."
    )


def connect(address: JournalAddress) -> psycopg.Connection[Any]:
    """With psycopg's own interface, for work in bulk."""
    # A frozen host must not keep the others waiting for its transaction.
    settings = _SETTINGS | {
        "search_path": address.schema,
        "idle_in_transaction_session_timeout": f"{max(address.lease, 10) * 1000:.0f}",
    }
    try:
        login = {"user": address.username, "password": reveal(address.password)}
        options: dict[str, Any] = _DEFAULTS | conninfo_to_dict(address.url.reveal())
        options |= {name: value for name, value in login.items() if value}
        ours = (f"-c {name}=" + value.replace(" ", "\\ ") for name, value in settings.items())
        options["options"] = " ".join([options.get("options", ""), *ours])
        options["client_encoding"] = "UTF8"
        return psycopg.connect(**options, autocommit=True)
    except (psycopg.Error, ConnectorError) as error:
        raise unavailable(error) from None


@cache
def _translated(sql: str) -> tuple[bytes, list[str]]:
    """The statement as PostgreSQL takes it, and the names of its parameters in their order."""
    sql = re.sub(r"\bNOT IN (:\w+)", r"<> ALL(\1)", sql)
    sql = re.sub(r"\bIN (:\w+)", r"= ANY(\1)", sql)
    names = list(dict.fromkeys(_PARAMETER.findall(sql)))
    return _PARAMETER.sub(lambda match: f"${names.index(match[1]) + 1}", sql).encode(), names


def _as_text(value: Any) -> bytes | None:
    if value is None:
        return None
    if isinstance(value, bytes):
        return b"\\x" + value.hex().encode()
    if isinstance(value, str | int | float):
        return str(value).encode()
    return _as_array(value)


def _as_array(items: Collection[Any]) -> bytes:
    quoted = ('"' + str(item).replace("\\", "\\\\").replace('"', '\\"') + '"' for item in items)
    return ("{" + ",".join(quoted) + "}").encode()


def rows_of(result: pq.abc.PGresult) -> list[tuple[Any, ...]]:
    readers = [_READERS.get(result.ftype(column), bytes.decode) for column in range(result.nfields)]
    rows = []
    for row in range(result.ntuples):
        texts = [result.get_value(row, column) for column in range(len(readers))]
        rows.append(
            tuple([None if text is None else read(text) for read, text in zip(readers, texts, strict=True)])
        )
    return rows


class Connection:
    """For one thread at a time. After any error it is closed, since what was committed is then unknown."""

    def __init__(
        self, address: JournalAddress, seconds: float, is_wanted: Callable[[], bool] = lambda: True
    ) -> None:
        """It waits `seconds` for an answer, and no longer than `is_wanted` is true."""
        self._connection = connect(address)
        self._pq = self._connection.pgconn
        self._pq.enter_pipeline_mode()
        self._seconds, self._is_wanted = seconds, is_wanted
        self._poll = select.poll()
        self._prepared: dict[bytes, bytes] = {}
        self._queue: list[tuple[bytes, list[bytes | None]]] = []

    @property
    def is_open(self) -> bool:
        return not self._connection.closed

    def queue(self, sql: str, values: Mapping[str, Any]) -> None:
        """For a statement inside a transaction whose result isn't needed."""
        if len(self._queue) >= _LONGEST_QUEUE:
            self._exchange()
        statement, names = _translated(sql)
        self._queue.append((statement, [_as_text(values[name]) for name in names]))

    def run(self, sql: str, /, **values: Any) -> pq.abc.PGresult:
        self.queue(sql, values)
        return self._exchange()

    def rows(self, sql: str, /, **values: Any) -> list[tuple[Any, ...]]:
        return rows_of(self.run(sql, **values))

    def _exchange(self) -> pq.abc.PGresult:
        """Sends what is queued, and returns the last result."""
        queued, self._queue = self._queue, []
        try:
            for statement, parameters in queued:
                if statement not in self._prepared:
                    self._prepared[statement] = b"s%d" % len(self._prepared)
                    self._pq.send_prepare(self._prepared[statement], statement)
                self._pq.send_query_prepared(self._prepared[statement], parameters)
            self._pq.pipeline_sync()
            return self._last_result(give_up_at=time.monotonic() + self._seconds)
        except psycopg.Error as error:
            self.close()
            if isinstance(error, _OUR_OWN_MISTAKES):  # which no retry would mend
                raise
            raise unavailable(error) from None

    def _last_result(self, give_up_at: float) -> pq.abc.PGresult:
        while self._pq.flush():
            self._wait(select.POLLIN | select.POLLOUT, give_up_at)
        last = None
        while True:
            while self._pq.is_busy():
                self._wait(select.POLLIN, give_up_at)
            result = self._pq.get_result()
            if result is None:  # between two statements
                if self._pq.status == pq.ConnStatus.BAD:
                    raise psycopg.OperationalError("the connection was lost")
            elif result.status == pq.ExecStatus.FATAL_ERROR:
                raise error_from_result(result)
            elif result.status == pq.ExecStatus.PIPELINE_SYNC:
                assert last is not None
                return last
            else:
                last = result

    def _wait(self, events: int, give_up_at: float) -> None:
        self._poll.register(self._pq.socket, events)
        while not self._poll.poll(_ASK_IF_WANTED_EVERY_MS):
            if time.monotonic() >= give_up_at or not self._is_wanted():
                raise psycopg.OperationalError("it doesn't answer")
        self._pq.consume_input()

    def close(self) -> None:
        self._connection.close()

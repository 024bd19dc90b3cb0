"""Makes the journal's tables on first use, and upgrades them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psycopg

from connector.journal.database import JournalUnavailable, migrations_in
from connector.journal.shared.address import JournalAddress
from connector.journal.shared.connection import connect, unavailable
from connector.model.errors import ConfigError

MIGRATIONS = migrations_in(Path(__file__).with_name("migrations"))
# A host is taken to be gone after this many leases without a heartbeat.
LEASES_UNTIL_GONE = 3

# Every release reads these before it knows the format, so they can gain columns but never lose one.
_HOUSEKEEPING = """
CREATE TABLE lease (
    holder     text,
    epoch      bigint NOT NULL DEFAULT 0,
    expires_at timestamptz NOT NULL DEFAULT '-infinity',
    format     integer NOT NULL DEFAULT 0,
    moved_away boolean NOT NULL DEFAULT false,
    wake_ups   bigint NOT NULL DEFAULT 0
);
INSERT INTO lease DEFAULT VALUES;
CREATE TABLE hosts (
    name      text NOT NULL,
    state_dir text NOT NULL,
    holder    text,  -- what the lease would call it; NULL once it has stopped
    version   text NOT NULL,
    format    integer NOT NULL,
    config    text NOT NULL,
    heartbeat timestamptz NOT NULL,
    snapshot  text,
    PRIMARY KEY (name, state_dir)
);
CREATE FUNCTION take_turn(turn_lock bigint, own_epoch bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(turn_lock);
    IF own_epoch <> (SELECT epoch FROM lease) THEN
        RAISE 'another host has taken the lease';
    END IF;
END $$;
"""


def prepare(address: JournalAddress, migrations: Sequence[Path] = MIGRATIONS) -> None:
    """Brings the schema to this release's format, unless an agent of an older format is running."""
    with connect(address) as connection:
        try:
            if _format(connection) != len(migrations):
                with connection.transaction():
                    connection.execute("SET LOCAL lock_timeout = '5s'")
                    connection.execute("SELECT pg_advisory_xact_lock(%s)", [address.lock])
                    _upgrade(connection, address, migrations)
        except psycopg.errors.InsufficientPrivilege as error:
            raise ConfigError(
                f"journal_url: {error.diag.message_primary}. The login needs CREATE on the database, "
                f"or must own a schema named {address.schema}."
            ) from None
        except psycopg.Error as error:
            raise unavailable(error) from None


def _format(connection: psycopg.Connection[Any]) -> int | None:
    """None before the first use."""
    if not connection.execute(
        "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'lease'"
    ).fetchall():
        return None
    return int(connection.execute("SELECT format FROM lease").fetchall()[0][0])


def _upgrade(
    connection: psycopg.Connection[Any], address: JournalAddress, migrations: Sequence[Path]
) -> None:
    present = _format(connection)  # again, since another host may have been just ahead of us
    if present is None:
        if not connection.execute(
            "SELECT 1 FROM pg_namespace WHERE nspname = %s", [address.schema]
        ).fetchall():
            connection.execute(f"CREATE SCHEMA {address.schema}")
        connection.execute(_HOUSEKEEPING)
        present = 0
    if present > len(migrations):
        raise ConfigError(
            f"The journal in PostgreSQL has format {present}, and this release knows up to "
            f"{len(migrations)}. Install the newer release on this host too."
        )
    older = connection.execute(
        """SELECT name || ' (' || version || ')' FROM hosts WHERE holder IS NOT NULL AND format < %s
           AND (heartbeat > clock_timestamp() - make_interval(secs => %s)
                OR holder IN (SELECT holder FROM lease WHERE expires_at > clock_timestamp()))""",
        [len(migrations), LEASES_UNTIL_GONE * address.lease],
    ).fetchall()
    if older:
        names = ", ".join(name for (name,) in older)
        raise JournalUnavailable(
            f"The journal must be upgraded, but an older release runs on {names}. "
            "Upgrade or stop it there, and this host goes on by itself."
        )
    for script in migrations[present:]:
        connection.execute(script.read_text())
    # The new epoch shuts out an older agent that is only frozen.
    connection.execute("UPDATE lease SET format = %s, epoch = epoch + 1, holder = NULL", [len(migrations)])

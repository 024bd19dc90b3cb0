"""Which host is active. All times are the database's, so the hosts' clocks have no say in it."""

import json
from dataclasses import dataclass
from typing import Any

from connector.journal.shared.address import Host, JournalAddress
from connector.journal.shared.connection import Connection
from connector.journal.shared.schema import LEASES_UNTIL_GONE, MIGRATIONS
from connector.model.errors import ConfigError

_IS_FREE = "(holder IS NULL OR holder = :holder OR expires_at < clock_timestamp())"
_EXTENDED = "expires_at = clock_timestamp() + make_interval(secs => :seconds)"


@dataclass(frozen=True)
class Member:
    """How an agent makes itself known. `holder` is random, and new with each process."""

    name: str
    state_dir: str
    holder: str
    version: str


class Lease:
    """For one thread. It connects when it must, so it can be used again after an error."""

    def __init__(self, address: JournalAddress) -> None:
        self._address = address
        self._connection: Connection | None = None

    @property
    def _db(self) -> Connection:
        if not (self._connection and self._connection.is_open):
            self._connection = Connection(self._address, seconds=min(self._address.lease, 10))
        return self._connection

    def take(self, holder: str) -> int | None:
        """Returns the new epoch, or None while another host has the lease."""
        db, lock = self._db, self._address.lock
        [(is_free, present_format, moved_away)] = db.rows(
            f"SELECT {_IS_FREE}, format, moved_away FROM lease", holder=holder
        )
        if moved_away:
            raise ConfigError(
                "The journal was moved out of PostgreSQL with `connector journal move`. Remove journal_url "
                "on the host that has it now, or move it in again from there."
            )
        if present_format > len(MIGRATIONS):
            raise ConfigError("Another host has upgraded the journal. Install the newer release here too.")
        if not is_free:
            return None
        db.queue("BEGIN", {})
        [(has_turn,)] = db.rows("SELECT pg_try_advisory_xact_lock(:lock)", lock=lock)
        epochs = []
        if has_turn:
            epochs = db.rows(
                f"""UPDATE lease SET holder = :holder, epoch = epoch + 1, {_EXTENDED}
                    WHERE {_IS_FREE} AND format = :format AND NOT moved_away RETURNING epoch""",
                holder=holder,
                seconds=self._address.lease,
                format=present_format,
            )
        else:
            self._end_a_stale_transaction(holder)
        db.run("COMMIT")
        return int(epochs[0][0]) if epochs else None

    def _end_a_stale_transaction(self, holder: str) -> None:
        """The last holder may have frozen, or lost its link, in the middle of one."""
        self._db.run(
            f"""SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid), lease
                WHERE locktype = 'advisory' AND granted AND classid = 0 AND objid::bigint = :lock
                AND datname = current_database() AND usename = session_user AND {_IS_FREE}
                AND holder IS NOT NULL AND xact_start < clock_timestamp() - interval '1 second'""",
            lock=self._address.lock,
            holder=holder,
        )

    def renew(self, epoch: int) -> bool:
        sql = f"UPDATE lease SET {_EXTENDED} WHERE epoch = :epoch AND holder IS NOT NULL"
        return bool(self._db.run(sql, seconds=self._address.lease, epoch=epoch).command_tuples)

    def leave(self, holder: str) -> None:
        """A clean stop. If it had the lease, a standby takes that at once."""
        self._db.queue("UPDATE hosts SET holder = NULL WHERE holder = :holder", {"holder": holder})
        self._db.run(
            "UPDATE lease SET holder = NULL, epoch = epoch + 1 WHERE holder = :holder", holder=holder
        )

    def beat(self, member: Member, config: str, snapshot: dict[str, Any] | None) -> int:
        """Says that this host is there. Returns a count that rises whenever a command wants attention."""
        self._db.queue(
            """INSERT INTO hosts VALUES (:name, :state_dir, :holder, :version, :format, :config,
                                         clock_timestamp(), :snapshot)
               ON CONFLICT (name, state_dir) DO UPDATE SET holder = :holder, version = :version,
                   format = :format, config = :config, heartbeat = clock_timestamp(), snapshot = :snapshot""",
            vars(member)
            | {"format": len(MIGRATIONS), "config": config, "snapshot": snapshot and json.dumps(snapshot)},
        )
        return int(self._db.rows("SELECT wake_ups FROM lease")[0][0])

    def wake_the_holder(self) -> bool:
        """Returns whether there is one."""
        sql = """UPDATE lease SET wake_ups = wake_ups + 1
                 RETURNING holder IS NOT NULL AND expires_at > clock_timestamp()"""
        return bool(self._db.rows(sql)[0][0])

    def hosts(self) -> list[Host]:
        """Those that were heard of in the last week."""
        rows = self._db.rows(
            """SELECT name, state_dir,
                      CASE WHEN hosts.holder IS NULL THEN 'stopped'
                           WHEN hosts.holder = lease.holder AND expires_at > clock_timestamp() THEN 'active'
                           WHEN heartbeat > clock_timestamp() - make_interval(secs => :gone) THEN 'standby'
                           ELSE 'lost' END,
                      version, config, extract(epoch FROM heartbeat)::float8, snapshot
               FROM hosts, lease WHERE heartbeat > clock_timestamp() - interval '7 days' ORDER BY 1, 2""",
            gone=LEASES_UNTIL_GONE * self._address.lease,
        )
        return [
            Host(name, state_dir, role, version, config, heartbeat, snapshot and json.loads(snapshot))
            for name, state_dir, role, version, config, heartbeat, snapshot in rows
        ]

    def close(self) -> None:
        if self._connection:
            self._connection.close()

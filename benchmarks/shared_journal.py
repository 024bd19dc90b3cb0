"""The journal in PostgreSQL against the one in SQLite."""

import os
from functools import partial

from benchmarks.extraction import ALL_ROWS
from benchmarks.rig import Lines, Rig, backlog_rate, peak_pss
from tests.support.servers import Postgresql
from tests.support.site import Site


def standby(rig: Rig) -> Lines:
    server = rig.postgresql

    def with_rows(site: Site) -> None:
        site.source("big", **server.keys())
        site.query("rows", ALL_ROWS, "big")

    def on_shared_journal(site: Site) -> None:
        with_rows(site)
        database = f"journal_{os.urandom(4).hex()}"
        journal_server.execute(f"CREATE DATABASE {database}")
        site.settings(journal_url=f"{journal_server.admin_url.rpartition('/')[0]}/{database}")

    with Durable() as journal_server, rig.site(with_rows) as local, rig.site(on_shared_journal) as shared:
        ours, theirs, ratio = rig.paired(partial(backlog_rate, shared), partial(backlog_rate, local))
        yield (
            "Shared journal: backlog",
            f"{ratio:.2f} of the rate on SQLite ({ours:.0f} against {theirs:.0f})",
        )
        on_shared, on_local = (
            partial(rig.request, site, "rows", "", rows=1_000_000) for site in (shared, local)
        )
        ours, theirs, ratio = rig.paired(on_shared, on_local)
        yield (
            "Shared journal: a million rows",
            f"{ratio:.2f}× the time on SQLite ({ours:.2f} s against {theirs:.2f} s), "
            f"{peak_pss(shared, on_shared):.0f} MiB",
        )


class Durable(Postgresql):
    """It syncs its commits, as the SQLite journal does."""

    def set_up(self) -> list[str]:
        return [*super().set_up(), "--fsync=on"]

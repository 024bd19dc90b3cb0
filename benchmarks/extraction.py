"""Measures of a million rows on their way from each engine, in each format."""

import statistics
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import count

from benchmarks.rig import Lines, Rig, baseline, peak_pss, processor_seconds, timed, to_file
from tests.support.servers import program
from tests.support.site import Site

ALL_ROWS = "SELECT * FROM t WHERE id > 0"
INCREMENT = {"incremental__column": "ts", "incremental__key": "id", "incremental__start": "2020-01-01"}
# A query's keys for each form of result.
FORMS = {
    "CSV": {},
    "gzipped CSV": {"compression": "gzip"},
    "CSV with `;`, decimal comma and `dd.MM.yyyy`": {
        "csv__delimiter": ";",
        "csv__decimal": ",",
        "csv__date": "dd.MM.yyyy",
    },
    "JSON Lines": {"format": "jsonl"},
    "Parquet": {"format": "parquet"},
    "increment, first load": INCREMENT,
}

# Each request has a parameter of its own, so that an increment has no mark for it yet.
_unused_numbers = count(0, -1)


@dataclass(frozen=True)
class Engine:
    name: str
    source: dict[str, str]
    client: str
    run_client: Callable[[], object]  # writes all the rows to a file
    forms: list[str]


def _postgresql(rig: Rig) -> Engine:
    copy = partial(rig.postgresql.psql, "-c", f"\\copy ({ALL_ROWS}) TO '{rig.scratch}' CSV HEADER")
    forms = [form for form in FORMS if form != "gzipped CSV"]
    return Engine("PostgreSQL", rig.postgresql.keys(), client="psql's \\copy", run_client=copy, forms=forms)


def _mariadb(rig: Rig) -> Engine:
    run = partial(to_file, [*rig.mariadb.client, "--quick", "-e", ALL_ROWS], rig.scratch)
    return Engine(
        "MariaDB", rig.mariadb.keys(), client="its client", run_client=run, forms=["CSV", "Parquet"]
    )


def _sqlite(rig: Rig) -> Engine:
    shell = [program("sqlite3", "sqlite3"), "-csv", "-header", rig.sqlite, ALL_ROWS]
    return Engine(
        "SQLite",
        {"type": "sql", "url": f"sqlite:///{rig.sqlite}"},
        client="its shell",
        run_client=partial(to_file, shell, rig.scratch),
        forms=["CSV", "JSON Lines", "Parquet"],
    )


def _sql(form: str) -> str:
    sql = "SELECT * FROM t WHERE id > :n"
    return f"{sql} AND ts >= :since" if FORMS[form] is INCREMENT else sql


def _site(rig: Rig, engine: Engine, form: str) -> AbstractContextManager[Site]:
    """Has the queries `whole`, `parts` and `fivefold`."""

    def prepare(site: Site) -> None:
        keys = {"source": "big", "param__n": "integer", **FORMS[form]}
        site.source("big", **engine.source)
        site.query("whole", _sql(form), **keys)
        site.query("parts", _sql(form), max_file_size="10MB", **keys)
        site.query("fivefold", " UNION ALL ".join([_sql(form)] * 5), **keys)

    return rig.site(prepare)


def _request(site: Site, query: str, rows: int = 1_000_000) -> float:
    return Rig.request(site, query, f"n={next(_unused_numbers)}", rows)


def _against_client(rig: Rig, engine: Engine) -> Lines:
    engine.run_client()  # to warm up
    for form in engine.forms:
        with _site(rig, engine, form) as site:
            ours = partial(_request, site, "whole")
            peak = peak_pss(site, ours)  # which also warms up
            agent, client, ratio = rig.paired(ours, partial(timed, engine.run_client), warm_up=False)
        figure = f"{ratio:.2f}× {engine.client} ({agent:.2f} s against {client:.2f} s), {peak:.0f} MiB"
        yield f"{engine.name} {form}", figure


def postgresql(rig: Rig) -> Lines:
    return _against_client(rig, _postgresql(rig))


def mariadb(rig: Rig) -> Lines:
    return _against_client(rig, _mariadb(rig))


def sqlite(rig: Rig) -> Lines:
    return _against_client(rig, _sqlite(rig))


def peers(rig: Rig) -> Lines:
    """Each writes a local file, with no digest, sync or upload."""
    on_postgresql = (_postgresql(rig), rig.postgresql.admin_url)
    trials = [
        ("adbc_driver_postgresql", "ADBC", on_postgresql, "Parquet"),
        ("connectorx", "connectorx", on_postgresql, "CSV"),
        ("connectorx", "connectorx", on_postgresql, "Parquet"),
        ("connectorx", "connectorx", (_mariadb(rig), rig.mariadb.url), "CSV"),
        ("dlt", "dlt", on_postgresql, "CSV"),
    ]
    for module, peer, (engine, url), form in trials:
        label = f"Peer: {peer}, {engine.name} {form}"
        if not find_spec(module):
            yield label, "skipped: not installed"
            continue
        theirs = partial(baseline, peer.lower(), url, form, rig.scratch)
        peak = theirs().peak_mib  # which also warms up
        seconds, _, ratio = rig.paired(
            lambda run=theirs: run().seconds, partial(timed, engine.run_client), warm_up=False
        )
        yield label, f"{ratio:.2f}× {engine.client} ({seconds:.2f} s), {peak:.0f} MiB resident"


def rows(rig: Rig) -> Lines:
    """Whether memory is flat."""
    for engine in (_postgresql(rig), _mariadb(rig), _sqlite(rig)):
        for form in engine.forms:
            with _site(rig, engine, form) as site:
                few = peak_pss(site, partial(_request, site, "whole"))
                many = peak_pss(site, partial(_request, site, "fivefold", rows=5_000_000))
            figure = f"{many / few:.2f}× the memory of a million ({many:.0f} against {few:.0f} MiB)"
            yield f"{engine.name} {form}, five million rows", figure


def hourly(rig: Rig) -> Lines:
    """A thousand new rows, on top of a million that were sent. The column has an index."""
    server = rig.postgresql
    server.execute("CREATE TABLE growing AS SELECT * FROM t; CREATE INDEX ON growing (ts); ANALYZE growing")
    add_an_hour = """INSERT INTO growing
        SELECT (SELECT max(id) FROM growing) + id, big, amount, name,
               (SELECT max(ts) FROM growing) + id * interval '3.6 s', d, flag, uid, note, f
        FROM t WHERE id <= 1000"""

    def prepare(site: Site) -> None:
        site.source("big", **server.keys())
        site.query("new", "SELECT * FROM growing WHERE ts >= :since", "big", **INCREMENT)

    with rig.site(prepare) as site:
        rig.request(site, "new", "", rows=1_000_000)
        times = []
        for _ in range(rig.runs):
            server.execute(add_an_hour)
            times.append(rig.request(site, "new", "", rows=1000))
    server.execute("DROP TABLE growing")
    yield "PostgreSQL increment of 1,000 rows, after a million", f"{statistics.median(times) * 1000:.0f} ms"


def _costs(site: Site, query: str) -> tuple[float, float]:
    """Seconds from Queued to Success, and of processor time in the agent and its workers."""
    before = {pid: processor_seconds(pid) for pid in [site.agent.pid, *site.workers()]}
    elapsed = _request(site, query)
    spent = sum(processor_seconds(pid) - before.get(pid, 0) for pid in [site.agent.pid, *site.workers()])
    return elapsed, spent


def parts(rig: Rig) -> Lines:
    for form in ("CSV", "gzipped CSV", "Parquet", "increment, first load"):
        with _site(rig, _postgresql(rig), form) as site:
            peak = peak_pss(site, partial(_request, site, "parts"))  # which also warms up
            pairs = [(_costs(site, "parts"), _costs(site, "whole")) for _ in range(rig.runs)]
        elapsed = statistics.median(cut[0] / whole[0] for cut, whole in pairs)
        spent = statistics.median(cut[1] / whole[1] for cut, whole in pairs)
        yield (
            f"PostgreSQL {form}, in parts of 10 MB",
            f"{elapsed:.2f}× the time of one file, {spent:.2f}× the agent's processor time, {peak:.0f} MiB",
        )

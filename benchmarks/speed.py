"""Measures speed and memory. Name some measures, or none for all."""

import argparse
import os
import platform
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from benchmarks.rig import QUERY, Rig, cpu_seconds, peak_pss, pss, timed, to_file
from tests.support.servers import Missing, eventually, program
from tests.support.site import Site

Lines = Iterator[tuple[str, str]]


def baseline(*arguments: object) -> float:
    command = [sys.executable, "-m", "benchmarks.baselines", *map(str, arguments)]
    return float(subprocess.check_output(command).split()[-1])


def with_query(keys: dict[str, str], sql: str = QUERY.format(":n")):
    return lambda site: (site.source("big", **keys), site.query("rows", sql, "big", param__n="integer"))


def extraction(rig: Rig, name: str, keys: dict[str, str], client: str, theirs) -> Lines:
    with rig.site(with_query(keys)) as site:
        ours = partial(rig.request, site, "rows", "n=0")
        agent, other, ratio = rig.paired(ours, lambda: timed(theirs))
        yield f"{name}, request to Success", f"{ratio:.2f}× {client} ({agent:.2f} s against {other:.2f} s)"
        yield f"{name}, peak memory", f"{peak_pss(site, ours):.0f} MiB"


def postgresql(rig: Rig) -> Lines:
    copy = partial(rig.postgresql.psql, "-c", f"\\copy ({QUERY.format(0)}) TO '{rig.scratch}' CSV HEADER")
    yield from extraction(rig, "PostgreSQL", rig.postgresql.keys(), "psql's \\copy", copy)
    if find_spec("dlt"):
        peer, _, ratio = rig.paired(partial(baseline, "dlt", rig.postgresql.admin_url), lambda: timed(copy))
        yield "Peer: dlt, to a local file", f"{ratio:.2f}× psql's \\copy ({peer:.2f} s)"


def sqlite(rig: Rig) -> Lines:
    shell = [program("sqlite3", "sqlite3"), "-csv", "-header", rig.sqlite, QUERY.format(0)]
    keys = {"type": "sql", "url": f"sqlite:///{rig.sqlite}"}
    yield from extraction(rig, "SQLite", keys, "the sqlite3 shell", partial(to_file, shell, rig.scratch))


def mariadb(rig: Rig) -> Lines:
    client = [*rig.mariadb.client, "--quick", "-e", QUERY.format(0)]
    yield from extraction(
        rig, "MariaDB", rig.mariadb.keys(), "its client", partial(to_file, client, rig.scratch)
    )


def processor_seconds(pid: int) -> float:
    """Unlike `cpu_seconds`, this counts threads that have ended."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def request_costs(site: Site, query: str) -> tuple[float, float]:
    """Seconds from Queued to Success, and of processor time in the agent and its workers."""
    before = {pid: processor_seconds(pid) for pid in [site.agent.pid, *site.workers()]}
    sent_before = len(site.stub.files("results"))
    elapsed = Rig.request(site, query, "n=0")
    spent = sum(processor_seconds(pid) - before.get(pid, 0) for pid in [site.agent.pid, *site.workers()])
    for file in site.stub.files("results")[sent_before:]:
        os.truncate(file.path, 0)
    return elapsed, spent


def parts_against_one_file(rig: Rig, name: str, **keys: str) -> tuple[str, str]:
    def prepare(site: Site) -> None:
        site.source("big", **rig.postgresql.keys())
        site.query("whole", QUERY.format(":n"), "big", param__n="integer", **keys)
        site.query("parts", QUERY.format(":n"), "big", param__n="integer", max_file_size="10MB", **keys)

    with rig.site(prepare) as site:
        request_costs(site, "whole")  # to warm up
        pairs = [(request_costs(site, "parts"), request_costs(site, "whole")) for _ in range(rig.runs)]
        peak = peak_pss(site, partial(request_costs, site, "parts"))
    elapsed = statistics.median(cut[0] / whole[0] for cut, whole in pairs)
    spent = statistics.median(cut[1] / whole[1] for cut, whole in pairs)
    return (
        f"PostgreSQL to {name}, in parts of 10 MB",
        f"{elapsed:.2f}× the time of one file, {spent:.2f}× the agent's processor time, {peak:.0f} MiB",
    )


def parts(rig: Rig) -> Lines:
    yield parts_against_one_file(rig, "CSV")
    yield parts_against_one_file(rig, "gzipped CSV", compression="gzip")
    yield parts_against_one_file(rig, "Parquet", format="parquet")


def backlog_rate(site: Site, count: int = 2000) -> float:
    time.sleep(1)  # lets the limit of ten scans a second run out
    requests = [("echo", f"n={n}", None) for n in range(count)]
    start, ids = time.perf_counter(), site.stub.request_many(requests)
    site.stub.wait(ids[-1], "Success", timeout=900)
    return count / (time.perf_counter() - start)


def backlog(rig: Rig) -> Lines:
    with rig.site() as site:
        stub, identity = site.stub, site.stub.issue_certificate(site.folder, name="bare")
        ours = partial(backlog_rate, site)
        agent, bare, ratio = rig.paired(
            ours, lambda: 2000 / baseline("posts", stub.file_handler_url, *identity, stub.ca_file, 2000)
        )
        yield "Backlog of 2,000", f"{ratio:.2f} of bare posts ({agent:.0f} against {bare:.0f} a second)"
        large, _, ratio = rig.paired(partial(backlog_rate, site, 20_000), ours)
        yield (
            "Backlog of 20,000",
            f"{ratio:.2f} of the rate of 2,000 ({large:.0f} a second), {pss(site):.0f} MiB after",
        )
        if find_spec("procrastinate"):
            peer, _, ratio = rig.paired(
                lambda: 2000 / baseline("procrastinate", rig.postgresql.admin_url, 2000), ours
            )
            yield "Peer: Procrastinate, empty jobs", f"{ratio:.2f} of the agent's rate ({peer:.0f} a second)"


def pick_up_time(site: Site) -> float:
    times = []
    for n in range(11):
        time.sleep(0.15)  # within the limit of ten scans a second
        times.append(Rig.request(site, "echo", f"n={n}"))
    return statistics.median(times) * 1000


def latency(rig: Rig) -> Lines:
    with rig.site() as site:
        cold = rig.request(site, "echo", "n=0") * 1000
        warm = statistics.median(pick_up_time(site) for _ in range(rig.runs))
        yield "Queued to Success", f"{warm:.1f} ms with a warm worker, {cold:.0f} ms with none"


def idle(rig: Rig) -> Lines:
    with rig.site() as site:
        rig.request(site, "echo", "n=0")
        eventually(lambda: not site.workers(), 60)
        before = cpu_seconds(site.agent.pid)
        time.sleep(30)
        share = (cpu_seconds(site.agent.pid) - before) / 30
        yield "Idle", f"{pss(site):.0f} MiB ({pss(site, 'Rss:'):.0f} resident), {share:.3%} of a core"


def rows(rig: Rig) -> Lines:
    for name, server, sql in (
        ("PostgreSQL", rig.postgresql, "SELECT i, md5(i::text) FROM generate_series(1, :n) AS i"),
        ("MariaDB", rig.mariadb, "SELECT seq, md5(seq) FROM seq_1_to_5000000 WHERE seq <= :n"),
    ):
        with rig.site(with_query(server.keys(), sql)) as site:
            few, many = (
                peak_pss(site, partial(rig.request, site, "rows", f"n={n}")) for n in (100_000, 5_000_000)
            )
            yield (
                f"{name}, 5,000,000 rows",
                f"{many / few:.2f}× the memory of 100,000 ({many:.0f} against {few:.0f} MiB)",
            )


def crowd(site: Site) -> None:
    """100,000 accepted requests for next year, and a million finished ones in the journal."""
    site.stub.request_many([("echo", "n=1", datetime.now(UTC) + timedelta(days=365))] * 100_000)
    site.start()
    eventually(lambda: site.stub.counts() == {"Accepted": 100_000}, 600)
    site.stop()
    with closing(sqlite3.connect(site.state / "journal.db")) as journal, journal:
        journal.execute(
            """WITH RECURSIVE n(i) AS (SELECT 1000000 UNION ALL SELECT i + 1 FROM n LIMIT 1000000)
               INSERT INTO jobs (id, id_order, fingerprint, query, parameters, execution_time, due,
                                 admitted_at, state, outcome, finished_at)
               SELECT i, i, randomblob(16), 'echo', 'n=1', '', '2026-01-01T00:00:00.000000000000',
                      ?1, 'done', 'success', ?1 FROM n""",
            (time.time(),),
        )


def crowded(rig: Rig) -> Lines:
    with rig.site() as empty, rig.site(crowd) as full:
        yield (
            "Sweep of 100,000 future requests",
            f"{rig.request(full, 'echo', 'n=0'):.1f} s, {pss(full):.0f} MiB after",
        )
        _, _, ratio = rig.paired(partial(pick_up_time, full), partial(pick_up_time, empty))
        yield "With those and a million finished: pick-up", f"{ratio:.2f}× the time with none"
        _, _, ratio = rig.paired(partial(backlog_rate, full), partial(backlog_rate, empty))
        yield "With those and a million finished: backlog", f"{ratio:.2f} of the rate with none"


MEASURES = {
    measure.__name__: measure
    for measure in (postgresql, sqlite, mariadb, parts, backlog, latency, idle, rows, crowded)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", metavar="MEASURE", help=", ".join(MEASURES))
    parser.add_argument("--runs", type=int, default=5, help="pairs to take the median of")
    options = parser.parse_args()
    if unknown := set(options.measures) - MEASURES.keys():
        parser.error(f"there is no measure {min(unknown)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as servers:
        rig = Rig(Path(folder), options.runs, servers)
        for name in options.measures or MEASURES:
            try:
                for label, figure in MEASURES[name](rig):
                    print(f"| {label} | {figure} |", flush=True)
            except Missing as missing:
                print(f"| {name} | skipped: {missing} |")


if __name__ == "__main__":
    main()

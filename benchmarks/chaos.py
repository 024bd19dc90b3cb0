"""Kills a real agent at random moments against a faulty stub, then audits the stub's own records."""

import argparse
import importlib
import json
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.chaos_trouble import REFUSED, Trouble
from platform_stub.testing import Stub
from tests.support.servers import Missing, eventually
from tests.support.site import Site, SmallDisk, parse_csv

# Each row shows whose result it is and when it ran. random() makes two runs' bytes differ.
SQL = """WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {rows})
SELECT :n AS n, i * :n AS product, strftime('%Y-%m-%dT%H:%M:%fZ') AS ran_at, random() AS noise FROM n"""
ROWS = {"tiny": 1, "small": 20, "spooled": 3000}
_AUDITS = (
    "lost",
    "failed for trouble that was not its own",
    "two results",
    "two final statuses",
    "early",
    "Success before its file",
    "wrong result",
)


def queue_some(
    stub: Stub, chance: random.Random, count: int, expected: dict[int, tuple[str, datetime]]
) -> None:
    now, first = datetime.now(UTC).replace(microsecond=0), len(expected) + 1
    names = chance.choices([*ROWS, "unknown"], weights=[60, 30, 8, 2], k=count)
    times = [now + timedelta(milliseconds=chance.randint(-5000, 3000)) for _ in names]
    ids = stub.request_many(
        [(name, f"n={n}", at) for n, (name, at) in enumerate(zip(names, times, strict=True), first)]
    )
    expected.update(zip(ids, zip(names, times, strict=True), strict=True))


def kill_somewhere(site: Site, chance: random.Random, meanwhile: Callable[[], None] = lambda: None) -> None:
    polls = site.stub.polls
    site.start()
    if chance.random() < 0.15:
        time.sleep(chance.uniform(0, 0.6))  # in start-up and recovery
    else:
        eventually(lambda: site.stub.polls > polls)
        time.sleep(chance.uniform(0, 0.45))
    meanwhile()
    if chance.random() < 0.3:
        for worker in site.workers():
            with suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)
    site.kill()


def audit(stub: Stub, expected: dict[int, tuple[str, datetime]]) -> Counter[str]:
    """How many requests broke each promise."""
    results, statuses = defaultdict(list), defaultdict(list)
    for file in stub.files("results"):
        results[int(file.name.split("_")[1])].append(file)
    for row in stub.statuses():
        statuses[int(row.request_id)].append(row)
    broken = Counter(dict.fromkeys(_AUDITS, 0))
    for number, (query, at) in expected.items():
        wanted = "Success" if query in ROWS else "Rejected"
        files = results[number]
        finals = [row for row in statuses[number] if row.status != "Accepted"]
        broken["lost"] += stub.get(number).status != wanted or len(files) < (query in ROWS)
        broken["failed for trouble that was not its own"] += stub.get(number).message.startswith("Failed")
        broken["two results"] += len(files) > 1
        broken["two final statuses"] += len(finals) > 1
        if files and finals:
            rows = parse_csv(files[0].path.read_bytes())[1:]
            right = [[str(number), str(number * (i + 1))] for i in range(ROWS[query])]
            broken["wrong result"] += [row[:2] for row in rows] != right or finals[0].row_count != len(right)
            broken["early"] += datetime.fromisoformat(rows[0][2]) < at
            late = finals[0].received_at < files[0].received_at
            broken["Success before its file"] += late or finals[0].result_file != files[0].name
    return broken


def _prepare(site: Site, seed: int) -> None:
    site.settings(max_concurrent_jobs=2)
    sizes = ROWS | {name: rows for name, (rows, _) in REFUSED.items()}
    for name, rows in sizes.items():
        site.query(name, SQL.format(rows=rows), param__n="integer", attempts=1000, retry_delay="0s")
    site.stub.fault(error=503, drop_reply=True, login_page=True, rate=0.05 / 3, seed=seed)
    site.stub.fault(import_lag=0.1, page_size=20)


def _stray_files(site: Site) -> int:
    """A refused result is kept on purpose."""
    jobs = json.loads(site.cli("history", "--outcome", "failed", "--limit", 100_000, "--json"))
    kept = {Path(file["path"]).name for job in jobs for file in job["kept_files"] if file["path"]}
    return len(set(site.spooled()) - kept)


def run(folder: Path, requests: int, kills: int, seed: int) -> tuple[Counter[str], dict[str, int]]:
    """The broken promises, and figures that show how much went wrong on the way."""
    chance, expected = random.Random(seed), {}
    with ExitStack() as stack:
        stub = stack.enter_context(Stub(folder / "stub", hold=True))
        site = Site(folder / "site", stub)
        try:
            disk = stack.enter_context(closing(SmallDisk(site.state, megabytes=1024)))
        except Missing:
            disk = None  # the figures then show that it was never low
        stack.callback(site.close)
        _prepare(site, seed)
        trouble = Trouble(site, chance, disk)
        for kill in range(kills):
            trouble.queue(expected)
            queue_some(stub, chance, max(0, requests * (kill + 1) // kills - len(expected)), expected)
            trouble.break_or_mend(kill)
            kill_somewhere(site, chance, meanwhile=lambda: trouble.stir(expected))
        trouble.calm()
        site.start()
        trouble.wait_for_the_end(expected, seconds=40 + requests / 20)
        site.stop()
        stirred = trouble.requests
        broken = audit(stub, {number: wanted for number, wanted in expected.items() if number not in stirred})
        broken.update(trouble.audit())
        broken["files left in the spool"] = _stray_files(site)
        broken["tracebacks"] = site.log.count("Traceback")
        return broken, {
            "requests": len(expected),
            "kills": kills,
            "queries cut short and run again": site.log.count("] Running ") - site.log.count(", attempt 1."),
            "files that arrived more than once": sum(file.times_sent > 1 for file in stub.files()),
            **trouble.figures(),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--kills", type=int, default=250)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--standby", action="store_true", help="two hosts with a journal in PostgreSQL")
    options = parser.parse_args()
    # Imported only now, since it imports this module.
    chosen = importlib.import_module("benchmarks.chaos_standby").run if options.standby else run
    with tempfile.TemporaryDirectory() as folder:
        broken, figures = chosen(Path(folder), options.requests, options.kills, options.seed)
    for name, count in {**figures, **broken}.items():
        print(f"{count:>7,}  {name}")
    sys.exit(broken.total() > 0)


if __name__ == "__main__":
    main()

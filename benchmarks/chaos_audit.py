"""The requests of a chaos run, and the audit of what the stub has got for them."""

import random
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

from platform_stub.testing import Stub
from tests.support.site import parse_csv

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

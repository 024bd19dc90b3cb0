"""What else goes wrong during a chaos run: the platform's users, its refusals, the source and the disk."""

import random
import time
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

from platform_stub.testing import Stub
from tests.support.site import Site, SmallDisk, parse_csv

Expected = dict[int, tuple[str, datetime]]

# Queries whose results the platform refuses: their rows, and what their status must then say.
REFUSED = {"oversize": (8000, "max_file_size"), "unwelcome": (1, "HTTP 400")}
_UPLOAD_LIMIT = 300_000
_NOTICE = timedelta(seconds=2)  # how long before its time a request is withdrawn


class Trouble:
    """Each round it stirs a few requests of its own, which it also audits."""

    def __init__(self, site: Site, chance: random.Random, disk: SmallDisk | None) -> None:
        self._site, self._chance, self._disk = site, chance, disk
        self._stub: Stub = site.stub
        self._refused: dict[int, str] = {}
        self._withdrawn: list[int] = []
        self._deleted_late: list[int] = []
        self._edited: list[int] = []
        self._to_stir: list[int] = []
        self._spells: Counter[str] = Counter()
        self._stub.fault(max_upload=_UPLOAD_LIMIT, refuse_name="unwelcome", on="results")
        self._stub.fault(repeat_conflict=True, strict_status=True, stale_rows=0.2)

    @property
    def requests(self) -> set[int]:
        """Those that aren't expected to end in a plain Success."""
        return {*self._refused, *self._withdrawn, *self._deleted_late, *self._edited, *self._to_stir}

    def queue(self, expected: Expected) -> None:
        refused = self._chance.choice(["oversize", "oversize", "unwelcome"])
        self._refused[self._queue_one(refused, timedelta(), expected)] = refused
        self._to_stir.append(self._queue_one("tiny", 2 * _NOTICE, expected))

    def _queue_one(self, query: str, delay: timedelta, expected: Expected) -> int:
        at = datetime.now(UTC).replace(microsecond=0) + delay
        number = self._stub.request(query, f"n={len(expected) + 1}", at=at)
        expected[number] = (query, at)
        return number

    def stir(self, expected: Expected) -> None:
        """Edits, closes or deletes the requests that were queued for it, in whatever state they are."""
        while self._to_stir:
            number = self._to_stir.pop()
            action = self._chance.choice(["edit", "edit", "close", "delete"])
            if action == "edit":
                self._stub.edit(number, parameters=f"n={-number}")
                self._edited.append(number)
            elif datetime.now(UTC) + _NOTICE / 2 > expected[number][1]:
                self._stub.delete(number)
                self._deleted_late.append(number)
            else:
                withdraw = self._stub.close_request if action == "close" else self._stub.delete
                withdraw(number)
                self._withdrawn.append(number)

    def break_or_mend(self, round_number: int) -> None:
        """In every ten rounds, the source is gone for two and the disk is low for two others."""
        self._set_source(is_gone=round_number % 10 in (2, 3))
        is_low = round_number % 10 in (6, 7)
        if self._disk:
            self._disk.leave_free(50 * 2**20 if is_low else None)
            self._spells["low disk"] += is_low

    def _set_source(self, is_gone: bool) -> None:
        present, gone = self._site.folder / "data.db", self._site.folder / "gone.db"
        old, new = (present, gone) if is_gone else (gone, present)
        if old.exists():
            old.rename(new)
        self._spells["source gone"] += is_gone

    def calm(self) -> None:
        """The source and the disk are mended, and the replica catches up."""
        self.break_or_mend(round_number=0)
        self._stub.fault(stale_rows=None)

    def wait_for_the_end(self, expected: Expected, seconds: float) -> None:
        """Requests keep coming: only a result that is taken can show that another's 400 is its own."""
        # A withdrawn request that is going to run after all must get its chance.
        not_before = max((expected[number][1].timestamp() + 1 for number in self._withdrawn), default=0)
        give_up_at = time.monotonic() + seconds
        while time.monotonic() < give_up_at:
            time.sleep(1)
            if time.time() > not_before and not self._stub.counts().keys() & {"Queued", "Accepted"}:
                return
            if not all(self._stub.get(number).is_final for number in self._refused):
                self._queue_one("tiny", timedelta(), expected)

    def audit(self) -> Counter[str]:
        results = defaultdict(list)  # by request, the value of `n` in each
        for file in self._stub.files("results"):
            results[int(file.name.split("_")[1])].append(int(parse_csv(file.path.read_bytes())[1][0]))
        broken: Counter[str] = Counter()
        broken["withdrawn, and ran"] = sum(bool(results[number]) for number in self._withdrawn)
        broken["a revision that ran twice"] = sum(
            len(results[number]) > len(set(results[number])) for number in self._edited + self._deleted_late
        )
        broken["an edit that wasn't answered"] = sum(
            self._stub.get(number).status != "Success" or -number not in results[number]
            for number in self._edited
        )
        broken["a refusal that wasn't reported"] = sum(
            REFUSED[query][1] not in self._stub.get(number).message for number, query in self._refused.items()
        )
        return broken

    def figures(self) -> dict[str, int]:
        return {
            "results refused": len(self._refused),
            "requests deleted or closed": len(self._withdrawn) + len(self._deleted_late),
            "requests edited, whose rows flapped": len(self._edited),
            "kills with the source gone": self._spells["source gone"],
            "kills with the disk low": self._spells["low disk"],
        }

"""What protects against a power cut and a hang, which no ordinary run would miss."""

import re
import socket
import subprocess
from contextlib import closing, suppress

from connector.journal.store import Journal
from connector.model.times import Clock
from tests.support.servers import eventually, program
from tests.support.site import COUNT_TO

# What strace prints for each step, with the paths of descriptors.
STEPS = {
    "result synced": r"f(data)?sync\(\d+<[^>]*/spool/[^>]+\.partial>",
    "renamed": r"rename\w*\(.*/spool/[^/]+\.partial",
    "folder synced": r"f(data)?sync\(\d+<[^>]*/spool>",
    "commit synced": r"f(data)?sync\(\d+<[^>]*/journal\.db-wal>",
    "read to be sent": r"open\w*\(.*/spool/[0-9a-f][^/]*, O_RDONLY",
}


def test_a_result_reaches_the_disk_before_the_commit_that_names_it(site, stub, tmp_path):
    site.query("count", COUNT_TO, param__n="integer")
    site.cli("pause")
    request_id = stub.request("count", "n=20000")
    site.cli("run", "--once")  # so that no status has a commit in the traced run
    site.cli("resume")
    trace = tmp_path / "trace"
    strace = [program("strace", "strace"), "-f", "-y", "-o", trace, "-e", "trace=/sync$|^rename|^open"]
    subprocess.run([*strace, *site.command("run", "--once")], check=True, capture_output=True)
    assert stub.get(request_id).status == "Success"
    lines = trace.read_text().splitlines()
    seen = [step for line in lines for step, pattern in STEPS.items() if re.search(pattern, line)]
    from_the_result_on = seen[seen.index("result synced") :]
    assert list(dict.fromkeys(from_the_result_on)) == list(STEPS)


def test_every_commit_of_the_journal_is_synced(tmp_path):
    full = 2
    with closing(Journal(tmp_path, Clock())) as journal:
        assert journal._db.value("PRAGMA synchronous") == full
        assert journal._db.value("PRAGMA journal_mode") == "wal"


def test_a_stuck_loop_withholds_the_watchdog(site, tmp_path_factory):
    # While the file `stuck` exists, the scheduler hangs, and seems to have done so for two minutes.
    site.run_at_start(
        """
        import pathlib, time
        from connector.stages.schedule import Scheduler

        flag, monotonic = pathlib.Path(__file__).with_name("stuck"), time.monotonic
        gained = 0
        time.monotonic = lambda: monotonic() + gained

        def step(self):
            global gained
            if flag.exists():
                gained += 121
            while flag.exists():
                time.sleep(0.01)
            return 0.01

        Scheduler.step = step
        """
    )
    site.platform(remote_query_execution_enabled="false")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        address = str(tmp_path_factory.mktemp("systemd") / "notify")
        systemd.bind(address)
        site.env |= {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "150000"}

        def is_fed():
            """Reads all that has been sent so far."""
            messages = []
            with suppress(BlockingIOError):
                while True:
                    messages.append(systemd.recv(4096, socket.MSG_DONTWAIT))
            return b"WATCHDOG=1" in messages

        site.start()
        eventually(is_fed)
        (site.folder / "stuck").touch()
        eventually(lambda: not is_fed() and "Stuck: schedules" in site.log)
        is_fed()
        site.logged("Stuck: schedules", times=site.log.count("Stuck: schedules") + 5)
        assert not is_fed()
        (site.folder / "stuck").unlink()
        eventually(is_fed)

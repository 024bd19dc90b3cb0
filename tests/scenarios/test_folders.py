"""A folder's files arrive once."""

import os
import signal


def test_a_folder_sends_each_name_and_content_once(site, stub):
    drop = site.folder / "drop[1]"
    site.source("drop", type="files", folder="drop[1]")
    site.query("exports", source="drop", pattern="{day}/**/*.csv", param__day="text")

    def put(name, content, settled=True):
        (drop / name).parent.mkdir(parents=True, exist_ok=True)
        (drop / name).write_bytes(content)
        if settled:
            os.utime(drop / name, (0, 0))

    def sent(day="mon"):
        request = stub.wait(stub.request("exports", f"day={day}"))
        assert request.status == "Success", request.message
        return [file.path.read_bytes() for file in stub.files("results") if file.name in request.result_files]

    site.start()
    held = stub.request("exports", "day=sun")
    site.logged("can't be read: No such file")
    drop.mkdir()
    assert stub.wait(held).status == "Success"
    put("mon/a ü.csv", b"\xff\r\n")
    put("mon/deep/empty.csv", b"")
    put("mon/fresh.csv", b"fresh", settled=False)
    put("mon/.hidden.csv", b"hidden")
    put("../outside.csv", b"outside")
    (drop / "mon/link.csv").symlink_to(site.folder / "outside.csv")
    (drop / "mon/loop").symlink_to(".")
    (drop / "mon/alias.csv").symlink_to("deep/empty.csv")
    assert sent() == [b"\xff\r\n", b""]
    put("mon/a ü.csv", b"\xff\r\n")
    assert sent() == sent("*") == []
    put("mon/a ü.csv", b"changed")
    put("mon/fresh.csv", b"fresh")
    assert sent() == [b"changed", b"fresh"]
    for day in ("..", "/etc", "mon/../..", '""'):
        assert "can't be in a file name" in site.failure("exports", f"day={day}")
    assert site.cli("query", "exports", "day=mon").splitlines()[1] == "mon/a ü.csv,7"
    site.cli("mark", "set", "exports", "start")
    os.utime(drop / "mon/fresh.csv", (2**32, 2**32))  # by a clock that is far ahead
    site.query("exports", source="drop", settle="10ms")
    site.agent.send_signal(signal.SIGHUP)
    site.logged("Reloaded")
    assert len(sent()) == 3 and (drop / "mon/fresh.csv").exists()

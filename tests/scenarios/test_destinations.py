"""Delivery to places other than the platform's file handlers."""

from tests.support.site import parse_csv


def test_delivery_to_a_folder(site, stub):
    site.platform(file_handler_url="outbox")
    stub.request("echo", "n=1")
    assert "Can't write in" in site.cli("run", "--once", expect=1)
    (site.folder / "outbox").mkdir()
    site.cli("run", "--once")
    assert [path.read_text() for path in (site.folder / "outbox/results").iterdir()] == ["n\n1\n"]
    statuses = [
        fields[3]
        for path in sorted((site.folder / "outbox/status").iterdir())
        for fields in parse_csv(path.read_bytes())[1:]
    ]
    assert statuses == ["Accepted", "Success"]

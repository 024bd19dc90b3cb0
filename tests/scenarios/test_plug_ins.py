"""Source types from other packages."""

import re
import shutil
from pathlib import Path

from tests.support.site import parse_csv


def test_the_plug_in_example_in_the_docs(desk):
    page = (Path(__file__).parents[2] / "docs/sources.md").read_text()
    (desk.folder / "disk_source.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1])
    record = desk.folder / "disk_source-1.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: disk-source\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[connector.sources]\ndisk = disk_source:DiskSource\n")
    desk.env["PYTHONPATH"] = str(desk.folder)
    desk.source("here", type="disk", path=".")
    desk.query("space", source="here")
    header, row = parse_csv(desk.cli("query", "space").encode())
    assert header == ["total", "used", "free"] and int(row[0]) == shutil.disk_usage(desk.folder).total

"""A platform with an upload limit and a dialect of its own."""

from tests.support.site import COUNT_TO


def test_the_platform_gets_the_parts_that_the_query_command_writes(site, stub, tmp_path):
    site.platform(max_file_size="50kB", csv__line_end="crlf")
    site.query("count", COUNT_TO, param__n="integer", file_name="TO_{n}", compression="gzip")
    site.start()
    request = stub.wait(stub.request("count", "n=100000"))
    sent = stub.files("results")
    assert (request.status, request.row_count) == ("Success", 100_000)
    assert request.result_files == [file.name for file in sent]
    assert sent[0].name.startswith(f"TO_100000_part001of{len(sent):03}_") and len(sent) > 2
    assert all(file.path.stat().st_size <= 50_000 for file in sent)

    (tmp_path / "out").mkdir()
    site.cli("query", "count", "n=100000", "-o", tmp_path / "out")
    written = sorted((tmp_path / "out").glob("TO_100000_part*.csv.gz"))
    assert [path.read_bytes() for path in written] == [file.path.read_bytes() for file in sent]

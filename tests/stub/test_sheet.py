import contextlib
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from platform_stub.errors import Invalid
from platform_stub.requests.queue import NewRequest
from platform_stub.requests.sheet import MAX_SIZE, read_sheet

CLEAN = 'query,at,site,meters\nreadings,2026-03-04T09:30:00Z,Zürich,"M1,M2"\nreadings,,Köln,\n'
EXPECTED = [
    NewRequest("readings", {"site": "Zürich", "meters": "M1,M2"}, datetime(2026, 3, 4, 9, 30, tzinfo=UTC)),
    NewRequest("readings", {"site": "Köln"}),
]
SEMICOLONS = (
    "Query Name; Execution Time; SITE; Meters\nreadings; 2026-03-04 09:30; Zürich; M1,M2\nreadings;;Köln\n"
)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace("\n", "\r").encode(),
        SEMICOLONS.encode(),
        SEMICOLONS.replace(";", "\t").encode("utf-16"),
        f"sep=;\n{SEMICOLONS}".encode(),
        f"Backfill, March,,\n,,,\n{CLEAN}\n,,,\n".encode(),
        f"```\n{CLEAN}-,-,-,-\n```".encode(),
        CLEAN.replace("\n", ",,\n\n").encode(),
    ],
)
def test_every_way_of_saving_reads_alike(content):
    assert read_sheet(content, NewRequest("")) == EXPECTED


@pytest.mark.parametrize(
    "title",
    ["", "sep=;\n", "March backfill\n", "Backfill\n\n", "Backfill;\n", "# From: billing\n# On: Monday\n"],
)
def test_the_command_can_name_the_query(title):
    [request] = read_sheet(f"{title}site;meter\nNorth;M1\n".encode(), NewRequest("readings"))
    assert request == NewRequest("readings", {"site": "North", "meter": "M1"})


@pytest.mark.parametrize(
    ("text", "query", "said"),
    [
        ("", "", "no header"),
        ("site\nNorth\n", "", "column `query`"),
        ("query\n", "", "no rows"),
        ("query,a,A\nq,1,2\n", "", "twice"),
        ("query,meters\nq,M1,M2\n", "", "line 2: 'M2' has no column"),
        ('query,a\nq,"open\nq,2\n', "", "line 2: .* quotes"),
        ("query,a\n,1\n", "", "line 2: query"),
        ("query,parameters,a\nq,b=1,2\n", "", "not both"),
        ("query,a,b\nq,1,2\nTotal,,2\n", "", "line 3: .* totals"),
        ("meters\nM1,M2\n", "q", "has no column"),
        ("start date,site\nToday,North\nMonday,South\n", "q", "'start date' is not"),
        pytest.param("x" * (MAX_SIZE + 1), "q", "8 MiB", id="large"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(text, query, said):
    with pytest.raises(Invalid, match=said):
        read_sheet(text.encode(), NewRequest(query))


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.binary() | st.lists(st.sampled_from(["query", "at", "a", *',;"\n\t 1'])).map("".join).map(str.encode)
)
def test_any_file_gives_requests_or_our_own_error(content):
    with contextlib.suppress(Invalid):
        assert all(request.query for request in read_sheet(content, NewRequest("q")))

"""Reading a page of the request object."""

import json
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from connector.config.load import load_platform
from connector.model.errors import InputError
from connector.remote.pages import parse_page
from tests.remote.rows import row

JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(st.characters()) | st.just("Queued"),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["d", "value", "results", "__next"]), inner)
    ),
    max_leaves=5,
)
ROWS = st.lists(
    st.dictionaries(st.sampled_from(list(row(1))), JSON, max_size=2).map(lambda odd: row(1) | odd), max_size=3
)


@given(
    st.binary()
    | (JSON | ROWS.map(lambda rows: {"value": rows})).map(lambda value: json.dumps(value).encode())
)
def test_any_page_gives_rows_or_our_own_error(desk, body):
    with suppress(InputError):
        assert all(
            request.id.isprintable() for request in parse_page(body, load_platform(desk.folder)).requests
        )


def test_a_byte_that_is_not_utf_8_costs_only_its_own_row(desk):
    rows = [row(1, ConnectorName="café"), row(2, Note="café"), row("café"), row(4)]
    body = json.dumps({"value": rows}, ensure_ascii=False).encode("latin-1")
    page = parse_page(body, load_platform(desk.folder))
    assert [request.id for request in page.requests] == ["2", "4"]
    assert "no status could name its Id" in page.unusable

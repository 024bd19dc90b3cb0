"""Following pages to the end."""

import json

import pytest

from connector.model.failures import Trouble

ITEMS = [{"id": n} for n in range(5)]
ALL = "id\n0\n1\n2\n3\n4\n"


def two_at_a_time(envelope, headers=lambda following: {}):
    """An API whose `envelope` is given the offset of the next page, or None on the last."""

    def answer(call):
        asked = {**call.query, **json.loads(call.body or "{}").get("paging", {})}
        start = int(asked.get("offset", 0)) + 2 * int(asked.get("page", 0))
        following = start + 2 if start + 2 < len(ITEMS) else None
        body = {"items": ITEMS[start : start + 2], **envelope(following)}
        call.reply(200, json.dumps(body), **headers(following))

    return answer


def link(following):
    return following and f"/v1/x?offset={following}&f=a;b"


LINK = {"paging": "link"}
CURSOR = {"paging": "cursor", "paging__parameter": "offset"}


@pytest.mark.parametrize(
    ("keys", "envelope"),
    [
        (LINK, lambda following: {"@odata.nextLink": link(following)}),
        (LINK, lambda following: {"done": not following, "nextRecordsUrl": link(following), "totalSize": 5}),
        (LINK, lambda following: {"_links": {"next": {"href": link(following)}} if following else {}}),
        (LINK, lambda following: {"links": [{"rel": "next", "href": link(following)}], "count": 2}),
        (LINK | {"paging__next": "meta.onward"}, lambda following: {"meta": {"onward": link(following)}}),
        (CURSOR | {"paging__next": "meta.cursor"}, lambda following: {"meta": {"cursor": following}}),
        (
            CURSOR | {"paging__next": "end"},
            lambda following: {"end": following or 4, "more": bool(following)},
        ),
        (CURSOR | {"paging__next": "bookmark"}, lambda following: {"bookmark": following or 6}),
        ({"paging": "offset", "paging__size": 100}, lambda following: {"total": 5}),
        ({"paging": "offset"}, lambda following: {"next": "/always"}),
        ({"paging": "page", "paging__start": 0}, lambda following: {"total_pages": 3}),
    ],
)
def test_every_page_is_read(api, worker, keys, envelope):
    api(two_at_a_time(envelope))
    assert worker.text(path="x", rows="items", **keys) == ALL


def test_the_link_header_is_followed(api, worker):
    def headers(following):
        return {"Link": f'</v1/x>; rel=first, <{link(following)}>; rel="next"'} if following else {}

    server = api(two_at_a_time(lambda following: {}, headers))
    assert worker.text(path="x", rows="items", paging="link") == ALL
    assert server.calls[1].path == "/v1/x?offset=2&f=a;b"


def test_a_cursor_may_be_the_last_rows_id(api, worker):
    def answer(call):
        start = int(call.query.get("after", -1)) + 1
        return {"data": ITEMS[start : start + 2], "has_more": start + 2 < len(ITEMS)}

    api(answer)
    keys = {"paging": "cursor", "paging__next": "data.-1.id", "paging__parameter": "after"}
    assert worker.text(path="x", rows="data", **keys) == ALL


@pytest.mark.parametrize("place", ["next", "items.-1.key", "X-Next"])
@pytest.mark.parametrize("key", ["NO", "N", "yes", "none", "false", 0, -1])
def test_a_cursor_that_is_a_rows_key_is_followed_whatever_it_reads_like(api, worker, key, place):
    pages = {None: ["a", key], str(key): ["z"], "z": []}

    def answer(call):
        keys = pages[call.query.get("offset")]
        following = keys[-1] if keys else ""
        body = {"items": [{"key": each} for each in keys], **({"next": following} if place == "next" else {})}
        call.reply(200, json.dumps(body), **({"X_Next": str(following)} if place == "X-Next" else {}))

    api(answer)
    assert worker.text(path="x", rows="items", paging__next=place, **CURSOR) == f"key\na\n{key}\nz\n"


@pytest.mark.parametrize("first_key", ["a", "0"], ids=["alone", "tied"])
@pytest.mark.parametrize("holding", [lambda key: key, lambda key: {"code": key}, lambda key: ["x", key]])
def test_a_key_that_is_nested_or_tied_is_followed_too(api, worker, first_key, holding):
    def answer(call):
        keys = {None: [first_key, "0"], "0": ["z"], "z": []}[call.query.get("offset")]
        rows = [{"name": f"row {key}", "key": holding(key)} for key in keys]
        return {"items": rows, "next": keys[-1] if keys else ""}

    api(answer)
    text = worker.text(path="x", rows="items", columns="name", paging__next="next", **CURSOR)
    assert text == f"name\nrow {first_key}\nrow 0\nrow z\n"


def test_a_cursor_of_0_ends_a_scan_though_the_last_row_holds_a_0(api, worker):
    api(lambda call: {"items": [{"n": 0}], "next": 0} if call.query else {"items": [{"n": 1}], "next": 17})
    assert worker.text(path="x", rows="items", paging__next="next", **CURSOR) == "n\n1\n0\n"


def test_a_post_can_page_in_its_body(api, worker):
    server = api(two_at_a_time(lambda following: {}))
    keys = {"paging": "offset", "paging__in": "body", "paging__parameter": "paging.offset", "paging__size": 2}
    assert worker.text(path="x", rows="items", method="post", body='{"q": 1}', **keys) == ALL
    second = server.calls[1]
    assert (second.path, json.loads(second.body)) == ("/v1/x", {"q": 1, "limit": 2, "paging": {"offset": 2}})


@pytest.mark.parametrize(
    ("keys", "envelope", "complaint"),
    [
        (LINK, lambda following: {"meta": {"next_cursor": following}}, "'meta.next_cursor' points to more"),
        (CURSOR | {"paging__next": "nxet"}, lambda following: {"next": following}, "'next' points to more"),
        (LINK, lambda following: {"next": link(following), "has_more": True}, "'has_more' points to more"),
        (LINK, lambda following: {"next": link(following), "total": 6}, "is 6, but we got 5 rows"),
        (LINK, lambda following: {"next": "http://127.0.0.1:1/x"}, "another server"),
        ({"paging": "page"}, lambda following: {"total": 5}, "is 5, but we got 3 rows"),
        ({"paging": "page"}, lambda following: {"pages": 3}, "is 3, but we got 2 pages"),
        ({"paging": "offset"}, lambda following: {"has_more": True}, "'has_more' points to more"),
        ({"paging": "offset"}, lambda following: {"total": 6 if following == 2 else 5}, "went from 6 to 5"),
        (LINK, lambda following: {"next": link(following), "count": 5 if following else 4}, "from 5 to 4"),
        ({"paging": "page", "paging__parameter": "p"}, lambda following: {}, "same page again"),
    ],
)
def test_a_result_that_falls_short_fails(api, worker, keys, envelope, complaint):
    api(two_at_a_time(envelope))
    assert complaint in worker.attempt(path="x", rows="items", **keys).message


def test_an_empty_page_that_says_there_is_more_is_not_the_end(api, worker):
    pages = {"1": ITEMS[:2], "2": [], "3": ITEMS[2:]}
    api(lambda call: {"items": pages[call.query["page"]], "has_more": call.query["page"] != "3"})
    assert worker.text(path="x?page=9", rows="items", paging="page") == ALL


ENDINGS = {
    "null": lambda call: {"rows": None},
    "204": lambda call: call.reply(204),
    "404": lambda call: call.reply(404, '{"detail": "Invalid page."}'),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_last_page_may_have_no_list(api, worker, ending):
    first = {"rows": ITEMS}
    api(lambda call: first if call.query["page"] == "1" else ENDINGS[ending](call))
    assert worker.text(path="x", rows="rows", paging="page") == ALL
    first["total"] = 6
    assert "we got 5 rows" in worker.attempt(path="x", rows="rows", paging="page").message


def test_a_404_is_no_ending_at_first_or_after_a_sign_of_more(api, worker):
    api(lambda call: {"rows": ITEMS, "more": True} if call.query["page"] == "1" else call.reply(404))
    for start in (1, 2):
        assert "HTTP 404" in worker.attempt(path="x", rows="rows", paging="page", paging__start=start).message


@pytest.mark.parametrize(
    ("second_page", "trouble", "complaint"),
    [
        (lambda call: call.reply(500), Trouble.PASSING, "HTTP 500"),
        (lambda call: call.reply(503), Trouble.PASSING, "HTTP 503"),
        (lambda call: call.reply(200, "<html>Log in</html>"), Trouble.PASSING, "login screen"),
        (lambda call: call.reply(400), Trouble.REQUEST, "HTTP 400"),
        (lambda call: call.reply(202, "[]"), Trouble.REQUEST, "only accepted"),
        (lambda call: call.reply(200, '[{"id": 9}'), Trouble.REQUEST, "JSON can't be read"),
        (lambda call: call.reply(302, Location="http://127.0.0.1:1/"), Trouble.REQUEST, "another server"),
        (lambda call: [{"id": 9, "extra": 1}], Trouble.REQUEST, "List the members"),
        (lambda call: [{"id": 9}, ""], Trouble.REQUEST, "among rows that are objects"),
        (lambda call: [None], Trouble.REQUEST, "among rows that are objects"),
    ],
)
def test_a_failed_page_fails_the_attempt(api, worker, second_page, trouble, complaint):
    api(lambda call: ITEMS if call.query["page"] == "1" else second_page(call))
    failure = worker.attempt(path="x", paging="page")
    assert failure.trouble is trouble and complaint in failure.message


def test_a_list_of_bare_values_is_one_column(api, worker):
    api(lambda call: ["a", 1, None])
    assert worker.text(path="x") == "value\na\n1\n\n"

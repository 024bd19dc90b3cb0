"""Replies that are partial or failed, and whole ones that look a little like them."""

import json
from zoneinfo import ZoneInfo

import pytest
from requests.structures import CaseInsensitiveDict

from connector.model.failures import SourceError
from connector.net.http import Reply
from connector.sources.base import Extraction
from connector.sources.registry import open_source, read_source
from connector.sources.rest.pages import read_page
from connector.sources.rest.paging import open_pager
from connector.sources.rest.request_maker import RequestMaker
from connector.support.keys import read_keys

ROWS = [{"id": 1, "amount": 20, "next": "/x", "error": "a row's own"}, {"id": 2, "amount": 30, "next": None}]


def judge(envelope, headers=(), status=200, **keys):
    """Raises unless a first page with these members around its rows is a whole result."""
    settings = read_source("api", {"type": "rest", "url": "https://api.example"}, ZoneInfo("UTC"), None)
    source = open_source(settings)
    options = read_keys({"path": "wells?count=50", "rows": "rows", **keys}, source.query_keys, None)
    plan = source.prepare(settings, options, [])
    pager = open_pager(plan.paging, RequestMaker(settings, Extraction(plan, {})))
    body = bytearray(json.dumps({"rows": ROWS, **envelope}).encode())
    page = read_page(Reply(pager.first.url, status, CaseInsensitiveDict(headers), body), plan)
    assert pager.after(page) is None
    return page.rows


SIGNS_OF_MORE = [
    ("nextRecordsUrl", {"done": False, "nextRecordsUrl": "/p2"}),
    ("_links.next", {"_links": {"next": {"href": "/p2"}}}),
    ("links.1", {"links": [{"rel": "self", "href": "/p1"}, {"rel": "next", "href": "/p2"}]}),
    ("link.0", {"link": [{"relation": "next", "url": "/p2"}]}),
    ("__next", {"__next": "https://api.example/p2"}),
    ("odata.nextlink", {"odata.nextlink": "p2"}),
    ("a.b.c.d.e.next_cursor", {"a": {"b": {"c": {"d": {"e": {"next_cursor": "x"}}}}}}),
    ("NextPageToken", {"jobComplete": True, "NextPageToken": "x"}),
    ("next_page", {"next_page": 2}),
    ("next_invoices", {"next_invoices": "/p2"}),
    ("queries.nextPage", {"queries": {"nextPage": [{"startIndex": 3}]}}),
    ("continuationToken", {"continuationToken": "x"}),
    ("continue", {"continue": {"from": "x"}}),
    ("LastEvaluatedKey", {"LastEvaluatedKey": {"id": 2}}),
    ("moreResults", {"moreResults": "NOT_FINISHED"}),
    ("cursor", {"cursor": "x"}),
    ("pageToken", {"pageToken": "x"}),
    ("offset", {"offset": "itr8f/rec2"}),
    ("paging.cursors.after", {"paging": {"cursors": {"after": "x"}}}),
    ("has_more", {"has_more": True}),
    ("hasmore", {"hasmore": 1}),
    ("meta.0.moreDataAvailable", {"meta": [{"moreDataAvailable": "true"}]}),
    ("pageInfo.hasNextPage", {"pageInfo": {"hasNextPage": True, "endCursor": None}}),
    ("done", {"done": False}),
    ("last", {"last": False}),
    ("is_last_page", {"is_last_page": 0}),
    ("end_of_stream", {"end_of_stream": False}),
    ("IsTruncated", {"IsTruncated": True}),
    ("incomplete_results", {"incomplete_results": True}),
    ("exceededTransferLimit", {"exceededTransferLimit": True}),
    ("remaining", {"remaining": 4}),
    ("total", {"total": 3}),
    ("count", {"count": "3"}),
    ("@odata.count", {"@odata.count": 3}),
    ("totalSize", {"totalSize": 3, "done": True}),
    ("meta.total", {"meta": {"total": {"value": 3, "relation": "eq"}}}),
    ("summary.total_count", {"summary": {"total_count": 3}}),
    ("total_wells", {"total_wells": 3}),
    ("records", {"records": 3}),
    ("next_page", {"next_page": 2, "total": 2}),
    ("numFound", {"numFound": 3}),
    ("total_pages", {"total_pages": 2}),
    ("meta.last_page", {"meta": {"current_page": 0, "last_page": 1}}),
    ("limit", {"limit": 2, "offset": 0}),
]
ERRORS = [
    ("error", {"error": {"message": "cut off"}}),
    ("errors", {"errors": [{"message": "no access to one field"}]}),
    ("a.b.exception", {"a": {"b": {"exception": "boom"}}}),
    ("errcode", {"errcode": 40001, "errmsg": "ok"}),
    ("errorMessage", {"code": 0, "errorMessage": "cut off"}),
    ("hasErrors", {"hasErrors": True}),
    ("success", {"success": False}),
    ("ok", {"ok": False}),
    ("status", {"status": "PARTIAL_SUCCESS"}),
    ("meta.status", {"meta": {"status": 503}}),
    ("timed_out", {"timed_out": True}),
    ("_shards.failed", {"_shards": {"total": 5, "failed": 1}}),
    ("messages", {"messages": [{"type": "FATAL", "text": "a peer is down"}]}),
    ("status", {"status": "running", "rows": []}),
    ("error", {"error": "quota", "rows": None}),
    ("error", {"rows": [{"id": 1}, {"error": {"message": "cut off"}}]}),
]
WHOLE = [
    {},
    {"totalSize": 2, "done": True},
    {"count": 2, "next": None, "previous": "/p0"},
    {"count": 50},
    {"has_more": False, "next_cursor": "x", "url": "/v1/x"},
    {"_links": {"self": {"href": "/p1"}, "next": {"href": None, "title": "Next"}, "last": {"href": "/p1"}}},
    {"links": [{"rel": "self", "href": "/p1"}], "hasMore": False, "limit": 2, "count": 2},
    {"pageInfo": {"hasNextPage": False, "hasPreviousPage": True, "startCursor": "a", "endCursor": "b"}},
    {"last": True, "totalPages": 1, "totalElements": 2, "size": 20, "number": 0, "numberOfElements": 2},
    {"ok": True, "response_metadata": {"next_cursor": ""}},
    {"next_cursor": 0, "next_cursor_str": "0", "nextOffset": -1},
    {"next_offset": 2, "total": 2},
    {"limit": 2, "cursor": None},
    {"limit": 100, "offset": 0, "page": 1},
    {"moreResults": "NO_MORE_RESULTS", "endCursor": "x"},
    {"@odata.context": "/$metadata", "@odata.deltaLink": "/delta", "nextSyncToken": "x"},
    {"next_billing_date": "2026-04-01", "nextUpdate": "soon", "next_invoice_number": 9, "next_run_url": "/r"},
    {"more_info": "https://api.example/help", "allow_partial_results": True, "warnings": ["old version"]},
    {"took": 5, "timed_out": False, "_shards": {"total": 5, "successful": 5, "failed": 0}},
    {"total": 50},
    {"total": 1250, "currency": "EUR"},
    {"total": 12.5, "total_amount": 900, "total_kwh": 70, "totalTime": 31, "order_number": 812},
    {"summary": {"total": 1500, "errors": 3}, "facets": {"colour": {"total_count": 90, "has_more": True}}},
    {"recordsTotal": 57, "recordsFiltered": 2, "estimatedTotalHits": 9},
    {"rate_limit": {"remaining": 99, "limit": 2}, "quota_remaining": 40, "requests_remaining": 7},
    {"included": [{"links": {"next": "/other"}, "error": "its own", "count": 9}]},
    {"request": {"cursor": "x", "done": False}, "filter": {"status": "failed"}},
    {"error": None, "errors": [], "error_count": 0, "exception": "", "fault": {}, "hasError": False},
    {"errcode": 0, "errmsg": "ok", "error": {"code": 0, "message": "Completed successfully"}},
    {"error": "No error", "errorCode": 200, "error_rate": 0.2, "last_error": "yesterday's"},
    {"status": "Partially shipped", "state": "pending", "code": "450", "success": True, "offset": "+01:00"},
]


@pytest.mark.parametrize(("member", "envelope"), SIGNS_OF_MORE, ids=[member for member, _ in SIGNS_OF_MORE])
def test_a_sign_of_more_fails_the_job_unless_one_page_is_meant(member, envelope):
    with pytest.raises(SourceError) as raised:
        judge(envelope)
    assert f"'{member}'" in str(raised.value) and "paging = none" in str(raised.value)
    assert len(judge(envelope, paging="none")) == 2


@pytest.mark.parametrize(("member", "envelope"), ERRORS, ids=[member for member, _ in ERRORS])
def test_an_error_in_the_reply_fails_the_job_even_so(member, envelope):
    with pytest.raises(SourceError, match=f"reports an error: '{member}'"):
        judge(envelope, paging="none")


@pytest.mark.parametrize("envelope", WHOLE, ids=lambda envelope: ",".join(envelope)[:40])
def test_a_whole_reply_passes(envelope):
    assert len(judge(envelope)) == 2


@pytest.mark.parametrize(
    "headers",
    [
        {"Link": '</x?page=2&f=a;b>; rel="next"'},
        {"Link": '/x?page=2; rel="next"'},
        {"X-Next-Page": "2"},
        {"x-ms-continuation": "x"},
        {"X-Has-More": "true"},
        {"X-Total-Count": "3"},
        {"X-WP-TotalPages": "2"},
        {"Content-Range": "0-1/3"},
    ],
    ids=str,
)
def test_a_header_may_be_the_sign(headers):
    (name,) = headers
    with pytest.raises(SourceError, match=f"'{name}'"):
        judge({}, headers)
    assert judge({}, headers, ignore=name.upper())


def test_partial_content_needs_a_total_that_is_reached():
    with pytest.raises(SourceError, match="Content-Range"):
        judge({}, {"Content-Range": "0-1/*"}, status=206)
    assert judge({}, {"Content-Range": "0-1/2"}, status=206)


def test_ordinary_headers_are_no_sign():
    headers = {
        "Link": '</x?page=1>; rel="first", </style.css>; rel=preload',
        "X-Next-Page": "",
        "X-Total": "2",
        "X-Total-Pages": "1",
        "X-RateLimit-Remaining": "99",
        "X-RateLimit-Total": "100",
        "X-Query-Count": "12",
        "X-Total-Time": "31",
        "X-Nextjs-Cache": "HIT",
        "Sforce-Locator": "null",
        "Content-Range": "0-1/*",
    }
    assert judge({}, headers)


def test_a_member_that_means_something_else_can_be_ignored():
    assert judge({"total": 90, "build": {"error": "x", "done": False}}, ignore="Total, build")

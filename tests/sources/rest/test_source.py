"""REST sources, on real sockets."""

import base64
import json
from urllib.parse import parse_qsl

import pytest

from connector.model.failures import Trouble
from tests.support.web import issue
from tests.support.worker import Worker

ITEMS = [{"id": n} for n in range(5)]
ALL = "id\n0\n1\n2\n3\n4\n"


@pytest.fixture
def api(desk, web):
    def serve(answer, tls=False, client_authority=None, **keys):
        server = web(answer, tls, client_authority)
        desk.source("db", type="rest", url=f"{server.url}/v1", **keys)
        return server

    return serve


@pytest.fixture
def worker(desk):
    return Worker(desk)


def test_values_are_exact(api, worker):
    body = '{"data": {"items": [{"n": 0.10000000000000000001, "s": "", "b": true, "o": {"k": [1.50]}},'
    body += '{"n": 1e400}]}}'
    api(lambda call: call.reply(200, body))
    assert (
        worker.text(path="x", rows="data.items")
        == 'n,s,b,o\n0.10000000000000000001,"",t,"{""k"":[1.50]}"\n1e400,,,\n'
    )
    lines = worker.text(path="x", rows="data.items", columns="n, o.k", format="jsonl")
    assert lines == '{"n":0.10000000000000000001,"o.k":[1.50]}\n{"n":1e400,"o.k":null}\n'
    assert "Its members are 'data'" in worker.attempt(path="x").message


@pytest.mark.parametrize(
    ("keys", "header", "value"),
    [
        ({"auth": "basic", "username": "me", "password": "pä:ss"}, "Authorization", "Basic bWU6cMOkOnNz"),
        ({"auth": "Bearer", "token": "t0ken"}, "Authorization", "Bearer t0ken"),
        ({"auth": "header", "header_name": "X-Key", "header_value": "k3y!"}, "X-Key", "k3y!"),
    ],
)
def test_authentication(api, worker, keys, header, value):
    server = api(
        lambda call: ITEMS if "ok" in call.path else call.reply(401, f"{call.headers[header]} is wrong"),
        **keys,
    )
    assert worker.text(path="ok") == ALL and server.calls[0].headers[header] == value
    refused = worker.attempt(path="no")
    assert (
        refused.trouble is Trouble.REQUEST
        and value.split()[-1] not in refused.message
        and len(server.calls) == 2
    )


@pytest.mark.parametrize("client_auth", ["basic", "form"])
def test_oauth2_gets_a_new_token_when_the_old_is_withdrawn(api, desk, worker, client_auth):
    tokens = []

    def answer(call):
        if call.route == "/token":
            tokens.append(f"token-{len(tokens)}")
            return {"access_token": tokens[-1], "expires_in": 3600}
        page = int(call.query["page"])
        return (
            call.reply(401)
            if page > 1 and call.headers["Authorization"] == "Bearer token-0"
            else ITEMS * (page == 1)
        )

    server = api(
        answer, auth="oauth2", client_id="me", client_secret="s3cret", scope="read", client_auth=client_auth
    )
    desk.source("db", token_url=f"{server.url}/token")
    assert worker.text(path="x", paging="page") == ALL and len(tokens) == 2
    form = dict(parse_qsl(server.calls[0].body.decode()))
    assert (form["grant_type"], form["scope"]) == ("client_credentials", "read")
    assert (
        form.get("client_secret") == "s3cret"
        or base64.b64decode(server.calls[0].headers["Authorization"][6:]) == b"me:s3cret"
    )


def test_a_proxy_that_refuses_the_login_fails_the_job_at_once(desk, web, worker):
    proxy = web(lambda call: False)
    desk.source("db", type="rest", url="https://127.0.0.1:1", proxy_url=proxy.url, proxy_username="me")
    assert worker.attempt(path="x").trouble is Trouble.REQUEST and len(proxy.calls) == 1


def test_client_certificates(api, desk, worker):
    authority = issue("ours", authority=True)
    server = api(lambda call: ITEMS, tls=True, client_authority=authority)
    assert "isn't trusted" in worker.attempt(path="x").message
    certificate, key = issue("client", authority).save(desk.folder, "api")
    desk.source("db", ca_certificate=server.ca_file, client_certificate=certificate, client_key=key)
    assert worker.text(path="x") == ALL


@pytest.mark.parametrize(
    "keys",
    [
        {"paging": "link"},
        {"paging": "link", "paging__next": "meta.link"},
        {"paging": "cursor", "paging__next": "meta.cursor", "paging__parameter": "offset"},
        {"paging": "offset", "paging__size": 100},
        {"paging": "page", "paging__start": 0},
    ],
)
def test_paging(api, worker, keys):
    def answer(call):
        start = int(call.query.get("offset", 0)) + 2 * int(call.query.get("page", 0))
        more = start + 2 < len(ITEMS)
        link = f"x?offset={start + 2}" if more else None
        body = {
            "items": ITEMS[start : start + 2],
            "meta": {"link": link, "cursor": start + 2 if more else None},
        }
        call.reply(
            200, json.dumps(body), **{"Link": f'<{link}>; rel="next"'} if more and len(keys) == 1 else {}
        )

    api(answer)
    assert worker.text(path="x", rows="items", **keys) == ALL


@pytest.mark.parametrize(
    ("second_page", "fault", "complaint"),
    [
        (lambda call: call.reply(500), Trouble.PASSING, "HTTP 500"),
        (lambda call: call.reply(404), Trouble.REQUEST, "HTTP 404"),
        (lambda call: call.reply(200, "<html>Log in</html>"), Trouble.REQUEST, "login screen"),
        (lambda call: call.reply(302, Location="http://127.0.0.1:1/"), Trouble.REQUEST, "another server"),
        (lambda call: [{"id": 9, "extra": 1}], Trouble.REQUEST, "List the members"),
        (lambda call: ITEMS, Trouble.REQUEST, "same page again"),
    ],
)
def test_a_failed_page_fails_the_attempt(api, worker, second_page, fault, complaint):
    api(lambda call: ITEMS if call.query["page"] == "1" else second_page(call))
    failure = worker.attempt(path="x", paging="page")
    assert failure.trouble is fault and complaint in failure.message


def test_a_mistake_in_the_keys_gives_no_partial_result(api, worker):
    api(lambda call: {"rows": [{"meterId": 1}], "meta": {"next_cursor": "b"}})
    for keys in ({}, {"paging": "link"}, {"paging": "cursor", "paging__next": "meta.nxet"}):
        assert (
            "'meta.next_cursor' points to more rows" in worker.attempt(path="x", rows="rows", **keys).message
        )
    assert worker.text(path="x", rows="rows", paging="none", columns="meterId, note") == "meterId,note\n1,\n"
    assert (
        "Did you mean 'meterId'"
        in worker.attempt(path="x", rows="rows", paging="none", columns="meter_id").message
    )
    api(lambda call: call.reply(400, call.path))
    assert "Hunter3" not in worker.attempt(path="x?api_key=Hunter3").message


def test_a_parameter_stays_in_its_place(api, desk, worker):
    server = api(lambda call: ITEMS)
    keys = {
        "path": "/m/{Meter}/x?q={q}&left={out}",
        "param__meter": "text",
        "param__q": "text",
        "param__out": "optional date",
    }
    worker.text(parameters='meter="@a b?c#%2e"; q="1&x=/../é"', **keys)
    assert server.calls[0].path == "/v1/m/%40a%20b%3Fc%23%252e/x?q=1%26x%3D%2F..%2F%C3%A9"
    for meter in ("..", ".", '""', "../admin", "a\\b", '"..;x"', "//127.0.0.1:1"):
        assert "part of a path" in worker.attempt(parameters=f"meter={meter}; q=1", **keys).message
    assert len(server.calls) == 1
    desk.source("db", url="http://127.0.0.1:1")
    assert worker.attempt(path="x").trouble is Trouble.SOURCE

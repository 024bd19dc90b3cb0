import hashlib
import re

import pytest
import requests
from odata import ODataService

from platform_stub.people.listener import people_application
from tests.stub.commands import run

FOR_EVERYONE = ("/api/data/", "/api/tasks", "/api/runs", "/api/users/{name}/tokens", "GET /api/api-endpoints")


def api_routes(platform):
    for route in people_application(platform, "token").router.routes():
        template = route.resource.canonical
        if template.startswith(("/api", "/odata")) and route.method != "HEAD":
            path = template.format_map(
                {"kind": "user", "status": "online", "action": "pause", "resource": ""}
                | dict.fromkeys(["id", "number", "name", "path", "fingerprint"], "1")
            )
            yield route.method, template, path


def test_every_route_needs_a_token_and_nearly_all_an_admin(world):
    routes = list(api_routes(world.platform))
    assert len(routes) > 30
    with requests.Session() as anonymous:
        anonymous.trust_env = False
        for method, template, path in routes:
            url = world.stub.address.console_url + path
            assert anonymous.request(method, url).status_code == 401, template
            assert anonymous.request(method, url, headers={"Authorization": "Bearer é"}).status_code == 401
            if "output" in template or not any(part in f"{method} {template}" for part in FOR_EVERYONE):
                world.call(method, path, "eve", 403)


def test_tokens_are_issued_by_their_owner_or_an_admin_and_can_be_revoked(world):
    world.call("POST", "/api/users/ann/tokens", "eve", 403)
    world.call("GET", "/api/users", "eve", 403, headers={"Act-As": "admin"})
    token = run(world.stub.data, "token", "--as", "ann", "--label", "sheet").stdout.strip()
    bearer = {"Authorization": f"Bearer {token}"}
    listed = world.call("GET", "/api/users/ann/tokens", headers=bearer)
    assert token not in listed.text
    [entry] = [entry for entry in listed.json() if entry["label"] == "sheet"]
    world.call("DELETE", f"/api/users/ann/tokens/{entry['id']}", headers=bearer)
    world.call("GET", "/api/tasks", status=401, headers=bearer)


def test_users_see_what_they_may_call_but_not_what_is_behind_it(world):
    listed = world.call("GET", "/api/api-endpoints", "bob")
    assert [api["name"] for api in listed.json()] == ["positions", "price"]
    assert "SELECT" not in listed.text


def test_people_create_edit_cancel_and_delete_through_odata(world):
    stub = world.stub
    with requests.Session() as session:
        session.trust_env = False
        session.headers["Authorization"] = f"Bearer {stub.token()}"
        url = f"{stub.address.console_url}/odata/"
        service = ODataService(url, session=session, reflect_entities=True, quiet_progress=True)
        entity = service.entities["ConnectorRequests"]()
        entity.QueryName = "readings"
        service.save(entity)
        created = stub.get(entity.Id)
        entity.Parameters = "day=2025-03-04"
        service.save(entity)
        edited = stub.get(entity.Id)
        assert (edited.parameters, edited.execution_time > created.execution_time) == ("day=2025-03-04", True)
        entity.Status = "Cancelling"
        service.save(entity)
    path = f"/odata/ConnectorRequests({created.id})"
    assert stub.get(created.id).status == "Cancelling"
    world.call("PATCH", path, status=400, json={"Status": "Success"})
    world.call("DELETE", path, status=409)
    world.wire.succeed(created.id, b"n\n1\n")
    [name] = world.call("GET", f"/api/requests/{created.id}").json()["result_files"]
    assert world.call("GET", f"/api/requests/{created.id}/files/{name}").text == "n\n1\n"
    world.call("DELETE", path)
    assert stub.counts() == {}


def test_no_body_breaks_a_handler(world):
    bodies = [
        b"[",
        b"[]",
        b"\xff",
        b'{"name": "\\ud800"}',
        b'{"name": {"a": 1}}',
        b'{"rows": [1], "requests": [1]}',
    ]
    for method, _, path in api_routes(world.platform):
        for body in bodies if method in ("POST", "PATCH") else ():
            headers = {"Authorization": f"Bearer {world.stub.address.token}"}
            reply = world.wire.session.request(
                method, world.stub.address.console_url + path, data=body, headers=headers
            )
            assert re.match("[24]", str(reply.status_code)), (path, body, reply.text)


def test_an_edit_at_the_end_of_the_calendar_is_refused(world):
    last = {"QueryName": "a", "ExecutionDateTime": "9999-12-31T23:59:59.9999Z"}
    world.call("POST", "/odata/ConnectorRequests", json=last)
    world.call("PATCH", "/odata/ConnectorRequests(1)", status=400, json={"QueryName": "b"})
    assert world.stub.get(1).query == "a"


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/api/scenario", {"data": 'users = [{ name = "kim", Password = "long enough" }]'}),
        ("/api/users", {"json": {"name": "kim", "password": "long enough"}}),
    ],
)
def test_polls_are_answered_while_a_password_is_hashed(world, monkeypatch, path, body):
    polls = []

    def scrypt(password, **_options):
        polls.append(world.wire.get(timeout=3).status_code)
        return password

    monkeypatch.setattr(hashlib, "scrypt", scrypt)
    world.call("POST", path, **body)
    assert polls == [200]
    assert world.platform.users.log_in("kim", "long enough").name == "kim"

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.stub.commands import run
from tests.support.web import issue


class Double(BaseHTTPRequestHandler):
    """A JSON API, and the two calls of Bedrock that the stub makes."""

    def do_GET(self):
        self.server.seen.append((self.path, self.headers))
        if "wrong" in str(self.headers):
            self.reply({"message": f"bad key {self.headers['X-Key']}"}, 403)
        elif self.path == "/foundation-models":
            self.reply({"modelSummaries": [{"modelId": "small"}, {"modelId": "large"}]})
        else:
            self.reply({"data": [{"meter": "M 1", "kwh": 1.10}]})

    def do_POST(self):
        self.server.seen.append((self.path, self.headers))
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = [{"text": body["messages"][0]["content"][0]["text"].upper()}]
        self.reply(
            {"output": {"message": {"role": "assistant", "content": answer}}, "stopReason": "end_turn"}
        )

    def reply(self, body, status=200):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def double():
    with ThreadingHTTPServer(("127.0.0.1", 0), Double) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def publish(world, kind, connection, **action):
    world.call("POST", "/api/endpoints", json={"name": "remote", "type": kind, "connection": connection})
    api = {"name": "ask", "kind": "function", "endpoint": "/remote", "parameters": {"text": "text"}}
    world.call("POST", "/api/api-endpoints", json=api | action)


@pytest.mark.parametrize(
    ("login", "header", "value"),
    [
        ({"api_key": "key-7741"}, "Authorization", "Bearer key-7741"),
        ({"api_key": "key-7741", "api_key_header": "X-Key"}, "X-Key", "key-7741"),
        (
            {"username": "u", "password": "p@ss 7741"},
            "Authorization",
            f"Basic {base64.b64encode(b'u:p@ss 7741').decode()}",
        ),
    ],
)
def test_a_rest_endpoint_logs_in_and_gives_rows(world, double, login, header, value):
    address = {"protocol": "http", "host": "127.0.0.1", "port": double.server_port}
    publish(world, "RESTful", address | login, path="/meters/{text}", options={"rows": "data"})
    assert world.data("ask", "admin", text="M 1?") == "meter,kwh\nM 1,1.1\n"
    [(path, headers)] = double.seen
    assert (path, headers[header]) == ("/meters/M%201%3F", value)


def test_a_rest_endpoint_can_log_in_by_certificate(world, web, tmp_path):
    authority = issue("clients", authority=True)
    api = web(lambda call: call.reply(200, '[{"kwh": 1}]'), tls=True, client_authority=authority)
    connection = {"url": api.url, "ca_certificate": str(api.ca_file)}
    publish(world, "RESTful", connection, path="/{text}")
    run(world.stub.data, "endpoint", "test", "/remote", code=1)
    assert api.calls == []

    certificate, key = map(str, issue("stub", authority).save(tmp_path, "stub"))
    publish(
        world, "RESTful", connection | {"client_certificate": certificate, "client_key": key}, path="/{text}"
    )
    run(world.stub.data, "endpoint", "test", "/remote")
    assert world.data("ask", "admin", text="meters") == "kwh\n1\n"


def test_a_secret_is_never_shown_and_outlasts_an_export(world, double, tmp_path):
    connection = {"url": double.url, "api_key": "wrong-7741", "api_key_header": "X-Key"}
    publish(world, "RESTful", connection, path="/{text}")
    data, exported = world.stub.data, tmp_path / "exported.toml"
    exported.write_text(run(data, "export").stdout)
    assert "unchanged  endpoint /remote" in run(data, "apply", exported).stdout

    refusal = run(data, "endpoint", "test", "/remote", code=1).stderr
    assert "403" in refusal
    assert double.seen[-1][1]["X-Key"] == "wrong-7741"
    stored = b"".join(path.read_bytes() for path in data.glob("stub.db*")).decode("latin-1")
    assert (
        "wrong-7741" not in stored + exported.read_text() + refusal + world.call("GET", "/api/endpoints").text
    )


def test_bedrock_lists_models_and_answers_a_prompt(world, double):
    keys = {"access_key_id": "AKIDEXAMPLE", "secret_access_key": "secret-7741"}
    connection = {"url": double.url, "region": "eu-west-2", "model": "small", **keys}
    publish(world, "AmazonBedrock", connection, prompt='Say {text} as {"a": 1}')
    assert run(world.stub.data, "endpoint", "picklist", "/remote").stdout == "large\nsmall\n"
    answer = json.loads(world.data("ask", "admin", **{"text": "{text}", "$format": "json"}))
    assert answer == [{"model": "small", "answer": 'SAY {TEXT} AS {"A": 1}', "stop_reason": "end_turn"}]
    path, headers = double.seen[-1]
    assert path == "/model/small/converse"
    assert "Credential=AKIDEXAMPLE/" in headers["Authorization"]


@pytest.mark.parametrize(
    ("status", "body", "passes"),
    [(404, "{}", True), (429, "{}", False), (200, "<html><title>Sign in</title>", False), (302, "", False)],
)
def test_a_connection_works_only_if_the_api_itself_answers(world, web, status, body, passes):
    api = web(lambda call: call.reply(status, body, Location="/login"))
    world.call(
        "POST", "/api/endpoints", json={"name": "api", "type": "RESTful", "connection": {"url": api.url}}
    )
    assert world.call("POST", "/api/endpoints/api:test").json()["passed"] is passes

"""The config folder, as people really save it."""

import os
import pickle
import re

import pytest

from connector.config.load import load_configuration
from connector.model.errors import ConfigError
from connector.support.secrets import redact

QUERY = "source = db\nparam.site = text\ndefault.site = Zoë – café\ntimeout = 90s\nremote = false\n"
SQL = "-- Müller’s query\nSELECT 'é€\n' AS text, :site AS site\n"
SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "windows-1252": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "no last line end": lambda text: text.rstrip().encode(),
}


def problems(desk):
    try:
        return " | ".join(
            text for found in load_configuration(desk.folder).items.problems.values() for text in found
        )
    except ConfigError as error:
        return " | ".join(error.args)


@pytest.mark.parametrize("form", SAVED_AS)
def test_encodings_and_line_ends_read_alike(desk, form):
    desk.query("q").write_bytes(SAVED_AS[form](QUERY))
    (desk.folder / "queries/q.sql").write_bytes(SAVED_AS[form](SQL))
    assert desk.cli("query", "q") == 'text,site\n"é€\n",Zoë – café\n'


def test_no_break_spaces_are_spaces_outside_strings(desk):
    desk.query("q", "SELECT\xa0:n\xa0AS\xa0n,\xa0'a\xa0b'\xa0text", param__n="\xa0integer\xa0")
    assert desk.cli("query", "q", "n=1") == "n,text\n1,a\xa0b\n"


def test_separators_spaces_comments_and_letter_case(desk):
    (desk.folder / "queries/Meters.PROPERTIES").write_text(
        "#::::\n! note\n  SOURCE : DB  \nParam.Site\tList  OF Text \nTimeOut=1 Minute\ntimeout = 1 Minute\n"
        "Remote: No\nFORMAT = JSONL\nsql = SELECT 1 \\\n   WHERE 'a' IN (:SITE)\n"
    )
    query = load_configuration(desk.folder).items.query("meters")
    assert (query.name, query.timeout, query.remote, query.format.name) == ("Meters", 60, False, "jsonl")
    assert desk.cli("query", "METERS", "site=a") == '{"1":1}\n'


@pytest.mark.parametrize(
    ("file", "line", "complaint"),
    [
        (
            "platform-odata-credentials",
            "pol_interval = 1m",
            "'pol_interval' is not a known key. Did you mean poll_interval?",
        ),
        (
            "platform-odata-credentials",
            "POLL_INTERVAL = 2m",
            "POLL_INTERVAL is set on line 5, and differently on line 7",
        ),
        ("platform-odata-credentials", "state_dir = x", "state_dir belongs in connector.properties"),
        ("platform-odata-credentials", "status_column.Mesage = x", "Did you mean Message?"),
        ("platform-odata-credentials", "upload_path = {handler}", "needs {file}"),
        ("platform-odata-credentials", "proxy_url = http://me:hunter2@proxy", "keys of their own"),
        ("platform-odata-credentials", "proxy_password = hunter2\\user", "line 7 has a bad \\u escape"),
        ("platform-odata-credentials", "proxy_password = hunter2\\d", "line 7 has a lone backslash"),
        ("platform-odata-credentials", "proxy_password =\nhunter2", "line 8 is not key = value"),
        ("platform-odata-credentials", "proxy_username = CORP\\tom", "Write a backslash as"),
        ("platform-odata-credentials", "connector_name = ${env:NOT_SET}", "NOT_SET is not set"),
        ("connector", "shutdown_grace = 30", "shutdown_grace: '30' needs a unit"),
        ("platform-odata-credentials", 'ca_certificate = "ca.pem"', "leave out the quotes"),
        ("platform-odata-credentials", "status.success = queued", "can't be one that is polled for"),
        ("platform-odata-credentials", "ca_certificate = ~/ca.pem", "Write the full path"),
        ("connector", "timezone = BST", "Use a name like UTC or Europe/London"),
        ("queries/echo", "sql = SELECT 'C:\\new'", "Double the"),
        ("connector", "max_concurrent_jobs = 0", "1 or more"),
        ("connector", "#" * 2**20, "larger than the limit of 1 MiB"),
        ("sources/db", "pasword = hunter2", "Did you mean password?"),
        ("queries/echo", "sql = SELECT 2", "the SQL is given twice"),
        ("queries/echo", "default.n = 1,5", "default.n: '1,5' is not"),
        ("queries/echo", "param.x = number", "not a parameter type"),
        ("queries/echo", "incremental.column = id", "also needs incremental.key and incremental.start"),
    ],
    ids=lambda value: value[:30],
)
def test_errors_name_the_file_and_the_fix(desk, file, line, complaint):
    with (desk.folder / f"{file}.properties").open("a") as properties:
        properties.write(line + "\n")
    found = problems(desk)
    assert f"{file}.properties: " in found and complaint in found and "hunter2" not in found


def test_all_problems_of_the_top_files_are_listed_with_exit_78(desk):
    desk.platform(service_url="http://plain.example", poll_interval="50ms", file_handler_url=None)
    desk.settings(log_level="loud")
    lines = desk.cli("run", expect=78).splitlines()
    assert [re.search(r"properties: (\w+)", line)[1] for line in lines] == [
        *("service_url", "poll_interval", "file_handler_url", "log_level")
    ]


def test_a_broken_item_disables_only_what_needs_it(desk):
    desk.source("bad", type="sqll")
    desk.query("uses-bad", "SELECT 1", "bad")
    desk.query(
        "ties",
        "SELECT * FROM t WHERE id > :since",
        **{f"incremental__{k}": 1 for k in ("column", "key", "start")},
    )
    desk.job("formula", query="echo", schedule="61 * * * *", param__n="=1 +")
    desk.query(
        "steps",
        "SELECT * FROM t WHERE id >= :since LIMIT 9",
        **{f"incremental__{k}": 1 for k in ("column", "key", "start")},
    )
    os.mkfifo(desk.folder / "queries/pipe.properties")
    (desk.folder / "connector.properties").write_bytes(b"")
    (desk.folder / "queries/lonely.sql").write_text("SELECT 1")
    (desk.folder / "queries/notepad.properties.txt").write_text("source = db")
    (desk.folder / "queries/.echo.properties.swp").write_bytes(b"\0")
    items = load_configuration(desk.folder).items
    assert list(items.queries) == ["echo"] and len(items.problems) == 8
    for complaint in (
        "source bad is disabled",
        ">= :since",
        "leave out LIMIT",
        "not a regular file",
        "position 5",
        "Bad minute",
        "lonely.properties",
        ".txt at the end",
    ):
        assert complaint in problems(desk)


def test_secrets_are_looked_up_when_used(desk, monkeypatch):
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(desk.folder))
    desk.source("db", password="${file:secret}")
    desk.platform(proxy_url="http://127.0.0.1:1", proxy_password="${credential:secret}")
    config = load_configuration(desk.folder)
    for text in ("first-secret", "sécond ${env:HOME}"):
        (desk.folder / "secret").write_text(f"{text}\r\n")
        assert (
            config.items.source("db").options["password"].reveal()
            == config.platform.proxy.password.reveal()
            == text
        )
        assert redact(f"login {text} refused") == "login *** refused"
    assert b"first-secret" not in pickle.dumps(config)
    assert (
        redact("postgresql://me:p%40ss@db/x?password=abc&a=1") == "postgresql://me:***@db/x?password=***&a=1"
    )


@pytest.mark.parametrize(
    "url", ["sqlite:///data.db", "jdbc:sqlite:data.db", "SQLite:///./data.db", "sqlite:///{}/data.db"]
)
def test_sqlite_paths_start_from_the_config_folder(desk, url):
    desk.source("db", url=url.format(desk.folder))
    assert desk.cli("query", "echo", "n=1") == "n\n1\n"
    assert not desk.state.exists()

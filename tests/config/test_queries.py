"""A query's keys: fixed values, the shape of its files, and keys that can't apply."""

from zoneinfo import ZoneInfo

import pytest

from connector.config.load import load_configuration, load_items
from connector.model.errors import ConfigError, InputError
from connector.model.failures import HostTrouble
from connector.model.formats import CsvDialect, Format
from connector.model.parameters import bind_text
from connector.support.secrets import redact

UTC = ZoneInfo("UTC")


def loaded(desk, name="echo"):
    return load_configuration(desk.folder).items.query(name)


def problem(desk, label="query echo"):
    return " ".join(load_configuration(desk.folder).items.problems[label])


def test_a_fixed_value_cannot_be_set_and_is_not_listed(desk):
    desk.query(
        "echo", "SELECT :n, :salt, :top", fixed__Salt="pepper-42", fixed__top="5", param__TOP="integer"
    )
    parameters = loaded(desk).parameters
    assert bind_text(parameters, "n=1", UTC) == {"n": 1, "TOP": 5, "Salt": "pepper-42"}
    for name in ("salt", "SALT", "slat", "top"):
        with pytest.raises(InputError) as refusal:
            bind_text(parameters, f"n=1; {name}=2", UTC)
        assert str(refusal.value) == f"parameter '{name}' is unknown. The query takes n."
    assert redact("no row for pepper-42") == "no row for ***"


def test_a_job_cannot_set_a_fixed_value(desk):
    desk.query("echo", fixed__n="1")
    desk.job("nightly", query="echo", schedule="every 1h", param__n="2")
    assert "parameter 'n' is unknown" in problem(desk, "job nightly")


def test_a_fixed_value_is_looked_up_for_each_run_and_never_shown(desk):
    secret = desk.folder / "secret"
    secret.write_text("123456789")
    desk.query("echo", fixed__n="${file:secret}")
    parameters = loaded(desk).parameters
    secret.write_text("987654321")
    assert bind_text(parameters, "", UTC) == {"n": 987654321}
    secret.write_text("hunter2" * 20)
    with pytest.raises(HostTrouble, match=r"^a fixed parameter: its value can't be read as integer\.$"):
        bind_text(parameters, "", UTC)


def test_a_query_overrides_the_platforms_defaults_one_by_one(desk):
    desk.platform(csv__delimiter=";", csv__null="NULL", csv__date="ddMMyy", csv__decimal=",")
    desk.platform(max_file_size="1MB", max_file_rows=10)
    desk.query("echo", csv__delimiter="Tab", csv__null="", csv__date="none", max_file_size="None")
    assert loaded(desk).format == Format(dialect=CsvDialect(delimiter="\t", decimal=","), max_file_rows=10)


@pytest.mark.parametrize(("written", "delimiter"), [("\\t", "\t"), ("space", " "), ("|", "|"), (":", ":")])
def test_ways_to_write_a_delimiter(desk, written, delimiter):
    desk.query("echo", csv__delimiter=written)
    assert loaded(desk).format.dialect.delimiter == delimiter


def test_a_reload_keeps_the_defaults_that_the_agent_started_with(desk):
    desk.platform(max_file_rows=10)
    config = load_configuration(desk.folder)
    desk.platform(max_file_rows=20)
    items = load_items(desk.folder, UTC, config.items, config.platform.file_format)
    assert items.query("echo").format.max_file_rows == 10


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"fixed__n": "hunter2"}, "fixed.n: its value can't be read as integer"),
        ({"fixed__n": "1", "default__N": "2"}, "are both set"),
        ({"fixed__n": "1", "file_name": "{N}"}, "may be a secret"),
        ({"param__p": "text", "default__p": "${env:PATH}", "file_name": "{p}"}, "may be a secret"),
        ({"file_name": "{day}"}, "{day} is not a declared parameter"),
        ({"file_name": "{n:yyyy}"}, "n is not a date"),
        ({"file_name": "a/{n}"}, "is not letters, digits"),
        ({"extension": "../x"}, "is not an ending"),
        ({"format": "jsonl", "csv__delimiter": ";"}, "csv.delimiter: it doesn't apply to format = jsonl"),
        ({"format": "text", "csv__header": "no"}, "csv.header: it doesn't apply to format = text"),
        ({"format": "raw"}, "this type of source has none"),
        ({"max_file_size": "100"}, "with a unit"),
        ({"max_file_size": "0MB"}, "For no limit, write none"),
        ({"max_file_rows": "0"}, "1 or more"),
        ({"csv__delimiter": "\t"}, "or the word tab"),
        ({"csv__delimiter": '";"'}, "leave out the quotes"),
        ({"csv__decimal": "comma"}, "a point or a comma"),
        ({"csv__boolean": "yes"}, "like true/false"),
        ({"csv__date": "dd/mm/yyyy"}, "Write MM for the month"),
        ({"csv__timestamp": "yyyy-MM-dd HH:MM"}, "Write mm for the minute"),
        ({"csv__timestamp": "YYYY-MM-DD HH:mm:SS"}, "Write ss for the second"),
        ({"csv__date": "%Y"}, "not part of a date pattern"),
        ({"csv__null": "a,b"}, "can't hold the delimiter"),
        ({"csv__encoding": "ansi"}, "is not an encoding"),
        ({"csv__encoding": "base64"}, "is not an encoding"),
        ({"csv__encoding": "ascii", "csv__null": "∅"}, "csv.null: csv.encoding is us-ascii, which lacks"),
    ],
)
def test_bad_keys_say_what_to_do(desk, keys, complaint):
    desk.query("echo", **keys)
    found = problem(desk)
    assert complaint in found and "hunter2" not in found


@pytest.mark.parametrize(
    ("key", "value"),
    [("format", "csv"), ("extension", "x"), ("csv.delimiter", ";"), ("max_file_rows", "1")],
)
def test_a_folders_query_takes_no_format(desk, key, value):
    desk.platform(max_file_size="1MB", csv__delimiter=";")
    desk.source("drop", type="files", folder=".")
    desk.query("files", source="drop", pattern="*.csv")
    assert loaded(desk, "files").format == Format(max_file_size=1_000_000)
    desk.query("files", source="drop", **{key: value})
    assert f"{key}: a folder's files are sent byte for byte" in problem(desk, "query files")


def test_a_jobs_looked_up_value_never_gets_into_a_name(desk):
    (desk.folder / "secret").write_text("123456789")
    desk.job("nightly", query="echo", schedule="every 1h", param__n="${file:secret}")
    before = load_items(desk.folder, UTC)
    desk.query("echo", file_name="{n}")
    after = load_items(desk.folder, UTC, before)
    assert before.schedules and not after.schedules
    assert "param.n is looked up" in after.problems["job nightly"][0]


def test_the_platforms_own_words_must_fit_its_encoding(desk):
    desk.platform(csv__encoding="ascii", status__success="Réussi")
    with pytest.raises(ConfigError, match=r"status\.success: csv\.encoding is us-ascii, which lacks 'é'"):
        load_configuration(desk.folder)


@pytest.mark.parametrize(("key", "value"), [("rows", "data"), ("columns", "id"), ("paging", "link")])
def test_a_raw_reply_takes_no_key_for_reading_rows(desk, key, value):
    desk.source("api", type="rest", url="https://127.0.0.1:1")
    desk.query("whole", source="api", path="/", format="raw", paging="none")
    desk.query("read", source="api", path="/", format="raw", **{key: value})
    ((problem,),) = load_configuration(desk.folder).items.problems.values()
    assert f"read.properties: {key}: format = raw sends one reply" in problem

import tomllib
from contextlib import closing

import pytest

from platform_stub.testing import Stub
from tests.stub.commands import run
from tests.stub.world import SCENARIO

MORE = """
[[tasks]]
name = "second"
schedule = "after first"
api_endpoint = "load"
iterations = [{ item = "Kö\\"ln\\n", price = 0.10000000000000000001 }]

[[tasks]]
name = "first"
schedule = 2030-01-01T09:30:00
timezone = "Asia/Tokyo"
paused = true
endpoint = "/local"
statement = "SELECT 1 WHERE :day IN (:days) AND :on"
parameters = { day = "date", days = "list of date", on = "boolean" }
iterations = [{ day = 2025-03-04, days = ["=Today()", 2025-03-05], on = false }]
"""


def apply(data, text, tmp_path, code=0, encoding="utf-8"):
    file = tmp_path / "scenario.toml"
    file.write_text(text, encoding, newline="")
    return run(data, "apply", file, code=code)


def test_applying_twice_changes_nothing_and_an_export_makes_a_twin(stub, tmp_path):
    first = apply(stub.data, SCENARIO + MORE, tmp_path).stdout
    assert {line.split()[0] for line in first.splitlines()} == {"created"}
    exported = run(stub.data, "export").stdout
    for text in (SCENARIO + MORE, exported):
        again = apply(stub.data, text, tmp_path).stdout
        assert {line.split()[0] for line in again.splitlines()} == {"unchanged"}
    apply(tmp_path / "twin", exported, tmp_path)
    assert run(tmp_path / "twin", "export").stdout == exported
    assert tomllib.loads(exported)["tasks"][2]["iterations"][0]["price"] == "0.10000000000000000001"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_alike(stub, tmp_path, encoding):
    text = (SCENARIO + MORE).replace("name =", "Name =").replace('"snapshot"', '"Snapshot"')
    apply(stub.data, text.replace("\n", "\r\n"), tmp_path, encoding=encoding)
    with closing(Stub(tmp_path / "clean")) as clean:
        clean.apply(SCENARIO + MORE)
    assert run(stub.data, "export").stdout == run(clean.data, "export").stdout


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('login = "ann"', 'logon = "ann"', "[[tasks]] nightly: logon: unknown key. Did you mean login?"),
        ('"Hydro", day', '"Hydro", dya', "[[tasks]] nightly: iterations.2: parameter 'dya' is unknown"),
        (
            'access = ["ann"]',
            'access = ["anne"]',
            "[[api_endpoints]] load: access: there is no user or group",
        ),
        ('access = ["ann"]', 'access = "ann"', "load: access: expected a list"),
        (":item AND", ":itme AND", "price: statement: "),
        ('kind = "snapshot"', 'kind = "import"', "positions: endpoint: an import needs"),
        ('query = "positions"', 'statement = "SELECT 1"', "runs a query, not a statement"),
        ('name = "load"', 'name = "PRICE"', "an earlier item"),
        ('name = "risk"', 'name = "eve"', "one of the users has this name"),
        ("[[tasks]]", "[[task]]", "Did you mean tasks?"),
        ("[[tasks]]", "[tasks]", "tasks: expected a list"),
        ("[[tasks]]", "[[tasks]", "at line"),
    ],
)
def test_a_bad_file_changes_nothing_and_names_the_item_and_key(stub, tmp_path, old, new, said):
    before = run(stub.data, "export").stdout
    assert said in apply(stub.data, SCENARIO.replace(old, new), tmp_path, code=1).stderr
    assert run(stub.data, "export").stdout == before


def test_a_password_is_hashed_and_not_exported(stub, tmp_path):
    text = 'users = [{ name = "ann", password = "correct horse" }]'
    assert [apply(stub.data, text, tmp_path).stdout.split()[0] for _ in range(2)] == ["created", "unchanged"]
    assert "horse" not in run(stub.data, "export").stdout + stub.platform.users.get("ann").password_hash
    assert stub.platform.users.log_in("Ann", "correct horse").name == "ann"


def test_an_export_with_long_iterations_applies_again(world):
    rows = [{"text": "[tasks]" * 30}, {"text": "short"}]
    world.task("long", endpoint="/local", statement="SELECT :text", iterations=rows)
    world.stub.apply(run(world.stub.data, "export").stdout)
    assert world.platform.tasks.get("long").iterations == rows

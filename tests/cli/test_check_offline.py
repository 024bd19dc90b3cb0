"""`connector check --offline` in a config repository, which holds no certificate, secret or data."""

import pytest


@pytest.fixture(autouse=True)
def repository(desk):
    (desk.folder / "data.db").unlink()
    desk.settings(state_dir="/proc/no-such-folder/connector")
    desk.platform(client_key_password="${credential:key}", ca_certificate="ca.pem")
    desk.source("pg", type="sql", url="postgresql://127.0.0.1:1/plant", password="${file:secrets/plant}")
    desk.source("hidden", type="sql", url="${env:UNSET_URL}")
    desk.source("api", type="rest", url="https://127.0.0.1:1", auth="bearer", token="${env:UNSET_TOKEN}")
    desk.query("needs-hidden", "SELECT 1", "hidden")
    desk.job("needs-hidden", query="needs-hidden", schedule="every 1h")
    desk.job("keyed", query="echo", schedule="every 1h", param__n="${env:UNSET_N}")


def test_it_passes_with_a_warning_for_each_thing_that_is_not_there(run):
    printed = run("check", "--offline")
    for step in ("certificate", "state folder", "source pg", "source api", "source hidden", "job keyed"):
        assert f"note  {step}:" in printed
    assert "No problems found. Warnings" in printed


def test_the_two_top_files_may_look_values_up_too(desk, run):
    desk.platform(service_url="${env:UNSET_PLATFORM}")
    desk.settings(state_dir="${env:UNSET_STATE}")
    assert run("check", "--offline").count("note  files:") == 2
    assert "UNSET_PLATFORM is not set" in run("check", fails=True)


@pytest.mark.parametrize("file", ["platform-odata-credentials", "sources/hidden", "jobs/keyed"])
def test_a_typo_beside_a_missing_value_still_fails(desk, run, file):
    desk.platform(service_url="${env:UNSET_PLATFORM}")
    desk.write(file, colour="red")
    assert "'colour' is not a known key" in run("check", "--offline", fails=True)


def test_a_certificate_that_is_there_must_be_right(desk, run):
    desk.platform(client_key_password=None, ca_certificate=None, client_key=None)
    (desk.folder / "client.pem").write_text("not a certificate")
    assert "FAIL  certificate" in run("check", "--offline", fails=True)

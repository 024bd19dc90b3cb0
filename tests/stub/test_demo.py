import os
import re
import subprocess
import sys

import pytest
import requests

DEMO = [sys.executable, "-m", "platform_stub", "demo", "--data", "a demo"]


def test_the_demo_shows_everything_and_can_run_again(tmp_path):
    first = subprocess.run([*DEMO, "--exit"], cwd=tmp_path, capture_output=True, text=True)
    assert (first.returncode, first.stderr) == (0, "")
    assert re.findall(r"(\d) .* due .*Z  (\w+)", first.stdout) == [
        *[("2", "Success"), ("3", "Success"), ("1", "Success")],
        *[("4", "Accepted"), ("5", "Rejected")],
    ]
    assert "Available" in first.stdout
    assert "12 rows from 3 iterations" in first.stdout

    with subprocess.Popen(DEMO, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as second:
        try:
            printed = ""
            while "login?token" not in printed:
                printed += (line := second.stdout.readline())
                assert line, printed
            with requests.Session() as browser:
                browser.trust_env = False
                assert "daily-usage" in browser.get(printed.split()[-1]).text
        finally:
            second.terminate()
        assert second.wait() == 0
    with pytest.raises(ProcessLookupError):
        os.kill(int(re.search(r"agent is process (\d+)", printed)[1]), 0)

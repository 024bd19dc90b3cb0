"""The `connector` command itself."""

import pytest


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("stauts", "Did you mean status?"),
        ("--config site status", "Put --config after the command"),
        ("--config=site status", "Put --config after the command"),
    ],
)
def test_a_slip_before_the_options_gets_advice(run, words, advice):
    assert advice in run(*words.split(), fails=True)

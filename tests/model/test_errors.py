"""Errors that are meant for people."""

from connector.model.errors import suggestion


def test_only_a_name_that_is_near_is_suggested():
    assert suggestion("user", ["url", "username"]) == " Did you mean username?"
    assert suggestion("path", ["wait", "folder"]) == ""

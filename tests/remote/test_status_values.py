"""Status fields that are text, an enum or an integer."""

import pytest

from connector.config.load import load_platform
from connector.model.errors import ConfigError
from connector.model.requests import Status


def platform(desk, queued, cancelling, accepted, **others):
    desk.platform(status__queued=queued, status__cancelling=cancelling, status__accepted=accepted, **others)
    return load_platform(desk.folder)


@pytest.mark.parametrize(
    ("written", "plain", "literals", "numbers"),
    [
        (["New", "Won't run", "Ok"], ["New", "Won't run", "Ok"], ["'New'", "'Won''t run'", "'Ok'"], []),
        (["A.B.State'New'", "", "A.B.State'Ok'"], ["New", "Ok"], ["A.B.State'New'", "A.B.State'Ok'"], []),
        (["integer 0", "-1", "Integer 02"], ["0", "-1", "2"], ["0", "-1", "2"], []),
        (["1", None, "2"], ["1", "Cancelling", "2"], ["'1'", "'Cancelling'", "'2'"], ["1", "2"]),
        (["01", "", "02"], ["01", "02"], ["'01'", "'02'"], []),
    ],
)
def test_a_status_has_a_plain_value_and_a_literal(desk, written, plain, literals, numbers):
    settings = platform(desk, *written)
    assert list(settings.listings.values()) == plain
    assert list(settings.listing_literals.values()) == literals
    assert list(settings.listing_numbers.values()) == numbers
    assert settings.statuses[Status.ACCEPTED] == plain[-1]


@pytest.mark.parametrize(
    ("written", "others", "complaint"),
    [
        (["integer 1", None, "2"], {}, "status.cancelling: .* a number too, or leave it empty"),
        (["integer 1", "", "1"], {}, "must differ"),
        (["NS.S'New'", "", "Ok"], {"status__success": "new"}, "can't be one that is polled for"),
    ],
)
def test_values_that_do_not_fit_together_are_refused(desk, written, others, complaint):
    with pytest.raises(ConfigError, match=complaint):
        platform(desk, *written, **others)

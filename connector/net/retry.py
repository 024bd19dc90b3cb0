"""The retry rule."""

from collections.abc import Callable
from typing import TypeVar

from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception,
    stop_after_attempt,
    wait_exponential,
    wait_random,
)

from connector.net.failures import HttpFailure, Reached

T = TypeVar("T")

_LONGEST_WAIT_IN_A_CALL = 2.0


def backoff(failures: int, first: float, cap: float, jitter: bool = True) -> float:
    """The wait after so many failures in a row. It doubles from `first` up to `cap`.

    Jitter takes off up to half, so that agents which failed together don't return together.
    """
    state = RetryCallState(Retrying(), fn=None, args=(), kwargs={})
    state.attempt_number = failures
    longest = wait_exponential(multiplier=first, max=cap)(state)
    return wait_random(longest / 2, longest)(state) if jitter else longest


def is_passing(failure: HttpFailure) -> bool:
    """Whether the same request may well succeed later, with nobody changing anything."""
    if failure.reached is Reached.REPLY or failure.status:
        # A 200 that failed is a gateway's own page in place of the answer.
        return failure.status in (200, 408, 425, 429) or (failure.status or 0) >= 500
    return failure.reached is not Reached.TLS


def _worth_repeating_now(error: BaseException) -> bool:
    # A time-out has used up its wait, and a long Retry-After is the caller's to keep.
    return (
        isinstance(error, HttpFailure)
        and error.reached in (Reached.DROPPED, Reached.REPLY)
        and is_passing(error)
        and error.retry_after <= _LONGEST_WAIT_IN_A_CALL
    )


def _wait(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return max(getattr(error, "retry_after", 0.0), backoff(state.attempt_number, 0.05, 1))


def with_quick_retries(call: Callable[[], T]) -> T:
    """For one page among many, where giving up would waste the pages before it."""
    retrying = Retrying(
        retry=retry_if_exception(_worth_repeating_now), stop=stop_after_attempt(4), wait=_wait, reraise=True
    )
    return retrying(call)

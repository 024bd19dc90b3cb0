"""What to do about a listed row, given what we know of its Id."""

from dataclasses import dataclass
from enum import Enum, auto

from connector.model.jobs import Listing, Request

RESEND_AFTER = 15 * 60.0


class Action(Enum):
    ADMIT = auto()
    CANCEL = auto()
    RESEND = auto()


@dataclass(frozen=True, slots=True)
class Revision:
    """The newest revision of an Id. `reported_at` is None until its last status is delivered."""

    fingerprint: bytes
    state: str
    reported_at: float | None
    resends: int


def decide(request: Request, known: Revision | None, now: float) -> Action | None:
    if known is None or known.fingerprint != request.fingerprint:
        return Action.ADMIT
    if request.listing is Listing.CANCELLING and known.state in ("waiting", "running"):
        return Action.CANCEL
    unanswered = request.listing is Listing.QUEUED or known.state == "done"
    if (
        unanswered
        and known.reported_at is not None
        and now >= known.reported_at + RESEND_AFTER * 2**known.resends
    ):
        return Action.RESEND
    return None

"""How far an increment or a folder has got."""

from collections.abc import Mapping
from dataclasses import dataclass

from connector.model.content import Content


@dataclass(frozen=True, slots=True)
class Receipt:
    """What one file of several adds to the set of what its query has sent.

    With `rows`, the content is a log that the parts of one result share, and those are this part's rows in
    it. With none, it is the file's own entries for the set.
    """

    content: Content
    rows: range | None = None


@dataclass(frozen=True, slots=True)
class Mark:
    """The journal keeps it and hands it to the next attempt. Only the worker reads what is in it."""

    value: str | None = None  # the highest value sent, as `connector mark show` prints it
    since: str | None = None  # where the next attempt starts to look
    sent: str | None = None  # the spool key of the set of what must not be sent again
    # Of files that the platform took from jobs whose own marks never came into effect, oldest first.
    receipts: tuple[Receipt, ...] = ()

    @property
    def has_row_logs(self) -> bool:
        return any(receipt.rows is not None for receipt in self.receipts)


NO_MARK = Mark()


@dataclass(frozen=True, slots=True)
class MarkOwner:
    """What a mark belongs to. Under another `origin`, it could hide rows that were never sent."""

    query: str
    parameters: str
    origin: Mapping[str, str]

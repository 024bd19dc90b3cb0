"""Errors that a reply reports in its body, although its status says that all went well."""

from collections.abc import Collection, Sequence
from typing import Any

from connector.model import exact_json
from connector.model.errors import quoted
from connector.sources.base import SourceError
from connector.sources.rest.envelope import Member, is_text, vocabulary, whole_number, words_of

_ERROR = vocabulary("error errors err fault faults exception exceptions failure failures failed")
_DETAIL = vocabulary(
    "has is had with occurred code codes no number num id type message messages msg text description "
    "detail details info reason list count status title odata api response query partial"
)
_SUCCESS = vocabulary("success successful succeeded ok")
_STATUS = vocabulary("status state result outcome stat code")
_BAD_STATUS = _ERROR | vocabulary(
    "fail fatal ko nok aborted timeout timed partial incomplete truncated denied unauthorized forbidden "
    "invalid throttled exceeded over"
)
_ABOUT_A_QUERY = vocabulary(
    "success content result results data completed with internal server request query limit rate quota out"
)
_UNFINISHED_STATUS = vocabulary("pending queued running processing progress")
_ALL_IS_WELL = vocabulary("no none null false ok success successful successfully noerror")


def refuse_reported_errors(members: Sequence[Member], has_rows: bool) -> None:
    for member in members:
        if _reports_error(member, has_rows):
            raise _failure(member.path, member.value)


def refuse_error_as_row(rows: Sequence[Any], ignored: Collection[str]) -> None:
    """A server that fails while it writes a list may close the list with an error object."""
    last = rows[-1] if rows else None
    if not isinstance(last, dict):
        return
    is_like_the_others = len(rows) > 1 and isinstance(rows[0], dict) and last.keys() <= rows[0].keys()
    words = frozenset().union(*map(words_of, last))
    # A row of data has an id, or something else that an error has no use for.
    if is_like_the_others or not words <= (_ERROR | _SUCCESS | _DETAIL | {"data"}) - {"id"}:
        return
    for name, value in last.items():
        member = Member(name, words_of(name), value, last, is_about_reply=True)
        if name.lower() not in ignored and (_names_error(member) or _denies_success(member)):
            raise _failure(name, value)


def _failure(path: str, value: Any) -> SourceError:
    return SourceError(
        f"the reply reports an error: {quoted(path)} is {quoted(exact_json.dumps(value), 300)}. "
        f"If that member is no error, add {path} to the query's ignore key."
    )


def _reports_error(member: Member, has_rows: bool) -> bool:
    if _names_error(member):
        return True
    if not member.is_about_reply:
        return False
    return _denies_success(member) or _has_bad_status(member, has_rows) or _lists_error_message(member)


def _names_error(member: Member) -> bool:
    if not member.words & _ERROR or not member.words <= _ERROR | _DETAIL:
        return False
    # Deeper down, a number of errors is a statistic about the data, unless it counts parts of the search.
    is_statistic = not member.is_about_reply and "shards" not in words_of(member.path)
    if member.number is not None and is_statistic and "code" not in member.words:
        return False
    if "code" in member.words and member.number == 200:
        return False
    if member.words & {"message", "msg", "text", "description"} and _has_code_for_success(member.siblings):
        return False
    return _says_something(member.value)


def _says_something(value: Any) -> bool:
    """Many APIs always send their error member, with a value that means none."""
    if isinstance(value, list):
        return any(map(_says_something, value))
    if isinstance(value, dict):
        return not _has_code_for_success(value) and any(map(_says_something, value.values()))
    if not isinstance(value, str):
        return bool(value)
    words = words_of(value)
    if words & _ALL_IS_WELL and words <= _ALL_IS_WELL | _ERROR:
        return False
    return value.strip(" 0") != ""


def _has_code_for_success(parent: Any) -> bool:
    """Like errcode 0, beside which errmsg is only a greeting."""
    codes = [value for name, value in parent.items() if "code" in words_of(name)]
    messages = " ".join(value for value in parent.values() if is_text(value))
    is_greeting = bool(words_of(messages) & (_ALL_IS_WELL | {"completed", "done"}) - {"no"})
    return is_greeting and any(whole_number(code) in (0, 200) for code in codes)


def _denies_success(member: Member) -> bool:
    if member.words & _SUCCESS and member.words <= _SUCCESS | {"is", "was"}:
        return member.truth is False or (member.number == 0 and not member.is_beside(_ERROR))
    return member.words in ({"timed", "out"}, {"timeout"}, {"aborted"}) and member.truth is True


def _has_bad_status(member: Member, has_rows: bool) -> bool:
    if not member.words & _STATUS or not member.words <= _STATUS | {"http", "response", "query"}:
        return False
    if member.number is not None:
        # A plain `code` may be a station's or a product's.
        is_status = "status" in member.words or not has_rows or member.is_beside(words_of("message msg"))
        return is_status and 400 <= member.number <= 599
    if member.value is False:
        return member.words == {"status"}
    said = words_of(member.value) if is_text(member.value) else frozenset()
    if has_rows:  # "pending" or "payment failed" is then the state of an order, and not of our query
        return bool(said & _BAD_STATUS) and said <= _BAD_STATUS | _ABOUT_A_QUERY
    return bool(said & (_BAD_STATUS | _UNFINISHED_STATUS)) and "no" not in said


def _lists_error_message(member: Member) -> bool:
    """Like "messages": [{"severity": "error", …}]."""
    if member.words != {"messages"} or not isinstance(member.value, list):
        return False
    return any(
        str(message.get(name)).lower() in ("error", "fatal")
        for message in member.value
        if isinstance(message, dict)
        for name in ("severity", "level", "type")
    )

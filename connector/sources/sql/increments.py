"""Reads an incremental query's SQL: whether it gives every row from `:since` on, and from which table."""

from dataclasses import dataclass

from connector.model.errors import InputError
from connector.sources.sql.statement import Script, Statement

_CONDITION_STARTS = {"WHERE", "AND", "OR", "ON", "HAVING", "NOT", "QUALIFY"}
_CLAUSE_STARTS = {"SELECT", "FROM", "WHERE", "GROUP BY", "HAVING", "ORDER BY", "WITH"}
_CONDITION_ENDS = _CLAUSE_STARTS | {
    "", ")", ";", ",", "AND", "OR", "UNION", "INTERSECT", "EXCEPT", "WINDOW", "OPTION", "FOR", "LOCK",
    "JOIN", "INNER", "LEFT", "RIGHT", "FULL", "CROSS", "OUTER", "NATURAL", "END", "INSERT", "DROP",
}  # fmt: skip
# None of these makes a time or a number later than it was.
_CONVERSIONS = {
    "CAST",
    "CONVERT",
    "DATE",
    "DATETIME",
    "TIMESTAMP",
    "JULIANDAY",
    "UNIXEPOCH",
    "TRUNC",
    "FLOOR",
}
_TYPE_WORDS = {"WITH", "WITHOUT", "TIME", "ZONE", "PRECISION"}
_TEXT_TYPES = {"CHAR", "NCHAR", "NVARCHAR", "TEXT", "VARCHAR", "VARCHAR2", "TIME"}
_UNITS = {"SECOND", "MINUTE", "HOUR", "DAY", "WEEK", "MONTH", "YEAR"}
_BEFORE_ROWS = {"", "(", ";", "FROM", "JOIN", "AS", "MATERIALIZED", "IN", "ANY", "UNION", "ALL", "EXCEPT"}


@dataclass(frozen=True)
class _Span:
    """Some words of a statement, both ends included."""

    first: int
    last: int


def require_every_row(script: Script, column: str) -> None:
    for statement in script.statements:
        _refuse_limits(statement)
    uses = [(statement, index) for statement in script.statements for index in _since_positions(statement)]
    if not uses:
        raise InputError(f"sql: an incremental query needs the condition {column} >= :since.")
    for statement, index in uses:
        _require_safe_comparison(script, statement, index, column)


def main_table(script: Script) -> str:
    """The first table after FROM in the query that compares with `:since`, in lower case."""
    statement = next((each for each in script.statements if _since_positions(each)), script.statements[-1])
    defined = {word.text for index, word in enumerate(statement.words) if _names_subquery(statement, index)}
    tables = {}
    for index, word in enumerate(statement.words):
        opening = statement.opening_bracket(index)
        in_function = opening >= 0 and statement.at(opening + 1).keyword not in ("SELECT", "WITH")
        if word.keyword == "FROM" and not in_function and statement.at(index - 1).keyword != "DISTINCT":
            name = _table_at(statement, index + 1)
            if name and name not in defined:
                tables[index] = name
    for since in _since_positions(statement):
        for index in sorted(tables, reverse=True):
            if index < since <= statement.closing_bracket(statement.opening_bracket(index)):
                return tables[index].lower()
    outermost_first = sorted(tables, key=lambda index: statement.at(index).depth)
    return tables[outermost_first[0]].lower() if tables else ""


def _names_subquery(statement: Statement, index: int) -> bool:
    follows = statement.at(index - 1).keyword in ("WITH", "RECURSIVE", ",")
    if statement.at(index + 1).keyword == "(":  # its list of columns
        index = statement.closing_bracket(index + 1)
    opens = statement.at(index + 2).keyword in ("(", "MATERIALIZED", "NOT")
    return follows and statement.at(index + 1).keyword == "AS" and opens


def _table_at(statement: Statement, index: int) -> str:
    if statement.at(index).keyword in ("ONLY", "#", "@"):
        index += 1
    parts = []
    while statement.at(index).is_name:
        parts.append(statement.at(index).text)
        if statement.at(index + 1).keyword != ".":
            break
        index += 2
    return ".".join(parts)


def _since_positions(statement: Statement) -> list[int]:
    return [
        index
        for index, word in enumerate(statement.words)
        if word.slot and word.slot.name == "since" and word.slot.use == "value"
    ]


def _refuse_limits(statement: Statement) -> None:
    for index, word in enumerate(statement.words):
        if _is_limit(statement, index) and not _is_in_look_up(statement, index):
            raise InputError(
                f"sql: leave out {word.keyword}. Rows sent before would fill it, and later ones never go."
            )


def _is_limit(statement: Statement, index: int) -> bool:
    """A column may have one of these names, but then no count follows it."""
    keyword, following = statement.at(index).keyword, statement.at(index + 1)
    if keyword in ("LIMIT", "TOP", "OFFSET", "ROWCOUNT", "SAMPLE"):
        return following.kind in ("number", "slot") or following.keyword in ("(", "@", "ROWS")
    if keyword == "FETCH":
        return following.keyword in ("FIRST", "NEXT")
    return keyword in ("ROWNUM", "TABLESAMPLE", "SQL_SELECT_LIMIT")


def _is_in_look_up(statement: Statement, index: int) -> bool:
    """Whether this word is in a subquery that finds something for each row, and doesn't supply the rows."""
    opening = statement.opening_bracket(index)
    if opening < 0:
        return False
    if any(opening < since < statement.closing_bracket(opening) for since in _since_positions(statement)):
        return False
    before = statement.at(opening - 1).keyword
    supplies_rows = before in _BEFORE_ROWS or (before == "," and _clause_of(statement, opening) == "FROM")
    return not supplies_rows or _is_in_look_up(statement, opening)


def _clause_of(statement: Statement, index: int) -> str:
    depth = statement.at(index).depth
    for word in reversed(statement.words[statement.opening_bracket(index) + 1 : index]):
        if word.depth == depth and word.keyword in _CLAUSE_STARTS:
            return word.keyword
    return ""


def _require_safe_comparison(script: Script, statement: Statement, index: int, column: str) -> None:
    bound = _Span(index, index)
    while wider := _widened(statement, bound):
        bound = wider
    other = _other_side(statement, bound)
    if other is None or _is_negated(statement, min(bound.first, other.first)):
        raise InputError(
            f"sql: use :since only in the form {column} >= :since. "
            "With > a row that ties would be lost, and other forms can lose rows too."
        )
    if not _is_the_column(script, statement, other, bound, column.upper()):
        raise InputError(
            f"sql: compare incremental.column itself, as in {column} >= :since, or rows could be lost. "
            f"To follow an expression, select it AS {column}."
        )


def _widened(statement: Statement, span: _Span) -> _Span | None:
    """The span with one more thing around it that can't make it later: brackets, a cast, a subtraction."""
    before, after = statement.at(span.first - 1).keyword, statement.at(span.last + 1).keyword
    if after == "::" and statement.at(span.last + 2).keyword not in _TEXT_TYPES:
        last = span.last + 2
        while statement.at(last + 1).keyword in _TYPE_WORDS or statement.at(last + 1).keyword == "(":
            is_size = statement.at(last + 1).keyword == "("
            last = statement.closing_bracket(last + 1) if is_size else last + 1
        return _Span(span.first, last)
    if after == "-":
        last = span.last + (3 if statement.at(span.last + 2).keyword == "INTERVAL" else 2)
        amount = statement.at(last)
        if amount.kind not in ("number", "string") or "-" in amount.text or "AGO" in amount.text:
            return None
        return _Span(span.first, last + 1 if statement.at(last + 1).keyword in _UNITS else last)
    opening = statement.opening_bracket(span.first)
    closing = statement.closing_bracket(opening)
    function = statement.at(opening - 1)
    is_alone = before == "(" and after == ")"
    if is_alone and (not function.is_name or function.keyword in _CONDITION_STARTS | {"BETWEEN"}):
        return _Span(opening, closing)
    inside = statement.words[opening + 1 : closing]
    if function.keyword in ("CAST", "CONVERT") and before in ("(", ",") and after in ("AS", ",", ")"):
        target = statement.at(opening + 1 if before == "," else span.last + 2)
        return None if target.keyword in _TEXT_TYPES else _Span(opening - 1, closing)
    if function.keyword == "DATEADD":
        goes_back = [word.kind for word in inside[2:4]] == ["symbol", "number"] and inside[2].text == "-"
        return _Span(opening - 1, closing) if goes_back and before == "," and after == ")" else None
    return _Span(opening - 1, closing) if is_alone and function.keyword in _CONVERSIONS else None


def _other_side(statement: Statement, bound: _Span) -> _Span | None:
    """What must be at least `bound`, if the condition says that and nothing else."""
    before, after = statement.at(bound.first - 1).keyword, statement.at(bound.last + 1).keyword
    depth = statement.at(bound.first).depth

    def continues(index: int, stops: set[str]) -> bool:
        word = statement.at(index)
        is_stop = word.depth == depth and word.kind in ("bare", "symbol") and word.keyword in stops
        return 0 <= index < len(statement.words) and word.depth >= depth and not is_stop

    if before in (">=", "BETWEEN") and not continues(bound.last + 1, _CONDITION_ENDS):
        first = bound.first - 1
        while continues(first - 1, _CONDITION_STARTS):
            first -= 1
        return _Span(first, bound.first - 2) if first < bound.first - 1 else None
    if after == "<=" and before in _CONDITION_STARTS | {"("}:
        last = bound.last + 1
        while continues(last + 1, _CONDITION_ENDS):
            last += 1
        return _Span(bound.last + 2, last)
    return None


def _is_negated(statement: Statement, index: int) -> bool:
    while index >= 0:
        before = [statement.at(index - distance).keyword for distance in (2, 1)]
        if before[1] in ("NOT", "EXCEPT") or before in (["NOT", "EXISTS"], ["NOT", "IN"]):
            return True
        index = statement.opening_bracket(index)
    return False


def _is_the_column(script: Script, statement: Statement, other: _Span, bound: _Span, column: str) -> bool:
    words = statement.words[other.first : other.last + 1]
    while len(words) > 2 and words[0].keyword == "(" and words[-1].keyword == ")":
        words = words[1:-1]
    if words and words[0].keyword in _CONVERSIONS and words[0].keyword == statement.at(bound.first).keyword:
        words = words[2:-1] or words  # date(at) >= date(:since)
    is_plain = bool(words) and all(word.is_name for word in words[::2])
    is_plain = is_plain and all(word.keyword == "." for word in words[1::2])
    if is_plain and words[-1].text == column:
        return True
    for definer in script.statements:
        for index in _alias_positions(definer, column):
            if not _is_plain_item(definer, index) or (is_plain and words[-1].text == definer.at(index).text):
                return True  # whether two expressions agree is more than we can tell
    return False


def _alias_positions(statement: Statement, column: str) -> list[int]:
    """The last word of each selected item that is given this name."""
    positions = []
    for index, word in enumerate(statement.words):
        if not word.is_name or word.text != column or _clause_of(statement, index) != "SELECT":
            continue
        before = statement.at(index - 1)
        if before.keyword == "AS":
            positions.append(index - 2)
        elif before.keyword == ")" or (before.is_name and before.keyword not in ("SELECT", "DISTINCT")):
            positions.append(index - 1)
        elif statement.at(index + 1).keyword == "=":  # SQL Server's name = expression
            positions.append(index + 2)
    return positions


def _is_plain_item(statement: Statement, last: int) -> bool:
    first = last
    while statement.at(first - 1).keyword == ".":
        first -= 2
    return statement.at(last).is_name and statement.at(first - 1).keyword in ("SELECT", "DISTINCT", ",")

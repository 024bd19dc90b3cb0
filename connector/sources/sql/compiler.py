"""Finds `:name` in SQL, leaving strings, comments, casts and array slices alone."""

import re
from collections.abc import Collection
from itertools import accumulate

from sqlglot import Dialect
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from connector.model.errors import InputError, suggestion
from connector.model.parameters import Parameter
from connector.sources.sql.statement import Slot, Statement

_DIALECTS = {
    "postgresql": "postgres",
    "mysql": "mysql",
    "sqlite": "sqlite",
    "mssql": "tsql",
    "oracle": "oracle",
}
_OPERANDS = {TokenType.VAR, TokenType.NUMBER, TokenType.IDENTIFIER, TokenType.R_PAREN, TokenType.R_BRACKET}
_NAME = re.compile(r"[^\W\d]\w*")


def _tokenize(sql: str, engine: str) -> list[Token]:
    try:
        # After a command such as EXEC, sqlglot takes the rest as one string. A bracket prevents that.
        tokens = Dialect.get_or_raise(_DIALECTS.get(engine)).tokenize(f"({sql}")[1:]
    except TokenError:
        raise InputError("sql: a quote or a comment is never closed.") from None
    for token in tokens:
        token.start, token.end = token.start - 1, token.end - 1
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        tokens.pop()
    if not tokens:
        raise InputError("sql: it is empty. Write one SELECT statement.")
    if any(token.token_type is TokenType.SEMICOLON for token in tokens):
        raise InputError("sql: it has more than one statement. A query is a single SELECT.")
    return tokens


def _with_plain_spaces(sql: str, tokens: list[Token]) -> str:
    """SQL pasted from a web page has no-break spaces, which databases take for letters."""
    pieces, end = [], 0
    for token in tokens:
        start = max(token.start, end)
        pieces += [re.sub(r"[^\S\n]", " ", sql[end:start]), sql[start : token.end + 1]]
        end = max(token.end + 1, start)
    return "".join(pieces)


def compile_sql(sql: str, engine: str, parameters: Collection[Parameter]) -> Statement:
    """The statement ends at its last token, so a trailing `;` or comment can't break a wrapper."""
    tokens = _tokenize(sql, engine)
    sql = _with_plain_spaces(sql, tokens)
    words = [sql[token.start : token.end + 1].upper() for token in tokens]
    declared = {parameter.name.lower(): parameter for parameter in parameters}
    parts: list[str | Slot] = []
    copied = brackets = 0
    for index, token in enumerate(tokens[:-1]):
        brackets += (words[index] == "[") - (words[index] == "]")
        name = _NAME.match(sql, token.end + 1) if words[index] == ":" else None
        if not name:
            continue
        parameter = declared.get(name[0].lower())
        follows_operand = index > 0 and _ends_operand(tokens[index - 1], words[index - 1], token)
        if parameter is None:
            if brackets or (follows_operand and tokens[index - 1].end + 1 == token.start):
                continue
            hint = suggestion(name[0], declared) or f" Add param.{name[0]} = TYPE."
            raise InputError(f"sql: :{name[0]} is not a declared parameter.{hint}")
        slot, start, end = Slot(parameter.name, kind=parameter.type.kind), token.start, name.end()
        if parameter.type.is_list:
            slot, first, last = _list_slot(parameter, words, index)
            start, end = tokens[first].start, tokens[last].end + 1
        parts += [sql[copied:start], slot]
        if brackets and follows_operand:  # in arr[1:n], the colon belongs to the slice
            parts.insert(-1, ":")
        copied = end
    parts.append(sql[copied : tokens[-1].end + 1])
    keywords, outermost = set(), set()
    depths = accumulate((word == "(") - (word == ")") for word in words)
    for word, before, depth in zip(words, ["", *words], depths, strict=False):
        if before not in (":", ".") and (keyword := re.match(r"[A-Z]+\b", word)):  # ORDER BY is one token
            keywords.add(keyword[0])
            outermost |= {keyword[0]} if depth == 0 else set()
    return Statement(tuple(parts), frozenset(keywords), frozenset(outermost))


def _ends_operand(token: Token, word: str, colon: Token) -> bool:
    """A keyword does only if the colon touches it: `first:n` is a slice, and `THEN :n` is not."""
    touching = token.end + 1 == colon.start and word[-1].isalnum()
    return touching or token.token_type in _OPERANDS


def _list_slot(parameter: Parameter, words: list[str], colon: int) -> tuple[Slot, int, int]:
    """The slot, and the first and last token that it replaces."""
    name, kind = parameter.name, parameter.type.kind
    if words[colon + 2 : colon + 3] == ["IS"]:
        return Slot(name, "presence", kind), colon, colon + 1
    if colon < 3 or words[colon - 2 : colon] != ["IN", "("] or words[colon + 2 : colon + 3] != [")"]:
        raise InputError(
            f"sql: {name} is a list, so write IN (:{name}), NOT IN (:{name}) or :{name} IS NULL."
        )
    negated = words[colon - 3] == "NOT"
    return Slot(name, "not in" if negated else "in", kind), colon - 2 - negated, colon + 2

"""The formula grammar."""

from functools import cache

from lark import Lark, Token, Tree, UnexpectedInput, UnexpectedToken

from connector.model.errors import InputError

LENGTH_LIMIT = 4096
DEPTH_LIMIT = 64

Lexeme = Token  # a name, number, text or operator, with its place in the formula
Node = Tree[Lexeme]

# A chain of operators is one flat node, so that a long sum doesn't count as deep.
_GRAMMAR = r"""
start: "=" either
?either: both (OR both)*
?both: negation (AND negation)*
?negation: NOT negation | comparison
?comparison: joined (COMPARE joined)?
?joined: sum (JOIN sum)*
?sum: product ((PLUS | MINUS) product)*
?product: signed (TIMES signed)*
?signed: (PLUS | MINUS) signed | power
?power: atom (RAISE signed)?
?atom: NUMBER -> number
     | TEXT -> text
     | (TRUE | FALSE | NULL) -> constant
     | "[" TEXT "]" -> variable
     | NAME "(" (either ("," either)*)? ")" -> call
     | OPEN either ")" -> group
OR: "or"i
AND: "and"i
NOT: "not"i
TRUE: "true"i
FALSE: "false"i
NULL: "null"i
COMPARE: "<>" | "<=" | ">=" | "=" | "<" | ">"
JOIN: "&"
PLUS: "+"
MINUS: "-"
TIMES: "*" | "/" | "%"
RAISE: "^"
OPEN: "("
NAME: /[A-Za-z][A-Za-z0-9]*/
NUMBER: /[0-9]+(\.[0-9]+)?|\.[0-9]+/
TEXT: /"([^"]|"")*"/
%ignore /\s+/
"""


class FormulaError(InputError):
    """Carries a position in the formula, where the leading `=` is 1."""

    def __init__(self, problem: str, position: int) -> None:
        super().__init__(problem, position)
        self.position = position

    def __str__(self) -> str:
        return f"formula error at position {self.position}: {self.args[0]}"


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr")


def position_of(node: Node | Lexeme) -> int:
    while isinstance(node, Tree):
        node = node.children[0]
    return (node.start_pos or 0) + 1


def parse(text: str) -> Node:
    if len(text) > LENGTH_LIMIT:
        raise FormulaError(f"a formula can have at most {LENGTH_LIMIT:,} characters.", LENGTH_LIMIT + 1)
    try:
        tree = _parser().parse(text)
    except UnexpectedInput as error:
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            raise FormulaError("it ends too soon. Is a bracket or a value missing?", len(text) + 1) from None
        at = error.pos_in_stream or 0
        raise FormulaError(
            f"{text[at : at + 12]!r} is not expected here. Text goes in straight double quotes, "
            'arguments are separated by commas, and a variable looks like ["Due Date"].',
            at + 1,
        ) from None
    _check_depth(tree)
    return tree


def _check_depth(tree: Node) -> None:
    """Goes down level by level, since a formula this deep would overflow a recursive walk."""
    level = _branches([tree])
    for _ in range(DEPTH_LIMIT + 1):
        level = _branches(level)
    if level:
        raise FormulaError(f"it is more than {DEPTH_LIMIT} levels deep.", position_of(level[0]))


def _branches(nodes: list[Node]) -> list[Node]:
    return [child for node in nodes for child in node.children if isinstance(child, Tree)]

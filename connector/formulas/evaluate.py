"""Checks and computes parsed formulas."""

import decimal
import operator
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from connector.formulas.functions import FUNCTIONS, Kind, check_length
from connector.formulas.syntax import FormulaError, Node, parse, position_of
from connector.model.errors import InputError, quoted, suggestion
from connector.model.parameters import Scalar, as_text

VARIABLES = ("Due Date", "Start Date", "Endpoint Name", "Task Name", "Endpoint ID", "Task ID")

_FUNCTIONS = {name.lower(): function for name, function in FUNCTIONS.items()}
_ARITHMETIC = decimal.Context(prec=50, Emax=300, Emin=-300)
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "%": operator.mod, "^": operator.pow,
}  # fmt: skip
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq, "<>": operator.ne, "<": operator.lt, "<=": operator.le,
    ">": operator.gt, ">=": operator.ge,
}  # fmt: skip


@dataclass(frozen=True)
class Context:
    """What a run gives its formulas. Each variable is the field of the same name."""

    zone: ZoneInfo
    due_date: datetime
    start_date: datetime
    task_name: str = ""
    endpoint_name: str = ""
    task_id: str | int = ""
    endpoint_id: str | int = ""


class Formula:
    """Built from text that starts with `=`. Building it checks syntax, names and argument counts."""

    def __init__(self, text: str) -> None:
        self._tree = parse(text)
        for node in self._tree.iter_subtrees():
            if node.data == "variable":
                _check_variable(node)
            elif node.data == "call":
                _check_call(node)

    def compute(self, context: Context) -> Scalar | None:
        with decimal.localcontext(_ARITHMETIC):
            value: Scalar | None = _Evaluator(context).value(self._tree.children[0])
        return value


def check_value(value: object) -> None:
    if isinstance(value, str) and value.startswith("="):
        Formula(value)


def compute_value(value: Any, context: Context) -> Any:
    """A formula's result; any other value as it is, less the `'` that marks a literal `=`."""
    if isinstance(value, str) and value.startswith("="):
        return Formula(value).compute(context)
    return value[1:] if isinstance(value, str) and value.startswith("'=") else value


def _unquote(lexeme: object) -> str:
    return str(lexeme)[1:-1].replace('""', '"')


def _variable_name(lexeme: object) -> str:
    return " ".join(_unquote(lexeme).split())


def _check_variable(node: Node) -> None:
    name = _variable_name(node.children[0])
    if name.lower() not in [variable.lower() for variable in VARIABLES]:
        problem = f"there is no variable {quoted(name)}.{suggestion(name, VARIABLES)}"
        raise FormulaError(problem, position_of(node))


def _check_call(node: Node) -> None:
    name = str(node.children[0])
    function = _FUNCTIONS.get(name.lower())
    if function is None:
        problem = f"there is no function {quoted(name)}.{suggestion(name, FUNCTIONS)}"
        raise FormulaError(problem, position_of(node))
    given = len(node.children) - 1
    if not function.accepts(given):
        problem = f"{name} takes {function.counts_in_words()} arguments, not {given}."
        raise FormulaError(problem, position_of(node))


@dataclass
class _Evaluator:
    """Walks a formula's tree. An error is given the position of the innermost node that caused it."""

    context: Context

    def value(self, node: Any) -> Any:
        try:
            return self._normal(self._compute(node.data, node.children))
        except FormulaError:
            raise
        except InputError as error:
            problem = str(error)
        except ZeroDivisionError:
            problem = "it divides by zero."
        except (ArithmeticError, ValueError):
            problem = "the result is out of range, or not a real number or date."
        raise FormulaError(problem, position_of(node))

    def _compute(self, rule: str, parts: list[Any]) -> Any:
        """`rule` is a name in the grammar. In a chain like `a & b & c`, every other part is an operand."""
        operands = parts[::2]
        match rule:
            case "number":
                return _ARITHMETIC.create_decimal(str(parts[0]))
            case "text":
                return _unquote(parts[0])
            case "constant":
                return {"true": True, "false": False, "null": None}[parts[0].lower()]
            case "variable":
                return getattr(self.context, _variable_name(parts[0]).lower().replace(" ", "_"))
            case "group":
                return self.value(parts[1])
            case "call":
                return self._call(parts[0].lower(), parts[1:])
            case "either":
                return any(self._as(Kind.BOOLEAN, operand) for operand in operands)
            case "both":
                return all(self._as(Kind.BOOLEAN, operand) for operand in operands)
            case "negation":
                return not self._as(Kind.BOOLEAN, parts[1])
            case "signed":
                return _OPERATORS[parts[0]](Decimal(0), self._as(Kind.NUMBER, parts[1]))
            case "joined":
                texts = [self._as(Kind.TEXT, operand) for operand in operands]
                check_length(sum(map(len, texts)))
                return "".join(texts)
            case "comparison":
                return self._compare(parts[1], [self.value(operand) for operand in operands])
        return self._arithmetic(symbols=parts[1::2], operands=operands)

    def _compare(self, symbol: str, values: list[Any]) -> Any:
        tests_for_null = None in values and symbol in ("=", "<>")
        left, right = values if tests_for_null else self._comparable(values)
        return _COMPARISONS[symbol](left, right)

    def _arithmetic(self, symbols: list[str], operands: list[Node]) -> Any:
        total = self._as(Kind.NUMBER, operands[0])
        for symbol, operand in zip(symbols, operands[1:], strict=True):
            total = _OPERATORS[symbol](total, self._as(Kind.NUMBER, operand))
        return total

    def _call(self, name: str, arguments: list[Node]) -> Any:
        function = _FUNCTIONS[name]
        if function.compute:
            values = [self._as(function.kind_at(index), node) for index, node in enumerate(arguments)]
            return function.compute(*values)
        match name:
            case "if":
                test, then, otherwise = arguments
                return self.value(then if self._as(Kind.BOOLEAN, test) else otherwise)
            case "coalesce":
                return next((value for value in map(self.value, arguments) if value is not None), None)
            case "now":
                return self.context.start_date
            case "today":
                return self.context.start_date.astimezone(self.context.zone).date()
        values = [self.value(argument) for argument in arguments]
        keys = self._comparable(values)
        chosen = min(keys) if name == "min" else max(keys)
        return values[keys.index(chosen)]

    def _as(self, kind: Kind, node: Node) -> Any:
        value = self.value(node)
        match kind, value:
            case (Kind.ANY, _) | (Kind.BOOLEAN, bool()) | (Kind.NUMBER, Decimal()) | (Kind.DATE, date()):
                return value
            case (Kind.TEXT, _):
                return "" if value is None else as_text(value)
            case (Kind.WHOLE, Decimal()) if value == int(value):
                return int(value)
            case (Kind.MOMENT, date()):
                return self._moment(value)
        found = "null" if value is None else quoted(as_text(value))
        hint = " Use AddDays to move a date." if isinstance(value, date) and kind is Kind.NUMBER else ""
        raise FormulaError(f"expected {kind.value}, not {found}.{hint}", position_of(node))

    def _moment(self, value: date) -> datetime:
        return value if isinstance(value, datetime) else datetime.combine(value, time(), self.context.zone)

    def _comparable(self, values: list[Any]) -> list[Any]:
        keys = [self._moment(value).astimezone(UTC) if isinstance(value, date) else value for value in values]
        if None in keys or len(set(map(type, keys))) > 1:
            raise InputError("only values of one kind can be compared.")
        return keys

    def _normal(self, value: Any) -> Any:
        if isinstance(value, datetime):
            # Through UTC, so that a calendar step into a skipped hour lands on a real time.
            return value.astimezone(UTC).astimezone(self.context.zone)
        if isinstance(value, str):
            check_length(len(value))
        if isinstance(value, Decimal) and not value.is_finite():
            raise ZeroDivisionError
        return Decimal(value) if type(value) is int else value

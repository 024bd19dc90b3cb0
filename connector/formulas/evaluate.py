"""Checks and computes parsed formulas."""

import decimal
import operator
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

from connector.formulas.functions import FUNCTIONS, check_length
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
_EXPECTED = {"n": "a number", "i": "a whole number", "d": "a date", "m": "a date", "b": "true or false"}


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
            _check_names(node)

    def compute(self, context: Context) -> Scalar | None:
        with decimal.localcontext(_ARITHMETIC):
            value: Scalar | None = _Run(context).value(self._tree.children[0])
        return value


def check_value(value: object) -> None:
    if isinstance(value, str) and value.startswith("="):
        Formula(value)


def compute_value(value: Any, context: Context) -> Any:
    """A formula's result; any other value as it is, less the `'` that marks a literal `=`."""
    if isinstance(value, str) and value.startswith("="):
        return Formula(value).compute(context)
    return value[1:] if isinstance(value, str) and value.startswith("'=") else value


def _unquote(token: object) -> str:
    return str(token)[1:-1].replace('""', '"')


def _variable(token: object) -> str:
    return " ".join(_unquote(token).split())


def _check_names(node: Node) -> None:
    problem = ""
    if node.data == "variable" and (name := _variable(node.children[0])).lower() not in map(
        str.lower, VARIABLES
    ):
        problem = f"there is no variable {quoted(name)}.{suggestion(name, VARIABLES)}"
    elif node.data == "call" and (name := str(node.children[0])).lower() not in _FUNCTIONS:
        problem = f"there is no function {quoted(name)}.{suggestion(name, FUNCTIONS)}"
    elif node.data == "call":
        takes, given = _FUNCTIONS[name.lower()].takes, len(node.children) - 1
        most = len(takes.rstrip("?*"))
        least = most - takes.endswith("?")
        if given < least or (given > most and not takes.endswith("*")):
            count = f"{least} or more" if takes.endswith("*") else f"{least} or " * (least < most) + str(most)
            problem = f"{name} takes {count} arguments, not {given}."
    if problem:
        raise FormulaError(problem, position_of(node))


@dataclass
class _Run:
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

    def _compute(self, kind: str, parts: list[Any]) -> Any:
        match kind:
            case "number":
                return +Decimal(str(parts[0]))
            case "text":
                return _unquote(parts[0])
            case "constant":
                return {"true": True, "false": False, "null": None}[parts[0].lower()]
            case "variable":
                return getattr(self.context, _variable(parts[0]).lower().replace(" ", "_"))
            case "group":
                return self.value(parts[1])
            case "call":
                return self._call(parts[0].lower(), parts[1:])
            case "either" | "both":
                return (any if kind == "either" else all)(self._as("b", part) for part in parts[::2])
            case "negation":
                return not self._as("b", parts[1])
            case "signed":
                return _OPERATORS[parts[0]](Decimal(0), self._as("n", parts[1]))
            case "joined":
                texts = [self._as("t", part) for part in parts[::2]]
                check_length(sum(map(len, texts)))
                return "".join(texts)
            case "comparison":
                values = [self.value(parts[0]), self.value(parts[2])]
                with_null = None in values and parts[1] in ("=", "<>")
                return _COMPARISONS[parts[1]](*(values if with_null else self._comparable(values)))
        total = self._as("n", parts[0])
        for symbol, operand in zip(parts[1::2], parts[2::2], strict=True):
            total = _OPERATORS[symbol](total, self._as("n", operand))
        return total

    def _call(self, name: str, arguments: list[Node]) -> Any:
        function = _FUNCTIONS[name]
        if function.compute:
            letters = function.takes.rstrip("?*").ljust(len(arguments), "a")
            return function.compute(*map(self._as, letters, arguments))
        if name == "if":
            return self.value(arguments[1 if self._as("b", arguments[0]) else 2])
        if name == "coalesce":
            return next((value for value in map(self.value, arguments) if value is not None), None)
        if name in ("now", "today"):
            now = self.context.start_date.astimezone(self.context.zone)
            return now if name == "now" else now.date()
        values = [self.value(argument) for argument in arguments]
        keys = self._comparable(values)
        return values[keys.index((min if name == "min" else max)(keys))]

    def _as(self, letter: str, node: Node) -> Any:
        value = self.value(node)
        match letter, value:
            case ("a", _) | ("b", bool()) | ("n", Decimal()) | ("d", date()):
                return value
            case ("t", _):
                return "" if value is None else as_text(value)
            case ("i", Decimal()) if value == int(value):
                return int(value)
            case ("m", date()):
                return self._moment(value)
        found = "null" if value is None else quoted(as_text(value))
        hint = " Use AddDays to move a date." if isinstance(value, date) and letter == "n" else ""
        raise FormulaError(f"expected {_EXPECTED[letter]}, not {found}.{hint}", position_of(node))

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

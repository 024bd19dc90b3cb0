"""The iterations grid: cells as typed, and what each would be in the task's next run."""

import contextlib
import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import zip_longest

from connector.formulas import Context
from connector.model.errors import ConnectorError
from connector.model.parameters import Parameter, as_text
from platform_stub.console.forms import Form
from platform_stub.documents import Document
from platform_stub.tasks.model import computed


@dataclass(frozen=True)
class Cell:
    text: str = ""
    value: str = ""  # shown for formulas only
    error: str = ""


def typed_rows(form: Form, parameters: Sequence[Parameter]) -> list[list[str]]:
    columns = [form.all(f"cell.{parameter.name}") for parameter in parameters]
    return [[text.strip() for text in row] for row in zip_longest(*columns, fillvalue="")]


def iterations_from(form: Form, parameters: Sequence[Parameter], saved: Sequence[Document]) -> list[Document]:
    """A row that was left alone stays as it was saved. Any other blank row is no iteration.

    A cell can't show all that a file can say: an empty text, spaces around one, or line ends.
    """
    names = {parameter.name.lower() for parameter in parameters}
    untouched = defaultdict(list)
    for iteration, row in zip(
        saved, typed_rows(Form(fields_from(saved, parameters)), parameters), strict=False
    ):
        if names.issuperset(map(str.lower, iteration)):
            untouched[_one_line(row)].append(iteration)
    iterations = []
    for row in typed_rows(form, parameters):
        if same := untouched[_one_line(row)]:
            iterations.append(same.pop(0))
        elif any(row):
            cells = zip(parameters, row, strict=True)
            iterations.append({parameter.name: _value(parameter, text) for parameter, text in cells if text})
    return iterations


def fields_from(iterations: Sequence[Document], parameters: Sequence[Parameter]) -> Document:
    rows = [{name.lower(): value for name, value in row.items()} for row in iterations]
    return {f"cell.{p.name}": [_text(row.get(p.name.lower(), "")) for row in rows] for p in parameters}


def evaluate(form: Form, parameters: Sequence[Parameter], context: Context) -> list[list[Cell]]:
    return [
        [
            _cell(parameter, text, context) if any(row) else Cell()
            for parameter, text in zip(parameters, row, strict=True)
        ]
        for row in typed_rows(form, parameters)
    ]


def _cell(parameter: Parameter, text: str, context: Context) -> Cell:
    if not text:
        return Cell(error="A value is required." if parameter.required else "")
    try:
        value = parameter.type.read(computed(_value(parameter, text), context), context.zone)
    except ConnectorError as error:
        return Cell(text, error=str(error))
    items = [] if value is None else value if isinstance(value, list) else [value]
    shown = ", ".join(
        as_text(item.astimezone(context.zone) if isinstance(item, datetime) else item) for item in items
    )
    return Cell(text, f"= {shown or 'nothing'}" if text.startswith("=") else "")


def _one_line(row: Sequence[str]) -> tuple[str, ...]:
    """As a browser sends it back."""
    return tuple(text.replace("\r", "").replace("\n", "") for text in row)


def _value(parameter: Parameter, text: str) -> object:
    """A JSON array is kept as a list, since its items may be formulas."""
    if parameter.type.is_list and text.startswith("["):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(text, parse_float=str)
    return text


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

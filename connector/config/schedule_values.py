"""A local job's parameter values: as typed, looked up, or computed."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from connector.model.errors import InputError
from connector.model.parameter_text import Typed
from connector.support.secrets import Secret, is_reference


def is_formula(text: str) -> bool:
    return text.startswith("=")


def schedule_values(texts: Mapping[str, str], folder: Path, compute: Callable[[str], Any]) -> dict[str, Any]:
    values = {}
    for name, text in texts.items():
        try:
            if is_formula(text):
                values[name] = compute(text)
            elif is_reference(text):
                values[name] = Secret(text, folder).reveal()
            else:
                values[name] = Typed(text[1:] if text.startswith("'=") else text)
        except InputError as error:
            raise InputError(f"param.{name}: {error}") from None
    return values

"""SQL cut at its parameters, so that each dialect can bind them its own way."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Slot:
    """`in` and `not in` stand for the whole of `[NOT] IN (:name)`; `presence` precedes `IS NULL`."""

    name: str
    use: Literal["value", "in", "not in", "presence"] = "value"
    kind: str = "text"


@dataclass(frozen=True)
class Statement:
    parts: tuple[str | Slot, ...]
    keywords: frozenset[str] = frozenset()
    outer_keywords: frozenset[str] = frozenset()  # those outside all brackets

    def render(
        self,
        values: Mapping[str, Any],
        bind: Callable[[Any, Slot], str],
        empty_list: Mapping[str, str],
        escape: Callable[[str], str] = str,
    ) -> str:
        """`bind` gives the SQL for one value; `empty_list` that for `in` and `not in` with no items."""

        def fill(slot: Slot) -> str:
            value = values[slot.name]
            if slot.use == "value":
                return bind(value, slot)
            if slot.use == "presence":
                return "NULL" if value is None else "1"
            if value == []:
                return empty_list[slot.use]
            return f"{slot.use.upper()} ({', '.join([bind(item, slot) for item in value or [None]])})"

        return "".join([f" {fill(part)} " if isinstance(part, Slot) else escape(part) for part in self.parts])


def empty_subquery(sql: str) -> dict[str, str]:
    return {"in": f"IN ({sql})", "not in": f"NOT IN ({sql})"}

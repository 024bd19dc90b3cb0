"""What was typed into a form, kept so that a page can show it again beside its errors."""

from collections.abc import Iterable, Mapping
from typing import Self

from aiohttp import web
from multidict import MultiDict

from platform_stub.errors import Invalid, StubError


class Form:
    def __init__(self, values: Mapping[str, object] | Iterable[tuple[str, object]] = ()) -> None:
        """A list stands for a field that is there several times, such as a set of checkboxes."""
        self._values: MultiDict[str] = MultiDict()
        for name, value in values.items() if isinstance(values, Mapping) else values:
            for item in value if isinstance(value, list) else [value]:
                self._values.add(name, str(item))
        self.error: StubError | None = None
        self.errors: dict[str, str] = {}

    @classmethod
    async def read(cls, request: web.Request) -> Self:
        try:
            posted = await request.post()
        except (ValueError, LookupError):
            raise Invalid("The form can't be read.") from None
        return cls(
            (name, value.replace("\r\n", "\n")) for name, value in posted.items() if isinstance(value, str)
        )

    def get(self, name: str) -> str:
        return self.raw(name).strip()

    def raw(self, name: str) -> str:
        return self._values.get(name, "")

    def all(self, name: str) -> list[str]:
        return self._values.getall(name, [])

    def pick(self, *names: str) -> dict[str, str]:
        return {name: self.get(name) for name in names}

    def new_name(self, taken: Iterable[str], what: str) -> str:
        """Saving changes the item that has the name, and a form for a new one must not."""
        if (name := self.get("name")).lower() in map(str.lower, taken):
            raise Invalid(f"{what} has this name already", "name")
        return name

    def lines(self, name: str) -> dict[str, str]:
        """A text area with `name = value` on each line."""
        pairs: dict[str, str] = {}
        for line in filter(str.strip, self.raw(name).splitlines()):
            key, equals, value = (part.strip() for part in line.partition("="))
            if not (key and equals) or key in pairs:
                raise Invalid(f"expected each name once, as name = value, not {line[:60]!r}", name)
            pairs[key] = value
        return pairs

    def refused(self, error: StubError, aliases: Mapping[str, str] | None = None) -> Self:
        """`aliases` gives the field for a key that the form calls something else."""
        self.error = error
        if isinstance(error, Invalid) and error.key:
            outer, _, inner = error.key.partition(".")
            names = aliases or {}
            self.errors[names.get(outer, outer)] = f"{inner}: {error.problem}" if inner else error.problem
            self.errors[names.get(error.key, error.key)] = error.problem
        return self


def as_lines(pairs: Mapping[str, str]) -> str:
    return "\n".join(f"{name} = {value}" for name, value in pairs.items())

"""The scenario file: users, groups, endpoints, API endpoints and tasks, as TOML."""

import re
import tomllib
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import tomli_w

from connector.support.text import decode
from platform_stub.auth.users import User
from platform_stub.documents import Document, Fields
from platform_stub.errors import Invalid, StubError, about
from platform_stub.platform import Platform

MAX_SIZE = 8 * 1024 * 1024
SECTIONS = ("users", "groups", "endpoints", "api_endpoints", "tasks")


def read(platform: Platform, content: bytes) -> Fields:
    """Parses the file and hashes its passwords. That is slow and changes nothing, so it suits a thread."""
    sections = Fields(_parse(content), SECTIONS)
    users = [platform.users.hashed_ahead(item) for item in sections.items("users")]
    return Fields({section: sections.raw(section) for section in SECTIONS} | {"users": users}, SECTIONS)


def apply(platform: Platform, sections: Fields, author: User) -> list[Document]:
    """Creates and changes what the file names, and deletes nothing. Says what became of each item."""
    savers: dict[str, Callable[[object], Any]] = {
        "users": platform.users.save,
        "groups": platform.groups.save,
        "endpoints": platform.endpoints.save,
        "api_endpoints": platform.api_endpoints.save,
        "tasks": lambda item: platform.tasks.save(item, author),
    }
    report = []
    with platform.database.transaction():
        for section in SECTIONS:
            before = {_name(item).lower(): item for item in getattr(platform, section).all()}
            items = list(enumerate(sections.items(section), 1))
            seen = set()
            for number, item in _parents_first(items) if section == "tasks" else items:
                try:
                    saved = savers[section](item)
                    if (key := _name(saved).lower()) in seen:
                        raise Invalid("an earlier item has the same one", "name")
                except StubError as error:
                    label = _lookup(item, "name")[:100] or f"number {number}"
                    raise Invalid(
                        f"[[{section}]] {label}: {str(error).rstrip('.')}. Nothing was changed."
                    ) from None
                seen.add(key)
                outcome = (
                    "created"
                    if key not in before
                    else "unchanged"
                    if _same(before[key], saved)
                    else "changed"
                )
                report.append({"section": section, "name": _name(saved), "outcome": outcome})
    return report


def export(platform: Platform) -> str:
    """Without passwords, tokens or endpoints' secrets."""
    return "\n".join(
        f"[[{section}]]\n{_body(section, item.document())}"
        for section in SECTIONS
        for item in getattr(platform, section).all()
    )


def _body(section: str, document: Document) -> str:
    # Left to itself, tomli-w writes short items inline and long ones as tables, in one file.
    scalars = {key: value for key, value in document.items() if not _is_nested(value)}
    nested = {key: value for key, value in document.items() if _is_nested(value)}
    text = tomli_w.dumps(scalars)
    for key, value in nested.items():
        heading = f"[[{section}.{key}]]" if isinstance(value, list) else f"[{section}.{key}]"
        for table in value if isinstance(value, list) else [value]:
            text += f"{heading}\n{tomli_w.dumps(table)}"
    return text


def _is_nested(value: object) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and isinstance(value[0], dict))


def _parse(content: bytes) -> Document:
    if len(content) > MAX_SIZE:
        raise Invalid(f"The file is larger than {MAX_SIZE >> 20} MiB. Split it.")
    try:
        with about():
            return tomllib.loads(decode(content), parse_float=Decimal)
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise Invalid(f"The file is not valid TOML: {error}.") from None


def _parents_first(tasks: list[tuple[int, Any]]) -> list[tuple[int, Any]]:
    """A chained task may stand above the one it follows. A circle is left for saving to refuse."""
    parents = {}
    for _, task in tasks:
        chained = re.fullmatch(r"after\s+(.+)", _lookup(task, "schedule").lower())
        parents[_lookup(task, "name").lower()] = chained[1] if chained else ""

    def depth(name: str) -> int:
        line = {name}
        while (name := parents.get(name, "")) and name not in line:
            line.add(name)
        return len(line)

    return sorted(tasks, key=lambda entry: depth(_lookup(entry[1], "name").lower()))


def _lookup(item: object, key: str) -> str:
    pairs = item.items() if isinstance(item, Mapping) else ()
    return next((str(value).strip() for name, value in pairs if name.lower() == key), "")


def _name(item: Any) -> str:
    return str(getattr(item, "path", item.name))


def _same(before: Any, after: Any) -> bool:
    hidden = ("sealed_secrets", "password_hash")
    return bool(before.document() == after.document()) and all(
        getattr(before, name, None) == getattr(after, name, None) for name in hidden
    )

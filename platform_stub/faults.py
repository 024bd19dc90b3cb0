"""Switches that make the stub misbehave towards connectors, in the ways real platforms do."""

import random
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from platform_stub.errors import Invalid
from platform_stub.odata.model import FIELDS, Model
from platform_stub.signals import Signal

KINDS = ("error", "login_page", "drop_reply", "slow", "max_upload", "refuse_name")
_FLAGS = ("login_page", "drop_reply", "repeat_conflict", "strict_status")
_DAY = 86_400
_NUMBERS: dict[str, tuple[type, float, float]] = {
    "import_lag": (float, 0, 365 * _DAY),
    "slow": (float, 0, _DAY),
    "retry_after": (float, 0, 365 * _DAY),
    "rate": (float, 0, 1),
    "stale_rows": (float, 0, 1),
    "max_upload": (int, 1, 2**63),
    "error": (int, 300, 599),
    "page_size": (int, 1, 1_000_000),
    "seed": (int, 0, 2**64),
}
SWITCHES = (*_NUMBERS, *_FLAGS, "refuse_name", "on", "dialect", "fields", "object_name")
_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")


@dataclass(frozen=True)
class Rule:
    kind: str
    value: float | str
    on: str = "all"
    rate: float = 1


class Faults:
    def __init__(self, changed: Signal) -> None:
        self._changed = changed
        self.clear()

    def clear(self) -> None:
        self.import_lag = 0.0
        self.retry_after: float | None = None
        self.repeat_conflict = False
        self.strict_status = False
        self.stale_rows = 0.0
        self.model = Model()
        self.rules: list[Rule] = []
        self._random = random.Random()
        self._changed.fire()

    def set(self, switches: Mapping[str, Any]) -> None:
        """Adds to what is on; None or False switches one thing off. A bad switch changes nothing.

        `on` and `rate` belong to the kinds named beside them, or alone, to all that are on.
        """
        for name, value in switches.items():
            _check(name, value)
        self.model = self._remodelled(switches)
        self.import_lag = switches.get("import_lag", self.import_lag) or 0
        self.retry_after = switches.get("retry_after", self.retry_after)
        self.repeat_conflict = bool(switches.get("repeat_conflict", self.repeat_conflict))
        self.strict_status = bool(switches.get("strict_status", self.strict_status))
        self.stale_rows = switches.get("stale_rows", self.stale_rows) or 0
        if "seed" in switches:
            self._random = random.Random(switches["seed"])
        scope = {name: switches[name] for name in ("on", "rate") if switches.get(name) is not None}
        kinds = [kind for kind in KINDS if kind in switches]
        rules = self.rules if kinds else [replace(rule, **scope) for rule in self.rules]
        for kind in kinds:
            rules = [rule for rule in rules if rule.kind != kind or scope.get("on", rule.on) != rule.on]
            if switches[kind]:
                rules.append(Rule(kind, switches[kind], **scope))
        self.rules = rules
        self._changed.fire()

    def draw(self, *targets: str) -> dict[str, Any]:
        """The faults that hit one call, given the words for it that `on` can have."""
        return {
            rule.kind: rule.value
            for rule in self.rules
            if rule.on in ("all", *targets) and self._random.random() < rule.rate
        }

    def draw_stale_rows(self) -> bool:
        """Whether a lagging replica answers this poll."""
        return self.stale_rows > 0 and self._random.random() < self.stale_rows

    def describe(self) -> dict[str, Any]:
        """What differs from a healthy platform."""
        model, normal = self.model, Model()
        state = {
            "import_lag": self.import_lag or None,
            "retry_after": self.retry_after,
            "repeat_conflict": self.repeat_conflict or None,
            "strict_status": self.strict_status or None,
            "stale_rows": self.stale_rows or None,
            "fields": dict(model.renames) or None,
            "rules": [asdict(rule) for rule in self.rules] or None,
        }
        for name in ("page_size", "dialect", "object_name"):
            if getattr(model, name) != getattr(normal, name):
                state[name] = getattr(model, name)
        return {name: value for name, value in state.items() if value is not None}

    def _remodelled(self, switches: Mapping[str, Any]) -> Model:
        changes = {
            name: switches[name] or getattr(Model, name)
            for name in ("page_size", "dialect", "object_name")
            if name in switches
        }
        if "fields" in switches:
            changes["renames"] = {**self.model.renames, **switches["fields"]} if switches["fields"] else {}
        model = replace(self.model, **changes)
        if len(model.fields) < len(FIELDS):
            raise Invalid("two fields would have the same name", "fields")
        return model


def _check(name: str, value: Any) -> None:
    if name not in SWITCHES:
        raise Invalid(f"there is no such switch; the switches are {', '.join(SWITCHES)}", name)
    if value is None or (name in KINDS and not value):
        return
    if name in _NUMBERS:
        kind, low, high = _NUMBERS[name]
        if type(value) not in (int, kind) or not low <= value <= high:
            raise Invalid(f"expected a {'whole ' if kind is int else ''}number from {low} to {high}", name)
    elif name in _FLAGS and not isinstance(value, bool):
        raise Invalid("expected true or false", name)
    elif name == "refuse_name" and not isinstance(value, str):
        raise Invalid("expected a part of a file's name", name)
    elif name == "dialect" and value not in ("v2", "v4"):
        raise Invalid("expected v2 or v4", name)
    elif name == "on" and not (isinstance(value, str) and value):
        raise Invalid("expected all, polls, sweeps, files or a handler's name", name)
    elif name == "object_name":
        _check_identifier(value, name)
    elif name == "fields":
        if not isinstance(value, Mapping) or not value.keys() <= FIELDS.keys():
            raise Invalid(f"expected new names for some of {', '.join(FIELDS)}", name)
        for new_name in value.values():
            _check_identifier(new_name, name)


def _check_identifier(value: object, key: str) -> None:
    if not (isinstance(value, str) and _IDENTIFIER.fullmatch(value)):
        raise Invalid("a name is a letter, then letters, digits and _", key)

"""The Link header, as RFC 8288 defines it."""

import re

_QUOTED = r'"(?:[^"\\]|\\.)*+"'
# A target, then parameters up to the next comma. Only quotes can hide a comma or a semicolon from that.
_LINK = re.compile(rf'<(?P<target>[^<>]*+)>(?P<parameters>(?:{_QUOTED}|[^",<])*+)')
_PARAMETER = re.compile(rf';\s*(?P<name>[^\s;=]+)\s*(?:=\s*(?P<value>{_QUOTED}|[^;"]*))?')


def link_target(header: str, relation: str) -> str | None:
    """The first target that has this relation to the reply, as it was written."""
    for link in _LINK.finditer(header):
        parameters: dict[str, str] = {}
        for parameter in _PARAMETER.finditer(link["parameters"]):
            parameters.setdefault(parameter["name"].lower(), _unquoted(parameter["value"] or ""))
        is_about_something_else = bool(parameters.get("anchor"))
        if relation in parameters.get("rel", "").lower().split() and not is_about_something_else:
            return link["target"].strip()
    return None


def mentions_unreadably(header: str, relation: str) -> bool:
    """Whether the relation is named in a part of the header that breaks the rules."""
    return relation in _LINK.sub("", header).lower()


def _unquoted(value: str) -> str:
    if value.startswith('"'):
        return re.sub(r"\\(.)", r"\1", value[1:-1])
    return value.strip().strip("'")

"""Text with `{name}` in it: a REST path, or a file pattern."""

import re
from collections.abc import Collection

from connector.model.errors import InputError, suggestion
from connector.model.parameters import Parameter

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")


def with_declared_names(key: str, template: str, parameters: Collection[Parameter]) -> str:
    """The template with each name spelled as it is declared. An undeclared one is an error."""
    declared = {parameter.name.lower(): parameter.name for parameter in parameters}

    def respell(match: re.Match[str]) -> str:
        if (name := match[1].strip().lower()) not in declared:
            hint = suggestion(name, declared.values()) or f" Add param.{name} = TYPE."
            raise InputError(f"{key}: {match[0]} is not a declared parameter.{hint}")
        return "{" + declared[name] + "}"

    return PLACEHOLDER.sub(respell, template)

"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from connector.model.errors import ConnectorError


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Turns a failed import into the command that mends it."""
    try:
        yield
    except ImportError as error:
        raise ConnectorError(
            f"{error.name or error} is not installed. Install connector-agent with its {extra} extra: "
            f'pip install ".[{extra}]" in its checkout.'
        ) from None


def require_module(module: str, extra: str) -> None:
    """Checks for a heavy dependency without importing it."""
    with needing(extra):
        if not find_spec(module):
            raise ImportError(name=module)

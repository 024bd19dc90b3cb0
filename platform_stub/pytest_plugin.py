"""The `platform_stub` fixture. pytest loads this file in every project, so it imports the stub late."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from platform_stub.testing import Stub


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "platform_stub(hold=False, **faults): options of the platform_stub fixture"
    )


@pytest.fixture
def platform_stub(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator["Stub"]:
    """A running platform stub with an empty data folder of its own."""
    try:
        from platform_stub.testing import Stub
    except ModuleNotFoundError as error:
        pytest.fail(f"{error.name} is missing: install connector-agent with its `stub` extra.", pytrace=False)
    marker = request.node.get_closest_marker("platform_stub")
    options = dict(marker.kwargs) if marker else {}
    stub = Stub(tmp_path_factory.mktemp("stub"), hold=options.pop("hold", False))
    try:
        stub.fault(**options)
        yield stub.start()
    finally:
        stub.close()

import pytest

from platform_stub.testing import ManualClock, Stub
from tests.stub.visitor import Visitor
from tests.stub.wire import Wire
from tests.stub.world import START, World


@pytest.fixture
def stub(tmp_path):
    stub = Stub(tmp_path / "stub", hold=True)
    yield stub.start()
    stub.close()


@pytest.fixture
def wire(stub, tmp_path):
    wire = Wire(stub, stub.issue_certificate(tmp_path))
    yield wire
    wire.session.close()


@pytest.fixture
def clock():
    return ManualClock(START)


@pytest.fixture
def world(tmp_path, clock):
    """A stub on a clock that stands still, with the sample scenario and its database."""
    world = World(tmp_path, clock)
    yield world
    world.close()


@pytest.fixture
def admin(world):
    with Visitor(world, "admin") as visitor:
        yield visitor

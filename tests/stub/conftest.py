import pytest

from platform_stub.testing import Stub
from tests.stub.wire import Wire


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

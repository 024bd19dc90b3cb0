import pytest

from connector.config.load import load_configuration
from tests.stages.simulation import Simulation


@pytest.fixture
def simulate(desk, tmp_path):
    """Starts a simulated agent on the `desk` folder as it is by then."""
    started = []

    def start(kind=Simulation, **options):
        folder = tmp_path / f"state-{len(started)}"
        folder.mkdir()
        started.append(kind(load_configuration(desk.folder), folder, **options))
        return started[-1]

    yield start
    for simulation in started:
        simulation.journal.close()

import pytest
from click.testing import CliRunner

from connector.cli.main import connector
from connector.model.errors import ConnectorError


@pytest.fixture
def run(desk):
    """Runs a command on `desk` in this process, which is far quicker. Returns what it printed."""

    def invoke(*arguments, fails=False):
        done = CliRunner().invoke(connector, [*map(str, arguments), "--config", str(desk.folder)])
        assert isinstance(done.exception, ConnectorError | SystemExit | None), done.exception
        printed = f"{done.output}{done.exception if isinstance(done.exception, ConnectorError) else ''}"
        assert (done.exit_code != 0) == fails, printed
        return printed

    return invoke

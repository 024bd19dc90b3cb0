"""`demo`."""

import contextlib
import signal
from pathlib import Path

import click

from platform_stub.cli.options import data_option
from platform_stub.errors import StubError
from platform_stub.times import system_clock


@click.command()
@click.option("--exit", "then_exit", is_flag=True, help="Stop at the end; exit 0 if everything worked.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=0, help="For the console; by default any free one."
)
@data_option
def demo(then_exit: bool, port: int, data: Path) -> None:
    """Start the stub and a real agent on a sample database, and show requests travel."""
    from platform_stub.demo.site import running_agent, write_site
    from platform_stub.demo.tour import Tour
    from platform_stub.testing import Stub

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the agent is stopped too
    now = system_clock().replace(microsecond=0)
    with contextlib.closing(Stub(data, hold=True, port=port)) as stub:
        stub.start()
        site = stub.data / "demo-agent"
        write_site(site, stub, now.date())
        tour = Tour(stub, now)
        with running_agent(site) as agent:
            click.echo(f"The stub listens at {stub.service_url}, with mutual TLS.")
            click.echo(f"The agent is process {agent.pid}; its config and log are in {site}.")
            try:
                tour.requests()
                tour.snapshot()
            except (StubError, TimeoutError) as error:
                raise StubError(f"{error}\n{_log_tail(site)}") from None
            if not then_exit:
                with contextlib.suppress(KeyboardInterrupt):
                    tour.invitation(site)
                    raise StubError(f"The agent stopped with exit code {agent.wait()}.\n{_log_tail(site)}")


def _log_tail(site: Path) -> str:
    lines = (site / "agent.log").read_text(errors="replace").splitlines()
    return "\n".join(["The agent's log ends:", *lines[-10:]])

"""Start-up, in the order that gives the most useful error first."""

import os
import time
from pathlib import Path

from connector.config.items import PLATFORM_FILE
from connector.config.load import load_configuration
from connector.daemon.daemon import Daemon
from connector.daemon.events import Events
from connector.journal.folder import locked
from connector.journal.store import Journal
from connector.model.errors import ConfigError
from connector.model.times import Clock
from connector.net.tls import Identity
from connector.remote.connect import open_destination, platform_client
from connector.remote.request_object import RequestObject
from connector.stages.stages import Stages
from connector.support.health import Health
from connector.support.logs import start_logging
from connector.worker.pool import WorkerPool


def run_agent(folder: Path, once: bool) -> int:
    events, clock = Events(), Clock()
    # The schedule package counts in naive local time, which stalls at a clock change in other zones.
    os.environ["TZ"] = "UTC"
    time.tzset()
    config = load_configuration(folder)
    platform, health = config.platform, Health(clock)
    start_logging(config.agent.log_level, config.agent.log_format)
    try:
        identity = Identity(platform.tls, health)
    except ConfigError as error:
        raise ConfigError(f"{folder / PLATFORM_FILE}: {error}") from None
    with locked(config.agent.state_dir):
        journal, pool = Journal(config.agent.state_dir, clock), WorkerPool(config.agent.state_dir / "spool")
        try:
            journal.require_owner(platform.service_url, platform.connector_name)
            journal.set_owner(platform.service_url, platform.connector_name)
            journal.recover()
            client = platform_client(platform, identity)
            destination = open_destination(platform, client, journal.spool)
            stages = Stages(
                config, journal, RequestObject(platform, client), destination, pool, health, clock
            )
            daemon = Daemon(stages, identity, pool, events)
            code = daemon.run_once() if once else daemon.run()
            pool.close()
            return code
        finally:
            journal.close_for_exit()

"""Start-up, in the order that gives the most useful error first."""

import os
import time
from pathlib import Path

from connector.config.items import PLATFORM_FILE
from connector.config.load import load_configuration
from connector.daemon.agent import Agent
from connector.daemon.once import run_once
from connector.daemon.service import run_service
from connector.daemon.supervisor import Events
from connector.journal.folder import locked
from connector.journal.store import Journal
from connector.model.errors import ConfigError
from connector.model.times import Clock
from connector.net.tls import Identity
from connector.remote.connect import open_destination, platform_client
from connector.remote.request_object import RequestObject
from connector.stages.context import Context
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
        journal = Journal(config.agent.state_dir, clock)
        try:
            journal.require_owner(platform.service_url, platform.connector_name)
            journal.set_owner(platform.service_url, platform.connector_name)
            pool, client = WorkerPool(journal.spool.folder), platform_client(platform, identity)
            stages = Stages(
                Context(config, journal, health, clock),
                listings=RequestObject(platform, client),
                destination=open_destination(platform, client),
                workers=pool,
                started_by_operator=not once,
            )
            journal.recover()
            agent = Agent(stages, identity, pool, events)
            code = run_once(agent) if once else run_service(agent)
            pool.close()
            return code
        finally:
            journal.close_for_exit()

"""Puts an agent together on a journal that is open."""

from connector.daemon.agent import Agent
from connector.daemon.front import Front
from connector.daemon.supervisor import Supervisor
from connector.journal.store import Journal
from connector.remote.connect import open_destination, platform_client
from connector.remote.request_object import RequestObject
from connector.stages.context import Context
from connector.stages.stages import Stages
from connector.worker.assignments import Workers
from connector.worker.pool import WorkerPool


def assemble(
    front: Front,
    supervisor: Supervisor,
    journal: Journal,
    pool: WorkerPool,
    workers: Workers,
    once: bool,
    is_resumed: bool = False,
) -> Agent:
    """`is_resumed` says that this process stopped the last jobs itself, so they keep their attempts."""
    platform = front.config.platform
    journal.require_owner(platform.service_url, platform.connector_name)
    journal.set_owner(platform.service_url, platform.connector_name)
    client = platform_client(platform, front.identity)
    stages = Stages(
        Context(front.config, journal, front.health, front.clock),
        listings=RequestObject(platform, client),
        destination=open_destination(platform, client),
        workers=workers,
        started_by_operator=not (once or is_resumed),
    )
    stages.dispatcher.observe_lateness = front.lateness.observe
    stages.dispatcher.observe_duration = front.duration.observe
    journal.recover(uses_attempts=not is_resumed)
    front.agent = Agent(stages, front.identity, pool, supervisor)
    return front.agent

"""`connector run`: the agent until a signal says to stop."""

from connector.daemon.agent import Agent
from connector.daemon.metrics import serve_metrics


def run_service(agent: Agent) -> int:
    config = agent.stages.config
    if address := config.agent.metrics_listen:
        serve_metrics(address, agent.stages, agent.identity, agent.stuck_loops)
    agent.begin()
    agent.supervisor.ready()
    listing = (agent.poll, agent.sweep) if config.platform.enabled else ()
    for loop in listing:
        loop.start()
    if agent.await_first_steps(*listing):
        for loop in (agent.schedule, agent.dispatch, agent.housework):
            loop.start()
        agent.supervisor.attend_until_stopped()
    agent.shut_down()
    return 0

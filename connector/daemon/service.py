"""`connector run`: the agent until a signal says to stop."""

from connector.daemon.agent import Agent


def run_service(agent: Agent) -> int:
    config = agent.stages.config
    agent.begin()
    listing = (agent.poll, agent.sweep) if config.platform.enabled else ()
    for loop in listing:
        loop.start()
    if agent.await_first_steps(*listing):
        for loop in (agent.schedule, agent.dispatch, agent.housework):
            loop.start()
        agent.supervisor.attend_until_stopped()
    agent.shut_down()
    return 0

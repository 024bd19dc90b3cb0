"""Runs the stages, each in its own thread, until a signal says to stop."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from connector import __version__
from connector.config.load import load_items
from connector.daemon.chores import Chores
from connector.daemon.control import serve_control
from connector.daemon.events import Events
from connector.daemon.loops import Loop
from connector.daemon.notify import Notifier
from connector.daemon.snapshot import problems, snapshot
from connector.journal.database import Bells, JournalUnavailable
from connector.model.errors import ConnectorError
from connector.model.units import format_duration
from connector.net.tls import Identity
from connector.stages.stages import Stages
from connector.support.logs import log
from connector.worker.pool import WorkerPool

_FIRST_POLL_SECONDS = 3.0
_STOP_JOBS_SECONDS = 5.0
_LAST_DELIVERY_SECONDS = 15.0


class Daemon:
    def __init__(self, stages: Stages, identity: Identity, pool: WorkerPool, events: Events) -> None:
        self._stages, self._identity, self._pool, self._events = stages, identity, pool, events
        self._notifier, self._chores = Notifier(), Chores(stages, identity)
        self._fed_at = self._told_at = float("-inf")
        health = stages.health
        # Each patience is above the longest deadline that the step's own network calls have.
        self._intake = Loop("intake", stages.intake.step, health, 400)
        self._dispatch = Loop("dispatch", stages.dispatcher.step, health, 120, pool)
        self._results = Loop("results", stages.results.step, health, 120)
        self._statuses = Loop("statuses", stages.statuses.step, health, 600)
        self._schedules = Loop("schedules", stages.scheduler.step, health, 120)
        self._housework = Loop("chores", self._chores.step, health, 300)
        # Under a backlog, needless wake-ups would add several journal reads to every job.
        bells = Bells(
            jobs=self._dispatch.wake,
            delivered=lambda: self._dispatch.wake() if stages.dispatcher.waits_for_delivery else None,
            files=lambda: None if stages.results.sending else self._results.wake(),
            statuses=self._statuses.wake,
        )
        stages.journal.listen(bells)
        stages.results.sender_ended = self._results.wake

    def _begin(self) -> None:
        config = self._stages.config
        serve_control(config.agent.state_dir, self._answer_command)
        log.info("connector-agent %s is starting as %s.", __version__, config.platform.connector_name)
        if config.platform.enabled:
            log.info(
                "Polling %s every %s.",
                config.platform.service_url,
                format_duration(config.platform.poll_interval),
            )
        else:
            log.warning("Polling is off. Set remote_query_execution_enabled = true to take requests.")
        self._log_items()
        self._chores.warn_of_expiry()
        self._results.start()
        self._statuses.start()

    def run(self) -> int:
        config = self._stages.config
        if address := config.agent.metrics_listen:
            from connector.daemon.metrics import serve_metrics

            serve_metrics(address, self._stages, self._identity, self._stuck_loops)
        self._begin()
        self._notifier.send("READY=1")
        if config.platform.enabled:
            self._intake.start()
        # Lets cancellations and earlier requests that came while we were down go before old jobs.
        until = time.monotonic() + _FIRST_POLL_SECONDS * config.platform.enabled
        if self._attend_until(lambda: self._intake.stepped.is_set() or time.monotonic() >= until, tick=0.005):
            for loop in (self._schedules, self._dispatch, self._housework):
                loop.start()
            self._attend_until(lambda: False, tick=min(self._notifier.watchdog_every or 5, 5))
        self._shut_down()
        return 0

    def run_once(self) -> int:
        """Polls, runs what is due and delivers. 0 if the poll worked and nothing is left to deliver."""
        stages, journal = self._stages, self._stages.journal
        self._begin()
        polled = not stages.config.platform.enabled or self._poll_until_caught_up()
        stages.scheduler.step()

        def finished() -> bool:
            settled = stages.delivery_settled()  # read first: a delivery can free a job to start
            pause = stages.dispatcher.step()
            done = settled and pause > 0 and not stages.dispatcher.busy and stages.delivery_settled()
            self._pool.wait(0 if done else min(pause, 0.05))
            return done

        if not self._attend_until(finished, tick=0):
            self._shut_down()
        self._chores.prune()
        self._chores.save_last_successes()
        if left := journal.outbox.any_unsent() or journal.statuses.any_unsent():
            log.error("Some files are not delivered yet. They are kept, and the next run sends them.")
        return int(left or not polled)

    def _poll_until_caught_up(self) -> bool:
        """A large backlog takes several polls, each of which returns no pause."""
        while self._stages.intake.step() == 0 and not self._stages.intake.caught_up:
            pass
        return self._stages.intake.caught_up

    def _attend_until(
        self, done: Callable[[], bool], seconds: float = float("inf"), tick: float = 0.02
    ) -> bool:
        """Keeps systemd informed and serves reloads. Returns False if told to stop, or out of time."""
        give_up_at = time.monotonic() + seconds
        pause = 0.0  # a signal that came earlier is seen before anything is done
        while (event := self._events.next(pause)) != Events.STOP and time.monotonic() < give_up_at:
            if event == Events.RELOAD and self._stages.dispatcher.starting:
                self._reload()
            if done():
                return True
            self._tell_systemd()
            pause = tick
        return False

    def _shut_down(self) -> None:
        stages, dispatcher = self._stages, self._stages.dispatcher
        grace = stages.config.agent.shutdown_grace
        dispatcher.starting = stages.intake.accepting = False
        if self._dispatch.ident is None:
            self._dispatch.start()
        longest = grace + _STOP_JOBS_SECONDS + _LAST_DELIVERY_SECONDS + 10
        self._notifier.send("STOPPING=1", f"EXTEND_TIMEOUT_USEC={longest * 1e6:.0f}")
        log.info("Stopping. Running jobs get %s; a second signal ends the wait.", format_duration(grace))
        for loop in (self._intake, self._schedules, self._housework):
            loop.stop()
        if not self._attend_until(lambda: not dispatcher.busy, grace):
            dispatcher.interrupting = True
            self._dispatch.wake()
            self._attend_until(lambda: not dispatcher.busy, _STOP_JOBS_SECONDS)
        self._dispatch.stop()
        self._dispatch.join()
        self._attend_until(stages.delivery_settled, _LAST_DELIVERY_SECONDS)
        with suppress(JournalUnavailable):
            self._chores.save_last_successes()
        log.info("Stopped.")

    def _reload(self) -> None:
        self._notifier.reloading()
        try:
            config = self._stages.config
            config.items = load_items(config.folder, config.agent.timezone, config.items)
        except ConnectorError as error:
            log.error("The reload failed, so nothing changed. %s", error)
        else:
            log.info("Reloaded. Changes to the two top files need a restart.")
            self._log_items()
            self._wake_all()
        self._notifier.send("READY=1")

    def _log_items(self) -> None:
        items = self._stages.config.items
        log.info(
            "Sources: %d, queries: %d, jobs: %d.", len(items.sources), len(items.queries), len(items.jobs)
        )
        for label, found in items.problems.items():
            effect = "keeps its last good version" if label in items.kept_versions() else "is disabled"
            log.error("The %s %s. %s", label, effect, " ".join(found))

    def _wake_all(self) -> None:
        for loop in (self._dispatch, self._results, self._statuses, self._schedules):
            loop.wake()

    def _answer_command(self) -> dict[str, Any]:
        self._wake_all()
        return snapshot(self._stages, self._identity)

    def _stuck_loops(self) -> list[str]:
        others = (self._dispatch, self._results, self._statuses, self._schedules, self._housework)
        stuck = [self._intake] if self._intake.stuck(self._stages.intake.answer_due_at) else []
        return [loop.name for loop in stuck + [loop for loop in others if loop.stuck()]]

    def _tell_systemd(self) -> None:
        """The watchdog follows our own loops. A restart wouldn't mend the platform."""
        now, every = time.monotonic(), self._notifier.watchdog_every
        if every and now - self._fed_at >= every / 2:
            self._fed_at = now
            if stuck := self._stuck_loops():
                log.critical("Stuck: %s. The watchdog will restart the agent.", ", ".join(stuck))
            else:
                self._notifier.send("WATCHDOG=1")
        if now - self._told_at >= 1:
            self._told_at = now
            doing = "Polling" if self._stages.config.platform.enabled else "Polling is off"
            failing = [f"{problem['what']} fails: {problem['message']}" for problem in problems(self._stages)]
            self._notifier.status(
                failing[0] if failing else f"{doing}; jobs running: {len(self._stages.dispatcher.runs)}"
            )

"""Loads sources, queries and jobs again while the agent runs."""

import threading
from collections.abc import Callable, Mapping

from connector.config.items import Configuration
from connector.config.load import load_items
from connector.model.errors import ConnectorError
from connector.support.logs import log


class Reloader:
    """For SIGHUP, and for `connector reload`, which comes through another thread."""

    def __init__(self, config: Configuration, reloaded: Callable[[], None]) -> None:
        self._config, self._reloaded = config, reloaded
        self._lock = threading.Lock()

    def reload(self, tried: Mapping[str, str] | None = None) -> str | None:
        """Returns why it changed nothing, if it did. `tried` has the digests of what the command tried."""
        config = self._config
        with self._lock:
            try:
                items = load_items(
                    config.folder, config.agent.timezone, config.items, config.platform.file_format
                )
                if tried is not None:
                    items.require_as_tried(tried, config.items)
            except ConnectorError as error:
                log.error("The reload failed, so nothing changed. %s", error)
                return str(error)
            config.items = items
        log.info("Reloaded. Changes to the two top files need a restart.")
        self.log_items()
        self._reloaded()
        return None

    def log_items(self) -> None:
        items = self._config.items
        log.info("%s", items.counts())
        kept = items.kept_versions()
        for label, problems in items.problems.items():
            effect = "keeps its last good version" if label in kept else "is disabled"
            log.error("The %s %s. %s", label, effect, " ".join(problems))

"""The process's own time zone."""

import os
import time


def use_zone(name: str) -> None:
    """SQLite's 'localtime' and some drivers follow the process's zone."""
    if os.environ.get("TZ") != name:
        os.environ["TZ"] = name
        time.tzset()

"""connector.properties: the agent itself."""

import re
from dataclasses import dataclass
from pathlib import Path
from zoneinfo import ZoneInfo

from connector.model.errors import InputError, quoted
from connector.model.times import parse_zone
from connector.model.units import parse_count, parse_size
from connector.support.keys import Key, choice, duration


def _listen_address(text: str) -> tuple[str, int] | None:
    if text.lower() in ("off", "no", "false"):
        return None
    match = re.fullmatch(r"(?:\[(.+)\]|([^:\s/]+)):([0-9]{1,5})", text)
    if not match or int(match[3]) > 65535:
        raise InputError(f"{quoted(text)} is not host:port, like 127.0.0.1:9464, or off.")
    return match[1] or match[2], int(match[3])


AGENT_KEYS = (
    Key("state_dir", Path, "The journal and unsent files. One agent to a folder.", "/var/lib/connector"),
    Key("timezone", parse_zone, "For schedules, formulas, and timestamp parameters with no zone.", "UTC"),
    Key("max_concurrent_jobs", parse_count, "Above 1, jobs still start in order.", "1"),
    Key("shutdown_grace", duration(0), "How long running jobs get on SIGTERM.", "60s"),
    Key("spool_limit", parse_size, "No job for a handler starts while its unsent files exceed this.", "10GB"),
    Key("history_retention", duration(0), "How long history and refused files are kept.", "30d"),
    Key("metrics_listen", _listen_address, "host:port for /metrics and /healthz.", "off"),
    Key("log_level", choice("debug", "info", "warning", "error"), "debug, info, warning or error.", "info"),
    Key("log_format", choice("text", "json"), "text or json.", "text"),
)


@dataclass(frozen=True)
class AgentSettings:
    state_dir: Path
    timezone: ZoneInfo
    max_concurrent_jobs: int
    shutdown_grace: float
    spool_limit: int
    history_retention: float
    metrics_listen: tuple[str, int] | None
    log_level: str
    log_format: str

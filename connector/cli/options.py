"""Options that several commands share."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import click

from connector.model.errors import InputError, quoted
from connector.model.parameter_text import Typed, without_repeats
from connector.model.times import Instant, in_utc
from connector.model.units import parse_duration

BAD_CONFIGURATION = 78  # the exit code, after which systemd doesn't restart
_USUAL_CONFIG = "/etc/connector"

config_option = click.option(
    "--config",
    type=click.Path(file_okay=False, readable=False, path_type=Path),
    envvar="CONNECTOR_CONFIG",
    default=_USUAL_CONFIG,
    callback=lambda context, option, path: path.absolute(),
    metavar="DIR",
    help="The config folder. By default $CONNECTOR_CONFIG, then /etc/connector.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def config_words(folder: Path) -> str:
    """What a command that we suggest must end in, to work on this folder and not on another platform's."""
    implied = Path(os.environ.get("CONNECTOR_CONFIG") or _USUAL_CONFIG).absolute()
    return "" if folder == implied else f" --config {shlex.quote(str(folder))}"


def not_empty(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    """An unset shell variable must not come to mean every source, or for ever."""
    if text is not None and not text.strip():
        raise click.BadParameter("it is empty.")
    return text


def _pairs(context: click.Context, argument: click.Parameter, given: Sequence[str]) -> dict[str, Any]:
    if loose := [pair for pair in given if "=" not in pair]:
        raise click.BadParameter(f"{loose[0]!r} is not name=value.")
    try:
        return without_repeats(
            (name.strip(), Typed(text)) for name, text in (pair.split("=", 1) for pair in given)
        )
    except InputError as error:
        raise click.BadParameter(str(error)) from None


pairs_argument = click.argument("values", nargs=-1, metavar="[NAME=VALUE]...", callback=_pairs)


def read_time(option: str, text: str, zone: ZoneInfo, now: float, direction: int) -> float:
    """An ISO 8601 time, a time of day or a duration. The last two count ahead (1) or back (-1) from now."""
    with suppress(InputError):
        return now + direction * parse_duration(text)
    try:
        if re.fullmatch(r"[0-9]{1,2}:[0-9]{2}", text.strip()):
            clock = time.fromisoformat(text.strip().zfill(5))
            moment = datetime.combine(datetime.fromtimestamp(now, zone), clock)
            if (moment.replace(tzinfo=zone).timestamp() - now) * direction < 0:
                moment += timedelta(days=direction)
            return in_utc(moment, zone).timestamp()
        return Instant.parse(text, zone).seconds
    except (InputError, ValueError) as error:
        cause = error if isinstance(error, InputError) else f"{quoted(text)} is not a time of day."
        others = "A time of day like 06:00, or a duration like 2h, will do too."
        raise click.BadParameter(f"{cause} {others}", param_hint=option) from None

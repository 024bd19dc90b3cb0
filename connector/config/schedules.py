"""jobs/NAME.properties."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from zoneinfo import ZoneInfo

from connector.config.increments import refuse_references
from connector.config.items import Items, LocalJob
from connector.config.schedule_values import is_formula, job_values
from connector.formulas import check_value
from connector.model.errors import ConfigError, InputError
from connector.model.parameters import Parameter, bind
from connector.model.schedules import Schedule
from connector.model.times import parse_zone
from connector.support.keys import Key, choice, read_keys

JOB_KEYS = (
    Key("query", str, "Name a file in the queries folder.", required=True),
    Key("schedule", str, "Write five cron fields, like 30 2 * * *, or every 15m.", required=True),
    Key("timezone", parse_zone, "For its schedule and parameters; by default the agent's."),
    Key("catch_up", choice("latest", "all", "none"), "Which runs missed while the agent was down.", "latest"),
    Key("param.", str, "A parameter's value, or a formula that starts with =.", looked_up_later=True),
)


def read_job(name: str, given: Mapping[str, str], items: Items, zone: ZoneInfo, folder: Path) -> LocalJob:
    keys = read_keys(given, JOB_KEYS, folder)
    zone, values, problems = keys["timezone"] or zone, keys["param."], []
    query = items.query(keys["query"])
    # A formula's type shows only when it runs, so here it is only parsed, and stands in as null.
    computed = {key.lower() for key, text in values.items() if is_formula(text)}
    declared = [_optional(p) if p.name.lower() in computed else p for p in query.parameters]
    try:
        refuse_references(values.values() if query.incremental else ())
        bind(declared, job_values(values, folder, check_value), zone)
    except InputError as error:
        problems.append(str(error))
    try:
        schedule = Schedule.parse(keys["schedule"], zone)
    except InputError as error:
        problems.append(f"schedule: {error}")
    if problems:
        raise ConfigError(*problems)
    return LocalJob(name, query.name, schedule, keys["catch_up"], values)


def _optional(parameter: Parameter) -> Parameter:
    return replace(parameter, type=replace(parameter.type, optional=True))

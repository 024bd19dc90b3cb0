"""The platform and this connector's identity."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from connector.model.errors import ConfigError, InputError, suggestion
from connector.model.formats import Format
from connector.model.requests import Listing, Status
from connector.model.times import parse_zone
from connector.model.units import parse_boolean
from connector.net.http import Proxy
from connector.net.tls import TlsFiles
from connector.net.urls import web_url
from connector.remote.status_values import StatusValues, read_status_values
from connector.results.keys import FILE_KEYS, lacking_in, with_file_keys
from connector.support.keys import Key, choice, duration, matching, read_keys
from connector.support.secrets import Secret

STATUS_COLUMNS = (
    "RequestId", "ConnectorName", "ExecutionDateTime", "Status",
    "Message", "Timestamp", "ResultFile", "RowCount",
)  # fmt: skip
FIELDS = {
    "id": "Id",
    "connector_name": "ConnectorName",
    "query_name": "QueryName",
    "execution_time": "ExecutionDateTime",
    "parameters": "Parameters",
    "status": "Status",
}
HANDLER = matching(r"\w[\w. -]{0,99}", "a handler's name: letters, digits, spaces, '.', '_' and '-'")
_ODATA_NAME = matching(r"[^\W\d][\w.]{0,127}", "an OData name: letters, digits and '_'")
_WORDS = matching(r"""[^"\s][^"]{0,127}""", "a name of up to 128 characters, without double quotes")


def _destination(text: str) -> str:
    if re.fullmatch(r"(?i)s3://[\w.-]+(/.*)?", text):
        return "s3" + text[2:]
    # A URL with a slip in it must get an error, and not pass for a folder.
    if "://" in text or re.match(r"""(?i)https?:|["']|[\w-]+(\.[\w-]+)+(:\d+)?/""", text):
        return web_url("https")(text)
    return text


def _upload_path(text: str) -> str:
    rest = text.replace("{handler}", "").replace("{file}", "")
    if "{" in rest or "}" in rest or ".." in text.split("/") or not text.isascii():
        raise InputError("it can hold {handler} and {file}, and must stay under file_handler_url.")
    return text.lstrip("/")


PLATFORM_KEYS = (
    Key(
        "service_url", web_url("https"), "Give the OData service's root, which must be https.", required=True
    ),
    Key(
        "file_handler_url", _destination, "Say where files go: https://…, s3://… or a folder.", required=True
    ),
    Key(
        "remote_query_execution_enabled",
        parse_boolean,
        "Poll for requests. Local jobs run either way.",
        "false",
    ),
    Key(
        "remote_query_execution_object_name", _ODATA_NAME, "The entity set of requests.", "ConnectorRequests"
    ),
    Key(
        "connector_name", _WORDS, "Only requests with this name are taken. One agent to a name.", "connector"
    ),
    Key("poll_interval", duration(0.1, 86400), "From 100ms to 24h.", "1m"),
    Key("held_polls", parse_boolean, "Use held polls where the platform offers them.", "true"),
    Key("client_certificate", Path, "Name a PEM chain or a PKCS#12 file.", required=True),
    Key("client_key", Path, "The key, unless it is in the same file."),
    Key("client_key_password", Secret, "The password of either."),
    Key("ca_certificate", Path, "When set, the only authorities trusted. Otherwise the system's are."),
    Key("proxy_url", web_url("http", "https"), "A proxy, for platform traffic only."),
    Key("proxy_username", str, "The proxy's user."),
    Key("proxy_password", Secret, "The proxy's password."),
    Key("platform_timezone", parse_zone, "The zone of execution times that carry none.", "UTC"),
    Key("status_handler", HANDLER, "The file handler for statuses.", "status"),
    Key("result_handler", HANDLER, "The file handler for results.", "results"),
    Key("upload_path", _upload_path, "The path under file_handler_url.", "{handler}/{file}"),
    Key("upload_as", choice("body", "multipart"), "The file as the body, or as a multipart form.", "body"),
    *FILE_KEYS,
    Key("s3.region", str, "For delivery to S3."),
    Key("s3.endpoint_url", web_url("https", "http"), "For an S3 server other than Amazon's."),
    Key("s3.access_key_id", Secret, "S3 credentials come from these keys alone."),
    Key("s3.secret_access_key", Secret, "The secret of that access key."),
    *(
        Key(f"field.{ours}", _ODATA_NAME, "A field of the request object.", name)
        for ours, name in FIELDS.items()
    ),
    Key("field.requested_by", _ODATA_NAME, "A field that says who asked, which the history keeps."),
    Key("status_column.", str, "Renames a column of the status file; empty leaves it out."),
    Key("status.queued", _WORDS, "The value polled for. Write an enum as NS.State'Queued'.", "Queued"),
    Key("status.cancelling", str, "Also polled for, unless empty.", "Cancelling", may_be_empty=True),
    Key("status.accepted", _WORDS, "A value reported.", "Accepted"),
    Key("status.rejected", _WORDS, "A value reported.", "Rejected"),
    Key("status.success", _WORDS, "A value reported.", "Success"),
    Key("status.failed", _WORDS, "For platforms that know more than three. By default the rejected value."),
    Key("status.cancelled", _WORDS, "Likewise."),
)


@dataclass(frozen=True)
class PlatformSettings:
    """The platform file, read and checked."""

    service_url: str
    destination: str | Path
    enabled: bool
    object_name: str
    connector_name: str
    poll_interval: float
    held_polls: bool
    tls: TlsFiles
    proxy: Proxy | None
    timezone: ZoneInfo
    status_handler: str
    result_handler: str
    upload_path: str
    multipart: bool
    s3: Mapping[str, Any]
    file_format: Format  # of status files, and what each query's format starts from
    fields: Mapping[str, str]
    status_columns: Mapping[str, str]  # the platform's name for each of ours that it wants
    listings: Mapping[Listing, str]  # as rows show them
    listing_literals: Mapping[Listing, str]  # as a $filter must spell them
    # To try instead if the platform refuses that filter: `status.queued = 1` may mean text or a number.
    listing_numbers: Mapping[Listing, str]
    statuses: Mapping[Status, str]  # as status files write them


def read_platform(given: Mapping[str, str], folder: Path) -> PlatformSettings:
    keys = read_keys(given, PLATFORM_KEYS, folder)
    values = read_status_values(keys)
    problems = _misfits(keys) + values.problems
    try:
        file_format = with_file_keys(Format(), keys)
        problems += lacking_in(file_format.dialect.encoding, _texts_in_status_files(keys, values))
    except ConfigError as error:
        problems += error.args
    if problems:
        raise ConfigError(*problems)
    destination = keys["file_handler_url"]
    return PlatformSettings(
        service_url=keys["service_url"].rstrip("/"),
        destination=destination.rstrip("/") if "://" in destination else folder / destination,
        enabled=keys["remote_query_execution_enabled"],
        object_name=keys["remote_query_execution_object_name"],
        connector_name=keys["connector_name"],
        poll_interval=keys["poll_interval"],
        held_polls=keys["held_polls"],
        tls=TlsFiles(
            keys["client_certificate"],
            keys["client_key"],
            keys["client_key_password"],
            keys["ca_certificate"],
        ),
        proxy=_proxy(keys),
        timezone=keys["platform_timezone"],
        status_handler=keys["status_handler"],
        result_handler=keys["result_handler"],
        upload_path=keys["upload_path"],
        multipart=keys["upload_as"] == "multipart",
        s3={name.removeprefix("s3."): value for name, value in keys.items() if name.startswith("s3.")},
        file_format=file_format,
        fields={ours: name for ours in (*FIELDS, "requested_by") if (name := keys[f"field.{ours}"])},
        status_columns=_status_columns(keys),
        listings=values.listings,
        listing_literals=values.literals,
        listing_numbers=values.numbers,
        statuses=values.statuses,
    )


def _proxy(keys: Mapping[str, Any]) -> Proxy | None:
    if not keys["proxy_url"]:
        return None
    return Proxy(keys["proxy_url"], keys["proxy_username"], keys["proxy_password"])


def _status_columns(keys: Mapping[str, Any]) -> dict[str, str]:
    renamed = {name.lower(): text for name, text in keys["status_column."].items()}
    names = {ours: renamed.get(ours.lower(), ours) for ours in STATUS_COLUMNS}
    return {ours: name for ours, name in names.items() if name}


def _texts_in_status_files(keys: Mapping[str, Any], values: StatusValues) -> dict[str, str]:
    texts = {"connector_name": keys["connector_name"]}
    texts |= {f"status_column.{name}": text for name, text in keys["status_column."].items()}
    texts |= {f"status.{status}": text for status, text in values.statuses.items()}
    return texts


def _misfits(keys: Mapping[str, Any]) -> list[str]:
    problems = [
        f"status_column.{name} is not a column of the status file.{suggestion(name, STATUS_COLUMNS)}"
        for name in keys["status_column."]
        if name.lower() not in map(str.lower, STATUS_COLUMNS)
    ]
    destination = keys["file_handler_url"]
    if destination.startswith("s3://") and not (keys["s3.access_key_id"] and keys["s3.secret_access_key"]):
        problems.append("file_handler_url: S3 needs s3.access_key_id and s3.secret_access_key.")
    named_in_form = keys["upload_as"] == "multipart" and destination.startswith("https://")
    if "{file}" not in keys["upload_path"] and not named_in_form:
        problems.append("upload_path: it needs {file}, or each file would take the place of the last.")
    if "?" in keys["service_url"] or "#" in keys["service_url"]:
        problems.append("service_url: give the service's root, with no ? or # part.")
    if destination.startswith("https://") and "?" in destination:
        problems.append("file_handler_url: put the ? part at the end of upload_path instead.")
    if not _status_columns(keys):
        problems.append("status_column.*: every column of the status file is left out.")
    return problems

"""The platform and this connector's identity."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from connector.model.errors import ConfigError, InputError, suggestion
from connector.model.jobs import Listing, Status
from connector.model.times import parse_zone
from connector.model.units import parse_boolean
from connector.net.http import Proxy
from connector.net.tls import TlsFiles
from connector.net.urls import web_url
from connector.support.keys import Key, choice, duration, matching, read_keys
from connector.support.secrets import Secret

STATUS_COLUMNS = (
    *("RequestId", "ConnectorName", "ExecutionDateTime", "Status"),
    *("Message", "Timestamp", "ResultFile", "RowCount"),
)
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
    Key("s3.region", str, "For delivery to S3."),
    Key("s3.endpoint_url", web_url("https", "http"), "For an S3 server other than Amazon's."),
    Key("s3.access_key_id", Secret, "S3 credentials come from these keys alone."),
    Key("s3.secret_access_key", Secret, "The secret of that access key."),
    *(
        Key(f"field.{ours}", _ODATA_NAME, "A field of the request object.", name)
        for ours, name in FIELDS.items()
    ),
    Key("status_column.", str, "Renames a column of the status file; empty leaves it out."),
    Key("status.queued", _WORDS, "The value polled for.", "Queued"),
    Key("status.cancelling", str, "Also polled for, unless empty.", "Cancelling", may_be_empty=True),
    Key("status.accepted", _WORDS, "A value reported.", "Accepted"),
    Key("status.rejected", _WORDS, "A value reported.", "Rejected"),
    Key("status.success", _WORDS, "A value reported.", "Success"),
    Key("status.failed", _WORDS, "For platforms that know more than three. By default the rejected value."),
    Key("status.cancelled", _WORDS, "Likewise."),
)


@dataclass(frozen=True)
class PlatformSettings:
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
    fields: Mapping[str, str]
    status_columns: Mapping[str, str]
    listings: Mapping[Listing, str]
    statuses: Mapping[Status, str]


def read_platform(given: Mapping[str, str], folder: Path) -> PlatformSettings:
    keys = read_keys(given, PLATFORM_KEYS, folder)
    if problems := _misfits(keys):
        raise ConfigError(*problems)
    renamed = {name.lower(): text for name, text in keys["status_column."].items()}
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
        proxy=keys["proxy_url"] and Proxy(keys["proxy_url"], keys["proxy_username"], keys["proxy_password"]),
        timezone=keys["platform_timezone"],
        status_handler=keys["status_handler"],
        result_handler=keys["result_handler"],
        upload_path=keys["upload_path"],
        multipart=keys["upload_as"] == "multipart",
        s3={name.removeprefix("s3."): value for name, value in keys.items() if name.startswith("s3.")},
        fields={ours: keys[f"field.{ours}"] for ours in FIELDS},
        status_columns={ours: name for ours in STATUS_COLUMNS if (name := renamed.get(ours.lower(), ours))},
        listings={listing: word for listing in Listing if (word := keys[f"status.{listing}"])},
        statuses={status: keys[f"status.{status}"] or keys["status.rejected"] for status in Status},
    )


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
    if len({(keys[f"status.{listing}"] or "").lower() for listing in Listing}) < len(Listing):
        problems.append("status.queued, status.cancelling and status.accepted must differ.")
    polled = {(keys[f"status.{name}"] or "").lower() for name in ("queued", "cancelling", "accepted")}
    problems += [
        f"status.{name}: a final status can't be one that is polled for."
        for name in ("rejected", "success", "failed", "cancelled")
        if keys[f"status.{name}"] and keys[f"status.{name}"].lower() in polled
    ]
    return problems

"""Delivery to an S3 bucket."""

import io
from urllib.parse import quote

import boto3
import botocore.session
from boto3.s3.transfer import TransferConfig
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from connector.model.errors import ConnectorError
from connector.model.results import ResultFile
from connector.remote.destinations import Refused, upload_path
from connector.remote.settings import PlatformSettings
from connector.results.spool import Spool
from connector.support.secrets import reveal

PART_SIZE = 8 * 1024 * 1024


def _proxies(settings: PlatformSettings) -> dict[str, str]:
    if not (proxy := settings.proxy):
        return {}
    login = (
        f"{quote(proxy.username, safe='')}:{quote(reveal(proxy.password) or '', safe='')}@"
        if proxy.username
        else ""
    )
    return dict.fromkeys(("http", "https"), proxy.url.replace("://", f"://{login}", 1))


class Bucket:
    def __init__(self, settings: PlatformSettings, spool: Spool) -> None:
        self._settings, self._spool = settings, spool
        self._bucket, _, self._prefix = str(settings.destination).removeprefix("s3://").partition("/")
        self._keys: tuple[str | None, str | None] | None = None

    def _connect(self) -> None:
        """With explicit keys and no profile, boto3 asks neither ~/.aws nor a metadata address."""
        options = self._settings.s3
        keys = reveal(options["access_key_id"]), reveal(options["secret_access_key"])
        if keys == self._keys:
            return
        if not all(keys):
            raise ConnectorError("s3.access_key_id or s3.secret_access_key is empty.")
        unset = (None, None, None, None)
        session = botocore.session.Session(
            dict.fromkeys(("profile", "config_file", "credentials_file"), unset)
        )
        authority = self._settings.tls.authority if options["endpoint_url"] else None
        self._client = boto3.Session(*keys, botocore_session=session).client(
            "s3",
            region_name=options["region"] or "us-east-1",
            endpoint_url=options["endpoint_url"],
            verify=str(authority) if authority else True,
            config=Config(
                proxies=_proxies(self._settings),
                retries={"total_max_attempts": 2},
                defaults_mode="standard",
                connect_timeout=30,
                ignore_configured_endpoint_urls=True,
            ),
        )
        self._keys = keys

    def test(self) -> None:
        self._connect()
        try:
            self._client.head_bucket(Bucket=self._bucket)
        except (BotoCoreError, ClientError) as error:
            raise ConnectorError(f"S3: {error}. Check file_handler_url and the s3.* keys.") from None

    def send(self, handler: str, file: ResultFile) -> None:
        self._connect()
        key = f"{self._prefix}/{upload_path(self._settings, handler, file.name)}".lstrip("/")
        content = file.content
        extra = {"ContentType": file.content_type, "Metadata": {"sha256": content.digest.hex()}}
        parts = TransferConfig(
            multipart_threshold=PART_SIZE, multipart_chunksize=PART_SIZE, use_threads=False
        )
        try:
            with (
                self._spool.path(content.key).open("rb")
                if content.key
                else io.BytesIO(content.inline or b"") as body
            ):
                self._client.upload_fileobj(body, self._bucket, key, extra, Config=parts)
        except (BotoCoreError, ClientError, OSError) as error:
            if "EntityTooLarge" in str(error):
                raise Refused(f"S3: {error}.") from None
            raise ConnectorError(f"S3: {error}. Check file_handler_url and the s3.* keys.") from None

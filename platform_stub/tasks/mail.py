"""Error emails: over SMTP when a server is configured, and otherwise kept in the console's mailbox."""

import asyncio
import logging
import re
import smtplib
import ssl
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from email.message import EmailMessage
from email.utils import format_datetime, make_msgid
from urllib.parse import unquote, urlsplit

from connector.model.errors import one_line
from platform_stub.errors import Invalid
from platform_stub.signals import Signal
from platform_stub.storage.database import Database
from platform_stub.times import Clock, stamp

log = logging.getLogger(__name__)

RETRY_AFTER = timedelta(minutes=1)
DEFAULT_SENDER = "platform-stub@localhost"
_ADDRESS = re.compile(r"[A-Za-z0-9_+'-]+(\.[A-Za-z0-9_+'-]+)*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*")


def checked_addresses(text: str, key: str) -> str:
    addresses = [address.strip() for address in re.split("[,;]", text) if address.strip()]
    if not all(_ADDRESS.fullmatch(address) for address in addresses):
        raise Invalid("expected addresses like ops@example.com, separated by commas", key)
    return ", ".join(addresses)


@dataclass(frozen=True)
class SmtpServer:
    host: str
    port: int
    implicit_tls: bool = False
    username: str = ""
    password: str = field(default="", repr=False)
    sender: str = DEFAULT_SENDER

    @classmethod
    def parse(cls, url: str, password: str = "", sender: str = DEFAULT_SENDER) -> "SmtpServer":
        expected = Invalid("expected smtp://[USER@]HOST[:PORT] or smtps://…, with no password in it", "smtp")
        try:
            parts = urlsplit(url)
            port = parts.port or (465 if parts.scheme == "smtps" else 25)
        except ValueError:
            raise expected from None
        if parts.scheme not in ("smtp", "smtps") or not parts.hostname or parts.password:
            raise expected
        username, sender = unquote(parts.username or ""), checked_addresses(sender, "mail-from")
        return cls(parts.hostname, port, parts.scheme == "smtps", username, password, sender)

    def send(self, message: EmailMessage) -> None:
        tls = ssl.create_default_context()
        with (
            smtplib.SMTP_SSL(self.host, self.port, timeout=10, context=tls)
            if self.implicit_tls
            else smtplib.SMTP(self.host, self.port, timeout=10)
        ) as connection:
            if self.username:
                if not self.implicit_tls:
                    connection.starttls(context=tls)  # a password never travels in clear
                connection.login(self.username, self.password)
            connection.send_message(message)


@dataclass(frozen=True)
class Mail:
    id: int
    recipients: str
    subject: str
    body: str
    created_at: datetime
    state: str
    error: str


class Mailbox:
    def __init__(self, database: Database, server: SmtpServer | None, clock: Clock, changed: Signal) -> None:
        self._database = database
        self.server = server
        self._clock = clock
        self._changed = changed

    def post(self, recipients: str, subject: str, body: str) -> None:
        """Call it in the transaction that fails the run, so that there is exactly one message."""
        self._database.change(
            "INSERT INTO mail (message_id, recipients, subject, body, created_at, state)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            make_msgid(domain="platform-stub.invalid"),
            recipients,
            one_line(subject, 200),
            body,
            stamp(self._clock()),
            "sending" if self.server else "mailbox",
        )
        self._changed.fire()

    def recent(self, limit: int = 100) -> list[Mail]:
        return [
            Mail(
                row["id"],
                row["recipients"],
                row["subject"],
                row["body"],
                datetime.fromisoformat(row["created_at"]),
                row["state"],
                row["error"],
            )
            for row in self._database.rows("SELECT * FROM mail ORDER BY id DESC LIMIT ?", limit)
        ]

    async def step(self) -> float | None:
        """Sends one message. Returns the seconds until the next is due, or None if there is none."""
        row = self._database.row("SELECT * FROM mail WHERE state = 'sending' ORDER BY retry_at, id LIMIT 1")
        if row is None or self.server is None:
            return None
        if row["retry_at"] > stamp(self._clock()):
            return (datetime.fromisoformat(row["retry_at"]) - self._clock()).total_seconds()
        message = EmailMessage()
        message["From"], message["To"] = self.server.sender, row["recipients"]
        message["Subject"], message["Message-ID"] = row["subject"], row["message_id"]
        message["Date"] = format_datetime(datetime.fromisoformat(row["created_at"]))
        message.set_content(row["body"])
        try:
            await asyncio.to_thread(self.server.send, message)
        except (OSError, UnicodeError) as error:
            log.warning("Can't send mail through %s: %s", self.server.host, error)
            self._database.change(
                "UPDATE mail SET error = ?, retry_at = ? WHERE id = ?",
                one_line(str(error)),
                stamp(self._clock() + RETRY_AFTER),
                row["id"],
            )
        else:
            self._database.change("UPDATE mail SET state = 'sent', error = '' WHERE id = ?", row["id"])
        self._changed.fire()
        return 0

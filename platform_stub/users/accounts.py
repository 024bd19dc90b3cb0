"""Users and their groups."""

import hashlib
import re
import secrets
import sqlite3
from contextlib import suppress
from dataclasses import dataclass, field

from platform_stub.documents import Document, Fields, without_blanks
from platform_stub.errors import Conflict, Invalid, NotFound, Unauthorized
from platform_stub.storage.database import Database, record

ADMIN = "admin"
MIN_PASSWORD = 8
_KEYS = ("name", "admin", "password")
_ACCOUNT_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_.@-]{0,63}")


@dataclass(frozen=True)
class User:
    id: int
    name: str
    admin: bool
    password_hash: str | None = field(repr=False)

    @property
    def has_password(self) -> bool:
        return self.password_hash is not None

    def document(self) -> Document:
        return without_blanks({"name": self.name, "admin": self.admin})


NOBODY = User(id=0, name="", admin=False, password_hash=None)


@dataclass(frozen=True)
class Group:
    name: str
    members: list[str]

    def document(self) -> Document:
        return without_blanks({"name": self.name, "members": self.members})


@dataclass(frozen=True)
class _Hash:
    """Stands in for a password. No file or request can spell one."""

    text: str = field(repr=False)


class Users:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[User]:
        return [record(User, row) for row in self._database.rows("SELECT * FROM users ORDER BY name")]

    def get(self, name: str) -> User:
        if row := self._database.row("SELECT * FROM users WHERE name = ?", name):
            return record(User, row)
        raise NotFound(f"There is no user {name!r}.")

    def hashed_ahead(self, document: object) -> object:
        """The slow part of `save`, for a thread: hashing takes long enough to hold up connectors."""
        with suppress(Invalid):  # saving says what is wrong
            fields = Fields(document, _KEYS)
            return {key: fields.raw(key) for key in _KEYS} | {"password": self._given_hash(fields)}
        return document

    def save(self, document: object) -> User:
        """A password that is left out stays as it is."""
        fields = Fields(document, _KEYS)
        name = _account_name(self._database, fields, rival="groups")
        is_built_in = name.lower() == ADMIN
        if is_built_in and fields.raw("admin") is False:
            raise Invalid("the user admin is always an admin", "admin")
        hashed = self._given_hash(fields)
        with self._database.transaction():
            self._database.change(
                "INSERT INTO users (name, admin) VALUES (?, ?)"
                " ON CONFLICT (name) DO UPDATE SET admin = excluded.admin",
                name,
                fields.flag("admin") or is_built_in,
            )
            if hashed and hashed.text != self._stored_hash(name):
                self._set_hash(name, hashed)
        return self.get(name)

    def delete(self, name: str) -> None:
        user = self.get(name)
        if user.name == ADMIN:
            raise Conflict("The user admin can't be deleted.")
        try:
            self._database.change("DELETE FROM users WHERE id = ?", user.id)
        except sqlite3.IntegrityError:
            raise Conflict(f"{user.name} is the login of a task. Change or delete the task first.") from None

    def set_password(self, name: str, password: str, spared_session: bytes = b"") -> None:
        self._set_hash(name, self._hash(name, password), spared_session)

    def first_admin_password(self) -> str | None:
        """Generates the admin's password if there is none yet. It can't be read again."""
        if self.get(ADMIN).has_password:
            return None
        password = secrets.token_urlsafe(12)
        self.set_password(ADMIN, password)
        return password

    def log_in(self, name: str, password: str) -> User:
        # An unknown name takes as long as a wrong password.
        if not _matches(self._stored_hash(name) or "scrypt$$", password):
            raise Unauthorized("The name or the password is wrong.")
        return self.get(name)

    def _given_hash(self, fields: Fields) -> _Hash | None:
        if isinstance(given := fields.raw("password"), _Hash):
            return given
        password = fields.text("password", strip=False)
        return self._hash(fields.text("name"), password) if password else None

    def _hash(self, name: str, password: str) -> _Hash:
        """The same password keeps its hash, so that applying a file twice changes nothing."""
        if len(password) < MIN_PASSWORD:
            raise Invalid(f"use at least {MIN_PASSWORD} characters", "password")
        if (stored := self._stored_hash(name)) and _matches(stored, password):
            return _Hash(stored)
        return _Hash(_hashed(password, secrets.token_hex(16)))

    def _set_hash(self, name: str, hashed: _Hash, spared_session: bytes = b"") -> None:
        """Ends the user's login links, and their sessions but for the one with that hash."""
        with self._database.transaction():
            user = self.get(name)
            self._database.update("users", user.id, password_hash=hashed.text)
            self._database.change(
                "DELETE FROM tokens WHERE user_id = ? AND kind <> 'api' AND sha256 <> ?",
                user.id,
                spared_session,
            )

    def _stored_hash(self, name: str) -> str:
        return self._database.value("SELECT password_hash FROM users WHERE name = ?", name) or ""


class Groups:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Group]:
        return [self.get(row["name"]) for row in self._database.rows("SELECT name FROM groups ORDER BY name")]

    def get(self, name: str) -> Group:
        row = self._database.row("SELECT * FROM groups WHERE name = ?", name)
        if row is None:
            raise NotFound(f"There is no group {name!r}.")
        members = self._database.rows(
            "SELECT name FROM users JOIN members ON user_id = id WHERE group_id = ? ORDER BY name", row["id"]
        )
        return Group(row["name"], [member["name"] for member in members])

    def save(self, document: object) -> Group:
        fields = Fields(document, ("name", "members"))
        name = _account_name(self._database, fields, rival="users")
        with self._database.transaction():
            self._database.change("INSERT OR IGNORE INTO groups (name) VALUES (?)", name)
            group_id = self._database.value("SELECT id FROM groups WHERE name = ?", name)
            self._database.change("DELETE FROM members WHERE group_id = ?", group_id)
            for member in fields.texts("members"):
                user_id = self._database.value("SELECT id FROM users WHERE name = ?", member)
                if user_id is None:
                    raise Invalid(f"there is no user {member!r}", "members")
                self._database.change("INSERT OR IGNORE INTO members VALUES (?, ?)", group_id, user_id)
        return self.get(name)

    def delete(self, name: str) -> None:
        self._database.change("DELETE FROM groups WHERE name = ?", self.get(name).name)


def _account_name(database: Database, fields: Fields, rival: str) -> str:
    """Access lists mix users and groups, so the two share one set of names."""
    name = fields.required("name")
    if not _ACCOUNT_NAME.fullmatch(name):
        raise Invalid("a name is a letter, then up to 63 letters, digits and . _ @ -", "name")
    if database.row(f"SELECT 1 FROM {rival} WHERE name = ?", name):
        raise Invalid(f"one of the {rival} has this name", "name")
    return name


def _hashed(password: str, salt: str) -> str:
    key = hashlib.scrypt(password.encode(), salt=salt.encode(), n=2**14, r=8, p=5)
    return f"scrypt${salt}${key.hex()}"


def _matches(stored: str, password: str) -> bool:
    return secrets.compare_digest(stored, _hashed(password, stored.split("$")[1]))

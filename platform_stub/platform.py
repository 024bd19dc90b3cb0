"""Puts the platform's parts together over one data folder. Nothing here listens or runs by itself."""

from datetime import datetime
from pathlib import Path

from platform_stub.auth.certificates import CertificateRegistry
from platform_stub.auth.tokens import Tokens
from platform_stub.auth.users import Groups, Users
from platform_stub.faults import Faults
from platform_stub.requests.files import FileStore
from platform_stub.requests.importer import StatusImporter
from platform_stub.requests.queue import RequestQueue
from platform_stub.signals import Signal
from platform_stub.storage.database import Database
from platform_stub.storage.folder import DataFolder
from platform_stub.times import Clock, system_clock


class Platform:
    def __init__(self, data: Path, clock: Clock = system_clock) -> None:
        self.clock = clock
        self.folder = DataFolder(data)
        self.folder.create()
        self.database = Database(self.folder.database)
        self.requests_changed = Signal()
        self.import_needed = Signal()
        self.polls = 0
        self.last_polls: dict[str, datetime] = {}

        self.faults = Faults(self.import_needed)
        self.users = Users(self.database)
        self.groups = Groups(self.database)
        self.tokens = Tokens(self.database, self.users, clock)
        self.certificates = CertificateRegistry(self.database)
        self.queue = RequestQueue(self.database, clock, self.requests_changed)
        self.files = FileStore(self.database, self.folder, clock)
        self.importer = StatusImporter(self.database, self.queue, self.faults, clock)

    def close(self) -> None:
        self.database.close()

"""The `platform-stub` command: arguments and printing only. Each module adds its commands to `main`."""

from platform_stub.cli import definitions, requests, serve, tasks
from platform_stub.cli.options import main

__all__ = ["definitions", "main", "requests", "serve", "tasks"]

"""Loads configuration in a child process, so that the daemon never imports the parsers."""

from pathlib import Path

from connector.config.model import Configuration, Items
from connector.net.tls import TlsFiles, TlsMaterial, load_material
from connector.support.child import call_in_child


def _configuration(folder: Path) -> Configuration:
    from connector.config.load import load_configuration

    return load_configuration(folder)


def _items(config: Configuration) -> Items:
    from connector.config.load import load_items

    return load_items(config.folder, config.agent.timezone, config.items)


def load(folder: Path) -> Configuration:
    return call_in_child(_configuration, folder)


def reload_items(config: Configuration) -> Items:
    return call_in_child(_items, config)


def load_tls(files: TlsFiles) -> TlsMaterial:
    return call_in_child(load_material, files)

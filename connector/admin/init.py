"""`connector init`."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from connector.config.agent import AGENT_KEYS
from connector.config.items import AGENT_FILE, PLATFORM_FILE
from connector.config.queries import QUERY_KEYS
from connector.config.schedules import JOB_KEYS
from connector.model.errors import ConnectorError
from connector.remote.settings import PLATFORM_KEYS
from connector.sources.registry import SOURCE_KEYS
from connector.sources.sql.source import SqlSource
from connector.support.files import create_file
from connector.support.keys import Key

SERVICE_USER = "connector"
UNIT_TEMPLATE = Path(__file__).with_name("templates") / "connector.service"
_USUAL_FOLDER = Path("/etc/connector")
_SYSUSERS = f'u {SERVICE_USER} - "Connector agent" /var/lib/connector\n'


def _sample(heading: str, keys: Sequence[Key], chosen: Mapping[str, str]) -> str:
    """Every key with its help. Those not chosen are commented out, at their defaults."""
    lines = [f"# {heading}"]
    for key in keys:
        name = f"{key.name}NAME" if key.name.endswith(".") else key.name
        setting = f"{name} = {chosen[name]}" if name in chosen else f"#{name} = {key.default or ''}"
        lines += ["", f"# {key.help}", setting.rstrip()]
    return "\n".join(lines) + "\n"


def _config_files(as_service: bool) -> dict[str, str]:
    platform = {
        "service_url": "https://platform.example/odata",
        "file_handler_url": "https://platform.example/files",
        "remote_query_execution_enabled": "true",
        "client_certificate": "client.pem",
        "client_key": "client.key",
    }
    source = {"type": "sql", "url": "postgresql://db.example/plant", "username": "reader"}
    query = {"source": "plant", "param.NAME": "text", "sql": "SELECT * FROM readings WHERE meter = :NAME"}
    job = {"query": "readings", "schedule": "30 2 * * *", "param.NAME": "M1"}
    copy = "Copy this to NAME.properties, and edit the copy."
    return {
        PLATFORM_FILE: _sample("The platform, and this connector's identity.", PLATFORM_KEYS, platform),
        AGENT_FILE: _sample("The agent itself.", AGENT_KEYS, {} if as_service else {"state_dir": "state"}),
        "sources/plant.properties.example": _sample(
            f"A database. {copy}", [*SOURCE_KEYS, *SqlSource.source_keys], source
        ),
        "queries/readings.properties.example": _sample(
            f"A query. {copy}", [*SqlSource.query_keys, *QUERY_KEYS], query
        ),
        "jobs/nightly.properties.example": _sample(f"A local job. {copy}", JOB_KEYS, job),
    }


def _unit_word(text: object) -> str:
    word = str(text).replace("%", "%%").replace("$", "$$")
    return word if re.fullmatch(r"[\w/.%$+-]+", word) else '"' + re.sub(r'(["\\])', r"\\\1", word) + '"'


def unit_text(folder: Path) -> str:
    script = Path(sys.executable).with_name("connector")
    program = [script] if script.exists() else [sys.executable, "-m", "connector"]
    command = " ".join(map(_unit_word, [*program, "run", "--config", folder]))
    return re.sub(r"(?m)^ExecStart=.*", lambda line: f"ExecStart={command}", UNIT_TEMPLATE.read_text())


def _write(path: Path, text: str, mode: int) -> str:
    try:
        create_file(path, text.encode(), mode)
    except FileExistsError:
        return f"Kept {path}, which exists."
    except OSError as error:
        raise ConnectorError(
            f"Can't write {path}: {error.strerror}. Use sudo, or --config with another folder."
        ) from None
    return f"Wrote {path}."


def _make_user(root: Path) -> int:
    """Returns its group's id."""
    command = ["systemd-sysusers", *([f"--root={root}"] if root != Path("/") else []), "connector.conf"]
    made = subprocess.run(command, capture_output=True, text=True, check=False)
    group = (
        re.search(rf"(?m)^{SERVICE_USER}:[^:]*:(\d+):", (root / "etc/group").read_text())
        if not made.returncode
        else None
    )
    if not group:
        raise ConnectorError(f"The user {SERVICE_USER} couldn't be made: {made.stderr.strip()}")
    return int(group[1])


def initialise(folder: Path, system_root: Path | None) -> Iterator[str]:
    """With a `system_root`, also the unit and its user. Yields what to tell the operator."""
    if system_root and (os.geteuid() != 0 or not shutil.which("systemd-sysusers")):
        raise ConnectorError("--systemd needs root, on a host with systemd. Use sudo, or leave it out.")
    group, named = None, folder
    if system_root:
        yield _write(system_root / "etc/sysusers.d/connector.conf", _SYSUSERS, 0o644)
        group = _make_user(system_root)
        yield _write(system_root / "etc/systemd/system/connector.service", unit_text(folder), 0o644)
        folder = system_root / folder.relative_to("/")
    is_new = not folder.exists()
    for name, text in _config_files(as_service=group is not None or named == _USUAL_FOLDER).items():
        yield _write(folder / name, text, 0o644)
    if is_new:  # it will hold passwords
        folder.chmod(0o700)
    if group is not None and (folder.stat().st_uid, folder.stat().st_gid) == (0, 0):
        os.chown(folder, 0, group)
        folder.chmod(0o750)
        _open_to_group(folder, group)
    option = "" if named == _USUAL_FOLDER else f" --config {folder}"
    yield f"\nNext:\n  1. Set service_url and file_handler_url in {folder / PLATFORM_FILE}"
    yield f"  2. connector cert request --subject CN=NAME --self-signed{option}"
    yield f"  3. Register what `connector cert export{option}` prints with the platform."
    yield f"  4. Add a source and a query, from the examples.\n  5. connector check{option}"
    yield "  6. " + ("systemctl enable --now connector" if system_root else f"connector run{option}")


def _open_to_group(folder: Path, group: int) -> None:
    """Root edits the folder and the service only reads it, whatever root's umask is."""
    for path in folder.rglob("*"):
        if not path.is_symlink() and path.stat().st_uid == 0:
            os.chown(path, 0, group)
            path.chmod(0o750 if path.is_dir() else 0o640)

"""What one step of `connector check` found."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum

import click

from connector.cli.options import BAD_CONFIGURATION
from connector.model.errors import one_line
from connector.model.failures import Trouble
from connector.support.secrets import redact
from connector.worker.execute import as_failure


class Level(IntEnum):
    """How grave a finding is."""

    OK = 0
    NOTE = 1
    FAILED = 2
    INVALID = 3  # a fault in the files


_LABELS = {
    Level.OK: ("ok", "green"),
    Level.NOTE: ("note", "yellow"),
    Level.FAILED: ("FAIL", "red"),
    Level.INVALID: ("FAIL", "red"),
}


@dataclass(frozen=True)
class Finding:
    """One line of the output. `step` is what was tried, like `source plant`."""

    level: Level
    step: str
    text: str
    trouble: Trouble | None = None


def try_step(step: str, action: Callable[[], object], success: str, failure: Level = Level.FAILED) -> Finding:
    try:
        action()
    except Exception as error:  # a driver's own errors too, as in a worker
        failed = as_failure(error)
        return Finding(failure, step, failed.message, failed.trouble)
    return Finding(Level.OK, step, success)


def print_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Prints each as it comes, and returns them all."""
    printed = []
    for finding in findings:
        word, colour = _LABELS[finding.level]
        text = one_line(redact(finding.text), 2000)
        click.echo(f"{click.style(f'{word:<4}', fg=colour)}  {finding.step}: {text}")
        printed.append(finding)
    return printed


def failures_among(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.level >= Level.FAILED]


def exit_code(failures: list[Finding]) -> int:
    if any(finding.level is Level.INVALID for finding in failures):
        return BAD_CONFIGURATION
    return 1 if failures else 0

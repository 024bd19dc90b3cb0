"""`connector completion`."""

import click
from click.shell_completion import shell_complete


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the completion script for a shell.

    \b
    connector completion bash > /etc/bash_completion.d/connector
    """
    shell_complete(context.find_root().command, {}, "connector", "_CONNECTOR_COMPLETE", f"{shell}_source")

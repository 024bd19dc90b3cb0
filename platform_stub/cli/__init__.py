"""The `platform-stub` command: arguments and printing only."""

from typing import Any

import click

from platform_stub.cli import definitions, demo, requests, serve, tasks
from platform_stub.errors import StubError

_STUB_EXTRA = ("aiohttp", "jinja2", "tomli_w")


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except StubError as error:
            raise click.ClickException(str(error)) from None
        except UnicodeEncodeError:
            raise click.UsageError("An argument is not valid UTF-8.") from None
        except ModuleNotFoundError as error:
            if error.name not in _STUB_EXTRA:
                raise
            raise click.ClickException(
                f"{error.name} is missing: install connector-agent with its `stub` extra."
            ) from None


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110}
)
@click.version_option(package_name="connector-agent")
def main() -> None:
    """A small platform for connectors to work against."""


for command in (
    demo.demo,
    serve.serve,
    serve.login,
    serve.token,
    requests.register,
    requests.request,
    requests.cancel,
    requests.close,
    requests.delete,
    requests.fault,
    definitions.apply,
    definitions.export,
    definitions.endpoint,
    definitions.get,
    tasks.task,
):
    main.add_command(command)

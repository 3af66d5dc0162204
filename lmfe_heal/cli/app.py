"""Gathers the commands, and turns every fault of the input into one line."""

from collections.abc import Sequence
from typing import Annotated

import typer

from lmfe_heal import kernel
from lmfe_heal.cli import cache
from lmfe_heal.cli.bench import bench
from lmfe_heal.cli.check import check
from lmfe_heal.cli.demo import demo
from lmfe_heal.cli.extract.command import extract
from lmfe_heal.cli.generate import generate
from lmfe_heal.cli.heal import heal
from lmfe_heal.cli.serve import serve
from lmfe_heal.cli.terminal import prepare_stdout, report, schema_warnings, with_flags
from lmfe_heal.errors import Error

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (generate, extract, serve, heal, check, demo, bench):
    app.command()(command)
app.add_typer(cache.app, name="cache")


@app.callback(invoke_without_command=True)
def _without_command(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Show the version and the kernel.")] = False,
) -> None:
    """Make a language model write valid JSON or match a regex, even when the prompt stops mid-word."""
    if version:
        from importlib import metadata

        in_use = "native C kernel" if kernel.IS_NATIVE else "Python kernel, the slower fallback"
        print(f"lmfe-heal {metadata.version('lmfe-heal')} ({in_use})")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and gives its exit status."""
    prepare_stdout()
    try:
        with schema_warnings(lambda warning: report(f"warning: {with_flags(warning)}")):
            return app(arguments, prog_name="lmfe-heal", standalone_mode=False) or 0
    except typer.Abort:
        return 130
    except (Error, OSError) as error:
        report(with_flags(error))
        return 1
    except typer.TyperException as error:
        report(f"{error.format_message()} (see --help)")
        return 2

"""The `blresearch` command. Its modules import the library only once a command runs."""

import atexit
import gc
import os
import sys
import warnings
from typing import Annotated

import typer

import blresearch
from blresearch.cli.allocate import allocate
from blresearch.cli.checks import audit, capacity, diff
from blresearch.cli.evaluate import evaluate
from blresearch.cli.fetch import fetch
from blresearch.cli.init import init
from blresearch.cli.report import report
from blresearch.cli.robustness import robustness
from blresearch.cli.run import demo, run
from blresearch.core.errors import Error

_DEBUG = "BLRESEARCH_DEBUG"
_OBJECTS_BETWEEN_COLLECTIONS = 50_000

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (demo, init, fetch, evaluate, run, diff, audit, report, allocate, capacity, robustness):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"blresearch {blresearch.__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Walk-forward Black-Litterman research. Start with `blresearch demo`."""


def _show_warning(message: object, *_: object, **__: object) -> None:
    typer.echo(f"Warning: {message}", err=True)


def main(arguments: list[str] | None = None) -> None:
    """Run the command. A failure is one message, with a traceback only if BLRESEARCH_DEBUG is set."""
    if arguments is None:
        # The process is ours. By default, Python would search the libraries' objects for cycles hundreds of
        # times while they load, and again as it exits.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(arguments, prog_name="blresearch")
    except Exception as error:
        if os.environ.get(_DEBUG):
            raise
        unexpected = f"{type(error).__name__}: {error}. Set {_DEBUG}=1 to see where."
        typer.echo(f"Error: {error if isinstance(error, Error | OSError) else unexpected}", err=True)
        sys.exit(1)

"""`blresearch diff`."""

from pathlib import Path
from typing import Annotated

import typer


def diff(
    old: Annotated[Path, typer.Argument(help="The earlier run's folder.", show_default=False)],
    new: Annotated[Path, typer.Argument(help="The later run's folder.", show_default=False)],
) -> None:
    """Say what differs between two runs in settings, data and code, and what that did to the results."""
    from blresearch.study import changes

    typer.echo(changes.diff(old, new))

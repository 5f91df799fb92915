"""`blresearch demo`."""

from pathlib import Path

import typer

from blresearch.cli.run import Out, Overwrite, run_file

_STUDY = Path(__file__).parents[1] / "demo" / "demo.toml"


def demo(out: Out = None, overwrite: Overwrite = False) -> None:
    """Run a small offline study on a simulated market, to see what blresearch does."""
    typer.echo("This demo uses a simulated market, in which one of the forecasts is pure noise.\n")
    run_file(_STUDY, out, [], overwrite=overwrite)

"""`blresearch audit`."""

from typing import Annotated

import typer

from blresearch.cli.run import StudyPath


def audit(
    study: StudyPath,
    dates: Annotated[int, typer.Option(help="How many decisions to cut and scramble the data after.")] = 3,
    seed: Annotated[int, typer.Option(min=0, help="Chooses those dates, and the scrambling.")] = 0,
    replay: Annotated[
        bool, typer.Option(help="Check the accounting against vectorbt, which is slow to start.")
    ] = True,
) -> None:
    """Look for look-ahead in a study, and replay it in vectorbt. Exits with 1 if anything is found."""
    from blresearch.cli.display import console
    from blresearch.study import load_study

    loaded = load_study(study)
    with console().status("Auditing"):
        found = loaded.study.audit(loaded.source, dates=dates, seed=seed, replay=replay)
    typer.echo(found)
    raise typer.Exit(0 if found.passed else 1)

"""`blresearch audit`, `capacity` and `diff`: the commands that check a study or its runs."""

from pathlib import Path
from typing import Annotated

import typer

from blresearch.cli.run import Overwrite, StrategyName, StudyPath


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


def capacity(
    study: StudyPath,
    strategy: StrategyName = None,
    capital: Annotated[
        list[float] | None,
        typer.Option(
            metavar="AMOUNT",
            help="A size of fund, such as 5e8. Repeat it for each size. By default, a tenth to ten times the "
            "study's capital.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="A folder for capacity.parquet and capacity.html.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Show how a strategy's performance after costs falls as the fund grows."""
    from blresearch.cli.display import console, show_table
    from blresearch.present.capacity import amount, write_capacity
    from blresearch.present.columns import CAPACITY, filled
    from blresearch.study import load_study

    loaded = load_study(study)
    name = loaded.study.one_strategy(strategy)
    with console().status("Running each size"):
        market = loaded.source.load()
        table = loaded.study.capacity(market, name, capital or None)
    shown = table.rename(index=amount)
    show_table(shown, filled(shown, CAPACITY), f"Capacity of {name}")
    for size, failure in shown.failure.dropna().items():
        typer.echo(f"\nNo result at {size}. {failure}")
    if out is not None:
        write_capacity(table, name, market.description, out.expanduser(), overwrite)
        typer.echo(f"\nSaved in {out}. Open {out / 'capacity.html'} for the charts.")


def diff(
    old: Annotated[Path, typer.Argument(help="The earlier run's folder.", show_default=False)],
    new: Annotated[Path, typer.Argument(help="The later run's folder.", show_default=False)],
) -> None:
    """Say what differs between two runs in settings, data and code, and what that did to the results."""
    from blresearch.study import changes

    typer.echo(changes.diff(old, new))

"""`blresearch capacity`."""

from pathlib import Path
from typing import Annotated

import typer

from blresearch.cli.run import StudyPath


def capacity(
    study: StudyPath,
    strategy: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which of the study's strategies.")
    ] = None,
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
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace other results in --out.")] = False,
) -> None:
    """Show how a strategy's performance after costs falls as the fund grows."""
    from blresearch.cli.display import console, show_table
    from blresearch.present.capacity import COLUMNS, amount, write_capacity
    from blresearch.study import load_study

    loaded = load_study(study)
    name = loaded.study.one_strategy(strategy)
    with console().status("Running each size"):
        market = loaded.source.load()
        table = loaded.study.capacity(market, name, capital or None)
    shown = table.rename(index=amount)
    columns = {key: (each.heading, each.spec) for key, each in COLUMNS.items() if shown[key].count()}
    show_table(shown, columns, f"Capacity of {name}")
    for size, failure in shown.failure.dropna().items():
        typer.echo(f"\nNo result at {size}. {failure}")
    if out is not None:
        write_capacity(table, name, market.description, out.expanduser(), overwrite)
        typer.echo(f"\nSaved in {out}. Open {out / 'capacity.html'} for the charts.")

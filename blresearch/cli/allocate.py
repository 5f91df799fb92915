"""`blresearch allocate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from blresearch.memo.portfolio import Allocation

_MOST_ROWS = 60
_MOST_TILTS = 6
_ASSETS = {
    "prior": ("Prior", "z.2%"),
    "posterior": ("Posterior", "z.2%"),
    "benchmark": ("Benchmark", "z.1%"),
    "weight": ("Weight", "z.1%"),
}
_TRADES = {"held": ("Held", "z.1%"), "trade": ("Trade", "+z.1%"), "trade_value": ("Trade value", "+z,.2f")}
_VIEWS = {
    "prior": ("Prior", "z.2%"),
    "stated": ("Stated", "z.2%"),
    "posterior": ("Posterior", "z.2%"),
    "confidence": ("Confidence", ".0%"),
    "tilt": ("Tilt", "+z.1%"),
    "gross_tilt": ("Gross tilt", ".1%"),
}


def allocate(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE.toml", help="A study, or a covariance with market weights and views."),
    ],
    holdings: Annotated[
        Path | None, typer.Option(help="A CSV, Excel or parquet file of weights or money by asset.")
    ] = None,
    strategy: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which of a study's strategies.")
    ] = None,
    date: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="Decide as of this date, not the data's last.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="The folder to save in. By default, a new one under runs/."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an allocation in --out.")] = False,
    column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The holdings' column of amounts.")
    ] = None,
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="The holdings' sheet in a workbook.")
    ] = None,
    decimal: Annotated[str | None, typer.Option(metavar="MARK", help="The holdings' decimal mark.")] = None,
) -> None:
    """Print and save today's portfolio, and the trades from your holdings."""
    from blresearch.cli.run import default_folder
    from blresearch.components.kinds import read_toml
    from blresearch.data.reading import File
    from blresearch.errors import ConfigError
    from blresearch.memo.stated import allocate_stated
    from blresearch.study import load_study

    if holdings is None and (column or sheet or decimal):
        raise ConfigError("--column, --sheet and --decimal say how to read --holdings. Give that file too.")
    if overwrite and out is None:
        raise ConfigError("--overwrite applies to the folder in --out. Give that too.")
    held = None if holdings is None else File(holdings, column=column, sheet=sheet, decimal=decimal)  # type: ignore[arg-type]
    if {"market", "strategies"} & read_toml(file.expanduser()).keys():
        study, source = load_study(file)
        allocation = study.allocate(source, strategy, held, date=date)
    elif strategy is not None or date is not None:
        raise ConfigError(f"--strategy and --date need a study, and {file.name} has no [market] table.")
    else:
        allocation = allocate_stated(file, held)
    _show(allocation, trades=held is not None)
    out = out or default_folder(f"{file.stem}-allocation", reuse=False)
    allocation.save(out, overwrite=overwrite)
    typer.echo(f"\nSaved in {out}.")


def _show(allocation: "Allocation", trades: bool) -> None:
    import pandas as pd

    from blresearch.cli.display import console, show_table

    table, tilts = allocation.table, allocation.tilts
    size = table[["weight", "held"]].abs().max(axis=1)
    listed = (size > 0) | table.posterior.notna()
    shown = table.index.isin(size[listed].nlargest(_MOST_ROWS).index)
    columns = {name: how for name, how in (_ASSETS | (_TRADES if trades else {})).items() if name in table}
    columns = {name: how for name, how in columns.items() if table[name].notna().any()}
    cash = {"weight": allocation.cash, "held": 1 - table.held.sum(), "trade": -table.trade.sum()}
    if allocation.wealth is not None:
        cash["trade_value"] = -table.trade_value.sum() - allocation.cost * allocation.wealth
    title = "Portfolio"
    if allocation.date is not None:
        title += f" of {allocation.strategy} on {allocation.date:%Y-%m-%d}"
    if shown.sum() < listed.sum():
        title += f": the {shown.sum()} largest positions, of {listed.sum()} assets"
    rows = pd.concat([table[shown], pd.DataFrame(cash, ["(cash)"])]).rename_axis("asset")
    show_table(rows, columns, f"{title} (returns are annual, over cash)" if "posterior" in columns else title)

    if len(allocation.views):
        known = {name: how for name, how in _VIEWS.items() if allocation.views[name].notna().any()}
        show_table(allocation.views, known, "Views")
    moved = tilts.loc[shown & tilts.any(axis=1), tilts.any()]
    if 0 < moved.shape[1] <= _MOST_TILTS:
        headings = {name: (name, "+z.1%") for name in moved}
        show_table(moved, headings, "What each view adds to the weights, before constraints")

    lines = [] if pd.isna(allocation.risk_aversion) else [f"Risk aversion {allocation.risk_aversion:.4g}"]
    if allocation.binding:
        lines.append(f"Binding: {allocation.binding}")
    if trades:
        money = "" if allocation.wealth is None else f", or {allocation.cost * allocation.wealth:,.2f}"
        lines.append(
            f"Turnover {allocation.turnover:.1%}, at a cost of {allocation.cost * 1e4:.1f} bp{money}"
        )
    console().print("\n".join(["", *lines, *allocation.notes]), soft_wrap=True)

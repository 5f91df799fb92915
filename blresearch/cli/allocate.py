"""`blresearch allocate`."""

import math
import re
from functools import partial
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Annotated, Any

import typer

from blresearch.cli.report import Excel
from blresearch.cli.run import Out, Overwrite, StrategyName, default_folder
from blresearch.core.errors import ConfigError

if TYPE_CHECKING:
    from blresearch.study.allocation import Allocation

_WIDE = 140
_NUMBER = re.compile(r"-?\d*\.?\d+")
# The columns that a narrower screen loses first.
_DISPENSABLE = {
    "allocation": ("prior", "posterior", "benchmark", "tracking_error_contribution", "held"),
    "views": ("made", "prior", "posterior", "confidence", "stated"),
}


def allocate(
    file: Annotated[
        Path,
        typer.Argument(metavar="FILE.toml", help="A study, or a covariance with market weights and views."),
    ],
    holdings: Annotated[
        Path | None, typer.Option(help="A CSV, Excel or parquet file of weights, money or shares by asset.")
    ] = None,
    prices: Annotated[
        Path | None, typer.Option(help="A file of today's trading prices by asset, for orders in shares.")
    ] = None,
    lots: Annotated[
        str | None, typer.Option(metavar="N|FILE", help="Order in multiples of so many shares, or by asset.")
    ] = None,
    strategy: StrategyName = None,
    date: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="Decide as of this date, not the data's last.")
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(metavar="YYYY-MM-DD", help="Explain the move since this date, not the last decision's."),
    ] = None,
    out: Out = None,
    overwrite: Overwrite = False,
    excel: Excel = None,
    frontier: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write today's efficient frontier here.")
    ] = None,
    column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The holdings' column of amounts.")
    ] = None,
    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="The holdings' sheet in a workbook.")
    ] = None,
    decimal: Annotated[str | None, typer.Option(metavar="MARK", help="The holdings' decimal mark.")] = None,
) -> None:
    """Print and save today's portfolio, the trades from your holdings, and a one-page memo on why."""
    from blresearch.core.components.kinds import read_toml
    from blresearch.io import File
    from blresearch.study import load_study
    from blresearch.study.allocation import ORDER_LIST, PAGE
    from blresearch.study.allocation_file import allocate_stated
    from blresearch.study.file import read_account_table

    if holdings is None and (column or sheet or decimal):
        raise ConfigError("--column, --sheet and --decimal say how to read --holdings. Give that file too.")
    if overwrite and out is None:
        raise ConfigError("--overwrite applies to the folder in --out. Give that too.")
    held = None if holdings is None else File(holdings, column=column, sheet=sheet, decimal=decimal)  # type: ignore[arg-type]
    given = {
        "holdings": held,
        "prices": prices,
        "lots": float(lots) if lots and _NUMBER.fullmatch(lots) else lots,
    }
    account: dict[str, Any] = read_account_table(file) | {
        name: each for name, each in given.items() if each is not None
    }
    if {"market", "strategies"} & read_toml(file.expanduser()).keys():
        study, source = load_study(file)
        allocation = study.allocate(source, strategy, date=date, since=since, **account)
    elif strategy is not None or date is not None or since is not None:
        raise ConfigError(
            f"--strategy, --date and --since need a study, and {file.name} has no [market] table."
        )
    else:
        allocation = allocate_stated(file, **account)
    _show(allocation)
    out = out or default_folder(f"{file.stem}-allocation", reuse=False)
    allocation.save(out, overwrite=overwrite)
    typer.echo(f"\nSaved in {out}. The page to print is {out / PAGE}.")
    if excel is not None:
        allocation.to_excel(excel)
        typer.echo(f"Wrote {excel}.")
    if frontier is not None:
        allocation.frontier().save(frontier)
        typer.echo(f"Wrote {frontier}.")
    if allocation.orders is not None:
        typer.echo(f"The orders are in {out / ORDER_LIST}.")


def _show(allocation: "Allocation") -> None:
    from blresearch.cli.display import console, show_table
    from blresearch.present.columns import ORDERS
    from blresearch.present.memo.exhibits import TableSizes, exhibits
    from blresearch.present.memo.sentences import footnotes, subtitle, title

    screen = console()
    prose = min(screen.width, 110)
    screen.print(title(allocation), style="bold")
    screen.print(subtitle(allocation), style="dim", width=prose)
    screen.print(allocation.summary(), width=prose)
    most = TableSizes(60, 15, max((screen.width - 34) // 12, 3), 30, 30, 15, 30)
    for each in exhibits(allocation, most):
        columns = {
            name: column._replace(heading=fill(column.heading, 10, break_long_words=False))
            for name, column in each.columns.items()
            if name != "shares"
        }
        for name in _DISPENSABLE.get(each.name, ())[: max((_WIDE - screen.width) // 12, 0)]:
            columns.pop(name, None)
        # Sentences wrap, so that they leave room for the figures.
        sentences = each.frame.filter(["words", "largest"]).map(
            partial(fill, width=screen.width // 5), "ignore"
        )
        show_table(each.frame.assign(**sentences), columns, each.heading)
        if each.caption:
            screen.print(each.caption, style="dim", width=prose)
    if (orders := allocation.orders) is not None and len(orders):
        largest = orders["value"].abs().rank(method="first", ascending=False) <= most.assets
        heading = "Orders" if largest.all() else f"The {most.assets} largest of {len(orders):,} orders"
        show_table(orders[largest], ORDERS, heading)
    lines = [] if math.isnan(allocation.risk_aversion) else [f"Risk aversion {allocation.risk_aversion:.4g}"]
    if orders is not None:
        lines.append(f"Cash after the orders and their costs: {allocation.cash_left:,.2f}")
    screen.print("\n".join(["", *lines, *footnotes(allocation)]), soft_wrap=True)

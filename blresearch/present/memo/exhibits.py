"""The memo's tables. The page must fit one sheet, so each has its largest rows and the sum of the rest."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.analysis.memo.tables import VIEW, MemoTables
from blresearch.present import wording
from blresearch.present.columns import (
    ALLOCATION,
    LIMITS,
    MOVES,
    ORDERS,
    STRESS,
    VIEWS,
    Column,
    Columns,
    filled,
    pick,
)
from blresearch.present.memo.sentences import SHORT_NAME, VISIBLE, short_name
from blresearch.present.tables import largest


class TableSizes(NamedTuple):
    """How many rows each table may have. Why it moved has a row for each of `moved`, and a column a cause."""

    assets: int
    moved: int
    causes: int
    views: int
    categories: int
    limits: int
    scenarios: int


class Exhibit(NamedTuple):
    """One table. The name of the frame's index heads its first column."""

    name: str
    heading: str
    caption: str
    frame: pd.DataFrame
    columns: Columns


_PAGE_SIZES = TableSizes(assets=20, moved=8, causes=8, views=6, categories=6, limits=4, scenarios=10)
_RISK_SHARES = "volatility_contribution tracking_error_contribution"


def exhibits(allocation: MemoTables, most: TableSizes = _PAGE_SIZES) -> list[Exhibit]:
    """The tables that have anything to show, without their empty columns."""
    made = (make(allocation, most) for make in (_weights, _views, _moves, _categories, _limits, _stress))
    return [each._replace(columns=filled(each.frame, each.columns)) for each in made if len(each.frame)]


def _largest(
    frame: pd.DataFrame, sizes: pd.Series, most: int, what: str | pd.Series, summed: bool = True
) -> pd.DataFrame:
    """At most `most` rows, in their own order. The last stand for the rest, one for each kind in `what`."""
    kinds, frame = pd.Series(what, frame.index).to_numpy(), frame.set_axis(frame.index.astype("str"))
    if len(frame) <= most:
        return frame
    kept = np.zeros(len(frame), bool)
    kept[largest(sizes, max(most - len(set(kinds)), 1))] = True
    groups = frame[~kept].select_dtypes(float).groupby(kinds[~kept], sort=False)
    rest = groups.sum(min_count=1).set_axis([f"({size:,} {kind})" for kind, size in groups.size().items()])
    return pd.concat([frame[kept], rest if summed else rest[[]]])


def _weights(allocation: MemoTables, most: TableSizes) -> Exhibit:
    table, orders, wealth = allocation.table, allocation.orders, allocation.wealth
    spent = None if wealth is None else allocation.cost * wealth
    if orders is not None and wealth is not None and allocation.cash_left is not None:
        table = table.assign(trade_value=orders["value"], shares=orders["shares"]).fillna(
            {"trade_value": 0.0}
        )
        spent = wealth - table["held_value"].sum() - orders["value"].sum() - allocation.cash_left
    table = table.sort_values("trade", ascending=False, kind="stable")
    sizes = table["trade"].abs() + table["active"].fillna(table["weight"]).abs()
    listed = (table[["weight", "held", "benchmark"]].abs().max(axis=1) > 0) | table["posterior"].notna()
    sides = np.sign(table["trade"].round(9) * allocation.has_trades)
    kinds = sides.map({1: "other buys", 0: "other assets", -1: "other sales"})
    # Buys and sales take turns, and an asset that is not traded gets fewer.
    sizes = -sizes.groupby(sides).rank(method="first", ascending=False) * np.where(sides == 0, 4, 1)
    unsummed = table.filter(["prior", "posterior", "shares"])
    summed = table.drop(columns=unsummed.columns)
    frame = _largest(summed[listed], sizes[listed], most.assets, kinds[listed])
    frame = frame.join(unsummed.set_axis(table.index.astype("str")))
    totals = summed.sum(min_count=1)
    cash = pd.concat([1 - totals[["benchmark", "weight", "held"]], -totals[["trade", "active"]]])
    if spent is not None:
        cash["trade_value"] = -totals["trade_value"] - spent
    whole = (totals + cash)[["benchmark", "weight", "held"]].to_dict()
    whole |= zip(_RISK_SHARES.split(), (allocation.volatility, allocation.tracking_error), strict=True)
    ends = pd.DataFrame([cash.to_dict(), whole], ["(cash)", "(total)"])
    if not cash[["benchmark", "weight", *["held"] * allocation.has_trades]].abs().max() > 1e-9:
        ends = ends[1:]

    columns = pick(ALLOCATION, "held weight trade trade_value" if allocation.has_trades else "weight")
    if (wealth or 0) >= 1e5:
        columns["trade_value"] = ALLOCATION["trade_value"]._replace(spec="+z,.0f")
    expects = table["posterior"].abs().max() > 0
    columns["shares"] = ORDERS["shares"]._replace(heading="Order, shares")
    columns |= pick(ALLOCATION, f"benchmark active {'prior posterior' * bool(expects)} {_RISK_SHARES}")
    caption = "Held is the backtest's portfolio. " * (allocation.has_trades and not allocation.from_holdings)
    caption += "Prior and posterior are expected annual returns over cash. " * bool(expects)
    caption += "The last columns are contributions to annual risk." * bool(allocation.volatility > 0)
    frame = pd.concat([frame, ends.dropna(how="all")]).rename_axis("Asset")
    heading = "Trades and weights" if allocation.has_trades else "Weights"
    return Exhibit("allocation", heading, caption, frame, columns)


def move_columns(parts: pd.Index) -> dict[str, Column]:
    """The column of each part of the moves."""
    return {
        part: MOVES.get(part) or MOVES["view"]._replace(heading=f"View: {part.removeprefix(VIEW)}")
        for part in parts
    }


def _moves(allocation: MemoTables, most: TableSizes) -> Exhibit:
    sizes, since = allocation.moves.abs().sum(), allocation.since
    moves = allocation.moves.loc[:, sizes >= VISIBLE / 10]
    columns = move_columns(moves.columns)
    grouped = _largest(moves.T, sizes[moves.columns], most.causes, "other causes").T
    columns = {part: columns.get(part, MOVES["view"]._replace(heading=part)) for part in grouped}
    whole, moved = grouped.join(allocation.table[["previous", "weight"]]), moves.abs().sum(axis=1)
    listed = whole.abs().sum(axis=1) > 0
    frame = _largest(whole[listed], moved[listed], most.moved, "other assets")
    if grouped.abs().to_numpy().max(initial=0) >= 0.02:
        columns = {part: column._replace(spec="+z.1%") for part, column in columns.items()}
    columns = pick(ALLOCATION, "previous") | columns | pick(ALLOCATION, "weight")
    if since is None:
        heading = "How it is built"
        caption = "What the prior and each view ask for, and what the limits change."
    else:
        heading = f"Why it moved since {since:%Y-%m-%d}"
        caption = (
            "It starts from what the backtest chose then, which may not be what was decided. Rows add up."
        )
    shown = len(moves.columns) > (since is None)
    return Exhibit("moves", heading, caption, (frame if shown else frame[:0]).rename_axis("Asset"), columns)


def _views(allocation: MemoTables, most: TableSizes) -> Exhibit:
    views = allocation.views
    views = views.assign(
        largest=pd.array([_both_ends(each) for _, each in allocation.effects.items()], "str")
    )
    bare = [name.removesuffix(f" ({author})") for name, author in views["author"].items()]
    frame = _largest(views.set_axis(bare), views["gross_effect"], most.views, "other views", summed=False)
    columns = pick(VIEWS, "author made words prior stated posterior confidence")
    columns["largest"] = Column("Largest effects", "", "The weights that it raises and lowers most.")
    caption = "Figures are annual. An effect is the target less what it would be without the view."
    caption += " A ranking shows its first place less its last." * bool((views["kind"] == "ranking").any())
    return Exhibit("views", "Views", caption, frame.rename_axis("Name"), columns)


def _both_ends(effects: pd.Series) -> str | None:
    if effects.isna().any():
        return None
    ends = ((effects.idxmax(), effects.max()), (effects.idxmin(), -effects.min()))
    said = (
        f"{effects[name]:+.{1 if size >= 0.00995 else 2}%}".replace("-", "−")
        + f" {short_name(name, SHORT_NAME)}"
        for name, size in ends
        if size >= VISIBLE / 10
    )
    return ", ".join(said) or "none"


def _categories(allocation: MemoTables, most: TableSizes) -> Exhibit:
    table, parts = allocation.categories, []
    kinds = table.index.unique("category")[: max(most.categories // 4, 1)]
    for kind in kinds:
        own = table.loc[kind]
        own = own[own[["weight", "benchmark"]].abs().max(axis=1) > 0]
        sizes = own["volatility_contribution"].fillna(own["weight"]).abs()
        own = _largest(own, sizes, most.categories // len(kinds), "other labels")
        parts.append(own.set_axis(f"{kind}: " + own.index) if len(kinds) > 1 else own)
    frame = pd.concat(parts).rename_axis("Category") if parts else table
    heading = f"By {kinds[0]}" if len(kinds) == 1 else "By category"
    columns = pick(ALLOCATION, f"weight {'trade' * allocation.has_trades} benchmark active {_RISK_SHARES}")
    return Exhibit("categories", heading, "", frame, columns)


def shown_limits(allocation: MemoTables) -> pd.DataFrame:
    """The binding limits under their plain names, with their costs in basis points."""
    limits = allocation.limits.rename(index=lambda name: wording.capitalised(wording.limit(name)))
    return limits.assign(cost=limits["cost"] * 1e4).rename_axis("Limit")


def _limits(allocation: MemoTables, most: TableSizes) -> Exhibit:
    limits = shown_limits(allocation)
    frame = _largest(limits, -pd.Series(range(len(limits))), most.limits, "other limits", summed=False)
    caption = "The change in annual return and volatility without each. Its cost is that return, net of risk."
    columns = pick(LIMITS, "level cost expected_return volatility")
    return Exhibit("limits", "Limits that bind", caption, frame.rename_axis("Limit"), columns)


def _stress(allocation: MemoTables, most: TableSizes) -> Exhibit:
    table = allocation.stress
    stated, estimated = table["kind"] == "shock", table["estimated"] > 0
    marked = table.set_axis(table.index + np.where(stated, " (shock)", np.where(estimated, "*", "")))
    frame = _largest(marked, 10 * stated - table["portfolio"], most.scenarios, "other tests", summed=False)
    caption = "The targets, held through each past period of the data. " * bool((~stated).any())
    caption += "In a shock, unstated assets move by their betas. " * bool(stated.any())
    caption += "*Assets with no history then move by their betas." * bool(estimated.any())
    columns = pick(STRESS, "portfolio benchmark active")
    return Exhibit("stress", "Stress tests", caption.strip(), frame.rename_axis("Scenario"), columns)

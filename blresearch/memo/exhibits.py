"""The memo's tables as the terminal and the page show them: the largest rows, and the sum of the rest."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from blresearch.memo.moves import VIEW
from blresearch.memo.wording import PARTS, VISIBLE, limit_label
from blresearch.report.columns import Column

if TYPE_CHECKING:
    from blresearch.memo.portfolio import Allocation

_RETURNS = {"prior": Column("Prior", "z.2%"), "posterior": Column("Posterior", "z.2%")}
_RISKS = {
    "volatility_contribution": Column("To volatility", "z.2%", "Its contribution to the volatility."),
    "tracking_error_contribution": Column("To tracking", "z.2%", "Its contribution to the tracking error."),
}
_WEIGHTS = {"benchmark": Column("Benchmark", "z.1%"), "weight": Column("Weight", "z.1%")}
_TRADES = {
    "held": Column("Held", "z.1%"),
    "trade": Column("Trade", "+z.1%"),
    "trade_value": Column("Trade value", "+z,.2f"),
}
_VIEWS = {
    "subject": Column("On", ""),
    "prior": Column("Prior", ""),
    "stated": Column("Stated", ""),
    "posterior": Column("Posterior", ""),
    "confidence": Column("Confidence", ".0%"),
    "gross_effect": Column(
        "Moves", ".1%", "The sum of its absolute changes to the weights, under the limits."
    ),
    "largest": Column("Largest effects", ""),
}
_LIMITS = {
    "cost": Column(
        "Cost (bp)", "z,.2f", "The return that it gives up, net of the price of the risk that it avoids."
    ),
    "expected_return": Column("Return", "+z.2%"),
    "volatility": Column("Volatility", "+z.2%"),
    "turnover": Column("Trades", ".1%"),
}
_STRESS = {
    "portfolio": Column("Portfolio", "+z.1%"),
    "benchmark": Column("Benchmark", "+z.1%"),
    "active": Column("Gap", "+z.1%"),
}


class Room(NamedTuple):
    """How many rows each table may have, and how many assets may stand side by side."""

    assets: int
    parts: int
    views: int
    categories: int
    limits: int
    scenarios: int
    abreast: int


class Exhibit(NamedTuple):
    """One table. The name of the frame's index heads its first column."""

    name: str
    heading: str
    caption: str
    frame: pd.DataFrame
    columns: Mapping[str, Column]


def title(allocation: "Allocation") -> str:
    """What the memo is of."""
    day = allocation.date
    return "Portfolio" if day is None else f"Portfolio of {allocation.strategy} on {day:%Y-%m-%d}"


def exhibits(allocation: "Allocation", room: Room) -> list[Exhibit]:
    """The tables that have anything to show, without their empty columns."""
    made = (make(allocation, room) for make in (_weights, _moves, _views, _categories, _limits, _stress))
    return [
        each._replace(
            columns={
                name: column
                for name, column in each.columns.items()
                if name in each.frame and each.frame[name].notna().any()
            }
        )
        for each in made
        if len(each.frame)
    ]


def _largest(
    frame: pd.DataFrame, sizes: pd.Series, most: int, what: str, summed: bool = True
) -> pd.DataFrame:
    """At most `most` rows, in their own order. If some are left out, the last row stands for them."""
    frame = frame.set_axis(frame.index.astype("str"))
    if len(frame) <= most:
        return frame
    kept = np.zeros(len(frame), bool)
    kept[np.argsort(-sizes.to_numpy(), kind="stable")[: most - 1]] = True
    rest = frame[~kept].select_dtypes(float).sum(min_count=1) if summed else pd.Series(dtype=float)
    return pd.concat([frame[kept], rest.to_frame(f"({np.count_nonzero(~kept):,} {what})").T])


def _weights(allocation: "Allocation", room: Room) -> Exhibit:
    table = allocation.table
    sizes = table[["weight", "held", "benchmark"]].abs().max(axis=1)
    listed = (sizes > 0) | table["posterior"].notna()
    frame = _largest(table[listed].drop(columns=list(_RETURNS)), sizes[listed], room.assets, "other assets")
    frame = frame.join(table[list(_RETURNS)].set_axis(table.index.astype("str")))
    totals = table.drop(columns=list(_RETURNS)).sum(min_count=1)
    cash = pd.concat([1 - totals[["benchmark", "weight", "held"]], -totals[["trade"]]])
    if allocation.wealth is not None:
        cash["trade_value"] = -totals["trade_value"] - allocation.cost * allocation.wealth
    ends = pd.DataFrame([cash, totals[list(_RISKS)]], ["(cash)", "(total)"])
    if not cash[["benchmark", "weight", *["held"] * allocation.from_holdings]].abs().max() > 1e-9:
        ends = ends[1:]
    returns = _RETURNS if table["posterior"].abs().max() > 0 else {}
    caption = "Prior and posterior are expected annual returns over cash. " * bool(returns)
    caption += "The last columns are contributions to annual risk." * bool(allocation.volatility > 0)
    columns = returns | _WEIGHTS | (_TRADES if allocation.from_holdings else {}) | _RISKS
    frame = pd.concat([frame, ends.dropna(how="all")]).rename_axis("Asset")
    return Exhibit("allocation", "Weights and risk", caption, frame, columns)


def _moves(allocation: "Allocation", room: Room) -> Exhibit:
    moves, first = allocation.moves, allocation.since is None
    sizes = moves.abs().sum()
    always = sizes.index.isin([] if first else ["prices", "prior", "risk", "limits"])
    moves = moves.loc[:, always | (sizes >= VISIBLE / 10)]
    views = moves.columns.str.startswith(VIEW)
    labels = [PARTS[part][0] if part in PARTS else f"View: {part.removeprefix(VIEW)}" for part in moves]
    parts = moves.T.set_axis(labels)
    if len(parts) > room.parts:
        most, at = max(room.parts - int(np.count_nonzero(~views)), 2), int(views.argmax())
        grouped = _largest(parts[views], parts[views].abs().sum(axis=1), most, "other views")
        parts = pd.concat([parts[:at], grouped, parts[at:][~views[at:]]])
    ends = allocation.table[["previous", "weight"]].T.set_axis(["Last decision", "Today"])
    whole = pd.concat([ends[:1].dropna(how="all"), parts, ends[1:]])
    weight = parts.abs().sum()
    listed = whole.abs().sum() > 0
    frame = _largest(whole.T[listed], weight[listed], room.abreast, "others").T
    columns = {str(at): Column(name, "") for at, name in enumerate(frame.columns)}
    signed = ~frame.index.isin(ends.index)
    digits = 1 if not len(parts) or parts.abs().to_numpy().max() >= 0.02 else 2
    cells = [
        [format(value, f"{'+' if sign else ''}z.{digits}%") for value in row]
        for row, sign in zip(frame.to_numpy(), signed, strict=True)
    ]
    frame = pd.DataFrame(cells, frame.index, list(columns)).replace(
        rf"^\+0\.0{{{digits}}}%$", "·", regex=True
    )
    frame["size"] = parts.abs().sum(axis=1)
    columns["size"] = Column("In all", ".1%", "The sum of its absolute changes to all the weights.")
    if first:
        heading, caption = "How it is built", "Each row is what one cause adds to the weights."
        frame = frame if len(parts) > 1 else frame[:0]
    else:
        heading = f"Why it moved since {allocation.since:%Y-%m-%d}"
        caption = "Each row is what one cause adds to the weights, after the limits. The rows add up."
    return Exhibit("moves", heading, caption, frame.rename_axis("Cause"), columns)


def _views(allocation: "Allocation", room: Room) -> Exhibit:
    views = allocation.views
    frame = _largest(views, views["gross_effect"], room.views, "other views", summed=False)
    shown = frame[frame.index.isin(views.index)]
    for column in ("prior", "stated", "posterior"):
        frame[column] = pd.Series(
            {name: _figure(row[column], row["kind"]) for name, row in shown.iterrows()}, dtype="str"
        )
    frame.loc[frame["kind"] == "ranking", "stated"] = "order"
    frame["subject"] = frame["subject"].where(frame["subject"] != frame.index.to_numpy())
    frame["largest"] = pd.Series(
        {name: _both_ends(allocation.effects[name]) for name in shown.index}, dtype="str"
    )
    caption = "The posterior blends the views with the prior. Effects assume that no further limit binds."
    caption += " A ranking shows its first place less its last." * bool((views["kind"] == "ranking").any())
    return Exhibit("views", "Views", caption, frame.rename_axis("View"), _VIEWS)


def _figure(value: float, kind: str) -> str | None:
    return None if pd.isna(value) else format(value, "z.2f" if kind == "correlation" else "z.2%")


def _both_ends(effects: pd.Series) -> str | None:
    ends = ((effects.idxmax(), effects.max()), (effects.idxmin(), -effects.min()))
    said = (
        f"{name} {effects[name]:+.{1 if size >= 0.00995 else 2}%}"
        for name, size in ends
        if size >= VISIBLE / 10
    )
    return ", ".join(said) or None


def _categories(allocation: "Allocation", room: Room) -> Exhibit:
    table, parts = allocation.categories, []
    names = table.index.unique("category")[: max(room.categories // 4, 1)]
    for name in names:
        own = table.loc[name]
        own = own[own[["weight", "benchmark"]].abs().max(axis=1) > 0]
        own = _largest(
            own,
            own["volatility_contribution"].fillna(own["weight"]).abs(),
            room.categories // len(names),
            "other labels",
        )
        parts.append(own.set_axis(f"{name}: " + own.index) if len(names) > 1 else own)
    frame = pd.concat(parts) if parts else table
    heading = f"By {names[0]}" if len(names) == 1 else "By category"
    return Exhibit(
        "categories", heading, "", frame.rename_axis("Category") if parts else frame, _WEIGHTS | _RISKS
    )


def _limits(allocation: "Allocation", room: Room) -> Exhibit:
    limits = allocation.limits.rename(index=lambda name: (label := limit_label(name))[:1].upper() + label[1:])
    limits["cost"] *= 1e4
    frame = _largest(limits, -pd.Series(range(len(limits))), room.limits, "other limits", summed=False)
    caption = "What would change a year without each. Its cost is that return less the price of the risk."
    return Exhibit("limits", "Limits that bind", caption, frame.rename_axis("Limit"), _LIMITS)


def _stress(allocation: "Allocation", room: Room) -> Exhibit:
    table = allocation.stress
    stated, estimated = table["kind"] == "shock", table["estimated"] > 0
    marks = np.where(stated, " (shock)", np.where(estimated, "*", ""))
    frame = _largest(
        table.set_axis(table.index + marks),
        10 * stated - table["portfolio"],
        room.scenarios,
        "other tests",
        summed=False,
    )
    caption = "Today's weights, held through each past period. " * bool((~stated).any())
    caption += "In a shock, unstated assets move by their betas. " * bool(stated.any())
    caption += "*Assets with no history then move by their betas." * bool(estimated.any())
    return Exhibit("stress", "Stress tests", caption.strip(), frame.rename_axis("Scenario"), _STRESS)

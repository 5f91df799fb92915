"""The memo: its leading sentences, its tables as they are shown, and its page.

The page prints on one sheet of A4 at any size, so each table has its largest rows, and the sum of the rest.
"""

from textwrap import shorten
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.analysis.memo.tables import VIEW, MemoTables
from blresearch.present.columns import (
    EXPECTED,
    LIMITS,
    MOVE_SIZE,
    RISK_SHARES,
    STRESS,
    TRADES,
    VIEWS,
    WEIGHTS,
    Column,
    Columns,
    filled,
)
from blresearch.present.document import Callout, Section, TableBlock, Text, render_page
from blresearch.present.tables import count, frame_table, largest

VISIBLE = 0.0005
"""The least weight that does not round to nothing, at a tenth of a point."""
PARTS = {
    "prices": ("Prices", "the drift of prices"),
    "holdings": ("Your holdings differ", "the gap between your holdings and the strategy's"),
    "rebalancing": ("Rebalancing", "rebalancing"),
    "prior": ("Prior", "the change in the prior"),
    "risk": ("Risk estimates", "the change in estimated risk"),
    "confidence": ("Track records", "the change in the models' track records"),
    "limits": ("Limits", "the limits"),
    "band": ("Band", "the band"),
    "resampling": ("Resampling", "resampling"),
    "strategy": ("The strategy's rule", "the strategy's rule"),
}
"""Each part of a move, as a table and as a sentence name it."""
_LIMITS = {
    "long_only": "no short positions",
    "max_weight": "maximum weight",
    "min_weight": "minimum weight",
    "max_active_weight": "maximum active weight",
    "max_tracking_error": "tracking error",
    "max_volatility": "volatility",
    "max_turnover": "turnover",
    "max_leverage": "leverage",
    "max_cvar": "CVaR",
    "max_trade": "size of each trade",
    "max_participation": "share of daily volume",
    "max_ownership": "share of a company",
    "min_cash": "minimum cash",
    "max_cash": "maximum cash",
}
_LONGEST_NAME = 48


def limit_label(name: str) -> str:
    """A limit as a committee would name it."""
    return _LIMITS.get(name, name)


def points(value: float) -> str:
    """A change of weight, without its sign."""
    return f"{abs(value) * 100:.{1 if abs(value) >= 0.00995 else 2}f} points"


def paragraphs(allocation: MemoTables) -> list[str]:
    """What to do; where that leaves the portfolio; why it moved; and its limits and its worst case."""
    groups = ((_trades,), (_stance, _risk), (_reasons,), (_dearest_limits, _worst))
    said = (" ".join(filter(None, (say(allocation) for say in group))) for group in groups)
    return [paragraph for paragraph in said if paragraph]


def _name(label: object) -> str:
    text = str(label)
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"


def _extremes(changes: pd.Series, up: str, down: str) -> str:
    """The largest rise and the largest fall. `up` and `down` are formats of a name and a size."""
    ends = ((up, changes.idxmax(), changes.max()), (down, changes.idxmin(), -changes.min()))
    return " and ".join(
        form.format(_name(name), points(size)) for form, name, size in ends if size >= VISIBLE / 10
    )


def _trades(allocation: MemoTables) -> str:
    if not allocation.has_trades:
        weights = allocation.weights[allocation.weights != 0]
        leading = weights.abs().sort_values(ascending=False, kind="stable").index[:3]
        listed = ", ".join(f"{weights[name]:.1%} in {_name(name)}" for name in leading)
        others = f", and {count(len(weights) - 3, 'more position')}" if len(weights) > 3 else ""
        cash = f", with {allocation.cash:.1%} in cash" if abs(allocation.cash) >= VISIBLE else ""
        return f"Hold {listed}{others}{cash}." if listed else "Hold cash."
    if not (largest_trades := _extremes(allocation.trades, "buy {1} of {0}", "sell {1} of {0}")):
        banded = "band" in allocation.moves and allocation.moves["band"].any()
        return "No trade is needed" + (": every weight is within its band." if banded else ".")
    money = "" if allocation.wealth is None else f" ({allocation.cost * allocation.wealth:,.0f})"
    return (
        f"Buys and sales come to {allocation.turnover:.1%} of wealth, and cost "
        f"{allocation.cost * 1e4:.1f} bp{money}. Above all, {largest_trades}."
    )


def _stance(allocation: MemoTables) -> str:
    active = allocation.weights - allocation.table["benchmark"]
    if active.isna().all():
        return ""
    if not (bets := _extremes(active, "{1} over in {0}", "{1} under in {0}")):
        return "The portfolio matches its benchmark."
    return f"Its largest bets against the benchmark are {bets}."


def _reasons(allocation: MemoTables) -> str:
    if allocation.since is None:
        return "" if allocation.date is None else "This is the strategy's first decision."
    moves, since = allocation.moves, f"{allocation.since.day} {allocation.since:%B %Y}"
    drift = _extremes(moves["prices"], "added {1} to {0}", "took {1} from {0}")
    said = [f"Since the decision of {since}, prices {drift or 'have not moved the weights'}."]
    if "holdings" in moves and (gap := moves["holdings"].abs().sum()) >= VISIBLE:
        said.append(f"Your holdings differ from the strategy's by {points(gap)} in all.")
    causes = moves.drop(columns=["prices", "holdings", "rebalancing", "band"], errors="ignore")
    sizes = causes.abs().sum()
    if sizes.max() < VISIBLE:
        return " ".join([*said, "Nothing else has moved the targets."])
    part = str(sizes.idxmax())
    view = part.removeprefix(VIEW)
    fate = "end of" if view in allocation.ended_views else "change in"
    cause = PARTS[part][1] if part in PARTS else f"the {fate} the view “{_name(view)}”"
    effect = _extremes(causes[part], "adds {1} to {0}", "takes {1} from {0}")
    if part == "strategy":  # It includes rebalancing, so the targets themselves may be as they were.
        return " ".join([*said, f"From there, {cause} {effect or 'changes the weights a little'}."])
    return " ".join([*said, f"What moved the targets most is {cause}{', which ' * bool(effect)}{effect}."])


def _risk(allocation: MemoTables) -> str:
    if not (volatility := allocation.volatility) > 0:
        return ""
    parts, categories = allocation.table["volatility_contribution"], allocation.categories
    if len(categories):
        parts = categories["volatility_contribution"].loc[categories.index[0][0]]
    tracking = (
        f", and tracking error {allocation.tracking_error:.1%}" if allocation.tracking_error > 0 else ""
    )
    source = f"{parts.max() / volatility:.0%} of it from {_name(parts.idxmax())}"
    return f"Expected volatility is {volatility:.1%} a year ({source}){tracking}."


def _yearly(cost: float) -> str:
    return "less than 0.1 bp a year" if cost < 1e-5 else f"{cost * 1e4:,.1f} bp a year"


def _dearest_limits(allocation: MemoTables) -> str:
    limits = allocation.limits
    if not len(limits):
        return ""
    name, cost = _name(limit_label(limits.index[0])), limits["cost"].iloc[0]
    if len(limits) == 1:
        return f"One limit binds ({name})" + ("." if pd.isna(cost) else f", at a cost of {_yearly(cost)}.")
    dearest = "" if pd.isna(cost) else f"; the dearest ({name}) costs {_yearly(cost)}"
    return f"There are {len(limits):,} binding limits{dearest}."


def _worst(allocation: MemoTables) -> str:
    if not len(allocation.stress) or allocation.stress["portfolio"].min() >= 0:
        return ""
    name = allocation.stress["portfolio"].idxmin()
    own, other = allocation.stress.loc[name, ["portfolio", "benchmark"]]
    against = (
        ""
        if pd.isna(other)
        else f", where the benchmark {'loses' if other < 0 else 'gains'} {abs(other):.1%}"
    )
    return f"In its worst stress test, “{_name(name)}”, it loses {-own:.1%}{against}."


class TableSizes(NamedTuple):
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
    columns: Columns


# No cell wraps, so the page's height follows from these counts.
_PAGE_SIZES = TableSizes(assets=11, parts=9, views=6, categories=6, limits=4, scenarios=11, abreast=9)


_MOST_ROWS = 55
"""Of all the tables together. What is spare goes to the causes, then the views, and then the assets."""


_MOST_NOTES, _LONGEST_NOTE = 3, 160


_SIDE_BY_SIDE = {"categories": "left", "limits": "left", "stress": "right"}


_CSS = """
main { max-width: 978px; display: flex; flex-wrap: wrap; column-gap: 22px; }
header, section { flex: 1 1 100%; min-width: 0; }
#left, #right { flex: 1 1 400px; }
h1 { margin-top: 20px; font-size: 21px; line-height: 1.2; }
h1, th, td { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }
h3 { display: inline; margin-right: 8px; font-size: 14px; }
.note { margin: 2px 0; font-size: 11.5px; line-height: 1.3; }
.verdict { margin-top: 6px; padding: 2px 14px; font-size: 13.5px; line-height: 1.35; }
.verdict p { margin: 5px 0; }
.verdict p:first-child { font-size: 15px; font-weight: 600; }
.table, .printing .table { display: block; margin: 10px 0 0; }
.caption { font-size: 11.5px; line-height: 1.25; }
.tools { display: none; }
.sheet, .printing .sheet { margin-top: 3px; max-height: none; }
table { font-size: 12px; line-height: 1.25; }
th, td, .printing :is(th, td) { position: static; padding: 1px 6px; max-width: 190px; }
thead th { pointer-events: none; }
.numeric tbody th { width: auto; min-width: 0; }
.moves thead th + th { max-width: 100px; }
:is(.moves, .views) tbody th { max-width: 260px; }
.name { font-weight: normal; }
tr:is([data-name="Last decision"], [data-name="Today"], [data-name="(total)"]) * { font-weight: 700; }
#notes { margin-top: 8px; }
.printing h1 { margin-top: 0; }
@page { size: A4; margin: 10mm 12mm; @bottom-right { content: none; } }
"""


def title(allocation: MemoTables) -> str:
    """What the memo is of."""
    day = allocation.date
    return "Portfolio" if day is None else f"Portfolio of {allocation.strategy} on {day:%Y-%m-%d}"


def exhibits(allocation: MemoTables, most: TableSizes) -> list[Exhibit]:
    """The tables that have anything to show, without their empty columns."""
    made = (make(allocation, most) for make in (_weights, _moves, _views, _categories, _limits, _stress))
    return [each._replace(columns=filled(each.frame, each.columns)) for each in made if len(each.frame)]


def page_html(allocation: MemoTables) -> str:
    """The whole page, as one file that opens offline."""
    most, shown = _PAGE_SIZES, exhibits(allocation, _PAGE_SIZES)
    for table_name in ("parts", "views", "assets"):
        if (spare := _MOST_ROWS - _rows(shown)) > 0:
            most = most._replace(**{table_name: getattr(most, table_name) + spare})
            shown = exhibits(allocation, most)
            most = most._replace(**{table_name: getattr(most, table_name) - (_MOST_ROWS - _rows(shown))})
    places: dict[str, list[TableBlock]] = {}
    for each in shown:
        table = frame_table(each.frame, str(each.frame.index.name), each.columns)
        sheet = TableBlock(table, each.heading, each.caption, each.name)
        places.setdefault(_SIDE_BY_SIDE.get(each.name, "tables"), []).append(sheet)
    notes = [shorten(note, _LONGEST_NOTE, placeholder="…") for note in allocation.notes[:_MOST_NOTES]]
    if (more := len(allocation.notes) - len(notes)) > 0:
        notes.append(f"There {'is' if more == 1 else 'are'} {count(more, 'more note')} in portfolio.parquet.")
    sections = [
        Section("summary", "", [Callout(paragraphs(allocation))]),
        *(Section(place, "", sheets) for place, sheets in places.items()),
        Section("notes", "", [Text(note) for note in notes]),
    ]
    subtitle = "Weights are shares of wealth. A point is 1% of wealth, and a basis point (bp) is 0.01%."
    if allocation.binding and not len(allocation.limits):
        subtitle += f" Binding: {shorten(allocation.binding, 50, placeholder='…')}."
    return render_page(title(allocation), subtitle, sections, _CSS)


def _rows(shown: list[Exhibit]) -> int:
    """The height of the tables in rows. A heading with its caption takes about three."""
    heights = {"tables": 0, "left": 0, "right": 0}
    for each in shown:
        heights[_SIDE_BY_SIDE.get(each.name, "tables")] += len(each.frame) + 3
    return heights["tables"] + max(heights["left"], heights["right"])


def _largest(
    frame: pd.DataFrame, sizes: pd.Series, most: int, what: str, summed: bool = True
) -> pd.DataFrame:
    """At most `most` rows, in their own order. If some are left out, the last row stands for them."""
    frame = frame.set_axis(frame.index.astype("str"))
    if len(frame) <= most:
        return frame
    kept = np.zeros(len(frame), bool)
    kept[largest(sizes, most - 1)] = True
    rest = frame[~kept].select_dtypes(float).sum(min_count=1) if summed else pd.Series(dtype=float)
    return pd.concat([frame[kept], rest.to_frame(f"({np.count_nonzero(~kept):,} {what})").T])


def _weights(allocation: MemoTables, most: TableSizes) -> Exhibit:
    table = allocation.table
    sizes = table[["weight", "held", "benchmark"]].abs().max(axis=1)
    listed = (sizes > 0) | table["posterior"].notna()
    frame = _largest(table[listed].drop(columns=list(EXPECTED)), sizes[listed], most.assets, "other assets")
    frame = frame.join(table[list(EXPECTED)].set_axis(table.index.astype("str")))
    totals = table.drop(columns=list(EXPECTED)).sum(min_count=1)
    cash = pd.concat([1 - totals[["benchmark", "weight", "held"]], -totals[["trade"]]])
    if allocation.wealth is not None:
        cash["trade_value"] = -totals["trade_value"] - allocation.cost * allocation.wealth
    ends = pd.DataFrame([cash, totals[list(RISK_SHARES)]], ["(cash)", "(total)"])
    if not cash[["benchmark", "weight", *["held"] * allocation.from_holdings]].abs().max() > 1e-9:
        ends = ends[1:]
    returns = EXPECTED if table["posterior"].abs().max() > 0 else {}
    caption = "Prior and posterior are expected annual returns over cash. " * bool(returns)
    caption += "The last columns are contributions to annual risk." * bool(allocation.volatility > 0)
    columns = returns | WEIGHTS | (TRADES if allocation.has_trades else {}) | RISK_SHARES
    frame = pd.concat([frame, ends.dropna(how="all")]).rename_axis("Asset")
    return Exhibit("allocation", "Weights and risk", caption, frame, columns)


def _moves(allocation: MemoTables, most: TableSizes) -> Exhibit:
    moves, first = allocation.moves, allocation.since is None
    sizes = moves.abs().sum()
    always = sizes.index.isin([] if first else ["prices", "prior", "risk", "limits"])
    moves = moves.loc[:, always | (sizes >= VISIBLE / 10)]
    views = moves.columns.str.startswith(VIEW)
    labels = [PARTS[part][0] if part in PARTS else f"View: {part.removeprefix(VIEW)}" for part in moves]
    parts = moves.T.set_axis(labels)
    if len(parts) > most.parts:
        rows, at = max(most.parts - int(np.count_nonzero(~views)), 2), int(views.argmax())
        grouped = _largest(parts[views], parts[views].abs().sum(axis=1), rows, "other views")
        parts = pd.concat([parts[:at], grouped, parts[at:][~views[at:]]])
    ends = allocation.table[["previous", "weight"]].T.set_axis(["Last decision", "Today"])
    whole = pd.concat([ends[:1].dropna(how="all"), parts, ends[1:]])
    weight = parts.abs().sum()
    listed = whole.abs().sum() > 0
    frame = _largest(whole.T[listed], weight[listed], most.abreast, "others").T
    columns = {str(at): Column(name) for at, name in enumerate(frame.columns)}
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
    columns["size"] = MOVE_SIZE
    if first:
        heading, caption = (
            "How it is built",
            "What the prior and each view ask for, and what the limits change.",
        )
        frame = frame if len(parts) > 1 else frame[:0]
    else:
        heading = f"Why it moved since {allocation.since:%Y-%m-%d}"
        caption = "Each row is what one cause adds to the weights, after the limits. The rows add up."
    return Exhibit("moves", heading, caption, frame.rename_axis("Cause"), columns)


def _views(allocation: MemoTables, most: TableSizes) -> Exhibit:
    views = allocation.views
    frame = _largest(views, views["gross_effect"], most.views, "other views", summed=False)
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
    caption = "A view's effect is the weights with it less those without it."
    caption += " A ranking shows its first place less its last." * bool((views["kind"] == "ranking").any())
    return Exhibit("views", "Views", caption, frame.rename_axis("View"), VIEWS)


def _figure(value: float, kind: str) -> str | None:
    return None if pd.isna(value) else format(value, "z.2f" if kind == "correlation" else "z.2%")


def _both_ends(effects: pd.Series) -> str | None:
    if effects.isna().any():
        return None
    ends = ((effects.idxmax(), effects.max()), (effects.idxmin(), -effects.min()))
    said = (
        f"{name} {effects[name]:+.{1 if size >= 0.00995 else 2}%}"
        for name, size in ends
        if size >= VISIBLE / 10
    )
    return ", ".join(said) or None


def _categories(allocation: MemoTables, most: TableSizes) -> Exhibit:
    table, parts = allocation.categories, []
    names = table.index.unique("category")[: max(most.categories // 4, 1)]
    for name in names:
        own = table.loc[name]
        own = own[own[["weight", "benchmark"]].abs().max(axis=1) > 0]
        own = _largest(
            own,
            own["volatility_contribution"].fillna(own["weight"]).abs(),
            most.categories // len(names),
            "other labels",
        )
        parts.append(own.set_axis(f"{name}: " + own.index) if len(names) > 1 else own)
    frame = pd.concat(parts) if parts else table
    heading = f"By {names[0]}" if len(names) == 1 else "By category"
    return Exhibit(
        "categories", heading, "", frame.rename_axis("Category") if parts else frame, WEIGHTS | RISK_SHARES
    )


def _limits(allocation: MemoTables, most: TableSizes) -> Exhibit:
    limits = allocation.limits.rename(index=lambda name: (label := limit_label(name))[:1].upper() + label[1:])
    limits["cost"] *= 1e4
    frame = _largest(limits, -pd.Series(range(len(limits))), most.limits, "other limits", summed=False)
    caption = "What would change a year without each. Its cost is that return less the price of the risk."
    return Exhibit("limits", "Limits that bind", caption, frame.rename_axis("Limit"), LIMITS)


def _stress(allocation: MemoTables, most: TableSizes) -> Exhibit:
    table = allocation.stress
    stated, estimated = table["kind"] == "shock", table["estimated"] > 0
    marks = np.where(stated, " (shock)", np.where(estimated, "*", ""))
    frame = _largest(
        table.set_axis(table.index + marks),
        10 * stated - table["portfolio"],
        most.scenarios,
        "other tests",
        summed=False,
    )
    caption = "Today's weights, held through each past period. " * bool((~stated).any())
    caption += "In a shock, unstated assets move by their betas. " * bool(stated.any())
    caption += "*Assets with no history then move by their betas." * bool(estimated.any())
    return Exhibit("stress", "Stress tests", caption.strip(), frame.rename_axis("Scenario"), STRESS)

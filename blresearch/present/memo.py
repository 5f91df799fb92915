"""The memo: its leading sentences, its chart, its tables as they are shown, and its page.

The page prints on one sheet of A4 at any size, so each table has its largest rows, and the sum of the rest.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from textwrap import shorten
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.allocation import Constraints
from blresearch.analysis.memo.tables import VIEW, MemoTables
from blresearch.present import charts, wording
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
from blresearch.present.document import (
    Block,
    Callout,
    Section,
    TableBlock,
    Text,
    captioned,
    figure,
    render_fragment,
    render_page,
)
from blresearch.present.tables import count, frame_table, largest
from blresearch.results import names

VISIBLE = 0.0005
"""The least weight that does not round to nothing, at a tenth of a point."""
_CAUSES = {
    "prior": "the change in the prior",
    "risk": "the change in estimated risk",
    "confidence": "the change in the models' track records",
    "limits": "the limits",
    "resampling": "resampling",
    "strategy": "the strategy's rule",
}
_BOUNDS = "|".join(each.name for each in fields(Constraints) if each.name.startswith(("max_", "min_")))
_LONGEST_NAME, _SHORT_NAME, _MOST_NAMED, _MOST_BARS = 90, 32, 3, 10
_LONGEST_LIST = 130  # Characters. Long names are given whole, so fewer of them are listed.


def _plainly(notes: Iterable[str]) -> list[str]:
    """Notes with the limits' settings, such as max_turnover, in a committee's words."""
    return [re.sub(rf"\b({_BOUNDS})\b", lambda name: f"the {wording.limit(name[0])}", note) for note in notes]


def footnotes(allocation: MemoTables) -> list[str]:
    """The notes that do not lead the memo as doubts, and the binding limits if they have no table."""
    notes = _plainly(allocation.notes[len(allocation.doubts) :])
    if allocation.binding and not len(allocation.limits):
        notes.append(f"Binding: {_name(', '.join(map(wording.limit, allocation.binding.split(', '))))}.")
    return notes


def points(value: float) -> str:
    """A change of weight, without its sign."""
    return f"{abs(value) * 100:.{1 if abs(value) >= 0.00995 else 2}f} points"


def title(allocation: MemoTables) -> str:
    """What the memo is of."""
    if allocation.date is None:
        return allocation.title or "Portfolio"
    whose = f"{allocation.title}: portfolio" if allocation.title else f"Portfolio of {allocation.strategy}"
    return f"{whose} on {allocation.date:%Y-%m-%d}"


def facts(allocation: MemoTables) -> dict[str, str]:
    """The fund's size, the strategy and the source of the data, as far as they are known."""
    known = {
        "Fund size": None if allocation.wealth is None else _money(allocation, allocation.wealth),
        "Strategy": allocation.strategy if allocation.title else None,
        "Data": allocation.source.rstrip(".") or "not described",
    }
    return {name: text for name, text in known.items() if text}


def subtitle(allocation: MemoTables) -> str:
    """The `facts` on one line."""
    return " ".join(f"{name}: {text}." for name, text in facts(allocation).items())


def paragraphs(allocation: MemoTables) -> list[str]:
    """Any doubt, then the decision, and then what lies behind it."""
    return [*_plainly(allocation.doubts), *_decision(allocation), *_grounds(allocation)]


def _decision(allocation: MemoTables) -> list[str]:
    """What to do; what that costs; and where it leaves the portfolio."""
    return _said(allocation, (_trades,), (_start, _cost, _hedges), (_stance, _risk))


def _grounds(allocation: MemoTables) -> list[str]:
    """Why it moved; and its limits and its worst case."""
    return _said(allocation, (_reasons,), (_dearest_limits, _worst))


def _said(allocation: MemoTables, *groups: Iterable[Callable[[MemoTables], str]]) -> list[str]:
    said = (" ".join(filter(None, (say(allocation) for say in group))) for group in groups)
    return list(filter(None, said))


def _name(label: object, longest: int = _LONGEST_NAME) -> str:
    return names.shorten([label], longest)[0]


def _day(date: pd.Timestamp) -> str:
    return f"{date.day} {date:%B %Y}"


def _money(allocation: MemoTables, amount: float) -> str:
    return f"{allocation.currency or ''} {amount:,.0f}".strip()


def _listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _leading(sizes: pd.Series) -> str:
    """The largest of those that are above zero, such as "A (3.0 points), B (1.2 points) and 4 more"."""
    sizes = sizes[sizes >= VISIBLE / 10].sort_values(ascending=False, kind="stable")
    said = [f"{_name(name)} ({points(size)})" for name, size in sizes.head(_MOST_NAMED).items()]
    while len(_listed(said)) > _LONGEST_LIST:
        said.pop()
    return _listed(said + [f"{len(sizes) - len(said):,} more"] * (len(sizes) > len(said)))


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
    sides = {"Buy": _leading(allocation.trades), "Sell": _leading(-allocation.trades)}
    if said := " ".join(f"{side} {listed}." for side, listed in sides.items() if listed):
        return said
    banded = "band" in allocation.moves and allocation.moves["band"].any()
    return "No trade is needed" + (": every weight is within its band." if banded else ".")


def _start(allocation: MemoTables) -> str:
    if allocation.from_holdings or allocation.since is None:
        return ""
    return (
        f"No holdings were given, so the trades start from the backtest's decision of "
        f"{_day(allocation.since)}, as prices have moved it."
    )


def _cost(allocation: MemoTables) -> str:
    if not allocation.has_trades or allocation.turnover < VISIBLE / 10:
        return ""
    wealth, cost = allocation.wealth, allocation.cost
    money = "" if wealth is None else f" ({_money(allocation, cost * wealth)})"
    return (
        f"Buys and sales come to {allocation.turnover:.1%} of the fund, and cost {cost * 1e4:.1f} bp{money}."
    )


def _hedges(allocation: MemoTables) -> str:
    if allocation.forwards is None:
        return ""
    sales = [
        f"{code} for {weight:.1%} of the fund" if np.isnan(amount) else f"{code} {amount:,.0f}"
        for code, weight, amount in allocation.forwards.itertuples()
    ]
    return f"The hedges take forward sales, in all, of {_listed(sales)}."


def _stance(allocation: MemoTables) -> str:
    if (active := allocation.table["active"]).isna().all():
        return ""
    if not (
        bets := _extremes(active, "the largest overweight is {} ({})", "the largest underweight is {} ({})")
    ):
        return "The target matches the benchmark."
    return f"Against the benchmark, {bets}."


def _reasons(allocation: MemoTables) -> str:
    if allocation.since is None:
        return "" if allocation.date is None else "This is the strategy's first decision."
    moves, since = allocation.moves, _day(allocation.since)
    drift = _extremes(moves["prices"], "added {1} to {0}", "took {1} from {0}")
    said = [f"Since the backtest's decision of {since}, prices {drift or 'have not moved the weights'}."]
    if "holdings" in moves and (gap := moves["holdings"].abs().sum()) >= VISIBLE:
        said.append(f"Your holdings differ from the backtest's by {points(gap)} in all.")
    causes = moves.drop(columns=["prices", "holdings", "rebalancing", "band"], errors="ignore")
    sizes = causes.abs().sum()
    if sizes.max() < VISIBLE:
        return " ".join([*said, "Nothing else has moved the targets."])
    part = str(sizes.idxmax())
    view = part.removeprefix(VIEW)
    fate = "end of" if view in allocation.ended_views else "change in"
    cause = _CAUSES[part] if part in _CAUSES else f"the {fate} the view “{_name(view)}”"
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
    return f"Ex-ante volatility is {volatility:.1%} a year ({source}){tracking}."


def _yearly(cost: float) -> str:
    return "less than 0.1 bp a year" if cost < 1e-5 else f"{cost * 1e4:,.1f} bp a year"


def _dearest_limits(allocation: MemoTables) -> str:
    limits = allocation.limits
    if not len(limits):
        return ""
    label, (level, cost) = _name(wording.limit(limits.index[0])), limits[["level", "cost"]].iloc[0]
    name = label if pd.isna(level) or limits.index[0] == "long_only" else f"{label}, {level}"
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
_MOST_NOTES, _LONGEST_NOTE = 3, 240
_PLACES = {"allocation": "trades", "categories": "left", "limits": "left", "stress": "right"}
_WRAPPED = {"author": 70, "words": 200, "largest": 160, "level": 70}
"""The columns of text, with their least widths in pixels."""
_RISK_SHARES = "volatility_contribution tracking_error_contribution"
_UNITS = "A point is 1% of the fund, and a basis point (bp) is 0.01%."
# print.js sets --width, so that the page has the shape of --sheet. A4 has room for 703 by 1,047 pixels.
_CSS = """
main { max-width: 978px; display: flex; flex-wrap: wrap; column-gap: 22px; }
header, section { flex: 1 1 100%; min-width: 0; }
#summary { flex: 1 1 460px; }
#bets { flex: 1 1 420px; }
#bets:not(:has(figure)) { display: none; }
#left { flex: 1 1 500px; }
#right { flex: 1 1 340px; }
h1 { margin-top: 20px; font-size: 21px; line-height: 1.2; }
h3 { display: inline; margin-right: 8px; font-size: 14px; }
.note { margin: 2px 0; font-size: 11.5px; line-height: 1.3; }
header .note { font-size: 13px; }
.verdict { margin-top: 8px; padding: 2px 14px; font-size: 13px; line-height: 1.35; }
.verdict p { margin: 5px 0; }
.verdict p:first-child { font-size: 15px; font-weight: 600; }
#doubts .verdict { border-color: #c93c4b; background: #fdf2f3; }
.gallery { margin: 8px 0 0; }
figure { flex-basis: 100%; }
.table, .printing .table { display: block; margin: 10px 0 0; }
.caption, figcaption { font-size: 11.5px; line-height: 1.25; }
.tools { display: none; }
.sheet, .printing .sheet { margin-top: 3px; max-height: none; }
table { font-size: 12px; line-height: 1.25; }
th, td, .printing :is(th, td) { position: static; padding: 1px 6px; }
thead th { pointer-events: none; }
.numeric tbody th { width: auto; min-width: 110px; }
.views .numeric tbody th { min-width: 96px; }
#grounds p { margin: 6px 0 0; font-size: 13px; line-height: 1.35; }
.name { font-weight: normal; }
.allocation :is(td:nth-child(-n + 4)), tr[data-name="(total)"] * { font-weight: 700; }
#notes { margin-top: 8px; }
.printing h1 { margin-top: 0; }
@page { size: A4; margin: 10mm 12mm; @bottom-right { content: none; } }
.printing main { --sheet: 1.42; width: calc(var(--width) * 1px); }
@media print { .printing main { zoom: calc(698 / var(--width)); } }
"""


def exhibits(allocation: MemoTables, most: TableSizes = _PAGE_SIZES) -> list[Exhibit]:
    """The tables that have anything to show, without their empty columns."""
    made = (make(allocation, most) for make in (_weights, _views, _moves, _categories, _limits, _stress))
    return [each._replace(columns=filled(each.frame, each.columns)) for each in made if len(each.frame)]


def _block(exhibit: Exhibit) -> TableBlock:
    name, heading, caption, frame, columns = exhibit
    return TableBlock(frame_table(frame, str(frame.index.name), columns), heading, caption, name)


def page_html(allocation: MemoTables) -> str:
    """The whole page, as one file that opens offline."""
    places: dict[str, list[Block]] = {
        "trades": [],
        "grounds": [Text(each, True) for each in _grounds(allocation)],
    }
    css = [_CSS]
    for each in exhibits(allocation):
        places.setdefault(_PLACES.get(each.name, "grounds"), []).append(_block(each))
        css += [
            f".{each.name} .numeric tr > :nth-child({at}) "
            f"{{ min-width: {_WRAPPED[name]}px; text-align: left; white-space: normal; }}"
            for at, name in enumerate(each.columns, 2)
            if name in _WRAPPED
        ]
    doubts = _plainly(allocation.doubts)
    notes = [shorten(note, _LONGEST_NOTE, placeholder="…") for note in footnotes(allocation)]
    if (more := len(notes) - _MOST_NOTES) > 0:
        notes[_MOST_NOTES:] = [f"And {count(more, 'more note')}, in portfolio.parquet and the workbook."]
    sections = [
        Section("doubts", "", [Callout(doubts)]) if doubts else None,
        Section("summary", "", [Callout(_decision(allocation))]),
        Section("bets", "", [figure(bets, allocation)]),
        *(Section(place, "", sheets) for place, sheets in places.items()),
        Section("notes", "", [Text(note) for note in (*notes, _UNITS)]),
    ]
    return render_page(title(allocation), subtitle(allocation), sections, "".join(css))


def notebook_html(allocation: MemoTables) -> str:
    """The decision, its trades and its views, as a fragment of HTML with no script."""
    tables = [_block(each) for each in exhibits(allocation) if each.name in ("allocation", "views")]
    notes = [subtitle(allocation), *footnotes(allocation)]
    return render_fragment(title(allocation), paragraphs(allocation), tables, notes)


@captioned("Bars are the targets, and ticks the weights before the trades.")
def bets(allocation: MemoTables) -> charts.Chart:
    """The largest over- and underweights or, with no benchmark, the largest weights."""
    table = allocation.table
    relative, base = table["benchmark"].notna().any(), table["benchmark"].fillna(0)
    both = table[["weight", "held"] if allocation.has_trades else ["weight"]].sub(base, axis=0)
    sizes = both.abs().max(axis=1)
    if not (visible := int((sizes >= VISIBLE / 10).sum())):
        raise charts.NothingToDrawError("The portfolio matches its benchmark.")
    # Each side gets its rows, as the many small underweights of a long-only fund would otherwise get none.
    ranks = sizes[sizes >= VISIBLE / 10].groupby(both["weight"] < 0).rank(method="first", ascending=False)
    shown = both.loc[ranks.nsmallest(_MOST_BARS).index].sort_values("weight", ascending=False)
    places, after = np.arange(len(shown)), shown["weight"].to_numpy()
    hover = {"hovertext": charts.escaped(shown.index), "hovertemplate": "%{hovertext}: %{x:.2%}"}
    colours = {"marker": {"color": [charts.RED if each < 0 else charts.BLUE for each in after]}}
    traces = [charts.bars(after, places, "Target", charts.BLUE, orientation="h", width=0.6) | hover | colours]
    if allocation.has_trades:
        tick = {"symbol": "line-ns-open", "color": charts.INK, "size": 11, "line": {"width": 2}}
        traces.append(charts.dots(shown["held"].to_numpy(), places, tick, name="Before") | hover)
    heading = "over- and underweights" if relative else "weights"
    heading = f"Largest {heading}" if visible > _MOST_BARS else heading.capitalize()
    labels = charts.escaped(names.shorten(shown.index, _SHORT_NAME))
    x = charts.percent_axis(nticks=5, tickangle=0, zerolinecolor=charts.MUTED)
    return charts.by_row(heading, traces, x, labels, len(shown) - 2, least=210, showlegend=False)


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
        f"{effects[name]:+.{1 if size >= 0.00995 else 2}%}".replace("-", "−") + f" {_name(name, _SHORT_NAME)}"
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

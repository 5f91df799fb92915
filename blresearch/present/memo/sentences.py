"""The memo in words: its heading, the decision, its grounds and the notes."""

import re
from collections.abc import Callable, Iterable
from dataclasses import fields

import numpy as np
import pandas as pd

from blresearch.allocation import Constraints
from blresearch.analysis.memo.tables import VIEW, MemoTables
from blresearch.present import wording
from blresearch.present.tables import count, listed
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
_LONGEST_NAME, SHORT_NAME, _MOST_NAMED = 90, 32, 3
_LONGEST_LIST = 130  # Characters. Long names are given whole, so fewer of them are listed.


def plainly(notes: Iterable[str]) -> list[str]:
    """Notes with the limits' settings, such as max_turnover, in a committee's words."""
    return [re.sub(rf"\b({_BOUNDS})\b", lambda name: f"the {wording.limit(name[0])}", note) for note in notes]


def footnotes(allocation: MemoTables) -> list[str]:
    """The notes that do not lead the memo as doubts, and the binding limits if they have no table."""
    notes = plainly(allocation.notes[len(allocation.doubts) :])
    if allocation.binding and not len(allocation.limits):
        notes.append(f"Binding: {short_name(', '.join(map(wording.limit, allocation.binding.split(', '))))}.")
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
    return [*plainly(allocation.doubts), *decision(allocation), *grounds(allocation)]


def decision(allocation: MemoTables) -> list[str]:
    """What to do; what that costs; and where it leaves the portfolio."""
    return _said(allocation, (_trades,), (_start, _cost, _hedges), (_stance, _risk))


def grounds(allocation: MemoTables) -> list[str]:
    """Why it moved; and its limits and its worst case."""
    return _said(allocation, (_reasons,), (_dearest_limits, _worst))


def _said(allocation: MemoTables, *groups: Iterable[Callable[[MemoTables], str]]) -> list[str]:
    said = (" ".join(filter(None, (say(allocation) for say in group))) for group in groups)
    return list(filter(None, said))


def short_name(label: object, longest: int = _LONGEST_NAME) -> str:
    return names.shorten([label], longest)[0]


def _day(date: pd.Timestamp) -> str:
    return f"{date.day} {date:%B %Y}"


def _money(allocation: MemoTables, amount: float) -> str:
    return f"{allocation.currency or ''} {amount:,.0f}".strip()


def _leading(sizes: pd.Series) -> str:
    """The largest of those that are above zero, such as "A (3.0 points), B (1.2 points) and 4 more"."""
    sizes = sizes[sizes >= VISIBLE / 10].sort_values(ascending=False, kind="stable")
    said = [f"{short_name(name)} ({points(size)})" for name, size in sizes.head(_MOST_NAMED).items()]
    while len(listed(said)) > _LONGEST_LIST:
        said.pop()
    return listed(said + [f"{len(sizes) - len(said):,} more"] * (len(sizes) > len(said)))


def _extremes(changes: pd.Series, up: str, down: str) -> str:
    """The largest rise and the largest fall. `up` and `down` are formats of a name and a size."""
    ends = ((up, changes.idxmax(), changes.max()), (down, changes.idxmin(), -changes.min()))
    return " and ".join(
        form.format(short_name(name), points(size)) for form, name, size in ends if size >= VISIBLE / 10
    )


def _trades(allocation: MemoTables) -> str:
    if not allocation.has_trades:
        weights = allocation.weights[allocation.weights != 0]
        leading = weights.abs().sort_values(ascending=False, kind="stable").index[:3]
        held = ", ".join(f"{weights[name]:.1%} in {short_name(name)}" for name in leading)
        others = f", and {count(len(weights) - 3, 'more position')}" if len(weights) > 3 else ""
        cash = f", with {allocation.cash:.1%} in cash" if abs(allocation.cash) >= VISIBLE else ""
        return f"Hold {held}{others}{cash}." if held else "Hold cash."
    sides = {"Buy": _leading(allocation.trades), "Sell": _leading(-allocation.trades)}
    if said := " ".join(f"{side} {assets}." for side, assets in sides.items() if assets):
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
    return f"The hedges take forward sales, in all, of {listed(sales)}."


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
    cause = _CAUSES[part] if part in _CAUSES else f"the {fate} the view “{short_name(view)}”"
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
    source = f"{parts.max() / volatility:.0%} of it from {short_name(parts.idxmax())}"
    return f"Ex-ante volatility is {volatility:.1%} a year ({source}){tracking}."


def _yearly(cost: float) -> str:
    return "less than 0.1 bp a year" if cost < 1e-5 else f"{cost * 1e4:,.1f} bp a year"


def _dearest_limits(allocation: MemoTables) -> str:
    limits = allocation.limits
    if not len(limits):
        return ""
    label, (level, cost) = short_name(wording.limit(limits.index[0])), limits[["level", "cost"]].iloc[0]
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
    return f"In its worst stress test, “{short_name(name)}”, it loses {-own:.1%}{against}."

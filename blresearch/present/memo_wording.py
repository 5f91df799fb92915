"""The plain sentences that lead the memo."""

import pandas as pd

from blresearch.analysis.memo.figures import VIEW, Figures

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


def paragraphs(allocation: Figures) -> list[str]:
    """What to do; where that leaves the portfolio; why it moved; and its limits and its worst case."""
    groups = ((_trades,), (_stance, _risk), (_reasons,), (_limits, _worst))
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


def _trades(allocation: Figures) -> str:
    if not allocation.from_holdings:
        weights = allocation.weights[allocation.weights != 0]
        largest = weights.abs().sort_values(ascending=False, kind="stable").index[:3]
        listed = ", ".join(f"{weights[name]:.1%} in {_name(name)}" for name in largest)
        others = (
            f", and {len(weights) - 3:,} more position{'s' * (len(weights) > 4)}" if len(weights) > 3 else ""
        )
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


def _stance(allocation: Figures) -> str:
    active = allocation.weights - allocation.table["benchmark"]
    if active.isna().all():
        return ""
    if not (bets := _extremes(active, "{1} over in {0}", "{1} under in {0}")):
        return "The portfolio matches its benchmark."
    return f"Its largest bets against the benchmark are {bets}."


def _reasons(allocation: Figures) -> str:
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


def _risk(allocation: Figures) -> str:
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


def _limits(allocation: Figures) -> str:
    limits = allocation.limits
    if not len(limits):
        return ""
    name, cost = _name(limit_label(limits.index[0])), limits["cost"].iloc[0]
    if len(limits) == 1:
        return f"One limit binds ({name})" + ("." if pd.isna(cost) else f", at a cost of {_yearly(cost)}.")
    dearest = "" if pd.isna(cost) else f"; the dearest ({name}) costs {_yearly(cost)}"
    return f"There are {len(limits):,} binding limits{dearest}."


def _worst(allocation: Figures) -> str:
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

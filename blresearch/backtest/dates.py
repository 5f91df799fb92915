"""The bars on which a study decides, each with its eligible assets."""

from collections.abc import Hashable, Iterator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from blresearch.context import DecisionContext
from blresearch.core.arrays import Mask, Positions
from blresearch.core.errors import ConfigError
from blresearch.core.spans import is_daily, split, to_bars
from blresearch.costs import CostModel
from blresearch.market import History, Panel
from blresearch.risk import CovarianceModel
from blresearch.risk.estimates import Estimates

Days = NDArray[np.datetime64]


def decision_rows(
    panel: Panel, rebalance: int | str, anchor: int, offset: int = 0, days: Days | None = None
) -> Positions:
    """The last bar of each calendar period; or, for a number of bars or days, every such bar from `anchor`.

    Each is moved back by `offset` bars, counted on `days` if the dates are known beyond the panel's. The rows
    reach back to the start of the data. The final bar is never one.
    """
    last = len(panel.days) - 1
    if offset and offset >= (bars := period_bars(rebalance, panel.periods_per_year)):
        raise ConfigError(
            f"rebalance_offset must be below {bars}, the bars in a period of {rebalance!r}, and is {offset}."
        )
    count, unit = (rebalance, "d") if isinstance(rebalance, int) else split(rebalance)
    if unit == "d":
        step = to_bars(rebalance, panel.periods_per_year)
        return np.arange((anchor - offset) % step, last, step)
    count *= 12 if unit == "y" else 1
    if count != int(count):
        raise ConfigError(f"rebalance={rebalance!r} is not a whole number of weeks or months.")
    days = _continued(panel.days if days is None else days, offset, panel.periods_per_year)
    if unit == "w":
        # Day zero is a Thursday, and weeks end on Sunday.
        periods = (days.astype("datetime64[D]").astype(int) + 3) // 7
    else:
        periods = days.astype("datetime64[M]").astype(int)
    rows = np.flatnonzero(np.diff(periods // int(count))) - offset
    return rows[(rows >= 0) & (rows < last)]


def _continued(days: Days, bars: int, periods_per_year: float) -> Days:
    """`days` and so many more, to find the end of an unfinished period. They are taken to have no holiday."""
    steps, last = np.arange(1, bars + 1), days[-1].astype("datetime64[D]")
    if periods_per_year <= 12:
        later = last.astype("datetime64[M]") + steps * round(12 / periods_per_year)
    elif is_daily(periods_per_year):
        week = np.arange(7) < round(periods_per_year / 52)
        later = np.busday_offset(last, steps, "backward", week)
    else:
        later = last + steps * round(365 / periods_per_year)
    return np.append(days, later.astype(days.dtype))


def period_bars(rebalance: int | str, periods_per_year: float) -> int:
    """The usual number of bars between decisions."""
    return round(holding_years(rebalance, periods_per_year) * periods_per_year)


def holding_years(rebalance: int | str, periods_per_year: float) -> float:
    """The usual time between decisions. The actual gap would depend on where the data ends."""
    count, unit = (rebalance, "d") if isinstance(rebalance, int) else split(rebalance)
    if unit == "d":
        return to_bars(rebalance, periods_per_year) / periods_per_year
    return max(count / {"w": 52, "m": 12, "y": 1}[unit], 1 / periods_per_year)


def members_on(panel: Panel, rows: Positions) -> Mask:
    """Row by asset: in the universe, and priced or only halted.

    Leaving a halted asset out would move the benchmark, and with it every weight, for a day's holiday.
    """
    members = panel.tradable[rows]
    for at, asset in zip(*np.nonzero(panel.halted(rows)), strict=True):
        last = rows[at] - 1
        while not panel.priced[last, asset]:
            last -= 1
        members[at, asset] = panel.tradable[last, asset]
    return members


def contexts(
    panel: Panel,
    estimator: CovarianceModel | None,
    rows: Positions,
    first: int = 0,
    costs: CostModel | None = None,
    estimates: Estimates | None = None,
) -> Iterator[DecisionContext]:
    """Each row's context, which lasts until the next is drawn. No asset is eligible before row `first`."""
    periods = panel.periods_per_year
    model = None
    if estimator is not None:
        model = (
            estimator.start(periods) if estimates is None else estimates.start(estimator, panel, rows, first)
        )
    in_universe = members_on(panel, rows)
    old_enough = in_universe & (panel.age[rows] >= (0 if estimator is None else estimator.shortest(periods)))
    old_enough[rows < first] = False
    halts: list[bool] = np.asarray((in_universe & ~panel.priced[rows]).any(axis=1)).tolist()
    memo: dict[Hashable, object] = {}
    context, costs_on = None, None if costs is None else partial(costs.on, panel)
    for row, members, assets, halted in zip(
        rows.tolist(), _positions(in_universe), _positions(old_enough), halts, strict=True
    ):
        if context is not None and not context.kept:
            context.clear()
        history = History(panel, row, memo)
        candidates = assets
        if model is not None and len(assets):
            assets = model.covered(history, assets)
        unpriced = ~panel.priced[row, assets] if halted else None
        context = DecisionContext(
            history,
            assets,
            assets if len(assets) == len(members) else members,
            model,
            unpriced if unpriced is not None and unpriced.any() else None,
            costs_on,
        )
        if len(assets) < len(candidates):
            context.uncovered = np.setdiff1d(candidates, assets, assume_unique=True).tolist()
        yield context


def _positions(masks: Mask) -> Iterator[Positions]:
    """The true cells of each row. While they stay the same, so does the array, which spares comparing."""
    changes = [True, *(masks[1:] != masks[:-1]).any(axis=1).tolist()]
    for mask, changed in zip(masks, changes, strict=False):
        if changed:
            positions = mask.nonzero()[0]
        yield positions

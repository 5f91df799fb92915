"""The bars on which a study decides, each with its eligible assets."""

from collections.abc import Hashable, Iterator
from functools import partial

import numpy as np

from blresearch.context import DecisionContext
from blresearch.core.arrays import Mask, Positions
from blresearch.core.errors import ConfigError
from blresearch.core.spans import split, to_bars
from blresearch.costs import CostModel
from blresearch.market import History, Panel
from blresearch.risk import CovarianceModel


def decision_rows(panel: Panel, rebalance: int | str, anchor: int) -> Positions:
    """The last bar of each calendar period; or, for a number of bars or days, every such bar from `anchor`.

    The rows reach back to the start of the data. The final bar is never one.
    """
    count, unit = (rebalance, "d") if isinstance(rebalance, int) else split(rebalance)
    if unit == "d":
        step = to_bars(rebalance, panel.periods_per_year)
        return np.arange(anchor % step, len(panel.days) - 1, step)
    count *= 12 if unit == "y" else 1
    if count != int(count):
        raise ConfigError(f"rebalance={rebalance!r} is not a whole number of weeks or months.")
    if unit == "w":
        # Day zero is a Thursday, and weeks end on Sunday.
        periods = (panel.days.astype("datetime64[D]").astype(int) + 3) // 7
    else:
        periods = panel.days.astype("datetime64[M]").astype(int)
    return np.flatnonzero(np.diff(periods // int(count)))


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
) -> Iterator[DecisionContext]:
    """Each row's context, which lasts until the next is drawn. No asset is eligible before row `first`."""
    periods = panel.periods_per_year
    model = None if estimator is None else estimator.start(periods)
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

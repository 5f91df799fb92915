"""The decision dates of a run, each with its eligible assets."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from blresearch.arrays import Mask, Positions
from blresearch.context import DecisionContext
from blresearch.costs import CostModel
from blresearch.data.market import History, Panel
from blresearch.risk import CovarianceModel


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
    halts: Any = (in_universe & ~panel.priced[rows]).any(axis=1).tolist()
    memo: dict[Any, Any] = {}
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

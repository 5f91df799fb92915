"""Benchmarks that need no covariance. They hold every member that they name, however young."""

from functools import cached_property
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from blresearch.context import DecisionContext
from blresearch.core.arrays import Array, Positions
from blresearch.core.components import AssetValues, component
from blresearch.core.errors import DataError, listing
from blresearch.io import TableInput, load_table
from blresearch.market import Panel
from blresearch.market.as_of import as_of
from blresearch.views.priors.base import BenchmarkRule, Portfolio, divisors

# A study waits until this share of fixed weights can be bought. One small, late listing does not hold it up.
_NEARLY_WHOLE = 0.95


@component
class EqualWeight(BenchmarkRule):
    """The same weight for each member of the universe.

    Examples
    --------
    >>> import blresearch as bl
    >>> strategy = bl.BlackLitterman(prior=bl.EqualWeight())
    """

    def portfolio(self, context: DecisionContext) -> Portfolio:
        return Portfolio(context.members, np.full(len(context.members), 1 / len(context.members)))


@component
class Cash(BenchmarkRule):
    """Holds nothing. As a prior it gives Π = 0, so that a long-short book holds its views and no more.

    The default budget is then zero: longs and shorts balance, and the book is measured against cash.

    Examples
    --------
    >>> import blresearch as bl
    >>> mandate = bl.Constraints(long_only=False, max_leverage=2)
    >>> neutral = bl.BlackLitterman(prior=bl.Cash(), views=[bl.Score(bl.Momentum())], constraints=mandate)
    """

    def portfolio(self, context: DecisionContext) -> Portfolio:
        return Portfolio(context.assets, np.zeros(len(context.assets)), 0.0)


@component
class MarketCap(BenchmarkRule):
    """Weights in proportion to the caps known on each date. A member with no cap yet gets none.

    Examples
    --------
    >>> import blresearch as bl
    >>> index = bl.Hold(bl.MarketCap())
    """

    def first_row(self, panel: Panel) -> int:
        if panel.caps is not None:
            for row, (caps, tradable) in enumerate(zip(panel.caps, panel.tradable, strict=True)):
                if 2 * np.count_nonzero(caps[tradable] > 0) > np.count_nonzero(tradable):
                    return row
        raise DataError(
            "MarketCap needs dated market caps for most assets, and this market lacks them. "
            "Give the market caps=, or use RiskParity() or FixedWeights({...}) in its place."
        )

    def portfolio(self, context: DecisionContext) -> Portfolio:
        latest, members = context.history.latest_caps, context.members
        assert latest is not None
        caps = latest[members].astype(float, copy=False)
        unknown = caps != caps
        if np.count_nonzero(unknown):
            caps[unknown] = 0.0
            for asset in members[unknown]:
                name = context.history.assets.names[asset]
                context.note("no_cap", name, "No cap is known yet, so its benchmark weight is zero.")
        return self.fully_invested(members, caps)


class _DatedWeights(NamedTuple):
    weights: Array
    """Each stated row, over the market's assets."""
    rows: Positions
    """For each bar, the row that holds; -1 before the first."""


@component
class FixedWeights(BenchmarkRule):
    """Stated weights, such as a policy portfolio or an index's.

    Weights that add up to less than 1 leave the rest in cash, which may also be named as "Cash". Numbers that
    add up to more, such as 60 and 40 or market caps, are scaled to 1. The weight of an asset that cannot be
    held on a date stays in cash, and a study with no `start` waits until the assets have listed.

    Parameters
    ----------
    weights
        A dict or Series by asset; or a table of date by asset, as a frame or a file, whose latest row holds
        on each date. Assets that are left out get none.
    normalize
        True always scales the weights to 1, over the assets that can be held on each date. False never scales
        them, so they may borrow.

    Examples
    --------
    >>> import blresearch as bl
    >>> policy = bl.Hold(bl.FixedWeights({"S1": 0.55, "S2": 0.35}))
    >>> bl.Study({"policy": policy}).run(bl.Simulated(assets=2, years=1)).weights["policy"].iloc[0].tolist()
    [0.55, 0.35]
    """

    weights: Annotated[AssetValues | TableInput, Field(union_mode="left_to_right")]
    normalize: bool | None = None

    @cached_property
    def _table(self) -> pd.DataFrame:
        if isinstance(self.weights, dict):
            return pd.DataFrame([self.weights], index=pd.DatetimeIndex(["1000-01-01"]))
        return load_table(self.weights, "the fixed weights").dropna(how="all")

    def first_row(self, panel: Panel) -> int:
        row = self._first_with(panel, 1e-12)
        if row is None:
            raise DataError("No asset with a fixed weight can ever be held. Check the weights' dates.")
        return row

    def default_start(self, panel: Panel) -> int:
        return 0 if self.normalize else self._first_with(panel, _NEARLY_WHOLE) or 0

    def portfolio(self, context: DecisionContext) -> Portfolio:
        history, members = context.history, context.members
        schedule = history.prepared(self, self._schedule)
        stated = schedule.weights[schedule.rows[history.row]]
        weights = stated[members]
        if self.normalize:
            return self.fully_invested(members, _legs_made_whole(weights, stated))
        if np.count_nonzero(weights) < np.count_nonzero(stated):
            names = history.assets.index[np.setdiff1d(np.flatnonzero(stated), members)]
            detail = f"The benchmark cannot hold {listing(names)} today, so their weight is in cash."
            context.note("benchmark_in_cash", str(names[0]) if len(names) == 1 else None, detail)
        return Portfolio(members, weights, float(np.add.reduce(weights)))

    def _first_with(self, panel: Panel, share: float) -> int | None:
        """The first bar on which `share` of the stated weights can be held."""
        weights, rows = self._schedule(panel)
        sizes = np.maximum(weights, 0) if self.normalize else np.abs(weights)
        for row in np.flatnonzero(rows >= 0).tolist():
            if sizes[rows[row]] @ panel.tradable[row] >= share * sizes[rows[row]].sum() > 0:
                return row
        return None

    def _schedule(self, panel: Panel) -> _DatedWeights:
        table = self._table.fillna(0.0)
        values = table.to_numpy(float)
        values = values / divisors(values, self.normalize, typed=True)[:, None]
        held = [name in panel.assets or str(name).strip().casefold() != "cash" for name in table.columns]
        weights = np.zeros((len(table), len(panel.assets)))
        weights[:, panel.assets.locate(table.columns[held], "the fixed weights")] = values[:, held]
        return _DatedWeights(weights, as_of(table.index, panel).rows)


def _legs_made_whole(present: Array, stated: Array) -> Array:
    """Each leg is scaled on its own: scaling what is left of a long-short portfolio would lever it."""
    for leg, whole in ((present > 0, stated[stated > 0]), (present < 0, stated[stated < 0])):
        if leg.any():
            present[leg] *= whole.sum() / present[leg].sum()
    return present

"""The rates that a run paid, from its settings or from its table `cost_rates`."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Positions
from blresearch.core.assets import Assets
from blresearch.results import Record


class Fees(NamedTuple):
    """Rates in decimals. The first four have a row for each date on which any is stated."""

    linear: Array
    """By asset, per unit traded."""
    impact: Array
    """By asset, the coefficient on the share of wealth traded, to the power of 1.5."""
    borrow: Array
    """By asset, a year, on the value sold short."""
    spread: Array
    """A year, on negative cash."""
    rows: Positions
    """For each bar, the row that is in force."""

    @property
    def on_holdings(self) -> bool:
        """Whether borrowing costs anything beyond the cash return."""
        return bool(self.spread.any() or self.borrow.any())

    def annual(self, bar: int, values: Array, cash: float) -> float:
        """What positions worth `values`, and `cash`, pay a year from the close of `bar`."""
        row = self.rows[bar]
        return float(np.maximum(-values, 0) @ self.borrow[row] + max(-cash, 0) * self.spread[row])


def fees_of(record: Record, dates: pd.DatetimeIndex, assets: Positions) -> Fees:
    """The rates of some of a run's assets on `dates`."""
    linear, impact, borrow, spread = (
        record.by_asset(column, "cost_rates").fillna(0.0)
        for column in ("trading_cost", "impact", "borrow_fee", "financing_spread")
    )
    if len(linear):
        rows = linear.index.get_indexer(dates, method="ffill")
        linear, impact, borrow = (each.to_numpy()[:, assets] for each in (linear, impact, borrow))
        return Fees(linear, impact, borrow, spread.max(axis=1).to_numpy(), rows)
    study = record.manifest["study"]
    linear, borrow = (
        Assets(record.assets).vector(bps, "the fees")
        if isinstance(bps, dict)
        else np.full(len(record.assets), bps)
        for bps in (study["cost_bps"], study["borrow_bps"])
    )
    return Fees(
        linear[None, assets] / 1e4,
        np.zeros((1, len(assets))),
        borrow[None, assets] / 1e4,
        np.array([study["financing_bps"] / 1e4]),
        np.zeros(len(dates), np.intp),
    )

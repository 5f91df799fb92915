"""The returns that followed each date of an evaluation."""

import numpy as np

from blresearch.arrays import Array, Mask, Positions
from blresearch.data.market import Panel
from blresearch.views.ranks import Ordering


class Outcomes:
    """Each tradable asset's excess return over `bars`, from `lag` bars after each of the `rows`."""

    def __init__(self, panel: Panel, rows: Positions, lag: int, bars: int) -> None:
        self.years = bars / panel.periods_per_year
        self.ended: Mask = rows + lag + bars < len(panel.days)
        returns = np.full((len(rows), len(panel.assets)), np.nan)
        for at, start in enumerate((rows[self.ended] + lag).tolist()):
            returns[at] = panel.period_excess(start, start + bars)
        # Two prices that did not move must tie, whatever the cash return left in their last digits.
        self.returns: Array = np.where(panel.tradable[rows], returns.round(14), np.nan)
        """Date by asset; NaN where the asset could not be traded, or the data ends first."""
        step = np.diff(rows).mean() if len(rows) > 1 else bars
        self.overlap = max(int(np.ceil(bars / step - 0.25)) - 1, 0)
        """How many later dates share some of a date's returns."""
        self._ordering = Ordering(self.returns)
        self.known = self._ordering.known
        self.ranks = self._ordering.ranks()
        """Among all the assets that have a return, and centred."""

    def ranks_among(self, assets: Mask) -> Array:
        """The centred ranks of the returns among some assets, on the dates that have any."""
        partial = (self.known & ~assets).any(axis=1) & assets.any(axis=1)
        return self._ordering.ranks(assets) if partial.any() else self.ranks

"""Positions that were turned into cash for want of prices, in assets that later trade again.

No decision can know whether a silent asset will return, so after `max_gap` bars its holders are paid its last
value and may invest that elsewhere. If it does return, they gain or lose its move since, in excess of that
bar's interest. Only the assets that return are followed, which changes no number before they do.
"""

import numpy as np

from blresearch.core.arrays import Array
from blresearch.market import Panel


class Claims:
    """The open claims of a batch of strategies, as shares of their wealth after the last trade."""

    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        rows = np.flatnonzero(panel.resumed.any(axis=1))
        gaps = [
            (np.flatnonzero(panel.delisted[:row, asset])[-1], row, asset)
            for row in rows.tolist()
            for asset in np.flatnonzero(panel.resumed[row]).tolist()
        ]
        self._gaps = sorted(gaps, reverse=True)
        self.possible = bool(gaps)
        """Whether any asset is written off and then trades again."""
        self._open: dict[tuple[int, int], Array] = {}

    def __bool__(self) -> bool:
        return bool(self._open)

    def gains(self, start: int, stop: int) -> Array | None:
        """Bar by strategy, what the claims pay after `start`, through `stop`; None if none falls due."""
        gains = None
        for (row, asset), amounts in self._open.items():
            if row <= stop:
                gains = np.zeros((stop - start, len(amounts))) if gains is None else gains
                gains[row - start - 1] += amounts * self._panel.excess[row, asset]
        return gains

    def roll(self, start: int, stop: int, weights: Array) -> None:
        """End the holding period of `weights`: drop the claims that were paid, and open its new ones."""
        if self._open:
            self._open = {due: amounts for due, amounts in self._open.items() if due[0] > stop}
        proceeds = None
        while self._gaps and self._gaps[-1][0] <= stop:
            settled, row, asset = self._gaps.pop()
            if start < settled and stop < row and weights[:, asset].any():
                proceeds = self._panel.growth(start, stop)[1] if proceeds is None else proceeds
                assert proceeds is not None
                self._open[row, asset] = weights[:, asset] * proceeds[settled - start - 1, asset]

    def rebase(self, wealth: Array) -> None:
        """Restate the claims as shares of each strategy's new `wealth`. The ruined have none."""
        for amounts in self._open.values():
            amounts /= np.where(wealth > 0, wealth, np.inf)

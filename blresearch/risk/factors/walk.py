"""A factor model walked through time."""

from collections.abc import Callable

import numpy as np

from blresearch.arrays import Positions
from blresearch.data.market import History
from blresearch.risk.base import WHY_CONSTANT, RiskWalk, without_constant
from blresearch.risk.covariance import FactoredCovariance
from blresearch.risk.factors.exposures import Exposures
from blresearch.risk.factors.sums import Sums


class FactorWalk(RiskWalk):
    """Regresses each month's bars on the exposures of the month's eve, and keeps only their sums.

    The months are those of the calendar, from the market's first. So an estimate does not depend on which
    dates were asked for before it, and a month costs the same however long the history is.
    """

    why_uncovered = WHY_CONSTANT

    def __init__(
        self, exposures_on: Callable[[History, int], Exposures], statistical: int, window: int, halflife: int
    ) -> None:
        self._exposures_on, self._statistical = exposures_on, statistical
        self._window, self._decay = window, 0.5 ** (1 / halflife)
        self._eve: tuple[int, Sums, Exposures] | None = None
        """The row that ended the last whole month, with the sums through it and its exposures."""
        self._latest: tuple[int, Sums, Exposures] | None = None

    def covered(self, history: History, candidates: Positions) -> Positions:
        return without_constant(history, candidates, self._window)

    def covariance(self, history: History, assets: Positions) -> FactoredCovariance:
        if self._eve is None:
            self._eve = self._latest = (0, Sums.empty(), self._exposures_on(history, 0))
        start = self._eve[0] + 1
        months = history.recent(history.row + 1 - start)[0].astype("datetime64[M]")
        for row in (start + np.flatnonzero(months[1:] != months[:-1])).tolist():
            self._eve = self._on(history, row)
        _, sums, exposures = self._on(history, history.row)
        return sums.covariance(exposures, assets, self._statistical, history.periods_per_year)

    def _on(self, history: History, row: int) -> tuple[int, Sums, Exposures]:
        """The sums and the exposures on a row of the month after `_eve`."""
        assert self._eve is not None and self._latest is not None
        if self._latest[0] != row:
            (eve, sums, exposures), then = self._eve, history.at(row)
            returns, observed = then.window(row - eve), then.recent(row - eve)[2]
            if len(exposures.assets) < len(history.assets):
                returns, observed = returns.take(exposures.assets, 1), observed.take(exposures.assets, 1)
            # An asset whose history has begun again since the eve, as after padding, is a new listing.
            ages = then.age[exposures.assets]
            if (anew := (ages < row - eve) & then.tradable[exposures.assets]).any():
                observed = observed & ~(anew & (np.arange(row - eve, 0, -1)[:, None] > ages))
                sums = sums.over(exposures).forgetting(anew)
            if exposures.caps.any():
                gaps = None if observed.all() else observed
                sums = sums.after(exposures, returns, gaps, self._decay, self._statistical)
            exposures = self._exposures_on(history, row)
            self._latest = (row, sums.over(exposures), exposures)
        return self._latest

"""A blend of forecasts of one asset, which are ranked through time for want of other assets."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from blresearch.core.arrays import Array, Mask
from blresearch.market import History
from blresearch.views.forecasts.score import on_assets
from blresearch.views.forecasts.views import Views
from blresearch.views.information import timing_scores

_FEWEST_FORECASTS = 6


class Lone(NamedTuple):
    """The only asset that some models forecast on a date, and each model's value, or NaN."""

    asset: int
    values: Array


def lone_forecasts(values: Array) -> Lone | None:
    """The one column of a table of model by asset that has any values, if there is just one."""
    covered = np.flatnonzero(~np.isnan(values).all(axis=0))
    return Lone(int(covered[0]), values[:, covered[0]].copy()) if len(covered) == 1 else None


class Timing:
    """The models' `forecasts` of one asset, by row and in order. The last are today's."""

    def __init__(self, asset: int, forecasts: Mapping[int, Array]) -> None:
        self._asset, self._rows = asset, np.array(list(forecasts))
        values = np.array(list(forecasts.values()))
        self._known = ~np.isnan(values)
        self._scores = np.nan_to_num(timing_scores(values))
        seasoned = self._known.sum(axis=0) >= _FEWEST_FORECASTS
        self.present: Mask = self._known[-1] & seasoned & self._scores.any(axis=0)
        """The models that have a forecast today, and enough earlier ones that differ to rank it among."""

    def evidence(self, horizon: int, history: History) -> tuple[Array, Array, Array]:
        """Each model's count of ended dates, and the sums over them of its IC and its correlations."""
        ended = self._rows + horizon <= history.row
        returns = np.array([history.period_excess(at, at + horizon)[self._asset] for at in self._rows[ended]])
        dates, scores = self._known[ended].sum(axis=0), self._scores[ended]
        scores = scores * np.sqrt(dates / np.maximum((scores**2).sum(axis=0), 1e-300))
        if len(returns):
            returns = (returns - returns.mean()) / (returns.std() or 1)
        return dates, returns @ scores, scores.T @ scores

    def views(self, weights: Array, information: float, bars: int, history: History) -> Views | None:
        """Grinold's rule, with the asset's own volatility over `bars` and the blend's score through time."""
        blend = (self._scores @ weights)[self._known @ weights > 0]
        if not blend.any() or history.age[self._asset] < bars:
            return None
        volatility = history.window(bars)[:, self._asset].std(ddof=1) * np.sqrt(history.periods_per_year)
        alpha = information * volatility * blend[-1] / np.sqrt(np.mean(blend**2))
        return on_assets(np.array([alpha]), np.array([self._asset]), history)

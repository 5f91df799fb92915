"""Confidence that each model earns from the returns of its past tilts."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from blresearch.components import component
from blresearch.confidence.base import Basis, Confidence, Weigher
from blresearch.confidence.periods import Periods
from blresearch.forecasts.views import ViewSet
from blresearch.market import Trading
from blresearch.numerics import Array
from blresearch.numerics.posterior import Trust, certain_pull


@component
class TrackRecord(Confidence):
    """Each model's confidence is learnt from what its tilts would have earned, after costs."""

    learns: ClassVar[bool] = True

    def start(self, stated: Sequence[bool], trading: Trading | None) -> Weigher:
        assert trading is not None
        return _Record(len(stated), trading)


class _Record:
    def __init__(self, sources: int, trading: Trading) -> None:
        self._costs = trading.costs
        self._periods: Periods[tuple[Array, Array, Array]] = Periods(trading.lag)
        self._tilts = np.zeros((sources, len(trading.costs)))
        self._squares, self._gains = np.zeros((sources, sources)), np.zeros(sources)
        self._years, self._count = 0.0, 0

    def __call__(self, sets: dict[int, ViewSet], basis: Basis) -> list[Trust]:
        from scipy.optimize import nnls

        moment = basis.moment
        assert moment is not None
        for (tilts, expected, cost), returns, years in self._periods.ended(moment):
            earned = tilts @ returns
            self._squares += np.outer(earned, earned)
            self._gains += earned - expected * years - cost
            self._years += years
            self._count += 1
        pulls = np.zeros((len(self._gains), len(basis.prior)))
        for source, views in sets.items():
            pulls[source] = certain_pull(views.picks, views.surprise(basis.prior))
        sizes = np.sqrt(np.vecdot(pulls @ basis.risk.matrix, pulls)) + 1e-300
        tilts = np.zeros_like(self._tilts)
        tilts[:, moment.assets] = pulls / sizes[:, None]
        cost = np.abs(tilts - self._tilts) @ self._costs
        self._periods.open(moment, (tilts, pulls @ basis.prior / sizes, cost))
        self._tilts = tilts
        if self._years < 3 - 1e-9 or self._count < 12 or not self._squares.any():
            return []
        lower = np.linalg.cholesky(self._squares + 1e-9 * self._squares.trace() * np.eye(len(sizes)))
        theta = nnls(lower.T, np.linalg.solve(lower, self._gains))[0]
        theta *= max(0, 1 - 4 / max(self._gains @ theta, 1e-9)) * self._years / (self._years + 5)
        shares = {source: theta[source] / sizes[source] for source in sets if theta[source] > 0}
        total = max(sum(shares.values()), 1.0)
        return [Trust(source, sets[source].picks, pulls[source], c / total) for source, c in shares.items()]

"""The textbook Ω from past forecast errors."""

from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from blresearch.context import DecisionContext, Trading
from blresearch.core.arrays import Array, Positions
from blresearch.core.components import component
from blresearch.views.confidence.base import Confidence, EarlyPrior, Learner, Periods
from blresearch.views.forecasts.views import Views
from blresearch.views.posterior import Evidence
from blresearch.views.priors.equilibrium import Prior
from blresearch.views.resolve import ViewSet


@component
class ForecastError(Confidence):
    """Sets ω to each view's mean squared error against the annualised returns of ended holding periods.

    One period's return noise swamps the error, so this rule barely moves the prior. `TrackRecord` is the
    better way to learn from the past.

    Parameters
    ----------
    min_periods
        How many ended holding periods a view needs before it counts.

    Examples
    --------
    >>> import blresearch as bl
    >>> strategy = bl.BlackLitterman(views=[bl.Momentum()], confidence=bl.ForecastError(min_periods=24))
    """

    learns: ClassVar[bool] = True
    min_periods: Annotated[int, Field(ge=1)] = 12

    def start(self, names: Sequence[str], stated: Sequence[bool], trading: Trading | None) -> Learner:
        assert trading is not None
        return _Errors(self.min_periods, len(stated), trading)


class _Errors(Learner):
    def __init__(self, min_periods: int, sources: int, trading: Trading) -> None:
        self._min_periods = min_periods
        self._assets = trading.costs.size
        self._periods: Periods[list[tuple[int, Positions, Positions, Array | None, Array]]] = Periods(
            trading.lag
        )
        # A slot for each asset, then one for each named portfolio that the source has had a view on.
        self._slots: list[dict[str, int]] = [{} for _ in range(sources)]
        self._totals = [np.zeros((2, self._assets)) for _ in range(sources)]
        self._unopened = False

    def learn(self, forecasts: dict[int, Views], prior: EarlyPrior, context: DecisionContext) -> None:
        self._unopened = True
        for record, (returns, bars) in self._periods.ended(context):
            years = len(bars) / context.history.periods_per_year
            for source, slots, assets, weights, values in record:
                realised = returns[slots] if weights is None else weights @ returns[assets]
                counts, squares = self._totals[source]
                # Views that share a name share a slot, and each of them must count.
                np.add.at(counts, slots, 1.0)
                np.add.at(squares, slots, (realised / years - values) ** 2)

    def __call__(self, sets: dict[int, ViewSet], prior: Prior) -> list[Evidence]:
        context, record, evidence = prior.context, [], []
        for source, views in sets.items():
            slots, surprise = self._find_slots(source, views), views.surprise(prior.mean)
            values = surprise + views.picks.of(prior.mean)
            record.append((source, slots, context.assets, views.picks.weights, values))
            counts, squares = self._totals[source][:, slots]
            seasoned = counts >= self._min_periods
            if np.count_nonzero(seasoned):
                noise = np.divide(squares, counts * prior.tau, np.full(len(slots), np.inf), where=seasoned)
                evidence.append(Evidence((source,), views.picks, surprise, noise))
        if self._unopened:  # Later calls on the same date are what-ifs.
            self._periods.open(context.history.row, record)
            self._unopened = False
        return evidence

    def _find_slots(self, source: int, views: ViewSet) -> Positions:
        if views.picks.weights is None:
            return views.rows
        known, labels = self._slots[source], views.labels
        slots = np.array([known.setdefault(labels[row], self._assets + len(known)) for row in views.rows])
        missing = self._assets + len(known) - self._totals[source].shape[1]
        if missing:
            self._totals[source] = np.pad(self._totals[source], ((0, 0), (0, missing)))
        return slots

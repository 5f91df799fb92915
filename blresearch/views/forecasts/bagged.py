"""`Bagged`: the average of a forecaster over resampled data."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import Field

from blresearch.core.components import component
from blresearch.core.errors import ConfigError, DataError
from blresearch.core.spans import Span, default_window, is_daily
from blresearch.market import History, Panel
from blresearch.views.forecasts.base import BuiltInForecaster, ForecastModel
from blresearch.views.forecasts.calling import (
    AnyForecaster,
    as_model,
    first_row_of,
    models_of,
    views_of,
    warmup_of,
)
from blresearch.views.forecasts.regression import Regression
from blresearch.views.forecasts.signal import Signal
from blresearch.views.forecasts.subjective import ListsViews, StatedView
from blresearch.views.forecasts.table import ForecastTable
from blresearch.views.forecasts.views import Views


@component
class Bagged(ListsViews, BuiltInForecaster):
    """The mean of a forecaster over seeded bootstraps of its data.

    A `Regression` is refitted on bootstraps of its training dates. Any other forecaster sees histories whose
    recent bars are redrawn within blocks, so that their order in time holds.

    Parameters
    ----------
    forecaster
        The model to bag. It is run `bags` times on each date.
    bags : int
        The number of bootstraps.
    seed : int
        Seeds the draws, together with each date.
    block : span, optional
        The length of a block: by default a month of daily bars, and 3 coarser ones.
    standard_error : bool
        Use the variance over the bags as each view's ω, in place of the confidence rule.

    References
    ----------
    Breiman (1996), "Bagging Predictors".

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=4, years=8, frequency="monthly").load()
    >>> int(bl.Bagged(bl.Momentum(), bags=10).forecast(market.history()).count())
    4
    """

    forecaster: AnyForecaster
    bags: Annotated[int, Field(ge=2, le=10_000)] = 25
    seed: Annotated[int, Field(ge=0)] = 0
    block: Span | None = None
    standard_error: bool = False

    def __post_init__(self) -> None:
        if self.block is not None and isinstance(self.forecaster, Regression):
            raise ConfigError(
                "block has no effect on a Regression, whose training dates are drawn one by one."
            )
        if self.standard_error and isinstance(self.forecaster, StatedView | Signal | ForecastTable):
            raise ConfigError(
                "these views do not depend on the returns, so bagging gives them no standard error."
            )

    @cached_property
    def _model(self) -> ForecastModel:
        return as_model(self.forecaster)

    def history_bars(self, periods_per_year: float) -> int:
        return warmup_of(self._model, periods_per_year)

    def first_row(self, panel: Panel) -> int:
        return first_row_of(self.forecaster, panel)

    def separate_models(self) -> list[BuiltInForecaster]:
        inner = models_of(self.forecaster)
        return [self] if len(inner) == 1 else [dataclasses.replace(self, forecaster=each) for each in inner]

    def views(self, history: History) -> Views | None:
        if isinstance(self.forecaster, Regression):
            bags = (self.forecaster.predict(history, (self.seed, bag)) for bag in range(self.bags))
        else:
            bags = (views_of(self._model, each) for each in self._histories(history))
        drawn = [views for views in bags if views is not None]
        if not drawn:
            return None
        first = drawn[0]
        if any(views.values.shape != first.values.shape for views in drawn):
            raise DataError("The number of views changes from bag to bag, so they cannot be averaged.")
        values = np.ma.masked_invalid([views.values for views in drawn])
        if first.statements and np.isnan(first.values).any():
            raise DataError("Only views on the returns of assets can be averaged over bags.")
        mean = dataclasses.replace(first, values=values.mean(axis=0).filled(np.nan), statements=())
        if first.picks is not None:
            mean.picks = np.mean([views.picks for views in drawn if views.picks is not None], axis=0)
        mean.importances = tuple(
            fits[0]._replace(shares=np.mean([each.shares for each in fits], axis=0))
            for fits in zip(*(views.importances for views in drawn), strict=False)
        )
        if self.standard_error:
            mean.variances, mean.confidences = values.var(axis=0, ddof=1).filled(np.nan), None
        return mean

    def _histories(self, history: History) -> Iterator[History]:
        past, periods = history.past, history.periods_per_year
        block = history.bars(self.block or ("1m" if is_daily(periods) else 3))
        count = min(max(self.history_bars(periods), history.bars(default_window(periods))), history.row + 1)
        # Blocks count back from today, and also break where the forecaster's lookback and skip do.
        own = (self.history_bars(periods), history.bars(getattr(self.forecaster, "skip", 0)))
        edges = np.unique([*range(0, count, block), *np.minimum(own, count), count])
        blocks = np.searchsorted(edges, np.arange(count)[::-1], "right") - 1
        starts, lengths = edges[blocks], np.diff(edges)[blocks]
        random = np.random.default_rng([self.seed, history.date.toordinal()])
        panel = dataclasses.replace(past, excess=past.excess.copy())
        for _ in range(self.bags):
            rows = history.row - starts - random.integers(lengths)
            usable = past.observed[rows] & past.observed[-count:]
            panel.excess[-count:] = np.where(usable, past.excess[rows], past.excess[-count:])
            yield History(panel, history.row)

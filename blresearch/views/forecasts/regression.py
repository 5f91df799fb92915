"""Any scikit-learn regressor, trained walk-forward, and the average of a forecaster over resampled data."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from blresearch.core.arrays import Array, Positions
from blresearch.core.components import component
from blresearch.core.errors import ConfigError, DataError
from blresearch.core.estimators import seeded_clone
from blresearch.core.spans import EXPANDING, Span, Window, default_window, is_daily, lag_bars
from blresearch.market import History, Panel
from blresearch.views.forecasts.base import BuiltInForecaster, ForecastModel, Learner
from blresearch.views.forecasts.calling import (
    AnyForecaster,
    as_list,
    as_model,
    first_row_of,
    models_of,
    views_of,
    warmup_of,
)
from blresearch.views.forecasts.signal import Input, Signal, columns_of, start_of
from blresearch.views.forecasts.subjective import ListsViews, StatedView
from blresearch.views.forecasts.table import ForecastTable
from blresearch.views.forecasts.views import Views
from blresearch.views.information import standardised

_FEWEST_DATES = 6  # With fewer labelled dates than this, a fit is noise, and there is no view.


def _regressor(model: Any) -> Any:
    if isinstance(model, list | tuple):
        from sklearn.pipeline import make_pipeline

        model = make_pipeline(*model)
    if model is not None and (isinstance(model, type) or not hasattr(model, "predict")):
        raise ConfigError(
            "expected a scikit-learn regressor, such as Ridge(), or a list of a pipeline's steps."
        )
    return model


class _Sample(NamedTuple):
    """One date's assets that have every feature."""

    assets: Positions
    features: Array


class _Fit(NamedTuple):
    model: Any
    variance: float


@component
class Regression(Learner):
    """Learns each asset's annualised excess return from features, and is refitted walk-forward.

    A label is used only once its horizon has ended. An asset that lacks a feature gets no view.

    Parameters
    ----------
    model : scikit-learn regressor, or list of a pipeline's steps, optional
        What is fitted. By default it is ridge regression on standardised features.
    features : list
        Forecasters, names of signals, or tables. A signal that is not by asset adds each of its columns.
    horizon : span
        The label is the excess return over this time, annualised.
    window : span or "expanding", optional
        It trains on the labels that ended within this time: by default 3 years of daily bars, else 5.
    refit : span
        The time between fits.
    pooled : bool
        Fit one model for all the assets, or else one for each.
    standardise : {"rank", "zscore"}, optional
        Standardise each feature across the assets of each date.
    relative : bool
        Learn returns less that date's average, and put the views on top of the prior.
    residual_variance : bool
        Give each view its own ω: the squared error on the last quarter of the training dates, held out.
    seed : int
        Fills each `random_state` that is left open: the model's, its splitters' and those in its grid.

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=4, years=8, frequency="monthly").load()
    >>> model = bl.Regression(features=[bl.Momentum(), "analyst"], relative=True)
    >>> int(model.forecast(market.history()).count())
    4
    """

    model: Annotated[Any, AfterValidator(_regressor)] = None
    features: Annotated[tuple[Input, ...], BeforeValidator(as_list)] = ()
    horizon: Span = "1m"
    window: Window | None = None
    refit: Span = "1y"
    pooled: bool = True
    standardise: Literal["rank", "zscore"] | None = None
    relative: bool = False
    residual_variance: bool = False
    seed: Annotated[int, Field(ge=0)] = 0

    def __post_init__(self) -> None:
        if not self.features:
            raise ConfigError('it needs features, such as features=[Momentum(), "a signal\'s name"].')

    def first_row(self, panel: Panel) -> int:
        return self._schedule(History(panel, len(panel.days) - 1))[1]

    def views(self, history: History) -> Views | None:
        return self.predict(history, None)

    def predict(self, history: History, bag: tuple[int, int] | None) -> Views | None:
        """The model's views, or those of one fitted to a `bag`: a seeded bootstrap of the training dates."""
        first_sample, first_fit = self._schedule(history)
        if history.row < first_fit:
            return None
        # The refits count from the data's start, so they do not depend on which dates are asked for.
        fitted_on = history.row - (history.row - first_fit) % history.bars(self.refit)
        fits: dict[Any, Any] = history.remember(("fits", self), dict)
        samples: dict[int, _Sample] = history.remember(("samples", self), dict)
        if fits.get(bag, (None,))[0] != fitted_on:
            fits[bag] = (fitted_on, self._fit(history.at(fitted_on), first_sample, samples, bag))
        self._catch_up(history, fitted_on, first_sample, samples)
        today, models = self._sample(history, samples), fits[bag][1]
        values, variances = np.full((2, len(history.assets)), np.nan)
        for asset, fit in models.items():
            rows = slice(None) if asset is None else today.assets == asset
            if len(today.assets[rows]):
                values[today.assets[rows]] = np.ravel(fit.model.predict(today.features[rows].copy()))
                variances[today.assets[rows]] = fit.variance
        if np.isinf(values).any():
            raise ArithmeticError("the model predicted an infinite return")
        return Views(
            values, variances=variances if self.residual_variance else None, over_prior=self.relative
        )

    def _window(self, history: History) -> int:
        fixed = None if self.window == EXPANDING else self.window
        return history.bars(fixed or default_window(history.periods_per_year))

    def _step(self, history: History) -> int:
        """Training dates lie a horizon apart, or a month at most: closer ones would repeat their labels."""
        return min(history.bars(self.horizon), history.bars("1m"))

    def _schedule(self, history: History) -> tuple[int, int]:
        """The first training row, and the first row on which a whole window of labels has ended."""
        if self._window(history) < _FEWEST_DATES * self._step(history):
            raise ConfigError(f"A Regression's window must hold at least {_FEWEST_DATES} training dates.")
        start: list[int] = history.remember(("start", self), list)
        if not start or start[0] >= start[1]:  # Until the features have begun, nobody knows when they will.
            start[:] = start_of(self.features, history.past), history.row + 1
        first = start[0]
        # The usual lag is allowed for, so that another lag changes the labels and not the dates of the fits.
        end = lag_bars(None, history.periods_per_year) + history.bars(self.horizon)
        return first, first + end + self._window(history) - self._step(history)

    def _catch_up(self, history: History, since: int, first: int, samples: dict[int, _Sample]) -> None:
        """Sample the training dates before today, so that the features only ever move forward in time."""
        step = self._step(history)
        for row in range(since + (first - since) % step, history.row, step):
            if row not in samples:
                self._sample(history.at(row), samples)

    def _sample(self, history: History, samples: dict[int, _Sample]) -> _Sample:
        if history.row not in samples:
            features = np.hstack([columns_of(source, history) for source in self.features])
            # In order of name, since some learners depend on the order of their rows.
            order = history.remember(Regression, lambda: np.argsort(history.assets.names))
            assets = order[(history.tradable & ~np.isnan(features).any(axis=1))[order]]
            features = features[assets]
            if self.standardise is not None and len(assets) > 1:
                for column in np.flatnonzero(np.ptp(features, axis=0)):  # A macro signal has no ranks.
                    features[:, column] = standardised(features[:, column], self.standardise)
            samples[history.row] = _Sample(assets, features)
        return samples[history.row]

    def _fit(
        self, history: History, first: int, samples: dict[int, _Sample], bag: tuple[int, int] | None
    ) -> dict[int | None, _Fit]:
        horizon, step = history.bars(self.horizon), self._step(history)
        start, end = self.label_bars(self.horizon, history)
        rows = np.arange(first, history.row - end + 1, step)
        if self.window != EXPANDING:
            rows = rows[rows + end > history.row - self._window(history)]
            for old in [row for row in samples if row < rows[0]]:
                del samples[old]
        dates = []
        for row in rows.tolist():
            sample = self._sample(history.at(row), samples)
            labels = (
                history.period_excess(row + start, row + end)[sample.assets]
                * history.periods_per_year
                / horizon
            )
            if len(labels):
                dates.append((*sample, labels - labels.mean() if self.relative else labels))
        if len(dates) < _FEWEST_DATES:
            return {}
        if bag is not None:
            random = np.random.default_rng([*bag, history.date.toordinal()])
            dates = [dates[drawn] for drawn in np.sort(random.integers(len(dates), size=len(dates)))]
        assets, features, labels = (np.concatenate(part) for part in zip(*dates, strict=True))
        if self.pooled:
            return {
                None: self._trained(features, labels, sum(len(date[0]) for date in dates[: -len(dates) // 4]))
            }
        seasoned = np.flatnonzero(np.bincount(assets) >= max(_FEWEST_DATES, len(dates) // 2))
        own = {int(asset): np.flatnonzero(assets == asset) for asset in seasoned}
        return {
            asset: self._trained(features[rows], labels[rows], 3 * len(rows) // 4)
            for asset, rows in own.items()
        }

    def _trained(self, features: Array, labels: Array, early: int) -> _Fit:
        """The variance comes from a fit to the `early` rows alone: a tree makes no error on those."""
        variance: Any = np.nan
        if self.residual_variance:
            # A model may work in place, so it gets a copy of whatever is used again.
            trial = self._unfitted().fit(features[:early].copy(), labels[:early].copy())
            variance = np.mean((np.ravel(trial.predict(features[early:].copy())) - labels[early:]) ** 2)
        return _Fit(self._unfitted().fit(features, labels), variance)

    def _unfitted(self) -> Any:
        if self.model is not None:
            return seeded_clone(self.model, self.seed)
        from sklearn.linear_model import Ridge
        from sklearn.preprocessing import StandardScaler

        return _regressor([StandardScaler(), Ridge()])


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

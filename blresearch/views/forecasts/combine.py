"""`Combine`: several models blended into one, by their ranks across assets or one asset's through time."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import field
from functools import cached_property
from itertools import compress
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, GetPydanticSchema

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.components import component
from blresearch.core.errors import ConfigError, DataError, listing
from blresearch.core.spans import EXPANDING, Span, Window, to_bars
from blresearch.market import Event, History, Panel
from blresearch.views.forecasts.base import ForecastModel, Learner
from blresearch.views.forecasts.calling import (
    as_list,
    first_row_of,
    importances_of,
    may_keep_state,
    model_names,
    models_of,
    name_of,
)
from blresearch.views.forecasts.score import Information, Score, alphas_of, on_assets, volatility_bars
from blresearch.views.forecasts.signal import Input, columns_of
from blresearch.views.forecasts.views import Views
from blresearch.views.information import FEWEST_ASSETS, standardised, timing_scores

_FEWEST_FORECASTS = 6
_FEWEST_DATES = 6
_Fixed = dict[str, Annotated[float, Field(ge=0)]]
_RIDGE = 0.01  # Enough to make copies of a model share its weight.


class SingleAsset(NamedTuple):
    """The only asset that some models forecast on a date, and each model's value, or NaN."""

    asset: int
    values: Array


def single_asset_forecasts(values: Array) -> SingleAsset | None:
    """The one column of a table of model by asset that has any values, if there is just one."""
    covered = np.flatnonzero(~np.isnan(values).all(axis=0))
    return SingleAsset(int(covered[0]), values[:, covered[0]].copy()) if len(covered) == 1 else None


class TimeSeriesScores:
    """The models' `forecasts` of one asset, by row and in order. The last are today's."""

    def __init__(self, asset: int, forecasts: Mapping[int, Array]) -> None:
        self._asset, self._rows = asset, np.array(list(forecasts))
        values = np.array(list(forecasts.values()))
        self._known = ~np.isnan(values)
        self._scores = np.nan_to_num(timing_scores(values))
        seasoned = self._known.sum(axis=0) >= _FEWEST_FORECASTS
        self.present: Mask = self._known[-1] & seasoned & self._scores.any(axis=0)
        """The models that have a forecast today, and enough earlier ones that differ to rank it among."""

    def evidence(self, start: int, end: int, history: History) -> tuple[Array, Array, Array]:
        """Each model's count of ended dates, and the sums over them of its IC and its correlations.

        A date's return runs from `start` bars after it to `end` bars after it.
        """
        ended = self._rows + end <= history.row
        returns = np.array(
            [history.period_excess(at + start, at + end)[self._asset] for at in self._rows[ended]]
        )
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


class _Evidence(NamedTuple):
    """One training date whose horizon has ended."""

    information: Array
    """Each model's IC; zero if it had no scores."""
    correlations: Array
    """Of the models' scores. The diagonal is 1 for a model that had any."""


class _Blend(NamedTuple):
    """The models' weights and their scores, model by asset."""

    weights: Array
    scores: Array
    timing: TimeSeriesScores | None = None


class _Weights(dict[str, float]):
    """`Combine.weights`: the fixed weights by model. Call it for those in use on a date."""

    def __init__(self, fixed: Mapping[str, float], blend: "Combine") -> None:
        super().__init__(fixed)
        self._blend = blend

    def __call__(self, history: History) -> pd.Series:
        """The weight of each model on `history.date`. They sum to 1, or are all zero."""
        return self._blend._weights_on(history)


@component
class Combine(Learner):
    """Blends several models into one: by equal or fixed weights, their past ICs or a stacking regression.

    On each date, each model's forecasts become standardised ranks across the assets. Their weighted sum is
    standardised again and scaled to alphas as a `Score` is. Weights use only returns that have ended.
    If the models all forecast the same one asset, each forecast is ranked among that model's earlier ones.

    Parameters
    ----------
    models : list
        Forecasters with a value for each asset, names of signals, or tables. A table of several models adds
        each of them, and a `Score` adds its own standard scores. A model joins from its first forecast.
    method : {"equal", "ic", "stacked"}
        "ic" weights each model by its mean rank correlation with returns, or by zero if that is negative.
        "stacked" regresses the ranks of returns on all the scores, with no weight below zero, so that models
        which repeat each other count once. Both give a model weight only after six training dates, use equal
        weights until some model has six, and give no view while no weight is above zero.
    horizon : span
        The returns that the weights are learnt from. Training dates lie this far apart, or a month at most.
    window : span or "expanding"
        How far back the training dates go.
    information : float
        The correlation that you expect between the blend and the next year's return. It sets the scale.
    volatility_window : span
        The time over which volatility is measured. A younger asset gets no view.
    weights : dict, optional
        A fixed weight of zero or more for each model, by its name, in place of equal ones. Only their ratios
        count. With or without them, `weights(history)` gives the weights in use on a date.

    References
    ----------
    Breiman (1996), "Stacked Regressions".

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=50, years=8, frequency="monthly", alpha=0.2).load()
    >>> blend = bl.Combine(["analyst", "noise"], method="ic")
    >>> blend.weights(market.history()).idxmax()
    'analyst'
    >>> strategy = bl.BlackLitterman(views=[blend], confidence=bl.Idzorek(0.5))
    >>> len(bl.grid("bl", strategy, {"views.0.method": ["equal", "ic", "stacked"]}))
    3
    """

    models: Annotated[tuple[Input, ...], BeforeValidator(as_list)]
    method: Literal["equal", "ic", "stacked"] = "equal"
    horizon: Span = "1m"
    window: Window = "5y"
    information: Information = 0.1
    volatility_window: Span = "1y"
    weights: Annotated[Any, GetPydanticSchema(lambda _, schema: schema(_Fixed))] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.models:
            raise ConfigError('it needs models, such as models=[Momentum(), "a signal\'s name"].')
        if self.weights and (self.learns() or not any(self.weights.values())):
            raise ConfigError("fixed weights need one above zero, and no method that learns them.")
        if self.lag is not None and not self.learns():
            raise ConfigError('lag has no effect unless the weights are learnt, as by method="ic".')
        object.__setattr__(self, "weights", _Weights(self.weights, self))

    def history_bars(self, periods_per_year: float) -> int:
        least = _FEWEST_DATES * self._step(periods_per_year)
        if self.window != EXPANDING and to_bars(self.window, periods_per_year) < least:
            raise ConfigError(f"Combine's window must hold at least {_FEWEST_DATES} training dates.")
        return volatility_bars(self.volatility_window, periods_per_year)

    def first_row(self, panel: Panel) -> int:
        weighted = compress(self._members(), self._fixed)
        return min(first_row_of(model, panel) for model in weighted)

    def events(self, panel: Panel) -> list[Event]:
        return [event for model in self._members() for event in model.events(panel)]

    def learns(self) -> bool:
        return self.method != "equal"

    def _weights_on(self, history: History) -> pd.Series:
        weights = self._blend(history).weights
        return pd.Series(weights / (weights.sum() or 1), self._names, name=history.date)

    def views(self, history: History) -> Views | None:
        if (views := self._alphas(history)) is not None:
            views.importances = tuple(
                each._replace(member=f"{name}: {each.member}" if each.member else name)
                for (model, _), name in zip(self._started(history), self._names, strict=True)
                for each in importances_of(model, history)
            )
        return views

    def _alphas(self, history: History) -> Views | None:
        (weights, scores, timing), bars = self._blend(history), self.history_bars(history.periods_per_year)
        if timing is not None:
            return timing.views(weights, self.information, bars, history)
        scored = np.flatnonzero(~np.isnan(scores[weights > 0]).all(axis=0) & (history.age >= bars))
        if len(scored) < 2:
            return None
        blend = weights @ np.nan_to_num(scores[:, scored]) / weights.sum()
        if blend.std() < 1e-9:
            return None
        blend, returns = (blend - blend.mean()) / blend.std(), history.window(bars)[:, scored]
        return on_assets(
            alphas_of(blend, returns, self.information, history.periods_per_year), scored, history
        )

    def _members(self) -> list[ForecastModel]:
        return [model for each in self.models for model in models_of(each)]

    def _started(self, history: History) -> list[tuple[ForecastModel, int]]:
        return history.prepared(("members", self), lambda panel: _with_starts(self._members(), panel))

    @cached_property
    def _names(self) -> list[str]:
        return model_names(self._members())

    @cached_property
    def _fixed(self) -> Array:
        """Each model's weight where none is learnt."""
        names = self._names
        if self.weights and self.weights.keys() != set(names):
            raise ConfigError(
                f"Combine's weights are for {listing(self.weights)}, and its models are {listing(names)}. "
                "Give each model a weight, by that name."
            )
        return np.array([self.weights.get(name, 1.0) for name in names])

    def _step(self, periods_per_year: float) -> int:
        return min(to_bars(self.horizon, periods_per_year), to_bars("1m", periods_per_year))

    def _blend(self, history: History) -> _Blend:
        """Today's weights, and the scores that they apply to."""
        record = [] if self.method == "equal" else self._record(history)
        scores = self._scores(history)
        if (timing := self._timing(history)) is not None:
            evidence = timing.evidence(*self.label_bars(self.horizon, history), history)
            return _Blend(self._weights(timing.present, *evidence), scores, timing)
        products = sum((each.correlations for each in record), np.zeros((len(scores), len(scores))))
        information = sum((each.information for each in record), np.zeros(len(scores)))
        present, dates = np.asarray(~np.isnan(scores).all(axis=1)), products.diagonal().round()
        return _Blend(self._weights(present, dates, information, products), scores)

    def _weights(self, present: Mask, dates: Array, information: Array, products: Array) -> Array:
        """From each model's number of training `dates`, and the sums over them of ICs and of correlations."""
        if self.method == "equal" or not (dates >= _FEWEST_DATES).any():
            return np.where(present, self._fixed, 0.0)
        weights, known = np.zeros(len(present)), np.flatnonzero(present & (dates >= _FEWEST_DATES))
        means = information[known] / dates[known]
        if self.method == "ic" or not len(known):
            weights[known] = np.maximum(means, 0)
        else:
            scale = np.sqrt(np.outer(dates[known], dates[known]))
            weights[known] = _stacked(products[np.ix_(known, known)] / scale, means)
        return weights

    def _first_training_row(self, history: History) -> int:
        """Training dates count from the data's start, whichever dates are asked for."""
        if self.window == EXPANDING:
            return 0
        end = self.label_bars(self.horizon, history)[1] if self.learns() else history.bars(self.horizon)
        oldest = max(history.row - history.bars(self.window) - end + 1, 0)
        return oldest + -oldest % self._step(history.periods_per_year)

    def _single_asset_rows(self, history: History) -> dict[int, SingleAsset | None]:
        """For each row that the models were asked about, their forecasts if these were all of one asset."""
        return history.remember(("single asset", self), dict)

    def _timing(self, history: History) -> TimeSeriesScores | None:
        """The models' forecasts through the window, if today they are all about one asset."""
        single = self._single_asset_rows(history)
        if (today := single[history.row]) is None:
            return None
        first = self._first_training_row(history)
        rows: Sequence[int] = range(first, history.row, self._step(history.periods_per_year))
        if self.method == "equal" and may_keep_state(self.models):  # These must see the dates in order.
            rows = sorted(row for row in single if first <= row < history.row)
        for row in rows:
            if row not in single:
                self._scores(history.at(row))
        past = {row: each.values for row in rows if (each := single[row]) and each.asset == today.asset}
        return TimeSeriesScores(today.asset, past | {history.row: today.values})

    def _record(self, history: History) -> list[_Evidence]:
        """The evidence in the window."""
        (start, end), step = self.label_bars(self.horizon, history), self._step(history.periods_per_year)
        first = self._first_training_row(history)
        known: dict[int, _Evidence] = history.remember(("evidence", self), dict)
        waiting: dict[int, Array] = history.remember(("scores", self), dict)
        for row in range(first, history.row, step):
            if row not in known:
                scores = self._scores(history.at(row))
                if row + end <= history.row:
                    known[row] = _evidence(scores, history.period_excess(row + start, row + end))
                    del waiting[row]
        for row in [row for row in known if row < first]:
            del known[row]
        return [known[row] for row in range(first, history.row - end + 1, step)]

    def _scores(self, history: History) -> Array:
        """Model by asset, NaN for no score. They are kept while needed, so no model is asked twice."""
        waiting: dict[int, Array] = history.remember(("scores", self), dict)
        if history.row in waiting:
            return waiting[history.row]
        members = self._started(history)
        scores = np.full((len(members), len(history.assets)), np.nan)
        values = scores.copy()
        for at, (model, first) in enumerate(members):
            if first <= history.row:
                assets, values[at, assets], own = _scores_of(model, history)
                scores[at, assets] = own if own.any() else np.nan
        self._single_asset_rows(history)[history.row] = single_asset_forecasts(values)
        if self.method != "equal" and history.row % self._step(history.periods_per_year) == 0:
            waiting[history.row] = scores
        return scores


def _with_starts(models: list[ForecastModel], panel: Panel) -> list[tuple[ForecastModel, int]]:
    """Each model with its first row. One that has not begun by the end of the data is asked on every row."""
    starts = [0] * len(models)
    for at, model in enumerate(models):
        with suppress(DataError):
            starts[at] = first_row_of(model, panel)
    return list(zip(models, starts, strict=True))


def _scores_of(model: ForecastModel, history: History) -> tuple[Positions, Array, Array]:
    """The assets that a model covers, its values for them, and their standard scores."""
    if isinstance(model, Score) and model.basket is None:
        assets, scores, _ = model.scores(history)
        return assets, scores, scores * np.sign(model.information)
    columns = columns_of(model, history)
    if columns.shape[1] > 1:
        raise DataError(f"The signal {name_of(model)!r} is not by asset, so it cannot rank them.")
    assets = np.flatnonzero(history.tradable & ~np.isnan(columns[:, 0]))
    return assets, columns[assets, 0], standardised(columns[assets, 0], "rank")


def _evidence(scores: Array, returns: Array) -> _Evidence:
    covered = ~np.isnan(scores)
    units = np.nan_to_num(scores) * (covered.sum(axis=1, keepdims=True) >= FEWEST_ASSETS)
    units /= np.maximum(np.linalg.norm(units, axis=1, keepdims=True), 1e-300)
    information = np.zeros(len(units))
    for at in np.flatnonzero(units.any(axis=1)):
        ranks = standardised(returns[covered[at]], "rank")
        information[at] = units[at, covered[at]] @ ranks / (np.linalg.norm(ranks) or 1)
    return _Evidence(information, units @ units.T)


def _stacked(correlations: Array, information: Array) -> Array:
    """Non-negative least squares, from its normal equations."""
    from scipy.optimize import nnls

    root = np.linalg.cholesky(correlations + _RIDGE * np.eye(len(information)))
    return nnls(root.T, np.linalg.solve(root, information))[0]

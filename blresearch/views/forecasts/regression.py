"""`Regression`: any scikit-learn model, trained walk-forward."""

from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from blresearch.core.arrays import Array, Positions
from blresearch.core.components import component
from blresearch.core.errors import ConfigError, DataError
from blresearch.core.estimators import kind_of_model, on_blanks, predicts, seeded_clone, takes_categories
from blresearch.core.spans import EXPANDING, Span, Window, default_window, lag_bars
from blresearch.market import History, Panel
from blresearch.market.panel import row_after
from blresearch.views.forecasts.base import Learner
from blresearch.views.forecasts.calling import (
    as_list,
)
from blresearch.views.forecasts.features import Encoding, Features
from blresearch.views.forecasts.fitting import Samples, fit_by_date, refusing
from blresearch.views.forecasts.score import INFORMATION
from blresearch.views.forecasts.signal import Input, Signal
from blresearch.views.forecasts.views import Importances, Views
from blresearch.views.information import standardised

_FEWEST_DATES = 6  # With fewer labelled dates than this, a fit is noise, and there is no view.
_GRADES = 5
_VOLATILITY_WINDOW = "1y"
_PROBES = 200  # The samples on which importances are measured.
_PROBED_CELLS = 1_000_000
_Bag = tuple[int, int] | None


def _estimator(model: Any) -> Any:
    if isinstance(model, list | tuple):
        from sklearn.pipeline import make_pipeline

        model = make_pipeline(*model)
    if model is not None and not (predicts(model) and hasattr(model, "get_params")):
        raise ConfigError(
            "expected a scikit-learn regressor, classifier or ranker, such as Ridge(), or a list of a "
            "pipeline's steps."
        )
    return model


class _Sample(NamedTuple):
    """One date's assets that have the features that are needed."""

    assets: Positions
    features: Array
    scales: Array
    """What each asset's return is divided by: its volatility, or 1."""


class _Training(NamedTuple):
    """Samples whose labels have ended, in order of date."""

    assets: Positions
    features: Array
    scales: Array
    returns: Array
    """Annualised, and less the date's average if the forecasts are alphas."""
    labels: Array
    grades: Positions
    rows: Positions
    weights: Array

    def take(self, chosen: Positions) -> "_Training":
        return _Training(*(part[chosen] for part in self))  # type: ignore[arg-type]


class _Fit:
    """A fitted estimator, and what turns its predictions into annual returns."""

    variance = np.nan

    def __init__(self, settings: "Regression", data: _Training, history: History) -> None:
        self._kind, self._default, labels = settings._kind, settings.model is None, data.labels
        self._encoding = Encoding(settings._table(history), data.features, history, settings._indicators)
        targets = {"regressor": labels.copy(), "classifier": (labels > 0).astype(int), "ranker": data.grades}
        frame, samples = self._encoding.frame(data.features), settings._dated(data, history)
        self.model = fit_by_date(settings._unfitted(), frame, targets[self._kind], samples)
        self._scale = 1.0
        if settings.labels in ("rank", "zscore"):  # The return that went with one unit of the label.
            self._scale = float(labels @ data.returns / (labels @ labels or 1))
        if self._kind == "classifier":
            self._means = np.array([labels[(labels > 0) == above].mean() for above in self.model.classes_])
        if self._kind == "ranker":
            years = samples.horizon / history.periods_per_year
            self._scale = INFORMATION * (data.returns / data.scales).std() * np.sqrt(years)
        chosen = np.random.default_rng(settings.seed).permutation(len(labels))[:_PROBES]
        self._probes = data.features[chosen]

    def forecasts(self, sample: _Sample | _Training, chosen: Positions) -> Array:
        """Annual returns for some of the samples."""
        values = self._predict(sample.features[chosen])
        values = standardised(values, "zscore") if self._kind == "ranker" else values
        return self._scale * sample.scales[chosen] * values

    def _predict(self, features: Array) -> Array:
        if self._default:  # scikit-learn's checks would take ten times as long as this arithmetic.
            (_, scaler), _, (_, ridge) = self.model.steps
            scores = (self._encoding.numbers(features) - scaler.mean_) / scaler.scale_
            return np.where(np.isnan(scores), 0.0, scores) @ ridge.coef_ + ridge.intercept_
        frame = self._encoding.frame(features)
        if self._kind != "classifier":
            return np.ravel(self.model.predict(frame))
        if hasattr(self.model, "predict_proba"):
            return self.model.predict_proba(frame) @ self._means
        return self._means[np.searchsorted(self.model.classes_, self.model.predict(frame))]

    @cached_property
    def moves(self) -> Array:
        """By feature: the mean absolute change in a prediction when it has another sample's value."""
        probes, moves = self._probes, []
        others, swaps = np.roll(probes, 1, axis=0), np.eye(probes.shape[1], dtype=bool)[:, None]
        before, step = self._predict(probes), max(_PROBED_CELLS // probes.size, 1)
        for first in range(0, len(swaps), step):
            after = self._predict(
                np.where(swaps[first : first + step], others, probes).reshape(-1, len(swaps))
            )
            moves.append(np.abs(after.reshape(-1, len(probes)) - before).mean(axis=1))
        return np.concatenate(moves)


@component
class Regression(Learner):
    """Learns each asset's annualised excess return from features, and is refitted walk-forward.

    A label is used only once its horizon has ended. Wherever the model leaves `cv` as a number or None, it
    gets folds that split by date and purge overlapping labels. If it stops early, that is by the last dates.

    Parameters
    ----------
    model : scikit-learn estimator, or list of a pipeline's steps, optional
        A regressor; a classifier, of whether the label is above zero; or a ranker, of each date's quintiles.
        By default it is ridge regression on standardised features, in which a blank counts as average.
    features : list
        Forecasters, tables, and names of signals or categories. A signal that is not by asset adds each of
        its columns.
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
    labels : {"return", "rank", "zscore", "volatility"}
        Learn the return, its standardised rank or z-score among the date's assets, or the return over the
        past year's volatility. Predictions are scaled back to returns. Ranks and z-scores give alphas.
    sample_weight : str or list of str, optional
        Weight the samples by "caps", by "age", by a signal, or by the product of several.
    halflife : span, optional
        The age at which a sample's weight has halved: by default half of the window.
    missing : {"keep", "drop"}, optional
        Pass blank features to the model, or leave out an asset that has any and wait for the last feature
        to begin. By default they are kept if the model allows NaN or has an imputer.

    References
    ----------
    López de Prado (2018), "Advances in Financial Machine Learning".

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=4, years=8, frequency="monthly").load()
    >>> model = bl.Regression(features=[bl.Momentum(), "analyst"], labels="rank")
    >>> int(model.forecast(market.history()).count())
    4
    >>> model.fitted(market.history()).feature_names_in_.tolist()
    ['Momentum', 'analyst']
    """

    model: Annotated[Any, AfterValidator(_estimator)] = None
    features: Annotated[tuple[Input, ...], BeforeValidator(as_list)] = ()
    horizon: Span = "1m"
    window: Window | None = None
    refit: Span = "1y"
    pooled: bool = True
    standardise: Literal["rank", "zscore"] | None = None
    relative: bool = False
    residual_variance: bool = False
    seed: Annotated[int, Field(ge=0)] = 0
    labels: Literal["return", "rank", "zscore", "volatility"] = "return"
    sample_weight: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    halflife: Span | None = None
    missing: Literal["keep", "drop"] | None = None

    def __post_init__(self) -> None:
        if not self.features:
            raise ConfigError('it needs features, such as features=[Momentum(), "a signal\'s name"].')
        if self.halflife is not None and "age" not in self.sample_weight:
            raise ConfigError('halflife has no effect without sample_weight="age".')
        if not self.pooled and self._kind == "ranker":
            raise ConfigError("a ranker compares the assets of each date, so it needs pooled=True.")

    def fitted(self, history: History) -> Any:
        """The estimator in use on `history.date`; if the model is not pooled, a dict of them by asset."""
        fits = self._fits(history, None)[1]
        if not fits:
            raise DataError(
                f"No model is fitted by {history.date:%Y-%m-%d}. Give a later date, or shorten window."
            )
        if self.pooled:
            return fits[None].model
        return {name: fits[asset].model for asset, name in enumerate(history.assets.index) if asset in fits}

    def first_row(self, panel: Panel) -> int:
        history = History(panel, len(panel.days) - 1)
        self._table(history).check(panel)
        return self._schedule(history)[1]

    def views(self, history: History) -> Views | None:
        return self.predict(history, None)

    def predict(self, history: History, bag: _Bag) -> Views | None:
        """The model's views, or those of one fitted to a `bag`: a seeded bootstrap of the training dates."""
        fitted_on, fits = self._fits(history, bag)
        if fitted_on > history.row:
            return None
        today = self._sample(history)
        values, variances = np.full((2, len(history.assets)), np.nan)
        for asset, fit in fits.items():
            chosen = np.arange(len(today.assets)) if asset is None else np.flatnonzero(today.assets == asset)
            if len(chosen):
                values[today.assets[chosen]] = fit.forecasts(today, chosen)
                variances[today.assets[chosen]] = fit.variance
        if np.isinf(values).any():
            raise ArithmeticError("the model predicted an infinite return")
        views = Views(
            values, variances=variances if self.residual_variance else None, over_prior=self._alphas
        )
        if fits:
            moves, names = np.sum([fit.moves for fit in fits.values()], axis=0), self._table(history).names
            views.importances = (Importances(fitted_on, tuple(names), moves / (moves.sum() or 1)),)
        return views

    @cached_property
    def _kind(self) -> str:
        """Whether the model is a regressor, a classifier or a ranker."""
        return "regressor" if self.model is None else kind_of_model(self.model)

    @cached_property
    def _indicators(self) -> bool:
        """Whether the model needs a category as a column of 0 and 1 for each label."""
        return self.model is None or not takes_categories(self.model)

    def _table(self, history: History) -> Features:
        return history.remember(("features", self), lambda: Features(self.features, history.market))

    def _dated(self, data: _Training, history: History) -> Samples:
        weights = data.weights / data.weights.mean() if self.sample_weight else None
        return Samples(data.rows, history.market.days[data.rows], weights, history.bars(self.horizon))

    def _unfitted(self) -> Any:
        if self.model is not None:
            return seeded_clone(self.model, self.seed)
        from sklearn.impute import SimpleImputer
        from sklearn.linear_model import Ridge
        from sklearn.preprocessing import StandardScaler

        return _estimator([StandardScaler(), SimpleImputer(strategy="constant"), Ridge()])

    @cached_property
    def _keeps_blanks(self) -> bool:
        if self.missing is not None:
            return self.missing == "keep"
        return self.model is None or on_blanks(self.model) != "fails"

    @cached_property
    def _across(self) -> bool:
        """Whether it learns only how the assets of a date compare."""
        return self.labels in ("rank", "zscore") or self._kind == "ranker"

    @property
    def _alphas(self) -> bool:
        return self.relative or self._across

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
        if self._across and len(history.assets) < 2:
            raise ConfigError('One asset cannot be ranked. Use a regressor with labels="return".')
        first = (min if self._keeps_blanks else max)(self._table(history).starts(history.market))
        if self.labels == "volatility":
            first = max(first, row_after(history.market, history.bars(_VOLATILITY_WINDOW)))
        # The usual lag is allowed for, so that another lag changes the labels and not the dates of the fits.
        end = lag_bars(None, history.periods_per_year) + history.bars(self.horizon)
        return first, first + end + self._window(history) - self._step(history)

    def _fits(self, history: History, bag: _Bag) -> tuple[int, dict[int | None, _Fit]]:
        """The row of the latest fit, or of the first if that is still to come; and its models, by asset."""
        first_sample, first_fit = self._schedule(history)
        if history.row < first_fit:
            return first_fit, {}
        # The refits count from the data's start, so they do not depend on which dates are asked for.
        fitted_on = history.row - (history.row - first_fit) % history.bars(self.refit)
        fits: dict[_Bag, Any] = history.remember(("fits", self), dict)
        if fits.get(bag, (None,))[0] != fitted_on:
            fits[bag] = (fitted_on, self._fit(history.at(fitted_on), first_sample, bag))
        # Sample the training dates before today, so that the features only ever move forward in time.
        step, known = self._step(history), self._samples(history)
        for row in range(fitted_on + (first_sample - fitted_on) % step, history.row, step):
            if row not in known:
                self._sample(history.at(row))
        return fits[bag]

    def _samples(self, history: History) -> dict[int, _Sample]:
        return history.remember(("samples", self), dict)

    def _sample(self, history: History) -> _Sample:
        samples, table = self._samples(history), self._table(history)
        if history.row in samples:
            return samples[history.row]
        features, scales = table.on(history), np.ones(len(history.assets))
        numeric = [column for column in range(len(table.names)) if column not in table.categories]
        blank = np.isnan(features[:, numeric] if numeric and table.categories else features)
        usable = history.tradable & ~(blank.all(axis=1) if self._keeps_blanks else blank.any(axis=1))
        if self.labels == "volatility":
            bars = history.bars(_VOLATILITY_WINDOW)
            scales = history.window(bars).std(axis=0, ddof=1) * np.sqrt(history.periods_per_year)
            usable &= (history.age >= bars) & (scales > 1e-8)
        # In order of name, since some learners depend on the order of their rows.
        order = history.remember(Regression, lambda: np.argsort(history.assets.names))
        assets = order[usable[order]]
        features = features[assets]
        for column in numeric if self.standardise and len(assets) > 1 else ():
            known = ~np.isnan(features[:, column])
            values = features[known, column]
            if len(values) < len(assets) or np.ptp(values):  # A macro signal has no ranks.
                features[known, column] = standardised(values, str(self.standardise))
        return samples.setdefault(history.row, _Sample(assets, features, scales[assets]))

    def _fit(self, history: History, first: int, bag: _Bag) -> dict[int | None, _Fit]:
        end, samples = self.label_bars(self.horizon, history)[1], self._samples(history)
        rows = np.arange(first, history.row - end + 1, self._step(history))
        if self.window != EXPANDING:
            oldest = history.row - self._window(history) - end
            rows = rows[rows > oldest]
            for old in [row for row in samples if row <= oldest]:
                del samples[old]
        dates = [date for row in rows.tolist() if (date := self._labelled(row, history)) is not None]
        if len(dates) < _FEWEST_DATES:
            return {}
        if bag is not None:
            random = np.random.default_rng([*bag, history.date.toordinal()])
            dates = [dates[drawn] for drawn in np.sort(random.integers(len(dates), size=len(dates)))]
        data = _Training(*map(np.concatenate, zip(*dates, strict=True)))
        if self.pooled:
            return {None: self._trained(data, history)}
        counts = np.bincount(data.assets)
        fits: dict[int | None, _Fit] = {}
        for asset in np.flatnonzero(counts >= max(_FEWEST_DATES, len(dates) // 2)).tolist():
            try:
                fits[asset] = self._trained(data.take(np.flatnonzero(data.assets == asset)), history)
            except DataError:  # A younger asset may have too few dates for purged folds. It then waits.
                if counts[asset] == counts.max():
                    raise
        return fits

    def _labelled(self, row: int, history: History) -> _Training | None:
        """The samples of an earlier row that have any weight, with their labels."""
        sample, (start, end) = self._sample(history.at(row)), self.label_bars(self.horizon, history)
        if not (count := len(sample.assets)):
            return None
        returns = history.period_excess(row + start, row + end)[sample.assets]
        returns = returns * history.periods_per_year / (end - start)
        returns = returns - returns.mean() if self._alphas else returns
        ranked = self.labels in ("rank", "zscore")
        labels = standardised(returns, self.labels) if ranked else returns / sample.scales
        below = np.sort(labels).searchsorted(labels) if self._kind == "ranker" else np.zeros(count, np.intp)
        weights = np.ones(count)
        for name in self.sample_weight:
            weights = weights * self._weights(name, history.at(row), history.row - row, sample.assets)
        date = _Training(*sample, returns, labels, _GRADES * below // count, np.full(count, row), weights)
        kept = np.flatnonzero(weights > 0)
        return date if len(kept) == count else date.take(kept) if len(kept) else None

    def _weights(self, name: str, then: History, age: int, assets: Positions) -> Array | float:
        """One factor of the weights of some assets' samples, which are `age` bars old. NaN where unknown."""
        if name in ("age", "caps") and name in then.market.signals:
            raise DataError(
                f"sample_weight={name!r} could also mean the market's signal. Rename that signal."
            )
        if name == "age":
            return 0.5 ** (age / (then.bars(self.halflife) if self.halflife else self._window(then) / 2))
        if name == "caps":
            if then.latest_caps is None:
                raise DataError('sample_weight="caps" needs a market with caps. Give it caps=.')
            caps = then.latest_caps[assets]  # Each date counts alike, however the market has grown.
            return len(caps) * caps / (np.nansum(caps) or 1)
        values = Signal(name).columns(then)[assets]
        if values.shape[1] > 1 or (values < 0).any():
            raise DataError(
                f"As a sample_weight, the signal {name!r} must be one value for each asset, of 0 or more."
            )
        return values[:, 0]

    def _trained(self, data: _Training, history: History) -> _Fit:
        """The variance comes from a fit to the early dates alone: a tree makes no error on those."""
        fit = _Fit(self, data, history)
        if self.residual_variance:
            early, late = refusing(self._dated(data, history).holdout, 0.25)
            trial = _Fit(self, data.take(early), history)
            fit.variance = float(np.mean((trial.forecasts(data, late) - data.returns[late]) ** 2))
        return fit

"""Views from scores, which say how assets compare, made neutral to categories, signals or beta if asked."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from blresearch.core.arrays import Array, Positions
from blresearch.core.components import component
from blresearch.core.errors import ConfigError, DataError, suggestion
from blresearch.core.spans import Span, to_bars
from blresearch.market import Event, History, Panel
from blresearch.views.forecasts.base import BuiltInForecaster
from blresearch.views.forecasts.calling import (
    as_list,
    as_model,
    first_row_of,
    importances_of,
    model_names,
    models_of,
    name_of,
)
from blresearch.views.forecasts.signal import Input, columns_of
from blresearch.views.forecasts.subjective import ListsViews
from blresearch.views.forecasts.views import Views
from blresearch.views.information import standardised

Information = Annotated[float, Field(ge=-1, le=1)]
INFORMATION = 0.1
"""The correlation with the next year's return that a score is taken to have, unless the user says."""
_NOTHING_LEFT = 1e-8
BETA = "beta"


def volatility_bars(window: int | str, periods_per_year: float) -> int:
    """The bars in a window over which volatility is measured."""
    bars = to_bars(window, periods_per_year)
    if bars < 3:
        raise ConfigError(
            f"A score is scaled by the volatility over its window, and {bars} bars are too few."
        )
    return bars


def alphas_of(scores: Array, returns: Array, information: float, periods_per_year: float) -> Array:
    """Grinold's rule: information × volatility × score, with the volatility against the average asset."""
    volatility = (returns - returns.mean(axis=1, keepdims=True)).std(axis=0, ddof=1)
    return information * np.sqrt(periods_per_year) * volatility * scores


def on_assets(alphas: Array, assets: Positions, history: History) -> Views:
    """Alphas for some of the market's `assets`, as views on top of the prior."""
    values = np.full(len(history.assets), np.nan)
    values[assets] = alphas
    return Views(values, over_prior=True)


@component
class Score(ListsViews, BuiltInForecaster):
    """Turns a score, whose scale means nothing, into alphas on top of the prior.

    An annual alpha is `information` × the volatility against the average asset × the standard score.

    Parameters
    ----------
    source : str, forecaster, DataFrame or File
        The name of one of the market's signals, a forecaster, or a table as `ForecastTable` reads it. The
        values may be ranks, z-scores or anything else. A table of several models gives a model for each.
    method : {"rank", "zscore"}
        Standardise the ranks across the assets, or the values themselves, cut off at three deviations.
    information : float
        The correlation that you expect between the score and the next year's return. Make it negative if
        low scores are good.
    basket : float, optional
        Give one view in place of many: this share of the assets with the highest scores, less the same
        share with the lowest, equally weighted.
    window : span
        The time over which volatility and beta are measured. A younger asset gets no view.
    neutral_to : str or list of str
        Categories of the market, its signals, or "beta". They are regressed out of the scores on each date,
        so that the alphas sum to zero within each category and are uncorrelated with each of the others.

    References
    ----------
    Grinold (1994), "Alpha is Volatility Times IC Times Score".

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=20, years=2, frequency="monthly", sectors=2).load()
    >>> alphas = bl.Score("analyst", neutral_to=["sector", "beta"]).forecast(market.history())
    >>> sectors = market.history().category("sector").iloc[-1]
    >>> alphas.groupby(sectors).sum().abs().round(9).tolist()
    [0.0, 0.0]
    """

    source: Input
    method: Literal["rank", "zscore"] = "rank"
    information: Information = INFORMATION
    basket: Annotated[float, Field(gt=0, le=0.5)] | None = None
    window: Span = "1y"
    neutral_to: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()

    @property
    def source_label(self) -> str | None:
        return as_model(self.source).label

    def history_bars(self, periods_per_year: float) -> int:
        return volatility_bars(self.window, periods_per_year)

    def first_row(self, panel: Panel) -> int:
        return max(first_row_of(self.source, panel), first_exposed_row(self.neutral_to, panel))

    def events(self, panel: Panel) -> list[Event]:
        return as_model(self.source).events(panel)

    def separate_models(self) -> list[BuiltInForecaster]:
        inner = models_of(self.source)
        if len(inner) == 1:
            return [self]
        names = [name if self.name is None else f"{self.name}: {name}" for name in model_names(inner)]
        return [
            dataclasses.replace(self, source=each, name=name) for each, name in zip(inner, names, strict=True)
        ]

    def scores(self, history: History) -> tuple[Positions, Array, Array | None]:
        """The assets that have a score, their standard scores, and any exposures taken out."""
        columns, bars = columns_of(self.source, history), self.history_bars(history.periods_per_year)
        if columns.shape[1] > 1:
            raise DataError(f"{name_of(self.source)} has several columns or models. Score one at a time.")
        scored = np.flatnonzero(history.tradable & (history.age >= bars) & ~np.isnan(columns[:, 0]))
        scores = standardised(columns[scored, 0], self.method)
        if not self.neutral_to or not scores.any():
            return scored, scores, None
        exposed = exposures(self.neutral_to, history, scored, history.window(bars)[:, scored])
        left = residuals(scores, exposed)
        return scored, left / left.std() if left.std() > _NOTHING_LEFT else 0 * left, exposed

    def views(self, history: History) -> Views | None:
        scored, scores, exposed = self.scores(history)
        if not scores.any():
            return None
        returns = history.window(self.history_bars(history.periods_per_year))[:, scored]
        alphas = alphas_of(scores, returns, self.information, history.periods_per_year)
        if exposed is not None:  # Volatilities differ, so neutral scores alone would not give neutral alphas.
            alphas = residuals(alphas, exposed)
        importances = importances_of(self.source, history)
        if self.basket is None:
            return dataclasses.replace(on_assets(alphas, scored, history), importances=importances)
        # Assets that tie at the edge of a leg are all in it, so the order of the columns cannot matter.
        scores = scores.round(12)
        ordered, size = np.sort(scores), max(int(self.basket * len(scores)), 1)
        high, low = scores >= ordered[-size], scores <= ordered[size - 1]
        high, low = (high & ~low, low) if low.sum() < high.sum() else (high, low & ~high)
        if not high.any() or not low.any():
            return None
        picks = np.zeros((1, len(history.assets)))
        picks[0, scored] = high / high.sum() - low / low.sum()
        values = picks[:, scored] @ alphas
        return Views(values, picks, ("high - low",), over_prior=True, elastic=True, importances=importances)


def first_exposed_row(names: Sequence[str], panel: Panel) -> int:
    """The first bar on which all the exposures are known. A name that is none of them is an error."""
    for name in names:
        if name not in (known := [BETA, *panel.categories, *panel.signals]):
            raise DataError(
                f'neutral_to has {name!r}, which is not "beta", a category or a signal of the market. '
                f"{suggestion(name, known)}"
            )
    return max((panel.signals[name].first_known for name in names if name in panel.signals), default=0)


def exposures(names: Sequence[str], history: History, assets: Positions, returns: Array) -> Array:
    """Asset by exposure, starting with a constant. `returns` are the assets' recent ones, for their betas."""
    columns, market = [np.ones((len(assets), 1))], history.past
    first_exposed_row(names, market)
    for name in names:
        if name in market.categories:
            codes = history.latest_category(name)[0][assets]
            columns.append(codes[:, None] == np.unique(codes))
            continue
        values = (
            _signal(name, history)[assets] if name in market.signals else _betas(history, assets, returns)
        )
        if not np.isnan(values).all():  # An asset without a value counts as an average one.
            gaps = np.nan_to_num(values - np.nanmean(values))
            columns.append(gaps[:, None] / (gaps.std() or 1))
    return np.hstack(columns)


def residuals(values: Array, columns: Array) -> Array:
    """What a regression on the `columns` leaves of the `values`."""
    return values - columns @ np.linalg.lstsq(columns, values, 1e-10)[0]


def _signal(name: str, history: History) -> Array:
    values, by_asset = history.latest_signal(name)
    if not by_asset:
        raise DataError(f"neutral_to needs a value for each asset, and the signal {name!r} is not by asset.")
    return values


def _betas(history: History, assets: Positions, returns: Array) -> Array:
    """Up to a common scale, to the assets' own market: by caps if there are any, or else equal."""
    weights = (
        np.zeros(len(assets)) if history.latest_caps is None else np.nan_to_num(history.latest_caps[assets])
    )
    market = returns @ weights if weights.any() else returns.sum(axis=1)
    return (market - market.mean()) @ returns

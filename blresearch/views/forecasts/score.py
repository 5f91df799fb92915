"""Views from scores, which say how assets compare but not what they will return."""

from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from blresearch.arrays import Array
from blresearch.components import component
from blresearch.data.market import History, Panel
from blresearch.errors import ConfigError, DataError
from blresearch.spans import Span, to_bars
from blresearch.views.forecasts.base import BuiltInForecaster
from blresearch.views.forecasts.calling import name_of
from blresearch.views.forecasts.signal import Input, columns_of, start_of
from blresearch.views.forecasts.views import Views

_LARGEST_Z = 3.0


def standardised(values: Array, method: str) -> Array:
    """Ranks, or the values cut off at three deviations, with mean 0 and deviation 1. Equal values give 0."""
    if method == "rank":
        values = pd.Series(values).rank().to_numpy()
    if len(values) < 2 or values.min() == values.max():
        return np.zeros(len(values))
    scores = ((values - values.mean()) / values.std()).clip(-_LARGEST_Z, _LARGEST_Z)
    return scores - scores.mean()


@component
class Score(BuiltInForecaster):
    """Turns a signal or a forecaster into views on top of the prior: information × volatility × score.

    `information` is the correlation that you expect between the score and the next year's return; make it
    negative if low scores are good. The volatility is that against the average asset, over `window`. With
    `basket`, there is one view: that share of the assets with the highest scores, less that with the lowest.
    """

    source: Input
    method: Literal["rank", "zscore"] = "rank"
    information: Annotated[float, Field(ge=-1, le=1)] = 0.1
    basket: Annotated[float, Field(gt=0, le=0.5)] | None = None
    window: Span = "1y"

    def warmup(self, periods_per_year: float) -> int:
        bars = to_bars(self.window, periods_per_year)
        if bars < 3:
            raise ConfigError(f"Score measures volatility over its window, and {bars} bars are too few.")
        return bars

    def first_row(self, panel: Panel) -> int:
        return start_of((self.source,), panel)

    def views(self, history: History) -> Views | None:
        columns, bars = columns_of(self.source, history), self.warmup(history.periods_per_year)
        if columns.shape[1] > 1:
            raise DataError(f"{name_of(self.source)} has several columns or models. Score one at a time.")
        scored = np.flatnonzero(history.tradable & (history.age >= bars) & ~np.isnan(columns[:, 0]))
        scores = standardised(columns[scored, 0], self.method)
        if not scores.any():
            return None
        returns = history.window(bars)[:, scored]
        volatility = (returns - returns.mean(axis=1, keepdims=True)).std(axis=0, ddof=1)
        alphas = self.information * np.sqrt(history.periods_per_year) * volatility * scores
        if self.basket is None:
            values = np.full(len(history.assets), np.nan)
            values[scored] = alphas
            return Views(values, over_prior=True)
        # Assets that tie at the edge of a leg are all in it, so the order of the columns cannot matter.
        ordered, size = np.sort(scores), max(int(self.basket * len(scores)), 1)
        high, low = scores >= ordered[-size], scores <= ordered[size - 1]
        high, low = (high & ~low, low) if low.sum() < high.sum() else (high, low & ~high)
        if not high.any() or not low.any():
            return None
        picks = np.zeros((1, len(history.assets)))
        picks[0, scored] = high / high.sum() - low / low.sum()
        return Views(picks[:, scored] @ alphas, picks, ("high - low",), over_prior=True, elastic=True)

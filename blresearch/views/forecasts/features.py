"""The features of a `Regression`: their values on a date, and the table in which an estimator gets them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array
from blresearch.core.components import component
from blresearch.core.errors import DataError
from blresearch.market import History, Panel
from blresearch.views.forecasts.base import ForecastModel
from blresearch.views.forecasts.calling import first_row_of, model_names, models_of, numbered
from blresearch.views.forecasts.signal import Signal, columns_of
from blresearch.views.forecasts.views import Views

_RESERVED = re.compile(r'[",:<\[\]{}\s]+')  # LightGBM and XGBoost refuse or rewrite these in a name.


@component
class _Category(ForecastModel):
    """One of the market's categories, as the code of each asset's label."""

    name: str

    def first_row(self, panel: Panel) -> int:
        codes = panel.category(self.name)[0]
        return int(codes.rows.searchsorted(np.append((codes.values >= 0).any(axis=1), True).argmax()))

    def views(self, history: History) -> Views:
        codes = history.latest_category(self.name)[0]
        return Views(np.where(codes < 0, np.nan, codes))


class Features:
    """Forecasters, signals and categories as the columns of one table."""

    def __init__(self, sources: Sequence[Any], panel: Panel) -> None:
        only_categories = panel.categories.keys() - panel.signals.keys()
        self._models = [
            _Category(model.signal) if type(model) is Signal and model.signal in only_categories else model
            for source in sources
            for model in models_of(source)
        ]
        self.names: list[str] = []
        self.categories: dict[int, str] = {}
        """The columns that hold the codes of a category, with its name."""
        self._widths, self._starts, self._bars = [], [0] * len(self._models), 0
        for model, name in zip(self._models, model_names(self._models), strict=True):
            if isinstance(model, _Category):
                self.categories[len(self.names)] = model.name
            own = panel.signal(model.signal)[1] if isinstance(model, Signal) else panel.assets.index
            several = len(own) > 1 and not own.equals(panel.assets.index)
            self.names += [f"{name}.{column}" for column in own] if several else [name]
            self._widths.append(len(own) if several else 1)

    def starts(self, panel: Panel) -> list[int]:
        """Each feature's first row, which may lie past the end. Categories count only on their own."""
        if max(self._starts) >= self._bars < len(panel.days):  # Users' code sees a market that grows.
            self._bars = len(panel.days)
            for at, model in enumerate(self._models):
                self._starts[at] = self._bars
                with suppress(DataError):  # A table may begin after the history ends.
                    self._starts[at] = first_row_of(model, panel)
        pairs = zip(self._models, self._starts, strict=True)
        return [start for model, start in pairs if not isinstance(model, _Category)] or self._starts

    def check(self, panel: Panel) -> None:
        """Raise the error of any feature that does not fit the market."""
        for model in self._models:
            first_row_of(model, panel)

    def on(self, history: History) -> Array:
        """Asset by column, NaN where a value is missing or a feature has not begun. Call `starts` first."""
        parts = [
            columns_of(model, history)
            if start <= history.row
            else np.full((len(history.assets), width), np.nan)
            for model, start, width in zip(self._models, self._starts, self._widths, strict=True)
        ]
        return np.hstack(parts)


class Encoding:
    """Turns values of the features into the frame that one fit takes.

    A feature that is blank throughout the `training` values is zero. A category has the labels that were seen
    there. It is a categorical column, or with `indicators` a column of 0 and 1 for each label.
    """

    def __init__(self, features: Features, training: Array, history: History, indicators: bool) -> None:
        self._indicators, self._unseen = indicators, np.isnan(training).all(axis=0)
        self._codes: dict[int, dict[str, int]] = {}
        for column, category in features.categories.items():
            labels, seen = history.latest_category(category)[1], np.unique(training[:, column])
            codes = {labels[code]: code for code in seen[~np.isnan(seen)].astype(int).tolist()}
            self._codes[column] = dict(sorted(codes.items())) or {"": 0}
        names = [
            [f"{name}={label}" for label in self._codes[column]]
            if indicators and column in self._codes
            else [name]
            for column, name in enumerate(features.names)
        ]
        self._names = pd.Index(numbered(_RESERVED.sub("_", name) for own in names for name in own), object)

    def numbers(self, values: Array) -> Array:
        """A copy of the values, with any indicators in place of their categories."""
        values = np.where(self._unseen, 0.0, values)
        for column, codes in reversed(self._codes.items()) if self._indicators else ():
            indicators = values[:, [column]] == list(codes.values())
            values = np.hstack([values[:, :column], indicators, values[:, column + 1 :]])
        return values

    def frame(self, values: Array) -> pd.DataFrame:
        values = self.numbers(values)
        frame = pd.DataFrame(values, columns=self._names, copy=False)
        for column, codes in () if self._indicators else self._codes.items():
            positions = pd.Index(codes.values(), float).get_indexer(values[:, column])
            frame.isetitem(column, pd.Categorical.from_codes(positions, list(codes)))
        return frame

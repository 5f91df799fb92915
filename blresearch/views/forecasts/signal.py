"""The market's signals, as forecasts and as the inputs of other forecasters."""

from typing import Annotated, Any

import numpy as np
from pydantic import PlainValidator

from blresearch.arrays import Array
from blresearch.components import component, key
from blresearch.data.market import History, Panel
from blresearch.errors import DataError
from blresearch.views.forecasts.base import BuiltInForecaster
from blresearch.views.forecasts.calling import as_forecaster, first_row_of, models_of, name_of, views_of
from blresearch.views.forecasts.views import Views


@component
class Signal(BuiltInForecaster):
    """The latest value of one of the market's signals, times `scale`, as the annual excess return."""

    signal: str
    scale: float = 1.0

    @property
    def label(self) -> str:
        return self.name or (self.signal if self.scale == 1 else f"{self.scale:g} {self.signal}")

    def first_row(self, panel: Panel) -> int:
        return panel.signal(self.signal)[0].first_known

    def columns(self, history: History) -> Array:
        """Asset by column: one column, or those of a signal that is the same for every asset."""
        values, by_asset = history.latest_signal(self.signal)
        return self.scale * (values[:, None] if by_asset else np.tile(values, (len(history.assets), 1)))

    def views(self, history: History) -> Views:
        columns = self.columns(history)
        if columns.shape[1] > 1:
            raise DataError(
                f"The signal {self.signal!r} is not by asset. Use it as a feature of a Regression."
            )
        return Views(np.where(history.tradable, columns[:, 0], np.nan))


Input = Annotated[
    Any, PlainValidator(lambda value: Signal(value) if isinstance(value, str) else as_forecaster(value))
]
"""A forecaster with a value for each asset, or the name of a signal."""


def columns_of(source: Any, history: History) -> Array:
    """An input on the history's last date, as asset by column. Each of its models is a column."""
    if isinstance(source, Signal):
        return source.columns(history)
    columns = []
    for model in history.remember(("models", key(source)), lambda: models_of(source)):
        views = views_of(model, history)
        if views is not None and views.picks is not None:
            raise DataError(
                f"{name_of(model)} gives views on portfolios, and a value for each asset is needed."
            )
        columns.append(np.full(len(history.assets), np.nan) if views is None else views.values)
    return np.column_stack(columns)


def start_of(sources: tuple[Any, ...], panel: Panel) -> int:
    """The first row on which all the inputs have begun."""
    return max(first_row_of(source, panel) for source in sources)

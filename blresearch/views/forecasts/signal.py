"""The market's signals, as forecasts and as the inputs of other forecasters."""

import dataclasses
from collections.abc import Callable
from pathlib import PurePath
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, PlainValidator

from blresearch.core.arrays import Array
from blresearch.core.components import component, key
from blresearch.core.errors import DataError
from blresearch.io import File
from blresearch.io.forecast_columns import Units
from blresearch.market import History, Panel
from blresearch.protocols import Forecaster
from blresearch.views.forecasts.base import BuiltInForecaster, ForecastModel
from blresearch.views.forecasts.calling import (
    as_forecaster,
    as_list,
    models_of,
    name_of,
    views_of,
)
from blresearch.views.forecasts.conventions import in_units
from blresearch.views.forecasts.table import ForecastTable
from blresearch.views.forecasts.views import Views


@component
class Signal(BuiltInForecaster):
    """The latest value of one of the market's signals, taken as each asset's annual return.

    For a signal whose scale means nothing, such as a rank or a z-score, use `Score`.

    Parameters
    ----------
    signal : str
        The signal's name.
    scale : float
        What its values are multiplied by to give annual decimals: 12 for monthly returns, 0.01 for percent.
    units : {"excess", "total", "alpha"}, optional
        Returns over cash; returns from which the cash rate is taken off; or returns on top of the prior.
        They are excess returns by default, but a signal that averages zero across its assets must say.

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=4, years=8, frequency="monthly").load()
    >>> history = market.history()
    >>> bl.Signal("analyst").forecast(history).equals(history.signal("analyst").iloc[-1])
    True
    """

    signal: str
    scale: float = 1.0
    units: Units | None = None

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
        return in_units(Views(np.where(history.tradable, columns[:, 0], np.nan)), self.units, history)


def _wrapped(value: object) -> Forecaster:
    """A forecaster as it is, a name as a `Signal`, and a table as a `ForecastTable`."""
    if isinstance(value, str):
        return Signal(value)
    return as_forecaster(ForecastTable(value) if isinstance(value, pd.DataFrame | File | PurePath) else value)


def as_input(value: object) -> Forecaster:
    """A forecaster whose values are only compared or learnt from, so that a table's may be on any scale."""
    if not isinstance(value := _wrapped(value), ForecastTable):
        return value
    unit_given = value.percent is not None or (
        isinstance(value.table, File) and value.table.percent is not None
    )
    if unit_given and value.units is not None:
        return value
    return dataclasses.replace(
        value, percent=value.percent if unit_given else False, units=value.units or "excess"
    )


Forecasters = Annotated[tuple[Annotated[Any, PlainValidator(_wrapped)], ...], BeforeValidator(as_list)]
"""One source of return forecasts or a list of them: forecasters, names of signals, or tables."""
Input = Annotated[Any, PlainValidator(as_input)]
"""A forecaster with a value for each asset, the name of a signal, or a table."""
Tap = Callable[[Forecaster | ForecastModel, History], Array]
"""Stands between a model and its inputs, if it is in the history's memo under `TAP`. Placebos use one."""
TAP = "tap on inputs"


def columns_of(source: Forecaster | ForecastModel, history: History) -> Array:
    """An input on the history's last date, as asset by column. Each of its models is a column."""
    return history.memo.get(TAP, own_columns)(source, history)


def own_columns(source: Forecaster | ForecastModel, history: History) -> Array:
    """`columns_of`, past any tap."""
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

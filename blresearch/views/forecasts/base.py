"""The contract of a source of views, and the base of the built-in forecasters."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import field
from typing import Any

import numpy as np
import pandas as pd

from blresearch.core.components import component
from blresearch.core.spans import Offset, lag_bars
from blresearch.market import Event, History, Panel
from blresearch.views.forecasts.views import Statement, Views


class ForecastModel(ABC):
    """A source of views as a run uses it: a built-in forecaster, or a user's in its adapter."""

    @property
    def label(self) -> str | None:
        """Its name in the result tables, if that is not its class's."""
        return getattr(self, "name", None)

    @property
    def source_label(self) -> str | None:
        """The name of what it is made from, by which it is told from another unnamed model of its class."""
        return None

    @abstractmethod
    def views(self, history: History) -> Views | None:
        """The views on `history.date`, if any. They must depend on the history alone."""

    def warmup(self, periods_per_year: float) -> int:
        """How many bars of returns must pass before the first forecast. Read it with `warmup_of`."""
        return self.history_bars(periods_per_year)

    def history_bars(self, periods_per_year: float) -> int:
        """How many bars of returns a forecast reads. A subclass that states a `warmup` leaves this alone."""
        return 0

    def first_row(self, panel: Panel) -> int:
        """The first bar on which the dated inputs that it needs have begun."""
        return 0

    def separate_models(self) -> Sequence["ForecastModel"]:
        """The separate models that this stands for. Each earns its own confidence."""
        return [self]

    def is_stated(self) -> bool:
        """Whether a person stated its views, so that by default they count without a track record."""
        return False

    def events(self, panel: Panel) -> list[Event]:
        """Rows for the `events` table on how its inputs fit this market, such as names outside it."""
        return []


@component
class BuiltInForecaster(ForecastModel):
    """A built-in forecaster. Users' classes follow the protocol `Forecaster` instead.

    Parameters
    ----------
    name
        Its label in the result tables.
    """

    name: str | None = field(default=None, kw_only=True)

    def forecast(self, history: History) -> "pd.Series | list[Any]":
        """The views with labels: a Series by asset, NaN for no view, or a list of `View` and the like."""
        views, index = self.views(history), history.assets.index
        if views is None or views.picks is None:
            return pd.Series(np.nan if views is None else views.values, index=index, name=history.date)
        statements = views.statements or [
            Statement("return", name, [dict(zip(index[row != 0], row[row != 0], strict=True))], value)
            for row, value, name in zip(views.picks, views.values, views.labels, strict=True)
            if value == value
        ]
        return self._listed(statements)

    def _listed(self, statements: Sequence[Statement]) -> list[Any]:
        """Views on portfolios as `forecast` gives them. A model that has any derives from `ListsViews`."""
        return list(statements)


@component
class Learner(BuiltInForecaster):
    """A forecaster that learns from the returns that followed earlier dates.

    Parameters
    ----------
    lag : span or 0, optional
        The time from a date to the start of the return that is learnt. By default it is the study's or the
        evaluation's `lag`; outside them, 1 bar of daily data and 0 of coarser.
    """

    lag: Offset | None = field(default=None, kw_only=True)

    def learns(self) -> bool:
        """Whether, with these settings, it reads any such returns."""
        return True

    def label_bars(self, horizon: int | str, history: History) -> tuple[int, int]:
        """The bars from a date to the start of its label, and to the end."""
        start = lag_bars(self.lag, history.periods_per_year)
        return start, start + history.bars(horizon)

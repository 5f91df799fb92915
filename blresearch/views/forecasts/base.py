"""The contract of the built-in forecasters, and the simplest of them: a stated view."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import field
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator

from blresearch.arrays import Array
from blresearch.assets import Assets
from blresearch.components import AssetValues, NonNegative, Share, component
from blresearch.data.market import History, Panel
from blresearch.errors import ConfigError
from blresearch.units import check_decimal
from blresearch.views.forecasts.views import Views


@component
class BuiltInForecaster(ABC):
    """A built-in forecaster. Users' classes follow the protocol `Forecaster` instead.

    Parameters
    ----------
    name
        Its label in the result tables.
    """

    name: str | None = field(default=None, kw_only=True)

    @property
    def label(self) -> str | None:
        """Its name in the result tables, if that is not its class's."""
        return self.name

    @abstractmethod
    def views(self, history: History) -> Views | None:
        """The views on `history.date`, if any. They must depend on the history alone."""

    def warmup(self, periods_per_year: float) -> int:
        """How many bars of returns must pass before the first forecast."""
        return 0

    def first_row(self, panel: Panel) -> int:
        """The first bar on which the dated inputs that it needs have begun."""
        return 0

    def models(self) -> list["BuiltInForecaster"]:
        """The separate models that this stands for. Each earns its own confidence."""
        return [self]

    def forecast(self, history: History) -> "pd.Series | list[View]":
        """The views with labels: a Series by asset, NaN for no view, or a list of `View`."""
        views, index = self.views(history), history.assets.index
        if views is None or views.picks is None:
            return pd.Series(np.nan if views is None else views.values, index=index, name=history.date)
        return [
            View(dict(zip(index[row != 0], row[row != 0], strict=True)), value, name=name)
            for row, value, name in zip(views.picks, views.values, views.labels, strict=True)
            if value == value
        ]


def _one_asset(weights: Any) -> Any:
    return {weights: 1.0} if isinstance(weights, str | int) else weights


@component
class View(BuiltInForecaster):
    """The annual excess return `value` that you expect from the portfolio `weights`.

    `View("Gold", 0.03)` is absolute, `View({"Equity": 1, "Bonds": -1}, 0.06)` is relative, and any
    basket works. Give at most one of `confidence` (0 to 1), `variance` and `standard_error`.
    """

    weights: Annotated[AssetValues, BeforeValidator(_one_asset)]
    value: float
    confidence: Share | None = None
    variance: NonNegative | None = None
    standard_error: NonNegative | None = None

    def __post_init__(self) -> None:
        if not any(self.weights.values()):
            raise ConfigError("weights must hold at least one asset with a weight other than zero.")
        if sum(given is not None for given in (self.confidence, self.variance, self.standard_error)) > 1:
            raise ConfigError("give only one of confidence, variance and standard_error.")

    @property
    def label(self) -> str:
        """The view's `name`, or else its portfolio, such as "Equity - Bonds"."""
        terms = [
            f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):.3g} '}{asset}"
            for asset, weight in sorted(self.weights.items(), key=lambda item: (item[1] < 0, item[0]))
            if weight
        ]
        shown = terms if len(terms) <= 6 else [*terms[:5], f"and {len(terms) - 5} more"]
        return self.name or " ".join(shown).removeprefix("+ ")

    def check_units(self) -> None:
        """Refuse a view typed in percent. Computed views are exempt, as noise can make them this large."""
        remedy = "If you mean it, scale its weights and value down alike."
        check_decimal(f"The view on {self.label}", self.value, remedy=remedy)

    def views(self, history: History) -> Views:
        return history.remember(self, lambda: stack([self], history.assets))


def stack(views: Sequence[View], assets: Assets) -> Views:
    """Stated views as the arrays of one model."""
    picks = np.zeros((len(views), len(assets)))
    for row, view in zip(picks, views, strict=True):
        row[assets.locate(view.weights, f"the view on {view.label}")] = list(view.weights.values())
    variances = [view.variance if view.standard_error is None else view.standard_error**2 for view in views]
    confidences = [view.confidence for view in views]
    return Views(
        np.array([view.value for view in views]),
        picks,
        tuple(view.label for view in views),
        _unless_empty(variances),
        _unless_empty(confidences),
    )


def _unless_empty(values: list[float | None]) -> Array | None:
    return np.array(values, float) if any(value is not None for value in values) else None

"""`FactorRisk`. It is here, and not in `risk`, because it puts a risk model together with forecasters."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Annotated, ClassVar, Self

import numpy as np
from pydantic import BeforeValidator, Field

from blresearch.core.arrays import Array
from blresearch.core.components import component
from blresearch.core.errors import ConfigError, DataError, listing
from blresearch.core.spans import Span, default_window, to_bars
from blresearch.io.file import Names
from blresearch.market import History, Panel
from blresearch.risk.base import CovarianceModel, RiskWalk
from blresearch.risk.factors.exposures import MARKET, Exposures
from blresearch.risk.factors.walk import FactorWalk, statistical_names
from blresearch.views.forecasts.base import ForecastModel
from blresearch.views.forecasts.calling import as_list, as_model, first_row_of, fresh, model_names
from blresearch.views.forecasts.signal import Input, Signal, columns_of

_MOST_FACTORS = 500
_FEWEST_BARS = 12
_LEAST_HALFLIFE = 30


@component
class FactorRisk(CovarianceModel):
    """A factor model of risk, Σ = BFB' + D, for universes of hundreds or thousands of stocks.

    Factor returns come from cross-sectional regressions on a market factor, styles and categories, and
    statistical factors from the residuals. Σ stays factored, so time and memory grow in line with the number
    of assets. A new listing has a risk from its first day, which it takes from its exposures and its peers.

    Parameters
    ----------
    styles : list of str or forecasters
        The names of the market's signals, or forecasters such as `Momentum()`. Their values are standardised
        across assets on each date, so their units do not matter. A missing value counts as average.
    categories : list of str
        The names of the market's categories, such as "sector". Each label is a factor.
    statistical : int
        The number of principal components of the residuals. Those that are only noise get no exposures.
    window : int or str, optional
        The history that the model needs before its first estimate, in bars or as a span such as "2y".
        The default is 3 years of daily bars or 5 of coarser ones.
    halflife : int or str, optional
        The age at which a bar counts half. The default is a quarter of the window, and at least 30 bars.

    References
    ----------
    Grinold and Kahn (2000), Active Portfolio Management, chapter 3.

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=60, years=2, sectors=2, styles=1).load()
    >>> risk = bl.FactorRisk(styles=["style1"], categories=["sector"], statistical=1, window="1y")
    >>> sorted(bl.estimate_covariance(market, risk).exposures)
    ['market', 'sector: Sector 1', 'sector: Sector 2', 'statistical 1', 'style1']
    """

    dense: ClassVar[bool] = False
    styles: Annotated[tuple[Input, ...], BeforeValidator(as_list)] = ()
    categories: Names = ()
    statistical: Annotated[int, Field(ge=0, le=100)] = 15
    window: Span | None = None
    halflife: Span | None = None

    def __post_init__(self) -> None:
        if len(set(self.categories)) < len(self.categories):
            raise ConfigError(f"categories names one of {listing(self.categories)} twice.")

    def resolved(self, periods_per_year: float) -> Self:
        return self if self.window else replace(self, window=default_window(periods_per_year))

    def start(self, periods_per_year: float) -> RiskWalk:
        return FactorWalk(_Characteristics(self), self.statistical, *self._bars(periods_per_year))

    def has_window(self, periods_per_year: float) -> bool:
        return True

    def first_row(self, panel: Panel) -> int:
        """When the market has the window, and each style has been known for a half-life."""
        window, halflife = self._bars(panel.periods_per_year)
        labels = sum(len(panel.category(name)[1]) for name in self.categories)
        if (count := 1 + len(self.styles) + labels + self.statistical) > _MOST_FACTORS:
            raise ConfigError(
                f"FactorRisk would have {count:,} factors, and the limit is {_MOST_FACTORS}. Each label of a "
                "category is a factor: use a coarser category, and give numbers as styles."
            )
        styles = [first_row_of(style, panel) + min(halflife, window) for style in self.styles]
        return max([window + panel.first_return - 1, *styles])

    def _bars(self, periods_per_year: float) -> tuple[int, int]:
        window = to_bars(self.window or default_window(periods_per_year), periods_per_year)
        if window < _FEWEST_BARS:
            raise ConfigError(f"FactorRisk needs a window of {_FEWEST_BARS} bars or more, not {window}.")
        return window, to_bars(self.halflife, periods_per_year) if self.halflife else max(
            window // 4, _LEAST_HALFLIFE
        )


class _Characteristics:
    """Gives the exposures on each of some dates, in order."""

    def __init__(self, settings: FactorRisk) -> None:
        self._models = [
            model for style in settings.styles for model in fresh(as_model(style)).separate_models()
        ]
        self._names = model_names(self._models, [MARKET, *statistical_names(settings.statistical)])
        self._categories = settings.categories
        self._memo: dict[Hashable, object] = {}
        self._starts: list[int] | None = None

    def __call__(self, today: History, row: int) -> Exposures:
        if self._starts is None:
            self._starts = [first_row_of(model, today.past) for model in self._models]
        history = today.at(row)
        history.memo = self._memo  # The study's own may have moved on to a later date.
        unknown = np.full(len(history.assets), np.nan)
        styles = [
            _values(model, history) if row >= start else unknown
            for model, start in zip(self._models, self._starts, strict=True)
        ]
        return Exposures(history, styles, self._names, self._categories)


def _values(model: ForecastModel, history: History) -> Array:
    if not isinstance(model, Signal):
        return columns_of(model, history)[:, 0]
    values, by_asset = history.latest_signal(model.signal)
    if not by_asset:
        raise DataError(f"The signal {model.signal!r} is not by asset, so it cannot be a style.")
    return values if model.scale == 1 else model.scale * values

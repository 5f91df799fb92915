"""Views that you state: on a portfolio's return, a ranking, a factor, a volatility or a correlation."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import field
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from blresearch.core.components import AssetValues, NonNegative, Positive, Share, component
from blresearch.core.errors import ConfigError
from blresearch.core.spans import Span
from blresearch.core.units import check_decimal, typical_size
from blresearch.io.phrases import DEFAULT_PROBABILITY, Kind, Terms, range_variance
from blresearch.market import History, Panel
from blresearch.views import factors
from blresearch.views.forecasts.base import BuiltInForecaster
from blresearch.views.forecasts.baskets import CASH
from blresearch.views.forecasts.views import Statement, Views, check_names, describe, stack

_ROUNDING = 0.002  # Weights that were typed add up to 1 within this.
_MOST_TYPICAL = 0.15  # No set of assets is expected to beat cash by so much a year.


def _one_asset(weights: object) -> object:
    return {weights: 1.0} if isinstance(weights, str | int | np.integer) else weights


Portfolio = Annotated[AssetValues, BeforeValidator(_one_asset)]
"""An asset, a category's label, or a weight for each of several."""


class ListsViews:
    """For a forecaster with views on portfolios: its `forecast` gives them as `View` and the like."""

    def _listed(self, statements: Sequence[Statement]) -> list[Any]:
        return list(map(as_view, statements))


@component
class StatedView(ListsViews, BuiltInForecaster):
    """A view that is the same on every date.

    Parameters
    ----------
    author
        Whose view it is, for the scorecard.
    """

    author: str | None = field(default=None, kw_only=True)

    @abstractmethod
    def statement(self) -> Statement:
        """The view as plain data."""

    def _statement(self, kind: Kind, subjects: list[Terms], **numbers: Any) -> Statement:
        given = {name: number for name, number in numbers.items() if number is not None}
        return Statement(kind, self.name or describe(kind, subjects), subjects, author=self.author, **given)

    def __post_init__(self) -> None:
        if not all(any(terms.values()) for terms in self.statement().subjects):
            raise ConfigError("weights must hold at least one asset with a weight other than zero.")

    @property
    def label(self) -> str:
        """The view's `name`, or else what it is about, such as "Equity - Bonds"."""
        return self.statement().title

    def is_stated(self) -> bool:
        return True

    def check_units(self) -> None:
        """Refuse a view typed in percent. Computed views are exempt, as noise can make them this large."""

    def first_row(self, panel: Panel) -> int:
        check_names([self.statement()], panel.assets, panel.category_labels)
        return 0

    def views(self, history: History) -> Views:
        def checked() -> Views:
            check_names([self.statement()], history.assets, history.market.category_labels)
            return stack([self.statement()], history.assets)

        return history.remember(self, checked)


@component
class View(StatedView):
    """The annual excess return that you expect from an asset, a category or a portfolio of them.

    Give at most one of `confidence`, `variance`, `standard_error` and a range. A view with none of them
    follows the confidence rule, which by default makes it as certain as the prior.

    Parameters
    ----------
    weights
        An asset, or a weight for each of several: `{"Equity": 1, "Bonds": -1}` is a relative view. The label
        of a category stands for its assets, in the proportions that the benchmark holds on each date.
        "Cash" may be one side, and earns no excess return.
    value
        The expected return over cash, as an annual decimal.
    confidence
        The share of the way, from 0 to 1, that the view alone moves its portfolio's return from the prior's.
    variance, standard_error
        The view's error: ω, or its square root.
    low, high
        A range in place of `value`. It is a view at the middle, with ω = ((high − low) / 2z)².
    probability
        The chance that the expected return lies in the range, which gives the normal quantile z. By
        default 0.9.

    References
    ----------
    Idzorek (2005), "A Step-by-Step Guide to the Black-Litterman Model".

    Examples
    --------
    >>> import blresearch as bl
    >>> bl.View({"Equities": 1, "Bonds": -1}, low=0.02, high=0.04).label
    'Equities - Bonds'
    """

    weights: Portfolio
    value: float | None = None
    confidence: Share | None = None
    variance: NonNegative | None = None
    standard_error: NonNegative | None = None
    low: float | None = field(default=None, kw_only=True)
    high: float | None = field(default=None, kw_only=True)
    probability: Annotated[float, Field(gt=0, lt=1)] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if (self.low is None) != (self.high is None) or (self.value is None) == (self.low is None):
            raise ConfigError("give a value, or else both low and high.")
        if self.low is not None and self.high is not None and self.low >= self.high:
            raise ConfigError("low must be below high.")
        if self.probability is not None and self.low is None:
            raise ConfigError("probability belongs to a range. Give low and high, or use confidence.")
        if (
            sum(each is not None for each in (self.confidence, self.variance, self.standard_error, self.low))
            > 1
        ):
            remedy = "" if self.low is None else " A range takes probability."
            raise ConfigError(
                f"give only one of confidence, variance and standard_error, or a range.{remedy}"
            )
        super().__post_init__()

    def statement(self) -> Statement:
        value, low, high = self.value, self.low, self.high
        variance = self.variance if self.standard_error is None else self.standard_error**2
        if low is not None and high is not None:
            value, variance = (
                (low + high) / 2,
                range_variance(low, high, self.probability or DEFAULT_PROBABILITY),
            )
        return self._statement(
            "return",
            [self.weights],
            value=value,
            variance=variance,
            confidence=self.confidence,
            low=low,
            high=high,
        )

    def check_units(self) -> None:
        given = [each for each in (self.value, self.low, self.high) if each is not None]
        check_decimal(
            f"The view on {self.label}",
            given,
            remedy="If you mean it, scale its weights and value down alike.",
        )


@component
class Ranking(StatedView):
    """The order of some expected returns, best first, with no figure for any of them.

    A certain ranking gives the mean nearest to the prior, under Σ⁻¹, that obeys it. If the prior and the
    other views obey it already, it changes nothing.

    Parameters
    ----------
    order
        Two or more assets, labels of categories, portfolios, or "Cash". One that is not eligible is skipped.
    confidence
        The share of the way, from 0 to 1, that the ranking alone moves the prior. By default it is that of
        the confidence rule, if the rule gives every view the same, and otherwise 0.5.

    Examples
    --------
    >>> import blresearch as bl
    >>> bl.Ranking(["EEM", "SPY", "EFA"], confidence=0.5).label
    'EEM > SPY > EFA'
    """

    order: Annotated[list[Portfolio], Field(min_length=2, max_length=2_000)]
    confidence: Share | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if len({frozenset(place.items()) for place in self.order}) < len(self.order):
            raise ConfigError("order names the same thing twice.")

    def statement(self) -> Statement:
        return self._statement("ranking", self.order, confidence=self.confidence)


@component
class FactorView(StatedView):
    """A view on a factor, which shifts each asset's mean by its beta times the factor's surprise.

    Parameters
    ----------
    factor
        A factor of the risk model, or a series among the market's signals, such as inflation.
    value
        For a factor of the risk model, its annual return: the surprise is this less the premium that the
        prior implies. For a series, or with `betas`, the surprise itself: how far the next year will turn
        out above what is expected, in the unit of the series.
    confidence
        The share of the shift, from 0 to 1, that the view alone makes. By default it follows the rule.
    betas
        Each asset's beta, in place of an estimate. Assets left out have none.
    window
        The history over which the betas to a series are estimated. By default 5 years.

    Examples
    --------
    >>> import blresearch as bl
    >>> import pandas as pd
    >>> covariance = pd.DataFrame([[0.04, 0], [0, 0.01]], ["Gold", "Bonds"], ["Gold", "Bonds"])
    >>> view = bl.FactorView("inflation", 0.02, confidence=0.5, betas={"Gold": 2, "Bonds": -3})
    >>> post = bl.black_litterman(covariance, {"Gold": 0.2, "Bonds": 0.8}, [view])
    >>> (post.mean - post.prior).round(4).tolist()
    [0.02, -0.03]
    """

    factor: str
    value: float
    confidence: Share | None = None
    betas: AssetValues | None = field(default=None, kw_only=True)
    window: Span | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.betas is not None and (self.window is not None or not any(self.betas.values())):
            raise ConfigError("betas take the place of a window, and at least one must not be zero.")

    def statement(self) -> Statement:
        numbers = {"value": self.value, "confidence": self.confidence}
        return self._statement(
            "factor", [{self.factor: 1.0}], **numbers, betas=self.betas, window=self.window
        )

    def first_row(self, panel: Panel) -> int:
        super().first_row(panel)
        if self.betas is not None or self.factor not in factors.series_names(panel):
            return 0
        rows = factors.updates(panel, self.factor)[0]
        reach = History(panel, 0).bars(self.window or factors.WINDOW)
        ends = rows[factors.FEWEST_PERIODS :]
        for row in ends[ends - rows[: len(ends)] <= reach][:1]:
            return int(row)
        raise ConfigError(
            f"The betas to {self.factor!r} need {factors.FEWEST_PERIODS + 1} of its values within a window. "
            "Lengthen the window, load more of the signal, or give betas=."
        )


@component
class VolatilityView(StatedView):
    """The annual volatility that you expect. It needs `EntropyPooling`: Black-Litterman moves only means.

    Parameters
    ----------
    weights
        An asset, the label of a category, or a weight for each of several.
    value
        The volatility, as an annual decimal.
    confidence
        How far the view counts, from 0 to 1.

    Examples
    --------
    >>> import blresearch as bl
    >>> bl.VolatilityView("SPY", 0.25).label
    'volatility of SPY'
    """

    weights: Portfolio
    value: Positive
    confidence: Share | None = None

    def statement(self) -> Statement:
        return self._statement("volatility", [self.weights], value=self.value, confidence=self.confidence)

    def check_units(self) -> None:
        check_decimal(f"The view on the {self.label}", self.value, below=3)


@component
class CorrelationView(StatedView):
    """The correlation that you expect. It needs `EntropyPooling`: Black-Litterman moves only means.

    Parameters
    ----------
    first, second
        Each is an asset, the label of a category, or a weight for each of several.
    value
        The correlation of their returns, between -1 and 1.
    confidence
        How far the view counts, from 0 to 1.

    Examples
    --------
    >>> import blresearch as bl
    >>> bl.CorrelationView("SPY", "TLT", 0.3).label
    'correlation of SPY and TLT'
    """

    first: Portfolio
    second: Portfolio
    value: Annotated[float, Field(gt=-1, lt=1)]
    confidence: Share | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.first == self.second:
            raise ConfigError("first and second are the same. Name two different things.")

    def statement(self) -> Statement:
        subjects = [self.first, self.second]
        return self._statement("correlation", subjects, value=self.value, confidence=self.confidence)


@component
class Assumptions(BuiltInForecaster):
    """A prior that was given as a Series or dict: the same annual excess `returns` on every date."""

    returns: AssetValues

    def __post_init__(self) -> None:
        values = list(self.returns.values())
        if abs(sum(values) - 1) < _ROUNDING or typical_size(values) >= _MOST_TYPICAL:
            raise ConfigError(
                "these numbers would be expected excess returns, and look like weights or percent. For "
                "weights, give FixedWeights({...}). For returns, give decimals such as 0.05, or a "
                "ForecastTable if they are right."
            )

    def first_row(self, panel: Panel) -> int:
        if any(name in self.returns and name not in panel.assets for name in CASH):
            raise ConfigError(
                "The prior's returns are over cash, so cash has none. Take it off the others, or give "
                'them as ForecastTable(..., units="total").'
            )
        panel.assets.locate(self.returns, "the prior")
        return 0

    def views(self, history: History) -> Views:
        return history.remember(self, lambda: Views(history.assets.vector(self.returns, "the prior", np.nan)))


def as_view(statement: Statement) -> StatedView:
    """A statement as an instance of its public class."""
    kind, subjects, value = statement.kind, statement.subjects, statement.value
    own: dict[str, Any] = {"name": statement.name, "author": statement.author}
    own["confidence"] = None if np.isnan(statement.confidence) else statement.confidence
    if kind == "ranking":
        return Ranking(list(subjects), **own)
    if kind == "factor":
        return FactorView(
            next(iter(subjects[0])), value, betas=statement.betas, window=statement.window, **own
        )
    if kind == "volatility":
        return VolatilityView(subjects[0], value, **own)
    if kind == "correlation":
        return CorrelationView(subjects[0], subjects[1], value, **own)
    if np.isinf(statement.variance):
        return View(subjects[0], value, 0, name=statement.name, author=statement.author)
    return View(
        subjects[0], value, variance=None if np.isnan(statement.variance) else statement.variance, **own
    )

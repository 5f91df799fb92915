"""The four ways to extend blresearch. Any class with the right method will do.

Your class may be plain, or a `@component`, whose settings can be swept by `grid`. It sees labelled pandas
objects that hold no later row, it runs in workers, and `Study.audit` tests it. A study file names it as
"module:Class".
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, runtime_checkable

if TYPE_CHECKING:
    import pandas as pd

    from blresearch.market import History
    from blresearch.risk.labelled import FactorCovariance
    from blresearch.views.forecasts.subjective import View


@runtime_checkable
class Forecaster(Protocol):
    """A model of expected returns, given to a strategy as `views=`.

    An optional attribute `warmup`, such as "12m", says how much history it needs before its first forecast.

    Examples
    --------
    >>> import blresearch as bl
    >>> class Trend:
    ...     warmup = "6m"
    ...     def forecast(self, history):
    ...         return history.excess_returns.tail(history.bars("6m")).mean() * history.periods_per_year
    >>> strategy = bl.BlackLitterman(views=[Trend()], confidence=bl.Idzorek(0.1))
    """

    def forecast(self, history: "History") -> "pd.Series | pd.DataFrame | Sequence[View] | None":
        """Annual excess returns, in decimals.

        Parameters
        ----------
        history
            The market up to the close of the decision date.

        Returns
        -------
        A Series by asset, in which NaN is no view; a list of `View`; a frame by asset with the column "value"
        and one of "standard_error", "variance" and "confidence"; or None for no views.
        """


@runtime_checkable
class RiskModel(Protocol):
    """A model of the covariance, given to a strategy as `covariance=`.

    It is first called after its attribute `warmup`, or else its `window`, such as "3y". With neither, it is
    first called after one year.

    Examples
    --------
    >>> import numpy as np, pandas as pd, blresearch as bl
    >>> class Diagonal:
    ...     window = "1y"
    ...     def covariance(self, history):
    ...         variances = history.returns.tail(history.bars(self.window)).var().dropna()
    ...         annual = np.diag(variances * history.periods_per_year)
    ...         return pd.DataFrame(annual, variances.index, variances.index)
    >>> strategy = bl.MinimumVariance(Diagonal())
    """

    def covariance(self, history: "History") -> "pd.DataFrame | FactorCovariance":
        """The annual covariance of returns in decimals.

        Parameters
        ----------
        history
            The market up to the close of the decision date.

        Returns
        -------
        A frame of asset by asset, or a `FactorCovariance`. An asset that is left out, or whose variance is
        NaN, is not eligible on that date.
        """


@runtime_checkable
class Benchmark(Protocol):
    """A rule for a portfolio, given to a strategy as `prior=` or `benchmark=`, or held by `Hold`.

    Weights that add up to more than 1 are sizes, and are scaled to 1; a smaller sum leaves the rest in cash.
    Set the attribute `normalize` to True to always scale them, or to False to never. Set `needs_covariance`
    to False to get None for the covariance and not wait for its window, and `warmup` to wait for history.

    Examples
    --------
    >>> import blresearch as bl
    >>> class InverseVariance:
    ...     normalize = True
    ...     def weights(self, history, covariance):
    ...         return 1 / covariance.apply(lambda column: column[column.name])
    >>> strategy = bl.BlackLitterman(prior=InverseVariance())
    """

    def weights(self, history: "History", covariance: "pd.DataFrame | FactorCovariance") -> "pd.Series":
        """Weights by asset, as shares of wealth. An asset that is left out gets none.

        Parameters
        ----------
        history
            The market up to the close of the decision date.
        covariance
            The strategy's annual covariance of the eligible assets.
        """


@runtime_checkable
class Policy(Protocol):
    """A whole strategy of your own, given to a `Study` beside the built-in ones.

    The study trades to its targets with the same lag and costs as the others. An optional attribute `warmup`,
    such as "12m", says how much history it needs before its first decision, and `band` is a rebalancing
    band, as in the built-in strategies.

    Examples
    --------
    >>> import blresearch as bl
    >>> class Winners:
    ...     warmup = "12m"
    ...     def decide(self, history, holdings):
    ...         past = history.returns.tail(history.bars("12m"))[history.universe].sum()
    ...         return (past.rank(ascending=False, method="first") <= 3) / 3
    >>> study = bl.Study({"winners": Winners()})
    """

    def decide(self, history: "History", holdings: "pd.Series") -> "pd.Series | None":
        """Target weights by asset, as shares of wealth; or None to keep the holdings. The rest is cash.

        Parameters
        ----------
        history
            The market up to the close of the decision date.
        holdings
            The weights that are held, after drifting with prices, for every asset of the market.
        """

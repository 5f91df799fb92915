"""The built-in estimators of a covariance from a window of returns."""

from typing import Annotated, ClassVar

from pydantic import Field

from blresearch.core.components import Share, component
from blresearch.core.spans import Span, default_window, to_bars
from blresearch.risk import shrinkage
from blresearch.risk.covariance import Covariance, DenseCovariance
from blresearch.risk.moments import Moments
from blresearch.risk.rolling import Estimator
from blresearch.risk.spiked import factored_correlation

# Up to this many assets, the whole spectrum costs little more than its leading part.
_MOST_DENSE = 100


@component
class ShrunkCorrelation(Estimator):
    """The default covariance: sample variances, and correlations that are corrected for sampling error.

    Up to 100 assets it is `NonlinearCorrelation`. Above that, the correlations are those of a few statistical
    factors, each shrunk by as much of it as is noise. Σ then stays factored, so time and memory grow in line
    with the number of assets.

    Parameters
    ----------
    factors : int
        The most statistical factors, above 100 assets. Those that are only noise are dropped, and there is at
        most one for every three bars or assets.

    References
    ----------
    Donoho, Gavish and Johnstone (2018), "Optimal shrinkage of eigenvalues in the spiked covariance model",
    Annals of Statistics 46(4).

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=150, years=2).load()
    >>> bl.estimate_covariance(market, bl.ShrunkCorrelation(window="1y")).shape
    (150, 150)
    """

    factors: Annotated[int, Field(ge=1)] = 32

    def estimate(self, moments: Moments, periods_per_year: float) -> Covariance:
        if len(moments.mean) <= _MOST_DENSE:
            return DenseCovariance(shrinkage.nonlinear_correlation(moments, periods_per_year))
        return factored_correlation(moments, periods_per_year, self.factors)


@component
class NonlinearCorrelation(Estimator):
    """Sample variances, with nonlinear shrinkage of the correlations, as a full matrix at any size.

    Each eigenvalue of the correlation matrix is corrected for sampling error, and no target is imposed. So
    quiet assets stay quiet, hedges keep their sign, and there may be more assets than bars.

    Parameters
    ----------

    References
    ----------
    Ledoit and Wolf (2022), "Quadratic shrinkage for large covariance matrices", Bernoulli 28(3).

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=5, years=2).load()
    >>> bl.estimate_covariance(market, bl.NonlinearCorrelation(window="1y")).shape
    (5, 5)
    """

    def estimate(self, moments: Moments, periods_per_year: float) -> DenseCovariance:
        return DenseCovariance(shrinkage.nonlinear_correlation(moments, periods_per_year))


@component
class Sample(Estimator):
    """The sample covariance, with divisor T − 1. It is singular unless there are more bars than assets.

    Parameters
    ----------

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=5, years=2).load()
    >>> bl.estimate_covariance(market, bl.Sample()).attrs["shrinkage"]
    0.0
    """

    shrinks: ClassVar[bool] = False

    def estimate(self, moments: Moments, periods_per_year: float) -> DenseCovariance:
        return DenseCovariance(moments.scatter * (periods_per_year / (moments.total - 1)), 0.0)


@component
class LinearShrinkage(Estimator):
    """The base of the estimators that mix the sample covariance with a target.

    Parameters
    ----------
    shrinkage : float, optional
        The weight of the target, from 0 to 1. By default it is estimated.
    """

    shrinkage: Share | None = None


@component
class LedoitWolf(LinearShrinkage):
    """Shrinks towards a scaled identity, exactly as scikit-learn's `LedoitWolf` does.

    The target inflates the volatility of quiet assets, so avoid it across asset classes.

    Parameters
    ----------

    References
    ----------
    Ledoit and Wolf (2004), "A well-conditioned estimator for large-dimensional covariance matrices",
    Journal of Multivariate Analysis 88(2).

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=5, years=2).load()
    >>> float(bl.estimate_covariance(market, bl.LedoitWolf(shrinkage=1)).iloc[0, 1])
    0.0
    """

    def estimate(self, moments: Moments, periods_per_year: float) -> DenseCovariance:
        return DenseCovariance(*shrinkage.towards_identity(moments, periods_per_year, self.shrinkage))


@component
class ConstantCorrelation(LinearShrinkage):
    """Keeps the sample variances and shrinks each correlation towards their mean.

    The target suits assets of one class. Across classes it can turn a hedge into a positive correlation.

    Parameters
    ----------

    References
    ----------
    Ledoit and Wolf (2004), "Honey, I shrunk the sample covariance matrix", Journal of Portfolio
    Management 30(4).

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=5, years=2).load()
    >>> 0 <= bl.estimate_covariance(market, bl.ConstantCorrelation()).attrs["shrinkage"] <= 1
    True
    """

    def estimate(self, moments: Moments, periods_per_year: float) -> DenseCovariance:
        return DenseCovariance(
            *shrinkage.towards_constant_correlation(moments, periods_per_year, self.shrinkage)
        )


@component
class SingleIndex(LinearShrinkage):
    """Keeps the sample variances and shrinks towards a model whose one factor is the average asset.

    Parameters
    ----------

    References
    ----------
    Ledoit and Wolf (2003), "Improved estimation of the covariance matrix of stock returns with an
    application to portfolio selection", Journal of Empirical Finance 10(5).

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=5, years=2).load()
    >>> bl.estimate_covariance(market, bl.SingleIndex(shrinkage=0.5)).attrs["shrinkage"]
    0.5
    """

    def estimate(self, moments: Moments, periods_per_year: float) -> DenseCovariance:
        return DenseCovariance(*shrinkage.towards_single_index(moments, periods_per_year, self.shrinkage))


@component
class Nonlinear(Estimator):
    """Quadratic-inverse shrinkage of each eigenvalue of the covariance, exactly as published.

    It is unstable when there are within a few as many assets as bars. `NonlinearCorrelation` is not.

    Parameters
    ----------

    References
    ----------
    Ledoit and Wolf (2022), "Quadratic shrinkage for large covariance matrices", Bernoulli 28(3).

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=5, years=2).load()
    >>> bl.estimate_covariance(market, bl.Nonlinear()).shape
    (5, 5)
    """

    def estimate(self, moments: Moments, periods_per_year: float) -> DenseCovariance:
        return DenseCovariance(shrinkage.nonlinear_covariance(moments, periods_per_year))


@component
class Exponential(Estimator):
    """Weights the window's bars so that they count half as much every `halflife`, as pandas' `ewm` does.

    Parameters
    ----------
    halflife : int or str, optional
        A number of bars, or a span such as "6m". The default is a quarter of the window.

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=5, years=2).load()
    >>> bl.estimate_covariance(market, bl.Exponential(halflife="6m")).shape
    (5, 5)
    """

    halflife: Span | None = None
    shrinks: ClassVar[bool] = False

    def decay(self, periods_per_year: float) -> float:
        if self.halflife is not None:
            return 0.5 ** (1 / to_bars(self.halflife, periods_per_year))
        window = self.longest(periods_per_year) or to_bars(default_window(periods_per_year), periods_per_year)
        return 0.5 ** (4 / window)

    def estimate(self, moments: Moments, periods_per_year: float) -> DenseCovariance:
        unbiased = moments.total - moments.weights @ moments.weights / moments.total
        return DenseCovariance(moments.scatter * (periods_per_year / unbiased), 0.0)

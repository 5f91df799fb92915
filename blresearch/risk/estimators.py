"""The built-in covariance estimators."""

import numpy as np

from blresearch.components import Share, component
from blresearch.errors import EstimationError
from blresearch.risk import shrinkage
from blresearch.risk.covariance import DenseCovariance
from blresearch.risk.moments import Moments
from blresearch.risk.rolling import Estimator
from blresearch.spans import Span, default_window, to_bars


@component
class Sample(Estimator):
    """The sample covariance, with divisor T − 1. Singular unless there are more bars than assets."""

    def estimate(self, moments: Moments, periods_per_year: float) -> DenseCovariance:
        return DenseCovariance(moments.scatter * (periods_per_year / (moments.total - 1)), 0.0)


@component
class LedoitWolf(Estimator):
    """Shrinks towards a scaled identity, exactly as scikit-learn's `LedoitWolf` does.

    The target inflates the volatility of quiet assets, so prefer `ConstantCorrelation` across asset
    classes. `shrinkage` fixes the intensity, which is otherwise estimated.
    """

    shrinkage: Share | None = None

    def estimate(self, moments: Moments, periods_per_year: float) -> DenseCovariance:
        return DenseCovariance(*shrinkage.towards_identity(moments, periods_per_year, self.shrinkage))


@component
class ConstantCorrelation(Estimator):
    """Keeps the sample variances and shrinks each correlation towards their mean.

    `shrinkage` fixes the intensity, which is otherwise estimated.
    """

    shrinkage: Share | None = None

    def estimate(self, moments: Moments, periods_per_year: float) -> DenseCovariance:
        return DenseCovariance(
            *shrinkage.towards_constant_correlation(moments, periods_per_year, self.shrinkage)
        )


@component
class SingleIndex(Estimator):
    """Keeps the sample variances and shrinks towards a model whose one factor is the average asset.

    `shrinkage` fixes the intensity, which is otherwise estimated.
    """

    shrinkage: Share | None = None

    def estimate(self, moments: Moments, periods_per_year: float) -> DenseCovariance:
        return DenseCovariance(*shrinkage.towards_single_index(moments, periods_per_year, self.shrinkage))


@component
class Nonlinear(Estimator):
    """Ledoit and Wolf's quadratic-inverse shrinkage, which corrects each eigenvalue separately."""

    def estimate(self, moments: Moments, periods_per_year: float) -> DenseCovariance:
        try:
            return DenseCovariance(shrinkage.quadratic_inverse(moments, periods_per_year))
        except np.linalg.LinAlgError as error:
            raise EstimationError(
                f"Nonlinear shrinkage is undefined, as {error}. Drop the copies, or use ConstantCorrelation."
            ) from None


@component
class Exponential(Estimator):
    """Weights the window's bars so that they count half as much every `halflife`, as pandas' `ewm` does.

    The half-life defaults to a quarter of the window.
    """

    halflife: Span | None = None

    def decay(self, periods_per_year: float) -> float:
        if self.halflife is not None:
            return 0.5 ** (1 / to_bars(self.halflife, periods_per_year))
        window = self.longest(periods_per_year) or to_bars(default_window(periods_per_year), periods_per_year)
        return 0.5 ** (4 / window)

    def estimate(self, moments: Moments, periods_per_year: float) -> DenseCovariance:
        unbiased = moments.total - moments.weights @ moments.weights / moments.total
        return DenseCovariance(moments.scatter * (periods_per_year / unbiased), 0.0)

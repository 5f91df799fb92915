"""Any scikit-learn covariance estimator as one of ours."""

from contextlib import suppress
from dataclasses import field
from typing import Any

import numpy as np

from blresearch.core.arrays import Array
from blresearch.core.components import component
from blresearch.core.errors import ConfigError, EstimationError
from blresearch.core.estimators import final_estimator, seeded_clone
from blresearch.core.spans import Window
from blresearch.risk.covariance import DenseCovariance, has_negative_variance
from blresearch.risk.moments import Moments
from blresearch.risk.rolling import Estimator


@component
class ScikitLearn(Estimator):
    """Fits a fresh copy of a scikit-learn covariance estimator to each window, and annualises it.

    `GraphicalLasso` is fitted to the correlations, so that its penalty does not depend on the returns' units.
    In a pipeline or a search it gets the data as they are, so put a `StandardScaler` before it.

    Parameters
    ----------
    estimator : object
        Anything with `fit(returns)`, `get_params()` and `covariance_`, or a pipeline or a search that ends in
        one. A pipeline's scaling is undone, so that the covariance is in the units of returns.

    Examples
    --------
    >>> import blresearch as bl
    >>> from sklearn.covariance import OAS
    >>> market = bl.Simulated(assets=5, years=2).load()
    >>> bl.estimate_covariance(market, bl.ScikitLearn(OAS(), window="1y")).shape
    (5, 5)
    """

    estimator: Any
    window: Window | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not is_scikit(self.estimator):
            raise ConfigError("estimator must be a scikit-learn covariance estimator, such as OAS().")

    def estimate(self, moments: Moments, periods_per_year: float) -> DenseCovariance:
        model = seeded_clone(self.estimator)
        name = type(model).__name__
        if "store_precision" in model.get_params():
            model.set_params(store_precision=False)  # Unused, and most of the cost.
        try:
            model, matrix = _fitted(model, moments.data)
        except Exception as error:
            raise EstimationError(f"{name} failed: {type(error).__name__}: {error}") from error
        if matrix.shape != (moments.data.shape[1],) * 2 or not np.isfinite(matrix).all():
            raise EstimationError(f"{name} did not give a finite matrix of asset by asset.")
        intensity = getattr(model, "shrinkage_", getattr(model, "shrinkage", np.nan))
        covariance = DenseCovariance((matrix + matrix.T) * (periods_per_year / 2), float(intensity))
        if has_negative_variance(covariance):
            raise EstimationError(f"{name} gives some portfolio a negative variance. Use another estimator.")
        return covariance


def _fitted(model: Any, returns: Array) -> tuple[Any, Array]:
    """The estimator that gave the covariance of `returns`, and that covariance."""
    from sklearn.covariance import GraphicalLasso

    if not isinstance(model, GraphicalLasso):
        model.fit(returns.copy())
        model, seen = final_estimator(model, returns)
        if isinstance(model, GraphicalLasso) and model.alpha > np.asarray(seen).var(axis=0).max():
            raise ValueError(
                f"alpha={model.alpha:g} is above every variance, so GraphicalLasso leaves no correlation. "
                "Put a StandardScaler() before it in a pipeline, and keep alpha under 1."
            )
        matrix = np.array(model.covariance_, dtype=float, order="C")
        if seen is not returns:
            scales = _scales(returns, np.asarray(seen, float))
            matrix *= np.outer(scales, scales)
        return model, matrix
    deviations = returns.std(axis=0, ddof=1)
    if len(deviations) == 1:
        return model, np.diag(deviations**2)
    # At scikit-learn's own tolerance the inner regressions stop too soon on returns, and the fit diverges.
    model.set_params(enet_tol=min(model.enet_tol, 1e-10), max_iter=max(model.max_iter, 5000))
    with suppress(FloatingPointError):
        if model.fit(returns / returns.std(axis=0)).n_iter_ < model.max_iter:
            return model, model.covariance_ * np.outer(deviations, deviations)
    raise ArithmeticError("it did not converge. Raise its alpha, or lengthen the window.")


def _scales(returns: Array, seen: Array) -> Array:
    """The multiple of each column that takes what a pipeline made of the returns back to their units.

    A scaler is undone. Steps that only alter some returns, as clipping does, must keep the units.
    """
    if seen.shape == returns.shape:
        given, made = returns - returns.mean(axis=0), seen - seen.mean(axis=0)
        squares = (made**2).sum(axis=0)
        slopes = np.divide((given * made).sum(axis=0), squares, np.ones(len(squares)), where=squares > 0)
        if np.allclose(made * slopes, given, atol=1e-9):
            return slopes
        if np.median(((made - given) ** 2).sum(axis=0) - (given**2).sum(axis=0) / 2) < 0:
            return np.ones(len(slopes))
    raise ValueError(
        "its steps must keep a column for each asset, and either only rescale it or keep it in the units of "
        "returns."
    )


def is_scikit(value: object) -> bool:
    return hasattr(value, "fit") and hasattr(value, "get_params") and not isinstance(value, type)

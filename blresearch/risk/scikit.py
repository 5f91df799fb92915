"""Any scikit-learn covariance estimator as one of ours."""

from dataclasses import field
from typing import Any

import numpy as np

from blresearch.components import component
from blresearch.errors import ConfigError, EstimationError
from blresearch.risk.covariance import DenseCovariance
from blresearch.risk.moments import Moments
from blresearch.risk.rolling import Estimator
from blresearch.seeding import seeded_clone
from blresearch.spans import Window


@component
class ScikitLearn(Estimator):
    """Fits a fresh copy of `estimator` to each window and annualises its `covariance_`."""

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
            matrix = np.array(model.fit(moments.data.copy()).covariance_, dtype=float, order="C")
        except Exception as error:
            raise EstimationError(f"{name} failed: {type(error).__name__}: {error}") from error
        if matrix.shape != (moments.data.shape[1],) * 2 or not np.isfinite(matrix).all():
            raise EstimationError(f"{name} did not give a finite matrix of asset by asset.")
        intensity = getattr(model, "shrinkage_", getattr(model, "shrinkage", np.nan))
        return DenseCovariance(matrix * periods_per_year, float(intensity))


def is_scikit(value: Any) -> bool:
    return hasattr(value, "fit") and hasattr(value, "get_params") and not isinstance(value, type)

"""The optimal portfolio for one date."""

import numpy as np
import pandas as pd

from blresearch.allocation import Constraints, Objective, Optimizer
from blresearch.oneshot.inputs import read_covariance


def optimize(
    mean: pd.Series,
    covariance: pd.DataFrame,
    risk_aversion: float = 2.5,
    constraints: Constraints | None = None,
) -> pd.Series:
    """The weights that maximise μ'w − (δ/2) w'Σw."""
    assets, risk = read_covariance(covariance)
    optimizer = Optimizer(constraints or Constraints(), Objective(), assets)
    solution = optimizer.solve(risk, np.arange(len(assets)), assets.vector(mean, "the means"), risk_aversion)
    return pd.Series(solution.weights, assets.index, name="weight")

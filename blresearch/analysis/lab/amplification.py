"""How the optimiser turns small errors in expected returns into large ones in weights."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from blresearch.allocation import DEFAULT_RISK_AVERSION, Constraints
from blresearch.allocation.one_date import read_means
from blresearch.analysis.lab.inputs import (
    UNCONSTRAINED,
    Arguments,
    by_asset,
    experiment,
    resolve_risk_aversion,
    solver,
)
from blresearch.core.errors import ConfigError
from blresearch.risk.labelled import read_covariance

_ROUNDING = 1e-13  # An eigenvalue this small, beside the largest, is zero.


@experiment
def weight_sensitivity(
    mean: pd.Series | Mapping[Any, float],
    covariance: pd.DataFrame,
    step: float = 0.005,
    *,
    risk_aversion: float | Literal["tangency"] = DEFAULT_RISK_AVERSION,
    constraints: Constraints | None = None,
) -> pd.DataFrame:
    """The optimal weights as each expected return in turn is raised by `step`, with a row for each asset.

    `frame["change"]` and `frame["weights"]` are by asset, `weight_before` is the nudged asset's weight
    without any nudge, and `turnover` sums a row's absolute changes.

    Parameters
    ----------
    mean
        Annual excess returns by asset, in decimals.
    covariance
        The annual covariance in decimals, as a frame of asset by asset.
    step
        The rise in one annual expected return, as a decimal.
    risk_aversion
        δ; or "tangency", the δ at which the unconstrained weights sum to 1.
    constraints
        The mandate. By default there is none.

    References
    ----------
    Best and Grauer (1991), "On the Sensitivity of Mean-Variance-Efficient Portfolios to Changes in Asset
    Means".

    Examples
    --------
    >>> import blresearch as bl
    >>> covariance = bl.estimate_covariance(bl.Simulated(assets=3, years=4).load())
    >>> means = dict.fromkeys(covariance, 0.05)
    >>> bl.lab.weight_sensitivity(means, covariance)["change"].shape
    (3, 3)
    """
    given = Arguments(step=step, risk_aversion=risk_aversion, constraints=constraints)
    if not given.step:
        raise ConfigError("A step of zero changes nothing. Try 0.005, half a percentage point.")
    assets, given_risk = read_covariance(covariance)
    risk = given_risk.dense()
    means = read_means(mean, assets)
    delta = resolve_risk_aversion(given.risk_aversion, means, risk)
    solve = solver(given.constraints or UNCONSTRAINED, assets)
    before = solve(risk, means, delta)
    after = np.array([solve(risk, nudged, delta) for nudged in means + given.step * np.eye(len(assets))])
    return by_asset(
        assets.index.rename("nudged"),
        assets,
        change=after - before,
        weights=after,
        weight_before=before,
        turnover=np.abs(after - before).sum(axis=1),
        step=given.step,
        risk_aversion=delta,
    )


@experiment
def eigenportfolios(covariance: pd.DataFrame) -> pd.DataFrame:
    """The uncorrelated portfolios of unit length, from the most volatile to the least.

    An error in expected returns along one of them moves the optimal position in it by that error over
    δ times its variance. `amplification` is that move relative to the first portfolio's, so the last is
    the condition number. `frame["weights"]` is by asset, signed so that the largest weight is positive.

    Parameters
    ----------
    covariance
        The annual covariance in decimals, as a frame of asset by asset.

    Examples
    --------
    >>> import blresearch as bl
    >>> covariance = bl.estimate_covariance(bl.Simulated(assets=3, years=4).load())
    >>> float(bl.lab.eigenportfolios(covariance)["amplification"].iloc[0])
    1.0
    """
    assets, given_risk = read_covariance(covariance)
    risk = given_risk.dense()
    values, vectors = np.linalg.eigh(risk.matrix)
    variances, weights = np.where(values > _ROUNDING * values[-1], values, 0.0)[::-1], vectors.T[::-1]
    largest = np.take_along_axis(weights, np.abs(weights).argmax(axis=1, keepdims=True), axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return by_asset(
            pd.RangeIndex(1, len(assets) + 1, name="eigenportfolio"),
            assets,
            volatility=np.sqrt(variances),
            variance_share=variances / variances.sum(),
            amplification=variances[0] / variances,
            weights=weights * np.sign(largest),
        )

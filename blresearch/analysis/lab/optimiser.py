"""What errors in its estimates do to an optimiser: to nudged means, and on simulated histories.

On those the truth is known, and estimates can be held against it.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from blresearch.allocation import DEFAULT_RISK_AVERSION, Constraints
from blresearch.analysis.lab.inputs import (
    UNCONSTRAINED,
    by_asset,
    check_size,
    experiment,
    listed,
    resolve_risk_aversion,
    solver,
)
from blresearch.core.arrays import Array
from blresearch.core.assets import Assets
from blresearch.core.components import label
from blresearch.core.components.grids import replace
from blresearch.core.errors import ConfigError, DataError, EstimationError, listing
from blresearch.risk import ConstantCorrelation, Estimator, Sample, as_estimator
from blresearch.risk.covariance import DenseCovariance
from blresearch.risk.labelled import read_covariance, read_means
from blresearch.risk.moments import Moments

_BATCH_CELLS = 500_000
_ROUNDING = 1e-13  # An eigenvalue this small, beside the largest, is zero.
_FULLY_INVESTED = Constraints(long_only=False)
_TENTHS = tuple(tenth / 10 for tenth in range(11))


class _Simulation(NamedTuple):
    """The settings that every length of history shares."""

    periods_per_year: float
    draws: int
    seed: int


def _histories(mean: Array, risk: DenseCovariance, bars: int, simulation: _Simulation) -> Iterator[Array]:
    """Independent normal returns, bar by asset. They depend on the seed and the length alone."""
    size, (periods, draws, seed) = len(mean), simulation
    check_size(bars * size, "Use fewer bars.")
    values, vectors = np.linalg.eigh(risk.matrix)
    # The symmetric root is unique, whatever signs LAPACK gives the vectors, and suits a singular matrix.
    root = (vectors * np.sqrt(np.maximum(values, 0) / periods)) @ vectors.T
    random, batch = np.random.default_rng([seed, bars]), max(_BATCH_CELLS // (bars * size), 1)
    for done in range(0, draws, batch):
        yield from (random.standard_normal((min(batch, draws - done), bars, size)) @ root + mean / periods)


def _truth(covariance: pd.DataFrame) -> tuple[Assets, DenseCovariance]:
    assets, risk = read_covariance(covariance)
    if (riskless := risk.variances <= 0).any():
        raise DataError(f"{listing(assets.index[riskless])} have no variance to estimate. Leave cash out.")
    return assets, risk.dense()


def _estimator(value: object) -> Estimator:
    estimator = as_estimator(value)
    if estimator.window is not None or estimator.min_history is not None:
        raise ConfigError(f"{label(estimator)} would see each history whole. Drop its window, and set bars.")
    return estimator


def _estimate(estimator: Estimator, history: Array, periods_per_year: float) -> DenseCovariance:
    return estimator.estimate(Moments(history, estimator.decay(periods_per_year)), periods_per_year).dense()


def _volatility(weights: Array, risk: DenseCovariance) -> Array:
    return np.sqrt(np.maximum(np.vecdot(weights @ risk.matrix, weights), 0))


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
    if not step:
        raise ConfigError("A step of zero changes nothing. Try 0.005, half a percentage point.")
    assets, given_risk = read_covariance(covariance)
    risk = given_risk.dense()
    means = read_means(mean, assets)
    delta = resolve_risk_aversion(risk_aversion, means, risk)
    solve = solver(constraints or UNCONSTRAINED, assets)
    before = solve(risk, means, delta)
    after = np.array([solve(risk, nudged, delta) for nudged in means + step * np.eye(len(assets))])
    return by_asset(
        assets.index.rename("nudged"),
        assets,
        change=after - before,
        weights=after,
        weight_before=before,
        turnover=np.abs(after - before).sum(axis=1),
        step=step,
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


@experiment
def simulated_weights(
    mean: pd.Series | Mapping[Any, float],
    covariance: pd.DataFrame,
    bars: int = 120,
    *,
    estimator: object = None,
    risk_aversion: float | Literal["tangency"] = DEFAULT_RISK_AVERSION,
    constraints: Constraints | None = None,
    periods_per_year: float = 12,
    draws: int = 1000,
    seed: int = 0,
) -> pd.DataFrame:
    """Plug-in weights from each of `draws` histories of a market with this true mean and covariance.

    Beside `frame["weights"]` and `frame["best_weights"]` stand the return, volatility and Sharpe ratio that
    the estimates claim and that the weights truly have.

    Parameters
    ----------
    mean
        The true annual excess returns by asset, in decimals.
    covariance
        The true annual covariance in decimals, as a frame of asset by asset.
    bars
        The length of each history.
    estimator
        What estimates the covariance from a history. It is `Sample()` by default.
    risk_aversion
        δ; or "tangency", the δ at which the unconstrained weights sum to 1.
    constraints
        The mandate. By default there is none.
    periods_per_year
        The number of bars in a year.
    draws
        The number of simulated histories.
    seed
        Seeds the histories.

    References
    ----------
    Jobson and Korkie (1980), "Estimation for Markowitz Efficient Portfolios".

    Examples
    --------
    >>> import blresearch as bl
    >>> covariance = bl.estimate_covariance(bl.Simulated(assets=3, years=4).load())
    >>> bl.lab.simulated_weights(dict.fromkeys(covariance, 0.05), covariance, draws=10)["weights"].shape
    (10, 3)
    """
    assets, truth = _truth(covariance)
    means, (length, *others) = read_means(mean, assets), listed(bars)
    if others:
        raise ConfigError(f"bars takes one number here, not {len(others) + 1}.")
    check_size(draws * len(assets), "Use fewer draws.")
    chosen = dataclasses.replace(_estimator(Sample() if estimator is None else estimator), window=length)
    delta = resolve_risk_aversion(risk_aversion, means, truth)
    solve = solver(constraints or UNCONSTRAINED, assets)
    best = solve(truth, means, delta)
    weights, claimed = np.empty((draws, len(assets))), np.empty((2, draws))
    for draw, history in enumerate(
        _histories(means, truth, length, _Simulation(periods_per_year, draws, seed))
    ):
        risk, estimate = _estimate(chosen, history, periods_per_year), history.mean(axis=0)
        if constraints is None and risk.singular:
            raise EstimationError(
                f"{length} bars of {len(assets)} assets give a singular covariance, so the weights have no "
                "bound. Use more bars than assets, estimator=ConstantCorrelation(), or constraints."
            )
        estimate *= periods_per_year
        weights[draw] = solve(risk, estimate, delta)
        claimed[:, draw] = weights[draw] @ estimate, _volatility(weights[draw], risk)
    true = weights @ means, _volatility(weights, truth)
    with np.errstate(divide="ignore", invalid="ignore"):  # All in cash has no Sharpe ratio.
        return by_asset(
            pd.RangeIndex(1, draws + 1, name="history"),
            assets,
            weights=weights,
            best_weights=best[None],
            claimed_return=claimed[0],
            true_return=true[0],
            claimed_volatility=claimed[1],
            true_volatility=true[1],
            claimed_sharpe=claimed[0] / claimed[1],
            true_sharpe=true[0] / true[1],
            best_sharpe=best @ means / _volatility(best, truth),
        )


def _least_variance(
    covariance: pd.DataFrame,
    estimators: list[Estimator],
    lengths: list[int],
    constraints: Constraints | None,
    simulation: _Simulation,
) -> pd.DataFrame:
    """A row for each length and estimator, in that order. Every estimator sees the same histories."""
    (assets, truth), (periods_per_year, draws, _) = _truth(covariance), simulation
    solve, nothing = solver(constraints or _FULLY_INVESTED, assets, "min_variance"), np.zeros(len(assets))
    best, rows = _volatility(solve(truth, nothing, 1.0), truth), []
    for bars in lengths:
        sized = [dataclasses.replace(estimator, window=bars) for estimator in estimators]
        totals = np.zeros((len(sized), 4))
        for history in _histories(nothing, truth, bars, simulation):
            for total, estimator in zip(totals, sized, strict=True):
                risk = _estimate(estimator, history, periods_per_year)
                try:
                    weights = solve(risk, nothing, 1.0)
                    claimed, true = float(_volatility(weights, risk)), float(_volatility(weights, truth))
                except EstimationError:
                    if not risk.singular:
                        raise
                    claimed, true = 0.0, np.nan  # Many portfolios claim no risk, and none is the answer.
                total += claimed, true, risk.shrinkage, float(np.linalg.norm(risk.matrix - truth.matrix))
        rows.append(totals / draws)
    table = pd.DataFrame(
        np.vstack(rows), columns=["claimed_volatility", "true_volatility", "shrinkage", "covariance_error"]
    )
    table.insert(2, "best_volatility", best)
    table.insert(0, "years", np.repeat(lengths, len(estimators)) / periods_per_year)
    return table


@experiment
def minimum_variance_risk(
    covariance: pd.DataFrame,
    bars: int | Iterable[int] = (36, 60, 120, 240),
    *,
    estimators: object = None,
    constraints: Constraints | None = None,
    periods_per_year: float = 12,
    draws: int = 100,
    seed: int = 0,
) -> pd.DataFrame:
    """The volatility that an estimated minimum-variance portfolio claims, and the one that it has.

    There is a row for each length of history and each estimator. Figures are means over the simulated
    histories, and `covariance_error` is the Frobenius distance from the true covariance.

    Parameters
    ----------
    covariance
        The true annual covariance in decimals, as a frame of asset by asset.
    bars
        One length of history, or several.
    estimators
        A list, or a dict that names them. By default, `Sample()` and `ConstantCorrelation()`.
    constraints
        The mandate. By default portfolios are fully invested, and may sell short.
    periods_per_year
        The number of bars in a year.
    draws
        The number of simulated histories.
    seed
        Seeds the histories.

    Examples
    --------
    >>> import blresearch as bl
    >>> covariance = bl.estimate_covariance(bl.Simulated(assets=3, years=4).load())
    >>> len(bl.lab.minimum_variance_risk(covariance, bars=[24, 60], draws=5))
    4
    """
    if estimators is None:
        estimators = [Sample(), ConstantCorrelation()]
    if not isinstance(estimators, Mapping):
        given = estimators if isinstance(estimators, list | tuple) else [estimators]
        estimators = {label(each): each for each in given}
        if len(estimators) < len(given):
            raise ConfigError("Two of the estimators have one name. Give a dict that names each.")
    if not estimators:
        raise ConfigError("Give at least one estimator, such as Sample().")
    chosen, simulation = (
        list(map(_estimator, estimators.values())),
        _Simulation(periods_per_year, draws, seed),
    )
    table = _least_variance(covariance, chosen, listed(bars), constraints, simulation)
    names = [str(name) for name in estimators]
    return table.set_axis(pd.MultiIndex.from_product([bars, names], names=["bars", "estimator"]))


@experiment
def shrinkage_sweep(
    covariance: pd.DataFrame,
    bars: int | Iterable[int] = 60,
    *,
    intensities: Iterable[float] = _TENTHS,
    estimator: object = None,
    constraints: Constraints | None = None,
    periods_per_year: float = 12,
    draws: int = 100,
    seed: int = 0,
) -> pd.DataFrame:
    """As `minimum_variance_risk`, for one estimator with its shrinkage fixed at each of `intensities`.

    `estimated_intensity` is the mean of what the estimator would choose for itself.

    Parameters
    ----------
    covariance, bars, constraints, periods_per_year, draws, seed
        As in `minimum_variance_risk`.
    intensities
        The weights of the shrinkage target to try, from 0 to 1.
    estimator
        A linear shrinkage estimator. It is `ConstantCorrelation()` by default.

    References
    ----------
    Ledoit and Wolf (2004), "Honey, I Shrunk the Sample Covariance Matrix".

    Examples
    --------
    >>> import blresearch as bl
    >>> covariance = bl.estimate_covariance(bl.Simulated(assets=3, years=4).load())
    >>> len(bl.lab.shrinkage_sweep(covariance, intensities=[0, 0.5, 1], draws=5))
    3
    """
    free = _estimator(ConstantCorrelation() if estimator is None else estimator)
    if getattr(free, "shrinkage", 0) is not None:
        raise ConfigError(
            f"{label(free)} has no free intensity to sweep. Use ConstantCorrelation(), SingleIndex() or "
            "LedoitWolf(), without shrinkage=."
        )
    fixed = [replace(free, {"shrinkage": intensity}) for intensity in intensities]
    simulation = _Simulation(periods_per_year, draws, seed)
    table = _least_variance(covariance, [*fixed, free], listed(bars), constraints, simulation)
    is_free = table.index % (len(fixed) + 1) == len(fixed)
    chosen = table.pop("shrinkage")[is_free].to_numpy().repeat(len(fixed))
    index = pd.MultiIndex.from_product([bars, intensities], names=["bars", "intensity"])
    return table[~is_free].set_axis(index).assign(estimated_intensity=chosen)

"""Experiments on simulated histories, where the truth is known and estimates can be held against it."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from blresearch.allocation import DEFAULT_RISK_AVERSION, Constraints
from blresearch.allocation.one_date import read_means
from blresearch.analysis.lab.inputs import (
    UNCONSTRAINED,
    Arguments,
    by_asset,
    check_size,
    experiment,
    one,
    resolve_risk_aversion,
    solver,
)
from blresearch.core.arrays import Array
from blresearch.core.components import label
from blresearch.core.components.grids import replace
from blresearch.core.errors import ConfigError, DataError, EstimationError, listing
from blresearch.risk import ConstantCorrelation, Estimator, Sample, as_estimator
from blresearch.risk.covariance import DenseCovariance
from blresearch.risk.labelled import read_covariance
from blresearch.risk.moments import Moments

_BATCH_CELLS = 500_000
_FULLY_INVESTED = Constraints(long_only=False)
_TENTHS = tuple(tenth / 10 for tenth in range(11))


def _histories(mean: Array, risk: DenseCovariance, bars: int, given: Arguments) -> Iterator[Array]:
    """Independent normal returns, bar by asset. They depend on the seed and the length alone."""
    size, periods = len(mean), given.periods_per_year
    check_size(bars * size, "Use fewer bars.")
    values, vectors = np.linalg.eigh(risk.matrix)
    # The symmetric root is unique, whatever signs LAPACK gives the vectors, and suits a singular matrix.
    root = (vectors * np.sqrt(np.maximum(values, 0) / periods)) @ vectors.T
    random, batch = np.random.default_rng([given.seed, bars]), max(_BATCH_CELLS // (bars * size), 1)
    for done in range(0, given.draws, batch):
        yield from (
            random.standard_normal((min(batch, given.draws - done), bars, size)) @ root + mean / periods
        )


def _truth(covariance: pd.DataFrame) -> Any:
    assets, risk = read_covariance(covariance)
    if (riskless := risk.variances <= 0).any():
        raise DataError(f"{listing(assets.index[riskless])} have no variance to estimate. Leave cash out.")
    return assets, risk


def _estimator(value: Any) -> Estimator:
    estimator = as_estimator(value)
    if estimator.window is not None or estimator.min_history is not None:
        raise ConfigError(f"{label(estimator)} would see each history whole. Drop its window, and set bars.")
    return estimator


def _estimate(estimator: Estimator, history: Array, periods_per_year: float) -> DenseCovariance:
    return estimator.estimate(Moments(history, estimator.decay(periods_per_year)), periods_per_year).dense()


def _volatility(weights: Array, risk: DenseCovariance) -> Array:
    return np.sqrt(np.maximum(np.vecdot(weights @ risk.matrix, weights), 0))


@experiment
def simulated_weights(
    mean: pd.Series | Mapping[Any, float],
    covariance: pd.DataFrame,
    bars: int = 120,
    *,
    estimator: Any = None,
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
    given = Arguments(
        bars=bars,  # type: ignore[arg-type]
        risk_aversion=risk_aversion,
        constraints=constraints,
        periods_per_year=periods_per_year,
        draws=draws,
        seed=seed,
    )
    assets, truth = _truth(covariance)
    means, length = read_means(mean, assets), one(given.bars, "bars")
    check_size(given.draws * len(assets), "Use fewer draws.")
    chosen = dataclasses.replace(_estimator(Sample() if estimator is None else estimator), window=length)
    delta = resolve_risk_aversion(given.risk_aversion, means, truth)
    solve = solver(given.constraints or UNCONSTRAINED, assets)
    best = solve(truth, means, delta)
    weights, claimed = np.empty((given.draws, len(assets))), np.empty((2, given.draws))
    for draw, history in enumerate(_histories(means, truth, length, given)):
        risk, estimate = _estimate(chosen, history, given.periods_per_year), history.mean(axis=0)
        if given.constraints is None and risk.singular:
            raise EstimationError(
                f"{length} bars of {len(assets)} assets give a singular covariance, so the weights have no "
                "bound. Use more bars than assets, estimator=ConstantCorrelation(), or constraints."
            )
        estimate *= given.periods_per_year
        weights[draw] = solve(risk, estimate, delta)
        claimed[:, draw] = weights[draw] @ estimate, _volatility(weights[draw], risk)
    true = weights @ means, _volatility(weights, truth)
    with np.errstate(divide="ignore", invalid="ignore"):  # All in cash has no Sharpe ratio.
        return by_asset(
            pd.RangeIndex(1, given.draws + 1, name="history"),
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


def _least_variance(covariance: pd.DataFrame, estimators: list[Estimator], given: Arguments) -> pd.DataFrame:
    """A row for each length and estimator, in that order. Every estimator sees the same histories."""
    assets, truth = _truth(covariance)
    solve, nothing = (
        solver(given.constraints or _FULLY_INVESTED, assets, "min_variance"),
        np.zeros(len(assets)),
    )
    best, rows = _volatility(solve(truth, nothing, 1.0), truth), []
    for bars in given.bars:
        sized = [dataclasses.replace(estimator, window=bars) for estimator in estimators]
        totals = np.zeros((len(sized), 4))
        for history in _histories(nothing, truth, bars, given):
            for total, estimator in zip(totals, sized, strict=True):
                risk = _estimate(estimator, history, given.periods_per_year)
                try:
                    weights = solve(risk, nothing, 1.0)
                    claimed, true = float(_volatility(weights, risk)), float(_volatility(weights, truth))
                except EstimationError:
                    if not risk.singular:
                        raise
                    claimed, true = 0.0, np.nan  # Many portfolios claim no risk, and none is the answer.
                total += claimed, true, risk.shrinkage, float(np.linalg.norm(risk.matrix - truth.matrix))
        rows.append(totals / given.draws)
    table = pd.DataFrame(
        np.vstack(rows), columns=["claimed_volatility", "true_volatility", "shrinkage", "covariance_error"]
    )
    table.insert(2, "best_volatility", best)
    table.insert(0, "years", np.repeat(given.bars, len(estimators)) / given.periods_per_year)
    return table


@experiment
def minimum_variance_risk(
    covariance: pd.DataFrame,
    bars: int | Iterable[int] = (36, 60, 120, 240),
    *,
    estimators: Any = None,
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
    given = Arguments(
        bars=bars,  # type: ignore[arg-type]
        constraints=constraints,
        periods_per_year=periods_per_year,
        draws=draws,
        seed=seed,
    )
    if estimators is None:
        estimators = [Sample(), ConstantCorrelation()]
    if not isinstance(estimators, Mapping):
        listed = estimators if isinstance(estimators, list | tuple) else [estimators]
        estimators = {label(each): each for each in listed}
        if len(estimators) < len(listed):
            raise ConfigError("Two of the estimators have one name. Give a dict that names each.")
    if not estimators:
        raise ConfigError("Give at least one estimator, such as Sample().")
    table = _least_variance(covariance, [_estimator(each) for each in estimators.values()], given)
    names = [str(name) for name in estimators]
    return table.set_axis(pd.MultiIndex.from_product([given.bars, names], names=["bars", "estimator"]))


@experiment
def shrinkage_sweep(
    covariance: pd.DataFrame,
    bars: int | Iterable[int] = 60,
    *,
    intensities: Iterable[float] = _TENTHS,
    estimator: Any = None,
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
    given = Arguments(
        bars=bars,  # type: ignore[arg-type]
        intensities=intensities,  # type: ignore[arg-type]
        constraints=constraints,
        periods_per_year=periods_per_year,
        draws=draws,
        seed=seed,
    )
    free = _estimator(ConstantCorrelation() if estimator is None else estimator)
    if getattr(free, "shrinkage", 0) is not None:
        raise ConfigError(
            f"{label(free)} has no free intensity to sweep. Use ConstantCorrelation(), SingleIndex() or "
            "LedoitWolf(), without shrinkage=."
        )
    fixed = [replace(free, {"shrinkage": intensity}) for intensity in given.intensities]
    table = _least_variance(covariance, [*fixed, free], given)
    is_free = table.index % (len(fixed) + 1) == len(fixed)
    chosen = table.pop("shrinkage")[is_free].to_numpy().repeat(len(fixed))
    index = pd.MultiIndex.from_product([given.bars, given.intensities], names=["bars", "intensity"])
    return table[~is_free].set_axis(index).assign(estimated_intensity=chosen)

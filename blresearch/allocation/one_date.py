"""The optimal portfolio for one date."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from pydantic import Field

from blresearch.allocation import DEFAULT_RISK_AVERSION, Constraints, Objective, Optimizer, Resampler
from blresearch.allocation.costs import basis_points
from blresearch.allocation.resampling import Draws, Seed
from blresearch.arrays import Array
from blresearch.assets import Assets
from blresearch.components import AssetValues, NonNegative, Positive, component
from blresearch.errors import ConfigError, DataError
from blresearch.risk.labelled import read_covariance

ByAsset: TypeAlias = pd.Series | Mapping[Any, float]
_MOST_LEVERAGE = 20.0
_MOST_SHARPE = 10.0  # No real assets have such Sharpe ratios, but means in percent do.


@component
class _Settings:
    risk_aversion: Positive | None
    constraints: Constraints | None
    objective: Literal["utility", "max_sharpe", "min_variance"]
    target_volatility: Positive | None
    cost_bps: NonNegative | AssetValues | None
    holding_years: Positive | None
    draws: Draws | None
    bars: Annotated[int, Field(ge=2)] | None
    periods_per_year: Positive | None
    seed: Seed | None
    draw_covariance: bool | None

    def __post_init__(self) -> None:
        if self.target_volatility is not None and self.objective != "utility":
            raise ConfigError("give objective or target_volatility, not both.")
        ignored = self.objective == "min_variance" or self.target_volatility is not None
        if ignored and self.risk_aversion is not None:
            raise ConfigError("risk_aversion has no effect on this objective. Leave it out.")
        if (self.cost_bps is None) != (self.holding_years is None):
            raise ConfigError("cost_bps and holding_years go together: a cost is spread over the time held.")
        if self.cost_bps is not None and self.objective == "min_variance":
            raise ConfigError("min_variance has no return to set costs against. Use max_turnover instead.")
        if self.draws is not None and None in (self.bars, self.periods_per_year):
            raise ConfigError("draws needs the history behind the estimates: bars= and periods_per_year=.")
        for name in ("bars", "periods_per_year", "seed", "draw_covariance"):
            if self.draws is None and getattr(self, name) is not None:
                raise ConfigError(f"{name} is for resampling. Give draws= too, or leave it out.")


def optimize(
    mean: ByAsset | None,
    covariance: pd.DataFrame,
    risk_aversion: float | None = None,
    constraints: Constraints | None = None,
    *,
    previous: ByAsset | None = None,
    benchmark: ByAsset | None = None,
    objective: Literal["utility", "max_sharpe", "min_variance"] = "utility",
    target_volatility: float | None = None,
    cost_bps: float | ByAsset | None = None,
    holding_years: float | None = None,
    draws: int | None = None,
    bars: int | None = None,
    periods_per_year: float | None = None,
    seed: int | None = None,
    draw_covariance: bool | None = None,
) -> pd.Series:
    """The weights that maximise μ'w − (δ/2) w'Σw, long-only and fully invested unless `constraints` differ.

    `mean` holds annual excess returns, and is None for "min_variance". δ is 2.5 by default. `previous` are
    the weights held, from which turnover and `cost_bps` are measured; `benchmark` are the weights or caps
    that relative limits refer to. In both, an asset left out has none. With `draws`, the result is Michaud's
    resampled portfolio, for estimates from `bars` returns. `.attrs["binding"]` names the limits that bind.
    """
    try:
        given = _Settings(
            risk_aversion,
            constraints,
            objective,
            target_volatility,
            cost_bps,  # type: ignore[arg-type]
            holding_years,
            draws,
            bars,
            periods_per_year,
            seed,
            draw_covariance,
        )
    except ConfigError as error:
        raise ConfigError(f"optimize: {str(error).removeprefix('_Settings: ')}") from None
    assets, risk = read_covariance(covariance)
    limits, costs = given.constraints or Constraints(), None
    if given.cost_bps is not None and given.holding_years is not None:
        costs = basis_points(assets, "cost_bps", given.cost_bps) / given.holding_years
    kind = given.objective if given.target_volatility is None else "target_volatility"
    optimizer = Optimizer(limits, Objective(kind, given.target_volatility, costs), assets, strict=True)
    _given_if_needed("mean", mean, optimizer.seeks_return, 'any objective but "min_variance"')
    trading = costs is not None or optimizer.needs_previous
    _given_if_needed("previous", previous, trading, "max_turnover or cost_bps")
    _given_if_needed("benchmark", benchmark, limits.relative, "a limit that is relative to a benchmark")

    solver: Optimizer | Resampler = optimizer
    if given.draws and given.bars and given.periods_per_year:
        solver = Resampler(optimizer, assets, given.draws, given.draw_covariance)
        solver.prepare([given.seed or 0], given.bars, given.periods_per_year)
    weights, binding, _ = solver.solve(
        risk,
        np.arange(len(assets)),
        np.zeros(len(assets)) if mean is None else _means(assets, mean, risk.variances),
        given.risk_aversion or DEFAULT_RISK_AVERSION,
        None if benchmark is None else _benchmark(assets, benchmark),
        None if previous is None else _holdings(assets, previous),
    )
    result = pd.Series(weights, assets.index, name="weight")
    result.attrs["binding"] = binding
    return result


def _given_if_needed(name: str, value: Any, needed: bool, user: str) -> None:
    if needed and value is None:
        raise ConfigError(f"optimize: {name} is required with {user}.")
    if value is not None and not needed:
        raise ConfigError(f"optimize: {name} has an effect only with {user}. Leave it out.")


def _means(assets: Assets, mean: ByAsset, variances: Array) -> Array:
    means = assets.vector(mean, "the means")
    typical = np.median(np.abs(means))
    if typical > 1 and typical > _MOST_SHARPE * np.sqrt(np.median(variances)):
        raise DataError(f"The means look like percent: the typical one is {typical:.3g}. Divide them by 100.")
    return means


def _benchmark(assets: Assets, benchmark: ByAsset) -> Array:
    sizes = assets.vector(benchmark, "the benchmark", 0.0)
    if not sizes.sum() > 0:
        raise DataError("The benchmark sums to zero or less. Give weights or caps with a positive sum.")
    return sizes / sizes.sum()


def _holdings(assets: Assets, previous: ByAsset) -> Array:
    weights = assets.vector(previous, "previous", 0.0)
    if (gross := np.abs(weights).sum()) > _MOST_LEVERAGE:
        raise DataError(f"The sizes in previous add up to {gross:,.0f}. Give decimal shares of wealth.")
    return weights

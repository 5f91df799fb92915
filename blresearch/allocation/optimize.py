"""`optimize`: the optimal portfolio for one date, from a user's labelled inputs."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field

from blresearch.allocation import (
    DEFAULT_RISK_AVERSION,
    Constraints,
    Costs,
    Objective,
    Optimizer,
    Problem,
    Resampler,
    Scenarios,
)
from blresearch.allocation.resampling import Draws, Seed
from blresearch.core.arrays import Array
from blresearch.core.assets import Assets
from blresearch.core.components import AssetValues, NonNegative, Positive, component
from blresearch.core.errors import ConfigError, DataError, listing, within
from blresearch.core.units import check_typical
from blresearch.costs import basis_points
from blresearch.risk.covariance import Covariance
from blresearch.risk.labelled import ByAsset, FactorCovariance, read_benchmark, read_covariance, read_means

_MOST_LEVERAGE = 20.0
_MOST_SHARPE = 10.0  # No real assets have such Sharpe ratios, but means in percent do.
_TRADING, _RELATIVE = "a cost of trading or a limit on it", "a limit that is relative to a benchmark"


@component
class _OptimizeArguments:
    """Those arguments of `optimize` that can be checked without the assets."""

    risk_aversion: Positive | None
    constraints: Constraints | None
    objective: Literal["utility", "max_sharpe", "min_variance", "min_cvar"]
    target_volatility: Positive | None
    target_return: float | None
    cost_bps: NonNegative | AssetValues | None
    impact: NonNegative | AssetValues | None
    holding_years: Positive | None
    borrow_bps: NonNegative | AssetValues | None
    financing_bps: NonNegative | None
    fee_bps: NonNegative | AssetValues | None
    draws: Draws | None
    bars: Annotated[int, Field(ge=2)] | None
    periods_per_year: Positive | None
    seed: Seed | None
    draw_covariance: bool | None

    def __post_init__(self) -> None:
        least_risk = self.goal.kind in ("min_variance", "min_cvar")
        if (least_risk or self.target_volatility is not None) and self.risk_aversion is not None:
            raise ConfigError("risk_aversion has no effect on this objective. Leave it out.")
        if self.trading_costs != (self.holding_years is not None):
            raise ConfigError(
                "cost_bps or impact, and holding_years, go together: a cost is spread over the time held."
            )
        fees = (self.borrow_bps, self.financing_bps, self.fee_bps if self.target_return is None else None)
        if least_risk and (self.trading_costs or any(fee is not None for fee in fees)):
            raise ConfigError(
                f"{self.goal.kind} has no return to set costs against. Use max_turnover instead."
            )
        limits = self.constraints or Constraints()
        if self.borrow_bps is not None and limits.long_only:
            raise ConfigError("borrow_bps is a fee on short positions, so it needs long_only=False.")
        if self.financing_bps is not None and limits.invested()[1] <= 1:
            raise ConfigError("financing_bps is paid on borrowed cash, which these constraints do not allow.")
        check_outside_a_study(limits)
        if self.draws is not None and None in (self.bars, self.periods_per_year):
            raise ConfigError("draws needs the history behind the estimates: bars= and periods_per_year=.")
        for name in ("bars", "periods_per_year", "seed", "draw_covariance"):
            if self.draws is None and getattr(self, name) is not None:
                raise ConfigError(f"{name} is for resampling. Give draws= too, or leave it out.")

    @property
    def trading_costs(self) -> bool:
        return self.cost_bps is not None or self.impact is not None

    @property
    def goal(self) -> Objective:
        return Objective.of(self.objective, self.target_volatility, self.target_return, self.trading_costs)

    def costs(self, assets: Assets) -> Costs:
        years, impact = self.holding_years or 1.0, None
        if self.impact is not None:
            by_asset = (
                self.impact if isinstance(self.impact, dict) else dict.fromkeys(assets.names, self.impact)
            )
            impact = assets.vector(by_asset, "impact") / years
            if (impact < 0).any():
                raise ConfigError(f"optimize: impact is negative for {listing(assets.index[impact < 0])}.")
        return Costs(
            None if self.cost_bps is None else basis_points(assets, "cost_bps", self.cost_bps) / years,
            impact,
            None if self.borrow_bps is None else basis_points(assets, "borrow_bps", self.borrow_bps),
            float(basis_points(assets, "financing_bps", self.financing_bps or 0.0)[0]),
            None if self.fee_bps is None else basis_points(assets, "fee_bps", self.fee_bps),
        )


def optimize(
    mean: ByAsset | None,
    covariance: pd.DataFrame | FactorCovariance,
    risk_aversion: float | None = None,
    constraints: Constraints | None = None,
    *,
    previous: ByAsset | None = None,
    benchmark: ByAsset | None = None,
    objective: Literal["utility", "max_sharpe", "min_variance", "min_cvar"] = "utility",
    target_volatility: float | None = None,
    target_return: float | None = None,
    cost_bps: float | ByAsset | None = None,
    impact: float | ByAsset | None = None,
    holding_years: float | None = None,
    borrow_bps: float | ByAsset | None = None,
    financing_bps: float | None = None,
    fee_bps: float | ByAsset | None = None,
    scenarios: pd.DataFrame | None = None,
    probabilities: pd.Series | Sequence[float] | None = None,
    draws: int | None = None,
    bars: int | None = None,
    periods_per_year: float | None = None,
    seed: int | None = None,
    draw_covariance: bool | None = None,
) -> pd.Series:
    """The weights that maximise μ'w − costs − (δ/2) w'Σw on one date.

    Parameters
    ----------
    mean : Series or dict, or None
        μ, each asset's expected annual excess return. It is None for "min_variance" and "min_cvar", unless
        there is a `target_return`.
    covariance : DataFrame or FactorCovariance
        Σ, annual.
    risk_aversion : float, optional
        δ, which is 2.5 by default.
    constraints : Constraints, optional
        The mandate. By default the weights are long-only and sum to 1.
    previous : Series or dict, optional
        The weights held, from which trades are measured. An asset left out has none.
    benchmark : Series or dict, optional
        The weights or caps that relative limits and beta refer to. An asset left out has none.
    objective : {"utility", "max_sharpe", "min_variance", "min_cvar"}, default "utility"
        What to optimise.
    target_volatility : float, optional
        Seek the highest return at no more than this annual volatility.
    target_return : float, optional
        Seek the least variance, or with "min_cvar" the least CVaR, at this annual excess return or more.
    cost_bps : float or by asset, optional
        The cost of trading, in basis points of what is traded.
    impact : float or by asset, optional
        Market impact: each asset's coefficient on |w − previous|^1.5, as a share of wealth. In the
        square-root law it is the daily volatility times √(capital / daily traded value).
    holding_years : float, optional
        The years over which the costs of trading are spread. It is required with `cost_bps` or `impact`.
    borrow_bps : float or by asset, optional
        The fee on short positions, in basis points a year.
    financing_bps : float, optional
        The spread over cash on borrowed money, in basis points a year.
    fee_bps : float or by asset, optional
        The fee on long positions, in basis points a year. An asset left out has none.
    scenarios : DataFrame, optional
        For CVaR: decimal returns over the horizon of the loss, scenario by asset.
    probabilities : Series or sequence, optional
        The scenarios' probabilities, which are equal by default.
    draws : int, optional
        Give Michaud's resampled portfolio, as the average over this many draws.
    bars, periods_per_year : optional
        With `draws`, the number of returns behind the estimates, and how many of them make a year.
    seed : int, optional
        With `draws`, the seed of the random numbers. It is 0 by default.
    draw_covariance : bool, optional
        With `draws`, False draws only the means.

    Returns
    -------
    Series
        The weights. `.attrs["binding"]` names the limits that they rest on.

    Examples
    --------
    >>> import blresearch as bl
    >>> import pandas as pd
    >>> covariance = pd.DataFrame([[0.04, 0.01], [0.01, 0.02]], ["A", "B"], ["A", "B"])
    >>> weights = bl.optimize({"A": 0.08, "B": 0.03}, covariance, constraints=bl.Constraints(max_weight=0.6))
    >>> weights.round(2).to_dict(), weights.attrs["binding"]
    ({'A': 0.6, 'B': 0.4}, 'max_weight')
    """
    costs: Any = (cost_bps, impact, holding_years, borrow_bps, financing_bps, fee_bps)
    resampling: Any = (draws, bars, periods_per_year, seed, draw_covariance)
    with within("optimize", instead_of=_OptimizeArguments.__name__):
        given = _OptimizeArguments(
            risk_aversion, constraints, objective, target_volatility, target_return, *costs, *resampling
        )
    assets, risk = read_covariance(covariance)
    limits = given.constraints or Constraints()
    optimizer = Optimizer(limits, given.goal, assets, strict=True)
    with within("optimize"):
        needs_mean = optimizer.seeks_return or given.target_return is not None
        _given_if_needed("mean", mean, needs_mean, "an objective that seeks return")
        problem = read_problem(
            optimizer, limits, assets, risk, mean, previous, benchmark, scenarios, probabilities
        )
        if previous is not None:
            _given_if_needed("previous", previous, optimizer.needs_previous, _TRADING)
        if benchmark is not None:
            _given_if_needed("benchmark", benchmark, optimizer.uses_benchmark, _RELATIVE)
    solver: Optimizer | Resampler = optimizer
    if given.draws and given.bars and given.periods_per_year:
        solver = Resampler(optimizer, assets, given.draws, given.draw_covariance)
        solver.prepare([given.seed or 0], given.bars, given.periods_per_year)
    aversion = given.risk_aversion or DEFAULT_RISK_AVERSION
    solution = solver.solve(problem._replace(risk_aversion=aversion, costs=given.costs(assets)))
    result = pd.Series(solution.weights, assets.index, name="weight")
    result.attrs["binding"] = solution.binding
    return result


def check_outside_a_study(limits: Constraints) -> None:
    """Refuse those settings of a mandate that need a study's history."""
    if limits.calibrate or limits.cvar_horizon is not None:
        raise ConfigError("calibrate and cvar_horizon have an effect only in a study. Leave them out.")


def read_problem(
    optimizer: Optimizer,
    limits: Constraints,
    assets: Assets,
    risk: Covariance,
    mean: ByAsset | None,
    previous: ByAsset | None,
    benchmark: ByAsset | None,
    scenarios: pd.DataFrame | None,
    probabilities: pd.Series | Sequence[float] | None,
) -> Problem:
    """A problem without costs, from labelled inputs. It must have all that `optimizer` needs."""
    if previous is None:
        _given_if_needed("previous", previous, optimizer.needs_previous, _TRADING)
    if benchmark is None:
        _given_if_needed("benchmark", benchmark, optimizer.needs_benchmark, _RELATIVE)
    _given_if_needed("scenarios", scenarios, optimizer.needs_scenarios, 'max_cvar or objective="min_cvar"')
    if scenarios is None:
        _given_if_needed("probabilities", probabilities, False, "scenarios")
    held = None if previous is None else _holdings(assets, previous)
    largest_mean = max(1.0, _MOST_SHARPE * np.sqrt(np.median(risk.variances)))
    return Problem(
        risk,
        np.arange(len(assets)),
        np.zeros(len(assets)) if mean is None else read_means(mean, assets, below=largest_mean),
        benchmark=read_benchmark(benchmark, assets, "the benchmark", 0.0),
        previous=held,
        first_purchase=held is not None and not held.any() and not limits.holds_only_bets(),
        scenarios=None if scenarios is None else _scenarios(assets, scenarios, probabilities),
    )


def _given_if_needed(name: str, value: object, needed: bool, user: str) -> None:
    if needed and value is None:
        raise ConfigError(f"{name} is required with {user}.")
    if value is not None and not needed:
        raise ConfigError(f"{name} has an effect only with {user}. Leave it out.")


def _holdings(assets: Assets, previous: ByAsset) -> Array:
    weights = assets.vector(previous, "previous", 0.0)
    if (gross := np.abs(weights).sum()) > _MOST_LEVERAGE:
        raise DataError(f"The sizes in previous add up to {gross:,.0f}. Give decimal shares of wealth.")
    return weights


def _scenarios(
    assets: Assets, frame: pd.DataFrame, probabilities: pd.Series | Sequence[float] | None
) -> Scenarios:
    if not isinstance(frame, pd.DataFrame) or frame.empty:
        raise DataError("Give the scenarios as a DataFrame of returns, with a column for each asset.")
    returns = np.full((len(frame), len(assets)), np.nan)
    returns[:, assets.locate(frame.columns, "the scenarios")] = frame.apply(pd.to_numeric, errors="coerce")
    if (gaps := ~np.isfinite(returns).all(axis=0)).any():
        raise DataError(
            f"Some scenarios have no return for {listing(assets.index[gaps])}. Fill or drop those rows."
        )
    check_typical("the scenarios", returns, 0.5)
    if probabilities is None:
        return Scenarios.equally_likely(returns)
    if isinstance(probabilities, pd.Series) and not probabilities.index.equals(frame.index):
        probabilities = probabilities.reindex(frame.index) if probabilities.index.is_unique else []
    chances = pd.to_numeric(pd.Series(probabilities), errors="coerce").to_numpy(float)
    if len(chances) != len(frame) or not (chances >= 0).all() or not abs(chances.sum() - 1) < 1e-6:
        raise DataError("Give one probability for each row of the scenarios, none negative, that sum to 1.")
    return Scenarios(returns, chances / chances.sum())

"""What the lab's functions share: checks of their arguments, the optimiser, and the shape of their frames."""

import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Annotated, Literal, ParamSpec, TypeVar

import numpy as np
import pandas as pd
from pydantic import AfterValidator, BeforeValidator, Field

from blresearch.allocation import DEFAULT_RISK_AVERSION, Constraints, Objective, Optimizer, Problem
from blresearch.backtest.workers import one_blas_thread
from blresearch.core.arrays import Array
from blresearch.core.assets import Assets
from blresearch.core.components import Positive, Share, component
from blresearch.core.errors import ConfigError, EstimationError, within
from blresearch.core.units import check_decimal
from blresearch.risk.covariance import DenseCovariance

P = ParamSpec("P")
T = TypeVar("T")
MAX_POINTS = 1_000
MAX_DRAWS = 100_000
MAX_CELLS = 20_000_000
UNCONSTRAINED = Constraints(long_only=False, fully_invested=False)


def listed(value: T | Iterable[T]) -> list[T]:
    """One number or several, as a list."""
    return list(value) if pd.api.types.is_list_like(value) else [value]  # type: ignore[arg-type, list-item]


def _distinct(values: list[T]) -> list[T]:
    if not 0 < len(values) <= MAX_POINTS:
        raise ConfigError(f"give from 1 to {MAX_POINTS:,} values, not {len(values):,}.")
    return list(dict.fromkeys(values))


def _decimal(largest: float) -> AfterValidator:
    def check(value: float) -> float:
        check_decimal("it", value, largest)
        return value

    return AfterValidator(check)


Several = Annotated[list[T], BeforeValidator(listed), AfterValidator(_distinct)]
Return = Annotated[float, _decimal(1)]


@component
class Arguments:
    """The type and range of each argument, which has one meaning throughout the lab."""

    volatility: Annotated[Positive, _decimal(3)] = 1.0
    years: Several[Positive] = ()  # type: ignore[assignment]
    precision: Several[Annotated[Positive, _decimal(1)]] = ()  # type: ignore[assignment]
    bars: Several[Annotated[int, Field(ge=3)]] = ()  # type: ignore[assignment]
    intensities: Several[Share] = ()  # type: ignore[assignment]
    confidences: Several[Share] = ()  # type: ignore[assignment]
    values: Several[Return] = ()  # type: ignore[assignment]
    periods_per_year: Positive = 12
    level: Annotated[float, Field(gt=0), _decimal(1)] = 0.95
    step: Return = 0.0
    draws: Annotated[int, Field(ge=1, le=MAX_DRAWS)] = 1
    seed: Annotated[int, Field(ge=0)] = 0
    risk_aversion: Positive | Literal["tangency"] = DEFAULT_RISK_AVERSION
    constraints: Constraints | None = None


def experiment(function: Callable[P, T]) -> Callable[P, T]:
    """Check a lab function's arguments by their names, run it on one BLAS thread, and name it in its errors.

    The function gets the values that `Arguments` makes of them. A None that is the default is let through.
    """
    signature = inspect.signature(function)

    @wraps(function)
    def run(*arguments: P.args, **options: P.kwargs) -> T:
        call = signature.bind(*arguments, **options)
        call.apply_defaults()
        given = {
            name: value
            for name, value in call.arguments.items()
            if name in Arguments.__annotations__
            and (value is not None or signature.parameters[name].default is not None)
        }
        with within(function.__name__, instead_of=Arguments.__name__), one_blas_thread():
            checked = Arguments(**given)
            call.arguments.update({name: getattr(checked, name) for name in given})
            return function(*call.args, **call.kwargs)

    return run


def resolve_risk_aversion(given: float | Literal["tangency"], mean: Array, risk: DenseCovariance) -> float:
    """δ as given; or, for "tangency", the one at which the unconstrained weights sum to 1."""
    if given != "tangency":
        return given
    total = float(risk.solve(mean).sum())
    if risk.singular or total <= 0:
        raise EstimationError(
            "There is no tangency portfolio, as the covariance is singular or the minimum-variance portfolio "
            "earns no more than cash. Give risk_aversion as a number."
        )
    return total


def solver(
    constraints: Constraints, assets: Assets, kind: Literal["utility", "min_variance"] = "utility"
) -> Callable[[DenseCovariance, Array, float], Array]:
    """The optimiser that studies use, as a function from Σ, μ and δ to weights."""
    optimizer, everything = Optimizer(constraints, Objective(kind), assets), np.arange(len(assets))
    if optimizer.needs_previous or optimizer.needs_benchmark or optimizer.needs_scenarios:
        raise ConfigError(
            "These constraints refer to holdings, a benchmark or scenarios, and the experiment has none. "
            "Leave out turnover, tracking error, relative bounds and CVaR."
        )
    return lambda risk, mean, risk_aversion: (
        optimizer.solve(Problem(risk, everything, mean, risk_aversion)).weights
    )


def by_asset(index: pd.Index, assets: Assets, **parts: Array | float) -> pd.DataFrame:
    """A frame in which `frame[name]` is a Series for a 1-D part, and a frame by asset for a 2-D one.

    Two levels of columns keep an asset's name from ever clashing with one of ours.
    """
    columns = [
        (name, asset)
        for name, part in parts.items()
        for asset in (assets.index if np.ndim(part) == 2 else [""])
    ]
    values = np.column_stack(
        [np.broadcast_to(part, (len(index), *np.shape(part)[1:])) for part in parts.values()]
    )
    return pd.DataFrame(values, index, pd.MultiIndex.from_tuples(columns, names=[None, "asset"]))


def check_size(cells: int, remedy: str) -> None:
    """Refuse an array that is too large, before it is made."""
    if cells > MAX_CELLS:
        raise ConfigError(f"That needs an array of {cells:,} numbers; the limit is {MAX_CELLS:,}. {remedy}")

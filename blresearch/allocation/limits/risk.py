"""Limits on volatility, tracking error and conditional value at risk."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from blresearch.allocation.limits.base import (
    BINDING_TOLERANCE,
    Limit,
    Normal,
    SetBuilder,
    Term,
    benchmark_of,
    enough,
)
from blresearch.allocation.limits.sums import BudgetLimit
from blresearch.allocation.problem import Problem
from blresearch.allocation.scenarios import Scenarios
from blresearch.allocation.solvers.feasible_set import CvarBound, Ellipsoid, FeasibleSet, OutOfReach
from blresearch.core.arrays import Array, Mask
from blresearch.risk.covariance import Covariance


def _advice(name: str, quantity: str, least: float, others: Iterable[Limit], ratio: float = 1.0) -> str:
    invested = any(isinstance(limit, BudgetLimit) and limit.implicit for limit in others)
    return (
        f"The lowest {quantity} within reach is {least:.2%}. Raise {name} to {enough(least * ratio)}, "
        f"{'allow cash with min_cash=0, ' * invested}or loosen another limit."
    )


@dataclass(slots=True)
class Volatility(Limit):
    """The volatility of w − centre is at most `size` / `ratio`, where `ratio` is the calibration."""

    name: str
    size: float
    risk: Covariance
    centre: Array
    ratio: float = 1.0
    is_linear = False

    @property
    def ellipsoid(self) -> Ellipsoid:
        return Ellipsoid(self.centre, self.size / self.ratio, self.name)

    def of(self, weights: Array) -> float:
        return max(float(self.risk.quadratic(weights - self.centre)), 0.0) ** 0.5

    def restrict(self, feasible: SetBuilder) -> None:
        if feasible.volatility is None or self.ellipsoid.limit < feasible.volatility.limit:
            feasible.volatility = self.ellipsoid

    def binding(self, weights: Array, movable: Mask | None) -> str | None:
        return self.name if self.of(weights) >= self.size / self.ratio - BINDING_TOLERANCE else None

    def excess(self, portfolios: Array) -> Array:
        variances = np.maximum(self.risk.quadratic(portfolios - self.centre), 0)
        return np.maximum(np.sqrt(variances) - self.size / self.ratio, 0)

    def advice(self, least: float, others: Iterable[Limit]) -> str:
        return _advice(self.name, "volatility", least, others, min(self.ratio, 1))

    def eased(self, feasible: FeasibleSet, failure: OutOfReach) -> Limit:
        """Calibration tightens a limit only as far as the other limits allow."""
        if self.ratio <= 1 or failure.risk is None or failure.risk.name != self.name:
            return self
        return replace(self, ratio=max(self.size / (1.001 * failure.least), 1.0))

    def normal(self, weights: Array) -> Normal | None:
        volatility = self.of(weights)
        if not volatility or volatility < self.size / self.ratio - BINDING_TOLERANCE:
            return None
        return Normal(self.risk @ (weights - self.centre) / volatility)


class Target(Volatility):
    """A target for volatility. It belongs to the objective, so that resting on it goes without saying."""

    unreported = True

    def binding(self, weights: Array, movable: Mask | None) -> str | None:
        return None


class TrackingError(Volatility):
    def restrict(self, feasible: SetBuilder) -> None:
        feasible.tracking = self.ellipsoid

    def advice(self, least: float, others: Iterable[Limit]) -> str:
        return _advice(self.name, "tracking error", least, (), min(self.ratio, 1))


@dataclass(slots=True)
class Cvar(Limit):
    name: str
    size: float
    scenarios: Scenarios
    is_linear = False

    def restrict(self, feasible: SetBuilder) -> None:
        feasible.tail = CvarBound(self.scenarios, self.size, self.name)

    def binding(self, weights: Array, movable: Mask | None) -> str | None:
        return self.name if self.scenarios.cvar(weights) >= self.size - 10 * BINDING_TOLERANCE else None

    def excess(self, portfolios: Array) -> Array:
        return np.maximum([self.scenarios.cvar(weights) - self.size for weights in portfolios], 0)

    def advice(self, least: float, others: Iterable[Limit]) -> str:
        return _advice(self.name, "CVaR", least, others)

    def normal(self, weights: Array) -> Normal:
        return Normal(-self.scenarios.tail_mean(weights), kinks=self.scenarios.ties(weights))


class TrackingErrorLimit(Term):
    """Risk against the benchmark is capped: √((w − b)'Σ(w − b)) ≤ max_tracking_error."""

    setting = "max_tracking_error"
    needs_benchmark = depends_on_risk = True

    def limits(self, problem: Problem) -> Iterable[Limit]:
        yield TrackingError(
            self.setting, self.value, problem.risk, benchmark_of(problem), problem.risk_ratios.active
        )


class VolatilityLimit(Term):
    """Total risk is capped: √(w'Σw) ≤ max_volatility."""

    setting = "max_volatility"
    depends_on_risk = True

    def limits(self, problem: Problem) -> Iterable[Limit]:
        cash = np.zeros(len(problem.assets))
        yield Volatility(self.setting, self.value, problem.risk, cash, problem.risk_ratios.total)


class VolatilityTarget(Term):
    """The cap that the objective states, and not `Constraints`: √(w'Σw) ≤ target_volatility."""

    setting = "target_volatility"
    depends_on_risk = True

    def limits(self, problem: Problem) -> Iterable[Limit]:
        cash = np.zeros(len(problem.assets))
        yield Target(self.setting, self.value, problem.risk, cash, problem.risk_ratios.target)


class CvarLimit(Term):
    """The mean loss in the worst scenarios is capped: CVaR(w) ≤ max_cvar."""

    setting = "max_cvar"
    needs_scenarios = True

    def limits(self, problem: Problem) -> Iterable[Limit]:
        assert problem.scenarios is not None
        yield Cvar(self.setting, self.value, problem.scenarios)

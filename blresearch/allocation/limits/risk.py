"""Limits on volatility, tracking error and conditional value at risk."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from blresearch.allocation.limits.base import (
    BINDING_TOLERANCE,
    Limit,
    Normal,
    SetBuilder,
    Term,
    enough,
    percent,
)
from blresearch.allocation.limits.sums import BudgetLimit
from blresearch.allocation.problem import Problem
from blresearch.allocation.scenarios import Scenarios
from blresearch.allocation.solvers.feasible_set import CvarBound, Ellipsoid, FeasibleSet, OutOfReach
from blresearch.core.arrays import Array, Mask
from blresearch.core.errors import InfeasibleError
from blresearch.risk.covariance import Covariance

_ROOM = 1.001  # A limit that gives way is left this much above the least within reach.


def _advice(name: str, quantity: str, least: float, others: Iterable[Limit], ratio: float = 1.0) -> str:
    invested = any(isinstance(limit, BudgetLimit) and limit.implicit for limit in others)
    return (
        f"The lowest {quantity} within reach is {least:.2%}. Raise {name} to {enough(least * ratio)}, "
        f"{'allow cash with min_cash=0, ' * invested}or loosen another limit."
    )


@dataclass(slots=True)
class Volatility(Limit):
    """The volatility of w − centre is at most `size` / `ratio`, where `ratio` is the calibration.

    `untracked` is a variance that adds to that of any weights.
    """

    name: str
    size: float
    risk: Covariance
    centre: Array
    ratio: float = 1.0
    untracked: float = 0.0
    is_linear = False

    @property
    def ellipsoid(self) -> Ellipsoid:
        return Ellipsoid(self.centre, sqrt((self.size / self.ratio) ** 2 - self.untracked), self.name)

    def of(self, weights: Array) -> float:
        return (max(float(self.risk.quadratic(weights - self.centre)), 0.0) + self.untracked) ** 0.5

    def restrict(self, feasible: SetBuilder) -> None:
        if feasible.volatility is None or self.ellipsoid.limit < feasible.volatility.limit:
            feasible.volatility = self.ellipsoid

    def binding(self, weights: Array, movable: Mask | None) -> str | None:
        return self.name if self.of(weights) >= self.size / self.ratio - BINDING_TOLERANCE else None

    def excess(self, portfolios: Array) -> Array:
        variances = np.maximum(self.risk.quadratic(portfolios - self.centre), 0) + self.untracked
        return np.maximum(np.sqrt(variances) - self.size / self.ratio, 0)

    def level(self) -> str:
        calibrated = f", calibrated to {self.size / self.ratio:.2%}" if self.ratio != 1 else ""
        return percent(self.size) + calibrated

    def advice(self, least: float, others: Iterable[Limit]) -> str:
        return _advice(self.name, "volatility", least, others, min(self.ratio, 1))

    def eased(self, feasible: FeasibleSet, failure: OutOfReach) -> Limit:
        """Calibration tightens a limit only as far as the other limits allow."""
        if self.ratio <= 1 or failure.risk is None or failure.risk.name != self.name:
            return self
        return replace(self, ratio=max(self.size / (_ROOM * sqrt(failure.least**2 + self.untracked)), 1.0))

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
        return _advice(self.name, "tracking error", sqrt(least**2 + self.untracked), (), min(self.ratio, 1))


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
    """Risk against the benchmark is capped: √((w − b)'Σ(w − b) + s²) ≤ max_tracking_error.

    s² is zero, unless the benchmark is an index of which the assets explain only a part.
    """

    setting = "max_tracking_error"
    needs_benchmark = depends_on_risk = True

    def limits(self, problem: Problem) -> Iterable[Limit]:
        assert problem.benchmark is not None
        ratio, least = problem.risk_ratios.active, sqrt(problem.untracked)
        if least:  # As in `eased`, calibration asks for no more than can be had.
            ratio = min(ratio, max(self.value / (_ROOM * least), 1.0))
        if self.value / ratio <= least:
            raise InfeasibleError(
                f"No portfolio meets {self.setting}={self.value:g}: even with no other limit, these assets "
                f"miss the index by {least:.2%} a year. Raise it, or add assets that are like the index's."
            )
        yield TrackingError(
            self.setting, self.value, problem.risk, problem.benchmark, ratio, problem.untracked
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

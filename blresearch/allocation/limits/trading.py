"""Limits on trades and on leverage."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from blresearch.allocation.limits.base import (
    BINDING_TOLERANCE,
    Limit,
    Normal,
    OtherLimits,
    SetBuilder,
    Term,
    enough,
    percent,
)
from blresearch.allocation.limits.weights import AssetTerm, Bounds
from blresearch.allocation.problem import Note, Problem
from blresearch.allocation.solvers.conic import ConicProgram, solve_under_all_limits
from blresearch.allocation.solvers.feasible_set import FeasibleSet, L1Norm, OutOfReach
from blresearch.core.arrays import Array, Mask
from blresearch.core.errors import ConfigError

# Many ways to exceed the limits on trades have the same total. A small charge on squares evens them out.
_EVENNESS = 0.1


def _nearest(others: OtherLimits, centre: Array, allowance: Array | None = None) -> Array | None:
    """The weights under the other limits with the least Σ max(|w − centre| − allowance, 0)."""

    def build(feasible: FeasibleSet) -> ConicProgram:
        program = ConicProgram(feasible, np.zeros(len(centre)))
        if allowance is None:
            program.gaps(centre, np.ones(len(centre)))
        else:
            gaps = program.gaps(centre, np.ones(len(centre)), allowance)
            program.require("positive", np.zeros(len(centre)), (gaps, 1.0))
            program.add_squares(gaps, _EVENNESS)
        return program

    return solve_under_all_limits(others.feasible, others.risk, build, centre)


@dataclass(slots=True)
class Leverage(Limit):
    """Σ|w − centre| + `already` ≤ `size`."""

    name: str
    size: float
    centre: Array
    already: float = 0.0
    quantity = "leverage"
    remedy_order = 1

    @property
    def norm(self) -> L1Norm:
        return L1Norm(self.centre, self.size - self.already)

    def of(self, weights: Array) -> float:
        return self.already + self.norm.of(weights)

    def restrict(self, feasible: SetBuilder) -> None:
        feasible.gross = self.norm

    def binding(self, weights: Array, movable: Mask | None) -> str | None:
        return self.name if self.of(weights) >= self.size - BINDING_TOLERANCE else None

    def excess(self, portfolios: Array) -> Array:
        return np.maximum(np.abs(portfolios - self.centre).sum(axis=1) - self.norm.limit, 0)

    def remedy(self, others: OtherLimits) -> str | None:
        if (nearest := _nearest(others, self.centre)) is None:
            return None
        least = self.of(nearest)
        need = f"The others need a {self.quantity} of {percent(least)}."
        return f"{need} Raise {self.name} to {enough(least)}, or loosen one of them."

    def normal(self, weights: Array) -> Normal:
        return Normal(np.sign(weights - self.centre))

    def holding(self, weights: Array) -> Mask:
        return weights == self.centre


class Turnover(Leverage):
    """The same distance from the holdings. What must be sold has `already` used some of it."""

    quantity = "turnover"
    remedy_order = 0
    is_soft = True

    def restrict(self, feasible: SetBuilder) -> None:
        feasible.trading = self.norm

    def widened(self, others: OtherLimits) -> Limit | None:
        if (nearest := _nearest(others, self.centre)) is None:
            return None
        # Rounding up leaves room to solve in, and hides the interior-point method's last digits.
        least = ceil(self.of(nearest) * 1e7 + 0.3) / 1e7
        return replace(self, size=least) if least > self.size else self

    def note(self) -> Note:
        detail = f"The other constraints needed more than {self.name}. It traded the least that meets them."
        return Note("turnover_exceeded", detail)


@dataclass(slots=True)
class TradeSizes(Bounds):
    """Bounds on each weight, about the holdings."""

    first_purchase: bool = False
    remedy_order = 0
    is_soft = True

    def eased(self, feasible: FeasibleSet, failure: OutOfReach) -> Limit:
        """An asset that has drifted far past its own bound may trade back to that bound."""
        assert self.lower is not None and self.upper is not None
        lower, upper = np.minimum(self.lower, feasible.upper), np.maximum(self.upper, feasible.lower)
        same = np.array_equal(lower, self.lower) and np.array_equal(upper, self.upper)
        return self if same else replace(self, lower=lower, upper=upper)

    def widened(self, others: OtherLimits) -> Limit | None:
        """An asset that may not be traded at all gives way only if the others cannot do what is needed."""
        assert self.lower is not None and self.upper is not None
        feasible, barred = others.feasible, self.lower == self.upper
        barred &= (feasible.lower <= self.lower) & (self.upper <= feasible.upper)
        lower, upper = (np.where(barred, self.lower, end) for end in (feasible.lower, feasible.upper))
        excess = self._excess(others._replace(feasible=feasible._replace(lower=lower, upper=upper)))
        if excess is None and barred.any():
            excess, barred = self._excess(others), np.zeros_like(barred)
        if excess is None:
            return None
        excess[barred] = 0.0
        if np.abs(excess).max() < BINDING_TOLERANCE:
            return self
        if self.first_purchase:  # A fund builds it over as many days as it needs.
            margin = np.where(barred, 0.0, np.inf)
            return replace(self, lower=self.lower - margin, upper=self.upper + margin)
        margin = 1.001 * excess  # The last thousandth leaves room to solve in.
        return replace(
            self, lower=self.lower + np.minimum(margin, 0), upper=self.upper + np.maximum(margin, 0)
        )

    def remedy(self, others: OtherLimits) -> str | None:
        if (excess := self._excess(others)) is None:
            return None
        need = f"The others need trades of {percent(np.abs(excess).sum())} of wealth beyond {self.name}."
        return f"{need} Raise it, or loosen one of them."

    def note(self) -> Note:
        what = "Trades exceeded it by the least that meets them."
        if self.first_purchase:
            what = "The first purchase exceeded it."
        return Note("trade_size_exceeded", f"The other constraints needed more than {self.name}. {what}")

    def _excess(self, others: OtherLimits) -> Array | None:
        """The least that trades must go past the bounds."""
        assert self.lower is not None and self.upper is not None
        limited = np.isfinite(self.upper)  # No weight is 100 times wealth, so that stands for no limit.
        lower, upper = np.where(limited, self.lower, -100), np.where(limited, self.upper, 100)
        nearest = _nearest(others, (lower + upper) / 2, (upper - lower) / 2)
        return None if nearest is None else nearest - np.clip(nearest, lower, upper)


class LeverageLimit(Term):
    """Longs plus shorts are capped: Σ|w| ≤ max_leverage."""

    setting = "max_leverage"
    dated = False

    def limits(self, problem: Problem) -> Iterable[Limit]:
        yield Leverage(self.setting, self.value, np.zeros(len(problem.assets)))


class TurnoverLimit(Term):
    """Buys plus sells are capped, but for the first purchase: Σ|w − h| ≤ max_turnover."""

    setting = "max_turnover"
    needs_holdings = True

    def limits(self, problem: Problem) -> Iterable[Limit]:
        previous, assets = problem.previous, problem.assets
        if problem.limits_trading and previous is not None and not problem.first_purchase:
            sold = float(np.abs(np.delete(previous, assets)).sum()) if len(assets) < len(previous) else 0.0
            yield Turnover(self.setting, self.value, problem.held, sold)


class MaxTrades(AssetTerm):
    """Each trade is capped as a share of wealth: |w − h| ≤ max_trade."""

    setting = "max_trade"
    needs_holdings = True

    def limits(self, problem: Problem) -> Iterable[Limit]:
        reach, held = self.reach(problem), problem.held
        if problem.limits_trading and problem.previous is not None:
            yield TradeSizes(self.setting, held - reach, held + reach, self.size, problem.first_purchase)

    def reach(self, problem: Problem) -> Array:
        return self.values(problem)


class ParticipationRateLimit(MaxTrades):
    """Each trade is capped by a usual day's traded value V: |w − h| ≤ max_participation × V / capital."""

    setting = "max_participation"

    def reach(self, problem: Problem) -> Array:
        if problem.traded_value is None:
            raise ConfigError(
                "max_participation needs the fund's size and what the market trades. Give the study "
                "capital= and the market volumes=, or use max_trade."
            )
        shares, traded = self.values(problem), problem.traded_value
        return np.multiply(shares, traded, out=shares.copy(), where=np.isfinite(shares))

"""Limits on trades and on leverage."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from math import ceil

import numpy as np

from blresearch.allocation.limits.base import (
    TOUCHING,
    Limit,
    Normal,
    Others,
    RegionBuilder,
    Term,
    enough,
    percent,
)
from blresearch.allocation.limits.weights import Bounds, ByAsset
from blresearch.allocation.problem import Note, Position
from blresearch.allocation.solvers import tail
from blresearch.allocation.solvers.conic import ConicProgram
from blresearch.allocation.solvers.region import Distance, OutOfReach, Region
from blresearch.core.arrays import Array, Mask
from blresearch.core.errors import ConfigError

# Many ways to exceed the limits on trades have the same total. A small charge on squares evens them out.
_EVENNESS = 0.1


def _nearest(others: Others, centre: Array, allowance: Array | None = None) -> Array | None:
    """The weights under the other limits with the least Σ max(|w − centre| − allowance, 0)."""

    def build(region: Region) -> ConicProgram:
        program = ConicProgram(region, np.zeros(len(centre)))
        if allowance is None:
            program.gaps(centre, np.ones(len(centre)))
        else:
            gaps = program.gaps(centre, np.ones(len(centre)), allowance)
            program.require("positive", np.zeros(len(centre)), (gaps, 1.0))
            program.add_squares(gaps, _EVENNESS)
        return program

    return tail.solve(others.region, others.risk, build, centre)


@dataclass(slots=True)
class Leverage(Limit):
    """Σ|w − centre| + `already` ≤ `size`."""

    name: str
    size: float
    centre: Array
    already: float = 0.0
    quantity = "leverage"
    blame = 1

    @property
    def distance(self) -> Distance:
        return Distance(self.centre, self.size - self.already)

    def of(self, weights: Array) -> float:
        return self.already + self.distance.of(weights)

    def restrict(self, region: RegionBuilder) -> None:
        region.gross = self.distance

    def binding(self, weights: Array, movable: Mask | None) -> str | None:
        return self.name if self.of(weights) >= self.size - TOUCHING else None

    def describe(self) -> str:
        return f"{self.name}={self.size:g}"

    def remedy(self, others: Others) -> str | None:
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
    blame = 0
    gives_way = True

    def restrict(self, region: RegionBuilder) -> None:
        region.trading = self.distance

    def widened(self, others: Others) -> Limit | None:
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

    position: Position = field(kw_only=True)
    blame = 0
    gives_way = True

    def eased(self, region: Region, failure: OutOfReach) -> Limit:
        """An asset that has drifted far past its own bound may trade back to that bound."""
        assert self.lower is not None and self.upper is not None
        lower, upper = np.minimum(self.lower, region.upper), np.maximum(self.upper, region.lower)
        same = np.array_equal(lower, self.lower) and np.array_equal(upper, self.upper)
        return self if same else replace(self, lower=lower, upper=upper)

    def widened(self, others: Others) -> Limit | None:
        """An asset that may not be traded at all gives way only if the others cannot do what is needed."""
        assert self.lower is not None and self.upper is not None
        region, barred = others.region, self.lower == self.upper
        barred &= (region.lower <= self.lower) & (self.upper <= region.upper)
        lower, upper = (np.where(barred, self.lower, end) for end in (region.lower, region.upper))
        excess = self._excess(others._replace(region=region._replace(lower=lower, upper=upper)))
        if excess is None and barred.any():
            excess, barred = self._excess(others), np.zeros_like(barred)
        if excess is None:
            return None
        excess[barred] = 0.0
        if np.abs(excess).max() < TOUCHING:
            return self
        if self.position.problem.first_purchase:  # A fund builds it over as many days as it needs.
            room = np.where(barred, 0.0, np.inf)
            return replace(self, lower=self.lower - room, upper=self.upper + room)
        room = 1.001 * excess  # The last thousandth leaves room to solve in.
        return replace(self, lower=self.lower + np.minimum(room, 0), upper=self.upper + np.maximum(room, 0))

    def remedy(self, others: Others) -> str | None:
        if (excess := self._excess(others)) is None:
            return None
        need = f"The others need trades of {percent(np.abs(excess).sum())} of wealth beyond {self.name}."
        return f"{need} Raise it, or loosen one of them."

    def note(self) -> Note:
        what = "Trades exceeded it by the least that meets them."
        if self.position.problem.first_purchase:
            what = "The first purchase exceeded it."
        return Note("trade_size_exceeded", f"The other constraints needed more than {self.name}. {what}")

    def _excess(self, others: Others) -> Array | None:
        """The least that trades must go past the bounds."""
        assert self.lower is not None and self.upper is not None
        limited = np.isfinite(self.upper)  # No weight is 100 times wealth, so that stands for no limit.
        lower, upper = np.where(limited, self.lower, -100), np.where(limited, self.upper, 100)
        nearest = _nearest(others, (lower + upper) / 2, (upper - lower) / 2)
        return None if nearest is None else nearest - np.clip(nearest, lower, upper)


class LeverageLimit(Term):
    setting = "max_leverage"
    dated = False

    def limits(self, position: Position) -> Iterable[Limit]:
        yield Leverage(self.setting, self.value, np.zeros(len(position.assets)))


class TurnoverLimit(Term):
    setting = "max_turnover"
    needs_holdings = True

    def limits(self, position: Position) -> Iterable[Limit]:
        if position.limits_trading and not position.problem.first_purchase:
            yield Turnover(self.setting, self.value, position.held, position.sold)


class MaxTrades(ByAsset):
    """Each trade as a share of wealth."""

    setting = "max_trade"
    needs_holdings = True

    def limits(self, position: Position) -> Iterable[Limit]:
        reach, held = self.reach(position), position.held
        if position.limits_trading:
            yield TradeSizes(self.setting, held - reach, held + reach, self.size, position=position)

    def reach(self, position: Position) -> Array:
        return self.values(position)


class ParticipationRateLimit(MaxTrades):
    """Each trade as a share of a usual day's traded value."""

    setting = "max_participation"

    def reach(self, position: Position) -> Array:
        if position.problem.traded_value is None:
            raise ConfigError(
                "max_participation needs the fund's size and what the market trades. Give the study "
                "capital= and the market volumes=, or use max_trade."
            )
        shares, traded = self.values(position), position.problem.traded_value
        return np.multiply(shares, traded, out=shares.copy(), where=np.isfinite(shares))

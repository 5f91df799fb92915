"""Limits on a sum of weights, and the first of them, the budget."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from blresearch.allocation.constraints import Constraints
from blresearch.allocation.limits.base import (
    TOUCHING,
    Limit,
    Normal,
    Others,
    RegionBuilder,
    Term,
    percent,
)
from blresearch.allocation.problem import Position
from blresearch.allocation.solvers import conic
from blresearch.core.arrays import Array, Mask
from blresearch.core.assets import Assets


@dataclass(slots=True)
class Sum(Limit):
    """least ≤ coefficients·w − offset ≤ most. `offset` is the benchmark's sum, if the limit is relative."""

    name: str
    coefficients: Array
    least: float
    most: float
    offset: float | None = None
    unit: float = 1.0
    """The size of the coefficients. The solvers' tolerances suit a row that is divided by it."""
    blame = 2

    def restrict(self, region: RegionBuilder) -> None:
        offset, unit = self.offset or 0.0, self.unit
        row = self.coefficients if unit == 1 else self.coefficients / unit
        region.rows.append((row, (self.least + offset) / unit, (self.most + offset) / unit))

    def touching(self, weights: Array) -> tuple[bool, bool]:
        """Whether the weights rest on its lower end, and on its upper one."""
        total, near = float(self.coefficients.dot(weights)) - (self.offset or 0.0), TOUCHING * self.unit
        return total <= self.least + near, total >= self.most - near

    def binding(self, weights: Array, movable: Mask | None) -> str | None:
        return self.name if True in self.touching(weights) else None

    def describe(self) -> str:
        beyond = "" if self.offset is None else " beyond the benchmark"
        return f"{self.name} ({self.span(self.least, self.most)}{beyond})"

    def remedy(self, others: Others) -> str | None:
        region, risk = others
        # Asking for the most may be unbounded, so find the side that the others fall on first.
        anywhere = conic.minimise(region, np.zeros(len(risk)), risk, 0.0, 0.0)
        if anywhere is None:
            return None
        least, most = self.least + (self.offset or 0.0), self.most + (self.offset or 0.0)
        short = bool(self.coefficients @ anywhere < least)
        nearest = conic.minimise(region, (1 if short else -1) * self.coefficients / self.unit, risk, 0.0, 0.0)
        if nearest is None:
            return None
        reach = f"{'at most' if short else 'at least'} {self.show(float(self.coefficients @ nearest))}"
        gap = self.gap(reach, self.span(least, most))
        return f"Under the others, {gap}. Loosen one of them{self.hint(short)}."

    def normal(self, weights: Array) -> Normal | None:
        floored, capped = self.touching(weights)
        signs = (-np.inf if floored else 0.0, np.inf if capped else 0.0)
        return Normal(self.coefficients, signs) if floored or capped else None

    def show(self, value: float) -> str:
        return percent(value)

    def gap(self, reach: str, span: str) -> str:
        return f"the weights of {self.name} add up to {reach}, and they must be {span}"

    def hint(self, short: bool) -> str:
        return ""

    def span(self, least: float, most: float) -> str:
        if least == -np.inf:
            return f"at most {self.show(most)}"
        if most == np.inf:
            return f"at least {self.show(least)}"
        return self.show(least) if least == most else f"{self.show(least)} to {self.show(most)}"


@dataclass(slots=True)
class Cash(Sum):
    """The sum of all the weights. It is `implicit` if it comes from `fully_invested`."""

    implicit: bool = False
    unspoken = True

    def restrict(self, region: RegionBuilder) -> None:
        region.rows[0] = (self.coefficients, self.least, self.most)

    def binding(self, weights: Array, movable: Mask | None) -> str | None:
        """Being fully invested goes without saying."""
        if self.least == self.most or self.implicit:
            return None
        floored, capped = self.touching(weights)
        return None if floored == capped else "max_cash" if floored else "min_cash"

    def describe(self) -> str:
        return self.name if self.implicit else f"{self.name} ({self.span(1 - self.most, 1 - self.least)})"

    def gap(self, reach: str, span: str) -> str:
        count = len(self.coefficients)
        whose = f"the {count} eligible asset{'s' * (count > 1)}"
        return f"the weights of {whose} add up to {reach}, and they must be {span}"

    def hint(self, short: bool) -> str:
        return ", or allow cash with min_cash=0" if short else ""


class IdleCash(Sum):
    """A floor on the sum of all the weights, which narrows the budget's row."""

    def restrict(self, region: RegionBuilder) -> None:
        ones, least, most = region.rows[0]
        region.rows[0] = (ones, min(max(least, self.least), most), most)


class Budget(Term):
    dated = False

    @classmethod
    def stated(cls, constraints: Constraints, assets: Assets) -> Iterator[Term]:
        if constraints.invested() != (-np.inf, np.inf):
            yield cls(constraints, assets)

    def limits(self, position: Position) -> Iterable[Limit]:
        stated = " and ".join(
            name for name in ("min_cash", "max_cash") if getattr(self.value, name) is not None
        )
        (least, most), ones = self.value.invested(position.problem.budget), np.ones(len(position.assets))
        yield Cash(stated or "fully_invested", ones, least, most, implicit=not stated)

"""Limits on weighted sums of the weights: the budget, groups and sectors, and exposures."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from blresearch.allocation.calibration import calibrated_betas
from blresearch.allocation.constraints import Constraints
from blresearch.allocation.groups import Bound, Exposure, Group, bound_of, check_ends, check_order, values_of
from blresearch.allocation.limits.base import (
    BINDING_TOLERANCE,
    Limit,
    Normal,
    OtherLimits,
    SetBuilder,
    Term,
    benchmark_of,
    in_market,
    market_of,
    percent,
)
from blresearch.allocation.limits.weights import DatedBound, check_unnamed
from blresearch.allocation.problem import Note, Problem
from blresearch.allocation.solvers import conic
from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.assets import Assets
from blresearch.core.errors import ConfigError, DataError, listing, suggestion, within
from blresearch.core.units import check_decimal
from blresearch.risk.covariance import FactoredCovariance

_UNCLASSIFIED = "(none)"
_LARGEST = 2.000001  # A dated bound above twice the whole of wealth is far more likely to be in percent.


@dataclass(slots=True)
class LinearLimit(Limit):
    """least ≤ coefficients·w − offset ≤ most. `offset` is the benchmark's sum, if the limit is relative."""

    name: str
    coefficients: Array
    least: float
    most: float
    offset: float | None = None
    unit: float = 1.0
    """The size of the coefficients. The solvers' tolerances suit a row that is divided by it."""
    remedy_order = 2

    def restrict(self, feasible: SetBuilder) -> None:
        offset, unit = self.offset or 0.0, self.unit
        row = self.coefficients if unit == 1 else self.coefficients / unit
        feasible.rows.append((row, (self.least + offset) / unit, (self.most + offset) / unit))

    def touching(self, weights: Array) -> tuple[bool, bool]:
        """Whether the weights rest on its lower end, and on its upper one."""
        total, near = (
            float(self.coefficients.dot(weights)) - (self.offset or 0.0),
            BINDING_TOLERANCE * self.unit,
        )
        return total <= self.least + near, total >= self.most - near

    def binding(self, weights: Array, movable: Mask | None) -> str | None:
        return self.name if True in self.touching(weights) else None

    def excess(self, portfolios: Array) -> Array:
        totals = portfolios @ self.coefficients - (self.offset or 0.0)
        return np.abs(totals - totals.clip(self.least, self.most)) / self.unit

    def describe(self) -> str:
        return f"{self.name} ({self.level()})"

    def level(self) -> str:
        return self.span(self.least, self.most) + ("" if self.offset is None else " beyond the benchmark")

    def remedy(self, others: OtherLimits) -> str | None:
        feasible, risk = others
        # Asking for the most may be unbounded, so find the side that the others fall on first.
        anywhere = conic.minimise(feasible, np.zeros(len(risk)), risk, 0.0, 0.0)
        if anywhere is None:
            return None
        least, most = self.least + (self.offset or 0.0), self.most + (self.offset or 0.0)
        short = bool(self.coefficients @ anywhere < least)
        nearest = conic.minimise(
            feasible, (1 if short else -1) * self.coefficients / self.unit, risk, 0.0, 0.0
        )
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
class BudgetLimit(LinearLimit):
    """The sum of all the weights. It is `implicit` if it comes from `fully_invested`."""

    implicit: bool = False
    unreported = True

    def restrict(self, feasible: SetBuilder) -> None:
        feasible.rows[0] = (self.coefficients, self.least, self.most)

    def binding(self, weights: Array, movable: Mask | None) -> str | None:
        """Being fully invested goes without saying."""
        if self.least == self.most or self.implicit:
            return None
        floored, capped = self.touching(weights)
        return None if floored == capped else "max_cash" if floored else "min_cash"

    def describe(self) -> str:
        return self.name if self.implicit else f"{self.name} ({self.level()})"

    def level(self) -> str:
        return self.span(1 - self.most, 1 - self.least)

    def gap(self, reach: str, span: str) -> str:
        count = len(self.coefficients)
        whose = f"the {count} eligible asset{'s' * (count > 1)}"
        return f"the weights of {whose} add up to {reach}, and they must be {span}"

    def hint(self, short: bool) -> str:
        return ", or allow cash with min_cash=0" if short else ""


class InvestedFloor(LinearLimit):
    """A floor on the sum of all the weights, which narrows the budget's row."""

    def restrict(self, feasible: SetBuilder) -> None:
        ones, least, most = feasible.rows[0]
        feasible.rows[0] = (ones, min(max(least, self.least), most), most)


class Budget(Term):
    """The weights add up to what is to be invested: 1 − max_cash ≤ Σw ≤ 1 − min_cash, or Σw = Σb."""

    dated = False

    @classmethod
    def stated(cls, constraints: Constraints, assets: Assets) -> Iterator[Term]:
        if constraints.invested() != (-np.inf, np.inf):
            yield cls(constraints, assets)

    def limits(self, problem: Problem) -> Iterable[Limit]:
        stated = " and ".join(
            name for name in ("min_cash", "max_cash") if getattr(self.value, name) is not None
        )
        (least, most), ones = self.value.invested(problem.budget), np.ones(len(problem.assets))
        yield BudgetLimit(stated or "fully_invested", ones, least, most, implicit=not stated)


class GroupLimit(Term):
    """The total weight of a group, or of each sector, is bounded: min_weight ≤ Σw ≤ max_weight.

    A relative group has w − b for w. A sector with no eligible asset has no limit.
    """

    def __init__(self, value: Group, assets: Assets) -> None:
        self.value = group = value
        self.needs_benchmark = group.relative
        title = self._title("") if isinstance(group.assets, tuple) else group.name or "by sector"
        self._name = f"the group {title!r}"
        self._ends = [
            DatedBound(getattr(group, end), f"{end} of {self._name}", not isinstance(group.assets, tuple))
            for end in ("min_weight", "max_weight")
        ]
        self.dated = group.relative or isinstance(group.assets, str) or any(end.dated for end in self._ends)
        self._codes, self._sectors = np.full(len(assets), -1), [""]
        self._last: tuple[object, ...] = ()
        self._sums: list[LinearLimit] = []
        if isinstance(group.assets, dict):
            placed = in_market(group.assets, assets)
            sectors, codes = np.unique(list(placed.values()), return_inverse=True)
            self._sectors = sectors.tolist()
            self._codes[assets.locate(placed, self._name)] = codes
            for name in (name for end in self._ends if end.dated for name in end.sectors):
                if name not in group.assets.values():
                    raise ConfigError(f"No asset is in {name!r}. {suggestion(name, self._sectors)}")
        elif isinstance(group.assets, tuple):
            self._codes[assets.locate(group.assets, self._name)] = 0

    @classmethod
    def stated(cls, constraints: Constraints, assets: Assets) -> Iterator[Term]:
        return (cls(group, assets) for group in constraints.groups)

    def limits(self, problem: Problem) -> Iterable[Limit]:
        group, codes = self.value, self._codes
        sectors: Sequence[str] = self._sectors
        if isinstance(group.assets, str):
            instead = "a list of assets, or a dict from each asset to its sector"
            history = market_of(problem, f"Group({group.assets!r})", instead)
            codes, known = history.latest_category(group.assets)
            self._check_names(known)
            codes, sectors = np.where(codes < 0, len(known), codes), [*known, _UNCLASSIFIED]
        codes, (low, high) = codes[problem.assets], (end.on(problem) for end in self._ends)
        if (today := (codes.tobytes(), len(sectors), low, high)) != self._last:
            self._check_dated(sectors, low, high)
            self._last, self._sums = today, list(self._absolute(codes, sectors, low, high))
        if not group.relative:
            return self._sums
        benchmark = benchmark_of(problem)
        return [
            LinearLimit(
                each.name, each.coefficients, each.least, each.most, float(each.coefficients.dot(benchmark))
            )
            for each in self._sums
        ]

    def _absolute(
        self, codes: Positions, sectors: Sequence[str], low: Bound, high: Bound
    ) -> Iterator[LinearLimit]:
        for code in sorted(range(len(sectors)), key=sectors.__getitem__):
            sector, members = sectors[code], codes == code
            least, most = bound_of(low, sector, -np.inf), bound_of(high, sector, np.inf)
            if sector == _UNCLASSIFIED and least > 0:  # It is limited like a sector, but need not be bought.
                least = -np.inf
            if members.any() and (least > -np.inf or most < np.inf):
                yield LinearLimit(f"group {self._title(sector)}", members.astype(float), least, most)

    def _title(self, sector: str) -> str:
        group = self.value
        if group.name or sector:
            return f"{group.name} {sector}" if group.name and sector else group.name or sector
        return listing(group.assets, 3).replace(", ", "+").replace("'", "")

    def _check_dated(self, sectors: Sequence[str], low: Bound, high: Bound) -> None:
        """The checks that `Group` can make only of fixed bounds."""
        with within(self._name):
            for end, value in zip(self._ends, (low, high), strict=True):
                check_decimal("its bound", values_of(value) if end.dated else None, _LARGEST)
            check_order(low, high)
            for stated in (self.value.min_weight, self.value.max_weight):
                check_unnamed(stated, sectors, "sector")

    def _check_names(self, known: Sequence[str]) -> None:
        """A sector may come into being later, so an unknown name is an error only if it looks like a slip."""
        named = [name for end in self._ends for name in end.sectors]
        unnamed = [name for name in known if name not in named]
        for name in named if known else ():
            if name not in known and (
                len(unnamed) == len(known) or get_close_matches(name, unnamed, 1, 0.75)
            ):
                raise ConfigError(f"No asset's {self.value.assets} is {name!r}. {suggestion(name, known)}")


class ExposureSum(LinearLimit):
    """An exposure, which is a plain number and not a share of wealth."""

    remedy_order = 1

    def show(self, value: float) -> str:
        return f"{round(value / self.unit, 8) * self.unit + 0.0:.5g}"

    def gap(self, reach: str, span: str) -> str:
        return f"the {self.name} is {reach}, and it must be {span}"


class _ReturnFloor(LinearLimit):
    remedy_order = 0

    def gap(self, reach: str, span: str) -> str:
        return f"the expected return over cash is {reach}, and it must be {span}"


class ReturnTarget(Term):
    """The floor that the objective states, and not `Constraints`: (μ − fees)'w ≥ target_return."""

    setting = "target_return"

    def limits(self, problem: Problem) -> Iterable[Limit]:
        fees = None if problem.costs is None else problem.costs.fee
        mean = problem.mean if fees is None else problem.mean - fees
        yield _ReturnFloor(self.setting, mean, self.value, np.inf, None, float(np.abs(mean).max()) or 1.0)


class ExposureLimit(Term):
    """An exposure with the coefficients a is bounded: low ≤ a'w ≤ high. A relative one has w − b for w."""

    def __init__(self, value: tuple[str, Exposure], assets: Assets) -> None:
        name, self.value = value
        self._name, to = f"exposure {name}", self.value.to
        self.needs_benchmark = self.value.relative
        self.uses_benchmark = self.depends_on_risk = to == "beta"
        self._ends = [
            DatedBound(getattr(self.value, end), f"{end} of the {self._name}") for end in ("low", "high")
        ]
        self.dated = self.value.relative or isinstance(to, str) or any(end.dated for end in self._ends)
        if isinstance(to, dict):
            self._given = assets.vector(in_market(to, assets), f"the {self._name}", 0.0)

    @classmethod
    def stated(cls, constraints: Constraints, assets: Assets) -> Iterator[Term]:
        return (cls(item, assets) for item in constraints.exposures.items())

    def limits(self, problem: Problem) -> Iterable[Limit | Note]:
        coefficients, (low, high) = self._coefficients(problem), (end.on(problem) for end in self._ends)
        with within(f"the {self._name}"):
            check_ends(low, high)
        if coefficients is None:
            blank = f"The signal {self.value.to!r} has no value for any eligible asset"
            yield Note("limit_skipped", f"{blank}, so the {self._name} had no limit.")
        elif (low, high) != (None, None):
            least, most = bound_of(low, "", -np.inf), bound_of(high, "", np.inf)
            offset = float(coefficients @ benchmark_of(problem)) if self.value.relative else None
            yield ExposureSum(
                self._name, coefficients, least, most, offset, float(np.abs(coefficients).max()) or 1.0
            )

    def _coefficients(self, problem: Problem) -> Array | None:
        """None if they come from a signal that has no value today."""
        to, risk, history = self.value.to, problem.risk, problem.history
        if isinstance(to, dict):
            return self._given[problem.assets]
        signals = [] if history is None else list(history.past.signals)
        if to == "beta" and to not in signals:
            return calibrated_betas(problem)
        factors = list(risk.factors) if isinstance(risk, FactoredCovariance) else []
        if isinstance(risk, FactoredCovariance) and to in factors and to != "beta":
            return risk.exposures[:, factors.index(to)].copy()
        if history is None or to not in signals:
            raise ConfigError(
                f'The {self._name} is to {to!r}, which is not "beta", a factor of the risk model or a signal '
                f"of the market. {suggestion(to, ['beta', *factors, *signals])}"
            )
        values, by_asset = history.latest_signal(to)
        if not by_asset:
            raise DataError(f"The {self._name} needs a signal with a column for each asset.")
        values = values[problem.assets].astype(float)
        if not (known := np.isfinite(values)).any():
            return None
        return np.where(known, values, values[known].mean())

"""One strategy's optimiser: from a date's estimates and holdings to its weights."""

from math import ceil
from typing import Literal, NamedTuple

import numpy as np

from blresearch.allocation import clash, singular
from blresearch.allocation.constraints import Constraints
from blresearch.allocation.mandate import Book, Mandate, resolve
from blresearch.allocation.solvers.frontier import BOLDEST, Frontier
from blresearch.allocation.solvers.program import OutOfReach, Programs
from blresearch.allocation.solvers.region import SLACK, Region
from blresearch.arrays import Array, Mask, Positions
from blresearch.assets import Assets
from blresearch.errors import ConfigError, InfeasibleError
from blresearch.risk.covariance import DenseCovariance

DEFAULT_RISK_AVERSION = 2.5
EXCEEDED = "max_turnover exceeded"
"""In `Solution.binding`, says that the other limits needed more trading than `max_turnover` allows."""
_NO_BOOK = Book()


class Objective(NamedTuple):
    """What to optimise. "utility" is μ'w − costs − (δ/2) w'Σw."""

    kind: Literal["utility", "max_sharpe", "target_volatility", "min_variance"] = "utility"
    target_volatility: float | None = None
    costs: Array | None = None
    """For each of the market's assets, the cost of trading one unit over the years that it is held."""


class Solution(NamedTuple):
    weights: Array
    binding: str
    """The limits that the weights rest on, such as "long_only, max_weight, group Tech"."""
    frictionless: Array | None
    """The weights without costs in the objective, if there are costs and attribution was asked for."""


class NoPremium(InfeasibleError):
    """No portfolio expects to beat cash, so none has a highest Sharpe ratio."""


class _Memory:
    """What one sequence of like problems passes on to the next, to save work."""

    __slots__ = ("guesses", "programs", "traded")

    def __init__(self) -> None:
        self.programs, self.traded = Programs(), 0
        self.guesses: dict[str, float] = {}


class Optimizer:
    """Solves one mandate and objective date after date. `assets` are all of the market's.

    Where drift or forced sales make the other limits need more than `max_turnover`, it trades the least that
    meets them, and says so in `binding`. With `strict`, that is an error like any other clash.
    """

    def __init__(
        self,
        constraints: Constraints,
        objective: Objective,
        assets: Assets,
        attribution: bool = False,
        strict: bool = False,
    ) -> None:
        self._kind, target, costs = objective
        if target is not None and target > 2:
            raise ConfigError(f"target_volatility is a decimal. For {target:g}%, write {target / 100:g}.")
        if target is not None and target > (constraints.max_volatility or target):
            raise ConfigError("target_volatility is above max_volatility, so it has no effect. Lower it.")
        self._costs = costs if costs is not None and costs.any() else None
        self._names, self._strict, self._whole = assets.names, strict, resolve(constraints, assets, target)
        self.needs_previous = constraints.max_turnover is not None or self._costs is not None
        self.needs_benchmark = constraints.relative
        self.seeks_return = self._kind != "min_variance"
        self.limits_risk = self._whole.volatility < np.inf or constraints.max_tracking_error is not None
        self._memory = _Memory()
        self._frictionless = _Memory() if attribution and self._costs is not None else None
        # The default mandate, with or without caps, skips all that it does not need.
        simple = self._kind in ("utility", "min_variance") and not self._whole.sizes and self._costs is None
        self._plain = simple and self._whole.plain
        self._assets = np.arange(len(assets))
        self._settle(self._whole)

    def solve(
        self,
        risk: DenseCovariance,
        assets: Positions,
        mean: Array,
        risk_aversion: float,
        benchmark: Array | None = None,
        previous: Array | None = None,
        frozen: Mask | None = None,
        ideal: Array | None = None,
    ) -> Solution:
        """The best weights for the eligible `assets`, given as increasing positions.

        `previous` covers all of the market's assets, and those not eligible are sold; None means cash.
        `frozen` assets stay at `previous`, whatever their bounds. `ideal` is the unconstrained optimum, if
        known: when it meets the limits, it is returned as it is.
        """
        if assets is not self._assets:
            self._move_to(assets)
        if self._plain and frozen is None and (found := self._on_simplex(risk, mean, risk_aversion, ideal)):
            return found
        book = self._book(benchmark, previous, frozen)
        mandate, problem = self._mandate, (risk, mean, risk_aversion, ideal)
        try:
            weights, binding = self._best(mandate, book, self._memory, *problem)
        except OutOfReach:
            mandate = self._with_more_turnover(book, risk)
            try:
                weights, binding = self._best(mandate, book, self._memory, *problem)
            except OutOfReach:
                raise self._clash(mandate, book, risk) from None
            binding = [name for name in binding if name != "max_turnover"] + [EXCEEDED]
        frictionless = None
        if self._frictionless is not None:
            frictionless = self._best(mandate, book._replace(costs=None), self._frictionless, *problem)[0]
        return Solution(weights, ", ".join(binding), frictionless)

    def binding(
        self,
        weights: Array,
        risk: DenseCovariance,
        benchmark: Array | None,
        previous: Array | None,
        frozen: Mask | None,
    ) -> list[str]:
        """The limits that some other weights rest on, for the assets of the last `solve`."""
        book = self._book(benchmark, previous, frozen)
        return self._mandate.binding(weights, risk.matrix, self._mandate.region(book), book)

    def _move_to(self, assets: Positions) -> None:
        if assets.tobytes() != self._assets.tobytes():
            for memory in (self._memory, self._frictionless):
                if memory is not None and memory.programs.weights is not None:
                    everywhere = np.zeros(len(self._names))
                    everywhere[self._assets] = memory.programs.weights
                    memory.programs.weights = everywhere[assets]
            self._settle(self._whole.among(assets))
        self._assets = assets

    def _settle(self, mandate: Mandate) -> None:
        self._mandate, self._region = mandate, mandate.region(_NO_BOOK)

    def _on_simplex(
        self, risk: DenseCovariance, mean: Array, risk_aversion: float, ideal: Array | None
    ) -> Solution | None:
        programs, region, caps = self._memory.programs, self._region, self._mandate.caps
        if self._kind == "min_variance":
            mean = np.zeros(len(mean))
        elif ideal is not None:
            if ideal[ideal.argmin()] >= 0 and region.holds(ideal):
                programs.weights = ideal
                return Solution(ideal, "", None)
            if programs.weights is None:
                programs.weights = _first_guess(ideal, region)
        if singular.is_singular(risk):
            return None
        try:
            weights = programs.on_simplex(risk.matrix, mean / risk_aversion, region, caps)
        except OutOfReach:
            return None
        binding = "" if weights[weights.argmin()] else "long_only"
        if caps is not None and np.count_nonzero(weights >= caps):
            binding = "long_only, max_weight" if binding else "max_weight"
        return Solution(weights, binding, None)

    def _book(self, benchmark: Array | None, previous: Array | None, frozen: Mask | None) -> Book:
        assets, benchmark = self._assets, benchmark if self.needs_benchmark else None
        if not self.needs_previous and frozen is None:
            return Book(benchmark)
        held, sold = np.zeros(len(assets)) if previous is None else previous[assets] + 0.0, 0.0
        if previous is not None and len(assets) < len(previous):
            sold = float(np.abs(np.delete(previous, assets)).sum())
        return Book(benchmark, held, sold, frozen, None if self._costs is None else self._costs[assets])

    def _best(
        self,
        mandate: Mandate,
        book: Book,
        memory: _Memory,
        risk: DenseCovariance,
        mean: Array,
        risk_aversion: float,
        ideal: Array | None,
    ) -> tuple[Array, list[str]]:
        region, kind, programs = mandate.region(book), self._kind, memory.programs
        if ideal is not None and kind in ("utility", "max_sharpe") and book.costs is None:
            sizes = mandate.sizes.items()
            if region.holds(ideal) and all(
                mandate.measure(name, ideal, risk.matrix, book) <= size + SLACK for name, size in sizes
            ):
                programs.weights = ideal
                return ideal, []
        anchored = book.trading and (book.costs is not None or "max_turnover" in mandate.sizes)
        if anchored:
            programs.weights, programs.breadth = book.held, memory.traded
        elif programs.weights is None:
            programs.weights = (
                book.benchmark if ideal is None or self.limits_risk else _first_guess(ideal, region)
            )
        hessian = singular.definite(risk)
        frontier = _frontier(mandate, book, region, memory, risk, hessian, mean)
        tolerance = {"min_variance": 0.0, "target_volatility": BOLDEST}.get(kind, 1 / risk_aversion)
        if kind == "max_sharpe":
            tolerance = frontier.sharpest(tolerance)
        if mandate.volatility < np.inf:
            frontier.within(mandate.volatility, tolerance)
        elif kind != "max_sharpe":
            frontier.at(tolerance)
        weights = frontier.weights
        if kind == "max_sharpe":
            _check_sharpe(frontier)
        if hessian is not risk.matrix:
            singular.check_determined(weights, risk, region, [self._names[each] for each in self._assets])
        if anchored:
            memory.traded = int(np.count_nonzero(weights != book.held))
        return weights, mandate.binding(weights, risk.matrix, region, book)

    def _with_more_turnover(self, book: Book, risk: DenseCovariance) -> Mandate:
        """The mandate with the least turnover that makes it feasible."""
        mandate = self._mandate
        if self._strict or "max_turnover" not in mandate.sizes or not book.trading:
            raise self._clash(mandate, book, risk) from None
        least = clash.least_distance(mandate, book, risk.matrix, "max_turnover")
        if least is None:
            raise self._clash(mandate.without("max_turnover"), book, risk) from None
        # Rounding up leaves room to solve in, and hides the interior-point method's last digits.
        limit = ceil(least * 1e7 + 0.3) / 1e7
        return Mandate(mandate.bounds, mandate.totals, mandate.sizes | {"max_turnover": limit})

    def _clash(self, mandate: Mandate, book: Book, risk: DenseCovariance) -> InfeasibleError:
        book, hessian = book._replace(costs=None), singular.definite(risk)

        def attempt(some: Mandate) -> OutOfReach | None:
            nothing = np.zeros(len(hessian))
            frontier = _frontier(some, book, some.region(book), _Memory(), risk, hessian, nothing)
            try:
                frontier.within(some.volatility, 0.0)
            except OutOfReach as failure:
                return failure
            return None

        names = [self._names[each] for each in self._assets]
        return InfeasibleError(clash.explain(mandate, book, risk.matrix, names, attempt))


def _frontier(
    mandate: Mandate,
    book: Book,
    region: Region,
    memory: _Memory,
    risk: DenseCovariance,
    hessian: Array,
    mean: Array,
) -> Frontier:
    programs, plain = memory.programs, mandate.plain and not region.distances and book.frozen is None

    def once(linear: Array, toll: float) -> Array:
        if plain:
            return programs.on_simplex(hessian, linear, region, mandate.caps)
        return programs.solve(hessian, linear, region, toll)

    def twice(linear: Array, toll: float) -> Array:
        return once(singular.unbiased(linear, once(linear, toll), hessian, risk), toll)

    solve = once if hessian is risk.matrix else twice
    return Frontier(solve, risk.matrix, mean, region, mandate.tracking(book), memory.guesses)


def _first_guess(ideal: Array, region: Region) -> Array | None:
    """Mild views leave most of the unconstrained portfolio in place. Strong ones leave a few assets."""
    guess = region.clip(ideal)
    return guess if np.abs(ideal - guess).sum() < 0.5 else None


def _check_sharpe(frontier: Frontier) -> None:
    if frontier.net_return <= 0 and np.count_nonzero(frontier.weights):
        raise NoPremium(
            "No portfolio within the constraints expects to beat cash, so none has a highest Sharpe ratio. "
            "Use the utility objective, or allow cash with min_cash=0."
        )
    if np.abs(frontier.weights).max() > singular.ABSURD:
        raise NoPremium(
            "The Sharpe ratio has no maximum: it keeps rising with leverage, as it does when the portfolio "
            "of least variance expects to lose to cash. Set max_leverage, or bound the weights."
        )

"""All the limits of one date: how they give way, and which of them clash when no portfolio meets them."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from blresearch.allocation.limits.base import Limit, OtherLimits, SetBuilder, percent
from blresearch.allocation.limits.discrete import DiscreteLimit
from blresearch.allocation.limits.weights import Bounds
from blresearch.allocation.objectives import best_weights
from blresearch.allocation.problem import Problem
from blresearch.allocation.solvers.feasible_set import FeasibleSet, L1Norm, OutOfReach
from blresearch.allocation.solvers.frontier import CvarFrontier, Frontier
from blresearch.allocation.solvers.hessian import Hessian
from blresearch.allocation.solvers.pieces import Pieces
from blresearch.allocation.solvers.program import ProgramSolver
from blresearch.core.arrays import Array
from blresearch.core.errors import InfeasibleError, listing
from blresearch.risk.covariance import Covariance


class Mandate:
    """Named limits on `size` assets.

    `halted` and `fixed` hold weights that do not move, and NaN for the rest. A halted weight stays whatever
    its bounds, and a fixed one is kept within them.
    """

    def __init__(
        self, limits: Sequence[Limit], size: int, halted: Array | None = None, fixed: Array | None = None
    ) -> None:
        self.limits, self.size, self.halted, self.fixed = limits, size, halted, fixed
        self.movable = None if halted is None else np.isnan(halted)

    def having(self, limits: Iterable[Limit]) -> "Mandate":
        return Mandate(list(limits), self.size, self.halted, self.fixed)

    def without(self, *dropped: Limit) -> "Mandate":
        names = {limit.name for limit in dropped}
        return self.having(limit for limit in self.limits if limit.name not in names)

    def released(self) -> "Mandate":
        """The mandate with its fixed weights set free."""
        return Mandate(self.limits, self.size, self.halted)

    @cached_property
    def feasible(self) -> FeasibleSet:
        builder = SetBuilder(self.size)
        for limit in self.limits:
            limit.restrict(builder)
        if self.fixed is not None:
            free = np.isnan(self.fixed) | (builder.lower > builder.upper)
            low = high = self.fixed
            if builder.discrete is not None:  # It may also be left out, or left as it is.
                low = np.minimum(np.minimum(low, 0), builder.discrete.held)
                high = np.maximum(np.maximum(high, 0), builder.discrete.held)
            builder.lower, builder.upper = [
                np.where(free, end, np.minimum(np.maximum(wanted, builder.lower), builder.upper))
                for end, wanted in ((builder.lower, low), (builder.upper, high))
            ]
        if self.halted is not None:
            free = np.isnan(self.halted)
            builder.lower, builder.upper = (
                np.where(free, end, self.halted) for end in (builder.lower, builder.upper)
            )
        return builder.build()

    def binding(self, weights: Array, exceeded: Sequence[str] = ()) -> str:
        """For display, the limits that the weights rest on, and then those that gave way."""
        names, movable = [], self.movable
        for limit in self.limits:
            if limit.name not in exceeded and (name := limit.binding(weights, movable)):
                names.append(name)
        for name in exceeded:
            names.append(f"{name} exceeded")
        return ", ".join(names)

    def eased(self, failure: OutOfReach) -> "Mandate | None":
        """The mandate with what plainly must give way widened; None if there is nothing."""
        firm = self.released().having(limit for limit in self.limits if not limit.is_soft).feasible
        return self._changed([limit.eased(firm, failure) for limit in self.limits])

    def settled(self, problem: Problem) -> "Mandate | None":
        """If limits on trading may give way, the mandate with bounds in place of its discrete limits.

        The bounds keep to the choice of assets that needs the least trading. None if there is none.
        """
        if self.feasible.discrete is None or not any(limit.is_soft for limit in self.limits):
            return None
        firm = self.having(limit for limit in self.limits if not limit.is_soft).feasible
        try:
            weights = _nearest(
                firm._replace(trading=L1Norm(problem.held, costs=np.ones(self.size))), problem.risk
            )
        except OutOfReach:
            return None
        lower, upper, *_ = (pieces := Pieces(firm)).chosen(pieces.of(weights))
        return self.having(
            Bounds(each.name, lower, upper, each.size) if isinstance(each, DiscreteLimit) else each
            for each in self.limits
        )

    def widened(self, risk: Covariance) -> "Mandate | None":
        """The mandate with each limit that gives way as little wider as meets those before it."""
        met, limits = [limit for limit in self.limits if not limit.is_soft], []
        for limit in self.limits:
            wider = limit.widened(OtherLimits(self.having(met).feasible, risk)) if limit.is_soft else limit
            if wider is None:
                return None
            limits.append(wider)
            met += [wider] * limit.is_soft
        return self._changed(limits)

    def _changed(self, limits: list[Limit]) -> "Mandate | None":
        same = all(new is old for new, old in zip(limits, self.limits, strict=True))
        return None if same else self.having(limits)


def explain_clash(mandate: Mandate, risk: Covariance, names: Sequence[str]) -> InfeasibleError:
    """An error that names a set of limits that clash, and would not with any one left out."""
    hessian = Hessian(risk)
    firm = mandate.having(limit for limit in mandate.limits if limit.is_linear)
    failure = attempt(firm, hessian) or attempt(mandate, hessian) or OutOfReach()
    if failure.risk is None:
        mandate = firm
    clash = _irreducible(mandate, mandate.limits[::-1], hessian)
    limits = [limit.describe() for limit in clash.limits]
    shown = ", ".join(limits[:10]) + (f" and {len(limits) - 10} more" if len(limits) > 10 else "")
    halts = ""
    if mandate.halted is not None and not attempt(Mandate(clash.limits, clash.size), hessian):
        halted = [name for name, weight in zip(names, mandate.halted, strict=True) if not np.isnan(weight)]
        halts = f" A halt fixes {np.nansum(mandate.halted):.2%} of wealth in {listing(halted)}."
    if failure.risk is None:
        remedy = _remedy(clash, risk, names)
    else:
        failed = next(limit for limit in mandate.limits if limit.name == failure.risk.name)
        remedy = failed.advice(failure.least, mandate.limits)
    if clash.feasible.discrete is not None and failure.risk is not None:
        halts += " That is by a search among choices of assets, which does not try them all."
    return InfeasibleError(f"No portfolio meets these constraints together: {shown}.{halts} {remedy}")


def attempt(mandate: Mandate, hessian: Hessian) -> OutOfReach | None:
    """Look for any portfolio under a mandate, and return the failure if there is none."""
    feasible, solver, nothing = mandate.feasible, ProgramSolver(), np.zeros(mandate.size)
    try:
        if feasible.discrete is not None:
            _nearest(feasible, hessian.risk)
        Frontier(solver, hessian, nothing, feasible).within(0.0)
        if feasible.tail is not None:
            CvarFrontier(solver, hessian, nothing, feasible).within(0.0)
    except OutOfReach as failure:
        return failure
    return None


def _nearest(feasible: FeasibleSet, risk: Covariance) -> Array:
    """The weights of least cost and risk. It raises `OutOfReach` if it finds none."""
    problem = Problem(risk, np.arange(len(risk)), np.zeros(len(risk)))
    return best_weights("utility", problem, feasible, ProgramSolver(), ["an asset"] * len(risk))


def _irreducible(mandate: Mandate, suspects: Sequence[Limit], hessian: Hessian) -> Mandate:
    """Drop all the suspects that the clash can do without, trying many at a time."""
    fewer = mandate.without(*suspects)
    if attempt(fewer, hessian):
        return fewer
    if len(suspects) <= 1:
        return mandate
    half = len(suspects) // 2
    return _irreducible(_irreducible(mandate, suspects[:half], hessian), suspects[half:], hessian)


def _remedy(clash: Mandate, risk: Covariance, names: Sequence[str]) -> str:
    feasible = clash.feasible
    for asset in np.flatnonzero(feasible.lower > feasible.upper)[:1]:
        return (
            f"{names[asset]!r} must be at least {percent(feasible.lower[asset])} and at most "
            f"{percent(feasible.upper[asset])}. Widen its bounds."
        )
    for limit in sorted(clash.limits, key=lambda limit: limit.remedy_order):
        if remedy := limit.remedy(OtherLimits(clash.without(limit).feasible, risk)):
            return remedy
    return "Loosen one of them."

"""One strategy's optimiser: from a date's estimates and holdings to its weights."""

from copy import copy

import numpy as np

from blresearch.allocation import clash
from blresearch.allocation.constraints import Constraints
from blresearch.allocation.frictionless import Frictionless
from blresearch.allocation.limits import TERMS
from blresearch.allocation.limits.base import Limit
from blresearch.allocation.limits.risk import VolatilityTarget
from blresearch.allocation.limits.sums import IdleCash
from blresearch.allocation.mandate import Mandate
from blresearch.allocation.objectives import best_weights
from blresearch.allocation.plain import PlainMandate
from blresearch.allocation.problem import Note, Objective, Position, Problem, Solution
from blresearch.allocation.sensitivity import Sensitivity, sensitivity
from blresearch.allocation.solvers.hessian import Hessian
from blresearch.allocation.solvers.program import Programs
from blresearch.allocation.solvers.region import OutOfReach, Region
from blresearch.core.arrays import Array
from blresearch.core.assets import Assets
from blresearch.core.errors import ConfigError
from blresearch.core.units import check_decimal

_SAME_BUDGET = 1e-12  # A benchmark's weights sum to 1 only to rounding.
_NEUTRAL = Note(
    "prior_left_out",
    "The mandate is dollar-neutral, so the prior's market premium was left out, and the book holds only the "
    "views' bets against the prior. Use prior=Cash() to measure it against cash.",
)


class Optimizer:
    """Solves one mandate and objective date after date. `assets` are all of the market's.

    Where drift or forced sales make the other limits need more trading than the limits on trading allow,
    those give way by the least that they must. With `strict`, that is an error like any other clash.
    """

    def __init__(
        self,
        constraints: Constraints,
        objective: Objective,
        assets: Assets,
        attribution: bool = False,
        strict: bool = False,
    ) -> None:
        _check(constraints, objective)
        self._constraints, self._kind, self._names, self._strict = (
            constraints,
            objective.kind,
            assets.names,
            strict,
        )
        self._terms = terms = [term for kind in TERMS for term in kind.stated(constraints, assets)]
        if objective.target_volatility is not None:
            terms.append(VolatilityTarget(objective.target_volatility, assets))
        self.limits_trading = any(term.needs_holdings for term in terms)
        self.needs_previous = objective.trading_costs or self.limits_trading
        self.needs_benchmark = any(term.needs_benchmark for term in terms)
        self.uses_benchmark = self.needs_benchmark or any(term.uses_benchmark for term in terms)
        self.needs_scenarios = self._kind == "min_cvar" or any(term.needs_scenarios for term in terms)
        self.depends_on_risk = any(term.depends_on_risk for term in terms)
        self.limits_total_risk = bool(
            objective.target_volatility or constraints.max_volatility or constraints.max_cvar
        )
        self.seeks_return = self._kind not in ("min_variance", "min_cvar")
        self.uses_views = self._kind != "min_variance"
        self._dated, self._neutral_noted = any(term.dated for term in terms), False
        self._programs = Programs()
        self._frictionless = Frictionless(self._kind, self._names) if attribution else None
        self._may_be_plain = self._kind in ("utility", "min_variance") and not self._dated
        self._plain: PlainMandate | None = None
        self._plain_frictionless: PlainMandate | None = None
        self._assets, self._budget = np.arange(0), 1.0

    def solve(self, problem: Problem) -> Solution:
        """The best weights for the problem's eligible assets."""
        if problem.assets is not self._assets or abs(problem.budget - self._budget) > _SAME_BUDGET:
            self._move_to(problem)
        if (plain := self._plain) is not None and problem.frozen is None and problem.relaxed is None:
            found = plain.solve(problem) if problem.costs is None else self._plain_with_costs(plain, problem)
            if found is not None:
                return found
        problem, position, stated = self._pose(problem)
        if problem.relaxed is not None:
            stated = stated.having(limit for limit in stated.limits if limit.name != problem.relaxed)
        mandate, region, weights = self._meet(problem, position, stated, self._programs)
        widened = [new for new, old in zip(mandate.limits, stated.limits, strict=True) if new is not old]
        notes = {limit.name: note for limit in widened if (note := limit.note())}
        frictionless = None
        if self._frictionless is not None and region.charged:
            frictionless = self._frictionless.of(problem, mandate.region, weights, None)
        binding = mandate.binding(weights, list(notes))
        return Solution(weights, binding, frictionless, list(notes), [*position.notes, *notes.values()])

    def binding(self, problem: Problem, solution: Solution) -> str:
        """For display, the limits that some other solution of the problem rests on."""
        return self._pose(problem)[2].binding(solution.weights, solution.exceeded)

    def region(self, problem: Problem) -> Region:
        """The weights that the problem's limits allow."""
        return self._pose(problem)[2].region

    def net_return(self, problem: Problem, weights: Array) -> float:
        """The expected return of some weights as the objective counts it, after its costs."""
        problem, position, mandate = self._pose(problem)
        return float(problem.mean @ weights) - self._charged(mandate, position).cost(weights)

    def sensitivity(self, problem: Problem) -> Sensitivity:
        """The problem's optimal weights, with the multipliers of the limits that bind there."""
        problem, position, stated = self._pose(problem)
        mandate, region, weights = self._meet(problem, position, stated, Programs())
        return sensitivity(self._kind, problem, mandate, region, weights)

    def _plain_with_costs(self, plain: PlainMandate, problem: Problem) -> Solution | None:
        """A plain mandate has no shorts and no borrowing, so only trading costs it anything."""
        costs = problem.costs
        assert costs is not None
        if costs.impact is not None:
            return None
        if not self.seeks_return or costs.trading is None or not np.count_nonzero(costs.trading):
            return plain.solve(problem)
        found = plain.with_costs(problem, costs.trading)
        if found is None or self._frictionless is None:
            return found
        # Fixed weights narrow the region, so those dates are posed in full.
        region = self._undated.region if problem.fixed is None else self._pose(problem)[2].region
        free = self._frictionless.of(problem, region, found.weights, self._plain_frictionless)
        return Solution(found.weights, found.binding, free)

    def _move_to(self, problem: Problem) -> None:
        """Take up another universe or budget, and work out the limits that depend on nothing else."""
        assets, same_budget = problem.assets, abs(problem.budget - self._budget) <= _SAME_BUDGET
        if assets.tobytes() != self._assets.tobytes() or not same_budget:
            self._programs.move(self._assets, assets, len(self._names))
            self._budget = next(
                (end for end in (0.0, 1.0) if abs(problem.budget - end) <= _SAME_BUDGET), problem.budget
            )
            position = Position(problem._replace(budget=self._budget, previous=None))
            self._kept = [None if term.dated else list(term.limits(position)) for term in self._terms]
            self._undated = Mandate(
                _named_apart([each for kept in self._kept for each in kept or ()]), len(assets)
            )
            self._neutral = self._constraints.is_dollar_neutral(self._budget)
            plain = self._may_be_plain and self._undated.region.is_simplex
            self._plain, self._plain_frictionless = (
                PlainMandate(self._undated, each, self.seeks_return) if plain and each is not None else None
                for each in (self._programs, self._frictionless.programs if self._frictionless else None)
            )
        self._assets = assets

    def _pose(self, problem: Problem) -> tuple[Problem, Position, Mandate]:
        """The problem as it is solved, and its limits."""
        self._move_to(problem)
        left_out = (
            problem.prior if self._neutral and problem.prior is not None and problem.prior.any() else None
        )
        if left_out is not None:
            problem = problem._replace(mean=problem.mean - left_out, ideal=None, fixed=None, prior=None)
        if problem.scenarios is not None and self._constraints.cvar_level is not None:
            problem = problem._replace(
                scenarios=problem.scenarios._replace(level=self._constraints.cvar_level)
            )
        position = Position(problem)
        if left_out is not None and not self._neutral_noted:
            self._neutral_noted = True
            position.notes.append(_NEUTRAL)
        floor = problem.least_invested
        if not self._dated and problem.frozen is None and problem.fixed is None and floor is None:
            return problem, position, self._undated
        limits: list[Limit] = []
        for term, kept in zip(self._terms, self._kept, strict=True):
            limits += term.limits(position) if kept is None else kept
        if floor is not None:
            limits.append(IdleCash("idle_cash", np.ones(len(position.held)), floor, np.inf))
        halted = None if problem.frozen is None else np.where(problem.frozen, position.held, np.nan)
        return problem, position, Mandate(_named_apart(limits), len(position.held), halted, problem.fixed)

    def _meet(
        self, problem: Problem, position: Position, mandate: Mandate, programs: Programs
    ) -> tuple[Mandate, Region, Array]:
        """The mandate as it can be met, its region with the costs, and the best weights there."""
        stated, may_widen = mandate, not self._strict
        while True:
            try:
                region = self._charged(mandate, position)
                weights = best_weights(self._kind, problem, position, region, programs, self._names)
                return mandate, region, weights
            except OutOfReach as failure:
                looser = None if self._strict else mandate.eased(failure)
            if looser is None and mandate.fixed is not None:
                looser = mandate.released()
            if looser is None and may_widen:
                looser, may_widen = mandate.widened(problem.risk), False
                mandate = mandate.having(limit for limit in mandate.limits if not limit.gives_way)
            if looser is None:
                raise self._clash(problem, mandate, stated.released()) from None
            mandate = looser

    def _clash(self, problem: Problem, firm: Mandate, stated: Mandate) -> Exception:
        """Limits that would have given way are not blamed, unless the others can be met without them."""
        names = [self._names[asset] for asset in problem.assets]
        blamed = firm if self._strict or clash.attempt(firm, Hessian(problem.risk)) else stated
        return clash.explain(blamed, problem.risk, names)

    def _charged(self, mandate: Mandate, position: Position) -> Region:
        costs = position.problem.costs
        if costs is None or not self.seeks_return:
            return mandate.region
        return costs.charged_on(mandate.region, position.held)


def _check(constraints: Constraints, objective: Objective) -> None:
    """Refuse settings that the objective leaves without effect."""
    target = objective.target_volatility
    check_decimal("target_volatility", target, 2.000001)
    if target is not None and target > (constraints.max_volatility or target):
        raise ConfigError("target_volatility is above max_volatility, so it has no effect. Lower it.")
    if constraints.calibrate and not (target or constraints.max_volatility or constraints.max_tracking_error):
        raise ConfigError(
            "calibrate scales max_tracking_error, max_volatility or target_volatility. Give one of them."
        )
    if objective.kind == "min_cvar" and constraints.max_cvar is not None:
        raise ConfigError('max_cvar has no effect with objective="min_cvar". Leave one of them out.')
    if objective.kind != "min_cvar" and constraints.max_cvar is None:
        for name in ("cvar_level", "cvar_horizon"):
            if getattr(constraints, name) is not None:
                raise ConfigError(f'{name} has an effect only with max_cvar or objective="min_cvar".')


def _named_apart(limits: list[Limit]) -> list[Limit]:
    """A sector may have both absolute and relative limits, and each needs a name of its own."""
    copies: dict[str, int] = {}
    for number, limit in enumerate(limits):
        count = copies[limit.name] = copies.get(limit.name, 0) + 1
        if count > 1:
            limits[number] = copy(limit)
            limits[number].name = f"{limit.name} #{count}"
    return limits

"""An optimising strategy at work."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy

from blresearch.allocation import Optimizer, Problem
from blresearch.allocation.calibration import Calibration
from blresearch.allocation.objectives import NoPremium
from blresearch.allocation.problem import Solution
from blresearch.context import DecisionContext
from blresearch.core.arrays import Array
from blresearch.core.errors import DataError, Error, EstimationError, InfeasibleError
from blresearch.strategies.base import Allocator, Decision, Inputs
from blresearch.strategies.beliefs import BeliefModel
from blresearch.strategies.problems import ProblemMaker


class Solver(Allocator):
    """On each date: beliefs from `model`, a problem from those and the holdings, and its solution."""

    def __init__(
        self,
        model: BeliefModel,
        maker: ProblemMaker,
        optimizer: Optimizer,
        calibration: Calibration | None,
        holds_on_failure: bool,
    ) -> None:
        self.model, self.maker, self.optimizer = model, maker, optimizer
        self._calibration, self.holds_on_failure = calibration, holds_on_failure
        self._uses_views, self.needs_holdings = optimizer.uses_views, optimizer.needs_previous
        self.stateful = model.learns or calibration is not None

    def observe(self, context: DecisionContext, ready: bool) -> None:
        context.shared(self.model.learn, context)
        if ready:
            with suppress(DataError, EstimationError):  # A date on which it could not decide teaches nothing.
                context.shared(self.model, context)

    def prepare(self, context: DecisionContext) -> None:
        if self.model.learns:
            context.shared(self.model.learn, context)
        if len(context.assets):
            context.shared(self.model, context)
            if self._calibration is not None:
                self.risk_ratios = self._calibration.ratios(context.history)

    def decide(self, inputs: Inputs, solve: Callable[[Problem], Solution] | None = None) -> Decision:
        """`solve` answers the date's problem. By default the optimiser does."""
        context, solve = inputs.context, solve or self.optimizer.solve
        today = self.model(context, inputs.views) if inputs.views else context.shared(self.model, context)
        assets, beliefs = today.context.assets, today.beliefs if self._uses_views else None
        if today.beliefs.unmet is not None:
            return self._hold(today.beliefs.unmet, context, Decision(assets, None, beliefs=beliefs))
        problem = self.maker.problem(today, inputs)
        try:
            solution = solve(problem)
            if (floored := self.maker.without_idle_cash(problem, solution)) is not None:
                problem = floored
                solution = solve(problem)._replace(frictionless=solution.frictionless)
        except InfeasibleError as error:
            # A clash that only a halt causes will pass, so it holds whatever `on_failure` says.
            passing = not self.holds_on_failure and self._is_due_to_halts(problem)
            return self._hold(error, context, Decision(assets, None, beliefs=beliefs), passing)
        weights, binding, frictionless, _, notes = solution
        for kind, detail in notes:
            context.note(kind, None, detail)
        if len(weights) > len(assets):  # The others are halted holdings, which stay as they are.
            inside = problem.assets.searchsorted(assets)
            weights, frictionless = weights[inside], frictionless and frictionless.take(inside)
        return Decision(assets, weights, binding, frictionless, beliefs, problem, solution.weights)

    def record(self, decision: Decision) -> None:
        if self._calibration is not None and decision.problem is not None and decision.solution is not None:
            self._calibration.record(decision.problem, decision.solution)

    def frozen(self) -> "Solver":
        twin = copy(self)
        twin.model = self.model.frozen()
        return twin

    def aim(self, decision: Decision) -> Array | None:
        return self.aim_with(self.optimizer.solve, decision)

    def aim_with(self, solve: Callable[[Problem], Solution], decision: Decision) -> Array | None:
        """`aim`, if `solve` answers the date's problem."""
        if decision.problem is None or not self.optimizer.limits_trading:
            return decision.weights
        try:
            weights = solve(decision.problem._replace(limits_trading=False)).weights
        except (EstimationError, NoPremium):  # Only the limits on trading kept the weights finite.
            return None
        return weights[decision.problem.assets.searchsorted(decision.assets)]

    def _is_due_to_halts(self, problem: Problem) -> bool:
        """Whether a problem that has no solution would have one if every asset could trade."""
        if problem.frozen is None:
            return False
        try:
            self.optimizer.solve(problem._replace(frozen=None))
        except InfeasibleError:
            return False
        return True

    def _hold(self, error: Error, context: DecisionContext, kept: Decision, always: bool = False) -> Decision:
        """The decision that keeps the holdings, or else the error, as `on_failure` says."""
        if not self.holds_on_failure and not always:
            raise error.advising(' Or set on_failure="hold" to keep the holdings.') from None
        context.note("infeasible", None, f"The holdings were kept. {error}")
        return kept

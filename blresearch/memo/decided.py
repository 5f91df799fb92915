"""A strategy walked to the last bar of a plan, and what it decided there."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from blresearch.allocation import Optimizer
from blresearch.arrays import Array
from blresearch.backtest.execute import forecast_all
from blresearch.backtest.plan import Job, Plan, blaming
from blresearch.backtest.step import Step
from blresearch.backtest.stores import Store
from blresearch.backtest.walk import Walk
from blresearch.backtest.workers import Workers
from blresearch.strategies.run_context import Peer, RunContext
from blresearch.strategies.solver import Solver
from blresearch.views.forecasts.views import Views


@dataclass(eq=False)
class Decided:
    """One decision, with what is needed to explain it. Arrays cover all of the market's assets."""

    plan: Plan
    job: Job
    run: RunContext
    step: Step
    needs_holdings: bool

    @cached_property
    def benchmark(self) -> Array | None:
        """What the strategy is measured against, if anything."""
        date, rules = self.step.context, self.job.strategy.benchmarks()
        if not rules or not (len(date.assets) or len(self.step.decision.assets)):
            return None
        with blaming(self.job.name, date.history.date):
            return date.shared(self.run.benchmark(rules[0]), date).over(np.arange(len(self.step.targets)))

    @cached_property
    def optimizer(self) -> Optimizer | None:
        """A fresh optimiser for the decision's problem, if it had one."""
        if self.step.decision.problem is None:
            return None
        solver = self.job.strategy.optimizing().start(self.run, self.job.models)
        assert isinstance(solver, Solver)
        return solver.optimizer

    @property
    def is_resampled(self) -> bool:
        """Whether its weights are something other than the optimum of its one problem."""
        return self.job.strategy.optimizing() is not self.job.strategy

    @property
    def sources(self) -> list[str]:
        """The name of each source of views."""
        return [self.run.names[model] for model in self.job.models.get("views", ())]

    def optimum(self) -> Array:
        """The solution of the decision's problem, before any band or resampling."""
        problem, weights = self.step.decision.problem, np.zeros(len(self.step.targets))
        if problem is None or self.optimizer is None:
            return self.step.targets
        weights[problem.assets] = self.optimizer.solve(problem).weights
        return weights

    def forecasts(self, role: str) -> list[Views | None]:
        """What each of the models in a role said on this date."""
        row = self.step.context.history.row
        return [self.run.forecasts[model].get(row) for model in self.job.models.get(role, ())]

    def shifts(self) -> dict[tuple[int, str | None], Array]:
        """What each stated view, by source and title, and each other source adds to the expected returns."""
        beliefs = self.step.decision.beliefs
        found: dict[tuple[int, str | None], Array] = {}
        if beliefs is None or beliefs.tilts is None:
            return {}
        stated = {each.source for each in beliefs.views}
        tilts: list[tuple[tuple[int, str | None], Array]] = [
            *(((each.source, each.statement.title), each.tilt) for each in beliefs.views),
            *(((at, None), tilt) for at, tilt in enumerate(beliefs.tilts) if at not in stated and tilt.any()),
        ]
        for key, tilt in tilts:
            shift = found.setdefault(key, np.zeros(len(self.step.targets)))
            shift[self.step.decision.assets] += beliefs.risk_aversion * (beliefs.risk @ tilt)
        return found


def decide(plan: Plan, name: str, held: Array | None) -> Decided:
    """Walk a strategy, and any that it follows, to the last bar. It decides from `held`, or else its own."""
    job, store = plan.jobs[name], Store()
    wanted = {model for each in (name, *job.follows) for model in plan.jobs[each].all_models}
    with blaming(name):
        for error in forecast_all(plan, Workers(plan.panel), store, None, wanted).values():
            raise error
    forecasts = {model: store.forecasts.get(model, {}) for model in wanted}
    peers: dict[str, Peer] = {}
    for jobs in plan.tasks(job.follows, 1):
        peers |= Walk(plan.panel, plan.setup, jobs, forecasts, {}).through_the_past().peers_today()
    walk = Walk(plan.panel, plan.setup, [job], forecasts, {each: peers[each] for each in job.follows})
    today = walk.through_the_past().today(held)
    return Decided(plan, job, walk.run, today, walk.needs_holdings)

"""Today's decision and the one before it, from one walk, and what today's would be with an input left out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from blresearch.allocation import Optimizer
from blresearch.backtest.execute import forecast_all
from blresearch.backtest.ledger import Ledger
from blresearch.backtest.plan import Job, Plan, blaming
from blresearch.backtest.step import Step
from blresearch.backtest.stores import Store
from blresearch.backtest.walk import Walk
from blresearch.backtest.workers import Workers
from blresearch.core.arrays import Array
from blresearch.core.errors import InfeasibleError
from blresearch.market import Panel
from blresearch.strategies import Holdings
from blresearch.strategies.base import Forecasts, Peer, RunContext
from blresearch.strategies.solver import OptimizingAllocator
from blresearch.views.forecasts.views import Statement, Views, labels_and_errors
from blresearch.views.priors.base import Portfolio


@dataclass(frozen=True, eq=False)
class Decisions:
    """One strategy's decision on the last bar of `panel`, and an earlier one if it was asked for.

    Weights cover all of the market's assets.
    """

    panel: Panel
    job: Job
    run: RunContext
    today: Step
    earlier: Step | None

    @property
    def holdings(self) -> Holdings:
        """What today's decision starts from."""
        assert self.today.inputs.holdings is not None
        return self.today.inputs.holdings

    @property
    def optimizer(self) -> Optimizer | None:
        """The strategy's optimiser, if it has one."""
        state = self.today.state.unwrapped
        return state.optimizer if isinstance(state, OptimizingAllocator) else None

    @property
    def sources(self) -> list[str]:
        """The name of each source of views."""
        return [self.run.names[model] for model in self.job.models.get("views", ())]

    def views(self, step: Step) -> list[Views | None]:
        """What each source said on the date of a step."""
        row = step.inputs.context.history.row
        return [self.run.forecasts[model].get(row) for model in self.job.models.get("views", ())]

    def benchmark(self, step: Step) -> Array | None:
        """The weights of `benchmark_portfolio`."""
        portfolio = self.benchmark_portfolio(step)
        return None if portfolio is None else portfolio.over(np.arange(len(step.targets)))

    def benchmark_portfolio(self, step: Step) -> Portfolio | None:
        """What the strategy is measured against on the date of a step, if anything."""
        date, rules = step.inputs.context, self.job.strategy.benchmarks()
        if not rules or not (len(date.assets) or len(step.decision.assets)):
            return None
        with blaming(self.job.name, date.history.date):
            return date.shared(self.run.benchmark(rules[0]), date)

    def without_view(self, source: int, statement: Statement | None) -> Array:
        """Today's targets without one stated view or, if that is None, without its whole source."""
        views, others = self.views(self.today)[source], None
        if statement is not None:
            others = with_statements(views, [each for each in statements_of(views) if each is not statement])
        return Step.take(self.today.inputs._replace(views={source: others}), self.today.state).targets

    def without_limit(self, name: str) -> Array:
        """Today's optimum without one limit, before any band or resampling."""
        step = Step.take(self.today.inputs._replace(relaxed=name), self.today.state.unwrapped)
        if step.decision.weights is None:
            raise InfeasibleError(f"There is no best portfolio without {name}.")
        return step.targets


def statements_of(views: Views | None) -> Sequence[Statement]:
    """The stated views among one source's views on a date."""
    return () if views is None else views.statements


def with_statements(views: Views | None, statements: Sequence[Statement]) -> Views | None:
    """A source's views with other statements in place of its own; None if there are none."""
    if views is None or not statements:
        return None
    labels, variances, confidences = labels_and_errors(statements)
    return replace(views, statements=statements, labels=labels, variances=variances, confidences=confidences)


def decide_today(
    plan: Plan, name: str, held: Array | None, since: int | None, plan_of: Callable[[Panel], Plan]
) -> Decisions:
    """The strategy `name` decides on the plan's last bar from the weights `held`, and on the row `since`.

    One walk gives both. Only a row that is not on the calendar needs its own, as deciding there would change
    what follows. `plan_of` plans the study on a shorter panel. If `held` is None, today starts from that
    earlier decision as it has drifted, or else from cash.
    """
    last = len(plan.panel.days) - 1
    if since is None:
        plans = [plan.starting(last)]
    elif since in plan.setup.decisions:
        plans = [_reaching(plan, name, since)]
    else:
        plans = [_reaching(plan_of(plan.panel.head(since + 1)), name, since), plan.starting(last)]
    forecasts: dict[int, dict[int, Views | None]] = {model: {} for model in range(len(plan.models))}
    for each in plans:
        store = Store()
        with blaming(name):
            for error in forecast_all(each, Workers(each.panel), store, None).values():
                raise error
        for model, made in store.forecasts.items():
            forecasts[model].update(made)
    *others, walk = (_walk(each, name, forecasts, since) for each in plans)
    earlier = others[0].today(None) if others else None if since is None else walk.kept()
    if held is None:
        held = np.zeros(len(plan.panel.assets)) if earlier is None else drifted(plan.panel, walk.run, earlier)
    return Decisions(plan.panel, plans[-1].jobs[name], walk.run, walk.today(held), earlier)


def drifted(panel: Panel, run: RunContext, then: Step, benchmark: Array | None = None) -> Array:
    """At the last bar's prices, the targets of an earlier decision, or else the `benchmark` of its date."""
    last, bought = len(panel.days) - 1, then.inputs.context.history.row
    if benchmark is None and then.decision.weights is not None:
        bought = min(bought + run.trading.lag, last)
    weights = then.targets if benchmark is None else benchmark
    ledger = Ledger(panel, run.trading.costs, 1, bought)
    ledger.order(bought, weights[None].copy())
    # What is halted when the order is due is held all the same.
    return np.where(panel.halted(bought), weights, ledger.holdings(last)[0])


def _reaching(plan: Plan, name: str, row: int) -> Plan:
    """The shortest plan whose decision on `row` is the backtest's. Holdings depend on the whole past."""
    job = plan.jobs[name]
    if job.follows or plan.panel.halted(row).any():
        return plan
    state = job.strategy.allocator(plan.setup.run_context(plan.panel), job.models)
    return plan if state.needs_holdings or state.unwrapped.holds_on_failure else plan.starting(row)


def _walk(plan: Plan, name: str, forecasts: Mapping[int, Forecasts], keep: int | None) -> Walk:
    """A strategy, and any that it chooses among, walked up to the last bar. It keeps the step on `keep`."""
    job = plan.jobs[name]
    peers: dict[str, Peer] = {}
    for jobs in plan.tasks(job.follows, 1):
        peers |= Walk(plan.panel, plan.setup, jobs, forecasts, {}).through_the_past().peers_today()
    walk = Walk(plan.panel, plan.setup, [job], forecasts, {each: peers[each] for each in job.follows})
    return walk.through_the_past(keep=keep)

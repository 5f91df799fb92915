"""Today's portfolio: a strategy's decision on the last bar of the data, and its memo."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from blresearch.analysis.memo.decisions import Decisions, decide_today
from blresearch.analysis.memo.moves import ended_views, why_it_moved
from blresearch.analysis.memo.stress import RiskInputs, Shocks
from blresearch.analysis.memo.tables import MemoInputs, MemoTables, assemble
from blresearch.backtest.dates import contexts
from blresearch.backtest.plan import Plan
from blresearch.backtest.workers import one_blas_thread
from blresearch.core.arrays import Array
from blresearch.core.errors import Error
from blresearch.io.holdings import read_account
from blresearch.market import Market, Panel
from blresearch.present.notes import data_notes, decision_notes, holding_notes
from blresearch.risk import DefaultCovariance
from blresearch.views.forecasts.baskets import Baskets, Categories
from blresearch.views.resolve import ViewSet


def allocate(
    plan: Plan,
    name: str,
    holdings: object,
    prices: object,
    lots: object,
    market: Market,
    shocks: Shocks,
    since: int | None,
    plan_of: Callable[[Panel], Plan],
) -> MemoTables:
    """The decision of the strategy `name` on the plan's last bar. The plan is of `market`.

    It is compared with the decision on the row `since`, if any. `plan_of` plans the study on a shorter panel.
    """
    panel, lost = plan.panel, []
    # An asset that is no longer listed has no rate, and what is held of it counts at the last that it had.
    rates = 1.0 if panel.exchange_rates is None else pd.DataFrame(panel.exchange_rates).ffill().to_numpy()[-1]
    held = read_account(holdings, prices, lots, panel.assets, rates)
    kept = None if holdings is None else np.where(panel.priced[-1] | panel.halted(-1), held.weights, 0.0)
    with one_blas_thread():
        try:
            made = decide_today(plan, name, kept, since, plan_of)
        except Error as error:  # A failure in the past must not hold up today's weights.
            if since is None:
                raise
            made = decide_today(plan, name, kept, None, plan_of)
            lost = [f"The last decision cannot be made again, so it is not compared with this one. {error}"]
        today, then, date = made.today, made.earlier, made.today.inputs.context
        notes = [*holding_notes(made, held.weights), *decision_notes(made, plan, holdings is not None)]
        benchmark = made.benchmark(today)
        categories = {each: date.history.latest_category(each) for each in panel.categories}
        risk = _risk(made, benchmark, categories, notes)
        notes += [*data_notes(market.events, panel), *lost]
        memo = MemoInputs(
            assets=panel.assets,
            decision=today.decision,
            weights=today.targets,
            benchmark=benchmark,
            held=made.holdings.weights,
            account=held,
            costs=date.market_costs,
            sources=_sources(made),
            without_view=made.without_view,
            optimizer=made.optimizer,
            without_limit=made.without_limit,
            categories=categories,
            risk=risk,
            source=market.description,
            panel=panel,
            previous=None if then is None else then.targets,
            moves=None if then is None else why_it_moved(made, then, holdings is not None, notes),
        )
        return replace(
            assemble(memo, shocks, notes),
            strategy=str(name),
            date=date.history.date,
            since=None if then is None else then.inputs.context.history.date,
            from_holdings=holdings is not None,
            ended_views=() if then is None else ended_views(made, then),
        )


def _sources(made: Decisions) -> list[tuple[str, ViewSet | None]]:
    """Each source's name, and its views on the assets of today's decision."""
    date, decision = made.today.inputs.context, made.today.decision
    if decision.beliefs is None:
        return []
    context, run = date.including(decision.assets), made.run
    return [(run.names[model], run.views(context, model)) for model in made.job.models.get("views", ())]


def _risk(
    made: Decisions, benchmark: Array | None, categories: Categories, notes: list[str]
) -> RiskInputs | None:
    """The covariance that the strategy's limits see or, if it has none, the default one."""
    panel, (inputs, _, decision, targets) = made.panel, made.today
    date, problem = inputs.context, decision.problem
    sizes = targets if benchmark is None or not benchmark.any() else benchmark
    held = np.flatnonzero((targets != 0) | (sizes != 0))
    if made.job.estimator is None:
        model = DefaultCovariance()
        date = next(contexts(panel, model.resolved(panel.periods_per_year), np.array([len(panel.days) - 1])))
    try:
        if problem is not None and np.isin(held, problem.assets).all():
            assets, risk = problem.assets, problem.risk
        elif len(date.assets):
            assets = np.union1d(date.assets, held)
            risk = date.including(assets).risk
        else:
            notes.append("There is too little history to estimate risk.")
            return None
    except Error as error:
        notes.append(f"Risk cannot be estimated. {error}")
        return None
    baskets, portfolio = (
        Baskets(panel.assets, assets, sizes[assets], categories),
        made.benchmark_portfolio(made.today),
    )
    return RiskInputs(baskets, categories, risk, date, None if portfolio is None else portfolio.residual)

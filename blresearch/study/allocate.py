"""Today's portfolio: a study's decision on the last bar of the data."""

import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from blresearch.arrays import Array
from blresearch.backtest.execute import execute, forecast, peers_of
from blresearch.backtest.ledger import Ledger
from blresearch.backtest.plan import Job, Plan, blaming
from blresearch.backtest.stores import Store
from blresearch.backtest.walk import check_universe, holdings_of, moments, observe
from blresearch.backtest.workers import Workers, one_blas_thread
from blresearch.components.grids import replace
from blresearch.context import DecisionContext
from blresearch.data.market import Market
from blresearch.data.reading.holdings import read_holdings
from blresearch.data.sources.base import Source
from blresearch.errors import ConfigError, Error, listing, suggestion
from blresearch.memo.portfolio import Allocation, assemble, targets_of
from blresearch.spans import split
from blresearch.strategies import BlackLitterman, Decision, Holdings, RunContext
from blresearch.strategies.run_context import Peer
from blresearch.study.running import as_market

if TYPE_CHECKING:
    from blresearch.study.study import Study


def allocate(
    study: "Study",
    market: Market | Source,
    strategy: str | None = None,
    holdings: Any = None,
    *,
    date: Any = None,
) -> Allocation:
    """See `Study.allocate`."""
    name = _choose(study, strategy)
    plan = _narrowed(study, name, date).plan(as_market(market).panel, today=True)
    job, panel = plan.jobs[name], plan.panel
    held = read_holdings(holdings, panel.assets)
    with one_blas_thread():
        peers = _records(plan, job) if job.follows else {}
        run, context, start, decision = _decide(plan, job, held.weights, peers)
        with blaming(name, context.history.date):
            benchmark = next((each.portfolio(context) for each in job.strategy.benchmarks()), None)
        views = {run.names[model]: run.views(context, model) for model in job.models.get("views", ())}
    notes = [
        event.detail if event.asset is None else f"{event.asset}: {event.detail}" for event in context.events
    ]
    confidence = None if decision.beliefs is None else decision.beliefs.confidence
    if job.strategy.learns() and confidence is not None and not any(share > 0 for share in confidence):
        notes.append("No model has earned a confidence, so this is the prior. Idzorek(...) imposes one.")
    limits = getattr(job.strategy.core(), "constraints", None)
    costed = getattr(job.strategy.core(), "trading_costs", False) or (
        limits and limits.max_turnover is not None
    )
    if holdings is None and costed:
        notes.append(
            "This strategy's weights depend on the holdings. None were given, so it starts from cash."
        )
    return assemble(
        panel.assets,
        context.assets,
        decision,
        benchmark,
        views,
        start,
        held.wealth,
        plan.setup.fees.costs,
        strategy=str(name),
        date=context.history.date,
        notes=list(dict.fromkeys(notes)),
    )


def _choose(study: "Study", strategy: str | None) -> str:
    if strategy is None:
        blended = [name for name, each in study.strategies.items() if isinstance(each.core(), BlackLitterman)]
        candidates = blended or list(study.strategies)
        if len(candidates) == 1:
            return candidates[0]
        raise ConfigError(f"Choose a strategy with --strategy (strategy=): {listing(study.strategies, 16)}.")
    if not isinstance(strategy, str) or strategy not in study.strategies:
        raise ConfigError(f"The study has no strategy {strategy!r}. {suggestion(strategy, study.strategies)}")
    return strategy


def _narrowed(study: "Study", name: str, date: Any) -> "Study":
    """The study up to `date`, without the strategies that cannot bear on this one's decision."""
    strategy, changes = study.strategies[name], {"end": date}
    # The strategy with the longest windows sets where records begin, and the phase of a count of bars.
    counted = isinstance(study.rebalance, int) or split(study.rebalance)[1] == "d"
    with blaming(name):
        chooses = strategy.follows(other for other in study.strategies if other != name)
    if not chooses and not (counted and strategy.learns()):
        changes |= {"strategies": {name: strategy}, "benchmark": None, "baseline": None}
    try:
        return replace(study, changes)
    except ConfigError as error:
        raise ConfigError(str(error).replace("Study: end", "date")) from None


def _decide(
    plan: Plan, job: Job, held: Array, peers: dict[str, Peer]
) -> tuple[RunContext, DecisionContext, Holdings, Decision]:
    """Show a strategy that learns every earlier date of the calendar, and then let it decide."""
    panel, setup = plan.panel, plan.setup
    rows = setup.rows[setup.rows >= job.first] if job.strategy.learns() else setup.rows[-1:]
    forecasts = {}
    for number in sorted(job.all_models):
        forecaster, ready = plan.models[number]
        _, views = forecast(panel, number, forecaster, ready[ready >= rows[0]].tolist(), None)
        if isinstance(views, Error):
            with blaming(job.name):
                raise views
        forecasts[number] = views
    run = setup.run(panel, forecasts=forecasts, peers=peers)
    allocator = job.strategy.start(run, job.models)
    for context in moments(panel, job.estimator, rows):
        if context.history.row < rows[-1]:
            observe(allocator, context)
    with blaming(job.name, context.history.date):
        check_universe(context)
        holdings = _opening(context, held, plan)
        needed = allocator.needs_holdings or len(holdings.frozen)
        return run, context, holdings, allocator.decide(context, holdings if needed else None)


def _opening(context: DecisionContext, held: Array, plan: Plan) -> Holdings:
    """The holdings as a backtest would have them: halted assets frozen, and delisted ones in cash."""
    panel, row = plan.panel, context.history.row
    halted = panel.halted(row)
    listed = panel.priced[row] | halted
    for asset in np.setdiff1d(np.flatnonzero((held != 0) & ~halted), context.assets):
        fate = (
            "is not eligible, so its target is zero"
            if listed[asset]
            else "has no price, so it counts as cash"
        )
        context.note("ineligible", panel.assets.names[asset], f"It is held at {held[asset]:.2%} but {fate}.")
    return holdings_of(context, np.where(listed, held, 0.0), halted)


def _records(plan: Plan, job: Job) -> dict[str, Peer]:
    """The backtests of the strategies that `job` chooses among, each with the targets that it has today."""
    panel, setup, store = plan.panel, plan.setup, Store()
    lag, last, size = setup.trading.lag, setup.rows[-1], len(panel.assets)
    peers = {name: Peer(np.empty((0, size)), np.full(last + 1, np.nan)) for name in job.follows}
    if setup.decisions[0] + lag < last:
        followed = copy.copy(plan)
        followed.jobs = {name: plan.jobs[name] for name in job.follows}
        for error in execute(followed, Workers(panel), store).values():
            raise error
        peers = peers_of(plan, store, job.follows)
    for name, peer in peers.items():
        held = np.zeros(size)
        if len(peer.weights):
            if store.backtest(name).ruined:
                peers[name] = peer._replace(weights=peer.weights[:0])
                continue
            kept = {event.date for event in store.backtest(name).events if event.kind == "infeasible"}
            ledger = Ledger(panel, setup.fees, 1, setup.decisions[0] + lag)
            for row, targets in zip(setup.decisions, peer.weights, strict=False):
                ledger.order(row + lag, targets[None], np.array([panel.dates[row] in kept]))
            held = ledger.holdings(last)[0]
        _, context, start, decision = _decide(plan, plan.jobs[name], held, {})
        peers[name] = peer._replace(weights=targets_of(decision, context.assets, start)[None])
    return peers

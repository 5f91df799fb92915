"""The second pass: strategies that share a covariance, walked through the dates together."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from blresearch.arrays import Array, Mask, Positions
from blresearch.backtest.ledger import Ledger
from blresearch.backtest.plan import Job, Setup, age_needed
from blresearch.backtest.record import BacktestRecord, Journal, RecordMaker
from blresearch.components import key
from blresearch.context import DecisionContext
from blresearch.data.market import History, Panel
from blresearch.errors import DataError, Error, EstimationError
from blresearch.risk import CovarianceModel
from blresearch.strategies import Allocator, Hold, Holdings
from blresearch.strategies.run_context import Forecasts, Peer

_NO_ASSETS: Positions = np.empty(0, np.intp)


def eligible(panel: Panel, estimator: CovarianceModel | None, rows: Positions) -> Mask:
    """Row by asset: a member with as much history as the estimator needs, and priced or only halted.

    Leaving a halted asset out would move the benchmark, and with it every weight, for a day's holiday.
    """
    members = panel.tradable[rows]
    for at, asset in zip(*np.nonzero(panel.halted(rows)), strict=True):
        last = rows[at] - 1
        while not panel.priced[last, asset]:
            last -= 1
        members[at, asset] = panel.tradable[last, asset]
    return members & (panel.age[rows] >= age_needed(estimator, panel.periods_per_year))


def moments(panel: Panel, estimator: CovarianceModel | None, rows: Positions) -> Iterator[DecisionContext]:
    """Each row as a `DecisionContext`. Its covariance must be asked for before the next is drawn."""
    model = None if estimator is None else estimator.start(panel.periods_per_year)
    universe = eligible(panel, estimator, rows)
    changes = [True, *(universe[1:] != universe[:-1]).any(axis=1).tolist()]
    halts = np.count_nonzero(universe & ~panel.priced[rows], axis=1).tolist()
    memo: dict[Any, Any] = {}
    for row, members, changed, halted in zip(rows.tolist(), universe, changes, halts, strict=True):
        if changed:
            assets = members.nonzero()[0]
        yield DecisionContext(
            History(panel, row, memo), assets, model, ~panel.priced[row, assets] if halted else None
        )


def observe(allocator: Allocator, context: DecisionContext) -> None:
    """Show a strategy a date before its study. One on which it could not have decided teaches it nothing."""
    if len(context.assets):
        with suppress(DataError, EstimationError):
            allocator.observe(context)


def check_universe(context: DecisionContext) -> None:
    """Refuse to decide with no assets."""
    if not len(context.assets):
        raise DataError("No asset is eligible. Stop before this date, or check the data.")


def holdings_of(context: DecisionContext, weights: Array, halted: Mask | None) -> Holdings:
    """Drifted weights, with the `halted` assets frozen."""
    if halted is None:
        return Holdings(weights, _NO_ASSETS)
    frozen = halted & (weights != 0)
    for asset in np.flatnonzero(frozen):
        detail = f"It has no price today, so it keeps its weight of {weights[asset]:.2%}."
        context.note("frozen", context.history.assets.names[asset], detail)
    frozen[context.assets] = halted[context.assets]
    return Holdings(weights, np.flatnonzero(frozen))


class _Seat:
    """One column of the ledger: a strategy, or the benchmark that some are measured against."""

    def __init__(self, name: str, allocator: Allocator, first: int) -> None:
        self.name, self.allocator, self.first = name, allocator, first
        self.journal = Journal([], [])
        self.error: Error | None = None

    def fail(self, error: Exception, context: DecisionContext) -> None:
        where = f"Strategy {self.name!r} on {context.history.date:%Y-%m-%d}"
        if isinstance(error, Error):
            self.error = type(error)(f"{where}: {error}")
        else:
            self.error = EstimationError(f"{where}: {type(error).__name__}: {error}")
        self.error.__cause__ = error.__cause__ if isinstance(error, Error) else error


@contextmanager
def _without_cycle_collection() -> Iterator[None]:
    """A walk keeps many small records and makes no cycles. Looking for some costs a tenth of its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@_without_cycle_collection()
def walk(
    panel: Panel,
    setup: Setup,
    jobs: Sequence[Job],
    forecasts: Mapping[int, Forecasts],
    peers: Mapping[str, Peer],
    tick: Callable[[float], None] | None = None,
) -> dict[str, BacktestRecord | Error]:
    """Each job's record, or the error that stopped it. `tick` is told of each share of a job done."""
    run = setup.run(panel, forecasts=forecasts, peers=peers)
    seats = [_Seat(job.name, job.strategy.start(run, job.models), job.first) for job in jobs]
    decisions, estimator = setup.decisions, jobs[0].estimator
    references: dict[Any, int] = {}
    for job in jobs:
        for benchmark in job.strategy.benchmarks()[:1]:
            if references.setdefault(key(benchmark), len(seats)) == len(seats):
                seats.append(_Seat(job.name, Hold(benchmark).start(run, {}), decisions[0]))

    rows = setup.rows[setup.rows >= min(seat.first for seat in seats)]
    dates = moments(panel, estimator, rows)
    for _ in range(len(rows) - len(decisions)):
        _observe(seats, next(dates))
    ledger = Ledger(panel, setup.fees, len(seats), decisions[0] + setup.trading.lag)
    targets = np.zeros((len(decisions), len(seats), len(panel.assets)))
    shrinkage, variances = np.full(len(decisions), np.nan), np.full(targets.shape[:2], np.nan)
    halted = panel.halted(decisions)
    any_halted = np.count_nonzero(halted, axis=1).tolist()
    for number, context in enumerate(dates):
        today = targets[number]
        idle = _decide(seats, context, ledger, today, halted[number] if any_halted[number] else None)
        ledger.order(context.history.row + setup.trading.lag, today, idle)
        if "risk" in vars(context):
            held = today if len(context.assets) == today.shape[1] else today[:, context.assets]
            variances[number] = context.risk.quadratic(held)
            shrinkage[number] = context.risk.shrinkage
        if tick is not None:
            tick(len(jobs) / len(decisions))

    accounts = ledger.close()
    maker = RecordMaker(panel, setup, eligible(panel, estimator, decisions), shrinkage)
    outcomes: dict[str, BacktestRecord | Error] = {}
    for column, (job, seat) in enumerate(zip(jobs, seats, strict=False)):
        reference = next((references[key(each)] for each in job.strategy.benchmarks()), None)
        error = seat.error or (None if reference is None else seats[reference].error)
        outcomes[job.name] = error or maker.backtest(
            seat.journal,
            targets[:, column],
            variances[:, column],
            accounts[column],
            None if reference is None else accounts[reference].returns,
        )
    return outcomes


def _observe(seats: Sequence[_Seat], context: DecisionContext) -> None:
    for seat in seats:
        if seat.error is None and seat.first <= context.history.row:
            try:
                observe(seat.allocator, context)
            except Exception as error:
                seat.fail(error, context)


def _decide(
    seats: Sequence[_Seat], context: DecisionContext, ledger: Ledger, targets: Array, halted: Mask | None
) -> Mask | None:
    """Fill in each seat's row of `targets`, and return which seats keep their holdings, if any do."""
    row, events = context.history.row, context.events
    columns = slice(None) if len(context.assets) == targets.shape[1] else context.assets
    ledger.advance(row)
    drifted: Array | None = None
    idle: Mask | None = None
    for column, (seat, alive) in enumerate(zip(seats, ledger.alive.tolist(), strict=True)):
        if seat.error is not None or not alive:
            continue
        allocator, holdings = seat.allocator, None
        try:
            check_universe(context)
            if halted is not None or allocator.needs_holdings:
                drifted = ledger.holdings(row) if drifted is None else drifted
                holdings = holdings_of(context, drifted[column], halted)
                targets[column, holdings.frozen] = holdings.weights[holdings.frozen]
            decision = allocator.decide(context, holdings)
        except Exception as error:
            drifted = ledger.holdings(row)  # Brings `alive` up to date: a ruined strategy cannot fail.
            if ledger.alive[column]:
                seat.fail(error, context)
            events.clear()
            continue
        if decision.weights is None:
            drifted = ledger.holdings(row) if drifted is None else drifted
            idle = np.zeros(len(seats), bool) if idle is None else idle
            targets[column], idle[column] = drifted[column], True
        else:
            targets[column, columns] = decision.weights
        seat.journal.decisions.append(decision)
        if events:
            seat.journal.events.extend(events)
            events.clear()
    return idle

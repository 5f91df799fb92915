"""Strategies that share a risk model, walked through the dates together.

A date has three stages: its covariance is estimated, each strategy forms its beliefs, and each decides. Only
the last depends on holdings. So a small market takes a block of dates through one stage before the next,
which keeps like work in the CPU's caches. Each stage still sees the dates in order, each with its own past.
"""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property

import numpy as np

from blresearch.allocation import Problem
from blresearch.allocation.problem import IndexResidual
from blresearch.backtest.dates import contexts
from blresearch.backtest.ledger import Account, Ledger
from blresearch.backtest.plan import Job, Setup
from blresearch.backtest.record import (
    WAITING_BYTES,
    Backlog,
    BacktestRecord,
    FactorJournal,
    Journal,
    RecordMaker,
)
from blresearch.backtest.step import Step, decide, holdings_of
from blresearch.context import DecisionContext
from blresearch.core.arrays import Array, Mask
from blresearch.core.errors import Error, EstimationError
from blresearch.market import Panel
from blresearch.risk.covariance import condition_number, has_named_factors
from blresearch.strategies import Allocator, Decision, Holdings, Inputs
from blresearch.strategies.base import Forecasts, Peer
from blresearch.strategies.hold import Holder
from blresearch.views.priors.base import BenchmarkRule

_MANY = 4  # With fewer strategies than this, preparing them together gains nothing.
_BLOCK_DATES, _BLOCK_CELLS = 64, 250_000  # The most dates in a block, and cells in its strategies' matrices.
_NOTED_ONCE = ("prior_left_out",)  # These kinds of event hold on every later date too.


class _Participant:
    """One column of the ledger: a strategy, or a benchmark that some are measured against."""

    def __init__(self, job: Job, allocator: Allocator) -> None:
        self.job, self.allocator, self.journal = job, allocator, Journal()
        self.unwrapped = allocator.unwrapped
        self.has_held = False
        self.error: Error | None = None

    def fail(self, error: Exception, day: str) -> None:
        ours = error if isinstance(error, Error) else EstimationError(f"{type(error).__name__}: {error}")
        self.error = ours.at(f"Strategy {self.job.name!r} on {day}")
        self.error.__cause__ = error.__cause__ if ours is error else error


class Walk:
    """The backtest of `jobs`, which share a risk model. An error stops only its own strategy.

    `waiting_bytes` is the room for problems whose frictionless weights are solved only when read.
    """

    def __init__(
        self,
        panel: Panel,
        setup: Setup,
        jobs: Sequence[Job],
        forecasts: Mapping[int, Forecasts],
        peers: Mapping[str, Peer],
        waiting_bytes: int = WAITING_BYTES,
    ) -> None:
        self._panel, self._setup, decisions = panel, setup, setup.decisions
        self.run = setup.run_context(panel, forecasts, peers)
        self._backlog = Backlog(waiting_bytes // len(decisions))
        self._strategies = [_Participant(job, job.strategy.allocator(self.run, job.models)) for job in jobs]
        self._block_dates = _block_dates(panel, jobs)
        self._prepared = [
            column
            for column, each in enumerate(self._strategies)
            if len(jobs) >= _MANY or self._block_dates > 1 or each.unwrapped.stateful
        ]
        self._everyone = list(self._strategies)
        self._benchmarks: dict[BenchmarkRule, int] = {}
        for job in jobs:
            for rule in job.strategy.benchmarks()[:1]:
                if self._benchmarks.setdefault(rule, len(self._everyone)) == len(self._everyone):
                    self._everyone.append(_Participant(job, Holder(self.run, rule)))
        self._rows = setup.rows[setup.rows >= min(job.earliest for job in jobs)]
        self._contexts = contexts(
            panel,
            jobs[0].estimator,
            self._rows,
            min(job.first for job in jobs),
            setup.trading.costs,
            setup.estimates,
        )
        self._first_trade = min(decisions[0] + setup.trading.lag, len(panel.days) - 1)
        self._ledger = Ledger(panel, setup.trading.costs, len(self._everyone), self._first_trade)
        self._targets = np.zeros((len(decisions), len(self._everyone), len(panel.assets)))
        self._variances = np.full((len(decisions), 2 * len(jobs)), np.nan)
        self._shrinkage = np.full(len(decisions), np.nan)
        self._conditions = np.full(len(decisions), np.nan) if any(job.conditioning for job in jobs) else None
        self._measured_against = [
            next((self._benchmarks[rule] for rule in job.strategy.benchmarks()), None) for job in jobs
        ]
        # Times the targets, this gives each strategy's weights, and then those less its benchmark's.
        own = np.eye(len(self._everyone))
        against = [column if other is None else other for column, other in enumerate(self._measured_against)]
        self._total_and_active = np.vstack([own[: len(jobs)], own[: len(jobs)] - own[against]])
        self._indexes = {
            column: (self.run.benchmark(rule), returns)
            for column, job in enumerate(jobs)
            for rule in job.strategy.benchmarks()[:1]
            if (returns := rule.own_returns(panel)) is not None
        }
        """For the strategies that are measured against an index: its stand-in portfolio, and its returns."""
        self._factors = FactorJournal(panel, decisions + setup.trading.lag, self._measured_against)
        self._halted = panel.halted(decisions)
        self._uncovered: Sequence[int] = ()
        self._kept: Step | None = None

    def through_the_past(
        self, tick: Callable[[float], None] | None = None, keep: int | None = None
    ) -> "Walk":
        """Go through every date but the data's last.

        `tick` is told of each share of a job done. The first strategy's step on the row `keep` is `kept`.
        """
        number, share = 0, len(self._strategies) / len(self._setup.decisions)
        first_decision = int(self._setup.decisions[0])
        any_halted: list[bool] = np.asarray(self._halted.any(axis=1)).tolist()
        with _without_cycle_collection() as collect_if_needed:
            for block in self._blocks(keep):
                for context in block:
                    if context.history.row < first_decision:
                        self._observe(context)
                dates = [context for context in block if context.history.row >= first_decision]
                for context, errors in zip(dates, list(map(self._prepare, dates)), strict=True):
                    halted = self._halted[number] if any_halted[number] else None
                    self._decide(context, number, halted, errors, keep=context.history.row == keep)
                    number += 1
                    if number == 2:
                        collect_if_needed()
                    if tick is not None:
                        tick(share)
        return self

    def records(self) -> dict[str, BacktestRecord | Error]:
        """Each strategy's record, or the error that stopped it."""
        maker = RecordMaker(self._panel, self._setup, self._shrinkage, self._backlog)
        outcomes: dict[str, BacktestRecord | Error] = {}
        for column, each in enumerate(self._strategies):
            benchmark = self._measured_against[column]
            error = each.error or (None if benchmark is None else self._everyone[benchmark].error)
            outcomes[each.job.name] = error or maker.record(
                each.journal,
                self._targets[:, column],
                self._variances[:, column :: len(self._strategies)],
                self._accounts[column],
                self._benchmark_returns(column),
                self._factors.record(column),
            )
            if each.job.conditioning and isinstance(record := outcomes[each.job.name], BacktestRecord):
                record.condition_numbers = self._conditions
        return outcomes

    def kept(self) -> Step:
        """The step that was kept. Its state is the unwrapped allocator, as it was on that date."""
        if self._kept is None:
            raise self._strategies[0].error or EstimationError("The strategy was ruined before it.")
        return self._kept

    def today(self, held: Array | None) -> Step:
        """The first strategy's decision on the data's last bar, from the weights `held` or else its own."""
        return self._today(0, held)

    def peers_today(self) -> dict[str, Peer]:
        """Each strategy's past returns, with the decision that its own holdings lead to on the last bar."""
        last, peers = len(self._panel.days) - 1, {}
        traded = self._first_trade < last and not any(each.error for each in self._strategies)
        returns = [account.returns for account in self._accounts] if traded else None
        for column, each in enumerate(self._strategies):
            net = np.empty(0) if returns is None else returns[column]
            count = len(self._targets)
            if len(net) and net[-1] <= -1:
                count = int(np.count_nonzero(self._setup.decisions < self._first_trade + len(net)))
            else:
                self._today(column, None)
            peers[each.job.name] = peer(self._panel, self._first_trade, self._targets[:count, column], net)
        return peers

    def _benchmark_returns(self, column: int) -> Array | None:
        if column in self._indexes:
            return self._indexes[column][1][self._first_trade + 1 :]
        benchmark = self._measured_against[column]
        return None if benchmark is None else self._accounts[benchmark].returns

    @cached_property
    def _accounts(self) -> list[Account]:
        return self._ledger.close()

    @cached_property
    def _last_context(self) -> DecisionContext | None:
        try:
            return next(self._contexts)
        except Exception as error:
            self._fail_all(error, -1)
            return None

    def _today(self, column: int, held: Array | None) -> Step:
        each, targets = self._strategies[column], self._targets[-1, column]
        has_held = held is None and self._has_held(column, -1)
        if held is None:
            held = self._ledger.holdings(len(self._panel.days) - 1)[column]
        if each.error is None and (context := self._last_context) is not None:
            try:
                each.unwrapped.prepare(context)
                context.events[:] = [event for event in each.journal.events if event.kind in _NOTED_ONCE]
                halted = self._halted[-1] if self._halted[-1].any() else None
                holdings = holdings_of(context, held, halted, has_held)
                inputs = Inputs(context, holdings, each.unwrapped.risk_ratios(context))
                context.note_uncovered()
                return Step(inputs, each.allocator, decide(inputs, each.allocator, targets), targets)
            except Exception as error:
                each.fail(error, self._panel.day(-1))
        assert each.error is not None
        raise each.error

    def _has_held(self, column: int, number: int) -> bool:
        """Whether a participant held anything before a decision. One that needs holdings asks every time."""
        each = self._everyone[column]
        each.has_held = each.has_held or bool(self._targets[number - 1 : number, column].any())
        return each.has_held

    def _blocks(self, keep: int | None) -> Iterator[list[DecisionContext]]:
        """The dates before the data's last, in blocks. One ends on `keep`, so that nothing later is learnt.

        If the risk model cannot say which assets it covers, that stops every strategy.
        """
        rows: list[int] = self._rows[self._rows < len(self._panel.days) - 1].tolist()
        block: list[DecisionContext] = []
        for row in rows:
            try:
                block.append(next(self._contexts))
            except Exception as error:
                yield block
                self._fail_all(error, row)
                return
            block[-1].kept = True
            if len(block) == self._block_dates or row in (keep, rows[-1]) or not block[-1].estimate_now():
                yield block
                for context in block:
                    if context.history.row != keep:
                        context.clear()
                block = []

    def _fail_all(self, error: Exception, row: int) -> None:
        for each in self._everyone:
            if each.error is None:
                each.fail(error, self._panel.day(row))

    def _observe(self, context: DecisionContext) -> None:
        row = context.history.row
        for each in self._strategies:
            if each.error is None and each.job.earliest <= row:
                try:
                    each.unwrapped.observe(context, each.job.first <= row and len(context.assets) > 0)
                except Exception as error:
                    each.fail(error, self._panel.day(row))

    def _prepare(self, context: DecisionContext) -> dict[int, Exception]:
        """Let the strategies learn from the date and form their beliefs, and return the errors by column."""
        errors, alive = {}, self._ledger.alive.tolist()
        for column in self._prepared:
            if (each := self._strategies[column]).error is None and alive[column]:
                try:
                    each.unwrapped.prepare(context)
                except Exception as error:
                    errors[column] = error
        context.events.clear()  # The cache gives each strategy its own again.
        return errors

    def _decide(
        self,
        context: DecisionContext,
        number: int,
        halted: Mask | None,
        errors: Mapping[int, Exception],
        keep: bool,
    ) -> None:
        """Take each participant's step, and place the orders. `errors` are those of `_prepare`."""
        row, ledger, targets = context.history.row, self._ledger, self._targets[number]
        ledger.advance(row)
        drifted: Array | None = None
        idle: Mask | None = None
        decisions: dict[int, Decision] = {}
        date_alone = Inputs(context)
        for column, (each, alive) in enumerate(zip(self._everyone, ledger.alive.tolist(), strict=True)):
            if each.error is not None or not alive:
                continue
            holdings: Holdings | None = None
            try:
                if column in errors:
                    raise errors[column]
                if halted is not None or each.allocator.needs_holdings:
                    drifted = ledger.holdings(row) if drifted is None else drifted
                    holdings = holdings_of(context, drifted[column], halted, self._has_held(column, number))
                state, inputs = each.unwrapped, date_alone
                if holdings is not None or state.stateful:
                    inputs = Inputs(context, holdings, state.risk_ratios(context))
                decision = decide(inputs, each.allocator, targets[column])
            except Exception as error:
                drifted = ledger.holdings(row)  # Brings `alive` up to date: a ruined strategy cannot fail.
                if ledger.alive[column]:
                    each.fail(error, self._panel.day(row))
                context.events.clear()
                continue
            if decision.weights is None:
                drifted = ledger.holdings(row) if drifted is None else drifted
                idle = np.zeros(len(targets), bool) if idle is None else idle
                targets[column], idle[column] = drifted[column], True
            if column < len(self._strategies):
                if context.uncovered:
                    context.note_uncovered(self._uncovered)
                each.journal.add(decision, context.events)
                if state.stateful:
                    state.record(decision)
                if keep and not column:
                    self._kept = Step(inputs, state.snapshot(), decision, targets[column])
                decisions[column] = decision
            context.events.clear()
        self._uncovered = context.uncovered
        ledger.order(row + self._setup.trading.lag, targets, idle)
        residuals = self._residuals(context)
        if context.estimate is not None:
            self._record_risk(context, number, residuals)
        for column, decision in decisions.items():
            if decision.beliefs and decision.beliefs.scenarios and decision.problem:
                self._restate_risk(number, column, decision.problem)
        for column, residual in residuals.items():
            self._variances[number, len(self._strategies) + column] += residual.variance
        self._backlog.add(decisions.values())

    def _residuals(self, context: DecisionContext) -> dict[int, IndexResidual]:
        """By strategy, what its index has beyond the stand-in. One that fails has stopped the strategy."""
        found = {}
        for column, (portfolio, _) in self._indexes.items() if context.estimate is not None else ():
            with suppress(Error):
                if residual := context.shared(portfolio, context).residual:
                    found[column] = residual
        return found

    def _restate_risk(self, number: int, column: int, problem: Problem) -> None:
        """A strategy whose views move the covariance claims its risk under that one, as its limits do."""
        targets, claims = self._targets[number], self._variances[number, column :: len(self._strategies)]
        both = self._total_and_active[column :: len(self._strategies)].dot(targets)
        inside = both.take(problem.assets, 1)
        # A benchmark may hold assets that the problem lacks.
        covered = np.count_nonzero(inside, axis=1) == np.count_nonzero(both, axis=1)
        claims[covered] = problem.risk.quadratic(inside)[covered]

    def _record_risk(
        self, context: DecisionContext, number: int, residuals: Mapping[int, IndexResidual]
    ) -> None:
        """Keep what the date's covariance claims for each strategy's targets."""
        risk, targets, count = context.risk, self._targets[number], len(self._strategies)
        self._shrinkage[number] = risk.shrinkage
        if self._conditions is not None and not has_named_factors(risk):
            self._conditions[number] = condition_number(risk)
        self._factors.add(number, context, targets, residuals)
        both = self._total_and_active.dot(targets)
        if len(context.assets) == targets.shape[1]:
            self._variances[number] = risk.quadratic(both)
            return
        self._variances[number] = risk.quadratic(both[:, context.assets])
        # Young members and halted holdings that the risk model does not cover carry risk too.
        uncovered = np.delete(both, context.assets, axis=1).reshape(2, count, -1)
        for column in np.flatnonzero(uncovered.any(axis=(0, 2))):
            own = both[column::count]
            assets = np.union1d(context.assets, np.flatnonzero(own.any(axis=0)))
            self._variances[number, column::count] = context.including(assets).risk.quadratic(own[:, assets])


def _block_dates(panel: Panel, jobs: Sequence[Job]) -> int:
    """How many dates go through each stage together. A part that keeps state must see one at a time."""
    estimator = jobs[0].estimator
    if (
        estimator is None
        or not estimator.estimates_last()
        or any(job.strategy.shares_state() for job in jobs)
    ):
        return 1
    return max(min(_BLOCK_DATES, _BLOCK_CELLS // (len(jobs) * len(panel.assets) ** 2)), 1)


def walk(
    panel: Panel,
    setup: Setup,
    jobs: Sequence[Job],
    forecasts: Mapping[int, Forecasts],
    peers: Mapping[str, Peer],
    waiting_bytes: int,
    tick: Callable[[float], None] | None = None,
) -> dict[str, BacktestRecord | Error]:
    """One task of a study: each job's record, or the error that stopped it."""
    return Walk(panel, setup, jobs, forecasts, peers, waiting_bytes).through_the_past(tick).records()


def peer(panel: Panel, first_trade: int, targets: Array, returns: Array) -> Peer:
    """A strategy as those that choose among strategies see it. `returns` start after row `first_trade`."""
    net = np.full(len(panel.days), np.nan)
    net[first_trade + 1 : first_trade + 1 + len(returns)] = returns
    return Peer(targets.copy(), net - panel.cash)


@contextmanager
def _without_cycle_collection() -> Iterator[Callable[[], None]]:
    """Pause the garbage collector, which would take a tenth of the time to search a walk's many records.

    Built-in strategies leave no cycles, but users' code and other libraries may. The function that is given
    looks for some, and turns the collector on again if there are any.
    """
    was_on = gc.isenabled()

    def collect_if_needed() -> None:
        if was_on and gc.collect(0):
            gc.enable()

    gc.disable()
    gc.collect(0)
    try:
        yield collect_if_needed
    finally:
        if was_on:
            gc.enable()

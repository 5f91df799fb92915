"""The compact record of one strategy's run, from which every table is built."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter, is_
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from blresearch.allocation.problem import Deferred, IndexResidual, RiskRatios
from blresearch.backtest.ledger import Account
from blresearch.backtest.plan import Setup
from blresearch.backtest.workers import one_blas_thread
from blresearch.context import DecisionContext
from blresearch.core.arrays import Array, Mask, Positions
from blresearch.market import Event, Panel
from blresearch.risk.covariance import FactoredCovariance, has_named_factors
from blresearch.risk.factors.exposures import factor_returns
from blresearch.strategies import Decision
from blresearch.views.resolve import ResolvedView

_Part = TypeVar("_Part")
_Whole = TypeVar("_Whole")
FIGURES = ("stated", "low", "high", "prior", "posterior", "confidence")
WAITING_BYTES = 256 * 2**20
"""The most memory that a run in memory gives to problems whose frictionless weights nobody has yet read."""


class Call(NamedTuple):
    """One statement, such as a row of a sheet. It may stand for many decisions."""

    source: int
    """The place of its model among the strategy's."""
    view: str
    author: str | None
    kind: str
    subject: str
    made: pd.Timestamp | None


class ViewRecord(NamedTuple):
    """The first arrays are by entry. The last five list the assets that each entry is about or tilts."""

    calls: Sequence[Call]
    call: Positions
    decision: Positions
    figures: Array
    """Entry by `FIGURES`."""
    offset: Array
    """What turns the return of an entry's portfolio into the terms of its figures."""
    entry: Positions
    asset: Positions
    weight: Array
    tilt: Array
    partner: Array
    """The weight in a correlation's second portfolio."""


def record_views(views: Sequence[Sequence[ResolvedView]], assets: Sequence[Positions]) -> ViewRecord:
    """The record of each decision's views, given the assets of each decision."""
    numbers: dict[tuple[int, str, pd.Timestamp | None], int] = {}
    calls: list[Call] = []
    rows, cells = [], []
    for decision, effects in enumerate(views):
        for each in effects:
            statement = each.statement
            call = numbers.setdefault((each.source, statement.title, statement.made), len(calls))
            if call == len(calls):
                labels = (statement.name, statement.author, statement.kind, statement.subject, statement.made)
                calls.append(Call(each.source, *labels))
            moved = each.stated - statement.value  # By the prior, if the view is on top of it.
            ends = (statement.low + moved, statement.high + moved)
            rows.append(
                (call, decision, each.offset, each.stated, *ends, each.prior, each.posterior, each.confidence)
            )
            second = 0 * each.tilt if each.partner is None else each.partner
            cells.append((assets[decision], each.portfolio, each.tilt, second))
    table = np.array(rows)
    entry = np.repeat(np.arange(len(rows)), [len(cell[0]) for cell in cells])
    asset, weight, tilt, partner = map(np.concatenate, zip(*cells, strict=True))
    kept = (weight != 0) | (tilt != 0) | (partner != 0)
    call, decision = table[:, :2].T.astype(np.intp)
    listed = (each[kept] for each in (entry, asset, weight, tilt, partner))
    return ViewRecord(calls, call, decision, table[:, 3:].copy(), table[:, 2].copy(), *listed)


class FactorRecord(NamedTuple):
    """One strategy's bets on factors. Arrays are decision by factor, and NaN before a factor began."""

    names: list[str]
    exposures: Array
    benchmark_exposures: Array
    returns: Array
    """Each factor's return over the holding period."""
    variances: Array
    """Each factor's part of the active variance."""
    specific_variances: Array
    """By decision, as is `active_returns`."""
    active_returns: Array
    """What the active weights earned over the holding period, before costs."""


class FactorJournal:
    """Notes the factor bets of strategies that share a risk model. No decision reads what it holds.

    `benchmarks` gives each strategy's benchmark as a column of the targets, or None for cash.
    """

    def __init__(self, panel: Panel, trades: Positions, benchmarks: Sequence[int | None]) -> None:
        self._panel, last = panel, len(panel.days) - 1
        self._bounds = np.minimum(np.append(trades, last), last).tolist()
        # Cash is a row of zeros after the last column.
        self._benchmarks = [-1 if column is None else column for column in benchmarks]
        self._places: dict[str, int] = {}
        self._dates: dict[int, tuple[list[int], Array, Array]] = {}

    def add(
        self, number: int, context: DecisionContext, targets: Array, residuals: Mapping[int, IndexResidual]
    ) -> None:
        """Note a decision, whose `targets` are participant by asset, if its covariance has factors.

        `residuals` are those of the strategies that are measured against an index. They count as specific.
        """
        if not has_named_factors(covered := context.estimate):
            return
        start, stop = self._bounds[number : number + 2]
        moves = self._panel.period_excess(start, stop) if start < stop else np.full(targets.shape[1], np.nan)
        held = np.asarray(targets.any(axis=0))
        held[context.assets] = True
        assets = np.flatnonzero(held)
        risk = context.including(assets).risk
        assert isinstance(risk, FactoredCovariance)

        weights = np.vstack([targets[:, assets], np.zeros(len(assets))])
        exposures, count = weights @ risk.exposures, len(self._benchmarks)
        own, benchmark = exposures[:count], exposures[self._benchmarks]
        active, bets = weights[:count] - weights[self._benchmarks], own - benchmark
        earned = np.broadcast_to(factor_returns(covered, moves[context.assets]), own.shape)
        specific, gross = active**2 @ risk.specific, active @ moves[assets]
        for column, residual in residuals.items():
            index, cash = (
                np.prod(1 + each[start + 1 : stop + 1]) for each in (residual.returns, self._panel.cash)
            )
            specific[column] += residual.variance
            gross[column] = weights[column] @ moves[assets] - (index - cash)
        self._dates[number] = (
            [self._places.setdefault(name, len(self._places)) for name in risk.factors],
            np.array([own, benchmark, earned, bets * (bets @ risk.factor_covariance)]),
            np.array([specific, gross]),
        )

    def record(self, strategy: int) -> FactorRecord | None:
        """The record of the strategy in a column, or None without a factor model."""
        if not self._dates:
            return None
        count = len(self._bounds) - 1
        by_factor, totals = np.full((4, count, len(self._places)), np.nan), np.zeros((2, count))
        for number, (places, factors, sums) in self._dates.items():
            by_factor[:, number, places], totals[:, number] = factors[:, strategy], sums[:, strategy]
        return FactorRecord(list(self._places), *by_factor, *totals)


class _Kept(NamedTuple):
    """The fields of `Beliefs` that a record keeps."""

    mean: Array
    risk_aversion: float
    tau: float
    prior: Array | None
    anchor: Array | None
    tilts: Array | None
    confidence: Sequence[float] | None


_kept_fields = attrgetter(*_Kept._fields)


class Backlog:
    """The frictionless weights of a task's strategies that wait to be solved until they are read.

    They wait while each date's problems fit in `bytes_a_date`. A covariance that they share counts once.
    """

    def __init__(self, bytes_a_date: int) -> None:
        self.waiting: list[Deferred] = []
        self._bytes_a_date = bytes_a_date

    def add(self, decisions: Iterable[Decision]) -> None:
        """Take in one date's decisions."""
        nbytes, risks = 0, set()
        for decision in decisions:
            if decision.frictionless is not None and decision.problem is not None:
                self.waiting.append(decision.frictionless)
                nbytes += decision.frictionless.nbytes
                risks.add(decision.problem.risk)
        if nbytes + sum(risk.nbytes for risk in risks) >= self._bytes_a_date:
            for each in self.waiting:  # In order, as each solve starts from the last.
                each.get()
            self.waiting.clear()


class Journal:
    """What a strategy has decided and noted so far, less the covariances, which are too large to keep."""

    def __init__(self) -> None:
        self.decisions: list[tuple[Positions, str, Deferred | None]] = []
        self.beliefs: list[_Kept | None] = []
        self.risk_ratios: list[RiskRatios] = []
        self.views: list[Sequence[ResolvedView]] = []
        self.effective_scenarios: list[float] = []
        self.events: list[Event] = []

    def add(self, decision: Decision, events: Sequence[Event]) -> None:
        self.decisions.append((decision.assets, decision.binding, decision.frictionless))
        self.beliefs.append(None if decision.beliefs is None else _Kept._make(_kept_fields(decision.beliefs)))
        self.views.append(() if decision.beliefs is None else decision.beliefs.views)
        self.risk_ratios.append(RiskRatios() if decision.problem is None else decision.problem.risk_ratios)
        scenarios = None if decision.beliefs is None else decision.beliefs.scenarios
        self.effective_scenarios.append(np.nan if scenarios is None else scenarios.effective_number)
        self.events += events


@dataclass
class BacktestRecord:
    """Arrays over decisions stop at ruin. *Cells* are the true entries of `universe`, row after row."""

    universe: Mask
    """Decision by asset: eligible, or a young member of the benchmark."""
    weights: Array
    """Decision by asset: the targets."""
    account: Account
    benchmark_returns: Array | None
    shrinkage: Array
    claimed_volatility: Array
    binding: list[str]
    events: list[Event]
    mean: Array | None = None
    """Over cells, as are `prior`, `anchor` and `frictionless`. `Beliefs` and `Decision` give the meanings."""
    prior: Array | None = None
    anchor: Array | None = None
    frictionless: Array | Deferred | None = None
    """Deferred only in a record that stays in memory, in the process that made it."""
    tilts: Array | None = None
    """Model by cell."""
    confidence: Array | None = None
    """Decision by model."""
    risk_aversion: Array | None = None
    tau: Array | None = None
    factors: FactorRecord | None = None
    """Its bets on factors, if its covariance was factored."""
    views: ViewRecord | None = None
    claimed_tracking_error: Array | None = None
    """By decision, against the strategy's own benchmark."""
    condition_numbers: Array | None = None
    """By decision, if its job asked for them."""
    risk_ratios: Array | None = None
    """Decision by the fields of `RiskRatios`: what calibration divided the limits on risk by."""
    effective_scenarios: Array | None = None
    """By decision; NaN unless its beliefs had scenarios of their own."""

    @property
    def ruined(self) -> bool:
        return bool(self.account.returns[-1] <= -1)

    def dense(self, cells: Array, fill: float = 0.0) -> Array:
        """Values over cells, as decision by asset."""
        values = np.full(self.universe.shape, fill)
        values[self.universe] = cells
        return values


class RecordMaker:
    """Makes the records of one task. What its strategies shared on every date, their records share too."""

    def __init__(self, panel: Panel, setup: Setup, shrinkage: Array, backlog: Backlog) -> None:
        self._panel, self._shrinkage, self._backlog = panel, shrinkage, backlog
        self._decisions, self._trades = setup.decisions, setup.decisions + setup.trading.lag
        self._made: list[tuple[Sequence[object], Any]] = []

    def record(
        self,
        journal: Journal,
        targets: Array,
        variances: Array,
        account: Account,
        benchmark: Array | None,
        factors: FactorRecord | None,
    ) -> BacktestRecord:
        """`variances` holds, for each decision, that of the targets and that of the active weights."""
        last_row = self._trades[0] + len(account.returns)
        count, last_date = int(np.count_nonzero(self._decisions < last_row)), self._panel.dates[last_row]
        assets, binding, frictionless = zip(*journal.decisions[:count], strict=True)
        volatility, tracking_error = np.sqrt(np.maximum(variances[:count].T, 0), order="C")
        backtest = BacktestRecord(
            self._once(assets, self._mask),
            targets[:count].copy(),
            account,
            benchmark,
            self._shrinkage[:count],
            volatility,
            list(binding),
            [event for event in journal.events if event.date < last_date],
            factors=factors,
            effective_scenarios=np.array(journal.effective_scenarios[:count]),
            claimed_tracking_error=None if benchmark is None else tracking_error,
        )
        if journal.risk_ratios.count(RiskRatios()) < len(journal.risk_ratios):
            backtest.risk_ratios = np.array(journal.risk_ratios[:count])
        backtest.events += self._unfilled(backtest)
        if backtest.ruined:
            backtest.events.append(
                Event(last_date, "ruin", None, "Wealth fell to zero, and the strategy stopped.")
            )
        self._add_beliefs(backtest, journal.beliefs[:count])
        if any(views := journal.views[:count]):
            backtest.views = self._once(
                [*views, *assets, max(views, key=len)], lambda _: record_views(views, assets)
            )
        if any(each is not None for each in frictionless):
            cells = partial(_frictionless_cells, frictionless, backtest.weights, assets)
            backtest.frictionless = Deferred(cells) if self._backlog.waiting else cells()
        return backtest

    def _add_beliefs(self, backtest: BacktestRecord, beliefs: Sequence[_Kept | None]) -> None:
        example = next((each for each in beliefs if each is not None), None)
        if example is None:
            return
        # A date with no eligible asset has no beliefs, and no cells.
        sources, empty = 0 if example.confidence is None else len(example.confidence), np.empty(0)
        nothing = (empty, np.nan, np.nan, empty, empty, np.empty((sources, 0)), np.full(sources, np.nan))
        means, aversions, taus, priors, anchors, tilts, confidences = zip(
            *(each or nothing for each in beliefs), strict=True
        )
        backtest.mean = self._once(means, _joined)
        backtest.risk_aversion, backtest.tau = np.array(aversions), np.array(taus)
        if example.prior is not None:
            backtest.prior, backtest.anchor = self._once(priors, _joined), self._once(anchors, _joined)
            backtest.tilts, backtest.confidence = self._once(tilts, _joined), np.array(confidences)

    def _once(self, parts: Sequence[_Part], make: Callable[[Sequence[_Part]], _Whole]) -> _Whole:
        """`make(parts)`, or what it gave for an earlier strategy that had the very same arrays."""
        for earlier, made in self._made:
            if earlier[-1] is parts[-1] and len(earlier) == len(parts) and all(map(is_, earlier, parts)):
                return made
        self._made.append((parts, make(parts)))
        return self._made[-1][1]

    def _mask(self, assets: Sequence[Positions]) -> Mask:
        mask = np.zeros((len(assets), len(self._panel.assets)), bool)
        mask[np.repeat(np.arange(len(assets)), list(map(len, assets))), np.concatenate(assets)] = True
        return mask

    def _unfilled(self, backtest: BacktestRecord) -> list[Event]:
        panel, events = self._panel, []
        trades, assets = backtest.account.fills[:, :2].astype(int).T
        unpriced = ~panel.priced[self._trades[trades], assets]
        for trade, asset, weight in zip(
            trades[unpriced], assets[unpriced], backtest.account.fills[unpriced, 2], strict=True
        ):
            # An asset that had no price at the decision was frozen, so no order was given for it.
            if panel.priced[self._decisions[trade], asset]:
                detail = (
                    f"With no price, it stayed at {weight:.2%}, not {backtest.weights[trade, asset]:.2%}."
                )
                events.append(
                    Event(panel.dates[self._trades[trade]], "unfilled", panel.assets.names[asset], detail)
                )
        return events


def _frictionless_cells(
    frictionless: Sequence[Deferred | None], targets: Array, assets: Sequence[Positions]
) -> Array:
    """Each decision's frictionless weights, or its targets where no cost was in the objective."""
    rows = zip(frictionless, targets, assets, strict=True)
    with one_blas_thread():
        return np.concatenate([own[among] if each is None else each.get() for each, own, among in rows])


def _joined(parts: Sequence[Array]) -> Array:
    return np.concatenate(parts, axis=-1)

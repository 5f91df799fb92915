"""A finished run, with the quantities that several of its tables need."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from blresearch.backtest.dates import contexts
from blresearch.backtest.plan import Plan
from blresearch.backtest.record import BacktestRecord
from blresearch.backtest.stores import Store
from blresearch.core.arrays import Array
from blresearch.core.components import key, label
from blresearch.market import Event
from blresearch.market.references import MarketIndex
from blresearch.results.digests import MarketDigests
from blresearch.results.names import BenchmarkLabel, benchmark_names
from blresearch.results.schemas import coded
from blresearch.risk.covariance import condition_number
from blresearch.views.priors.index import Index

T = TypeVar("T")


class Run:
    """The plan and the finished work of a study. `names` are the strategies that finished."""

    def __init__(
        self,
        plan: Plan,
        store: Store,
        benchmark: str | MarketIndex | None,
        risk_aversion: float,
        events: Callable[[], list[Event]],
        digests: MarketDigests,
    ) -> None:
        self.plan, self.panel, self.setup, self.store = plan, plan.panel, plan.setup, store
        self.risk_aversion, self.events, self.digests = risk_aversion, events, digests
        finished = set(store.finished())
        self.names = [name for name in plan.jobs if name in finished]
        self._benchmark = None if isinstance(benchmark, str) and benchmark not in finished else benchmark
        self._memo: dict[Hashable, Any] = {}
        last = len(self.panel.days) - 1
        trades = self.setup.decisions + self.setup.trading.lag
        self.trades = trades[trades < last]
        """The rows of the trades that a return follows."""
        self.ends = np.append(self.trades[1:], last)
        """The row on which each of their holding periods ends."""
        self.first = int(self.trades[0]) + 1
        """The row of the first return."""
        self.decision_days = self.panel.days[self.setup.decisions]

    def once(self, token: Hashable, make: Callable[[], T]) -> T:
        """`make()`, called once for each token."""
        if token not in self._memo:
            self._memo[token] = make()
        return self._memo[token]

    @cached_property
    def storage_order(self) -> list[str]:
        """The strategies in the order of a folder's rows: that of their tasks, however many workers ran."""
        return [job.name for task in self.plan.tasks(self.names, 1) for job in task]

    def assets(self, positions: ArrayLike) -> pa.Array:
        """A table's `asset` column."""
        return coded(positions, self._asset_names)

    @cached_property
    def _asset_names(self) -> pa.Array:
        return pa.array(self.panel.assets.names, pa.string())

    @cached_property
    def period_excess(self) -> Array:
        """Holding period by asset: the compounded return, less that of cash."""
        return np.array(
            [self.panel.period_excess(*rows) for rows in zip(self.trades, self.ends, strict=True)]
        )

    def periods_in(self, backtest: BacktestRecord) -> int:
        """The number of holding periods in which a strategy has returns. Ruin ends them."""
        return int(np.count_nonzero(self.trades - self.trades[0] < len(backtest.account.returns)))

    def excess_returns(self, backtest: BacktestRecord) -> Array:
        """A strategy's net returns less the cash return, by bar."""
        net = backtest.account.returns
        return net - self.panel.cash[self.first : self.first + len(net)]

    def by_period(self, combine: np.ufunc, bars: Array) -> Array:
        """Values for the bars from the first return on, reduced over each holding period that they reach."""
        starts = self.trades - self.trades[0]
        return combine.reduceat(bars, starts[starts < len(bars)])

    def compounded(self, returns: Array) -> Array:
        """Returns by bar, from the first on, as returns by holding period."""
        return self.by_period(np.multiply, 1 + returns) - 1

    def end_days(self, backtest: BacktestRecord) -> np.ndarray:
        """The last day of each of a strategy's holding periods. Ruin cuts the last one short."""
        return self.panel.days[np.minimum(self.ends, self.first + len(backtest.account.returns) - 1)]

    def view_models(self, name: str) -> tuple[int, ...]:
        """The numbers of the models whose views a strategy uses, with copies repeated."""
        return self.plan.jobs[name].models.get("views", ())

    def distinct_models(self, name: str) -> list[int]:
        """`view_models`, with each model once."""
        return list(dict.fromkeys(self.view_models(name)))

    def by_model(self, name: str, values: Array) -> Array:
        """A row for each of `view_models`, added up into one for each of `distinct_models`."""
        listed = np.array(self.view_models(name))
        return np.array([values[listed == model].sum(axis=0) for model in self.distinct_models(name)])

    def model_names(self, name: str) -> list[str]:
        """The names of `distinct_models`."""
        return [self.setup.names[model] for model in self.distinct_models(name)]

    def benchmark_of(self, name: str, backtest: BacktestRecord) -> tuple[str | None, Array | None]:
        """The name and the net returns of what a strategy's tracking error is measured against.

        The study's `benchmark`; else the strategy's own; else that of the first `Hold`, or of the first
        strategy that has one.
        """
        if self._benchmark is None and backtest.benchmark_returns is not None:
            return self.own_benchmarks[name], backtest.benchmark_returns
        return self._common_benchmark

    @cached_property
    def own_benchmarks(self) -> dict[str, str]:
        """For each strategy that has a benchmark of its own, its name."""
        found = {}
        for name, job in self.plan.jobs.items():
            for rule in job.strategy.benchmarks()[:1]:
                risk = job.estimator if rule.needs_covariance and not isinstance(rule, Index) else None
                found[name] = BenchmarkLabel(
                    rule.label if isinstance(rule, Index) else label(rule),
                    None if risk is None else label(risk),
                    key([rule, risk]),
                )
        return benchmark_names(found)

    @cached_property
    def _common_benchmark(self) -> tuple[str | None, Array | None]:
        if isinstance(self._benchmark, MarketIndex):
            return self._benchmark
        if self._benchmark is not None:
            return self._benchmark, self.store.backtest(self._benchmark).account.returns.copy()
        for name in sorted(self.names, key=lambda name: not self.plan.jobs[name].strategy.passive):
            if name in self.own_benchmarks:
                return self.own_benchmarks[name], np.array(self.store.backtest(name).benchmark_returns)
        return None, None

    def condition_numbers(self, name: str, count: int) -> Array | None:
        """Those of a strategy's covariance on its first `count` decisions.

        They cost as much as the decisions, so a run that is not saved leaves them until the diagnostics are
        read, and then estimates the covariances again. A model with named factors has none.
        """
        estimator = self.plan.jobs[name].estimator
        if estimator is None or (backtest := self.store.backtest(name)).factors is not None:
            return None
        recorded = backtest.condition_numbers
        if recorded is not None and not np.isnan(recorded).any():
            self._memo[Run, key(estimator)] = recorded
        known = self._memo.get((Run, key(estimator)), ())
        if len(known) < count:
            dates = contexts(self.panel, estimator, self.setup.decisions[:count])
            known = self._memo[Run, key(estimator)] = np.array(
                [condition_number(date.risk) if len(date.assets) else np.nan for date in dates]
            )
        return known[:count]

"""A study resolved against a market: its dates, its distinct models, and the tasks that will run it."""

import math
from collections.abc import Hashable, Iterable, Mapping
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from blresearch.backtest.dates import Days, decision_rows, holding_years
from blresearch.context import Trading
from blresearch.core.arrays import Positions
from blresearch.core.components import key
from blresearch.core.errors import ConfigError, DataError, within
from blresearch.costs import CostModel
from blresearch.market import Event, Panel
from blresearch.market.panel import first_with_age
from blresearch.protocols import Forecaster
from blresearch.risk import CovarianceModel
from blresearch.risk.estimates import Estimates
from blresearch.strategies.base import Forecasts, Peer, RunContext, Strategy
from blresearch.views.forecasts.base import ForecastModel
from blresearch.views.forecasts.calling import (
    first_row_of,
    may_keep_state,
    model_names,
    models_of,
    states_warmup,
    with_lag,
)

SOURCES = ("prior", "portfolio", "constraints", "costs", "unfilled", "ruin")
"""The parts of an attribution that are not models."""
# A task holds its strategies' records in memory, and is what a crash loses.
_TASK_STRATEGIES = 48
_TASK_CELLS = 4_000_000


class Job(NamedTuple):
    """One strategy in a plan."""

    name: str
    strategy: Strategy
    estimator: CovarianceModel | None
    models: dict[str, tuple[int, ...]]
    first: int
    """The first row on which it forms beliefs."""
    earliest: int
    """The first row that it looks at: for one that learns, that of its models' first forecast."""
    follows: list[str]
    conditioning: bool = False
    """Its walk records the condition numbers of its covariance."""

    @property
    def all_models(self) -> set[int]:
        return {model for models in self.models.values() for model in models}


class PlannedModel(NamedTuple):
    """One distinct forecaster in a plan."""

    forecaster: ForecastModel
    rows: Positions


@dataclass(frozen=True)
class Setup:
    """What every task needs besides the market."""

    rows: Positions
    """The whole calendar of decisions, including the rows before the study starts."""
    decisions: Positions
    trading: Trading
    names: list[str]
    stated: list[bool]
    estimates: Estimates | None = None
    """The covariances of earlier runs in this process, if it is one of several."""

    @property
    def first_trade(self) -> int:
        """The row on which the first decision is traded."""
        return int(self.decisions[0]) + self.trading.lag

    def run_context(
        self,
        panel: Panel,
        forecasts: Mapping[int, Forecasts] | None = None,
        peers: Mapping[str, Peer] | None = None,
    ) -> RunContext:
        per_year = panel.periods_per_year
        return RunContext(
            panel.assets, per_year, self.trading, self.names, self.stated, forecasts or {}, peers or {}
        )


def blaming(name: str, date: pd.Timestamp | None = None) -> AbstractContextManager[None]:
    """Name a strategy, and the date if given, in any of our errors from this block."""
    return within(f"Strategy {name!r}" + ("" if date is None else f" on {date:%Y-%m-%d}"))


class Plan:
    """Built before any work is done, so that a bad setting fails at once.

    With `today`, the data's final bar is a decision too. `decision_rows` explains `offset` and `days`.
    """

    def __init__(
        self,
        panel: Panel,
        strategies: Mapping[str, Strategy],
        rebalance: int | str,
        lag: int,
        costs: CostModel,
        start: int | None,
        today: bool = False,
        offset: int = 0,
        days: Days | None = None,
    ) -> None:
        self.panel = panel
        self._forecasters: list[ForecastModel] = []
        self._numbers: dict[Hashable, tuple[int, ...]] = {}
        self._ready: dict[Hashable, int] = {}
        self._warmups: list[int] = []
        jobs, ready = [], {}
        for name, strategy in strategies.items():
            with blaming(name):
                job = self._job(name, strategy, strategies)
                waits = [self._once(rule.default_start) for rule in strategy.benchmarks() if start is None]
            jobs.append(job)
            ready[name] = max([job.first, *waits, *self._awaited(job, start is not None)])
        if (costed := costs.first_row(panel)) > min(len(panel.days) - 1, np.inf if start is None else start):
            when = (
                f"until {panel.day(costed)}" if costed < len(panel.days) else "on any of the market's dates"
            )
            raise DataError(
                f"The costs are not known {when}: their tables, and the volumes and returns behind market "
                "impact, must begin before the first decision. Start later, or give more history."
            )
        ready = {name: max(row, costed) for name, row in ready.items()}
        self.start = max(ready.values()) if start is None else start
        """The first row on which a decision may fall. A count of bars takes its phase from it."""
        rows = decision_rows(panel, rebalance, self.start, offset, days)
        rows, decisions = self._calendar(ready, rows, lag, start, today)
        trading = Trading(
            lag, costs, holding_years(rebalance, panel.periods_per_year), panel.periods_per_year
        )
        stated = [model.is_stated() for model in self._forecasters]
        self.setup = Setup(rows, decisions, trading, model_names(self._forecasters, SOURCES), stated)
        self._jobs, self._study_start = jobs, int(decisions[0])
        self._schedule()
        self._rehearse()

    def starting(self, row: int) -> "Plan":
        """This plan without its decisions before `row`, unless a strategy's later ones depend on them."""
        if any(job.follows or job.strategy.remembers() for job in self._jobs):
            return self
        plan, decisions = copy(self), self.setup.decisions
        plan.setup = replace(self.setup, decisions=decisions[decisions >= row])
        plan._schedule()
        return plan

    def _schedule(self) -> None:
        """Work out the rows that each strategy looks at, and those on which each model forecasts."""
        rows, start = self.setup.rows, int(self.setup.decisions[0])
        self.jobs = {job.name: self._from(job, start) for job in self._jobs}
        # A forecaster that may keep state sees the dates that a backtest would show it, even for today alone.
        needed = [self._study_start if may_keep_state(each) else start for each in self._forecasters]
        for job in self.jobs.values():
            for model in job.all_models:
                early = states_warmup(self._forecasters[model])
                needed[model] = min(needed[model], job.earliest if early else job.first)
        lag, per_year = self.setup.trading.lag, self.panel.periods_per_year
        self.models = [
            PlannedModel(with_lag(forecaster, lag, per_year), rows[rows >= max(first, warmup)])
            for forecaster, first, warmup in zip(self._forecasters, needed, self._warmups, strict=True)
        ]

    def model_events(self, models: Iterable[int]) -> list[Event]:
        """What some models have to say of how they meet the market, such as names that are not in it."""
        found = (event for model in models for event in self._forecasters[model].events(self.panel))
        return list(dict.fromkeys(found))

    def record_conditioning(self) -> None:
        """Have the first strategy of each dense covariance record its condition numbers as it goes."""
        firsts = {key(task[0].estimator): task[0] for task in reversed(self.tasks(self.jobs, 1))}
        for job in firsts.values():
            if job.estimator is not None and job.estimator.dense:
                self.jobs[job.name] = job._replace(conditioning=True)

    def tasks(self, names: Iterable[str], workers: int) -> list[list[Job]]:
        """Strategies in batches that share a covariance, with those that share views side by side."""
        groups: dict[Hashable, list[Job]] = {}
        for name in names:
            job = self.jobs[name]
            # A part that keeps state must not see the earlier dates of another strategy that learns.
            begins = job.first if job.strategy.shares_state() else None
            groups.setdefault((key(job.estimator), begins), []).append(job)
        total = sum(len(group) for group in groups.values())
        assets, tasks = len(self.panel.assets), []
        for group in groups.values():
            # Each strategy has its record and, under a dense covariance, a factorisation in the date's cache.
            dense = group[0].estimator is not None and group[0].estimator.dense
            cells = assets * max(len(self.setup.decisions), assets // 8 if dense else 0)
            size = max(1, min(_TASK_STRATEGIES, _TASK_CELLS // cells, math.ceil(total / workers)))
            group.sort(key=lambda job: job.models.get("views", ()))
            step = math.ceil(len(group) / math.ceil(len(group) / size))
            tasks += [group[at : at + step] for at in range(0, len(group), step)]
        return tasks

    def _job(self, name: str, strategy: Strategy, names: Iterable[str]) -> Job:
        estimator, periods = strategy.estimator(), self.panel.periods_per_year
        estimator = None if estimator is None else estimator.resolved(periods)
        models = {
            purpose: tuple(number for forecaster in forecasters for number in self._register(forecaster))
            for purpose, forecasters in strategy.forecasters().items()
        }
        age = 0 if estimator is None else estimator.shortest(periods)
        if age not in self._ready:
            self._ready[age] = first_with_age(self.panel, age, "its covariance", "set min_history, ")
        first = max(
            self._ready[age],
            strategy.first_row(self.panel),
            *(self._once(each.first_row) for each in (estimator, *strategy.benchmarks()) if each is not None),
            *(self._warmups[model] for model in models.get("prior", ())),
        )
        follows = strategy.follows(other for other in names if other != name)
        return Job(name, strategy, estimator, models, first, first, follows)

    def _awaited(self, job: Job, start_given: bool) -> list[int]:
        """The first rows of the models to wait for. From a given start, later views join as they begin."""
        views = job.models.get("views", ())
        firsts = [self._warmups[model] for model in views]
        if start_given and firsts and max(firsts) < len(self.panel.days):
            firsts = [min(firsts)]
        return [*firsts, *(self._warmups[model] for model in job.all_models if model not in views)]

    def _once(self, method: Any) -> int:
        """A component's `method(panel)`, asked once of equal components."""
        identity = (method.__self__, method.__name__)
        if identity not in self._ready:
            self._ready[identity] = method(self.panel)
        return self._ready[identity]

    def _from(self, job: Job, first_decision: int) -> Job:
        """The job with the rows that it looks at. One that learns goes back as far as it can."""
        if not job.strategy.learns():
            return job._replace(first=first_decision, earliest=first_decision)
        begun = (self._warmups[model] for model in job.all_models if states_warmup(self._forecasters[model]))
        return job._replace(earliest=min([job.first, *begun]))

    def _register(self, forecaster: Forecaster | ForecastModel) -> tuple[int, ...]:
        """The numbers of a forecaster's models. Equal forecasters get the same ones."""
        identity = key(forecaster)
        if identity not in self._numbers:
            models = models_of(forecaster)
            if len(models) == 1 and models[0] is forecaster:
                self._numbers[identity] = (len(self._forecasters),)
                self._forecasters.append(models[0])
                self._warmups.append(first_row_of(forecaster, self.panel))
            else:
                self._numbers[identity] = tuple(
                    number for model in models for number in self._register(model)
                )
        return self._numbers[identity]

    def _calendar(
        self, ready: dict[str, int], rows: Positions, lag: int, start: int | None, today: bool
    ) -> tuple[Positions, Positions]:
        panel, last = self.panel, len(self.panel.days) - 1
        slowest, first = max(ready, key=ready.__getitem__), self.start
        if today:
            if ready[slowest] > last:
                raise DataError(
                    f"Too little history: strategy {slowest!r} needs {ready[slowest] + 1} bars before it can "
                    f"decide, and the market has {last + 1}. Shorten its windows, or load more data."
                )
            rows = np.append(rows, last)
            return rows, rows[rows >= min(max(first, ready[slowest]), last)]
        decisions = rows[rows >= first]
        if ready[slowest] > last or (start is None and (not len(decisions) or decisions[0] + lag >= last)):
            raise DataError(
                f"Too little history: strategy {slowest!r} needs {ready[slowest] + 1} bars before it can "
                f"decide, which leaves no return to measure in the {last + 1} that the market has. "
                "Shorten its windows, rebalance more often, or load more data."
            )
        if not len(decisions) or decisions[0] + lag >= last:
            raise DataError(f"No decision after start has a return: the data ends on {panel.day(last)}.")
        if decisions[0] < ready[slowest]:
            raise DataError(
                f"Too little history: strategy {slowest!r} has its windows only from "
                f"{panel.day(ready[slowest])}. Move start to that date or later, or leave it out."
            )
        return rows, decisions

    def _rehearse(self) -> None:
        run = self.setup.run_context(self.panel)
        for job in self.jobs.values():
            with blaming(job.name):
                if any(self.jobs[other].follows for other in job.follows):
                    raise ConfigError("It chooses among strategies that themselves choose. Leave those out.")
                if not job.follows:
                    job.strategy.allocator(run, job.models)

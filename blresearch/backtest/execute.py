"""Running a plan: each distinct forecaster once, then the strategies, then those that choose among them."""

import uuid
from collections.abc import Callable, Container, Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from blresearch.backtest.plan import Job, Plan
from blresearch.backtest.record import WAITING_BYTES, BacktestRecord
from blresearch.backtest.stores import DiskStore, Store
from blresearch.backtest.walk import peer, walk
from blresearch.backtest.workers import Workers
from blresearch.core.components.fingerprint import Fingerprint
from blresearch.core.errors import Error, ForecasterError, listing
from blresearch.market import History, Panel
from blresearch.strategies.base import Peer
from blresearch.views.forecasts.base import ForecastModel
from blresearch.views.forecasts.calling import (
    check_scale,
    fresh,
    is_built_in,
    may_keep_state,
    views_of,
)
from blresearch.views.forecasts.signal import TAP, Signal, Tap
from blresearch.views.forecasts.views import Views

Progress = Callable[[str, float], None]
"""Told of a stage, and of each further share of it that is done."""


def execute(plan: Plan, workers: Workers, store: Store, progress: Progress | None = None) -> dict[str, Error]:
    """Add to `store` whatever it lacks, and return the error of each strategy that failed."""
    done = set(store.finished())
    waiting = [job for job in plan.jobs.values() if job.name not in done]
    broken = forecast_all(plan, workers, store, progress)
    failures: dict[str, Error] = {}
    for job in waiting:
        for model in sorted(job.all_models & broken.keys())[:1]:
            failures[job.name] = broken[model].at(f"Strategy {job.name!r}")
    tick = None if progress is None else partial(_tick, progress, "Strategies", len(plan.jobs))

    def task(jobs: Sequence[Job], peers: dict[str, Peer], local: bool) -> tuple[Any, ...]:
        forecasts = {model: store.forecasts.get(model, {}) for job in jobs for model in job.all_models}
        # A record that goes to a file or to another process must be whole.
        in_memory = local and not isinstance(store, DiskStore)
        waiting_bytes = WAITING_BYTES * len(jobs) // len(plan.jobs) if in_memory else 0
        return plan.setup, jobs, forecasts, peers, waiting_bytes, tick if local else None

    def collect(outcomes: dict[str, BacktestRecord | Error]) -> None:
        failures.update({name: each for name, each in outcomes.items() if isinstance(each, Error)})
        if backtests := {name: each for name, each in outcomes.items() if isinstance(each, BacktestRecord)}:
            store.add_backtests(backtests)

    if tick is not None:
        tick(len(done))
    names = [job.name for job in waiting if not job.follows and job.name not in failures]
    for outcomes in workers.map(
        walk, (task(jobs, {}, workers.local) for jobs in plan.tasks(names, workers.count))
    ):
        collect(outcomes)
        if tick is not None and not workers.local:
            tick(len(outcomes))
    for job in (job for job in waiting if job.follows):
        if lost := [name for name in job.follows if name in failures]:
            failures[job.name] = Error(f"Strategy {job.name!r} chooses among {listing(lost)}, which failed.")
        else:
            collect(walk(plan.panel, *task([job], _peers(plan, store, job.follows), True)))
    return {name: failures[name] for name in plan.jobs if name in failures}


def _tick(progress: Progress, stage: str, total: int, done: float) -> None:
    progress(stage, done / total)


def forecast(
    panel: Panel,
    model: int,
    forecaster: ForecastModel,
    rows: list[int],
    tick: Callable[[float], None] | None,
    with_state: bool = False,
    tap: Tap | None = None,
) -> tuple[int, dict[int, Views | None] | Error, str | None]:
    """The first pass: one model's views on some rows, or the error that stopped it, and its final state."""
    memo: dict[Hashable, object] = {} if tap is None else {TAP: tap}
    views = {}
    try:
        forecaster = fresh(forecaster)
        for row in rows:
            views[row] = views_of(forecaster, History(panel, row, memo))
            if tick is not None:
                tick(1)
    except Error as error:
        return model, error, None
    return model, views, state_of(forecaster) if with_state else None


def state_of(forecaster: ForecastModel) -> str | None:
    """A digest of all that a forecaster holds, or None if it is frozen."""
    try:
        return Fingerprint(forecaster).digest if may_keep_state(forecaster) else None
    except Exception:  # A state that cannot be read equals no other, and must not end the run.
        return uuid.uuid4().hex


def forecast_all(
    plan: Plan, workers: Workers, store: Store, progress: Progress | None, only: Container[int] | None = None
) -> dict[int, Error]:
    """Add the forecasts that `store` lacks, of every model or of `only` some, and return each one's error."""
    missing = [
        [row for row in model.rows.tolist() if row not in store.forecasts.get(number, ())]
        if only is None or number in only
        else []
        for number, model in enumerate(plan.models)
    ]
    tick = None if progress is None else partial(_tick, progress, "Forecasts", sum(map(len, missing)))
    tasks = [
        (number, model.forecaster, block.tolist(), tick if workers.local else None, store.keeps_states)
        for number, (model, rows) in enumerate(zip(plan.models, missing, strict=True))
        for block in np.array_split(rows, 1 if may_keep_state(model.forecaster) else workers.count)
        if len(block)
    ]
    broken: dict[int, Error] = {}
    for number, views, state in workers.map(forecast, tasks):
        if isinstance(views, Error):
            broken.setdefault(number, views)
            continue
        store.add_forecasts(number, views, state)
        if tick is not None and not workers.local:
            tick(len(views))
    for number, (forecaster, _) in enumerate(plan.models):
        if number not in broken and (isinstance(forecaster, Signal) or not is_built_in(forecaster)):
            try:
                check_scale(forecaster, store.forecasts.get(number, {}).values(), plan.panel)
            except ForecasterError as error:
                broken[number] = error
    return broken


def _peers(plan: Plan, store: Store, names: Sequence[str]) -> dict[str, Peer]:
    first_trade, wanted, peers = plan.setup.first_trade, set(names), {}
    for name in store.finished():
        if name in wanted:
            backtest = store.backtest(name)
            peers[name] = peer(plan.panel, first_trade, backtest.weights, backtest.account.returns)
    return {name: peers[name] for name in names}

"""One strategy of a study run again under other settings, with the work that still holds done once."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from blresearch.backtest.execute import Progress, execute, forecast
from blresearch.backtest.plan import Plan
from blresearch.backtest.stores import Store
from blresearch.backtest.workers import Workers, one_blas_thread
from blresearch.core.arrays import Mask
from blresearch.core.components import key
from blresearch.core.errors import Error
from blresearch.market import Panel
from blresearch.market.references import MarketIndex
from blresearch.results import strategy_tables
from blresearch.results.digests import MarketDigests
from blresearch.results.run import Run
from blresearch.risk.estimates import Estimates
from blresearch.study.settings import StudySettings
from blresearch.views.forecasts.base import ForecastModel
from blresearch.views.forecasts.calling import may_keep_state
from blresearch.views.forecasts.placebo import Placebo, Player, Recorder, Tape
from blresearch.views.forecasts.views import Views

Made = dict[int, dict[int, Views | None]]
"""Forecasts by model, then by row."""


class Outcome(NamedTuple):
    """A strategy's row of the `summary` table, and its `returns` table by date."""

    summary: dict[str, object]
    returns: pd.DataFrame


@dataclass(frozen=True)
class Rerun:
    """One strategy, planned. It holds no market, so that it can go to a worker that has one."""

    name: str
    plan: Plan
    benchmark: str | MarketIndex | None
    risk_aversion: float
    bars: int
    tradable: Mask | None
    """Its universe, if that is not the market's."""

    @classmethod
    def of(cls, study: StudySettings, panel: Panel, name: str, members: Mask | None = None) -> "Rerun":
        """The strategy `name` as the whole study would run it, on the `members` alone if they are given."""
        if members is not None:
            panel = replace(panel, tradable=panel.tradable & members)
        study = study.narrowed(name, panel)
        plan = study.plan(panel)
        panel, reference, plan.panel = plan.panel, study.reference(plan), cast(Panel, None)
        tradable = None if members is None else panel.tradable
        return cls(name, plan, reference, study.scoring_risk_aversion, len(panel.days), tradable)

    def with_setup(self, **changes: object) -> "Rerun":
        """A copy with some fields of its plan's `Setup` changed."""
        plan = copy(self.plan)
        plan.setup = replace(plan.setup, **changes)  # type: ignore[arg-type]
        return replace(self, plan=plan)

    def run(self, panel: Panel, forecasts: Made, estimates: Estimates | None = None) -> Outcome:
        """Run it. The `forecasts` and the `estimates` gain what they lack."""
        plan, store = self.with_setup(estimates=estimates).plan, Store()
        plan.panel, store.forecasts = panel.head(self.bars), forecasts
        if self.tradable is not None:
            plan.panel = replace(plan.panel, tradable=self.tradable)
        with one_blas_thread():
            for error in execute(plan, Workers(plan.panel), store).values():
                raise error
        run = Run(plan, store, self.benchmark, self.risk_aversion, list, MarketDigests(plan.panel))
        own = run, self.name, store.backtest(self.name)
        returns = pd.DataFrame(strategy_tables.returns(*own)).set_index("date")
        return Outcome(dict(strategy_tables.summary(*own)[0]), returns)

    @property
    def view_models(self) -> list[int]:
        """The models behind its views, or behind those of the strategies that it chooses among."""
        return sorted(
            {model for job in self._own_jobs for model in self.plan.jobs[job].models.get("views", ())}
        )

    @property
    def _own_jobs(self) -> list[str]:
        return [self.name, *self.plan.jobs[self.name].follows]

    def on_placebo(
        self, panel: Panel, forecasts: Made, tapes: Mapping[int, Tape], placebo: Placebo
    ) -> tuple["Rerun", Made]:
        """A copy whose views are the placebo's, and its forecasts. A model with a tape is trained again.

        The placebos are further models, so a prior or a benchmark that uses the real ones keeps them.
        """
        setup, count, made = self.plan.setup, len(self.plan.models), dict(forecasts)
        for model in self.view_models:
            forecaster, rows = self.plan.models[model]
            if tape := tapes.get(model):
                made[count + model] = _made(
                    forecast(panel, model, forecaster, rows.tolist(), None, tap=Player(tape, placebo))[1]
                )
            else:
                made[count + model] = placebo.forecasts(forecasts.get(model, {}))
        other = self.with_setup(names=2 * setup.names, stated=2 * setup.stated)
        other.plan.models, other.plan.jobs = [], dict(self.plan.jobs)
        for name in self._own_jobs:
            job = self.plan.jobs[name]
            if views := tuple(count + model for model in job.models.get("views", ())):
                other.plan.jobs[name] = job._replace(models=job.models | {"views": views})
        return other, made


class SharedForecasts:
    """The forecasts of reruns on the market's own universe, each made once."""

    def __init__(self, workers: Workers, progress: Progress | None) -> None:
        self._workers, self._progress = workers, progress
        self._made: dict[Hashable, dict[int, Views | None]] = {}
        self.tapes: dict[int, Tape] = {}

    def make_first(self, rerun: Rerun, taped: bool) -> None:
        """Make all of a first rerun's forecasts, and if `taped` keep the inputs that its models read."""
        tasks = [
            (number, model.forecaster, block.tolist(), taped)
            for number, model in enumerate(rerun.plan.models)
            for block in np.array_split(
                model.rows, 1 if taped or may_keep_state(model.forecaster) else self._workers.count
            )
        ]
        self._make("Forecasts", [model.forecaster for model in rerun.plan.models], tasks)

    def make_rest(self, reruns: Iterable[Rerun]) -> None:
        """Add the other dates of frozen models in one pass, in which a model that learns is trained once."""
        wanted: dict[Hashable, tuple[ForecastModel, set[int]]] = {}
        for rerun in reruns:
            for forecaster, rows in rerun.plan.models if rerun.tradable is None else ():
                if not may_keep_state(forecaster):
                    wanted.setdefault(key(forecaster), (forecaster, set()))[1].update(rows.tolist())
        tasks = [
            (number, forecaster, block.tolist(), False)
            for number, (identity, (forecaster, rows)) in enumerate(wanted.items())
            for block in np.array_split(
                sorted(rows - self._made.get(identity, {}).keys()), self._workers.count
            )
            if len(block)
        ]
        self._make("Forecasts on other days", [forecaster for forecaster, _ in wanted.values()], tasks)

    def holding(self, rerun: Rerun) -> Made:
        """Those that hold for a rerun. A model that may keep state must have seen the same dates."""
        found: Made = {}
        for number, (forecaster, planned) in enumerate(rerun.plan.models if rerun.tradable is None else ()):
            made, rows = self._made.get(key(forecaster), {}), planned.tolist()
            if not may_keep_state(forecaster) or rows == list(made)[: len(rows)]:
                found[number] = {row: made[row] for row in rows if row in made}
        return found

    def _make(self, stage: str, models: list[ForecastModel], tasks: Sequence[tuple[object, ...]]) -> None:
        for number, views, tape in self._workers.map(_forecast, tasks):
            # A model that fails does so again in each rerun that needs it, which then reports the error.
            if not isinstance(views, Error):
                self._made.setdefault(key(models[number]), {}).update(views)
            if tape:
                self.tapes[number] = tape
            if self._progress is not None:
                self._progress(stage, 1 / len(tasks))


def _forecast(
    panel: Panel, number: int, forecaster: ForecastModel, rows: list[int], taped: bool
) -> tuple[int, dict[int, Views | None] | Error, Tape]:
    recorder = Recorder()
    views = forecast(panel, number, forecaster, rows, None, tap=recorder if taped else None)[1]
    return number, views, recorder.tape


def _made(views: dict[int, Views | None] | Error) -> dict[int, Views | None]:
    if isinstance(views, Error):
        raise views
    return views

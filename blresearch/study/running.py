"""Running a study, in memory or into a folder."""

import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from blresearch.backtest.execute import Progress, execute
from blresearch.backtest.plan import Plan
from blresearch.backtest.stores import DiskStore, Store
from blresearch.backtest.workers import one_blas_thread, start_workers
from blresearch.core.arrays import alike
from blresearch.core.components import fields_of, key
from blresearch.core.errors import ConfigError, Error, listing
from blresearch.core.storage import MANIFEST
from blresearch.market import Event, Market
from blresearch.results.folder import RunFolder, commit, write_json
from blresearch.results.run import Run
from blresearch.results.tables import BuiltTables, write_tables
from blresearch.sources.base import Source
from blresearch.study.manifest import Provenance
from blresearch.study.result import Result, load_result
from blresearch.study.settings import StudySettings
from blresearch.study.updating import (
    model_keys,
    refuse_losses,
    reuse_forecasts,
    save_forecasts,
    update_record,
)


def as_market(market: Market | Source, user: str = "A study") -> Market:
    """`market`, loaded if it is a source. `user` names what needs it."""
    if isinstance(market, Source):
        return market.load()
    if not isinstance(market, Market):
        raise ConfigError(f"{user} needs a Market, not a {type(market).__name__}. Use Market(prices=...).")
    return market


class Runner:
    """One run of a study. `Study.run` gives the meaning of the arguments."""

    def __init__(
        self,
        study: StudySettings,
        data: Market | Source,
        n_jobs: int = 1,
        scheduler: object = None,
        progress: bool = False,
    ) -> None:
        self._study, self._market = study, as_market(data)
        self._n_jobs, self._scheduler, self._progress = n_jobs, scheduler, progress
        self.plan = study.plan(self._market.panel)
        self._benchmark = study.reference(self.plan)
        source = data if isinstance(data, Source) else None
        self._provenance = Provenance(study, self.plan.panel, self._market, source)
        self._failures: dict[str, Error] = {}

    def in_memory(self, store: Store | None = None) -> Result:
        """Run it, apart from the work that is in `store` already."""
        with progress_bars(self._progress) as report:
            run = self._work(store or Store(), report)
        manifest = partial(self._provenance.manifest, run, self._failures)
        result = Result(BuiltTables(run), run.names, run.panel.assets.index, manifest)
        if self._failures:
            raise self._failure(result if run.names else None, "the error's .result")
        return result

    def into(self, out: Path, *, resume: bool, update: bool, overwrite: bool) -> Result:
        """Run it, and save it in the folder `out`."""
        folder, keys = RunFolder(out, self._provenance.fingerprint), model_keys(self.plan)
        with folder.claimed(), progress_bars(self._progress) as report, one_blas_thread():
            old = load_result(out) if update and folder.has_run() else None
            if old is not None and not overwrite:
                refuse_losses(old, self.plan)
            if not folder.prepare(resume=resume, update=update, overwrite=overwrite):
                return load_result(out)
            store = DiskStore(folder.tasks)
            self.plan.record_conditioning()
            reuse = (
                {} if old is None else reuse_forecasts(old, self.plan, keys, store, self._provenance.digests)
            )
            run = self._work(store, report)
            if run.names:
                saved = self._save(run, keys, folder.staging, report or (lambda *_: None))
                notes = {} if old is None else {"update": update_record(old, saved, self.plan.panel, reuse)}
                write_json(folder.staging / MANIFEST, saved.manifest | notes)
            if self._failures:
                folder.record_state(failed=True)
                raise self._failure(load_result(folder.staging) if run.names else None, str(folder.staging))
            commit(out)
            return load_result(out)

    def _work(self, store: Store, report: Progress | None) -> Run:
        study, plan = self._study, self.plan
        with start_workers(
            plan.panel, self._n_jobs, self._scheduler, lambda: self._provenance.code
        ) as workers:
            self._failures = execute(plan, workers, store, report)
        notes = _tau_notes(plan, store)
        for note in notes:
            warnings.warn(note.detail, stacklevel=4)
        events = partial(self._events, notes)  # A closure would keep the result from being pickled.
        return Run(
            plan, store, self._benchmark, study.scoring_risk_aversion, events, self._provenance.digests
        )

    def _events(self, notes: list[Event]) -> list[Event]:
        last = self.plan.panel.dates[-1]
        return [each for each in self._market.events if each.date is None or each.date <= last] + notes

    def _save(self, run: Run, keys: list[str], folder: Path, report: Progress) -> Result:
        """Write every file but the manifest."""
        from blresearch.present.report import write_conclusions

        (folder / MANIFEST).unlink(missing_ok=True)
        content = self._provenance.manifest(run, self._failures)
        content["forecasts_sha256"] = save_forecasts(folder, keys, run.store)
        write_tables(run, folder, content["run"], partial(report, "Saving"))
        result = Result.stored(folder, content)
        write_conclusions(result, result.compare(), folder)
        return result

    def _failure(self, result: Result | None, where: str) -> Error:
        (_, first), *rest = self._failures.items()
        error = first.advising(f"\n{listing(name for name, _ in rest)} failed as well.") if rest else first
        if result is not None:
            error = error.advising(f"\nThe other strategies finished, and their results are in {where}.")
        error.result = result
        return error


def _tau_notes(plan: Plan, store: Store) -> list[Event]:
    """A note if some strategies differ only in τ, and τ made no difference to them."""
    settings = {name: fields_of(plan.jobs[name].strategy) or {} for name in store.finished()}
    if len({key(each["tau"]) for each in settings.values() if "tau" in each}) < 2:
        return []
    seen: dict[Hashable, tuple[str, Hashable, np.ndarray]] = {}
    unmoved: dict[str, None] = {}
    for name, each in settings.items():
        tau, returns = key(each.pop("tau", None)), store.backtest(name).account.returns.copy()
        first, first_tau, first_returns = seen.setdefault(key(each), (name, tau, returns))
        if tau != first_tau and alike(returns, first_returns, 1e-10):
            unmoved |= dict.fromkeys((first, name))
    if not unmoved:
        return []
    detail = (
        f"tau cancels out of {listing(unmoved, most=4)}: their confidence rule scales Ω with it. Sweep the "
        'confidence instead; tau matters under Proportional, given variances or risk="predictive".'
    )
    return [Event(None, "tau_cancels", None, detail)]


@contextmanager
def progress_bars(shown: bool) -> Iterator[Progress | None]:
    """A bar for each stage, on standard error, that vanishes at the end."""
    if not shown:
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress as Bars
    from rich.progress import TaskID

    console = Console(stderr=True)
    stages: dict[str, TaskID] = {}
    with Bars(
        console=console, transient=True, disable=not (console.is_terminal or console.is_jupyter)
    ) as bars:

        def report(stage: str, share: float) -> None:
            if stage not in stages:
                stages[stage] = bars.add_task(stage, total=1.0)
            bars.advance(stages[stage], share)

        yield report

"""Running a study, in memory or into a folder."""

import warnings
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from blresearch.components.fingerprint import Fingerprint
from blresearch.engine.execute import execute
from blresearch.engine.stores import DiskStore, Store
from blresearch.engine.workers import hire, one_blas_thread
from blresearch.errors import ConfigError, Error, listing
from blresearch.market import Event, Market
from blresearch.results.folder import MANIFEST, RunFolder, write_json
from blresearch.results.run import Run
from blresearch.results.tables import BuiltTables, write_tables
from blresearch.sources.base import Source
from blresearch.study.manifest import fingerprint, manifest
from blresearch.study.notes import tau_notes
from blresearch.study.progress import progress_bars
from blresearch.study.result import Result, load_result

if TYPE_CHECKING:
    from blresearch.study.study import Study


def as_market(market: Market | Source) -> Market:
    """`market`, loaded if it is a source."""
    if isinstance(market, Source):
        return market.load()
    if not isinstance(market, Market):
        raise ConfigError(f"A study runs on a Market, not a {type(market).__name__}. Use Market(prices=...).")
    return market


def run_study(
    study: "Study",
    data: Market | Source,
    out: str | Path | None,
    n_jobs: int,
    scheduler: Any,
    resume: bool,
    overwrite: bool,
    progress: bool,
) -> Result:
    """See `Study.run`."""
    if out is None and (resume or overwrite):
        raise ConfigError("resume and overwrite apply to a run folder. Give out= as well.")
    if resume and overwrite:
        raise ConfigError("Choose resume or overwrite, not both.")
    market, source = as_market(data), data if isinstance(data, Source) else None
    plan = study.plan(market.panel)
    code = cache(partial(Fingerprint, study))
    identity = cache(lambda: fingerprint(study, plan.panel, code()))

    def work(store: Store, report: Any) -> tuple[Run, dict[str, Error]]:
        with hire(plan.panel, n_jobs, scheduler, lambda: code().modules) as workers:
            failures = execute(plan, workers, store, report)
        notes = tau_notes(plan, store)
        for note in notes:
            warnings.warn(note.detail, stacklevel=4)

        def events() -> list[Event]:
            return [*(e for e in market.events if e.date is None or e.date <= plan.panel.dates[-1]), *notes]

        return Run(plan, store, study.benchmark, study.scoring_risk_aversion, events), failures

    if out is None:
        with progress_bars(progress) as report:
            run, failures = work(Store(), report)
        result = Result(
            BuiltTables(run),
            run.names,
            plan.panel.assets.index,
            lambda: manifest(study, source, market, run, failures, identity()),
        )
        if failures:
            raise _failure(failures, result if run.names else None, "the error's .result")
        return result

    folder = RunFolder(Path(out).expanduser().absolute(), identity())
    with folder.claimed(resume, overwrite), progress_bars(progress) as report:
        if folder.complete:
            return load_result(folder.path)
        run, failures = work(DiskStore(folder.tasks), report)
        if run.names:
            with one_blas_thread():
                _save(run, folder.staging, manifest(study, source, market, run, failures, identity()), report)
        if failures:
            folder.give_up()
            raise _failure(failures, load_result(folder.staging) if run.names else None, str(folder.staging))
        folder.commit()
        return load_result(folder.path)


def _save(run: Run, folder: Path, content: dict[str, Any], report: Any) -> None:
    from blresearch.report import write_conclusions

    (folder / MANIFEST).unlink(missing_ok=True)
    write_tables(run, folder, content["run"], partial(report or (lambda *_: None), "Saving"))
    result = Result.stored(folder, content)
    write_conclusions(result, result.compare(), folder)
    write_json(folder / MANIFEST, content)


def _failure(failures: dict[str, Error], result: Result | None, where: str) -> Error:
    (_, first), *rest = failures.items()
    message = str(first)
    if rest:
        message += f"\n{listing(name for name, _ in rest)} failed as well."
    if result is not None:
        message += f"\nThe results of the other {len(result.strategies)} strategies are in {where}."
    error = type(first)(message)
    error.result, error.__cause__ = result, first.__cause__
    return error

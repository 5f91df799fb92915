"""`Study.robustness`: the variants of a strategy, their runs, and the `Robustness` that they give."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from blresearch.analysis.inference.differences import block_starts
from blresearch.analysis.robustness import CHECKS, SAMPLED, RobustnessFigures, loss_pvalue
from blresearch.backtest.dates import period_bars
from blresearch.backtest.execute import Progress
from blresearch.backtest.workers import Workers, start_workers
from blresearch.core.arrays import Mask
from blresearch.core.components import component
from blresearch.core.components.fingerprint import Fingerprint
from blresearch.core.components.grids import replace
from blresearch.core.errors import ConfigError, Error, suggestion
from blresearch.core.spans import is_daily, to_bars
from blresearch.core.storage import save_tables
from blresearch.market import Market, Panel
from blresearch.present.document import Paragraphs, write_page
from blresearch.present.robustness import findings, page_html, ranges
from blresearch.results.schemas import SCHEMAS
from blresearch.results.strategy_tables import performance
from blresearch.risk.estimates import Estimates
from blresearch.study.reruns import Made, Outcome, Rerun, SharedForecasts
from blresearch.study.running import progress_bars
from blresearch.study.settings import StudySettings
from blresearch.views.forecasts.calling import as_list
from blresearch.views.forecasts.placebo import Placebo, Tape

PAGE = "robustness.html"
_MOST_DAYS = 21
_MOST_LABELS = 50
_PERIODS = 3
_TASKS_PER_WORKER = 4
Label = tuple[str, str]
"""A check and a variant."""
Variants = Iterator[tuple[str, Callable[[], Rerun]]]


class Robustness(RobustnessFigures):
    """One strategy under each check. `Study.robustness` makes it, and docs/robustness.md explains it.

    Attributes
    ----------
    table : pandas.DataFrame
        `check`, `variant`, the summary's columns, `loss_pvalue` and `failure`. The first check is "base".
    strategy, metric : str
        The strategy's name, and the ratio that it is judged by.
    pvalue : float
        The share of the placebos, with the strategy counted among them, whose ratio is as high as its own.
    depends_on : dict
        By check, the variants that the verdict names.
    skipped : dict
        By check, why it does not apply.

    Examples
    --------
    >>> import blresearch as bl
    >>> study = bl.Study({"equal": bl.Hold(bl.EqualWeight())})
    >>> study.robustness(bl.Simulated(years=2), checks="costs").table.check.tolist()
    ['base', 'costs']
    """

    def verdict(self) -> str:
        """What the result depends on and how it compares with the placebos, with one paragraph a line."""
        return Paragraphs("\n".join(findings(self)))

    def report(self, path: str | Path) -> None:
        """Write the verdict, the charts and the table as one page that opens offline.

        Parameters
        ----------
        path : str or Path
            The HTML file. One that blresearch did not write is never replaced.
        """
        write_page(path, page_html(self))

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the table as robustness.parquet, and the page as robustness.html.

        Parameters
        ----------
        folder : str or Path
            Where to write. Files of other names are left alone.
        overwrite : bool
            Replace different checks that are there. No other file is ever replaced.
        """
        tables, pages = {"robustness": self.table.assign(strategy=self.strategy)}, {PAGE: page_html(self)}
        save_tables(Path(folder).expanduser(), "robustness", tables, pages, version=1, overwrite=overwrite)

    def __repr__(self) -> str:
        return f"Robustness of {self.strategy}, by {self.metric}\n{ranges(self).round(2)}\n\n{self.verdict()}"


@component
class Request:
    """The arguments of `robustness`, validated."""

    checks: Annotated[tuple[str, ...], BeforeValidator(as_list)]
    placebos: Annotated[int, Field(ge=19, le=9999)]
    retrain: bool
    category: str | None
    metric: Literal["sharpe", "information_ratio"] | None
    seed: Annotated[int, Field(ge=0)]

    def __post_init__(self) -> None:
        for check in self.checks:
            if check not in CHECKS:
                raise ConfigError(f"There is no check {check!r}. {suggestion(check, CHECKS)}")


class _NotApplicableError(ConfigError):
    """Says why a check does not apply."""


class _Checks:
    """The variants of one strategy. A method for each check gives their names, and how to plan them."""

    def __init__(self, study: StudySettings, panel: Panel, name: str, category: str | None) -> None:
        self._study, self._panel, self._name, self._category = study, panel, name, category
        self.base = Rerun.of(study, panel, name)
        self._setup = self.base.plan.setup
        self.breadths: dict[Label, float] = {}
        """The share of the assets in each smaller universe."""

    def _with(self, **changes: object) -> Callable[[], Rerun]:
        return partial(Rerun.of, replace(self._study, changes), self._panel, self._name)

    def rebalance_day(self) -> Variants:
        bars = period_bars(self._study.rebalance, self._panel.periods_per_year)
        if bars < 2:
            raise _NotApplicableError("The study decides on every bar.")
        days = min(bars, _MOST_DAYS)
        for offset in sorted((self._study.rebalance_offset + np.arange(1, days) * bars // days) % bars):
            yield f"offset {offset}", self._with(rebalance_offset=int(offset))

    def delay(self) -> Variants:
        periods = self._panel.periods_per_year
        for bars in (1, to_bars("1w", periods)) if is_daily(periods) else (1,):
            lag = self._setup.trading.lag + bars
            yield f"lag {lag}", self._with(lag=lag)

    def costs(self) -> Variants:
        trading = self._setup.trading
        costs = trading.costs
        if not (costs.charges_trading or costs.borrow.values.any() or costs.financing.values.any()):
            raise _NotApplicableError("The study has no costs of trading or borrowing.")
        yield "doubled", partial(self.base.with_setup, trading=trading._replace(costs=costs.times(2)))

    def universe(self) -> Variants:
        universes = dict(_universes(self._panel, self._category, self.base.bars))
        if not universes:
            raise _NotApplicableError('The market has no caps, and no category named "sector".')
        rows = self._setup.decisions
        for variant, members in universes.items():
            self.breadths["universe", variant] = members[rows].mean(where=self._panel.tradable[rows])
            yield variant, partial(Rerun.of, self._study, self._panel, self._name, members)

    def period(self) -> Variants:
        lag, day, last = self._setup.trading.lag, self._panel.day, self.base.bars - 1
        decisions = self._setup.decisions[self._setup.decisions + lag < last]
        if len(decisions) < 2 * _PERIODS:
            raise _NotApplicableError(f"The study has fewer than {2 * _PERIODS} decisions.")
        starts = decisions[block_starts(len(decisions), _PERIODS)]
        for start, end in zip(starts, [*(starts[1:] + lag), last], strict=True):
            yield f"{day(start)} to {day(end)}", self._with(start=day(start), end=day(end))


def _universes(panel: Panel, category: str | None, bars: int) -> Iterator[tuple[str, Mask]]:
    """Bar by asset: the members above and up to each day's median cap, and those without each label."""
    if panel.caps is not None:
        caps = pd.DataFrame(np.where(panel.tradable, panel.caps, np.nan))
        median = caps.median(axis=1)
        yield "large caps", caps.gt(median, axis=0).to_numpy()
        yield "small caps", caps.le(median, axis=0).to_numpy()
    if category is None and "sector" not in panel.categories:
        return
    table, labels = panel.category(category or "sector")
    codes = table[:]
    used = np.setdiff1d(codes[:bars][panel.tradable[:bars]], -1)
    if len(used) > _MOST_LABELS:
        raise ConfigError(
            f"The category {category or 'sector'!r} has {len(used)} labels, and the limit is {_MOST_LABELS}. "
            "Give a coarser one as category=, or leave the universe out of checks=."
        )
    for code in sorted(used, key=labels.__getitem__):
        yield f"without {labels[code]}", codes != code


def _regimes(base: Outcome, panel: Panel, risk_aversion: float) -> dict[Label, Outcome]:
    """The months in which the benchmark, or else the average member, beat cash; and the others."""
    bars = base.returns
    rows = panel.dates.searchsorted(bars.index)
    market = bars.benchmark_return
    if not (market - panel.cash[rows]).std() > 1e-8:
        market = pd.DataFrame(panel.returns[rows], bars.index).where(panel.tradable[rows - 1]).mean(axis=1)
    growth = (1 + market) / (1 + panel.cash[rows])
    rising = growth.groupby(bars.index.to_period("M")).transform("prod").to_numpy() > 1
    found = {}
    for variant, kept in (("rising markets", rising), ("falling markets", ~rising)):
        if kept.sum() > 1:
            part = bars[kept]
            columns = {name: column.to_numpy() for name, column in part.items()}
            row = performance(columns, panel.years[rows[kept]].sum(), panel.periods_per_year, risk_aversion)
            labels = {"benchmark": base.summary["benchmark"], "start": part.index[0], "end": part.index[-1]}
            found["regime", variant] = Outcome(row | labels, part)
    return found


def _run_variant(
    panel: Panel, label: Label, rerun: Rerun, forecasts: Made, estimates: Estimates | None
) -> dict[Label, Outcome | Error]:
    try:
        return {label: rerun.run(panel, forecasts, estimates)}
    except Error as error:
        return {label: error}


def _run_placebos(
    panel: Panel,
    numbers: Sequence[int],
    seed: int,
    base: Rerun,
    forecasts: Made,
    tapes: Mapping[int, Tape],
    estimates: Estimates,
) -> dict[Label, Outcome | Error]:
    found: dict[Label, Outcome | Error] = {}
    for number in numbers:
        try:
            rerun, made = base.on_placebo(panel, forecasts, tapes, Placebo(panel, seed, number))
            found["placebo", str(number)] = Outcome(rerun.run(panel, made, estimates).summary, pd.DataFrame())
        except Error as error:
            found["placebo", str(number)] = error
    return found


def robustness(
    study: StudySettings,
    market: Market,
    name: str,
    asked: Request,
    n_jobs: int,
    scheduler: object,
    progress: bool,
) -> Robustness:
    """See `Study.robustness`."""
    checks = _Checks(study, market.panel, name, asked.category)
    base, wanted = checks.base, [check for check in CHECKS if check in (asked.checks or CHECKS)]
    if asked.category is not None and "universe" not in wanted:
        raise ConfigError("category is for the check of the universe. Add that to checks, or leave it out.")
    skipped, variants = {}, dict[Label, Rerun | Error]()
    for check in (check for check in wanted if check not in ("regime", "placebo")):
        try:
            for variant, make in getattr(checks, check)():
                try:
                    variants[check, variant] = make()
                except Error as error:
                    variants[check, variant] = error
        except _NotApplicableError as reason:
            skipped[check] = str(reason)
    if "placebo" in wanted and not base.view_models:
        skipped["placebo"] = "The strategy has no views or forecasts."
    placebos = range(1, asked.placebos + 1) if "placebo" in wanted and base.view_models else range(0)

    panel = market.panel.head(base.bars)
    with (
        start_workers(panel, n_jobs, scheduler, partial(Fingerprint, study)) as workers,
        progress_bars(progress) as report,
    ):
        shared, estimates = SharedForecasts(workers, report), Estimates()
        shared.make_first(base, taped=asked.retrain and bool(placebos))
        first = base.run(panel, shared.holding(base), estimates)
        metric = _metric(asked.metric, first, base)
        found = _run_all(base, variants, placebos, asked.seed, workers, shared, estimates, report)
    if "regime" in wanted and first.summary["ruined"] is not None:
        skipped["regime"] = "The strategy was ruined."
    elif "regime" in wanted:
        found |= _regimes(first, panel, base.risk_aversion)
    ordered = sorted(found.items(), key=lambda item: CHECKS.index(item[0][0]))
    table = _table({("base", ""): first, **dict(ordered)}, first, metric, checks.breadths)
    return Robustness(table, name, metric, skipped, study.title or market.description)


def _metric(given: str | None, outcome: Outcome, base: Rerun) -> str:
    """The information ratio, unless the strategy has no benchmark or does nothing but hold it."""
    holds = base.plan.jobs[base.name].strategy.passive and base.benchmark in (None, base.name)
    active = outcome.summary["benchmark"] is not None and not holds
    if given == "information_ratio" and not active:
        raise ConfigError(f"{base.name!r} has no information ratio. Give the study another benchmark.")
    return given or ("information_ratio" if active else "sharpe")


def _run_all(
    base: Rerun,
    variants: Mapping[Label, Rerun | Error],
    placebos: range,
    seed: int,
    workers: Workers,
    shared: SharedForecasts,
    estimates: Estimates,
    report: Progress | None,
) -> dict[Label, Outcome | Error]:
    """The outcome of each variant and placebo, in that order. A worker's task has estimates of its own."""
    reruns = {label: each for label, each in variants.items() if isinstance(each, Rerun)}
    shared.make_rest(reruns.values())
    same_risk = ("delay", "costs", "period") if workers.local else ()
    tasks = (
        (label, rerun, shared.holding(rerun), estimates if label[0] in same_risk else None)
        for label, rerun in reruns.items()
    )
    count = len(placebos) if workers.local else min(_TASKS_PER_WORKER * workers.count, len(placebos))
    common = seed, base, shared.holding(base), shared.tapes, estimates if workers.local else Estimates()
    batches = ((placebos[at::count], *common) for at in range(count))
    found: dict[Label, Outcome | Error] = {
        label: each for label, each in variants.items() if isinstance(each, Error)
    }
    for stage, total, outcomes in (
        ("Checks", len(reruns), workers.map(_run_variant, tasks)),
        ("Placebos", len(placebos), workers.map(_run_placebos, batches)),
    ):
        for each in outcomes:
            found |= each
            if report is not None:
                report(stage, len(each) / total)
    return {label: found[label] for label in [*variants, *(("placebo", str(number)) for number in placebos)]}


def _table(
    outcomes: Mapping[Label, Outcome | Error], base: Outcome, metric: str, breadths: Mapping[Label, float]
) -> pd.DataFrame:
    def judged(bars: pd.DataFrame) -> pd.Series:
        return bars.excess_return if metric == "sharpe" else bars["return"] - bars.benchmark_return

    rows = []
    for (check, variant), outcome in outcomes.items():
        row: dict[str, object] = {"check": check, "variant": variant}
        if isinstance(outcome, Error):
            row["failure"] = str(outcome)
        else:
            row |= outcome.summary
            if check in SAMPLED:
                breadth = breadths.get((check, variant), 1.0)
                row["loss_pvalue"] = loss_pvalue(judged(base.returns), judged(outcome.returns), breadth)
        rows.append(row)
    summary = SCHEMAS["summary"].empty_table().to_pandas().dtypes.drop("strategy").to_dict()
    types = {"check": "str", "variant": "str"} | summary | {"benchmark": "str"}
    types |= {"loss_pvalue": float, "failure": "str"}
    table = pd.DataFrame(rows, columns=list(types)).astype(types)
    tested = table.groupby("check").loss_pvalue.transform("count")
    return table.assign(loss_pvalue=(table.loss_pvalue * tested).clip(upper=1))

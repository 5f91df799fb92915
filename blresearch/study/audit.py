"""The audit: does anything that a study decided depend on what came later?

It runs the study again on data that is cut short or scrambled, looks for forecasts that fit the coming
returns better than any honest one does, and replays the trades in vectorbt.
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.backtest.execute import execute
from blresearch.backtest.plan import Plan
from blresearch.backtest.stores import Store
from blresearch.backtest.workers import Workers, one_blas_thread
from blresearch.core.arrays import Positions, alike
from blresearch.core.errors import ConfigError, listing
from blresearch.core.spans import to_bars
from blresearch.market import Market, Panel
from blresearch.results import Record
from blresearch.results.skill import ForecastHistory, ForecastScores, ForwardReturns
from blresearch.sources.base import Source
from blresearch.study.running import Runner, as_market
from blresearch.study.settings import StudySettings
from blresearch.views.forecasts.views import Views

_SAME = 1e-9  # Equal inputs give equal numbers. This leaves room for a learner's threads to sum in any order.
_UNCHECKED = "unchecked"
_REPLAY_GAP = 1e-8
_MOST_REPLAYS = 25
_SCRAMBLED_DECISIONS = 13
_MONTH = 1 / 12


class Finding(NamedTuple):
    """One row of `Audit.findings`."""

    kind: str
    component: str
    strategy: str | None
    date: pd.Timestamp | None
    detail: str


@dataclasses.dataclass(frozen=True, eq=False)
class Audit:
    """What `Study.audit` found. Print it for a summary.

    Examples
    --------
    >>> import blresearch as bl
    >>> study = bl.Study({"equal": bl.Hold(bl.EqualWeight())})
    >>> audit = study.audit(bl.Simulated(assets=3, years=1), replay=False)
    >>> audit.passed, len(audit.findings)
    (True, 0)
    """

    findings: pd.DataFrame
    """kind, component, strategy, date and detail. A component is named once, on its first date."""
    dates: list[pd.Timestamp]
    """The decisions after which the data was cut and scrambled."""
    unchecked: list[str]
    """Strategies that failed on some of the altered data, and could not be compared there."""
    replay_gaps: pd.Series
    """For each strategy replayed, the largest relative difference between vectorbt's wealth and ours."""

    @property
    def passed(self) -> bool:
        """Whether nothing was found."""
        return bool(self.findings.empty)

    def __repr__(self) -> str:
        lines = [
            "The audit passed." if self.passed else "The audit failed.",
            f"The data was cut and scrambled after {', '.join(f'{date:%Y-%m-%d}' for date in self.dates)}.",
        ]
        if self.unchecked:
            lines.append(f"{listing(self.unchecked)} failed on some of it, and could not be compared there.")
        if len(self.replay_gaps):
            lines.append(
                f"vectorbt's wealth differs from ours by at most {self.replay_gaps.max():.1e}, "
                f"over {len(self.replay_gaps)} of the strategies."
            )
        for kind, component, strategy, date, detail in self.findings.itertuples(index=False):
            where = ("" if pd.isna(strategy) else f" in {strategy!r}") + (
                "" if pd.isna(date) else f" on {date:%Y-%m-%d}"
            )
            lines.append(f"- {kind}: {component}{where}. {detail}")
        return "\n".join(lines)


def audit(study: StudySettings, data: Market | Source, dates: int, seed: int, replay: bool) -> Audit:
    """See `Study.audit`."""
    if not isinstance(dates, int) or dates < 1:
        raise ConfigError(f"An audit needs at least one date to cut at, not {dates!r}.")
    market, store, random = as_market(data), Store(), np.random.default_rng(seed)
    runner = Runner(study, market)
    result, plan = runner.in_memory(store), runner.plan
    panel, lag = plan.panel, plan.setup.trading.lag
    usable = plan.setup.decisions[plan.setup.decisions + lag < len(panel.days) - 1]
    rows = [int(random.choice(part)) for part in np.array_split(usable, min(dates, len(usable)))]

    # A repeat comes first, so that randomness is not mistaken for foresight.
    cause = "It changed when the study was run again on the same data. Seed what is random."
    found = list(_changes(study, plan, store, panel, int(usable[-1]), "unrepeatable", cause))
    for row in rows:
        later = usable[usable > row][:_SCRAMBLED_DECISIONS]
        variants = {
            f"cut short after {panel.day(row + lag + 1)}": panel.head(row + lag + 2),
            f"scrambled after {panel.day(row)}": _scrambled(
                panel.head(max([row, *later]) + lag + 2), row, random
            ),
        }
        for how, variant in variants.items():
            found += _changes(
                study, plan, store, variant, row, "look_ahead", f"It changed when the data was {how}."
            )
    first: dict[tuple[str, str | None], Finding] = {}
    for finding in sorted(found, key=lambda finding: (finding.kind != "unrepeatable", finding.date)):
        first.setdefault(finding[1:3], finding)

    findings = [finding for finding in first.values() if finding.kind != _UNCHECKED]
    unchecked = [str(finding.strategy) for finding in first.values() if finding.kind == _UNCHECKED]
    findings += _too_good(plan, store, market)
    gaps = _replay(result, random) if replay else pd.Series(dtype=float)
    for name, gap in gaps[~(gaps <= _REPLAY_GAP)].items():
        findings.append(
            Finding("accounting", "ledger", name, None, f"vectorbt's wealth differs by {gap:.1e}.")
        )
    table = pd.DataFrame(findings, columns=Finding._fields).astype({"date": "datetime64[us]"})
    return Audit(table, [panel.dates[row] for row in rows], unchecked, gaps)


def _scrambled(panel: Panel, row: int, random: np.random.Generator) -> Panel:
    """`panel` with its later numbers shuffled across dates and assets. Who is listed when stays the same."""

    earlier = panel.head(row + 1).arrays()

    def shuffle(name: str, values: np.ndarray) -> np.ndarray:
        if name == "years" or not (values.dtype.kind == "f" or name.startswith("category ")):
            return values
        mixed = values.copy()
        later = mixed[len(earlier[name]) :]
        known = panel.observed[row + 1 :] if name == "excess" else later == later
        later[known] = random.permutation(later[known])
        if values.dtype.kind == "f":
            later[known] *= random.uniform(0.5, 1, np.count_nonzero(known))
        return mixed

    return panel.map(shuffle, len(panel.days))


def _changes(
    study: StudySettings, plan: Plan, store: Store, variant: Panel, last: int, kind: str, cause: str
) -> Iterator[Finding]:
    """The forecasts, and then the other decisions, that differ on `variant` up to row `last`."""
    again, dates, moved = Store(), plan.panel.dates, set()
    with one_blas_thread():
        failures = execute(study.plan(variant, days=plan.panel.days), Workers(variant), again)
    for name, error in failures.items():
        yield Finding(_UNCHECKED, _UNCHECKED, name, dates[last], str(error))
    for model, forecasts in again.forecasts.items():
        differing = (
            row
            for row, views in store.forecasts[model].items()
            if row <= last and not alike(_figures(views), _figures(forecasts.get(row)), _SAME)
        )
        if (row := next(differing, None)) is not None:
            moved.add(model)
            yield Finding(kind, plan.setup.names[model], _first_strategy_with(plan, model), dates[row], cause)
    count = int(np.count_nonzero(plan.setup.decisions <= last))
    for name in again.finished():
        job, backtests = plan.jobs[name], (store.backtest(name), again.backtest(name))
        if any(plan.jobs[each].all_models & moved for each in (name, *job.follows)):
            continue
        shared = min(count, *(len(backtest.weights) for backtest in backtests))
        # Each stage feeds the next, so the first that differs is at fault.
        for stage, field in (
            ("prior or covariance", "prior"),
            ("expected returns", "mean"),
            ("weights", None),
        ):
            if field is None or getattr(backtests[0], field) is not None:
                one, other = (
                    backtest.dense(getattr(backtest, field)) if field else backtest.weights
                    for backtest in backtests
                )
                differs = np.flatnonzero((np.abs(one[:shared] - other[:shared]) > _SAME).any(axis=1))
                if len(differs):
                    yield Finding(kind, stage, name, dates[plan.setup.decisions[differs[0]]], cause)
                    break


def _figures(views: Views | None) -> tuple[object, ...]:
    return () if views is None else (views.values, views.picks, views.variances, views.confidences)


def _too_good(plan: Plan, store: Store, market: Market) -> Iterator[Finding]:
    """The models, signals and market caps that fit the coming returns implausibly well."""
    panel, rows = plan.panel, plan.setup.rows
    outcomes = dict(_outcomes(plan))

    def evidence_against(forecasts: list[Views | None]) -> str | None:
        history = ForecastHistory(forecasts, panel.tradable[rows])
        return _evidence(ForecastScores(history, 1 / plan.setup.trading.holding_years), outcomes)

    for number, name in enumerate(plan.setup.names):
        made = store.forecasts.get(number, {})
        if evidence := evidence_against([made.get(row) for row in rows.tolist()]):
            yield Finding("too_good", name, _first_strategy_with(plan, number), None, evidence)
    for name, values in panel.signals.items():
        by_asset = panel.signal_columns[name].equals(panel.assets.index)
        tables = [values[rows]] if by_asset else [column[:, None] for column in values[rows].T]
        for table in tables:
            spread = np.broadcast_to(table, (len(rows), len(panel.assets)))
            if evidence := evidence_against([Views(each) for each in spread]):
                yield Finding("too_good", f"signal {name!r}", None, None, evidence)
                break
    for event in market.events:
        if event.kind == "caps_look_ahead":
            yield Finding("too_good", "caps", None, None, event.detail)


def _outcomes(plan: Plan) -> Iterator[tuple[str, ForwardReturns]]:
    """For several stretches: each asset's return after each date, and the years by which an IC is judged."""
    panel, rows, lag = plan.panel, plan.setup.rows, plan.setup.trading.lag
    last = len(panel.days) - 1
    following = np.append(rows[1:], last)
    quarter, year = (to_bars(span, panel.periods_per_year) for span in ("3m", "1y"))
    stretches: dict[str, tuple[Positions, Positions, float]] = {
        "the next bar": (rows, rows + 1, _MONTH),
        "the holding period": (rows + lag, following + lag, _MONTH),
        "the bar after the trade": (rows + lag, rows + lag + 1, _MONTH),
        "the next quarter": (rows, rows + quarter, 0.25),
        "the next year": (rows, rows + year, 1.0),
    }
    for name, (starts, stops, years) in stretches.items():
        returns, reached = np.full((len(rows), len(panel.assets)), np.nan), 0
        for at in np.flatnonzero((starts < stops) & (stops <= last)):
            if starts[at] >= reached:  # Overlapping stretches would pass for more evidence than they are.
                returns[at], reached = panel.period_excess(starts[at], stops[at]), stops[at]
        yield name, ForwardReturns(np.where(panel.tradable[rows], returns, np.nan), years)


def _evidence(scores: ForecastScores, outcomes: dict[str, ForwardReturns]) -> str | None:
    for stretch, returns in outcomes.items():
        for part in scores.skill(returns).parts.values():
            if scores.too_good(part, returns.years):
                direction = "across assets" if part.kind == "selection" else "through time"
                return (
                    f"Its rank correlation {direction} with the returns of {stretch} is "
                    f"{part.mean.value:.2f}, which is too good to be true. Check that each value is dated by "
                    "when it was known."
                )
    return None


def _first_strategy_with(plan: Plan, model: int) -> str | None:
    return next((str(name) for name, job in plan.jobs.items() if model in job.all_models), None)


def _replay(result: Record, random: np.random.Generator) -> pd.Series:
    from blresearch.analysis.replay import replay_gap

    chosen = np.sort(random.permutation(len(result.strategies))[:_MOST_REPLAYS])
    return pd.Series({result.strategies[at]: replay_gap(result, result.strategies[at]) for at in chosen})

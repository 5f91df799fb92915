"""The comparison tables, by Sharpe ratio and by information ratio. `present.verdict` words them."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np
import pandas as pd

from blresearch.analysis.inference import multiple
from blresearch.analysis.inference.differences import (
    MIN_BARS,
    SAME,
    Differences,
    block_starts,
    differences,
    originals,
)
from blresearch.analysis.inference.earlier import EarlierTrials
from blresearch.analysis.inference.own_returns import check_level, check_whole
from blresearch.backtest.workers import one_blas_thread
from blresearch.core.arrays import Array
from blresearch.core.errors import ConfigError, suggestion
from blresearch.market.clocks import overlapping
from blresearch.results import Record
from blresearch.results.measures import (
    NO_RISK,
    annualised,
    certainty_equivalent,
    overlap_of,
    sharpe_ratio,
    volatility,
)
from blresearch.results.strategy_tables import NO_CLAIM

METRICS = ("sharpe", "information_ratio")
TESTS = ("difference", "low", "high", "pvalue", "pvalue_adjusted")
_COUNTS = ("trials", "earlier_trials", "bars")
_OF_THE_TRIALS = ("same_as", "ruined", "spa_pvalue", "overfitting_probability", *_COUNTS, "level")
_TYPES = dict.fromkeys(("baseline", "benchmark", "same_as"), "str") | dict.fromkeys(_COUNTS, "int64")
_TYPES |= dict.fromkeys(("in_confidence_set", "ruined"), "bool")


def _typed(*names: str) -> dict[str, str]:
    """A comparison's columns, in order, with their types. `present.columns` gives their meanings."""
    return {name: _TYPES.get(name, "float64") for name in ("baseline", *names, *_OF_THE_TRIALS)}


COLUMNS = _typed(
    *("sharpe", *(f"sharpe_{part}" for part in TESTS)),
    *("certainty_equivalent", *(f"ce_{part}" for part in TESTS)),
    *("probabilistic_sharpe", "deflated_sharpe", "mcs_pvalue", "in_confidence_set", "break_even_cost_bps"),
    *(f"sharpe_difference_{third}" for third in (1, 2, 3)),
    *("benchmark", "benchmark_sharpe_difference", "benchmark_pvalue_adjusted"),
)
ACTIVE_COLUMNS = _typed(
    *("benchmark", "active_return", "tracking_error", "information_ratio"),
    *(f"{test}_{part}" for test in ("information_ratio", "benchmark") for part in TESTS),
    *(f"information_ratio_{third}" for third in (1, 2, 3)),
    *("deflated_information_ratio", "mcs_pvalue", "in_confidence_set"),
)
_COSTS_BPS = np.concatenate([[0.0], np.geomspace(0.1, 1000, 400)])
_RELATIVE_LIMITS = ("max_tracking_error", "max_active_weight", "relative")


def compare(
    record: Record,
    baseline: str | None = None,
    *,
    metric: str = "sharpe",
    level: float = 0.95,
    seed: int = 0,
) -> pd.DataFrame:
    """Each strategy against the baseline, with allowance for how many were tried. Figures are annual.

    `Result.compare` gives the meaning of the arguments. What cannot be computed is NaN: the figures of a
    ruined strategy and any lead over one, the ratio of a strategy without risk, and tests of too few bars.
    """
    check_metric(metric)
    check_level(level)
    check_whole("seed", seed, 0)
    by = _by_sharpe_ratio if metric == "sharpe" else _by_information_ratio
    return by(record, _baseline_of(record, baseline), level, seed)


def active_comparison(record: Record, baseline: str, metric: str | None = None) -> pd.DataFrame | None:
    """The comparison by information ratio, if `metric`, or else the mandate, says that it leads."""
    metric = leading_metric(record) if metric is None else check_metric(metric)
    return None if metric == "sharpe" else compare(record, baseline, metric=metric)


def subperiods(record: Record, baseline: str | None = None, *, parts: int = 3) -> pd.DataFrame:
    """A row for each strategy in each of `parts` periods of equal length, numbered from 1.

    Figures are annual. A strategy has none for the period of its ruin or a later one.

    Parameters
    ----------
    record : Result
        A finished run.
    baseline : str, optional
        The strategy that differences refer to. The default is the study's.
    parts : int, default 3
        The number of periods, from 1 to 100.
    """
    name, periods = _baseline_of(record, baseline), record.periods_per_year
    ruined, risk_aversion = record.summary().ruined, record.manifest["study"]["risk_aversion"]
    frames = []
    for period, excess in enumerate(_split(record.excess_returns, check_whole("parts", parts, 1, 100)), 1):
        mean, deviation = annualised(excess.mean(), _for_risk(record, excess).std(), periods)
        figures = pd.DataFrame(
            {
                "excess_return": mean,
                "volatility": volatility(_for_risk(record, record.returns.loc[excess.index]), periods),
                "sharpe": sharpe_ratio(mean, deviation),
                "certainty_equivalent": certainty_equivalent(mean, deviation, risk_aversion),
            }
        ).mask(ruined <= excess.index[-1], axis=0)
        lead = figures - figures.loc[name]
        figures = figures.assign(sharpe_difference=lead.sharpe, ce_difference=lead.certainty_equivalent)
        dates = {"period": period, "start": excess.index[0], "end": excess.index[-1]}
        frames.append(pd.DataFrame(dates, figures.index).join(figures))
    return pd.concat(frames).reset_index()


def leading_metric(record: Record) -> str:
    """What a verdict leads with: "information_ratio" where the mandate is relative, and else "sharpe".

    It is relative if the study names a benchmark, or if a strategy has a limit that is measured from one.
    """
    study = record.manifest["study"]
    relative = study["benchmark"] is not None or _has_relative_limit(study["strategies"])
    return "information_ratio" if relative and record.summary().information_ratio.notna().any() else "sharpe"


def significance(level: float) -> float:
    """1 − `level`, without the rounding that would put a p-value of exactly 0.05 below it."""
    return round(1 - level, 12)


def check_metric(metric: str) -> str:
    """`metric`, if strategies can be compared by it."""
    if metric not in METRICS:
        raise ConfigError(f"Strategies cannot be compared by {metric!r}. {suggestion(metric, METRICS)}")
    return metric


def benchmark_strategy(record: Record) -> str | None:
    """The study's `benchmark`, else its first `Hold`. None if there is neither, or if it is an index."""
    given, outlines = record.manifest["study"]["benchmark"], record.manifest["strategies"]
    if isinstance(given, dict):
        return None
    holds = [name for name in record.strategies if outlines[name]["passive"]]
    return next((name for name in (given, *holds) if name in outlines), None)


def trackers(record: Record) -> list[str]:
    """The passive strategies that hold the very portfolio that they are measured against.

    A band or buy-and-hold lets them drift from it, which gives them an information ratio by chance. There
    are none if no other strategy has a ratio, as the drift is then what the study is about.
    """
    study, outlines = record.manifest["study"], record.manifest["strategies"]
    held = {
        # The outline's name tells apart one rule under two risk models.
        name: [
            outlines[name]["benchmark"],
            *map(study["strategies"][name].get, ("benchmark", "target_volatility")),
        ]
        for name in record.strategies
        if outlines[name]["passive"]
    }
    given = study["benchmark"]
    found = [
        name for name in held if given is None or (isinstance(given, str) and held[name] == held.get(given))
    ]
    return found if record.summary().information_ratio.drop(found).notna().any() else []


def active_figures(record: Record) -> pd.DataFrame:
    """Each strategy's benchmark, annual active return, tracking error and information ratio.

    There are no figures if the strategy or its benchmark was ruined.
    """
    summary = record.summary()
    figures = summary[["tracking_error", "information_ratio"]].assign(
        active_return=record.periods_per_year * record.active_returns.mean(skipna=False)
    )
    return figures.where(summary.ruined.isna(), axis=0).assign(benchmark=summary.benchmark)


class _Trials:
    """The distinct strategies of a run. Only they are tested, and each copy gets its original's figures.

    Two strategies are one if they have the same returns, and if they are judged as `active`, the same
    benchmark's too.
    """

    def __init__(self, record: Record, baseline: str, level: float, active: bool = False) -> None:
        returns = (
            pd.concat([record.excess_returns, record.active_returns]) if active else record.excess_returns
        )
        ruined, self.earlier = record.summary().ruined.notna(), EarlierTrials(record, active)
        # The baseline goes first, so that its copies are named after it.
        names = returns.columns[np.argsort(returns.columns != baseline, kind="stable")]
        self._original = pd.Series(names[originals(returns[names].fillna(0.0).to_numpy().T)], names)
        self.distinct = names[self._original == names]
        self.alive = self.distinct[~ruined[self.distinct]]
        self.table = pd.DataFrame({"ruined": ruined}).assign(
            baseline=baseline,
            level=level,
            same_as=self._original.where(self._original != names),
            trials=len(self.distinct),
            earlier_trials=self.earlier.count,
            bars=len(record.returns),
        )
        """The columns that describe the trials, with a row for each strategy."""

    def completed(
        self,
        table: pd.DataFrame,
        parts: list[pd.DataFrame],
        columns: Mapping[str, str],
        shared: Iterable[str] = (),
    ) -> pd.DataFrame:
        """`table` with the results in `parts`, as `columns`. The `shared` ones hold for the whole study."""
        if parts:
            table = table.join(
                pd.concat(parts, axis=1).reindex(self._original).set_axis(self._original.index)
            )
        table = table.reindex(columns=list(columns))
        for column in ("spa_pvalue", "overfitting_probability", *shared):
            table[column] = next(iter(table[column].dropna()), np.nan)
        table["in_confidence_set"] = table.mcs_pvalue >= significance(table.level.iloc[0])
        return table.astype(columns)


def _by_sharpe_ratio(record: Record, baseline: str, level: float, seed: int) -> pd.DataFrame:
    excess, summary, periods = record.excess_returns, record.summary(), record.periods_per_year
    trials = _Trials(record, baseline, level)
    thirds = subperiods(record, baseline).pivot(
        index="strategy", columns="period", values="sharpe_difference"
    )
    table, alive = summary[["sharpe", "certainty_equivalent"]].join(trials.table), trials.alive
    table = table.join(thirds.add_prefix("sharpe_difference_").where(~table.ruined, axis=0))
    if alive.empty or len(excess) < 2:
        return trials.completed(table, [], COLUMNS)
    with one_blas_thread():
        parts = [
            _against_benchmark(record, table.sharpe[alive], trials.earlier, seed),
            _among(
                excess[alive[table.sharpe[alive].notna()]],
                len(trials.distinct),
                trials.earlier,
                baseline,
                seed,
            ),
        ]
        if baseline in alive:
            rows, at = _rows_of(excess[alive]), alive.get_loc(baseline)
            aversion, overlap = record.manifest["study"]["risk_aversion"], overlap_of(record.manifest)
            sharpe, equivalent = differences(rows, rows[at], aversion, overlap=overlap)
            earlier = trials.earlier.noise(baseline)
            columns = _tested("sharpe", sharpe, earlier, np.sqrt(periods), level, seed)
            columns |= _tested("ce", equivalent, earlier, periods, level, seed)
            cost, turnover = (_rows_of(record.wide(column)[alive]) for column in ("cost", "turnover"))
            columns["break_even_cost_bps"] = _break_even_bps(rows, cost, turnover, at, overlap)
            parts.append(_untested(pd.DataFrame(columns, alive), baseline))
    return trials.completed(table, parts, COLUMNS, shared=("benchmark",))


def _against_benchmark(record: Record, sharpe: pd.Series, earlier: EarlierTrials, seed: int) -> pd.DataFrame:
    """Against the study's `benchmark`; else its first `Hold`; else the best strategy's own benchmark."""
    excess, name = record.excess_returns, benchmark_strategy(record)
    if name is not None:
        benchmark = record.returns[name]
    else:
        best = sharpe.fillna(-np.inf).idxmax()
        name, benchmark = record.summary().benchmark[best], record.returns[best] - record.active_returns[best]
    if not (benchmark > -1).all():  # There is none, or it was ruined.
        return pd.DataFrame(index=sharpe.index)
    cash = (record.returns - excess)[sharpe.index[0]]
    rows, overlap = _rows_of(excess[sharpe.index]), overlap_of(record.manifest)
    found = differences(rows, (benchmark - cash).to_numpy(), overlap=overlap)[0]
    columns = {
        "benchmark": name,
        "benchmark_sharpe_difference": np.sqrt(record.periods_per_year) * found.estimate,
        "benchmark_pvalue_adjusted": multiple.adjusted_pvalues(found, seed, earlier.noise(name)),
    }
    return pd.DataFrame(columns, sharpe.index)


def _by_information_ratio(record: Record, baseline: str, level: float, seed: int) -> pd.DataFrame:
    """Each information ratio against zero, which is the benchmark's own, and against the baseline's."""
    active, periods = record.active_returns, record.periods_per_year
    if active.isna().all(axis=None):
        raise ConfigError(
            "This study has no benchmark, so there is no information ratio. Add a strategy such as "
            "Hold(MarketCap()), or give the Study a benchmark."
        )
    trials = _Trials(record, baseline, level, active=True)
    table, passive = active_figures(record).join(trials.table), trackers(record)
    table.loc[passive, "information_ratio"] = np.nan
    active = active * ~active.columns.isin(passive)
    for third, bars in enumerate(_split(active, 3), 1):
        mean, deviation = annualised(bars.mean(), _for_risk(record, bars).std(), periods)
        departs = table.information_ratio.notna() & (deviation > NO_CLAIM)
        table[f"information_ratio_{third}"] = sharpe_ratio(mean, deviation).where(departs)
    measured = trials.alive[table.tracking_error[trials.alive].notna()]
    risky = measured[table.information_ratio[measured].notna()]
    # To hold the benchmark is no attempt to beat it.
    table["trials"] = attempts = len(risky) + len(trials.distinct) - len(trials.alive)
    if risky.empty:
        return trials.completed(table, [], ACTIVE_COLUMNS)

    def against(names: pd.Index, other: str | None, prefix: str) -> pd.DataFrame:
        theirs = np.zeros(len(active)) if other is None else active[other].to_numpy()
        rows, earlier = _rows_of(active[names]), trials.earlier.noise(other)
        found = differences(rows, theirs, riskless=0.0, overlap=overlap_of(record.manifest))[0]
        return pd.DataFrame(_tested(prefix, found, earlier, np.sqrt(periods), level, seed), names)

    with one_blas_thread():
        together = _among(active[risky], attempts, trials.earlier, baseline, seed)
        parts = [
            against(risky, None, "benchmark"),
            together.rename(columns={"deflated_sharpe": "deflated_information_ratio"}),
        ]
        if baseline in measured:
            parts.append(_untested(against(measured, baseline, "information_ratio"), baseline))
    return trials.completed(table, parts, ACTIVE_COLUMNS)


def _among(
    excess: pd.DataFrame, trials: int, earlier: EarlierTrials, baseline: str, seed: int
) -> pd.DataFrame:
    """The figures that weigh all the strategies together."""
    table = pd.DataFrame(index=excess.columns)
    if table.index.empty or len(excess) < MIN_BARS:
        return table
    returns = _rows_of(excess)
    table["probabilistic_sharpe"] = multiple.probability_above(0.0, *multiple.shape(returns))
    # A ruined strategy counts as a trial, but the ratio of its short life says nothing of their spread.
    table["deflated_sharpe"] = multiple.deflated(returns, trials + earlier.count, earlier.ratios)
    if len(returns) > 1:
        table["overfitting_probability"] = multiple.overfitting_probability(returns)
    if len(excess) >= multiple.MIN_BARS_FOR_LOSSES:
        losses = multiple.sharpe_losses(returns)
        table["mcs_pvalue"] = multiple.confidence_set(losses, seed)
        if baseline in excess:
            table["spa_pvalue"] = multiple.superior_ability(
                losses, losses[excess.columns.get_loc(baseline)], seed
            )
    return table


def _for_risk(record: Record, returns: pd.DataFrame) -> pd.DataFrame:
    return overlapping(returns, overlap_of(record.manifest))


def _split(frame: pd.DataFrame, parts: int) -> list[pd.DataFrame]:
    """Its rows, in at most so many runs of nearly equal length."""
    starts = block_starts(len(frame), parts)
    return [frame.iloc[start:stop] for start, stop in zip(starts, [*starts[1:], len(frame)], strict=True)]


def _tested(
    prefix: str, found: Differences, earlier: Array, scale: float, level: float, seed: int
) -> dict[str, Array]:
    """The columns of one test, made annual by `scale`. `earlier` is the noise of further trials."""
    sizes = (scale * each for each in (found.estimate, *found.interval(level)))
    values = (*sizes, found.pvalue, multiple.adjusted_pvalues(found, seed, earlier))
    return {f"{prefix}_{part}": each for part, each in zip(TESTS, values, strict=True)}


def _untested(table: pd.DataFrame, baseline: Hashable) -> pd.DataFrame:
    """`table` with no p-values for the baseline, which is level with itself."""
    table.loc[table.index == baseline, [column for column in table if "pvalue" in column]] = np.nan
    return table


def _rows_of(frame: pd.DataFrame) -> Array:
    """A frame of date by series as an array of series by bar."""
    return np.ascontiguousarray(frame.to_numpy().T)


def _break_even_bps(excess: Array, cost: Array, turnover: Array, baseline: int, overlap: int) -> Array:
    """The lowest cost, paid by both, at which each series has the Sharpe ratio of series `baseline`.

    The trades stay as they were. NaN if the same one leads at every cost up to 1,000 bp.
    """
    free = (1 + excess) / np.maximum(1 - cost, NO_RISK) - 1
    drag = turnover * (1 + free) / 1e4
    means = [each.mean(axis=1, keepdims=True) for each in (free, drag)]
    free, drag = (
        overlapping((each - mean).T, overlap).T for each, mean in zip((free, drag), means, strict=True)
    )
    own, cross, added = (np.vecdot(*each)[:, None] for each in ((free, free), (free, drag), (drag, drag)))
    variance = (own - 2 * _COSTS_BPS * cross + _COSTS_BPS**2 * added) / excess.shape[1]
    sharpe = sharpe_ratio(means[0] - _COSTS_BPS * means[1], np.sqrt(np.maximum(variance, 0)))
    lead = sharpe - sharpe[baseline]
    crossed = (lead * lead[:, :1] < 0) & (np.abs(lead[:, :1]) > SAME)
    rows = np.flatnonzero(crossed.any(axis=1))
    past = crossed[rows].argmax(axis=1)
    before, after = lead[rows, past - 1], lead[rows, past]
    found = np.full(len(excess), np.nan)
    found[rows] = _COSTS_BPS[past - 1] + np.diff(_COSTS_BPS)[past - 1] * before / (before - after)
    return found


def _baseline_of(record: Record, baseline: str | None) -> str:
    """`baseline`, or else the study's."""
    return record.check(record.manifest["study"]["baseline"] if baseline is None else baseline)


def _has_relative_limit(settings: object, limit: bool = False) -> bool:
    """Look through settings as the manifest describes them. `limit` says that they lie within constraints."""
    if isinstance(settings, list):
        return limit and any(_has_relative_limit(part, limit) for part in settings)
    if not isinstance(settings, dict):
        return False
    limit = limit or settings.get("kind") == "Constraints"
    if limit and any(settings.get(name) not in (None, False) for name in _RELATIVE_LIMITS):
        return True
    return any(_has_relative_limit(part, limit) for part in settings.values())

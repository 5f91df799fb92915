"""What the charts are of: a run, and the few of its strategies that are drawn by name."""

from collections.abc import Iterable
from functools import cached_property, lru_cache, partial
from typing import Any

import pandas as pd

from blresearch.analysis import performance
from blresearch.analysis.inference.comparison import (
    active_comparison,
    benchmark_strategy,
    check_metric,
    compare,
    leading_metric,
)
from blresearch.analysis.inference.risk import risk_table
from blresearch.core.errors import ConfigError
from blresearch.present import charts, wording
from blresearch.present.verdict import Findings, findings
from blresearch.results import Record
from blresearch.results.holdings import PositionReader
from blresearch.results.names import shorten

MOST_FEATURED = 12
MOST_STRATEGIES = 2_000
_ALL_FEATURED = 8  # A study of up to this many strategies shows them all.
_FEW = 6
_ALL_DETAILED = 32  # A study of up to this many has the full details of each.


class FeaturedRun:
    """A run with its `featured` strategies: the `chosen` ones, or else the best, baseline and benchmark."""

    def __init__(
        self,
        record: Record,
        chosen: str | Iterable[str] | None = None,
        comparison: pd.DataFrame | None = None,
        metric: str | None = None,
    ) -> None:
        self.record, self._comparison = record, comparison
        self.summary = performance.shown_summary(record)
        self.outlines: dict[str, dict[str, Any]] = record.manifest["strategies"]
        self.labels, self.holdings = record.names.labels, PositionReader(record)
        study = record.manifest["study"]
        self.baseline: str = study["baseline"] if comparison is None else comparison.baseline.iloc[0]
        self.benchmark = benchmark_strategy(record)
        self.metric = leading_metric(record) if metric is None else check_metric(metric)
        """The column of the summary that strategies are ranked by."""
        scores = performance.ranking(record, self.metric)
        self.ranked: list[str] = scores.index.tolist()
        """Every strategy by that metric, with the ruined last."""
        self.best = self.ranked[0] if scores.count() > 1 else None
        self.whole = chosen is None
        """The rest of the study is drawn behind the featured strategies."""
        self.featured = self._automatic() if chosen is None else self._checked(chosen)
        self._scores: dict[str, pd.DataFrame] = {}
        self.table = lru_cache(maxsize=2)(record.table)
        """`record.table`, for consecutive charts that draw the same rows. Do not change what it returns."""

    def _checked(self, chosen: str | Iterable[str]) -> list[str]:
        names = [chosen] if isinstance(chosen, str) else list(dict.fromkeys(chosen))
        if not names:
            raise ConfigError("No strategy was chosen. Name at least one, or leave the choice out.")
        return list(dict.fromkeys(self.record.check(name) for name in names))

    def _automatic(self) -> list[str]:
        if len(self.ranked) <= _ALL_FEATURED:
            return list(self.ranked)
        distinct = self.summary.loc[self.ranked, ["sharpe", "final_wealth"]].round(10).drop_duplicates().index
        # The best of each grid, and whatever stands alone, say more than the runners-up of one grid.
        leaders: dict[str, str] = {}
        for name in self.ranked:
            leaders.setdefault(self.outlines[name]["grid"] or name, name)
        wanted = [self.ranked[0], self.baseline, self.benchmark, *leaders.values(), *distinct[:3]]
        kept = list(dict.fromkeys(name for name in wanted if name is not None))[:_FEW]
        return [name for name in self.ranked if name in kept]

    def feature(self, names: Iterable[str]) -> None:
        """Add to the featured strategies."""
        wanted = {self.record.check(name) for name in names}
        if len(wanted) > MOST_FEATURED:
            raise ConfigError(
                f"A report features up to {MOST_FEATURED} chosen strategies, not {len(wanted):,}."
            )
        self.featured = [name for name in self.ranked if name in wanted or name in self.featured]

    @cached_property
    def comparison(self) -> pd.DataFrame:
        return compare(self.record) if self._comparison is None else self._comparison

    @cached_property
    def active(self) -> pd.DataFrame | None:
        """The comparison by information ratio, if that is what strategies are ranked by."""
        return active_comparison(self.record, self.baseline, self.metric)

    @cached_property
    def findings(self) -> Findings:
        return findings(self.record, self.comparison, self.active)

    @property
    def others(self) -> list[str]:
        """The strategies that join the charts and tables only when the reader chooses them."""
        return self.leading(MOST_STRATEGIES)[len(self.featured) :] if self.whole else []

    @property
    def detailed(self) -> list[str]:
        """The strategies that have charts and holdings of their own: the featured, or all if they are few."""
        rest = self.record.strategies if len(self.ranked) <= _ALL_DETAILED else []
        return list(dict.fromkeys([*self.featured, *rest]))

    @property
    def opening(self) -> str:
        """The strategy whose details are shown first: the best that has views to look into."""
        return min(self.featured, key=lambda name: not self.outlines[name]["models"])

    def leading(self, most: int) -> list[str]:
        """The featured strategies, then the best of the rest."""
        return list(dict.fromkeys([*self.featured, *self.ranked]))[:most]

    @property
    def crowded(self) -> bool:
        """Some strategies appear only as a crowd."""
        return self.whole and len(self.featured) < len(self.ranked)

    @cached_property
    def outliers(self) -> pd.Index:
        """The ruined, whose figures would flatten the others'. None if they were chosen, or are all."""
        ruined = self.summary.ruined.notna()
        return ruined.index[ruined & (self.whole and not ruined.all())]

    @cached_property
    def colours(self) -> dict[str, str]:
        """Of the featured strategies. The baseline is always orange, and the benchmark black."""
        fixed = {self.baseline: charts.ORANGE, self.benchmark: charts.INK}
        free = [colour for colour in charts.COLOURS if colour != charts.ORANGE]
        others = [name for name in self.featured if name not in fixed]
        return {name: fixed.get(name) or free[others.index(name) % len(free)] for name in self.featured}

    @cached_property
    def importances(self) -> pd.DataFrame:
        return self.record.table("importances")

    @cached_property
    def model_colours(self) -> dict[str, str]:
        """A model has one colour in every strategy."""
        models = dict.fromkeys(model for outline in self.outlines.values() for model in outline["models"])
        return {model: charts.colour(position) for position, model in enumerate(models)}

    @cached_property
    def years(self) -> pd.Series:
        """The length of each strategy's history."""
        return performance.years_lived(self.record)

    def roles(self, name: str) -> list[str]:
        """Which of the best, the baseline and the benchmark a strategy is."""
        best = "best" if self.metric == "sharpe" else "best information ratio"
        roles = {best: self.best, "baseline": self.baseline, "benchmark": self._shared_benchmark}
        return [role for role, holder in roles.items() if holder == name]

    @cached_property
    def _shared_benchmark(self) -> str | None:
        """`benchmark`, unless an active strategy is measured against something else."""
        names = [
            name for name, each in self.outlines.items() if name == self.benchmark or not each["passive"]
        ]
        return self.benchmark if self.summary.benchmark[names].nunique() == 1 else None

    def label(self, name: str) -> str:
        """A strategy's short name, escaped for a chart."""
        return charts.escape(self.labels[name])

    @cached_property
    def outside_benchmark(self) -> pd.DataFrame:
        """Where the benchmark is no strategy of the study, that of the best: `return`, `excess_return`."""
        if self.benchmark is not None or not self.whole:
            return pd.DataFrame()
        return performance.benchmark_returns(self.record, self.ranked[0])

    @property
    def benchmark_label(self) -> str:
        """The name of the benchmark that the charts draw, as plain text."""
        if self.benchmark is not None:
            return self.labels[self.benchmark]
        return f"{shorten([self.benchmarks[self.ranked[0]]], 60)[0]} (benchmark)"

    @cached_property
    def benchmarks(self) -> pd.Series:
        """What each strategy is measured against, as readers see it. NaN if there is nothing."""
        return self.summary.benchmark.map(partial(wording.benchmark, self.record), na_action="ignore")

    @cached_property
    def figures(self) -> pd.DataFrame:
        """The summary with its exposures, and with each beta on the benchmark that the charts draw."""
        drawn = self.outside_benchmark
        if self.benchmark is not None:
            columns = {"return": self.record.returns, "excess_return": self.record.excess_returns}
            drawn = pd.DataFrame({column: frame[self.benchmark] for column, frame in columns.items()})
        return performance.key_figures(self.record, drawn).assign(benchmark=self.benchmarks)

    @cached_property
    def events(self) -> pd.DataFrame:
        return self.record.events

    @cached_property
    def scorecard(self) -> pd.DataFrame:
        """The scorecard, with the date `since` which each model has had its status."""
        card = self.record.scorecard
        return card.assign(since=card.faded_since.fillna(card.proven_since))

    def scores(self, name: str) -> pd.DataFrame:
        """A strategy's rows of the scorecard, by model."""
        if name not in self._scores:
            self._scores[name] = self.scorecard[self.scorecard.strategy == name].set_index("model")
        return self._scores[name]

    @cached_property
    def risks(self) -> pd.DataFrame:
        """Claimed and realised risk, and the limits on it, by strategy."""
        return risk_table(self.record)

    @cached_property
    def claims(self) -> pd.DataFrame:
        """The volatility that was claimed for the targets in force on each bar, date by strategy."""
        return performance.claimed_volatility(self.record)

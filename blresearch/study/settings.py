"""A study's settings, and the plan that they make on a market."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, PlainValidator

from blresearch.allocation import DEFAULT_RISK_AVERSION
from blresearch.analysis.memo.stress import Shocks
from blresearch.backtest.dates import Days
from blresearch.backtest.plan import Plan, blaming
from blresearch.core.components import Day, NonNegative, Positive, component
from blresearch.core.components.fields import bars_through, first_day
from blresearch.core.components.grids import MAX_STRATEGIES, replace
from blresearch.core.errors import ConfigError, DataError, Error, suggestion
from blresearch.core.spans import Span, is_daily
from blresearch.costs import BasisPoints, CostModel, MarketImpact, dated_rates
from blresearch.io.file import as_table_input
from blresearch.io.formats import SUFFIXES
from blresearch.market import Panel
from blresearch.market.references import MarketIndex, read_index
from blresearch.strategies import Strategy
from blresearch.strategies.policy import as_strategy
from blresearch.views.priors.index import Index

_LONGEST_TITLE = 200


def _title(text: str) -> str:
    if not 0 < len(title := " ".join(text.split())) <= _LONGEST_TITLE:
        raise ConfigError(f"expected 1 to {_LONGEST_TITLE} characters, not {len(title):,}.")
    return title


Title = Annotated[str, AfterValidator(_title)]
"""The name of a fund or a study, on one line."""


def _strategies(value: object) -> dict[str, Strategy]:
    if not isinstance(value, Mapping) or not value:
        raise ConfigError('expected a dict of at least one named strategy, such as {"bl": BlackLitterman()}.')
    if len(value) > MAX_STRATEGIES:
        raise ConfigError(f"{len(value):,} is more than the limit of {MAX_STRATEGIES:,}. Split the study.")
    strategies = {name: as_strategy(strategy) for name, strategy in value.items()}
    for name, strategy in strategies.items():
        if not isinstance(name, str) or not name.strip():
            raise ConfigError(f"each name must be text, and {name!r} is not.")
        if not isinstance(strategy, Strategy):
            raise ConfigError(
                f"{name!r} is a {type(strategy).__name__}, not a strategy such as BlackLitterman() or "
                "Hold(MarketCap()), or a Policy. Spread a grid into the dict with **."
            )
    return strategies


def _benchmark(value: object) -> object:
    if value is None or isinstance(value, str | Index):
        return value
    try:
        return as_table_input(value)
    except ConfigError:
        raise ConfigError(
            f"expected the name of a strategy, or an index's returns as a Series or a file, not a "
            f"{type(value).__name__}. To measure against a portfolio, add Hold(...) to the study and name it."
        ) from None


@component
class StudySettings:
    """The settings of a `Study`.

    Parameters
    ----------
    strategies
        Strategies by name: built-in ones, or your own `Policy`.
    rebalance
        Decisions fall on the last bar of each such period: "1w", "1m", "3m" or "1y"; or every so many bars.
    rebalance_offset
        Moves each decision to so many bars before the last of its period.
    lag
        Bars from a decision to its trade. By default 1 on daily data, and 0 on coarser.
    cost_bps
        The cost of trading, such as half the spread, in basis points of the value traded: a number, one for
        every asset, or a dated table.
    borrow_bps
        The fee on short positions, in basis points a year, in any of the same forms.
    financing_bps
        What borrowed cash costs over the cash rate, in basis points a year: a number or a dated series.
    fee_bps
        The fee on long positions, such as a fund's, in basis points a year: a number, or a number or a dated
        column for each asset that has one.
    start, end
        The first decision is the first on or after `start`, and no data after `end` is used. By default the
        study starts once every strategy has its windows.
    benchmark
        What active returns and tracking errors refer to: the name of a strategy; or an `Index`, or a
        Series, a path or a `File` of an index's returns or levels. With one, the verdict leads with the
        information ratio. By default, each strategy's own benchmark.
    baseline
        The strategy that the others are compared with. By default the plug-in one, or else the first `Hold`.
    risk_aversion
        The δ of certainty equivalents. By default the one that the strategies agree on, or 2.5.
    capital
        The fund's size, in the currency of the market's volumes. It is the same on every date. With it,
        trades move prices, and strategies that forecast returns allow for that.
    impact
        Scales the market impact: trading a whole day's volume costs this many daily standard deviations of
        the value traded. It is 1 by default once there is `capital`, and 0 turns it off.
    shocks
        Named stress tests for `allocate`. Each gives the moves of some assets, categories or factors as
        decimals, such as {"Crash": {"Equities": -0.2}}, and the other assets move by their betas; or it gives
        the start and end of a past period, such as {"Taper tantrum": ["2013-05", "2013-06"]}.
    title
        The name of the fund or the study, which heads the report and the memo.
    """

    strategies: Annotated[dict[str, Strategy], PlainValidator(_strategies)]
    rebalance: Span = "1m"
    lag: Annotated[int, Field(ge=0)] | None = None
    cost_bps: BasisPoints = 10.0
    borrow_bps: BasisPoints = 0.0
    financing_bps: BasisPoints = 0.0
    start: Day | None = None
    end: Day | None = None
    benchmark: Annotated[Any, PlainValidator(_benchmark)] = None
    baseline: str | None = None
    risk_aversion: Positive | None = None
    capital: Positive | None = None
    impact: NonNegative | None = None
    shocks: Shocks | None = None
    fee_bps: BasisPoints = 0.0
    title: Title | None = None
    rebalance_offset: Annotated[int, Field(ge=0)] = 0

    def __post_init__(self) -> None:
        given = self.benchmark
        if isinstance(given, str) and given not in self.strategies and Path(given).suffix.lower() in SUFFIXES:
            object.__setattr__(self, "benchmark", as_table_input(given))
        for name in (self.benchmark, self.baseline):
            if isinstance(name, str):
                self.check(name)

    def check(self, name: str) -> str:
        """`name`, if the study has such a strategy."""
        if not isinstance(name, str) or name not in self.strategies:
            raise ConfigError(f"There is no strategy {name!r}. {suggestion(name, self.strategies)}")
        return name

    def plan(self, panel: Panel, today: bool = False, days: Days | None = None) -> Plan:
        """The study resolved against a market's data. With `today`, it decides on the final bar as well.

        `days` are the dates of the bars, if the panel was cut from a longer one and must keep its calendar.
        """
        if self.end is not None:
            bars = bars_through(panel.dates, self.end)
            if bars < 2:
                raise DataError(f"The study ends in {self.end}, but the data starts on {panel.day(0)}.")
            panel = panel.head(bars)
        start = None if self.start is None else int(panel.dates.searchsorted(first_day(self.start)))
        lag = int(is_daily(panel.periods_per_year)) if self.lag is None else self.lag
        costs = self._cost_model(panel)
        return Plan(
            panel, self.strategies, self.rebalance, lag, costs, start, today, self.rebalance_offset, days
        )

    def narrowed(self, name: str, panel: Panel, today: bool = False) -> Self:
        """One strategy, any that it chooses among and the benchmark, on the calendar of the whole study."""
        with blaming(name):
            needed = [name, *self.strategies[name].follows(each for each in self.strategies if each != name)]
        if isinstance(self.benchmark, str):
            needed.append(self.benchmark)
        elif self.benchmark is None and not today and not self.strategies[name].benchmarks():
            # It is measured against the benchmark of the first `Hold`, or of the first strategy with one.
            lenders = [other for other, each in self.strategies.items() if each.benchmarks()]
            needed += sorted(lenders, key=lambda other: not self.strategies[other].passive)[:1]
        kept = {each: strategy for each, strategy in self.strategies.items() if each in needed}
        if len(kept) == len(self.strategies):
            return self
        # The strategy with the longest windows sets the first decision, and the phase of a count of bars. If
        # the whole study cannot run, there is no backtest to agree with.
        start = self.start
        with suppress(Error):
            start = start or panel.day(self.plan(panel, today).start)
        shared = {"start": start, "risk_aversion": self.scoring_risk_aversion}
        return replace(self, {"strategies": kept, "baseline": None} | shared)

    def _cost_model(self, panel: Panel) -> CostModel:
        if self.capital is None and self.impact is not None:
            raise ConfigError("impact depends on the fund's size. Give the study capital=, or leave it out.")
        impact = None if self.capital is None or self.impact == 0 else MarketImpact(self.impact or 1.0)
        if impact is not None and panel.volumes is None:
            raise DataError(
                "The market impact of capital needs volumes, and the market has none. Give it volumes=; "
                "or, if capital is only for max_ownership, give the study impact=0."
            )
        return CostModel(
            dated_rates(panel, "cost_bps", self.cost_bps),
            dated_rates(panel, "borrow_bps", self.borrow_bps),
            dated_rates(panel, "financing_bps", self.financing_bps, by_asset=False),
            dated_rates(panel, "fee_bps", self.fee_bps),
            self.capital,
            impact,
            not all(
                isinstance(each, float | dict)
                for each in (self.cost_bps, self.borrow_bps, self.financing_bps, self.fee_bps)
            ),
        )

    def reference(self, plan: Plan) -> str | MarketIndex | None:
        """`benchmark`, with an index read and matched to the bars on which the plan earns returns."""
        if self.benchmark is None or isinstance(self.benchmark, str):
            return self.benchmark
        index = self.benchmark if isinstance(self.benchmark, Index) else Index(self.benchmark)
        dates = plan.panel.dates[plan.setup.first_trade :]
        return read_index(index.returns, dates, plan.panel.periods_per_year, index.name)

    @property
    def scoring_risk_aversion(self) -> float:
        """`risk_aversion`; else the one that the strategies agree on; else 2.5."""
        given = {
            aversion for each in self.strategies.values() if (aversion := each.preferred_risk_aversion())
        }
        return self.risk_aversion or (given.pop() if len(given) == 1 else DEFAULT_RISK_AVERSION)

    def baseline_among(self, names: list[str]) -> str:
        """`baseline`; else the first plug-in strategy; else the first `Hold`; else the first of `names`."""
        if self.baseline is not None and self.baseline in names:
            return self.baseline
        return min(names, key=lambda name: self.strategies[name].baseline_rank)

"""`Study`: strategies, and the rules under which they are all tested."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PlainValidator

from blresearch.allocation import DEFAULT_RISK_AVERSION
from blresearch.allocation.costs import basis_points
from blresearch.backtest.ledger import Fees
from blresearch.backtest.plan import Plan
from blresearch.components import AssetValues, Day, NonNegative, Positive, component
from blresearch.components.fields import first_day, last_day
from blresearch.components.grids import MAX_STRATEGIES, replace
from blresearch.data.market import Market, Panel
from blresearch.data.sources.base import Source
from blresearch.errors import ConfigError, DataError, suggestion
from blresearch.memo.portfolio import Allocation
from blresearch.spans import Span, is_daily
from blresearch.strategies import Hold, MeanVariance, Strategy
from blresearch.strategies.ablation import ablate
from blresearch.strategies.optimized import ReturnSeeking
from blresearch.study.allocate import allocate
from blresearch.study.audit import Audit, audit
from blresearch.study.result import Result
from blresearch.study.running import Runner


def _strategies(value: Any) -> dict[str, Strategy]:
    if not isinstance(value, Mapping) or not value:
        raise ConfigError('expected a dict of at least one named strategy, such as {"bl": BlackLitterman()}.')
    if len(value) > MAX_STRATEGIES:
        raise ConfigError(f"{len(value):,} is more than the limit of {MAX_STRATEGIES:,}. Split the study.")
    for name, strategy in value.items():
        if not isinstance(name, str) or not name.strip():
            raise ConfigError(f"each name must be text, and {name!r} is not.")
        if not isinstance(strategy, Strategy):
            raise ConfigError(
                f"{name!r} is a {type(strategy).__name__}, not a strategy such as BlackLitterman() or "
                "Hold(MarketCap()). Spread a grid into the dict with **."
            )
    return dict(value)


@component
class Study:
    """Named strategies, tested on the same dates and at the same costs.

    Decisions fall on the last bar of each `rebalance` period, and trade `lag` bars later: by default 1 on
    daily data and 0 on coarser. Costs are in basis points: `cost_bps` of what is traded, `borrow_bps` a
    year on short positions (each a number, or one for every asset), and `financing_bps` a year over the
    cash rate on borrowed cash. `benchmark` names the strategy that tracking errors refer to, `baseline`
    the one that the others are compared with, and `risk_aversion` is the δ of certainty equivalents.
    """

    strategies: Annotated[dict[str, Strategy], PlainValidator(_strategies)]
    rebalance: Span = "1m"
    lag: Annotated[int, Field(ge=0)] | None = None
    cost_bps: NonNegative | AssetValues = 10.0
    borrow_bps: NonNegative | AssetValues = 0.0
    financing_bps: NonNegative = 0.0
    start: Day | None = None
    end: Day | None = None
    benchmark: str | None = None
    baseline: str | None = None
    risk_aversion: Positive | None = None

    def __post_init__(self) -> None:
        for name in (self.benchmark, self.baseline):
            if name is not None:
                self.check(name)

    def check(self, name: str) -> str:
        """`name`, if the study has such a strategy."""
        if name not in self.strategies:
            raise ConfigError(f"There is no strategy {name!r}. {suggestion(name, self.strategies)}")
        return name

    def run(
        self,
        market: Market | Source,
        out: str | Path | None = None,
        *,
        n_jobs: int = 1,
        scheduler: Any = None,
        resume: bool = False,
        overwrite: bool = False,
        progress: bool = False,
    ) -> Result:
        """Walk every strategy forward through the market.

        `out` is a folder for the tables, manifest and report; `resume` finishes an interrupted run there,
        and `overwrite` replaces a different one. The work runs in `n_jobs` processes, or on Dask if
        `scheduler` is a client or an address. If some strategies fail, the others finish first, and the
        error carries their result as `.result`.
        """
        if out is None and (resume or overwrite):
            raise ConfigError("resume and overwrite apply to a run folder. Give out= as well.")
        if resume and overwrite:
            raise ConfigError("Choose resume or overwrite, not both.")
        runner = Runner(self, market)
        if out is None:
            return runner.in_memory(n_jobs, scheduler, progress)
        return runner.into(Path(out).expanduser().absolute(), resume, overwrite, n_jobs, scheduler, progress)

    def allocate(
        self, market: Market | Source, strategy: str | None = None, holdings: Any = None, *, date: Any = None
    ) -> Allocation:
        """What a strategy decides on the data's last bar, or on the last one up to `date`.

        It is the decision that a walk-forward run would make there from these `holdings`: weights or money
        by asset, as a dict, a Series or a file, and by default cash. `strategy` may be left out if the study
        has one strategy, or one `BlackLitterman`. The study's `end` limits its backtest, and is ignored here.
        """
        return allocate(self, market, strategy, holdings, date=date)

    def audit(self, market: Market | Source, *, dates: int = 3, seed: int = 0, replay: bool = True) -> Audit:
        """Look for look-ahead, and check the accounting against vectorbt.

        The data is cut and scrambled after `dates` sampled decisions, and no earlier forecast or decision may
        change. Forecasts and signals that fit the coming returns implausibly well are flagged.
        """
        return audit(self, market, dates, seed, replay)

    def with_ablations(self, *names: str) -> "Study":
        """This study plus the leave-one-model-out and single-model variants of the named strategies.

        Without names, of every strategy that has two models or more.
        """
        chosen = [self.check(name) for name in names] or [
            name for name, strategy in self.strategies.items() if len(strategy.view_models()) > 1
        ]
        if not chosen:
            raise ConfigError("No strategy of the study has two models or more, so none can be left out.")
        variants = {
            name: variant for each in chosen for name, variant in ablate(each, self.strategies[each]).items()
        }
        return replace(self, {"strategies": self.strategies | variants})

    def plan(self, panel: Panel, today: bool = False) -> Plan:
        """The study resolved against a market's data. With `today`, it decides on the final bar as well."""
        if self.end is not None:
            bars = int(panel.dates.searchsorted(last_day(self.end), "right"))
            if bars < 2:
                raise DataError(f"The study ends in {self.end}, but the data starts on {panel.day(0)}.")
            panel = panel.head(bars)
        start = None if self.start is None else int(panel.dates.searchsorted(first_day(self.start)))
        lag = int(is_daily(panel.periods_per_year)) if self.lag is None else self.lag
        costs, borrow = (
            basis_points(panel.assets, name, getattr(self, name)) for name in ("cost_bps", "borrow_bps")
        )
        fees = Fees(costs, borrow, self.financing_bps / 1e4)
        return Plan(panel, self.strategies, self.rebalance, lag, fees, start, today)

    @property
    def scoring_risk_aversion(self) -> float:
        """`risk_aversion`; else the one that the strategies agree on; else 2.5."""
        cores = (each.core() for each in self.strategies.values())
        seekers = (each for each in cores if isinstance(each, ReturnSeeking))
        given = {each.risk_aversion or DEFAULT_RISK_AVERSION for each in seekers}
        return self.risk_aversion or (given.pop() if len(given) == 1 else DEFAULT_RISK_AVERSION)

    def baseline_among(self, names: list[str]) -> str:
        """`baseline`; else the first plug-in strategy; else the first `Hold`; else the first of `names`."""
        if self.baseline is not None and self.baseline in names:
            return self.baseline
        return min(names, key=lambda name: {MeanVariance: 0, Hold: 1}.get(type(self.strategies[name]), 2))

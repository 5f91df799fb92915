"""`Study`: strategies, and what can be done with them."""

from pathlib import Path
from typing import Any

from blresearch.backtest.plan import blaming
from blresearch.components import Day, component
from blresearch.components.grids import replace
from blresearch.data.market import Market
from blresearch.data.sources.base import Source
from blresearch.errors import ConfigError, listing, suggestion, within
from blresearch.memo.portfolio import Allocation
from blresearch.memo.today import allocate
from blresearch.spans import split
from blresearch.strategies.ablation import ablate
from blresearch.study.audit import Audit, audit
from blresearch.study.result import Result
from blresearch.study.running import Runner, as_market
from blresearch.study.settings import StudySettings


@component
class Study(StudySettings):
    """Named strategies, walked forward on the same dates and at the same costs.

    Parameters
    ----------

    Examples
    --------
    >>> import blresearch as bl
    >>> study = bl.Study({"least": bl.MinimumVariance(), "market": bl.Hold(bl.MarketCap())}, cost_bps=5)
    >>> study.run(bl.Simulated(assets=5, years=4)).summary().index.tolist()
    ['least', 'market']
    """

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
        name, loaded = self._to_allocate(strategy), as_market(market)
        with within("allocate", instead_of=_AsOf.__name__):
            end = _AsOf(date).date
        return allocate(
            self._narrowed(name, end).plan(loaded.panel, today=True), name, holdings, loaded.events
        )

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

    def _to_allocate(self, strategy: str | None) -> str:
        if strategy is None:
            candidates = [name for name, each in self.strategies.items() if each.has_prior()] or [
                *self.strategies
            ]
            if len(candidates) == 1:
                return candidates[0]
            raise ConfigError(
                f"Choose a strategy with --strategy (strategy=): {listing(self.strategies, 16)}."
            )
        if not isinstance(strategy, str) or strategy not in self.strategies:
            raise ConfigError(
                f"The study has no strategy {strategy!r}. {suggestion(strategy, self.strategies)}"
            )
        return strategy

    def _narrowed(self, name: str, date: Any) -> "Study":
        """The study up to `date`, without the strategies that cannot bear on this one's decision."""
        strategy, changes = self.strategies[name], {"end": date}
        # The strategy with the longest windows sets where records begin, and the phase of a count of bars.
        counted = isinstance(self.rebalance, int) or split(self.rebalance)[1] == "d"
        with blaming(name):
            chooses = strategy.follows(other for other in self.strategies if other != name)
        if not (chooses or strategy.remembers() or (counted and strategy.learns())):
            changes |= {"strategies": {name: strategy}, "benchmark": None, "baseline": None}
        return replace(self, changes)


@component
class _AsOf:
    date: Day | None

"""`Study`: strategies, and what can be done with them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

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
from blresearch.study.capacity import capacity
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
        update: bool = False,
        overwrite: bool = False,
        progress: bool = False,
    ) -> Result:
        """Walk every strategy forward through the market.

        If some strategies fail, the others finish first, and the error carries their result as `.result`.

        Parameters
        ----------
        market : Market or source
            The data, or a source that loads them, such as `Files`, `Yahoo`, `French` or `Simulated`.
        out : path, optional
            A folder for the tables, the manifest and the report. Without it, nothing is saved.
        n_jobs : int, default 1
            The number of worker processes, or -1 for one on each core.
        scheduler : Dask client or address, optional
            A cluster to run on, in place of local processes.
        resume : bool, default False
            Finish the interrupted run in `out`. If the run there is complete, check its files.
        update : bool, default False
            Extend the run in `out` with new data. The result equals a fresh run's, but the stored forecasts
            of each date whose history is unchanged are reused. A warning names any restated data, and
            `result.manifest["update"]` says what changed.
        overwrite : bool, default False
            Replace a different run in `out`. With `update`, go on even if strategies or dates are lost.
        progress : bool, default False
            Show progress bars.

        Returns
        -------
        Result
            The run's tables, comparison and charts.

        Examples
        --------
        >>> import blresearch as bl
        >>> study = bl.Study({"equal": bl.Hold(bl.EqualWeight())})
        >>> study.run(bl.Simulated(assets=3, years=2)).strategies
        ['equal']
        """
        if out is None and (resume or update or overwrite):
            raise ConfigError("resume, update and overwrite apply to a run folder. Give out= as well.")
        if resume and overwrite:
            raise ConfigError("Choose resume or overwrite, not both.")
        if resume and update:
            raise ConfigError("An interrupted update resumes by itself. Leave resume out.")
        runner = Runner(self, market)
        if out is None:
            return runner.in_memory(n_jobs, scheduler, progress)
        folder = Path(out).expanduser().absolute()
        return runner.into(
            folder, n_jobs, scheduler, progress, resume=resume, update=update, overwrite=overwrite
        )

    def allocate(
        self, market: Market | Source, strategy: str | None = None, holdings: Any = None, *, date: Any = None
    ) -> Allocation:
        """What a strategy decides on the data's last bar, or on the last one up to `date`.

        It is the decision that a walk-forward run would make there from these `holdings`: weights or money
        by asset, as a dict, a Series or a file, and by default cash. `strategy` may be left out if the study
        has one strategy, or one `BlackLitterman`. The study's `end` limits its backtest, and is ignored here.
        """
        name, loaded = self.one_strategy(strategy), as_market(market)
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

    def capacity(
        self, market: Market | Source, strategy: str | None = None, capital: Iterable[float] | None = None
    ) -> pd.DataFrame:
        """A strategy's performance after market impact, at several sizes of fund.

        The strategy is run anew at each size, so it trades less where that pays, and its limits on
        participation and ownership apply.

        Parameters
        ----------
        market
            A market with volumes.
        strategy
            Its name. It may be left out if the study has one strategy, or one `BlackLitterman`.
        capital
            The sizes, in the currency of the volumes. By default, a tenth to ten times the study's `capital`.

        Returns
        -------
        DataFrame
            A row for each size: `gross_return`, the annual growth before costs; the summary's figures; the
            `active_return`, tracking error and information ratio against a benchmark that has no impact; and
            `failure`, which says why the constraints cannot be met at that size, if so.

        Examples
        --------
        >>> import blresearch as bl
        >>> study = bl.Study({"equal": bl.Hold(bl.EqualWeight())})
        >>> table = study.capacity(bl.Simulated(years=2, volumes=True), capital=[1e8, 1e9, 1e10])
        >>> table["annual_return"].is_monotonic_decreasing
        True
        """
        return capacity(self, as_market(market), self.one_strategy(strategy), capital)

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

    def one_strategy(self, strategy: str | None = None) -> str:
        """`strategy` if it is given; else the study's only strategy, or its only `BlackLitterman`."""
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

"""`Study`: strategies, and what can be done with them."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

import pandas as pd

from blresearch.analysis.memo.stress import Shocks
from blresearch.core.components import Day, component
from blresearch.core.components.fields import DayLike, bars_through
from blresearch.core.components.grids import replace
from blresearch.core.errors import ConfigError, listing, within
from blresearch.market import Market
from blresearch.sources.base import Source
from blresearch.strategies.ablation import ablate
from blresearch.study.allocation import Allocation
from blresearch.study.audit import Audit, audit
from blresearch.study.capacity import capacity
from blresearch.study.result import Result
from blresearch.study.robustness import Request, Robustness, robustness
from blresearch.study.running import Runner, as_market
from blresearch.study.settings import StudySettings
from blresearch.study.today import allocate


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
        scheduler: object = None,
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
        # Shocks belong to the memo, so editing them leaves a saved run the same run.
        study = self if self.shocks is None else replace(self, {"shocks": None})
        runner = Runner(study, market, n_jobs, scheduler, progress)
        if out is None:
            return runner.in_memory()
        return runner.into(
            Path(out).expanduser().absolute(), resume=resume, update=update, overwrite=overwrite
        )

    def allocate(
        self,
        market: Market | Source,
        strategy: str | None = None,
        holdings: object = None,
        *,
        date: DayLike | None = None,
        since: DayLike | None = None,
        shocks: Mapping[str, object] | None = None,
        prices: object = None,
        lots: object = None,
    ) -> Allocation:
        """Today's portfolio, the trades that reach it, and a memo that explains it.

        It is the decision that a walk-forward run would make on the data's last bar, from your holdings.

        Parameters
        ----------
        market : Market or source
            The data, or a source that loads them.
        strategy : str, optional
            Its name. It may be left out if the study has one strategy, or one `BlackLitterman`.
        holdings : dict, Series, path or File, optional
            Weights, money or shares by asset. For orders, say which of the last two they are: by a heading,
            a Series' name, or as {"shares": {...}} or {"value": {...}}. Cash is in money. By default, the
            backtest's last decision as prices have moved it, or cash if there is none.
        date : str or date, optional
            Decide on the last bar up to this date. The study's `end` limits only its backtest.
        since : str or date, optional
            Explain the move since a decision on this date. By default, the calendar's last one before today.
        shocks : dict, optional
            Stress tests, added to the study's own `shocks` and in the same form.
        prices : dict, Series, path or File, optional
            What one share of each asset trades at today. With them, the result has `orders`.
        lots : float, or as `prices`, optional
            Each order is a multiple of this many shares. By default, of one.

        Returns
        -------
        Allocation
            The weights and trades, each view's effect, the risk, the binding limits, the stress tests, and
            why the weights moved.

        Examples
        --------
        >>> import blresearch as bl
        >>> study = bl.Study({"policy": bl.Hold(bl.FixedWeights({"S1": 0.6, "S2": 0.4}))})
        >>> crash = {"Crash": {"S1": -0.2, "S2": 0.05}}
        >>> today = study.allocate(bl.Simulated(assets=2, years=5), holdings={"S1": 1}, shocks=crash)
        >>> today.trades.round(2).tolist()
        [-0.4, 0.4]
        >>> print(today.stress.loc["Crash", "portfolio"].round(4))
        -0.1
        """
        name, loaded = self.one_strategy(strategy), as_market(market)
        with within("allocate", instead_of=_Request.__name__):
            asked = _Request(date, since, shocks)  # type: ignore[arg-type]
        study = replace(self, {"end": asked.date, "benchmark": None}).narrowed(name, loaded.panel, today=True)
        plan = study.plan(loaded.panel, today=True)
        decisions, days = plan.setup.decisions, plan.panel.dates
        row = int(decisions[-2]) if len(decisions) > 1 else None
        if asked.since is not None:
            row = bars_through(days, asked.since) - 1
            if not 0 < row < len(days) - 1:
                first, today = plan.panel.day(0), plan.panel.day(-1)
                raise ConfigError(f"since must be after {first}, and before the decision of {today}.")
        stated = {**(self.shocks or {}), **(asked.shocks or {})}
        plan_of = partial(study.plan, today=True)
        figures = allocate(plan, name, holdings, prices, lots, loaded, stated, row, plan_of)
        return Allocation(**vars(dataclasses.replace(figures, title=self.title)))

    def audit(self, market: Market | Source, *, dates: int = 3, seed: int = 0, replay: bool = True) -> Audit:
        """Look for look-ahead, and check the accounting against vectorbt.

        The data is cut and scrambled after `dates` sampled decisions, and no earlier forecast or decision may
        change. Forecasts and signals that fit the coming returns implausibly well are flagged.

        Parameters
        ----------
        market
            The data, or a source that loads them.
        dates
            How many decisions the data is cut and scrambled after. Each costs up to two more runs.
        seed
            Seeds the choice of dates and the scrambling.
        replay
            Whether to replay the trades in vectorbt, and compare the wealth.

        Examples
        --------
        >>> import blresearch as bl
        >>> study = bl.Study({"least": bl.MinimumVariance(bl.LedoitWolf("6m"))})
        >>> study.audit(bl.Simulated(assets=3, years=1), dates=1, replay=False).passed
        True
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

    def robustness(
        self,
        market: Market | Source,
        strategy: str | None = None,
        *,
        checks: Sequence[str] | str | None = None,
        placebos: int = 99,
        retrain: bool = True,
        category: str | None = None,
        metric: str | None = None,
        seed: int = 0,
        n_jobs: int = 1,
        scheduler: object = None,
        progress: bool = False,
    ) -> Robustness:
        """Try to break a strategy's result, and say what it depends on.

        It is run again on every other rebalance day, with later trades, at double the costs, on large and
        small caps, without each sector, in each third of the study, and on placebo forecasts. Its returns are
        also split into rising and falling markets.

        Parameters
        ----------
        market
            The data, or a source that loads them.
        strategy
            Its name. It may be left out if the study has one strategy, or one `BlackLitterman`.
        checks
            Some of "rebalance_day", "delay", "costs", "universe", "period", "regime" and "placebo". By
            default, all.
        placebos
            How many placebos to run, from 19. The least p-value is 1 / (placebos + 1).
        retrain
            Scramble the inputs of each `Regression`, `Combine` and `Score`, and train it again for each
            placebo. Otherwise its finished forecasts are scrambled, which takes no training.
        category
            The market's category whose labels are left out in turn. By default "sector", if there is one.
        metric
            "information_ratio" or "sharpe": what to judge by. By default the first, if it has one.
        seed
            Seeds the placebos.
        n_jobs, scheduler, progress
            As for `run`.

        Returns
        -------
        Robustness
            A table with a row for each variant, a verdict and a page.

        Examples
        --------
        >>> import blresearch as bl
        >>> market = bl.Simulated(assets=20, years=8, frequency="monthly", alpha=0.2)
        >>> strategy = bl.BlackLitterman(views=[bl.Score("analyst")], confidence=bl.Idzorek(0.5))
        >>> study = bl.Study({"bl": strategy})
        >>> study.robustness(market, checks=["costs", "placebo"], placebos=19).pvalue
        0.05
        """
        with within("robustness", instead_of=Request.__name__):
            asked = Request(checks, placebos, retrain, category, metric, seed)  # type: ignore[arg-type]
        name = self.one_strategy(strategy)
        return robustness(self, as_market(market), name, asked, n_jobs, scheduler, progress)

    def with_ablations(self, *names: str) -> "Study":
        """This study plus the variants of some strategies without each model, and with each model alone.

        Parameters
        ----------
        *names
            The strategies to vary. By default, every one that has two models or more.

        Examples
        --------
        >>> import blresearch as bl
        >>> study = bl.Study({"bl": bl.BlackLitterman(views=[bl.Momentum(), bl.Reversal()])})
        >>> list(study.with_ablations().strategies)
        ['bl', 'bl without Momentum', 'bl without Reversal']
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
        """The name of the strategy that `allocate`, `capacity` and `robustness` would use.

        Parameters
        ----------
        strategy
            A name, which is checked. By default, the study's only strategy, or its only one with a prior.

        Examples
        --------
        >>> import blresearch as bl
        >>> bl.Study({"bl": bl.BlackLitterman(), "plug_in": bl.MeanVariance()}).one_strategy()
        'bl'
        """
        if strategy is not None:
            return self.check(strategy)
        with_prior = [name for name, each in self.strategies.items() if each.has_prior()]
        first, *others = with_prior or self.strategies
        if others:
            raise ConfigError(
                f"Choose a strategy with --strategy (strategy=): {listing(self.strategies, 16)}."
            )
        return first


@component
class _Request:
    """The arguments of `allocate`, validated."""

    date: Day | None
    since: Day | None
    shocks: Shocks | None

"""`Result`: a run's tables, and the conclusions drawn from them."""

from collections.abc import Iterable, Mapping
from copy import copy
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from blresearch.analysis.crises import CRISES
from blresearch.analysis.inference.risk import notable, risk_table
from blresearch.core.components.fields import DayLike
from blresearch.present.columns import NOTABLE
from blresearch.results import Record, measures
from blresearch.results.folder import COMPARISON, read_manifest
from blresearch.results.holdings import PositionReader
from blresearch.results.names import disambiguated
from blresearch.results.schemas import Manifest
from blresearch.results.tables import StoredTables

if TYPE_CHECKING:
    from blresearch.present.report import Plots


class Result(Record):
    """What a study returns: its tables, and the comparisons, charts and report that are drawn from them.

    `Study.run` and `load_result` make one. Returns and rates are decimals, and are after costs unless their
    name says otherwise. A strategy may be named in full or as the report shows it, such as "bl[2y, 12m]".

    Attributes
    ----------
    strategies : list of str
        The strategies' names, in the study's order.
    returns, excess_returns, active_returns, wealth : pandas.DataFrame
        Date by strategy.
    weights : mapping of str to pandas.DataFrame
        Each strategy's targets, decision date by asset.
    expected_returns, forecasts, confidence, attribution, scorecard, diagnostics, events : pandas.DataFrame
        Long tables, whose columns docs/outputs.md describes.
    plot : Plots
        A method for each chart of the report.
    manifest : dict
        The study with all its defaults, the data's source and digest, and package versions.
    folder : pathlib.Path or None
        The run folder, if the run was saved.

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=4, years=12, frequency="monthly", start="2000")
    >>> strategies = {"market": bl.Hold(bl.MarketCap()), "equal": bl.Hold(bl.EqualWeight())}
    >>> result = bl.Study(strategies, benchmark="market").run(market)
    >>> result.summary().index.tolist()
    ['market', 'equal']
    >>> result.returns.columns.tolist()
    ['market', 'equal']
    """

    folder: Path | None = None
    """The run folder, if there is one."""

    @classmethod
    def stored(cls, folder: Path, manifest: Manifest) -> Self:
        """The result whose tables are in `folder`."""
        tables = StoredTables(folder, manifest)
        result = cls(tables, list(manifest["strategies"]), manifest["data"]["assets"], manifest.copy)
        result.folder = folder
        return result

    def compare(
        self,
        baseline: str | None = None,
        *,
        metric: str = "sharpe",
        level: float = 0.95,
        seed: int = 0,
        earlier: "Runs" = (),
    ) -> pd.DataFrame:
        """Test each strategy against a baseline, allowing for how many were tried.

        Parameters
        ----------
        baseline : str, optional
            The strategy to compare with. By default, the study's baseline.
        metric : {"sharpe", "information_ratio"}
            "sharpe" compares Sharpe ratios and certainty equivalents. "information_ratio" works on returns
            less the benchmark's, and tests each ratio against zero as well as against the baseline's.
        level : float
            The coverage of the intervals and of the model confidence set, from 0.5 to below 1.
        seed : int
            The seed of the bootstraps.
        earlier : list of run folders or results, optional
            Other runs of the project. Their strategies count as trials in the adjusted p-values and the
            deflated ratios.

        Returns
        -------
        pandas.DataFrame
            A row for each strategy, with annual figures. docs/inference.md describes the columns.

        References
        ----------
        Ledoit and Wolf (2008), "Robust performance hypothesis testing with the Sharpe ratio".
        Romano and Wolf (2005), "Stepwise multiple testing as formalized data snooping".

        Examples
        --------
        >>> import blresearch as bl
        >>> market = bl.Simulated(assets=4, years=12, frequency="monthly", start="2000")
        >>> strategies = {"market": bl.Hold(bl.MarketCap()), "equal": bl.Hold(bl.EqualWeight())}
        >>> result = bl.Study(strategies, benchmark="market").run(market)
        >>> float(result.compare().sharpe_difference["market"])
        0.0
        >>> table = result.compare(metric="information_ratio")
        >>> bool(table.benchmark_low["equal"] < table.information_ratio["equal"])
        True
        """
        from blresearch.analysis.inference.comparison import compare

        return compare(with_earlier(self, earlier), baseline, metric=metric, level=level, seed=seed)

    @property
    def comparison(self) -> pd.DataFrame:
        """The comparison as it is saved; without a folder, `compare()`."""
        return self._comparison.copy(deep=False)

    @cached_property
    def _comparison(self) -> pd.DataFrame:
        if self.folder is None or self.earlier:
            return self.compare()
        saved = pd.read_parquet(self.folder / COMPARISON).set_index("strategy")
        # Up to 0.2.0, the ruined had figures for the bars that they lived, and benchmarks could share a name.
        renamed = not self.summary().benchmark.equals(self.table("summary").set_index("strategy").benchmark)
        if renamed or saved.sharpe[saved.ruined].notna().any():
            return self.compare(saved.baseline.iloc[0], level=saved.level.iloc[0])
        if "earlier_trials" not in saved:
            saved.insert(list(saved).index("bars"), "earlier_trials", 0)
        return saved

    @cached_property
    def _summary(self) -> pd.DataFrame:
        """As stored, but an earlier release's gains CVaR and beta, and a name for each distinct benchmark."""
        summary = self.table("summary").set_index("strategy")
        for name in summary.index[summary.cvar.isna()]:
            bars = self.table("returns", name)[["return", "excess_return", "benchmark_return"]]
            net, excess, benchmark = bars.to_numpy().T
            summary.loc[name, ["cvar", "beta"]] = (
                measures.cvar(net),
                measures.beta(excess, excess - net + benchmark),
            )
        if self.folder is None or self.manifest["study"]["benchmark"] is not None:
            return summary
        return summary.assign(benchmark=disambiguated(summary.benchmark, self.wide("benchmark_return")))

    def verdict(self, metric: str | None = None, *, earlier: "Runs" = ()) -> str:
        """What the comparison comes to, in plain words, with one paragraph a line.

        Parameters
        ----------
        metric : {"sharpe", "information_ratio"}, optional
            What to lead with. By default, the information ratio if the study names a benchmark or has a
            limit that is relative to one, such as `max_tracking_error`; otherwise the Sharpe ratio.
        earlier : list of run folders or results, optional
            As for `compare`.

        Examples
        --------
        >>> import blresearch as bl
        >>> market = bl.Simulated(assets=4, years=12, frequency="monthly", start="2000")
        >>> strategies = {"market": bl.Hold(bl.MarketCap()), "equal": bl.Hold(bl.EqualWeight())}
        >>> result = bl.Study(strategies, benchmark="market").run(market)
        >>> "information ratio" in result.verdict()
        True
        """
        from blresearch.analysis.inference.comparison import active_comparison
        from blresearch.present.document import Paragraphs
        from blresearch.present.verdict import verdict

        run = with_earlier(self, earlier)
        active = active_comparison(run, run.comparison.baseline.iloc[0], metric)
        return Paragraphs("\n".join(verdict(run, run.comparison, active)))

    def risk_ratios(self) -> pd.DataFrame:
        """Each strategy's realised risk over what its covariance claimed, in total and against its benchmark.

        Realised risk is the summary's, and the claim is a root mean square over the holding periods. The
        table also has the limits, `max_volatility` and `max_tracking_error`, and the `benchmark` that the
        tracking errors refer to. That is the strategy's own, as for its limit, even if the study has another.
        `volatility_breached` and `tracking_error_breached` tell whether realised risk is above its limit by
        more than chance would explain.

        Examples
        --------
        >>> import blresearch as bl
        >>> market = bl.Simulated(assets=4, years=12, frequency="monthly")
        >>> ratios = bl.Study({"least": bl.MinimumVariance()}).run(market).risk_ratios()
        >>> bool(0.7 < ratios.volatility_ratio["least"] < 1.4)
        True
        """
        return risk_table(self)

    def subperiods(self, baseline: str | None = None, *, parts: int = 3) -> pd.DataFrame:
        """Each strategy's annual performance in equal parts of the study.

        Parameters
        ----------
        baseline : str, optional
            The strategy that the differences refer to. By default, the study's baseline.
        parts : int
            The number of periods, from 1 to 100.

        Examples
        --------
        >>> import blresearch as bl
        >>> market = bl.Simulated(assets=4, years=12, frequency="monthly", start="2000")
        >>> strategies = {"market": bl.Hold(bl.MarketCap()), "equal": bl.Hold(bl.EqualWeight())}
        >>> result = bl.Study(strategies, benchmark="market").run(market)
        >>> result.subperiods(parts=2).period.tolist()
        [1, 1, 2, 2]
        """
        from blresearch.analysis.inference.comparison import subperiods

        return subperiods(self, baseline, parts=parts)

    def calendar(self) -> pd.DataFrame:
        """The compound return in each calendar year, year by strategy.

        The first and last years hold only the bars that the study has. A year after a strategy's ruin is NaN.

        Examples
        --------
        >>> import blresearch as bl
        >>> market = bl.Simulated(assets=4, years=12, frequency="monthly", start="2000")
        >>> strategies = {"market": bl.Hold(bl.MarketCap()), "equal": bl.Hold(bl.EqualWeight())}
        >>> result = bl.Study(strategies, benchmark="market").run(market)
        >>> growth = (1 + result.calendar()).prod()
        >>> bool((growth - result.summary().final_wealth).abs().max() < 1e-12)
        True
        """
        return measures.calendar_returns(self.returns)

    def periods(
        self, periods: Mapping[str, tuple[DayLike, DayLike]] | None = None, *, partial: bool = False
    ) -> pd.DataFrame:
        """The compound return in each of some periods, period by strategy.

        Parameters
        ----------
        periods : dict, optional
            From each period's name to its start and end, as years, months or days: "2008", "2007-10" or
            "2009-03-09". The returns dated on both ends count. By default, the well-known crises that the
            study reaches.
        partial : bool
            For a period that the study covers only in part, give the return over that part, and not NaN.

        Examples
        --------
        >>> import blresearch as bl
        >>> market = bl.Simulated(assets=4, years=12, frequency="monthly", start="2000")
        >>> strategies = {"market": bl.Hold(bl.MarketCap()), "equal": bl.Hold(bl.EqualWeight())}
        >>> result = bl.Study(strategies, benchmark="market").run(market)
        >>> crisis = result.periods({"2008": ("2007-10", "2009-03")})
        >>> crisis.shape
        (1, 2)
        """
        bounds = measures.period_bounds(CRISES if periods is None else periods)
        table = measures.period_returns(self.returns, bounds)
        reached = table.notna().any(axis=1)
        if not partial:
            table.loc[[not measures.covers(self.dates, *ends) for ends in bounds.values()]] = np.nan
        return table[reached] if periods is None else table

    def drawdowns(self, strategy: str | None = None, *, top: int | None = 5) -> pd.DataFrame:
        """The deepest falls in wealth, each from a peak until wealth is back at that peak.

        Parameters
        ----------
        strategy : str, optional
            One strategy. By default, all of them.
        top : int or None
            How many to list for each strategy, the deepest first. None lists them all.

        Returns
        -------
        pandas.DataFrame
            `strategy`; the dates of the `peak`, the `trough` and the `recovery`, which is NaT if there has
            been none; and the `depth`, a negative decimal as the summary's `max_drawdown` is.

        Examples
        --------
        >>> import blresearch as bl
        >>> market = bl.Simulated(assets=4, years=12, frequency="monthly", start="2000")
        >>> strategies = {"market": bl.Hold(bl.MarketCap()), "equal": bl.Hold(bl.EqualWeight())}
        >>> result = bl.Study(strategies, benchmark="market").run(market)
        >>> result.drawdowns("equal", top=3).columns.tolist()
        ['strategy', 'peak', 'trough', 'recovery', 'depth']
        """
        from blresearch.analysis.inference.own_returns import check_whole

        returns = self.returns if strategy is None else self.returns[[self.check(strategy)]]
        return measures.drawdowns(returns, self.dates[0], None if top is None else check_whole("top", top, 1))

    def holdings(self, strategy: str, date: DayLike | None = None) -> pd.DataFrame:
        """What a strategy chose at one decision, with a row for each asset that it could hold or sold.

        Parameters
        ----------
        strategy : str
            The strategy's name.
        date : str or datetime, optional
            The last decision up to this year, month or day is taken. By default, the last of all.

        Returns
        -------
        pandas.DataFrame
            By asset: the target `weight`, the `benchmark`'s, the `active` weight, the `prior` and `posterior`
            excess returns a year, and the `trade`, as a share of wealth. What the strategy lacks is NaN.
            `attrs` has the decision's `date`, the `trade_date`, and the `benchmark`: the strategy that holds
            it, or None for the strategy's own prior portfolio.

        Examples
        --------
        >>> import blresearch as bl
        >>> market = bl.Simulated(assets=4, years=12, frequency="monthly", start="2000")
        >>> strategies = {"market": bl.Hold(bl.MarketCap()), "equal": bl.Hold(bl.EqualWeight())}
        >>> result = bl.Study(strategies, benchmark="market").run(market)
        >>> result.holdings("equal", "2010-06").weight.tolist()
        [0.25, 0.25, 0.25, 0.25]
        """
        return PositionReader(self).positions(self.check(strategy)).on(date)

    def brinson(self, strategy: str, by: str = "sector") -> pd.DataFrame:
        """A strategy's mean annual active return before costs, split by the labels of a category.

        Parameters
        ----------
        strategy : str
            The strategy's name. Its benchmark's weights are those of `holdings`.
        by : str
            One of the market's categories. An asset has the label that was known at each decision.

        Returns
        -------
        pandas.DataFrame
            By label, and for "Cash": the mean `weight` and the `benchmark`'s; and the `allocation`,
            `selection` and `interaction` effects with their `total`, each summed over the holding periods
            and divided by the years. `attrs["benchmark"]` is as in `holdings`. docs/attribution.md has the
            formulas.

        References
        ----------
        Brinson and Fachler (1985), "Measuring non-US equity portfolio performance".

        Examples
        --------
        >>> import blresearch as bl
        >>> market = bl.Simulated(assets=6, years=12, frequency="monthly", sectors=2)
        >>> strategies = {"market": bl.Hold(bl.MarketCap()), "equal": bl.Hold(bl.EqualWeight())}
        >>> bl.Study(strategies, benchmark="market").run(market).brinson("equal").index.tolist()
        ['Sector 1', 'Sector 2']
        """
        from blresearch.analysis.positions import brinson

        return brinson(PositionReader(self), self.check(strategy), by)

    @cached_property
    def plot(self) -> "Plots":
        """The report's charts, as Plotly figures: `result.plot.wealth()`."""
        from blresearch.present.report import Plots

        return Plots(self)

    def report(
        self,
        path: str | Path,
        feature: Iterable[str] = (),
        *,
        metric: str | None = None,
        earlier: "Runs" = (),
    ) -> None:
        """Write the report, as one HTML file that opens offline and prints on A4.

        Parameters
        ----------
        path : str or pathlib.Path
            The file. One that blresearch did not write is never replaced.
        feature : list of str
            Up to 12 strategies to draw by name, beside the few that a large study's report chooses.
        metric : {"sharpe", "information_ratio"}, optional
            What to lead with and to rank by. The default is that of `verdict`.
        earlier : list of run folders or results, optional
            As for `compare`.

        Examples
        --------
        >>> import blresearch as bl
        >>> market = bl.Simulated(assets=4, years=12, frequency="monthly", start="2000")
        >>> strategies = {"market": bl.Hold(bl.MarketCap()), "equal": bl.Hold(bl.EqualWeight())}
        >>> result = bl.Study(strategies, benchmark="market").run(market)
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     result.report(f"{folder}/report.html")
        """
        from blresearch.present.report import write_report

        run = with_earlier(self, earlier)
        write_report(run, run.comparison, path, feature, metric)

    def to_excel(self, path: str | Path, strategies: Iterable[str] | None = None) -> None:
        """Write the verdict, the main tables, the returns and the weights as a formatted workbook.

        Parameters
        ----------
        path : str or pathlib.Path
            The .xlsx file. One that was edited, or that blresearch did not write, is never replaced.
        strategies : list of str, optional
            Those that get a sheet of weights. By default, the first 12. The other sheets have them all.

        Examples
        --------
        >>> import blresearch as bl
        >>> market = bl.Simulated(assets=4, years=3, frequency="monthly")
        >>> result = bl.Study({"equal": bl.Hold(bl.EqualWeight())}).run(market)
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as folder:
        ...     result.to_excel(f"{folder}/run.xlsx")
        """
        from blresearch.present.workbook import write_run

        write_run(path, self, self.comparison, [strategies] if isinstance(strategies, str) else strategies)

    def to_vectorbt(self, strategy: str, *, init_cash: float = 1e6) -> Any:
        """Replay a strategy share by share, as a `vectorbt.Portfolio`.

        Parameters
        ----------
        strategy : str
            The strategy's name.
        init_cash : float
            The money that the replay starts with. Every price starts at 100.
        """
        from blresearch.analysis.replay import to_vectorbt

        return to_vectorbt(self, self.check(strategy), init_cash=init_cash)

    def orders(self, strategy: str, *, init_cash: float = 1e6) -> pd.DataFrame:
        """The orders of a strategy's replay in vectorbt, one a row. docs/vectorbt.md describes the columns.

        Parameters
        ----------
        strategy : str
            The strategy's name.
        init_cash : float
            The money that the replay starts with. Every price starts at 100.
        """
        from blresearch.analysis.replay import orders

        return orders(self, self.check(strategy), init_cash=init_cash)

    def __repr__(self) -> str:
        shown = ["annual_return", "volatility", "sharpe", "max_drawdown", "certainty_equivalent", "turnover"]
        table = self.summary()[shown].round(3).to_string(max_rows=30, index_names=False)
        if len(far := notable(self.risk_ratios(), len(self.dates))):
            ratios = (
                far.filter(regex="^realised|^max|ratio")
                .dropna(axis=1, how="all")
                .round(4)
                .to_string(max_rows=10, index_names=False)
            )
            table += f"\n\n{NOTABLE}\n{ratios}"
        return f"Result of {len(self.strategies)} strategies\n{table}"

    def _repr_html_(self) -> str:
        from blresearch.present.report import summary_html

        return summary_html(self)


Runs = str | Path | Result | Iterable[str | Path | Result]


def with_earlier(result: Result, runs: Runs) -> Result:
    """`result`, or a copy whose comparisons count the strategies of other `runs` as trials."""
    listed = [runs] if isinstance(runs, str | Path | Result) else list(runs)
    if not listed:
        return result
    counting = copy(result)
    counting.earlier = tuple(run if isinstance(run, Result) else load_result(run) for run in listed)
    vars(counting).pop("_comparison", None)
    return counting


def load_result(folder: str | Path) -> Result:
    """Open the folder of a complete run. Its tables are read when they are first used.

    Parameters
    ----------
    folder : str or pathlib.Path
        What was given to `Study.run` as `out`, in this release or an earlier one.

    Examples
    --------
    >>> import blresearch as bl
    >>> from tempfile import TemporaryDirectory
    >>> study = bl.Study({"equal": bl.Hold(bl.EqualWeight())})
    >>> with TemporaryDirectory() as folder:
    ...     _ = study.run(bl.Simulated(assets=4, years=3, frequency="monthly"), folder)
    ...     bl.load_result(folder).strategies
    ['equal']
    """
    path = Path(folder).expanduser().absolute()
    return Result.stored(path, read_manifest(path))

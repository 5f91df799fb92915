"""`result.plot`: the report's charts as Plotly figures."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from pydantic import TypeAdapter, ValidationError

from blresearch.analysis.inference.comparison import compare
from blresearch.analysis.inference.own_returns import check_whole
from blresearch.core.components.fields import last_day
from blresearch.core.errors import ConfigError
from blresearch.core.spans import Span
from blresearch.present.charts import Chart, NothingToDrawError, to_figure
from blresearch.present.report import grids, history, periods, standings, strategy_charts, weights
from blresearch.present.report.featured import FeaturedRun
from blresearch.results import Record
from blresearch.results.measures import checked_day

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Names = str | Iterable[str] | None
_MOST_ASSETS = 200


class Plots:
    """A method for each chart of the report. Each returns a `plotly.graph_objects.Figure`.

    `strategies` is a name or a list of names. Left out, it is the report's choice: every strategy of a small
    study; else the best, the baseline and the benchmark against the rest. `strategy` is one name. Left out,
    it is the best one that the chart applies to.
    """

    def __init__(self, record: Record) -> None:
        self._record = record

    def __repr__(self) -> str:
        charts = (f"{name}()" for name in vars(Plots) if not name.startswith("_"))
        return f"<charts: {', '.join(charts)}>"

    def _of_several(self, draw: Callable[..., Chart], strategies: Names, *arguments: object) -> "Figure":
        return to_figure(draw(FeaturedRun(self._record, strategies), *arguments))

    def _of_one(self, draw: Callable[..., Chart], strategy: str | None, *arguments: object) -> "Figure":
        run = FeaturedRun(self._record)
        if strategy is not None:
            if not isinstance(strategy, str):
                raise ConfigError(f"This chart is of one strategy. Give its name, not {strategy!r}.")
            return to_figure(draw(run, self._record.check(strategy), *arguments))
        for name in run.ranked:
            try:
                return to_figure(draw(run, name, *arguments))
            except NothingToDrawError as error:
                reason = error
        raise NothingToDrawError(f"This chart applies to no strategy of the study. {reason}")

    def wealth(self, strategies: Names = None) -> "Figure":
        """The value of 1 after costs, on a log scale."""
        return self._of_several(history.wealth, strategies)

    def drawdown(self, strategies: Names = None) -> "Figure":
        """The fall from the last peak."""
        return self._of_several(history.drawdown, strategies)

    def calendar(self, strategies: Names = None) -> "Figure":
        """The return in each calendar year, after costs."""
        return self._of_several(periods.calendar_chart, strategies)

    def rolling_sharpe(self, strategies: Names = None, *, window: Span | None = None) -> "Figure":
        """The Sharpe ratio over a trailing `window`: by default 3 years, or 1 in a study of under 6."""
        return self._of_several(history.rolling_sharpe, strategies, _span(window))

    def active_return(self, strategies: Names = None) -> "Figure":
        """Each strategy's wealth over its benchmark's, on a log scale."""
        return self._of_several(history.active_return, strategies)

    def tracking_error(self, strategies: Names = None, *, window: Span | None = None) -> "Figure":
        """Realised tracking error over a trailing `window`: by default 1 year, or 3 of monthly data."""
        return self._of_several(history.tracking_error, strategies, _span(window))

    def differences(self, strategies: Names = None, *, baseline: str | None = None) -> "Figure":
        """Each Sharpe ratio less the baseline's, with its interval."""
        return to_figure(
            standings.differences(FeaturedRun(self._record, strategies, compare(self._record, baseline)))
        )

    def subperiods(self, strategies: Names = None) -> "Figure":
        """The Sharpe ratio in each third of the study."""
        return self._of_several(standings.subperiods, strategies)

    def risk_return(self, strategies: Names = None) -> "Figure":
        """Mean excess return against volatility."""
        return self._of_several(standings.risk_return, strategies)

    def risk_calibration(self, strategies: Names = None) -> "Figure":
        """Realised against ex-ante volatility, each a root mean square over all holding periods."""
        return self._of_several(standings.risk_calibration, strategies)

    def turnover(self, strategies: Names = None) -> "Figure":
        """One-way turnover in each calendar year. Part years are left out if two whole ones remain."""
        return self._of_several(history.turnover, strategies)

    def costs(self, strategies: Names = None) -> "Figure":
        """The mean excess return before and after costs."""
        return self._of_several(standings.costs, strategies)

    def concentration(self, strategies: Names = None) -> "Figure":
        """The effective number of holdings, (Σ|w|)² / Σw²."""
        return self._of_several(history.concentration, strategies)

    def weights(self, strategy: str | None = None, *, top: int | None = None) -> "Figure":
        """Targets through time, stacked: the `top` largest assets, the others, and cash.

        By default, up to 32 assets. If those make up less than three fifths of the positions, the bands are
        ranks: the largest holding on each date, the next four, and so on.
        """
        named = None if top is None else check_whole("top", top, 0, _MOST_ASSETS)
        return self._of_one(weights.stacked, strategy, named)

    def holdings(self, strategy: str | None = None, *, top: int = 25) -> "Figure":
        """The targets of `top` assets as a heat map: the largest on the last date, and on average."""
        return self._of_one(weights.largest, strategy, check_whole("top", top, 1, _MOST_ASSETS))

    def prior_posterior(self, strategy: str | None = None, *, date: object = None, top: int = 16) -> "Figure":
        """The `top` assets that views moved most, at the last decision up to `date`.

        Without a date, at the last decision on which views moved anything.
        """
        day = None if date is None else last_day(checked_day(date))
        return self._of_one(
            strategy_charts.prior_posterior, strategy, day, check_whole("top", top, 1, _MOST_ASSETS)
        )

    def exposure(self, strategy: str | None = None) -> "Figure":
        """Gross and net exposure through time, for a strategy that sells short or whose cash varies."""
        return self._of_one(strategy_charts.gross_and_net, strategy)

    def confidence(self, strategy: str | None = None) -> "Figure":
        """Each model's confidence through time."""
        return self._of_one(strategy_charts.confidence, strategy)

    def scorecard(self, strategy: str | None = None) -> "Figure":
        """Each model's rank correlation with the returns that followed, and two standard errors."""
        return self._of_one(strategy_charts.scorecard, strategy)

    def importances(self, model: str | None = None) -> "Figure":
        """The importances of a `Regression`'s leading features at each fit. By default, the first's."""
        return to_figure(strategy_charts.importances(FeaturedRun(self._record), model))

    def attribution(self, strategy: str | None = None) -> "Figure":
        """The mean annual return, split into the prior, each model, constraints and costs."""
        return self._of_one(strategy_charts.attribution, strategy)

    def risk(self, strategy: str | None = None) -> "Figure":
        """Ex-ante and realised volatility, each over the decisions of the past year."""
        return self._of_one(strategy_charts.risk, strategy)

    def factor_attribution(self, strategy: str | None = None) -> "Figure":
        """Active return and active risk by factor, for a strategy whose covariance is a factor model."""
        return self._of_one(strategy_charts.factor_attribution, strategy)

    def factor_exposures(self, strategy: str | None = None, *, factors: Names = None) -> "Figure":
        """Active exposures through time to some `factors`: by default, the market and the largest styles."""
        chosen = [factors] if isinstance(factors, str) else None if factors is None else list(factors)
        return self._of_one(strategy_charts.exposures, strategy, chosen)

    def category_exposures(self, strategy: str | None = None) -> "Figure":
        """The largest active weights in a factor model's categories, such as sectors, through time."""
        return self._of_one(strategy_charts.category_exposures, strategy)

    def heatmap(
        self, grid: str | None = None, *, x: str | None = None, y: str | None = None, metric: str = "sharpe"
    ) -> "Figure":
        """A column of the summary over two axes of a grid, averaged over its other axes.

        By default, the first grid, and the axes that move the metric most.
        """
        run = FeaturedRun(self._record)
        return to_figure(grids.heatmap(run, *grids.choose(run, grid, x, y, metric), metric))

    def events(self) -> "Figure":
        """The dates of each kind of event."""
        return self._of_several(periods.timeline, None)


def _span(window: object) -> Span | None:
    try:
        return None if window is None else TypeAdapter(Span).validate_python(window)
    except (ValidationError, ConfigError):
        raise ConfigError(
            f'window must be a number of bars or a span such as "3y", not {window!r}.'
        ) from None

"""`evaluate`: the dates, and the tables that the measures fill."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from blresearch.arrays import Array, Positions
from blresearch.backtest.schedule import decision_rows
from blresearch.backtest.workers import one_blas_thread
from blresearch.components import Day, component
from blresearch.components.fields import first_day, last_day
from blresearch.data.market import Market, Panel
from blresearch.data.sources.base import Source
from blresearch.errors import ConfigError, DataError, within
from blresearch.evaluation.evaluation import Evaluation
from blresearch.evaluation.forecasts import calls_of, named_models
from blresearch.evaluation.measures import Ranked, added_information
from blresearch.evaluation.outcomes import Outcomes
from blresearch.spans import Offset, Span, is_daily, to_bars
from blresearch.views.forecasts.calling import as_list
from blresearch.views.information import newey_west, shared_date_correlations

HORIZONS = ("1m", "3m", "12m")
_MOST_CELLS = 500_000_000  # Each takes four bytes.
_DELAYS = (0, 1, 2, 3, 4, 6, 9, 12, 21, 42, 63, 126, 252)
_LEAST_DELAY = 12
_Rows = list[dict[str, Any]]


@component
class _Settings:
    horizons: Annotated[tuple[Span, ...], BeforeValidator(as_list), Field(min_length=1, max_length=24)]
    every: Span | None
    lag: Offset | None
    quantiles: Annotated[int, Field(ge=2, le=100)]
    start: Day | None
    end: Day | None


def evaluate(
    models: Any,
    market: Market | Source,
    horizons: Sequence[int | str] | int | str = HORIZONS,
    *,
    every: int | str | None = None,
    lag: int | None = None,
    quantiles: int = 5,
    start: Any = None,
    end: Any = None,
) -> Evaluation:
    """Measure how well forecasts and signals predict returns. No strategy is needed.

    The information coefficient (IC) of a date is the rank correlation of a model's values with the excess
    returns that followed, across the assets that could be traded. Delisting returns are included.

    Parameters
    ----------
    models : list or dict
        Forecasters, names of the market's signals, or tables of date by asset, on any scale. A dict names
        them. Each is measured from its own first forecast.
    market : Market or source
        The returns to predict.
    horizons : list of spans
        The lengths of those returns, such as "1m" or a number of bars.
    every : span, optional
        The time between the dates on which forecasts are taken. By default it is the shortest horizon, or a
        month if that is shorter.
    lag : int, optional
        Bars from a forecast to the start of its return. As in a study: 1 on daily data, 0 on coarser.
    quantiles : int
        How many equal groups the assets are sorted into.
    start, end : date, optional
        The first date of a forecast, and the last date of the data that is used.

    Returns
    -------
    Evaluation
        The tables and the charts.

    References
    ----------
    Grinold and Kahn (2000), "Active Portfolio Management"; Newey and West (1987), "A Simple, Positive
    Semi-definite, Heteroskedasticity and Autocorrelation Consistent Covariance Matrix".

    Examples
    --------
    >>> import blresearch as bl
    >>> market = bl.Simulated(assets=60, years=10, frequency="monthly", alpha=0.1)
    >>> evaluation = bl.evaluate(["analyst", "noise", bl.Momentum()], market, horizons=["1m", "12m"])
    >>> evaluation.summary.sort_values("t_statistic").model.iloc[-1]
    'analyst'
    """
    with within("evaluate", instead_of=_Settings.__name__):
        listed: Any = list(horizons) if isinstance(horizons, range | np.ndarray) else horizons
        settings = _Settings(listed, every, lag, quantiles, start, end)
    market = market.load() if isinstance(market, Source) else market
    if not isinstance(market, Market):
        raise ConfigError(f"evaluate needs a Market, not a {type(market).__name__}. Use Market(prices=...).")
    named, panel = named_models(models, market.panel.assets), market.panel
    if settings.end is not None:
        panel = panel.head(max(int(panel.dates.searchsorted(last_day(settings.end), "right")), 1))
    work = _Work(panel, settings, len(named))
    with one_blas_thread():
        for model in named:
            with within(f"Model {model.name!r}"):
                work.add(model.name, Ranked(calls_of(model, panel, work.rows), settings.quantiles))
        return Evaluation(work.tables(), work.settings)


class _Work:
    """An evaluation under way. Only each model's ranks are kept, to compare the models at the end."""

    def __init__(self, panel: Panel, settings: _Settings, models: int) -> None:
        per_year = panel.periods_per_year
        bars = {str(span): to_bars(span, per_year) for span in settings.horizons}
        bars = dict(sorted(bars.items(), key=lambda item: item[1]))
        every = settings.every or min(["1m", *settings.horizons], key=lambda span: to_bars(span, per_year))
        lag = int(is_daily(per_year)) if settings.lag is None else to_bars(settings.lag, per_year)
        self.rows = _dates(panel, every, settings.start)
        for span, length in bars.items():
            if not len(self.rows) or self.rows[0] + lag + length >= len(panel.days):
                raise DataError(
                    f"No date has a return over the horizon {span}: the data runs from {panel.day(0)} to "
                    f"{panel.day(-1)}. Shorten the horizons, or widen start and end."
                )
        shape = (models, len(self.rows), len(panel.assets))
        if models * len(self.rows) * max(len(panel.assets), 3 * models) > _MOST_CELLS:
            raise ConfigError(
                f"{models:,} models on {shape[1]:,} dates and {shape[2]:,} assets pass the limit of "
                f"{_MOST_CELLS:,} values. Lengthen every=, or evaluate fewer models at a time."
            )
        step = to_bars(every, per_year)
        outcomes = {length: Outcomes(panel, self.rows, lag, length) for length in {step, *bars.values()}}
        self._horizons, self._next = {span: outcomes[length] for span, length in bars.items()}, outcomes[step]
        reach = max(_LEAST_DELAY, max(bars.values()) // step)
        self._delays = [delay for delay in _DELAYS if delay <= min(reach, len(self.rows) // 2)]
        self._dates, self._members = panel.dates[self.rows], panel.tradable[self.rows].sum(axis=1)
        self._bets: Any = np.zeros(shape, np.float32)
        self._sorts: dict[str, bool] = {}
        self._series: dict[str, list[pd.DataFrame]] = {"ic": [], "coverage": []}
        self._rows: dict[str, _Rows] = {"summary": [], "quantiles": [], "decay": []}
        self.settings: dict[str, Any] = {
            "every": every,
            "lag": lag,
            "quantiles": settings.quantiles,
            "assets": shape[2],
        }
        self.settings |= {"dates_per_year": per_year / step, "end": panel.day(-1)}

    def add(self, name: str, ranked: Ranked) -> None:
        if not ranked.counts.any():
            raise DataError(
                f"It has no forecast from {self._dates[0]:%Y-%m-%d} to {self._dates[-1]:%Y-%m-%d}. Check its "
                "dates and its windows."
            )
        self._bets[len(self._sorts)] = ranked.bets
        self._sorts[name] = ranked.ranks_assets
        figures = self._add_coverage(name, ranked) | {"half_life": self._add_decay(name, ranked)}
        for horizon, outcomes in self._horizons.items():
            labels, series = {"model": name, "horizon": horizon}, ranked.information(outcomes)
            mean, dated = newey_west(series, outcomes.overlap), ~np.isnan(series)
            spreads = self._add_quantiles(labels, ranked, outcomes)
            spread, values = newey_west(spreads, outcomes.overlap), series[dated]
            columns = {"rank_correlation": values, "spread": spreads[dated]}
            self._series["ic"].append(pd.DataFrame({"date": self._dates[dated]} | labels | columns))
            skill = {
                "rank_correlation": mean.value,
                "t_statistic": mean.t_statistic,
                "standard_error": mean.error,
                "ic_ratio": mean.value / (values.std(ddof=1) or np.nan) if len(values) > 1 else np.nan,
                "share_positive": np.mean(values[values != 0] > 0) if values.any() else np.nan,
                "added_rank_correlation": np.nan,
                "added_t_statistic": np.nan,
                "spread": spread.value,
                "spread_t_statistic": spread.t_statistic,
            }
            notes = {"periods": mean.dates, "too_good": mean.too_good(outcomes.years, ranked.breadth)}
            self._rows["summary"].append(labels | skill | figures | notes)

    def _add_coverage(self, name: str, ranked: Ranked) -> dict[str, float]:
        blank = np.full(len(self.rows), np.nan)
        columns = {
            "coverage": ranked.counts / np.maximum(self._members, 1) if ranked.ranks_assets else blank,
            "turnover": ranked.turnover() if ranked.ranks_assets else blank,
            "autocorrelation": ranked.autocorrelation(),
        }
        frame = pd.DataFrame({"date": self._dates, "model": name, "views": ranked.counts} | columns)
        frame = frame.iloc[int(np.argmax(ranked.counts > 0)) :]
        self._series["coverage"].append(frame)
        return {column: frame[column].mean() for column in columns}

    def _add_decay(self, name: str, ranked: Ranked) -> float:
        """The IC at each delay. Returns the half-life in years, if there is skill and it halves in reach."""
        means = [newey_west(ranked.delayed_information(self._next, delay)) for delay in self._delays]
        years = np.array(self._delays) * self._next.years
        self._rows["decay"] += [
            {"model": name, "delay": delay, "years": age, "rank_correlation": mean.value}
            | {"standard_error": mean.error}
            for delay, age, mean in zip(self._delays, years, means, strict=True)
        ]
        if not abs(means[0].t_statistic) >= 2:
            return np.nan
        left = np.array([mean.value for mean in means]) / means[0].value
        for at in np.flatnonzero(left <= 0.5)[:1]:
            return float(np.interp(0.5, left[[at, at - 1]], years[[at, at - 1]]))
        return np.nan

    def _add_quantiles(self, labels: dict[str, str], ranked: Ranked, outcomes: Outcomes) -> Array:
        """Each quantile's mean return. Returns the highest less the lowest on each date."""
        if not ranked.ranks_assets:
            return np.full(len(self.rows), np.nan)
        returns = ranked.quantile_returns(outcomes)
        for number, series in enumerate(returns.T, 1):
            if (mean := newey_west(series, outcomes.overlap)).dates:
                row = {"quantile": number, "return": mean.value, "standard_error": mean.error}
                self._rows["quantiles"].append(labels | row)
        return returns[:, -1] - returns[:, 0]

    def tables(self) -> dict[str, pd.DataFrame]:
        names, sorts = list(self._sorts), np.flatnonzero(list(self._sorts.values()))
        if len(sorts) > 1:
            bets = self._bets if len(sorts) == len(names) else self._bets[sorts]
            added = added_information(bets, list(self._horizons.values()))
            for at, outcomes in enumerate(self._horizons.values()):
                for model, series in zip(sorts, added[at], strict=True):
                    mean, row = (
                        newey_west(series, outcomes.overlap),
                        self._rows["summary"][model * len(added) + at],
                    )
                    row["added_rank_correlation"] = mean.value
                    row["added_t_statistic"] = 0.0 if mean.error == 0 else mean.t_statistic
        correlations = shared_date_correlations(self._bets)
        ones, others = np.nonzero(~np.eye(len(names), dtype=bool))
        labels = pd.array(names, "str")
        pairs = {"model": labels[ones], "other": labels[others], "correlation": correlations[ones, others]}
        quantiles = self._rows.pop("quantiles")
        kinds = {
            "model": "str",
            "horizon": "str",
            "quantile": "int64",
            "return": float,
            "standard_error": float,
        }
        return (
            {name: pd.DataFrame(rows) for name, rows in self._rows.items()}
            | {name: pd.concat(parts, ignore_index=True) for name, parts in self._series.items()}
            | {"quantiles": pd.DataFrame(quantiles, columns=list(kinds)).astype(kinds)}
            | {"correlations": pd.DataFrame(pairs)}
        )


def _dates(panel: Panel, every: int | str, start: Any) -> Positions:
    first = 0 if start is None else int(panel.dates.searchsorted(first_day(start)))
    rows = decision_rows(panel, every, first)
    return rows[rows >= first]

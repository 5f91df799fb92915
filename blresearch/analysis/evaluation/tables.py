"""An evaluation's dates, and the tables that the measures fill."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from blresearch.analysis.evaluation.groups import COLUMNS as _GROUPS
from blresearch.analysis.evaluation.groups import groups_of
from blresearch.analysis.evaluation.measures import (
    HalfLife,
    Quantiles,
    autocorrelation,
    delayed_information,
    half_life,
    residual_information,
)
from blresearch.backtest.dates import decision_rows
from blresearch.core.arrays import Array, Positions
from blresearch.core.components import Day, component
from blresearch.core.components.fields import first_day
from blresearch.core.errors import ConfigError, DataError
from blresearch.core.spans import Offset, Span, lag_bars, to_bars
from blresearch.market import Panel
from blresearch.results.skill import ForecastHistory, ForecastScores, ForwardReturns, Skill
from blresearch.results.status import judge
from blresearch.views.forecasts.calling import as_list
from blresearch.views.information import newey_west, shared_date_correlations

_MOST_CELLS = 500_000_000  # Each takes four bytes.
_DELAYS = np.array([0, 1, 2, 3, 4, 6, 9, 12, 21, 42, 63, 126, 252])
_LEAST_DELAY = 12
# The columns of the tables that may have no rows.
_QUANTILES = {"model": "str", "horizon": "str", "quantile": "int64", "return": float, "standard_error": float}
_DECAY = {
    "model": "str",
    "delay": "int64",
    "years": float,
    "rank_correlation": float,
    "standard_error": float,
}


@dataclass(eq=False, repr=False)
class EvaluationTables:
    """The figures of an evaluation. `Evaluation` describes them."""

    summary: pd.DataFrame
    ic: pd.DataFrame
    quantiles: pd.DataFrame
    decay: pd.DataFrame
    coverage: pd.DataFrame
    correlations: pd.DataFrame
    groups: pd.DataFrame
    settings: dict[str, Any]

    def strongest(self) -> pd.DataFrame:
        """Each model's row at the horizon with its largest t-statistic, of either sign, the largest first."""
        order = self.summary.t_statistic.abs().sort_values(ascending=False, kind="stable").index
        return self.summary.loc[order].drop_duplicates("model").set_index("model")


@component
class Settings:
    """The arguments of `evaluate`, checked."""

    horizons: Annotated[tuple[Span, ...], BeforeValidator(as_list), Field(min_length=1, max_length=24)]
    every: Span | None
    lag: Offset | None
    quantiles: Annotated[int, Field(ge=2, le=100)]
    start: Day | None
    end: Day | None


class Evaluator:
    """An evaluation under way. Only each model's ranks are kept, to compare the models at the end."""

    def __init__(self, panel: Panel, settings: Settings, models: int, by: str | pd.Series | None) -> None:
        per_year = panel.periods_per_year
        bars = {str(span): to_bars(span, per_year) for span in settings.horizons}
        bars = dict(sorted(bars.items(), key=lambda item: item[1]))
        every = settings.every or min(["1m", *settings.horizons], key=lambda span: to_bars(span, per_year))
        lag = lag_bars(settings.lag, per_year)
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
        outcomes = {length: _outcomes(panel, self.rows, lag, length) for length in {step, *bars.values()}}
        self._horizons, self._next = {span: outcomes[length] for span, length in bars.items()}, outcomes[step]
        reach = max(_LEAST_DELAY, max(bars.values()) // step)
        self._delays = _DELAYS[np.less_equal(_DELAYS, min(reach, len(self.rows) // 2))]
        self._dates, self._members = panel.dates[self.rows], panel.tradable[self.rows].sum(axis=1)
        self._positions: np.ndarray = np.zeros(shape, np.float32)
        self._skills: dict[str, list[Skill]] = {}
        self._sorts: dict[str, bool] = {}
        self._series: dict[str, list[pd.DataFrame]] = {"ic": [], "coverage": []}
        self._rows: dict[str, list[dict[str, Any]]] = {
            "summary": [],
            "quantiles": [],
            "decay": [],
            "groups": [],
        }
        self._groups = None if by is None else groups_of(by, panel, self.rows)
        self.settings: dict[str, Any] = {
            "every": every,
            "lag": lag,
            "quantiles": settings.quantiles,
            "assets": shape[2],
            "by": str(by.name or "regime") if isinstance(by, pd.Series) else by,
        }
        self.settings |= {"dates_per_year": per_year / step, "end": panel.day(-1)}

    def add(self, name: str, forecasts: ForecastHistory) -> None:
        """Measure one model."""
        bets = ForecastScores(forecasts, self.settings["dates_per_year"])
        if not bets.counts.any():
            raise DataError(
                f"It has no forecast from {self._dates[0]:%Y-%m-%d} to {self._dates[-1]:%Y-%m-%d}. Check its "
                "dates and its windows."
            )
        self._positions[len(self._sorts)] = bets.positions()
        self._sorts[name] = bets.ranks_assets
        self._skills[name] = skills = [bets.skill(outcomes) for outcomes in self._horizons.values()]
        groups = Quantiles(bets, self.settings["quantiles"]) if bets.ranks_assets else None
        figures = self._add_coverage(name, bets, groups) | self._add_decay(name, bets, skills[0])._asdict()
        blank = np.full(len(self.rows), np.nan)
        for (horizon, outcomes), skill in zip(self._horizons.items(), skills, strict=True):
            labels = {"model": name, "horizon": horizon}
            series = next((part.series for part in skill.parts.values()), blank)
            spreads = blank if groups is None else self._add_quantiles(labels, groups, outcomes)
            spread, dated = newey_west(spreads, outcomes.overlap), ~np.isnan(series)
            values = series[dated]
            columns = {"rank_correlation": values, "spread": spreads[dated]}
            self._series["ic"].append(pd.DataFrame({"date": self._dates[dated]} | labels | columns))
            more = {
                "ic_ratio": values.mean() / (values.std(ddof=1) or np.nan) if len(values) > 1 else np.nan,
                "share_positive": np.mean(values[values != 0] > 0) if values.any() else np.nan,
                "added_rank_correlation": np.nan,
                "added_t_statistic": np.nan,
                "spread": spread.value,
                "spread_t_statistic": spread.t_statistic,
            }
            notes = {"periods": len(values), "too_good": skill.too_good}
            self._rows["summary"].append(labels | skill.columns() | more | figures | notes)
            if self._groups is not None:
                self._rows["groups"] += [labels | row for row in self._groups.rows(bets, outcomes, skill)]

    def _add_coverage(self, name: str, bets: ForecastScores, groups: Quantiles | None) -> dict[str, float]:
        blank = np.full(len(self.rows), np.nan)
        columns = {
            "coverage": bets.counts / np.maximum(self._members, 1) if bets.calls.on_assets else blank,
            "turnover": blank if groups is None else groups.turnover(),
            "autocorrelation": autocorrelation(bets),
        }
        frame = pd.DataFrame({"date": self._dates, "model": name, "views": bets.counts} | columns)
        frame = frame.iloc[int(np.argmax(bets.counts > 0)) :]
        self._series["coverage"].append(frame)
        return {column: frame[column].mean() for column in columns}

    def _add_decay(self, name: str, bets: ForecastScores, skill: Skill) -> HalfLife:
        """The IC at each delay. Returns the half-life of the part with the most evidence."""
        if not skill.parts:
            return HalfLife()
        first, years = next(iter(skill.parts)), self._delays * self._next.years
        information = delayed_information(bets, first, self._next, self._delays)
        self._rows["decay"] += [
            {"model": name, "delay": delay, "years": age, "rank_correlation": mean.value}
            | {"standard_error": mean.error}
            for delay, age, mean in zip(self._delays, years, map(newey_west, information), strict=True)
        ]
        if skill.leading is not None and skill.leading.kind != first and abs(skill.t_statistic) >= 2:
            information = delayed_information(bets, skill.leading.kind, self._next, self._delays)
        return half_life(information, years)

    def _add_quantiles(self, labels: dict[str, str], groups: Quantiles, outcomes: ForwardReturns) -> Array:
        """Each quantile's mean return. Returns the highest less the lowest on each date."""
        returns = groups.returns(outcomes)
        for number, series in enumerate(returns.T, 1):
            if (mean := newey_west(series, outcomes.overlap)).dates:
                row = {"quantile": number, "return": mean.value, "standard_error": mean.error}
                self._rows["quantiles"].append(labels | row)
        return groups.spread(returns)

    def _add_residuals(self) -> None:
        """The IC of what the other models that rank the assets leave of each one's ranks."""
        if len(sorts := np.flatnonzero(list(self._sorts.values()))) < 2:
            return
        positions = self._positions if len(sorts) == len(self._sorts) else self._positions[sorts]
        residual = residual_information(positions, list(self._horizons.values()))
        for at, outcomes in enumerate(self._horizons.values()):
            for model, series in zip(sorts, residual[at], strict=True):
                mean = newey_west(series, outcomes.overlap)
                row = self._rows["summary"][model * len(residual) + at]
                row["added_rank_correlation"] = mean.value
                row["added_t_statistic"] = 0.0 if mean.error == 0 else mean.t_statistic

    def tables(self) -> dict[str, pd.DataFrame]:
        """Compare the models, and give each table by its name."""
        self._add_residuals()
        rows = self._rows["summary"]
        judgements = judge(self._skills, self._dates, self.settings["dates_per_year"], len(rows))
        summary = pd.DataFrame([row | judgements[row["model"]]._asdict() for row in rows])
        summary.insert(2, "status", summary.pop("status"))
        correlations = shared_date_correlations(self._positions)
        ones, others = np.nonzero(~np.eye(len(self._sorts), dtype=bool))
        labels = pd.array(list(self._sorts), "str")
        pairs = {"model": labels[ones], "other": labels[others], "correlation": correlations[ones, others]}
        return {name: pd.concat(parts, ignore_index=True) for name, parts in self._series.items()} | {
            "summary": summary.astype(
                {"held_by": "str"} | dict.fromkeys(("proven_since", "faded_since"), "datetime64[us]")
            ),
            "quantiles": pd.DataFrame(self._rows["quantiles"], columns=list(_QUANTILES)).astype(_QUANTILES),
            "decay": pd.DataFrame(self._rows["decay"], columns=list(_DECAY)).astype(_DECAY),
            "correlations": pd.DataFrame(pairs),
            "groups": pd.DataFrame(self._rows["groups"], columns=list(_GROUPS)).astype(_GROUPS),
        }


def _outcomes(panel: Panel, rows: Positions, lag: int, bars: int) -> ForwardReturns:
    """Each tradable asset's excess return over `bars`, from `lag` bars after each of the `rows`."""
    returns = np.full((len(rows), len(panel.assets)), np.nan)
    for at, start in enumerate((rows[rows + lag + bars < len(panel.days)] + lag).tolist()):
        returns[at] = panel.period_excess(start, start + bars)
    step = np.diff(rows).mean() if len(rows) > 1 else bars
    overlap = max(int(np.ceil(bars / step - 0.25)) - 1, 0)
    return ForwardReturns(
        np.where(panel.tradable[rows], returns, np.nan), bars / panel.periods_per_year, overlap
    )


def _dates(panel: Panel, every: int | str, start: str | None) -> Positions:
    first = 0 if start is None else int(panel.dates.searchsorted(first_day(start)))
    rows = decision_rows(panel, every, first)
    return rows[rows >= first]

"""An evaluation's charts, for its page and for notebooks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from blresearch.analysis.evaluation.tables import Tables, horizon_label
from blresearch.core.errors import ConfigError, suggestion
from blresearch.present import style
from blresearch.present.report.series import columns_as_lines, through_time
from blresearch.present.report.standings import dumbbells, intervals, rows_axis, rows_height
from blresearch.present.report.strategy_charts import labels_of
from blresearch.present.report.subject import NothingToDrawError
from blresearch.present.style import Chart, axis, chart
from blresearch.views.forecasts.calling import as_list

_MOST_LINES, _MOST_ROWS = 8, 30
_HORIZON_COLOURS = ("#174f99", "#5b9bdc", "#a9c9ee", style.MUTED, style.GREY)
Names = str | Sequence[str] | None


class Charts:
    """The charts as plain data. If not all the models fit, the largest t-statistics are drawn."""

    def __init__(self, evaluation: Tables) -> None:
        self._evaluation = evaluation
        self.models: list[str] = evaluation.strongest().index.tolist()
        sorting = set(evaluation.summary.dropna(subset="turnover").model)
        # ICs through time are far larger than those across assets, and would flatten them on a shared axis.
        self._alike = [name for name in self.models if name in sorting][:_MOST_LINES]
        self.horizons: list[str] = evaluation.summary.horizon.unique().tolist()

    def ic(self, models: Names = None) -> Chart:
        names, traces = self._chosen(models, _MOST_ROWS), []
        if self._evaluation.summary.rank_correlation.isna().all():
            raise NothingToDrawError("No model has an IC, as none of their forecasts vary.")
        for at, horizon in enumerate(self.horizons):
            rows = self._at(self._evaluation.summary, horizon).set_index("model").loc[names]
            middle, reach = rows.rank_correlation.to_numpy(), 2 * rows.standard_error.to_numpy()
            places = np.arange(len(names)) + 0.7 * ((at + 0.5) / len(self.horizons) - 0.5)
            look = {"y": places, "name": horizon_label(horizon), "hovertemplate": "%{x:.3f}"}
            colour = _HORIZON_COLOURS[at % len(_HORIZON_COLOURS)]
            traces.append(intervals(middle, middle - reach, middle + reach, colour, **look))
        x = axis("Information coefficient", rangemode="tozero", zerolinewidth=2)
        # A long horizon's whiskers may run off the chart, so that they do not flatten the rest.
        farthest = 1.5 * np.fmax.reduce([np.abs(each["x"]) for each in traces], axis=None)
        edge = np.fmax(farthest, 2 * np.fmax.reduce(traces[0]["error_x"]["array"]))
        if any((np.abs(each["x"]) + each["error_x"]["array"] > edge).any() for each in traces):
            x["range"] = [-float(edge), float(edge)]
        height = rows_height(round(len(names) * max(len(self.horizons) / 2, 1)))
        return chart("IC by horizon", traces, x, rows_axis(labels_of(names)), height=height, showlegend=True)

    def added(self, horizon: int | str | None = None, models: Names = None) -> Chart:
        rows = (
            self._at(self._evaluation.summary, horizon)
            .set_index("model")
            .loc[self._chosen(models, _MOST_ROWS)]
        )
        if (rows := rows.dropna(subset="added_rank_correlation")).empty:
            raise NothingToDrawError("A residual IC is measured among two or more that rank the assets.")
        ends = {
            "alone": rows.rank_correlation.to_numpy(),
            "beyond the others": rows.added_rank_correlation.to_numpy(),
        }
        traces = [each | {"hovertemplate": "%{x:.3f}"} for each in dumbbells(rows.index, ends, style.BLUE)]
        x, y = (
            axis("Information coefficient", rangemode="tozero", zerolinewidth=2),
            rows_axis(labels_of(rows.index)),
        )
        return chart("Residual IC", traces, x, y, height=rows_height(len(rows)))

    def decay(self, models: Names = None) -> Chart:
        table, names = self._evaluation.decay, self._chosen(models or self._alike, _MOST_LINES)
        daily = self._evaluation.settings["dates_per_year"] > 100
        per_year, unit = (self._evaluation.settings["dates_per_year"], "days") if daily else (12, "months")
        traces = [
            {"x": (rows := table[table.model == name]).years.to_numpy() * per_year, "name": label}
            | {
                "y": rows.rank_correlation.to_numpy(),
                "mode": "lines+markers",
                "line": {"color": colour, "width": 1.6},
            }
            for name, label, colour in zip(names, labels_of(names), self._colours(names), strict=True)
        ]
        x = axis(f"Delay in {unit}", zeroline=False, hoverformat=".3~g")
        y = axis("Information coefficient", hoverformat=".3f", rangemode="tozero")
        return chart("Decay of the IC", traces, x, y, hovermode="x unified", showlegend=True)

    def rolling_ic(self, horizon: int | str | None = None, models: Names = None) -> Chart:
        wide = self._wide(self._at(self._evaluation.ic, horizon), "rank_correlation", models or self._alike)
        year = max(min(round(self._evaluation.settings["dates_per_year"]), len(wide) // 3), 2)
        means = wide.rolling(year, min_periods=year * 3 // 4).mean()
        return self._lines("IC through time", means, axis("Information coefficient", hoverformat=".3f"))

    def cumulative_spread(self, horizon: int | str | None = None, models: Names = None) -> Chart:
        wide = self._wide(self._at(self._evaluation.ic, horizon), "spread", models)
        totals = wide.cumsum() / self._evaluation.settings["dates_per_year"]
        y = axis("Sum of returns", tickformat=",~%", hoverformat=".1%")
        return self._lines("Highest less lowest quantile", totals, y)

    def quantiles(self, horizon: int | str | None = None, models: Names = None) -> Chart:
        table, count = self._at(self._evaluation.quantiles, horizon), self._evaluation.settings["quantiles"]
        sorting = set(table.model)
        if not (names := [name for name in self._chosen(models, _MOST_LINES) if name in sorting]):
            raise NothingToDrawError(f"None of these models has enough assets to fill {count} quantiles.")
        traces = []
        for number, rows in table[table.model.isin(names)].groupby("quantile"):
            place = 2 * (int(str(number)) - 1) / (count - 1) - 1
            colour = (
                style.translucent(style.BLUE if place > 0 else style.RED, abs(place)) if place else style.GREY
            )
            bars = {
                "type": "bar",
                "name": str(number),
                "marker": {"color": colour},
                "hovertemplate": "%{y:.1%}",
            }
            traces.append(
                bars | {"x": [names.index(name) for name in rows.model], "y": rows["return"].to_numpy()}
            )
        x = axis(tickvals=list(range(len(names))), ticktext=labels_of(names), showgrid=False, zeroline=False)
        return chart("Quantile returns", traces, x, axis("A year, over the average asset", tickformat=",~%"))

    def turnover(self, models: Names = None) -> Chart:
        wide = self._wide(self._evaluation.coverage, "turnover", models)
        y = axis("Share replaced", tickformat=",~%", hoverformat=".0%", rangemode="tozero")
        quarter = max(round(self._evaluation.settings["dates_per_year"] / 4), 1)
        return self._lines("Turnover", wide.rolling(quarter, min_periods=1).mean(), y)

    def coverage(self, models: Names = None) -> Chart:
        y = axis("Share of the tradable assets", tickformat=",~%", hoverformat=".0%", range=[0, 1.04])
        return self._lines("Coverage", self._wide(self._evaluation.coverage, "coverage", models), y)

    def correlations(self, models: Names = None) -> Chart:
        if len(names := self._chosen(models, _MOST_ROWS)) < 2:
            raise NothingToDrawError("Correlations need two models or more.")
        pairs = self._evaluation.correlations.pivot(index="model", columns="other", values="correlation")
        places, labels = list(range(len(names))), labels_of(names)
        trace = {
            "type": "heatmap",
            "z": pairs.loc[names, names].to_numpy(float),
            "zmin": -1,
            "zmax": 1,
            "colorscale": [[0, style.RED], [0.5, "#f6f7f9"], [1, style.BLUE]],
            "colorbar": {"thickness": 10, "outlinewidth": 0},
            "texttemplate": "%{z:.2f}" if len(names) <= 10 else "",
            "hovertext": [[f"{one} and {other}" for other in labels] for one in labels],
            "hovertemplate": "%{hovertext}: %{z:.2f}<extra></extra>",
            "hoverongaps": False,
            "xgap": 2,
            "ygap": 2,
        }
        x = axis(tickvals=places, ticktext=labels, showgrid=False, zeroline=False)
        y = rows_axis(labels) | {"showgrid": False}
        return chart("Correlations", [trace], x, y, height=rows_height(len(names) + 3))

    def _chosen(self, models: Names, most: int) -> list[str]:
        for name in as_list(models):
            if name not in self.models:
                raise ConfigError(f"There is no model {name!r}. {suggestion(name, self.models)}")
        return list(as_list(models)) or self.models[:most]

    def _at(self, table: pd.DataFrame, horizon: int | str | None) -> pd.DataFrame:
        wanted = self.horizons[0] if horizon is None else str(horizon)
        if wanted not in self.horizons:
            raise ConfigError(f"There is no horizon {horizon!r}. {suggestion(wanted, self.horizons)}")
        return table[table.horizon == wanted]

    def _wide(self, table: pd.DataFrame, column: str, models: Names) -> pd.DataFrame:
        names = self._chosen(models, _MOST_LINES)
        wide = table[table.model.isin(names)].pivot(index="date", columns="model", values=column)
        return wide.reindex(columns=names).dropna(axis=1, how="all")

    def _colours(self, names: Any) -> list[str]:
        return [style.colour(self.models.index(name)) for name in names]

    def _lines(self, title: str, wide: pd.DataFrame, y: dict[str, Any]) -> Chart:
        traces = columns_as_lines(wide, labels_of(wide), self._colours(wide)) if wide.size else []
        return through_time(title, traces, y)


class EvaluationPlots:
    """An evaluation's charts, as Plotly figures.

    `models` names the ones to draw: by default, as many as fit, by the size of their t-statistics. `horizon`
    is one of the evaluation's, and by default the shortest.
    """

    def __init__(self, evaluation: Tables) -> None:
        self._charts = Charts(evaluation)

    def ic(self, models: Names = None) -> Any:
        """The mean IC at each horizon, with two standard errors."""
        return style.to_figure(self._charts.ic(models))

    def added(self, horizon: int | str | None = None, models: Names = None) -> Any:
        """Each model's IC alone, and what is left of it once the other models are known."""
        return style.to_figure(self._charts.added(horizon, models))

    def decay(self, models: Names = None) -> Any:
        """The IC of forecasts that are used late, by the delay."""
        return style.to_figure(self._charts.decay(models))

    def rolling_ic(self, horizon: int | str | None = None, models: Names = None) -> Any:
        """The mean IC of the past year, through time."""
        return style.to_figure(self._charts.rolling_ic(horizon, models))

    def cumulative_spread(self, horizon: int | str | None = None, models: Names = None) -> Any:
        """The running sum of the highest quantile's return less the lowest's, before costs."""
        return style.to_figure(self._charts.cumulative_spread(horizon, models))

    def quantiles(self, horizon: int | str | None = None, models: Names = None) -> Any:
        """Each quantile's annual return over the average asset's."""
        return style.to_figure(self._charts.quantiles(horizon, models))

    def turnover(self, models: Names = None) -> Any:
        """The share of the extreme quantiles that is replaced on each date, averaged over a quarter."""
        return style.to_figure(self._charts.turnover(models))

    def coverage(self, models: Names = None) -> Any:
        """The share of the tradable assets that have a forecast, through time."""
        return style.to_figure(self._charts.coverage(models))

    def correlations(self, models: Names = None) -> Any:
        """How alike the models' ranks are."""
        return style.to_figure(self._charts.correlations(models))

"""An evaluation in plain words, as charts for notebooks, and as one page."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from blresearch.analysis.evaluation.measures import past_quarter_mean, past_year_mean
from blresearch.analysis.evaluation.tables import EvaluationTables
from blresearch.core.arrays import Array
from blresearch.core.errors import ConfigError, suggestion
from blresearch.present import charts, columns
from blresearch.present.charts import Chart, NothingToDrawError, Settings, Trace, axis, chart
from blresearch.present.columns import EVALUATION, SHOWN_EVALUATION, STATUS
from blresearch.present.document import (
    Block,
    Callout,
    Section,
    Tab,
    TableBlock,
    Tabs,
    Text,
    captioned,
    figure,
    render_fragment,
    render_page,
)
from blresearch.present.model_verdict import statuses
from blresearch.present.tables import count, frame_table
from blresearch.views.forecasts.calling import as_list

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_MOST_GROUPED, _MOST_LINES, _MOST_ROWS, _MOST_EXPORTED = 4, 8, 30, 3000
_LEVEL_LABELS = 24  # Characters that fit side by side under a chart on a phone.
_HORIZON_COLOURS = ("#174f99", "#5b9bdc", "#a9c9ee", charts.MUTED, charts.GREY)
Names = str | Sequence[str] | None
TABLES = {
    "summary": ("Summary", "Each model's skill at each horizon.", columns.EVALUATION),
    "ic": ("IC by date", "The IC and the spread on each date.", columns.DATED_IC),
    "quantiles": ("Quantiles", "What each quantile earned.", columns.QUANTILES),
    "decay": ("Decay", "The IC of forecasts that are used late.", columns.DECAY),
    "coverage": ("Coverage", "The forecasts on each date.", columns.COVERAGE),
    "correlations": ("Correlations", "How alike the models are.", columns.CORRELATIONS),
    "groups": ("Groups", "The IC within each group.", columns.GROUPS),
}
"""An evaluation's tables by name, each with its heading, caption and columns."""


class EvaluationPlots:
    """An evaluation's charts, as Plotly figures.

    `models` names the ones to draw: by default, as many as fit, by the size of their t-statistics. `horizon`
    is one of the evaluation's, and by default the shortest.
    """

    def __init__(
        self, evaluation: EvaluationTables, finish: Callable[[Chart], "Figure"] = charts.to_figure
    ) -> None:
        self._evaluation, self._finish = evaluation, finish
        self._per_year: float = evaluation.settings["dates_per_year"]
        self._models: list[str] = evaluation.strongest().index.tolist()
        sorting = set(evaluation.summary.dropna(subset="turnover").model)
        # ICs through time are far larger than those across assets, and would flatten them on a shared axis.
        self._alike = [name for name in self._models if name in sorting][:_MOST_LINES]
        self._horizons: list[str] = evaluation.summary.horizon.unique().tolist()

    @captioned(
        "The information coefficient (IC) is the rank correlation of forecasts with the returns that "
        "followed: across the assets, or through time for a model that does not rank them. Whiskers are two"
        " standard errors."
    )
    def ic(self, models: Names = None) -> "Figure":
        """The mean IC at each horizon, with two standard errors."""
        names = self._chosen(models, _MOST_ROWS)
        traces: list[Trace] = []
        if self._evaluation.summary.rank_correlation.isna().all():
            raise NothingToDrawError("No model has an IC, as none of their forecasts vary.")
        for at, horizon in enumerate(self._horizons):
            rows = self._at(self._evaluation.summary, horizon).set_index("model").loc[names]
            places = np.arange(len(names)) + 0.7 * ((at + 0.5) / len(self._horizons) - 0.5)
            look = {"name": horizon_label(horizon), "hovertemplate": "%{x:.3f}"}
            colour = _HORIZON_COLOURS[at % len(_HORIZON_COLOURS)]
            traces.append(
                charts.two_errors(rows.rank_correlation, rows.standard_error, places, colour) | look
            )
        x = axis("Information coefficient", rangemode="tozero", zerolinewidth=2)
        # A long horizon's whiskers may run off the chart, so that they do not flatten the rest.
        farthest = 1.5 * np.fmax.reduce([np.abs(each["x"]) for each in traces], axis=None)
        edge = np.fmax(farthest, 2 * np.fmax.reduce(traces[0]["error_x"]["array"]))
        if any((np.abs(each["x"]) + each["error_x"]["array"] > edge).any() for each in traces):
            x["range"] = [-float(edge), float(edge)]
        labels, room = charts.labels_of(names), round(len(names) * max(len(self._horizons) / 2, 1))
        return self._finish(charts.by_row("IC by horizon", traces, x, labels, room, showlegend=True))

    @captioned("A model with nothing left repeats what the others know. Whiskers are two standard errors.")
    def added(self, horizon: int | str | None = None, models: Names = None) -> "Figure":
        """Each model's IC alone, and what is left of it once the other models are known."""
        rows = self._at(self._evaluation.summary, horizon).set_index("model")
        rows = rows.loc[self._chosen(models, _MOST_ROWS)]
        if (rows := rows.dropna(subset="added_rank_correlation")).empty:
            raise NothingToDrawError("A residual IC is measured among two or more that rank the assets.")
        residual, places = rows.added_rank_correlation, np.arange(len(rows))
        look = {"hovertemplate": "%{x:.3f}"}
        alone = charts.two_errors(rows.rank_correlation, rows.standard_error, places - 0.15, charts.GREY)
        beyond = charts.two_errors(residual, residual / rows.added_t_statistic, places + 0.15, charts.BLUE)
        traces = [alone | look | {"name": "alone"}, beyond | look | {"name": "beyond the others"}]
        x = axis("Information coefficient", rangemode="tozero", zerolinewidth=2)
        return self._finish(charts.by_row("Residual IC", traces, x, charts.labels_of(rows.index)))

    @captioned("Whiskers are two standard errors. Of many groups, some differ by chance.", "IC by group")
    def groups(self, horizon: int | str | None = None, models: Names = None) -> "Figure":
        """The mean IC within each of the groups that `by` made."""
        table, names = self._at(self._evaluation.groups, horizon), self._chosen(models, _MOST_GROUPED)
        if (table := table[table.model.isin(names)]).empty:
            raise NothingToDrawError("No group has an IC. Give evaluate a by=, such as a category's name.")
        groups, traces = pd.Index(table.group.unique()[:_MOST_ROWS]), []
        for at, (name, label) in enumerate(zip(names, charts.labels_of(names), strict=True)):
            rows = table[table.model == name].set_index("group").reindex(groups)
            places = np.arange(len(groups)) + 0.7 * ((at + 0.5) / len(names) - 0.5)
            dots = charts.two_errors(
                rows.rank_correlation, rows.standard_error, places, *self._colours([name])
            )
            traces.append(dots | {"name": label, "hovertemplate": "%{x:.3f}"})
        x = axis("Information coefficient", rangemode="tozero", zerolinewidth=2)
        title, room = f"IC by {self._evaluation.settings['by']}", round(len(groups) * max(len(names) / 2, 1))
        return self._finish(charts.by_row(title, traces, x, charts.labels_of(groups), room, showlegend=True))

    @captioned(
        "The IC over one period, of forecasts that are used late. Slow decay means less trading. Whiskers "
        "are two standard errors.",
        "Decay",
    )
    def decay(self, models: Names = None) -> "Figure":
        """The IC of forecasts that are used late, by the delay."""
        table, names = self._evaluation.decay, self._chosen(models or self._alike, _MOST_LINES)
        if not table.model.isin(names).any():
            raise NothingToDrawError("None of these models has an IC, as their forecasts do not vary.")
        (per_year, unit), traces = (self._per_year, "days") if self._per_year > 100 else (12, "months"), []
        for name, label, colour in zip(names, charts.labels_of(names), self._colours(names), strict=True):
            years, ic, error = (
                table[table.model == name][["years", "rank_correlation", "standard_error"]].to_numpy().T
            )
            traces.append(charts.line(years * per_year, ic, label, colour) | _whiskers(error, colour))
        x = axis(f"Delay in {unit}", zeroline=False, hoverformat=".3~g")
        y = axis("Information coefficient", hoverformat=".3f", rangemode="tozero")
        return self._finish(chart("Decay of the IC", traces, x, y, hovermode="x unified", showlegend=True))

    @captioned("The mean of the past year, or of a third of a shorter history.")
    def rolling_ic(self, horizon: int | str | None = None, models: Names = None) -> "Figure":
        """The mean IC of the past year, through time."""
        wide = self._wide(self._at(self._evaluation.ic, horizon), "rank_correlation", models or self._alike)
        means = past_year_mean(wide, self._per_year)
        return self._lines("IC through time", means, axis("Information coefficient", hoverformat=".3f"))

    @captioned("The running sum, before costs.")
    def cumulative_spread(self, horizon: int | str | None = None, models: Names = None) -> "Figure":
        """The running sum of the highest quantile's return less the lowest's, before costs."""
        wide = self._wide(self._at(self._evaluation.ic, horizon), "spread", models)
        totals = wide.cumsum() / self._per_year
        y = charts.percent_axis("Sum of returns", hoverformat=".1%")
        return self._lines("Highest less lowest quantile", totals, y)

    @captioned(
        "Equally weighted, from the lowest forecasts to the highest. Whiskers are two standard errors."
    )
    def quantiles(self, horizon: int | str | None = None, models: Names = None) -> "Figure":
        """Each quantile's annual return over the average asset's."""
        table, count = self._at(self._evaluation.quantiles, horizon), self._evaluation.settings["quantiles"]
        sorting = set(table.model)
        if not (names := [name for name in self._chosen(models, _MOST_LINES) if name in sorting]):
            raise NothingToDrawError(f"None of these models has enough assets to fill {count} quantiles.")
        traces = []
        for number, rows in table[table.model.isin(names)].groupby("quantile"):
            place = 2 * (int(str(number)) - 1) / (count - 1) - 1
            shade = charts.translucent(charts.BLUE if place > 0 else charts.RED, abs(place))
            places, colour = [names.index(name) for name in rows.model], shade if place else charts.GREY
            bars = charts.bars(
                places, rows["return"].to_numpy(), str(number), colour, hovertemplate="%{y:.1%}"
            )
            traces.append(bars | _whiskers(rows.standard_error.to_numpy(), charts.INK))
        x, y = _names_axis(charts.labels_of(names)), charts.percent_axis("A year, over the average asset")
        return self._finish(chart("Quantile returns", traces, x, y))

    @captioned("The share of the highest and lowest quantiles that is replaced on each date.")
    def turnover(self, models: Names = None) -> "Figure":
        """The share of the extreme quantiles that is replaced on each date, averaged over a quarter."""
        wide = self._wide(self._evaluation.coverage, "turnover", models)
        y = charts.percent_axis("Share replaced", hoverformat=".0%", rangemode="tozero")
        return self._lines("Turnover", past_quarter_mean(wide, self._per_year), y)

    @captioned("A sudden fall is often a gap in the data.")
    def coverage(self, models: Names = None) -> "Figure":
        """The share of the tradable assets that have a forecast, through time."""
        y = charts.percent_axis("Share of the tradable assets", hoverformat=".0%", range=[0, 1.04])
        return self._lines("Coverage", self._wide(self._evaluation.coverage, "coverage", models), y)

    @captioned("Of the models' ranks, on the dates they share.")
    def correlations(self, models: Names = None) -> "Figure":
        """How alike the models' ranks are."""
        if len(names := self._chosen(models, _MOST_ROWS)) < 2:
            raise NothingToDrawError("Correlations need two models or more.")
        pairs = self._evaluation.correlations.pivot(index="model", columns="other", values="correlation")
        labels, scale = charts.labels_of(names), [[0, charts.RED], [0.5, "#f6f7f9"], [1, charts.BLUE]]
        trace = charts.heatmap(pairs.loc[names, names].to_numpy(float), -1, 1, scale, "", gap=2) | {
            "texttemplate": "%{z:.2f}" if len(names) <= 10 else "",
            "hovertext": [[f"{one} and {other}" for other in labels] for one in labels],
            "hovertemplate": "%{hovertext}: %{z:.2f}<extra></extra>",
        }
        drawn = charts.by_row("Correlations", [trace], _names_axis(labels), labels, len(names) + 3)
        drawn["layout"]["yaxis"]["showgrid"] = False
        return self._finish(drawn)

    def _chosen(self, models: Names, most: int) -> list[str]:
        for name in as_list(models):
            if name not in self._models:
                raise ConfigError(f"There is no model {name!r}. {suggestion(name, self._models)}")
        return list(as_list(models)) or self._models[:most]

    def _at(self, table: pd.DataFrame, horizon: int | str | None) -> pd.DataFrame:
        wanted = self._horizons[0] if horizon is None else str(horizon)
        if wanted not in self._horizons:
            raise ConfigError(f"There is no horizon {horizon!r}. {suggestion(wanted, self._horizons)}")
        return table[table.horizon == wanted]

    def _wide(self, table: pd.DataFrame, column: str, models: Names) -> pd.DataFrame:
        names = self._chosen(models, _MOST_LINES)
        wide = table[table.model.isin(names)].pivot(index="date", columns="model", values=column)
        return wide.reindex(columns=names).dropna(axis=1, how="all")

    def _colours(self, names: Iterable[str]) -> list[str]:
        return [charts.colour(self._models.index(name)) for name in names]

    def _lines(self, title: str, wide: pd.DataFrame, y: Settings) -> "Figure":
        traces = (
            charts.columns_as_lines(wide, charts.labels_of(wide), self._colours(wide)) if wide.size else []
        )
        return self._finish(charts.through_time(title, traces, y))


def _whiskers(errors: Array, colour: str) -> Settings:
    """What gives a trace upright whiskers of two standard errors."""
    return {
        "error_y": {"array": 2 * errors, "color": charts.translucent(colour, 0.5), "thickness": 1, "width": 2}
    }


def _names_axis(labels: list[str]) -> Settings:
    """Long names slant to the left. Plotly's own slant runs off the right edge, and it then drops them."""
    slant = {"tickangle": -40} if sum(map(len, labels)) > _LEVEL_LABELS else {}
    ticks = {"tickvals": list(range(len(labels))), "ticktext": labels, "ticklabeloverflow": "allow"}
    return axis(showgrid=False, zeroline=False) | ticks | slant


def horizon_label(horizon: str) -> str:
    """A horizon in words. One that was given as a number is one of bars."""
    return count(int(horizon), "bar") if horizon.isdecimal() else horizon


def findings(evaluation: EvaluationTables) -> list[str]:
    """A few short paragraphs, the main finding first."""
    summary, best = evaluation.summary, evaluation.strongest()
    # A model with skill is described at the horizon where it has most.
    skilled = summary[summary.status != "unproven"].sort_values("t_statistic", ascending=False, kind="stable")
    best.update(skilled.drop_duplicates("model").set_index("model"))
    best["too_good"] = summary.groupby("model").too_good.any()
    if len(summary) == len(best):
        return statuses(best, {}, "models")
    over = {name: f"over {horizon_label(horizon)}" for name, horizon in best.horizon.items()}
    return statuses(best, over, "models and horizons")


def scope(evaluation: EvaluationTables) -> tuple[str, str]:
    """What was evaluated, and how."""
    settings, first = evaluation.settings, evaluation.coverage.date.min()
    return (
        f"{count(evaluation.summary.model.nunique(), 'model')} on {count(settings['assets'], 'asset')}, "
        f"{first:%Y-%m-%d} to {settings['end']}",
        f"Forecasts are taken every {horizon_label(str(settings['every']))}, and their returns start "
        f"{count(settings['lag'], 'bar')} later. All figures are before costs.",
    )


def page_html(evaluation: EvaluationTables) -> str:
    """The whole page, with Plotly inside it."""
    plots = EvaluationPlots(evaluation, finish=lambda chart: chart)
    tabs = [_tab(evaluation, plots, horizon) for horizon in evaluation.summary.horizon.unique()]
    skill = [figure(draw) for draw in (plots.ic, plots.decay)]
    behaviour = [figure(draw) for draw in (plots.correlations, plots.turnover, plots.coverage)]
    figures = [_table_tab(evaluation, name) for name in list(TABLES)[1:] if len(getattr(evaluation, name))]
    sections = [
        Section("verdict", "", [Callout(findings(evaluation)), _models(evaluation)]),
        Section("skill", "Skill", skill, "Skill"),
        Section("horizons", "By horizon", [Tabs(tabs, tabs[0].name)], "Horizons"),
        Section("behaviour", "The forecasts themselves", behaviour, "Forecasts"),
        Section("tables", "The figures behind the charts", [Tabs(figures, "quantiles")], "Tables"),
    ]
    return render_page(*scope(evaluation), sections, ".printing #tables { display: none; }")


def notebook_html(evaluation: EvaluationTables) -> str:
    """The findings and the summary, as a fragment of HTML with no script."""
    (title, method), shown = scope(evaluation), "horizon status rank_correlation t_statistic spread turnover"
    table = frame_table(evaluation.summary.set_index("model"), "Model", columns.pick(EVALUATION, shown), 60)
    return render_fragment(title, findings(evaluation), [TableBlock(table, "Summary")], [method])


def _table_tab(evaluation: EvaluationTables, name: str) -> Tab:
    """One whole table, for export. One that would swell the page is left to the folder and the workbook."""
    (heading, caption, shown), frame = TABLES[name], getattr(evaluation, name).set_index("model")
    block: Block = Text(f"Its {len(frame):,} rows are in {name}.parquet, and in the workbook.")
    if len(frame) <= _MOST_EXPORTED:
        block = TableBlock(frame_table(frame, "Model", shown, _MOST_EXPORTED), "", caption, name)
    return Tab(name, heading, [block], printed=False)


def _models(evaluation: EvaluationTables) -> TableBlock:
    """What is said of each model, whatever the horizon."""
    shown = STATUS | columns.pick(EVALUATION, "half_life half_life_low half_life_high")
    rows = evaluation.strongest()
    caption = "Half-lives are in years, with a 95% interval." if rows.half_life.notna().any() else ""
    return TableBlock(frame_table(rows, "Model", shown), "Status", caption, "status")


def _tab(evaluation: EvaluationTables, plots: EvaluationPlots, horizon: str) -> Tab:
    rows = evaluation.summary[evaluation.summary.horizon == horizon].set_index("model")
    rows = rows.loc[evaluation.strongest().index]
    draws = plots.rolling_ic, plots.added, plots.quantiles, plots.cumulative_spread
    grouped = [figure(plots.groups, horizon)] if evaluation.settings["by"] else []
    table = TableBlock(frame_table(rows, "Model", SHOWN_EVALUATION), "Summary", name="summary")
    return Tab(horizon, horizon_label(horizon), [table, *(figure(draw, horizon) for draw in draws), *grouped])

"""An evaluation in plain words, and as one page."""

from blresearch.analysis.evaluation.tables import Tables, horizon_label
from blresearch.present.columns import PARTS, SKILL, STATUS, Column
from blresearch.present.document import Callout, Section, Sheet, Tab, Tabs, render_page
from blresearch.present.evaluation_charts import Charts
from blresearch.present.model_verdict import statuses
from blresearch.present.report.figures import figure
from blresearch.present.tables import count, frame_table

COLUMNS = (
    SKILL
    | PARTS
    | {
        "share_positive": Column("Positive", ".0%", "The share of dates with an IC above zero."),
        "added_rank_correlation": Column(
            "Residual IC", ".3f", "The IC of what the other models do not explain."
        ),
        "added_t_statistic": Column("Residual t", ".1f", "That over its standard error."),
        "spread": Column("Spread", "+.1%", "The highest quantile less the lowest, a year, before costs."),
        "spread_t_statistic": Column("Spread t", ".1f", "That over its standard error."),
        "turnover": Column(
            "Turnover", ".0%", "The share of those two quantiles that is replaced on each date."
        ),
        "coverage": Column("Coverage", ".0%", "The share of the tradable assets that have a forecast."),
        "periods": Column("Dates", ",.0f", "The number of dates with an IC."),
    }
)
_HALF_LIFE = Column(
    "Half-life", "", "The years of delay that halve the IC, with a 95% interval. ∞ is no decay."
)


def findings(evaluation: Tables) -> list[str]:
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


def scope(evaluation: Tables) -> tuple[str, str]:
    """What was evaluated, and how."""
    settings, first = evaluation.settings, evaluation.coverage.date.min()
    return (
        f"{count(evaluation.summary.model.nunique(), 'model')} on {count(settings['assets'], 'asset')}, "
        f"{first:%Y-%m-%d} to {settings['end']}",
        f"Forecasts are taken every {horizon_label(str(settings['every']))}, and their returns start "
        f"{count(settings['lag'], 'bar')} later. All figures are before costs.",
    )


def page_html(evaluation: Tables) -> str:
    """The whole page, with Plotly inside it."""
    charts = Charts(evaluation)
    tabs = [_tab(evaluation, charts, horizon) for horizon in charts.horizons]
    skill = [
        figure(
            charts.ic,
            heading="IC by horizon",
            caption="The information coefficient (IC) is the rank correlation of forecasts with the returns "
            "that followed: across the assets, or through time for a model that does not rank them. Whiskers "
            "are two standard errors.",
        ),
        figure(
            charts.decay,
            heading="Decay",
            caption="The IC over one period, of forecasts that are used late. Slow decay means less trading.",
        ),
    ]
    behaviour = [
        figure(
            charts.correlations,
            heading="Correlations",
            caption="Of the models' ranks, on the dates they share.",
        ),
        figure(
            charts.turnover,
            heading="Turnover",
            caption="The share of the highest and lowest quantiles that is replaced on each date.",
        ),
        figure(charts.coverage, heading="Coverage", caption="A sudden fall is often a gap in the data."),
    ]
    sections = [
        Section("verdict", "", [Callout(findings(evaluation)), _models(evaluation)]),
        Section("skill", "Skill", skill, "Skill"),
        Section("horizons", "By horizon", [Tabs(tabs, tabs[0].name)], "Horizons"),
        Section("behaviour", "The forecasts themselves", behaviour, "Forecasts"),
    ]
    return render_page(*scope(evaluation), sections)


def _models(evaluation: Tables) -> Sheet:
    """What is said of each model, whatever the horizon."""
    rows = evaluation.strongest()
    lives = {
        row.Index: f"{row.half_life:.2f} ({row.half_life_low:.2f} to {row.half_life_high:.2f})".replace(
            "inf", "∞"
        )
        for row in rows.dropna(subset="half_life").itertuples()
    }
    table = frame_table(rows.assign(half_life=lives), "Model", STATUS | {"half_life": _HALF_LIFE})
    return Sheet(table, "Status", name="status")


def _tab(evaluation: Tables, charts: Charts, horizon: str) -> Tab:
    rows = evaluation.summary[evaluation.summary.horizon == horizon].set_index("model").loc[charts.models]
    drawn = [
        (
            charts.rolling_ic,
            "IC through time",
            "The mean of the past year, or of a third of a shorter history.",
        ),
        (charts.added, "Residual IC", "A dot near zero repeats what the other models know."),
        (charts.quantiles, "Quantile returns", "Equally weighted, from the lowest forecasts to the highest."),
        (charts.cumulative_spread, "Highest less lowest quantile", "The running sum, before costs."),
    ]
    blocks = [figure(draw, horizon, heading=heading, caption=caption) for draw, heading, caption in drawn]
    table = Sheet(frame_table(rows, "Model", COLUMNS), "Summary", name="summary")
    return Tab(horizon, horizon_label(horizon), [table, *blocks])

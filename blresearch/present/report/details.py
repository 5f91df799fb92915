"""The inside of each strategy: a tab of charts and tables, or in a large study its main figures."""

import pandas as pd

from blresearch.present import charts
from blresearch.present.columns import (
    CALLS,
    CURRENCIES,
    PERFORMANCE,
    SHOWN_FORECASTING,
    SHOWN_SCORECARD,
    STATED,
    pick,
)
from blresearch.present.document import Block, Facts, Tab, TableBlock, Tabs, Text, Widget, figure
from blresearch.present.notes import mismatches
from blresearch.present.report import periods, strategy_charts, weights
from blresearch.present.report.featured import FeaturedRun
from blresearch.present.report.run_tables import MOST_STRATEGIES, settings_of
from blresearch.present.tables import frame_table, number

_FEW_ASSETS = 12  # The stacked weights of this many are read without a heat map.
_DRAWDOWNS = 3


def strategy_blocks(run: FeaturedRun, name: str) -> list[Block | None]:
    """What the tab of one strategy holds."""
    scores = run.scores(name)
    bar = scores.required_t.max()
    return [
        Facts(_settings(run, name)),
        figure(weights.stacked, run, name),
        figure(weights.largest, run, name) if len(run.record.assets) > _FEW_ASSETS else None,
        figure(periods.calendar_chart, run, name),
        figure(strategy_charts.confidence, run, name),
        figure(strategy_charts.attribution, run, name),
        figure(strategy_charts.risk, run, name),
        figure(strategy_charts.scorecard, run, name),
        *strategy_charts.factor_blocks(run, name),
        _currencies(run, name),
        TableBlock(
            frame_table(scores, "Model", SHOWN_SCORECARD),
            "Scorecard",
            f"For the number of models tried, skill takes a t of {bar:.2f}. " * bool(bar > 0)
            + "A share is not what a model adds, which takes a run without it: copies split one gain.",
            name="scorecard",
        ),
        TableBlock(
            frame_table(scores, "Model", SHOWN_FORECASTING), "How each model forecast", name="forecasting"
        ),
        *stated_views(run, name),
        # The featured have theirs in the section on years and crises.
        None
        if name in run.featured
        else TableBlock(
            periods.drawdown_table(run, [name], _DRAWDOWNS), "Deepest drawdowns", name="drawdowns"
        ),
    ]


def _currencies(run: FeaturedRun, name: str) -> TableBlock | None:
    """The strategy's weight and return by currency, if the market was converted."""
    if (rows := run.table("currency_attribution", name)).empty or pd.notna(run.summary.ruined[name]):
        return None
    groups, years = (
        rows.groupby("currency", sort=False),
        run.years[name],
    )
    earned = groups[["local_return", "currency_return", "carry"]].sum() / years
    parts = groups[["weight", "hedged"]].mean().join(earned.assign(total=earned.sum(axis=1)))
    parts.loc["Total"] = parts.sum()
    caption = "Weights are averages, and returns are means a year. The total is before compounding."
    return TableBlock(frame_table(parts, "Assets in", CURRENCIES), "Currencies", caption, name="currencies")


def _settings(run: FeaturedRun, name: str) -> dict[str, str]:
    spelt = run.record.names.spelt[name]
    return ({} if spelt == run.labels[name] else {"Full name": spelt}) | settings_of(run, name)


def tabs(run: FeaturedRun) -> Tabs:
    """A tab for each strategy that has details. The featured ones are printed."""
    listed = [
        Tab(
            name,
            run.labels[name],
            strategy_blocks(run, name),
            run.colours.get(name),
            name in run.featured,
        )
        for name in run.detailed
    ]
    return Tabs(listed, run.opening)


def briefs(run: FeaturedRun) -> Widget | None:
    """For each strategy of the comparison that has no tab, its settings, figures and calendar years."""
    detailed = set(run.detailed)
    names = [name for name in run.leading(MOST_STRATEGIES) if name not in detailed]
    if not names:
        return None
    strategies = [
        {
            "name": name,
            "label": run.labels[name],
            "escaped": run.label(name),
            "settings": _settings(run, name),
            "figures": [number(record[key], column.spec).text for key, column in PERFORMANCE.items()],
            "years": years,
        }
        for (name, record), years in zip(
            run.summary.loc[names].to_dict("index").items(),
            run.calendar[names].to_numpy().T,
            strict=True,
        )
    ]
    chart = periods.calendar_chart(run, names[0])
    data = {
        "headings": [column.heading for column in PERFORMANCE.values()],
        "chart": {"data": chart["data"], "layout": charts.page_layout(chart)},
        "strategies": strategies,
    }
    return Widget("brief", data)


def stated_views(run: FeaturedRun, name: str) -> list[Block | None]:
    """Tables of the views, their authors and their calls. None has rows if the strategy has no such views."""
    card = run.record.table("view_scorecard", name).sort_values("contribution", ascending=False)
    views = card[card["view"].notna()].set_index("view").astype({"author": object})
    views["author"] = views["author"].fillna("") if views["author"].notna().any() else pd.NA
    authors = card[card["view"].isna()].set_index("author")
    calls = run.record.table("view_calls", name)
    listed = calls.assign(right=calls["right"].map({True: "yes", False: "no"})).set_index("view")[::-1]
    shown = pick(CALLS, "author made subject stated prior posterior realised right contribution")
    return [
        TableBlock(
            frame_table(views, "View", STATED),
            "How each view turned out",
            "A call is right if the outcome over its whole life fell on the same side of the prior as the "
            "view. The scorecard's hit rate counts each holding period.",
            name="views",
        ),
        TableBlock(frame_table(authors, "Author", STATED), "How each author turned out", name="authors"),
        *(Text(each, plain=True) for each in mismatches(calls)),
        TableBlock(frame_table(listed, "View", shown), "Each call", "The latest come first.", "calls")
        if len(calls) > len(views) or authors.size
        else None,
    ]

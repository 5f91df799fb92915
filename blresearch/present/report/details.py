"""The inside of each strategy: a tab of charts and tables, or in a large study its main figures."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from blresearch.analysis import positions
from blresearch.core.errors import ConfigError
from blresearch.present import wording
from blresearch.present.columns import (
    BRINSON,
    CALLS,
    CURRENCIES,
    KEY_FIGURES,
    SHOWN_FORECASTING,
    SHOWN_SCORECARD,
    SIDES,
    STATED,
    pick,
)
from blresearch.present.document import Block, Facts, Tab, TableBlock, Tabs, Text, Widget, figure
from blresearch.present.notes import mismatches
from blresearch.present.report import periods, strategy_charts, weights
from blresearch.present.report.featured import FeaturedRun
from blresearch.present.report.run_tables import method, settings_of
from blresearch.present.tables import frame_table, number

_FEW_ASSETS = 12  # The stacked weights of this many are read without a heat map.
_DRAWDOWNS = 3
_MOST_CATEGORIES = 3
_TILES = pick(
    KEY_FIGURES,
    "ruined annual_return volatility sharpe max_drawdown market_beta tracking_error information_ratio "
    "leverage net_exposure one_way_turnover cost",
)


def strategy_blocks(run: FeaturedRun, name: str) -> list[Block | None]:
    """What the tab of one strategy holds."""
    scores = wording.scorecard(run.scores(name))
    bar = scores.required_t.max()
    return [
        Facts(_tiles(run.figures.loc[name]), "tiles"),
        Facts(_settings(run, name)),
        periods.monthly_table(run, name),
        figure(weights.stacked, run, name),
        figure(weights.largest, run, name) if len(run.record.assets) > _FEW_ASSETS else None,
        figure(strategy_charts.gross_and_net, run, name),
        figure(strategy_charts.confidence, run, name),
        figure(strategy_charts.attribution, run, name),
        figure(strategy_charts.risk, run, name),
        figure(strategy_charts.scorecard, run, name),
        *(figure(strategy_charts.importances, run, model) for model in strategy_charts.learners(run, name)),
        *strategy_charts.factor_blocks(run, name),
        _currencies(run, name),
        _sides(run, name),
        *(_brinson(run, name, by) for by in run.holdings.categories.category.unique()[:_MOST_CATEGORIES]),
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
    groups = rows.groupby("currency", sort=False)
    earned = groups[["local_return", "currency_return", "carry"]].sum() / run.years[name]
    parts = groups[["weight", "hedged"]].mean().join(earned.assign(total=earned.sum(axis=1)))
    parts.loc["Total"] = parts.sum()
    caption = "Weights are averages, and returns are means a year. The total is before compounding."
    return TableBlock(frame_table(parts, "Assets in", CURRENCIES), "Currencies", caption, name="currencies")


def _tiles(figures: Mapping[str, Any]) -> dict[str, str]:
    known = {key: column for key, column in _TILES.items() if pd.notna(figures[key])}
    return {column.heading: number(figures[key], column.spec).text for key, column in known.items()}


def _settings(run: FeaturedRun, name: str) -> dict[str, str]:
    spelt, figures = run.record.names.spelt[name], run.figures
    found = ({} if spelt == run.labels[name] else {"Full name": spelt}) | settings_of(run, name)
    if pd.notna(figures.tracking_error[name]):
        found["Tracking error against"] = run.benchmarks[name]
    return found | ({"Beta to": run.benchmark_label} if pd.notna(figures.market_beta[name]) else {})


def in_short(run: FeaturedRun, name: str) -> dict[str, str]:
    """The fact sheet's lines about one strategy."""
    return {"Strategy": method(run, name), "Holdings": weights.latest_holdings(run, name)}


def _sides(run: FeaturedRun, name: str) -> TableBlock | None:
    figures = run.figures.loc[name]
    if pd.notna(figures.ruined) or figures.leverage - figures.net_exposure < 1e-6:
        return None
    table = frame_table(positions.longs_and_shorts(run.holdings, name), "Side", SIDES)
    caption = "Averages over the study. The contribution is to the annual return over cash, before costs."
    return TableBlock(table, "Longs against shorts", caption, "sides")


def _brinson(run: FeaturedRun, name: str, by: str) -> TableBlock | None:
    try:
        table = positions.brinson(run.holdings, name, by)
    except ConfigError:  # It was ruined, or the weights of its benchmark are unknown.
        return None
    held = table.attrs["benchmark"]
    against = weights.against(run, run.holdings.positions(name))
    caption = f"Mean weights, and the annual active return before costs, against {against}."
    table = table.sort_values("total", ascending=False)
    table = pd.concat([table, table.sum().to_frame("Total").T])
    if held == name:
        table, caption = table[["weight"]], "Mean weights."
    heading = f"By {by}" + ": Brinson attribution" * (held != name)
    return TableBlock(frame_table(table, wording.capitalised(by), BRINSON), heading, caption, "brinson")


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


def choice(run: FeaturedRun) -> Widget:
    """The reader's choice among the strategies. One that has no tab has its figures and settings here."""
    detailed, names = set(run.detailed), [*run.featured, *run.others]
    strategies = [
        {"name": name, "label": run.labels[name], "escaped": run.label(name)}
        | (
            {"lines": list(in_short(run, name).values())}
            if name in detailed
            else {"tiles": _tiles(figures), "facts": _settings(run, name)}
        )
        for name, figures in run.figures.loc[names].to_dict("index").items()
    ]
    return Widget("choice", {"strategies": strategies, "featured": len(run.featured), "opening": run.opening})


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

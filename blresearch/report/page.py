"""The report's page, and the summary that a notebook shows."""

import base64
import json
from collections.abc import Callable, Iterable
from functools import cache
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from blresearch.inference import verdict
from blresearch.report import grids, history, standings, strategy_charts, tables
from blresearch.report.style import Chart
from blresearch.report.subject import NothingToDrawError, Subject
from blresearch.report.tables import count
from blresearch.results import Record

_MOST_HEATMAPS = 12
_NOTEBOOK_ROWS = 20
_Draw = Callable[..., Chart]
# Each chart of a section has a heading and a caption. Those in _WIDE take the page's whole width.
_STANDINGS: dict[_Draw, tuple[str, str]] = {
    standings.differences: (
        "Lead over the baseline",
        "A whisker that crosses the orange line could be luck, even for a single trial.",
    ),
    standings.subperiods: ("Sub-periods", "A lead that is real tends to show in each third of the history."),
}
_PERFORMANCE: dict[_Draw, tuple[str, str]] = {
    history.wealth: ("Wealth", "After costs. On a log scale, equal slopes are equal rates of return."),
    history.drawdown: ("Drawdowns", "How far each strategy stood below its own best day. Shallow is better."),
    history.rolling_sharpe: (
        "Rolling Sharpe ratio",
        "Look for a line that stays on top, not for one good spell.",
    ),
    standings.risk_return: ("Risk and return", "Higher and further left is better."),
    standings.risk_calibration: (
        "Claimed against realised risk",
        "Above the line, a strategy took more risk than its covariance claimed.",
    ),
}
_TRADING: dict[_Draw, tuple[str, str]] = {
    history.turnover: (
        "Turnover",
        "By calendar year. A turnover of 2 replaces the whole portfolio once.",
    ),
    standings.costs: ("Costs", "The gap is what trading, borrowing and financing took each year."),
    history.concentration: (
        "Diversification",
        "The number of equal positions that would be as concentrated.",
    ),
}
_PORTRAIT: dict[_Draw, tuple[str, str]] = {
    strategy_charts.weights: (
        "Weights",
        "Targets at each decision, stacked. Shorts and borrowed cash lie below zero.",
    ),
    strategy_charts.holdings: (
        "Largest holdings",
        "A row for each asset, the largest on average first. Darker is a larger weight.",
    ),
    strategy_charts.prior_posterior: (
        "Expected returns",
        "What the optimiser was told, and how far views moved that from the prior.",
    ),
    strategy_charts.confidence: (
        "Confidence",
        "The share of the way from the prior to each model's view. At zero it is ignored.",
    ),
    strategy_charts.attribution: (
        "Attribution",
        "The parts add up to the net return. Constraints take back the tilts that they forbid.",
    ),
    strategy_charts.risk: (
        "Risk through time",
        "Where realised stays above claimed, the covariance understates the risk.",
    ),
    strategy_charts.scorecard: (
        "Forecast skill",
        "Whiskers are two standard errors: one that crosses zero has not shown skill.",
    ),
}
_EVENTS: dict[_Draw, tuple[str, str]] = {
    standings.events: ("When", "A dot is a date with events of that kind.")
}
_WIDE = {
    *(history.wealth, history.drawdown, history.rolling_sharpe, history.concentration),
    *(strategy_charts.weights, strategy_charts.holdings, strategy_charts.scorecard, standings.events),
}


class _Figure(NamedTuple):
    number: int
    name: str
    heading: str
    caption: str
    wide: bool
    height: int


class _Gallery:
    """Collects the charts of a page."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        self.charts: list[Chart] = []

    def add(self, section: dict[_Draw, tuple[str, str]], *arguments: Any) -> list[_Figure]:
        """Those of a section's charts that apply."""
        figures = []
        for draw, words in section.items():
            try:
                chart = draw(self._subject, *arguments)
            except NothingToDrawError:
                continue
            layout = chart["layout"]
            del layout["title"]  # The page has its own, which can wrap.
            layout["margin"]["t"] = 22
            figures.append(_Figure(len(self.charts), draw.__name__, *words, draw in _WIDE, layout["height"]))
            self.charts.append(chart)
        return figures

    def heatmaps(self) -> list[_Figure]:
        """Each grid's first map, then each one's second, and so on."""
        maps = [
            (turn, order, grid, points, pair)
            for order, (grid, points) in enumerate(grids.grids_of(self._subject).items())
            for turn, pair in enumerate(grids.axis_pairs(self._subject, points))
        ]
        kept = sorted(maps, key=lambda each: each[:2])[:_MOST_HEATMAPS]
        figures = []
        for _, _, grid, points, (x, y) in sorted(kept, key=lambda each: each[1]):
            what = "Mean Sharpe ratio over the other axes" if points.shape[1] > 2 else "Sharpe ratio"
            words = (
                f"{grid}: {x}{f' and {y}' if y else ''}",
                f"{what}. Trust a dark region more than one dark cell.",
            )
            figures += self.add({grids.heatmap: words}, points, x, y)
        return figures


@cache
def _templates() -> Any:
    import jinja2

    return jinja2.Environment(
        loader=jinja2.PackageLoader("blresearch.report"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )


def _typed(values: Any) -> dict[str, str]:
    """An array in Plotly's binary form, which is quicker to write than digits, and has NaN."""
    array = np.ascontiguousarray(values, "<f8")
    shape = ",".join(map(str, array.shape))
    return {"dtype": "f8", "shape": shape, "bdata": base64.b64encode(array.data).decode()}


def _scope(subject: Subject) -> str:
    summary, assets = subject.summary, subject.record.manifest["data"]["assets"]
    return (
        f"{count(len(summary), 'strategy', 'strategies')} on {count(len(assets), 'asset')}, "
        f"{summary.start.min():%Y-%m-%d} to {summary.end.max():%Y-%m-%d}"
    )


def _verdict(subject: Subject) -> list[str]:
    """The verdict, with the short names that the table and the charts use for a grid's strategies."""
    paragraphs = verdict(subject.record, subject.comparison)
    for name in subject.points:
        paragraphs = [text.replace(repr(name), repr(subject.labels[name])) for text in paragraphs]
    return paragraphs


def _keys(subject: Subject) -> list[str]:
    """For each grid, what its short names list."""
    keys = (f"{subject.outlines[name]['grid']}[{', '.join(point)}]" for name, point in subject.points.items())
    return list(dict.fromkeys(keys))


def page_html(record: Record, comparison: pd.DataFrame, feature: Iterable[str] = ()) -> str:
    """The whole report, with Plotly inside it."""
    subject = Subject(record, comparison=comparison)
    subject.feature(feature)
    gallery = _Gallery(subject)
    inside = dict(_PORTRAIT)
    if len(record.manifest["data"]["assets"]) <= strategy_charts.MOST_STACKED:  # The stack names them all.
        del inside[strategy_charts.holdings]
    content = {
        "standings": gallery.add(_STANDINGS),
        "performance": gallery.add(_PERFORMANCE),
        "trading": gallery.add(_TRADING),
        "portraits": [
            (name, gallery.add(inside, name), tables.scorecard_table(subject, name))
            for name in subject.featured
        ],
        "heatmaps": gallery.heatmaps(),
        "timeline": gallery.add(_EVENTS),
    }
    # The page opens on the best strategy that has views to look into.
    opening = min(subject.featured, key=lambda name: not subject.outlines[name]["models"])
    # With no "<" in it, no name can end the script element that holds the charts.
    charts = json.dumps(gallery.charts, default=_typed, separators=(",", ":"), allow_nan=False)
    return (
        _templates()
        .get_template("report.html")
        .render(
            content,
            subject=subject,
            opening=opening,
            manifest=record.manifest,
            scope=_scope(subject),
            verdict=_verdict(subject),
            keys=_keys(subject),
            findings=subject.events.kind[subject.events.strategy.isna()].unique().tolist(),
            overall=comparison.iloc[0].dropna().to_dict(),
            comparison=tables.comparison_table(subject),
            events=tables.events_table(subject),
            settings=tables.settings_table(subject),
            assumptions=tables.assumptions(subject),
            charts=charts.replace("<", "\\u003c"),
            plotly=(resources.files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8"),
        )
    )


def summary_html(record: Record) -> str:
    """The summary as a fragment of HTML with no script, for a notebook."""
    subject = Subject(record)
    return (
        _templates()
        .get_template("summary.html")
        .render(
            scope=_scope(subject),
            manifest=record.manifest,
            keys=_keys(subject),
            summary=tables.summary_table(subject, _NOTEBOOK_ROWS),
        )
    )

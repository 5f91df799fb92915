"""The chart and the page of an efficient frontier."""

import pandas as pd

from blresearch.present import charts
from blresearch.present.charts import Chart, Settings, Trace
from blresearch.present.columns import FRONTIER, Column, filled
from blresearch.present.document import Block, Figure, Section, TableBlock, render_page
from blresearch.present.tables import frame_table

_MOST_NAMED = 12
_MOST_DRAWN = 60  # Many single stocks would squeeze the frontier into a corner.
_HOVER = "%{hovertext}: %{y:.2%} at a volatility of %{x:.2%}<extra></extra>"
# The rings differ in size, so that portfolios on one spot all show.
_MARKERS: dict[str, Settings] = {
    "benchmark": {"color": charts.INK, "size": 17, "symbol": "diamond-open", "line": {"width": 2}},
    "holdings": {"color": charts.GREEN, "size": 14, "symbol": "circle-open", "line": {"width": 2}},
    "target": {"color": charts.ORANGE, "size": 10},
}


def frontier_chart(table: pd.DataFrame, portfolios: pd.DataFrame, assets: pd.DataFrame) -> Chart:
    """Expected return against volatility. The frames are those of a `Frontier`."""
    curve = _dots(table, "Frontier", {"color": charts.BLUE, "size": 4}, [f"Point {at}" for at in table.index])
    traces = [curve | {"mode": "lines+markers", "line": {"color": charts.BLUE, "width": 2}}]
    if len(assets) <= _MOST_DRAWN:
        named = {
            "mode": "markers+text",
            "text": charts.labels_of(assets.index),
            "textposition": "bottom center",
        }
        dots = _dots(assets, "Assets", {"color": charts.GREY, "size": 7}, charts.escaped(assets.index))
        traces.insert(0, dots | named | {"cliponaxis": False} if len(assets) <= _MOST_NAMED else dots)
    for name, marker in _MARKERS.items():
        if name in portfolios.index:
            traces.append(_dots(portfolios.loc[[name]], name.title(), marker, [name.title()]))
    x, y = charts.percent_axis("Volatility, a year"), charts.percent_axis("Expected return over cash, a year")
    return charts.chart("Efficient frontier, before costs", traces, x, y, height=460, showlegend=True)


def _figures(table: pd.DataFrame, portfolios: pd.DataFrame) -> pd.DataFrame:
    """The named portfolios and then the points, as they are shown."""
    both = pd.concat([portfolios.rename(index=str.title), table.rename(index="Point {}".format)])
    return both.rename_axis("Portfolio")


def page_html(
    table: pd.DataFrame, portfolios: pd.DataFrame, assets: pd.DataFrame, weights: pd.DataFrame
) -> str:
    """The chart, the figures, and the weights of the assets that any point holds."""
    shown, held = _figures(table, portfolios), weights.T[weights.any()].rename(columns=str)
    blocks: list[Block] = [
        Figure(frontier_chart(table, portfolios, assets), "", "", wide=True),
        TableBlock(frame_table(shown, "Portfolio", filled(shown, FRONTIER)), "Figures", name="frontier"),
        TableBlock(
            frame_table(held, "Asset", {point: Column(point, ".1%", unit="decimal") for point in held}),
            "Weights at each point",
            name="weights",
        ),
    ]
    subtitle = "The least variance for each expected return that the mandate allows, before costs."
    return render_page("Efficient frontier", subtitle, [Section("frontier", "", blocks)])


def _dots(figures: pd.DataFrame, name: str, marker: Settings, labels: list[str]) -> Trace:
    x, y = figures["volatility"].to_numpy(), figures["expected_return"].to_numpy()
    return charts.dots(x, y, marker, name=name, hovertext=labels, hovertemplate=_HOVER)

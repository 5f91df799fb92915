"""What a strategy held: charts of its weights through time, and the data of the holdings widget.

templates/holdings.js reads that data.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.analysis.positions import restraints
from blresearch.core.arrays import Array, Positions
from blresearch.present import charts, wording
from blresearch.present.charts import Chart, NothingToDrawError, Trace, axis, chart
from blresearch.present.document import SparseMatrix, Widget, captioned
from blresearch.present.report.featured import FeaturedRun
from blresearch.present.report.strategy_charts import title_of
from blresearch.present.tables import count, number
from blresearch.results.holdings import Decisions
from blresearch.results.names import shorten

_MOST_NAMED = 32
_LEAST_NAMED_SHARE = 0.6  # If the named assets are less of the positions than this, the bands are ranks.
_MOST_DECISIONS = 600
_MOST_IN_HOVER = 10
_RANKS = (0, 1, 5, 10, 25, 50, 100, 250)
_RANK_COLOURS = ("#0c2c58", "#174f99", "#2f72c4", "#5a95d8", "#86b4e6", "#abcbee", "#c8ddf4", "#dfeaf8")
_OTHERS_COLOUR, _CASH_COLOUR = "#c2c9d4", "#eee0ae"
_DUST = 1e-9
# The pairs of a decision and an asset that a page holds, for its featured strategies and for the others.
# A pair takes up to five exact numbers, and typically 15 to 25 bytes. Each model's view counts as a sixth.
_FEATURED_CELLS, _OTHER_CELLS = 300_000, 100_000
_LATEST = 12
_MOST_VIEWS = 6


class _Band(NamedTuple):
    label: str
    colour: str
    weights: Array
    """Decision by member."""


def _sampled(run: FeaturedRun, name: str) -> pd.DataFrame:
    """Targets at evenly spaced decisions."""
    frame = run.holdings.weights(name)
    return frame.iloc[np.unique(np.linspace(0, len(frame) - 1, _MOST_DECISIONS).round().astype(int))]


def _leading(values: Array, most: int) -> Positions:
    """Assets to name: up to half from the largest on the last date, the rest the largest on average."""
    latest, typical = np.abs(values[-1]), np.abs(values).mean(axis=0)
    now, usually = (np.argsort(-sizes, kind="stable")[: np.sum(sizes > _DUST)] for sizes in (latest, typical))
    chosen = pd.unique(np.concatenate([now[: most // 2], usually]))[:most]
    return chosen[np.argsort(-typical[chosen], kind="stable")]


def _asset_bands(frame: pd.DataFrame, named: Positions) -> list[_Band]:
    """An asset's colour follows from its place in the market, so it is the same in every chart."""
    values, labels = frame.to_numpy(), charts.labels_of(frame.columns)
    rest = np.setdiff1d(np.flatnonzero(np.abs(values).mean(axis=0) > _DUST), named)
    bands = [_Band(labels[asset], charts.colour(asset), values[:, [asset]]) for asset in np.sort(named)]
    return [
        *bands,
        _Band(count(len(rest), "other" if len(named) else "asset"), _OTHERS_COLOUR, values[:, rest]),
    ]


def _rank_bands(ranked: Array) -> list[_Band]:
    """`ranked` has each decision's weights from the largest down."""
    held = int((np.abs(ranked) > _DUST).sum(axis=1).max())
    edges = [*(rank for rank in _RANKS if rank < held), held]
    return [
        _Band(f"holdings {low + 1} to {high:,}" if low else "largest holding", colour, ranked[:, low:high])
        for (low, high), colour in zip(pairwise(edges), _RANK_COLOURS, strict=False)
    ]


def _hover(frame: pd.DataFrame, order: Positions, x: list[str]) -> Trace:
    """An unseen trace that lists the largest holdings of each date, whatever the bands are."""
    labels, texts = charts.labels_of(frame.columns), []
    ranked, leaders = np.take_along_axis(frame.to_numpy(), order, axis=1), slice(_MOST_IN_HOVER)
    counts, smaller = (np.abs(ranked) > _DUST).sum(axis=1), ranked[:, _MOST_IN_HOVER:].sum(axis=1)
    columns = (order[:, leaders], ranked[:, leaders], counts, smaller, 1 - ranked.sum(axis=1))
    for assets, weights, held, rest, cash in zip(*(each.tolist() for each in columns), strict=True):
        lines = [
            f"{labels[asset]}: {weight:.1%}" for asset, weight in zip(assets[:held], weights, strict=False)
        ]
        if held > _MOST_IN_HOVER:
            lines.append(f"{held - _MOST_IN_HOVER:,} smaller: {rest:.1%}")
        if abs(cash) > _DUST:
            lines.append(f"cash: {cash:.1%}")
        texts.append("<br>".join(lines))
    hover = {"text": texts, "hovertemplate": "%{text}<extra></extra>", "showlegend": False}
    return {"x": x, "y": np.zeros(len(x)), "mode": "lines", "line": {"width": 0}} | hover


@captioned(
    "Targets at each decision, stacked. Shorts and borrowed cash lie below zero. With many assets, the "
    "bands are ranks. Click a date for all its holdings.",
    wide=True,
)
def stacked(run: FeaturedRun, name: str, top: int | None = None) -> Chart:
    """The targets as bands: of the `top` assets, or by default of assets or ranks, whichever says more."""
    frame = _sampled(run, name)
    values, sizes = frame.to_numpy(), frame.abs().to_numpy()
    named, order = _leading(values, _MOST_NAMED if top is None else top), np.argsort(-sizes, kind="stable")
    if top is None and sizes[:, named].sum() < _LEAST_NAMED_SHARE * sizes.sum():
        bands = _rank_bands(np.take_along_axis(values, order, axis=1))
    else:
        bands = _asset_bands(frame, named)
    bands.append(_Band("cash", _CASH_COLOUR, 1 - values.sum(axis=1, keepdims=True)))
    last_held = max(run.summary.end[name], frame.index[-1] + pd.Timedelta(days=1))
    x, traces = charts.days(np.append(frame.index, last_held.to_datetime64())), []
    for group, (label, colour, parts) in enumerate(bands):
        sides = {"long": np.maximum(parts, 0).sum(axis=1), "short": np.minimum(parts, 0).sum(axis=1)}
        sides = {side: amounts for side, amounts in sides.items() if np.abs(amounts).max() > _DUST}
        for position, (side, amounts) in enumerate(sides.items()):
            trace = {"x": x, "y": np.append(amounts, amounts[-1]), "name": label, "stackgroup": side}
            trace |= {"legendgroup": str(group), "showlegend": not position, "hoverinfo": "skip"}
            trace |= {"mode": "lines", "line": {"width": 0, "shape": "hv", "color": colour}}
            traces.append(trace | {"fillcolor": charts.translucent(colour, 1 if side == "long" else 0.6)})
    y = charts.percent_axis("Target weight")
    return charts.through_time(
        title_of(run, name, "Weights"), [*traces, _hover(frame, order, x[:-1])], y, height=440
    )


@captioned("The largest on the last date and the largest on average. Darker is a larger weight.", wide=True)
def largest(run: FeaturedRun, name: str, top: int = 25) -> Chart:
    """The targets of `top` assets as a heat map, in which each column is centred on its decision."""
    frame = _sampled(run, name)
    shown = frame.iloc[:, _leading(frame.to_numpy(), top)]
    if shown.empty:
        raise NothingToDrawError(f"The strategy {name!r} never held an asset. Choose another.")
    values = shown.to_numpy().T
    most, short = np.abs(values).max(), values.min() < -_DUST
    scale = [[0, charts.RED], [0.5, "white"], [1, charts.BLUE]] if short else [[0, "white"], [1, charts.BLUE]]
    trace = charts.heatmap(values, -most if short else 0, most, scale, ",~%", gap=0)
    trace |= {"x": charts.days(frame.index), "y": charts.labels_of(shown.columns)}
    trace["hovertemplate"] = "%{y}: %{z:.2%}<br>%{x|%Y-%m-%d}<extra></extra>"
    x, y = charts.date_axis([trace]), axis(type="category", autorange="reversed", dtick=1, ticks="")
    title = title_of(run, name, "Largest holdings")
    return chart(title, [trace], x, y, height=100 + 16 * max(len(values), 6))


def kept_decisions(decisions: int, most: int) -> Positions:
    """At most `most` of the decisions: the latest few, and the earlier ones evenly spaced."""
    if decisions <= most:
        return np.arange(decisions)
    latest = min(_LATEST, -(-most // 2))
    earlier = np.linspace(0, decisions - latest - 1, most - latest).round().astype(int)
    return np.concatenate([earlier, np.arange(decisions - latest, decisions)])


def against(run: FeaturedRun, positions: Decisions) -> str:
    """What active weights are measured from."""
    if positions.benchmark is not None and not positions.benchmark.any(axis=None):
        return "cash"
    held = positions.benchmark_strategy
    return "its prior portfolio" if held is None else repr(run.labels[held])


def _views(run: FeaturedRun, name: str) -> dict[str, pd.DataFrame]:
    """By heading, decision by asset: the most trusted models' forecasts, or else the tilts they ask for."""
    positions, found = run.holdings.positions(name), {}
    trusted = run.scores(name).mean_confidence.reindex(run.outlines[name]["models"])
    for model in trusted.sort_values(ascending=False, kind="stable").index[:_MOST_VIEWS]:
        if model in run.holdings.forecasts:
            values, alphas = (each.reindex(positions.weight.index) for each in run.holdings.forecasts[model])
            found[f"View of {wording.model(model)}"] = values + (
                0 if positions.prior is None else alphas * positions.prior
            )
        elif (tilts := run.holdings.weight_parts(name).get(model)) is not None:
            found[f"Tilt from {wording.model(model)}"] = tilts
    return found


def _strategy(run: FeaturedRun, name: str, most: int) -> dict[str, object]:
    positions, views = run.holdings.positions(name), _views(run, name)
    rows = kept_decisions(len(positions.weight), max(5 * most // (5 + len(views)), 1))
    binding = run.record.table("diagnostics", name).binding.fillna("")
    bound = restraints(run.holdings, name, binding)
    causes = np.select([each[rows] for each in bound.values()], np.arange(1.0, len(bound) + 1))
    follows = run.outlines[name]["kind"] == "BestOf"  # Its `binding` names strategies.
    limits = {
        each: "" if follows else ", ".join(map(wording.limit, each.split(", "))) for each in set(binding)
    }

    def exact(frame: pd.DataFrame | None, usual: float) -> SparseMatrix | None:
        return None if frame is None else SparseMatrix(frame.to_numpy()[rows], usual)

    held, trade_dates = positions.benchmark_strategy, positions.trade_dates.iloc[rows]
    return {
        "name": name,
        "label": run.labels[name],
        "against": against(run, positions),
        "decisions": len(positions.weight),
        "dates": charts.days(positions.weight.index[rows]),
        "tradeDates": charts.days(trade_dates.dropna()),
        "weight": exact(positions.weight, 0),
        "benchmark": None
        if held == name or against(run, positions) == "cash"
        else exact(positions.benchmark, 0),
        "prior": exact(positions.prior, np.nan),
        "posterior": exact(positions.posterior, np.nan),
        "trade": exact(positions.trade, 0),
        "views": {heading: exact(frame, np.nan) for heading, frame in views.items()},
        "cause": SparseMatrix(causes),
        "causes": ["", *(wording.capitalised(wording.limit(each)) for each in bound)],
        "limits": [limits[each] for each in binding.iloc[rows]],
    }


def latest_holdings(run: FeaturedRun, name: str, most: int = 10) -> str:
    """A strategy's largest targets at its last decision, in words."""
    weights = run.holdings.weights(name)
    held = weights.iloc[-1][weights.iloc[-1].abs() > _DUST].sort_values(key=abs, ascending=False)
    names = shorten(held.index[:most], 32)
    listed = ", ".join(
        f"{asset} {number(size, '.1%').text}" for asset, size in zip(names, held, strict=False)
    )
    largest = f" The largest: {listed}." if listed else ""
    return (
        f"{run.labels[name]!r} chose {count(len(held), 'position')} on {weights.index[-1]:%Y-%m-%d}.{largest}"
    )


def holdings_widget(run: FeaturedRun) -> Widget:
    """The holdings on each date, of every strategy that has details."""
    assets, featured = run.record.assets, run.featured
    others = [name for name in run.detailed if name not in featured]
    strategies = [
        _strategy(run, name, max(cells // (len(assets) * len(names)), 1))
        for names, cells in ((featured, _FEATURED_CELLS), (others, _OTHER_CELLS))
        for name in names
    ]
    data = {
        "assets": [str(asset) for asset in assets],
        "labels": charts.labels_of(assets),
        "layout": charts.page_layout(charts.chart("", [], showlegend=True)),
        "strategies": strategies,
    }
    return Widget("holdings", data)

"""Which settings of a grid matter: in words, and as heat maps over its axes."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from blresearch.core.errors import ConfigError, suggestion
from blresearch.present import charts
from blresearch.present.charts import Chart, NothingToDrawError, axis, escape
from blresearch.present.columns import PERFORMANCE, RATIOS
from blresearch.present.report.featured import FeaturedRun
from blresearch.results.names import shorten

_MOST_AXES = 4
_MOST_NUMBERED = 14
_NO_EFFECT = 0.005  # A smaller change in a ratio would be written as 0.00.
_LEAST_RATIO_SPAN = 0.1  # The full range of colour is never spent on a smaller difference than this.


def grids_of(run: FeaturedRun) -> dict[str, pd.DataFrame]:
    """For each grid, its strategies' settings on the axes that vary."""
    points: dict[str, dict[str, Any]] = {}
    for name, outline in run.outlines.items():
        if outline["axes"]:
            points.setdefault(outline["grid"], {})[name] = outline["axes"]
    frames = {grid: pd.DataFrame.from_dict(each, orient="index").fillna("-") for grid, each in points.items()}
    varied = {grid: frame.loc[:, frame.nunique() > 1] for grid, frame in frames.items()}
    return {grid: frame for grid, frame in varied.items() if frame.shape[1]}


def _values(run: FeaturedRun, points: pd.DataFrame, metric: str) -> pd.Series:
    summary = run.summary.loc[points.index]
    return summary[metric].where(summary.ruined.isna())


def _means(run: FeaturedRun, points: pd.DataFrame, metric: str) -> dict[str, pd.Series]:
    """For each axis, the mean of `metric` at each setting. The axis that moves it furthest comes first."""
    values = _values(run, points, metric)
    means = {path: values.groupby(points[path], sort=False).mean() for path in points}
    spans = pd.Series({path: each.max() - each.min() for path, each in means.items()}).round(10)
    return {str(path): means[path] for path in spans.sort_values(ascending=False, kind="stable").index}


def axis_pairs(
    run: FeaturedRun, points: pd.DataFrame, metric: str = "sharpe"
) -> list[tuple[str, str | None]]:
    """The (x, y) of a grid's maps, beginning with the axes that move `metric` most."""
    paths = list(_means(run, points, metric))[:_MOST_AXES]
    return list(combinations(paths, 2)) or [(paths[0], None)]


def what_matters(run: FeaturedRun, grid: str, points: pd.DataFrame) -> str:
    """In words, how far each of a grid's settings moves the ratio that strategies are ranked by."""
    titles, ratio = run.record.names.axes[grid], RATIOS[run.metric]
    means = {titles[path]: each.dropna() for path, each in _means(run, points, run.metric).items()}
    (title, most), *others = means.items()
    if len(most) < 2:
        return ""
    if most.max() - most.min() < _NO_EFFECT:
        return f"In the grid {grid!r}, no setting moves the {ratio} by as much as 0.01."
    moves = f"goes from {most.min():.2f} at {most.idxmin()} to {most.max():.2f} at {most.idxmax()}"
    if not others:
        return f"In the grid {grid!r}, {title} is the only setting that varies: the {ratio} {moves}."
    rest = [
        f"{name} moves it by "
        + (f"{span:.2f} (best at {each.idxmax()})" if span >= _NO_EFFECT else "under 0.01")
        for name, each in others
        if pd.notna(span := each.max() - each.min())
    ]
    return (
        f"In the grid {grid!r}, {title} matters most: averaged over the other settings, the {ratio} {moves}. "
        f"Of the rest, {'; '.join(rest)}."
    )


def choose(
    run: FeaturedRun, grid: str | None, x: str | None, y: str | None, metric: str
) -> tuple[pd.DataFrame, str, str | None]:
    """A grid's points and two of its axes, from what a user asked for."""
    grids = grids_of(run)
    if not grids:
        raise NothingToDrawError("This study has no grid. Make one with bl.grid().")
    if grid is not None and grid not in grids:
        raise ConfigError(f"There is no grid {grid!r}. {suggestion(grid, grids)}")
    if metric not in PERFORMANCE:
        raise ConfigError(f"There is no metric {metric!r}. {suggestion(metric, PERFORMANCE)}")
    grid = next(iter(grids)) if grid is None else grid
    points, paths = grids[grid], {title: path for path, title in run.record.names.axes[grid].items()}
    x, y = (None if each is None else paths.get(each, each) for each in (x, y))
    for path in (x, y):
        if path is not None and path not in points:
            raise ConfigError(f"The grid does not vary {path!r}. {suggestion(path, points)}")
    if x is not None and x == y:
        raise ConfigError(f"x and y are both {x!r}. Choose two axes, or leave one out.")
    spare = (path for path in axis_pairs(run, points, metric)[0] if path not in (x, y))
    if (x := x or next(spare, None)) is None:
        return points, str(y), None
    return points, x, y or next(spare, None)


def heatmap(run: FeaturedRun, points: pd.DataFrame, x: str, y: str | None, metric: str = "sharpe") -> Chart:
    values, (heading, spec) = _values(run, points, metric), PERFORMANCE[metric][:2]
    if values.isna().all():
        raise NothingToDrawError(f"No strategy of this grid that survived has a figure for {metric!r}.")
    across, down = points[x], pd.Series("", points.index) if y is None else points[y]
    # A mean that left out the ruined would flatter the settings that caused the ruin.
    cells = (
        values.groupby([down, across]).mean(skipna=False).unstack().reindex(down.unique())[across.unique()]
    )
    middle, half = (values.max() + values.min()) / 2, (values.max() - values.min()) / 2
    half = max(half, _LEAST_RATIO_SPAN / 2 if metric in RATIOS else 1e-9)
    numbered = max(cells.shape) <= _MOST_NUMBERED
    trace = {
        "type": "heatmap",
        "x": [escape(label) for label in shorten(cells.columns, 24)],
        "y": [escape(label) for label in shorten(cells.index, 24)],
        "z": np.ascontiguousarray(cells.to_numpy()),
        "text": [["" if np.isnan(cell) else format(cell, spec) for cell in row] for row in cells.to_numpy()],
        "texttemplate": "%{text}" if numbered else "",
        "hovertemplate": f"%{{x}}{'' if y is None else ', %{y}'}: %{{text}}<extra></extra>",
        "hoverongaps": False,
        "zmin": middle - half,
        "zmax": middle + half,
        "colorscale": charts.SHADES,
        "showscale": not numbered,
        "colorbar": {"thickness": 10, "outlinewidth": 0, "tickformat": spec},
        "xgap": 2 * numbered,
        "ygap": 2 * numbered,
    }
    plain = {"type": "category", "showgrid": False, "ticks": ""}
    grid = run.outlines[points.index[0]]["grid"]
    titles = run.record.names.axes[grid]
    axes = (
        axis(escape(titles[x]), **plain),
        axis(escape(titles[y] if y else ""), autorange="reversed", **plain),
    )
    title = f"{heading} in the grid {escape(grid)}"
    return charts.chart(title, [trace], *axes, height=min(120 + 44 * len(cells), 460))

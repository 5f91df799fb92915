"""Which settings of a grid matter: in words, and as heat maps over its axes."""

from itertools import combinations

import numpy as np
import pandas as pd

from blresearch.analysis.performance import grid_cells, grid_means, grid_values, grids_of
from blresearch.core.errors import ConfigError, suggestion
from blresearch.present import charts
from blresearch.present.charts import Chart, NothingToDrawError, category_axis, escape
from blresearch.present.columns import PERFORMANCE, RATIOS
from blresearch.present.report.featured import FeaturedRun
from blresearch.results.names import shorten

_MOST_AXES = 4
_MOST_NUMBERED = 14
_NO_EFFECT = 0.005  # A smaller change in a ratio would be written as 0.00.
_LEAST_RATIO_SPAN = 0.1  # The full range of colour is never spent on a smaller difference than this.


def axis_pairs(
    run: FeaturedRun, points: pd.DataFrame, metric: str = "sharpe"
) -> list[tuple[str, str | None]]:
    """The (x, y) of a grid's maps, beginning with the axes that move `metric` most."""
    paths = list(grid_means(run.record, points, metric))[:_MOST_AXES]
    return list(combinations(paths, 2)) or [(paths[0], None)]


def what_matters(run: FeaturedRun, grid: str, points: pd.DataFrame) -> str:
    """In words, how far each of a grid's settings moves the ratio that strategies are ranked by."""
    titles, ratio = run.record.names.axes[grid], RATIOS[run.metric]
    means = {titles[path]: each.dropna() for path, each in grid_means(run.record, points, run.metric).items()}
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
    grids = grids_of(run.record)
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
    values, (heading, spec) = grid_values(run.record, points, metric), PERFORMANCE[metric][:2]
    if values.isna().all():
        raise NothingToDrawError(f"No strategy of this grid that survived has a figure for {metric!r}.")
    cells = grid_cells(values, points[x], pd.Series("", points.index) if y is None else points[y])
    middle, half = (values.max() + values.min()) / 2, (values.max() - values.min()) / 2
    half = max(half, _LEAST_RATIO_SPAN / 2 if metric in RATIOS else 1e-9)
    numbered = max(cells.shape) <= _MOST_NUMBERED
    across, down = (charts.escaped(shorten(labels, 24)) for labels in (cells.columns, cells.index))
    z = np.ascontiguousarray(cells.to_numpy())
    trace = charts.heatmap(z, middle - half, middle + half, charts.SHADES, spec, gap=2 * numbered) | {
        "x": across,
        "y": down,
        "text": [["" if np.isnan(cell) else format(cell, spec) for cell in row] for row in z],
        "texttemplate": "%{text}" if numbered else "",
        "hovertemplate": f"%{{x}}{'' if y is None else ', %{y}'}: %{{text}}<extra></extra>",
        "showscale": not numbered,
    }
    grid = run.outlines[points.index[0]]["grid"]
    titles = run.record.names.axes[grid]
    bottom, left = (category_axis(escape(titles[path] if path else ""), showline=True) for path in (x, y))
    title = f"{heading} in the grid {escape(grid)}"
    return charts.chart(
        title, [trace], bottom, left | {"autorange": "reversed"}, height=min(120 + 44 * len(cells), 460)
    )

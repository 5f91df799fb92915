"""`frontier`, and the `Frontier` that it and `Allocation.frontier` give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from blresearch.allocation import Constraints, Objective, Optimizer
from blresearch.allocation.efficient import OpportunitySet
from blresearch.allocation.optimize import check_outside_a_study, read_problem
from blresearch.allocation.problem import Problem
from blresearch.allocation.solvers.feasible_set import OutOfReach
from blresearch.backtest.workers import one_blas_thread
from blresearch.core.arrays import Array
from blresearch.core.errors import ConfigError, within
from blresearch.present.charts import to_figure
from blresearch.present.document import write_page
from blresearch.present.frontier import frontier_chart, page_html
from blresearch.results.measures import sharpe_ratio
from blresearch.risk.labelled import ByAsset, FactorCovariance, read_covariance

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_MOST_POINTS = 1_000
_FIGURES = pd.Index(["expected_return", "volatility", "sharpe", "tracking_error"])


@dataclass(frozen=True, eq=False, repr=False)
class Frontier:
    """The portfolios of least variance for their expected return, under a mandate and before costs.

    Returns are annual and in excess of cash, and risks are annual. All are decimals.

    Attributes
    ----------
    table : DataFrame
        By point, from the least risk to the highest return: `expected_return`, `volatility`, `sharpe`, and
        `tracking_error` if there is a benchmark.
    weights : DataFrame
        Point by asset.
    portfolios : DataFrame
        The same figures for the "target", the "holdings" and the "benchmark", as far as there are any.
    assets : DataFrame
        The `expected_return` and `volatility` of each asset.

    Examples
    --------
    >>> import blresearch as bl
    >>> today = bl.Study({"bl": bl.BlackLitterman()}).allocate(bl.Simulated(assets=4, years=4))
    >>> today.frontier(points=5).table.shape
    (5, 4)
    """

    table: pd.DataFrame
    weights: pd.DataFrame
    portfolios: pd.DataFrame
    assets: pd.DataFrame

    def __repr__(self) -> str:
        return "\n".join(["Frontier", str(pd.concat([self.table, self.portfolios]).round(4))])

    def plot(self) -> "Figure":
        """Expected return against volatility, with the portfolios and the assets, as a Plotly figure."""
        return to_figure(frontier_chart(self.table, self.portfolios, self.assets))

    def save(self, path: str | Path) -> None:
        """Write the chart and the tables as one HTML page. It never replaces a file that is not ours."""
        write_page(path, page_html(self.table, self.portfolios, self.assets, self.weights))


def trace(
    allowed: OpportunitySet, points: int, assets: pd.Index, portfolios: Mapping[str, Array]
) -> Frontier:
    """The frontier, with some named `portfolios` beside it. They and `assets` follow the problem."""
    if isinstance(points, bool) or not isinstance(points, Integral) or not 2 <= points <= _MOST_POINTS:
        raise ConfigError(f"points must be a whole number from 2 to {_MOST_POINTS:,}, not {points!r}.")
    problem = allowed.problem
    with one_blas_thread():
        weights = allowed.efficient(points)
    if problem.benchmark is not None:
        portfolios = {**portfolios, "benchmark": problem.benchmark}
    figures, count = _figures(problem, np.vstack([weights, *portfolios.values()])), len(weights)
    columns, index = _FIGURES[: figures.shape[1]], pd.RangeIndex(count, name="point")
    return Frontier(
        pd.DataFrame(figures[:count], index, columns),
        pd.DataFrame(weights, index, assets),
        pd.DataFrame(figures[count:], pd.Index(list(portfolios), "str", name="portfolio"), columns),
        pd.DataFrame(np.column_stack([problem.mean, np.sqrt(problem.risk.variances)]), assets, _FIGURES[:2]),
    )


def _figures(problem: Problem, weights: Array) -> Array:
    """Portfolio by `_FIGURES`. If there is a benchmark, it is the last portfolio."""
    returns, variances, active = weights @ problem.mean, problem.risk.quadratic(weights), []
    if problem.benchmark is not None:
        active = [problem.risk.quadratic(weights - problem.benchmark) + problem.untracked]
        variances[-1], active[0][-1] = variances[-1] + problem.untracked, 0.0
    volatilities, *tracking = np.sqrt(np.maximum([variances, *active], 0))
    return np.column_stack([returns, volatilities, sharpe_ratio(returns, volatilities), *tracking])


def frontier(
    mean: ByAsset,
    covariance: pd.DataFrame | FactorCovariance,
    constraints: Constraints | None = None,
    points: int = 25,
    *,
    previous: ByAsset | None = None,
    benchmark: ByAsset | None = None,
    scenarios: pd.DataFrame | None = None,
    probabilities: pd.Series | Sequence[float] | None = None,
) -> Frontier:
    """The efficient frontier under a mandate: the least variance at evenly spaced expected returns.

    Parameters
    ----------
    mean : Series or dict
        Each asset's expected annual excess return.
    covariance : DataFrame or FactorCovariance
        Annual.
    constraints : Constraints, optional
        The mandate. By default the weights are long-only and sum to 1. If it puts no end to the expected
        return, the frontier is cut off at about the best asset's.
    points : int, default 25
        How many portfolios, from the least risk to the highest return.
    previous : Series or dict, optional
        The weights held. They are shown beside the frontier, and limits on trading start from them.
    benchmark : Series or dict, optional
        Weights or caps. They are shown beside the frontier, and relative limits refer to them.
    scenarios, probabilities : optional
        For a limit on CVaR, as in `optimize`.

    Examples
    --------
    >>> import blresearch as bl
    >>> import pandas as pd
    >>> covariance = pd.DataFrame([[0.04, 0.01], [0.01, 0.02]], ["A", "B"], ["A", "B"])
    >>> bl.frontier({"A": 0.08, "B": 0.03}, covariance, points=3).weights["A"].round(3).tolist()
    [0.25, 0.625, 1.0]
    """
    assets, risk = read_covariance(covariance)
    with within("frontier"):
        if not isinstance(constraints, Constraints | None):
            raise ConfigError(f"constraints must be a Constraints, not a {type(constraints).__name__}.")
        check_outside_a_study(limits := constraints or Constraints())
        optimizer = Optimizer(limits, Objective("min_variance"), assets, strict=True)
        if mean is None:
            raise ConfigError("mean is required.")
        problem = read_problem(
            optimizer, limits, assets, risk, mean, previous, benchmark, scenarios, probabilities
        )
        held = {} if problem.previous is None else {"holdings": problem.previous}
        try:
            return trace(
                OpportunitySet(problem, optimizer.feasible_set(problem), assets.names),
                points,
                assets.index,
                held,
            )
        except OutOfReach:
            optimizer.solve(problem)  # It names the limits that clash.
            raise

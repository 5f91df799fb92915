"""The limits that bind today, and what each of them costs."""

from contextlib import suppress

import numpy as np
import pandas as pd

from blresearch.allocation import Optimizer, Problem
from blresearch.allocation.sensitivity import Sensitivity
from blresearch.errors import ConfigError, Error

COLUMNS = ["multiplier", "cost", "expected_return", "volatility", "turnover"]
MOST_PRICED = 12
"""Each price takes one more optimisation."""
_PART_OF_THE_AIM = ("fully_invested", "target_volatility")
_NO_PULL = 1e-10  # A weight may rest on a limit that it would not cross anyway.


def conditions(optimizer: Optimizer | None, problem: Problem | None) -> Sensitivity | None:
    """The first-order conditions of a decision, if its objective has any in terms of return."""
    if optimizer is not None and problem is not None and len(problem.assets):
        with suppress(ConfigError):
            return optimizer.sensitivity(problem)
    return None


def price_limits(
    optimizer: Optimizer | None, problem: Problem | None, found: Sensitivity | None
) -> pd.DataFrame:
    """A row for each binding limit, dearest first: what would change if it alone were dropped."""
    rows = {}
    if optimizer is not None and problem is not None and found is not None:
        pulls = {name: np.abs(alphas).sum() for name, alphas in found.implied.items()}
        binding = [name for name, pull in pulls.items() if pull > _NO_PULL and name not in _PART_OF_THE_AIM]
        for rank, name in enumerate(sorted(binding, key=pulls.__getitem__, reverse=True)):
            changes = _without(optimizer, problem, found, name) if rank < MOST_PRICED else [np.nan] * 4
            rows[name] = [found.multipliers[name], *changes]
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), "str", name="limit"), COLUMNS, float)
    return table.sort_values(["cost", "turnover"], ascending=False, kind="stable")


def _without(optimizer: Optimizer, problem: Problem, found: Sensitivity, name: str) -> list[float]:
    """The gain in utility, the changes in return and volatility, and the trades. NaN if nothing is best."""
    try:
        both = np.array([found.weights, optimizer.without(problem, name)])
    except Error:
        return [np.nan] * 4
    variances = np.maximum(problem.risk.quadratic(both), 0)
    gain = np.nan
    if optimizer.seeks_return:
        gain = optimizer.net_return(problem, both[1]) - optimizer.net_return(problem, both[0])
    cost = gain - found.risk_aversion / 2 * (variances[1] - variances[0])
    # A higher Sharpe ratio may have less of the utility that stands in for it.
    cost = max(cost, 0.0) if cost > -_NO_PULL else np.nan
    return [cost, gain, np.diff(np.sqrt(variances)).item(), np.abs(both[1] - both[0]).sum()]

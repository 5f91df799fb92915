"""One strategy's optimiser."""

from typing import Literal, NamedTuple

import daqp
import numpy as np

from blresearch.allocation.constraints import Constraints
from blresearch.assets import Assets
from blresearch.errors import ConfigError, InfeasibleError
from blresearch.numerics import Array, Mask, Positions
from blresearch.numerics.risk import Risk


class Objective(NamedTuple):
    kind: Literal["utility", "max_sharpe", "target_volatility", "min_variance"] = "utility"
    target_volatility: float | None = None
    costs: Array | None = None


class Solution(NamedTuple):
    weights: Array
    binding: str
    frictionless: Array | None


class Optimizer:
    needs_previous = needs_benchmark = False

    def __init__(
        self, constraints: Constraints, objective: Objective, assets: Assets, attribution: bool = False
    ) -> None:
        c = constraints
        limits = (c.max_leverage, c.max_turnover, c.max_volatility, objective.costs, objective[1])
        if c.groups or c.relative or objective.kind == "max_sharpe" or any(x is not None for x in limits):
            raise ConfigError("Only bounds and a budget are supported.")
        self._lower, self._upper = (
            assets.vector(limit, "the bounds", fill)
            if isinstance(limit, dict)
            else np.full(len(assets), fill if limit is None else limit)
            for limit, fill in ((c.min_weight, 0.0 if c.long_only else -1e30), (c.max_weight, 1e30))
        )
        self._budget = np.clip(c.invested, -1e30, 1e30)

    def solve(
        self,
        risk: Risk,
        assets: Positions,
        mean: Array,
        risk_aversion: float,
        benchmark: Array | None = None,
        previous: Array | None = None,
        frozen: Mask | None = None,
        ideal: Array | None = None,
    ) -> Solution:
        lower, upper, (least, most) = self._lower[assets], self._upper[assets], self._budget
        if frozen is not None and previous is not None:
            lower[frozen] = upper[frozen] = previous[assets][frozen]
        inside = ideal is not None and ((ideal >= lower) & (ideal <= upper)).all()
        if ideal is not None and inside and least - 1e-12 <= ideal.sum() <= most + 1e-12:
            return Solution(ideal, "", None)
        ones, top, bottom = np.ones((1, len(mean))), np.append(upper, most), np.append(lower, least)
        weights, _, flag, _ = daqp.solve(
            risk_aversion * risk.matrix, -mean, ones, top, bottom, primal_tol=1e-12
        )
        if flag < 0:
            raise InfeasibleError("min_weight, max_weight and the budget clash. Widen the bounds.")
        weights[np.abs(weights) < 1e-11] = 0
        return Solution(weights, "", None)

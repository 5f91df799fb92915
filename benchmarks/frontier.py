"""The efficient frontier: its gap to cvxpy's, and its time beside skfolio's.

    python benchmarks/frontier.py

It uses the real stocks if BLRESEARCH_TEST_DATA is set. Both sides get the same means and covariance, and give
25 portfolios. Ours includes reading the labelled inputs and building the tables.
"""

from functools import partial

from harness import cpu, print_table, real_stocks, simulated  # isort: skip

import cvxpy as cp
import numpy as np
from peers import GivenMoments
from skfolio.optimization import MeanRisk

import blresearch as bl

POINTS = 25
EXACT = {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12, "tol_feas": 1e-12}


def by_skfolio(mean, covariance, cap):
    model = MeanRisk(
        efficient_frontier_size=POINTS, max_weights=cap, prior_estimator=GivenMoments(mean, covariance)
    )
    return model.fit(np.zeros((2, len(mean)))).weights_


def by_cvxpy(mean, covariance, cap, returns):
    """The least variance, then at each inner return, then the highest return."""
    weights, target = cp.Variable(len(mean)), cp.Parameter()
    limits = [weights >= 0, weights <= cap, cp.sum(weights) == 1]
    risk = cp.Minimize(1e3 * cp.quad_form(weights, cp.psd_wrap(covariance)))
    inner, found = cp.Problem(risk, [*limits, mean @ weights >= target]), []
    for target.value in [mean.min() - 1, *returns[1:-1]]:
        inner.solve(cp.CLARABEL, **EXACT)
        found.append(weights.value)
    cp.Problem(cp.Maximize(mean @ weights), limits).solve(cp.CLARABEL, **EXACT)
    return np.array([*found, weights.value])


def main():
    returns, rows = (real_stocks() or simulated(400, 3)).returns.tail(756), []
    for size, cap in ((10, 1.0), (10, 0.3), (30, 1.0), (50, 0.1), (100, 1.0), (100, 0.05), (400, 0.05)):
        some = returns.iloc[:, :size]
        covariance, mean = 252 * some.cov(), 0.03 + 0.3 * 252 * some.mean()
        ours = partial(bl.frontier, mean, covariance, bl.Constraints(max_weight=cap), POINTS)
        found, arrays = ours(), (mean.to_numpy(), covariance.to_numpy(), cap)
        exact = by_cvxpy(*arrays, found.table.expected_return.to_numpy())
        volatilities = np.sqrt(np.vecdot(exact @ arrays[1], exact))
        own = 1e3 * cpu(ours, 20)[0]
        peer = 1e3 * cpu(partial(by_skfolio, *arrays), 5 if size < 400 else 1)[0]
        rows.append(
            {
                "Assets": size,
                "Cap": cap,
                "Gap in weights": np.abs(found.weights.to_numpy() - exact).max(),
                "Gap in volatility": np.abs(found.table.volatility - volatilities).max(),
                "blresearch, ms": own,
                "skfolio, ms": peer,
                "Times as fast": peer / own,
            }
        )
    print_table(f"A long-only frontier of {POINTS} points", rows)


if __name__ == "__main__":
    main()

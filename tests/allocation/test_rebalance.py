"""The quick solver of the default mandate with proportional costs, against cvxpy."""

import cvxpy as cp
import numpy as np
import pytest

from blresearch.allocation.solvers import simplex
from blresearch.allocation.solvers.feasible_set import FeasibleSet, L1Norm


@pytest.mark.parametrize(("size", "cap", "fixed"), [(6, np.inf, 0), (40, np.inf, 3), (40, 0.06, 0)])
def test_it_finds_the_optimum_from_holdings_that_break_the_limits(size, cap, fixed):
    random = np.random.default_rng(size)
    returns = random.normal(0, 0.2, (200, size)) + random.normal(0, 0.1, (200, 1))
    hessian, held = np.cov(returns.T), 0.95 * random.dirichlet(np.ones(size))
    held[-1] = -0.01
    linear, costs = hessian @ held + random.normal(0, 0.002, size), random.uniform(0, 0.004, size)
    lower, upper = np.zeros(size), np.full(size, cap)
    lower[:fixed] = upper[:fixed] = 0.01

    budget = (np.ones((1, size)), np.ones(1), np.ones(1))
    feasible = FeasibleSet(lower, upper, *budget, trading=L1Norm(held, costs=costs))
    found = simplex.rebalance(hessian, linear, feasible, 1.0, 0).weights

    weights = cp.Variable(size)
    loss = cp.quad_form(weights, hessian) / 2 - linear @ weights + costs @ cp.abs(weights - held)
    limits = [weights >= lower, weights <= np.minimum(upper, 1), cp.sum(weights) == 1]
    cp.Problem(cp.Minimize(1e3 * loss), limits).solve(cp.CLARABEL)
    np.testing.assert_allclose(found, weights.value, atol=1e-6)
    assert np.array_equal(found == held, np.abs(weights.value - held) < 1e-6)

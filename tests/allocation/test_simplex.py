"""The quick solver of the default mandate against cvxpy, and against the general active-set method."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from blresearch.allocation.solvers import active_set, simplex
from blresearch.allocation.solvers.feasible_set import Ellipsoid, FeasibleSet, Iterate, L1Norm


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
    found = simplex.primal_dual(hessian, linear, feasible, 1.0, Iterate(held)).weights

    weights = cp.Variable(size)
    loss = cp.quad_form(weights, hessian) / 2 - linear @ weights + costs @ cp.abs(weights - held)
    limits = [weights >= lower, weights <= np.minimum(upper, 1), cp.sum(weights) == 1]
    cp.Problem(cp.Minimize(1e3 * loss), limits).solve(cp.CLARABEL)
    np.testing.assert_allclose(found, weights.value, atol=1e-6)
    assert np.array_equal(found == held, np.abs(weights.value - held) < 1e-6)


def hedged_problem(seed, size, strength, capped, charged, limited):
    """Assets that hedge each other, with very unequal risks, some not held and the first one halted."""
    random = np.random.default_rng(seed)
    moves = random.normal(size=(4 * size, 1)) * random.choice([-1, 1], size) + random.normal(
        size=(4 * size, size)
    )
    hessian = np.cov((moves * np.exp(random.uniform(np.log(0.005), np.log(0.4), size))).T)
    held = random.dirichlet(np.ones(size)) * (np.arange(size) % 4 != 1)
    held /= held.sum()
    lower, upper = np.zeros(size), np.full(size, 2.5 / size if capped else np.inf)
    lower[0] = upper[0] = held[0]
    trading = L1Norm(held, costs=random.uniform(0, 0.004, size)) if charged else None
    feasible = FeasibleSet(lower, upper, np.ones((1, size)), np.ones(1), np.ones(1), trading=trading)
    linear = hessian @ held + strength * np.sqrt(hessian.diagonal()) * random.normal(size=size)
    return hessian, linear, feasible, Iterate(held), Ellipsoid(held, 0.02) if limited else None


@given(st.integers(0, 10_000), st.sampled_from([3, 12, 50]), st.sampled_from([0, 0.003, 0.2]), st.data())
def test_whatever_the_primal_dual_rounds_return_is_the_optimum(seed, size, strength, data):
    switches = [data.draw(st.booleans()) for _ in range(3)]
    hessian, linear, feasible, guess, limit = hedged_problem(seed, size, strength, *switches)
    found = simplex.primal_dual(hessian, linear, feasible, 1.0, guess, limit)
    expected, proven = active_set.descend(hessian, linear, feasible, 1.0, guess, 0, limit)
    assert found is None or feasible.meets_linear_limits(found.weights)
    if found is not None and proven:
        np.testing.assert_allclose(found.weights, expected.weights, rtol=0, atol=1e-9)


def test_holdings_that_no_trade_would_repay_are_kept_exactly():
    hessian, linear, feasible, guess, _ = hedged_problem(0, 12, 0.003, False, True, False)
    dear = feasible._replace(trading=L1Norm(guess.weights, costs=np.full(12, 0.05)))
    assert np.array_equal(simplex.primal_dual(hessian, linear, dear, 1.0, guess).weights, guess.weights)

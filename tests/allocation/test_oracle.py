"""The optimiser against cvxpy, and against itself by other routes."""

import dataclasses
import re

import numpy as np
import pytest
from allocation.equities import factor_model
from allocation.problems import Problem, loadings_of, random_problem
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.allocation import Costs, Objective, Optimizer
from blresearch.allocation import Problem as Dated
from blresearch.allocation.solvers import active_set, frontier, program, simplex
from blresearch.allocation.solvers.frontier import crossing
from blresearch.core.assets import Assets
from blresearch.risk.covariance import DenseCovariance


def check(problem):
    """Compare one problem with cvxpy. Returns whether it had a solution."""
    best = problem.best()
    if best == -np.inf:
        with pytest.raises(bl.InfeasibleError, match="No portfolio meets") as caught:
            problem.solve()
        listed = str(caught.value).partition("together: ")[2].partition(". ")[0]
        named = [re.split(r"=| \(", each)[0] for each in listed.split(", ")]
        assert not problem.feasible(named)
        assert all(problem.feasible(set(named) - {name}) for name in named)
        return False
    try:
        weights = problem.solve().weights
    except bl.EstimationError:
        assert np.linalg.matrix_rank(problem.root) < len(problem.mean)
        assert best == np.inf or not (problem.constraints.long_only or problem.constraints.max_leverage)
        return False
    assert problem.violation(weights) < 1e-9
    # A nearly riskless asset without bounds gives objectives in the millions.
    assert problem.score(weights) == pytest.approx(best, abs=1e-7, rel=1e-5 * (abs(best) > 1e3))
    assert not ((weights != 0) & (np.abs(weights) < 1e-12)).any()
    return True


@pytest.mark.parametrize(
    "first", [0, 50, 100, *(pytest.param(n, marks=pytest.mark.slow) for n in range(150, 500, 50))]
)
def test_mixed_problems_match_cvxpy(first):
    assert sum(check(random_problem(seed)) for seed in range(first, first + 50)) > 35


@pytest.mark.parametrize("seed", range(12))
def test_larger_problems_match_cvxpy(seed):
    check(random_problem(seed, sizes=[160]))


@pytest.mark.parametrize("seed", [*range(20), 639, 682])
def test_a_turnover_limit_gives_way_by_the_least_that_it_must(seed):
    problem = random_problem(seed, sizes=(2, 5, 12, 30, 70))
    free = dataclasses.replace(
        problem, constraints=dataclasses.replace(problem.constraints, max_turnover=None)
    )
    problem.constraints = dataclasses.replace(problem.constraints, max_turnover=0.02)
    least = free.least_turnover()
    if least == np.inf:
        with pytest.raises(bl.InfeasibleError):
            problem.solve(problem.optimizer(strict=False))
        return
    weights, binding, *_ = problem.solve(problem.optimizer(strict=False))
    assert np.abs(weights - problem.previous).sum() <= max(least, 0.02) + 2e-7
    assert free.violation(weights) < 1e-9 and binding.endswith("exceeded") == (least > 0.02 + 1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_the_interior_point_method_can_finish_alone(seed, monkeypatch):
    monkeypatch.setattr(simplex, "solve", lambda *_: None)
    monkeypatch.setattr(simplex, "primal_dual", lambda *_: None)
    monkeypatch.setattr(
        program, "descend", lambda *given: (given[4]._replace(weights=given[1] * np.nan), False)
    )
    problem = random_problem(seed, sizes=[4, 9])
    if np.isfinite(best := problem.best()):
        weights = problem.solve().weights
        assert problem.violation(weights) < 1e-8
        assert problem.score(weights) == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize("size", [30, 120, 400])
@pytest.mark.parametrize("strength", [0.0003, 0.005, 0.03, 0.3])
@pytest.mark.parametrize("breadth", [None, 1.3, 6])
def test_the_default_mandate_meets_the_optimality_conditions_date_after_date(size, strength, breadth):
    random, cap = np.random.default_rng(size), breadth / size if breadth else None
    optimizer = Optimizer(bl.Constraints(max_weight=cap), Objective(), Assets(range(size)))
    root, views = loadings_of(random, size), random.normal(size=size)
    for _ in range(6):
        assets = np.flatnonzero(random.random(size) < 0.97)
        views = 0.9 * views + 0.4 * random.normal(size=size)
        covariance = root[:, assets].T @ root[:, assets]
        mean = 2.5 * covariance.mean(axis=1) + strength * views[assets]
        weights = optimizer.solve(Dated(DenseCovariance(covariance), assets, mean, 2.5)).weights
        gain = mean - 2.5 * covariance @ weights
        assert abs(weights.sum() - 1) < 1e-11 and weights.min() >= 0 and weights.max() <= (cap or 1.1)
        assert gain[weights < (cap or 2)].max() <= gain[weights > 0].min() + 1e-11


@pytest.mark.parametrize("size", [12, 60, 140])
@pytest.mark.parametrize(
    "limits",
    [
        {"max_tracking_error": 0.02},
        {"max_tracking_error": 0.004, "max_weight": 0.3},
        {"max_tracking_error": 0.03, "long_only": False, "max_leverage": 1.2, "max_turnover": 0.4},
        {"max_volatility": 0.08, "min_cash": 0},
    ],
    ids=["tracking", "tight", "long-short", "volatility"],
)
def test_the_rounds_meet_a_risk_limit_where_a_search_over_programs_does(size, limits, monkeypatch):
    random, assets = np.random.default_rng(size), np.arange(size)
    risk, benchmark = factor_model(random, size), random.dirichlet(np.full(size, 3.0))
    optimizer, searching = (
        Optimizer(bl.Constraints(**limits), Objective(trading_costs=True), Assets(assets)) for _ in range(2)
    )
    held, costs, bound = benchmark, Costs(random.uniform(0, 0.01, size)), 0
    for strength in (0.05, 0.05, 0.001, 0.2, 0.03, 0.03):
        mean = 2.5 * (risk @ benchmark) + random.normal(0, strength, size)
        problem = Dated(risk, assets, mean, 2.5, benchmark, held, costs=costs)
        with monkeypatch.context() as patch:
            patch.setattr(program.ProgramSolver, "within", lambda *_: None)
            expected = searching.solve(problem)
        with monkeypatch.context() as patch:
            patch.delattr(frontier, "crossing")
            found = optimizer.solve(problem)
        assert_allclose(found.weights, expected.weights, rtol=0, atol=1e-10)
        assert found.binding == expected.binding
        held, bound = found.weights, bound + (next(iter(limits)) in found.binding)
    assert bound


def test_a_risk_limit_that_stays_out_of_reach_takes_the_rounds_little_time(monkeypatch):
    random, assets, moves = np.random.default_rng(0), np.arange(20), []
    held, limits = np.full(20, 0.05), bl.Constraints(max_volatility=0.001)
    problem = Dated(factor_model(random, 20), assets, random.normal(0.05, 0.05, 20), previous=held)
    optimizer, move = Optimizer(limits, Objective(trading_costs=True), Assets(assets)), active_set._to_limit
    monkeypatch.setattr(active_set, "_to_limit", lambda *given: moves.append(1) or move(*given))
    for _ in range(10):
        with pytest.raises(bl.InfeasibleError, match="lowest volatility within reach"):
            optimizer.solve(problem._replace(costs=Costs(np.full(20, 0.01))))
    assert len(moves) <= 30  # Rounds that never gave up would make 260.


@given(st.integers(0, 10_000))
def test_neither_earlier_dates_nor_the_order_of_assets_changes_an_answer(seed):
    problem, random = random_problem(seed, sizes=[6, 40, 110]), np.random.default_rng(seed)
    size, used = len(problem.mean), problem.optimizer()
    try:
        fresh = problem.solve().weights
        dataclasses.replace(problem, mean=random.normal(0.05, 0.05, size)).solve(used)
    except bl.Error:
        return
    regular = np.linalg.cond(problem.root.T @ problem.root) < 1e5
    tolerance = (1e-10 if regular else 1e-6) * max(1, np.abs(fresh).max())
    assert_allclose(problem.solve(used).weights, fresh, rtol=0, atol=tolerance)

    order, costs = random.permutation(size), problem.costs
    objective, costs = problem.objective, None if costs is None else costs[order]
    shuffled = Optimizer(problem.constraints, objective, Assets(np.array(problem.names)[order]), strict=True)
    parts = (problem.root[:, order], problem.mean[order], problem.risk_aversion, None, None)
    moved = Problem(*parts, problem.benchmark[order], problem.previous[order], costs).solve(shuffled)
    assert_allclose(moved.weights, fresh[order], rtol=0, atol=tolerance)


@given(st.lists(st.floats(0, 1), min_size=2, max_size=8), st.floats(0.001, 0.999), st.floats(1e-4, 20))
def test_the_search_finds_a_crossing_in_few_calls(heights, share, guess):
    knots, values, calls = np.linspace(0, 10, len(heights)), np.cumsum(heights), []
    level = values[0] + share * (values[-1] - values[0])

    def excess(point):
        calls.append(point)
        return float(np.interp(point, knots, values) - level)

    point = crossing(excess, guess, 10.0)
    assert calls[-1] == point and len(calls) < 80
    assert abs(excess(point)) <= 1e-12


@given(st.integers(0, 10_000), st.sampled_from([3, 20, 40, 120]), st.sampled_from([None, 3]), st.booleans())
def test_hedges_and_very_unequal_volatilities_still_meet_the_optimality_conditions(
    seed, size, breadth, grouped
):
    random, cap = np.random.default_rng(seed), breadth and min(breadth / size, 1)
    moves = random.standard_t(3, (3 * size + 9, 1)) * random.choice([-1, 1], size) + random.normal(
        0, 0.3, (3 * size + 9, size)
    )
    volatilities = np.exp(random.uniform(np.log(0.002), 0, size))
    covariance = np.corrcoef(moves.T) * np.outer(volatilities, volatilities)
    # A group that cannot bind sends the same problem to the general method.
    limits = bl.Constraints(max_weight=cap, groups=bl.Group([0, 1], min_weight=-1) if grouped else None)
    optimizer = Optimizer(limits, Objective(), Assets(range(size)))
    for strength in (0, 0.02, 0.5):
        mean = strength * volatilities * random.normal(size=size)
        weights = optimizer.solve(Dated(DenseCovariance(covariance), np.arange(size), mean)).weights
        gain = mean - 2.5 * covariance @ weights
        assert abs(weights.sum() - 1) < 1e-10 and weights.min() >= 0 and weights.max() <= (cap or 1 + 1e-10)
        assert gain[weights < (cap or 2)].max(initial=-1) <= gain[weights > 0].min() + 1e-10


def test_a_limit_that_cannot_bind_changes_nothing():
    problem = dataclasses.replace(random_problem(0, sizes=[12]), objective=Objective(), costs=None)
    plain, slack = (
        dataclasses.replace(problem, constraints=bl.Constraints(max_leverage=each)) for each in (None, 2)
    )
    assert_allclose(slack.solve().weights, plain.solve().weights, atol=1e-12)

"""Factor models, market impact, exposures, limits on trading and CVaR, against cvxpy and closed forms."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from allocation.equities import Case, factor_model, random_case
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.allocation import Costs, Objective, Optimizer, Problem
from blresearch.allocation.solvers import conic, dual, hessian
from blresearch.allocation.solvers.feasible_set import FeasibleSet, Iterate
from blresearch.core.assets import Assets
from blresearch.risk.covariance import DenseCovariance, FactoredCovariance

NAMES = list("ABCD")
COVARIANCE = pd.DataFrame(0.04 * np.eye(4), NAMES, NAMES)
MEAN = pd.Series([0.1, 0.05, 0.0, -0.05], NAMES)
FREE = bl.Constraints(long_only=False, fully_invested=False)


@pytest.fixture(autouse=True)
def small_factor_models_stay_factored(monkeypatch):
    monkeypatch.setattr(hessian, "DENSE_UP_TO", 0)


def solve(constraints, **given):
    problem = Problem(DenseCovariance(COVARIANCE.to_numpy()), np.arange(4), MEAN.to_numpy())
    given = {
        name: np.array(value, float) if isinstance(value, list) else value for name, value in given.items()
    }
    return Optimizer(constraints, Objective(), Assets(NAMES)).solve(problem._replace(**given))


@pytest.mark.parametrize(("cvar", "seeds"), [(False, range(24)), (True, range(12))])
def test_mixed_terms_match_cvxpy_with_the_covariance_factored_and_dense(cvar, seeds):
    found = [errors for seed in seeds if (errors := random_case(seed, (6, 20, 40), cvar).errors())]
    objective, breach, forms = np.max(found, axis=0)
    assert len(found) > 0.7 * len(seeds) and objective < 1e-7 and breach < 1e-9 and (cvar or forms < 1e-8)


@settings(max_examples=25)
@given(st.integers(0, 10_000))
def test_newtons_answer_meets_the_optimality_conditions(seed):
    case = random_case(seed, sizes=[12, 200])
    try:
        found = case.optimizer().sensitivity(case.problem)
    except bl.InfeasibleError:
        return
    mean = case.problem.mean * (case.objective.kind != "min_variance")
    slope = mean - found.risk_aversion * (case.problem.risk @ found.weights)
    exact = 1e-5 if case.objective.kind == "target_volatility" else 1e-8
    assert_allclose(sum(found.implied.values()) + found.costs, slope, atol=exact)


def test_a_factor_model_is_never_formed_and_needs_no_interior_point_method(monkeypatch):
    monkeypatch.delattr(FactoredCovariance, "dense")
    monkeypatch.delattr(conic, "ConicProgram")
    random, size = np.random.default_rng(0), 1500
    risk, benchmark = factor_model(random, size), random.dirichlet(np.ones(size))
    sectors = bl.Group({n: n % 11 for n in range(size)}, min_weight=0, max_weight=0, relative=True)
    limits = bl.Constraints(groups=sectors, max_tracking_error=0.01)
    mean = 2.5 * (risk @ benchmark) + random.normal(0, 0.03, size)
    costs = Costs(np.full(size, 0.004), np.full(size, 0.1))
    problem = Problem(risk, np.arange(size), mean, 2.5, benchmark, benchmark, costs=costs)
    active = (
        Optimizer(limits, Objective(trading_costs=True), Assets(range(size))).solve(problem).weights
        - benchmark
    )
    assert risk.quadratic(active) ** 0.5 == pytest.approx(0.01, abs=1e-10)
    assert_allclose(np.bincount(np.arange(size) % 11, active), 0, atol=1e-10)


@pytest.mark.parametrize("seed", range(4))
def test_the_interior_point_method_takes_over_when_newtons_does_not_finish(seed, monkeypatch):
    monkeypatch.setattr(dual, "solve", lambda *_: None)
    case = random_case(seed, sizes=[8])
    limits = replace(case.constraints, max_tracking_error=None, max_volatility=None)
    objective, breach, _ = Case(case.problem, limits, Objective(trading_costs=True)).errors()
    assert objective < 1e-7 and breach < 1e-9


def test_impact_stops_a_trade_where_its_marginal_cost_meets_the_gain():
    nothing = dict.fromkeys(NAMES, 0.0)
    weights = bl.optimize(
        MEAN, COVARIANCE, 2, FREE, previous=nothing, impact=0.01, cost_bps=20, holding_years=0.5
    )
    marginal = 0.08 * weights + np.sign(weights) * (0.004 + 0.03 * np.sqrt(weights.abs()))
    assert_allclose(marginal, MEAN, atol=1e-14)


def test_a_borrow_fee_shrinks_only_the_shorts_and_financing_only_borrowing():
    assert_allclose(bl.optimize(MEAN, COVARIANCE, 2.5, FREE, borrow_bps=200), [1, 0.5, 0, -0.3], atol=1e-12)
    assert bl.optimize(MEAN, COVARIANCE, 2.5, FREE, borrow_bps=5000).min() == 0
    mean = pd.Series(0.05, NAMES)
    for spread, each in ((100, 0.4), (400, 0.25)):
        assert_allclose(bl.optimize(mean, COVARIANCE, 2.5, FREE, financing_bps=spread), each)
    assert_allclose(bl.optimize(mean / 5, COVARIANCE, 2.5, FREE, financing_bps=400), 0.1)


def test_an_exposure_holds_in_its_own_units_however_large():
    for unit in (1e-6, 1.0, 1e9):
        size = bl.Exposure({"A": 4 * unit, "B": 2 * unit, "C": unit, "D": 0, "Other": 1}, high=2 * unit)
        weights = bl.optimize(MEAN, COVARIANCE, constraints=bl.Constraints(exposures={"size": size}))
        assert (
            weights @ [4, 2, 1, 0] == pytest.approx(2, abs=1e-10)
            and "exposure size" in weights.attrs["binding"]
        )


def test_a_clash_names_the_exposure_and_how_far_it_can_go():
    limits = bl.Constraints(exposures={"duration": bl.Exposure({"A": 7, "B": 2}, low=9)})
    with pytest.raises(
        bl.InfeasibleError, match=r"exposure duration is at most 7, and it must be at least 9"
    ):
        bl.optimize(MEAN, COVARIANCE, constraints=limits)


def test_an_asset_far_past_its_bound_trades_back_to_it_and_the_rest_keep_their_limit():
    limits = bl.Constraints(max_weight=0.4, max_trade=0.1)
    solution = solve(limits, previous=[0.15, 0.15, 0.1, 0.6])
    assert_allclose(solution.weights, [0.25, 0.25, 0.1, 0.4], atol=1e-12)
    assert solution.exceeded == ["max_trade"] and solution.notes[0].kind == "trade_size_exceeded"


def test_trade_sizes_give_way_by_the_least_that_a_group_needs():
    held, group = np.array([0.1, 0.1, 0.4, 0.4]), bl.Group(["C", "D"], max_weight=0.6)
    trades = solve(bl.Constraints(groups=group, max_trade=0.05), previous=held).weights - held
    assert np.maximum(np.abs(trades) - 0.05, 0).sum() == pytest.approx(0.2, rel=2e-3)
    with pytest.raises(bl.InfeasibleError, match=r"max_trade=0.05.*beyond max_trade"):
        limits = bl.Constraints(groups=group, max_trade=0.05, fully_invested=False)
        bl.optimize(MEAN, COVARIANCE, constraints=limits, previous=dict(zip(NAMES, held, strict=True)))


def test_the_first_purchase_keeps_to_trade_sizes_if_it_can():
    def bought(max_trade):
        return solve(bl.Constraints(max_trade=max_trade), previous=[0] * 4, first_purchase=True).weights

    assert_allclose(bought(0.4), [0.4, 0.4, 0.2, 0], atol=1e-12)
    assert_allclose(bought(0.1), solve(bl.Constraints()).weights)
    barred = bought({"A": 0, "B": 0.1, "C": 0.1, "D": 0.1})
    assert_allclose(barred, solve(bl.Constraints(max_weight={"A": 0})).weights, atol=1e-12)


def test_a_company_without_a_cap_counts_as_the_smallest():
    weights = solve(bl.Constraints(max_ownership=0.02), caps=[np.nan, 10, 20, 50]).weights
    assert_allclose(weights, [0.2, 0.2, 0.4, 0.2])


@pytest.mark.parametrize("limits", [bl.Constraints(), bl.Constraints(max_leverage=3)])
def test_fixed_weights_hold_and_the_budget_follows_the_benchmark(limits):
    assert_allclose(
        solve(limits, fixed=[np.nan, np.nan, np.nan, 0.1], budget=0.9).weights, [0.65, 0.15, 0, 0.1]
    )
    capped = replace(limits, max_weight={"D": 0.05})
    assert solve(capped, fixed=[np.nan, np.nan, np.nan, 0.1]).weights[3] == 0.05
    assert_allclose(
        solve(replace(limits, max_weight=0.3), fixed=[0, 0, np.nan, np.nan]).weights, [0.3, 0.3, 0.3, 0.1]
    )


def test_against_cash_shorts_match_longs_and_a_long_only_book_may_spend_it():
    assert_allclose(solve(bl.Constraints(long_only=False), budget=0.0).weights, [0.75, 0.25, -0.25, -0.75])
    assert_allclose(solve(bl.Constraints(), budget=0.0, mean=MEAN.to_numpy() / 10).weights, [0.1, 0.05, 0, 0])


@pytest.mark.parametrize("seed", [1, 3, 4, 6, 9, 12])
def test_multipliers_are_the_slopes_of_the_optimum_in_each_limit(seed):
    case, step = random_case(seed, sizes=[25]), 1e-6
    names = ("max_tracking_error", "max_turnover", "max_weight", "max_leverage")
    sizes = {"max_tracking_error": 0.04, "max_turnover": 0.5, "max_weight": 0.09, "max_leverage": 1.05}
    case = Case(case.problem, bl.Constraints(long_only=False, **sizes), Objective(trading_costs=True))
    case.problem = case.problem._replace(mean=case.problem.mean + np.linspace(-0.1, 0.1, 25))
    found = case.optimizer().sensitivity(case.problem)
    assert sum(found.multipliers.get(name, 0) > 1e-4 for name in names) >= 2
    for name in names:
        wider = replace(case, constraints=replace(case.constraints, **{name: sizes[name] + step}))
        after, before = (
            cp.Constant(each) for each in (wider.optimizer().solve(case.problem).weights, found.weights)
        )
        slope = (case.goal(after).value - case.goal(before).value) / step
        assert found.multipliers.get(name, 0.0) == pytest.approx(slope, rel=2e-3, abs=1e-6)


def test_a_relaxed_limit_is_as_if_it_was_never_stated():
    case = random_case(2, sizes=[30])
    groups = bl.Group(
        {name: int(name[1:]) % 3 for name in case.names}, min_weight=0, max_weight=0, relative=True
    )
    problem = case.problem._replace(costs=Costs(np.full(30, 0.001), np.full(30, 0.02)))
    optimizer = Optimizer(bl.Constraints(groups=groups, max_weight=0.1), Objective(), Assets(case.names))
    assert "max_weight" in optimizer.solve(problem).binding
    assert_allclose(
        optimizer.solve(problem._replace(relaxed="max_weight")).weights,
        Optimizer(bl.Constraints(groups=groups), Objective(), Assets(case.names)).solve(problem).weights,
        atol=1e-11,
    )


def scenarios_of(size, count=300):
    random = np.random.default_rng(size)
    common = random.standard_t(4, (count, 1)) * random.uniform(-0.005, 0.02, size)
    return pd.DataFrame(common + random.normal(0.002, 0.03, (count, size)))


def test_the_least_cvar_is_skfolios():
    from skfolio import RiskMeasure
    from skfolio.optimization import MeanRisk

    returns = scenarios_of(8)
    weights = bl.optimize(
        None, 12 * returns.cov(), objective="min_cvar", scenarios=returns[returns.columns[::-1]]
    )
    assert_allclose(
        weights, MeanRisk(risk_measure=RiskMeasure.CVAR).fit(returns.to_numpy()).weights_, atol=1e-5
    )


@pytest.mark.parametrize("kind", ["min_cvar", "utility"])
def test_leaving_out_assets_and_scenarios_that_did_not_matter_last_time_changes_no_answer(kind):
    returns, everything = scenarios_of(70, 360).to_numpy(), np.arange(70)
    limits = bl.Constraints(max_cvar=0.012 if kind == "utility" else None)
    walking = Optimizer(limits, Objective(kind), Assets(everything))
    for start in (0, 30, 280):
        window = returns[start : start + 80] + 0.01 * np.sin(everything + start)
        risk = DenseCovariance(np.diag(12 * window.var(axis=0)))
        problem = Problem(
            risk,
            everything,
            12 * window.mean(axis=0),
            scenarios=bl.allocation.Scenarios.equally_likely(window),
        )
        fresh = Optimizer(limits, Objective(kind), Assets(everything)).solve(problem).weights
        assert_allclose(walking.solve(problem).weights, fresh, atol=1e-6)
        assert fresh[fresh > 0].min() > 1e-7


def test_a_doubled_probability_is_a_repeated_scenario():
    returns, limits = scenarios_of(5, 100), bl.Constraints(max_cvar=0.035, cvar_level=0.9)
    mean, covariance = pd.Series(np.linspace(0, 0.2, 5)), 12 * returns.cov()
    chances = pd.Series(np.where(returns.index < 40, 2, 1) / 140)[::-1]
    weighted = bl.optimize(mean, covariance, None, limits, scenarios=returns, probabilities=chances)
    repeated = bl.optimize(mean, covariance, None, limits, scenarios=pd.concat([returns, returns[:40]]))
    assert_allclose(weighted, repeated, atol=1e-7)
    assert np.sort(pd.concat([returns, returns[:40]]) @ weighted)[:14].mean() == pytest.approx(
        -0.035, abs=1e-9
    )


def test_the_highest_sharpe_ratio_under_a_cvar_limit():
    returns = scenarios_of(5, 100)
    mean, covariance = pd.Series(np.linspace(0, 0.2, 5)), 12 * returns.cov()
    weights = bl.optimize(
        mean, covariance, None, bl.Constraints(max_cvar=0.026), objective="max_sharpe", scenarios=returns
    )
    scaled = cp.Variable(5, nonneg=True)
    limits = [
        cp.sum_largest(-returns.to_numpy() @ scaled, 5) / 5 <= 0.026 * cp.sum(scaled),
        cp.quad_form(scaled, covariance.to_numpy()) <= 1,
    ]
    best = cp.Problem(cp.Maximize(mean.to_numpy() @ scaled), limits).solve(cp.CLARABEL)
    assert weights @ mean / np.sqrt(weights @ covariance @ weights) == pytest.approx(best, abs=1e-6)
    assert "max_cvar" in weights.attrs["binding"]


def test_the_cvar_that_a_clash_offers_is_the_least():
    returns = scenarios_of(5, 100)
    least = bl.optimize(None, 12 * returns.cov(), objective="min_cvar", scenarios=returns)
    message = f"max_cvar=0.001. The lowest CVaR within reach is {-np.sort(returns @ least)[:5].mean():.2%}"
    with pytest.raises(bl.InfeasibleError, match=message):
        bl.optimize(
            returns.mean(), 12 * returns.cov(), None, bl.Constraints(max_cvar=0.001), scenarios=returns
        )


def under(**settings):
    return bl.optimize(MEAN, COVARIANCE, constraints=bl.Constraints(**settings))


BARS = scenarios_of(4, 40).set_axis(NAMES, axis=1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bl.Exposure("beta"), "give low, high or both"),
        (lambda: bl.Exposure("beta", low=1, high=0), "above high"),
        (lambda: bl.Exposure({"A": np.nan}, low=0), "no number for 'A'"),
        (lambda: bl.Group(pd.Series({"A": 1.0, "B": -1.0}), max_weight=0.1), "-1, which is not the name"),
        (lambda: bl.Constraints(max_participation=10), "For 10%, write 0.1"),
        (lambda: bl.Constraints(max_ownership=2), "For 2%, write 0.02"),
        (lambda: bl.Constraints(max_cvar=6), "For 6%, write 0.06"),
        (lambda: bl.Constraints(max_cvar=0.06, cvar_level=0.05), "write 0.95"),
        (lambda: bl.Constraints(max_trade={"A": -0.1}), "Make it positive"),
        (lambda: bl.Constraints(max_weight="5%"), "max_weight should be a valid number"),
        (lambda: under(exposures=bl.Exposure("Beta", high=1)), "Did you mean 'beta'"),
        (lambda: under(exposures={"x": bl.Exposure({"Q": 1}, high=1)}), "Unknown assets.*'Q'"),
        (lambda: under(max_ownership=0.02), "capital="),
        (lambda: under(cvar_level=0.9), "only with max_cvar"),
        (lambda: under(max_cvar=0.05), "scenarios is required"),
        (lambda: under(max_volatility=0.1, calibrate=True), "only in a study"),
        (lambda: bl.optimize(MEAN, COVARIANCE, borrow_bps=50), "long_only=False"),
        (lambda: bl.optimize(MEAN, COVARIANCE, previous=MEAN, impact=0.1), "holding_years"),
        (lambda: bl.optimize(None, COVARIANCE, objective="min_cvar", scenarios=100 * BARS), "percent"),
        (
            lambda: bl.optimize(None, COVARIANCE, objective="min_cvar", scenarios=BARS.shift()),
            "no return for",
        ),
        (
            lambda: bl.optimize(None, COVARIANCE, objective="min_cvar", scenarios=BARS, probabilities=[1]),
            "one probability",
        ),
        (
            lambda: bl.optimize(None, COVARIANCE, None, FREE, objective="min_cvar", scenarios=BARS + 0.2),
            "no minimum",
        ),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(bl.Error, match=message):
        make()


@pytest.mark.parametrize(("most", "clashes"), [(0.5 - 1e-6, True), (0.5, False)])
def test_newtons_method_gives_up_soon_on_limits_that_clash_and_on_no_others(most, clashes, monkeypatch):
    steps, newton_step = [], dual._Dual.newton_step
    monkeypatch.setattr(dual._Dual, "newton_step", lambda *given: steps.append(1) or newton_step(*given))
    # The last two assets can hold half of the budget, so the first two must hold the other half.
    rows = np.array([[1.0, 1, 1, 1], [1, 1, 0, 0]])
    region = FeasibleSet(
        np.zeros(4), np.array([1, 1, 0.25, 0.25]), rows, np.array([1.0, 0]), np.array([1, most])
    )
    point = dual.solve(
        np.full((4, 1), 0.1), np.full(4, 0.04), MEAN.to_numpy(), region, 1.0, Iterate(np.zeros(4))
    )
    if clashes:
        assert point is None and len(steps) < 20
    else:
        assert_allclose(point.weights, [0.5, 0, 0.25, 0.25], atol=1e-12)

"""Mandates through time: drift, listings, halts and costs."""

import numpy as np
import pandas as pd
import pytest
from allocation.problems import loadings_of
from markets import industries, market_of, random_prices, run_one, with_holes
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.allocation import Costs, Objective, Optimizer, Problem
from blresearch.core.assets import Assets
from blresearch.risk.covariance import DenseCovariance

PRICES = random_prices(3, 8, 100)
MARKET = market_of(PRICES)
_ROOT = loadings_of(np.random.default_rng(0), 5)
COVARIANCE, MEAN = _ROOT.T @ _ROOT, np.array([0.2, 0.1, 0.05, 0.0, -0.1])


def solve(constraints, previous, assets=range(5), frozen=None, costs=None):
    assets = np.array(assets)
    optimizer = Optimizer(
        constraints, Objective(trading_costs=costs is not None), Assets("ABCDE"), attribution=True
    )
    risk = DenseCovariance(COVARIANCE[np.ix_(assets, assets)])
    return optimizer.solve(
        Problem(risk, assets, MEAN[assets], 2.5, None, np.array(previous, float), frozen, costs=Costs(costs))
    )


def test_the_first_purchase_is_not_limited():
    assert_allclose(solve(bl.Constraints(max_turnover=0.1), [0] * 5)[0], solve(bl.Constraints(), [0] * 5)[0])


def test_forced_sales_count_as_turnover():
    weights, binding, *_ = solve(bl.Constraints(max_turnover=0.5), [0.2] * 5, range(4))
    assert 0.2 + np.abs(weights - 0.2).sum() == pytest.approx(0.5) and binding.endswith("max_turnover")


@pytest.mark.parametrize(
    ("limits", "previous", "assets", "expected"),
    [
        ({}, [0.2] * 5, range(4), [0.4, 0.2, 0.2, 0.2]),
        ({"max_weight": 0.3}, [0.1, 0.1, 0.1, 0.2, 0.5], range(5), [0.3, 0.1, 0.1, 0.2, 0.3]),
    ],
)
def test_other_limits_come_before_turnover_and_get_no_more_than_they_need(limits, previous, assets, expected):
    weights, binding, *_ = solve(bl.Constraints(max_turnover=0.05, **limits), previous, assets)
    assert_allclose(weights, expected, atol=2e-7)
    assert binding.endswith("max_turnover exceeded")


def test_a_clash_that_no_trading_cures_does_not_blame_turnover():
    with pytest.raises(bl.InfeasibleError, match=r"together: max_weight=0.22, fully_invested\."):
        solve(bl.Constraints(max_turnover=0.05, max_weight=0.22), [0.2] * 5, range(4))


def test_a_halted_asset_keeps_its_weight_past_its_bound_and_counts_in_its_group():
    previous, frozen = [0.1, 0.1, 0.1, 0.2, 0.5], np.arange(5) == 4
    group = bl.Group(["A", "E"], max_weight=0.55)
    weights = solve(bl.Constraints(max_weight=0.3, groups=group), previous, frozen=frozen).weights
    assert weights[4] == 0.5 and weights[0] == pytest.approx(0.05) and weights.sum() == pytest.approx(1)
    with pytest.raises(bl.InfeasibleError, match=r"A halt fixes 50\.00% of wealth in 'E'"):
        solve(bl.Constraints(groups=bl.Group(["A", "E"], max_weight=0.4)), previous, frozen=frozen)


def test_the_frictionless_portfolio_ignores_only_the_costs():
    limits = bl.Constraints(max_weight=0.5, max_turnover=0.9)
    solution = solve(limits, [0.2] * 5, costs=np.full(5, 0.1))
    assert_allclose(solution.frictionless.get(), solve(limits, [0.2] * 5).weights)
    assert np.abs(solution.weights - solution.frictionless.get()).max() > 0.01


def test_holdings_a_rounding_error_from_a_bound_still_trade():
    previous = [0.3 - 5e-17, 1e-17, 0.1, 0.3 + 5e-17, 0.3]
    limits = bl.Constraints(max_weight=0.3, max_turnover=1.5)
    assert_allclose(solve(limits, previous).weights, solve(bl.Constraints(max_weight=0.3), previous).weights)


def test_exceeding_turnover_is_an_event():
    limits = bl.Constraints(max_weight=0.15, max_turnover=0.005)
    result = run_one(bl.MeanVariance(constraints=limits), MARKET)
    exceeded = result.diagnostics.binding.str.endswith("exceeded").to_numpy()
    assert (
        result.events.query("kind == 'turnover_exceeded'").date.tolist()
        == result.diagnostics.date[exceeded].tolist()
    )
    assert ((result.wide("turnover").s > 0.00501).to_numpy()[1:] == exceeded[1:]).all() and exceeded.any()
    assert result.weights["s"].max().max() == 0.15


def test_costs_in_the_objective_are_the_studys_over_the_holding_period():
    result = run_one(bl.MeanVariance(bl.Sample(60), trading_costs=True), MARKET, cost_bps=20)
    weights, returns = result.weights["s"], PRICES.pct_change()
    for before, date in zip(weights.index[:8], weights.index[1:9], strict=True):
        window, grown = (
            (returns - 0.02 / 12).loc[:date].iloc[-60:],
            weights.loc[before] * (1 + returns.loc[date]),
        )
        expected = bl.optimize(
            12 * window.mean(),
            12 * window.cov(),
            previous=grown / grown.sum(),
            cost_bps=20,
            holding_years=1 / 12,
        )
        assert_allclose(weights.loc[date], expected, atol=1e-9)


def test_a_full_mandate_runs_through_listings_and_halts():
    prices = with_holes(random_prices(0, 9, 330, "B"))
    groups = {
        "Late": bl.Group(["A0"], min_weight=0.05),
        "Pair": bl.Group(["A5", "A6"], max_weight=0.02, relative=True),
    }
    limits = bl.Constraints(max_weight=0.4, groups=groups, max_turnover=0.3, max_tracking_error=0.04)
    strategy = bl.BlackLitterman(
        bl.LedoitWolf(40),
        views=[bl.Momentum(30, 2)],
        confidence=bl.HeLitterman(),
        constraints=limits,
        trading_costs=True,
    )
    result = run_one(strategy, market_of(prices), rebalance="1w")
    late = result.weights["s"].A0.fillna(0)
    assert (late[: prices.index[69]] == 0).all() and (late[prices.index[112] :] >= 0.05 - 1e-10).all()
    assert "frozen" in set(result.events.kind)


def test_a_study_file_takes_every_form_of_group(tmp_path):
    (tmp_path / "study.toml").write_text(
        """
        market = { kind = "Simulated", assets = 4, years = 6, frequency = "monthly" }
        [strategies.s]
        kind = "MeanVariance"
        constraints.max_weight = { A = 0.5 }
        constraints.groups.Pair = { assets = ["A", "B"], max_weight = 0.6 }
        constraints.groups.Sector = { assets = { A = "x", B = "y" }, min_weight = { y = 0.1 } }
        """.replace("        ", "")
    )
    expected = bl.Constraints(
        max_weight=pd.Series({"A": 0.5}),
        groups=[
            bl.Group(["A", "B"], max_weight=0.6, name="Pair"),
            bl.Group({"A": "x", "B": "y"}, min_weight={"y": 0.1}, name="Sector"),
        ],
    )
    assert bl.load_study(tmp_path / "study.toml")[0].strategies["s"].constraints == expected


def test_risk_limits_hold_on_the_industries(shared):
    base = {"views": [bl.Momentum()], "confidence": bl.HeLitterman()}
    strategies = {
        "target": bl.BlackLitterman(**base, target_volatility=0.1, constraints=bl.Constraints(min_cash=0)),
        "short": bl.MeanVariance(
            bl.Sample(36), constraints=bl.Constraints(long_only=False, max_leverage=1.6)
        ),
    }
    result = bl.Study(strategies, start="2015").run(industries(shared))
    claimed = result.diagnostics.query("strategy == 'target'").set_index("date").claimed_volatility
    hopeful = result.expected_returns.query("strategy == 'target'").groupby("date").posterior.max() > 0
    assert_allclose(claimed, 0.1 * hopeful, atol=1e-10)
    assert_allclose(result.weights["short"].abs().sum(axis=1), 1.6, atol=1e-9)

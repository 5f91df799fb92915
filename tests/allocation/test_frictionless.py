"""The second solve of each date, without costs, waits until attribution is read."""

import pickle

import numpy as np
import pandas as pd
import pytest
from markets import random_prices, with_holes

import blresearch as bl
from blresearch.allocation import Costs, Objective, Optimizer, Problem
from blresearch.allocation.objectives import Frictionless
from blresearch.backtest import execute
from blresearch.core.assets import Assets
from blresearch.risk.covariance import DenseCovariance

TRACKING = bl.Constraints(max_tracking_error=0.03)


def study(**settings):
    strategy = bl.BlackLitterman(
        prior=bl.EqualWeight(),
        views=[bl.Momentum()],
        confidence=bl.Idzorek(0.3),
        trading_costs=True,
        **settings,
    )
    return bl.Study({"bl": strategy}, cost_bps=20)


@pytest.fixture(scope="module")
def market():
    return bl.Simulated(assets=12, years=5).load()


@pytest.fixture
def solves(monkeypatch):
    calls, solve = [], Frictionless._solve
    monkeypatch.setattr(Frictionless, "_solve", lambda *given: calls.append(1) or solve(*given))
    return calls


@pytest.mark.parametrize("constraints", [bl.Constraints(), TRACKING])
def test_only_reading_attribution_solves_without_costs(constraints, market, solves):
    result = study(constraints=constraints).run(market)
    result.summary()
    assert not solves
    assert result.attribution.query("source == 'costs'").gross_weight.max() > 0.01
    assert len(result.attribution_weights) and len(solves) == len(result.weights["bl"])


def test_a_covariance_that_strategies_share_counts_once_against_the_memory(monkeypatch, solves):
    market = bl.Simulated(assets=60, years=2, signals=False).load()
    strategy = bl.MeanVariance(bl.LedoitWolf("1y"), trading_costs=True)
    grid = bl.Study(bl.grid("plug-in", strategy, {"risk_aversion": [2, 3, 4, 5]}), cost_bps=10)
    # Twelve dates of two covariances with their factorisations, where four would not fit.
    monkeypatch.setattr(execute, "WAITING_BYTES", 12 * 2 * 2 * 60**2 * 8)
    result = grid.run(market)
    assert not solves and len(result.weights[result.strategies[0]]) > 8


def test_problems_that_would_take_too_much_memory_do_not_wait(market, solves, monkeypatch):
    expected = study().run(market).attribution_weights
    dates = len(solves)
    monkeypatch.setattr(execute, "WAITING_BYTES", 20_000)
    result = study().run(market)
    assert len(solves) == 2 * dates
    pd.testing.assert_frame_equal(result.attribution_weights, expected, check_exact=True)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"constraints": TRACKING, "band": 0.02},
        {"constraints": bl.Constraints(min_cash=0, max_turnover=0.2)},
        {"constraints": TRACKING, "covariance": bl.FactorRisk()},
        {"constraints": bl.Constraints(max_cvar=0.2)},
    ],
    ids=["plain", "band", "cash", "factors", "cvar"],
)
def test_waiting_changes_no_digit_on_an_awkward_market(settings, monkeypatch):
    market = bl.Market(prices=with_holes(random_prices(assets=8, bars=1300, freq="B")))
    waited = study(on_failure="hold", **settings).run(market).attribution_weights
    monkeypatch.setattr(execute, "WAITING_BYTES", 0)
    at_once = study(on_failure="hold", **settings).run(market).attribution_weights
    assert (at_once.source == "costs").any()
    pd.testing.assert_frame_equal(waited, at_once, check_exact=True)


def test_a_saved_or_pickled_result_has_the_same_attribution(market, tmp_path):
    result = study(constraints=TRACKING).run(market)
    for other in (
        pickle.loads(pickle.dumps(result)),
        study(constraints=TRACKING).run(market, out=tmp_path / "run"),
    ):
        np.testing.assert_array_equal(other.attribution_weights.weight, result.attribution_weights.weight)


def test_where_only_costs_bound_the_weights_those_are_kept():
    limits = bl.Constraints(long_only=False)
    optimizer = Optimizer(limits, Objective(trading_costs=True), Assets("AB"), attribution=True)
    twins, held = DenseCovariance(np.full((2, 2), 0.04)), np.full(2, 0.5)
    problem = Problem(
        twins, np.arange(2), np.array([0.05, 0.06]), previous=held, costs=Costs(np.full(2, 0.1))
    )
    with pytest.raises(bl.EstimationError, match="singular"):
        optimizer.solve(problem._replace(costs=None))
    np.testing.assert_allclose(optimizer.solve(problem).frictionless.get(), held)

"""Properties that hold for any study."""

import gc

import cvxpy as cp
import numpy as np
import pandas as pd
import plain
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markets import FREE, market_of, random_prices, run_one, with_holes
from numpy.testing import assert_allclose

import blresearch as bl

seeds = st.integers(0, 10_000)
covariances = st.sampled_from(
    [bl.Sample(40), bl.LedoitWolf(40), bl.ConstantCorrelation(40), bl.Exponential(40)]
)
priors = st.sampled_from([bl.MarketCap(), bl.RiskParity(), bl.EqualWeight(), bl.InverseVolatility()])
rules = st.sampled_from([bl.HeLitterman(), bl.Idzorek(0.05), bl.Haesen(0.1), bl.ForecastError(3), None])
limits = st.sampled_from([bl.Constraints(), bl.Constraints(max_weight=0.4), bl.Constraints(max_turnover=0.6)])
MODELS = [bl.Momentum(30, 2), bl.Reversal(10), bl.HistoricalMean(50)]


@given(seeds, covariances, priors, st.sampled_from([bl.Constraints(), FREE]))
def test_no_views_gives_the_benchmark(seed, covariance, prior, constraints):
    prices = random_prices(seed)
    prices.iloc[:30, 0] = prices.iloc[70:, 1] = np.nan
    strategies = {
        "bl": bl.BlackLitterman(covariance, prior, constraints=constraints),
        "held": bl.Hold(prior, covariance),
    }
    result = bl.Study(strategies).run(market_of(prices))
    assert_allclose(result.weights["bl"], result.weights["held"], rtol=0, atol=1e-15)
    assert result.summary().tracking_error["bl"] < 1e-12


@given(seeds, covariances, priors, st.floats(1, 8))
def test_the_prior_makes_the_benchmark_optimal(seed, covariance, prior, risk_aversion):
    """With no views the strategy returns its benchmark without solving, so here Π is solved for by hand."""
    market = market_of(random_prices(seed))
    result = run_one(bl.BlackLitterman(covariance, prior, risk_aversion=risk_aversion), market)
    date = result.weights["s"].index[-1]
    sigma = bl.estimate_covariance(market.returns.sub(market.cash_returns, axis=0)[:date], covariance)
    mean = result.expected_returns.query("date == @date").prior
    assert_allclose(np.linalg.solve(risk_aversion * sigma, mean), result.weights["s"].loc[date], atol=1e-9)


@given(seeds, covariances, priors, rules, limits, st.permutations(range(7)))
def test_column_order_never_matters(seed, covariance, prior, rule, constraints, order):
    prices = with_holes(random_prices(seed, 7, 330, "B"))
    strategy = bl.BlackLitterman(
        covariance,
        prior,
        [*MODELS, bl.View({"A5": 1, "A0": -1}, 0.05)],
        rule,
        constraints=constraints,
        on_failure="hold",
    )
    straight, shuffled = (run_one(strategy, market_of(frame)) for frame in (prices, prices.iloc[:, order]))
    assert_allclose(shuffled.weights["s"][prices.columns], straight.weights["s"], atol=1e-8)
    assert_allclose(shuffled.returns, straight.returns, atol=1e-10)


@given(seeds, covariances, priors, rules, limits, st.integers(130, 320), st.booleans())
def test_later_data_changes_no_earlier_decision(seed, covariance, prior, rule, constraints, row, cut):
    prices = with_holes(random_prices(seed, 7, 330, "B"))
    other = (
        with_holes(random_prices(seed + 1, 7, 330, "B"))
        .iloc[row + 1 :, ::-1]
        .set_axis(prices.columns, axis=1)
    )
    changed = pd.concat([prices.iloc[: row + 1], other.iloc[:1] if cut else other])
    strategy = bl.BlackLitterman(
        covariance, prior, MODELS, rule, constraints=constraints, risk="predictive", on_failure="hold"
    )
    study = bl.Study(
        {"bl": strategy, "mv": bl.MeanVariance(covariance), "best": bl.BestOf(["bl", "mv"], 20)}, "1w"
    )
    # With 26 bars to a year, the default rule's three years pass early enough to matter.
    first, second = (
        study.run(market_of(frame, periods_per_year=26, max_gap=5)) for frame in (prices, changed)
    )
    for name in study.strategies:
        pd.testing.assert_frame_equal(
            *(each.weights[name].loc[: prices.index[row]] for each in (first, second)), check_exact=True
        )


@given(seeds, st.floats(0.2, 1), st.floats(0.02, 0.9))
def test_a_whole_decision_matches_the_textbook_and_cvxpy(seed, cap, confidence):
    prices = random_prices(seed, 6, 44)
    models = [bl.Momentum(12, 1), bl.Reversal(3)]
    strategy = bl.BlackLitterman(
        bl.ConstantCorrelation(36),
        views=models,
        confidence=bl.Idzorek(confidence),
        constraints=bl.Constraints(max_weight=cap),
    )
    market = market_of(prices)
    result = run_one(strategy, market)
    for date in result.weights["s"].index[::4]:
        excess = (prices.pct_change() - 0.02 / 12).loc[:date].to_numpy()
        covariance, caps = 12 * plain.constant_correlation(excess[-36:]), market.history(date).caps.iloc[-1]
        values = 12 * np.concatenate([excess[-12:-1].mean(axis=0), -excess[-3:].mean(axis=0)])
        omega = np.diag(np.tile(np.diag(covariance), 2)) * 0.05 * (1 - confidence) / confidence
        prior = 2.5 * covariance @ caps / caps.sum()
        mean, _ = plain.posterior(covariance, prior, np.vstack([np.eye(6)] * 2), values, omega, 0.05)
        assert_allclose(result.expected_returns.query("date == @date").posterior, mean, atol=1e-11)
        w = cp.Variable(6)
        problem = cp.Problem(
            cp.Maximize(mean @ w - 1.25 * cp.quad_form(w, cp.psd_wrap(covariance))),
            [w >= 0, w <= cap, cp.sum(w) == 1],
        )
        problem.solve(cp.CLARABEL, tol_gap_abs=1e-13, tol_gap_rel=1e-13, tol_feas=1e-12)
        assert_allclose(result.weights["s"].loc[date], w.value, atol=1e-6)


def test_a_strategy_does_not_depend_on_its_company():
    market = bl.Simulated(assets=8, years=15, frequency="monthly", alpha=0.15, listings=0.3).load()
    base = bl.BlackLitterman(views=[bl.Momentum(), bl.HistoricalMean()])
    axes = {
        "prior": [bl.MarketCap(), bl.RiskParity()],
        "confidence": [None, bl.HeLitterman(), bl.Haesen(0.2)],
        "constraints.max_weight": [0.5, 1.0],
    }
    strategies = bl.grid("bl", base, axes)
    together = bl.Study(strategies, start="2008").run(market)
    for name, strategy in strategies.items():
        assert_allclose(
            run_one(strategy, market, start="2008").returns["s"], together.returns[name], atol=1e-12
        )


def test_track_records_use_the_history_before_start():
    market = bl.Simulated(assets=15, years=25, frequency="monthly", alpha=0.2).load()
    strategy = bl.BlackLitterman(views=[bl.Momentum()], trading_costs=False)  # Costs bring in the holdings.
    whole, late = run_one(strategy, market), run_one(strategy, market, start="2018")
    assert late.confidence.confidence.iloc[0] > 0
    assert_allclose(late.weights["s"], whole.weights["s"].loc["2018":], atol=1e-10)


def test_a_sealed_history_has_read_only_arrays_that_end_today_and_outlive_the_market():
    market = bl.Simulated(assets=4, years=2, sectors=2, styles=1).load()
    history = market.history(market.dates[100])
    expected = {name: values.copy() for name, values in history.past.arrays().items()}
    arrays = history.sealed("owner").market.arrays()
    del market, history
    gc.collect()
    for name, values in arrays.items():
        np.testing.assert_array_equal(values, expected[name])
        root = values
        while isinstance(root.base, np.ndarray):
            root = root.base
        assert root.size == values.size
        with pytest.raises(ValueError, match="WRITEABLE"):
            values.flags.writeable = True


@pytest.mark.parametrize("name", ["returns", "excess_returns", "caps", "prices", "cash_returns"])
def test_users_code_cannot_reach_or_spoil_the_data(name):
    market, seen = market_of(random_prices()), []

    class Snoop:
        def forecast(self, history):
            frame = getattr(history, name)
            root = frame.to_numpy()
            while root.base is not None:
                root = root.base
            seen.append((frame.index[-1] == history.date, np.isin(root, future).any(), frame.iloc[-3].copy()))
            frame.iloc[-2] = 0.0

    truth = getattr(market.history(), name)
    future = truth.iloc[-1] if name != "cash_returns" else np.nan
    dates = run_one(bl.BlackLitterman(views=[Snoop()]), market).weights["s"].index
    assert [entry[:2] for entry in seen] == [(True, False)] * len(dates)
    assert_allclose([entry[2] for entry in seen], truth.shift(2).loc[dates])

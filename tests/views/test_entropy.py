"""Entropy pooling against its primal in cvxpy, skfolio, and Black-Litterman."""

from dataclasses import replace

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markets import FREE, market_of, random_prices, run_one
from numpy.testing import assert_allclose
from scipy.stats import norm, qmc

import blresearch as bl

NAMES = list("ABCD")
WEIGHTS = pd.Series([0.4, 0.3, 0.2, 0.1], NAMES)
PRICES = random_prices(1, 5, 620, "B")
MARKET = market_of(PRICES)


def scenarios(seed=0, count=400):
    """Monthly, with fat tails, a hedge and unequal volatilities."""
    random = np.random.default_rng(seed)
    values = np.outer(random.standard_t(5, count), [0.03, 0.035, -0.004, 0.01])
    values += random.standard_t(5, (count, 4)) * [0.015, 0.03, 0.01, 0.04] + 0.004
    return pd.DataFrame(values, columns=NAMES)


RETURNS = scenarios()


def pooled(views, returns=RETURNS, **options):
    return bl.entropy_pooling(returns, views, periods_per_year=12, **options)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 999),
    st.floats(-0.1, 0.2),
    st.floats(0.1, 0.25),
    st.floats(-0.5, 0.5),
    st.permutations(NAMES),
)
def test_the_probabilities_meet_every_view(seed, mean, volatility, correlation, order):
    returns = scenarios(seed)
    views = [
        bl.View({"A": 1, "C": -1}, mean),
        bl.Ranking([name for name in order if name != "C"]),
        bl.VolatilityView("A", volatility),
        bl.CorrelationView("A", "C", correlation),
    ]
    result = pooled(views, returns)
    means = 12 * result.probabilities @ returns
    covariance = 12 * np.cov(returns.T, aweights=result.probabilities, ddof=0)
    assert pytest.approx(mean, abs=1e-9) == means.A - means.C
    assert np.diff(means.drop("C")[[name for name in order if name != "C"]]).max() < 1e-9
    assert covariance[0, 0] ** 0.5 == pytest.approx(volatility, abs=1e-9)
    assert covariance[0, 2] / (covariance[0, 0] * covariance[2, 2]) ** 0.5 == pytest.approx(
        correlation, abs=1e-9
    )
    assert_allclose(result.covariance, covariance, atol=1e-12)
    assert_allclose(12 * result.probabilities @ result.scenarios, result.mean, atol=1e-12)
    assert_allclose(result.views.posterior.iloc[[0, 2, 3]], [mean, volatility, correlation], atol=1e-9)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_they_are_the_nearest_to_the_prior():
    before = pd.Series(0.995 ** np.arange(400))
    before /= before.sum()
    result = pooled([bl.View("A", 0.15), bl.Ranking(["C", "D", "B"])], probabilities=before[::-1])
    after = cp.Variable(400)
    means = 12 * RETURNS.to_numpy().T @ after
    limits = [cp.sum(after) == 1, means[0] == 0.15, means[2] >= means[3], means[3] >= means[1]]
    least = cp.Problem(cp.Minimize(cp.sum(cp.rel_entr(after, before.to_numpy()))), limits).solve(
        cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12
    )
    assert_allclose(result.probabilities, after.value, atol=1e-6)
    assert result.relative_entropy == pytest.approx(least, abs=1e-6)


def test_it_agrees_with_skfolio():
    peer = pytest.importorskip("skfolio.prior").EntropyPooling(
        mean_views=[f"A - C == {0.06 / 12}", "D >= B"],
        variance_views=[f"B == {0.25**2 / 12}"],
        correlation_views=["(A, C) == 0.2"],
    )
    views = [bl.View({"A": 1, "C": -1}, 0.06), bl.Ranking(["D", "B"]), bl.VolatilityView("B", 0.25)]
    result = pooled([*views, bl.CorrelationView("A", "C", 0.2)])
    assert_allclose(result.probabilities, peer.fit(RETURNS).return_distribution_.sample_weight, rtol=2e-3)
    assert result.effective_scenarios == pytest.approx(peer.effective_number_of_scenarios_, rel=1e-4)


def test_on_normal_scenarios_it_gives_black_littermans_mean():
    draws = norm.ppf(qmc.Sobol(4, seed=0).random(2**15)) @ np.linalg.cholesky(RETURNS.cov()).T
    returns = pd.DataFrame(np.vstack([draws, -draws]), columns=NAMES)
    views = [
        bl.View("D", 0.06, confidence=1),
        bl.View({"A": 1, "B": -1}, low=0.01, high=0.05),
        bl.View({"A": 1, "B": -1}, -0.02, confidence=0.3),
        bl.Ranking(["C", "A"], 0.6),
    ]
    result = pooled(views, returns, market_weights=WEIGHTS)
    wanted = bl.black_litterman(12 * returns.cov(ddof=0), WEIGHTS, views)
    assert (wanted.mean - wanted.prior).abs().min() > 1e-3
    assert_allclose(result.mean, wanted.mean, atol=1e-6)


def test_a_confidence_moves_risk_its_share_of_the_way_and_leaves_the_means():
    result = pooled(bl.VolatilityView("A", 0.22, confidence=0.25))
    prior, stated, posterior, _ = result.views.iloc[0]
    assert posterior == pytest.approx(prior + 0.25 * (stated - prior), abs=1e-9)
    assert_allclose(result.mean, 12 * RETURNS.mean())
    two = pooled(
        [bl.VolatilityView("A", 0.22, author="a"), bl.VolatilityView("A", 0.1, author="b")], confidence=0.5
    )
    assert_allclose(two.views.posterior, (prior + 0.22 + 0.1) / 3)
    assert pooled([]).effective_scenarios == pytest.approx(400)


@pytest.mark.parametrize(
    ("views", "message"),
    [
        ([bl.View("A", 0.05), bl.VolatilityView("C", 0.9)], "400 scenarios meets the view 'volatility of C'"),
        ([bl.View("C", 0.9)], "meets the view 'C'"),
        (
            [bl.VolatilityView("A", 0.1, name="calm"), bl.VolatilityView("A", 0.2, name="wild")],
            "'calm', 'wild'",
        ),
        ([bl.VolatilityView("A", 25)], "write 0.25"),
    ],
)
def test_a_view_out_of_reach_is_named(views, message):
    with pytest.raises(bl.Error, match=message):
        pooled(views)


def test_scenarios_with_gaps_or_in_percent_are_refused():
    for returns, message in (
        (RETURNS.assign(B=RETURNS.B.shift()), "'B' have gaps"),
        (100 * RETURNS, "percent"),
    ):
        with pytest.raises(bl.Error, match=message):
            pooled([], returns)


VIEWS = [
    bl.View({"A1": 1, "A2": -1}, 0.04),
    bl.VolatilityView("A1", 0.25),
    bl.CorrelationView("A1", "A3", 0.0),
]


@pytest.mark.parametrize("covariance", [bl.Sample("1y"), bl.LedoitWolf("1y")])
def test_a_study_holds_its_benchmark_until_views_tilt_it(covariance):
    young = market_of(PRICES.assign(A4=PRICES.A4[400:]))
    strategies = {
        "none": bl.EntropyPooling(covariance),
        "index": bl.Hold(bl.MarketCap()),
        "views": bl.EntropyPooling(covariance, views=VIEWS, constraints=FREE),
    }
    result = bl.Study(strategies).run(young)
    assert_allclose(result.weights["none"], result.weights["index"], atol=1e-10)
    views = result.table("views")
    assert_allclose(views.posterior, views.stated, atol=1e-9)
    card = result.table("view_scorecard").set_index("kind")
    after = young.returns[result.returns.index[0] :]
    assert card.realised["volatility"] == pytest.approx(after.A1.std() * 252**0.5, rel=0.03)
    assert card.realised["correlation"] == pytest.approx(after.A1.corr(after.A3), abs=0.02)


def test_a_decision_is_the_optimum_of_the_pooled_window_and_its_tilts_add_up():
    result = run_one(bl.EntropyPooling(bl.Sample("1y"), bl.EqualWeight(), VIEWS, constraints=FREE), MARKET)
    day = result.weights["s"].index[-1]
    window = MARKET.history(day).excess_returns.tail(252) * (252 / 251) ** 0.5
    wanted = bl.entropy_pooling(window, VIEWS, market_weights=dict.fromkeys(window, 1))
    weights = result.weights["s"].loc[day]
    assert_allclose(weights, np.linalg.solve(2.5 * wanted.covariance, wanted.mean), atol=1e-9)
    assert_allclose(
        result.table("view_weights").query("date == @day").groupby("asset").tilt.sum(), weights - 0.2
    )
    assert result.table("diagnostics").effective_scenarios.iloc[-1] == pytest.approx(
        wanted.effective_scenarios
    )
    safest = bl.EntropyPooling(
        bl.Sample("1y"),
        bl.EqualWeight(),
        VIEWS,
        objective="min_cvar",
        constraints=bl.Constraints(cvar_horizon=1),
    )
    weights, edge = cp.Variable(5, nonneg=True), cp.Variable()
    cvar = (
        edge + wanted.probabilities.to_numpy() @ cp.pos(-wanted.scenarios.to_numpy() @ weights - edge) / 0.05
    )
    cp.Problem(cp.Minimize(cvar), [cp.sum(weights) == 1]).solve(cp.HIGHS)
    assert_allclose(run_one(safest, MARKET).weights["s"].loc[day], weights.value, atol=1e-6)


def test_a_sheet_may_speak_of_risk_and_a_model_is_refused():
    rows = {"Date": "2002-06-03", "View": ["A0 volatility", "A0 > A1"], "Value": ["12%", None]}
    views = run_one(
        bl.EntropyPooling(bl.Sample("1y"), views=bl.ForecastTable(pd.DataFrame(rows))), MARKET
    ).table("views")
    assert_allclose(views.query("kind == 'volatility'").posterior, 0.12)
    assert views.query("kind == 'ranking'").posterior.min() > -1e-9
    with pytest.raises(bl.Error, match="Momentum is a model"):
        run_one(bl.EntropyPooling(bl.Sample("1y"), views=bl.Momentum()), MARKET)


def test_on_failure_keeps_the_holdings_while_a_view_is_out_of_reach():
    returns = PRICES.pct_change()[1:]
    returns.loc["2002-02-15", "A1"] = 0.15  # The view is within reach only while this bar is in the window.
    market = bl.Market(returns=returns)
    settings = (bl.Sample("1y"), bl.EqualWeight(), [VIEWS[0], bl.VolatilityView("A1", 0.9)])
    with pytest.raises(bl.EstimationError, match=r"volatility of A1.*on_failure"):
        run_one(bl.EntropyPooling(*settings), market)
    result = run_one(bl.EntropyPooling(*settings, on_failure="hold"), market)
    events, diagnostics = result.table("events"), result.table("diagnostics").set_index("date")
    held = diagnostics.index.isin(events.date[events.kind == "infeasible"])
    assert (held == ((diagnostics.index < "2002-02-15") | (diagnostics.index > "2003-02-05"))).all()
    assert held[-1] and result.weights["s"].iloc[-1].any()
    assert not result.wide("turnover")["s"].reindex(diagnostics.trade_date[held]).any()
    assert set(result.table("views").date) == set(diagnostics.index[~held])
    assert np.isfinite(result.table("attribution")["return"]).all()


def test_the_claimed_risk_is_that_under_the_views():
    limits = bl.Constraints(min_weight={"A1": 1.0})
    strategy = bl.EntropyPooling(bl.Sample("1y"), bl.EqualWeight(), VIEWS, constraints=limits)
    diagnostics = run_one(strategy, MARKET).table("diagnostics")
    assert_allclose(diagnostics.claimed_volatility, 0.25)
    limited = replace(strategy, constraints=bl.Constraints(max_tracking_error=0.005, calibrate=False))
    assert_allclose(run_one(limited, MARKET).table("diagnostics").claimed_tracking_error, 0.005)


def test_views_on_risk_outlast_a_halt_in_a_holding_that_has_left_the_universe():
    prices, members = PRICES.copy(), PRICES.notna()
    prices.loc["2002-09-27":"2002-10-01", "A0"], members.loc["2002-09-10":, "A0"] = np.nan, False
    limits = bl.Constraints(min_weight={"A0": 1e-6}, max_weight={"A0": 1e-6, "A2": 0, "A3": 0, "A4": 0})
    strategy = bl.EntropyPooling(bl.Sample("1y"), bl.EqualWeight(), VIEWS[1:2], constraints=limits)
    result = run_one(strategy, bl.Market(prices, members=members))
    assert "frozen" in set(result.table("events").kind)
    assert_allclose(result.table("diagnostics").claimed_volatility, 0.25, atol=1e-5)


def test_least_cvar_keeps_the_tables_of_its_views():
    strategy = bl.EntropyPooling(bl.Sample("1y"), bl.EqualWeight(), VIEWS)
    usual, safest = (run_one(each, MARKET) for each in (strategy, replace(strategy, objective="min_cvar")))
    pd.testing.assert_frame_equal(safest.table("views"), usual.table("views"))
    assert_allclose(*(each.table("diagnostics").effective_scenarios for each in (safest, usual)))
    assert safest.table("diagnostics").effective_scenarios.between(1, 251).all()

"""An index that is known by its returns alone, as a prior and a benchmark."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from markets import FREE, awkward_prices, hedged_returns, real_stocks, run_one
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.replay import replay_gap

RETURNS = hedged_returns(3, 6, 130, hedges=0.2, spread=0.2, tails=30)
MARKET = bl.Market(returns=RETURNS, cash_rate=0.02)
MIX = pd.Series([0.0, 0.4, 0.3, 0.2, 0.1, 0.0], RETURNS.columns)
PEERS = (RETURNS @ MIX + np.random.default_rng(0).normal(0, 0.004, len(RETURNS))).rename("Peers")
EXCESS = RETURNS.assign(index=PEERS).sub(MARKET.cash_returns, axis=0)
VIEW = bl.View({"A5": 1, "A1": -1}, 0.1)


def tracking(limit=0.025, index=PEERS, risk=None, calibrate=False, **options):
    limits = bl.Constraints(max_tracking_error=limit, calibrate=calibrate)
    return bl.BlackLitterman(risk or bl.Sample(36), bl.Index(index), [VIEW], constraints=limits, **options)


def test_the_prior_is_the_covariance_with_the_index():
    joint = 12 * EXCESS.tail(36).cov()["index"]
    for options, delta in (({"risk_aversion": 4}, 4), ({"market_premium": 0.05}, 0.05 / joint["index"])):
        today = bl.Study({"s": bl.BlackLitterman(bl.Sample(36), bl.Index(PEERS), **options)}).allocate(MARKET)
        assert_allclose(today.table.prior, delta * joint.drop("index"), atol=1e-12)


def test_weights_under_a_limit_are_cvxpys_with_the_index_as_an_asset_held_short():
    today = bl.Study({"s": tracking()}).allocate(MARKET)
    joint, weights = 12 * EXCESS.tail(36).cov().to_numpy(), cp.Variable(6, nonneg=True)
    error = cp.norm(np.linalg.cholesky(joint).T @ cp.hstack([weights, -1]))
    utility = today.table.posterior.to_numpy() @ weights - 1.25 * cp.quad_form(weights, joint[:6, :6])
    cp.Problem(cp.Maximize(utility), [cp.sum(weights) == 1, error <= 0.025]).solve(
        cp.CLARABEL, tol_gap_abs=1e-10, tol_gap_rel=1e-10, tol_feas=1e-10
    )
    assert_allclose(today.weights, weights.value, atol=2e-5)
    assert today.tracking_error == pytest.approx(0.025)
    assert today.limits.index.str.contains("max_tracking_error").any()


def test_claimed_and_realised_figures_are_against_the_index_itself():
    result = run_one(tracking(), MARKET)
    weights, row = result.weights["s"], result.summary().loc["s"]
    claims = [(EXCESS[:date].tail(36) @ [*own, -1]).std() * 12**0.5 for date, own in weights.iterrows()]
    assert_allclose(result.table("diagnostics", "s").claimed_tracking_error, claims, atol=1e-12)
    net = result.returns.s
    assert row.benchmark == "Peers"
    assert row.tracking_error == pytest.approx((net - PEERS).std() * 12**0.5)
    index = EXCESS["index"][net.index]
    assert row.beta == pytest.approx((net - MARKET.cash_returns).cov(index) / index.var())
    assert replay_gap(result, "s") < 1e-10


def test_a_liability_longer_than_the_assets_is_hedged_with_leverage():
    liability = bl.Index(2 * RETURNS.A2 - MARKET.cash_returns)
    weights = run_one(bl.BlackLitterman(bl.Sample(36), liability, constraints=FREE), MARKET).weights["s"]
    assert_allclose(weights, np.tile([0, 0, 2, 0, 0, 0], (len(weights), 1)), atol=1e-9)


def test_beta_is_to_the_whole_index():
    limits = bl.Constraints(min_cash=0, exposures=bl.Exposure("beta", low=0.7, high=0.7))
    strategy = bl.MinimumVariance(bl.Sample(36), benchmark=bl.Index(PEERS), constraints=limits)
    window, weights = EXCESS.tail(36), bl.Study({"s": strategy}).allocate(MARKET).weights
    assert (window[weights.index] @ weights).cov(window["index"]) / window["index"].var() == pytest.approx(
        0.7
    )


def test_calibration_sees_a_rise_in_the_part_that_cannot_be_tracked():
    noise = np.random.default_rng(1).normal(0, 1, len(RETURNS)) * np.where(np.arange(130) < 100, 0.001, 0.012)
    strategy = tracking(0.04, RETURNS @ MIX + noise, bl.Sample(96), None)
    claims = run_one(strategy, MARKET).table("diagnostics", "s").claimed_tracking_error
    assert claims.iloc[0] == pytest.approx(0.04)
    assert claims.iloc[-1] < 0.035


def test_the_residual_is_specific_return_and_not_a_cost():
    result = run_one(tracking(0.04, risk=bl.FactorRisk(window=36, statistical=1)), MARKET, cost_bps=0)
    parts = result.table("factor_attribution", "s")
    assert_allclose(parts[parts.factor == "costs"].active_return, 0, atol=1e-12)
    claims = result.table("diagnostics", "s").claimed_tracking_error
    assert_allclose(parts.groupby("date").active_risk.sum(), claims)


def test_a_past_crisis_has_the_indexs_own_return():
    study = bl.Study({"s": tracking()}, shocks={"Then": ["2005-01", "2005-12"]})
    assert study.allocate(MARKET).stress.benchmark["Then"] == pytest.approx((1 + PEERS["2005"]).prod() - 1)


def test_levels_daily_returns_and_a_late_start_give_the_same_weights():
    whole = run_one(tracking(), MARKET).weights["s"]
    levels = 100 * (1 + PEERS).cumprod()
    daily = np.exp(np.log(levels).resample("D").interpolate()).pct_change().dropna()
    for index in (levels, daily, PEERS[30:]):
        weights = run_one(tracking(index=index, on_failure="hold"), MARKET).weights["s"]
        assert_allclose(weights[-60:], whole[-60:], atol=1e-9)
    assert weights.index[0] == PEERS.index[30 + 23]


@settings(max_examples=8, deadline=None, derandomize=True)
@given(awkward_prices())
def test_later_returns_of_the_index_change_no_decision(prices):
    market, index = bl.Market(prices), prices.iloc[:, :2].pct_change().mean(axis=1).dropna()
    other = index.where(index.index <= prices.index[60], 0.01)
    strategies = {"a": tracking(0.05, index, bl.LedoitWolf(24), None, on_failure="hold")}
    strategies["b"] = tracking(0.05, other, bl.LedoitWolf(24), None, on_failure="hold")
    strategies = {name: each.with_models([bl.View("A0", 0.1)]) for name, each in strategies.items()}
    weights = bl.Study(strategies).run(market).weights
    assert_allclose(weights["a"][: prices.index[60]], weights["b"][: prices.index[60]], atol=1e-12)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bl.Hold(bl.Index(PEERS)), "no weights to hold"),
        (lambda: bl.Hold(bl.Levered(bl.Index(PEERS), 0.1)), "no weights to hold"),
        (lambda: tracking(0.005), "these assets miss the index by 1"),
        (lambda: tracking(index=PEERS[:-9]), "no index return"),
        (lambda: tracking(index=PEERS[-9:]), "has 9 returns"),
        (lambda: tracking(index=PEERS[2::3]), "days apart"),
        (lambda: tracking(index=100 * PEERS), "percent"),
        (lambda: tracking(index=RETURNS), "one series"),
        (
            lambda: bl.BlackLitterman(
                prior=bl.Index(PEERS), constraints=bl.Constraints(max_active_weight=0.1)
            ),
            "no known weights",
        ),
    ],
)
def test_refusals_name_the_cause(make, message):
    with pytest.raises(bl.Error, match=message):
        run_one(make(), MARKET)


def test_a_study_file_runs_updates_and_audits(tmp_path):
    (tmp_path / "study.toml").write_text(
        '[market]\nkind = "Files"\nreturns = "assets.csv"\n'
        '[strategies.s]\nkind = "BlackLitterman"\nprior = { kind = "Index", returns = "peers.csv" }\n'
        'views = [{ kind = "Momentum" }]\nconstraints = { max_tracking_error = 0.04 }\n'
    )
    for bars, folder in ((120, "old"), (130, "new")):
        RETURNS[:bars].to_csv(tmp_path / "assets.csv")
        PEERS[:bars].to_csv(tmp_path / "peers.csv")
        study, source = bl.load_study(tmp_path / "study.toml")
        result = study.run(source, out=tmp_path / folder)
    assert bl.load_result(tmp_path / "new").summary().benchmark.s == "peers"
    earlier = bl.load_result(tmp_path / "old").weights["s"]
    assert_allclose(result.weights["s"].loc[earlier.index], earlier, atol=1e-12)
    assert study.audit(source).passed


def test_the_sp500_is_tracked_from_its_level_and_a_limit_holds(shared):
    index = bl.Index(pd.read_parquet(shared / "data/panels/world_index_closes.parquet").spx)
    limits = bl.Constraints(max_tracking_error=0.03)
    strategies = {
        "track": bl.BlackLitterman(prior=index),
        "bets": bl.BlackLitterman(
            prior=index, views=bl.Momentum(), confidence=bl.Idzorek(0.3), constraints=limits
        ),
        "equal": bl.Hold(bl.EqualWeight()),
    }
    errors = bl.Study(strategies, benchmark=index).run(real_stocks(shared)).summary().tracking_error
    assert errors.track < errors.equal / 2
    assert 0.02 < errors.bets < 0.033


@pytest.mark.parametrize("kind", [bl.Index, bl.FactorModel, bl.FixedWeights])
def test_a_priors_file_is_read_again_once_it_changes(kind, tmp_path):
    def write(asset, path):
        weights = pd.DataFrame({asset: 1.0}, RETURNS.index[:1])
        (weights if kind is bl.FixedWeights else RETURNS[asset]).to_csv(path)
        return path

    def priors(prior):
        return run_one(bl.BlackLitterman(bl.Sample(120), prior), MARKET).table("expected_returns").prior

    kept = kind(write("A2", tmp_path / "a.csv"))
    before = priors(kept)
    write("A3", tmp_path / "a.csv")
    assert not priors(kept).equals(before)
    assert_allclose(priors(kept), priors(kind(write("A3", tmp_path / "b.csv"))))

"""Policy portfolios: rebalancing bands, buy-and-hold, leverage to a volatility, and a file's defaults."""

import numpy as np
import pytest
from markets import hedged_returns, market_of, random_prices, run_one, with_holes
from numpy.testing import assert_allclose

import blresearch as bl

POLICY = bl.FixedWeights({"A0": 0.6, "A1": 0.4})
PRICES = random_prices(3, 2, 120)
HEDGED = bl.Market(returns=hedged_returns(2, 4, 100, spread=0.5), cash_rate=0.02)


def by_hand(band):
    """The wealth of 60/40, brought back to 60/40 whenever it has drifted by more than `band`."""
    values, trades = np.array([0.6, 0.4]), 0
    for growth in (PRICES / PRICES.shift()).to_numpy()[1:]:
        if abs(values[0] / values.sum() - 0.6) > band:
            values, trades = values.sum() * np.array([0.6, 0.4]), trades + 1
        values = values * growth
    return values.sum(), trades


@pytest.mark.parametrize("band", [0.02, 0.05, {"A0": 0.05}])
def test_a_band_trades_only_when_it_is_crossed(band):
    result = run_one(bl.Hold(POLICY, band=band), bl.Market(PRICES), cost_bps=0)
    wealth, trades = by_hand(band["A0"] if isinstance(band, dict) else band)
    assert result.summary().final_wealth["s"] == pytest.approx(wealth, rel=1e-12)
    assert 0 < trades == np.count_nonzero(result.table("returns").turnover > 1e-12) - 1 < 60


def test_buy_and_hold_never_trades_again():
    result = run_one(bl.Hold(POLICY, buy_and_hold=True), bl.Market(PRICES), cost_bps=0)
    assert result.summary().final_wealth["s"] == pytest.approx(by_hand(1)[0], rel=1e-12)


@pytest.mark.parametrize("kind", [bl.BlackLitterman, bl.MeanVariance, bl.MinimumVariance])
def test_any_strategy_takes_a_band(kind):
    market = market_of(random_prices(1, 4, 100))
    result = bl.Study({"free": kind(bl.Sample(36)), "banded": kind(bl.Sample(36), band=0.1)}).run(market)
    free, banded = (result.weights[name] for name in result.strategies)
    kept = result.table("diagnostics", "banded").binding.eq("band").to_numpy()
    assert kept.any() and (free - banded)[kept].abs().max().max() <= 0.1
    assert_allclose(banded[~kept], free[~kept], atol=1e-9)


def test_a_band_does_not_keep_what_has_left_the_universe():
    prices = random_prices(1, 30, 40)
    members = prices.notna()
    members.iloc[20:, 0] = False
    weights = run_one(bl.Hold(bl.EqualWeight(), band=0.2), bl.Market(prices, members=members)).weights["s"]
    assert weights.A0.iloc[19] > 0 and weights.A0.iloc[20:].fillna(0).eq(0).all()


def test_allocate_trades_only_outside_the_band():
    study, market = bl.Study({"s": bl.Hold(POLICY, band=0.05)}), bl.Market(PRICES)
    assert study.allocate(market, holdings={"A0": 0.63, "A1": 0.37}).turnover == 0
    assert_allclose(study.allocate(market, holdings={"A0": 0.7, "A1": 0.3}).trades, [-0.1, 0.1])


def test_levered_risk_parity_is_still_risk_parity_and_is_its_own_benchmark():
    estimator = bl.Sample(36)
    strategies = {
        "held": bl.Hold(bl.RiskParity(), estimator, target_volatility=0.2),
        "bl": bl.BlackLitterman(estimator, bl.RiskParity(), target_volatility=0.2),
    }
    result = bl.Study(strategies, financing_bps=50).run(HEDGED)
    weights = result.weights["held"]
    excess = HEDGED.returns.sub(HEDGED.cash_returns, axis=0)
    for date in weights.index[::9]:
        shares = weights.loc[date] * (12 * excess[:date].tail(36).cov() @ weights.loc[date])
        assert_allclose(shares, 0.2**2 / 4)
    assert weights.sum(axis=1).min() > 1
    assert_allclose(result.weights["bl"], weights, rtol=0, atol=1e-12)
    assert result.summary().tracking_error.max() < 1e-12 and result.summary().information_ratio.isna().all()


def test_views_tilt_levered_risk_parity_at_its_target():
    view = bl.View({"A0": 1, "A1": -1}, 0.05)
    result = run_one(bl.BlackLitterman(bl.Sample(36), bl.RiskParity(), view, target_volatility=0.2), HEDGED)
    assert_allclose(result.table("diagnostics").claimed_volatility, 0.2)
    assert result.summary().tracking_error["s"] > 0.005


def test_leverage_can_be_capped():
    result = run_one(bl.Hold(bl.Levered(bl.EqualWeight(), 0.5, max_leverage=1.5), bl.Sample(36)), HEDGED)
    assert_allclose(result.weights["s"], 1.5 / 4)


STUDY = """
market.kind = "Simulated"

[defaults]
policy = { kind = "FixedWeights", weights = { S01 = 0.6, S02 = 0.4 } }
constraints = { max_weight = 0.7 }
band = 0.02

[strategies.views]
kind = "BlackLitterman"
constraints = { max_turnover = 0.5 }

[strategies.plug_in]
kind = "MeanVariance"
band = 0.05

[strategies.policy]
kind = "Hold"
"""


def test_a_study_file_states_its_policy_and_mandate_once(tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    policy, capped = bl.FixedWeights({"S01": 0.6, "S02": 0.4}), bl.Constraints(max_weight=0.7)
    assert bl.load_study(tmp_path / "study.toml").study.strategies == {
        "views": bl.BlackLitterman(
            prior=policy, constraints=bl.Constraints(max_weight=0.7, max_turnover=0.5), band=0.02
        ),
        "plug_in": bl.MeanVariance(benchmark=policy, constraints=capped, band=0.05),
        "policy": bl.Hold(policy, band=0.02),
    }
    (tmp_path / "study.toml").write_text(STUDY.replace("band = 0.02", "bands = 0.02"))
    with pytest.raises(bl.ConfigError, match=r"No strategy takes the default 'bands'. Did you mean 'band'"):
        bl.load_study(tmp_path / "study.toml")


def test_defaults_reach_a_resampled_strategy_and_constraints_with_a_kind(tmp_path):
    text = STUDY.replace("{ max_turnover", '{ kind = "Constraints", max_turnover')
    (tmp_path / "study.toml").write_text(f'{text}\n[strategies.michaud]\nkind = "Resampled"\n')
    strategies = bl.load_study(tmp_path / "study.toml").study.strategies
    assert strategies["views"].constraints == bl.Constraints(max_weight=0.7, max_turnover=0.5)
    inner = bl.MeanVariance(
        benchmark=strategies["policy"].benchmark, constraints=bl.Constraints(max_weight=0.7)
    )
    assert strategies["michaud"] == bl.Resampled(inner, band=0.02)


def test_levered_risk_parity_follows_its_benchmark_through_halts():
    market = market_of(with_holes(random_prices(5, 7, 500, "B")))
    result = run_one(bl.BlackLitterman(bl.Sample(60), bl.RiskParity(), target_volatility=0.15), market)
    assert "frozen" in set(result.events.kind) and result.summary().tracking_error["s"] < 1e-12

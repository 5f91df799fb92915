"""Markets whose assets close at different times of day."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markets import hedged_returns, random_prices, run_one
from numpy.testing import assert_allclose, assert_array_equal

import blresearch as bl
from blresearch.analysis.inference.differences import differences
from blresearch.market.clocks import overlapping


def world(seed=0, bars=1500, assets=4, late=0.6):
    """Returns at one time of day, and as reported when the first half of the assets close sooner."""
    random = np.random.default_rng(seed)
    shares = np.array([1 - late, late])[:, None, None] ** 0.5
    parts = shares * (random.normal(0, 0.008, (2, bars, 1)) + random.normal(0, 0.005, (2, bars, assets)))
    true = pd.DataFrame(parts.sum(axis=0), pd.bdate_range("2001-01-01", periods=bars)).add_prefix("A")
    seen = true.copy()
    seen.iloc[:, : assets // 2] = (parts[0] + np.roll(parts[1], 1, axis=0))[:, : assets // 2]
    return true, seen


def correlation(covariance, one=0, other=-1):
    matrix = covariance.to_numpy() if isinstance(covariance, pd.DataFrame) else covariance.to_frame().values
    return matrix[one, other] / np.sqrt(matrix[one, one] * matrix[other, other])


TRUE, SEEN = world()


@pytest.mark.parametrize(
    "model", [None, bl.Sample(), bl.LedoitWolf(), bl.Exponential("6y", min_history="1y"), bl.FactorRisk()]
)
def test_risk_models_recover_the_correlation_across_clocks(model):
    assert correlation(bl.estimate_covariance(SEEN, model)) == pytest.approx(TRUE.A0.corr(TRUE.A3), abs=0.15)
    assert correlation(bl.estimate_covariance(bl.Market(returns=SEEN, staggered_closes=False), model)) < 0.45


def test_many_assets_gain_no_factors_of_noise():
    true, seen = world(bars=756, assets=150)
    covariance, weekly = (bl.estimate_covariance(each).values for each in (seen, true.resample("W").sum()))
    assert covariance[:75, 75:].mean() / covariance[75:, 75:].mean() > 0.85
    # Its portfolio of least variance is as good as that from weekly returns at one time of day.
    solved = np.array([np.linalg.solve(each, np.ones(150)) for each in (covariance, weekly)])
    variances = 0.008**2 + 0.005**2 * (solved**2).sum(axis=1) / solved.sum(axis=1) ** 2
    assert variances[0] < 1.05 * variances[1]


@given(st.integers(0, 999), st.sampled_from([2, 10, 60]), st.sampled_from([-0.2, 0, 0.3]), st.booleans())
def test_one_clock_is_left_alone_even_if_the_market_trends(seed, assets, memory, crash):
    returns = hedged_returns(seed, assets, 1000, "B", crash=crash).clip(-0.5, 0.5)
    market = bl.Market(returns=returns + memory * returns.shift(fill_value=0), skip_checks=["units"])
    assert market.history().overlap == 1


def test_one_stale_stock_among_many_is_no_second_clock():
    true, seen = world(assets=60)
    assert bl.Market(returns=true.assign(A0=seen.A0)).history().overlap == 1


def test_it_is_known_from_past_rows_alone():
    market = bl.Market(returns=SEEN)
    (event,) = (each for each in market.events if each.kind == "staggered_closes")
    row = SEEN.index.get_loc(event.date)
    assert row < 400
    assert [bl.Market(returns=SEEN[: end + 1]).history().overlap for end in (row - 1, row)] == [1, 10]
    for model in (bl.ShrunkCorrelation(60), bl.FactorRisk(window=60)):
        whole, part = (run_one(bl.MinimumVariance(model), bl.Market(returns=SEEN[:n])) for n in (600, row))
        assert_array_equal(part.weights["s"], whole.weights["s"].loc[part.weights["s"].index])


def test_stating_the_closes():
    assert bl.Market(returns=TRUE[:30], staggered_closes=True).history().overlap == 10
    with pytest.raises(bl.ConfigError, match="only on daily bars"):
        bl.Market(random_prices(), staggered_closes=True)


def test_overlapping_sums_keep_the_mean_and_are_unbiased():
    noise = np.random.default_rng(0).normal(0.3, 1, (100, 3000))
    summed = overlapping(noise, 10)
    assert_allclose(summed.mean(axis=0), noise.mean(axis=0))
    assert summed.var(axis=0, ddof=1).mean() == pytest.approx(1, abs=0.03)


def test_realised_figures_are_those_of_ten_day_sums(tmp_path):
    strategies = {"all": bl.Hold(bl.EqualWeight()), "late": bl.Hold(bl.FixedWeights({"A3": 1.0}))}
    study = bl.Study(strategies, benchmark="all", cost_bps=0)
    result, true = study.run(bl.Market(returns=SEEN), tmp_path / "run"), study.run(bl.Market(returns=TRUE))
    sums, summary = result.returns.rolling(10).sum(), result.summary()
    expected = {
        "volatility": sums.late.std() * 25.2**0.5,
        "tracking_error": (sums.late - sums["all"]).std() * 25.2**0.5,
        "beta": sums.cov().late["all"] / sums["all"].var(),
    }
    assert_allclose(summary.loc["late", list(expected)].astype(float), list(expected.values()), rtol=0.01)
    assert_allclose(summary.volatility, true.summary().volatility, rtol=0.06)
    assert result.returns["all"].std() < 0.9 * true.returns["all"].std()
    lead = bl.load_result(tmp_path / "run").compare("all").sharpe_difference.late
    assert lead == pytest.approx(summary.sharpe.late - summary.sharpe["all"])


def test_equal_sharpe_ratios_on_two_clocks_are_not_told_apart():
    random = np.random.default_rng(0)
    pvalues = []
    for _ in range(200):
        late, *own = random.normal(0, [[0.01], [0.004], [0.004]], (3, 1001))
        seen = 0.001 + np.array(own)[:, 1:] + np.array([late[1:], (late[1:] + late[:-1]) / 2])
        pvalues.append(differences(seen[:1], seen[1], overlap=10)[0].pvalue[0])
    assert np.mean(np.array(pvalues) < 0.05) < 0.09


def test_a_limit_on_tracking_error_is_used_and_holds():
    true, seen = world(bars=2500, assets=6)
    view = bl.View({"A0": 1, "A5": -1}, 0.1, confidence=0.9)
    limits = bl.Constraints(max_tracking_error=0.02)
    result = run_one(
        bl.BlackLitterman(prior=bl.EqualWeight(), views=[view], constraints=limits), bl.Market(returns=seen)
    )
    active = (result.weights["s"] - 1 / 6).reindex(true.index).ffill().dropna()
    assert (active * true).dropna().sum(axis=1).std() * 252**0.5 == pytest.approx(0.02, rel=0.25)


def test_a_shock_reaches_the_market_that_closed_before_it():
    study = bl.Study({"s": bl.Hold(bl.RiskParity())}, shocks={"fall": {"A2": -0.1, "A3": -0.1}})
    one, other = (study.allocate(bl.Market(returns=each)).stress.portfolio["fall"] for each in (TRUE, SEEN))
    assert other == pytest.approx(one, rel=0.1)


@pytest.mark.parametrize(("max_gap", "delistings"), [(None, 0), (5, 1)])
def test_a_long_holiday_is_not_a_delisting(max_gap, delistings):
    prices = random_prices(bars=200, freq="B")
    prices.iloc[[30, *range(100, 108)], 0] = np.nan
    market = bl.Market(prices, max_gap=max_gap, delisting_returns=-0.3)
    assert market.panel.delisted.sum() == delistings
    assert (market.returns.A0.min() > -0.2) != delistings


def test_new_york_and_tokyo(shared):
    closes = pd.read_parquet(shared / "data/panels/world_index_closes.parquet")[["spx", "nikkei"]]
    rates = pd.read_parquet(shared / "data/panels/euro_rates.parquet")[["USD", "JPY"]]
    euros = (closes / rates.reindex(closes.index, method="ffill").to_numpy()).dropna()
    for prices in (euros, euros[-757:]):
        monthly = prices.resample("ME").last().pct_change().corr().iloc[0, 1]
        assert correlation(bl.estimate_covariance(bl.Market(prices))) == pytest.approx(monthly, abs=0.15)


def test_real_american_panels_have_one_clock(shared):
    for name in ("multiasset_prices.parquet", "late_listings_prices.csv"):
        history = bl.Market(shared / "data/panels" / name).history()
        assert (history.overlap, len(history.appraised)) == (1, 0)

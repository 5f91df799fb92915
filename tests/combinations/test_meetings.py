"""Features that once went wrong together, each with its right result."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from markets import hedged_returns, random_prices, run_one
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.allocation.resampling import FactorHistories
from blresearch.costs.impact import usual_traded_value
from blresearch.risk.covariance import FactoredCovariance

DAILY = random_prices(3, 5, 220, "B")
MONTHLY = random_prices(4, 10, 90)
ROOM_FOR_CASH = bl.Constraints(min_cash=0)


def with_volumes(prices, volumes=None):
    volumes = pd.DataFrame(1e7, prices.index, prices.columns) if volumes is None else volumes
    return bl.Market(prices, volumes=volumes, volumes_in="value")


def blend(*views, window=30, prior=None, **settings):
    return bl.BlackLitterman(bl.Sample(window), prior or bl.EqualWeight(), views, **settings)


def weights(strategy, market, **settings):
    return run_one(strategy, market, **settings).weights["s"]


def changing_universe():
    prices = DAILY.copy()
    prices.iloc[:60, 3] = prices.iloc[140:, 4] = np.nan
    return with_volumes(prices)


@pytest.mark.parametrize("rebalance", [1, "1m"])
@pytest.mark.parametrize("capital", [1e4, 1e9])
def test_costs_never_keep_a_strategy_with_no_views_from_its_prior(rebalance, capital):
    strategies = {"bl": blend(constraints=ROOM_FOR_CASH), "prior": bl.Hold(bl.EqualWeight())}
    held = bl.Study(strategies, rebalance, capital=capital).run(changing_universe()).weights
    assert_allclose(held["bl"], held["prior"], atol=1e-12)


def test_the_first_purchase_and_the_cash_from_a_delisting_are_invested_despite_a_view():
    strategy = blend(bl.View("A0", 0.1, confidence=0.05), constraints=ROOM_FOR_CASH)
    result = run_one(strategy, changing_universe(), rebalance=1, capital=1e6)
    free = weights(strategy, changing_universe(), rebalance=1)
    assert free.sum(axis=1).min() > 0.97
    assert (result.weights["s"].sum(axis=1) > free.sum(axis=1) - 1e-6).all()
    assert_allclose(result.weights["s"].iloc[0], free.iloc[0], atol=0.02)
    assert "idle_cash" in "".join(result.diagnostics.binding)


def test_a_view_may_still_hold_cash():
    strategy = blend(bl.View(dict.fromkeys(DAILY, 0.2), 0.0, confidence=0.5), constraints=ROOM_FOR_CASH)
    invested = weights(strategy, with_volumes(DAILY), capital=1e6).sum(axis=1)
    assert invested.iloc[0] == pytest.approx(0.5) and invested.between(0.49, 0.6).all()


def test_a_share_of_the_costs_is_not_spread_again_on_the_first_purchase():
    market = bl.Market(DAILY[["A0"]])

    def first(trading_costs):
        views = [bl.View("A0", 0.02)]
        strategy = bl.MeanVariance(
            bl.Sample(30), views, constraints=ROOM_FOR_CASH, trading_costs=trading_costs
        )
        return weights(strategy, market, rebalance=1, cost_bps=50).iloc[0, 0]

    assert first(0.1) == pytest.approx(first(True)) and first(0.1) < 0.8 * first(False)


def test_the_first_purchase_repays_its_cost_within_a_year():
    """With one asset, μ − c − δσ²w = 0."""
    market, strategy = bl.Market(DAILY[["A0"]]), {"forecasts": [bl.View("A0", 0.02)], "trading_costs": True}
    result = run_one(
        bl.MeanVariance(bl.Sample(30), constraints=ROOM_FOR_CASH, **strategy),
        market,
        rebalance=1,
        cost_bps=50,
    )
    first = result.weights["s"].iloc[0]
    variance = bl.estimate_covariance(market.returns[: first.name], bl.Sample(30)).iloc[0, 0]
    assert first.item() == pytest.approx((0.02 - 0.005) / (2.5 * variance))


@pytest.mark.parametrize("resampled", [False, True])
@pytest.mark.parametrize("limit", [{"max_turnover": 0.02}, {"max_trade": 0.01}, {"max_participation": 0.01}])
def test_a_band_wider_than_the_largest_trade_still_trades(limit, resampled):
    settings = {"constraints": bl.Constraints(**limit), "confidence": bl.Idzorek(0.3)}
    strategy = blend(bl.Momentum(20, 1), band=None if resampled else 0.03, **settings)
    strategy = bl.Resampled(strategy, draws=2, band=0.03) if resampled else strategy
    result = run_one(strategy, with_volumes(DAILY), capital=1e7, impact=0, lag=0)
    turnover = result.wide("turnover")["s"].dropna().iloc[1:]
    assert (turnover > 0.005).sum() >= 6 and turnover.max() < 0.051


def test_a_band_under_a_limit_on_trading_waits_until_it_is_crossed():
    def turnover(**limit):
        strategy = blend(band=0.02, constraints=bl.Constraints(**limit))
        return run_one(strategy, bl.Market(MONTHLY)).wide("turnover")["s"].dropna().iloc[1:]

    free, limited = turnover(), turnover(max_turnover=0.01)
    assert limited.max() == pytest.approx(0.01) and (limited == 0).sum() > 10
    assert (limited > 0).idxmax() == (free > 0).idxmax()


@pytest.mark.parametrize(
    ("prior", "budget"),
    [
        (bl.Cash(), {"long_only": False}),
        (bl.Cash(), {"min_cash": 0}),
        (bl.EqualWeight(), {"long_only": False, "min_cash": 1, "max_cash": 1}),
    ],
)
def test_the_first_bet_of_a_flat_book_keeps_to_max_turnover(prior, budget):
    limits = bl.Constraints(max_turnover=0.1, **budget)
    strategy = blend(bl.View("A0", 0.3, confidence=0.9), prior=prior, constraints=limits)
    assert weights(strategy, bl.Market(MONTHLY)).iloc[0].abs().sum() == pytest.approx(0.1)


def vendors_risk(returns):
    return bl.SuppliedRisk(covariance=dict.fromkeys(returns.index, 12 * returns.cov()))


@pytest.mark.parametrize(
    ("make", "first"),
    [
        (lambda risk: bl.MinimumVariance(risk), 0),
        (lambda risk: bl.MinimumVariance(risk, constraints=bl.Constraints(max_cvar=0.5)), 23),
        (lambda risk: bl.BlackLitterman(risk, bl.EqualWeight(), objective="min_cvar"), 23),
        (lambda risk: bl.BlackLitterman(risk, bl.EqualWeight(), tau="sampling"), 23),
        (lambda risk: bl.EntropyPooling(risk, bl.EqualWeight()), 23),
        (lambda risk: bl.MeanVariance(risk), 23),
        (lambda risk: bl.Resampled(bl.MinimumVariance(risk), draws=2), 23),
    ],
)
def test_under_a_vendors_risk_means_and_scenarios_wait_for_returns(make, first):
    returns = hedged_returns(1, 4, 30)
    assert weights(make(vendors_risk(returns)), bl.Market(returns=returns)).index[0] == returns.index[first]


@pytest.mark.parametrize("later", [0.0, np.nan])
def test_a_stock_whose_volume_stops_becomes_no_easier_to_trade(later):
    volumes = pd.DataFrame(1e7, DAILY.index, DAILY.columns).assign(
        A4=np.where(np.arange(220) < 80, 1e4, later)
    )
    panel = with_volumes(DAILY, volumes).panel
    usual = np.array([usual_traded_value(panel, row)[0][4] for row in range(79, 220)])
    assert (np.diff(usual) <= 1e-9).all() and usual[-1] == pytest.approx(1e4 / (1 if later else 141))


@pytest.mark.parametrize("stops", [0, 80])
def test_a_stock_with_no_volume_is_not_traded_under_max_participation(stops):
    volumes = pd.DataFrame(1e7, DAILY.index, DAILY.columns).assign(
        A4=np.where(np.arange(220) < stops, 1e4, 0)
    )
    strategy = blend(bl.View("A4", 0.6, confidence=0.9), constraints=bl.Constraints(max_participation=0.1))
    result = run_one(strategy, with_volumes(DAILY, volumes), capital=1e7, impact=0, lag=0)
    dates = result.weights["s"].loc[DAILY.index[stops and stops + 63] :].index
    trades = [result.holdings("s", date).trade.get("A4", 0) for date in dates]
    assert len(trades) > 2 and np.abs(trades).max() < 1e-12


def test_a_strategy_that_sold_out_comes_back_within_max_turnover():
    signal = pd.DataFrame({"A0": np.where(np.arange(90) // 10 == 4, -0.5, 0.5)}, MONTHLY.index)
    limits = bl.Constraints(min_cash=0, max_turnover=0.25)
    strategy = bl.MeanVariance(bl.Sample(30), [bl.Signal("s", units="excess")], constraints=limits)
    held = weights(strategy, bl.Market(MONTHLY[["A0"]], signals={"s": signal}))["A0"]
    assert held.iloc[0] == pytest.approx(1) and held[MONTHLY.index[49:51]].tolist() == pytest.approx(
        [0, 0.25]
    )


def test_entropy_pooling_takes_a_listing_that_has_a_risk_and_no_returns():
    prices = MONTHLY.iloc[:50].copy()
    prices.iloc[:40, :3] = np.nan
    view = bl.View({"A4": 1, "A5": -1}, 0.02)
    result = run_one(bl.EntropyPooling(bl.FactorRisk(window=30), bl.EqualWeight(), [view]), bl.Market(prices))
    means = result.expected_returns.pivot(index="date", columns="asset", values="posterior")
    assert_allclose(means.A4 - means.A5, 0.02, atol=1e-6)
    assert means.A0[prices.index[40] :].notna().all()


def test_trades_that_must_exceed_their_limits_share_the_excess_evenly():
    prices = MONTHLY.iloc[:40, :4].copy()
    prices.iloc[35:, 3] = np.nan
    result = run_one(blend(constraints=bl.Constraints(max_trade=0.02)), bl.Market(prices))
    date = result.events.query("kind == 'trade_size_exceeded'").date.iloc[-1]
    trades = result.holdings("s", date).trade[["A0", "A1", "A2"]]
    assert trades.min() > 0.06 and np.ptp(trades) < 1e-3


def test_limits_and_costs_dated_on_a_sunday_hold_from_the_months_last_bar():
    ends = pd.date_range("2000-12-31", "2001-10-31", freq="ME")
    step = pd.Series(np.where(ends >= "2001-09-30", 0.05, 0.9), ends)
    assert ends[-2].day_name() == "Sunday"
    for limit in ({"max_weight": step.to_frame("A0")}, {"groups": bl.Group(["A0"], max_weight=step)}):
        held = weights(blend(constraints=bl.Constraints(**limit)), bl.Market(DAILY))["A0"]
        assert held[["2001-08-31", "2001-09-28"]].tolist() == pytest.approx([0.2, 0.05])
    result = run_one(bl.Hold(bl.EqualWeight()), bl.Market(DAILY), cost_bps=100 * step, lag=0)
    rates = (result.wide("cost") / result.wide("turnover"))["s"].dropna()
    assert rates["2001-09"].item() == pytest.approx(90e-4, rel=0.02)
    assert rates["2001-10"].item() == pytest.approx(5e-4, rel=0.02)


@pytest.mark.parametrize("seed", range(3))
def test_factor_risk_after_a_halt_does_not_depend_on_column_order(seed):
    prices = random_prices(seed, 9, 60)
    prices.iloc[45, :2] = prices.iloc[50, 4] = np.nan
    one, other = (
        weights(bl.MinimumVariance(bl.FactorRisk(window=40)), bl.Market(each))
        for each in (prices, prices.iloc[:, ::-1])
    )
    assert_allclose(one, other[one.columns], atol=1e-9)


def factor_model(assets, factors):
    random = np.random.default_rng(0)
    root = random.normal(0, 0.1, (factors, factors - 1))  # F is singular, as it is with sectors.
    return FactoredCovariance(
        random.normal(0.3, 1, (assets, factors)), root @ root.T, random.uniform(0.02, 0.2, assets)
    )


def test_draws_of_a_factor_model_have_the_moments_of_sample_estimates():
    risk, bars = factor_model(5, 3), 12
    histories = FactorHistories(risk, bars, 2.0, np.array([1, 4, 3, 2, 0]), np.random.default_rng(1))
    errors = histories.mean_errors(20_000)
    drawn = np.array([each.dense().matrix for each in histories.covariances(3000)])
    common, matrix = risk.loadings @ risk.loadings.T, risk.dense().matrix
    scale = np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    assert_allclose(np.cov(errors.T) / scale, matrix / 2 / scale, atol=0.02)
    assert_allclose(drawn.mean(axis=0) / scale, matrix / scale, atol=0.03)
    spread = common**2 + np.outer(common.diagonal(), common.diagonal()) + np.diag(2 * risk.specific**2)
    assert_allclose(drawn.var(axis=0), spread / (bars - 1), rtol=0.15)


def test_draws_of_a_factor_model_do_not_depend_on_how_its_factors_are_written():
    risk, turn = factor_model(6, 3), np.array([[0, -1, 0], [0, 0, 2.0], [1, 1, 0]])
    inverse = np.linalg.inv(turn)
    same = FactoredCovariance(risk.exposures @ inverse, turn @ risk.factor_covariance @ turn.T, risk.specific)
    one, other = (
        FactorHistories(each, 30, 1.0, np.arange(6), np.random.default_rng(1)) for each in (risk, same)
    )
    assert_allclose(one.mean_errors(2), other.mean_errors(2), atol=1e-10)
    assert_allclose(*(next(each.covariances(1)).dense().matrix for each in (one, other)), atol=1e-10)


def test_resampling_a_factor_model_forms_no_matrix_of_asset_by_asset():
    risk, names = factor_model(2000, 10), [f"A{number}" for number in range(2000)]
    covariance = bl.FactorCovariance(
        pd.DataFrame(risk.exposures, names),
        pd.DataFrame(risk.factor_covariance),
        pd.Series(risk.specific, names),
    )
    tracemalloc.start()
    held = bl.optimize(pd.Series(0.05, names), covariance, draws=5, bars=756, periods_per_year=252)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert held.sum() == pytest.approx(1) and peak < 2000 * 2000 * 8 / 3

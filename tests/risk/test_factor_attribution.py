import numpy as np
import pandas as pd
import pytest
from markets import risk_walk, run_one
from numpy.testing import assert_allclose

import blresearch as bl

MODEL = bl.FactorRisk(["style1"], ["sector"], statistical=2, window="1y")


@pytest.fixture(scope="module")
def market():
    return bl.Simulated(assets=40, years=2.5, sectors=3, styles=1, listings=0.2).load()


@pytest.fixture(scope="module")
def result(market):
    strategies = {
        "tilted": bl.BlackLitterman(MODEL, views=bl.Signal("analyst"), confidence=bl.Idzorek(0.1)),
        "low": bl.MinimumVariance(MODEL),
        "index": bl.Hold(bl.MarketCap()),
    }
    return bl.Study(strategies, cost_bps=20).run(market)


def test_returns_sum_to_the_net_active_return_of_each_period(result, market):
    trades = result.trade_dates
    for name, benchmark in {"tilted": result.returns["index"], "low": market.cash_returns}.items():
        parts = result.table("factor_attribution", name)
        for (date, end), total in parts.groupby(["date", "end_date"]).active_return.sum().items():
            own, other = (
                (1 + each[trades[date] : end].drop(trades[date], errors="ignore")).prod()
                for each in (result.returns[name], benchmark)
            )
            assert total == pytest.approx(own - other, abs=1e-12)
    assert (
        result.table("factor_attribution", "low")
        .query("factor == 'costs'")
        .active_return.between(-0.003, 0)
        .all()
    )
    assert result.table("factor_attribution", "index").empty


def test_exposures_and_risks_are_those_of_the_dense_covariance(result, market):
    active = result.weights["tilted"].fillna(0) - result.weights["index"].fillna(0)
    parts, exposures = (
        result.table(name, "tilted").set_index("date") for name in ("factor_attribution", "factor_exposures")
    )
    for history, assets, risk in risk_walk(market, MODEL, market.dates.get_indexer(active.index[:-1])):
        bets = active.loc[history.date].to_numpy()[assets]
        assert parts.active_risk[history.date].sum() == pytest.approx(
            np.sqrt(bets @ risk.dense().matrix @ bets)
        )
        assert_allclose(exposures.active_exposure[history.date], bets @ risk.exposures, atol=1e-12)
        assert list(exposures.factor[history.date]) == risk.factors


def test_a_return_that_is_all_one_factor_s_is_given_to_it():
    random, days = np.random.default_rng(0), pd.date_range("2010-01-31", periods=24, freq="ME")
    exposures = pd.DataFrame(
        {"world": 1.0, "value": random.normal(size=8), "size": random.normal(size=8)}, list("ABCDEFGH")
    )
    value = pd.Series(random.normal(0, 0.03, 24), days)
    market = bl.Market(returns=pd.DataFrame(np.outer(value, exposures["value"]), days, exposures.index))
    model = bl.SuppliedRisk(
        {days[0]: exposures},
        {days[0]: pd.DataFrame(0.01 * np.eye(3), exposures.columns, exposures.columns)},
        {days[0]: pd.Series(0.02, exposures.index)},
    )
    strategy = bl.BlackLitterman(model, bl.EqualWeight(), bl.View("A", 0.1, 0.5))
    parts = run_one(strategy, market, cost_bps=0).table("factor_attribution").set_index("factor")
    assert_allclose(parts.factor_return["value"], value[1:], atol=1e-8)
    assert_allclose(parts.active_return.drop("value"), 0, atol=1e-8)
    assert parts.active_return["value"].abs().min() > 1e-6


def test_the_bars_of_the_chart_sum_to_its_totals(result):
    returns, claimed, realised = (
        np.array(trace.x) for trace in result.plot.factor_attribution("tilted").data
    )
    for bars in (returns, claimed, realised):
        assert bars[:-1].sum() == pytest.approx(bars[-1])
    risks = result.table("factor_attribution", "tilted").groupby("date").active_risk.sum()
    assert claimed[-1] == pytest.approx((risks**2).mean() ** 0.5)
    assert realised[-1] == pytest.approx(result.summary().tracking_error["tilted"])


def test_charts_of_exposures(result):
    assert {trace.name for trace in result.plot.factor_exposures("tilted").data} == {"market", "style1"}
    assert len(result.plot.category_exposures("tilted").data) == 3
    with pytest.raises(bl.ConfigError, match="Did you mean 'style1'"):
        result.plot.factor_exposures("tilted", factors="style")
    with pytest.raises(bl.Error, match="no factor model"):
        result.plot.factor_attribution("index")


def test_the_sectors_take_no_part_of_the_market_s_return(result):
    exposures, parts = (result.table(name, "tilted") for name in ("factor_exposures", "factor_attribution"))
    rows = exposures.merge(parts, on=["date", "factor"]).set_index("date")
    earned = rows.benchmark_exposure * rows.factor_return
    sectors, market = (
        earned[rows.factor.str.startswith(name)].groupby("date").sum() for name in ("sector", "market")
    )
    assert sectors.std() < 0.1 * market.std()

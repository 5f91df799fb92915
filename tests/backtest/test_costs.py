"""Dated costs, market impact and capacity."""

import numpy as np
import pandas as pd
import plain
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markets import FREE, random_prices, run_one, with_holes
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.costs import kept_share

PRICES = random_prices(6, 6, 330, "B")
VOLUMES = random_prices(7, 6, 330, "B") * [1e4, 1e5, 1e6, 1e5, 1e6, 3e4]
MARKET = bl.Market(PRICES, volumes=VOLUMES, caps=200 * VOLUMES.iloc[0] * PRICES / 100, cash_rate=0.02)
SPREADS = (random_prices(8, 6, 330, "B") / 100).iloc[::7] ** 8 * 20
EQUAL = bl.Hold(bl.EqualWeight())
HEDGED = bl.MeanVariance(bl.Sample(60), risk_aversion=40, constraints=FREE)


def impact_of(capital):
    volatility = (MARKET.returns.sub(MARKET.cash_returns, axis=0) ** 2).rolling(63, 1).mean() ** 0.5
    return (volatility * (capital / VOLUMES.rolling(63, 1).mean()) ** 0.5).reindex(PRICES.index)


@pytest.mark.parametrize(("lag", "rebalance"), [(1, "1m"), (0, "1w")])
def test_returns_match_a_plain_simulation(lag, rebalance):
    fees, spread = 30 * SPREADS.iloc[::2], 5 * SPREADS.A0.rename(None)
    study = bl.Study(
        {"equal": EQUAL, "hedged": HEDGED}, rebalance, lag, SPREADS, fees, spread, capital=2e7, impact=0.7
    )
    result = study.run(MARKET)
    daily = [each.reindex(PRICES.index).ffill().to_numpy() / 1e4 for each in (SPREADS, fees, spread)]
    for name in result.strategies:
        expected = plain.backtest(
            PRICES,
            result.weights[name],
            lag=lag,
            cash_rate=0.02,
            **dict(zip(("cost", "borrow", "spread"), daily, strict=True)),
            impact=0.7 * impact_of(2e7).to_numpy(),
        )
        assert_allclose(result.returns[name], expected, atol=1e-9)


@given(st.integers(0, 999), st.sampled_from([0.0, 0.01, 0.3]))
def test_a_trade_pays_for_itself(seed, scale):
    random = np.random.default_rng(seed)
    targets, held = random.normal(0.1, 0.3, (2, 4, 7))
    linear, impact = random.uniform(0, [[0.02], [scale]], (2, 7))
    kept = kept_share(targets, held, linear, impact)
    trades = np.abs(kept[:, None] * targets - held)
    assert_allclose(kept, np.maximum(1 - trades @ linear - trades**1.5 @ impact, 0), atol=1e-14)


def test_a_borrow_fee_and_a_financing_spread_change_the_weights():
    strategy = bl.MeanVariance(bl.Sample(60), risk_aversion=10, constraints=FREE)
    free, dear, levered = (
        run_one(strategy, MARKET, **fees).weights["s"]
        for fees in ({}, {"borrow_bps": 5000}, {"financing_bps": 5000})
    )
    assert dear.clip(upper=0).sum(axis=None) > 0.6 * free.clip(upper=0).sum(axis=None)
    assert (levered.sum(axis=1) - 1).clip(0).sum() < 0.6 * (free.sum(axis=1) - 1).clip(0).sum()


def test_the_optimiser_weighs_the_costs_that_the_ledger_charges():
    import cvxpy as cp

    study = bl.Study({"s": HEDGED}, cost_bps=SPREADS, borrow_bps=900, financing_bps=400, capital=3e7)
    held = pd.Series([0.3, -0.2, 0.5, 0.0, 0.4, 0.3], PRICES.columns)
    today = study.allocate(MARKET, holdings=held.to_dict() | {"cash": -0.3})
    excess, w = MARKET.returns.sub(MARKET.cash_returns, axis=0).iloc[-60:], cp.Variable(6)
    trades = cp.abs(w - held.to_numpy())
    costs = trades @ (SPREADS.iloc[-1].to_numpy() / 1e4) + trades**1.5 @ impact_of(3e7).iloc[-1].to_numpy()
    utility = 252 * (excess.mean().to_numpy() @ w - 20 * cp.quad_form(w, excess.cov().to_numpy()))
    cp.Problem(
        cp.Maximize(utility - 12 * costs - 0.09 * cp.sum(cp.neg(w)) - 0.04 * cp.pos(cp.sum(w) - 1))
    ).solve()
    assert_allclose(today.table.weight, w.value, atol=1e-4)
    assert today.cost == pytest.approx(costs.value, rel=0.02)


def test_a_large_fund_avoids_illiquid_assets_unless_told_not_to():
    aware, blind = (bl.MeanVariance(bl.Sample(60), trading_costs=each) for each in (None, False))
    strategies = {"aware": aware, "blind": blind}
    result = bl.Study(strategies, capital=5e8).run(MARKET)
    assert result.summary().cost["aware"] < result.summary().cost["blind"] / 3
    without = bl.Study(strategies).run(MARKET).weights
    assert_allclose(without["aware"], result.weights["blind"], atol=1e-12)


def test_limits_on_participation_and_ownership_use_the_capital():
    limits = bl.Constraints(max_participation=0.5, max_ownership=0.005, min_cash=0)
    result = run_one(bl.MeanVariance(bl.Sample(60), constraints=limits), MARKET, capital=1e8, impact=0, lag=0)
    weights = result.weights["s"]
    assert (1e8 * weights / MARKET.caps.loc[weights.index]).max(axis=None) == pytest.approx(0.005)
    assert (1e8 * weights.iloc[0] / VOLUMES.rolling(63).mean().loc[weights.index[0]]).max() == pytest.approx(
        0.5
    )


def test_an_asset_without_volumes_or_history_is_costed_as_a_hard_one():
    volumes = VOLUMES.assign(A2=np.nan, A4=0.0)
    result = run_one(EQUAL, bl.Market(with_holes(PRICES), volumes=volumes), capital=1e7)
    assert np.isfinite(result.returns["s"]).all()
    impact, known = result.by_asset("impact", "cost_rates").iloc[5], impact_of(1e7).mean()
    assert impact[["A2", "A4"]].min() > 5 * known[["A2", "A4"]].max()


def test_coarser_bars_are_costed_as_days():
    market = bl.Simulated(assets=20, years=4, volumes=True).load()
    monthly = bl.Market(
        market.history().prices.resample("BME").last().iloc[:-1], volumes=market.volumes, volumes_in="value"
    )
    one, other = (
        run_one(EQUAL, each, capital=1e9, start="2002").table("cost_rates").impact.mean()
        for each in (market, monthly)
    )
    assert one == pytest.approx(other, rel=0.2)


def test_every_form_of_a_cost_table_agrees(tmp_path):
    long = SPREADS.rename_axis(columns="ticker").stack()
    SPREADS.to_csv(tmp_path / "wide.csv")
    long.rename("cost_bps").to_csv(tmp_path / "bps.csv")
    (long / 100).rename("Half spread (%)").to_csv(tmp_path / "percent.csv")
    expected = run_one(EQUAL, MARKET, cost_bps=SPREADS).returns
    for given_as in (long, SPREADS.assign(other=1).iloc[::-1, ::-1], *tmp_path.iterdir()):
        assert_allclose(run_one(EQUAL, MARKET, cost_bps=given_as).returns, expected, atol=1e-15)


def test_costs_by_asset_from_a_file_without_dates(tmp_path):
    bps = SPREADS.iloc[9].rename_axis("Ticker")
    bps.rename("spread").to_csv(tmp_path / "bare.csv")
    (bps / 100).rename("Cost (%)").to_excel(tmp_path / "percent.xlsx")
    for path in tmp_path.iterdir():
        assert_allclose(*(run_one(EQUAL, MARKET, cost_bps=each).returns for each in (path, bps)), atol=1e-15)


def test_a_study_waits_for_its_costs():
    assert run_one(EQUAL, MARKET, cost_bps=SPREADS["2001-05-10":]).weights["s"].index[0].month == 5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"impact": 1}, "capital="),
        ({"capital": 1e8, "market": bl.Market(PRICES)}, "needs volumes"),
        ({"capital": 1e8, "market": bl.Market(PRICES, volumes=VOLUMES[:"2001-06"])}, "three months to 2001-"),
        ({"cost_bps": SPREADS / 1e4}, "in basis points: write"),
        ({"cost_bps": -SPREADS}, "negative"),
        ({"cost_bps": "10"}, "such as 10"),
        ({"cost_bps": {"A0": "ten"}}, "A0"),
        ({"borrow_bps": SPREADS.iloc[:, :4]}, "No value in borrow_bps for 'A4'"),
        ({"financing_bps": SPREADS}, "one series"),
        ({"cost_bps": SPREADS["2001-06":], "start": "2001-03"}, "not known until 2001-06"),
    ],
)
def test_bad_input_names_its_cause(settings, message):
    settings = dict(settings)
    with pytest.raises(bl.Error, match=message):
        run_one(EQUAL, settings.pop("market", MARKET), **settings)


def test_capacity_is_the_study_at_each_size():
    limits = bl.Constraints(max_ownership=0.01)
    strategies = {
        "slow": bl.MinimumVariance(bl.Sample(150)),
        "s": bl.MeanVariance(bl.Sample(60), constraints=limits),
    }
    study = bl.Study(strategies, capital=1e7)
    table = study.capacity(MARKET, "s", capital=[1e10, 1e5, 1e7])
    result, figures = study.run(MARKET), ["annual_return", "sharpe", "turnover", "cost"]
    assert_allclose(table.loc[1e7, figures].astype(float), result.summary().loc["s", figures].astype(float))
    assert table.turnover[1e5] > table.turnover[1e7] and "max_ownership" in table.failure[1e10]
    drag = np.log1p(table.gross_return) - np.log1p(table.annual_return)
    assert_allclose(drag.iloc[:2], table.cost.iloc[:2], rtol=0.01)
    with pytest.raises(bl.Error, match="volumes="):
        study.capacity(bl.Market(PRICES), "s")
    with pytest.raises(bl.Error, match="above zero"):
        study.capacity(MARKET, "s", capital=[0])


def test_capacity_from_the_command_line(tmp_path, capsys):
    from blresearch.cli import main

    (tmp_path / "study.toml").write_text(
        'capital = 1e9\ncost_bps = "spreads.csv"\n[market]\nkind = "Simulated"\nyears = 1\nvolumes = true\n'
        '[strategies."<equal>"]\nkind = "Hold"\nbenchmark = { kind = "EqualWeight" }\n'
    )
    (tmp_path / "spreads.csv").write_text("date,spread\n1999-12-31,8\n2000-06-30,4\n")
    with pytest.raises(SystemExit, match="0"):
        main(["capacity", str(tmp_path / "study.toml"), "--out", str(tmp_path / "sizes")])
    table = pd.read_parquet(tmp_path / "sizes/capacity.parquet")
    assert table.capital.tolist() == [1e8, 3e8, 1e9, 3e9, 1e10] and table.cost.is_monotonic_increasing
    assert_allclose(table.active_return.diff()[1:], -table.cost.diff()[1:], rtol=0.1)
    assert "10bn" in capsys.readouterr().out
    assert "Capacity of &lt;equal&gt;" in (tmp_path / "sizes/capacity.html").read_text(encoding="utf-8")


@pytest.mark.filterwarnings("ignore")
def test_costs_match_cvxportfolio_on_the_same_trades():
    cvx = pytest.importorskip("cvxportfolio")
    capital, fees = 5e7, pd.Series(100.0 * np.arange(1, 7), PRICES.columns)
    market = bl.Market(PRICES, volumes=VOLUMES)
    result = run_one(
        HEDGED,
        market,
        cost_bps=15,
        borrow_bps=fees,
        financing_bps=80,
        capital=capital,
        impact=0.8,
        start="2001-05",
    )
    ours, returns = result.table("returns").set_index("date"), market.returns.assign(cash=0.0)
    orders = result.orders("s", init_cash=1)
    trades = (
        (orders.value * orders.side.map({"buy": 1, "sell": -1})).groupby([orders.date, orders.asset]).sum()
    )
    for (_, targets), (day, money) in zip(
        result.weights["s"].iterrows(), trades.unstack(fill_value=0).iterrows(), strict=True
    ):
        following = PRICES.index[PRICES.index.get_loc(day) + 1]
        # cvxportfolio makes its own estimates of volatility and volume, from the same 63 bars.
        window = following - returns[:day].index[-63]
        trading = cvx.TransactionCost(
            a=0.0015,
            b=0.8,
            volume_hat=cvx.forecast.HistoricalMeanVolume(rolling=window),
            sigma=cvx.forecast.HistoricalStandardDeviation(rolling=window),
        )
        years = (following - day).days / 365.25
        holding = cvx.HoldingCost(short_fees=100 * np.expm1(fees / 1e4), periods_per_year=1 / years)
        traded = money.reindex(returns.columns, fill_value=0) * capital / result.wealth["s"].get(day, 1.0)
        held = capital * targets.reindex(returns.columns, fill_value=0)
        state = {
            "t": following,
            "past_returns": returns[:day],
            "past_volumes": VOLUMES[:day],
            "current_prices": None,
            "current_weights": None,
            "current_portfolio_value": capital,
        }
        theirs = []
        for cost in (trading, holding):
            cost.initialize_estimator_recursive(universe=returns.columns, trading_calendar=returns.index)
            cost.values_in_time_recursive(**state)
            theirs.append(cost.simulate(u=traded, h_plus=held, **state) / capital)
        spread = 0.008 * years * max(targets.sum() - 1, 0)
        assert ours.cost[following] == pytest.approx(theirs[0], rel=1e-7)
        assert ours.financing[following] - spread == pytest.approx(theirs[1], rel=1e-3)

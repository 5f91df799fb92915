import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markets import FREE, industries, market_of, random_prices, run_one, with_holes
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.replay import orders, replay_gap, to_vectorbt
from blresearch.results import Record

EXACT = 1e-9
DAILY = with_holes(random_prices(2, 7, 330, "B"))
BY_ASSET = pd.Series(np.arange(7) * 20.0, DAILY.columns)[::-1]


@bl.component
class Premium:
    """The forecast at which an unconstrained investor with δ = 2.5 holds 164% of one asset."""

    def forecast(self, history):
        covariance = history.excess_returns.iloc[-50:].cov() * 252
        return 2.5 * 1.64 * covariance["A6"]


STRATEGIES = {
    "equal": bl.Hold(bl.EqualWeight()),
    "shorts": bl.MeanVariance(bl.Sample(50), risk_aversion=40, constraints=FREE),
    "164%": bl.MeanVariance(bl.Sample(50), forecasts=[Premium()], constraints=FREE),
    "views": bl.BlackLitterman(bl.LedoitWolf(50), views=[bl.Momentum(40, 5)], confidence=bl.Idzorek(0.1)),
}


@pytest.fixture(scope="module")
def result():
    study = bl.Study(STRATEGIES, cost_bps=25, borrow_bps=200, financing_bps=100)
    return study.run(market_of(DAILY, delisting_returns=-0.3))


def test_wealth_equals_ours_with_everything_at_once(result):
    assert 1.5 < result.weights["164%"].sum(axis=1).median() < 1.64  # The financing spread trims it.
    assert result.weights["shorts"].min().min() < -0.1
    assert len(result.table("fills", "equal")) and result.table("market").delisted.sum() == 2
    for name in STRATEGIES:
        returns, value = result.table("returns", name), to_vectorbt(result, name).value()
        after_costs = result.wealth[name] * (1 - returns.cost.shift(-1, fill_value=0).to_numpy())
        assert value.index[1:].equals(result.returns.index)
        assert_allclose(value.iloc[1:] / 1e6, after_costs, rtol=EXACT)
        assert replay_gap(result, name) < EXACT


@given(
    st.integers(0, 3),
    st.sampled_from(["1m", "1w", 1, 2]),
    st.sampled_from([0, 10, 150, BY_ASSET]),
    st.sampled_from([{}, {"borrow_bps": BY_ASSET}, {"financing_bps": 300}]),
    st.sampled_from([-1, -0.3, 0.2]),
)
def test_the_gap_is_rounding_under_any_terms(lag, rebalance, cost, financing, on_delisting):
    strategies = {name: STRATEGIES[name] for name in ("equal", "shorts")}
    study = bl.Study(strategies, rebalance=rebalance, lag=lag, cost_bps=cost, **financing)
    result = study.run(market_of(DAILY, delisting_returns=on_delisting))
    assert max(replay_gap(result, name) for name in strategies) < EXACT


def test_impact_and_dated_costs_replay_from_a_folder(tmp_path):
    dated = (random_prices(3, 7, 330, "B") / 100).iloc[::3] ** 9
    market = market_of(DAILY, volumes=1e5 * DAILY, delisting_returns=-0.3)
    costs = {"cost_bps": 20 * dated, "borrow_bps": 300 * dated, "financing_bps": 99 * dated.A0.rename(None)}
    study = bl.Study(STRATEGIES, capital=1e7, **costs)
    loaded = bl.load_result(study.run(market, tmp_path / "run").folder)
    assert max(replay_gap(loaded, name) for name in STRATEGIES) < EXACT
    assert study.audit(market, dates=1, replay=False).passed


def test_orders_by_hand():
    dates = pd.date_range("2020-01-31", periods=3, freq="ME")
    prices = pd.DataFrame({10: [20, 22, 23.0], 11: [50, 50, 55.0]}, dates)
    result = run_one(bl.Hold(bl.EqualWeight()), bl.Market(prices), cost_bps={"10": 100, "11": 100})
    ledger = orders(result, "s", init_cash=1010)
    assert ledger.date.tolist() == dates[[0, 0, 1, 1]].tolist()
    assert ledger.asset.tolist() == ["10", "11", "10", "11"]
    assert ledger.side.tolist() == ["buy", "buy", "sell", "buy"]
    assert_allclose(ledger.price, [100, 100, 110, 100])
    # 550 and 500 both become 524.75, once fees of 0.50 are paid.
    assert_allclose(ledger.value, [500, 500, 25.25, 24.75])
    assert_allclose(ledger.fees, ledger.value / 100)
    assert_allclose(ledger["size"], ledger.value / ledger.price)


def test_orders_are_those_that_vectorbt_fills(result, tmp_path):
    portfolio, ledger = to_vectorbt(result, "shorts"), orders(result, "shorts")
    filled = portfolio.orders.records_readable.rename(columns=str.lower)
    both = ledger.merge(filled, left_on=["date", "asset"], right_on=["timestamp", "column"])
    assert len(both) == len(ledger) == filled.column.isin(DAILY.columns).sum()
    assert (both.side_x == both.side_y.str.lower()).all()
    for column in ("size", "price", "fees"):
        assert_allclose(both[f"{column}_x"], both[f"{column}_y"], rtol=1e-12)
    assert ledger[ledger.reason == "delisting"].fees.tolist() == [0, 0]
    assert not DAILY.stack().reindex(ledger[ledger.reason == "rebalance"][["date", "asset"]]).isna().any()
    ledger.to_parquet(tmp_path / "orders.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "orders.parquet"), ledger)


def test_financing_is_charged_as_fees(result):
    fees = to_vectorbt(result, "164%", init_cash=1).orders.fees.sum(group_by=False)
    returns = result.table("returns", "164%")
    before = np.cumprod([1, *(1 + returns["return"])])[:-1] * (1 - returns.cost)
    assert fees["(financing)"] == pytest.approx(before @ returns.financing, rel=EXACT)
    assert "(financing)" not in to_vectorbt(result, "equal").close


class Tampered:
    def __init__(self, record, table, column, change):
        self.record, self.table, self.column, self.change = record, table, column, change

    def read(self, name, strategy=None, columns=None):
        rows = self.record._tables.read(name, strategy)
        if name != self.table:
            return rows
        values = self.change(rows[self.column].to_numpy().copy())
        return rows.set_column(rows.column_names.index(self.column), self.column, pa.array(values))


def nudged(values):
    values[np.flatnonzero(np.nan_to_num(values))[-40:]] *= 1.001
    return values


@pytest.mark.parametrize(
    ("table", "column", "change"),
    [
        ("returns", "return", nudged),
        ("returns", "excess_return", nudged),
        ("returns", "cost", nudged),
        ("weights", "weight", nudged),
        ("fills", "weight", lambda weights: weights + 0.01),
        ("market", "return", nudged),
        ("market", "delisted", np.zeros_like),
        ("market", "priced", lambda priced: priced & (np.arange(len(priced)) > 2)),
    ],
)
def test_a_tampered_table_is_caught(result, table, column, change):
    tables = Tampered(result, table, column, change)
    record = Record(tables, result.strategies, result.assets, lambda: result.manifest)
    assert max(replay_gap(record, name) for name in ("equal", "shorts")) > 100 * EXACT


@pytest.mark.parametrize("setting", ["cost_bps", "borrow_bps", "financing_bps"])
def test_a_fee_that_was_charged_wrongly_is_caught(result, setting):
    study = result.manifest["study"] | {setting: result.manifest["study"][setting] + 0.1}
    record = Record(
        result._tables, result.strategies, result.assets, lambda: result.manifest | {"study": study}
    )
    assert max(replay_gap(record, name) for name in ("164%", "shorts")) > 100 * EXACT


def test_ruin_ends_the_replay():
    prices = random_prices(0, 3, 30)
    prices.iloc[20:, 0] *= 0.4
    result = run_one(bl.Hold(bl.FixedWeights({"A0": 4, "A1": -3})), bl.Market(prices))
    value = to_vectorbt(result, "s").value()
    assert value.index[-1] == prices.index[20] and value.iloc[-1] < 0 < value.iloc[-2]
    assert replay_gap(result, "s") < EXACT


@pytest.mark.parametrize(("leverage", "cost_bps"), [(1, 0), (8, 1500), (30, 4000)])
def test_wealth_that_all_but_vanishes(leverage, cost_bps):
    prices = random_prices(1, 3, 90) * 0.6 ** np.arange(90)[:, None]
    strategy = bl.Hold(bl.FixedWeights({"A0": leverage, "A1": 0.5 - leverage, "A2": 0.5}))
    result = run_one(strategy, bl.Market(prices), cost_bps=cost_bps)
    assert result.wealth.s.dropna().iloc[-1] < 1e-15
    assert replay_gap(result, "s") < EXACT


def test_a_saved_run_replays_the_same(result, tmp_path):
    study = bl.Study({"shorts": STRATEGIES["shorts"]}, cost_bps=25, borrow_bps=200, financing_bps=100)
    study.run(market_of(DAILY, delisting_returns=-0.3), out=tmp_path / "run")
    loaded = bl.load_result(tmp_path / "run")
    assert replay_gap(loaded, "shorts") < EXACT
    pd.testing.assert_frame_equal(orders(loaded, "shorts"), orders(result, "shorts"))


def test_bad_arguments(result):
    with pytest.raises(bl.ConfigError, match="Did you mean 'equal'"):
        orders(result, "equl")
    with pytest.raises(bl.ConfigError, match="init_cash must be"):
        to_vectorbt(result, "equal", init_cash=-5)


def test_the_industries(shared):
    views = bl.BlackLitterman(bl.Sample(120), views=[bl.Momentum(12, 1)], confidence=bl.HeLitterman())
    strategies = {"views": views, "wild": bl.MeanVariance(bl.Sample(120), risk_aversion=10, constraints=FREE)}
    result = bl.Study(strategies, borrow_bps=50).run(industries(shared))
    assert max(replay_gap(result, name) for name in strategies) < EXACT


def test_a_strategy_that_never_leaves_cash():
    nothing = bl.BlackLitterman(
        bl.Sample(24),
        views=[bl.View({name: 1}, -0.5, confidence=1) for name in ("A0", "A1")],
        constraints=bl.Constraints(fully_invested=False),
    )
    result = run_one(nothing, market_of(random_prices(0, 2, 40)))
    assert orders(result, "s").empty and replay_gap(result, "s") < EXACT


@pytest.mark.slow
def test_vectorbts_own_tools_work_on_the_replay(result):
    portfolio = to_vectorbt(result, "views")
    assert portfolio.stats()["End Value"] == pytest.approx(1e6 * result.wealth.views.iloc[-1])
    assert portfolio.trades.pnl.sum() == pytest.approx(1e6 * (result.wealth.views.iloc[-1] - 1))
    assert portfolio.returns_acc.ann_factor == pytest.approx(252)

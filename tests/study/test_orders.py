"""Orders in shares, checked by filling them in plain pandas."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import blresearch as bl
from blresearch.cli import app

MARKET = bl.Simulated(assets=8, years=6, frequency="monthly").load()
NAMES = list(MARKET.history().returns)
PRICES = pd.Series([12.5, 480.0, 75.25, 33.0, 150.0, 9.99, 260.0, 51.0], NAMES)
SIXTY_FORTY = bl.Study({"s": bl.Hold(bl.FixedWeights({"S1": 0.6, "S2": 0.4}))}, cost_bps=20)


def filled(today, shares, cash, cost_bps, prices=PRICES):
    """The weights and the cash once the orders are done."""
    shares = pd.Series(shares).reindex(prices.index, fill_value=0)
    traded = today.orders.shares.reindex(prices.index, fill_value=0)
    left = cash - traded @ prices - cost_bps / 1e4 * (traded.abs() @ prices)
    return (shares + traded) * prices / (shares @ prices + cash), left


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.sampled_from([1, 100]), st.sampled_from([1, 30, 10_000]), st.booleans())
def test_cash_is_not_negative_and_each_limit_holds_or_is_named(seed, lots, size, shorts):
    random = np.random.default_rng(seed)
    shares = pd.Series(random.integers(0, 2000 * size, 8) * 12 / PRICES, NAMES).round()
    cash = float(random.choice([0, 1000 * size]))
    limits = bl.Constraints(
        long_only=not shorts,
        max_weight=0.25,
        max_leverage=1.4,
        groups={"G": bl.Group(NAMES[:3], min_weight=0.3, max_weight=0.45)},
    )
    view = bl.View({NAMES[seed % 8]: 1, NAMES[(seed + 3) % 8]: -1}, 0.2)
    study = bl.Study({"s": bl.BlackLitterman(views=[view], constraints=limits)}, cost_bps=30, start="2005")
    today = study.allocate(MARKET, holdings={"shares": {**shares, "Cash": cash}}, prices=PRICES, lots=lots)
    weights, left = filled(today, shares, cash, 30)
    orders, group = today.orders, weights[NAMES[:3]].sum()
    assert left >= -1e-6 and today.cash_left == pytest.approx(left, abs=1e-3)
    assert ((orders.shares % lots == 0) | (orders.shares == -orders.held_shares)).all()
    assert shorts or weights.min() >= 0
    np.testing.assert_allclose(orders.value, orders.shares * PRICES[orders.index])
    missed = {
        "max_weight": (weights - 0.25).clip(lower=0).sum(),
        "max_leverage": weights.abs().sum() - 1.4,
        "group G": max(0.3 - group, group - 0.45),
    }
    assert today.breaches == pytest.approx({name: gap for name, gap in missed.items() if gap > 1e-9})
    assert all(name in today.notes[0] for name in today.breaches)
    lot = lots * PRICES.max() / today.wealth
    if lot < 0.01:
        assert not today.breaches and (weights - today.weights).abs().max() < 3 * lot + 2 * today.cost


def test_a_small_account_gets_the_nearest_orders_that_it_can_pay_for():
    today = SIXTY_FORTY.allocate(MARKET, holdings={"value": {"Cash": 2200}}, prices=PRICES)
    wanted = today.table.trade_value.to_numpy()[:2]
    spent = np.array(list(itertools.product(range(200), range(5)))) * [12.5, 480]
    spent = spent[1.002 * spent.sum(axis=1) <= 2200]
    gaps = ((spent - wanted) ** 2).sum(axis=1) + (spent - wanted).sum(axis=1) ** 2
    assert today.orders.value.tolist() == spent[gaps.argmin()].tolist()


def test_shares_money_and_a_statement_give_the_same_orders(tmp_path):
    (tmp_path / "statement.csv").write_text(
        'Symbol,Quantity,Last Price,Market Value\nS1,1000,12.50,"12,500.00"\nS3,237,75.25,"17,834.25"\n'
        'Cash,--,--,"9,000.00"\nTotal,,,"39,334.25"\n'
    )
    ways = (
        {"shares": {"S1": 1000, "S3": 237, "Cash": 9000}},
        {"shares": {"S1": 1000, "S3": 237}, "value": {"Cash": 9000}},
        pd.Series({"S1": 12_500, "S3": 17_834.25, "Cash": 9000}, name="Value"),
        tmp_path / "statement.csv",
    )
    for holdings in ways:
        today = SIXTY_FORTY.allocate(MARKET, holdings=holdings, prices=PRICES, lots={"S1": 100, "S3": 100})
        assert today.wealth == pytest.approx(39_334.25)
        assert today.orders.shares.to_dict() == {"S1": 900, "S2": 32, "S3": -237}


def test_an_asset_that_is_not_traded_has_no_order_and_needs_no_price():
    study = bl.Study({"s": bl.Hold(bl.FixedWeights({"S1": 0.5, "S2": 0.3, "S3": 0.2}))}, cost_bps=50)
    held = {"value": {"S1": 5e5, "S2": 4e5, "S3": 1e5}}
    today = study.allocate(MARKET, holdings=held, prices={"S2": 10, "S3": 10, "Other": 3, "S4": np.nan})
    assert list(today.orders.index) == ["S2", "S3"]


def test_a_delisted_holding_is_not_spent():
    prices = 100 * (1 + MARKET.history().returns.fillna(0)).cumprod()
    prices.iloc[-12:, 7] = np.nan
    held = {"value": {"S8": 5e4, "Cash": 5e4}}
    today = SIXTY_FORTY.allocate(bl.Market(prices), holdings=held, prices=PRICES)
    assert 49_000 < today.orders.value.sum() * 1.002 <= 50_000


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"holdings": {"S1": 900, "Cash": 100}}, "shares or money"),
        ({"holdings": {"weight": {"S1": 1}}}, "shares or money"),
        ({"holdings": None}, "need holdings"),
        ({"prices": None}, "with their prices"),
        ({"prices": None, "lots": 100}, "need prices"),
        ({"prices": PRICES.drop("S1")}, "no price for 'S1'"),
        ({"prices": PRICES.drop("S2")}, "no price for 'S2'"),
        ({"prices": PRICES.rename("Adj Close")}, "trade at today"),
        ({"prices": -PRICES}, "above zero"),
        ({"holdings": {"shares": {"S1": 900, "S2": np.nan}}}, "has no number"),
        ({"lots": 0}, "number of shares in a lot"),
        ({"lots": np.nan}, "number of shares in a lot"),
        ({"lots": {"S1": 0}}, "above zero"),
        ({"lots": {"S11": 100}}, "Unknown assets"),
        ({"holdings": {"shares": {"S1": 800}, "value": {"S1": 100}}}, "shares times price"),
    ],
)
def test_nothing_is_guessed(given, message):
    with pytest.raises((bl.DataError, bl.ConfigError), match=message):
        SIXTY_FORTY.allocate(MARKET, **{"holdings": {"shares": {"S1": 900}}, "prices": PRICES} | given)


def test_the_command_saves_a_list_for_a_broker(tmp_path):
    (tmp_path / "a.toml").write_text(
        'market_weights = { "0050" = 0.5, "=1+1" = 0.5 }\ncost_bps = 0\n'
        'covariance = { assets = ["0050", "=1+1"], matrix = [[0.04], [0, 0.04]] }\n'
        '[allocate]\nholdings.shares = { "=1+1" = 1000 }\nprices = "last.csv"\nlots = 7\n'
    )
    (tmp_path / "last.csv").write_text("ticker,adj close,close\n0050,1,20\n=1+1,1,10\n")
    out = tmp_path / "out"
    done = CliRunner().invoke(app, ["allocate", str(tmp_path / "a.toml"), "--lots", "50", "--out", str(out)])
    assert done.exit_code == 0, done.output
    assert (out / "orders.csv").read_text().splitlines() == [
        '"asset","side","quantity","price","value"',
        '"\'=1+1","SELL",500,10.0,5000.0',
        '"0050","BUY",250,20.0,5000.0',
    ]
    assert pd.read_parquet(out / "orders.parquet").asset.tolist() == ["0050", "=1+1"]

    without = SIXTY_FORTY.allocate(MARKET)
    without.save(out, overwrite=True)
    assert without.orders is None and not list(out.glob("orders.*"))
    (out / "orders.csv").write_text("mine")
    without.save(out)
    with pytest.raises(bl.StorageError, match="did not write"):
        SIXTY_FORTY.allocate(MARKET, holdings={"shares": {"S1": 900}}, prices=PRICES).save(
            out, overwrite=True
        )

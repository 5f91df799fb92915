"""Calendar years, periods, drawdowns and holdings, as `Result` gives them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markets import FREE, market_of, random_prices, with_holes
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.analysis.crises import CRISES
from blresearch.present.report.weights import kept_decisions
from blresearch.results import measures
from blresearch.results.holdings import PositionReader


def holding(returns, dates):
    """The result of holding one asset that has these returns, after a first bar on which it is bought."""
    market = bl.Market(returns=pd.DataFrame({"A": [0.0, *returns]}, dates))
    return bl.Study({"a": bl.Hold(bl.EqualWeight())}, cost_bps=0, lag=0, rebalance=1).run(market)


@pytest.fixture(scope="module")
def small():
    returns = [-0.1, 0.2, 0.05, -0.25, 0.1, -0.2, 0.6, -0.05]  # 2007-12 to 2008-07.
    return holding(returns, pd.date_range("2007-11-30", periods=9, freq="ME"))


def test_calendar_years_and_periods(small):
    assert small.calendar().a.to_dict() == pytest.approx({2007: -0.1, 2008: 1.26 * 0.66 * 1.52 - 1})
    periods = {"spring": ("2008-03", "2008-05"), "day": ("2008-01-31",) * 2, "all": ("2007-12", "2008-07")}
    periods |= {"early": ("2007-11", "2007-12"), "late": ("2008-07", "2008-08"), "never": (1999, 1999)}
    whole = small.summary().final_wealth.a - 1
    assert_allclose(small.periods(periods).a, [-0.34, 0.2, whole, np.nan, np.nan, np.nan])
    assert_allclose(small.periods(periods, partial=True).a, [-0.34, 0.2, whole, -0.1, -0.05, np.nan])
    assert small.periods(partial=True).a.to_dict() == pytest.approx({"Global financial crisis": whole})


def test_a_year_that_ends_on_a_friday_is_whole():
    dates = pd.bdate_range("2021-12-31", "2022-12-30")
    result = holding(np.full(len(dates) - 1, 0.001), dates)
    assert result.periods({"2022": ("2022", "2022")}).a.item() == pytest.approx(result.calendar().a[2022])


def test_drawdowns_have_their_dates(small):
    table = small.drawdowns()
    assert table.depth.tolist() == pytest.approx([-0.34, -0.1, -0.05])
    assert table[["peak", "trough", "recovery"]].astype(str).fillna("").to_numpy().tolist() == [
        ["2008-02-29", "2008-05-31", "2008-06-30"],
        ["2007-11-30", "2007-12-31", "2008-01-31"],
        ["2008-06-30", "2008-07-31", ""],
    ]
    assert small.drawdowns("a", top=1).depth.item() == pytest.approx(small.summary().max_drawdown.a)


@given(st.lists(st.sampled_from([-1, -0.5, -0.25, 0, 0.25, 1, 3]), min_size=1, max_size=30))
def test_drawdowns_match_a_plain_walk(returns):
    dates = pd.date_range("2000-01-01", periods=len(returns) + 1)
    wealth, high, peak, falls = 1.0, 1.0, 0, {}
    for bar, change in enumerate(returns, 1):
        wealth *= 1 + change
        if wealth >= high:
            falls.get(peak, [0] * 3)[2] = dates[bar]
            high, peak = wealth, bar
        elif wealth / high - 1 < falls.get(peak, [0])[0] - 1e-15:
            falls[peak] = [wealth / high - 1, dates[bar], pd.NaT]
    table = measures.drawdowns(pd.DataFrame({"a": returns}, dates[1:], dtype=float), dates[0], None)
    assert table.depth.is_monotonic_increasing
    table = table.sort_values("peak")
    assert table.peak.tolist() == [dates[peak] for peak in falls]
    assert table.depth.tolist() == pytest.approx([fall[0] for fall in falls.values()])
    assert [*table.trough, *table.recovery] == [fall[at] for at in (1, 2) for fall in falls.values()]


def test_each_crisis_is_a_deep_fall_of_the_us_market(shared):
    path = shared / "data/french/F-F_Research_Data_Factors_CSV.zip"
    months = pd.read_csv(path, header=None, names=range(5), dtype=str)
    months = months[months[0].str.fullmatch(r"\s*\d{6}\s*", na=False)].astype(float)
    market = pd.Series(
        (months[1] + months[4]).to_numpy() / 100,
        pd.to_datetime(months[0].astype(int).astype(str), format="%Y%m"),
    )
    for start, end in CRISES.values():
        wealth = (1 + market[start:end]).cumprod()
        assert wealth.iloc[-1] == wealth.min() < 0.87 and wealth.max() < 1


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("periods", [{"x": ("2009", "2008")}], "Swap them"),
        ("periods", [{"x": "2008"}], "needs a start and an end"),
        ("periods", [{"x": ("1/10/2007", "2008")}], "year first"),
        ("periods", [("2007", "2008")], "as a dict"),
        ("drawdowns", ["b"], "no strategy 'b'"),
        ("holdings", ["a", "2001"], "first decision is on 2007-11-30"),
        ("holdings", ["a", "soon"], "date must be"),
    ],
)
def test_mistakes_are_named(small, method, arguments, message):
    with pytest.raises(bl.ConfigError, match=message):
        getattr(small, method)(*arguments)


def test_trades_add_up_to_the_ledger_s_turnover_through_halts_delistings_and_fees():
    market = market_of(with_holes(random_prices(bars=300, freq="B")))
    views = [bl.Reversal()]
    strategies = {
        "bl": bl.BlackLitterman(
            covariance=bl.Sample(30), views=views, confidence=bl.Idzorek(0.01), constraints=FREE
        ),
        "equal": bl.Hold(bl.EqualWeight()),
    }
    result = bl.Study(strategies, rebalance=7, lag=2, cost_bps=40, borrow_bps=300, financing_bps=100).run(
        market
    )
    assert {"delisting", "halt"} <= set(result.events.kind)
    for name in strategies:
        trades, booked = PositionReader(result).positions(name).trade.dropna(), result.wide("turnover")[name]
        turnover = booked.iloc[booked.index.searchsorted(result.trade_dates.dropna(), "right")]
        assert_allclose(trades.abs().sum(axis=1), turnover, atol=1e-10)


def test_active_weights_are_against_the_benchmark_or_else_the_prior():
    market, strategy = market_of(random_prices()), bl.BlackLitterman(views=[bl.View({"A0": 1}, 0.1)])
    others = {"equal": bl.Hold(bl.EqualWeight()), "market": bl.Hold(bl.MarketCap())}
    result = bl.Study({"bl": strategy} | others).run(market)
    day = result.weights["bl"].index[-5]
    table, caps = result.holdings("bl", day + pd.Timedelta(days=3)), result.weights["market"].loc[day]
    assert table.attrs == {"date": day, "trade_date": day, "benchmark": "market"}
    assert_allclose(table.active, result.weights["bl"].loc[day] - caps)
    means = result.table("expected_returns", "bl").query("date == @day")
    assert_allclose(table[["prior", "posterior"]], means[["prior", "posterior"]])
    assert_allclose(bl.Study({"bl": strategy}).run(market).holdings("bl", day).benchmark, caps)
    named = bl.Study({"bl": strategy} | others, benchmark="equal").run(market)
    assert_allclose(named.holdings("bl").benchmark, 1 / len(caps))


@given(decisions=st.integers(1, 3000), most=st.integers(1, 700))
def test_a_page_keeps_the_latest_decisions_and_spreads_the_rest(decisions, most):
    rows = kept_decisions(decisions, most)
    assert len(rows) == min(decisions, most) and (np.diff(rows) > 0).all() and rows[-1] == decisions - 1

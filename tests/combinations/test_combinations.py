"""What must hold for any sensible combination of features.

`BLRESEARCH_COMBINATIONS=500 pytest tests/combinations` tries more of them.
"""

import os
from functools import lru_cache

import numpy as np
import pandas as pd
import pytest
from combinations.cases import Case
from numpy.testing import assert_allclose

SEEDS = range(int(os.environ.get("BLRESEARCH_COMBINATIONS", "30")))


@pytest.fixture(scope="module", params=SEEDS)
def case(request):
    return Case(request.param)


@lru_cache(maxsize=1)
def backtest(case):
    study, market = case.build()
    return study.run(market)


def a_decision(case):
    """One of the backtest's later decision dates, and the last date of the inputs that are known on it."""
    dates = backtest(case).weights["it"].index
    date = dates[case.dice.random("date").integers(len(dates) // 2, len(dates))]
    return date, known_on(date)


def known_on(bar):
    """The weekend that ends a month belongs to its last bar."""
    return bar + pd.offsets.MonthEnd(0) if (bar + pd.offsets.BDay()).month != bar.month else bar


def test_later_rows_change_no_earlier_decision(case):
    whole = backtest(case).weights["it"]
    row = case.dates.get_loc(whole.index[len(whole) // 2]) + 3
    study, market = case.build(until=known_on(case.dates[min(row, len(case.dates) - 2)]))
    early = study.run(market).weights["it"]
    assert len(early) >= len(whole) // 2
    assert_allclose(early, whole.loc[early.index, early.columns], rtol=0, atol=1e-10, err_msg=repr(case))


def test_a_least_trade_as_large_as_the_band_is_within_it_in_any_column_order():
    case = Case(167)
    strategy = case.build()[0].strategies["it"]
    assert strategy.constraints.min_trade == strategy.band
    test_column_order_and_price_scale_change_nothing(case)


def test_column_order_and_price_scale_change_nothing(case):
    random, result = case.dice.random("order"), backtest(case)
    order, scales = random.permutation(case.names).tolist(), 10 ** random.uniform(-1, 2, len(case.names))
    study, market = case.build(order=order, scales=scales)
    other = study.run(market)
    assert_allclose(other.weights["it"][case.names], result.weights["it"], atol=1e-5, err_msg=repr(case))
    assert_allclose(other.returns, result.returns, atol=1e-5, err_msg=repr(case))


def test_with_no_views_it_holds_its_prior(case):
    study, market = case.build(views=False)
    weights = study.run(market).weights
    assert_allclose(weights["it"], weights["prior"], rtol=0, atol=1e-7, err_msg=repr(case))


def test_allocate_agrees_with_the_backtest(case):
    """Its last decision is always the backtest's. Without a lag, the tables give today's holdings too."""
    result, (date, until) = backtest(case), a_decision(case)
    weights, traded = result.weights["it"], result.holdings("it", date)
    held = (traded.weight - traded.trade).fillna(0).round(14)
    money = 1e6 * pd.Series({**held[held != 0], "Cash": 1 - held.sum()}, name="value")
    study, market = case.build(until=until)
    table = study.allocate(market, holdings=money).table
    table = table.reindex(case.names).fillna(0)
    assert_allclose(table.previous, weights.shift().loc[date], rtol=0, atol=1e-7, err_msg=repr(case))
    if case.dice.chosen["lag"] == 0 and np.isfinite(traded.trade).all():
        # Paying for the other trades raises a halted asset's weight, so the tables give its holding roughly.
        halt = ((result.events.date == date) & (result.events.kind == "frozen")).any()
        tolerance = 1e-3 if halt else 1e-6
        assert_allclose(table.weight, weights.loc[date], rtol=0, atol=tolerance, err_msg=repr(case))

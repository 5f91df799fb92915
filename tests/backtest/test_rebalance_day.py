"""`rebalance_offset` moves each decision within its period."""

import numpy as np
import pandas as pd
import pytest
from markets import market_of, random_prices

import blresearch as bl

HOLD = {"s": bl.Hold(bl.EqualWeight())}


def decisions(prices, **settings):
    return bl.Study(HOLD, **settings).run(market_of(prices)).weights["s"].index


def with_holidays(bars=300):
    prices = random_prices(bars=bars, freq="B")
    return prices[prices.index.day != 25]


@pytest.mark.parametrize(
    ("rebalance", "period", "offset"), [("1m", "M", 10), ("1w", "W", 2), ("3m", "Q", 40)]
)
def test_decisions_fall_so_many_bars_before_the_last_of_each_period(rebalance, period, offset):
    prices = with_holidays()
    ends = pd.Series(range(len(prices))).groupby(prices.index.to_period(period)).max().to_numpy()[:-1]
    expected = prices.index[ends[ends >= offset] - offset]
    assert list(decisions(prices, rebalance=rebalance, rebalance_offset=offset))[: len(expected)] == list(
        expected
    )


@pytest.mark.parametrize(
    ("freq", "rebalance", "offset"), [("B", "1m", 10), ("W-FRI", "1m", 2), ("ME", "1y", 7)]
)
def test_an_unfinished_period_has_its_decision(freq, rebalance, offset):
    prices, settings = random_prices(bars=90, freq=freq), {"rebalance": rebalance, "rebalance_offset": offset}
    whole = decisions(prices, lag=0, **settings)
    for bars in range(60, 85):
        assert list(decisions(prices[:bars], lag=0, **settings)) == list(
            whole[whole < prices.index[bars - 1]]
        )


def test_a_count_of_bars_moves_back_from_the_start():
    prices = random_prices(bars=40)
    rows = prices.index.get_indexer(
        decisions(prices, rebalance=5, rebalance_offset=2, start=prices.index[10])
    )
    assert rows.tolist() == [13, 18, 23, 28, 33, 38]


def test_an_offset_of_a_whole_period_is_refused():
    with pytest.raises(
        bl.ConfigError, match="rebalance_offset must be below 1, the bars in a period of '1m'"
    ):
        decisions(random_prices(), rebalance_offset=1)


def test_holidays_after_a_cut_are_not_taken_for_look_ahead():
    study = bl.Study({"s": bl.MeanVariance(bl.Sample(40), bl.Momentum(30, 0))}, rebalance_offset=12)
    assert study.audit(market_of(with_holidays(160)), dates=4, replay=False).passed


def test_allocate_keeps_the_phase_of_the_whole_study():
    prices = random_prices(bars=70)
    strategies = {"s": bl.MinimumVariance(bl.Sample(12)), "slow": bl.MinimumVariance(bl.Sample(25))}
    study = bl.Study(strategies, rebalance=5, rebalance_offset=2)
    panel = market_of(prices).panel
    narrow = study.narrowed("s", panel, today=True)
    assert np.array_equal(narrow.plan(panel).setup.decisions, study.plan(panel).setup.decisions)

"""The as-of join, against a plain loop."""

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st
from markets import random_prices

import blresearch as bl
from blresearch.market.as_of import as_of

PANEL = bl.Market(random_prices(0, 2, 90, "B")).panel
# No month ends here: they have a rule of their own.
DAYS = [day for day in pd.date_range(PANEL.dates[5], periods=140) if not day.is_month_end and day.day < 27]


@settings(max_examples=40)
@given(st.lists(st.sampled_from(DAYS), min_size=1, max_size=8), st.none() | st.integers(1, 20), st.randoms())
def test_each_bar_takes_the_latest_row_that_is_young_enough(days, life, random):
    days.sort()
    expected = []
    for bar, date in enumerate(PANEL.dates):
        row = sum(day <= date for day in days) - 1
        age = sum(each >= days[row] for each in PANEL.dates[:bar])
        expected.append(row if life is None or age < life else -1)
    joined = as_of(pd.DatetimeIndex(days), PANEL, life=life)
    assert joined.rows.tolist() == expected
    assert joined.take(np.arange(len(days))[:, None], -1)[:].ravel().tolist() == expected
    order = random.sample(range(len(days)), len(days))
    shuffled = as_of(pd.DatetimeIndex(days)[order], PANEL, life=[life] * len(days))
    assert (shuffled.start == joined.start[order]).all() and (shuffled.stop == joined.stop[order]).all()


def test_a_lag_and_a_life_in_months_follow_the_calendar():
    days = pd.DatetimeIndex(["2001-01-15", "2001-01-15", "2001-03-31"])  # The last is a Saturday.
    joined = as_of(days, PANEL, lag="1m", life=["1m", 2, None])
    assert PANEL.dates[joined.start].strftime("%m-%d").tolist() == ["02-15", "02-15", "04-30"]
    assert PANEL.dates[joined.stop[:2]].strftime("%m-%d").tolist() == ["03-15", "02-19"]
    assert joined.stop[2] == len(PANEL.dates) and joined.known[2] == pd.Timestamp("2001-03-30")


def test_a_signal_from_before_the_market_has_aged():
    prices = random_prices(0, 2, 24, "ME")
    old = pd.DataFrame(1.0, pd.DatetimeIndex(["1995-01-31", prices.index[12]]), prices.columns)
    values = bl.Market(prices, signals={"s": old}, signal_max_age="3m").panel.signals["s"][:]
    assert np.flatnonzero(values[:, 0] == 1).tolist() == [12, 13, 14, 15]

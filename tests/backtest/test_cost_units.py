"""Spreads and fees that are not given in basis points."""

import pandas as pd
import pytest
from markets import random_prices, run_one
from numpy.testing import assert_allclose

import blresearch as bl

MARKET, EQUAL = bl.Market(random_prices(0, 2, 12)), bl.Hold(bl.EqualWeight())


def test_the_unit_in_a_series_name_is_used():
    spreads = pd.Series({"A0": 0.1, "A1": 0.1}, name="spread (%)")
    assert_allclose(*(run_one(EQUAL, MARKET, cost_bps=each).returns for each in (spreads, 10)))


@pytest.mark.parametrize("fee", ["borrow_bps", "financing_bps"])
def test_an_annual_fee_in_decimals_is_refused(fee):
    with pytest.raises(bl.ConfigError, match="write 300"):
        run_one(EQUAL, MARKET, **{fee: 0.03})

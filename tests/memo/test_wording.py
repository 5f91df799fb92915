"""The sentences that lead the memo."""

import pandas as pd
from markets import market_of, random_prices

import blresearch as bl

PRICES = random_prices(3, 5, 84)


def summary(strategy):
    return bl.Study({"bl": strategy}).allocate(market_of(PRICES)).summary()


def test_a_view_is_said_to_have_ended_only_if_it_has():
    rows = {"Date": PRICES.index[-2:], "Name": "Call", "View": "A0", "Value": ["20%", "closed"]}
    assert "the end of the view “Call”" in summary(
        bl.BlackLitterman(views=bl.ForecastTable(pd.DataFrame(rows)))
    )
    turning = pd.DataFrame([[0.3, 0, 0, 0, 0.1], [0, 0.3, 0, 0, 0.1]], PRICES.index[-2:], PRICES.columns)
    plug_in = bl.MeanVariance(forecasts=bl.ForecastTable(turning, name="Model"))
    assert "the change in the view “Model”" in summary(plug_in)

import numpy as np
import plain
import pytest
from markets import FREE, random_prices

import blresearch as bl

PAIR = bl.View({"A0": 1, "A1": -1}, 0.05)


@bl.component
class Twice:
    """Two views that share a name."""

    def forecast(self, history):
        return [bl.View("A2", 0.1), bl.View("A2", -0.3)]


def run(prices, views, rule, **options):
    strategy = bl.BlackLitterman(
        covariance=bl.Sample(24), prior=bl.EqualWeight(), views=views, confidence=rule, constraints=FREE
    )
    return bl.Study({"s": strategy}, **options).run(bl.Market(prices))


@pytest.mark.parametrize(("step", "lag"), [(1, 0), (3, 1), (1, 2)])
def test_omega_is_the_mean_squared_error_of_ended_periods(step, lag):
    prices = random_prices(assets=4, bars=80)
    prices.iloc[:20, 3] = np.nan
    returns = prices.pct_change()
    views = [bl.HistoricalMean(12), PAIR]
    result = run(prices, views, bl.ForecastError(min_periods=4), rebalance=step, lag=lag)
    means = result.by_asset("posterior", "expected_returns", "s")
    priors = result.by_asset("prior", "expected_returns", "s")
    made, moved = [], 0
    for date, found in means.iterrows():
        row = prices.index.get_loc(date)
        past = returns.iloc[row - 23 : row + 1].dropna(axis=1)
        today = {name: ((past.columns == name) * 1.0, 12 * past[name].iloc[-12:].mean()) for name in past}
        today["pair"] = ((past.columns == "A0") - 1.0 * (past.columns == "A1"), 0.05)
        errors = {name: [] for name in today}
        for earlier, forecasts in made:
            if earlier + lag + step <= row:
                realised = (prices.iloc[earlier + lag + step] / prices.iloc[earlier + lag] - 1) * 12 / step
                realised["pair"] = realised["A0"] - realised["A1"]
                for name, (_, value) in forecasts.items():
                    errors[name].append(realised[name] - value)
        made.append((row, today))
        covariance = 12 * past.cov().to_numpy()
        wanted = priors.loc[date, past.columns].to_numpy()
        if ready := [name for name in today if len(errors[name]) >= 4]:
            picks, values = (np.array([today[name][part] for name in ready]) for part in (0, 1))
            omega = np.diag([np.mean(np.square(errors[name])) for name in ready])
            wanted, moved = plain.posterior(covariance, wanted, picks, values, omega, 0.05)[0], moved + 1
        np.testing.assert_allclose(found[past.columns], wanted, atol=1e-11)
    assert 10 < moved < len(means)


def test_views_that_share_a_name_pool_their_errors():
    prices = random_prices(assets=4, bars=60)
    realised = 12 * prices["A2"].pct_change()
    found = run(prices, [Twice()], bl.ForecastError()).confidence["confidence"].iloc[-1]
    omega = np.mean([(realised.iloc[25:-1] - value) ** 2 for value in (0.1, -0.3)])
    doubt = 0.05 * realised.iloc[-25:-1].var() / 12
    assert found == pytest.approx(doubt / (doubt + omega))

"""Annual fees on long positions, and the summary's CVaR and beta."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from markets import FREE, random_prices
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.replay import replay_gap

PRICES = random_prices(6, 4, 110, "ME")
MARKET = bl.Market(PRICES, cash_rate=0.02)
FEES = {"A1": 150, "A2": 40}
RATES = np.array([0, 0.015, 0.004, 0])
BOOK = {"A0": 0.5, "A1": 0.7, "A2": -0.2}


def test_long_positions_pay_and_short_ones_earn_nothing():
    result = bl.Study({"s": bl.Hold(bl.FixedWeights(BOOK))}, cost_bps=0, fee_bps=FEES).run(MARKET)
    gross = PRICES.pct_change().iloc[:, :3] @ pd.Series(BOOK)
    assert_allclose(result.returns.s, gross[result.returns.index] - 0.7 * 0.015 / 12, atol=1e-14)
    assert result.summary().cost.s == pytest.approx(0.7 * 0.015)
    assert_allclose(result.attribution.query("source == 'costs'")["return"], -0.7 * 0.015 / 12)


def test_a_dated_fee_holds_until_the_next_and_replays():
    fees = pd.DataFrame({"A1": [100.0, 300.0]}, PRICES.index[[0, 50]])
    for given in (FEES, fees):
        result = bl.Study({"s": bl.Hold(bl.FixedWeights(BOOK))}, "3m", fee_bps=given).run(MARKET)
        assert replay_gap(result, "s") < 1e-10
    paid = result.wide("financing").s
    assert paid[PRICES.index[51] :].mean() == pytest.approx(3 * paid[: PRICES.index[50]].mean(), rel=0.05)


@pytest.mark.parametrize("limits", [bl.Constraints(), bl.Constraints(min_cash=0)])
@pytest.mark.parametrize("views", [[], [bl.View({"A0": 1, "A3": -1}, 0.01)]])
def test_a_fee_is_a_lower_expected_return_with_views_or_without(limits, views):
    strategy = bl.BlackLitterman(bl.Sample(36), prior=bl.EqualWeight(), views=views, constraints=limits)
    today = bl.Study({"s": strategy}, fee_bps=FEES).allocate(MARKET)
    covariance = 12 * MARKET.returns.sub(MARKET.cash_returns, axis=0).tail(36).cov()
    expected = bl.optimize(today.table.posterior - RATES, covariance, constraints=limits)
    assert_allclose(today.weights, expected, atol=1e-9)
    charged = bl.optimize(today.table.posterior, covariance, constraints=limits, fee_bps=FEES)
    assert_allclose(charged, expected, atol=1e-9)
    assert today.weights.A1 < 0.24


@pytest.mark.parametrize(("fees", "message"), [({"A9": 50}, "Unknown assets"), ({"A1": 0.015}, "write 150")])
def test_bad_fees_are_refused(fees, message):
    with pytest.raises(bl.Error, match=message):
        bl.Study({"s": bl.Hold(bl.EqualWeight())}, fee_bps=fees).run(MARKET)


def assert_cvar_and_beta(result):
    for name, row in result.summary().iterrows():
        bars = result.table("returns", name)
        losses = -bars["return"]
        assert row.cvar == pytest.approx(min(at + (losses - at).clip(lower=0).mean() / 0.05 for at in losses))
        benchmark = bars.benchmark_return - bars["return"] + bars.excess_return
        assert row.beta == pytest.approx(bars.excess_return.cov(benchmark) / benchmark.var())


def test_the_summary_has_cvar_and_beta():
    strategies = {"equal": bl.Hold(bl.EqualWeight()), "s": bl.MeanVariance(bl.Sample(36), constraints=FREE)}
    assert_cvar_and_beta(bl.Study(strategies).run(MARKET))
    assert np.isnan(bl.Study({"cash": bl.Hold(bl.Cash())}).run(MARKET).summary().beta.cash)


@pytest.mark.parametrize("folder", ["format_1", "format_2"])
def test_earlier_releases_runs_gain_them(folder):
    assert_cvar_and_beta(bl.load_result(Path(__file__).parents[1] / "results" / folder))

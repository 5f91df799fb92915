"""A strategy decides the same alone, beside others and in `allocate`, even if users' code keeps state."""

import weakref

import numpy as np
import pandas as pd
import pytest
from markets import market_of, random_prices, run_one, with_holes
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import blresearch as bl
from blresearch.analysis.inference.comparison import benchmark_strategy
from blresearch.backtest import walk
from blresearch.core.components import key

PRICES = random_prices(3, 6, 70)
PRICES.iloc[:50, 5] = np.nan
MARKET, RISK = market_of(PRICES), bl.LedoitWolf(24)


class Counting:
    """A benchmark that leans a little less each time that it is called."""

    normalize, calls = True, 0

    def weights(self, history, covariance):
        self.calls += 1
        return pd.Series(np.arange(len(covariance)) + self.calls / 10, covariance.index)


@pytest.mark.parametrize("buy_and_hold", [False, True])
def test_a_hold_with_a_covariance_claims_a_volatility_alone(buy_and_hold):
    hold = bl.Hold(bl.EqualWeight(), RISK, buy_and_hold=buy_and_hold)
    alone = run_one(hold, MARKET).table("diagnostics", "s")
    beside = bl.Study({"s": hold, "least": bl.MinimumVariance(RISK)}).run(MARKET).table("diagnostics", "s")
    assert alone.claimed_volatility.gt(0).all()
    assert_allclose(alone.claimed_volatility, beside.claimed_volatility)


def test_a_users_benchmark_is_called_once_a_date_when_it_is_also_levered():
    own = Counting()
    both = bl.Study({"s": bl.Hold(own, RISK), "levered": bl.Hold(own, RISK, target_volatility=0.1)})
    assert_frame_equal(both.run(MARKET).weights["s"], run_one(bl.Hold(own, RISK), MARKET).weights["s"])


def test_a_variance_of_nan_leaves_an_asset_out():
    class Diagonal:
        window = 24

        def covariance(self, history):
            variances = 12 * history.returns.tail(24).var(skipna=False)
            return pd.DataFrame(np.diag(variances), variances.index, variances.index)

    weights = run_one(bl.MinimumVariance(Diagonal()), MARKET).weights["s"]
    precisions = 1 / PRICES.pct_change().loc[: weights.index[-1]].tail(24).var(skipna=False)
    assert_allclose(weights.iloc[-1], (precisions / precisions.sum()).fillna(0), atol=1e-10)


class Equal:
    def __init__(self, band):
        self.band = band

    def decide(self, history, holdings):
        return pd.Series(0.5, ["A0", "A1"])


def test_a_policys_bands_go_by_name():
    bands = pd.Series([0.9, 0.9, 0.9, 0.9, 0.9, 0.001], PRICES.columns[::-1])
    named, series = (run_one(Equal(each), MARKET).weights["s"] for each in (bands.to_dict(), bands))
    assert_frame_equal(series, named)
    with pytest.raises(bl.ConfigError, match="Equal: band should be greater than 0"):
        run_one(Equal(-0.1), MARKET)


def test_a_key_outlives_its_object():
    assert len({key(Counting()) for _ in range(5)}) == 5


def test_a_policy_that_is_called_hold_is_not_taken_for_the_benchmark():
    hold = type("Hold", (Equal,), {})(None)
    result = bl.Study({"own": hold, "market": bl.Hold(bl.MarketCap())}).run(MARKET)
    assert benchmark_strategy(result) == "market"


class Widening:
    """A risk model that adds more to the diagonal each time that it is called."""

    window, calls = 24, 0

    def covariance(self, history):
        self.calls += 1
        sample = 12 * history.returns.tail(24).dropna(axis=1).cov()
        return sample + np.eye(len(sample)) * self.calls / 1000


class Wavering:
    calls = 0

    def forecast(self, history):
        self.calls += 1
        return history.returns.tail(12).sum() * np.sin(self.calls)


@pytest.mark.parametrize(
    "strategy",
    [
        bl.MinimumVariance(Widening()),
        bl.Hold(Counting(), RISK, target_volatility=0.1),
        bl.Resampled(bl.BlackLitterman(RISK, prior=Counting()), draws=2),
        bl.BlackLitterman(RISK, views=[Wavering()], confidence=bl.Idzorek(0.1)),
    ],
)
def test_allocate_is_the_backtest_even_if_users_code_keeps_state(strategy):
    study = bl.Study({"s": strategy, "slow": bl.MinimumVariance(bl.LedoitWolf(36))})
    targets = study.run(MARKET).weights["s"].iloc[-3]
    today = study.allocate(MARKET, "s", date=targets.name).weights
    assert_allclose(today.reindex(targets.index, fill_value=0), targets, atol=1e-9)


def test_a_strategy_that_learns_does_not_show_its_early_dates_to_anothers_risk_model():
    risk = Widening()
    strategies = {"s": bl.MinimumVariance(risk), "learns": bl.BlackLitterman(risk, views=[bl.Momentum()])}
    alone = run_one(strategies["s"], MARKET, start="2005")
    assert_frame_equal(bl.Study(strategies, start="2005").run(MARKET).weights["s"], alone.weights["s"])


def test_claimed_tracking_error_counts_the_benchmarks_young_members():
    young = bl.FixedWeights({"A5": 1})
    strategies = {"s": bl.MinimumVariance(RISK, benchmark=young), "young": bl.Hold(young, RISK)}
    last = bl.Study(strategies).run(MARKET).diagnostics.groupby("strategy", observed=True).last()
    # The two portfolios are far from perfectly correlated, and the young asset has risk of its own.
    own, theirs = last.claimed_volatility[["s", "young"]]
    assert last.claimed_tracking_error["s"] != pytest.approx(own)
    assert abs(own - theirs) < last.claimed_tracking_error["s"] < own + theirs


def test_the_cycles_that_users_code_leaves_are_collected_during_the_run():
    alive, counts = weakref.WeakSet(), []

    class Litters(Equal):
        def decide(self, history, holdings):
            for _ in range(200):
                litter = Equal(None)
                litter.band = litter
                alive.add(litter)
            counts.append(len(alive))

    run_one(Litters(None), MARKET)
    assert max(counts) < 200 * len(counts) / 3


def test_a_benchmark_that_fails_once_stops_its_own_strategy_only():
    asked = []

    class Flaky:
        def weights(self, history, covariance):
            asked.append(history.date)
            if len(asked) == 3:
                raise ValueError("no weights today")
            return pd.Series(0.25, covariance.index)

    strategies = {f"mv{delta}": bl.MeanVariance(bl.Sample(), risk_aversion=delta) for delta in (2, 3, 4)}
    study = bl.Study(strategies | {"flaky": bl.BlackLitterman(bl.Sample(), prior=Flaky())})
    with pytest.raises(bl.Error, match="no weights today") as caught:
        study.run(bl.Simulated(assets=4, years=6, frequency="monthly"))
    assert caught.value.result.strategies == list(strategies)


@pytest.mark.parametrize(
    "strategy",
    [
        bl.BlackLitterman(
            bl.ShrunkCorrelation("1y", min_history="6m"),
            bl.EqualWeight(),
            [bl.Momentum("6m"), bl.Reversal()],
            constraints=bl.Constraints(max_tracking_error=0.02),
            on_failure="hold",
        ),
        bl.EntropyPooling(bl.Sample("1y"), bl.EqualWeight()),
        bl.MeanVariance(bl.Exponential("1y"), constraints=bl.Constraints(max_cvar=0.2), on_failure="hold"),
    ],
    ids=["learning", "pooling", "cvar"],
)
def test_taking_dates_in_blocks_changes_no_weight(strategy, monkeypatch):
    market = bl.Market(prices=with_holes(random_prices(assets=6, bars=900, freq="B")))
    results = []
    for dates in (1, 7):
        monkeypatch.setattr(walk, "_BLOCK_DATES", dates)
        results.append(bl.Study({"one": strategy}, cost_bps=10).run(market))
    singly, in_blocks = results
    assert_frame_equal(in_blocks.weights["one"], singly.weights["one"], atol=1e-10, rtol=0)
    assert_frame_equal(in_blocks.events, singly.events)


def test_a_risk_model_that_fails_inside_a_block_is_blamed_on_its_own_date():
    market = bl.Market(prices=random_prices(assets=4, bars=600, freq="B"))
    days = bl.Study({"least": bl.MinimumVariance(bl.Sample("1y"))}).run(market).weights["least"].index
    bad = market.history(days[5]).excess_returns.iloc[-1].to_numpy()

    @bl.component
    class Failing(bl.Sample):
        def estimate(self, moments, periods_per_year):
            if (moments.data[-1] == bad).all():
                raise ArithmeticError("no estimate")
            return super().estimate(moments, periods_per_year)

    with pytest.raises(bl.Error, match=f"on {days[5]:%Y-%m-%d}.*no estimate"):
        bl.Study({"least": bl.MinimumVariance(Failing("1y"))}).run(market)

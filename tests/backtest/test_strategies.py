import numpy as np
import pandas as pd
import plain
import pytest
from markets import FREE, market_of, random_prices, run_one
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import blresearch as bl

PRICES = random_prices(5, 5, 64)
MARKET = market_of(PRICES)
EXCESS = PRICES.pct_change() - 0.02 / 12
DATE = PRICES.index[-2]
COVARIANCE = 12 * EXCESS.loc[:DATE].iloc[-36:].cov().to_numpy()


@bl.component
class Returns:
    what: object

    def forecast(self, history):
        return self.what


def last(strategy, column="posterior"):
    result = run_one(strategy, MARKET)
    return result.expected_returns.query("date == @DATE")[column].to_numpy(), result.weights["s"].loc[DATE]


@pytest.mark.parametrize(
    ("forecaster", "rows", "sign"),
    [
        (bl.Momentum(), slice(-12, -1), 1),
        (bl.Reversal(), slice(-1, None), -1),
        (bl.HistoricalMean("2y"), slice(-24, None), 1),
        (bl.HistoricalMean("expanding"), slice(None), 1),
    ],
)
def test_trailing_forecasts(forecaster, rows, sign):
    expected = sign * 12 * EXCESS.loc[:DATE].iloc[rows].mean()
    assert_allclose(forecaster.forecast(MARKET.history(DATE)), expected)
    assert_allclose(last(bl.MeanVariance(bl.Sample(36), forecaster))[0], expected)


@pytest.mark.parametrize("rule", [bl.HeLitterman(), bl.Haesen(0.3)])
def test_models_with_different_coverage_and_stated_views_combine(rule):
    own = pd.DataFrame({"value": [0.1, 0.0], "standard_error": [0.05, np.nan]}, ["A4", "A2"])
    views = [
        Returns(pd.Series({"A1": 0.2, "A0": -0.1, "A3": np.nan})),
        Returns(own),
        bl.View({"A0": 1, "A3": -1}, 0.04),
    ]
    strategy = bl.BlackLitterman(bl.Sample(36), views=views, confidence=rule, constraints=FREE)
    eye = np.eye(5)
    blocks = [eye[[1, 0]], eye[[2]], eye[[0]] - eye[[3]]]
    spreads = [0.05 * picks @ COVARIANCE @ picks.T for picks in blocks]
    omega = block_diag(
        *(each / 0.3 if isinstance(rule, bl.Haesen) else np.diag(np.diag(each)) for each in spreads), 0.0025
    )
    mean, _ = plain.posterior(
        COVARIANCE,
        last(strategy, "prior")[0],
        np.vstack([*blocks, eye[4]]),
        [0.2, -0.1, 0, 0.04, 0.1],
        omega,
        0.05,
    )
    posterior, weights = last(strategy)
    assert_allclose(posterior, mean, atol=1e-12)
    assert_allclose(weights, np.linalg.solve(2.5 * COVARIANCE, mean), atol=1e-10)


def test_a_certain_view_holds_exactly_beside_a_model_that_has_earned_confidence():
    market = bl.Simulated(assets=15, years=25, frequency="monthly", alpha=0.2).load()
    result = run_one(bl.BlackLitterman(views=[bl.Momentum(), bl.View("S03", 0.07, confidence=1)]), market)
    assert result.confidence.query("model == 'Momentum'").confidence.max() > 0
    assert_allclose(result.expected_returns.query("asset == 'S03'").posterior, 0.07, atol=1e-10)


def test_predictive_risk_and_the_sampling_rule():
    strategy = bl.BlackLitterman(bl.Sample(36), tau="sampling", risk="predictive", constraints=FREE)
    assert last(strategy)[1].sum() == pytest.approx(1 / (1 + (1 / 3) * (1 / 12)))


def test_a_market_premium_sets_the_risk_aversion_on_each_date():
    prior, weights = last(bl.BlackLitterman(bl.Sample(36), market_premium=0.04), "prior")
    assert prior @ weights == pytest.approx(0.04)


def test_a_forecaster_as_the_prior():
    strategy = bl.BlackLitterman(bl.Sample(36), bl.HistoricalMean(36), constraints=FREE)
    assert_allclose(last(strategy)[1], last(bl.MeanVariance(bl.Sample(36), constraints=FREE))[1], atol=1e-10)
    with pytest.raises(bl.EstimationError, match="no expected return for 'A1', 'A2', 'A3', 'A4'"):
        last(bl.BlackLitterman(prior=Returns({"A0": 0.1})))


def test_plug_in_averages_its_models_and_falls_back_on_the_window_mean():
    means = 12 * EXCESS.loc[:DATE].iloc[-36:].mean()
    models = [Returns({"A0": 0.1, "A1": 0.3}), Returns({"A0": 0.2}), bl.View({"A2": 1, "A3": -1}, 0.05)]
    middle = (means.A2 + means.A3) / 2
    assert_allclose(
        last(bl.MeanVariance(bl.Sample(36), models))[0], [0.15, 0.3, middle + 0.025, middle - 0.025, means.A4]
    )


def test_minimum_variance():
    solved = np.linalg.solve(COVARIANCE, np.ones(5))
    weights = run_one(
        bl.MinimumVariance(bl.Sample(36), constraints=bl.Constraints(long_only=False)), MARKET
    ).weights["s"]
    assert_allclose(weights.loc[DATE], solved / solved.sum(), atol=1e-10)


def test_risk_budgets():
    budgets = {"A4": 4, "A0": 2, "A1": 1, "A2": 1, "A3": 0}
    weights = run_one(bl.Hold(bl.RiskParity(budgets), bl.Sample(36)), MARKET).weights["s"].loc[DATE]
    shares = weights * (COVARIANCE @ weights)
    assert (shares / shares.sum()).to_dict() == pytest.approx(
        {name: size / 8 for name, size in budgets.items()}
    )


def test_dated_fixed_weights_hold_from_their_date():
    dated = pd.DataFrame({"A1": [1, 0.2], "A0": [np.nan, 0.8]}, pd.to_datetime(["2002-01-15", "2003-02-01"]))
    weights = run_one(bl.Hold(bl.FixedWeights(dated)), MARKET).weights["s"]
    assert weights.index[0] == pd.Timestamp("2002-01-31")
    assert weights.A1["2003-01-31":"2003-02-28"].tolist() == [1, 0.2]


def test_equal_forecasters_run_once_for_all_strategies():
    calls = []

    @bl.component
    class Counted:
        scale: float = 1.0

        def forecast(self, history):
            calls.append(self.scale)
            return pd.Series(0.01 * self.scale, history.universe)

    base = bl.BlackLitterman(views=[Counted()], confidence=bl.HeLitterman())
    grid = bl.grid("bl", base, {"views.0.scale": [1, 2], "covariance.window": [24, 36]})
    result = bl.Study(grid | {"mv": bl.MeanVariance(forecasts=[Counted(2)])}).run(MARKET)
    assert calls.count(1) == calls.count(2) == len(result.weights["mv"])
    assert set(result.forecasts.model) == {"Counted", "Counted(scale=2)"}


@pytest.mark.parametrize(
    ("what", "message"),
    [
        ({"A0": np.inf}, "Infinite values in the forecast, for 'A0'"),
        ({"B7": 0.1}, "Unknown assets in the forecast: 'B7'"),
        (np.zeros(5), r"ndarray of shape \(5,\)"),
        (EXCESS, r"DataFrame of shape \(64, 5\)"),
        ({"A0": "high"}, "Not every value"),
    ],
)
def test_a_bad_forecast_names_the_forecaster_and_the_date(what, message):
    with pytest.raises(
        bl.ForecasterError, match=f"(?s)Strategy 's': Forecaster Returns.* on 2006-01-31.*{message}"
    ):
        run_one(bl.BlackLitterman(views=[Returns(what)]), MARKET)


def test_one_failure_keeps_the_other_results_and_the_cause():
    class Broken:
        def forecast(self, history):
            return 1 / 0

    strategies = {"bad": bl.BlackLitterman(views=[Broken()]), "good": bl.Hold(bl.MarketCap())}
    with pytest.raises(bl.ForecasterError, match="ZeroDivisionError") as caught:
        bl.Study(strategies).run(MARKET)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert caught.value.result.summary().index.tolist() == ["good"]


def test_best_of_follows_the_trailing_leader_and_pays_to_switch():
    singles = {f"only[{name}]": bl.Hold(bl.FixedWeights({name: 1})) for name in PRICES}
    result = bl.Study(singles | {"best": bl.BestOf("only", lookback=6)}).run(MARKET)
    trailing = result.excess_returns[list(singles)].rolling(6)
    leaders = (trailing.mean() / trailing.std()).dropna().iloc[:-1].idxmax(axis=1).str[5:-1]
    weights = result.weights["best"]
    assert_allclose(weights.iloc[:6], 0.2)
    assert weights.iloc[6:].idxmax(axis=1).tolist() == leaders.tolist()
    switched = (leaders != leaders.shift()).to_numpy()[1:]
    assert_allclose(result.wide("cost").best.iloc[7:], switched * 0.002 / 1.001, atol=1e-15)


def test_ablations_leave_each_model_out_and_keep_each_alone():
    models = [bl.Momentum(), bl.Reversal(), bl.HistoricalMean()]
    strategies = bl.Study({"bl": bl.BlackLitterman(views=models)}).with_ablations().strategies
    assert len(strategies) == 7
    assert strategies["bl without Reversal"].views == (models[0], models[2])
    assert strategies["bl only Reversal"].views == (models[1],)


def test_a_sweep_of_tau_that_cancels_is_pointed_out():
    base = bl.BlackLitterman(views=[bl.Momentum()], confidence=bl.HeLitterman())
    with pytest.warns(UserWarning, match="tau cancels"):
        result = bl.Study(bl.grid("bl", base, {"tau": [0.01, 0.1]})).run(MARKET)
    assert "tau_cancels" in result.events.kind.tolist()
    matters = bl.grid("bl", base, {"tau": [0.01, 0.1], "confidence": [bl.Proportional(5)]})
    assert "tau_cancels" not in bl.Study(matters).run(MARKET).events.kind.tolist()


@pytest.mark.parametrize(
    ("strategy", "market", "message"),
    [
        (bl.BlackLitterman(), bl.Market(PRICES), r"RiskParity\(\) or FixedWeights"),
        (bl.MeanVariance(bl.Sample(4), constraints=FREE), MARKET, "on 2001-05-31.*singular"),
        (bl.BlackLitterman(views=[bl.View("A9", 0.1)]), MARKET, "Unknown assets in the view on A9"),
        (bl.Hold(bl.FixedWeights({"B": 1})), MARKET, "Unknown assets in the fixed weights"),
        (bl.Hold(bl.RiskParity({"A0": 1})), MARKET, "No value in the risk budgets for 'A1'"),
        (bl.MinimumVariance(bl.Sample("9y")), MARKET, "Too little history"),
        (bl.MeanVariance(forecasts=[bl.Momentum("1m")]), MARKET, "leaves nothing"),
        (bl.BestOf("gone"), MARKET, "no strategy or grid 'gone'"),
        (bl.Hold(bl.EqualWeight()), PRICES, "Use Market"),
    ],
)
def test_bad_settings_are_named(strategy, market, message):
    with pytest.raises(bl.Error, match=message):
        run_one(strategy, market)


def test_fixed_weights_wait_for_a_listing_and_never_lever_up():
    prices = PRICES.copy()
    prices.iloc[:10, [0, 1]] = prices.iloc[40:, 0] = np.nan
    weights = run_one(
        bl.Hold(bl.FixedWeights({"A0": 0.9, "A1": 0.6, "A2": -0.5}, normalize=True)), bl.Market(prices)
    ).weights["s"]
    assert weights.index[0] == PRICES.index[10]
    assert_allclose(weights.iloc[[0, -1], :3], [[0.9, 0.6, -0.5], [0, 1.5, -0.5]])


def test_one_strategys_risk_aversion_does_not_rescore_the_others():
    alone = {"a": bl.MeanVariance()}
    one, two = (
        bl.Study(each).run(MARKET) for each in (alone, alone | {"b": bl.MeanVariance(risk_aversion=9)})
    )
    assert one.summary().certainty_equivalent.a == pytest.approx(two.summary().certainty_equivalent.a)

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markets import market_of, random_prices, run_one
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.preprocessing import StandardScaler

import blresearch as bl

PRICES = random_prices(8, 6, 100)
EXCESS = (PRICES.pct_change() - 0.02 / 12).iloc[1:]
YIELDS = pd.DataFrame(np.random.default_rng(1).normal(0.03, 0.02, PRICES.shape), PRICES.index, PRICES.columns)
FACTORS = pd.DataFrame({"Mkt": EXCESS.mean(axis=1), "Tilt": EXCESS.A0 - EXCESS.A1, "RF": 0.001})
SIGNALS = {"yield": YIELDS, "factors": FACTORS, "rate": YIELDS.A0.rename("rate")}
MARKET = market_of(PRICES, signals=SIGNALS)
TODAY = MARKET.history()


def training_set(fitted_on, horizon, window):
    """Every (date, asset) whose label ended within the window, by pandas' own shifts."""
    features = pd.DataFrame(
        {"mean": (12 * EXCESS.rolling(6).mean()).stack(), "yield": YIELDS.stack()}
    ).dropna()
    labels = (PRICES.shift(-horizon) / PRICES - (1 + 0.02 / 12) ** horizon).stack() * 12 / horizon
    dates = PRICES.index[fitted_on - window + 1 - horizon : fitted_on - horizon + 1]
    return features.loc[dates], labels.loc[dates], features.loc[PRICES.index[-1]]


@pytest.mark.parametrize("horizon", [1, 3])
@pytest.mark.parametrize("pooled", [True, False])
def test_regression_matches_a_fit_on_the_ended_labels(horizon, pooled):
    model = bl.Regression(
        LinearRegression(), [bl.HistoricalMean(6), "yield"], horizon, 24, 12, pooled, residual_variance=True
    )
    first = 6 + horizon + 23
    features, labels, today = training_set(first + (99 - first) // 12 * 12, horizon, 24)
    views = model.views(TODAY)
    for position, asset in enumerate(PRICES):
        x, y = (features, labels) if pooled else (features.xs(asset, level=1), labels.xs(asset, level=1))
        fit = LinearRegression().fit(x, y)
        assert views.values[position] == pytest.approx(fit.predict(today.loc[[asset]])[0])
        early = 3 * len(x) // 4
        purged = early - (horizon - 1) * len(x) // 24
        errors = LinearRegression().fit(x[:purged], y[:purged]).predict(x[early:]) - y[early:]
        assert views.variances[position] == pytest.approx(np.mean(errors**2))
    assert run_one(bl.MeanVariance(bl.Sample(12), model), MARKET).weights["s"].index[0] == PRICES.index[first]


def test_a_relative_regression_on_ranks_learns_only_the_cross_section():
    model = bl.Regression(LinearRegression(), ["yield", "rate"], window=24, standardise="rank", relative=True)
    views = model.views(TODAY)
    assert views.over_prior and views.values.sum() == pytest.approx(0, abs=1e-12)
    assert abs(np.corrcoef(views.values, YIELDS.iloc[-1].rank())[0, 1]) == pytest.approx(1)


def test_the_default_model_and_a_list_of_steps_are_the_same_pipeline():
    default, listed = (
        bl.Regression(model, "yield").forecast(TODAY) for model in (None, [StandardScaler(), Ridge()])
    )
    assert_allclose(default, listed)


def test_bayes_stein_is_jorions_formula():
    window = EXCESS.iloc[-60:].to_numpy()
    precision, mean, ones = (
        np.linalg.inv(np.cov(window.T) * 59 / (60 - 6 - 2)),
        window.mean(axis=0),
        np.ones(6),
    )
    grand = ones @ precision @ mean / (ones @ precision @ ones)
    strength = 8 / ((mean - grand) @ precision @ (mean - grand))
    assert_allclose(bl.BayesStein().forecast(TODAY), 12 * (60 * mean + strength * grand) / (60 + strength))
    assert 0 < bl.BayesStein(5).forecast(TODAY).std() < bl.HistoricalMean(5).forecast(TODAY).std()


def test_capm_uses_the_caps_known_before_each_return():
    caps = MARKET.caps.shift()
    market = ((EXCESS * caps).sum(axis=1) / caps.sum(axis=1)).iloc[1:]
    betas = EXCESS.iloc[-60:].apply(lambda asset: stats.linregress(market.iloc[-60:], asset).slope)
    assert_allclose(bl.FactorModel().forecast(TODAY), 12 * market.mean() * betas)
    prior = run_one(bl.BlackLitterman(prior=bl.FactorModel(premia=0.05)), MARKET).expected_returns.prior
    assert_allclose(prior.iloc[-6:], bl.FactorModel(premia=0.05).forecast(MARKET.history(PRICES.index[-2])))
    assert_allclose(bl.FactorModel(premia=0.05).forecast(TODAY), 0.05 * betas)


@pytest.mark.parametrize("source", [{"signal": "factors"}, {"factors": FACTORS.to_period().to_timestamp()}])
def test_given_factors(source):
    betas = LinearRegression().fit(FACTORS.iloc[-36:, :2], EXCESS.iloc[-36:]).coef_
    estimated = bl.FactorModel(**source, window=36, premium_window=48).forecast(TODAY)
    assert_allclose(estimated, betas @ (12 * FACTORS.iloc[-48:, :2].mean()))
    given = bl.FactorModel(**source, window=36, premia={"Tilt": 0.01, "Mkt": 0.06}).forecast(TODAY)
    assert_allclose(given, betas @ [0.06, 0.01])


def test_a_score_is_information_times_volatility_times_z_on_top_of_the_prior():
    date = PRICES.index[-2]
    recent = EXCESS.loc[:date].iloc[-12:]
    alphas = (
        0.2 * recent.sub(recent.mean(axis=1), axis=0).std() * 12**0.5 * stats.zscore(YIELDS.loc[date].rank())
    )
    certain = {"confidence": bl.Idzorek(1)}
    means = run_one(
        bl.BlackLitterman(views=[bl.Score("yield", information=0.2)], **certain), MARKET
    ).expected_returns
    assert_allclose((means.posterior - means.prior).iloc[-6:], alphas, atol=1e-12)
    (view,) = bl.Score("yield", information=0.2, basket=0.34).forecast(MARKET.history(date))
    order = YIELDS.loc[date].sort_values().index
    assert view.weights == dict.fromkeys(order[:2], -0.5) | dict.fromkeys(order[-2:], 0.5)
    assert view.value == pytest.approx(alphas[order[-2:]].mean() - alphas[order[:2]].mean())


def test_a_basket_survives_a_member_that_is_not_yet_eligible():
    prices = PRICES.copy()
    prices.iloc[:50, 0] = np.nan
    strategy = bl.BlackLitterman(views=[bl.Score("yield", basket=0.5)], confidence=bl.HeLitterman())
    assert run_one(strategy, market_of(prices, signals=SIGNALS)).confidence.confidence.notna().all()


def test_bagging_a_mean_recovers_it_and_its_standard_error():
    history = bl.Market(random_prices(0, 4, 800, "B")).history()
    views = bl.Bagged(bl.Momentum(), bags=400, standard_error=True).views(history)
    error = 252 * history.excess_returns.iloc[-252:-21].std() / 231**0.5
    assert_allclose(np.sqrt(views.variances), error, rtol=0.15)
    assert (np.abs(views.values - bl.Momentum().forecast(history)) < 0.2 * error).all()
    assert (
        not bl.Bagged(bl.Momentum(), seed=1)
        .forecast(history)
        .equals(bl.Bagged(bl.Momentum()).forecast(history))
    )


def test_bagging_keeps_the_months_that_a_forecaster_skips_or_measures():
    assert_allclose(bl.Bagged(bl.Reversal()).forecast(TODAY), bl.Reversal().forecast(TODAY))
    jolted = PRICES.copy()
    jolted.iloc[-1] *= 1.3
    assert_allclose(
        *(bl.Bagged(bl.Momentum()).forecast(each) for each in (TODAY, market_of(jolted).history()))
    )


def test_bagging_a_regression_stays_near_it():
    model = bl.Regression(LinearRegression(), "yield")
    bagged = bl.Bagged(model, bags=60, standard_error=True).views(TODAY)
    gaps = np.abs(bagged.values - model.views(TODAY).values)
    assert gaps.min() > 0 and (gaps < 0.5 * np.sqrt(bagged.variances)).all()


class Mine:
    def forecast(self, history):
        return history.excess_returns.iloc[-3:].mean()


FOREST = bl.Regression(RandomForestRegressor(3), [bl.Reversal(), Mine(), "yield", "rate"], 2, 12, 7)
MODELS = [
    FOREST,
    bl.Regression(None, "yield", window="expanding", pooled=False),
    bl.Bagged(FOREST, 2),
    bl.Bagged(Mine(), 3),
    bl.Score(bl.Momentum(), "zscore"),
    bl.Score("yield", basket=0.3),
    bl.BayesStein(24),
    bl.FactorModel(window=24, min_history=12),
]


@given(st.sampled_from(MODELS), st.integers(70, 98), st.permutations(list(PRICES)))
def test_a_forecast_depends_on_the_past_alone(model, row, order):
    """Not on later rows, assets that list later, the order of the columns, or the dates asked for before."""
    prices, date = PRICES.copy(), PRICES.index[row]
    prices.iloc[:40, 1] = prices.iloc[60:, 2] = np.nan
    whole = market_of(prices.assign(A9=PRICES.A0.iloc[row + 1 :]), signals=SIGNALS).history()
    for earlier in range(row - 9, row):
        model.views(whole.at(earlier))
    walked = model.forecast(whole.at(row))
    cut = model.forecast(market_of(prices.loc[:date, order], signals=SIGNALS).history())
    if isinstance(cut, list):
        assert (cut[0].weights, cut[0].value) == (walked[0].weights, pytest.approx(walked[0].value))
    else:
        assert cut.notna().sum() >= 4
        assert_allclose(cut, walked[order], atol=1e-10)


def test_a_study_waits_for_its_signal_or_its_table():
    late = YIELDS.iloc[70:]
    for model in (bl.Signal("late"), bl.ForecastTable(late)):
        result = run_one(bl.MeanVariance(forecasts=model), market_of(PRICES, signals={"late": late}))
        assert_allclose(result.expected_returns.posterior, late.iloc[:-1].to_numpy().ravel())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bl.Regression(Ridge()), "needs features"),
        (lambda: bl.Regression(Ridge, "yield"), "scikit-learn regressor"),
        (lambda: bl.Regression(None, "yeild"), "Did you mean 'yield'"),
        (lambda: bl.Regression(None, "yield", window=3), "at least 6 training dates"),
        (
            lambda: bl.Regression(Ridge(alpha=-1), "yield"),
            "(?s)Forecaster Regression.* failed on 2006.*alpha",
        ),
        (lambda: bl.Score(bl.View({"A0": 1, "A1": -1}, 0.1)), "views on portfolios"),
        (lambda: bl.Signal("factors"), "not by asset"),
        (lambda: bl.Signal("yield", 100), "divide percent by 100"),
        (lambda: bl.FactorModel(signal="factors", premia=0.05), "each of the factors, 'Mkt', 'Tilt'"),
        (lambda: bl.FactorModel(FACTORS.iloc[:70]), "returns on only 53 of the last 60"),
        (lambda: bl.FactorModel(premia=5), "write 0.05"),
        (lambda: bl.Bagged(bl.Signal("yield"), standard_error=True), "no standard error"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(bl.Error, match=message):
        run_one(bl.MeanVariance(forecasts=make()), MARKET)

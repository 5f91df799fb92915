import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from markets import awkward_prices, real_stocks, risk_walk, run_one
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.risk.factors.exposures import Exposures

MODEL = bl.FactorRisk(["style1", "style2"], ["sector"], statistical=3, window="1y")


@pytest.fixture(scope="module")
def market():
    return bl.Simulated(assets=80, years=3, sectors=4, styles=2, listings=0.2).load()


def last(market, model):
    ((_, _, risk),) = risk_walk(market, model, [len(market.dates) - 1])
    return risk


def planted(bars=1000, assets=150, seed=0):
    """Returns from known betas, sectors, one style and one hidden factor, and their true covariance."""
    random = np.random.default_rng(seed)
    sectors, style = np.arange(assets) % 3, random.normal(size=assets)
    loadings = np.column_stack(
        [
            0.16 * random.uniform(0.5, 1.5, assets),
            0.1 * np.eye(3)[sectors],
            0.05 * style,
            0.07 * random.normal(size=assets),
        ]
    )
    specific = random.uniform(0.15, 0.35, assets)
    moves = random.normal(size=(bars, 6)) @ loadings.T + random.normal(size=(bars, assets)) * specific
    returns = pd.DataFrame(moves / 252**0.5, pd.bdate_range("2010", periods=bars)).add_prefix("S")
    given = {
        "signals": {
            "value": pd.DataFrame([style], returns.index[:1], returns.columns).reindex(returns.index).ffill()
        },
        "categories": {"sector": pd.Series(sectors, returns.columns).map("ABC".__getitem__)},
    }
    return returns, given, loadings @ loadings.T + np.diag(specific**2)


def test_it_recovers_a_known_covariance():
    returns, given, true = planted()
    risk = last(bl.Market(returns=returns, **given), bl.FactorRisk(["value"], ["sector"], halflife="3y"))
    portfolios = np.vstack([np.linalg.eigh(true)[1].T[-6:], risk.solve(np.ones(150))])
    ratios = (risk.quadratic(portfolios) / np.vecdot(portfolios @ true, portfolios)) ** 0.5
    assert_allclose(ratios[:-1], 1, atol=0.1)
    assert ratios[-1] > 0.8  # The minimum-variance portfolio seeks out the errors.
    assert_allclose(risk.variances, true.diagonal(), rtol=0.2)
    # Of the 15 statistical factors, only the hidden one is real.
    assert np.count_nonzero(risk.factor_covariance.diagonal()[-15:] > 0.02**2) == 1


def test_the_regression_is_weighted_least_squares_with_categories_that_sum_to_zero(market):
    history = market.history()
    exposures = Exposures(history, [history.latest_signal("style1")[0]], ["style1"], ["sector"])
    returns = history.window(5)[:, exposures.assets]
    factors, _ = exposures.regress(returns, None)
    # The textbook's way: write the last sector's return in terms of the others'.
    caps = history.latest_caps[exposures.assets]
    shares, restriction = exposures.values[2:] @ caps, np.eye(6)[:, :5]
    restriction[5, 2:] = -shares[:3] / shares[3]
    roots = caps[:, None] ** 0.25
    expected = restriction @ np.linalg.lstsq(roots * exposures.values.T @ restriction, roots * returns.T)[0]
    assert_allclose(factors, expected.T, atol=1e-9)
    assert exposures.values[1] @ caps / caps.sum() == pytest.approx(0, abs=1e-12)
    assert exposures.values[1].std() == pytest.approx(1)


def test_the_factor_covariance_is_the_exponentially_weighted_one():
    returns, *_ = planted(300, 20)
    risk = last(bl.Market(returns=returns), bl.FactorRisk(statistical=0, window=100, halflife=40))
    average = returns.iloc[1:].mean(axis=1)
    assert risk.factor_covariance[0, 0] == pytest.approx(252 * (average**2).ewm(halflife=40).mean().iloc[-1])


def test_a_style_has_no_units_and_one_wild_value_does_not_flatten_it():
    returns, given, _ = planted(80, 100)
    wild = 1e6 * given["signals"]["value"] + 5
    wild["S0"] = 1e15
    model = bl.FactorRisk(["value"], window=60)
    plain, other = (
        last(bl.Market(returns=returns, signals={"value": each}), model)
        for each in (given["signals"]["value"], wild)
    )
    assert_allclose(other.exposures[1:, 1], plain.exposures[1:, 1], atol=0.1, rtol=0.1)
    assert other.exposures[0, 1] < 5


def test_an_estimate_does_not_depend_on_the_dates_before_it(market):
    for history, _, risk in list(risk_walk(market, MODEL, range(260, 420, 3)))[::13]:
        ((_, _, afresh),) = risk_walk(market, MODEL, [history.row])
        assert np.array_equal(risk.dense().matrix, afresh.dense().matrix)


def test_a_new_listing_and_a_new_sector_have_a_risk_on_their_first_day():
    returns, given, true = planted(400, 60)
    prices = (1 + returns).cumprod()
    prices.iloc[:-1, :2] = np.nan
    labels = pd.DataFrame([given["categories"]["sector"]] * 2, prices.index[[0, -1]])
    labels.iloc[1, 1] = "New"
    risk = last(
        bl.Market(prices, categories={"sector": labels}), bl.FactorRisk(categories="sector", window="1y")
    )
    assert len(risk) == 60 and risk.exposures[0, 0] == 1
    assert_allclose(risk.variances[:2], true.diagonal().mean(), rtol=0.25)
    new = risk.factors.index("sector: New")
    assert risk.factor_covariance[new, new] == pytest.approx(risk.factor_covariance.diagonal()[1:4].mean())


@settings(max_examples=15)
@given(awkward_prices(assets=(1, 12), bars=(30, 50)))
def test_it_is_a_covariance_on_awkward_markets(prices):
    sectors = {name: f"G{at % 3}" for at, name in enumerate(prices.columns[1:])} or {"A0": "G"}
    market = bl.Market(prices, categories={"sector": sectors}, signals={"same": 0 * prices + 0.1})
    model = bl.FactorRisk(["same", bl.Momentum(), bl.Momentum(name="copy")], ["sector"], window=24)
    for _, _, risk in risk_walk(market, model, range(24, len(prices), 3)):
        assert np.isfinite(risk.exposures).all() and risk.specific.min() > 0
        assert np.linalg.eigvalsh(risk.factor_covariance)[0] > -1e-12


class Dense:
    def covariance(self, history):
        assets = np.flatnonzero(history.tradable)
        matrix = MODEL.start(252).covariance(history, assets).dense().matrix
        return pd.DataFrame(matrix, history.universe, history.universe)


def test_a_study_is_the_same_with_the_covariance_made_dense(market, monkeypatch):
    monkeypatch.setattr("blresearch.allocation.solvers.hessian.DENSE_UP_TO", 0)
    settings = {"prior": bl.RiskParity(), "views": bl.Signal("analyst"), "confidence": bl.Idzorek(0.1)}
    strategies = {
        "factored": bl.BlackLitterman(MODEL, **settings),
        "dense": bl.BlackLitterman(Dense(), **settings),
    }
    weights = bl.Study(strategies, start="2002-07").run(market).weights
    assert_allclose(weights["factored"], weights["dense"], atol=1e-8)


class Counting:
    """A style that keeps state, and so must see its dates in order and start afresh in each run."""

    def __init__(self):
        self.dates = []

    def forecast(self, history):
        assert not self.dates or history.date > self.dates[-1]
        self.dates.append(history.date)
        return history.returns.tail(20).std()


def test_a_style_of_the_user_s_passes_the_audit(market):
    risk = bl.FactorRisk([Counting(), bl.Momentum("6m")], "sector", statistical=2, window="1y")
    audit = bl.Study({"s": bl.MinimumVariance(risk)}, start="2002").audit(market, dates=1, replay=False)
    assert audit.passed and not audit.unchecked


def test_a_study_file_in_workers(tmp_path):
    (tmp_path / "study.toml").write_text("""
        market = { kind = "Simulated", assets = 30, years = 2, sectors = 3, styles = 1 }
        [strategies.low]
        kind = "MinimumVariance"
        grid = { "covariance.statistical" = [0, 2] }
        [strategies.low.covariance]
        kind = "FactorRisk"
        styles = ["style1", { kind = "Reversal" }]
        categories = ["sector"]
        window = "1y"
    """)
    file = bl.load_study(tmp_path / "study.toml")
    here, there = file.study.run(file.source), file.study.run(file.source, n_jobs=2, out=tmp_path / "run")
    pd.testing.assert_frame_equal(here.table("factor_attribution"), there.table("factor_attribution"))
    assert {"market", "style1", "Reversal", "sector: Sector 1"} < set(there.table("factor_exposures").factor)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"styles": ["styl1"]}, "no signal 'styl1'. Did you mean 'style1'"),
        ({"categories": ["industry"]}, "no category 'industry'"),
        ({"categories": ["sector", "sector"]}, "twice"),
        ({"window": 5}, "12 bars or more"),
        ({"window": "9y"}, "Too little history"),
    ],
)
def test_bad_settings_are_named(market, settings, message):
    with pytest.raises(bl.Error, match=message):
        run_one(bl.MinimumVariance(bl.FactorRisk(**{"window": "1y"} | settings)), market)


def test_minimum_variance_on_real_stocks_is_near_the_best_dense_estimator_s(shared):
    market, volatilities = real_stocks(shared), []
    for model in (bl.FactorRisk(), bl.NonlinearCorrelation()):
        returns = []
        for history, assets, risk in risk_walk(market, model, range(756, len(market.dates) - 63, 63)):
            weights = risk.solve(np.ones(len(assets)))
            returns.append(
                market.panel.excess[history.row + 1 : history.row + 64, assets] @ weights / weights.sum()
            )
        volatilities.append(np.std(returns))
    assert volatilities[0] < 1.05 * volatilities[1]

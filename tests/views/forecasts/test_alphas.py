"""Alphas, scores and blends, as teams have them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markets import market_of, random_prices, run_one
from numpy.testing import assert_allclose
from scipy.optimize import nnls

import blresearch as bl

PRICES = random_prices(7, 12, 70)
RETURNS = PRICES.pct_change()
RANDOM = np.random.default_rng(0)


def table(scale=1.0):
    values = pd.DataFrame(RANDOM.normal(0, scale, PRICES.shape), PRICES.index, PRICES.columns)
    return values.sub(values.mean(axis=1), axis=0)


GOOD, NOISE, SIZE = RETURNS.shift(-1).fillna(0) + table(0.1), table(), table()
SECTORS = pd.Series(["x", "y", "z"] * 4, PRICES.columns)
SIGNALS = {"good": GOOD, "twin": 2 * GOOD, "noise": NOISE, "size": SIZE, "alpha": 0.02 * NOISE}
MARKET = market_of(PRICES, signals=SIGNALS | {"late": SIZE.iloc[50:]}, categories={"sector": SECTORS})
TODAY = MARKET.history()


class Mine:
    def __init__(self, units=None, more=()):
        self.units, self.more = units, more

    def forecast(self, history):
        return pd.concat([history.signal("alpha").iloc[-1], pd.Series(0.01, list(self.more))])


def shifts(model, confidence=1):
    strategy = bl.BlackLitterman(bl.Sample(36), views=model, confidence=bl.Idzorek(confidence))
    result = run_one(strategy, MARKET)
    rows = result.expected_returns
    return (rows.posterior - rows.prior).to_numpy().reshape(-1, 12), result


@pytest.mark.parametrize(
    "model", [bl.Signal("alpha", units="alpha"), Mine("alpha"), Mine("alpha", ["Q", "R"])]
)
def test_alphas_sit_on_top_of_the_prior(model):
    moved, result = shifts(model)
    assert_allclose(moved, 0.02 * NOISE.iloc[36:-1], atol=1e-10)
    notes = result.events.query("kind == 'forecasts_outside_market'").detail
    assert ["2 names outside the market: 'Q'" in note for note in notes] == [True] * bool(
        getattr(model, "more", ())
    )


@pytest.mark.parametrize("model", [bl.Signal("alpha", units="total"), Mine("total")])
def test_total_returns_lose_the_cash_rate(model):
    assert_allclose(
        shifts(model)[1].expected_returns.posterior, 0.02 * NOISE.iloc[36:-1].stack() - 0.02, atol=1e-9
    )


class Misspelt:
    def forecast(self, history):
        return {f"{name} US": 0.05 for name in history.universe}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bl.Signal("alpha"), 'average zero.*Give units="alpha"'),
        (lambda: bl.Signal("alpha", 0), "average zero"),
        (Mine, 'the attribute units = "alpha"'),
        (lambda: Mine(32), 'the attribute units = "alpha"'),
        (lambda: Mine("alphas"), "units must be one of"),
        (Misspelt, "Only 0 of its 12 names"),
        (lambda: bl.Score("good", neutral_to="sectr"), "Did you mean 'sector'"),
        (lambda: bl.Combine([]), "needs models"),
        (lambda: bl.Combine(["good"], "ic", window=3), "at least 6 training dates"),
        (lambda: bl.Combine([bl.View({"A0": 1, "A1": -1}, 0.1)]), "views on portfolios"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(bl.Error, match=message):
        shifts(make())


def test_a_table_of_z_scores_gives_a_score_for_each_model(tmp_path):
    long = pd.concat({"size": SIZE, "noise": NOISE}, names=["model"]).rename_axis(columns="asset").stack()
    long.rename("value").reset_index().to_csv(tmp_path / "scores.csv", index=False)
    expected = shifts([bl.Score("noise", "zscore"), bl.Score("size", "zscore")], 0.2)[0]
    for source in (bl.ForecastTable(tmp_path / "scores.csv"), tmp_path / "scores.csv"):
        moved, result = shifts(bl.Score(source, "zscore"), 0.2)
        assert sorted(result.scorecard.model) == ["noise", "size"]
        assert_allclose(moved, expected, atol=1e-9)


def test_neutral_alphas_have_no_exposure():
    alphas = bl.Score("good", neutral_to=["sector", "size", "beta"]).forecast(TODAY)
    recent = TODAY.excess_returns.iloc[-12:]
    betas = recent.apply((recent @ TODAY.caps.iloc[-1]).cov)
    assert_allclose(
        [*alphas.groupby(SECTORS).sum(), alphas.corr(SIZE.iloc[-1]), alphas.corr(betas)], 0, atol=1e-10
    )
    assert alphas.corr(GOOD.iloc[-1]) > 0.3
    assert bl.Score("size", "zscore", neutral_to="size").forecast(TODAY).isna().all()


def test_mean_variance_adds_alphas_to_a_common_level():
    result = run_one(bl.MeanVariance(bl.Sample(36), forecasts=bl.Score("late")), MARKET)
    means = result.expected_returns.pivot(index="date", columns="asset", values="posterior").iloc[-1]
    history = MARKET.history(means.name)
    level = 12 * history.excess_returns.iloc[-36:].mean(axis=None)
    assert_allclose(means[PRICES.columns], level + bl.Score("late").forecast(history))


def z(frame):
    ranks = frame.rank(axis=1)
    return ranks.sub(ranks.mean(axis=1), axis=0).div(ranks.std(axis=1, ddof=0), axis=0)


def test_the_blends_from_their_definitions():
    names = ["good", "noise", "size"]
    scores = [z(SIGNALS[name]).iloc[-25:-1] for name in names]
    ahead = z(RETURNS.shift(-1)).iloc[-25:-1]
    features = np.column_stack([each.stack() for each in scores])
    expected = {
        "equal": np.ones(3),
        "ic": np.maximum([each.corrwith(ahead, axis=1).mean() for each in scores], 0),
        "stacked": nnls(features, ahead.stack())[0],
    }
    recent = RETURNS.iloc[-12:]
    volatility = recent.sub(recent.mean(axis=1), axis=0).std() * 12**0.5
    for method, weights in expected.items():
        model = bl.Combine(names, method, window=24)
        found = model.weights(TODAY)
        assert_allclose(found, weights / weights.sum(), atol=2e-3 if method == "stacked" else 1e-12)
        blend = sum(found[name] * z(SIGNALS[name]).iloc[-1] for name in names)
        assert_allclose(model.forecast(TODAY), 0.1 * volatility * blend / blend.std(ddof=0), atol=1e-12)


def test_stacking_counts_copies_once_and_a_blend_of_losers_has_no_view():
    once, twice = (
        bl.Combine(names, "stacked").forecast(TODAY) for names in (["good", "size"], ["good", "twin", "size"])
    )
    assert_allclose(once, twice, atol=1e-4)
    assert bl.Combine([bl.Score("good", information=-0.1)], "ic").forecast(TODAY).isna().all()


class Forward:
    warmup, last = 3, -1

    def forecast(self, history):
        assert history.row > self.last
        self.last = history.row
        return history.returns.iloc[-3:].mean()


@settings(max_examples=10)
@given(st.sampled_from(["equal", "ic", "stacked"]), st.sampled_from([1, 3]), st.integers(50, 68))
def test_a_blend_depends_on_the_past_alone(method, horizon, row):
    def model():
        return bl.Combine(["good", "late", Forward(), bl.Momentum()], method, horizon, 12)

    walker, whole = model(), MARKET.history()
    for earlier in range(row - 7, row, 2):
        walker.views(whole.at(earlier))
    signals = {"good": GOOD.iloc[: row + 1], "late": SIZE.iloc[50:]}
    cut = model().forecast(market_of(PRICES.iloc[: row + 1], signals=signals).history())
    assert cut.notna().all()
    assert_allclose(walker.forecast(whole.at(row)), cut, atol=1e-12)


def test_blends_are_one_axis_of_a_study_file(tmp_path):
    (tmp_path / "s.toml").write_text(
        '[market]\nkind = "Simulated"\nyears = 7\nfrequency = "monthly"\n'
        '[strategies.bl]\nkind = "BlackLitterman"\n'
        'views = [{ kind = "Combine", models = ["analyst", "noise", { kind = "Momentum" }] }]\n'
        'confidence = { kind = "Idzorek", confidence = 0.1 }\n'
        'grid = { "views.0.method" = ["equal", "ic", "stacked"] }'
    )
    study, source = bl.load_study(tmp_path / "s.toml")
    assert study.run(source).scorecard.rank_correlation.nunique() == 3


class Standing:
    def forecast(self, history):
        return {"A0": 0.03, "A1": -0.03, "A2": 0.01}


def test_a_few_standing_views_are_not_taken_for_alphas():
    result = shifts(Standing())[1]
    assert_allclose(result.expected_returns.posterior.to_numpy().reshape(-1, 12)[:, 0], 0.03, rtol=1e-5)


def test_allocate_counts_the_names_outside_the_market():
    strategy = bl.BlackLitterman(bl.Sample(36), views=Mine("alpha", ["Q", "R"]), confidence=bl.Idzorek(0.5))
    notes = bl.Study({"bl": strategy}).allocate(MARKET, "bl").notes
    assert any("2 names outside the market: 'Q'" in note for note in notes)


def test_a_blend_times_a_single_asset():
    timers = [RETURNS[["A3"]].shift(-1).fillna(0), -RETURNS[["A3"]].shift(-1).fillna(0), NOISE[["A3"]]]
    history = MARKET.history(PRICES.index[50])
    for method in ("ic", "stacked"):
        weights = bl.Combine(timers, method).weights(history).to_numpy()
        assert weights[0] > 0.7
        assert weights[1] == 0
    own = NOISE.A3.iloc[:51]
    scores = np.array([(2 * own[: n + 1].rank().iloc[-1] - 1) / (n + 1) - 1 for n in range(51)])
    volatility = history.excess_returns.A3.iloc[-12:].std() * 12**0.5
    alphas = bl.Combine([timers[2], 3 * timers[2]]).forecast(history).dropna()
    assert alphas.to_dict() == pytest.approx(
        {"A3": 0.1 * volatility * scores[-1] / np.mean(scores**2) ** 0.5}
    )


@pytest.mark.parametrize("method", ["equal", "stacked"])
def test_a_timing_blend_in_a_study_is_that_of_each_date_alone(method):
    blend = bl.Combine([GOOD[["A3"]], NOISE[["A3"]].iloc[20:]], method, horizon=2, window="2y")
    moved, result = shifts(blend)
    date = result.expected_returns.reset_index().date.unique()[-3]
    alone = market_of(PRICES[:date]).history()
    assert moved[-3, 3] == pytest.approx(blend.forecast(alone)["A3"], rel=1e-4)


def test_evaluate_keeps_series_that_share_a_name_and_takes_one_asset():
    models = [GOOD.stack().rename("factor"), NOISE.stack().rename("factor"), GOOD.A3]
    assert bl.evaluate(models, MARKET, "1m").summary.model.tolist() == ["factor", "factor #2", "A3"]
    with pytest.raises(bl.ConfigError, match="view_scorecard"):
        bl.evaluate(bl.Ranking(["A0", "A1"]), MARKET, "1m")


def test_from_a_given_start_a_late_model_joins_when_it_begins():
    def run(*models):
        strategy = bl.BlackLitterman(bl.Sample(24), views=models, confidence=bl.Idzorek(0.5))
        return bl.Study({"bl": strategy}, start=PRICES.index[30]).run(MARKET)

    both, early = run(bl.Score("good"), bl.Score("late")), run(bl.Score("good"))
    gaps = (both.weights["bl"] - early.weights["bl"]).abs().max(axis=1)
    assert gaps[gaps > 1e-6].index[0] == PRICES.index[50]
    assert both.table("scorecard", "bl").periods.tolist() == [39, 19]


def test_a_table_of_many_models_is_not_hashed_for_each(monkeypatch):
    calls = []
    monkeypatch.setattr("blresearch.views.forecasts.table.version_of", lambda table: calls.append(1) or 1)
    many = pd.concat({f"m{n}": 0.01 * NOISE + n / 1e4 for n in range(10)}, axis=1)
    shifts(bl.ForecastTable(many, units="alpha"), 0.1)
    assert len(calls) < 10

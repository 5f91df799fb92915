"""The statuses, and the scores behind them, in worlds where the truth is planted."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markets import FREE
from scipy import stats

import blresearch as bl
from blresearch.present.model_verdict import statuses
from blresearch.results.skill import ForecastHistory, ForecastScores, ForwardReturns
from blresearch.results.status import judge
from blresearch.views.forecasts.views import Views

MONTHS, ASSETS = 200, 24
DATES = pd.date_range("1990-01-31", periods=MONTHS, freq="ME")


def draws(random, assets=ASSETS):
    return pd.DataFrame(random.normal(size=(MONTHS, assets)), DATES).add_prefix("A")


def returns_after(random, skill, call=0.0):
    common = (call + 0 * skill.A0).shift().fillna(0) + random.normal(size=MONTHS)
    return (0.05 * (skill.shift().fillna(0) + draws(random, skill.shape[1]))).add(
        0.008 + 0.03 * common, axis=0
    )


def on_all(call, assets=ASSETS):
    return pd.DataFrame({f"A{number}": call for number in range(assets)})


def evaluated(returns, models, horizons="1m", **options):
    return bl.evaluate(models, bl.Market(returns=returns), horizons, **options)


def studied(returns, forecasts, units, ablate=False):
    views = [bl.Signal(name, units=units) for name in forecasts]
    strategy = bl.BlackLitterman(bl.Sample(30), bl.EqualWeight(), views, bl.Idzorek(0.001), constraints=FREE)
    study = bl.Study(bl.ablate("s", strategy) if ablate else {"s": strategy})
    return study.run(bl.Market(returns=returns, signals=forecasts))


def skill_of(forecasts, returns, prior=None):
    calls = ForecastHistory([Views(row) for row in forecasts], np.ones(forecasts.shape, bool))
    return ForecastScores(calls, 12, prior).skill(ForwardReturns(returns, 1 / 12))


RANDOM = np.random.default_rng(0)
VALUE, QUALITY, OLD, CALL = draws(RANDOM), draws(RANDOM), draws(RANDOM), draws(RANDOM).A0
ENDED = DATES[120]
RETURNS = returns_after(RANDOM, 0.12 * (VALUE + QUALITY) + 0.2 * OLD.mul(DATES < ENDED, axis=0), 0.4 * CALL)
MODELS = {
    "blurred": VALUE + draws(RANDOM),
    "value": VALUE,
    "twin": 2 * VALUE,
    "late": VALUE.iloc[90:],
    "quality": QUALITY,
    "old": OLD,
    "call": on_all(CALL, 4),
    "backwards": -QUALITY,
    "leak": on_all(RETURNS.mean(axis=1).shift(-1)),
    "flat": 0 * VALUE + 1,
}
EVALUATION = evaluated(RETURNS, MODELS)
ROWS = EVALUATION.summary.set_index("model")


def test_each_kind_of_model_gets_its_status():
    assert ROWS.groupby("status").groups.keys() == {"earned", "redundant", "faded", "unproven"}
    assert ROWS.index[ROWS.status == "earned"].tolist() == ["value", "quality", "call"]
    assert ROWS.held_by.dropna().to_dict() == dict.fromkeys(["blurred", "twin", "late"], "value")
    assert ROWS.index[ROWS.status == "faded"].tolist() == ["old"]
    assert abs(ROWS.faded_since["old"] - ENDED).days < 731
    assert ROWS.index[ROWS.too_good].tolist() == ["leak"]
    assert ROWS.required_t.tolist() == pytest.approx([stats.norm.isf(0.025 / len(MODELS))] * len(MODELS))


def test_a_model_is_proven_from_the_date_on_which_an_evaluation_would_have_begun_to_say_so():
    since, bar = ROWS.proven_since["value"], ROWS.required_t["value"]
    assert ROWS.proven_since.notna().tolist() == ROWS.status.isin(["earned", "redundant"]).tolist()
    before, then = (
        evaluated(RETURNS.iloc[: DATES.get_loc(since) + extra], {"value": VALUE}).summary.t_statistic[0]
        for extra in (0, 1)
    )
    assert before < bar <= then


def test_the_verdict_says_each_of_them():
    text = EVALUATION.verdict()
    for sentence in (
        "The IC of 'leak' is too good",
        r"'call' \(t = [\d.]+ for timing\) earned their place",
        r"'twin' \(t = [\d.]+, held by 'value'\).* are redundant",
        rf"'old' \(since about {ROWS.faded_since['old']:%Y-%m}\) has faded",
        r"'backwards' \(t = -[\d.]+\) points the wrong way",
        "'flat' had too few dates, or too little variety",
    ):
        assert re.search(sentence, text), sentence


def test_a_t_statistic_against_the_sign_of_selection_is_said_to_be_for_timing():
    rows = ROWS.loc[["value"]].assign(status="unproven", years_needed=np.nan, selection_t_statistic=0.7)
    opposed, agreed = (
        " ".join(statuses(rows.assign(t_statistic=t, timing_t_statistic=1.4 * t), {}, "models"))
        for t in (-1.5, 0.6)
    )
    assert "(t = -1.5 for timing)" in opposed and "(t = 0.6)" in agreed


def test_the_scorecard_and_evaluate_agree_and_adds_is_with_less_without():
    names = ["blurred", "value", "old"]
    result = studied(RETURNS, {name: 0.02 * MODELS[name] for name in names}, "alpha", ablate=True)
    card = result.table("scorecard", "s").set_index("model")
    start = result.trade_dates.index[0]
    alone = evaluated(RETURNS, {name: MODELS[name] for name in names}, start=start).summary.set_index("model")
    assert card.status.tolist() == alone.status.tolist() == ["redundant", "earned", "faded"]
    assert card.earned.tolist() == [False, True, False]
    np.testing.assert_allclose(
        card.t_statistic, alone.t_statistic, atol=0.3
    )  # Its returns are less the prior.
    annual = result.summary().annual_return
    np.testing.assert_allclose(card.adds, [annual["s"] - annual[f"s without {name}"] for name in names])
    assert f"'blurred' adds {card.adds['blurred']:+.2%} a year" in result.verdict()
    assert f"t-statistic is within ±{card.required_t.iloc[0]:.1f} could be luck" in result.verdict()
    only = result.table("scorecard", "s only value")
    assert only.adds.isna().all() and only.required_t[0] == card.required_t["value"]


def test_the_same_call_on_several_assets_is_timing_in_a_study():
    calls = {"call": CALL, "reverse": -CALL, "leak": RETURNS.mean(axis=1).shift(-1).fillna(0)}
    forecasts = {name: on_all(0.05 + 0.03 * call, 5) for name, call in calls.items()}
    card = studied(RETURNS.iloc[:, :6], forecasts, "excess").scorecard.set_index("model")
    assert card.selection_t_statistic.isna().all() and card.rank_correlation.equals(card.timing_correlation)
    assert card.t_statistic["reverse"] == pytest.approx(-card.t_statistic["call"])
    assert card.earned.tolist() == [True, False, False] and card.too_good.tolist() == [False, False, True]


def test_rankings_and_views_on_categories_are_scored():
    returns = RETURNS.iloc[:, :4] + np.array([0.02, 0.02, 0.0, -0.03])
    market = bl.Market(returns=returns, categories={"side": dict(zip(returns, "aabb", strict=True))})
    views = {
        "ranking": bl.Ranking(["A0", "A3"], confidence=0.01),
        "backwards": bl.Ranking(["A3", "A0"], confidence=0.01),
        "category": bl.View({"a": 1, "b": -1}, 0.2, confidence=0.01),
        "spelt out": bl.View({"A0": 0.5, "A1": 0.5, "A2": -0.5, "A3": -0.5}, 0.2, confidence=0.01),
    }
    strategies = {
        name: bl.BlackLitterman(bl.Sample(30), bl.EqualWeight(), [view]) for name, view in views.items()
    }
    found = bl.Study(strategies).run(market).scorecard.set_index("strategy").selection_t_statistic
    assert found["ranking"] == pytest.approx(-found["backwards"]) and found["ranking"] > 4
    assert found["category"] == pytest.approx(found["spelt out"]) and found["category"] > 4


def test_a_model_with_a_call_of_its_own_holds_one_with_the_same_ranks():
    rows = evaluated(RETURNS, {"ranks": VALUE, "both": VALUE.add(CALL, axis=0)}).summary.set_index("model")
    assert rows.status.to_dict() == {"ranks": "redundant", "both": "earned"}


def test_a_model_that_has_stopped_holds_no_other():
    rows = evaluated(
        RETURNS, {"stopped": VALUE.mul(np.where(DATES < "2003", 1, np.nan), axis=0), "on": MODELS["blurred"]}
    )
    assert rows.summary.status.tolist() == ["earned", "earned"]


def test_the_timing_figures_from_their_definitions():
    signal = VALUE.add(CALL, axis=0)
    row = evaluated(RETURNS, {"both": signal}).summary.iloc[0]
    average, later = signal.mean(axis=1).iloc[:-1], RETURNS.mean(axis=1).shift(-1).iloc[:-1]
    moves = average - average.ewm(halflife=60).mean()
    ranks = (2 * moves.expanding().rank() - 1) / moves.expanding().count() - 1
    centred = ranks - (ranks / np.arange(len(ranks), 0, -1)).cumsum()
    assert row.timing_correlation == pytest.approx(centred.corr(later))
    share = min((moves**2).mean() / ((moves**2).mean() + signal.iloc[:-1].var(axis=1, ddof=0).mean()), 0.5)
    chances = 2 * stats.norm.sf([row.selection_t_statistic, row.timing_t_statistic]) / [1 - share, share]
    assert row.t_statistic == pytest.approx(stats.norm.isf(chances.min() / 2), rel=1e-4)


@pytest.mark.parametrize("kind", ["trend", "yield", "both parts", "against a wrong prior"])
def test_a_useless_model_seldom_shows_anything(kind):
    random, found = np.random.default_rng(1), []
    for _ in range(150):
        returns, prior = (
            0.01 + 0.02 * random.standard_t(4, (MONTHS, 1)) + random.normal(0, 0.02, (MONTHS, 4)),
            None,
        )
        if kind == "trend":
            forecasts = np.sqrt(np.arange(MONTHS))[:, None] * np.ones(4)
        elif kind == "yield":
            forecasts = (returns - 0.01 - (returns - 0.01).cumsum(axis=0)).mean(
                axis=1, keepdims=True
            ) * np.ones(4)
        else:
            forecasts = random.normal(size=returns.shape) + random.normal(size=(MONTHS, 1)).cumsum(axis=0)
        if kind == "against a wrong prior":
            prior = np.tile([0.0, 0.05, 0.1, 0.2], (MONTHS, 1))
            forecasts, returns = 0.001 * forecasts, returns - prior / 12
        skill = skill_of(forecasts, returns, prior)
        found.append(
            [abs(skill.t_statistic) > 1.96, judge({"m": [skill]}, DATES, 12, 1)["m"].status != "unproven"]
        )
    assert (np.mean(found, axis=0) <= [0.11, 0.08]).all()


def test_repeating_the_prior_is_no_skill():
    prior = np.tile(np.linspace(0, 0.1, ASSETS), (MONTHS, 1))
    forecasts, surprises = prior + 0.01 * VALUE.to_numpy(), prior / 2 + 0.05 * QUALITY.to_numpy()
    assert (
        skill_of(forecasts, surprises).t_statistic
        > 10
        > 3
        > abs(skill_of(forecasts, surprises, prior).t_statistic)
    )


def test_steady_skill_seldom_fades():
    random = np.random.default_rng(2)
    signals = random.normal(size=(150, MONTHS, 10))
    skills = [skill_of(each, 0.1 * each + random.standard_t(4, each.shape)) for each in signals]
    assert np.mean([judge({"m": [skill]}, DATES, 12, 1)["m"].status == "faded" for skill in skills]) <= 0.08


def test_the_years_needed_bring_the_t_statistic_to_the_bar():
    row = evaluated(RETURNS.iloc[:13], {f"m{at}": VALUE for at in range(40)}).summary.iloc[0]
    assert row.status == "unproven"
    assert row.t_statistic * np.sqrt(1 + row.years_needed / (row.periods / 12)) == pytest.approx(
        row.required_t
    )


def test_a_t_statistic_is_never_rounded_up_to_the_bar():
    rows = ROWS.loc[["flat"]].assign(t_statistic=2.2996, required_t=2.3001)
    text = " ".join(statuses(rows, {}, "models"))
    assert "t = 2.2996" in text and "a t-statistic of 2.3001" in text


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 5), st.integers(3, 50), st.sampled_from([0, 0.4]))
def test_scores_ignore_units_and_order_and_follow_the_sign(seed, assets, dates, gaps):
    random = np.random.default_rng(seed)
    forecasts, returns = random.integers(-3, 4, (dates, assets)) * 1.0, random.normal(size=(dates, assets))
    forecasts[random.random(forecasts.shape) < gaps] = np.nan
    one, other = skill_of(forecasts, returns), skill_of(8 - 4 * forecasts[:, ::-1], returns[:, ::-1])
    np.testing.assert_allclose(one.t_statistic, -other.t_statistic, atol=1e-6)

"""The scorecard, against pandas, the textbook's formulas, noise, and strategies run without their models."""

from itertools import combinations, permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markets import FREE, awkward_prices, market_of, random_prices, run_one
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.views.information import newey_west, rank_correlations

PRICES = random_prices(2, 9, 100)
MARKET = market_of(PRICES)
TWO = [bl.Momentum(), bl.Reversal(3)]


def blend(views, **options):
    return bl.BlackLitterman(bl.Sample(36), views=views, **{"confidence": bl.Idzorek(0.05)} | options)


def noise(seed, scale=0.05):
    return pd.DataFrame(
        np.random.default_rng(seed).normal(0, scale, PRICES.shape), PRICES.index, PRICES.columns
    )


def test_the_figures_from_their_definitions():
    result = run_one(blend(TWO), MARKET)
    prior = result.expected_returns.pivot(index="date", columns="asset", values="prior")
    bets, rivals = (
        rows.pivot(index="date", columns="asset", values="value") - prior
        for _, rows in result.forecasts.groupby("model")
    )
    outcomes = (12 * PRICES.pct_change().shift(-1) - 0.02).loc[prior.index] - prior
    own = [
        np.concatenate(
            [y - np.polyval(np.polyfit(x, y, 1), x) for x, y in zip(prior.values, each.values, strict=True)]
        )
        for each in (bets, rivals)
    ]
    bet, outcome = bets.to_numpy().ravel(), outcomes.to_numpy().ravel()
    expected = {
        "rank_correlation": bets.corrwith(outcomes, axis=1, method="spearman").mean(),
        "hit_rate": np.mean(np.sign(bet) == np.sign(outcome)),
        "calibration_slope": np.linalg.lstsq(bet[:, None], outcome)[0][0],
        "skill": 1 - np.mean((outcome - bet) ** 2) / np.mean(outcome**2),
        "mean_correlation": np.corrcoef(*own)[0, 1],
        "mean_confidence": 0.05,
    }
    row = result.scorecard.set_index("model").loc["Momentum"]
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    assert (row.used_since, row.last_used) == (prior.index[0], prior.index[-1])


@given(st.integers(0, 999), st.integers(1, 12), st.sampled_from([0, 1, 6]), st.sampled_from([0, 0.3]))
def test_rank_correlations_are_pandas_with_ties_and_gaps(seed, assets, digits, gaps):
    random = np.random.default_rng(seed)
    tables = np.where(
        random.random((2, 6, assets)) < gaps, np.nan, random.normal(size=(2, 6, assets)).round(digits)
    )
    pairs = (pd.DataFrame({"a": one, "b": other}) for one, other in zip(*tables, strict=True))
    assert_allclose(rank_correlations(*tables), [each.corr("spearman", 3).a.b for each in pairs], atol=1e-12)


@pytest.mark.parametrize("overlap", [0, 11])
def test_noise_is_rejected_about_one_time_in_twenty(overlap):
    returns = np.random.default_rng(0).standard_t(5, (120 + overlap, 1000))
    series = pd.DataFrame(returns).rolling(overlap + 1).sum().dropna().to_numpy().T
    assert 0.03 <= np.mean([abs(newey_west(each, overlap).t_statistic) > 1.96 for each in series]) <= 0.08


def test_the_error_is_newey_and_wests_in_a_long_sample():
    series = pd.Series(np.random.default_rng(1).normal(size=5000)).ewm(alpha=0.5).mean().to_numpy()
    lags = np.abs(np.subtract.outer(np.arange(5000, dtype=np.int16), np.arange(5000, dtype=np.int16)))
    rows, columns = np.nonzero(lags <= 9)
    gaps = series - series.mean()
    variance = (gaps[rows] * gaps[columns]) @ (1 - lags[rows, columns] / 10) / 5000**2
    assert newey_west(series).error == pytest.approx(variance**0.5, rel=0.005)


def test_neither_skill_nor_likeness_comes_from_the_prior():
    faint = [bl.ForecastTable(noise(seed, 0.002), units="excess", name=f"m{seed}") for seed in (1, 2)]
    assert run_one(blend(faint), MARKET).model_correlations.correlation.abs().max() < 0.15
    market = market_of(PRICES, signals={"hint": PRICES.pct_change().shift(-1) + noise(3, 0.2)})
    loud, quiet = (
        run_one(blend(bl.Score("hint", information=size)), market).scorecard.t_statistic[0]
        for size in (0.5, 1e-4)
    )
    assert run_one(blend(bl.Score("hint", basket=0.3)), market).scorecard.t_statistic[0] > 2.5
    assert loud > 3 and quiet == pytest.approx(loud)


def test_a_timing_view_and_a_basket_are_scored_through_time():
    ahead = 12 * PRICES.pct_change().shift(-1)
    rows = (ahead.A0 - ahead.A1).dropna().rename("value").reset_index().assign(asset="A0", versus="A1")
    tables = {"timing": ahead[["A2"]], "pair": rows, "noise": noise(4)[["A2"]]}
    views = [bl.ForecastTable(table, percent=False, name=name) for name, table in tables.items()]
    result = run_one(blend(views), MARKET)
    card = result.scorecard.set_index("model")
    assert card.rank_correlation[["timing", "pair"]].min() > 0.8 and abs(card.t_statistic["noise"]) < 2.5
    assert card.too_good.tolist() == [True, True, False] and not card.earned.any()
    assert "too good to be true" in result.verdict()


def gross(result):
    return result.periods_per_year * result.wide("gross_return").mean()


MANDATES = {
    "long only": {},
    "capped below the prior": {"constraints": bl.Constraints(max_weight=0.15)},
    "tracking": {"constraints": bl.Constraints(max_tracking_error=0.02)},
    "leverage": {"constraints": bl.Constraints(long_only=False, max_leverage=1.5)},
    "turnover": {"constraints": bl.Constraints(max_turnover=0.3)},
    "costs": {"trading_costs": True},
    "volatility": {"target_volatility": 0.2},
    "free": {"constraints": FREE},
}


@pytest.mark.parametrize("mandate", MANDATES)
def test_the_shares_sum_to_the_gross_return_of_all_the_views(mandate):
    options = MANDATES[mandate]
    none = {key: value for key, value in options.items() if mandate not in ("turnover", "costs")}
    result = bl.Study({"all": blend(TWO, **options), "none": blend([], **none)}).run(MARKET)
    assert result.scorecard.contribution.sum() == pytest.approx(
        gross(result)["all"] - gross(result)["none"], abs=1e-7
    )


def test_contributions_sum_on_daily_bars_and_under_resampling():
    market = market_of(random_prices(5, 6, 400, "B"))
    views = [bl.Momentum(20, 0), bl.Reversal(5)]
    strategies = {"all": blend(views), "drawn": bl.Resampled(blend(views), 3), "none": blend([])}
    result = bl.Study(strategies, cost_bps=0).run(market)
    added = result.scorecard.groupby("strategy").contribution.sum()
    assert_allclose(added, gross(result)[added.index] - gross(result)["none"], atol=1e-9)


@settings(max_examples=8)
@given(awkward_prices(bars=(60, 70)))
def test_contributions_are_finite_and_blind_to_order_on_awkward_markets(prices):
    market, options = market_of(prices), {"covariance": bl.LedoitWolf(36), "confidence": bl.Idzorek(0.05)}
    strategies = {
        name: bl.BlackLitterman(views=TWO[::step], **options) for name, step in (("a", 1), ("b", -1))
    }
    table = (
        bl.Study(strategies)
        .run(market)
        .scorecard.pivot(index="model", columns="strategy", values="contribution")
    )
    assert np.isfinite(table).all(axis=None)
    assert_allclose(table.a, table.b, atol=1e-6)


NEUTRAL = bl.Constraints(
    long_only=False, groups={"g": bl.Group(["A0", "A1"], min_weight=0, max_weight=0, relative=True)}
)


@pytest.mark.parametrize(
    "options",
    [{"constraints": NEUTRAL}, {"constraints": FREE}, {"confidence": bl.HeLitterman()}],
    ids=["the same limits bind", "no limits", "a corner"],
)
def test_the_contributions_of_two_models_are_what_ablations_say(options):
    subsets = {"both": TWO, "first": TWO[:1], "second": TWO[1:], "none": []}
    result = bl.Study({name: blend(views, **options) for name, views in subsets.items()}).run(MARKET)
    earned = gross(result)
    first = (earned["first"] - earned["none"] + earned["both"] - earned["second"]) / 2
    assert result.table("scorecard", "both").contribution[0] == pytest.approx(first)


def test_a_model_that_is_also_the_prior_is_shared_out_like_any_other():
    models = [bl.HistoricalMean(24), bl.Momentum()]
    subsets = {"both": models, "first": models[:1], "second": models[1:], "none": []}
    settings = {"prior": models[0], "confidence": bl.Idzorek(0.3), "constraints": FREE, "risk_aversion": 20}
    result = bl.Study({name: blend(views, **settings) for name, views in subsets.items()}).run(MARKET)
    earned = gross(result)
    first = (earned["first"] - earned["none"] + earned["both"] - earned["second"]) / 2
    assert abs(first) > 1e-4  # It agrees with the prior, but it holds the other model back.
    assert result.table("scorecard", "both").contribution[0] == pytest.approx(first)


@pytest.mark.parametrize(
    "limits", [NEUTRAL, bl.Constraints(max_weight=0.2), bl.Constraints(max_tracking_error=0.002)]
)
def test_the_projection_of_three_models_is_near_their_shapley_values(limits):
    views = [bl.ForecastTable(noise(seed), units="alpha", name=f"m{seed}") for seed in range(3)]
    subsets = {"".join(map(str, some)): some for size in range(4) for some in combinations(range(3), size)}
    options = {"constraints": limits, "confidence": bl.Idzorek(0.01)}
    strategies = {f"s{name}": blend([views[at] for at in some], **options) for name, some in subsets.items()}
    result = bl.Study(strategies).run(MARKET)
    earned, values = gross(result), np.zeros(3)
    for order in permutations("012"):
        steps = [earned["s" + "".join(sorted(order[:size]))] for size in range(4)]
        values[list(map(int, order))] += np.diff(steps) / 6
    assert_allclose(result.table("scorecard", "s012").contribution, values, atol=0.4 * np.abs(values).max())


def test_a_sheets_views_sum_to_its_contribution():
    dates = PRICES.index[[40, 40, 60]]
    sheet = pd.DataFrame({"date": dates, "asset": ["A0", "A1", "A2"], "value": 0.1, "confidence": 0.5})
    result = run_one(blend([bl.ForecastTable(sheet, name="sheet"), bl.Momentum()]), MARKET)
    views = result.table("view_scorecard").dropna(subset="view")
    assert len(views) == 3 and views.contribution.sum() == pytest.approx(result.scorecard.contribution[0])


def test_the_verdict_names_the_models():
    market = bl.Simulated(assets=60, years=12, frequency="monthly", alpha=0.15).load()
    views = [bl.Signal("analyst"), bl.Signal("noise")]
    result = run_one(bl.BlackLitterman(views=views), market)
    text = result.verdict()
    used = result.confidence.query("model == 'analyst' and confidence > 0").date
    assert (
        result.scorecard.used_since[0] == used.min()
        and f"since {used.min():%Y-%m}) earned its place." in text
    )
    assert "'noise' (t = " in text and "is unproven" in text and "adds" not in text
    idle = run_one(blend(views, confidence=bl.Idzorek(0)), market).verdict()
    assert "never used) earned its place." in idle and "'s' held its prior on every date." in idle
    assert (
        "confidence=bl.Idzorek(0.1)" in idle and 'confidence = { kind = "Idzorek", confidence = 0.1 }' in idle
    )


def test_the_verdict_says_that_unproven_models_were_held():
    views = [bl.ForecastTable(noise(1), units="alpha", name="lasting")]
    stopped = bl.ForecastTable(noise(2).iloc[:60], units="alpha", name="stopped")
    result = bl.Study({"s": blend([*views, stopped]), "none": blend([])}).run(MARKET)
    earned, text = gross(result), result.verdict()
    assert "No model earned its place" in text and "held its prior" not in text
    assert "A status does not decide what is held: 's' used '" in text
    share = earned["s"] - earned["none"]
    assert f"the active return was {share:+.2%} a year, before costs. On the last date, 1 of them was" in text
    assert "does not decide" not in run_one(blend(views, confidence=bl.Idzorek(0)), MARKET).verdict()


def test_a_large_study_shares_out_the_returns_of_its_best_strategies_only(tmp_path):
    market = bl.Simulated(assets=5, years=7, frequency="monthly").load()
    blend = bl.BlackLitterman(bl.Sample(), views=[bl.Momentum(), bl.Reversal()])
    rules = [bl.Idzorek(share) for share in np.geomspace(0.001, 0.1, 33)]
    study = bl.Study(bl.grid("bl", blend, {"confidence": rules}))
    result = study.run(market, tmp_path / "run")
    card, ranked = result.scorecard, result.summary().sharpe.sort_values(ascending=False).index
    known = set(card.strategy[card.contribution.notna()])
    assert set(ranked[:4]) <= known
    assert len(known) <= 8
    assert card.t_statistic.notna().all()
    assert card.status.notna().all()
    alone = bl.Study({"s": study.strategies[ranked[0]]}).run(market).scorecard
    np.testing.assert_allclose(card.contribution[card.strategy == ranked[0]], alone.contribution, atol=1e-10)
    other = next(name for name in ranked if name not in known)
    assert "all models, constraints" in result.plot.attribution(other).to_json()

import numpy as np
import pandas as pd
import pytest
from markets import FREE, industries, market_of, random_prices
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.analysis.inference import multiple
from blresearch.analysis.inference.comparison import COLUMNS
from blresearch.inference import compare, subperiods, verdict


def only(asset):
    return bl.Hold(bl.FixedWeights({asset: 1}))


def holding(means, bars=240, seed=0, extra=None, edit=None, **options):
    """A study of one strategy for each asset. The assets have exactly these mean monthly returns."""
    random = np.random.default_rng(seed)
    noise = random.normal(0, 0.03, (bars + 1, 1)) + random.normal(0, 0.015, (bars + 1, len(means)))
    dates = pd.date_range("1990-01-31", periods=bars + 1, freq="ME")
    returns = pd.DataFrame(noise - noise[1:].mean(axis=0), dates, list(means)) + pd.Series(means)
    if edit:
        edit(returns)
    strategies = {name: only(name) for name in means} | (extra or {})
    return bl.Study(strategies, **{"cost_bps": 0} | options).run(bl.Market(returns=returns))


def said(result, *arguments):
    table = compare(result, *arguments)
    assert table.dtypes.astype(str).to_dict() == COLUMNS and table.index.tolist() == result.strategies
    text = " ".join(verdict(result, table))
    assert "nan" not in text.replace("finan", "")
    return table, text


@pytest.fixture(scope="module")
def result():
    return holding({"base": 0.004, "good": 0.012, "fair": 0.005, "poor": -0.003})


def test_the_table_agrees_with_the_summary_and_the_tests_of_pairs(result):
    table, summary, excess = compare(result), result.summary(), result.excess_returns
    assert table.index.name == "strategy" and (table.baseline == "base").all()
    assert_allclose(table.sharpe_difference, summary.sharpe - summary.sharpe["base"], atol=1e-12)
    equivalents = summary.certainty_equivalent
    assert_allclose(table.ce_difference, equivalents - equivalents["base"], atol=1e-12)
    pair, fair = bl.sharpe_test(excess.fair, excess.base), table.loc["fair"]
    assert (fair.sharpe_pvalue, fair.sharpe_low, fair.sharpe_high) == pytest.approx(
        (pair.pvalue, *pair.interval)
    )
    assert_allclose(table.probabilistic_sharpe, bl.probabilistic_sharpe(excess))
    assert_allclose(table.deflated_sharpe, bl.deflated_sharpe(excess))
    assert table.sharpe_pvalue_adjusted.lt(0.05).tolist() == [False, True, False, True]
    assert table.in_confidence_set.tolist() == [False, True, False, False]
    assert table.spa_pvalue.max() < 0.01 and table.overfitting_probability.max() < 0.01
    assert compare(result, "good").spa_pvalue.min() == 1


def test_the_seed_fixes_the_table_and_parquet_keeps_it(result, tmp_path):
    table = compare(result)
    pd.testing.assert_frame_equal(compare(result), table, check_exact=True)
    assert not compare(result, seed=1).equals(table)
    table.reset_index().to_parquet(tmp_path / "table.parquet", index=False)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "table.parquet").set_index("strategy"), table)


def test_subperiods(result):
    halves, excess = subperiods(result, parts=2).set_index(["period", "strategy"]), result.excess_returns
    late = np.sqrt(12) * excess.iloc[120:].mean() / excess.iloc[120:].std()
    assert_allclose(halves.sharpe_difference[2], late - late.base)
    assert (halves.start[2].iloc[0], halves.end[1].iloc[0]) == (excess.index[120], excess.index[119])
    thirds = subperiods(result).query("period == 3")
    assert_allclose(compare(result).sharpe_difference_3, thirds.sharpe_difference)


def test_at_the_break_even_cost_a_new_run_is_level():
    prices = random_prices(3, 6, 200)
    market = market_of(prices.ewm(alpha=0.7).mean())  # Smoothed prices trend, so trading pays until it costs.
    strategies = {"hold": bl.Hold(bl.MarketCap())} | {
        f"last {bars}": bl.MeanVariance(bl.Sample(24), forecasts=[bl.Momentum(bars, 0)])
        for bars in range(1, 7)
    }
    table = compare(bl.Study(strategies, baseline="hold").run(market))
    costs = table.break_even_cost_bps.dropna()
    assert len(costs) > 3
    for name, bps in costs.items():
        again = bl.Study({"hold": strategies["hold"], name: strategies[name]}, cost_bps=bps).run(market)
        assert np.ptp(again.summary().sharpe) < 0.003


def test_verdicts_on_skill_luck_and_defeat(result):
    assert "'good', the best of 3 rivals to the baseline 'base', beat it by more than luck" in said(result)[1]
    defeat = said(result, "good")[1]
    assert "No strategy beat the baseline 'good': the closest is 'fair'" in defeat
    assert "Against holding 'base', the Sharpe ratio of 'good' is 0.8" in defeat
    many = holding({"base": 0.004, "lucky": 0.0075} | {f"s{n}": 0.004 for n in range(300)})
    luck = said(many)[1]
    assert (
        "'lucky', the best of 301 rivals to the baseline 'base', is ahead of it, but that could be luck"
        in luck
    )
    assert "Had it been the only one tried" in luck and len(luck) < 800


def test_copies_count_once(result):
    copies = {"base again": only("base"), "good again": only("good")}
    table, text = said(holding({"base": 0.004, "good": 0.012, "fair": 0.005, "poor": -0.003}, extra=copies))
    pd.testing.assert_frame_equal(table.iloc[:4], compare(result))
    assert table.same_as.dropna().to_dict() == {"base again": "base", "good again": "good"}
    assert table.loc["good again"].drop("same_as").equals(table.loc["good"].drop("same_as"))
    assert "2 strategies repeat another" in text


def crash(returns):
    returns.iloc[100, 0] = -0.6


LEVERED = {"levered": bl.Hold(bl.FixedWeights({"a": 3, "b": -2}))}


def test_a_ruined_strategy_is_a_trial_but_never_the_winner():
    table, text = said(holding({"a": 0.02, "b": 0.0}, extra=LEVERED, edit=crash), "b")
    assert table.ruined.tolist() == [False, False, True] and (table.trials == 3).all()
    assert table.loc["levered", ["sharpe_difference", "sharpe_pvalue", "deflated_sharpe"]].isna().all()
    assert (
        text.startswith("'a', the best of 2 rivals to the baseline 'b', beat")
        and "Ruin: 'levered' lost everything, on 1998-05-31" in text
    )


@pytest.mark.parametrize("metric", ["sharpe", "information_ratio"])
def test_nothing_leads_a_ruined_baseline(metric):
    result = holding({"a": 0.02, "b": 0.0}, extra=LEVERED, edit=crash, benchmark="b")
    table = compare(result, "levered", metric=metric)
    leads = table.filter(regex=f"^({metric}|ce)_(difference|low|high|pvalue|pvalue_adjusted)$")
    assert leads.shape[1] >= 5 and leads.isna().all(axis=None) and (table.bars == 240).all()
    assert_allclose(table[metric], result.summary()[metric])
    thirds = subperiods(result, "levered").query("strategy == 'a'").sharpe_difference
    assert thirds.notna().tolist() == [True, False, False]
    text = said(result, "levered")[1]
    assert text.startswith("The baseline 'levered' was ruined, so no lead over it is measured;")
    assert "on 1998-05-31, after taking positions of 5.0 times its wealth." in text


def test_when_every_strategy_is_ruined():
    prices = random_prices(0, 2, 30).set_axis(["a", "b"], axis=1)
    prices.iloc[20:, 0] *= 0.3
    assert said(bl.Study(LEVERED).run(bl.Market(prices)))[1].startswith("No strategy survived")


@pytest.mark.parametrize("baseline", ["cash", "a"])
def test_a_strategy_without_risk_has_a_certainty_equivalent_and_no_sharpe_ratio(baseline):
    def flatten(returns):
        returns["cash"] = 0.0

    table, text = said(holding({"cash": 0, "a": 0.01, "b": 0.0}, edit=flatten), baseline)
    assert np.isnan(table.sharpe["cash"]) and table.ce_pvalue.count() == 2
    assert ("takes no risk" in text) == (baseline == "cash")


@pytest.mark.parametrize("bars", [1, 2, 3, 5, 23, 24])
@pytest.mark.parametrize("count", [1, 2, 3])
def test_short_samples_and_small_studies(bars, count):
    table, text = said(holding({f"s{n}": 0.01 * n for n in range(count)}, bars))
    assert table.sharpe_pvalue.count() == (count - 1 if bars >= 24 else 0)
    expected = "the only strategy" if count == 1 else "too few" if bars < 24 else "luck"
    assert ("takes two returns" if bars == 1 else expected) in text


def test_only_the_best_enter_a_confidence_set_that_is_too_large(result, monkeypatch):
    monkeypatch.setattr(multiple, "MOST_IN_CONFIDENCE_SET", 3)
    assert compare(result).mcs_pvalue.isna().tolist() == [False, False, False, True]


def test_unused_models_and_a_benchmark_that_is_no_strategy():
    strategies = {
        "bl": bl.BlackLitterman(bl.Sample(24), views=[bl.Momentum(12, 1)], confidence=bl.TrackRecord("5y")),
        "plug_in": bl.MeanVariance(bl.Sample(24), risk_aversion=30, constraints=FREE),
    }
    result = bl.Study(strategies).run(market_of(random_prices(1, 6, 55)))
    table, text = said(result)
    assert (table.baseline == "plug_in").all() and table.benchmark_sharpe_difference["bl"] == 0
    assert "No model earned its place in 'bl'" in text and "Idzorek" in text


@pytest.mark.parametrize(
    ("options", "message"),
    [({"baseline": "bse"}, "Did you mean 'base'"), ({"level": 5}, "coverage"), ({"seed": None}, "seed must")],
)
def test_bad_arguments(result, options, message):
    with pytest.raises(bl.ConfigError, match=message):
        compare(result, **options)


def test_the_industries(shared):
    strategies = {
        "market": bl.Hold(bl.MarketCap()),
        "bl": bl.BlackLitterman(bl.Sample(120), views=[bl.Momentum(12, 1)], confidence=bl.HeLitterman()),
        "plug_in": bl.MeanVariance(bl.Sample(120)),
    }
    table, text = said(bl.Study(strategies).run(industries(shared)))
    assert (table.sharpe_pvalue_adjusted >= table.sharpe_pvalue).sum() == 2
    assert "the baseline 'plug_in'" in text and "holding 'market'" in text

"""The verdict's facts are recomputed from the returns, and its conclusions keep their error rates."""

import importlib.util
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import blresearch as bl
from blresearch.analysis.inference.differences import Differences, differences
from blresearch.analysis.inference.multiple import overfitting_probability
from blresearch.inference import compare, verdict
from blresearch.present.verdict import p_value

_spec = importlib.util.spec_from_file_location(
    "errors", Path(__file__).parents[2] / "benchmarks/verdict_errors.py"
)
errors = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(errors)


def study(active, **options):
    """A fund for each of the `active` returns, beside the market that they are added to."""
    bars = len(next(iter(active.values())))
    market = np.random.default_rng(0).normal(0.007, 0.04, bars)
    returns = pd.DataFrame({"market": 0.0} | active, pd.date_range("1990-01-31", periods=bars, freq="ME"))
    strategies = {name: bl.Hold(bl.FixedWeights({name: 1})) for name in returns}
    return bl.Study(strategies, cost_bps=0, **options).run(bl.Market(returns=returns.add(market, axis=0)))


def bets(seed, mean, size=0.01, bars=181):
    noise = np.random.default_rng(seed).normal(0, size, bars)
    return noise - noise[1:].mean() + mean


def ratio(returns):
    return np.sqrt(12) * returns.mean() / returns.std()


def test_the_facts_are_those_of_the_returns():
    fading = bets(1, 0.003) + np.repeat([0.004, 0.004, -0.008], [61, 60, 60])
    result = study({"fading": fading, "idle": bets(2, 0), "poor": bets(3, -0.006)}, benchmark="market")
    returns, text = result.returns, result.verdict()
    active = returns.fading - returns.market
    assert "'fading', the best of 3 that depart from the benchmark 'market'" in text
    assert f"an information ratio of {ratio(active):+.2f} (" in text
    assert f"of {12 * active.mean():+.2%} a year and a tracking error of {12**0.5 * active.std():.2%}" in text
    assert f"a Sharpe ratio of {ratio(returns.fading):.2f} against {ratio(returns.market):.2f}" in text
    assert text.count("'fading' led in two of the three sub-periods.") == 2
    assert f"other half {overfitting_probability(returns.to_numpy().T):.0%} of the time" in text
    dropped = result.comparison.query("mcs_pvalue < 0.05").sort_values("sharpe", ascending=False).index
    assert f"rules out {len(dropped)} of 4 strategies as the best: {', '.join(map(repr, dropped))}." in text


def test_a_third_at_the_prior_is_level_and_not_a_lead():
    dust = bets(4, 1e-9, 1e-9)
    result = study({"late": np.where(np.arange(181) > 120, bets(1, 0.006), dust)}, benchmark="market")
    assert result.verdict().count("led in one of the three sub-periods, and was level in two.") == 2


def test_an_interval_is_given_only_where_nothing_was_selected():
    one, several = study({"a": bets(1, 0.002)}), study({"a": bets(1, 0.002), "b": bets(2, 0)})
    test = bl.sharpe_test(one.returns.a, one.returns.market)
    assert "interval for the difference {:+.2f} to {:+.2f};".format(*test.interval) in one.verdict()
    assert "interval" not in several.verdict() and "after allowing for the number tried" in several.verdict()


@pytest.mark.parametrize("size", [1e-7, 1e-5, 1e-3])
@pytest.mark.parametrize("sign", [1, -1])
def test_no_figure_rounds_to_what_its_words_deny(size, sign):
    text = study({"near": bets(1, sign * size / 5, size)}, benchmark="market").verdict()
    one, other = map(float, re.search(r"Sharpe ratio of (\S+) against (\S+)", text).groups())
    assert np.sign(one - other) == sign and not re.search(r"\b0\.0+(?!\d)", text)


def test_a_levered_copy_is_level_and_its_certainty_equivalent_is_a_fact():
    result = study({"a": bets(1, 0.002)})
    levered = {"market": bl.Hold(bl.FixedWeights({"market": 1}))}
    levered["half"] = bl.Hold(bl.FixedWeights({"market": 0.5}, normalize=False))
    halved = bl.Study(levered, cost_bps=0).run(bl.Market(returns=result.returns))
    assert "'half' has the same Sharpe ratio" in halved.verdict() and "luck" not in halved.verdict()
    table = compare(result).assign(ce_difference=-0.00002)
    assert "lower than the baseline's, by 0.002% a year" in verdict(result, table)[1]


@given(st.floats(0.001, 1), st.sampled_from([0.8, 0.9, 0.95, 0.99]))
def test_a_p_value_is_written_on_its_own_side_of_the_bar(pvalue, level):
    bar = round(1 - level, 12)
    for each in (pvalue, bar - pvalue * 1e-4, bar + pvalue * 1e-4):
        if abs(each - bar) > 1e-8:
            assert np.sign(float(p_value(each, level).removeprefix("p = ")) - bar) == np.sign(each - bar)


@pytest.mark.parametrize("freedom", [5, 10, 100])
def test_p_values_and_intervals_are_student_s(freedom):
    statistics = stats.t.isf([0.25, 0.05, 0.025, 0.005], freedom)
    found = Differences(statistics, np.ones(4), np.zeros((4, 1)), np.full(4, freedom))
    np.testing.assert_allclose(found.pvalue, [0.5, 0.1, 0.05, 0.01], rtol=0.04)
    low = found.interval(1 - found.pvalue[2])[0]
    assert low[2] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("world", "most"),
    [("At the prior for 19 years", 0.08), ("2 years", 0.065), ("All at once, 10 years", 0.1)],
)
def test_an_information_ratio_is_rarely_called_real_by_luck(world, most):
    """Normal p-values reject about 17%, 8% and 9% in these worlds."""
    random = np.random.default_rng(0)
    active = np.array([errors.simulate(errors.WORLDS[world], random, 0.0).active[0] for _ in range(1500)])
    assert 0.03 < np.mean(differences(active, 0 * active[0], riskless=0.0)[0].pvalue < 0.05) < most


def test_the_best_of_many_is_rarely_called_real_by_luck_and_usually_with_an_edge():
    columns = ["Sharpe, best", "IR, best"]
    assert errors.rates("5 years", 0.0, 100)[columns].max() < 0.1
    assert errors.rates("Fat tails", errors.EDGE, 30)[columns].min() > 0.5


def test_a_short_study_rules_out_no_strategy():
    active = {
        name: bets(seed, mean, bars=60)
        for seed, (name, mean) in enumerate({"a": 0.02, "b": -0.02}.items(), 1)
    }
    table = study(active).comparison
    assert table.sharpe_pvalue.count() == 2 and table[["mcs_pvalue", "spa_pvalue"]].isna().all(axis=None)

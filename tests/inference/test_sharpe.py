import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.fft import dct
from scipy.signal import lfilter
from scipy.stats import norm
from scipy.stats import t as student

import blresearch as bl
from blresearch.analysis.inference.differences import differences
from blresearch.analysis.inference.multiple import (
    adjusted_pvalues,
    confidence_set,
    expected_best,
    overfitting_probability,
    probability_above,
    sharpe_losses,
    superior_ability,
)

METHODS = ["hac", "memmel", "bootstrap"]


def equals(random, count, bars, correlation=0.5, memory=0.3):
    """Strategies with one Sharpe ratio: Student's t with 5 degrees of freedom, through an AR(1)."""
    common, own = random.normal(size=bars + 30), random.normal(size=(count, bars + 30))
    shocks = np.sqrt(correlation) * common + np.sqrt(1 - correlation) * own
    shocks /= np.sqrt(random.chisquare(5, bars + 30) / 3)
    return 0.006 + 0.04 * lfilter([1], [1, -memory], shocks)[:, 30:]


def dated(values):
    return pd.Series(values, pd.date_range("2000-01-31", periods=len(values), freq="ME"))


A, B = map(dated, equals(np.random.default_rng(0), 2, 120))


def bandwidth(columns):
    """Andrews' rule for the quadratic-spectral kernel."""
    top = bottom = 0
    for x in columns.T:
        rho = x[1:] @ x[:-1] / (x[:-1] @ x[:-1])
        weight = np.mean((x[1:] - rho * x[:-1]) ** 2) ** 2
        top, bottom = top + 4 * rho**2 * weight / (1 - rho) ** 8, bottom + weight / (1 - rho) ** 4
    return 1.3221 * (top / bottom * len(columns)) ** 0.2


def plain_errors(moments, measures, prewhiten=True, as_published=True):
    """The paper's standard errors, with its matrices lag by lag and gradients by finite differences."""
    point = moments.mean(axis=0)
    gradients = np.array([measures(point + h) - measures(point - h) for h in 1e-6 * np.eye(4)]).T / 2e-6
    white = moments - point
    if prewhiten:
        left, roots, right = np.linalg.svd(np.linalg.lstsq(white[:-1], white[1:])[0].T)
        var = left @ np.diag(np.minimum(roots, 0.97)) @ right
        white, gradients = white[1:] - white[:-1] @ var.T, gradients @ np.linalg.inv(np.eye(4) - var)
    width = bandwidth(white) if as_published else max(bandwidth(white), bandwidth(white @ gradients[:1].T))
    psi = white.T @ white
    for lag in range(1, len(white)):
        x, product = 6 * np.pi * lag / width / 5, white[lag:].T @ white[:-lag]
        psi += 3 * (np.sin(x) / x - np.cos(x)) / x**2 * (product + product.T)
    return np.sqrt(np.diag(gradients @ psi @ gradients.T) / (len(white) - 4) / len(moments))


def papers_pvalue(pair, prewhiten):
    """The published recipe: the returns and their squares, in the units that they come in."""

    def difference(point):
        return np.array([point[:2] / np.sqrt(point[2:] - point[:2] ** 2) @ [1, -1]])

    (error,) = plain_errors(np.column_stack([pair, pair**2]), difference, prewhiten)
    return 2 * norm.sf(abs(pair.mean(axis=0) / pair.std(axis=0, ddof=1) @ [1, -1]) / error)


def plain_hac(a, b, risk_aversion):
    """The same matrices for each series in its own deviations. Two standard errors."""
    pair = np.column_stack([a, b])
    centre, scale = pair.mean(axis=0), pair.std(axis=0, ddof=1)
    scores = (pair - centre) / scale

    def measures(point):
        mean, variance = centre + scale * point[:2], scale**2 * (point[2:] - point[:2] ** 2)
        return np.array([mean / np.sqrt(variance), mean - risk_aversion / 2 * variance]) @ [1, -1]

    return plain_errors(np.column_stack([scores, scores**2]), measures, as_published=False)


@pytest.fixture
def funds(shared):
    """The monthly returns, in percent, of Ledoit and Wolf's (2008) two mutual funds."""
    return pd.read_csv(shared / "published/ledoit_wolf_2008_mutual_funds.csv")[["V1", "V2"]].to_numpy()


def test_the_papers_recipe_gives_its_published_figures(shared, funds):
    figures = json.loads((shared / "published/ledoit_wolf_2008_sharpe_test.json").read_text("utf-8"))
    published = figures["mutual"]["published_p"]
    assert 100 * bl.sharpe_test(*funds.T, "memmel").pvalue == pytest.approx(published["JKM"], abs=0.1)
    assert 100 * papers_pvalue(funds, prewhiten=False) == pytest.approx(published["HAC"], abs=0.1)
    assert 100 * papers_pvalue(funds, prewhiten=True) == pytest.approx(published["HAC_pw"], abs=0.1)


def test_on_the_papers_funds_only_the_units_differ_from_its_recipe(funds):
    found = bl.sharpe_test(*funds.T)
    assert found.standard_error == pytest.approx(plain_hac(*funds.T, 0.0)[0], rel=1e-6)
    assert found.pvalue > 0.05  # The paper's conclusion, which Memmel's test reverses.
    assert bl.sharpe_test(*funds.T, "bootstrap", block=4).pvalue > found.pvalue


@pytest.mark.parametrize("prewhiten", [True, False])
def test_on_long_samples_the_test_is_the_papers(prewhiten):
    pair = 100 * equals(np.random.default_rng(8), 2, 3000).T
    found = bl.sharpe_test(*pair.T, prewhiten=prewhiten)
    assert abs(found.statistic) == pytest.approx(norm.isf(papers_pvalue(pair, prewhiten) / 2), rel=0.05)


def test_standard_errors_match_a_plain_version():
    returns = equals(np.random.default_rng(1), 4, 300) * np.array([[1], [1], [3], [0.2]])
    sharpe, equivalent = differences(returns[1:], returns[0], 4.0)
    expected = np.array([plain_hac(each, returns[0], 4.0) for each in returns[1:]])
    np.testing.assert_allclose(sharpe.error, expected[:, 0], rtol=1e-6)
    squares = -2.0 * (returns - returns.mean(axis=1, keepdims=True)) ** 2
    gaps = squares[1:] - squares[0]
    slow = (dct(gaps, norm="ortho")[:, 1:3] ** 2).mean(axis=1) * (
        student.isf(0.025, 2) / norm.isf(0.025)
    ) ** 2
    errors = np.sqrt(expected[:, 1] ** 2 + np.maximum(slow - gaps.var(axis=1), 0) / 300)
    np.testing.assert_allclose(equivalent.error, errors, rtol=5e-3)  # Divisor T − 1 against T.


def test_certainty_equivalents_are_not_told_apart_by_spells_of_volatility():
    random = np.random.default_rng(3)
    spells = np.repeat(random.choice([0.5, 1.75**0.5], (1000, 10)), 24, axis=1)  # A mean square of 1.
    returns = 0.006 + 0.04 * spells * random.normal(size=spells.shape)
    level_with_cash = 2 * 0.006 / 0.04**2
    assert (differences(returns, np.zeros(240), level_with_cash)[1].pvalue < 0.05).mean() < 0.07
    assert (differences(returns + 0.012, np.zeros(240), level_with_cash)[1].pvalue < 0.05).mean() > 0.75


@pytest.mark.parametrize(("bars", "correlation"), [(240, 0.5), (240, 0.999), (1000, 0.9)])
def test_the_default_test_has_its_size_where_memmels_does_not(bars, correlation):
    random = np.random.default_rng(bars)
    samples = [equals(random, 2, bars, correlation) for _ in range(1000)]
    pvalues = np.array([[found.pvalue[0] for found in differences(a[None], b, 2.5)] for a, b in samples])
    assert bl.sharpe_test(*samples[0]).pvalue == pytest.approx(pvalues[0, 0])
    assert all(0.03 <= rate <= 0.08 for rate in (pvalues < 0.05).mean(axis=0))
    assert np.mean([bl.sharpe_test(*pair, "memmel").pvalue < 0.05 for pair in samples[:200]]) > 0.1


@pytest.mark.parametrize("method", METHODS)
def test_the_methods_agree_on_a_long_normal_sample(method):
    noise = np.random.default_rng(2).normal(size=(2, 4000))
    a, b = ((each - each.mean()) / each.std() for each in noise)
    found = bl.sharpe_test(a + 0.05, b, method, periods_per_year=252)
    assert found.difference == pytest.approx(0.05 * np.sqrt(252), rel=1e-3)
    assert found.pvalue == pytest.approx(2 * norm.sf(0.05 / np.sqrt(2 / 4000)), abs=0.01)
    assert np.diff(found.interval) == pytest.approx(2 * 1.96 * np.sqrt(2 * 252 / 4000), rel=0.06)


@given(st.integers(0, 99), st.floats(1e-3, 1e3), st.sampled_from(METHODS))
def test_order_and_leverage_do_not_matter(seed, leverage, method):
    a, b = equals(np.random.default_rng(seed), 2, 60)
    one, other = bl.sharpe_test(a, b, method), bl.sharpe_test(leverage * b, a / 2, method)
    assert (other.difference, other.pvalue) == pytest.approx((-one.difference, one.pvalue))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("leverage", [1, 3])
def test_a_copy_does_not_differ(method, leverage):
    found = bl.sharpe_test(A, leverage * A, method)
    assert (found.difference, found.pvalue) == (0, 1)


def test_series_are_matched_by_date():
    shuffled = bl.sharpe_test(A.iloc[10:].sample(frac=1, random_state=0), B.iloc[:100].iloc[::-1])
    assert shuffled == bl.sharpe_test(A.iloc[10:100], B.iloc[10:100])
    assert (shuffled.bars, shuffled.periods_per_year) == (90, 12)


@pytest.mark.parametrize(
    ("a", "b", "options", "message"),
    [
        (A, B, {"method": "boostrap"}, "Did you mean 'bootstrap'"),
        (A, B, {"block": 4}, "no effect"),
        (A, B, {"method": "memmel", "prewhiten": False}, "no effect"),
        (A, B, {"method": "bootstrap", "block": 100}, "block must be a whole number from 1 to 30"),
        (A, B, {"level": 95}, "level is the coverage"),
        (A.iloc[:10], B, {}, "needs 24 bars"),
        (A.iloc[:60], B.iloc[60:], {}, "share 0 bars"),
        (A, B.iloc[::3], {}, "bars of different lengths"),
        (A, B.to_numpy(), {}, "Only one of a and b has labels"),
        (A.to_numpy(), B.to_numpy()[1:], {}, "120 returns and b has 119"),
        (A, 0 * B + 0.01, {}, "never vary"),
        ((1 + A).cumprod(), B, {}, "look like prices"),
        (pd.concat([A, A]), B, {}, "more than once"),
        (pd.concat([A, B], axis=1), B, {}, "one series of numbers"),
    ],
)
def test_bad_input(a, b, options, message):
    with pytest.raises(bl.Error, match=message):
        bl.sharpe_test(a, b, **options)


@pytest.mark.parametrize(
    ("trials", "skewness", "kurtosis", "published"),
    [(100, -3, 10, 0.9004), (46, -3, 10, 0.9505), (88, 0, 3, 0.9505)],
)
def test_bailey_and_lopez_de_prado_2014(trials, skewness, kurtosis, published):
    assert expected_best(100, 0.5 / 250) == pytest.approx(0.1132, abs=5e-5)
    found = probability_above(expected_best(trials, 0.5 / 250), 2.5 / np.sqrt(250), 1250, skewness, kurtosis)
    assert found == pytest.approx(published, abs=5e-5)


@pytest.mark.parametrize(
    ("bars", "skewness", "kurtosis", "published"),
    [(24, 0, 3, 0.982), (24, -2.448, 10.164, 0.913), (36, -2.448, 10.164, 0.953)],
)
def test_bailey_and_lopez_de_prado_2012(bars, skewness, kurtosis, published):
    assert probability_above(0, 0.458, bars, skewness, kurtosis) == pytest.approx(published, abs=1e-3)


def test_the_published_deflated_sharpe_from_returns():
    losses = -1.0 * (np.arange(1250) < 105)  # Skewness −3, kurtosis 10.
    returns = 0.01 * ((losses - losses.mean()) / losses.std(ddof=1) + 2.5 / np.sqrt(250))
    assert bl.deflated_sharpe(returns, 100, 0.5, periods_per_year=250) == pytest.approx(0.9004, abs=1e-4)
    assert bl.probabilistic_sharpe(returns, 2.5, periods_per_year=250) == pytest.approx(0.5)


def test_a_frame_is_its_own_trials_and_copies_count_once():
    frame = pd.DataFrame(
        {name: dated(each) for name, each in enumerate(equals(np.random.default_rng(3), 8, 90))}
    )
    variance = 12 * (frame.mean() / frame.std()).var()
    deflated = bl.deflated_sharpe(frame.assign(copy=frame[0]))
    assert deflated[2] == pytest.approx(bl.deflated_sharpe(frame[2], 8, variance))
    assert (deflated.drop("copy") < bl.probabilistic_sharpe(frame)).all()
    with pytest.raises(bl.ConfigError, match="give trials= and variance="):
        bl.deflated_sharpe(frame[0])
    with pytest.raises(bl.ConfigError, match="Give periods_per_year"):
        bl.probabilistic_sharpe(frame[0].to_numpy(), 0.5)


@pytest.mark.parametrize("count", [3, 20])
def test_overfitting_probability_is_one_half_on_noise_and_zero_with_skill(count):
    random = np.random.default_rng(count)
    found = [overfitting_probability(random.normal(size=(count, 320))) for _ in range(100)]
    assert np.mean(found) == pytest.approx(0.5, abs=0.06)
    assert overfitting_probability(random.normal(size=(count, 320)) + np.eye(count, 1)) == 0


def test_overfitting_probability_matches_a_plain_version():
    returns = np.random.default_rng(4).normal(0.05, 1, (6, 16, 5))
    sharpe = {
        half: returns[:, half].mean(axis=(1, 2)) / returns[:, half].std(axis=(1, 2))
        for half in combinations(range(16), 8)
    }
    below = []
    for half, inside in sharpe.items():
        outside = sharpe[tuple(sorted(set(range(16)) - set(half)))]
        below.append(outside[inside.argmax()] < np.median(outside))
    assert overfitting_probability(returns.reshape(6, 80)) == pytest.approx(np.mean(below))


def test_luck_among_many_equals_is_rarely_called_real():
    random, found = np.random.default_rng(5), []
    for seed in range(60):
        returns = equals(random, 15, 120, 0.9)
        sharpe, losses = differences(returns[1:], returns[0])[0], sharpe_losses(returns)
        adjusted, superior = adjusted_pvalues(sharpe, seed), superior_ability(losses, losses[0], seed)
        found.append([sharpe.pvalue.min(), adjusted.min(), superior, confidence_set(losses, seed).min()])
    raw, *guarded = (np.array(found) < 0.05).mean(axis=0)
    assert raw > 0.3 and max(guarded) < 0.14


def test_the_adjustment_follows_the_number_of_independent_tries():
    random = np.random.default_rng(6)
    noise = random.normal(size=(11, 4000))
    noise -= noise.mean(axis=1, keepdims=True)
    # Against a far quieter baseline, certainty equivalents differ by each series' own noise alone.
    baseline, lucky = 1e-6 * noise[0], noise[1] + 0.04
    apart = differences(np.vstack([lucky, noise[2:]]), baseline)[1]
    assert adjusted_pvalues(apart, 0)[0] == pytest.approx(1 - (1 - apart.pvalue[0]) ** 10, abs=0.015)
    alike = differences(lucky + 0.01 * noise[1:], baseline)[1]
    assert adjusted_pvalues(alike, 0).max() < 1.5 * alike.pvalue.max() < 0.03


def test_a_near_copy_of_the_baseline_does_not_hide_a_real_difference():
    baseline, better = equals(np.random.default_rng(7), 2, 400, 0.9)
    near = baseline + 0.01 * np.isin(np.arange(400), [50, 200])
    found = differences(np.vstack([better + 0.006, near]), baseline)[0]
    assert found.pvalue[0] < 0.001 and adjusted_pvalues(found, 0)[0] < 0.01


@pytest.mark.parametrize(("count", "bars", "seed"), [(2, 30, 0), (6, 120, 1), (25, 900, 2)])
def test_the_confidence_set_and_superior_ability_match_arch(count, bars, seed):
    from arch.bootstrap import MCS, SPA

    returns = equals(np.random.default_rng(seed), count, bars, 0.9)
    losses = sharpe_losses(returns + np.linspace(0.003, -0.006, count)[:, None])
    theirs = MCS(losses.T, 0.05, 1000, 2, method="max", seed=seed)
    theirs.compute()
    np.testing.assert_allclose(confidence_set(losses, seed), theirs.pvalues.Pvalue.sort_index(), atol=1e-12)
    middle = np.argsort(losses.mean(axis=1))[(count + 1) // 3]
    extra = np.delete(losses - losses[middle], middle, axis=0)
    theirs = SPA(np.zeros(extra.shape[1]), extra.T / extra.std(axis=1), 2, 1000, studentize=False, seed=seed)
    theirs.compute()
    assert superior_ability(losses, losses[middle], seed) == pytest.approx(theirs.pvalues["consistent"])

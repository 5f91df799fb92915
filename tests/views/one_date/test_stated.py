"""Categories, ranges, rankings, factors and other priors, against cvxpy and closed forms."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import norm

import blresearch as bl

NAMES = list("ABCDEF")
EYE = np.eye(6)


def market(seed):
    """Hedges and very unequal volatilities."""
    random = np.random.default_rng(seed)
    loadings = random.normal(size=(6, 9))
    volatilities = random.uniform(0.03, 0.4, 6)
    matrix = np.corrcoef(loadings) * np.outer(volatilities, volatilities)
    return pd.DataFrame(matrix, NAMES, NAMES), pd.Series(random.dirichlet(np.ones(6)), NAMES)


COVARIANCE, WEIGHTS = market(0)
SIGMA = COVARIANCE.to_numpy()
PRIOR = 2.5 * SIGMA @ WEIGHTS.to_numpy()


def textbook(prior, doubt, picks, values, omega):
    precision = np.linalg.inv(doubt) + picks.T @ np.linalg.solve(omega, picks)
    mean = np.linalg.solve(
        precision, np.linalg.solve(doubt, prior) + picks.T @ np.linalg.solve(omega, values)
    )
    return mean, np.linalg.inv(precision)


def distance(gap, matrix):
    return cp.sum_squares(np.linalg.inv(np.linalg.cholesky(matrix)) @ gap)


def solved(mean, objective, limits):
    tight = {"tol_gap_abs": 1e-14, "tol_gap_rel": 1e-14, "tol_feas": 1e-14}
    cp.Problem(cp.Minimize(objective), limits).solve(cp.CLARABEL, **tight)
    return mean.value


@pytest.mark.parametrize("probability", [None, 0.5])
def test_a_range_is_a_view_at_its_middle(probability):
    view = bl.View({"A": 1, "B": -1}, low=0.02, high=0.06, probability=probability)
    error = 0.02 / norm.ppf(0.5 + (probability or 0.9) / 2)
    wanted = textbook(PRIOR, 0.05 * SIGMA, EYE[:1] - EYE[1], [0.04], [[error**2]])[0]
    assert_allclose(bl.black_litterman(COVARIANCE, WEIGHTS, view).mean, wanted, atol=1e-12)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 10_000), st.permutations(range(6)), st.integers(2, 6), st.floats(0.05, 1))
def test_a_ranking_moves_its_share_of_the_way_to_the_nearest_mean_in_order(seed, order, length, confidence):
    covariance, weights = market(seed)
    order, mean = order[:length], cp.Variable(6)
    post = bl.black_litterman(covariance, weights, bl.Ranking([NAMES[at] for at in order], confidence))
    prior = post.prior.to_numpy()
    nearest = solved(mean, distance(mean - prior, covariance), [cp.diff(mean[order]) <= 0])
    assert_allclose(post.mean, prior + confidence * (nearest - prior), atol=1e-7)


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
def test_rankings_are_weighed_together_with_the_other_views():
    order = list(np.argsort(-PRIOR)[:3])  # The prior obeys it, and the view on its last place breaks it.
    other = list(np.argsort(PRIOR)[:3])
    views = [
        bl.Ranking([NAMES[at] for at in order], 1),
        bl.View(NAMES[order[-1]], 0.3, standard_error=0.01),
        bl.Ranking([NAMES[at] for at in other], 0.4),
    ]
    mean, slack, gaps = cp.Variable(6), cp.Variable(2, nonneg=True), -np.diff(EYE[other], axis=0)
    objective = distance(mean - PRIOR, 0.05 * SIGMA) + cp.square((mean[order[-1]] - 0.3) / 0.01)
    objective += distance(gaps @ mean - slack, 0.05 * 1.5 * gaps @ SIGMA @ gaps.T)
    post = bl.black_litterman(COVARIANCE, WEIGHTS, views)
    assert_allclose(post.mean, solved(mean, objective, [cp.diff(mean[order]) <= 0]), atol=1e-7)
    assert_allclose(
        post.weight_tilts.sum(axis=1), np.linalg.solve(SIGMA, post.mean - PRIOR) / 2.5, atol=1e-10
    )
    assert post.weight_tilts.iloc[:, 0].abs().sum() > 0.01
    assert not bl.black_litterman(COVARIANCE, WEIGHTS, views[0]).weight_tilts.any(axis=None)


def test_opposed_certain_rankings_draw_level_and_a_contradiction_is_named():
    both = [bl.Ranking(["A", "B"], 1), bl.Ranking(["B", "A"], 1)]
    mean = bl.black_litterman(COVARIANCE, WEIGHTS, both).mean
    assert mean["A"] == pytest.approx(mean["B"], abs=1e-10)
    with pytest.raises(bl.Error, match=r"contradict.*'A > B'"):
        bl.black_litterman(COVARIANCE, WEIGHTS, [both[0], bl.View({"B": 1, "A": -1}, 0.02, confidence=1)])


def test_a_category_is_its_basket_at_the_market_weights():
    classes = {"A": "Equities", "B": "Equities", "C": "Bonds", "D": "Bonds", "E": "Real", "F": "Real"}
    weights = WEIGHTS.mask(WEIGHTS.index >= "E", 0)
    by_hand = pd.concat([weights[:2] / weights[:2].sum(), -weights[2:4] / weights[2:4].sum()])
    named = [bl.View({"Equities": 1, "Bonds": -1}, 0.03), bl.View("class:Real", 0.02)]
    spelt = [bl.View(by_hand, 0.03), bl.View({"E": 0.5, "F": 0.5}, 0.02)]
    post = bl.black_litterman(COVARIANCE, weights, named, categories={"class": classes})
    assert_allclose(post.mean, bl.black_litterman(COVARIANCE, weights, spelt).mean, atol=1e-14)
    with pytest.raises(bl.Error, match="'class:Bonds', 'desk:Bonds'"):
        bl.black_litterman(COVARIANCE, weights, named, categories={"class": classes, "desk": {"C": "Bonds"}})


def test_a_view_on_a_factor_of_the_risk_model_moves_means_by_their_betas():
    random, factors = np.random.default_rng(1), ["market", "value"]
    exposures = pd.DataFrame(random.normal([1, 0], 0.5, (6, 2)), NAMES, factors)
    common = pd.DataFrame([[0.03, 0.002], [0.002, 0.004]], factors, factors)
    risk = bl.FactorCovariance(exposures, common, pd.Series(0.02, NAMES))
    post = bl.black_litterman(risk, WEIGHTS, bl.FactorView("value", 0.04, confidence=0.3))
    premium = (2.5 * common @ exposures.T @ WEIGHTS)["value"]
    assert_allclose(post.mean - post.prior, 0.3 * (exposures @ common["value"] / 0.004) * (0.04 - premium))
    assert_allclose(post.views.iloc[0, :3], [premium, 0.04, premium + 0.3 * (0.04 - premium)])


def test_any_prior_with_an_uncertainty_of_its_own():
    means, doubt = pd.Series(np.linspace(0.01, 0.06, 6), NAMES), market(5)[0] / 30
    views = [bl.View("A", 0.07, variance=1e-4), bl.View({"C": 1, "D": -1}, 0.02, confidence=0.25)]
    post = bl.black_litterman(
        COVARIANCE, prior=means[::-1], prior_covariance=doubt.iloc[::-1, ::-1], views=views
    )
    picks = np.array([EYE[0], EYE[2] - EYE[3]])
    omega = np.diag([1e-4, 3 * picks[1] @ doubt @ picks[1]])
    mean, uncertainty = textbook(means, doubt, picks, [0.07, 0.02], omega)
    assert_allclose(post.mean, mean)
    assert_allclose(post.mean_covariance, uncertainty, atol=1e-14)
    assert_allclose(post.weights(), np.linalg.solve(2.5 * SIGMA, mean))
    assert_allclose(post.weights("predictive"), np.linalg.solve(2.5 * (SIGMA + uncertainty), mean))
    alone = bl.black_litterman(COVARIANCE, prior=means, prior_covariance=0 * means + 1e-4, views=views[0])
    assert_allclose(alone.mean, means.mask(means.index == "A", 0.04))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bl.View("A", 0.03, low=0.01, high=0.05), "a value, or else both"),
        (lambda: bl.View("A", low=0.05, high=0.01), "below high"),
        (lambda: bl.View("A", low=0.01, high=0.05, confidence=0.5), "takes probability"),
        (lambda: bl.View("A", 0.03, probability=0.5), "belongs to a range"),
        (lambda: bl.Ranking(["A", "A"]), "twice"),
        (lambda: bl.black_litterman(COVARIANCE), "market_weights"),
        (lambda: bl.black_litterman(COVARIANCE, prior=100 * WEIGHTS), "look like percent"),
        (lambda: bl.black_litterman(COVARIANCE, WEIGHTS, prior_covariance=COVARIANCE, tau=0.1), "tau"),
        (lambda: bl.black_litterman(COVARIANCE, WEIGHTS, bl.View("A", low=2, high=4)), "write 0.02"),
        (lambda: bl.black_litterman(COVARIANCE, WEIGHTS, bl.View("Bonds", 0.01)), "categories="),
        (lambda: bl.black_litterman(COVARIANCE, WEIGHTS, bl.FactorView("oil", 0.1)), "betas="),
        (lambda: bl.black_litterman(COVARIANCE, WEIGHTS, bl.VolatilityView("A", 0.2)), "EntropyPooling"),
        (lambda: bl.BlackLitterman(views=bl.CorrelationView("A", "B", 0.2)), "EntropyPooling"),
    ],
)
def test_a_bad_setting_names_its_cause(make, message):
    with pytest.raises(bl.Error, match=message):
        make()

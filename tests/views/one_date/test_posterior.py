import numpy as np
import pandas as pd
import plain
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markets import random_prices
from numpy.testing import assert_allclose

import blresearch as bl

COV = bl.estimate_covariance(random_prices().pct_change())
CAPS = pd.Series([900.0, 300, 450, 120, 60, 700], COV.index) * 1e9
VIEWS = [
    bl.View("A0", 0.11),
    bl.View({"A1": 1, "A2": -1}, 0.03),
    bl.View({"A3": 0.5, "A4": 0.5, "A0": -1}, -0.02),
]
PICKS = pd.DataFrame([view.weights for view in VIEWS], columns=COV.index).fillna(0).to_numpy()
VALUES = np.array([view.value for view in VIEWS])
SPREAD = PICKS @ COV.to_numpy() @ PICKS.T
FULL = np.array([[4, 1, 0], [1, 2, -1], [0, -1, 3]]) * 1e-3


@pytest.mark.parametrize(
    ("options", "omega"),
    [
        ({}, 0.1 * np.diag(np.diag(SPREAD))),
        ({"confidence": bl.Idzorek(0.2)}, 4 * 0.1 * np.diag(np.diag(SPREAD))),
        ({"confidence": bl.Proportional(0.3)}, 0.3 * np.diag(np.diag(SPREAD))),
        ({"confidence": bl.Haesen(0.5)}, 0.2 * SPREAD),
        ({"omega": [0.001, 0.002, 0.003]}, np.diag([0.001, 0.002, 0.003])),
        ({"omega": FULL}, FULL),
    ],
)
def test_each_rule_matches_the_textbook(options, omega):
    post = bl.black_litterman(COV, CAPS, VIEWS, tau=0.1, risk_aversion=3, **options)
    mean, uncertainty = plain.posterior(
        COV.to_numpy(), 3 * COV @ CAPS / CAPS.sum(), PICKS, VALUES, omega, 0.1
    )
    assert_allclose(post.mean, mean, atol=1e-13)
    assert_allclose(post.mean_covariance, uncertainty, atol=1e-14)
    assert_allclose(post.weights(), np.linalg.solve(3 * COV, mean), atol=1e-12)
    assert_allclose(post.weights("predictive"), np.linalg.solve(3 * (COV + uncertainty), mean), atol=1e-10)
    assert_allclose(post.benchmark + PICKS.T @ post.tilts, post.weights(), atol=1e-12)


@given(st.floats(0, 1), st.floats(0.001, 1))
def test_one_view_moves_its_confidence_of_the_way(confidence, tau):
    post = bl.black_litterman(COV, CAPS, [bl.View({"A1": 1, "A2": -1}, 0.08, confidence)], tau=tau)
    row = post.views.iloc[0]
    assert row.posterior == pytest.approx(row.prior + confidence * (0.08 - row.prior), abs=1e-12)
    assert row.implied_confidence == pytest.approx(confidence, abs=1e-10)


@given(st.permutations(list(COV.index)), st.permutations(list(COV.index)), st.permutations(VIEWS))
def test_order_never_matters(rows, columns, views):
    shuffled = bl.black_litterman(COV.loc[rows, columns], CAPS[rows], views).weights()
    assert_allclose(shuffled[COV.index], bl.black_litterman(COV, CAPS, VIEWS).weights(), atol=1e-12)


def test_own_uncertainty_wins_over_the_rule():
    views = [bl.View("A0", 0.11, standard_error=0.02), bl.View("A1", 0.01, confidence=1), bl.View("A2", 0.0)]
    post = bl.black_litterman(COV, CAPS, views, confidence=bl.Idzorek(0))
    alone = bl.black_litterman(COV, CAPS, {"A0": 0.11, "A1": 0.01}, omega=[0.0004, 0])
    assert post.mean["A1"] == pytest.approx(0.01)
    assert_allclose(post.mean, alone.mean, atol=1e-13)


def test_redundant_certain_views_hold_and_contradictory_ones_are_named():
    chain = [bl.View({"A0": 1, "A1": -1}, 0.02), bl.View({"A1": 1, "A2": -1}, 0.01), bl.View("A5", 0.04)]
    certain = {"confidence": bl.Idzorek(1)}
    post = bl.black_litterman(COV, CAPS, [*chain, bl.View({"A0": 1, "A2": -1}, 0.03)], **certain)
    assert_allclose(post.views.posterior, [0.02, 0.01, 0.04, 0.03], atol=1e-12)
    assert_allclose(
        post.mean_covariance, bl.black_litterman(COV, CAPS, chain, **certain).mean_covariance, atol=1e-14
    )
    with pytest.raises(bl.EstimationError, match="'A0 - A1', 'A1 - A2', 'A0 - A2'\\. Drop one"):
        bl.black_litterman(COV, CAPS, [*chain, bl.View({"A0": 1, "A2": -1}, 0.05)], **certain)


def test_haesen_on_every_asset_is_a_weighted_average():
    values = pd.Series(np.linspace(0, 0.1, 6), COV.index)
    post = bl.black_litterman(COV, CAPS, values, confidence=bl.Haesen(3))
    assert_allclose(post.mean, (post.prior + 3 * values) / 4, atol=1e-13)
    assert_allclose(post.mean_covariance, COV / (1 / 0.05 + 3 / 0.05), atol=1e-14)


def test_tau_rules():
    assert bl.black_litterman(COV, CAPS, tau="sampling", years=8).tau == 0.125
    post = bl.black_litterman(COV, CAPS, tau=bl.RiskyShare(0.8))
    assert post.weights("predictive").sum() == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bl.black_litterman(COV, CAPS.iloc[1:]), "No value in the market weights for 'A0'"),
        (lambda: bl.black_litterman(COV, CAPS.to_numpy()), "labelled by asset"),
        (lambda: bl.black_litterman(COV, CAPS, [bl.View("a1", 0.1)]), "Did you mean 'A1'"),
        (lambda: bl.black_litterman(COV, CAPS, market_premium=-0.01), "zero or negative"),
        (lambda: bl.black_litterman(COV, CAPS, risk_aversion=0), "risk_aversion should be greater than 0"),
        (lambda: bl.black_litterman(COV, CAPS, VIEWS, omega=[0.1]), "omega for 1 stated views"),
        (lambda: bl.black_litterman(COV, CAPS, VIEWS, omega=-FULL), "negative variance"),
        (lambda: bl.black_litterman(COV, CAPS, VIEWS, confidence=bl.TrackRecord()), "Use it in a Study"),
        (lambda: bl.black_litterman(COV, CAPS, [bl.Momentum()]), "need a Study"),
        (lambda: bl.black_litterman(COV * 1e4, CAPS), "percent squared"),
        (lambda: bl.black_litterman(COV - np.diag(np.diag(COV)), CAPS), "negative variance"),
        (lambda: bl.black_litterman(COV.iloc[1:], CAPS), "no row for 'A0'"),
        (lambda: bl.View("A0", 0.1, confidence=50), "less than or equal to 1"),
        (lambda: bl.View("A0", float("nan")), "finite"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(bl.Error, match=message):
        call()


def test_a_labelled_omega_is_matched_by_name():
    views, omega = pd.Series({"A3": 0.1, "A0": 0.0}), pd.Series({"A0": 0.5, "A3": 1e-4})
    for labelled, ordered in [(omega, [1e-4, 0.5]), (COV, COV.loc[views.index, views.index].to_numpy())]:
        assert_allclose(
            *(bl.black_litterman(COV, CAPS, views, omega=each).mean for each in (labelled, ordered))
        )
    with pytest.raises(bl.ConfigError, match="lacks the views 'A3'"):
        bl.black_litterman(COV, CAPS, views, omega={"A0": 0.1, "A1": 0.1})

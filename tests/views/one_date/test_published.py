"""Figures printed in the papers, in percent, to their printed precision."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.risk.covariance import DenseCovariance
from blresearch.risk.parity import risk_parity

FREE = bl.Constraints(long_only=False, fully_invested=False)


def labelled(matrix, names):
    return pd.DataFrame(matrix, index=names, columns=names)


def close(actual, percent, tolerance):
    assert_allclose(100 * np.asarray(actual), percent, rtol=0, atol=tolerance + 1e-9)


# He and Litterman (1999), "The intuition behind Black-Litterman model portfolios".
COUNTRIES = ["Australia", "Canada", "France", "Germany", "Japan", "UK", "USA"]
CORRELATION = [
    [1.0, 0.488, 0.478, 0.515, 0.439, 0.512, 0.491],
    [0.488, 1.0, 0.664, 0.655, 0.31, 0.608, 0.779],
    [0.478, 0.664, 1.0, 0.861, 0.355, 0.783, 0.668],
    [0.515, 0.655, 0.861, 1.0, 0.354, 0.777, 0.653],
    [0.439, 0.31, 0.355, 0.354, 1.0, 0.405, 0.306],
    [0.512, 0.608, 0.783, 0.777, 0.405, 1.0, 0.652],
    [0.491, 0.779, 0.668, 0.653, 0.306, 0.652, 1.0],
]
VOLATILITY = np.array([16.0, 20.3, 24.8, 27.1, 21.0, 20.0, 18.7]) / 100
WORLD = labelled(np.outer(VOLATILITY, VOLATILITY) * CORRELATION, COUNTRIES)
EQUILIBRIUM = pd.Series([1.6, 2.2, 5.2, 5.5, 11.6, 12.4, 61.5], COUNTRIES)
PORTFOLIOS = [
    {"Germany": 1, "France": -5.2 / 17.6, "UK": -12.4 / 17.6},
    {"Canada": 1, "USA": -1},
    {"Canada": 1, "Japan": -1},
]
TABLES = {
    4: {
        "q": [5.0],
        "multiplier": [1],
        "omega": [0.021],
        "mean": [4.3, 7.6, 9.3, 11.0, 4.5, 7.0, 8.1],
        "weights": [1.5, 2.1, -4.0, 35.4, 11.0, -9.5, 58.6],
        "deviation": [0.0, 0.0, -8.9, 30.2, 0.0, -21.3, 0.0],
        "loads": [0.302],
    },
    5: {
        "q": [5.0, 3.0],
        "multiplier": [1, 1],
        "omega": [0.021, 0.017],
        "mean": [4.4, 8.7, 9.5, 11.2, 4.6, 7.0, 7.5],
        "weights": [1.5, 41.9, -3.4, 33.6, 11.0, -8.2, 18.8],
        "deviation": [0.0, 39.8, -8.4, 28.4, 0.0, -20.0, -39.8],
        "loads": [0.298, 0.418],
    },
    6: {
        "q": [5.0, 4.0],
        "multiplier": [1, 1],
        "omega": [0.021, 0.017],
        "mean": [4.4, 9.1, 9.5, 11.3, 4.6, 7.0, 7.3],
        "weights": [1.5, 53.3, -3.3, 33.1, 11.0, -7.8, 7.3],
        "deviation": [0.0, 51.3, -8.2, 27.8, 0.0, -19.6, -51.3],
        "loads": [0.292, 0.538],
    },
    7: {
        "q": [5.0, 4.0],
        "multiplier": [2, 1],
        "omega": [0.043, 0.017],
        "mean": [4.3, 8.9, 9.3, 10.6, 4.6, 6.9, 7.2],
        "weights": [1.5, 53.9, -0.5, 23.6, 11.0, -1.1, 6.8],
        "deviation": [0.0, 51.8, -5.4, 18.4, 0.0, -13.0, -51.8],
        "loads": [0.193, 0.544],
    },
    8: {
        "q": [5.0, 4.0, 4.12],
        "multiplier": [2, 1, 1],
        "omega": [0.043, 0.017, 0.059],
        "mean": [4.3, 8.9, 9.3, 10.6, 4.6, 6.9, 7.2],
        "weights": [1.5, 53.9, -0.5, 23.6, 11.0, -1.1, 6.8],
        "deviation": [0.0, 51.8, -5.4, 18.4, 0.0, -13.0, -51.8],
        "loads": [0.193, 0.544, 0.0],
    },
}


def test_he_litterman_table_2():
    close(bl.black_litterman(WORLD, EQUILIBRIUM).prior, [3.9, 6.9, 8.4, 9.0, 4.3, 6.8, 7.6], 0.05)


def test_he_litterman_table_3():
    mean = bl.black_litterman(WORLD, EQUILIBRIUM).prior
    gap = 0.05 - (mean * pd.Series(PORTFOLIOS[0])).sum()
    mean["Germany"] += gap * 17.6 / 23.1
    mean[["France", "UK"]] -= gap * 5.5 / 23.1
    close(mean, [3.9, 6.9, 7.6, 11.5, 4.3, 6.0, 7.6], 0.05)
    close(
        bl.optimize(mean, WORLD, risk_aversion=2.5, constraints=FREE),
        [-5.1, -2.3, -50.1, 83.6, 14.9, -22.8, 66.6],
        0.05,
    )


@pytest.mark.parametrize("number", TABLES)
def test_he_litterman_tables_4_to_8(number):
    table = TABLES[number]
    views = [bl.View(weights, q / 100) for weights, q in zip(PORTFOLIOS, table["q"], strict=False)]
    picks = pd.DataFrame(PORTFOLIOS[: len(views)], columns=COUNTRIES).fillna(0).to_numpy()
    omega = table["multiplier"] * np.diag(picks @ WORLD.to_numpy() @ picks.T)
    assert_allclose(omega, table["omega"], atol=0.0005)
    posterior = bl.black_litterman(WORLD, EQUILIBRIUM, views, omega=0.05 * omega)
    weights = posterior.weights(risk="predictive")
    deviation = weights - posterior.benchmark / 1.05
    close(posterior.mean, table["mean"], 0.08 if number == 8 else 0.05)
    close(weights, table["weights"], 0.05)
    close(deviation, table["deviation"], 0.05)
    loads = np.linalg.lstsq(picks.T, deviation)[0] * (1 if number == 4 else 1.05)
    assert_allclose(loads, table["loads"], atol=0.0005)


# Idzorek (2004), "A step-by-step guide to the Black-Litterman model".
CLASSES = [
    "US Bonds",
    "Intl Bonds",
    "US Large Growth",
    "US Large Value",
    "US Small Growth",
    "US Small Value",
    "Intl Dev Equity",
    "Intl Emerg Equity",
]
COVARIANCE = labelled(
    [
        [0.001005, 0.001328, -0.000579, -0.000675, 0.000121, 0.000128, -0.000445, -0.000437],
        [0.001328, 0.007277, -0.001307, -0.00061, -0.002237, -0.000989, 0.001442, -0.001535],
        [-0.000579, -0.001307, 0.059852, 0.027588, 0.063497, 0.023036, 0.032967, 0.048039],
        [-0.000675, -0.00061, 0.027588, 0.029609, 0.026572, 0.021465, 0.020697, 0.029854],
        [0.000121, -0.002237, 0.063497, 0.026572, 0.102488, 0.042744, 0.039943, 0.065994],
        [0.000128, -0.000989, 0.023036, 0.021465, 0.042744, 0.032056, 0.019881, 0.032235],
        [-0.000445, 0.001442, 0.032967, 0.020697, 0.039943, 0.019881, 0.028355, 0.035064],
        [-0.000437, -0.001535, 0.048039, 0.029854, 0.065994, 0.032235, 0.035064, 0.079958],
    ],
    CLASSES,
)


def test_idzorek():
    market = pd.Series([19.34, 26.13, 12.09, 12.09, 1.34, 1.34, 24.18, 3.49], CLASSES)
    portfolios = [
        {"Intl Dev Equity": 1},
        {"Intl Bonds": 1, "US Bonds": -1},
        {"US Large Growth": 0.9, "US Small Growth": 0.1, "US Large Value": -0.9, "US Small Value": -0.1},
    ]
    views = [bl.View(*each) for each in zip(portfolios, [0.0525, 0.0025, 0.02], strict=True)]
    posterior = bl.black_litterman(COVARIANCE, market, views, market_premium=0.03, tau=0.025)
    certain = bl.black_litterman(COVARIANCE, market, views, market_premium=0.03, confidence=bl.Idzorek(1))
    assert posterior.risk_aversion == pytest.approx(3.07, abs=0.005)
    close(posterior.prior, [0.08, 0.67, 6.41, 4.08, 7.43, 3.7, 4.8, 6.6], 0.012)
    close(posterior.mean, [0.07, 0.5, 6.5, 4.32, 7.59, 3.94, 4.93, 6.84], 0.012)
    close(posterior.weights(), [29.88, 15.59, 9.35, 14.82, 1.04, 1.65, 27.81, 3.49], 0.012)
    close(posterior.weights().sum(), 103.63, 0.012)
    close(certain.weights(), [43.82, 1.65, 3.81, 20.37, 0.42, 2.26, 35.21, 3.49], 0.012)
    close(posterior.implied_confidence, [32.94, 43.06, 33.02], 0.012)
    for weights, mean, sharpe in [
        (posterior.benchmark, posterior.prior, 0.3033),
        (posterior.weights(), posterior.mean, 0.3083),
    ]:
        assert weights @ mean / np.sqrt(weights @ COVARIANCE @ weights) == pytest.approx(sharpe, abs=0.0001)
    history = pd.Series([3.15, 1.75, -6.39, -2.86, -6.75, -0.54, -6.75, -5.26], CLASSES) / 100
    plugged = bl.optimize(history, COVARIANCE, risk_aversion=posterior.risk_aversion, constraints=FREE)
    close(plugged, [1144.32, -104.59, 54.99, -5.29, -60.52, 81.47, -104.36, 14.59], 2.3)


def test_three_assets():
    """RiskAtoms Academy, "Estimation error, shrinkage and Black-Litterman"."""
    names = ["Equity", "Bonds", "Property"]
    covariance = labelled(
        [[0.0256, -0.00096, 0.01728], [-0.00096, 0.0036, 0.00108], [0.01728, 0.00108, 0.0324]], names
    )
    views = [bl.View({"Property": 1}, 0.02, confidence=0.5), bl.View({"Equity": 1, "Bonds": -1}, 0.06)]
    posterior = bl.black_litterman(covariance, pd.Series([50, 35, 15], names), views, market_premium=0.03)
    assert posterior.risk_aversion == pytest.approx(3.018, abs=0.0005)
    close(posterior.prior, [4.54, 0.28, 4.19], 0.005)
    close(posterior.mean, [4.83, 0.06, 3.41], 0.005)
    close(posterior.weights(), [63, 22, 0.6], 0.05)
    close(posterior.weights().sum(), 85.6, 0.05)
    plugged = bl.optimize(
        pd.Series([0.065, 0.005, 0.02], names),
        covariance,
        risk_aversion=posterior.risk_aversion,
        constraints=FREE,
    )
    close(plugged, [118.4, 91.3, -45.8], 0.05)


@pytest.mark.parametrize(
    ("covariance", "weights"),
    [
        (
            [[0.01, 0.0, 0.0, 0.0], [0.0, 0.04, 0.0, 0.0], [0.0, 0.0, 0.09, 0.0], [0.0, 0.0, 0.0, 0.16]],
            [0.48, 0.24, 0.16, 0.12],
        ),
        (
            [
                [0.01, 0.016, 0.0, 0.0],
                [0.016, 0.04, 0.0, 0.0],
                [0.0, 0.0, 0.09, -0.06],
                [0.0, 0.0, -0.06, 0.16],
            ],
            [0.384, 0.192, 0.243, 0.182],
        ),
    ],
)
def test_maillard_roncalli_and_teiletche_2010(covariance, weights):
    assert_allclose(risk_parity(DenseCovariance(np.array(covariance)), np.ones(4)), weights, atol=0.001)


def test_bai_scheinberg_and_tutuncu_table_6_1():
    covariance = (
        np.array(
            [
                [94.868, 33.75, 12.325, -1.178, 8.778],
                [33.75, 445.642, 98.955, -7.901, 84.954],
                [12.325, 98.955, 117.265, 0.503, 45.184],
                [-1.178, -7.901, 0.503, 5.46, 1.057],
                [8.778, 84.954, 45.184, 1.057, 34.126],
            ]
        )
        / 1e4
    )
    parity = risk_parity(DenseCovariance(covariance), np.ones(5))
    least = bl.optimize(pd.Series(np.zeros(5)), pd.DataFrame(covariance)).to_numpy()
    assert_allclose(parity, [0.125, 0.047, 0.083, 0.613, 0.132], atol=0.001)
    assert_allclose(least, [0.05, 0.006, 0, 0.862, 0.082], atol=0.001)
    close([np.sqrt(w @ covariance @ w) for w in (np.full(5, 0.2), least, parity)], [7.07, 2.16, 3.04], 0.005)

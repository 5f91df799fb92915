"""The example markets of RiskAtoms Academy, "Estimation error, shrinkage and Black-Litterman"."""

import numpy as np
import pandas as pd

import blresearch as bl

THREE = ["Global equities", "Government bonds", "Property"]
THREE_COVARIANCE = pd.DataFrame(
    [[0.0256, -0.00096, 0.01728], [-0.00096, 0.0036, 0.00108], [0.01728, 0.00108, 0.0324]], THREE, THREE
)
MARKET = pd.Series([0.5, 0.35, 0.15], THREE)
VIEWS = [
    bl.View("Property", 0.02, confidence=0.5),
    bl.View({"Global equities": 1, "Government bonds": -1}, 0.06, confidence=0.5),
]

FIVE = ["Global equities", "EM equities", "Government bonds", "Corporate bonds", "Property"]
FIVE_MEANS = pd.Series([0.07, 0.085, 0.035, 0.045, 0.06], FIVE) - 0.03
_VOLATILITIES = [0.16, 0.22, 0.06, 0.08, 0.18]
_CORRELATIONS = [
    [1, 0.75, -0.1, 0.35, 0.6],
    [0.75, 1, -0.05, 0.35, 0.5],
    [-0.1, -0.05, 1, 0.7, 0.1],
    [0.35, 0.35, 0.7, 1, 0.4],
    [0.6, 0.5, 0.1, 0.4, 1],
]
FIVE_COVARIANCE = pd.DataFrame(np.outer(_VOLATILITIES, _VOLATILITIES) * _CORRELATIONS, FIVE, FIVE)


def single_index(seed=0, size=25):
    """Betas from 0.5 to 1.5 on a 16% market, paired at random with specific volatilities from 15% to 35%."""
    betas = np.linspace(0.5, 1.5, size)
    specific = np.random.default_rng(seed).permutation(np.linspace(0.15, 0.35, size))
    return pd.DataFrame(0.16**2 * np.outer(betas, betas) + np.diag(specific**2))

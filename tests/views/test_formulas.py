"""Every route through the posterior, against the textbook formula with P and Ω written out."""

import numpy as np
import pandas as pd
import pytest
from markets import FREE, hedged_returns, run_one
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

import blresearch as bl

RETURNS = hedged_returns(3, 6, 42, spread=0.5)
TAU, DELTA = 0.05, 2.5
WHOLE, PART, OTHER = range(6), [0, 2, 3], [2, 3, 4, 5]
SPREAD = bl.View({"A0": 1, "A5": -1}, 0.04)


def values(number):
    return np.random.default_rng(number).normal(0.03, 0.04, 6)


@bl.component
class Fixed:
    number: int
    assets: tuple[int, ...]

    def forecast(self, history):
        return pd.Series(values(self.number), RETURNS.columns).iloc[list(self.assets)]


@pytest.mark.parametrize("risk", ["covariance", "predictive"])
@pytest.mark.parametrize("rule", [bl.Idzorek(0.3), bl.Haesen(0.4)], ids=["diagonal", "full"])
@pytest.mark.parametrize(
    ("coverage", "stated"),
    [
        ([WHOLE], []),
        ([WHOLE, WHOLE, WHOLE], []),
        ([WHOLE, PART, OTHER], []),
        ([PART], [SPREAD]),
        ([PART, OTHER], [SPREAD]),
    ],
)
def test_the_formula(coverage, stated, rule, risk):
    models = [Fixed(number, assets) for number, assets in enumerate(coverage)]
    strategy = bl.BlackLitterman(
        bl.Sample(40), bl.EqualWeight(), [*models, *stated], rule, risk=risk, constraints=FREE
    )
    result = run_one(strategy, bl.Market(returns=RETURNS))
    date = result.weights["s"].index[-1]

    sigma = 12 * RETURNS[:date].tail(40).cov().to_numpy()
    prior = DELTA * sigma @ np.full(6, 1 / 6)
    blocks = [np.eye(6)[list(assets)] for assets in coverage] + [np.array([[1.0, 0, 0, 0, 0, -1]])] * len(
        stated
    )
    picks = np.vstack(blocks)
    views = np.concatenate(
        [*(values(number)[list(each)] for number, each in enumerate(coverage)), [0.04] * len(stated)]
    )
    omega = block_diag(*(TAU * block @ sigma @ block.T for block in blocks))
    omega = omega / 0.4 if isinstance(rule, bl.Haesen) else np.diag(omega.diagonal() * 0.7 / 0.3)
    uncertainty = np.linalg.inv(np.linalg.inv(TAU * sigma) + picks.T @ np.linalg.solve(omega, picks))
    mean = uncertainty @ (np.linalg.solve(TAU * sigma, prior) + picks.T @ np.linalg.solve(omega, views))
    covariance = sigma + uncertainty / 12 if risk == "predictive" else sigma

    assert_allclose(result.expected_returns.query("date == @date").posterior, mean, rtol=0, atol=1e-9)
    assert_allclose(result.weights["s"].loc[date], np.linalg.solve(DELTA * covariance, mean), rtol=1e-7)

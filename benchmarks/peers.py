"""One long-only decision, as a careful user of each peer would write it.

The peers only compute weights: no accounting, diagnostics or attribution. They get bare arrays, and
scikit-learn's `ledoit_wolf` function, which skips the precision matrix.
"""

import warnings
from collections.abc import Callable
from functools import partial

import daqp
import numpy as np
from pypfopt import BlackLittermanModel, EfficientFrontier, objective_functions
from scipy.linalg import solve
from skfolio.optimization import MeanRisk, ObjectiveFunction
from skfolio.prior import BasePrior, ReturnDistribution

DELTA, TAU = 2.5, 0.05
Optimiser = Callable[[np.ndarray, np.ndarray], np.ndarray]
warnings.filterwarnings("ignore", module="cvxpy|pypfopt|skfolio")


def constant_correlation(window: np.ndarray) -> np.ndarray:
    """Neither peer has the authors' version: skfolio lacks it, and PyPortfolioOpt's is up to 3% off."""
    centred, count = window - window.mean(axis=0), len(window) - 1
    sample, squares = centred.T @ centred / count, centred**2
    scale = np.sqrt(np.diag(sample))
    level = ((sample / np.outer(scale, scale)).sum() - len(scale)) / (len(scale) * (len(scale) - 1))
    target = level * np.outer(scale, scale) + (1 - level) * np.diag(scale**2)
    errors = squares.T @ squares / count - sample**2
    cross = np.outer(1 / scale, scale) * (
        (squares * centred).T @ centred / count - scale[:, None] ** 2 * sample
    )
    excess = errors.sum() - errors.trace() - level * (cross.sum() - cross.trace())
    return sample + np.clip(excess / np.sum((target - sample) ** 2) / count, 0, 1) * (target - sample)


def risk_parity(covariance: np.ndarray) -> np.ndarray:
    """A few Newton steps, which is far quicker than skfolio's RiskBudgeting."""
    weights = 1 / np.sqrt(np.diag(covariance))
    weights *= np.sqrt(len(weights) / (weights @ covariance @ weights))
    for _ in range(7):
        weights -= solve(
            covariance + np.diag(weights**-2), covariance @ weights - 1 / weights, assume_a="pos"
        )
    return weights / weights.sum()


def pypfopt_posterior(covariance: np.ndarray, prior: np.ndarray, views: np.ndarray) -> np.ndarray:
    model = BlackLittermanModel(covariance, pi=prior, P=np.eye(len(prior)), Q=views, tau=TAU)
    return model.bl_returns().to_numpy()


def numpy_posterior(
    covariance: np.ndarray, prior: np.ndarray, views: np.ndarray, odds: float = 1
) -> np.ndarray:
    """A view on every asset, with Ω = odds · diag(τΣ)."""
    return prior + covariance @ solve(
        covariance + odds * np.diag(np.diag(covariance)), views - prior, assume_a="pos"
    )


def pypfopt_weights(mean: np.ndarray, covariance: np.ndarray, solver: str) -> np.ndarray:
    frontier = EfficientFrontier(mean, covariance, solver=solver)
    frontier.max_quadratic_utility(DELTA)
    return frontier.weights


def pypfopt_tracking(
    mean: np.ndarray,
    covariance: np.ndarray,
    benchmark: np.ndarray,
    limit: float,
    held: np.ndarray,
    cost: float,
) -> np.ndarray:
    """Within a `limit` on tracking error, and net of a `cost` on each unit traded away from `held`."""
    frontier = EfficientFrontier(mean, covariance, solver="CLARABEL")
    frontier.add_objective(objective_functions.transaction_cost, w_prev=held, k=cost)
    frontier.add_constraint(
        lambda weights: objective_functions.ex_ante_tracking_error(weights, covariance, benchmark) <= limit**2
    )
    frontier.max_quadratic_utility(DELTA)
    return frontier.weights


class GivenMoments(BasePrior):
    """Hands skfolio a posterior. Its own BlackLitterman is slower, and optimises on Σ + M."""

    def __init__(self, mean: np.ndarray, covariance: np.ndarray) -> None:
        self.mean, self.covariance = mean, covariance

    def fit(self, X: np.ndarray, y: None = None, **_: object) -> "GivenMoments":
        self.return_distribution_ = ReturnDistribution(self.mean, self.covariance, np.asarray(X))
        return self


def skfolio_weights(mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    model = MeanRisk(
        ObjectiveFunction.MAXIMIZE_UTILITY,
        risk_aversion=DELTA / 2,
        prior_estimator=GivenMoments(mean, covariance),
    )
    return model.fit(np.zeros((2, len(mean)))).weights_


def daqp_weights(mean: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    size = len(mean)
    sense = np.append(np.zeros(size), 5).astype(np.int32)
    lower = np.append(np.zeros(size), 1)
    return daqp.solve(
        DELTA * covariance, -mean, np.ones((1, size)), np.ones(size + 1), lower, sense, primal_tol=1e-10
    )[0]


OPTIMISERS: dict[str, list[Optimiser]] = {
    "skfolio": [skfolio_weights],
    "PyPortfolioOpt": [partial(pypfopt_weights, solver=solver) for solver in ("OSQP", "CLARABEL")],
    "hand loop": [daqp_weights],
}
"""Each peer's ways to solve. The fastest of them counts."""

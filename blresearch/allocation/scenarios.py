"""Scenarios of returns with their probabilities, and conditional value at risk over them."""

from typing import NamedTuple

import numpy as np

from blresearch.core.arrays import Array, Positions
from blresearch.risk.covariance import Covariance

DEFAULT_CVAR_LEVEL = 0.95


class Scenarios(NamedTuple):
    """What the assets might return over one horizon."""

    returns: Array
    """Scenario by asset."""
    probabilities: Array
    level: float = DEFAULT_CVAR_LEVEL
    """CVaR is the mean loss over the worst 1 − `level` of the probability."""

    @classmethod
    def equally_likely(cls, returns: Array) -> "Scenarios":
        return cls(returns, np.full(len(returns), 1 / len(returns)))

    @property
    def effective_number(self) -> float:
        """How many equally likely scenarios they are worth: the exponential of their entropy."""
        return float(np.exp(-self.probabilities @ np.log(np.maximum(self.probabilities, 1e-300))))

    def over(self, bars: float, mean: Array | None = None) -> "Scenarios":
        """One bar's scenarios stretched to `bars`: means grow with time, and deviations with its root.

        `mean`, for one bar, replaces the scenarios' own.
        """
        if bars == 1 and mean is None:
            return self
        own = self.probabilities @ self.returns
        shift = bars * (own if mean is None else mean) - bars**0.5 * own
        return self._replace(returns=bars**0.5 * self.returns + shift)

    def worst(self, weights: Array, probability: float) -> Positions:
        """The fewest scenarios with the largest losses that have this much probability, worst first."""
        order = np.argsort(self.returns @ weights, kind="stable")
        return order[: np.cumsum(self.probabilities[order]).searchsorted(probability) + 1]

    def tail_mean(self, weights: Array) -> Array:
        """Each asset's mean return in the tail of these weights."""
        tail = self.worst(weights, 1 - self.level)
        shares = np.diff(np.minimum(np.cumsum(self.probabilities[tail]) / (1 - self.level), 1), prepend=0)
        return shares @ self.returns[tail]

    def utility(self, weights: Array, risk: Covariance) -> tuple[Array, float]:
        """The μ and δ of a utility with the slope of minus CVaR, curved as under normal returns."""
        aversion = abs(self.cvar(weights)) / (float(risk.quadratic(weights)) or 1.0)
        return self.tail_mean(weights) + aversion * (risk @ weights), aversion

    def ties(self, weights: Array) -> Array:
        """The kinks of CVaR: the scenarios whose loss is the value at risk, each less one of them."""
        edge = self.returns[self.worst(weights, 1 - self.level)[-1]]
        return self.returns[np.abs(self.returns @ weights - edge @ weights) < 1e-8] - edge

    def cvar(self, weights: Array) -> float:
        """Rockafellar and Uryasev's conditional value at risk, as a positive loss."""
        return float(-self.tail_mean(weights) @ weights)

"""The prior: the expected returns that views are blended into, and the risk aversion that goes with them."""

from dataclasses import dataclass

from blresearch.allocation import DEFAULT_RISK_AVERSION
from blresearch.context import Cache, DecisionContext
from blresearch.core.arrays import Array
from blresearch.core.errors import ConfigError, EstimationError
from blresearch.core.units import check_decimal
from blresearch.risk.covariance import Covariance


@dataclass(eq=False, slots=True)
class Prior:
    """Expected returns before any view: normal, with mean Π and covariance τΣ."""

    risk: Covariance
    """Σ."""
    mean: Array
    """Π."""
    weights: Array
    """The unconstrained optimum under Π, which is the benchmark if there is one."""
    risk_aversion: float
    tau: float
    cache: Cache
    """In a study, the date's context."""

    def __post_init__(self) -> None:
        self.mean.flags.writeable = self.weights.flags.writeable = False

    @property
    def context(self) -> DecisionContext:
        """The date that it belongs to. Only a study has one."""
        assert isinstance(self.cache, DecisionContext)
        return self.cache


def check_risk_aversion(risk_aversion: float | None, market_premium: float | None) -> None:
    """Refuse settings that cannot give one δ above zero."""
    if market_premium is None:
        return
    if risk_aversion is not None:
        raise ConfigError("give risk_aversion or market_premium, not both: each one sets the other.")
    if market_premium <= 0:
        raise ConfigError(
            f"a market_premium of {market_premium:g} makes risk aversion zero or negative. "
            "Give a long-run premium, such as 0.04, or give risk_aversion."
        )
    check_decimal("market_premium", market_premium)


def form_prior(
    risk: Covariance,
    benchmark: Array | None,
    mean: Array | None,
    risk_aversion: float | None,
    market_premium: float | None,
    tau: float,
    cache: Cache,
    untracked: float = 0.0,
) -> Prior:
    """The prior with the given `mean`, or else with Π = δΣw, which makes the benchmark w optimal.

    δ is as given, or the premium over the benchmark's variance, or the default. An index has the variance
    of w and `untracked` besides.
    """
    delta = risk_aversion or DEFAULT_RISK_AVERSION
    if benchmark is not None:
        marginal = risk @ benchmark
        if market_premium is not None:
            variance = float(benchmark @ marginal) + untracked
            if variance <= 1e-12 * risk.variances.max():
                raise EstimationError(
                    "The benchmark has no variance, so it implies no δ. Give risk_aversion."
                )
            delta = market_premium / variance
        if mean is None:
            return Prior(risk, delta * marginal, benchmark, delta, tau, cache)
    assert mean is not None
    return Prior(risk, mean, risk.solve(mean) / delta, delta, tau, cache)

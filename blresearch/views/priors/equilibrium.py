"""The prior that makes a benchmark optimal, and the risk aversion that goes with it."""

from blresearch.allocation import DEFAULT_RISK_AVERSION
from blresearch.arrays import Array
from blresearch.errors import ConfigError, EstimationError
from blresearch.risk.covariance import Covariance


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
    if market_premium >= 1:
        raise ConfigError(
            f"market_premium is a decimal: write {market_premium / 100:g} for {market_premium:g}%."
        )


def reverse_optimise(
    risk: Covariance, benchmark: Array, risk_aversion: float | None, market_premium: float | None
) -> tuple[Array, float]:
    """Π = δΣw, and δ: as given, or the premium over the benchmark's variance, or the default."""
    marginal = risk @ benchmark
    if market_premium is not None:
        variance = float(benchmark @ marginal)
        if variance <= 1e-12 * risk.variances.max():
            raise EstimationError("The benchmark has no variance, so it implies no δ. Give risk_aversion.")
        risk_aversion = market_premium / variance
    risk_aversion = risk_aversion or DEFAULT_RISK_AVERSION
    return risk_aversion * marginal, risk_aversion

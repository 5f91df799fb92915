"""Why no portfolio meets a mandate: the limits that clash, and by how much."""

from collections.abc import Sequence

import numpy as np

from blresearch.allocation.limits.base import Limit, Others, percent
from blresearch.allocation.mandate import Mandate
from blresearch.allocation.solvers.frontier import Frontier, TailFrontier
from blresearch.allocation.solvers.hessian import Hessian
from blresearch.allocation.solvers.program import Programs
from blresearch.allocation.solvers.region import OutOfReach
from blresearch.core.errors import InfeasibleError, listing
from blresearch.risk.covariance import Covariance


def explain(mandate: Mandate, risk: Covariance, names: Sequence[str]) -> InfeasibleError:
    """An error that names a set of limits that clash, and would not with any one left out."""
    hessian = Hessian(risk)
    firm = mandate.having(limit for limit in mandate.limits if limit.is_linear)
    failure = attempt(firm, hessian) or attempt(mandate, hessian) or OutOfReach()
    if failure.risk is None:
        mandate = firm
    clash = _irreducible(mandate, mandate.limits[::-1], hessian)
    limits = [limit.describe() for limit in clash.limits]
    shown = ", ".join(limits[:10]) + (f" and {len(limits) - 10} more" if len(limits) > 10 else "")
    halts = ""
    if mandate.halted is not None and not attempt(Mandate(clash.limits, clash.size), hessian):
        halted = [name for name, weight in zip(names, mandate.halted, strict=True) if not np.isnan(weight)]
        halts = f" A halt fixes {np.nansum(mandate.halted):.2%} of wealth in {listing(halted)}."
    if failure.risk is None:
        remedy = _remedy(clash, risk, names)
    else:
        failed = next(limit for limit in mandate.limits if limit.name == failure.risk.name)
        remedy = failed.advice(failure.least, mandate.limits)
    return InfeasibleError(f"No portfolio meets these constraints together: {shown}.{halts} {remedy}")


def attempt(mandate: Mandate, hessian: Hessian) -> OutOfReach | None:
    """Look for any portfolio under a mandate, and return the failure if there is none."""
    region, programs, nothing = mandate.region, Programs(), np.zeros(mandate.size)
    try:
        Frontier(programs, hessian, nothing, region).within(0.0)
        if region.tail is not None:
            TailFrontier(programs, hessian, nothing, region).within(0.0)
    except OutOfReach as failure:
        return failure
    return None


def _irreducible(mandate: Mandate, suspects: Sequence[Limit], hessian: Hessian) -> Mandate:
    """Drop all the suspects that the clash can do without, trying many at a time."""
    fewer = mandate.without(*suspects)
    if attempt(fewer, hessian):
        return fewer
    if len(suspects) <= 1:
        return mandate
    half = len(suspects) // 2
    return _irreducible(_irreducible(mandate, suspects[:half], hessian), suspects[half:], hessian)


def _remedy(clash: Mandate, risk: Covariance, names: Sequence[str]) -> str:
    region = clash.region
    for asset in np.flatnonzero(region.lower > region.upper)[:1]:
        return (
            f"{names[asset]!r} must be at least {percent(region.lower[asset])} and at most "
            f"{percent(region.upper[asset])}. Widen its bounds."
        )
    for limit in sorted(clash.limits, key=lambda limit: limit.blame):
        if remedy := limit.remedy(Others(clash.without(limit).region, risk)):
            return remedy
    return "Loosen one of them."

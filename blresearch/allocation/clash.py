"""Why no portfolio meets a mandate: the limits that clash, and by how much."""

from collections.abc import Callable, Sequence

import numpy as np

from blresearch.allocation.mandate import Book, Mandate
from blresearch.allocation.solvers import conic
from blresearch.allocation.solvers.program import OutOfReach
from blresearch.allocation.solvers.region import Distance, Ellipsoid
from blresearch.arrays import Array
from blresearch.errors import listing

Attempt = Callable[[Mandate], OutOfReach | None]
"""Looks for any portfolio under a mandate, and returns the failure if there is none."""

_RISK_LIMITS = ("max_tracking_error", "max_volatility", "target_volatility")


def least_distance(mandate: Mandate, book: Book, covariance: Array, name: str) -> float | None:
    """The lowest "max_turnover" or "max_leverage" that the other limits allow; None if they clash anyway."""
    others, nothing = mandate.without(name), np.zeros(len(covariance))
    region = others.region(book._replace(costs=None))
    centre = book.held if name == "max_turnover" and book.held is not None else nothing
    region = region._replace(distances=(*region.distances, Distance(centre, costs=nothing + 1)))
    risks = [each for each in (others.tracking(book), Ellipsoid(nothing, others.volatility)) if each]
    ellipsoids = [each for each in risks if each.limit < np.inf]
    weights = conic.minimise(region, nothing, None, 1.0, ellipsoids, covariance)
    return None if weights is None else mandate.measure(name, weights, covariance, book)


def explain(mandate: Mandate, book: Book, covariance: Array, assets: Sequence[str], attempt: Attempt) -> str:
    """A message that names a set of limits that clash, and would not with any one left out."""
    book = book._replace(costs=None)
    linear = mandate.without(*_RISK_LIMITS)
    failure = attempt(linear) or attempt(mandate) or OutOfReach()
    if not failure.risk:
        mandate = linear
    clash = _irreducible(mandate, mandate.names[::-1], attempt)
    limits = [_describe(clash, name) for name in clash.names]
    shown = ", ".join(limits[:10]) + (f" and {len(limits) - 10} more" if len(limits) > 10 else "")
    halted = ""
    if book.frozen is not None and book.held is not None:
        names = [name for name, frozen in zip(assets, book.frozen, strict=True) if frozen]
        halted = f" A halt fixes {book.held[book.frozen].sum():.2%} of wealth in {listing(names)}."
    detail = _risk_gap(mandate, failure) if failure.risk else _linear_gap(clash, book, covariance, assets)
    return f"No portfolio meets these constraints together: {shown}.{halted} {detail}"


def _irreducible(mandate: Mandate, suspects: list[str], attempt: Attempt) -> Mandate:
    """Drop all the suspects that the clash can do without, trying many at a time."""
    fewer = mandate.without(*suspects)
    if attempt(fewer):
        return fewer
    if len(suspects) <= 1:
        return mandate
    half = len(suspects) // 2
    return _irreducible(_irreducible(mandate, suspects[:half], attempt), suspects[half:], attempt)


def _describe(mandate: Mandate, name: str) -> str:
    if name in mandate.sizes:
        return f"{name}={mandate.sizes[name]:g}"
    for bound in mandate.bounds:
        if bound.name == name and name != "long_only":
            values = np.unique(bound.lower if bound.upper is None else bound.upper)  # type: ignore[arg-type]
            return f"{name}={values[0]:g}" if len(values) == 1 else name
    for number, total in enumerate(mandate.totals):
        if total.name == name and name != "fully_invested":
            span = _span(total.least, total.most) if number else _span(1 - total.most, 1 - total.least)
            return f"{name} ({span}{' beyond the benchmark' if total.relative else ''})"
    return name


def _span(least: float, most: float) -> str:
    if least == -np.inf:
        return f"at most {_percent(most)}"
    if most == np.inf:
        return f"at least {_percent(least)}"
    return _percent(least) if least == most else f"{_percent(least)} to {_percent(most)}"


def _percent(value: float) -> str:
    return f"{100 * round(value, 8) + 0.0:.5g}%"


def _enough(value: float) -> str:
    """A limit that a user can type and that is sure to do."""
    return f"{np.ceil(value * 1e4 + 1e-4) / 1e4:g}"


def _risk_gap(mandate: Mandate, failure: OutOfReach) -> str:
    name, cash = "max_tracking_error", ""
    if failure.risk == "volatility":
        name = next(name for name in _RISK_LIMITS[1:] if mandate.sizes.get(name) == mandate.volatility)
        cash = "allow cash with min_cash=0, " if mandate.totals[0].name == "fully_invested" else ""
    return (
        f"The lowest {failure.risk} within reach is {failure.least:.2%}. Raise {name} to "
        f"{_enough(failure.least)}, {cash}or loosen another limit."
    )


def _linear_gap(clash: Mandate, book: Book, covariance: Array, assets: Sequence[str]) -> str:
    region = clash.region(book)
    crossed = np.flatnonzero(region.lower > region.upper)
    if len(crossed):
        first = crossed[0]
        return (
            f"{assets[first]!r} must be at least {_percent(region.lower[first])} and at most "
            f"{_percent(region.upper[first])}. Widen its bounds."
        )
    for name in reversed(clash.sizes):
        if (least := least_distance(clash, book, covariance, name)) is not None:
            what = name.removeprefix("max_")
            need = f"The others need a {what} of {_percent(least)}."
            return f"{need} Raise {name} to {_enough(least)}, or loosen one of them."
    for row, total in enumerate(clash.totals):
        if not total.name:
            continue
        others = clash.without(total.name).region(book)
        # Asking for the most may be unbounded, so find the side that the others fall on first.
        anywhere = conic.minimise(others, np.zeros(len(assets)))
        if anywhere is None:
            continue
        short = total.members @ anywhere < region.least[row]
        nearest = conic.minimise(others, total.members if short else -total.members)
        if nearest is not None:
            count = len(assets)
            what = (
                f"the weights of {total.name}"
                if row
                else f"the weights of the {count} eligible asset{'s' * (count > 1)}"
            )
            return (
                f"Under the others, {what} add up to {'at most' if short else 'at least'} "
                f"{_percent(float(total.members @ nearest))}, and they must be "
                f"{_span(region.least[row], region.most[row])}. "
                f"Loosen one of them{', or allow cash with min_cash=0' if short and not row else ''}."
            )
    return "Loosen one of them."

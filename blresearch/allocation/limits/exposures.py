"""Limits on beta, factor exposures and other weighted sums."""

from collections.abc import Iterable, Iterator

import numpy as np

from blresearch.allocation.constraints import Constraints
from blresearch.allocation.groups import Exposure, bound_of, check_ends
from blresearch.allocation.limits.base import (
    TOUCHING,
    Limit,
    Term,
    in_market,
)
from blresearch.allocation.limits.dated import End
from blresearch.allocation.limits.sums import Sum
from blresearch.allocation.problem import Note, Position
from blresearch.core.arrays import Array
from blresearch.core.assets import Assets
from blresearch.core.errors import ConfigError, DataError, suggestion, within
from blresearch.risk.covariance import FactoredCovariance


class Loading(Sum):
    """An exposure, which is a plain number and not a share of wealth."""

    blame = 1

    def show(self, value: float) -> str:
        return f"{round(value / self.unit, 8) * self.unit + 0.0:.5g}"

    def gap(self, reach: str, span: str) -> str:
        return f"the {self.name} is {reach}, and it must be {span}"


class ExposureLimit(Term):
    """One `Exposure`."""

    def __init__(self, value: tuple[str, Exposure], assets: Assets) -> None:
        name, self.value = value
        self._name, to = f"exposure {name}", self.value.to
        self.needs_benchmark = self.value.relative
        self.uses_benchmark = self.depends_on_risk = to == "beta"
        self._ends = [End(getattr(self.value, end), f"{end} of the {self._name}") for end in ("low", "high")]
        self.dated = self.value.relative or isinstance(to, str) or any(end.dated for end in self._ends)
        if isinstance(to, dict):
            self._given = assets.vector(in_market(to, assets), f"the {self._name}", 0.0)

    @classmethod
    def stated(cls, constraints: Constraints, assets: Assets) -> Iterator[Term]:
        return (cls(item, assets) for item in constraints.exposures.items())

    def limits(self, position: Position) -> Iterable[Limit]:
        coefficients, (low, high) = self._coefficients(position), (end.on(position) for end in self._ends)
        with within(f"the {self._name}"):
            check_ends(low, high)
        if coefficients is not None and (low, high) != (None, None):
            least, most = bound_of(low, "", -np.inf), bound_of(high, "", np.inf)
            offset = float(coefficients @ position.benchmark) if self.value.relative else None
            yield Loading(
                self._name, coefficients, least, most, offset, float(np.abs(coefficients).max()) or 1.0
            )

    def _coefficients(self, position: Position) -> Array | None:
        to, risk, history = self.value.to, position.problem.risk, position.problem.history
        if isinstance(to, dict):
            return self._given[position.assets]
        signals = [] if history is None else list(history.past.signals)
        if to == "beta" and to not in signals:
            return _betas(position)
        factors = list(risk.factors) if isinstance(risk, FactoredCovariance) else []
        if isinstance(risk, FactoredCovariance) and to in factors and to != "beta":
            return risk.exposures[:, factors.index(to)].copy()
        if history is None or to not in signals:
            raise ConfigError(
                f'The {self._name} is to {to!r}, which is not "beta", a factor of the risk model or a signal '
                f"of the market. {suggestion(to, ['beta', *factors, *signals])}"
            )
        values, by_asset = history.latest_signal(to)
        if not by_asset:
            raise DataError(f"The {self._name} needs a signal with a column for each asset.")
        values = values[position.assets].astype(float)
        if not (known := np.isfinite(values)).any():
            detail = (
                f"The signal {to!r} has no value for any eligible asset, so the {self._name} had no limit."
            )
            position.notes.append(Note("limit_skipped", detail))
            return None
        return np.where(known, values, values[known].mean())


def _betas(position: Position) -> Array:
    """Betas to the benchmark. If that is cash or missing, to the market by caps, or else by equal weights."""
    problem, market = position.problem, position.problem.benchmark
    if market is None or not market.sum() > TOUCHING:
        caps = None if problem.history is None else problem.history.latest_caps
        market = np.zeros(len(position.assets)) if caps is None else np.nan_to_num(caps[position.assets])
        market = market / market.sum() if market.any() else np.full(len(market), 1 / len(market))
    covariances = problem.risk @ market
    if not (variance := covariances @ market) > 0:
        raise DataError("The benchmark has no risk, so no asset has a beta to it. Use another exposure.")
    return covariances / variance

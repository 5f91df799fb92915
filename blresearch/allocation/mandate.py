"""All the limits of one date, and how they give way or clash."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from blresearch.allocation.limits.base import Limit, Others, RegionBuilder
from blresearch.allocation.solvers.region import OutOfReach, Region
from blresearch.core.arrays import Array, Mask
from blresearch.risk.covariance import Covariance


class Mandate:
    """Named limits on `size` assets.

    `halted` and `fixed` hold weights that do not move, and NaN for the rest. A halted weight stays whatever
    its bounds, and a fixed one is kept within them.
    """

    def __init__(
        self, limits: Sequence[Limit], size: int, halted: Array | None = None, fixed: Array | None = None
    ) -> None:
        self.limits, self.size, self.halted, self.fixed = limits, size, halted, fixed

    def having(self, limits: Iterable[Limit]) -> "Mandate":
        return Mandate(list(limits), self.size, self.halted, self.fixed)

    def without(self, *dropped: Limit) -> "Mandate":
        names = {limit.name for limit in dropped}
        return self.having(limit for limit in self.limits if limit.name not in names)

    def released(self) -> "Mandate":
        """The mandate with its fixed weights set free."""
        return Mandate(self.limits, self.size, self.halted)

    @cached_property
    def region(self) -> Region:
        builder = RegionBuilder(self.size)
        for limit in self.limits:
            limit.restrict(builder)
        if self.fixed is not None:
            free = np.isnan(self.fixed) | (builder.lower > builder.upper)
            within = np.minimum(np.maximum(self.fixed, builder.lower), builder.upper)
            builder.lower, builder.upper = (
                np.where(free, end, within) for end in (builder.lower, builder.upper)
            )
        if self.halted is not None:
            free = np.isnan(self.halted)
            builder.lower, builder.upper = (
                np.where(free, end, self.halted) for end in (builder.lower, builder.upper)
            )
        return builder.build()

    @property
    def movable(self) -> Mask | None:
        return None if self.halted is None else np.isnan(self.halted)

    def binding(self, weights: Array, exceeded: Sequence[str] = ()) -> str:
        """For display, the limits that the weights rest on, and then those that gave way."""
        movable = self.movable
        names = [limit.binding(weights, movable) for limit in self.limits if limit.name not in exceeded]
        return ", ".join([*filter(None, names), *(f"{name} exceeded" for name in exceeded)])

    def eased(self, failure: OutOfReach) -> "Mandate | None":
        """The mandate with what plainly must give way widened; None if there is nothing."""
        firm = self.released().having(limit for limit in self.limits if not limit.gives_way).region
        return self._changed([limit.eased(firm, failure) for limit in self.limits])

    def widened(self, risk: Covariance) -> "Mandate | None":
        """The mandate with each limit that gives way as little wider as meets those before it."""
        met, limits = [limit for limit in self.limits if not limit.gives_way], []
        for limit in self.limits:
            wider = limit.widened(Others(self.having(met).region, risk)) if limit.gives_way else limit
            if wider is None:
                return None
            limits.append(wider)
            met += [wider] * limit.gives_way
        return self._changed(limits)

    def _changed(self, limits: list[Limit]) -> "Mandate | None":
        same = all(new is old for new, old in zip(limits, self.limits, strict=True))
        return None if same else self.having(limits)

"""Limits on the total weight of some assets, or of each sector."""

from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from blresearch.allocation.constraints import Constraints
from blresearch.allocation.groups import Group, bound_of, check_order, values_of
from blresearch.allocation.limits.base import (
    Limit,
    Term,
    in_market,
    market_of,
)
from blresearch.allocation.limits.dated import End, check_unnamed
from blresearch.allocation.limits.sums import Sum
from blresearch.allocation.problem import Position
from blresearch.core.arrays import Positions
from blresearch.core.assets import Assets
from blresearch.core.errors import ConfigError, listing, suggestion, within
from blresearch.core.units import check_decimal

_UNCLASSIFIED = "(none)"
_LARGEST = 2.000001  # A dated bound above twice the whole of wealth is far more likely to be in percent.


class GroupLimit(Term):
    """One `Group`. A sector with no eligible asset has no limit."""

    def __init__(self, value: Group, assets: Assets) -> None:
        self.value = group = value
        self.needs_benchmark = group.relative
        title = self._title("") if isinstance(group.assets, tuple) else group.name or "by sector"
        self._name = f"the group {title!r}"
        self._ends = [
            End(getattr(group, end), f"{end} of {self._name}", not isinstance(group.assets, tuple))
            for end in ("min_weight", "max_weight")
        ]
        self.dated = group.relative or isinstance(group.assets, str) or any(end.dated for end in self._ends)
        self._codes, self._sectors = np.full(len(assets), -1), [""]
        self._last: tuple[Any, ...] = ()
        self._sums: list[Sum] = []
        if isinstance(group.assets, dict):
            placed = in_market(group.assets, assets)
            sectors, codes = np.unique(list(placed.values()), return_inverse=True)
            self._sectors = sectors.tolist()
            self._codes[assets.locate(placed, self._name)] = codes
            for name in (name for end in self._ends if end.dated for name in end.sectors):
                if name not in group.assets.values():
                    raise ConfigError(f"No asset is in {name!r}. {suggestion(name, self._sectors)}")
        elif isinstance(group.assets, tuple):
            self._codes[assets.locate(group.assets, self._name)] = 0

    @classmethod
    def stated(cls, constraints: Constraints, assets: Assets) -> Iterator[Term]:
        return (cls(group, assets) for group in constraints.groups)

    def limits(self, position: Position) -> Iterable[Limit]:
        group, codes = self.value, self._codes
        sectors: Sequence[str] = self._sectors
        if isinstance(group.assets, str):
            instead = "a list of assets, or a dict from each asset to its sector"
            history = market_of(position, f"Group({group.assets!r})", instead)
            codes, known = history.latest_category(group.assets)
            self._check_names(known)
            codes, sectors = np.where(codes < 0, len(known), codes), [*known, _UNCLASSIFIED]
        codes, (low, high) = codes[position.assets], (end.on(position) for end in self._ends)
        if (today := (codes.tobytes(), len(sectors), low, high)) != self._last:
            self._check_dated(sectors, low, high)
            self._last, self._sums = today, list(self._absolute(codes, sectors, low, high))
        if not group.relative:
            return self._sums
        benchmark = position.benchmark
        return [
            Sum(each.name, each.coefficients, each.least, each.most, float(each.coefficients.dot(benchmark)))
            for each in self._sums
        ]

    def _absolute(self, codes: Positions, sectors: Sequence[str], low: Any, high: Any) -> Iterator[Sum]:
        for code in sorted(range(len(sectors)), key=sectors.__getitem__):
            sector, members = sectors[code], codes == code
            least, most = bound_of(low, sector, -np.inf), bound_of(high, sector, np.inf)
            if sector == _UNCLASSIFIED and least > 0:  # It is limited like a sector, but need not be bought.
                least = -np.inf
            if members.any() and (least > -np.inf or most < np.inf):
                yield Sum(f"group {self._title(sector)}", members.astype(float), least, most)

    def _title(self, sector: str) -> str:
        group = self.value
        if group.name or sector:
            return f"{group.name} {sector}" if group.name and sector else group.name or sector
        return listing(group.assets, 3).replace(", ", "+").replace("'", "")

    def _check_dated(self, sectors: Sequence[str], low: Any, high: Any) -> None:
        """The checks that `Group` can make only of fixed bounds."""
        with within(self._name):
            for end, value in zip(self._ends, (low, high), strict=True):
                check_decimal("its bound", values_of(value) if end.dated else None, _LARGEST)
            check_order(low, high)
            for stated in (self.value.min_weight, self.value.max_weight):
                check_unnamed(stated, sectors, "sector")

    def _check_names(self, known: Sequence[str]) -> None:
        """A sector may come into being later, so an unknown name is an error only if it looks like a slip."""
        named = [name for end in self._ends for name in end.sectors]
        unnamed = [name for name in known if name not in named]
        for name in named if known else ():
            if name not in known and (
                len(unnamed) == len(known) or get_close_matches(name, unnamed, 1, 0.75)
            ):
                raise ConfigError(f"No asset's {self.value.assets} is {name!r}. {suggestion(name, known)}")

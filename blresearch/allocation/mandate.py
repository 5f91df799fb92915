"""`Constraints` as arrays: names are resolved once, and each date then gets its limits cheaply."""

import dataclasses
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from blresearch.allocation.constraints import Constraints, Group, Limit
from blresearch.allocation.solvers.region import Distance, Ellipsoid, Region
from blresearch.arrays import Array, Mask, Positions
from blresearch.assets import Assets
from blresearch.errors import listing

_TOUCHING = 1e-9
_SIZES = ("max_leverage", "max_turnover", "max_tracking_error", "max_volatility", "target_volatility")


class Bound(NamedTuple):
    """One setting's limits on each weight, or on its distance from the benchmark's."""

    name: str
    lower: Array | None
    upper: Array | None
    relative: bool = False


class Total(NamedTuple):
    """Limits on the sum of some weights."""

    name: str
    members: Array
    least: float
    most: float
    relative: bool = False


class Book(NamedTuple):
    """What one date's limits refer to, over its eligible assets."""

    benchmark: Array | None = None
    held: Array | None = None
    sold: float = 0.0
    """The turnover of selling what is no longer eligible."""
    frozen: Mask | None = None
    costs: Array | None = None

    @property
    def trading(self) -> bool:
        """Whether anything is held. The first purchase from cash is not a rebalance, and has no limit."""
        return self.held is not None and bool(self.sold or np.count_nonzero(self.held))

    def active(self, weights: Array) -> Array:
        assert self.benchmark is not None
        return weights - self.benchmark


@dataclasses.dataclass(frozen=True)
class Mandate:
    """Named limits on some assets. The first total is the budget; `sizes` are the single numbers."""

    bounds: tuple[Bound, ...]
    totals: tuple[Total, ...]
    sizes: dict[str, float]

    def among(self, assets: Positions) -> "Mandate":
        """The limits on the eligible assets. A group with none of them has no limits."""
        bounds = [
            Bound(
                name,
                None if lower is None else lower[assets],
                None if upper is None else upper[assets],
                relative,
            )
            for name, lower, upper, relative in self.bounds
        ]
        totals = [total._replace(members=total.members[assets]) for total in self.totals]
        return Mandate(
            tuple(bounds), tuple(total for total in totals if np.count_nonzero(total.members)), self.sizes
        )

    def without(self, *names: str) -> "Mandate":
        budget, *groups = self.totals
        if budget.name in names:
            budget = budget._replace(name="", least=-np.inf, most=np.inf)
        return Mandate(
            tuple(bound for bound in self.bounds if bound.name not in names),
            (budget, *(group for group in groups if group.name not in names)),
            {name: size for name, size in self.sizes.items() if name not in names},
        )

    @property
    def names(self) -> list[str]:
        totals = [total.name for total in self.totals if total.name]
        return [*(bound.name for bound in self.bounds), *totals, *self.sizes]

    @cached_property
    def plain(self) -> bool:
        """Whether its bounds and totals are only long_only, a fixed budget and perhaps max_weight."""
        budget, *groups = self.totals
        bounds = [bound.name for bound in self.bounds]
        return (
            not groups
            and budget.least == budget.most > 0
            and bounds in (["long_only"], ["long_only", "max_weight"])
        )

    @cached_property
    def caps(self) -> Array | None:
        return next((bound.upper for bound in self.bounds if bound.name == "max_weight"), None)

    @cached_property
    def _absolute(self) -> Region:
        rows = np.array([total.members for total in self.totals])
        lower, upper = np.full(rows.shape[1], -np.inf), np.full(rows.shape[1], np.inf)
        for bound in self.bounds:
            if not bound.relative:
                lower = lower if bound.lower is None else np.maximum(lower, bound.lower)
                upper = upper if bound.upper is None else np.minimum(upper, bound.upper)
        least, most = np.array([(total.least, total.most) for total in self.totals]).T.copy()
        leverage = self.sizes.get("max_leverage")
        distances = () if leverage is None else (Distance(np.zeros(len(lower)), leverage),)
        return Region(lower, upper, rows, least, most, distances)

    @cached_property
    def _relative(self) -> Array | None:
        relative = np.array([total.relative for total in self.totals], float)
        return relative if relative.any() else None

    def region(self, book: Book) -> Region:
        """The linear limits and the costs of one date."""
        lower, upper, rows, least, most, distances = self._absolute
        if book.benchmark is not None:
            for bound in self.bounds:
                if bound.relative and bound.lower is not None and bound.upper is not None:
                    lower = np.maximum(lower, book.benchmark + bound.lower)
                    upper = np.minimum(upper, book.benchmark + bound.upper)
            if self._relative is not None:
                shift = self._relative * (rows @ book.benchmark)
                least, most = least + shift, most + shift
        if book.held is not None:
            if book.frozen is not None:
                lower, upper = (np.where(book.frozen, book.held, bound) for bound in (lower, upper))
            limit = self.sizes.get("max_turnover", np.inf) - book.sold if book.trading else np.inf
            if limit < np.inf or book.costs is not None:
                distances = (*distances, Distance(book.held, limit, book.costs))
        return Region(lower, upper, rows, least, most, distances)

    def tracking(self, book: Book) -> Ellipsoid | None:
        limit = self.sizes.get("max_tracking_error")
        return None if limit is None or book.benchmark is None else Ellipsoid(book.benchmark, limit)

    @property
    def volatility(self) -> float:
        """The lower of the ceiling and the target."""
        return min(self.sizes.get("max_volatility", np.inf), self.sizes.get("target_volatility", np.inf))

    def measure(self, name: str, weights: Array, covariance: Array, book: Book) -> float:
        """The quantity that one of the `sizes` limits."""
        if name == "max_leverage":
            return float(np.add.reduce(np.abs(weights)))
        if name == "max_turnover":
            return (
                book.sold + Distance(book.held).of(weights) if book.held is not None and book.trading else 0.0
            )
        offset = book.active(weights) if name == "max_tracking_error" else weights
        return max(float(offset @ covariance @ offset), 0.0) ** 0.5

    def binding(self, weights: Array, covariance: Array, region: Region, book: Book) -> list[str]:
        """The limits that the weights rest on. Being fully invested goes without saying."""
        names = []
        for name, lower, upper, relative in self.bounds:
            values = book.active(weights) if relative else weights
            if book.frozen is not None:
                values = np.where(book.frozen, np.nan, values)
            if (lower is not None and np.count_nonzero(values <= lower + _TOUCHING)) or (
                upper is not None and np.count_nonzero(values >= upper - _TOUCHING)
            ):
                names.append(name)
        sums = region.rows @ weights
        floored, capped = (
            (sums <= region.least + _TOUCHING).tolist(),
            (sums >= region.most - _TOUCHING).tolist(),
        )
        if floored[0] != capped[0]:
            names.append("max_cash" if floored[0] else "min_cash")
        touched = zip(self.totals[1:], floored[1:], capped[1:], strict=True)
        names += [total.name for total, low, high in touched if low or high]
        for name, size in self.sizes.items():
            if (
                name != "target_volatility"
                and self.measure(name, weights, covariance, book) >= size - _TOUCHING
            ):
                names.append(name)
        return names


def resolve(constraints: Constraints, assets: Assets, target_volatility: float | None = None) -> Mandate:
    """The limits over all of a market's assets."""

    def vector(name: str, fill: float) -> Array:
        limit = getattr(constraints, name)
        return assets.vector(limit, name, fill) if isinstance(limit, dict) else np.full(len(assets), limit)

    bounds = [Bound("long_only", np.zeros(len(assets)), None)] if constraints.long_only else []
    if constraints.min_weight is not None:
        bounds.append(Bound("min_weight", vector("min_weight", -np.inf), None))
    if constraints.max_weight is not None:
        bounds.append(Bound("max_weight", None, vector("max_weight", np.inf)))
    if constraints.max_active_weight is not None:
        reach = vector("max_active_weight", np.inf)
        bounds.append(Bound("max_active_weight", -reach, reach, relative=True))
    cash = [name for name in ("min_cash", "max_cash") if getattr(constraints, name) is not None]
    budget = " and ".join(cash) or ("fully_invested" if constraints.fully_invested else "")
    totals = [Total(budget, np.ones(len(assets)), *constraints.invested)]
    for group in constraints.groups:
        for total in _totals(group, assets):
            # A sector may have both absolute and relative limits, and each needs a name of its own.
            copies = sum(other.name.partition(" #")[0] == total.name for other in totals)
            totals.append(total._replace(name=f"{total.name} #{copies + 1}") if copies else total)
    given = {name: getattr(constraints, name, target_volatility) for name in _SIZES}
    return Mandate(
        tuple(bounds), tuple(totals), {name: size for name, size in given.items() if size is not None}
    )


def _totals(group: Group, assets: Assets) -> Iterator[Total]:
    sectors: dict[str, list[str]] = {}
    if isinstance(group.assets, dict):
        # A classification of a wider universe is common. If it covers every asset, no name is a typo.
        complete = all(name in group.assets for name in assets.names)
        for name, sector in group.assets.items():
            if name in assets or not complete:
                sectors.setdefault(sector, []).append(name)
    else:
        sectors[""] = list(group.assets)
    for sector, names in sorted(sectors.items()):
        title = " ".join(filter(None, [group.name, sector])) or listing(names, 3).replace(", ", "+").replace(
            "'", ""
        )
        members = np.zeros(len(assets))
        members[assets.locate(names, f"the group {title!r}")] = 1
        least, most = _limit(group.min_weight, sector, -np.inf), _limit(group.max_weight, sector, np.inf)
        if least > -np.inf or most < np.inf:
            yield Total(f"group {title}", members, least, most, group.relative)


def _limit(limit: Limit, sector: str, default: float) -> float:
    return default if limit is None else limit.get(sector, default) if isinstance(limit, dict) else limit

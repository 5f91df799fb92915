"""The settings of a mandate. Weights are decimal shares of wealth, and volatilities are annual."""

import dataclasses
from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, Any

import pandas as pd
from pydantic import BeforeValidator, PlainValidator

from blresearch.components import AssetValues, NonNegative, Positive, component
from blresearch.errors import ConfigError, listing, suggestion

Limit = float | AssetValues | None
"""One number for all, or a number for each of some names."""


def _members(value: Any) -> tuple[str, ...] | dict[str, str]:
    if isinstance(value, pd.Series) and value.dtype == bool:
        value = value.index[value]
    if isinstance(value, pd.Series) and isinstance(value.index, pd.RangeIndex):
        value = value.tolist()
    if isinstance(value, str) or not hasattr(value, "__iter__") or isinstance(value, pd.DataFrame):
        raise ConfigError("give a list of assets, or a dict or Series from each asset to its sector.")
    mapped = isinstance(value, Mapping | pd.Series)
    names = pd.Index([str(name) for name in (value.keys() if mapped else value)])
    if names.empty:
        raise ConfigError("the group is empty. Name at least one asset.")
    if names.has_duplicates:
        raise ConfigError(f"{listing(names[names.duplicated()].unique())} is named more than once.")
    if not mapped:
        return tuple(sorted(names) if isinstance(value, set | frozenset) else names)
    sectors = {str(name): sector for name, sector in value.items()}
    if not all(pd.api.types.is_scalar(sector) for sector in sectors.values()):
        raise ConfigError("a mapping goes from each asset to its sector, not from a sector to its assets.")
    if unplaced := [name for name, sector in sectors.items() if pd.isna(sector)]:
        raise ConfigError(f"there is no sector for {listing(unplaced)}. Give one, or leave them out.")
    return {name: str(sector) for name, sector in sectors.items()}


def _each(limit: Limit) -> list[float]:
    return [] if limit is None else list(limit.values()) if isinstance(limit, dict) else [limit]


def _check_order(low: Limit, high: Limit, what: str = "weight") -> None:
    names = [name for limit in (low, high) if isinstance(limit, dict) for name in limit]
    for name in names or [""]:
        least, most = (limit.get(name) if isinstance(limit, dict) else limit for limit in (low, high))
        if least is not None and most is not None and least > most:
            whose = f" for {name!r}" if name else ""
            raise ConfigError(f"min_{what} ({least:g}) is above max_{what} ({most:g}){whose}. Swap them.")


def _check_decimal(name: str, limit: Limit, largest: float) -> None:
    for value in _each(limit):
        if abs(value) > largest:
            raise ConfigError(f"{name} is a decimal. For {value:g}%, write {value / 100:g}.")


@component
class Group:
    """Bounds on the total weight of some assets.

    `assets` is a list, or a mapping from asset to sector, which makes one group of each sector. A bound
    is then one number for all sectors, or a number for each of some. With `relative`, the bounds are on
    the weight less the benchmark's.
    """

    assets: Annotated[tuple[str, ...] | dict[str, str], PlainValidator(_members)]
    min_weight: Limit = field(default=None, kw_only=True)
    max_weight: Limit = field(default=None, kw_only=True)
    relative: bool = field(default=False, kw_only=True)
    name: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not _each(self.min_weight) + _each(self.max_weight):
            raise ConfigError("give min_weight, max_weight or both.")
        for limit in (self.min_weight, self.max_weight):
            if not isinstance(limit, dict):
                continue
            if not isinstance(self.assets, dict):
                raise ConfigError("a list of assets is one group, so each bound is one number.")
            sectors = sorted(set(self.assets.values()))
            if unknown := [name for name in limit if name not in sectors]:
                raise ConfigError(f"no asset is in {listing(unknown)}. {suggestion(unknown[0], sectors)}")
        _check_order(self.min_weight, self.max_weight)


def _groups(value: Any) -> Any:
    if isinstance(value, Group):
        return (value,)
    if not isinstance(value, Mapping):
        return () if value is None else value
    if "assets" in value:
        return (value,)
    if not all(isinstance(group, Group | Mapping) for group in value.values()):
        raise ConfigError("each name needs a Group, such as Group(['A', 'B'], max_weight=0.3).")
    return tuple(
        dataclasses.replace(group, name=str(name)) if isinstance(group, Group) else {"name": name, **group}
        for name, group in value.items()
    )


@component
class Constraints:
    """A mandate: by default long-only and fully invested.

    `min_weight`, `max_weight` and `max_active_weight` (the distance from the benchmark's weight) are one
    number, or a number for each of some assets. `groups` is a list of `Group`, or a dict of them by name.
    `min_cash` and `max_cash` replace `fully_invested`; `max_cash` alone does not allow borrowing.
    `max_leverage` limits Σ|w|, and `max_turnover` the buys plus sells of one rebalance.
    """

    long_only: bool = True
    fully_invested: bool = True
    min_weight: Limit = None
    max_weight: Limit = None
    groups: Annotated[tuple[Group, ...], BeforeValidator(_groups)] = ()
    max_leverage: Positive | None = None
    max_turnover: NonNegative | None = None
    max_tracking_error: Positive | None = None
    max_volatility: Positive | None = None
    max_active_weight: NonNegative | AssetValues | None = None
    min_cash: float | None = None
    max_cash: float | None = None

    def __post_init__(self) -> None:
        _check_order(self.min_weight, self.max_weight)
        _check_order(self.min_cash, self.max_cash, "cash")
        if self.long_only and min(_each(self.min_weight) + _each(self.max_weight), default=0) < 0:
            raise ConfigError("a negative bound on a weight needs long_only=False.")
        if min(_each(self.max_active_weight), default=0) < 0:
            raise ConfigError("max_active_weight is a distance from the benchmark. Make it positive.")
        least, most = self.invested
        if self.long_only and self.max_leverage is not None and least == most == 1 <= self.max_leverage:
            raise ConfigError(
                "max_leverage has no effect on a long-only, fully invested portfolio. Add long_only=False "
                "to allow shorts, or fully_invested=False to allow borrowing."
            )
        # Past these sizes a limit could never bind, and is far more likely to be in percent.
        largest = max(most, 1) if self.long_only and most < 10 else 10
        for name in ("min_weight", "max_weight", "max_active_weight"):
            _check_decimal(name, getattr(self, name), largest)
            for group in self.groups:
                _check_decimal(f"a group's {name}", getattr(group, name, None), largest)
        _check_decimal("max_turnover", self.max_turnover, 2 * largest)
        _check_decimal("max_leverage", self.max_leverage, 50)
        _check_decimal("max_tracking_error", self.max_tracking_error, 0.99)
        _check_decimal("max_volatility", self.max_volatility, 2)
        for name in ("min_cash", "max_cash"):
            value = getattr(self, name)
            _check_decimal(name, value, 1 if self.long_only and (value or 0) > 0 else 10)

    @property
    def invested(self) -> tuple[float, float]:
        """The least and the most that the weights may sum to."""
        endless = float("inf")
        if self.min_cash is None and self.max_cash is None:
            return (1.0, 1.0) if self.fully_invested else (-endless, endless)
        least = -endless if self.max_cash is None else 1 - self.max_cash
        if self.min_cash is not None:
            return least, 1 - self.min_cash
        return least, max(least, 1.0) if self.fully_invested else endless

    @property
    def relative(self) -> bool:
        """Whether any limit refers to a benchmark."""
        limits = (self.max_tracking_error, self.max_active_weight)
        return any(limit is not None for limit in limits) or any(group.relative for group in self.groups)

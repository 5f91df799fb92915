"""Limits on each asset's own weight."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from blresearch.allocation.limits.base import TOUCHING, Limit, RegionBuilder, Term, in_market, market_of
from blresearch.allocation.limits.dated import DatedTable, check_unnamed
from blresearch.allocation.problem import Position
from blresearch.core.arrays import Array, Mask
from blresearch.core.assets import Assets
from blresearch.core.errors import ConfigError, DataError, listing
from blresearch.core.units import check_decimal

_LARGEST = 1.000001  # A dated bound above the whole of wealth is far more likely to be in percent.


@dataclass(slots=True)
class Bounds(Limit):
    """lower ≤ w ≤ upper. `size` is the setting, if that is one number."""

    name: str
    lower: Array | None = None
    upper: Array | None = None
    size: float | None = None

    def restrict(self, region: RegionBuilder) -> None:
        if self.lower is not None:
            region.lower = np.maximum(region.lower, self.lower)
        if self.upper is not None:
            region.upper = np.minimum(region.upper, self.upper)

    def holding(self, weights: Array) -> Mask:
        if self.lower is None:
            assert self.upper is not None
            return weights >= self.upper - TOUCHING
        floored = weights <= self.lower + TOUCHING
        return floored if self.upper is None else floored | (weights >= self.upper - TOUCHING)

    def binding(self, weights: Array, movable: Mask | None) -> str | None:
        resting = self.holding(weights)
        return self.name if np.count_nonzero(resting if movable is None else resting & movable) else None

    def describe(self) -> str:
        return self.name if self.size is None else f"{self.name}={self.size:g}"


class ByAsset(Term):
    """A setting that is one number, a number for some assets, a dated table or the name of a signal."""

    unlimited = np.inf
    """The value for an asset that has none."""
    is_size = True
    """Whether it holds in both directions, and so cannot be negative."""

    def __init__(self, value: Any, assets: Assets) -> None:
        self.value = value
        self.size = value if isinstance(value, float | int) else None
        self.dated = self.needs_benchmark or self.needs_holdings or not isinstance(value, float | int | dict)
        if self.size is not None:
            self._values = np.full(len(assets), float(value))
        elif isinstance(value, dict):
            self._values = assets.vector(in_market(value, assets), self.setting, self.unlimited)
        elif not isinstance(value, str):
            self._table = DatedTable(value, self.setting)
            columns = {name: column for column, name in enumerate(self._table.columns)}
            if isinstance(value, pd.Series):
                check_unnamed(value, assets.names, "asset")
                columns = dict.fromkeys(assets.names, 0)
            columns = in_market(columns, assets)
            self._places, self._columns = assets.locate(columns, self.setting), list(columns.values())

    def values(self, position: Position) -> Array:
        """The setting for each eligible asset."""
        if isinstance(self.value, float | int | dict):
            return self._values[position.assets]
        history = market_of(position, f"A dated {self.setting}", "a number, or one for each asset")
        if not isinstance(self.value, str):
            row = np.full(len(history.assets), np.nan)
            row[self._places] = self._table.on(history)[self._columns]
        else:
            row, by_asset = history.latest_signal(self.value)
            if not by_asset:
                raise DataError(f"{self.setting} needs a signal with a column for each asset.")
        row = row[position.assets]
        if np.count_nonzero(np.abs(row) > _LARGEST):
            check_decimal(self.setting, row, _LARGEST)
        if self.is_size and np.count_nonzero(row < 0):
            raise DataError(
                f"{self.setting} is a size, which holds in both directions, and it is negative for "
                f"{listing(history.assets.index[position.assets[row < 0]])}. Make it positive."
            )
        return np.where(np.isnan(row), self.unlimited, row)


class LongOnly(Term):
    setting = "long_only"
    dated = False

    def limits(self, position: Position) -> Iterable[Limit]:
        yield Bounds(self.setting, lower=np.zeros(len(position.assets)))


class MinWeights(ByAsset):
    setting = "min_weight"
    unlimited = -np.inf
    is_size = False

    def limits(self, position: Position) -> Iterable[Limit]:
        yield Bounds(self.setting, self.values(position), None, self.size)


class MaxWeights(ByAsset):
    setting = "max_weight"
    is_size = False

    def limits(self, position: Position) -> Iterable[Limit]:
        yield Bounds(self.setting, None, self.values(position), self.size)


class MaxBenchmarkDeviation(ByAsset):
    setting = "max_active_weight"
    needs_benchmark = True

    def limits(self, position: Position) -> Iterable[Limit]:
        reach = self.values(position)
        yield Bounds(self.setting, position.benchmark - reach, position.benchmark + reach, self.size)


class OwnershipLimit(ByAsset):
    """A position, long or short, as a share of the company. One without a cap counts as the smallest."""

    setting = "max_ownership"

    def __init__(self, value: Any, assets: Assets) -> None:
        super().__init__(value, assets)
        self.dated = True

    def limits(self, position: Position) -> Iterable[Limit]:
        caps = position.problem.caps
        if caps is None or not (known := caps > 0).any():
            raise ConfigError(
                "max_ownership needs the fund's size and the companies'. Give the study capital= and the "
                "market caps=, or use max_weight."
            )
        reach = self.values(position) * np.where(known, caps, caps[known].min())
        yield Bounds(self.setting, -reach, reach, self.size)

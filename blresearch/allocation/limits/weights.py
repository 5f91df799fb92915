"""Limits on each asset's own weight, and the bounds that change with the date."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from blresearch.allocation.limits.base import (
    BINDING_TOLERANCE,
    Limit,
    SetBuilder,
    Term,
    benchmark_of,
    in_market,
    market_of,
)
from blresearch.allocation.problem import Problem
from blresearch.core.arrays import Array, Mask
from blresearch.core.assets import Assets
from blresearch.core.errors import ConfigError, DataError, listing
from blresearch.core.units import check_decimal
from blresearch.io import load_table
from blresearch.market import History, Panel
from blresearch.market.as_of import as_of
from blresearch.market.panel import Dated

_LARGEST = 1.000001  # A dated bound above the whole of wealth is far more likely to be in percent.


@dataclass(slots=True)
class Bounds(Limit):
    """lower ≤ w ≤ upper. `size` is the setting, if that is one number."""

    name: str
    lower: Array | None = None
    upper: Array | None = None
    size: float | None = None

    def restrict(self, feasible: SetBuilder) -> None:
        if self.lower is not None:
            feasible.lower = np.maximum(feasible.lower, self.lower)
        if self.upper is not None:
            feasible.upper = np.minimum(feasible.upper, self.upper)

    def excess(self, portfolios: Array) -> Array:
        return np.abs(portfolios - np.clip(portfolios, self.lower, self.upper)).sum(axis=1)

    def holding(self, weights: Array) -> Mask:
        if self.lower is None:
            assert self.upper is not None
            return weights >= self.upper - BINDING_TOLERANCE
        floored = weights <= self.lower + BINDING_TOLERANCE
        return floored if self.upper is None else floored | (weights >= self.upper - BINDING_TOLERANCE)

    def binding(self, weights: Array, movable: Mask | None) -> str | None:
        resting = self.holding(weights) if movable is None else self.holding(weights) & movable
        return self.name if resting.item(resting.argmax()) else None


class AssetTerm(Term):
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

    def values(self, problem: Problem) -> Array:
        """The setting for each eligible asset."""
        if isinstance(self.value, float | int | dict):
            return self._values[problem.assets]
        history = market_of(problem, f"A dated {self.setting}", "a number, or one for each asset")
        if not isinstance(self.value, str):
            row = np.full(len(history.assets), np.nan)
            row[self._places] = self._table.on(history)[self._columns]
        else:
            row, by_asset = history.latest_signal(self.value)
            if not by_asset:
                raise DataError(f"{self.setting} needs a signal with a column for each asset.")
        row = row[problem.assets]
        if np.count_nonzero(np.abs(row) > _LARGEST):
            check_decimal(self.setting, row, _LARGEST)
        if self.is_size and np.count_nonzero(row < 0):
            raise DataError(
                f"{self.setting} is a size, which holds in both directions, and it is negative for "
                f"{listing(history.assets.index[problem.assets[row < 0]])}. Make it positive."
            )
        return np.where(np.isnan(row), self.unlimited, row)


class LongOnly(Term):
    """No short positions: w ≥ 0."""

    setting = "long_only"
    dated = False

    def limits(self, problem: Problem) -> Iterable[Limit]:
        yield Bounds(self.setting, lower=np.zeros(len(problem.assets)))


class MinWeights(AssetTerm):
    """A floor on each weight: w ≥ min_weight."""

    setting = "min_weight"
    unlimited = -np.inf
    is_size = False

    def limits(self, problem: Problem) -> Iterable[Limit]:
        yield Bounds(self.setting, self.values(problem), None, self.size)


class MaxWeights(AssetTerm):
    """A cap on each weight: w ≤ max_weight."""

    setting = "max_weight"
    is_size = False

    def limits(self, problem: Problem) -> Iterable[Limit]:
        yield Bounds(self.setting, None, self.values(problem), self.size)


class MaxBenchmarkDeviation(AssetTerm):
    """Each weight stays near the benchmark's: |w − b| ≤ max_active_weight."""

    setting = "max_active_weight"
    needs_benchmark = True

    def limits(self, problem: Problem) -> Iterable[Limit]:
        reach = self.values(problem)
        yield Bounds(self.setting, benchmark_of(problem) - reach, benchmark_of(problem) + reach, self.size)


class OwnershipLimit(AssetTerm):
    """The fund owns only a share of each company: |w| ≤ max_ownership × cap / capital.

    A company without a cap counts as the smallest.
    """

    setting = "max_ownership"

    def __init__(self, value: Any, assets: Assets) -> None:
        super().__init__(value, assets)
        self.dated = True

    def limits(self, problem: Problem) -> Iterable[Limit]:
        caps = problem.caps
        if caps is None or not (known := caps > 0).any():
            raise ConfigError(
                "max_ownership needs the fund's size and the companies'. Give the study capital= and the "
                "market caps=, or use max_weight."
            )
        reach = self.values(problem) * np.where(known, caps, caps[known].min())
        yield Bounds(self.setting, -reach, reach, self.size)


class DatedTable:
    """A table, a Series or a file of bounds. A row holds until the next, and a blank is no limit."""

    def __init__(self, value: Any, what: str) -> None:
        self._table = load_table(value, what)
        self.columns = [str(name) for name in self._table.columns]

    def on(self, history: History) -> Array:
        """The row that holds today. It is blank before the table's first date."""
        return history.prepared(self, self._by_bar)[history.row]

    def _by_bar(self, panel: Panel) -> Dated:
        return as_of(self._table.index, panel).take(self._table.to_numpy(float))


def check_unnamed(value: object, names: Sequence[str], kind: str) -> None:
    """A Series by date bounds all of `names`, so refuse one that is named for just one of them."""
    if isinstance(value, pd.Series) and str(value.name) in names:
        raise ConfigError(
            f"A Series by date bounds every {kind}, and this one is named {value.name!r}. For that {kind} "
            "alone, give its .to_frame()."
        )


class DatedBound:
    """One end of a group or an exposure: nothing, a number, a number for some sectors, or any of them dated.

    The columns of a table are sectors if the limit `has_sectors`. Otherwise it has only one.
    """

    def __init__(self, value: Any, what: str, has_sectors: bool = False) -> None:
        self._value, self._what = value, what
        self.dated = not (value is None or isinstance(value, float | int | dict))
        self._table = DatedTable(value, what) if self.dated and not isinstance(value, str) else None
        self._by_sector = has_sectors and not isinstance(value, pd.Series)
        self.sectors = list(value) if isinstance(value, dict) else []
        """The sectors that it names."""
        if self._table is not None and self._by_sector:
            self.sectors = self._table.columns
        elif self._table is not None and len(self._table.columns) > 1:
            raise ConfigError(f"{what} is one number on each date, not {listing(self._table.columns)}.")

    def on(self, problem: Problem) -> float | dict[str, float] | None:
        """Its value on the date."""
        if not self.dated:
            return self._value
        history = market_of(problem, f"A dated {self._what}", "a number")
        if self._table is None:
            row, by_asset = history.latest_signal(self._value)
            if by_asset or len(row) > 1:
                raise ConfigError(f"{self._what} needs a signal with one column, unlike {self._value!r}.")
        else:
            row = self._table.on(history)
        if self.sectors:
            return {name: each for name, each in zip(self.sectors, row.tolist(), strict=True) if each == each}
        return None if np.isnan(row[0]) else float(row[0])

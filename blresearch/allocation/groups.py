"""`Group` and `Exposure`: limits on sums of weights."""

import os
from collections.abc import Callable, Mapping
from dataclasses import field
from math import inf
from numbers import Real
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import BeforeValidator, PlainValidator, ValidationError, WrapValidator

from blresearch.core.components import AssetValues, component
from blresearch.core.errors import ConfigError, listing, suggestion
from blresearch.io.file import File, as_table_input

Bound = float | AssetValues | None
"""One number for all, or a number for each of some names."""


def dated_or_numbers(value: object, as_numbers: Callable[[object], object]) -> object:
    """A Series by date, a table or its file, the name of a signal, or else numbers."""
    if isinstance(value, pd.Series) and isinstance(value.index, pd.DatetimeIndex | pd.PeriodIndex):
        return value
    if isinstance(value, pd.DataFrame | File | os.PathLike):
        return as_table_input(value)
    if isinstance(value, dict) and isinstance(value.get("path"), str):
        return as_table_input(value)
    try:
        return as_numbers(value)
    except ValidationError:
        if not isinstance(value, str) or value.strip().endswith("%"):
            raise
    return as_table_input(value) if Path(value).suffix else value


BoundSetting = Annotated[Bound, WrapValidator(dated_or_numbers)]
"""One number, a number for each of some names, a dated table, or the name of a signal."""


def _members(value: Any) -> str | tuple[str, ...] | dict[str, str]:
    if isinstance(value, str):
        return value
    if isinstance(value, pd.DataFrame):
        raise ConfigError(
            'a dated table goes in Market(categories={"sector": table}). Then use Group("sector").'
        )
    if isinstance(value, Mapping) and value and all(isinstance(each, bool) for each in value.values()):
        value = pd.Series(value)
    if isinstance(value, pd.Series) and value.dtype == bool:
        value = value.index[value]
    if isinstance(value, pd.Series) and isinstance(value.index, pd.RangeIndex):
        value = value.tolist()
    if not hasattr(value, "__iter__"):
        raise ConfigError("give a list of assets, a mapping from asset to sector, or the name of a category.")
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
    for name, number in sectors.items():
        if isinstance(number, Real) and (number % 1 or number < 0):
            raise ConfigError(
                f"{name!r} has {number:g}, which is not the name of a sector. To limit a weighted sum, use "
                "Constraints(exposures={name: Exposure(coefficients, low=..., high=...)})."
            )
    return {name: str(sector) for name, sector in sectors.items()}


def values_of(limit: object) -> list[float]:
    """The numbers that a setting states. A dated one is checked when it is read."""
    return (
        list(limit.values()) if isinstance(limit, dict) else [limit] if isinstance(limit, float | int) else []
    )


def bound_of(limit: object, name: str, default: float) -> float:
    """A setting's number for one asset or sector."""
    if isinstance(limit, dict):
        return limit.get(name, default)
    return limit if isinstance(limit, float | int) else default


def check_order(low: object, high: object, what: str = "weight") -> None:
    """Refuse a lower bound that is above its upper one."""
    names = [name for limit in (low, high) if isinstance(limit, dict) for name in limit]
    for name in names or [""]:
        least, most = bound_of(low, name, -inf), bound_of(high, name, inf)
        if least > most:
            whose = f" for {name!r}" if name else ""
            raise ConfigError(f"min_{what} ({least:g}) is above max_{what} ({most:g}){whose}. Swap them.")


def check_ends(low: object, high: object) -> None:
    """Refuse an exposure's lower bound that is above its upper one."""
    if bound_of(low, "", -inf) > bound_of(high, "", inf):
        raise ConfigError(f"low ({low:g}) is above high ({high:g}). Swap them.")


@component
class Group:
    """Bounds on the total weight of some assets, or of each sector.

    Parameters
    ----------
    assets : list, dict, Series or str
        A list of assets is one group. A mapping from asset to sector makes one group of each sector. So does
        the name of one of the market's categories, such as "sector", whose members may change with the date.
    min_weight, max_weight : float, dict or dated, optional
        The least and the most weight, as decimal shares of wealth. With sectors, one number applies to each
        of them, and a dict gives numbers for some. A bound that changes with the date is a Series by date,
        the name of a signal with one column, or a table or its file; with sectors, those are its columns.
    relative : bool, default False
        Whether the bounds apply to the group's weight less the benchmark's.
    name : str, optional
        What messages and the list of binding limits call it.

    Examples
    --------
    >>> import blresearch as bl
    >>> bonds = bl.Group(["TLT", "LQD"], min_weight=0.2, max_weight=0.6)
    >>> neutral = bl.Group("sector", min_weight=-0.01, max_weight=0.01, relative=True)
    >>> bl.Constraints(groups={"Bonds": bonds, "Sector": neutral}).groups[0].name
    'Bonds'
    """

    assets: Annotated[str | tuple[str, ...] | dict[str, str], PlainValidator(_members)]
    min_weight: BoundSetting = field(default=None, kw_only=True)
    max_weight: BoundSetting = field(default=None, kw_only=True)
    relative: bool = field(default=False, kw_only=True)
    name: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        limits = (self.min_weight, self.max_weight)
        if all(limit is None or (isinstance(limit, dict) and not limit) for limit in limits):
            raise ConfigError("give min_weight, max_weight or both.")
        for limit in limits:
            if not isinstance(limit, dict) or isinstance(self.assets, str):
                continue
            if not isinstance(self.assets, dict):
                raise ConfigError(
                    "a list of assets is one group, so each bound is one number, or a Series with a "
                    "DatetimeIndex."
                )
            sectors = sorted(set(self.assets.values()))
            if unknown := [name for name in limit if name not in sectors]:
                raise ConfigError(f"no asset is in {listing(unknown)}. {suggestion(unknown[0], sectors)}")
        check_order(self.min_weight, self.max_weight)


def _coefficients(value: object) -> object:
    if isinstance(value, pd.DataFrame):
        raise ConfigError('a dated table goes in Market(signals={"name": table}). Then use Exposure("name").')
    if isinstance(value, Mapping | pd.Series):
        if missing := [name for name, number in value.items() if pd.isna(number) is True]:
            raise ConfigError(
                f"there is no number for {listing(missing)}. Give one, or leave them out for 0."
            )
        if not len(value):
            raise ConfigError("it is empty. Give a number for at least one asset.")
    return value


@component
class Exposure:
    """Bounds on a weighted sum of the weights, such as a portfolio's beta or its exposure to a factor.

    Parameters
    ----------
    to : str, dict or Series
        Each asset's coefficient. "beta" is its beta to the benchmark under the strategy's covariance, or to
        the market if the benchmark is cash or there is none. Any other name is a factor of the risk model or,
        failing that, a signal of the market; an asset without a value counts as the average one. A dict or
        Series gives the numbers themselves, and an asset that it leaves out has 0.
    low, high : float or dated, optional
        The least and the most exposure, in the coefficients' own units. A bound that changes with the date is
        a Series by date, a table or file with one column, or the name of such a signal.
    relative : bool, default False
        Whether the bounds apply to the portfolio's exposure less the benchmark's.

    Examples
    --------
    >>> import blresearch as bl
    >>> import pandas as pd
    >>> covariance = pd.DataFrame([[0.04, 0], [0, 0.04]], ["A", "B"], ["A", "B"])
    >>> duration = bl.Exposure({"A": 10, "B": 2}, high=4)
    >>> limits = bl.Constraints(exposures={"duration": duration})
    >>> bl.optimize({"A": 0.05, "B": 0.03}, covariance, constraints=limits).round(2).tolist()
    [0.25, 0.75]
    """

    to: Annotated[str | AssetValues, BeforeValidator(_coefficients)]
    low: Annotated[float | None, WrapValidator(dated_or_numbers)] = field(default=None, kw_only=True)
    high: Annotated[float | None, WrapValidator(dated_or_numbers)] = field(default=None, kw_only=True)
    relative: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if self.low is None and self.high is None:
            raise ConfigError("give low, high or both.")
        check_ends(self.low, self.high)

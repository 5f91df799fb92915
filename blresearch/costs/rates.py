"""Spreads and fees in basis points: one number, a number for each asset, or a dated table."""

from collections.abc import Mapping
from numbers import Real
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import PlainValidator, TypeAdapter, ValidationError

from blresearch.core.arrays import Array
from blresearch.core.assets import Assets
from blresearch.core.components import AssetValues
from blresearch.core.errors import ConfigError, DataError, listing
from blresearch.core.units import BASIS_POINTS, split_heading
from blresearch.io import Schema, is_undated, names, read, wide
from blresearch.io.file import as_table_input
from blresearch.io.numbers import is_number
from blresearch.io.units import check_not_negative
from blresearch.market import Panel
from blresearch.market.as_of import as_of
from blresearch.market.panel import Dated

_FIELDS = ("cost", "costbps", "borrow", "borrowbps", "borrowfee", "fee", "feebps", "halfspread", "bps")
# A smaller number is a decimal. Fees by the year are far larger than the cost of a trade.
_LEAST_BPS, _LEAST_ANNUAL_BPS = 0.01, 0.5
_BY_ASSET = TypeAdapter(AssetValues)
_SPARSE = "fee_bps"  # Most assets have no such fee, so those that it leaves out pay none.


def _basis_points(value: Any) -> object:
    if isinstance(value, bool) or (isinstance(value, str) and is_number(value)):
        raise ConfigError(f"expected basis points, such as 10, or a table of them, not {value!r}.")
    if isinstance(value, Real):
        if not 0 <= float(value) < np.inf:
            raise ConfigError(f"expected basis points, from 0 up, not {value!r}.")
        return float(value)
    if not is_undated(value):
        return as_table_input(value)
    try:
        divisor = split_heading(value.name).divisor if isinstance(value, pd.Series) else None
        return _BY_ASSET.validate_python(value * (BASIS_POINTS / divisor) if divisor else value)
    except ValidationError as error:
        wrong = error.errors()[0]
        raise ConfigError(f"{'.'.join(map(str, wrong['loc']))}: {wrong['msg']}.") from None


BasisPoints = Annotated[Any, PlainValidator(_basis_points)]
"""A number; a dict or Series by asset; or a table of date by asset, or one dated series for all assets."""


def basis_points(assets: Assets, name: str, bps: float | Mapping[str, float]) -> Array:
    """A rate for each asset, in decimals, from the setting `name`."""
    unnamed = 0.0 if name == _SPARSE else None
    values = assets.vector(bps, name, unnamed) if isinstance(bps, Mapping) else np.full(len(assets), bps)
    _check_range(name, values.min(), values.max(), values.max())
    return values / 1e4


def dated_rates(panel: Panel, name: str, bps: Any, by_asset: bool = True) -> Dated:
    """The rate in force on each bar, in decimals; NaN before the first date of a table.

    An asset that is named, but has no value yet, pays the highest that any asset has on that date.
    """
    assets = panel.assets if by_asset else Assets(["cash"])
    if isinstance(bps, Mapping) and not by_asset:
        raise ConfigError(f"{name} is not by asset. Give a number, or one dated series.")
    if isinstance(bps, Real | Mapping):
        return Dated(basis_points(assets, name, bps)[None], np.zeros(len(panel.days), np.intp))  # type: ignore[arg-type]
    table, what, stated, *_ = wide(
        read(bps, Schema(name, _FIELDS, dates="optional", assets=panel.assets.names))
    )
    check_not_negative(table, "rate", what)
    # The reader turns values with a unit, such as "5bp" or "0.05%", into decimals.
    if stated and getattr(bps, "percent", None) is not False:
        table = table * 1e4
    given = table.to_numpy()[table.to_numpy() > 0]
    if len(given):
        _check_range(name, 0.0, given.max(), float(np.median(given)))
    table = table.set_axis(names.respell(table.columns, assets.names), axis=1).ffill() / 1e4
    joined = as_of(table.index, panel)
    if table.shape[1] == 1 and table.columns[0] not in assets and name != _SPARSE:
        rates = joined.take(table.to_numpy(float))
        return Dated(np.broadcast_to(rates.values, (len(rates.values), len(assets))), rates.rows)
    if not by_asset:
        raise DataError(f"{name} needs one series, and there are {listing(table.columns)} in {what}.")
    if name == _SPARSE:
        assets.locate(table.columns, name)
        table = table.reindex(columns=assets.names, fill_value=0.0)
    lacking = panel.tradable.any(axis=0) & ~np.isin(assets.names, table.columns)
    if lacking.any():
        raise DataError(f"No value in {name} for {listing(assets.index[lacking])}. Cover every asset.")
    rates = joined.take(table.reindex(columns=assets.names).to_numpy(float))
    highest = np.fmax.reduce(rates.values, axis=1, keepdims=True)
    return Dated(np.where(np.isnan(rates.values), highest, rates.values), rates.rows)


def _check_range(name: str, least: float, most: float, usual: float) -> None:
    if least < 0 or (name == "cost_bps" and most >= 1e4):
        raise ConfigError(f"{name} is in basis points, from 0 to below 10,000.")
    if 0 < usual < (_LEAST_BPS if name == "cost_bps" else _LEAST_ANNUAL_BPS):
        raise ConfigError(f"{name} is in basis points: write {usual * 1e4:g} for {usual:g}.")

"""Costs as users give them."""

import numpy as np

from blresearch.arrays import Array
from blresearch.assets import Assets
from blresearch.errors import ConfigError


def basis_points(assets: Assets, name: str, bps: float | dict[str, float]) -> Array:
    """A rate for each asset, in decimals, from the setting `name`."""
    values = assets.vector(bps, name) if isinstance(bps, dict) else np.full(len(assets), bps)
    if (values < 0).any() or (name == "cost_bps" and (values >= 1e4).any()):
        raise ConfigError(f"{name} is in basis points, from 0 to below 10,000.")
    if 0 < values.max() < 0.01:
        raise ConfigError(f"{name} is in basis points: write {values.max() * 1e4:g} for {values.max():g}.")
    return values / 1e4

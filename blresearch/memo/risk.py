"""Today's ex-ante risk, and what each asset and category contributes to it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from blresearch.arrays import Array, Positions
from blresearch.risk.covariance import Covariance
from blresearch.views.forecasts.baskets import Categories

UNCLASSIFIED = "(none)"
_ROUNDING = 1e-10  # A tracking error below this is what is left of subtracting equal weights.


def contributions(risk: Covariance, assets: Positions, weights: Array) -> Array:
    """Euler's parts of a volatility, wᵢ(Σw)ᵢ / σ, which sum to σ. `risk` covers `assets` of the `weights`."""
    parts = np.zeros(len(weights))
    parts[assets] = weights[assets] * (risk @ weights[assets])
    return parts / np.sqrt(variance) if (variance := parts.sum()) > _ROUNDING**2 else np.zeros(len(weights))


def by_category(columns: Mapping[str, Array], categories: Categories) -> pd.DataFrame:
    """The sums of some columns over the assets, with a row for each label of each category."""
    rows, sums = [], []
    for category, (codes, labels) in categories.items():
        places = np.where(codes < 0, len(labels), codes).astype(np.intp)
        used = np.unique(places)
        rows += [(category, labels[place] if place < len(labels) else UNCLASSIFIED) for place in used]
        sums.append(np.column_stack([np.bincount(places, column)[used] for column in columns.values()]))
    names = pd.DataFrame(rows, columns=["category", "label"], dtype="str")
    values = np.vstack([np.empty((0, len(columns))), *sums])
    return pd.DataFrame(values, pd.MultiIndex.from_frame(names), list(columns))

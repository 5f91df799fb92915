"""A labelled covariance, checked and turned into arrays."""

from typing import Any

import numpy as np
import pandas as pd

from blresearch.assets import Assets
from blresearch.errors import DataError, listing
from blresearch.risk.covariance import DenseCovariance

# A covariance typed from a table is symmetric and definite only to its printed precision.
_ROUNDING = 1e-6
_LARGEST_VARIANCE = 10.0  # A volatility of 316% a year.


def read_covariance(covariance: Any) -> tuple[Assets, DenseCovariance]:
    """The assets, in the order of the columns, and their annual covariance. Rows may be in any order."""
    if not isinstance(covariance, pd.DataFrame) or covariance.empty:
        raise DataError("Give the covariance as a DataFrame with the assets' names on both axes.")
    assets = Assets(covariance.columns)
    rows = assets.locate(covariance.index, "the covariance's rows")
    if len(rows) < len(assets):
        raise DataError(
            f"The covariance has no row for {listing(assets.index.delete(rows))}. Make it square."
        )
    matrix = np.empty((len(assets), len(assets)))
    try:
        matrix[rows] = covariance.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise DataError(f"Not every cell of the covariance is a number: {error}.") from None
    if (broken := ~np.isfinite(matrix).all(axis=1)).any():
        raise DataError(f"The covariance is missing or infinite for {listing(assets.index[broken])}.")
    variances = matrix.diagonal()
    if (lopsided := (np.abs(matrix - matrix.T) > _ROUNDING * variances.max()).any(axis=1)).any():
        raise DataError(
            f"The covariance is not symmetric for {listing(assets.index[lopsided])}. Check those cells."
        )
    if np.median(variances) > _LARGEST_VARIANCE:
        raise DataError("The covariance looks like percent squared. Divide it by 10,000 to get decimals.")
    risk = DenseCovariance((matrix + matrix.T) / 2)
    if risk.singular and np.linalg.eigvalsh(risk.matrix)[0] < -_ROUNDING * abs(variances.max()):
        raise DataError(
            "The covariance gives some portfolio a negative variance, as pairwise estimates and typed "
            "correlations can. Correct it, or use estimate_covariance."
        )
    return assets, risk

"""One date's labelled covariance, means and benchmark, checked and put in the order of the assets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array
from blresearch.core.assets import Assets
from blresearch.core.errors import DataError, listing
from blresearch.core.units import check_typical, check_variances
from blresearch.risk.covariance import (
    Covariance,
    DenseCovariance,
    FactoredCovariance,
    has_named_factors,
    has_negative_variance,
)

ByAsset: TypeAlias = pd.Series | Mapping[Any, float]
# A covariance typed from a table is symmetric only to its printed precision.
_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class FactorCovariance:
    """An annual covariance in factor form, Σ = BFB' + D. It goes wherever a covariance frame does.

    Above 150 assets Σ is never formed, so time and memory grow in proportion to their number.

    Parameters
    ----------
    exposures
        B: a frame of asset by factor.
    factor_covariance
        F: the annual covariance of the factors' returns in decimals, as a frame labelled by factor.
    specific_variance
        D: each asset's annual variance that the factors do not explain, as a Series. It must be above zero.

    Examples
    --------
    >>> import pandas as pd, blresearch as bl
    >>> betas = pd.DataFrame({"market": {"A": 1.2, "B": 0.8}})
    >>> market = pd.DataFrame({"market": {"market": 0.04}})
    >>> covariance = bl.FactorCovariance(betas, market, pd.Series({"A": 0.05, "B": 0.02}))
    >>> covariance.to_frame().round(4).to_numpy().tolist()
    [[0.1076, 0.0384], [0.0384, 0.0456]]
    """

    exposures: pd.DataFrame
    factor_covariance: pd.DataFrame
    specific_variance: pd.Series

    def __post_init__(self) -> None:
        _ = self._checked

    def __len__(self) -> int:
        return len(self.exposures)

    def to_frame(self) -> pd.DataFrame:
        """Σ itself, asset by asset."""
        assets, risk = self._checked
        return pd.DataFrame(risk.dense().matrix, assets.index, assets.index, copy=True)

    @cached_property
    def _checked(self) -> tuple[Assets, FactoredCovariance]:
        if not isinstance(self.exposures, pd.DataFrame) or self.exposures.empty:
            raise DataError("Give the exposures as a DataFrame of asset by factor.")
        assets = Assets(self.exposures.index)
        factors, common = _read_frame(self.factor_covariance, "the factor covariance")
        if missing := {str(name) for name in self.exposures.columns}.symmetric_difference(factors.names):
            raise DataError(f"The exposures and the factor covariance differ in {listing(sorted(missing))}.")
        exposures = np.empty((len(assets), len(factors)))
        exposures[:, factors.locate(self.exposures.columns, "the exposures")] = _numbers(
            self.exposures, "the exposures"
        )
        specific = assets.vector(self.specific_variance, "the specific variances")
        if (specific <= 0).any():
            raise DataError(
                f"The specific variance of {listing(assets.index[specific <= 0])} must be above zero."
            )
        check_variances("the specific variance", specific)
        return assets, FactoredCovariance(exposures, common.matrix, specific, factors.names)


def labelled(risk: Covariance, assets: pd.Index) -> pd.DataFrame | FactorCovariance:
    """A copy of a covariance with labels, in the form that it has."""
    if not has_named_factors(risk):
        return pd.DataFrame(risk.dense().matrix, assets, assets, copy=True)
    factors = list(risk.factors)
    return FactorCovariance(
        pd.DataFrame(risk.exposures, assets, factors, copy=True),
        pd.DataFrame(risk.factor_covariance, factors, factors, copy=True),
        pd.Series(risk.specific, assets, copy=True),
    )


def read_covariance(covariance: object) -> tuple[Assets, Covariance]:
    """The assets and their annual covariance, from a frame or a `FactorCovariance`."""
    if isinstance(covariance, FactorCovariance):
        return covariance._checked
    return _read_frame(covariance, "the covariance")


def read_means(means: ByAsset, assets: Assets, what: str = "the means", below: float = 1.0) -> Array:
    """Annual excess returns in the order of `assets`. A typical one as large as `below` is in percent."""
    vector = assets.vector(means, what)
    check_typical(what, vector, below)
    return vector


def read_benchmark(
    sizes: ByAsset | None, assets: Assets, what: str, fill: float | None = None
) -> Array | None:
    """Weights or caps, scaled to sum to 1. An asset left out gets `fill`, or else is an error."""
    if sizes is None:
        return None
    vector = assets.vector(sizes, what, fill)
    if not vector.sum() > 0:
        raise DataError(f"The sum of {what} is zero or less. Give weights or caps with a positive sum.")
    return vector / vector.sum()


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def _numbers(frame: pd.DataFrame, what: str) -> Array:
    try:
        values = frame.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise DataError(f"Not every cell of {what} is a number: {error}.") from None
    if (broken := ~np.isfinite(values).all(axis=1)).any():
        raise DataError(f"A cell of {what} is missing or infinite for {listing(frame.index[broken])}.")
    return values


def _read_frame(covariance: object, what: str) -> tuple[Assets, DenseCovariance]:
    """The names, in the order of the columns, and the matrix. Rows may be in any order."""
    if not isinstance(covariance, pd.DataFrame) or covariance.empty:
        raise DataError(f"Give {what} as a DataFrame with the names on both axes.")
    assets = Assets(covariance.columns)
    rows = assets.locate(covariance.index, f"{what}'s rows")
    if len(rows) < len(assets):
        raise DataError(
            f"{_capital(what)} has no row for {listing(assets.index.delete(rows))}. Make it square."
        )
    matrix = np.empty((len(assets), len(assets)))
    matrix[rows] = _numbers(covariance, what)
    return assets, checked_matrix(matrix, assets.names, what)


def checked_matrix(matrix: Array, names: Sequence[str], what: str) -> DenseCovariance:
    """A finite square matrix as a covariance, if it is symmetric, in decimals and positive semi-definite."""
    variances = matrix.diagonal()
    if (lopsided := (np.abs(matrix - matrix.T) > _ROUNDING * variances.max()).any(axis=1)).any():
        raise DataError(
            f"{_capital(what)} is not symmetric for {listing(compress(names, lopsided))}. Check those cells."
        )
    check_variances(what, variances)
    risk = DenseCovariance((matrix + matrix.T) / 2)
    if has_negative_variance(risk):
        raise DataError(
            f"{_capital(what)} gives some portfolio a negative variance, as pairwise estimates and typed "
            "correlations can. Correct it, or use estimate_covariance."
        )
    return risk

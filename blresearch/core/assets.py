"""Alignment by label: the one place where asset names become array positions."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Positions
from blresearch.core.errors import DataError, listing, suggestion


class Assets:
    """An ordered set of assets. Names match by their text, so 10107 and "10107" are one asset."""

    def __init__(self, labels: Iterable[Hashable]) -> None:
        is_text = isinstance(labels, pd.Index) and labels.inferred_type == "string"
        index = pd.Index(labels if is_text else list(labels), tupleize_cols=False)
        self.names = list(map(str, index.to_numpy(object)))  # Many times quicker than iterating over text.
        as_given = index.dtype.kind in "iu" or (index.dtype == "str" and not index.hasnans)
        self.index = (index if as_given else pd.Index(self.names)).rename("asset")
        self._positions = dict(zip(self.names, range(len(index)), strict=True))
        if len(self._positions) < len(self.names):
            repeated = self.index[self.index.duplicated()].unique()
            raise DataError(f"Assets appear more than once: {listing(repeated)}. Give each one column.")

    def __len__(self) -> int:
        return len(self.names)

    def __contains__(self, label: object) -> bool:
        return str(label) in self._positions

    def position(self, label: object) -> int | None:
        """The position of one asset, or None if it is not among them."""
        return self._positions.get(str(label))

    def locate(self, labels: Iterable[Hashable], what: str) -> Positions:
        """The positions of `labels`. `what` names their owner in the error for unknown ones."""
        if isinstance(labels, pd.Index) and labels.equals(self.index):
            return np.arange(len(self))
        names = [str(label) for label in (labels.tolist() if isinstance(labels, pd.Index) else labels)]
        unknown = [name for name in names if name not in self._positions]
        if unknown:
            raise DataError(
                f"Unknown assets in {what}: {listing(unknown)}. {suggestion(unknown[0], self.names)}"
            )
        if len(set(names)) < len(names):
            index = pd.Index(names)
            raise DataError(f"Assets appear more than once in {what}: {listing(index[index.duplicated()])}.")
        return np.array([self._positions[name] for name in names], dtype=np.intp)

    def vector(self, values: Mapping[Any, float] | pd.Series, what: str, fill: float | None = None) -> Array:
        """`values` in this order. Assets left out, or NaN, get `fill`; without it they are an error."""
        if not isinstance(values, Mapping | pd.Series):
            raise DataError(
                f"Give {what} as a Series or dict labelled by asset, not as {type(values).__name__}."
            )
        labelled = values if isinstance(values, pd.Series) else pd.Series(dict(values), dtype=object)
        positions = self.locate(labelled.index, what)
        vector = np.full(len(self), np.nan)
        try:
            vector[positions] = labelled.to_numpy(dtype=float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise DataError(f"Not every value in {what} is a number: {error}.") from None
        if np.isinf(vector).any():
            raise DataError(f"Infinite values in {what}, for {listing(self.index[np.isinf(vector)])}.")
        missing = np.isnan(vector)
        if fill is None and missing.any():
            raise DataError(f"No value in {what} for {listing(self.index[missing])}. Cover every asset.")
        vector[missing] = fill
        return vector

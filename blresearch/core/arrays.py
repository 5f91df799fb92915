"""Names for the kinds of NumPy array that the maths passes around, and how to split and compare them."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Positions = NDArray[np.intp]
Mask = NDArray[np.bool_]
_BLOCK_CELLS = 125_000


def blocks(shape: tuple[int, ...]) -> Iterator[slice]:
    """The columns of a table in groups, so that work on a large one needs little spare memory."""
    step = max(_BLOCK_CELLS // shape[0], 1)
    return (slice(start, start + step) for start in range(0, shape[1], step))


def alike(one: Any, other: Any, absolute: float, relative: float = 0.0) -> bool:
    """Whether two arrays, or two lists or dataclasses of them, are equal to within these tolerances."""
    if dataclasses.is_dataclass(one) and type(one) is type(other):
        names = [field.name for field in dataclasses.fields(one)]
        one, other = ([getattr(each, name) for name in names] for each in (one, other))
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        pairs = zip(one, other, strict=True)
        return len(one) == len(other) and all(alike(a, b, absolute, relative) for a, b in pairs)
    if np.shape(one) != np.shape(other):
        return False
    if np.asarray(one).dtype.kind == np.asarray(other).dtype.kind == "f":
        return np.allclose(one, other, relative, absolute, equal_nan=True)
    return bool(np.all(one == other))

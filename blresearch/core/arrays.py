"""Names for the kinds of NumPy array that the maths passes around, and how to work on a large one."""

from collections.abc import Iterator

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

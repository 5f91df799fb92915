"""A covariance matrix, as people save one."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from blresearch.data.reading import names
from blresearch.data.reading.file import File
from blresearch.data.reading.formats import read_rows
from blresearch.data.reading.header import HEAD_ROWS
from blresearch.data.reading.numbers import is_figure, parse_numbers
from blresearch.errors import ConfigError, DataError


def read_matrix(file: File) -> pd.DataFrame:
    """A symmetric matrix under a header of assets. One triangle is enough, and so is no column of names."""
    what = file.path.name
    if file != File(file.path, sheet=file.sheet, decimal=file.decimal):
        raise ConfigError(f"Only sheet and decimal are of use in reading {what}. Leave other options out.")
    rows, decimal, point_is_usual = read_rows(file.path, file)
    labels, body = _square([row for row in rows if any(row)], what)
    size = len(labels)
    for label, row in zip(labels, body, strict=True):
        if any(row[size:]):
            raise DataError(f"The row of {label!r} in {what} has more cells than the header. Check it.")
    cells = pd.Series([cell for row in body for cell in [*row, *[""] * size][:size]], dtype="str")
    values = parse_numbers(cells, file.decimal or decimal, point_is_usual, (), what).values
    for at in np.flatnonzero(~np.isfinite(values) & (cells.str.strip("-–—") != ""))[:1]:
        raise DataError(f"{cells[at]!r} in {what}, for {labels[at // size]!r}, is not a number. Correct it.")
    matrix = values.reshape(size, size)
    return pd.DataFrame(np.where(np.isnan(matrix), matrix.T, matrix), labels, labels)


def _square(rows: list[Sequence[str]], what: str) -> tuple[list[str], list[Sequence[str]]]:
    """The names in the header, and the cells of each one's row."""
    margin = min((next(at for at, cell in enumerate(row) if cell) for row in rows), default=0)
    for top, header in enumerate(rows[:HEAD_ROWS]):
        filled = [cell for cell in header if cell]
        for labels in (filled, filled[1:]):
            body = [row[margin:] for row in rows[top + 1 : top + 1 + len(labels)]]
            if not labels or len(body) < len(labels):
                continue
            by_name = dict(zip(names.respell([row[0] for row in body], labels), body, strict=True))
            if sorted(by_name) == sorted(labels):
                return labels, [by_name[label][1:] for label in labels]
            numbered = len(filled) > 1 and any(map(is_figure, filled))
            if labels is filled and not numbered and all(is_figure(row[0]) for row in body):
                return labels, body
    raise DataError(
        f"Found no square matrix in {what}. It needs a header that names each asset once, and below "
        "it a row for each that starts with the same name."
    )

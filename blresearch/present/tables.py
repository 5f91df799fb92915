"""Tables for a page, as cells of plain text that keep their exact values."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from blresearch.core.arrays import Positions
from blresearch.present import charts
from blresearch.present.columns import Column, Columns, filled

BLANK = "–"
_STRONGEST_SHADE = 0.35


class Cell(NamedTuple):
    """What a cell shows, and what lies behind that."""

    text: str
    value: float | None = None
    """The exact number, which it sorts by and exports."""
    strong: bool = False
    exports: tuple[float | str | None, ...] | None = None
    """What a CSV file gets instead: one field for each of the column's `exports`."""
    shade: str | None = None
    """A background colour."""


class Row(NamedTuple):
    """A row, which is exported under its `name`."""

    name: str
    cells: list[Cell]
    colour: str | None = None
    tags: tuple[str, ...] = ()
    label: str | None = None
    """What is shown in place of the name."""
    spelt: str | None = None
    """What is shown in place of the label when the reader asks for full names."""
    strategy: bool = False
    """The name is a strategy's, and leads to its details."""


class Table(NamedTuple):
    """Rows under headings. `corner` heads the rows' names."""

    corner: str
    columns: list[Column]
    rows: list[Row]
    left_out: int = 0
    numeric: bool = True


def number(value: Any, spec: str) -> Cell:
    """A figure in the format `spec`; with no format, a text or a date."""
    if pd.isna(value):
        return Cell(BLANK, exports=(None,))
    text = Column("", spec).text(value)
    if spec and np.isinf(value):  # A browser reads no infinity, so it sorts as the largest number.
        return Cell(text.replace("-", "−"), float(np.nan_to_num(value)), exports=(str(value),))
    return Cell(text.replace("-", "−"), float(value)) if spec else Cell(text)


def shaded(value: float, spec: str, full: float) -> Cell:
    """A figure on green or red, which is at its strongest from a size of `full`."""
    cell = number(value, spec)
    if cell.value is None:
        return cell
    opacity = round(_STRONGEST_SHADE * min(abs(value) / full, 1), 2)
    return cell._replace(shade=charts.translucent(charts.GREEN if value > 0 else charts.RED, opacity))


def cells_of(record: Mapping[str, Any], columns: Columns) -> dict[str, Cell]:
    """A cell for each of the `columns`, from one row of a frame."""
    return {name: number(record[name], column.spec) for name, column in columns.items()}


def frame_table(frame: pd.DataFrame, corner: str, columns: Columns, most: int = 200) -> Table:
    """The first `most` rows of a frame, named by its index. A column that is absent or empty is left out."""
    shown = filled(frame, columns)
    cells = [
        [number(value, column.spec) for value in frame[name].tolist()[:most]]
        for name, column in shown.items()
    ]
    rows = [
        Row(str(name), list(each)) for name, each in zip(frame.index, zip(*cells, strict=True), strict=False)
    ]
    return Table(corner, list(shown.values()), rows, len(frame) - len(rows))


def largest(sizes: ArrayLike, most: int) -> Positions:
    """The positions of the `most` largest, in the order that they came in."""
    return np.sort(np.argsort(-np.asarray(sizes), kind="stable")[:most])


def count(number: int, one: str, many: str | None = None) -> str:
    """Such as "1 bar" and "2,000 bars"."""
    return f"{number:,} {one if number == 1 else many or one + 's'}"


def listed(items: Sequence[str]) -> str:
    """Such as "A, B and C"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))

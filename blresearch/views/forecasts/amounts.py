"""The numbers of a views sheet: "150bp", "2% to 4%", and conviction in words."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from blresearch.arrays import Array, Mask
from blresearch.data.reading import names
from blresearch.data.reading.numbers import parse_numbers
from blresearch.data.reading.table import Table
from blresearch.errors import listing
from blresearch.units import BASIS_POINTS, PERCENT, split_heading
from blresearch.views.forecasts.columns import cell_error, texts_of

CONVICTIONS = {
    "very low": 0.1,
    "low": 0.25,
    "medium": 0.5,
    "moderate": 0.5,
    "high": 0.75,
    "very high": 0.9,
    "certain": 1.0,
}
"""The confidence that each word stands for, unless a table is given a scale of its own."""
CLOSED = re.compile(r"closed?|withdrawn?|dropped|ended|cancell?ed", re.IGNORECASE)

_NUMBER = r"[-+−–]? ?[.,]?\d[\d.,]*"
_UNIT = r"%|bps?"
_RANGE = re.compile(
    rf"(?:between |from )?(?P<first>{_NUMBER}) ?(?P<first_unit>{_UNIT})? ?"
    rf"(?P<mark>to|and|\.\.+|±|\+/?-|[-–—]) ?(?P<second>{_NUMBER}) ?(?P<second_unit>{_UNIT})?",
    re.IGNORECASE,
)
_SPELT_UNITS = {r" ?(per ?cent|pp|pct)\b": "%", r" ?basis points?": "bp"}
_UNLIKE = 15  # Ends of a range that differ by this factor, as in "3% ± 50", may not share their unit.


class Amounts(NamedTuple):
    """A column of numbers and ranges, as decimals. A number is a range whose ends are equal."""

    low: Array
    high: Array
    bare: Mask
    """Neither the cell, its heading nor a setting gave a unit."""
    unclear: Mask
    """It is bare text, in a column where other cells have a unit."""
    signed: Mask
    """The cell has a unit of its own."""


def read_amounts(table: Table, label: Any, skipped: Mask, heading: Any = None) -> Amounts:
    """The cells under `label` that are not `skipped`. With no unit of their own, they take `heading`'s."""
    texts = pd.Series(texts_of(table, label), dtype="str").mask(skipped, "")
    for spelt, unit in _SPELT_UNITS.items():
        texts = texts.str.replace(spelt, unit, case=False, regex=True)
    ranges = [_RANGE.fullmatch(" ".join(text.split())) for text in texts]
    ends = [_ends(match) if match else (text, text) for text, match in zip(texts, ranges, strict=True)]
    cells = table.column(label).to_numpy(object)
    real = np.array([pd.api.types.is_number(cell) for cell in cells]) & ~skipped
    flat = pd.Series(np.ravel(ends), dtype="str").mask(real.repeat(2), "")
    decimal = table.options.decimal or table.decimal
    parsed = parse_numbers(flat, decimal, table.point_is_usual, table.options.missing, table.what)
    for at in np.flatnonzero(parsed.unreadable)[:1].tolist():
        raise cell_error(table, label, at // 2, 'is not a number. Write one like 3%, 150bp or "2% to 4%".')
    values, signed = parsed.values.reshape(-1, 2).copy(), parsed.has_unit[::2]
    values[real] = cells[real].astype(float)[:, None]
    values[np.isin(texts, table.options.missing)] = np.nan
    divisor = _divisor(table, label) or (heading is not None and _divisor(table, heading))
    values[~signed] /= divisor or 1
    for at, match in enumerate(ranges):
        if match and (problem := _doubt(match, *np.abs(values[at]))):
            raise cell_error(table, label, at, problem)
    around = np.array([bool(match) and match["mark"][0] in "±+" for match in ranges])  # type: ignore[index]
    values[around] = values[around, :1] + np.abs(values[around, 1:]) * [-1, 1]
    for row in np.flatnonzero(np.isinf(values).any(axis=1))[:1].tolist():
        raise cell_error(table, label, row, "is infinite. Correct it.")
    for row in np.flatnonzero(values[:, 0] > values[:, 1]):
        if values[row, 0] > 0 and ranges[row]["mark"] in "-–—":  # type: ignore[index]
            raise cell_error(table, label, int(row), "does not run from low to high. Write it like 2% to 4%.")
    bare = ~signed & (np.abs(values) > 0).any(axis=1) & (not divisor)
    # A workbook holds a typed 3% as the number 0.03, beside ranges and basis points that stay text.
    unclear = bare & signed.any() & (~real | (np.abs(values[:, 0]) >= 0.25))
    return Amounts(values.min(axis=1), values.max(axis=1), bare, unclear, signed)


def _ends(match: re.Match[str]) -> tuple[str, str]:
    """In "2 to 4%", the one unit serves both ends."""
    first, second = match["first_unit"], match["second_unit"]
    return match["first"] + (first or second or ""), match["second"] + (second or first or "")


def _doubt(match: re.Match[str], first: float, second: float) -> str | None:
    """Why a range, whose ends were read as having these sizes, could mean something else."""
    lent = bool(match["first_unit"]) != bool(match["second_unit"])
    if lent and max(first, second) > _UNLIKE * min(first, second) > 0:
        return "has a unit on only one of two very different numbers. Give each its % or bp."
    if (
        match["mark"] in "-–—"
        and match["first"][0] in "-−–"
        and match["second"][0].isdigit()
        and first <= second
    ):
        return 'could end above or below zero. Write it like "-2% to 4%" or "-4% to -2%".'
    return None


def _divisor(table: Table, label: Any) -> float | None:
    divisor, percent = split_heading(label).divisor, table.options.percent
    return divisor if percent is None or divisor == BASIS_POINTS else PERCENT if percent else 1.0


def read_shares(table: Table, label: Any, scale: Mapping[str, float]) -> Array:
    """Confidences or probabilities from 0 to 1, typed as numbers or as the words of `scale`."""
    words = {_word(word): share for word, share in scale.items()}
    texts = texts_of(table, label)
    said = np.array([words.get(_word(text), np.nan) for text in texts])
    worded = pd.Series(texts, dtype="str").where(
        lambda cells: ~cells.str.contains(r"\d") & np.isnan(said), ""
    )
    # Elsewhere "none" marks a blank, but here it may mean no conviction at all.
    unknown = parse_numbers(worded, ".", True, table.options.missing, "").unreadable
    for row in np.flatnonzero(unknown | worded.eq("none").to_numpy(bool))[:1]:
        remedy = f"Use {listing(scale, most=12)}, a number, or convictions=."
        raise cell_error(table, label, row, f"is not on the scale. {remedy}")
    low, high, _, _, signed = read_amounts(table.using(percent=None), label, ~np.isnan(said))
    bare = ~signed & (low > 0)
    if split_heading(label).divisor and bare.any() and low[bare].max() <= 0.01:
        remedy = "Write 60 for sixty percent, or take the unit out of the heading."
        raise cell_error(table, label, int(bare.argmax()), f"would be 1% or less. {remedy}")
    for row in np.flatnonzero((low < high) | (low < 0) | (low > 1))[:1]:
        remedy = "Write 0.6 or 60% for sixty percent, or give your own scale with convictions=."
        raise cell_error(table, label, row, f"is a confidence above 1, below 0 or a range. {remedy}")
    return np.where(np.isnan(said), low, said)


def _word(text: str) -> str:
    """Marks such as "++" and numbers are kept as they are, and "Very-high" is "very high"."""
    return names.plain(text) if any(map(str.isalpha, text)) else text.strip()

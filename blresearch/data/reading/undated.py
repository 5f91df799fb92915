"""Small tables without dates, as people save them: an amount for each asset, or a square matrix."""

import dataclasses
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.arrays import Array
from blresearch.assets import Assets
from blresearch.data.reading import File, names
from blresearch.data.reading.formats import read_rows
from blresearch.data.reading.header import with_unit
from blresearch.data.reading.numbers import Numbers, decimal_mark, is_missing, is_number, parse_numbers
from blresearch.data.reading.qualifiers import qualified
from blresearch.errors import ConfigError, DataError, listing
from blresearch.units import PERCENT, split_heading

Rows = list[list[str]]
CASH = re.compile(r"(\w{3} )?cash( balance| \(?\w{3}\)?| (and|&) (cash )?equivalents)?", re.IGNORECASE)
ROUNDING = 0.01
"""Typed numbers may miss their total by this share."""
MOST_LEVERAGE = 5.0
"""Numbers whose absolute values sum to more than this are not weights in decimals."""
_TOTAL = re.compile(r"(grand |account |portfolio )?(totals?|sum|summe)\b.*", re.IGNORECASE)
_MAX_CELLS = 1_000_000  # In a table of amounts.
_HEAD_ROWS = 60
# Headings, in order of preference, without their currency or unit.
_MONEY = (
    *("marketvalue", "mktvalue", "mktval", "currentvalue", "positionvalue", "value", "amount", "balance"),
    *("marktwert", "valeurdemarché", "valordemercado"),
)
_WEIGHTS = ("weight", "weights", "portfolioweight", "allocation", "percent", "pct", "ofportfolio", "ofassets")
_COUNTS = ("shares", "quantity", "qty", "units", "price", "lastprice")
_UNIT = re.compile(r"\(.*\)|(?<![a-z])(in|usd|eur|gbp|chf|jpy|cad|aud|pct|percent)$", re.IGNORECASE)


class Amounts(NamedTuple):
    """A number for each name, and what the table says about their unit."""

    values: pd.Series
    """Those that had a percent sign have been divided by 100."""
    heading: str = ""
    in_percent: bool = False

    @property
    def are_money(self) -> bool:
        return not self.in_percent and _bare(self.heading) in _MONEY

    @property
    def are_weights(self) -> bool:
        return self.in_percent or _bare(self.heading) in _WEIGHTS

    @property
    def are_counts(self) -> bool:
        return _bare(self.heading) in _COUNTS


def _bare(heading: str) -> str:
    return names.plain(_UNIT.sub("", split_heading(heading).name)) or names.plain(heading)


class _Sheet:
    """A file's rows of text, without the empty ones."""

    def __init__(self, file: File, *options: str) -> None:
        self.file, self.what = file, file.path.name
        for field in dataclasses.fields(file):
            if field.name not in ("path", "sheet", "decimal", *options) and getattr(file, field.name) not in (
                None,
                (),
            ):
                raise ConfigError(f"{field.name} has no use in reading {self.what}. Leave it out.")
        rows, self._point_is_usual = read_rows(file.path, file)
        self.rows = [row for row in rows if any(row)]
        if not self.rows:
            raise DataError(f"{self.what} is empty. Save it again.")

    def numbers(self, cells: list[str], where: list[str]) -> Numbers:
        """Cells as numbers, NaN where blank. `where` places each in errors."""
        others = (cell for row in self.rows for cell in row if is_number(cell))
        decimal = self.file.decimal or decimal_mark(cells) or decimal_mark(others)
        parsed = parse_numbers(pd.Series(cells, dtype="str"), decimal, self._point_is_usual, (), self.what)
        for at in np.flatnonzero(~np.isfinite(parsed.values)):
            if cells[at].strip("-–—"):
                raise DataError(
                    f"{cells[at]!r} in {self.what}, for {where[at]!r}, is not a number. Correct it."
                )
        return parsed


def _is_figure(cell: str) -> bool:
    return is_number(re.sub(r"[$€£¥] ?", "", cell))


def _has_figure(row: list[str]) -> bool:
    return len(row) > 1 and any(map(_is_figure, row))


def read_amounts(file: File, assets: Assets) -> Amounts:
    """One number for each of some `assets`, and perhaps for cash, down a column or along a row."""
    sheet = _Sheet(file, "column", "asset", "percent")
    known = {name.casefold() for name in assets.names}
    widest = max(map(len, sheet.rows))
    if len(sheet.rows) * widest > _MAX_CELLS:
        raise DataError(f"{sheet.what} has over {_MAX_CELLS:,} cells, the limit. Keep one row an asset.")
    cells = np.array([row + [""] * (widest - len(row)) for row in sheet.rows], object)
    named = np.vectorize(lambda cell: cell.casefold() in known or bool(CASH.fullmatch(cell)))(cells)
    if not named.any():
        raise DataError(f"{sheet.what} names none of the assets, which are {listing(assets.names)}.")
    top = int(named.sum(axis=1).argmax())
    if named.any(axis=1).sum() == 1 and (named.sum() > 2 or not _has_figure(list(cells[top]))):
        cells, named = cells[top:].T, named[top:].T
    # A preamble may have a line for cash, so the table is found by its assets.
    held = np.vectorize(lambda cell: cell.casefold() in known)(cells)
    anchors = held if held.any() else named
    key = int(anchors.sum(axis=0).argmax())
    # Rows just above the first known name are data too, unless they hold no number: a misspelt asset
    # must be reported, and not taken for a title.
    first = int(anchors[:, key].argmax())
    while first and (named[first - 1, key] or any(map(_is_figure, np.delete(cells[first - 1], key)))):
        if names.plain(cells[first - 1, key]) in names.DATES:
            break
        first -= 1
    header, body = list(cells[first - 1]) if first else [""] * cells.shape[1], cells[first:]
    if first > 1 and is_missing(header[key]) and names.known([cells[first - 2, key]], names.ASSETS):
        header = list(map(with_unit, cells[first - 2], header))  # That row gave the units.
    if file.asset is not None:
        key = header.index(names.find(file.asset, header, sheet.what))
    column = _value_column(header, body, key, sheet)
    for spare in body[:, max((at + 1 for at, cell in enumerate(header) if cell), default=len(header)) :].T:
        if any(map(_is_figure, spare)):
            raise DataError(
                f"A row of {sheet.what} has more cells than the header. Quote numbers that hold commas."
            )
    listed = np.array([row[key].casefold() in known or _is_figure(row[column]) for row in body])
    listed |= named[first:, key]
    among_them = np.logical_or.accumulate(listed[::-1])[::-1] & (body[:, column] != "")  # Notes come last.
    kept = body[listed | among_them]
    labels = names.respell([row[key] for row in kept], assets.names)
    # A fund lists its cash under the currency's code, with a name such as "USD CASH" beside it.
    for at, label in enumerate(labels):
        if label not in assets and re.fullmatch("[A-Z]{3}", label):
            labels[at] = next((cell for cell in kept[at] if cell.upper() == f"{label} CASH"), label)
    values, _, signed = sheet.numbers([row[column] for row in kept], labels)
    for at in np.flatnonzero(kept[:, column] == "")[:1]:
        raise DataError(
            f"{labels[at]!r} has no number in {sheet.what}. A blank is not read as zero: fill it in, "
            "write 0, or drop the row."
        )
    values, heading = np.nan_to_num(values), header[column]  # Accounts write a dash for zero.
    others = [*header[:key], "", *header[key + 1 :]]  # A row of holdings may have "Date" above the names.
    values = qualified(values, heading, _bare(heading) in _MONEY, others, kept, sheet.what)
    if signed.any() and values[~signed].any() and file.percent is None and not split_heading(heading).divisor:
        raise DataError(f"Only some numbers in {sheet.what} have a percent sign. Give it to all or none.")
    if file.percent is not None or signed.any():
        divisor = PERCENT if file.percent else split_heading(heading).divisor if file.percent is None else 1
        amounts = pd.Series(np.where(signed, values, values / (divisor or 1)), labels)
        return Amounts(
            _without_total(amounts, assets, sheet.what), heading, bool(file.percent or signed.any())
        )
    return under_heading(_without_total(pd.Series(values, labels), assets, sheet.what), heading, sheet.what)


def under_heading(numbers: pd.Series, heading: str, what: str) -> Amounts:
    """Bare numbers in the unit that their heading states, if it states one."""
    divisor = split_heading(heading).divisor
    if divisor is None:
        return Amounts(numbers, heading)
    if numbers.abs().sum() > MOST_LEVERAGE or not numbers.any():
        return Amounts(numbers / divisor, heading, True)
    # Weights that sum to 1 are decimals under a loose heading, and not a portfolio that is 1% invested.
    if abs(numbers.sum() - 1) > ROUNDING:
        raise DataError(
            f"The numbers under {heading!r} in {what} sum to {numbers.sum():.3g}, so they could be decimals "
            "or percentages. Give them percent signs, or head decimals Weight."
        )
    return Amounts(numbers, heading, True)


def _value_column(header: list[str], body: Array, key: int, sheet: _Sheet) -> int:
    if sheet.file.column is not None:
        return header.index(names.find(sheet.file.column, header, sheet.what))
    numeric = [at for at in range(len(header)) if at != key and any(map(_is_figure, body[:, at]))]
    numeric = [at for at in numeric if header[at]] or numeric
    if not numeric:
        raise DataError(f"{sheet.what} has no numbers beside the assets' names. Add a column of them.")
    for wanted in (*_MONEY, *names.CAPS, *_WEIGHTS):
        found = [at for at in numeric if _bare(header[at]) == wanted]
        if found:
            numeric = found
            break
    if len(numeric) > 1:
        if not all(header[at] for at in numeric):
            raise DataError(
                f"{sheet.what} has several numbers for an asset. Keep one, or name them in a header."
            )
        raise DataError(
            f"{sheet.what} has numbers under {listing(header[at] for at in numeric)}. Choose with column=."
        )
    return numeric[0]


def _without_total(amounts: pd.Series, assets: Assets, what: str) -> pd.Series:
    """A last row that is a total must agree with the rest, or else some were lost."""
    if not len(amounts):
        raise DataError(f"{what} has no number for any asset. Check the column.")
    label, total, rest = amounts.index[-1], amounts.iloc[-1], amounts.iloc[:-1]
    if label not in assets and (not label or _TOTAL.fullmatch(label)):
        if not np.isclose(rest.sum(), total, rtol=ROUNDING):
            raise DataError(
                f"The rows of {what} sum to {rest.sum():,.6g}, but its last row has {total:,.6g}. Check them."
            )
        amounts = rest
    if "" in amounts.index:
        raise DataError(f"A row of {what} has a number but no name. Name it or drop it.")
    return amounts


def read_matrix(file: File) -> pd.DataFrame:
    """A symmetric matrix under a header of assets. One triangle is enough, and so is no column of names."""
    sheet = _Sheet(file)
    margin = min(next(at for at, cell in enumerate(row) if cell) for row in sheet.rows)
    for top, header in enumerate(sheet.rows[:_HEAD_ROWS]):
        filled = [cell for cell in header if cell]
        for labels in (filled, filled[1:]):
            body = [row[margin:] for row in sheet.rows[top + 1 : top + 1 + len(labels)]]
            if not labels or len(body) < len(labels):
                continue
            if sorted(row[0].casefold() for row in body) == sorted(label.casefold() for label in labels):
                by_name = dict(zip(names.respell([row[0] for row in body], labels), body, strict=True))
                if len(by_name) == len(labels):
                    return _symmetric([by_name[label][1:] for label in labels], labels, sheet)
            elif labels is filled and not _has_figure(filled) and all(_is_figure(row[0]) for row in body):
                return _symmetric(body, labels, sheet)
    raise DataError(
        f"Found no square matrix in {sheet.what}. It needs a header that names each asset once, and below "
        "it a row for each that starts with the same name."
    )


def _symmetric(rows: Rows, labels: list[str], sheet: _Sheet) -> pd.DataFrame:
    size = len(labels)
    for label, row in zip(labels, rows, strict=True):
        if any(row[size:]):
            raise DataError(f"The row of {label!r} in {sheet.what} has more cells than the header. Check it.")
    cells = [cell for row in rows for cell in (row + [""] * size)[:size]]
    matrix = sheet.numbers(cells, [label for label in labels for _ in labels]).values.reshape(size, size)
    return pd.DataFrame(np.where(np.isnan(matrix), matrix.T, matrix), labels, labels)

"""Small tables without dates, as people save them: an amount for each asset, or a square matrix."""

import csv
import dataclasses
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.arrays import Array
from blresearch.assets import Assets
from blresearch.data.reading import File, limits, names
from blresearch.data.reading.numbers import Numbers, decimal_mark, is_number, parse_numbers
from blresearch.errors import ConfigError, DataError, Error, listing, suggestion

Rows = list[list[str]]
CASH = re.compile(r"(\w{3} )?cash( balance| \(?\w{3}\)?| (and|&) (cash )?equivalents)?", re.IGNORECASE)
ROUNDING = 0.01
"""Typed numbers may miss their total by this share."""
MOST_LEVERAGE = 5.0
"""Numbers whose absolute values sum to more than this are not weights in decimals."""
_TOTAL = re.compile(r"(grand |account |portfolio )?(totals?|sum|summe)\b.*", re.IGNORECASE)
_MAX_BYTES = 100_000_000  # A covariance of 2,000 assets, in full precision.
_MAX_CELLS = 1_000_000  # In a table of amounts.
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_SEPARATORS = "\t;|,"  # A comma comes last, as it may be a decimal mark in any of the others.
_HEAD_ROWS = 60
# Headings, in order of preference, without their currency or unit.
_MONEY = ("marketvalue", "mktvalue", "mktval", "currentvalue", "positionvalue", "value", "amount", "balance")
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


def _says_percent(heading: str) -> bool:
    """Whether a heading, such as "Weight (%)", gives its numbers in percent."""
    return re.search(r"%|percent|pct", heading, re.IGNORECASE) is not None


def _bare(heading: str) -> str:
    return names.plain(_UNIT.sub("", heading.strip())) or names.plain(heading)


class _Sheet:
    """A file's rows of text, without the empty ones."""

    def __init__(self, file: File, *options: str) -> None:
        self.file, self.what, self._point_is_usual = file, file.path.name, True
        for field in dataclasses.fields(file):
            if field.name not in ("path", "sheet", "decimal", *options) and getattr(file, field.name) not in (
                None,
                (),
            ):
                raise ConfigError(f"{field.name} has no use in reading {self.what}. Leave it out.")
        try:
            limits.check_bytes(file.path.stat().st_size, self.what, _MAX_BYTES)
            rows = [row for row in self._read() if any(row)]
        except Error:
            raise
        except FileNotFoundError:
            raise DataError(f"There is no file {file.path}. Check the path.") from None
        except UnicodeDecodeError:
            raise DataError(
                f"{self.what} is not UTF-8 text. Save it as CSV UTF-8, Excel or parquet."
            ) from None
        except Exception as error:  # Each format's library has errors of its own.
            raise DataError(f"Cannot read {self.what}: {str(error).rstrip('.')}. Save it again.") from None
        if not rows:
            raise DataError(f"{self.what} is empty. Save it again.")
        self.rows = rows

    def _read(self) -> Rows:
        path, sheet = self.file.path, self.file.sheet
        if path.suffix.lower() in _WORKBOOKS:
            from python_calamine import CalamineWorkbook

            with path.open("rb") as file:
                book = CalamineWorkbook.from_filelike(file)
            sheets = {
                name: pd.DataFrame(
                    book.get_sheet_by_name(name, load_merged_cells=False).to_python(), dtype=object
                )
                for name in book.sheet_names
            }
            filled = [name for name, cells in sheets.items() if cells.size]
            if sheet is not None and sheet not in sheets:
                raise DataError(f"{self.what} has no sheet {sheet!r}. {suggestion(sheet, sheets)}")
            if sheet is None and len(filled) > 1:
                raise DataError(f"{self.what} has the sheets {listing(filled)}. Choose one with sheet=.")
            return _texts(sheets[sheet or (filled or list(sheets))[0]])
        if sheet is not None:
            raise DataError(f"{self.what} is not a workbook. Leave sheet= out.")
        if path.suffix.lower() in (".parquet", ".pq"):
            frame = pd.read_parquet(path)
            frame = frame if isinstance(frame.index, pd.RangeIndex) else frame.reset_index()
            return [[names.text_of(label) for label in frame.columns], *_texts(frame)]
        lines = [line for line in path.read_text(encoding="utf-8-sig").splitlines() if line.strip()]
        separator = max(_SEPARATORS, key=lambda each: sum(map(_has_figure, _split(lines[:_HEAD_ROWS], each))))
        self._point_is_usual = separator != ";"
        return _split(lines, separator)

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


def _texts(frame: pd.DataFrame) -> Rows:
    rows = frame.astype(object).to_numpy().tolist()
    return [["" if pd.isna(cell) else names.text_of(cell) for cell in row] for row in rows]


def _split(lines: list[str], separator: str) -> Rows:
    # Line by line, so that a stray quote in a title cannot swallow the table.
    rows = (next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines)
    return [[cell.strip() for cell in row] for row in rows]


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
    key = int(named.sum(axis=0).argmax())
    # Rows just above the first known name are data too, unless they hold no number: a misspelt asset
    # must be reported, and not taken for a title.
    first = int(named[:, key].argmax())
    while first and any(_is_figure(cell) for at, cell in enumerate(cells[first - 1]) if at != key):
        if names.plain(cells[first - 1, key]) in names.DATES:
            break
        first -= 1
    header, body = list(cells[first - 1]) if first else [""] * cells.shape[1], cells[first:]
    if file.asset is not None:
        key = header.index(names.find(file.asset, header, sheet.what))
    column = _value_column(header, body, key, sheet)
    for spare in body[:, max((at + 1 for at, cell in enumerate(header) if cell), default=len(header)) :].T:
        if any(map(_is_figure, spare)):
            raise DataError(
                f"A row of {sheet.what} has more cells than the header. Quote numbers that hold commas."
            )
    listed = np.array([row[key].casefold() in known or _is_figure(row[column]) for row in body])
    among_them = np.logical_or.accumulate(listed[::-1])[::-1] & (body[:, column] != "")  # Notes come last.
    kept = body[listed | among_them]
    labels = names.respell([row[key] for row in kept], assets.names)
    values, _, signed = sheet.numbers([row[column] for row in kept], labels)
    if signed.any() and np.nan_to_num(values[~signed]).any() and file.percent is None:
        raise DataError(f"Only some numbers in {sheet.what} have a percent sign. Give it to all or none.")
    percent = _says_percent(header[column]) if file.percent is None else file.percent
    if file.percent:
        values = np.where(signed, values, values / 100)
    amounts = _without_total(pd.Series(np.nan_to_num(values), labels), assets, sheet.what)
    if percent and not file.percent and not signed.any():
        # A spreadsheet shows 0.6 as 60%, under a heading that says so, and stores 0.6.
        if amounts.abs().sum() > MOST_LEVERAGE:
            amounts /= 100
        elif amounts.sum() > 1 + ROUNDING:
            raise DataError(
                f"The numbers under {header[column]!r} in {sheet.what} sum to {amounts.sum():.3g}, "
                "so they could be decimals or percentages. Give them percent signs."
            )
    return Amounts(amounts, header[column], bool(percent or signed.any()))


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

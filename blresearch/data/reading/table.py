"""A sheet with its dates read: the step that files and frames share."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blresearch.arrays import Array, Mask
from blresearch.data.reading import names
from blresearch.data.reading.dates import UndatedError, is_date, may_be_date, start_of_dates, to_days
from blresearch.data.reading.file import Options
from blresearch.data.reading.numbers import is_number, parse_numbers
from blresearch.data.reading.reshaping import joined_blocks, transposed
from blresearch.data.reading.schema import Schema
from blresearch.data.reading.sheet import Sheet
from blresearch.errors import DataError, listing

_SUMMARY = re.compile(r"(grand )?(totals?|sum|summe|average|mean|count)\b.*", re.IGNORECASE)
_UNNAMED = re.compile(r"|Unnamed: \d+|index|level_0")


@dataclass(frozen=True, eq=False)
class Table:
    """Raw cells indexed by day. Days repeat in a long table."""

    cells: pd.DataFrame
    options: Options
    what: str
    """Names the table in errors."""
    stem: str | None = None
    """The file's name, which names the asset when nothing else does."""
    decimal: str | None = None
    point_is_usual: bool = True
    notes: pd.DataFrame | None = None
    """The rows with no date that were passed over as notes or totals."""
    schema: Schema = field(default_factory=lambda: Schema("values"))
    parts: tuple["Table", ...] = ()
    """The tables of a folder of one file per asset, which has no cells of its own."""

    @property
    def roles(self) -> dict[str, Any]:
        """The label of the column that plays each of the schema's roles, for those that the table has."""
        labels, found = [label for label in self.cells.columns if label not in self.schema.assets], {}
        for role, headings in self.schema.roles.items():
            if len(own := names.known(labels, headings)) > 1:
                raise DataError(f"{listing(own)} in {self.what} mean the same. Keep one of these columns.")
            if own:
                found[role] = own[0]
        return found

    def without(self, labels: Any) -> "Table":
        """The table less some columns."""
        return self.with_cells(
            self.cells.drop(columns=[names.find(x, self.cells, self.what) for x in labels])
        )

    def texts(self, label: Any) -> list[str]:
        """A column's cells as text, empty where blank."""
        return ["" if pd.isna(cell) else names.text_of(cell) for cell in self.column(label)]

    def decimals(self, label: Any) -> tuple[Array, bool]:
        """A column as decimals, and whether their unit was stated."""
        from blresearch.data.reading.roles import Role, decimals

        values, stated = decimals(self, self.column(label).to_frame(), Role(self.schema.name))
        return values[:, 0], stated

    def error(self, label: Any, row: int, problem: str) -> DataError:
        """An error that quotes one cell, and names its column and its row's date."""
        text = self.texts(label)[row]
        return DataError(
            f"{repr(text) if text else 'The blank cell'} in {self.what}, under {label!r} on "
            f"{self.cells.index[row]:%Y-%m-%d}, {problem}"
        )

    def using(self, **options: Any) -> "Table":
        """The same cells under other options."""
        parts = tuple(part.using(**options) for part in self.parts)
        return replace(self, options=replace(self.options, **options), parts=parts)

    def with_cells(self, cells: pd.DataFrame) -> "Table":
        """Other cells, read in the same way."""
        return replace(self, cells=cells)

    def column(self, label: Any) -> pd.Series:
        """The cells under one label."""
        cells = self.cells[label]
        if isinstance(cells, pd.DataFrame):
            raise DataError(f"More than one column of {self.what} is called {label!r}. Rename or drop one.")
        return cells

    def keys(
        self, label: Any, blank_ok: bool = False, assets: bool = True
    ) -> tuple[NDArray[np.intp], pd.Index]:
        """A code for each row's name in a column, and the names, each in its commonest spelling."""
        cells = self.column(label)
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        texts = pd.Index(["" if pd.isna(name) else names.text_of(name) for name in distinct])
        if not blank_ok and (texts == "").any():
            day = cells.index[(texts == "")[codes]][0]
            raise DataError(
                f"A row of {self.what} on {day:%Y-%m-%d} has no {label!r}. Fill it in or drop it."
            )
        merged, _ = pd.factorize(texts.map(names.folded))
        # "BRKb" and "BRKB" are two assets if they ever share a day.
        if assets and merged.max(initial=-1) + 1 < len(texts):
            rows = pd.DataFrame({"day": cells.index, "name": merged[codes], "code": codes}).drop_duplicates()
            if rows.duplicated(["day", "name"]).any():
                merged, _ = pd.factorize(texts)
        by_use = np.argsort(-np.bincount(codes), kind="stable")
        commonest = by_use[np.unique(merged[by_use], return_index=True)[1]]
        whole = distinct.dtype.kind in "iu" and not distinct.hasnans
        return merged[codes], (pd.Index(distinct.tolist()) if whole else texts)[commonest]

    def numbers(
        self, cells: pd.DataFrame, marks: tuple[str, ...] = (), divisors: Array | None = None
    ) -> tuple[Array, Mask]:
        """Some of the columns as floats, and which of those columns had cells that end in % or bp.

        Such a column comes back in decimals. Its bare numbers take the unit in `divisors`, if it is not NaN.
        """
        marks += self.options.missing
        divisors = np.full(cells.shape[1], np.nan) if divisors is None else divisors
        signed = np.zeros(cells.shape[1], bool)
        typed = is_numeric(cells)
        if typed.all():
            values = cells.to_numpy(dtype=float, na_value=np.nan)
        else:
            values = np.empty(cells.shape, order="F")
            values[:, typed] = cells.iloc[:, typed].to_numpy(dtype=float, na_value=np.nan)
            values[:, ~typed], signed[~typed] = self._from_text(
                cells.iloc[:, ~typed], marks, divisors[~typed]
            )
        if self.options.missing:
            codes = pd.to_numeric(pd.Series(self.options.missing), errors="coerce").dropna()
            values = np.where(np.isin(values, codes), np.nan, values)
        return values, signed

    def _from_text(self, cells: pd.DataFrame, marks: tuple[str, ...], divisors: Array) -> tuple[Array, Mask]:
        flat = pd.concat([_texts_or_objects(column) for _, column in cells.items()], ignore_index=True)
        ready = np.full(len(flat), np.nan)
        if flat.dtype == object:  # A workbook or a frame may mix true numbers with text.
            real = np.array([pd.api.types.is_number(cell) for cell in flat], bool)
            ready[real] = flat[real].astype(float)
            flat = flat.mask(real).astype("str")
        decimal = self.options.decimal or self.decimal
        parsed = parse_numbers(flat.astype("str"), decimal, self.point_is_usual, marks, self.what)
        values = np.where(np.isnan(ready), parsed.values, ready).reshape(cells.shape, order="F")
        signs = parsed.has_unit.reshape(cells.shape, order="F")
        bare = signs.any(axis=0) & ~signs & (np.abs(values) > 0)
        unclear = bare & np.isnan(divisors)
        if parsed.unreadable.any() or unclear.any():
            at = int(np.argmax(parsed.unreadable if parsed.unreadable.any() else unclear.ravel("F")))
            column, row = divmod(at, len(cells))
            cell = names.text_of(cells.iat[row, column])
            label, day = str(cells.columns[column]), cells.index[row]
            where = f"{cell!r} in {self.what}, under {label!r} on {day:%Y-%m-%d},"
            if parsed.unreadable.any():
                mark = f" with the decimal mark {decimal!r}" if decimal and is_number(cell) else ""
                raise DataError(f"{where} is not a number{mark}. Correct it, or give missing=[{cell!r}].")
            raise DataError(
                f"{where} has no percent sign or bp, as others there do. Give percent=True or False."
            )
        return np.where(bare, values / divisors, values), np.asarray(signs.any(axis=0))


def _texts_or_objects(column: pd.Series) -> pd.Series:
    return column if column.dtype == "str" else column.astype(object)


def is_numeric(cells: pd.DataFrame) -> Mask:
    """Which columns are stored as numbers."""
    return np.array([dtype.kind in "fiub" for dtype in cells.dtypes], bool)


def sample(column: pd.Series, size: int = 200) -> list[str]:
    """Some of a column's cells that are not blank, from top to bottom, as text."""
    filled = column.dropna()
    filled = filled if filled.dtype.kind in "fiubM" else filled[filled.astype("str").str.strip() != ""]
    return [names.text_of(cell) for cell in filled.iloc[:: len(filled) // size + 1]]


def holds_dates(column: pd.Series) -> bool:
    """Whether most of a column's cells are spelt as dates."""
    cells = sample(column, 20)
    return 2 * sum(map(is_date, cells)) > len(cells)


def flat_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """`frame` with the levels of its index that hold data turned into columns."""
    index = frame.index
    numbered = index.nlevels == 1 and index.name is None and index.dtype.kind in "iu"
    # Row numbers left by a filter can pass for years or day numbers, but not for 202401 or 20240131.
    if numbered and not (len(index) and all(at > 180_000 and may_be_date(str(at)) for at in index[[0, -1]])):
        return frame
    kept = {}
    for level in map(index.get_level_values, range(index.nlevels)):
        name = level.name or ("date" if numbered or holds_dates(level.to_series()) else "asset")
        if name not in frame.columns.get_level_values(0):
            kept[name] = level
    if not kept:
        return frame
    front = pd.DataFrame(kept)
    if frame.columns.nlevels > 1:
        front.columns = pd.MultiIndex.from_tuples(
            [(name, *[""] * (frame.columns.nlevels - 1)) for name in kept]
        )
    return pd.concat([front, frame.reset_index(drop=True)], axis=1)


def dated_table(sheet: Sheet, options: Options, what: str, stem: str | None = None) -> Table:
    """Find and read the dates, and drop the rows and columns that hold no data."""
    cells = sheet.cells
    if options.date is None and isinstance(cells.index, pd.DatetimeIndex | pd.PeriodIndex):
        raw = cells.index
    else:
        raw, cells, options = _dates_and_values(flat_columns(cells), sheet.date_column, options, what)
    days, wrong = to_days(raw, options, what)
    notes = cells[days.isna()] if days.hasnans else None
    if days.hasnans:
        _check_undated(cells, days, wrong, what)
        cells, days = cells[days.notna()], days.dropna()
    if not len(days) or not cells.shape[1]:
        raise DataError(f"There are no dates with values in {what}. Check what was saved or selected.")
    cells = _named_columns(cells.set_axis(days), what, stem)
    return Table(cells, options, what, stem, sheet.decimal, sheet.point_is_usual, notes)


def _dates_and_values(
    cells: pd.DataFrame, found: int | None, options: Options, what: str
) -> tuple[Any, pd.DataFrame, Options]:
    """The date of each row as it is written, the other columns, and the options that remain to apply."""
    if options.date is None and (joined := joined_blocks(cells, options, what)) is not None:
        return joined.index, joined, options
    at = _date_position(cells, found, options, what)
    if at is None:
        across = transposed(cells, options, what)
        if across is None:
            raise UndatedError(
                f"The rows of {what} have no dates. Put the dates in the index, or in a column called 'date'."
            )
        return across.iloc[:, 0], across.iloc[:, 1:], replace(options, asset=None)
    raw, used = _with_month_and_day(cells, at)
    return raw, cells.iloc[:, ~np.isin(np.arange(cells.shape[1]), used)], options


def _with_month_and_day(cells: pd.DataFrame, at: int) -> tuple[pd.Series, list[int]]:
    """The dates in column `at`, completed if it holds years beside months, and the columns that they take."""
    parts = [names.DATE_PARTS.get(names.plain(label)) for label in cells.columns.get_level_values(0)]
    if parts[at] != "year" or "month" not in parts:
        return cells.iloc[:, at], [at]
    used = [at, *(parts.index(part) for part in ("month", "day") if part in parts)]
    year, *rest = (cells.iloc[:, n].astype(object).fillna("").map(names.text_of) for n in used)
    return year.str.cat(rest, sep="-").str.strip("-"), used


def _date_position(cells: pd.DataFrame, found: int | None, options: Options, what: str) -> int | None:
    """The column that holds the dates, if any does."""
    labels = list(cells.columns.get_level_values(0))
    if options.date is not None:
        return labels.index(names.find(options.date, labels, what))
    for label in names.known(labels, names.DATES):
        at = labels.index(label)
        if at == found or options.date_format or any(map(may_be_date, sample(cells.iloc[:, at], 20))):
            return at
    across = found is None and start_of_dates([names.text_of(label) for label in labels])
    if across and not holds_dates(cells.iloc[:, 0]):
        return None
    dated = [int(at) for at in np.flatnonzero(~is_numeric(cells))[:50] if holds_dates(cells.iloc[:, at])]
    if len(dated) > 1:
        raise DataError(
            f"{listing(labels[at] for at in dated)} in {what} all hold dates. Choose one with date=."
        )
    return dated[0] if found is None and dated else found


def _check_undated(cells: pd.DataFrame, days: pd.DatetimeIndex, wrong: dict[int, str], what: str) -> None:
    """Rows without a date may be blank, notes or totals, and nothing else."""
    undated = np.flatnonzero(days.isna())
    block = cells.iloc[undated]
    filled = (block.notna() & (block.astype(object) != "")).any(axis=1).to_numpy()
    last = np.flatnonzero(days.notna())[-1:].sum()
    for row in undated[filled | np.isin(undated, list(wrong))]:
        text = wrong.get(row, "")
        others = [names.text_of(cell) for cell in cells.iloc[row].dropna()]
        is_total = row > last and any(_SUMMARY.fullmatch(cell) for cell in (text, *others))
        is_note = row > last and bool(text) and not any(map(str.isdigit, text))
        is_header = others == [str(label) for label in cells.columns]
        if is_total or is_note or is_header or not (text[:1].isdigit() or any(map(is_number, others))):
            continue
        before = days[:row].dropna()
        where = f"after {before[-1]:%Y-%m-%d}" if len(before) else "at the top"
        if text:
            raise DataError(
                f"{text!r} in {what}, {where}, is not a date. Correct it, or give dayfirst= or date_format=."
            )
        raise DataError(f"A row of {what}, {where}, has values but no date. Date it or drop it.")


def _named_columns(cells: pd.DataFrame, what: str, stem: str | None) -> pd.DataFrame:
    """Without the unnamed columns that are empty or number the rows."""
    if cells.columns.nlevels > 1 or cells.columns.dtype.kind in "iu":
        return cells
    labels = [names.text_of(label) for label in cells.columns]
    kept = np.ones(len(labels), bool)
    for at in (at for at, label in enumerate(labels) if _UNNAMED.fullmatch(label)):
        counts = pd.to_numeric(cells.iloc[:, at], errors="coerce")
        numbering = counts.is_unique and counts.min() in (0, 1) and (counts % 1 == 0).all()
        kept[at] = bool(sample(cells.iloc[:, at])) and not numbering
    unnamed = [at for at in np.flatnonzero(kept) if not labels[at]]
    if unnamed and kept.sum() == 1:
        labels[unnamed[0]] = stem or "value"
    elif any(any(map(is_number, sample(cells.iloc[:, at]))) for at in unnamed):
        raise DataError(f"A column of {what} has values but no name. Name every column in a header row.")
    cells = cells.set_axis(labels, axis=1)
    return cells if kept.all() else cells.iloc[:, kept]

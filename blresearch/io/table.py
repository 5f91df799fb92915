"""`Schema`, what a table is read for, and `Table`, its cells by day and the names and numbers in them."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.errors import DataError, listing
from blresearch.core.units import BASIS_POINTS, PERCENT, split_heading
from blresearch.io import names
from blresearch.io.dates import is_date
from blresearch.io.file import OptionError, Options, check_shape
from blresearch.io.numbers import UNCALCULATED, Numbers, decimal_mark, is_number, parse_numbers

ALWAYS = pd.Timestamp("1000-01-01").as_unit("us")
"""The date of the rows of an undated table."""
# What French's library and CRSP write for a missing value.
_CODES, _RETURN_CODES, _RETURN_MARKS = (-99.99, -999), (-99, -88, -77, -66, -55, -44), tuple("ABCDEPST")
# The Federal Reserve's series and Yahoo's yield indexes, all quoted in percent a year.
_PERCENT_SERIES = re.compile(r"[dw]?tb\d+(wk|ms|yr)?|d?gs\d+(mo)?|dff|effr|fedfunds|sofr|irx|fvx|tnx")


@dataclass(frozen=True)
class Schema:
    """What a table is read for. Headings are written in lower case, as letters and digits alone."""

    name: str
    """What it holds, such as "prices", for errors."""
    values: tuple[str, ...] = ()
    """The usual headings of the column of values, best first."""
    roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The headings of each other column that has a meaning. Such a column never dates the rows."""
    text: tuple[str, ...] = ()
    """The roles whose cells stay as they were typed, so that 007 is not 7, and may be merged down rows."""
    dates: Literal["required", "optional", "none"] = "required"
    """Whether its rows are dated. Those of an undated table hold always."""
    assets: Collection[str] = ()
    """Names that it may list. They find an undated table under its title, and are never taken for roles."""
    kind: Literal["prices", "returns", "caps", "rates"] | None = None
    """The quantity, if vendors have conventions for it, such as -99.99 for a missing price."""
    generic: tuple[str, ...] = ("value",)
    """Failing `values`, the headings that mark the values of a long table, best first."""

    def of(self, assets: Collection[str]) -> "Schema":
        """The same schema for a table of these assets."""
        return replace(self, assets=frozenset(assets))

    @property
    def not_dating(self) -> set[str]:
        """The headings of columns that may hold dates, but not the dates of their rows."""
        return set(names.LISTING_DATES).union(*self.roles.values()) - set(names.DATES)


PRICES = Schema("prices", names.PRICES, kind="prices")
RETURNS = Schema("returns", names.RETURNS, kind="returns")
CAPS = Schema("caps", names.CAPS, kind="caps")
RATES = Schema("rates", ("rate", "yield", "rf", *names.PRICES), kind="rates")


@dataclass(frozen=True, eq=False)
class Table:
    """Raw cells indexed by day, in the order of the source. Days repeat in a long table."""

    schema: Schema
    options: Options
    what: str
    """Names the table in errors."""
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    stem: str | None = None
    """The file's name, which names the asset when nothing else does. A frame has none."""
    decimal: str | None = None
    """The decimal mark, if the file's first rows show it."""
    point_is_usual: bool = True
    """False in a file with semicolons, where the point in 1.234 could set off thousands."""
    currencies: Mapping[str, str] = field(default_factory=dict)
    """By heading, the currencies that a row under the header states."""
    notes: pd.DataFrame | None = None
    """The rows with no date that were passed over as notes or totals."""
    parts: tuple["Table", ...] = ()
    """The tables of a folder of one file per asset, which has no cells of its own."""

    @property
    def roles(self) -> dict[str, Hashable]:
        """The label of the column that plays each of the schema's roles, for those that the table has."""
        labels, found = [label for label in self.cells.columns if label not in self.schema.assets], {}
        for role, headings in self.schema.roles.items():
            if len(own := names.known(labels, headings)) > 1:
                raise DataError(f"{listing(own)} in {self.what} mean the same. Keep one of these columns.")
            if own:
                found[role] = own[0]
        return found

    def using(self, **options: Any) -> "Table":
        """The same cells under other options."""
        parts = tuple(part.using(**options) for part in self.parts)
        return replace(self, options=replace(self.options, **options), parts=parts)

    def with_cells(self, cells: pd.DataFrame) -> "Table":
        """Other cells, read in the same way."""
        return replace(self, cells=cells)

    def without(self, labels: Iterable[Hashable]) -> "Table":
        """The table less some columns."""
        own = self.cells.columns
        dropped = [label if label in own else names.find(label, own, self.what) for label in labels]
        return self.with_cells(self.cells.drop(columns=dropped))

    def column(self, label: Hashable) -> pd.Series:
        """The cells under one label."""
        cells = self.cells[label]
        if isinstance(cells, pd.DataFrame):
            raise DataError(f"More than one column of {self.what} is called {label!r}. Rename or drop one.")
        return cells

    def texts(self, label: Hashable) -> list[str]:
        """A column's cells as text, empty where blank."""
        return list(map(names.cell_text, self.column(label)))

    def error(self, label: Hashable, row: int, problem: str) -> DataError:
        """An error that quotes one cell, and names its column and its row."""
        return DataError(f"{self._where(self.column(label), row)} {problem}")

    def refuse(self, label: Hashable, wrong: Mask | pd.Series, problem: str) -> None:
        """Raise the `error` of the first of the `wrong` cells under `label`, if there is one."""
        for row in np.flatnonzero(np.asarray(wrong, bool))[:1].tolist():
            raise self.error(label, row, problem)

    def _where(self, column: pd.Series, row: int) -> str:
        text = names.cell_text(column.iloc[row])
        place = f" on {column.index[row]:%Y-%m-%d}"
        if column.index[row] == ALWAYS:
            key = self.options.asset
            place = f" for {self.texts(key)[row]!r}" if key in self.cells.columns else ""
        heading = "" if names.is_unnamed(column.name) else f" under {str(column.name)!r}"
        return f"{repr(text) if text else 'The blank cell'} in {self.what},{heading}{place},"

    def keys(
        self, label: Hashable, blank_ok: bool = False, assets: bool = True
    ) -> tuple[Positions, pd.Index]:
        """A code for each row's name in a column, and the names, each in its commonest spelling."""
        cells = self.column(label)
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        texts = pd.Index([names.cell_text(name) for name in distinct])
        if not blank_ok and (texts == "").any():
            day = cells.index[(texts == "")[codes]][0]
            when = "" if day == ALWAYS else f" on {day:%Y-%m-%d}"
            raise DataError(f"A row of {self.what}{when} has no {label!r}. Fill it in or drop it.")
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

    def decimals(self, cells: pd.DataFrame) -> tuple[Array, bool]:
        """Some of the columns as decimals, and whether the unit of every one was stated.

        A cell's own % or bp comes first, then the unit in its heading, then the option `percent`.
        """
        check_shape(len(cells), cells.shape[1], self.what)
        kind, divisors = self.schema.kind, self._divisors(cells.columns)
        values, signed = self.numbers(cells, divisors)
        if kind == "prices" and (self.options.percent or signed.any()):
            raise DataError(
                f"The values in {self.what} are in percent, so they are not prices. Read them as returns."
            )
        codes = _CODES + _RETURN_CODES * (kind == "returns")
        if self.stem and kind not in (None, "rates") and np.fmin.reduce(values, axis=None) <= max(codes):
            # In percent, -55 is a return that can happen, and in basis points so is -999.
            coded = np.where(divisors > 1, np.isin(values, _CODES), np.isin(values, codes))
            values = np.where(coded & (divisors != BASIS_POINTS), np.nan, values)
        if (scaled := (divisors > 1) & ~signed).any():
            values = values / np.where(scaled, divisors, 1)
        return values, bool((signed | ~np.isnan(divisors)).all())

    def divisor(self, label: Hashable) -> float | None:
        """What turns the bare numbers under `label` into decimals, by its unit and the option `percent`."""
        percent = self.options.percent
        own = None if self.schema.kind in ("prices", "caps") else split_heading(label).divisor
        return own if percent is None or own == BASIS_POINTS else PERCENT if percent else 1.0

    def _divisors(self, labels: pd.Index) -> Array:
        """Each column's `divisor`; NaN where nothing states a unit."""
        unsaid = self.options.percent is None and self.schema.kind == "rates" and self.stem
        if unsaid and all(_PERCENT_SERIES.fullmatch(names.plain(label)) for label in labels):
            return np.full(len(labels), PERCENT)
        return np.array([self.divisor(label) or np.nan for label in labels])

    def numbers(self, cells: pd.DataFrame, divisors: Array | None = None) -> tuple[Array, Mask]:
        """Some of the columns as floats, and which of those columns had cells that end in % or bp.

        Such a column comes back in decimals. Its bare numbers take the unit in `divisors`, if it is not NaN.
        """
        divisors = np.full(cells.shape[1], np.nan) if divisors is None else divisors
        signed, typed = np.zeros(cells.shape[1], bool), is_numeric(cells)
        if typed.all():
            values = cells.to_numpy(dtype=float, na_value=np.nan)
        else:
            values = np.empty(cells.shape, order="F")
            values[:, typed] = cells.iloc[:, typed].to_numpy(dtype=float, na_value=np.nan)
            values[:, ~typed], signed[~typed] = self._from_text(cells.iloc[:, ~typed], divisors[~typed])
        return self.without_missing(values), signed

    def without_missing(self, values: Array) -> Array:
        """`values` with NaN in place of the numbers that the option `missing` lists."""
        if not self.options.missing:
            return values
        return np.where(np.isin(values, pd.to_numeric(self.options.missing, errors="coerce")), np.nan, values)

    def parse(self, texts: pd.Series) -> Numbers:
        """Text as numbers, by this table's decimal mark and its marks for a missing value."""
        marks = self.options.missing + _RETURN_MARKS * (self.schema.kind == "returns")
        decimal = self.options.decimal or self.decimal
        return parse_numbers(texts, decimal, self.point_is_usual, marks, self.what)

    def _from_text(self, cells: pd.DataFrame, divisors: Array) -> tuple[Array, Mask]:
        columns = (column if column.dtype == "str" else column.astype(object) for _, column in cells.items())
        flat = pd.concat(columns, ignore_index=True)
        ready = np.full(len(flat), np.nan)
        if flat.dtype == object:  # A workbook or a frame may mix true numbers with text.
            real = np.array([pd.api.types.is_number(cell) for cell in flat], bool)
            ready[real] = flat[real].astype(float)
            flat = flat.mask(real).astype("str")
        decimal, parsed = self.options.decimal or self.decimal, self.parse(flat.astype("str"))
        if parsed.decimal == "," and self.point_is_usual and not self.options.decimal:
            self._check_comma(cells, flat.astype("str"))
        values = np.where(np.isnan(ready), parsed.values, ready).reshape(cells.shape, order="F")
        signs = parsed.has_unit.reshape(cells.shape, order="F")
        bare = signs.any(axis=0) & ~signs & (np.abs(values) > 0)
        for at in np.flatnonzero(parsed.unreadable)[:1]:
            column, row = divmod(at, len(cells))
            cell, where = names.text_of(cells.iat[row, column]), self._where(cells.iloc[:, column], row)
            if cell == UNCALCULATED:
                raise DataError(f"{where} has no value. Open the workbook in a spreadsheet, and save it.")
            mark = f" with the decimal mark {decimal!r}" if decimal and is_number(cell) else ""
            other = "" if self.schema.dates == "none" else f", or give missing=[{cell!r}]"
            raise OptionError(f"{where} is not a number{mark}. Correct it{other}.")
        for column, row in np.argwhere((bare & np.isnan(divisors)).T)[:1]:
            raise OptionError(
                f"{self._where(cells.iloc[:, column], row)} has no percent sign or bp, as others there do. "
                "Give percent=True or False."
            )
        return np.where(bare, values / divisors, values), np.asarray(signs.any(axis=0))

    def _check_comma(self, cells: pd.DataFrame, texts: pd.Series) -> None:
        """Alone, 1.234 has a decimal point. A later date's 12,5 must not make it a thousand times larger."""
        dotted = np.flatnonzero(texts.str.fullmatch(r"\s*[+-]?[1-9]\d{0,2}\.\d{3}\s*"))
        for at in dotted[cells.index[dotted % len(cells)].argsort()[:1]]:
            column, row = divmod(at, len(cells))
            so_far = self.cells[self.cells.index <= cells.index[row]].to_numpy(object).ravel()
            if decimal_mark(map(names.text_of, so_far)) is None:
                raise OptionError(
                    f"{self._where(cells.iloc[:, column], row)} could have a decimal point, but later rows "
                    "have decimal commas. Give decimal=',' if its point sets off thousands."
                )


def is_numeric(cells: pd.DataFrame) -> Mask:
    """Which columns are stored as numbers."""
    return np.array([dtype.kind in "fiub" for dtype in cells.dtypes], bool)


def is_filled(cells: pd.DataFrame) -> Mask:
    """Which rows have a cell that is not blank."""
    return (cells.notna() & (cells.astype(str) != "")).any(axis=1).to_numpy()


def sample(column: pd.Series, size: int = 200) -> list[str]:
    """Some of a column's cells that are not blank, from top to bottom, as text."""
    filled = column.dropna()
    filled = filled if filled.dtype.kind in "fiubM" else filled[filled.astype("str").str.strip() != ""]
    return [names.text_of(cell) for cell in filled.iloc[:: len(filled) // size + 1]]


def holds_dates(column: pd.Series) -> bool:
    """Whether most of a column's cells are spelt as dates."""
    cells = sample(column, 20)
    return 2 * sum(map(is_date, cells)) > len(cells)

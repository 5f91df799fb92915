"""`read`: any frame, file or folder as a `Table`, with its dates found and read."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from blresearch.core.errors import ConfigError, DataError, listing
from blresearch.io import names
from blresearch.io.dates import UndatedError, may_be_date, start_of_dates, to_days
from blresearch.io.file import File, OptionError, Options, as_table_input, check_bytes, check_shape
from blresearch.io.formats import SUFFIXES, read_dated, read_rows
from blresearch.io.header import undated_cells
from blresearch.io.layouts import chosen
from blresearch.io.numbers import UNCALCULATED, is_missing, is_number
from blresearch.io.table import ALWAYS, Schema, Table, holds_dates, is_filled, is_numeric, sample

_UNNAMED = re.compile(r"|Unnamed: \d+|index|level_0")
NOT_A_DATE = "is not a date. Correct it, or give dayfirst= or date_format=."


def read(source: object, schema: Schema, **options: Any) -> Table:
    """The cells of a table under their headings, indexed by day.

    Parameters
    ----------
    source
        A frame, a Series, a path, a `File` or a dict of its settings. If the schema needs no dates, also a
        dict by asset. A `Table` is not read again.
    schema
        What the table is read for.
    **options
        Those of `File`, over any that the source has.
    """
    if isinstance(source, Table):
        return replace(source, schema=schema)
    is_list = isinstance(source, pd.Series) and source.index.nlevels == 1 and schema.dates == "none"
    if is_list or (schema.dates != "required" and is_undated(source)):
        series: pd.Series = pd.Series(dict(source), dtype=object) if isinstance(source, Mapping) else source
        for key in series.index[series.map(pd.api.types.is_list_like).to_numpy(bool)][:1]:
            raise DataError(f"{key!r} has several values in the {schema.name}. Give one for each asset.")
        source, schema = series.rename_axis("column 1"), replace(schema, dates="none")
    try:
        source = as_table_input(source)
    except ConfigError as error:
        other = " A dict or a Series by asset will also do." * (schema.dates == "none")
        raise ConfigError(f"For the {schema.name}, {error}{other}") from None
    if isinstance(source, File):
        file = replace(source, **options)
        return (_folder if file.path.is_dir() else _table)(file.path, schema, file)
    if isinstance(source, pd.Series):
        unnamed = "column 2" if schema.dates == "none" else "value"
        source = source.to_frame(unnamed if source.name is None else str(source.name))
    return _table(source, schema, Options(**options))


def is_undated(value: object) -> bool:
    """Whether `value` is a dict or a Series that gives one value for each asset, with no date."""
    if not isinstance(value, pd.Series):
        return isinstance(value, Mapping) and "path" not in value
    # Five digits are more often an identifier than a spreadsheet's day number.
    labels = map(str, value.index[:20])
    return value.index.nlevels == 1 and not all(may_be_date(text) and len(text) != 5 for text in labels)


def _folder(path: Path, schema: Schema, options: Options) -> Table:
    files = sorted(f for f in path.iterdir() if f.suffix.lower() in SUFFIXES and f.name[0] not in ".~")
    if not files:
        raise DataError(f"The folder {path} has no CSV, parquet or Excel files. Check the path.")
    if options.assets:
        files = [files[at] for at in chosen(pd.Index(map(_stem, files)), options.assets, path.name)]
    check_shape(1, len(files), path.name)
    check_bytes(sum(file.stat().st_size for file in files), path.name)
    parts = tuple(_table(file, schema, replace(options, assets=None)) for file in files)
    return Table(schema, options, path.name, parts=parts)


def _stem(path: Path) -> str:
    """The name without its suffixes. BRK.B.csv.gz is BRK.B."""
    while path.suffix.lower() in SUFFIXES:
        path = path.with_suffix("")
    return path.name


def _table(source: Path | pd.DataFrame, schema: Schema, options: Options) -> Table:
    if isinstance(source, Path):
        table = Table(schema, options, source.name, stem=_stem(source))
    else:
        table = Table(schema, options, f"the {schema.name}", source)
    if schema.dates != "none":
        try:
            return _dated(*read_dated(source, table)) if isinstance(source, Path) else _dated(table, None)
        except UndatedError:
            if schema.dates == "required":
                raise
    if isinstance(source, Path):
        table, rows = read_rows(source, table)
        table = table.with_cells(undated_cells(rows, table))
    return _undated(table)


def _undated(table: Table) -> Table:
    """A row for each asset, under a date before all others. The option `asset` names their column."""
    cells, schema, what = table.cells, table.schema, table.what
    known = set(map(names.folded, schema.assets))

    def count(cells: Iterable[object]) -> int:
        return len(known.intersection(names.folded(names.text_of(cell)) for cell in cells))

    if len(cells) == 1 and count(cells.columns):
        cells = cells.T.set_axis(["column 2"], axis=1)
    if cells.index.names == [None] and 0 not in cells.index and count(cells.index):
        cells = cells.rename_axis("column 1")
    cells = _flat_columns(cells)
    if cells.empty or cells.columns.nlevels > 1:
        raise DataError(f"There are no assets in {what}. Give a row for each.")
    always = pd.DatetimeIndex([ALWAYS]).repeat(len(cells))
    table = table.with_cells(cells.rename(columns=str).set_axis(always))
    # Of the columns that name the most assets, one with a usual heading, or else the first.
    labels, counts = table.cells.columns, {label: count(column) for label, column in table.cells.items()}
    key = max([*names.known(labels, names.ASSETS + names.VAGUE_ASSETS), *labels], key=counts.__getitem__)
    key = key if table.options.asset is None else names.find(table.options.asset, labels, what)
    table = table.using(asset=key)
    if schema.dates == "optional":  # A note has no other cell, and names no asset.
        others = table.without([key]).cells
        named = np.array([names.folded(text) in known for text in table.texts(key)])
        table = table.with_cells(table.cells[named | is_filled(others)])
    if table.cells.empty or (schema.dates == "optional" and holds_dates(table.column(key))):
        raise DataError(f"There are no assets in {what}. Give a row for each, with its name.")
    return table


def _flat_columns(frame: pd.DataFrame) -> pd.DataFrame:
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
    if (levels := frame.columns.nlevels) > 1:
        front.columns = pd.MultiIndex.from_tuples([(name, *[""] * (levels - 1)) for name in kept])
    return pd.concat([front, frame.reset_index(drop=True)], axis=1)


def _dated(table: Table, found: int | None) -> Table:
    """Find and read the dates, and drop the rows and columns that hold no data.

    `found` is the column that held dates when a file's header was looked for.
    """
    cells, options, what = table.cells, table.options, table.what
    raw: pd.Index | pd.Series | list[str] = cells.index
    if options.date is not None or not isinstance(raw, pd.DatetimeIndex | pd.PeriodIndex):
        table = table.with_cells(_flat_columns(cells))
        if options.date is None and (joined := _joined_blocks(table)) is not None:
            raw, cells = joined.index, joined
        elif (at := _date_position(table, found)) is not None:
            raw, cells = _with_month_and_day(table.cells, at)
        else:
            raw, cells = _transposed(table)
            table = table.using(asset=None)
    days, wrong = to_days(raw, options, what)
    notes = cells[days.isna()] if days.hasnans else None
    if days.hasnans:
        _check_undated(cells, days, wrong, what)
        cells, days = cells[days.notna()], days.dropna()
    if not len(days) or not cells.shape[1]:
        raise DataError(f"There are no dates with values in {what}. Check what was saved or selected.")
    return replace(table, cells=_named_columns(cells.set_axis(days), what, table.stem), notes=notes)


def _date_position(table: Table, found: int | None) -> int | None:
    """The column that dates the rows, if any does."""
    cells, options, what = table.cells, table.options, table.what
    labels = list(cells.columns.get_level_values(0))
    if options.date is not None:
        return labels.index(names.find(options.date, labels, what))
    for label in names.known(labels, names.DATES):
        at = labels.index(label)
        if at == found or options.date_format or any(map(may_be_date, sample(cells.iloc[:, at], 20))):
            return at
    across = found is None and start_of_dates([names.text_of(label) for label in labels], years=True)
    if across and not holds_dates(cells.iloc[:, 0]):
        return None
    schema, others = table.schema, table.schema.not_dating
    texts = np.flatnonzero(~is_numeric(cells))[:50].tolist()
    dated = [at for at in texts if names.bare(labels[at]) not in others and holds_dates(cells.iloc[:, at])]
    if len(dated) > 1:
        roles = (
            f", or head them {listing(schema.roles)}" if schema.dates == "optional" and schema.roles else ""
        )
        raise OptionError(
            f"{listing(labels[at] for at in dated)} in {what} all hold dates. Choose one with date={roles}."
        )
    position = dated[0] if found is None and dated else found
    # Beside a list of assets, a date may be a fact about each, such as the day of its last report.
    may_be_fact = (
        position and schema.dates == "optional" and not names.known([labels[position]], names.STARTS)
    )
    if position and may_be_fact and not cells.iloc[:, :position].duplicated().any():
        raise OptionError(
            f"Cannot tell whether {labels[position]!r} in {what} is the date from which each row holds. "
            f"If it is, give date={labels[position]!r}. If not, drop the column."
        )
    return position


def _with_month_and_day(cells: pd.DataFrame, at: int) -> tuple[pd.Series, pd.DataFrame]:
    """The dates in column `at`, completed if it holds years beside months, and the other columns."""
    parts = [names.DATE_PARTS.get(names.plain(label)) for label in cells.columns.get_level_values(0)]
    raw, used = cells.iloc[:, at], [at]
    if parts[at] == "year" and "month" in parts:
        used += [parts.index(part) for part in ("month", "day") if part in parts]
        year, *rest = (cells.iloc[:, n].astype(object).map(names.cell_text) for n in used)
        raw = year.str.cat(rest, sep="-").str.strip("-")
    return raw, cells.iloc[:, ~np.isin(np.arange(cells.shape[1]), used)]


def _transposed(table: Table) -> tuple[list[str], pd.DataFrame]:
    """The dates across the top of a table, as Datastream writes them, and a row for each."""
    cells, asset = table.cells, table.options.asset
    labels = [names.text_of(label) for label in cells.columns]
    if not (start := start_of_dates(labels, years=True)):
        raise UndatedError(
            f"The rows of {table.what} have no dates. Put them in the index, or in a column called 'date'."
        )
    about = cells.iloc[:, :start].set_axis(labels[:start], axis=1)
    if asset is not None:
        key = names.find(asset, about.columns, table.what)
    else:
        usual = names.known(about.columns, names.ASSETS + names.VAGUE_ASSETS)
        key = (usual or [label for label in about.columns if label] or [""])[0]
    assets = about.loc[:, [key]].iloc[:, -1].astype(object).map(names.cell_text)
    dated = [at for at in range(start, len(labels)) if labels[at]]
    values = cells.iloc[:, dated]
    if not is_numeric(values).all():
        values = values.astype(object).mask(values == "")
    # Notes have no values, and a request that failed has no name.
    kept = (values.notna().any(axis=1) & (assets != "#ERROR")).to_numpy()
    columns = pd.Index(assets[kept].tolist(), dtype=object)
    return [labels[at] for at in dated], pd.DataFrame(values.to_numpy()[kept].T, columns=columns)


def _joined_blocks(table: Table) -> pd.DataFrame | None:
    """A table with a column of dates for each asset, as Bloomberg writes it, indexed by day; else None."""
    cells, what = table.cells, table.what
    labels = cells.columns.get_level_values(0)
    starts = [at for at, label in enumerate(labels) if names.is_date_heading(label)]
    if len(starts) < 2 or 1 in np.diff([*starts, len(labels)]) or names.known(labels, names.ASSETS):
        return None
    # They are read together, so that any one of them can settle the order of day and month.
    days, wrong = to_days(pd.concat([cells.iloc[:, at] for at in starts]), table.options, what)
    for text in wrong.values():
        if text[0].isdigit() and not is_missing(text):
            raise OptionError(f"{text!r} in {what} {NOT_A_DATE}")
    calendar = days.dropna().unique().sort_values()
    check_shape(len(calendar), len(labels) - len(starts), what)
    blocks = []
    for n, (start, end) in enumerate(zip(starts, [*starts[1:], len(labels)], strict=True)):
        block = cells.iloc[:, start + 1 : end].set_axis(days[n * len(cells) : (n + 1) * len(cells)])
        spare, where = block[block.index.isna()].to_numpy(), f"{what}, under {str(labels[start + 1])!r},"
        if any(is_number(names.text_of(cell)) for cell in spare[pd.notna(spare)]):
            raise DataError(f"A row of {where} has values but no date. Date it or drop it.")
        block = block[block.index.notna()]
        for day in block.index[block.index.duplicated()][:1]:
            raise DataError(f"In {where} {day:%Y-%m-%d} appears more than once. Keep one row a day.")
        blocks.append(block.reindex(calendar))
    return pd.concat(blocks, axis=1)


def _check_undated(cells: pd.DataFrame, days: pd.DatetimeIndex, wrong: dict[int, str], what: str) -> None:
    """Rows without a date may be blank, notes or totals, and nothing else."""
    undated = np.flatnonzero(days.isna())
    last = np.flatnonzero(days.notna())[-1:].sum()
    for row in undated[is_filled(cells.iloc[undated]) | np.isin(undated, list(wrong))]:
        text = wrong.get(row, "")
        others = [names.text_of(cell) for cell in cells.iloc[row].dropna()]
        is_total = row > last and any(names.SUMMARY.fullmatch(cell) for cell in (text, *others))
        is_note = row > last and bool(text) and not any(map(str.isdigit, text)) and text != UNCALCULATED
        is_header = others == [str(label) for label in cells.columns]
        has_values = text[:1].isdigit() or any(map(is_number, others)) or text == UNCALCULATED
        if is_total or is_note or is_header or not has_values:
            continue
        before = days[:row].dropna()
        where = f"after {before[-1]:%Y-%m-%d}" if len(before) else "at the top"
        if text:
            raise OptionError(f"{text!r} in {what}, {where}, {NOT_A_DATE}")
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

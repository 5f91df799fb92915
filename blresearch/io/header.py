"""Finding the header among the titles, export details and units at the top of a sheet."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.core.errors import DataError
from blresearch.core.units import split_heading
from blresearch.io import names
from blresearch.io.dates import UndatedError, is_date, is_day, may_be_date, start_of_dates
from blresearch.io.file import Options, check_shape
from blresearch.io.numbers import currency_of, is_figure, is_missing, is_number
from blresearch.io.table import Table

TextRows = Sequence[Sequence[str]]
HEAD_ROWS = 120
_DATE_NAMES = names.DATES + names.STARTS
_KEYS = (*names.ASSETS, *names.VAGUE_ASSETS, *names.ASSET_LISTS, *names.DATES)
_LEVEL_NAMES = ("", "price", "ticker", "symbol", "symbols", "attributes", "field", "security", "asset")


class Header(NamedTuple):
    """What the top of a sheet says about the rest."""

    labels: pd.Index
    """One for each column: text, or pairs when two rows name the columns."""
    first_row: int
    """The first row below the header."""
    date_column: int | None
    """None if the dates run across the top."""
    currencies: Mapping[str, str] = {}
    """By heading, those that a row of units states."""


def _cell(row: Sequence[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def _outer(row: Sequence[str]) -> list[int]:
    """Where dates may be: any column of a narrow row, or either end of a wide one."""
    return [*range(min(len(row), 40)), *range(max(len(row) - 5, 40), len(row))]


def _date_headings(options: Options) -> tuple[str, ...]:
    return (names.plain(options.date),) if options.date else _DATE_NAMES


def _date_column(rows: TextRows, table: Table) -> tuple[int, int]:
    """The column that holds the dates, and how many it holds."""
    options, wanted = table.options, _date_headings(table.options)
    spelt: Counter[int] = Counter()
    under_name: Counter[int] = Counter()
    named: set[int] = set()
    headings: dict[int, str] = {}
    not_dating = set() if options.date else table.schema.not_dating
    telling = {*wanted, *not_dating, *names.ASSETS}
    for row in rows:
        for column in _outer(row) if len(row) > 1 else ():
            cell = row[column]
            if not cell[:1].isdigit() and (name := names.plain(cell)) in telling:
                headings[column] = name
                named |= {column} if name in wanted else set()
            elif headings.get(column) in not_dating:
                continue
            elif column in named or (column == 0 and 0 not in headings):  # PERMNO 59176 is no day number.
                if may_be_date(cell) or (options.date_format and cell):
                    (under_name if column in named else spelt)[column] += 1
            elif is_date(cell) or (column == 0 and is_day(cell)):
                spelt[column] += 1
    counts = (
        under_name if 2 * max(under_name.values(), default=0) >= max(spelt.values(), default=0) else spelt
    )
    return max(counts.items(), key=lambda item: (item[1], -item[0]), default=(0, 0))


def _row_of_dates(rows: TextRows, options: Options) -> int | None:
    """The header of a table that has a row for each asset and a column for each date."""
    for n, row in enumerate(rows):
        if options.header not in (None, n + 1) or (start := start_of_dates(row, years=True)) is None:
            continue
        # Below a heading for dates, a row that ends in 2019 and 2020 holds values.
        if not is_day(row[start]) and any(names.known(each, names.DATES) for each in rows[:n]):
            continue
        below = [each for each in rows[n + 1 :] if sum(map(bool, each)) > 1]
        # Futures are named by date, and a preamble may state a period. Their tables have a column of dates.
        places = [at for at in _outer(row) if not 0 < at < start or names.plain(row[at]) in _DATE_NAMES]
        dated = sum(
            any(is_date(_cell(each, at)) for at in places)
            or any(is_day(_cell(each, at)) for at in (0, start))
            for each in below
        )
        if 2 * dated < len(below) and not any(start_of_dates(each) for each in below[:5]):
            return n
    return None


def count_dates(rows: TextRows, table: Table) -> int:
    """How many dates label the rows, or else the columns."""
    top = _row_of_dates(rows, table.options)
    return _date_column(rows, table)[1] if top is None else sum(map(may_be_date, rows[top]))


def key_columns(header: Header, table: Table) -> set[int]:
    """The columns that hold dates and names."""
    if header.date_column is None:
        return set(range(start_of_dates(list(header.labels), years=True) or 0))
    keys = {names.plain(name) for name in (table.options.asset, table.options.date) if name}.union(_KEYS)
    keys = keys.union(*(table.schema.roles[role] for role in table.schema.text))
    return {header.date_column, *(n for n, label in enumerate(header.labels) if names.plain(label) in keys)}


def find_header(rows: TextRows, table: Table) -> Header:
    """The header of a sheet whose first rows, as stripped text, are `rows`."""
    options, what = table.options, table.what
    if not any(any(row) for row in rows):
        raise DataError(f"{what} is empty. Save or download it again.")
    if (top := _row_of_dates(rows, options)) is not None:
        check_shape(1, len(rows[top]), what)
        return Header(pd.Index(rows[top], dtype=object), top + 1, None)
    at, count = _date_column(rows, table)
    first = next((n for n, row in enumerate(rows) if _is_data(row, at, options)), None) if count else None
    if first is None:
        # With a lone cell on each row, it is the separator that is unknown.
        remedy = "Put commas, semicolons, tabs or bars between the cells."
        if any(len(row) > 1 for row in rows):
            remedy = (
                "It needs a column headed date, or one named with date=. For dates in an unusual spelling, "
                "give date_format=, such as '%d%m%Y'."
            )
        raise UndatedError(
            f"Found no rows of dates and values in the first {HEAD_ROWS} rows of {what}. {remedy}"
        )
    wanted, stubs = _date_headings(options), [names.plain(_cell(row, at)) for row in rows]
    named = [n for n, row in enumerate(rows) if stubs[n] in wanted and len(row) > 1]
    if named and named[0] > first and 2 * named[0] < len(rows) + first:  # The preamble had a date too.
        first = next((n for n in range(named[0], len(rows)) if _is_data(rows[n], at, options)), first)
    if options.header is None and (labels_of_blocks := _block_labels(rows, first)) is not None:
        return Header(labels_of_blocks, first, at)
    if options.header is not None:
        if options.header > len(rows) or not any(rows[options.header - 1]):
            raise DataError(f"Row {options.header} of {what} names no columns. Correct header=.")
        chosen = [options.header - 1]
    else:
        chosen = _naming_rows(rows, first, at, [n for n in named if n < first], what)
    if not chosen and table.schema.dates == "optional" and (at or sum(map(is_date, rows[first])) > 1):
        raise UndatedError(f"{what} has no header, and its dates are not those of its rows.")
    width = max(len(rows[n]) for n in [first, *chosen])
    check_shape(1, width, what)
    levels = [[_cell(rows[n], column) for column in range(width)] for n in chosen] or [[""] * width]
    if len(levels) == 1:
        labels = levels[0]
        one_short = chosen and len(rows[chosen[0]]) == len(rows[first]) - 1 and rows[first][-1]
        if one_short and at == 0 and chosen[0] not in named:
            labels = ["", *labels[:-1]]  # R writes no name above the row names.
        currencies: dict[str, str] = {}
        for n in range(chosen[0] + 1, first) if chosen else ():
            labels = [_with_unit(label, _cell(rows[n], column)) for column, label in enumerate(labels)]
            currencies |= {
                label: cell for label, cell in zip(labels, rows[n], strict=False) if currency_of(cell)
            }
        below = [n for n in named if n < first and not any(rows[n][at + 1 :])]
        below += [n for n in range(first) if stubs[n] in ("code", "currency")]
        labels[at] = labels[at] or "date"
        return Header(pd.Index(labels, dtype=object), max([-1, *chosen, *below]) + 1, at, currencies)
    pairs = list(zip(*(_spread(level, at) for level in levels), strict=True))
    pairs[at] = ("date", "")
    return Header(pd.MultiIndex.from_tuples(pairs), first, at)


def _with_unit(label: str, below: str) -> str:
    """A heading, joined to the % or bp that stands in a row of units below it."""
    unit = f"({below.strip('()[]')})"
    return f"{label} {unit}" if label and below and split_heading(unit).divisor else label


def _block_labels(rows: TextRows, first: int) -> pd.Index | None:
    """The labels of a table in which each asset has its own column of dates; None for any other table.

    An asset's name heads its values, or stands above its dates. Each column of dates is labelled "date".
    """
    data, above = rows[first], [row for row in rows[:first] if any(row)]
    if not above:
        return None
    units = above.pop() if len(above) > 1 and sum(map(names.is_date_heading, above[-2])) > 1 else []
    if sum(map(names.is_date_heading, units)) > 1:
        above, units = [*above, units], []
    width = max(len(data), len(above[-1]))
    heads = [_with_unit(_cell(above[-1], at), _cell(units, at)) for at in range(width)]
    starts = [at for at, head in enumerate(heads) if is_date(_cell(data, at)) or names.is_date_heading(head)]
    blocks = [range(start + 1, end) for start, end in zip(starts, [*starts[1:], len(heads)], strict=False)]
    values = [cell for block in blocks for at in block if (cell := _cell(data, at))]
    if len(blocks) < 2 or not all(blocks) or not all(is_number(cell) or is_missing(cell) for cell in values):
        return None
    pairs = [("date", "") if at in starts else ("", "") for at in range(len(heads))]
    for start, block in zip(starts, blocks, strict=True):
        headed = [at for at in block if heads[at]]
        if not headed:
            pairs[start + 1] = (heads[start], "")
        elif (
            heads[start]
            and heads.count(heads[start]) < len(starts)  # Or else it is "date" in another language.
            and "date" not in names.plain(heads[start])
            and not names.is_date_heading(heads[start])
        ):
            return None
        shared = headed and heads.count(heads[headed[0]]) > 1  # Then the heading is a field.
        titles = (_cell(row, at) for row in reversed(above[-4:-1]) for at in (start, start + 1))
        title = next(filter(None, titles), "") if shared else ""
        for at in headed:
            pairs[at] = (title, heads[at]) if title else (heads[at], "")
    fields = {field for _, field in pairs if field}
    if len(fields) > 1 or names.known(fields, tuple(names.FIELDS)):
        return pd.MultiIndex.from_tuples(pairs)
    return pd.Index([name for name, _ in pairs], dtype=object)


def _is_data(row: Sequence[str], at: int, options: Options) -> bool:
    """A mistyped date counts too, so that its row is reported and not taken for a header."""
    cell = _cell(row, at)
    if len(row) < 2 or not any(map(str.isdigit, cell)):
        return False
    others = (other for column, other in enumerate(row) if column != at and other)
    return may_be_date(cell) or is_number(next(others, ""))


def _naming_rows(rows: TextRows, first: int, at: int, named: list[int], what: str) -> list[int]:
    """The row that names the columns, or the two that name fields and assets."""

    def labels(n: int) -> list[str]:
        return [cell for column, cell in enumerate(rows[n]) if cell.strip("-") and column != at]

    above = [n for n in range(first) if labels(n)]
    # "Start" beside a date is a line of the preamble.
    headed = [
        n for n in named if labels(n) and not (names.known(rows[n], names.STARTS) and is_date(labels(n)[0]))
    ]
    main = headed[-1] if headed else None
    if main is not None and names.known(rows[main], names.ASSETS):
        return [main]
    stubs = {n: names.plain(_cell(rows[n], at)) for n in above[-3:]}
    if main is None and "name" in stubs.values() and {"code", "currency"} & {*stubs.values()}:
        return [max(n for n in stubs if stubs[n] == "name")]  # As Datastream writes.
    near = [n for n in stubs if n == main or (stubs[n] in _LEVEL_NAMES and n >= above[-1] - 2)]
    fields = [n for n in near if 2 * sum(names.plain(x) in names.FIELDS for x in labels(n)) > len(labels(n))]
    others = [n for n in near if n not in fields]
    if fields and others:
        return sorted([fields[-1], others[-1]])
    distinct = [n for n in near if len(set(labels(n))) == len(labels(n))]
    if main is None and len(near) == 2 and near[1] not in distinct and named:
        return near
    if main is not None:
        return [main]
    widest = max((len(labels(n)) for n in above), default=0)
    full = [n for n in distinct if len(labels(n)) == widest]
    if len(full) > 1:
        raise DataError(
            f"Rows {full[-2] + 1} and {full[-1] + 1} of {what} could each name the columns. "
            f"Choose one, as in header={full[-2] + 1}."
        )
    return full or (near if len(near) == 2 else above[-1:])


def _spread(level: list[str], at: int) -> list[str]:
    """A merged cell holds its text in the first of its columns."""
    spread, last = [], ""
    for column, cell in enumerate(level):
        last = "" if column == at else cell or last
        spread.append(last)
    return spread


def undated_cells(rows: TextRows, table: Table) -> pd.DataFrame:
    """The table in a sheet with a row or a column for each asset, found by the names of the assets.

    A column with no heading is labelled by its number, as "column 2".
    """
    what, known = table.what, set(map(names.folded, table.schema.assets))
    if not (rows := [row for row in rows if any(row)]):
        raise DataError(f"{what} is empty. Save it again.")
    width = max(map(len, rows))
    check_shape(len(rows), width, what)
    cells = np.array([[*row, *[""] * (width - len(row))] for row in rows], object)
    named = np.vectorize(lambda cell: names.folded(cell) in known)(cells)
    top = int(named.any(axis=1).argmax())
    if named.any(axis=1).sum() == 1 and top + 1 < len(cells):
        figures = [any(map(is_figure, row[~named[top]] if n == top else row)) for n, row in enumerate(cells)]
        if len(set(map(names.folded, cells[top, named[top]]))) > 1 or figures[top : top + 2] == [False, True]:
            cells, named = cells[top:].T, named[top:].T
    key = int(named.sum(axis=0).argmax())
    others = np.delete(cells, key, axis=1)
    filled = (others != "").any(axis=1)

    def has_values(row: int) -> bool:
        return any(is_figure(cell) or is_date(cell) for cell in others[row])

    first = int(named[:, key].argmax()) if named.any() else min(int(filled.argmax()) + 1, len(cells) - 1)
    # A row above the first known name may be data too: a misspelt asset must not be taken for a title.
    above, header = np.flatnonzero(filled[:first]).tolist(), [""] * cells.shape[1]
    worded = not has_values(first)
    while above:
        row = above.pop()
        is_data = (
            bool(above and cells[row, key]) if worded else has_values(row) and list(cells[row]) != ["", "0"]
        )
        if names.plain(cells[row, key]) in _KEYS or not is_data:
            header, first = list(cells[row]), row + 1
            if above and is_missing(header[key]) and names.known([cells[above[-1], key]], names.ASSETS):
                header = list(map(_with_unit, cells[above[-1]], header))  # That row gave the units.
            break
        first = row
    body = cells[first:]
    if any(header) and any(map(is_figure, body[:, max(np.flatnonzero(header)[-1], key) + 1 :].ravel())):
        raise DataError(f"A row of {what} has more cells than the header. Quote numbers that hold commas.")
    labels = [label or f"column {at + 1}" for at, label in enumerate(header)]
    used = (body != "").any(axis=0) | np.array(header, object).astype(bool)
    return pd.DataFrame(body, columns=labels, dtype="str").loc[:, used]

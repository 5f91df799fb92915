"""Finding the header among the titles, export details and units at the top of a sheet."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from blresearch.data.reading import names
from blresearch.data.reading.dates import UndatedError, is_date, is_day, may_be_date, start_of_dates
from blresearch.data.reading.file import Options
from blresearch.data.reading.limits import check_shape
from blresearch.data.reading.numbers import is_missing, is_number
from blresearch.errors import DataError
from blresearch.units import split_heading

Rows = Sequence[Sequence[str]]
HEAD_ROWS = 120
_DATE_NAMES = names.DATES + names.STARTS
_KEYS = (*names.ASSETS, *names.VAGUE_ASSETS, *names.DATES, "model", "view", "versus")
_KEYS += ("author", "conviction", "horizon", "expires")  # A views sheet may merge these down its rows too.
_LEVEL_NAMES = ("", "price", "ticker", "symbol", "symbols", "attributes", "field", "security", "asset")


class Header(NamedTuple):
    """What the top of a sheet says about the rest."""

    labels: pd.Index
    """One for each column: text, or pairs when two rows name the columns."""
    first_row: int
    """The first row below the header."""
    date_column: int | None
    """None if the dates run across the top."""


def _cell(row: Sequence[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def _outer(row: Sequence[str]) -> list[int]:
    """Where dates may be: any column of a narrow row, or either end of a wide one."""
    return [*range(min(len(row), 40)), *range(max(len(row) - 5, 40), len(row))]


def _date_column(rows: Rows, options: Options) -> tuple[int, int]:
    """The column that holds the dates, and how many it holds."""
    wanted = (names.plain(options.date),) if options.date else _DATE_NAMES
    spelt: Counter[int] = Counter()
    under_name: Counter[int] = Counter()
    named: set[int] = set()
    for row in rows:
        for column in _outer(row) if len(row) > 1 else ():
            cell = row[column]
            if names.plain(cell) in wanted:
                named.add(column)
            elif column in named and (may_be_date(cell) or (options.date_format and cell)):
                under_name[column] += 1
            elif is_date(cell) or (column == 0 and (may_be_date(cell) or (options.date_format and cell))):
                spelt[column] += 1
    counts = (
        under_name if 2 * max(under_name.values(), default=0) >= max(spelt.values(), default=0) else spelt
    )
    return max(counts.items(), key=lambda item: (item[1], -item[0]), default=(0, 0))


def _row_of_dates(rows: Rows, options: Options) -> int | None:
    """The header of a table that has a row for each asset and a column for each date."""
    for n, row in enumerate(rows):
        if options.header not in (None, n + 1) or (start := start_of_dates(row)) is None:
            continue
        below = [each for each in rows[n + 1 :] if sum(map(bool, each)) > 1]
        # Futures are named by date, and a preamble may state a period. Their tables have a column of dates.
        places = [at for at in _outer(row) if not 0 < at < start or names.plain(row[at]) in _DATE_NAMES]
        dated = sum(any(is_date(_cell(each, at)) for at in places) or is_day(each[0]) for each in below)
        if 2 * dated < len(below) and not any(start_of_dates(each) for each in below[:5]):
            return n
    return None


def count_dates(rows: Rows, options: Options) -> int:
    """How many dates label the rows, or else the columns."""
    top = _row_of_dates(rows, options)
    return _date_column(rows, options)[1] if top is None else sum(map(is_day, rows[top]))


def key_columns(header: Header, options: Options) -> set[int]:
    """The columns that hold dates and names."""
    if header.date_column is None:
        return set(range(start_of_dates(list(header.labels)) or 0))
    keys = {names.plain(name) for name in (options.asset, options.date) if name}.union(_KEYS)
    return {header.date_column, *(n for n, label in enumerate(header.labels) if names.plain(label) in keys)}


def find_header(rows: Rows, options: Options, what: str) -> Header:
    """The header of a sheet whose first rows, as stripped text, are `rows`."""
    if not any(any(row) for row in rows):
        raise DataError(f"{what} is empty. Save or download it again.")
    if (top := _row_of_dates(rows, options)) is not None:
        check_shape(1, len(rows[top]), what)
        return Header(pd.Index(rows[top], dtype=object), top + 1, None)
    at, count = _date_column(rows, options)
    first = next((n for n, row in enumerate(rows) if _is_data(row, at, options)), None) if count else None
    if first is None:
        raise UndatedError(
            f"Found no rows of dates and values in the first {HEAD_ROWS} rows of {what}. It needs a header "
            "and a row or a column for each date, with commas, semicolons or tabs between the cells. "
            "For dates in an unusual spelling, give date_format=, such as '%d%m%Y'."
        )
    wanted = (names.plain(options.date),) if options.date else _DATE_NAMES
    named = [n for n, row in enumerate(rows) if names.plain(_cell(row, at)) in wanted and len(row) > 1]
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
    width = max(len(rows[n]) for n in [first, *chosen])
    check_shape(1, width, what)
    levels = [[_cell(rows[n], column) for column in range(width)] for n in chosen] or [[""] * width]
    if len(levels) == 1:
        labels = levels[0]
        one_short = chosen and len(rows[chosen[0]]) == len(rows[first]) - 1 and rows[first][-1]
        if one_short and at == 0 and chosen[0] not in named:
            labels = ["", *labels[:-1]]  # R writes no name above the row names.
        for n in range(chosen[0] + 1, first) if chosen else ():
            labels = [with_unit(label, _cell(rows[n], column)) for column, label in enumerate(labels)]
        below = [n for n in named if n < first and not any(rows[n][at + 1 :])]
        below += [n for n in range(first) if names.plain(_cell(rows[n], at)) in ("code", "currency")]
        labels[at] = labels[at] or "date"
        return Header(pd.Index(labels, dtype=object), max([-1, *chosen, *below]) + 1, at)
    pairs = list(zip(*(_spread(level, at) for level in levels), strict=True))
    pairs[at] = ("date", "")
    return Header(pd.MultiIndex.from_tuples(pairs), first, at)


def with_unit(label: str, below: str) -> str:
    """A heading, joined to the % or bp that stands in a row of units below it."""
    unit = f"({below.strip('()[]')})"
    return f"{label} {unit}" if label and below and split_heading(unit).divisor else label


def _block_labels(rows: Rows, first: int) -> pd.Index | None:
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
    heads = [with_unit(_cell(above[-1], at), _cell(units, at)) for at in range(width)]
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


def _naming_rows(rows: Rows, first: int, at: int, named: list[int], what: str) -> list[int]:
    """The row that names the columns, or the two that name fields and assets."""

    def labels(n: int) -> list[str]:
        return [cell for column, cell in enumerate(rows[n]) if cell and column != at]

    above = [n for n in range(first) if labels(n)]
    # "Start" beside a date is a line of the preamble.
    headed = [
        n for n in named if labels(n) and not (names.known(rows[n], names.STARTS) and is_date(labels(n)[0]))
    ]
    main = headed[-1] if headed else None
    if main is not None and names.known(rows[main], names.ASSETS):
        return [main]
    stubs = {names.plain(_cell(rows[n], at)): n for n in above[-3:]}
    if main is None and "name" in stubs and stubs.keys() & {"code", "currency"}:  # As Datastream writes.
        return [stubs["name"]]
    near = [
        n
        for n in above[-3:]
        if n == main or (names.plain(_cell(rows[n], at)) in _LEVEL_NAMES and n >= above[-1] - 2)
    ]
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

"""Exports whose dates are not one column, rearranged so that they are."""

import numpy as np
import pandas as pd

from blresearch.data.reading import names
from blresearch.data.reading.dates import start_of_dates, to_days
from blresearch.data.reading.file import Options
from blresearch.data.reading.limits import check_shape
from blresearch.data.reading.numbers import is_missing, is_number
from blresearch.errors import DataError


def transposed(cells: pd.DataFrame, options: Options, what: str) -> pd.DataFrame | None:
    """A table with dates across the top, as Datastream writes it, with a row for each date; else None."""
    labels = [names.text_of(label) for label in cells.columns]
    start = start_of_dates(labels)
    if not start:
        return None
    about = cells.iloc[:, :start].set_axis(labels[:start], axis=1)
    if options.asset is not None:
        key = names.find(options.asset, about.columns, what)
    else:
        usual = names.known(about.columns, names.ASSETS + names.VAGUE_ASSETS)
        key = (usual or [label for label in about.columns if label] or [""])[0]
    assets = about.loc[:, [key]].iloc[:, -1].astype(object).fillna("").map(names.text_of)
    dated = [at for at in range(start, len(labels)) if labels[at]]
    values = cells.iloc[:, dated]
    if any(dtype.kind not in "fiu" for dtype in values.dtypes):
        values = values.astype(object).mask(values == "")
    # Notes have no values, and a request that failed has no name.
    kept = (values.notna().any(axis=1) & (assets != "#ERROR")).to_numpy()
    table = pd.DataFrame(values.to_numpy()[kept].T, columns=pd.Index(assets[kept].tolist(), dtype=object))
    table.insert(0, "date", [labels[at] for at in dated], allow_duplicates=True)
    return table


def joined_blocks(cells: pd.DataFrame, options: Options, what: str) -> pd.DataFrame | None:
    """A table with a column of dates for each asset, as Bloomberg writes it, indexed by day; else None."""
    labels = cells.columns.get_level_values(0)
    starts = [at for at, label in enumerate(labels) if names.is_date_heading(label)]
    if len(starts) < 2 or 1 in np.diff([*starts, len(labels)]) or names.known(labels, names.ASSETS):
        return None
    # They are read together, so that any one of them can settle the order of day and month.
    stacked = pd.concat([cells.iloc[:, at] for at in starts], ignore_index=True)
    days, wrong = to_days(stacked, options, what)
    for text in wrong.values():
        if text[0].isdigit() and not is_missing(text):
            raise DataError(
                f"{text!r} in {what} is not a date. Correct it, or give dayfirst= or date_format=."
            )
    calendar = days.dropna().unique().sort_values()
    check_shape(len(calendar), len(labels) - len(starts), what)
    blocks = []
    for n, (start, end) in enumerate(zip(starts, [*starts[1:], len(labels)], strict=True)):
        block = cells.iloc[:, start + 1 : end].set_axis(days[n * len(cells) : (n + 1) * len(cells)])
        blocks.append(_dated_rows(block, f"{what}, under {str(labels[start + 1])!r},").reindex(calendar))
    return pd.concat(blocks, axis=1)


def _dated_rows(block: pd.DataFrame, where: str) -> pd.DataFrame:
    undated = block.index.isna()
    spare = block[undated].to_numpy().ravel()
    if any(is_number(names.text_of(cell)) for cell in spare[pd.notna(spare)]):
        raise DataError(f"A row of {where} has values but no date. Date it or drop it.")
    block = block[~undated]
    for day in block.index[block.index.duplicated()][:1]:
        raise DataError(f"In {where} {day:%Y-%m-%d} appears more than once. Keep one row a day.")
    return block

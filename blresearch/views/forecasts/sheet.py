"""A views sheet as a person types it: a row for each view, of any kind, read before the market is known."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from blresearch.arrays import Array, Mask
from blresearch.data.reading import layout, names
from blresearch.data.reading.numbers import is_number
from blresearch.data.reading.table import Table
from blresearch.errors import DataError, listing
from blresearch.views.forecasts import columns
from blresearch.views.forecasts.amounts import CLOSED, CONVICTIONS, Amounts, read_amounts, read_shares
from blresearch.views.forecasts.columns import CERTAINTIES, cell_error, texts_of
from blresearch.views.forecasts.phrases import KINDS, MOST_CHARACTERS, compares
from blresearch.views.forecasts.records import read_certainties
from blresearch.views.forecasts.statements import DEFAULT_PROBABILITY, Kind, range_variance

MOST_ROWS = 50_000
_FEW_ROWS = 5_000  # A longer table with only a model's columns is read as a model's, which is faster.
_SUBJECTS = ("asset", "assets", "subject", "on", "about", "portfolio", *names.ASSETS[1:])
_VAGUE_SUBJECTS = ("category", "assetclass", "sector", *names.VAGUE_ASSETS)
_VALUES = (*columns.FORECASTS.fields, "return", "expected", "excessreturn", "by", "amount", "range", "target")
_VALUE = re.compile(r"^(value|expected|forecast)")
_NOT_RETURNS = re.compile(r"weight|allocation|price|level|volatility|vol$|risk$")
_CALENDAR_DAYS = {f"{days}d" for days in (30, 60, 90, 120, 180, 270, 360, 365)}
_SIGNS_OF_A_SHEET = ("author", "kind", "low", "high", "expires")
_RANKED = r"[<>]=? ?[^\d\s=]"  # "Gilts <5y" is a name.
_IN_WORDS = r"[<>±]|\d ?(?:%|bps?)? ?(?:to|and|[-–—]) ?[-+−]?\d| (?:[-+−–]|vs\.?|versus|beats?) "


class Row(NamedTuple):
    """One row. Its numbers are decimals over its own horizon, and NaN where blank."""

    number: int
    """Its position in the table."""
    made: pd.Timestamp
    model: str
    name: str
    author: str
    kind: Kind | None
    relative: bool
    """Its kind is given as a relative view."""
    subject: str
    versus: str
    weight: float
    closed: bool
    low: float
    high: float
    variance: float
    confidence: float
    horizon: str | None
    expires: Any
    """The last day on which it holds, or NaT."""


class Sheet(NamedTuple):
    """The rows of a table, with what is needed to name a cell in an error."""

    table: Table
    labels: dict[str, Any]
    """The column that plays each role."""
    amounts: Amounts
    rows: list[Row]
    period: str | None
    """The time over which every value is earned, if the heading says. A horizon is then only a lifetime."""

    def error(self, row: Row, role: str, problem: str) -> DataError:
        """An error that names the cell of `row` in the column of this role."""
        label = self.labels.get(role, self.labels.get("low" if role == "value" else "subject"))
        return cell_error(self.table, self.labels["subject"] if label is None else label, row.number, problem)


def find_labels(table: Table) -> dict[str, Any] | None:
    """The column that plays each role, if the table has a row for each view."""
    if table.cells.columns.nlevels > 1:
        return None
    labels = columns.find_roles(table) | columns.find_roles(table, columns.SHEET_HEADINGS)
    rest, options = [label for label in table.cells.columns if label not in labels.values()], table.options
    subjects = (
        [names.find(options.asset, rest, table.what)] if options.asset else names.known(rest, _SUBJECTS)
    )
    if not subjects:
        subjects = [labels.pop("view")] if "view" in labels else names.known(rest, _VAGUE_SUBJECTS)
        subjects = subjects or ([labels.pop("name")] if "name" in labels else [])
    values = [names.find(options.column, rest, table.what)] if options.column else names.known(rest, _VALUES)
    values = (
        values or [each for each in rest if _VALUE.search(names.plain(each)) and each not in subjects][:1]
    )
    if not values and "view" in labels and not {"weight", "low"} & set(labels):
        values = [labels.pop("view")]
    if "view" in labels and "name" not in labels:
        labels["name"] = labels.pop("view")
    labels.pop("view", None)  # Then it is refused as a column that is not used.
    if not subjects or (table.column(subjects[0]).dropna().dtype.kind == "f" and not values):
        return None
    if not values and "low" not in labels:
        numeric = layout.value_columns(table, table.cells[[each for each in rest if each != subjects[0]]])
        values = [each for each in numeric if names.bare(each) not in names.COUNTERS]
        if len(values) > 1:
            return None
    return labels | {"subject": subjects[0]} | ({"value": values[0]} if values else {})


def is_sheet(table: Table, labels: dict[str, Any]) -> bool:
    """Whether a person stated these views, and no model: by their conviction, names, authors or wording."""
    if any(role in labels for role in _SIGNS_OF_A_SHEET) or "value" not in labels:
        return True
    if "confidence" in labels and names.bare(labels["confidence"]) != "confidence":
        return True
    if len(table.cells) > _FEW_ROWS:
        return False
    # Beside a ticker, a name is the company's. Beside weights, it is a model's basket.
    named = (
        "name" in labels and "weight" not in labels and names.bare(labels["subject"]) not in names.ASSETS[1:]
    )
    worded = any(
        pd.Series(texts_of(table, labels[role]), dtype="str").str.contains(pattern, case=False).any()
        for role, pattern in (("subject", _RANKED), ("value", _IN_WORDS))
    )
    confident = "confidence" in labels and table.column(labels["confidence"]).notna().any()
    return named or worded or confident or names.bare(labels["subject"]) == "view"


def read_sheet(
    table: Table, labels: dict[str, Any], reading: columns.Reading, scale: Mapping[str, float] | None
) -> Sheet:
    """Every row of a table whose columns play the roles in `labels`."""
    count, what, horizon = len(table.cells), table.what, reading.horizon
    if count > MOST_ROWS:
        raise DataError(
            f"{what} has {count:,} rows, and a sheet of stated views may have {MOST_ROWS:,}. If a model made "
            "them, give stated=False."
        )
    if table.options.assets:
        raise DataError(f"assets= cannot select from the long table {what}. Drop the other rows from it.")
    if "weight" in labels and "name" not in labels:
        raise DataError(f"The columns of {what} do not describe baskets. Give both 'view' and 'weight'.")
    columns.check_other_dates(table, labels.values(), horizon is not None or "horizon" in labels)
    columns.refuse_unused(table, labels.values(), typed=True)
    _refuse_undated(table, labels)
    heading = labels.get("value", labels.get("low"))
    columns.check_basis(table, heading, reading)
    _refuse_other_quantities(table, labels)
    blank, nothing = [""] * count, np.full(count, np.nan)
    text = {
        role: texts_of(table, labels[role]) if role in labels else blank
        for role in ("model", "name", "author", "kind", "subject", "versus", "value")
    }
    closed = np.array([bool(CLOSED.fullmatch(cell)) for cell in text["value"]])
    # A ranking may be typed where the value would be.
    moved = [not about and ">" in cell for about, cell in zip(text["subject"], text["value"], strict=True)]
    amounts = _read_values(table, labels, closed | moved)
    variances, confidences = _read_certainty(table, labels, amounts, CONVICTIONS if scale is None else scale)
    horizons = columns.read_horizons(table, labels["horizon"], horizon) if "horizon" in labels else nothing
    fields = zip(
        range(count),
        table.cells.index,
        *(_one_spelling(text[role]) for role in ("model", "name", "author")),
        [KINDS.get(names.plain(word)) for word in text["kind"]],
        [names.plain(word) == "relative" for word in text["kind"]],
        np.where(moved, text["value"], text["subject"]).tolist(),
        text["versus"],
        read_amounts(table.using(percent=None), labels["weight"], closed).low
        if "weight" in labels
        else nothing,
        closed,
        amounts.low,
        amounts.high,
        variances,
        confidences,
        [span if isinstance(span, str) else None for span in horizons],
        columns.read_expiries(table, labels["expires"]) if "expires" in labels else [pd.NaT] * count,
        strict=True,
    )
    sheet = Sheet(table, labels, amounts, [Row(*each) for each in fields], columns.period_of(heading))
    for row, word in zip(sheet.rows, text["kind"], strict=True):
        if word and row.kind is None:
            raise sheet.error(
                row, "kind", f"is not a kind of view. Use {listing(dict.fromkeys(KINDS.values()))}."
            )
        if row.horizon in _CALENDAR_DAYS and row.horizon != horizon:
            raise sheet.error(row, "horizon", "could count calendar or trading days. Write it in months.")
        if "model" in labels and not row.model:
            raise sheet.error(row, "model", "names no model. Fill it in or drop the row.")
        if len(row.subject) + len(row.versus) > MOST_CHARACTERS:
            raise DataError(
                f"A view in {what} on {row.made:%Y-%m-%d} is over {MOST_CHARACTERS:,} characters."
            )
    return sheet


def _refuse_other_quantities(table: Table, labels: dict[str, Any]) -> None:
    """A column such as "Target weight" or "Forecast price" is not one of returns, unless it was chosen."""
    name = names.bare(labels.get("value", ""))
    if _NOT_RETURNS.search(name) and "return" not in name and not (table.options.column or "kind" in labels):
        raise DataError(
            f"The values under {labels['value']!r} in {table.what} do not seem to be returns. A view states "
            "an expected return. If these do, head their column 'Value'."
        )


def _refuse_undated(table: Table, labels: dict[str, Any]) -> None:
    """A ranking has no number in its row, so with no date it would pass for a note."""
    notes = pd.DataFrame() if table.notes is None else table.notes.rename(columns=names.text_of)
    for _, row in notes.loc[:, notes.columns.isin(list(labels.values()))].iterrows():
        cells = [text for cell in row.dropna() if (text := names.text_of(cell)) and text not in row.index]
        if (len(cells) > 1 and not all(map(is_number, cells))) or any(map(_is_ranking, cells)):
            raise DataError(f"The row with {listing(cells)} in {table.what} has no date. Date it or drop it.")


def _is_ranking(text: str) -> bool:
    """A note in a full sentence is not one."""
    return ">" in text or (compares(text) and len(text.split()) <= 7)


def _one_spelling(texts: list[str]) -> list[str]:
    """Names that differ only in case or spacing are one, under their commonest spelling."""
    texts = [" ".join(text.split()) for text in texts]
    counts = Counter(texts)
    plainest = sorted(counts, key=lambda text: (counts[text], text.isascii(), -len(text), text))
    spellings = {names.folded(text): text for text in plainest}
    return [spellings[names.folded(text)] for text in texts]


def _read_values(table: Table, labels: dict[str, Any], skipped: Mask) -> Amounts:
    """The values, or the ranges that stand in their cells or in columns for the two ends."""
    none = np.zeros(len(skipped), bool)
    amounts = Amounts(np.full(len(none), np.nan), np.full(len(none), np.nan), none, none, none)
    if "value" in labels:
        amounts = read_amounts(table, labels["value"], skipped)
    if "low" not in labels and "high" not in labels:
        return amounts
    if "low" not in labels or "high" not in labels:
        raise DataError(f"A range in {table.what} needs both of the columns low and high. Add the other.")
    low, high = (read_amounts(table, labels[end], skipped, labels.get("value")) for end in ("low", "high"))
    ranged = ~np.isnan(low.low) | ~np.isnan(high.high)
    for row in np.flatnonzero(ranged & ~(low.low <= high.high))[:1]:
        raise cell_error(
            table, labels["high"], row, "must end a range that starts under low. Give both ends."
        )
    off_centre = np.abs(amounts.low + amounts.high - low.low - high.high) > 1e-9
    for row in np.flatnonzero(off_centre)[:1]:
        raise cell_error(table, labels["value"], row, "is not the middle of its row's range. Give only one.")
    ends = Amounts(low.low, high.high, *(one | other for one, other in zip(low[2:], high[2:], strict=True)))
    return Amounts(*(np.where(ranged, own, other) for own, other in zip(ends, amounts, strict=True)))


def _read_certainty(
    table: Table, labels: dict[str, Any], amounts: Amounts, scale: Mapping[str, float]
) -> tuple[Array, Array]:
    """Each row's variance and confidence. The conviction in a range is the probability that it holds."""
    errors: dict[str, Any] = {role: labels[role] for role in ("standard_error", "variance") if role in labels}
    own = pd.DataFrame(read_certainties(table, errors, labels.get("value", "")), range(len(table.cells)))
    for role in ("confidence", "probability"):
        if role in labels:
            own[role] = read_shares(table, labels[role], scale)
    ranged = amounts.low < amounts.high
    for role in own:
        problems = {
            "is negative or infinite. Correct it.": (own[role] < 0) | np.isinf(own[role]),
            f"is more than one of {listing(own)} in its row. Keep one.": own.count(axis=1) > 1,
            "stands beside a range, which already gives the error. Keep one.": ranged & (role in errors),
            "has no range in its row. Give a confidence instead.": ~ranged & (role not in CERTAINTIES),
        }
        for problem, wrong in problems.items():
            for row in np.flatnonzero(wrong & own[role].notna())[:1]:
                raise cell_error(table, labels[role], row, problem)
    own = own.reindex(columns=[*CERTAINTIES, "probability"])
    variances = own["variance"].fillna(own["standard_error"] ** 2).to_numpy(float, copy=True)
    chances = own["probability"].fillna(own["confidence"]).fillna(DEFAULT_PROBABILITY)
    for row in np.flatnonzero(ranged):
        variances[row] = range_variance(amounts.low[row], amounts.high[row], chances[row])
    return variances, np.where(ranged, np.nan, own["confidence"].to_numpy(float))

"""A forecast table of any layout as a row for each view, with its cells read. No market is needed yet."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.errors import ConfigError, DataError, listing
from blresearch.core.spans import split
from blresearch.core.units import split_heading
from blresearch.io import names
from blresearch.io.dates import to_days
from blresearch.io.forecast_columns import (
    CERTAINTIES,
    SCHEMA,
    ForecastSettings,
    Layout,
    find_layout,
    read_heading,
    span_in,
    which_kind,
)
from blresearch.io.layouts import wide
from blresearch.io.numbers import is_number
from blresearch.io.phrases import (
    DEFAULT_PROBABILITY,
    KINDS,
    MOST_CHARACTERS,
    Ranges,
    compares,
    range_variance,
    read_ranges,
)
from blresearch.io.table import Table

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
_CLOSED = r"closed?|withdrawn?|dropped|ended|cancell?ed"
_CALENDAR_DAYS = [f"{days}d" for days in (30, 60, 90, 120, 180, 270, 360, 365)]


class ForecastRow(NamedTuple):
    """One row. Its numbers are decimals over its own horizon. The defaults stand for blanks."""

    day: int
    """The position of its date among the table's."""
    asset: str
    """What it is about, as typed."""
    value: float
    versus: str = ""
    name: str = ""
    author: str = ""
    kind: str = ""
    weight: float = np.nan
    low: float = np.nan
    high: float = np.nan
    variance: float = np.nan
    confidence: float = np.nan
    horizon: str = ""
    expires: pd.Timestamp | None = None
    """The last day on which it holds."""
    closed: bool = False
    typed: str = ""
    """The value's cell, in a sheet."""
    conviction: str = ""
    """The conviction's cell, in a sheet."""
    bare: bool = False
    """Neither the value, its heading nor a setting gave a unit."""
    unclear: bool = False
    """The value is bare, and others in its column have a unit."""


class ForecastRows(NamedTuple):
    """One model's rows, oldest first."""

    frame: pd.DataFrame
    """A column for each field of `ForecastRow`. Those of numbers that the table lacks are left out."""
    dates: pd.DatetimeIndex
    """The table's distinct dates, with those on which it is blank."""
    what: str
    labels: Mapping[str, Hashable] = {}
    """The column that plays each role. A wide table has none."""
    stated: bool = False
    unit_stated: bool = True
    period: str | None = None
    """The time over which every value is earned, if the heading says. A horizon is then only a lifetime."""
    unused: Sequence[Hashable] = ()
    """As in `Layout`."""

    def error(self, row: ForecastRow, role: str, problem: str) -> DataError:
        """An error that quotes the cell of `row` in the column of a role, or else what the row is about."""
        role = role if role in (*self.labels, "value") else "asset"
        text = getattr(row, "typed" if role == "value" else role)
        cell = repr(text) if text else "The blank cell"
        if role == "value" and not self.stated:
            cell = f"{row.value:g} for {row.asset!r}"
        under = f", under {self.labels[role]!r}" if role in self.labels else ""
        return DataError(f"{cell} in {self.what}{under} on {self.dates[row.day]:%Y-%m-%d}, {problem}")

    def refuse(self, frame: pd.DataFrame, wrong: Mask | pd.Series, role: str, problem: str) -> None:
        """Raise the `error` of the first of the `wrong` rows of `frame`, if there is one."""
        for row in each_row(frame.iloc[np.flatnonzero(wrong)[:1]]):
            raise self.error(row, role if role != "name" or row.name else "asset", problem)


def each_row(frame: pd.DataFrame) -> Iterator[ForecastRow]:
    """The rows of a part of `ForecastRows.frame`."""
    fields = frame.columns.intersection(ForecastRow._fields)
    for cells in zip(*(frame[field].tolist() for field in fields), strict=True):
        yield ForecastRow(**dict(zip(fields, cells, strict=True)))


def read_forecasts(
    table: Table, chosen: Mapping[str, Sequence[str]], settings: ForecastSettings
) -> dict[str | None, ForecastRows]:
    """Each model's rows, under None if the table names no models. `chosen` has the user's headings."""
    layout = find_layout(table, chosen, settings)
    if settings.convictions is not None and not (layout and {"confidence", "probability"} & {*layout.labels}):
        raise ConfigError(f"convictions needs a sheet with a column of them, and {table.what} is not one.")
    if layout is None:
        if settings.stated:
            raise DataError(
                f"A sheet has a row for each view. Give {table.what} the columns date, view and value."
            )
        models = {model: _from_wide(part) for model, part in _wide_parts(table, chosen).items()}
    else:
        ordered = table.with_cells(table.cells.sort_index(kind="stable"))
        models = _long_parts(ordered, layout, settings)
    return {
        model: rows if model is None else rows._replace(what=f"the model {model!r} of {rows.what}")
        for model, rows in models.items()
    }


def _long_parts(table: Table, layout: Layout, settings: ForecastSettings) -> dict[str | None, ForecastRows]:
    """Each model's rows of a long table: by a column of models, or by a column of values for each."""
    if len(layout.values) > 1:
        return {str(label): _from_long(table, layout, label, settings) for label in layout.values}
    rows = _from_long(table, layout, next(iter(layout.values), None), settings)
    if "model" not in layout.labels:
        return {None: rows}
    models: dict[str | None, ForecastRows] = {}
    owners = _names(table, layout.labels["model"], required=True)
    for model, frame in rows.frame.groupby(owners, observed=True):
        days, used = pd.factorize(frame["day"])
        models[str(model)] = rows._replace(frame=frame.assign(day=days), dates=rows.dates[used])
    return dict(sorted(models.items()))


def _wide_parts(table: Table, chosen: Mapping[str, Sequence[str]]) -> dict[str | None, Table]:
    """Each model's part of a wide table: by a column of models, or by a header of model and asset."""
    cells = table.cells
    if unused := [role for role in chosen if role != "model" and not table.options.column]:
        raise ConfigError(
            f"{table.what} has no column of assets, so it cannot have one for {listing(unused)}."
        )
    if cells.columns.nlevels == 2 and not table.options.column:
        cells = cells.swaplevel(axis=1) if str(cells.columns.names[1]).lower() == "model" else cells
        return {str(model): table.with_cells(cells[model]) for model in cells.columns.unique(0)}
    if cells.columns.nlevels > 1 or table.parts:
        return {None: table}
    for heading in chosen.get("model") or names.known(cells.columns, SCHEMA.roles["model"]):
        models, rest = _names(table, names.find(heading, cells, table.what), True), table.without([heading])
        return {model: rest.with_cells(rest.cells[models == model]) for model in models.categories}
    return {None: table}


def _frame(days: Positions) -> pd.DataFrame:
    """Rows on these days, with the fields that every table has left blank."""
    blank = pd.Categorical.from_codes(np.zeros(len(days), np.int8), [""], validate=False)
    texts = dict.fromkeys(("versus", "name", "author", "kind", "horizon"), blank)
    return pd.DataFrame({"day": days, "closed": False} | texts, copy=False)


def _from_wide(table: Table) -> ForecastRows:
    frame, what, unit_stated, *_ = wide(table)
    values = frame.to_numpy()
    given = ~np.isnan(values)
    days, assets = (np.broadcast_to(at, values.shape)[given] for at in np.indices(values.shape, "i4", True))
    asset = _categorical(frame.columns).take(assets)
    rows = _frame(days).assign(asset=asset, value=values[given])
    return ForecastRows(rows, frame.index, what, unit_stated=unit_stated)


def _from_long(
    table: Table, layout: Layout, value: Hashable | None, settings: ForecastSettings
) -> ForecastRows:
    labels = layout.labels | ({} if value is None else {"value": value})
    heading = labels.get("value", labels.get("low"))
    period = read_heading(heading, table.what, layout.stated, settings)
    days, dates = pd.factorize(table.cells.index)
    frame = _frame(days)
    for role in labels.keys() & {"asset", "versus", "kind"}:
        frame[role] = _categorical(table.column(labels[role]))
    for role in labels.keys() & {"name", "author"}:
        frame[role] = _names(table, labels[role])
    if "kind" in labels:
        unknown = frame["kind"].map(lambda word: word != "" and names.plain(word) not in KINDS)
        kinds = listing(dict.fromkeys(KINDS.values()))
        table.refuse(labels["kind"], unknown, f"is not a kind of view. Use {kinds}.")
    skipped = np.zeros(len(frame), bool)
    if layout.stated:
        _refuse_undated(table, labels)
        typed = frame["typed"] = table.texts(heading) if heading else ""
        for role in labels.keys() & {"confidence"}:
            frame["conviction"] = table.texts(labels[role])
        moved = (frame["asset"] == "") & frame["typed"].str.contains(">")  # A ranking in place of a value.
        frame["asset"] = pd.Categorical(np.where(moved, typed, frame["asset"]))
        if frame["asset"].str.len().max() > MOST_CHARACTERS:
            raise DataError(f"A view in {table.what} is over {MOST_CHARACTERS:,} characters. Shorten it.")
        skipped = moved.to_numpy(bool)
    if value is not None and table.column(value).dtype.kind not in "fiu":
        closed = table.column(value).astype("str").str.strip().str.fullmatch(_CLOSED, case=False)
        frame["closed"] = closed.to_numpy(bool, na_value=False)
        skipped = skipped | frame["closed"].to_numpy()
    divisor = table.divisor(labels.get("value"))
    values = _read_values(table, labels, divisor, skipped)
    ranged = values.low < values.high
    if settings.stated is None and not layout.stated and ranged.any():
        raise which_kind(f"Some values in {table.what} are ranges.")
    frame = frame.assign(value=(values.low + values.high) / 2, bare=values.bare, unclear=values.unclear)
    if ranged.any():
        frame["low"], frame["high"] = (np.where(ranged, end, np.nan) for end in (values.low, values.high))
    frame = frame.assign(**_read_certainty(table, labels, values, divisor, settings.convictions))
    if "weight" in labels:
        frame["weight"] = read_ranges(
            table, labels["weight"], split_heading(labels["weight"]).divisor, skipped
        ).low
    if "horizon" in labels:
        frame["horizon"] = _read_horizons(table, labels["horizon"], settings.horizon, layout.stated)
    if "expires" in labels:
        frame["expires"] = _read_expiries(table, labels["expires"])
    return ForecastRows(
        frame, dates, table.what, labels, layout.stated, not values.bare.any(), period, layout.unused
    )


def _refuse_undated(table: Table, labels: Mapping[str, Hashable]) -> None:
    """A ranking has no number in its row, so with no date it would pass for a note. A sentence is a note."""
    notes = pd.DataFrame() if table.notes is None else table.notes.rename(columns=names.text_of)
    for _, row in notes.loc[:, notes.columns.isin(list(labels.values()))].iterrows():
        cells = [text for cell in row if (text := names.cell_text(cell)) and text not in row.index]
        ranks = any(">" in text or (compares(text) and len(text.split()) <= 7) for text in cells)
        if ranks or (len(cells) > 1 and not all(map(is_number, cells))):
            raise DataError(f"The row with {listing(cells)} in {table.what} has no date. Date it or drop it.")


def _categorical(cells: pd.Series | pd.Index) -> pd.Categorical:
    """Cells as text, empty where blank. The categories are in the order in which they appear."""
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    texts = list(map(names.cell_text, distinct))
    return pd.Categorical(texts, list(dict.fromkeys(texts))).take(codes)


def _names(table: Table, label: Hashable, required: bool = False) -> pd.Categorical:
    """Names that differ only in case or spacing are one, under their earliest spelling."""
    texts, first = _categorical(table.column(label)), dict[str, str]()
    table.refuse(label, (texts == "") & required, "names no model. Fill it in or drop the row.")
    spaced = [" ".join(text.split()) for text in texts.categories]
    spelt = [first.setdefault(names.folded(text), text) for text in spaced]
    return pd.Categorical(spelt, list(first.values())).take(texts.codes)


def _read_values(
    table: Table, labels: Mapping[str, Hashable], divisor: float | None, skipped: Mask
) -> Ranges:
    """The values, or the ranges that stand in their cells or in columns for the two ends."""
    blank, none = np.full(len(skipped), np.nan), np.zeros(len(skipped), bool)
    values = Ranges(blank, blank, none, none)
    if "value" in labels:
        values = read_ranges(table, labels["value"], divisor, skipped)
    if not (ends := [labels[end] for end in ("low", "high") if end in labels]):
        return values
    if len(ends) < 2:
        raise DataError(f"A range in {table.what} needs both of the columns low and high. Add the other.")
    low, high = (read_ranges(table, end, table.divisor(end) or divisor, skipped) for end in ends)
    ranged = ~np.isnan(low.low) | ~np.isnan(high.high)
    wrong = ranged & ~(low.low <= high.high)
    table.refuse(ends[1], wrong, "must end a range that starts under low. Give both ends.")
    wrong = np.abs(values.low + values.high - low.low - high.high) > 1e-9
    table.refuse(labels.get("value"), wrong, "is not the middle of its row's range. Give only one.")
    both = Ranges(low.low, high.high, low.bare | high.bare, low.unclear | high.unclear)
    return Ranges(*(np.where(ranged, own, other) for own, other in zip(both, values, strict=True)))


def _read_certainty(
    table: Table,
    labels: Mapping[str, Hashable],
    values: Ranges,
    divisor: float | None,
    scale: Mapping[str, float] | None,
) -> dict[str, Array]:
    """Each row's variance and confidence, if the table has any. Errors share the `divisor` of the values.

    The conviction in a range is the probability that it holds.
    """
    ranged, own = values.low < values.high, pd.DataFrame(index=pd.RangeIndex(len(values.low)))
    for role in (role for role in (*CERTAINTIES, "probability") if role in labels):
        label, own_unit = labels[role], split_heading(labels[role]).divisor
        if role in ("confidence", "probability"):
            own[role] = _read_shares(table, label, scale)
            stray = ~ranged & (role == "probability")
            problems = {"has no range in its row. Give a confidence instead.": stray}
        else:
            unit = own_unit or (divisor and divisor ** (2 if role == "variance" else 1))
            own[role], high, _, unclear = read_ranges(table, label, unit, np.zeros(len(ranged), bool))
            squared = np.full(len(own), role == "variance" and bool(own_unit))
            problems = {
                "could be in percent or in percent squared. Give standard errors instead.": squared,
                "has no % or bp, as others there do. Type its unit.": unclear,
                "is negative or a range. Correct it.": (own[role] < 0) | (own[role] < high),
                "stands beside a range, which already gives the error. Keep one.": ranged,
            }
        problems[f"is more than one of {listing(own)} in its row. Keep one."] = own.count(axis=1) > 1
        for problem, wrong in problems.items():
            table.refuse(label, wrong & own[role].notna(), problem)
    found = {"confidence": np.where(ranged, np.nan, own["confidence"])} if "confidence" in own else {}
    if labels.keys() & {"standard_error", "variance"} or ranged.any():
        own = own.reindex(columns=[*CERTAINTIES, "probability"])
        found["variance"] = own["variance"].fillna(own["standard_error"] ** 2).to_numpy(float, copy=True)
        chances = own["probability"].fillna(own["confidence"]).fillna(DEFAULT_PROBABILITY)[ranged]
        low, high = values.low[ranged], values.high[ranged]
        found["variance"][ranged] = list(map(range_variance, low, high, chances))
    return found


def _read_shares(table: Table, label: Hashable, scale: Mapping[str, float] | None) -> Array:
    """Confidences or probabilities from 0 to 1, typed as numbers or as the words of `scale`."""
    said, unit = np.full(len(table.cells), np.nan), split_heading(label).divisor
    if scale is not None or table.column(label).dtype.kind != "f":
        scale, texts = scale or CONVICTIONS, _categorical(table.column(label))
        words = {_word(word): share for word, share in scale.items()}
        said = np.array([words.get(_word(text), np.nan) for text in texts.categories])[texts.codes]
        cells = pd.Series(texts.categories, dtype="str")
        worded = cells.mask(cells.str.contains(r"\d"), "")
        unread = table.parse(worded)
        # Elsewhere "none" marks a blank, but here it may mean no conviction at all.
        unknown = (unread.unreadable | cells.eq("none").to_numpy(bool))[texts.codes] & np.isnan(said)
        remedy = f"Use {listing(scale, most=12)}, a number, or convictions=."
        table.refuse(label, unknown, f"is not on the scale. {remedy}")
    low, high, *_ = read_ranges(table, label, unit, ~np.isnan(said))
    if unit and not (low > 0.01).any():
        remedy = "Write 60 for sixty percent, or take the unit out of the heading."
        table.refuse(label, low > 0, f"would be 1% or less. {remedy}")
    remedy = "Write 0.6 or 60% for sixty percent, or give your own scale with convictions=."
    wrong = (low < high) | (low < 0) | (low > 1)
    table.refuse(label, wrong, f"is a confidence above 1, below 0 or a range. {remedy}")
    return np.where(np.isnan(said), low, said)


def _word(text: str) -> str:
    """Marks such as "++" and numbers are kept as they are, and "Very-high" is "very high"."""
    return names.plain(text) if any(map(str.isalpha, text)) else text.strip()


def _read_horizons(table: Table, label: Hashable, setting: int | str | None, stated: bool) -> pd.Categorical:
    """Each row's horizon as a span. A bare number needs a heading such as "Horizon (months)"."""
    texts = _categorical(table.column(label))
    unit = next((unit for unit in ("day", "week", "month", "year") if unit in names.plain(label)), "")
    spans = [span_in(text + unit * text[-1:].isdigit()) or "" for text in texts.categories]
    horizons = pd.Categorical(spans).take(texts.codes)
    if setting is None or len(spans) > 1:  # One remark, such as "next month", is settled by the setting.
        problem = 'is not a length of time. Write one like "6m" or, for all rows, give horizon="1m".'
        table.refuse(label, (horizons == "") & (texts != ""), problem)
    doubtful = horizons.isin([span for span in _CALENDAR_DAYS if stated and span != setting])
    table.refuse(label, doubtful, "could count calendar or trading days. Write it in months.")
    return horizons


def _read_expiries(table: Table, label: Hashable) -> pd.DatetimeIndex:
    """The last day on which each row holds; NaT where its cell is blank. A cell may be a span, too."""
    days, wrong = to_days(table.column(label), table.options, table.what)
    made, last = table.cells.index, days.to_numpy(copy=True)
    for row, text in wrong.items():
        if (span := span_in(text)) is None or (count := split(span)[0]) % 1 or count > 1200:
            raise table.error(label, row, "is not a date. Write the last day on which the view holds.")
        unit = {"d": "days", "w": "weeks", "m": "months", "y": "years"}[split(span)[1]]
        last[row] = made[row] + pd.DateOffset(**{unit: int(count)}) - pd.Timedelta(days=1)
    table.refuse(label, last < made, "is before the view was made. Correct one of the dates.")
    return pd.DatetimeIndex(last)

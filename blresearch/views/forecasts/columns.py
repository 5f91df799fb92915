"""What each column of a table of forecasts means. One that could change a view is used or refused."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from blresearch.data.reading import layout, names
from blresearch.data.reading.dates import to_days
from blresearch.data.reading.table import Table, holds_dates, sample
from blresearch.errors import DataError, listing
from blresearch.spans import split
from blresearch.views.forecasts.conventions import Units

FORECASTS = layout.Role(
    "forecasts", ("value", "forecast", "expectedreturn", "prediction", "predictedreturn", "pred", "mu")
)
CERTAINTIES = ("standard_error", "variance", "confidence")
_HEADINGS = {
    "model": "model modelname forecaster",
    "view": "view basket",
    "versus": "versus vs against relativeto comparedto comparedwith",
    "weight": "weight",
    "standard_error": "standarderror stderr stderror se",
    "variance": "variance",
    "confidence": "confidence conviction",
    "horizon": "horizon timehorizon horizondays horizonweeks horizonmonths horizonyears",
    "expires": "expires expiry expiration expirydate expirationdate expireson until validuntil validto "
    "validthrough",
}
SHEET_HEADINGS = {
    "name": "name viewname title label theme",
    "author": "author owner who member proposedby proposer",
    "kind": "kind type viewtype",
    "low": "low lower lowerbound min minimum",
    "high": "high upper upperbound max maximum",
    "probability": "probability",
}
"""The further columns of a sheet of stated views."""
# These describe a row, its asset or what followed, and so cannot change what the view says.
_REMARKS = re.compile(
    r"(notes?|comments?|remarks?|rationale|reason(ing)?|thesis|description|source|company(name)?|sector"
    r"|industry|country|region|exchange|assetclass|category|version|fold)\d*|(actual|reali[sz]ed|outcome).*"
)
_MEANINGFUL = re.compile(
    r"direction|side|sign|stance|status|active|enabled|include|scale|multiplier|units?|benchmark|probability"
    r"|conviction|certainty|uncertainty|low(er)?|high(er)?|upper|std(dev)?|sd|sigma|omega"
)
_TARGET = re.compile(r"target|(\b|_)end(\b|_)|horizon", re.IGNORECASE)
_SPAN = re.compile(r"(\d+(?:\.\d+)?)[ -]?([dwmqy])(?:ay|eek|k|onth|o|th|uarter|tr|ear|r)?s?")
_SPAN_WORDS = {"monthly": "1m", "quarterly": "3m", "annual": "1y", "yearly": "1y", "weekly": "1w"}
_PERIODS = {
    "1y": r"annual|\bann\b|yearly|\bp\.? ?a\b|\b(a|per) (year|annum)|/ ?y(ea)?r",
    "3m": r"quarterly|\b(a|per) quarter",
    "1m": r"monthly|\b(a|per) month",
    "1w": r"weekly|\b(a|per) week",
    "1d": r"daily|\b(a|per) day",
}


class Reading(NamedTuple):
    """The settings of a `ForecastTable` that say how its values are read, and how long they last."""

    horizon: int | str | None
    units: Units | None
    max_age: int | str | None


def find_roles(table: Table, roles: dict[str, str] = _HEADINGS) -> dict[str, Any]:
    """The label of the column that plays each role, for the roles that the table has."""
    found = {}
    for role, headings in roles.items():
        labels = names.known(table.cells.columns, headings.split())
        if len(labels) > 1:
            raise DataError(f"{listing(labels)} in {table.what} mean the same. Keep one of these columns.")
        if labels:
            found[role] = labels[0]
    return found


def without(table: Table, ignored: Iterable[str]) -> Table:
    """The table less the columns that the user said to pass over."""
    labels = [names.find(name, table.cells.columns, table.what) for name in ignored]
    return table.with_cells(table.cells.drop(columns=labels)) if labels else table


def refuse_unused(table: Table, used: Iterable[Any], typed: bool) -> None:
    """Refuse a column that is not `used` and might change the views.

    A model's table may carry other numbers, such as its features. In one that a person `typed`, they count.
    """
    rest = table.cells.drop(columns=list(used))
    roles = ["asset", "value", *_HEADINGS, *(SHEET_HEADINGS if typed else ())]
    numeric = set(layout.value_columns(table, rest))
    harmless = (*names.ASSETS, *names.VAGUE_ASSETS, *names.COUNTERS, *names.DATE_PARTS)
    for label, column in rest.items():
        name = names.bare(label)
        if not sample(column) or name in harmless or _REMARKS.fullmatch(name) or holds_dates(column):
            continue
        if typed or label not in numeric or _MEANINGFUL.fullmatch(name):
            raise DataError(
                f"The column {label!r} in {table.what} has no meaning here, and might change the views. "
                f"Rename it as one of {listing(roles, most=20)}, or give ignore=[{label!r}]."
            )


def check_other_dates(table: Table, used: Iterable[Any], horizon_stated: bool) -> None:
    """Tables often date both the making of a forecast and its target, and either may be called date."""
    for label, column in table.cells.drop(columns=list(used)).items():
        if not holds_dates(column):
            continue
        days = to_days(column, table.options, table.what)[0]
        gaps = (days - table.cells.index).days.dropna()
        if not gaps.any():
            continue
        if _TARGET.search(str(label)):
            if not horizon_stated and not 330 < (gap := np.median(gaps)) < 400:
                span = f"{round(gap / 30.4)}m" if gap > 25 else f"{max(round(gap * 5 / 7), 1)}d"
                raise DataError(
                    f"{label!r} in {table.what} is about {gap:g} days after each forecast. If the values are "
                    f'returns over that time, give horizon="{span}"; if they are annualised, horizon="1y".'
                )
        elif table.options.date is None:
            raise DataError(
                f"{label!r} in {table.what} is a second column of dates. Keep only the one that says "
                "when each forecast was made or, for a file, name it with date=."
            )


def period_of(heading: Any) -> str | None:
    """The time over which values are earned, if a heading such as "Return (% p.a.)" or "pred_1m" says."""
    words = str(heading).lower().replace("_", " ")
    spans = (span_of(match[0]) for match in _SPAN.finditer(words) if not words[match.end() :][:1].isalpha())
    return next((span for span, said in _PERIODS.items() if re.search(said, words)), next(spans, None))


def check_basis(table: Table, heading: Any, reading: Reading) -> None:
    """A heading that speaks of total returns or of alphas must not be read as excess returns unasked."""
    words = str(heading).lower().replace("_", " ")
    said = re.search(r"total|alpha|\bactive|residual|benchmark", words)
    if said and reading.units is None:
        raise DataError(
            f"The values under {heading!r} in {table.what} may not be excess returns. "
            f'Give units="{"total" if said[0] == "total" else "alpha"}", or units="excess" if they are.'
        )


def texts_of(table: Table, label: Any) -> list[str]:
    """A column's cells as text, empty where blank."""
    return ["" if pd.isna(cell) else names.text_of(cell) for cell in table.column(label)]


def cell_error(table: Table, label: Any, row: int, problem: str) -> DataError:
    """An error that quotes one cell, and names its column and its row's date."""
    cell = table.column(label).iloc[row]
    text = "" if pd.isna(cell) else names.text_of(cell)
    return DataError(
        f"{repr(text) if text else 'The blank cell'} in {table.what}, under {label!r} on "
        f"{table.cells.index[row]:%Y-%m-%d}, {problem}"
    )


def span_of(text: str, heading: Any = "") -> str | None:
    """A cell such as "6 months" as a span. A bare number needs a heading such as "Horizon (months)"."""
    text = text.lower().replace(",", ".")
    if unit := re.search("day|week|month|year", names.plain(heading)):
        text += unit[0] * text[-1:].isdigit()
    match = _SPAN.fullmatch(_SPAN_WORDS.get(text, text))
    return match[1] + match[2] if match and float(match[1]) else None


def read_horizons(table: Table, label: Any, setting: int | str | None) -> Any:
    """Each row's horizon as a span, in a categorical. A blank cell is missing."""
    codes, texts = table.keys(label, blank_ok=True, assets=False)
    spans = [span_of(str(text), label) for text in texts]
    for code, text in enumerate(texts):
        # One remark, such as "next month", is settled by the setting.
        if spans[code] is None and text != "" and (setting is None or len(texts) > 1):
            problem = 'is not a length of time. Write one like "6m" or, for all rows, give horizon="1m".'
            raise cell_error(table, label, int(np.argmax(codes == code)), problem)
    return pd.Categorical(spans).take(codes)


def read_expiries(table: Table, label: Any) -> pd.DatetimeIndex:
    """The last day on which each row holds; NaT where its cell is blank. A cell may be a span, too."""
    days, wrong = to_days(table.column(label), table.options, table.what)
    made, last = table.cells.index, days.to_numpy(copy=True)
    for row, text in wrong.items():
        if (span := span_of(text)) is None or (count := split(span)[0]) % 1 or count > 1200:
            raise cell_error(table, label, row, "is not a date. Write the last day on which the view holds.")
        unit = {"d": "days", "w": "weeks", "m": "months", "y": "years"}[split(span)[1]]
        last[row] = made[row] + pd.DateOffset(**{unit: int(count)}) - pd.Timedelta(days=1)
    for row in np.flatnonzero(last < made)[:1]:
        raise cell_error(table, label, row, "is before the view was made. Correct one of the dates.")
    return pd.DatetimeIndex(last)

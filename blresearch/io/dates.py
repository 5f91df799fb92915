"""Dates in any usual spelling, as naive days. A month, quarter or year stands for its last day."""

import calendar
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date, timedelta
from itertools import takewhile

import numpy as np
import pandas as pd

from blresearch.core.errors import DataError
from blresearch.io.file import OptionError, Options
from blresearch.io.names import text_of

# How each month's name starts in English, German, French, Spanish, Italian, Dutch and Portuguese.
_STARTS = (
    "jan jän ene gen, feb fév fev, mar mär mrz mrt maa, apr avr abr, may mai mei mag, jun juin giu, "
    "jul juil lug, aug aoû aou ago, sep set, oct okt ott out, nov, dec dez déc dic"
)
_MONTHS = {start: month for month, starts in enumerate(_STARTS.split(","), 1) for start in starts.split()}
_NAME = rf"(?P<name>{'|'.join(_MONTHS)})[a-zç]*\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_TIME = r"(?:(?:t|,? +)\d\d?:\d\d[\d:.]*(?: ?[ap]m)?(?: ?(?:z|[a-z]{3,4}|[+-]\d\d:?(?:\d\d)?))?)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_SPELLINGS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<year>\d{{4}})[-/.年년] ?(?P<month>\d\d?)[-/.月월] ?(?P<day>\d\d?)[.日일]?{_TIME}",
        rf"(?P<first>\d\d?)(?P<mark>[-/.]) ?(?P<second>\d\d?)[-/.] ?{_YEAR}\.?{_TIME}",
        rf"{_WEEKDAY}(?P<day>\d\d?)(?:st|nd|rd|th|\.)?[-/ ]?{_NAME}[-/, ]*{_YEAR}{_TIME}",
        rf"{_WEEKDAY}{_NAME}[-/ ](?P<day>\d\d?)(?:st|nd|rd|th)?[-/, ]+{_YEAR}{_TIME}",
        rf"(?P<year>\d{{4}})[-/ ]?{_NAME}(?:[-/ ](?P<day>\d\d?))?",
        rf"{_NAME}[-/ ]{_YEAR}",
        r"(?P<year>\d{4})[-/m年](?P<month>\d\d?)月?",
        r"(?P<month>\d\d?)[-/](?P<year>\d{4})",
        r"(?P<year>\d{4})[- ]?q(?P<quarter>[1-4])",
        r"q(?P<quarter>[1-4])[-/ ]?(?P<year>\d{4})",
        r"\d{4}-\d\d-\d\d/(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)",  # pandas' weekly periods
    )
]
_NUMBER = re.compile(r"-?\d*[.,]?\d*")
_ISO = rf"\d{{4}}-\d\d-\d\d{_TIME}"
_COMPACT = re.compile(r"(?P<year>(?:18|19|20)\d\d)(?:(?P<month>[01]\d)(?P<day>[0-3]\d)?)?")
_BARE_YEAR = re.compile(r"(?:18|19|20)\d\d")
_SERIAL = re.compile(r"[1-6]\d{4}(?:\.\d+)?")
_EPOCH = re.compile(r"\d{9,10}(?P<milliseconds>\d{3})?")
# SAS and Stata count days from 1960, so their dates are below this; a spreadsheet's are above it from 1982.
_LEAST_SERIAL = 30_000


class UndatedError(DataError):
    """A table has no dates at all."""


def _spelt(text: str) -> re.Match[str] | None:
    if _NUMBER.fullmatch(text):  # Most cells are, and no spelling is.
        return None
    return next((match for spelling in _SPELLINGS if (match := spelling.fullmatch(text))), None)


def is_date(text: str) -> bool:
    """Whether a cell is spelt as a date and as nothing else."""
    return _spelt(text) is not None


def may_be_date(text: str) -> bool:
    """Whether a cell is a date, or a number that could stand for one, such as 20240131."""
    return is_date(text) or any(pattern.fullmatch(text) for pattern in (_COMPACT, _SERIAL, _EPOCH))


def is_day(text: str) -> bool:
    """Whether a cell is spelt as a date, or is one such as 20240131, which no identifier resembles."""
    return is_date(text) or (len(text) == 8 and _COMPACT.fullmatch(text) is not None)


def start_of_dates(labels: Sequence[str], years: bool = False) -> int | None:
    """Where the dates begin in a row that ends in two or more of them; None for any other row.

    With `years`, bare years count too, if each follows or precedes the one before.
    """

    def ending(is_one: Callable[[str], object]) -> list[int]:
        filled = (at for at in reversed(range(len(labels))) if labels[at])
        return list(takewhile(lambda at: is_one(labels[at]), filled))

    found = ending(is_day)
    if years and not found and (found := ending(_BARE_YEAR.fullmatch)):
        found *= set(np.diff([int(labels[at]) for at in found])) in ({1}, {-1})
    return found[-1] if len(found) > 1 else None


def to_days(values: Iterable[object], options: Options, what: str) -> tuple[pd.DatetimeIndex, dict[int, str]]:
    """The day of each value, and the text of those that are neither dates nor blank, by position."""
    index = pd.Index(values)
    if isinstance(index.dtype, pd.ArrowDtype) and index.dtype.kind == "M":
        index = pd.DatetimeIndex(index.array.__arrow_array__().to_pandas())
    if isinstance(index, pd.PeriodIndex):
        index = index.end_time
    if isinstance(index, pd.DatetimeIndex):
        return _local_days(index, options, what), {}
    codes, distinct = pd.factorize(index)
    texts = [text_of(value) for value in distinct.tolist()]
    days = _parse(texts, options, what)
    days = days.where(days.year >= 1600)  # An earlier year is a slip of the hand.
    unread = np.array([bool(text) for text in texts] + [False]) & np.append(days.isna(), False)
    wrong = {int(row): texts[codes[row]] for row in np.flatnonzero(unread[codes])}
    return days.take(codes, fill_value=pd.NaT, allow_fill=True), wrong


def _local_days(times: pd.DatetimeIndex, options: Options, what: str) -> pd.DatetimeIndex:
    if options.timezone is not None:
        if times.tz is None:
            raise DataError(f"The dates in {what} have no zone to convert from. Leave timezone= out.")
        try:
            times = times.tz_convert(options.timezone)
        except (KeyError, ValueError):
            raise DataError(f"{options.timezone!r} is not a zone. Write one like 'Asia/Tokyo'.") from None
    local = times.tz_localize(None)
    days = local.normalize()
    if options.timezone is None and str(times.tz) == "UTC" and (local != days).any():
        weekdays = set(days.day_of_week)
        if {6, 0, 1, 2, 3} == weekdays:
            raise OptionError(
                f"The times in {what} are in UTC and fall on Sundays but never on Fridays, so each may be a "
                "day early. Give the exchange's zone, as in timezone='Asia/Tokyo' (tz_convert for a frame)."
            )
    return days.as_unit("us").rename("date")


def _parse(texts: list[str], options: Options, what: str) -> pd.DatetimeIndex:
    sample = next((text for text in texts if may_be_date(text)), "")
    in_utc = sample.endswith(("Z", "+00:00")) and not any(text.endswith("+01:00") for text in texts)
    if options.date_format is not None:
        try:
            times = pd.to_datetime(texts, format=options.date_format, errors="coerce")
        except (ValueError, re.error) as error:
            raise DataError(f"Cannot read the dates in {what} with that date_format: {error}") from None
    elif _EPOCH.fullmatch(sample):
        counts = pd.to_numeric(pd.Index(texts), errors="coerce")
        times = pd.to_datetime(counts, unit="ms" if len(sample) > 10 else "s", utc=True, errors="coerce")
    elif sample[:4].isdecimal() and ":" in sample and (in_utc or options.timezone is not None):
        times = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce")
    elif (strings := pd.Index(texts, dtype="str")).str.fullmatch(_ISO, case=False).all():
        times = pd.to_datetime(strings.str[:10], format="%Y-%m-%d", errors="coerce")
    else:
        times = pd.DatetimeIndex(np.array(_calendar_days(texts, options.dayfirst, what), "M8[D]"))
    return _local_days(times, options, what)


def _calendar_days(texts: list[str], dayfirst: bool | None, what: str) -> list[date | None]:
    serials = [float(text) if _SERIAL.fullmatch(text) else 0 for text in texts]
    if max(serials, default=0) >= _LEAST_SERIAL:
        return [date(1899, 12, 30) + timedelta(int(serial)) if serial else None for serial in serials]
    matches = [_spelt(text) or _COMPACT.fullmatch(text) for text in texts]
    unordered = [match for match in matches if match and "first" in match.re.groupindex]
    if unordered and dayfirst is None:
        dayfirst = _day_comes_first(unordered, [match for match in matches if match], what)
    latest = date.today().year + 1
    days = [match and _day(match.groupdict(), bool(dayfirst), latest) for match in matches]
    if unordered and all(len(match["year"]) == 2 for match in unordered):
        _refuse_year_first(unordered, [day for day in days if day], what)
    return days


def _day_comes_first(unordered: list[re.Match[str]], everything: list[re.Match[str]], what: str) -> bool:
    other = next((match for match in everything if match.re is not unordered[0].re), None)
    if other is not None:
        raise OptionError(
            f"The dates in {what} are spelt in two ways, as {unordered[0][0]!r} and {other[0]!r}; a "
            "spreadsheet may have swapped day and month in some. Check them, then give dayfirst=True or "
            "False."
        )
    by_day = next((match[0] for match in unordered if int(match["first"]) > 12), None)
    by_month = next((match[0] for match in unordered if int(match["second"]) > 12), None)
    if by_day and by_month:
        raise DataError(f"In {what}, {by_day!r} has the day first and {by_month!r} the month. Use one order.")
    doubtful = next((match for match in unordered if int(match["first"]) != int(match["second"])), None)
    # Dots put the day first. A later row that says otherwise must not change what the earlier ones meant.
    earliest = min(unordered, key=lambda match: [int(match[part]) for part in ("year", "first", "second")])
    dotted = doubtful is not None and doubtful["mark"] == "." and int(earliest["second"]) <= 12
    if doubtful is None or by_day or dotted != bool(by_month):
        return not by_month
    # The first of every month, and not the first twelve days of every January.
    firsts, seconds, years = (
        {int(match[part]) for match in unordered} for part in ("first", "second", "year")
    )
    if len(years) > 1 and {1} in (firsts, seconds) and len(firsts | seconds) == 12:
        return firsts == {1}
    raise OptionError(
        f"The dates in {what}, such as {doubtful[0]!r}, could have the day or the month first. "
        "Give dayfirst=True or dayfirst=False."
    )


def _refuse_year_first(matches: list[re.Match[str]], days: list[date], what: str) -> None:
    """Read as day, month and year, 24/01/30 and 24/01/31 would be a year apart."""
    first, last = ({int(match[part]) for match in matches} for part in ("first", "year"))
    valid = all(int(match["second"]) <= 12 and 1 <= int(match["year"]) <= 31 for match in matches)
    in_order = days in (sorted(days), sorted(days, reverse=True))
    if valid and len(days) > 2 and (not in_order or len(first) < len(last) == len(matches)):
        raise OptionError(
            f"The dates in {what}, such as {matches[0][0]!r}, could have the year first or last. "
            "Give their format, such as date_format='%y/%m/%d'."
        )


def _day(parts: dict[str, str], dayfirst: bool, latest_year: int) -> date | None:
    year, month, day = int(parts["year"]), int(parts.get("month") or 12), parts.get("day")
    if len(parts["year"]) == 2:
        year += 2000 if 2000 + year <= latest_year else 1900
    if "first" in parts:
        day, month = parts["first" if dayfirst else "second"], int(parts["second" if dayfirst else "first"])
    elif "name" in parts:
        month = _MONTHS.get(parts["name"].casefold(), 13)
    elif "quarter" in parts:
        month = 3 * int(parts["quarter"])
    try:
        return date(year, month, int(day) if day else calendar.monthrange(year, month)[1])
    except ValueError:
        return None

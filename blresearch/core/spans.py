"""Lengths of time, written as a number of bars or as "3y", "6m", "2w" or "21d"."""

import re
from functools import lru_cache
from numbers import Integral
from typing import Annotated

from pydantic import PlainValidator

from blresearch.core.errors import ConfigError

EXPANDING = "expanding"
_SPAN = re.compile(r"(\d+(?:\.\d+)?)([dwmqy])")
_TRADING_DAYS = 252


def is_daily(periods_per_year: float) -> bool:
    """Whether a bar is a day, of a five- or a seven-day week."""
    return periods_per_year >= 200


def split(span: str) -> tuple[float, str]:
    """The count and the unit of a span. Quarters come back as months."""
    match = _SPAN.fullmatch(str(span).lower())
    if match is None:
        raise ConfigError(f"{span!r} is not a span. Give a number of bars, or '21d', '2w', '6m' or '3y'.")
    count, unit = float(match[1]), match[2]
    return (3 * count, "m") if unit == "q" else (count, unit)


@lru_cache(maxsize=256)
def to_bars(span: int | str, periods_per_year: float) -> int:
    """The fixed number of bars in a span. A span above zero is at least one bar."""
    if isinstance(span, Integral):
        return int(span)
    count, unit = split(str(span))
    daily = is_daily(periods_per_year)
    per_unit = {
        "d": 1 if daily else periods_per_year / _TRADING_DAYS,
        "w": round(periods_per_year / 52) if daily else periods_per_year / 52,
        "m": periods_per_year / 12,
        "y": periods_per_year,
    }[unit]
    return max(1, round(count * per_unit)) if count else 0


def default_window(periods_per_year: float) -> str:
    """The estimation window when none is given."""
    return "3y" if is_daily(periods_per_year) else "5y"


def lag_bars(lag: int | str | None, periods_per_year: float) -> int:
    """The bars from a decision to its trade. When none is given: 1 on daily bars, and 0 on coarser ones."""
    return int(is_daily(periods_per_year)) if lag is None else to_bars(lag, periods_per_year)


def _offset(value: object) -> int | str:
    text = str(value).strip().lower().replace(" ", "").removesuffix(".0")
    if text.isdecimal():
        return int(text)
    split(text)
    return text


def _span(value: object) -> int | str:
    span = _offset(value)
    if to_bars(span, _TRADING_DAYS) == 0:
        raise ConfigError("must be longer than zero.")
    return span


def _window(value: object) -> int | str:
    return EXPANDING if str(value).lower() == EXPANDING else _span(value)


Offset = Annotated[int | str, PlainValidator(_offset)]
"""A span that may be zero."""
Span = Annotated[int | str, PlainValidator(_span)]
Window = Annotated[int | str, PlainValidator(_window)]
"""A span, or "expanding"."""

"""Units. Every number is a decimal inside the package: 0.05 is 5%.

This module reads the unit that a heading states, and refuses numbers that were typed in percent.
"""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from blresearch.core.arrays import Array, Mask
from blresearch.core.errors import ConfigError, DataError

PERCENT = 100.0
BASIS_POINTS = 10_000.0
_LARGEST_VARIANCE = 10.0  # A volatility of 316% a year.

# BP and PCT in capitals are tickers, and the 2.5% in a bond's name is its coupon.
_UNIT = (
    r"(?:in[ _])?(?:(?P<percent>(?<![\d])(?<!\d )%|per ?cent(?:age)?|(?-i:[Pp]ct))"
    r"|(?-i:[Bb]p)|bps|basis[ _]points?)"
)
_HINT = re.compile("%|cent|pct|bp|basis", re.IGNORECASE)
_PERIOD = r"(?:,? ?(?:p\.? ?a\.?|a year|per year|per annum|/ ?y(?:ea)?r|annual(?:i[sz]ed)?))?"
_HEADINGS = [
    re.compile(pattern, re.IGNORECASE | re.DOTALL)
    for pattern in (
        rf"(?P<name>.*?)\s*[(\[]\s*(?:annual(?:i[sz]ed)?,? )?{_UNIT}{_PERIOD}\s*[)\]]",
        rf"(?P<name>.*?)(?:[\s_,]+|(?=%)){_UNIT}{_PERIOD}",
        r"(?P<percent>%|percent(?:age)?[ _]|(?-i:[Pp]ct)[ _]) ?(?P<name>.+)",
    )
]
_FULL_WIDTH = str.maketrans("（）［］％", "()[]%")


class Heading(NamedTuple):
    """A column's heading, split into its name and its unit."""

    name: str
    """The heading without its unit."""
    divisor: float | None = None
    """What turns the column's numbers into decimals: 100, 10,000, or None if no unit is stated."""


def split_heading(label: object) -> Heading:
    """The name and the unit in a heading such as "Value (%)", "cost_bps" or "% of assets"."""
    text = str(label).strip()
    usual = text.translate(_FULL_WIDTH)
    if _HINT.search(usual):  # Most of a wide table's thousands of tickers stop here.
        for pattern in _HEADINGS:
            if match := pattern.fullmatch(usual):
                return Heading(match["name"], PERCENT if match["percent"] else BASIS_POINTS)
    return Heading(text)


def _as_decimal(value: float) -> str:
    return f"For {value:g}%, write {value / PERCENT:g}."


def check_decimal(name: str, values: ArrayLike | None, below: float = 1.0, remedy: str = "") -> None:
    """Refuse a setting that was probably typed in percent: one of its `values` is as large as `below`."""
    numbers = np.ravel(np.asarray([] if values is None else values, float))
    for value in numbers[np.isfinite(numbers) & (np.abs(numbers) >= below)][:1]:
        raise ConfigError(f"{name} is a decimal. {_as_decimal(value)} {remedy}".strip())


def typical_size(values: ArrayLike) -> float:
    """The median absolute value, leaving out NaN. It is 0 if there is none."""
    sizes = np.abs(np.ravel(np.asarray(values, float)))
    sizes = sizes[~np.isnan(sizes)]
    return float(np.median(sizes)) if len(sizes) else 0.0


def check_typical(what: str, values: ArrayLike, below: float = 1.0, remedy: str = "") -> None:
    """Refuse data, such as "the means", whose typical size is as large as `below`. A few may be larger."""
    if (typical := typical_size(values)) >= below:
        raise DataError(
            f"{what[:1].upper()}{what[1:]} look like percent: a typical one is {typical:.3g}. "
            f"{_as_decimal(float(f'{typical:.3g}'))} {remedy}".strip()
        )


def check_variances(what: str, variances: ArrayLike) -> None:
    """Refuse annual variances, such as those of "the covariance", that were probably in percent squared."""
    if typical_size(variances) > _LARGEST_VARIANCE:
        raise DataError(
            f"{what[:1].upper()}{what[1:]} looks like percent squared. "
            f"Divide it by {PERCENT**2:,.0f} to get decimals."
        )


def may_be_percent_with_cash(weights: Array) -> Mask:
    """Whether each row could be percent that leave cash: whole or half numbers that add up to 50 to 99."""
    totals, round_numbers = weights.sum(axis=1), (2 * weights == np.round(2 * weights)).all(axis=1)
    return round_numbers & (totals >= PERCENT / 2) & (totals <= PERCENT - 1)

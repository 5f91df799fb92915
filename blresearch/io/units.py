"""Values that cannot be what they are said to be: percent for decimals, prices for returns, and so on."""

import re

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Mask
from blresearch.core.errors import DataError, listing
from blresearch.core.units import PERCENT, typical_size

# The typical asset of a panel of small coins has a volatility near 100%; a bond fund in percent, 300%.
_MOST_VOLATILITY = 2.0
# Above any dollar, euro, sterling or yen bill rate on record.
MOST_RATE = 0.2
_MANY_CHANGES = 12
IF_MEANT = ' If that is right, read the file with percent=False, or give the market skip_checks=["units"].'
_OTHER_FIELD = re.compile(r"(dividend|div|dvd)[ _.]*(yield|yld)|\bvolume$", re.IGNORECASE)
MOST_BAR_COLUMNS = 16
_FEWEST_BARS = 20  # In fewer rows, assets can look like bars by chance, unless a volume stands beside them.
_NEARLY_ALL = 0.9  # Vendors' bars have bad rows, and closing auctions outside the day's range.
_WIDEST_RANGE = 8.0  # In mean moves from close to close. A random walk's is 2.
_LEAST_JUMP = 0.28  # Of the close's place in the range, from bar to bar. A place drawn evenly gives 1/3.
_TO_DECIMALS = "divide by 100, or read the file with percent=True."


def first_cell(frame: pd.DataFrame, wrong: Mask) -> str:
    """The earliest of the `wrong` cells, for a message."""
    row = int(wrong.any(axis=1).argmax())
    column, others = int(wrong[row].argmax()), np.count_nonzero(wrong) - 1
    more = f" (and {others:,} more)" if others else ""
    return (
        f"{frame.iat[row, column]:g} for {str(frame.columns[column])!r} on {frame.index[row]:%Y-%m-%d}{more}"
    )


def extremes(frame: pd.DataFrame, what: str) -> tuple[float, float]:
    """The least and the greatest value, which must exist and be finite."""
    values = frame.to_numpy()
    least, most = (float(pick.reduce(values, axis=None, initial=np.nan)) for pick in (np.fmin, np.fmax))
    if np.isnan(least):
        raise DataError(f"Every value in {what} is missing. Check what was saved or selected.")
    if np.isinf(least) or np.isinf(most):
        raise DataError(
            f"Infinite value in {what}: {first_cell(frame, np.isinf(values))}. Correct it or leave it blank."
        )
    return least, most


def check_not_negative(table: pd.DataFrame, noun: str, what: str) -> None:
    """Refuse a table that is empty, or has a value that is infinite or below zero."""
    if extremes(table, what)[0] < 0:
        raise DataError(
            f"A {noun} in {what} is negative: {first_cell(table, table.to_numpy() < 0)}. Correct it."
        )


def look_like_bars(values: Array) -> bool:
    """Whether columns, in order of date, seem one asset's high, low and close, or its price and volume."""
    usable = np.isfinite(values) & (values > 0)
    columns = usable.mean(axis=0) > 0.5
    values = values[usable[:, columns].all(axis=1)][:, columns]
    if min(values.shape) < 2 or len(values) < 3:
        return False
    logs = np.log(values)
    steps, enough = np.abs(np.diff(logs, axis=0)), len(values) >= _FEWEST_BARS
    moves = steps.mean(axis=0)
    volumes = (values % 1 == 0).all(axis=0) & (np.median(steps, axis=0) > 0.1) & (moves > 5 * moves.min())
    # A price wanders, and a volume comes back: it is little further off after ten bars than after one.
    if enough and (volumes & (np.abs(logs[10:] - logs[:-10]).mean(axis=0) < 2 * moves)).any():
        return True
    some = logs[:: len(logs) // 100 + 1]
    above = (some[:, :, None] >= some[:, None, :] - 1e-6).mean(axis=0) >= _NEARLY_ALL
    np.fill_diagonal(above, False)
    # The more columns there are, the likelier it is that three of them fit by chance.
    telling = volumes.any() or (enough and len(values) >= 6 * values.shape[1])
    for high, close, low in np.argwhere(above[:, :, None] & above[None] & telling):
        ranges = logs[:, high] - logs[:, low]
        with np.errstate(divide="ignore", invalid="ignore"):
            places = np.clip(np.nan_to_num((logs[:, close] - logs[:, low]) / ranges), 0, 1)
        # The spreads between like assets drift, but each day has a range of its own, and any place in it.
        is_narrow = 0 < ranges.mean() < min(_WIDEST_RANGE * moves[close], 5 * np.abs(np.diff(ranges)).mean())
        if is_narrow and np.abs(np.diff(places)).mean() > _LEAST_JUMP:
            return True
    return False


def _some_rows(frame: pd.DataFrame) -> Array:
    return frame.to_numpy()[:: len(frame) // 64 + 1]


def check_prices(frame: pd.DataFrame, what: str, guess: bool = True) -> None:
    """Refuse what cannot be prices and, if `guess`, what is very unlike them."""
    if guess and (strays := [label for label in frame.columns if _OTHER_FIELD.search(str(label))]):
        raise DataError(f"{listing(strays)} in {what} are not prices. List the columns to keep with assets=.")
    least, most = extremes(frame, what)
    values = frame.to_numpy()
    if least <= 0:
        negative = np.count_nonzero(values < 0, axis=0)
        swinging = (negative > 1) & (5 * negative > np.count_nonzero(values == values, axis=0))
        if swinging.any():
            raise DataError(
                f"The values in {what} look like returns, not prices: those of "
                f"{listing(frame.columns[swinging])} are often negative. Give them as returns=, or use "
                f"read_returns."
            )
        raise DataError(
            f"A price in {what} is not above zero: {first_cell(frame, values <= 0)}. Correct it, or leave it "
            "blank if there was no price (for a file, missing=[0]). A total loss belongs in "
            "delisting_returns=."
        )
    if guess and most < 3 and len(frame) > 50:
        # A price wanders, so it moves less in a bar than it lies from 1. A gross return does not.
        part = frame.iloc[-500:, :50]
        level, move = (part - 1).abs().median(), part.diff().abs().median()
        if ((move > level) & (move > 0.002)).mean() > 0.5:
            raise DataError(
                f"The values in {what} look like 1 + return, not prices. Subtract 1 and give them as "
                f"returns=.{IF_MEANT}"
            )


def check_returns(frame: pd.DataFrame, what: str, periods_per_year: float, guess: bool = True) -> None:
    """Refuse what cannot be decimal returns and, if `guess`, what is very unlike them."""
    least, _ = extremes(frame, what)
    values, some = frame.to_numpy(), _some_rows(frame)
    if guess:
        suspects = np.flatnonzero(~(some <= 0).any(axis=0))
        part = frame.iloc[:, suspects]
        usual, count = part.median(), part.count()
        # No asset gains on every bar at such a pace. Low prices differ from made-up returns by wandering.
        wanders = (part.diff().abs().mean() / usual).between(1e-9, 0.25)
        high = ((usual > 0.5) & (count > 2)) | ((usual * periods_per_year > 2) & (count > 30) & wanders)
        if (levels := high & (part.min() > 0)).any():
            raise DataError(
                f"The values of {listing(part.columns[levels])} in {what} are all positive and large, like "
                f"prices or 1 + return. Give prices as prices=, or use read_prices. To read one column of "
                f"several, give column=.{IF_MEANT}"
            )
    sample = some[some == some]
    size = typical_size(sample) if len(sample) >= 4 else 0.0
    # The median size of a normal move is 0.675 of its standard deviation.
    volatility = size / 0.675 * periods_per_year**0.5
    # A few moves of 10% or 20% are a worked example, and say little about volatility.
    if guess and volatility > _MOST_VOLATILITY and (len(sample) > 30 or size > 0.25):
        raise DataError(
            f"The values in {what} look like percent: as decimals, their volatility is {volatility:.0%} a "
            f"year. To correct them, {_TO_DECIMALS}{IF_MEANT if least >= -1 else ''}"
        )
    if least < -1:
        raise DataError(
            f"A return in {what} is below -100%: {first_cell(frame, values < -1)}. If the values are in "
            f"percent: {_TO_DECIMALS} If they are log returns, convert them with expm1."
        )


def check_rates(rates: Array, what: str) -> None:
    """Refuse annual rates that look like percent."""
    most = rates[np.nanargmax(np.abs(rates))]
    if abs(most) > MOST_RATE:
        raise DataError(
            f"The annual rate in {what} reaches {most:g}, which as a decimal is {most:.0%}. If it is in "
            f"percent, write {most / PERCENT:g}, or read the file with percent=True.{IF_MEANT}"
        )
    # Near zero, a rate in percent passes for a decimal. But no rate moves again and again by whole points.
    points = PERCENT * rates[~np.isnan(rates)]
    if np.count_nonzero(np.diff(points)) >= _MANY_CHANGES and np.allclose(points, points.round()):
        raise DataError(
            f"As a decimal, the annual rate in {what} moves only by whole percentage points, so it looks "
            f"like percent. Read the file with percent=True.{IF_MEANT}"
        )

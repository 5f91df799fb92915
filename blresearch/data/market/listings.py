"""Listings, halts and delistings, each decided from that row and earlier ones alone."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from blresearch.arrays import Array, Mask, Positions
from blresearch.spans import is_daily, to_bars

# Cash funds, which are quieter than this a year, do stand still for weeks. Nothing livelier does.
_LEAST_VOLATILITY = 0.02
_UPPER_QUARTILE = 1.15  # Of the size of a standard normal number.
_FEWEST_MOVES = 6
_BLOCK_CELLS = 125_000


class Listings(NamedTuple):
    """Bar-by-asset arrays, with the meanings that `Panel` gives them."""

    returns: Array
    observed: Mask
    priced: Mask
    delisted: Mask
    resumed: Mask
    age: NDArray[np.int32]


class Delistings(NamedTuple):
    """What holders get when an asset stops trading."""

    assumed: Array
    """For each asset, the return once it has had no price for longer than `max_gap`."""
    stated: Mapping[int, Mapping[int, float]]
    """By asset and then row, the last return of an asset that is known to end there."""


@dataclass(frozen=True)
class Rules:
    """How to read the holes in a table of prices or returns."""

    are_prices: bool
    first_return: int
    periods_per_year: float
    max_gap: int
    """The most bars without a price for which a position is kept."""
    find_filled: bool
    """Whether a price that stops moving counts as missing."""

    @property
    def short_gap(self) -> int:
        """The most bars without a price that leave an asset its history."""
        return max(self.max_gap, to_bars("3m", self.periods_per_year))


def fewest_still_bars(periods_per_year: float) -> int:
    """How many returns of exactly zero in a row are suspect."""
    return 10 if is_daily(periods_per_year) else 3


def blocks(shape: tuple[int, ...]) -> Iterator[slice]:
    """The columns of a table in groups, so that work on a large one needs little spare memory."""
    step = max(_BLOCK_CELLS // shape[0], 1)
    return (slice(start, start + step) for start in range(0, shape[1], step))


def compound_into_bars(returns: Array, bars: Mask) -> Array:
    """Returns on the rows that are bars. A move on another row joins the asset's next return."""
    kept = returns[bars]
    affected = np.flatnonzero(~np.isnan(returns[~bars]).all(axis=0))
    pending, bar = np.zeros(len(affected)), 0
    for is_bar, moves in zip(bars, returns[:, affected], strict=True) if len(affected) else ():
        joined = pending + moves + pending * moves
        if is_bar:
            kept[bar, affected], bar = joined, bar + 1
        pending = np.where(np.isnan(moves), pending, 0.0 if is_bar else joined)
    return kept


def follow_listings(values: Array, rules: Rules, delistings: Delistings) -> Listings:
    """Turn prices or returns with holes into returns, and the state of each asset on each bar."""
    returns = np.zeros(values.shape)
    if rules.are_prices:
        np.divide(values[1:], values[:-1], out=returns[1:])
        returns[1:] -= 1.0
    else:
        returns[rules.first_return :] = values[rules.first_return :]
    observed, priced = np.ones(values.shape, bool), np.ones(values.shape, bool)
    observed[: rules.first_return] = False
    age = np.empty(values.shape, np.int32)
    age[:] = np.arange(1, len(values) + 1)[:, None] - rules.first_return
    whole = Listings(
        returns, observed, priced, np.zeros(values.shape, bool), np.zeros(values.shape, bool), age
    )

    # That is right for an asset that trades throughout. The others are followed one by one.
    eventful = ~(returns.min(axis=0) > -1)
    eventful[list(delistings.stated)] = True
    for block in blocks(values.shape):
        if rules.find_filled:
            eventful[block] |= _has_still_run(returns[:, block], fewest_still_bars(rules.periods_per_year))
        assets = block.start + np.flatnonzero(eventful[block])
        found = Listings._make(np.zeros((len(assets), len(values)), each.dtype) for each in whole)
        for at, (asset, column) in enumerate(zip(assets.tolist(), values[:, assets].T, strict=True)):
            one = Listings._make(each[at] for each in found)
            _follow(one, column, rules, delistings.assumed[asset], delistings.stated.get(asset, {}))
        for every, some in zip(whole, found, strict=True):
            every[:, assets] = some.T
    return whole


def _has_still_run(returns: Array, least: int) -> Mask:
    still = returns == 0
    for _ in range(least - 1):
        still = still[1:] & still[:-1]
    return np.asarray(still.any(axis=0))


def _follow(
    asset: Listings, values: Array, rules: Rules, assumed: float, stated: Mapping[int, float]
) -> None:
    """Fill in one asset's blank columns."""
    moves, quotes = asset.returns, np.flatnonzero(values == values)
    if rules.are_prices:
        moves[quotes[1:]] = values[quotes[1:]] / values[quotes[:-1]] - 1
    else:
        moves[quotes] = values[quotes]
        if rules.first_return and 1 in quotes[:1]:  # A return on the second row means a price on the first.
            quotes = np.append(0, quotes)
    if rules.find_filled:
        quotes = quotes[~_filled_in(moves[quotes], rules.periods_per_year)]
    lost = np.flatnonzero(moves == -1)[:1].tolist()
    if lost:
        moves[lost[0] + 1 :], quotes = 0.0, quotes[quotes <= lost[0]]
    for end, last_return in sorted((dict.fromkeys(lost, 0.0) | dict(stated)).items()):
        life, quotes = quotes[quotes <= end], quotes[quotes > end]
        # Unchanged prices after the end are filled in. Others are a new listing under the same name.
        quotes = quotes[np.logical_or.accumulate(moves[quotes] != 0)]
        if len(life):
            _live(asset, life, end, rules, assumed, last_return)
    if len(quotes):
        _live(asset, quotes, len(values), rules, assumed)


def _live(
    asset: Listings,
    quotes: Positions,
    end: int,
    rules: Rules,
    assumed: float,
    last_return: float | None = None,
) -> None:
    """One listing, from its first quote to the row `end`: that of its last return, or past the data."""
    moves, observed, priced, delisted, resumed, age = asset
    priced[quotes] = True
    start = quotes[0]
    if rules.are_prices or start < rules.first_return:
        moves[start], start = 0.0, start + 1
    if last_return is not None:
        moves[end] += last_return * (1 + moves[end])
    stop = min(end + 1, len(moves))
    observed[start:stop], age[start:stop] = True, np.arange(1, stop - start + 1)
    following = np.append(quotes[1:], end)
    long = following - quotes > rules.max_gap + 1
    for last, back in zip(quotes[long].tolist(), following[long].tolist(), strict=True):
        settled = last + rules.max_gap + 1
        delisted[settled], moves[settled] = True, assumed
        observed[settled + 1 : back], age[settled:back] = False, 0
        if back == len(moves):
            break
        if assumed > -1:
            resumed[back], moves[back] = True, (moves[back] - assumed) / (1 + assumed)
        else:  # Nothing is left to move, so this is a new listing.
            observed[back], moves[back] = False, 0.0
        if assumed == -1 or back - last - 1 > rules.short_gap:
            age[back:stop] = np.arange(stop - back)
    if last_return is not None:
        priced[end], delisted[end], age[end] = False, observed[end], 0


def still_runs(still: Mask, least: int) -> Any:
    """The start and the stop of each run of `least` or more true values."""
    edges = np.flatnonzero(np.diff(still, prepend=False, append=False)).reshape(-1, 2)
    return edges[edges[:, 1] - edges[:, 0] >= least].tolist()


def _filled_in(moves: Array, periods_per_year: float) -> Mask:
    """Which quotes repeat the last price of a lively asset for too long to be real."""
    filled, least = np.zeros(len(moves), bool), fewest_still_bars(periods_per_year)
    if np.count_nonzero(moves == 0) < least:
        return filled
    for start, stop in still_runs(moves == 0, least):
        before = np.abs(moves[max(start - max(round(periods_per_year), _FEWEST_MOVES), 0) : start])
        if np.count_nonzero(before) >= _FEWEST_MOVES:
            volatility = np.quantile(before, 0.75) / _UPPER_QUARTILE * np.sqrt(periods_per_year)
            filled[start + least - 1 : stop] = volatility > _LEAST_VOLATILITY
    return filled

"""Members, listings, halts and delistings, each decided from that row and earlier ones alone."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from blresearch.core.arrays import Array, Mask, Positions, blocks
from blresearch.core.errors import DataError, listing, suggestion
from blresearch.core.spans import is_daily, to_bars
from blresearch.io import Schema, is_undated, load, names
from blresearch.io.membership import read_members
from blresearch.market.as_of import Axes, as_of
from blresearch.market.valuations import RECENT_GAPS, filled_valuations, least_gap, usual_gaps

# Cash funds, which are quieter than this a year, do stand still for weeks. Nothing livelier does.
_LEAST_VOLATILITY = 0.02
_UPPER_QUARTILE = 1.15  # Of the size of a standard normal number.
_FEWEST_MOVES = 6
_LONGEST_HOLIDAY = "2w"  # The lunar new year shuts Taipei for up to nine weekdays.
_FIRST_VALUATION = "13m"  # After a lone first quote, the next may be a year away.
_LONGEST_HALT = "2y"  # Few exchanges keep a suspended listing for longer.
_LEAST_ABSENCE = "11m"  # From the universe. An index that is rebuilt yearly takes leavers back after twelve.
_DELISTING = Schema("delisting returns", (*names.DELISTING_RETURNS, "return"), kind="returns")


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


class _AssetTerms(NamedTuple):
    """One asset's part of `Delistings`, and the bars on which it is in the universe, if that is stated."""

    assumed: float
    stated: Mapping[int, float]
    member: Mask | None


@dataclass(frozen=True)
class GapRules:
    """How to read the holes in a table of prices or returns."""

    are_prices: bool
    first_return: int
    periods_per_year: float
    stated_gap: int | None
    """The market's `max_gap`, if it was given."""
    find_filled: bool
    """Whether a price that stops moving counts as missing."""
    find_rare: bool
    """Whether an asset that is valued rarely is held between its valuations."""

    @property
    def max_gap(self) -> int:
        """The most bars without a price for which a position is kept, unless its past allows more."""
        usual = 5 if is_daily(self.periods_per_year) else 1
        return usual if self.stated_gap is None else self.stated_gap

    def patience(self, quotes: Positions, usual: Positions) -> Positions:
        """`max_gap` after each of an asset's `quotes`, given its `usual` gaps if it is valued rarely.

        It may miss one valuation. And one that has had a gap before has holidays of its own.
        """
        bars = 2 * usual + self.max_gap
        if self.find_rare:
            bars[0] += to_bars(_FIRST_VALUATION, self.periods_per_year)
        if self.stated_gap is None and is_daily(self.periods_per_year):
            abroad = quotes - quotes[0] > np.arange(len(quotes))
            bars = np.maximum(bars, abroad * to_bars(_LONGEST_HOLIDAY, self.periods_per_year))
        return bars

    @property
    def short_gap(self) -> int:
        """The most bars without a price that leave an asset its history."""
        return max(self.max_gap, to_bars("3m", self.periods_per_year))


def align_members(axes: Axes, value: object, all_priced: bool) -> Mask:
    """Whether each asset is in the universe on each bar. None is, before the first date given.

    A name that has no prices is passed over if it is never a member meanwhile, or unless `all_priced`.
    """
    if is_undated(value) or isinstance(value, list | tuple | set):
        raise DataError(
            "The members have no dates. Give a table of date by asset, or each asset's start and end. "
            "To keep a fixed list, use assets=."
        )
    what, table = "the members", read_members(value, axes.everything)
    joined, everything = axes.join(table.index, what), axes.everything
    priced = np.array([name in everything for name in names.respell(table.columns, everything.names)])
    ever = table.iloc[np.unique(joined.rows[joined.rows >= 0])].any().to_numpy()
    lacking = table.columns[ever & ~priced]
    if all_priced and len(lacking):
        hint = suggestion(lacking[0], everything.names)
        raise DataError(
            f"Unknown assets in the members: {listing(lacking)}. {hint} "
            "Leaving out members that have no prices flatters returns. To do so anyway, give "
            'skip_checks=["unpriced_members"].'
        )
    flags = axes.by_asset(table.loc[:, priced], what, False).to_numpy(bool)
    members: Mask = joined.take(flags, False)[:]
    if not members.any():
        raise DataError("No asset is a member on any of the market's dates. Check the dates in members=.")
    return members


def align_delistings(
    axes: Axes, value: object, own: pd.DataFrame | None, values: Array, are_prices: bool
) -> Delistings:
    """The `delisting_returns` argument, and those that came in the table of prices or returns."""
    what, assumed = "delisting_returns", np.zeros(len(axes.assets))
    stated: dict[int, dict[int, float]] = {}
    if own is not None:
        own = own.loc[:, own.columns.isin(axes.everything.index)]
        _place(axes, stated, own, "the table's delisting returns")
    if isinstance(value, Real):
        assumed[:] = float(value)
    elif is_undated(value):
        assumed = axes.everything.vector(value, what, 0.0)[axes.everything.locate(axes.assets.names, what)]
    elif value is not None:
        table, what, *_ = load(value, _DELISTING)
        for asset, row in _place(axes, stated, table, what):
            today, after = np.append(values[row : row + 2, asset], np.nan)[:2]
            if after == after and today == today and after != (today if are_prices else 0):
                raise DataError(
                    f"In {what}, {axes.assets.names[asset]!r} has a return on "
                    f"{axes.dates[row]:%Y-%m-%d}, but its prices do not stop then. Date it on "
                    "the last price or after, or give it by asset."
                )
    _check_losses(assumed, what)
    return Delistings(assumed, stated)


def _place(
    axes: Axes, stated: dict[int, dict[int, float]], table: pd.DataFrame, what: str
) -> list[tuple[int, int]]:
    """Add each return to `stated` on the first bar that knows it, and list those assets and rows."""
    values, dates = axes.by_asset(table, what).to_numpy(), axes.dates
    _check_losses(values[values == values], what)
    joined = as_of(table.index, axes)
    rows, placed = joined.start, []
    inside = (joined.known >= dates[0]) & (rows < len(dates))
    for at, asset in np.argwhere((values == values) & inside[:, None]).tolist():
        stated.setdefault(asset, {})[int(rows[at])] = values[at, asset]
        placed.append((asset, int(rows[at])))
    return placed


def _check_losses(values: Array, what: str) -> None:
    for value in values[~np.isfinite(values) | (values < -1)][:1]:
        raise DataError(
            f"A return in {what} is {value:g}. Give decimals, no lower than -1: -0.3 is a loss of 30%."
        )


def fewest_still_bars(periods_per_year: float) -> int:
    """How many returns of exactly zero in a row are suspect."""
    return 10 if is_daily(periods_per_year) else 3


def follow_listings(
    values: Array, rules: GapRules, delistings: Delistings, members: Mask | None = None
) -> Listings:
    """Turn prices or returns with holes into returns, and the state of each asset on each bar."""
    whole, eventful = _unbroken_listings(values, rules, delistings.assumed)
    # That is right for an asset that trades without a break. The others are followed one by one.
    eventful |= whole.returns.min(axis=0) <= -1
    eventful[list(delistings.stated)] = True
    if rules.find_filled:
        eventful |= _may_stand_still(whole, fewest_still_bars(rules.periods_per_year) // 3)
    others = np.flatnonzero(eventful)
    for block in blocks((len(values), len(others))):
        assets = others[block]
        found = Listings._make(np.zeros((len(assets), len(values)), each.dtype) for each in whole)
        for at, (asset, column) in enumerate(zip(assets.tolist(), values[:, assets].T, strict=True)):
            member = None if members is None else members[:, asset]
            terms = _AssetTerms(delistings.assumed[asset], delistings.stated.get(asset, {}), member)
            _follow_asset(Listings._make(each[at] for each in found), column, rules, terms)
        pairs: Iterable[tuple[np.ndarray, np.ndarray]] = zip(whole, found, strict=True)
        for every, some in pairs:
            every[:, assets] = some.T
    return whole


def _unbroken_listings(values: Array, rules: GapRules, assumed: Array) -> tuple[Listings, Mask]:
    """The listings if every asset's quotes are one unbroken run, and the assets for which they are not."""
    priced, bars = values == values, len(values)
    returns = np.zeros(values.shape)
    if rules.are_prices:
        np.divide(values[1:], values[:-1], out=returns[1:])
        returns[1:] -= 1.0
    else:
        returns[rules.first_return :] = values[rules.first_return :]
        if rules.first_return:
            priced[0] |= priced[1]
    np.copyto(returns, 0.0, where=returns != returns)
    rows, assets = np.divmod(np.flatnonzero(priced[1:] > priced[:-1]), values.shape[1])
    broken = np.bincount(assets, minlength=values.shape[1]) + priced[0] != 1
    first, quotes = np.zeros(values.shape[1], np.int32), priced.sum(axis=0, dtype=np.int32)
    first[assets] = rows + 1
    broken |= quotes == 1  # It may be a fund that awaits its next valuation.
    settled = first + quotes + min(rules.max_gap, bars)
    start = first + 1 if rules.are_prices else np.maximum(first, rules.first_return)
    counts = np.arange(bars, dtype=np.int32)[:, None]
    age = counts + 1 - start
    observed = (age > 0) & (counts <= settled)
    age *= observed
    delisted, resumed = np.zeros(values.shape, bool), np.zeros(values.shape, bool)
    ended = np.flatnonzero(settled < bars)
    cells = settled[ended], ended
    delisted[cells], returns[cells], age[cells] = True, assumed[ended], 0
    return Listings(returns, observed, priced, delisted, resumed, age), broken


def _may_stand_still(listings: Listings, step: int) -> Mask:
    """The assets that are unchanged on three bars that lie `step` apart, or else on two neighbours.

    A quarterly price that is filled forward stands still for only two months.
    """
    still = (listings.returns[::step] == 0) & listings.priced[::step]
    pairs = still[1:] & still[:-1]
    return np.asarray((pairs if step == 1 else pairs[1:] & still[:-2]).any(axis=0))


def _follow_asset(asset: Listings, values: Array, rules: GapRules, terms: _AssetTerms) -> None:
    """Fill in one asset's blank columns."""
    moves, quotes = asset.returns, np.flatnonzero(values == values)
    if rules.are_prices:
        moves[quotes[1:]] = values[quotes[1:]] / values[quotes[:-1]] - 1
    else:
        moves[quotes] = values[quotes]
        if rules.first_return and 1 in quotes[:1]:  # A return on the second row means a price on the first.
            quotes = np.append(0, quotes)
    usual = np.zeros(len(values), np.intp)
    if rules.find_filled and rules.find_rare:
        moved = np.flatnonzero(moves)
        usual[moved] = filled_valuations(moved, moves[moved], rules.periods_per_year, _LEAST_VOLATILITY)
        if usual.any():
            repeats = (moves[quotes] == 0) & (np.append(0, usual[moved])[moved.searchsorted(quotes)] > 0)
            quotes = quotes[~repeats]
    if rules.find_filled:
        quotes = quotes[~_filled_in(moves[quotes], rules.periods_per_year)]
    lost = np.flatnonzero(moves == -1)[:1].tolist()
    if lost:
        moves[lost[0] + 1 :], quotes = 0.0, quotes[quotes <= lost[0]]
    for end, last_return in sorted((dict.fromkeys(lost, 0.0) | dict(terms.stated)).items()):
        life, quotes = quotes[quotes <= end], quotes[quotes > end]
        # Unchanged prices after the end are filled in. Others are a new listing under the same name.
        quotes = quotes[np.logical_or.accumulate(moves[quotes] != 0)]
        if len(life):
            _add_listing(asset, life, usual[life], end, rules, terms, last_return)
    if len(quotes):
        _add_listing(asset, quotes, usual[quotes], len(values), rules, terms)
    if rules.find_filled:
        _forget_padding(asset, fewest_still_bars(rules.periods_per_year))


def _forget_padding(asset: Listings, least: int) -> None:
    """Start an asset's history at its first move, if `least` returns of zero come before it.

    They were filled in for the time before it listed, and would make it seem safer than it is.
    """
    first = int((asset.returns != 0).argmax())
    if first and asset.age[first - 1] >= least:
        np.minimum(asset.age[first:], np.arange(len(asset.age) - first), out=asset.age[first:])


def _add_listing(
    asset: Listings,
    quotes: Positions,
    usual: Positions,
    end: int,
    rules: GapRules,
    terms: _AssetTerms,
    last_return: float | None = None,
) -> None:
    """One listing, from its first quote to the row `end`: that of its last return, or past the data.

    `usual` has the gaps between the valuations of a price that was filled forward.
    """
    moves, observed, priced, delisted, resumed, age = asset
    priced[quotes], assumed = True, terms.assumed
    start = quotes[0]
    if rules.are_prices or start < rules.first_return:
        moves[start], start = 0.0, start + 1
    if last_return is not None:
        moves[end] += last_return * (1 + moves[end])
    stop = min(end + 1, len(moves))
    observed[start:stop], age[start:stop] = True, np.arange(1, stop - start + 1)
    if rules.find_rare:
        usual = np.maximum(usual, usual_gaps(quotes, least_gap(rules.periods_per_year)))
    following, deadlines = np.append(quotes[1:], end), quotes + rules.patience(quotes, usual) + 1
    for at in np.flatnonzero(following > deadlines).tolist():
        last, settled, back = int(quotes[at]), int(deadlines[at]), int(following[at])
        delisted[settled], moves[settled] = True, assumed
        observed[settled + 1 : back], age[settled:back] = False, 0
        if back == len(moves):
            break
        if assumed > -1 and not (priced[back] and _had_left(last, back, rules, terms.member)):
            resumed[back], moves[back] = True, (moves[back] - assumed) / (1 + assumed)
        else:  # Nothing was left to move, or the sale was real, so this is a new listing.
            observed[back], moves[back] = False, 0.0
        if not resumed[back] or back - last - 1 > rules.short_gap:
            age[back:stop] = np.arange(stop - back)
    # Stray quotes before a listing are no history.
    for at in np.flatnonzero((usual[:-1] > rules.short_gap + 1) & (usual[1:] == 0))[:1].tolist():
        if at < RECENT_GAPS - 1:
            since = slice(quotes[at + 1], stop)
            age[since] = np.minimum(age[since], np.arange(1, stop - since.start + 1))
    if is_daily(rules.periods_per_year):  # An order that is decided on a valuation is dealt on the next bar.
        priced[quotes[(usual > 0) & (quotes + 1 < end)] + 1] = True
    if last_return is not None:
        priced[end], delisted[end], age[end] = False, observed[end], 0


def _had_left(last: int, back: int, rules: GapRules, member: Mask | None) -> bool:
    """Whether an asset with no quote between these rows was trading outside the data, and not halted.

    Those that rejoin an index are its leavers' winners, so paying their old holders is survivorship bias.
    """
    rejoins = member is not None and member[back] and not member[last + 1 : back].all()
    return back - last - 1 > to_bars(_LEAST_ABSENCE if rejoins else _LONGEST_HALT, rules.periods_per_year)


def still_runs(still: Mask, least: int) -> list[list[int]]:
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

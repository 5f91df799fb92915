"""Checking Yahoo's adjusted close and share counts against its dividends and splits, and repairing them.

The adjusted close is the close times a factor that steps on each ex-date by 1 / (1 - y), where y is the
payout over the close before. So each day's y can be read off, compared with the stated payout and with the
fall in the price, and replaced. The cache keeps Yahoo's own figures, and the repair is made on each load.
"""

import math
from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Mask
from blresearch.market import Event
from blresearch.market.currencies import major_unit

_ROUNDING = 1e-4  # A smaller payout, as a share of the price, cannot be read off the factor.
_AGREEMENT = 0.1  # Two payouts agree within this share of the larger.
_DECISIVE = 8.0  # A log likelihood ratio at which one day's move settles a question: four deviations.
_BENEFIT_OF_DOUBT = 2.0  # The stated payout wins unless the moves favour Yahoo's factor by more than this.
_LARGE_PAYOUT = 0.1
_LARGE_MOVE = np.log(1.25)
_NEAR_BARS = 10  # How far from its date an unadjusted split or an ex-date is looked for.
_DEVIATIONS = 8.0
_MONTH = 21
_UNIT = np.log(100)
_IN_HUNDREDTHS = ("GBP", "ZAR", "ILS")  # Shares are often quoted so, whatever the unit of one quote.
# Counts come from quarterly filings, so one can be out of step with a split for about a quarter.
_NEAR_SPLIT = np.timedelta64(120, "D")
# How closely a change in the count must match a split. It is under half of the smallest one, 5 for 4.
_MATCH = 0.1
# Buybacks and share issues seldom change a count by half between reports. Slips of unit and class do.
_JUMP = math.log(1.5)
# Yahoo repeats a count on the following days, so only a report this much later is a second source.
_CONFIRMED_AFTER = pd.Timedelta(days=21)

_CAUSES = {
    "unit": "the price changes between the currency and its hundredth",
    "level": "the closes are a hundredth of the latest quote",
    "split": "a split is missing from the earlier prices, or is in them twice",
    "gain": "a capital gain is counted twice",
    "dividend": "the adjustment disagrees with the stated dividend",
    "small": "a dividend is stated at a hundredth of its size",
    "repeat": "a dividend is listed twice",
    "date": "a large payout is dated on the wrong day",
    "phantom": "the adjustment is for a large payout, but the price does not fall",
    "unexplained": "the adjusted close jumps with no payout, while the close does not",
}
_REJECTED = "Suspected: {}. The prices do not bear out a repair, so Yahoo's adjustment stands."


@dataclass
class _Moves:
    """The days that have a price. Each array's first value stands for no move."""

    days: pd.DatetimeIndex
    moves: Array
    """The log return of the close."""
    payouts: Array
    """What the adjustment pays out, as a share of the close before."""
    volatility: Array
    """The usual size of a day's move around each day."""
    repaired: dict[str, Mask] = field(default_factory=dict)
    rejected: dict[str, Mask] = field(default_factory=dict)
    """The days that look faulty, but on which the prices do not bear out a repair."""

    def totals(self, payouts: Array) -> Array:
        """The log total returns under `payouts`. One of the whole price or more makes it infinite."""
        with np.errstate(divide="ignore"):
            return self.moves - np.log(np.maximum(1 - payouts, 0))

    def evidence(self, payouts: Array) -> Array:
        """Each day's log likelihood ratio for `payouts` against the present ones."""
        present, other = (np.minimum(self.totals(each), 50) for each in (self.payouts, payouts))
        return (present**2 - other**2) / (2 * self.volatility**2)

    def note(self, cause: str, where: Mask) -> None:
        self.repaired[cause] = self.repaired.get(cause, False) | where

    def reject(self, cause: str, where: Mask) -> None:
        self.rejected[cause] = self.rejected.get(cause, False) | where

    def pay(self, cause: str, where: Mask, payouts: Array | float) -> None:
        self.payouts = np.where(where, payouts, self.payouts)
        self.note(cause, where)


def repair(table: pd.DataFrame, symbol: str, currency: str) -> tuple[pd.DataFrame, list[Event]]:
    """A record's table with its faults repaired, and an event for each repair, made or rejected.

    `currency` is Yahoo's, such as "GBp". Without `dividend` and `gain` columns, only splits,
    units and payouts that the price contradicts are checked.
    """
    bars = table[(table["close"] > 0) & (table["adjusted"].abs() > 0)]
    if len(bars) < 3:
        return table, []
    history, close = _history(bars), bars["close"].to_numpy()
    units = _unit_changes(history, bars, table.get("quote")) if major_unit(currency)[1] == 100 else 1.0
    splits = _missed_splits(history, table["split"])
    unexplained = history.payouts < 0
    if "dividend" in bars:
        before = np.r_[np.inf, close[:-1]]
        dividends, gains = (_on_bars(table[name], history.days) / before for name in ("dividend", "gain"))
        unexplained |= dividends + gains == 0
        _reconcile(history, dividends, gains)
        _enlarge(history, dividends * (gains == 0), major_unit(currency)[0] in _IN_HUNDREDTHS)
        _drop_repeats(history, dividends > 0)
    _drop_phantoms(history)
    # A spin-off has no stated payout either, but there the close confirms the adjustment.
    refuted = history.evidence(np.zeros(len(close))) > _DECISIVE
    history.pay("unexplained", unexplained & (refuted | history.repaired.get("phantom", False)), 0.0)
    events = [
        Event(day, "repaired_price", symbol, f"In Yahoo's history, {_CAUSES[cause]}. It has been corrected.")
        for cause, where in history.repaired.items()
        for day in history.days[where]
    ]
    doubts = [
        Event(day, "rejected_repair", symbol, _REJECTED.format(_CAUSES[cause]))
        for cause, where in history.rejected.items()
        for day in history.days[where & ~np.any([*history.repaired.values()], axis=0)]
    ]
    if not events:
        return table, doubts
    close = close * units * splits
    kept = np.r_[np.cumprod(1 - history.payouts[:0:-1])[::-1], 1]
    table = table.copy()
    table.loc[bars.index, "close"] = close
    # The last factor is negative if a payout above the price falls on the unfinished bar.
    table.loc[bars.index, "adjusted"] = close * kept * abs(bars["adjusted"].iloc[-1]) / bars["close"].iloc[-1]
    if "volume" in table:  # A split that is missing from the prices is missing from the volumes too.
        table.loc[bars.index, "volume"] /= splits
    return table, events + doubts


def extreme_moves(bars: pd.DataFrame, symbol: str) -> list[Event]:
    """An event for each return far outside the asset's usual range, or large only through an adjustment."""
    if len(bars) < 3:
        return []
    history = _history(bars)
    totals, usual = history.totals(history.payouts), history.volatility
    extreme = np.abs(totals) > np.clip(_DEVIATIONS * usual, _LARGE_MOVE, np.log(2))
    adjusted = (history.payouts > 4 * usual) & (totals > 5 * usual) & (totals > 0.02)
    events = []
    # The market's own checks report a change of unit.
    for at in np.flatnonzero((extreme | adjusted) & (np.abs(totals) < np.log(40))):
        detail = f"It returns {np.expm1(totals[at]):+.1%} in a day; the usual move is {usual[at]:.1%}."
        if abs(history.payouts[at]) > _ROUNDING:
            detail += f" The close itself moves {np.expm1(history.moves[at]):+.1%}."
        events.append(Event(history.days[at], "extreme_move", symbol, f"{detail} Check another source."))
    return events


def _history(bars: pd.DataFrame) -> _Moves:
    close = bars["close"].to_numpy()
    factor = bars["adjusted"].to_numpy() / close
    moves = np.r_[0, np.diff(np.log(close))]
    payouts = np.r_[0, 1 - factor[:-1] / factor[1:]]
    return _Moves(pd.DatetimeIndex(bars.index), moves, payouts, _volatility(moves))


def _volatility(moves: Array) -> Array:
    """A robust daily deviation from the half year around each month, which a few faults do not change."""
    sizes = np.pad(np.abs(moves), 3 * _MONTH, mode="reflect")
    windows = np.lib.stride_tricks.sliding_window_view(sizes, 6 * _MONTH + 1)[::_MONTH]
    # The upper quartile of a normal move's size is 1.15 deviations. Unlike the median, it is seldom zero.
    usual = np.quantile(windows, 0.75, axis=1) / 1.15
    return np.maximum(usual.repeat(_MONTH)[: len(moves)], 0.001)


def _on_bars(amounts: pd.Series, days: pd.DatetimeIndex) -> Array:
    """Each amount on the first day with a price at or after its date."""
    paid = amounts[amounts > 0]
    return np.bincount(days.searchsorted(paid.index), paid, len(days) + 1)[:-1].astype(float)


def _remove_jumps(history: _Moves, cause: str, jumps: Array) -> Array:
    """Take `jumps` out of the moves, and return the multiple of each close that does so."""
    history.moves = history.moves - jumps
    history.note(cause, jumps != 0)
    return np.exp(jumps.sum() - jumps.cumsum())


def _is_jump(history: _Moves, size: float) -> Mask:
    """The days on which both the close and the adjusted close move by `size`, give or take a usual move."""
    tolerance = np.minimum(np.maximum(4 * history.volatility, 0.02), 0.15 * abs(size))
    return (np.abs(history.moves - size) < tolerance) & (np.abs(history.payouts) < _LARGE_PAYOUT)


def _unit_changes(history: _Moves, bars: pd.DataFrame, quotes: pd.Series | None) -> Array:
    """The multiple of each close that puts it in pence, or the like.

    Days without trades are often in pounds, so the unit is that of most of the latest days with trades,
    unless Yahoo's latest quote is a hundred times higher.
    """
    jumps = _UNIT * (1.0 * _is_jump(history, _UNIT) - _is_jump(history, -_UNIT))
    multiples = _remove_jumps(history, "unit", jumps)
    traded = multiples[bars["volume"] > 0] if "volume" in bars else multiples[:0]
    multiples /= np.quantile((traded if len(traded) else multiples)[-_MONTH:], 0.5, method="lower")
    if quotes is not None and 50 < quotes.iloc[-1] / (multiples[-1] * bars["close"].iloc[-1]) < 200:
        history.note("level", np.arange(len(jumps)) == len(jumps) - 1)
        multiples *= 100
    return multiples


def _missed_splits(history: _Moves, splits: pd.Series) -> Array:
    jumps = np.zeros(len(history.days))
    for day, ratio in splits[splits > 0].items():
        size = abs(np.log(ratio))
        near = np.abs(np.arange(len(jumps)) - history.days.searchsorted(day)) <= _NEAR_BARS
        for jump in (size, -size) if size >= _LARGE_MOVE else ():
            jumps[near & _is_jump(history, jump) & (size > _DEVIATIONS * history.volatility)] = jump
    return _remove_jumps(history, "split", jumps)


def _agree(one: Array, other: Array) -> Mask:
    return np.abs(one - other) <= np.maximum(_AGREEMENT * np.maximum(one, other), _ROUNDING)


def _reconcile(history: _Moves, dividends: Array, gains: Array) -> None:
    """Choose between the stated payouts and the adjustment, where they differ, by how the price moved."""
    # Yahoo adds some funds' capital gains to their dividends, and then adjusts for both.
    doubled = (gains > _ROUNDING) & (dividends >= gains) & _agree(history.payouts, dividends + gains)
    _adopt(history, "gain", doubled, dividends)
    differ = (dividends > 0) & (gains == 0) & ~_agree(history.payouts, dividends)
    # Each kind of fault recurs in a history: no adjustment, or one that is out by a power of ten.
    ratios = np.round(np.log10(np.maximum(history.payouts / np.where(differ, dividends, 1), 1e-3)))
    for ratio in np.unique(ratios[differ]):
        _adopt(history, "dividend", differ & (ratios == ratio), dividends)


def _adopt(history: _Moves, cause: str, days: Mask, stated: Array) -> None:
    """Take `stated` on the days that prove it, and on the rest unless together they speak against it."""
    evidence = history.evidence(stated)
    possible = days & (stated < 1)
    together = np.clip(evidence[possible], -_DECISIVE, _DECISIVE).sum() > -_BENEFIT_OF_DOUBT
    adopted = possible & (evidence > (-_DECISIVE if together else _DECISIVE))
    history.pay(cause, adopted, stated)
    # Unless two of Yahoo's own figures conflict, a suspicion that the prices rule out is no news.
    history.reject(cause, days & ~adopted & ((evidence > -_DECISIVE) | (cause == "dividend")))


def _enlarge(history: _Moves, dividends: Array, in_doubt: bool) -> None:
    """Multiply by 100 the tiny dividends that were stated in pounds, say, beside prices in pence.

    A tiny dividend is suspect if it is a hundredth of both its neighbours, or if the currency's unit is
    `in_doubt`. Yahoo's own figures agree here, so only decisive falls in the price overrule them.
    """
    whole, rows = 100 * dividends, np.flatnonzero(dividends)
    tiny = (dividends > 0) & (whole < _LARGE_PAYOUT) & _agree(history.payouts, dividends)
    alike = (
        np.abs(np.log(whole[rows[1:-1]] / dividends[side])) < np.log(2) for side in (rows[:-2], rows[2:])
    )
    odd = np.isin(np.arange(len(tiny)), rows[1:-1][np.logical_and(*alike)])
    suspect = tiny & (odd | in_doubt)
    evidence = np.clip(history.evidence(whole), -_DECISIVE, _DECISIVE)
    plausible = suspect & (evidence > -_DECISIVE)
    if evidence[suspect].sum() >= _DECISIVE:
        history.pay("small", plausible, whole)
    else:
        history.reject("small", plausible)


def _drop_repeats(history: _Moves, listed: Mask) -> None:
    """Of two like dividends within a week, with no other near, keep the one on which the price fell more."""
    rows = np.flatnonzero(listed)
    gaps = np.r_[np.inf, np.diff(history.days[rows]) / np.timedelta64(1, "D"), np.inf]
    pairs = (gaps[1:-1] <= 7) & (gaps[:-2] > 21) & (gaps[2:] > 21)
    for pair in np.c_[rows[:-1], rows[1:]][pairs] if len(rows) > 1 else ():
        least, most = np.sort(history.payouts[pair])
        if least > 0.85 * most:
            history.pay("repeat", np.arange(len(listed)) == pair[history.moves[pair].argmax()], 0.0)


def _drop_phantoms(history: _Moves) -> None:
    """A large payout that the price does not follow belongs to a day nearby, or is in the wrong unit."""
    rows = np.arange(len(history.days))
    large = history.payouts > np.maximum(_LARGE_PAYOUT, _DEVIATIONS * history.volatility)
    for at in np.flatnonzero(large & (history.moves > -np.minimum(history.payouts, 1) / 4)):
        payout = history.payouts[at]
        misses = np.abs(history.totals(np.full(len(rows), payout)))
        falls = (np.abs(rows - at) <= _NEAR_BARS) & (misses < payout / 4) & (history.payouts < _ROUNDING)
        if falls.sum() == 1:
            history.pay("date", falls | (rows == at), payout * falls)
        else:
            history.pay("phantom", rows == at, payout / 100 if payout / 100 < _LARGE_PAYOUT else 0.0)


def adjusted_shares(reported: pd.Series, splits: pd.Series) -> pd.Series:
    """Share counts in today's shares, which is the unit of Yahoo's close.

    A count that is dated on one side of a split but plainly belongs to the other is moved there.
    """
    splits = splits[splits > 0]
    days, split_days, ratios = reported.index.to_numpy(), splits.index.to_numpy(), splits.to_numpy()
    later = days[:, None] < split_days
    counts = reported.to_numpy() * np.where(later, ratios, 1.0).prod(axis=1)
    real = np.array([_changes_count(ratio) for ratio in ratios], bool)
    near = (abs(days[:, None] - split_days) <= _NEAR_SPLIT) & real
    for row, split in np.argwhere(near):
        moved = counts[row] / ratios[split] if later[row, split] else counts[row] * ratios[split]
        if row and abs(math.log(moved / counts[row - 1])) < _MATCH:
            counts[row] = moved
    return pd.Series(counts, index=reported.index)


def _changes_count(ratio: float) -> bool:
    """False for a spin-off, which Yahoo lists as a split of, say, 1281 for 1000, and for a small bonus."""
    size = max(ratio, 1 / ratio)
    return size >= 1.25 and math.isclose(Fraction(size).limit_denominator(4), size, rel_tol=1e-6)


def confirmed_shares(counts: pd.Series) -> pd.Series:
    """Share counts in which a jump waits for a later report that agrees with it. None reads a later row."""
    logs = np.log(counts.to_numpy())
    if (np.abs(np.diff(logs)) <= _JUMP).all():
        return counts
    rows, pending = [0], None
    for row in range(1, len(counts)):
        if abs(logs[row] - logs[rows[-1]]) <= _JUMP:
            pending = None
        elif pending is None or abs(logs[row] - logs[pending]) > _JUMP:
            pending = row
        elif counts.index[row] - counts.index[pending] >= _CONFIRMED_AFTER:
            pending = None
        rows.append(row if pending is None else rows[-1])
    return counts.iloc[rows].set_axis(counts.index)

"""Things in the data that are allowed but often wrong. They only inform, so they may read any row."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array
from blresearch.core.spans import is_daily, to_bars
from blresearch.market.bars import usual_days
from blresearch.market.listings import fewest_still_bars, still_runs
from blresearch.market.panel import Event, Panel

KINDS = (
    "split",
    "hundredfold",
    "stale_price",
    "halt",
    "sparse_prices",
    "staggered_closes",
    "delisting",
    "no_prices",
    "missing_dates",
    "dropped_rows",
    "caps_look_ahead",
    "survivors_only",
    "constant_caps",
    "stale_caps",
    "stale_signal",
    "infinite_signal",
    "unmatched_signal",
    "similar_labels",
    "no_label",
    "stale_cash_rate",
    "low_cash_rate",
    "no_exchange_rate",
    "stale_exchange_rate",
)
MOST_OF_A_KIND = 100
_SPLITS = np.array([2, 3, 4, 5, 6, 7, 8, 10, 15, 20, 25, 30])
_FEWEST_SURVIVORS = 15
_DISTRESS = 0.5


def inspect(panel: Panel) -> Iterator[Event]:
    """Run every check. They concern the quotes as they were given, so they undo a conversion of currency."""
    yield from _staggered_closes(panel)
    if panel.local_returns is not None and panel.exchange_rates is not None:
        excess = panel.local_returns - panel.cash[:, None] * panel.observed
        panel = replace(
            panel, excess=excess, caps=None if panel.caps is None else panel.caps / panel.exchange_rates
        )
    for check in (_jumps, _stale_prices, _halts, _delistings, _missing_dates, _caps_look_ahead, _survivors):
        yield from check(panel)


def bounded(events: Iterable[Event]) -> list[Event]:
    """The first events of each kind, and a count of the rest."""
    counts: Counter[str] = Counter()
    kept = []
    for event in events:
        counts[event.kind] += 1
        if counts[event.kind] <= MOST_OF_A_KIND:
            kept.append(event)
    detail = "There are {:,} more of this kind, which are not listed."
    unlisted = {kind: count - MOST_OF_A_KIND for kind, count in counts.items() if count > MOST_OF_A_KIND}
    return kept + [Event(None, kind, None, detail.format(count)) for kind, count in unlisted.items()]


def _event(panel: Panel, row: int | np.intp, kind: str, asset: int | np.intp, detail: str) -> Event:
    return Event(panel.dates[row], kind, panel.assets.names[asset], detail)


def _jumps(panel: Panel) -> Iterator[Event]:
    """Moves close to a split's ratio, and far outside the asset's usual range."""
    returns, daily = panel.returns, is_daily(panel.periods_per_year)
    large = ((panel.excess < -0.42) | (panel.excess > 0.75)) & panel.priced
    for row, asset in zip(*np.nonzero(large), strict=True):
        move = np.log1p(returns[row, asset])
        if abs(move) > np.log(40):
            detail = (
                f"The price is multiplied by {np.exp(move):.3g} in one bar. Check for a change of unit, "
                "such as pence and pounds, or a misplaced decimal mark."
            )
            yield _event(panel, row, "hundredfold", asset, detail)
            continue
        near = slice(max(row - 20, 0), row + 21)
        usual = 1.5 * np.median(np.abs(returns[near, asset][panel.observed[near, asset]]))
        peers = returns[row, panel.observed[row]]
        own = move - (np.log1p(max(np.median(peers), -0.99)) if len(peers) >= 5 else 0.0)
        misses = np.abs(abs(own) - np.log(_SPLITS))
        if misses.min() < np.clip(2.5 * usual, 0.01, 0.035 if daily else 0.12) and abs(own) > 8 * usual:
            ratio = _SPLITS[misses.argmin()]
            split = f"{ratio}-for-1" if move < 0 else f"1-for-{ratio}"
            detail = f"A return of {returns[row, asset]:.0%} looks like a {split} split."
            yield _event(panel, row, "split", asset, f"{detail} If so, use adjusted prices.")


def _stale_prices(panel: Panel) -> Iterator[Event]:
    """Each quiet asset's longest run of quoted prices that do not move. A lively asset's count as missing."""
    least = max(fewest_still_bars(panel.periods_per_year), 4)
    still = (panel.excess == -panel.cash[:, None]) & panel.priced & panel.observed
    for asset in np.flatnonzero(still.sum(axis=0) >= least):
        if runs := still_runs(still[:, asset], least):
            start, stop = max(runs, key=lambda run: run[1] - run[0])
            detail = (
                f"The price does not move for {stop - start} bars, which makes the asset look safer than "
                f"it is. If these are filled-in values, leave them blank."
            )
            yield _event(panel, start, "stale_price", asset, detail)


def _halts(panel: Panel) -> Iterator[Event]:
    halted = panel.halted(slice(None))
    resumed = halted[:-1] & panel.priced[1:]
    resumed[-1] |= halted[-1]
    counts, appraised = resumed.sum(axis=0), panel.appraised(len(halted) - 1)
    for asset in np.flatnonzero(counts).tolist():
        if asset in appraised and halted[:, asset].sum() >= panel.moved(slice(None), asset).sum():
            detail = (
                "It is valued less often than the market has bars. It is held at its last value and cannot "
                "be traded in between, and its risk is estimated from one valuation to the next."
            )
            yield _event(panel, halted[:, asset].argmax(), "sparse_prices", asset, detail)
            continue
        detail = (
            f"It has {counts[asset]} short gap{'s' * int(counts[asset] > 1)} in its prices, the first "
            f"ending here. The last price is carried, and it cannot be traded meanwhile."
        )
        yield _event(panel, resumed[:, asset].argmax(), "halt", asset, detail)


def _staggered_closes(panel: Panel) -> Iterator[Event]:
    if panel.staggered is None and (row := panel.staggered_from) < len(panel.dates):
        detail = (
            "Some assets follow others a day late, as when exchanges close at different times. From here, "
            "risk is measured over several days. To say so from the start, or never, give staggered_closes=."
        )
        yield Event(panel.dates[row], "staggered_closes", None, detail)


def _delistings(panel: Panel) -> Iterator[Event]:
    ever = panel.priced.any(axis=0)
    for asset in np.flatnonzero(~ever):
        detail = "It has no price on any date, so it is never held. Check its name and its download."
        yield Event(None, "no_prices", panel.assets.names[asset], detail)
    year = to_bars("1y", panel.periods_per_year)
    for row, asset in zip(*np.nonzero(panel.delisted), strict=True):
        final = panel.returns[row, asset]
        terms = f"after a last return of {final:.0%}" if final else "at its last price"
        level = np.cumprod(1 + panel.returns[max(row - year, 0) : row + 1, asset])
        advice = ""
        back = row + 1 + np.flatnonzero(panel.priced[row + 1 :, asset] | panel.resumed[row + 1 :, asset])
        if len(back) and panel.resumed[back[0], asset]:
            advice = (
                f" It trades again on {panel.day(back[0])}, when its holders bear the move of "
                f"{panel.returns[back[0], asset]:.0%}. If that is another company, give this one a dated "
                "delisting return. If it was only out of an index meanwhile, give members=."
            )
        elif len(back):
            advice = (
                f" Its prices from {panel.day(back[0])} are a new listing, which pays old holders nothing."
            )
        elif not final and (fall := 1 - level[-1] / level.max()) > _DISTRESS:
            advice = f" It is {fall:.0%} below its high of the year. If it failed, give delisting_returns=."
        yield _event(
            panel, row, "delisting", asset, f"Its prices stop, so it turns into cash {terms}.{advice}"
        )


def _missing_dates(panel: Panel) -> Iterator[Event]:
    days = np.diff(panel.days) / np.timedelta64(1, "D")
    for row in np.flatnonzero(days > max(1.75 * usual_days(panel.dates), 12)):
        detail = (
            f"There is no bar for {days[row]:.0f} days, and the move counts as one bar. Check for lost rows."
        )
        yield Event(panel.dates[row + 1], "missing_dates", None, detail)


def _caps_look_ahead(panel: Panel) -> Iterator[Event]:
    """Honest caps move with the returns so far. The part of their move that is left must predict nothing."""
    if panel.caps is None or len(panel.assets) < 3:
        return
    some = slice(None, None, len(panel.assets) // 200 + 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        level = np.log1p(panel.returns[:, some]).cumsum(axis=0)
        level[~panel.priced[:, some]] = np.nan
        size = np.log(panel.caps[:, some])
        for step in sorted({1, to_bars("1m", panel.periods_per_year)}):
            moves = np.diff(level[::step], axis=0)
            unexplained = np.diff(size[::step], axis=0) - moves
            unexplained[np.abs(unexplained) < 1e-6] = np.nan  # Rounding, where caps are shares times price.
            correlation, count = _correlation(unexplained[:-1], moves[1:], moves[:-1])
            if correlation > max(0.1, 6 / np.sqrt(max(count, 1))):
                detail = (
                    f"Changes in the caps foretell later returns (correlation {correlation:.2f}), as when "
                    "values from the end of a period are copied back over it. Delay them, as in "
                    'caps_lag="2m"; signals from the same source need signal_lag= too.'
                )
                yield Event(None, "caps_look_ahead", None, detail)
                return


def _correlation(first: Array, second: Array, control: Array) -> tuple[float, int]:
    """The rank correlation within dates, net of `control`, and the number of cells behind it."""
    known = np.isfinite(first + second + control)
    known &= known.sum(axis=1, keepdims=True) > 2
    if np.count_nonzero(known) < 30:
        return 0.0, 0
    ranks = [
        pd.DataFrame(np.where(known, each, np.nan)).rank(axis=1, pct=True)
        for each in (first, second, control)
    ]
    x, y, z = (each.sub(each.mean(axis=1), axis=0).to_numpy()[known] for each in ranks)
    # Stale caps leave minus the last return unexplained, and short-term reversal is no leak.
    x_left, y_left = (each - z * (each @ z) / (z @ z) for each in (x, y))
    return float(x_left @ y_left / np.sqrt((x @ x) * (y @ y))), len(x)


def _survivors(panel: Panel) -> Iterator[Event]:
    years = len(panel.dates) / panel.periods_per_year
    count = np.count_nonzero(panel.tradable.any(axis=0))
    left = panel.delisted.any() or (panel.tradable[:-1] & panel.priced[1:] & ~panel.tradable[1:]).any()
    if count >= _FEWEST_SURVIVORS and years >= 5 and not left:
        detail = (
            f"None of the {count} assets delists or leaves the universe in {years:.0f} years. If they are "
            f"stocks chosen from a recent list, returns are flattered: add those that failed, and give "
            f"members=."
        )
        yield Event(None, "survivors_only", None, detail)

"""What a researcher should know about the share counts, volumes and exchange rates that Yahoo supplied."""

import pandas as pd

from blresearch.market import Event
from blresearch.sources.yahoo_fetch import Fetcher, Item

# Longer than any holiday weekend, or than exchanges in different time zones can be apart.
NOTABLE = pd.Timedelta(days=5)
_OTHER_PRIORS = "Use the prior RiskParity or FixedWeights in place of MarketCap."


def held_counts(ratios: pd.Series, symbol: str) -> list[Event]:
    """An event where a reported share count starts to differ from the one that is used."""
    held = ratios != 1
    detail = "Its share count is multiplied by {:.3g}. The old one stands until a later report agrees."
    starts = ratios[held & ~held.shift(fill_value=False)]
    return [Event(day, "held_share_count", symbol, detail.format(ratio)) for day, ratio in starts.items()]


def cached_without_volumes(symbols: pd.Index, fetcher: Fetcher) -> list[Event]:
    detail = "Its cached history has no volumes or dividends. Run `blresearch fetch --refresh`."
    old = [symbol for symbol in symbols if "volume" not in fetcher.records[Item("prices", symbol)].table]
    return [Event(None, "no_volumes", symbol, detail) for symbol in old]


def stale_rates(rates: pd.Series, code: str, end: str) -> list[Event]:
    days = rates.index.append(pd.DatetimeIndex([end]))
    return [
        Event(
            day,
            "stale_exchange_rate",
            None,
            f"Yahoo has no {code} rate for {gap.days} days; the last one stands.",
        )
        for day, gap in zip(days[:-1], days[1:] - days[:-1], strict=True)
        if gap > NOTABLE
    ]


def pending_rate(rates: pd.Series, code: str, last: pd.Timestamp) -> list[Event]:
    """An event if the market's last day awaits its closing rate, which comes with the next day's bar."""
    detail = f"Yahoo has no closing {code} rate for this day yet. The last one stands until a later download."
    pending = len(rates) and rates.index[-1] + pd.offsets.BDay() <= last <= rates.index[-1] + NOTABLE
    return [Event(last, "stale_exchange_rate", None, detail)] if pending else []


def missing_caps(prices: pd.DataFrame, caps: pd.DataFrame) -> list[Event]:
    """Say which tickers a market-cap prior would give no weight to, and for how long."""
    known = caps.reindex(columns=prices.columns).notna()
    mostly = 2 * known.sum(axis=1) > prices.notna().sum(axis=1)
    if not mostly.any():
        detail = (
            f"Yahoo has dated share counts for {caps.shape[1]} of the {prices.shape[1]} tickers "
            f"in this period (funds have none). {_OTHER_PRIORS}"
        )
        return [Event(None, "no_caps", None, detail)]
    events = []
    lacking = (prices.notna() & ~known).loc[mostly.idxmax() :]
    for symbol in lacking.columns[lacking.any()]:
        if symbol in caps:
            detail = (
                "Its share counts start here, after most others. Until then MarketCap gives it no weight."
            )
            events.append(Event(caps[symbol].first_valid_index(), "late_caps", symbol, detail))
        else:
            detail = f"Yahoo has no share counts for it, so MarketCap gives it no weight. {_OTHER_PRIORS}"
            events.append(Event(None, "no_caps", symbol, detail))
    return events

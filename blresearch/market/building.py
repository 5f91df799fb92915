"""From a market's tables and settings to its `Panel`."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, field
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from blresearch.core.arrays import Array
from blresearch.core.assets import Assets
from blresearch.core.components import Day, Positive, component
from blresearch.core.errors import ConfigError, DataError, listing, suggestion
from blresearch.core.spans import Offset, is_daily
from blresearch.io import Wide, load, units
from blresearch.io.file import Names
from blresearch.io.layouts import chosen
from blresearch.io.table import PRICES, RETURNS
from blresearch.market.as_of import Axes
from blresearch.market.bars import (
    between,
    check_one_frequency,
    check_period,
    compound_into_bars,
    dates_of,
    find_bars,
    infer_periods_per_year,
    one_row_a_period,
)
from blresearch.market.checks import KINDS
from blresearch.market.currencies import Currency, Exchange, Hedge, read_currencies
from blresearch.market.listings import GapRules, Listings, align_delistings, align_members, follow_listings
from blresearch.market.panel import Event, Panel
from blresearch.market.references import cash_from_rate, cash_from_returns
from blresearch.market.signals import align_category, align_signal
from blresearch.market.sizes import MoneyUnit, VolumeUnit, align_caps, align_volumes
from blresearch.market.valuations import onto_bars

_REFUSALS = ("units", "currencies", "unpriced_members", "thin_rows")


@component
class MarketSettings:
    """See `Market` for the meaning of each."""

    _: KW_ONLY
    caps_lag: Offset = 0
    signal_lag: dict[str, Offset] | Offset = 0
    signal_max_age: dict[str, Offset] | Offset | None = None
    volumes_in: VolumeUnit | None = None
    category_aliases: dict[str, str] = field(default_factory=dict)
    start: Day | None = None
    end: Day | None = None
    assets: Annotated[Names, Field(min_length=1)] | None = None
    periods_per_year: Positive | None = None
    max_gap: Annotated[int, Field(ge=0)] | None = None
    skip_checks: Names = ()
    base_currency: Currency | None = None
    hedge: Hedge = 0.0
    caps_in: MoneyUnit | None = None
    staggered_closes: bool | None = None
    unsmooth: Names = ()

    def __post_init__(self) -> None:
        check_period(self.start, self.end)
        for name in set(self.skip_checks) - {*_REFUSALS, *KINDS}:
            raise ConfigError(f"there is no check {name!r}. {suggestion(name, (*_REFUSALS, *KINDS))}")


class MarketTables(NamedTuple):
    """The tables of a `Market`, as they were given."""

    prices: object
    returns: object
    caps: object
    volumes: object
    cash_rate: object
    cash_returns: object
    members: object
    delisting_returns: object
    signals: Mapping[str, object] | None
    categories: Mapping[str, object] | None
    currencies: object
    fx: object
    foreign_cash_rates: object


def build_panel(tables: MarketTables, settings: MarketSettings) -> tuple[Panel, list[Event]]:
    """The tables checked and aligned, and what was noticed on the way."""
    signals, categories = (_named(tables, name) for name in ("signals", "categories"))
    _check_arguments(tables, settings)
    lags, ages = (_by_signal(settings, name, list(signals)) for name in ("signal_lag", "signal_max_age"))
    are_prices, skipped = tables.returns is None, settings.skip_checks

    # The prices or returns give the market its bars and its assets.
    quotes, whole = _selected(tables.prices if are_prices else tables.returns, are_prices, settings)
    values, axes = _on_bars(quotes, whole, are_prices, settings)
    own_delistings, periods = quotes.delistings, axes.periods_per_year
    del quotes, whole
    if exchange := _exchange(axes, values, tables, settings):
        values, axes = exchange.quotes, exchange.axes

    # Their holes are listings, halts and delistings.
    members = None
    if tables.members is not None:
        members = align_members(axes, tables.members, "unpriced_members" not in skipped)
    delistings = align_delistings(axes, tables.delisting_returns, own_delistings, values, are_prices)
    max_gap = settings.max_gap and min(settings.max_gap, len(values))
    finds = "stale_price" not in skipped, "sparse_prices" not in skipped
    rules = GapRules(are_prices, axes.first_return, periods, max_gap, *finds)
    listings = follow_listings(values, rules, delistings, members)
    _note_filled(axes, values, listings)

    # Caps move with total returns, and volumes are valued at prices.
    caps = volumes = None
    if tables.caps is not None:
        worth = exchange.worth(settings.caps_in, "caps") if exchange else None
        moving = exchange.unhedged(listings) if exchange and worth is None else listings
        caps = align_caps(axes, tables.caps, settings.caps_lag, moving)
        caps = caps if worth is None else caps * worth
    if tables.volumes is not None:
        unit = settings.volumes_in
        worth = exchange.worth(unit, "volumes") if exchange else None
        volumes = align_volumes(axes, tables.volumes, unit, values if are_prices else None, caps, worth)
    del values

    # Local total returns become excess returns in the base currency, in place.
    if tables.cash_returns is not None:
        cash, cash_rates = cash_from_returns(tables.cash_returns, axes, "units" not in skipped)
    else:
        cash, cash_rates = cash_from_rate(tables.cash_rate, axes, "units" not in skipped)
    rates = local = carry = None
    if exchange:
        rates, local, carry = exchange.convert(
            listings, cash, tables.foreign_cash_rates, "units" not in skipped
        )
    excess = np.subtract(listings.returns, cash[:, None], out=listings.returns, where=listings.observed)

    joined = {
        name: align_signal(axes, name, each, lags.get(name, 0), ages.get(name))
        for name, each in signals.items()
    }
    coded = {
        name: align_category(axes, name, each, settings.category_aliases) for name, each in categories.items()
    }
    panel = Panel(
        dates=axes.dates,
        assets=axes.assets,
        periods_per_year=periods,
        first_return=axes.first_return,
        years=axes.years,
        excess=excess,
        cash=cash,
        cash_rates=cash_rates,
        observed=listings.observed,
        priced=listings.priced,
        tradable=listings.priced if members is None else listings.priced & members,
        delisted=listings.delisted,
        resumed=listings.resumed,
        age=listings.age,
        caps=caps,
        volumes=volumes,
        signals={name: signal for name, (signal, _) in joined.items()},
        signal_columns={name: columns for name, (_, columns) in joined.items()},
        categories={name: codes for name, (codes, _) in coded.items()},
        category_labels={name: labels for name, (_, labels) in coded.items()},
        currencies=exchange.currencies if exchange else None,
        exchange_rates=rates,
        local_returns=local,
        carry=carry,
        staggered=settings.staggered_closes,
        unsmoothed=_unsmoothed(axes, settings),
    )
    return panel.map(_read_only, len(panel.dates)), axes.events


def _read_only(_: str, array: np.ndarray) -> np.ndarray:
    array.setflags(write=False)
    return array


def _exchange(axes: Axes, values: Array, tables: MarketTables, settings: MarketSettings) -> Exchange | None:
    """What converts the market to its base currency. None if there is nothing to convert."""
    if settings.base_currency is None:
        return None
    currencies = read_currencies(axes, tables.currencies, settings.base_currency, settings.hedge)
    if set(currencies.quoted) == {currencies.base}:
        return None
    if any(currencies.hedge) and tables.cash_rate is None and tables.cash_returns is None:
        raise ConfigError(
            f"A hedge earns the cash rate of {currencies.base}. Give cash_rate, even if it is 0."
        )
    check_age = "stale_exchange_rate" not in settings.skip_checks
    return Exchange.of(axes, values, tables.returns is None, currencies, tables.fx, check_age)


def _check_one_currency(currencies: Mapping[str, str | None], what: str) -> None:
    """Refuse assets that their own table says are in different currencies."""
    examples = {code: asset for asset, code in reversed(list(currencies.items())) if code}
    if len(examples) > 1:
        stated = listing(f"{asset} in {code}" for code, asset in examples.items())
        raise DataError(
            f"There are several currencies in {what}: {stated}. "
            "Convert them with currencies=, base_currency= and fx=, or keep one currency's assets with "
            "assets=. If they are converted already, or local returns are meant, give "
            'skip_checks=["currencies"].'
        )


def _unsmoothed(axes: Axes, settings: MarketSettings) -> tuple[int, ...]:
    """The positions of the assets in `unsmooth`, less those that `assets` leaves out."""
    known = axes.everything.locate(settings.unsmooth, "unsmooth") if settings.unsmooth else ()
    named = {axes.everything.names[asset] for asset in known}
    return tuple(at for at, name in enumerate(axes.assets.names) if name in named)


def _note_filled(axes: Axes, values: Array, listings: Listings) -> None:
    """Record the quotes that were set aside because they only repeat the last one."""
    rows, assets = np.divmod(np.flatnonzero(listings.observed > listings.priced), values.shape[1])
    ignored = ~np.isnan(values[rows, assets]) & ~listings.delisted[rows, assets]
    for asset, first in zip(*np.unique(assets[ignored], return_index=True), strict=True):
        detail = (
            "Its price has stood still for too long to be real, so it counts as missing until it moves. "
            'To accept such prices, give skip_checks=["stale_price"].'
        )
        date = axes.dates[rows[ignored][first]]
        axes.note(date, "stale_price", axes.assets.names[asset], detail)


def _named(tables: MarketTables, argument: str) -> dict[str, object]:
    given = getattr(tables, argument)
    if not isinstance(given, Mapping | None) or any(
        argument == "categories" and isinstance(each, str) and "." not in each
        for each in (given or {}).values()
    ):
        example = '{"yield": frame}' if argument == "signals" else '{"sector": {"XOM": "Energy"}}'
        raise ConfigError(f"Give {argument} as a dict of tables by name, such as {argument}={example}.")
    return {str(name): table for name, table in (given or {}).items()}


def _check_arguments(tables: MarketTables, settings: MarketSettings) -> None:
    if (tables.prices is None) == (tables.returns is None):
        raise DataError("Give a market either prices= or returns=.")
    if tables.cash_rate is not None and tables.cash_returns is not None:
        raise ConfigError("Give cash_rate (annual) or cash_returns (per bar), not both.")
    if (tables.currencies is None) != (settings.base_currency is None):
        raise ConfigError("Give both currencies=, those of the assets, and base_currency=, or neither.")
    for table in ("fx", "foreign_cash_rates"):
        if getattr(tables, table) is not None and tables.currencies is None:
            raise ConfigError(f"{table} has no effect without currencies=. Give currencies, or leave it out.")
    for setting, table, given in (
        ("hedge", "currencies", tables.currencies is not None),
        ("caps_in", "currencies", tables.currencies is not None),
        ("caps_in", "caps", tables.caps is not None),
        ("caps_lag", "caps", tables.caps is not None),
        ("volumes_in", "volumes", tables.volumes is not None),
        ("signal_lag", "signals", tables.signals),
        ("signal_max_age", "signals", tables.signals),
        ("category_aliases", "categories", tables.categories),
    ):
        if getattr(settings, setting) and not given:
            raise ConfigError(f"{setting} has no effect without {table}=. Give {table}, or leave it out.")


def _by_signal(settings: MarketSettings, setting: str, signals: list[str]) -> dict[str, int | str]:
    """A setting's span for each signal that has one."""
    spans = getattr(settings, setting)
    if not isinstance(spans, dict):
        return {} if spans is None else dict.fromkeys(signals, spans)
    for name in spans.keys() - signals:
        raise ConfigError(f"{setting} names {name!r}, which is not a signal. {suggestion(name, signals)}")
    return spans


def _selected(source: object, are_prices: bool, settings: MarketSettings) -> tuple[Wide, Wide]:
    """The prices or returns of the chosen period and assets, and the whole table."""
    whole = load(source, (PRICES if are_prices else RETURNS).of(settings.assets or ()))
    frame = between(whole.frame, settings.start, settings.end)
    if settings.assets is not None:
        frame = frame.iloc[:, chosen(frame.columns, settings.assets, whole.what)]
    if "currencies" not in settings.skip_checks and settings.base_currency is None:
        _check_one_currency({name: whole.currencies.get(str(name)) for name in frame.columns}, whole.what)
    return whole._replace(frame=frame), whole


def _on_bars(quotes: Wide, whole: Wide, are_prices: bool, settings: MarketSettings) -> tuple[Array, Axes]:
    """The selected prices or returns on the rows that are bars, checked for their unit."""
    what, guess = quotes.what, not quotes.unit_stated and "units" not in settings.skip_checks
    frame = one_row_a_period(quotes.frame, what)
    values = frame.to_numpy()
    quoted = values == values
    bars = quoted.any(axis=1) if "thin_rows" in settings.skip_checks else find_bars(frame.index, quoted)
    first, dropped = int(bars.argmax()) if len(bars) else 0, frame.index[~bars & quoted.any(axis=1)]
    # The empty row that pct_change leaves on top is the date of the first price.
    opening = not are_prices and first > 0
    if opening:
        bars[first - 1] = True
    dates = frame.index[bars].copy(deep=True)
    if len(dates) < 2:
        period = f" Its dates run from {dates_of(whole.frame)}."
        remedy = (
            f"{period} Widen start and end." if settings.start or settings.end else " Give a longer history."
        )
        raise DataError(
            f"A market needs two dates or more with values, and {what} give {len(dates)}.{remedy}"
        )
    periods = settings.periods_per_year or infer_periods_per_year(dates)
    if settings.periods_per_year is None:
        check_one_frequency(dates, periods, what)
    if are_prices:
        units.check_prices(frame, what, guess)
    else:
        units.check_returns(frame, what, periods, guess)
    if settings.staggered_closes and not is_daily(periods):
        raise ConfigError("staggered_closes has an effect only on daily bars. Leave it out.")
    if not bars.all():
        values = onto_bars(values, bars)
        values = values[bars] if are_prices else compound_into_bars(values, bars)
    assets = Assets(frame.columns)
    everything = assets if settings.assets is None else Assets(whole.frame.columns)
    axes = Axes(dates, periods, int(are_prices or opening), assets=assets, everything=everything)
    if len(dropped):
        detail = (
            f"{len(dropped):,} rows, the first of them here, are not bars, as most assets have no price on "
            'them. Their moves count in the next bar. To keep them, give skip_checks=["thin_rows"].'
        )
        axes.note(dropped[0], "dropped_rows", None, detail)
    return np.ascontiguousarray(values), axes

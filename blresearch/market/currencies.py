"""Assets in several currencies: exchange rates as of each bar, and returns in the base currency."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
from pydantic import AfterValidator, BeforeValidator

from blresearch.core.arrays import Array
from blresearch.core.components.fields import Share, by_name
from blresearch.core.errors import ConfigError, DataError, listing, suggestion, within
from blresearch.core.units import split_heading
from blresearch.io import Schema, Wide, is_undated, load, names, units
from blresearch.io.membership import label_cells
from blresearch.io.table import RATES
from blresearch.market.as_of import Axes, Calendar, as_of
from blresearch.market.listings import Listings
from blresearch.market.panel import Currencies
from blresearch.market.references import cash_from_rate

CODE = re.compile("[A-Za-z]{3}")
_MINOR_UNITS = {
    **dict.fromkeys(("GBp", "GBX"), ("GBP", 100)),
    **dict.fromkeys(("ZAr", "ZAC"), ("ZAR", 100)),
    **dict.fromkeys(("ILs", "ILA"), ("ILS", 100)),
    **dict.fromkeys(("USd", "USX"), ("USD", 100)),
    **dict.fromkeys(("KWd", "KWF"), ("KWD", 1000)),
}
# Each spelling gives the price of one `unit` in `money`. Yahoo leaves the dollar out. There is none with a
# slash, as dealers' USD/EUR is euros for a dollar, and statisticians' is dollars for a euro.
_PAIRS = [
    re.compile(pattern.format(unit="(?P<unit>[a-z]{3})", money="(?P<money>[a-z]{3})"), re.IGNORECASE)
    for pattern in (
        "{unit}[-_. ]?{money}(=X|=R?|( [a-z]+)? Curncy)?",
        "{money}[ _]per[ _]{unit}",
        "{money}=X",
    )
]
_FX = Schema("exchange rates", ("rate", *names.PRICES), kind="prices")
# In days. A rate is stale once it is older than any holiday weekend. No monthly rate lasts on finer bars.
_STALE, _LIFE = 5, 25
_LEAST_VALUE = 1e-9


def major_unit(currency: str) -> tuple[str, int]:
    """The currency of a quote, and how many quoted units make one of it: ("GBP", 100) for pence."""
    code = currency.upper()
    return _MINOR_UNITS.get(currency) or _MINOR_UNITS.get(code, (code, 1))


def _whole_currency(code: str) -> str:
    if not CODE.fullmatch(code) or major_unit(code)[1] > 1:
        raise ConfigError(f"{code!r} is not the code of a whole currency. Give one such as 'EUR' or 'GBP'.")
    return code.upper()


Currency = Annotated[str, AfterValidator(_whole_currency)]
Hedge = Annotated[Share | dict[str, Share], BeforeValidator(by_name)]


def read_currencies(axes: Axes, value: object, base: str, hedge: Hedge) -> Currencies:
    """The unit of each asset's quotes, and its hedge ratio: its own, else its currency's, else zero."""
    what, everything, kept = "the currencies", axes.everything, axes.assets.names
    if isinstance(value, str) and CODE.fullmatch(value):
        value = dict.fromkeys(everything.names, value)
    cells = label_cells("currency", value, what, everything)
    quoted: dict[str, str] = {}
    for name, column in zip(names.respell(cells.columns, everything.names), cells.to_numpy().T, strict=True):
        codes = [text for cell in pd.unique(column) if (text := names.cell_text(cell))]
        if len(set(map(major_unit, codes))) == 1 and CODE.fullmatch(codes[0]):
            quoted[name] = codes[0]
        elif name in kept and codes:
            raise DataError(
                f"In {what}, {name!r} has {listing(codes)}. Give it one code for all dates, such as 'USD', "
                "or 'GBp' for pence."
            )
    if lacking := [name for name in kept if name not in quoted]:
        raise DataError(f"There is no currency for {listing(lacking)}. State every asset's in currencies=.")
    own = {name: major_unit(code)[0] for name, code in quoted.items()}
    foreign = {name: code for name, code in own.items() if code != base}
    ratios = hedge if isinstance(hedge, dict) else dict.fromkeys(foreign, hedge)
    for name in ratios.keys() - {*foreign, *foreign.values()}:
        raise ConfigError(
            f"hedge names {name!r}, which is neither a foreign currency of the market nor an asset in one. "
            f"{suggestion(name, dict.fromkeys([*foreign.values(), *foreign]))}"
        )
    rows = ((quoted[name], own[name], ratios.get(name, ratios.get(own[name], 0.0))) for name in kept)
    return Currencies(base, *zip(*rows, strict=True))


def _named_series(value: object, schema: Schema) -> Iterator[tuple[str, Wide | Real]]:
    """Each series with its name, from one table, or from a dict of tables and numbers by name."""
    if value is not None and not is_undated(value):
        table = load(value, schema)
        yield from (
            (split_heading(name).name, table._replace(frame=table.frame[[name]])) for name in table.frame
        )
    elif isinstance(value, Mapping | pd.Series):
        for name, each in value.items():
            found = each if isinstance(each, Real) else load(each, replace(schema, name=f"{name} series"))
            if isinstance(found, Wide) and found.frame.shape[1] > 1:
                raise DataError(
                    f"{name} needs one series, and there are {listing(found.frame.columns)} in {found.what}. "
                    "Choose one with column=."
                )
            yield str(name), found


class _Leg(NamedTuple):
    """One step of a conversion: `scale` times the rates of a pair, to the `power` 1 or -1."""

    name: str
    rates: Wide | Real
    scale: float
    power: int

    def on(self, closes: Calendar) -> tuple[Array, Array]:
        """Its latest value at each close, NaN before the first, and that value's age in days."""
        rates = self.rates
        if isinstance(rates, Real):
            rates = Wide(pd.DataFrame({self.name: float(rates)}, closes.dates), "fx", True)
        if (wrong := (rates.frame.to_numpy() <= 0) | np.isinf(rates.frame.to_numpy())).any():
            found = units.first_cell(rates.frame, wrong)
            raise DataError(f"Rates in {rates.what} must be above zero: {found}. Leave a missing one blank.")
        if (series := rates.frame.iloc[:, 0].dropna()).empty:
            raise DataError(f"There are no rates for {self.name} in {rates.what}. Check what was saved.")
        if closes.dates.is_month_start.all() and not series.index.is_month_start.all():
            raise DataError(
                f"The bars are dated on the first of each month, and the rates of {self.name} are not, so "
                "they could be a month apart. Date each bar by its close."
            )
        joined = as_of(series.index, closes)
        ages = np.where(joined.rows < 0, 0.0, (closes.dates - joined.known[joined.rows]).days)
        return (self.scale * joined.take(series.to_numpy())[:]) ** self.power, ages


def _chains(base: str, needed: set[str], fx: object) -> dict[str, list[_Leg]]:
    """For each `needed` currency, the fewest legs whose product is its worth in `base`."""
    given, legs = dict(_named_series(fx, _FX)), dict[tuple[str, str], _Leg]()
    for name, rates in given.items():
        for match in filter(None, (pattern.fullmatch(name.strip()) for pattern in _PAIRS)):
            unit, per_unit = major_unit(match.groupdict().get("unit", "USD"))
            money, per_money = major_unit(match["money"])
            if (money, unit) in legs:
                raise DataError(f"{legs[money, unit].name!r} and {name!r} in fx are the same pair. Keep one.")
            legs[money, unit] = _Leg(name, rates, per_unit / per_money, 1)
            legs[unit, money] = legs[money, unit]._replace(power=-1)
    chains: dict[str, list[_Leg]] = {base: []}
    for reached in (queue := [base]):
        for unit in sorted(unit for money, unit in legs if money == reached and unit not in chains):
            chains[unit] = [*chains[reached], legs[reached, unit]]
            queue.append(unit)
    for code in sorted(needed - chains.keys()):
        raise DataError(
            f"No exchange rate leads from {code} to {base}: fx= has {listing(given) or 'none'}. A name "
            f'must state its direction, as "{base}{code}" and "{code} per {base}" do for the price of one '
            f'{base} in {code}. Rename the columns, or give fx={{"{base}{code}": File(path, column=...)}}.'
        )
    return {code: chains[code] for code in sorted(needed)}


def _check_age(axes: Axes, code: str, ages: Array) -> None:
    """Refuse a rate that is past its life, and record each time that one goes stale."""
    for row in np.flatnonzero(ages > _LIFE)[:1]:
        raise DataError(
            f"On {axes.dates[row]:%Y-%m-%d} the latest exchange rate for {code} is {ages[row]:.0f} days old, "
            f"and a rate lasts {_LIFE}. Give rates as fine as the bars, or narrow the market with start= "
            'and end=. To let old rates stand, give skip_checks=["stale_exchange_rate"].'
        )
    stale = np.flatnonzero(ages > _STALE)
    for day in (axes.dates[stale] - pd.to_timedelta(ages[stale], "D")).unique():
        detail = f"There is no new rate for {code} for over {_STALE} days, so this day's stands."
        axes.note(day, "stale_exchange_rate", None, detail)


@dataclass(frozen=True)
class Exchange:
    """Turns what is quoted in each asset's own currency into the base currency."""

    axes: Axes
    currencies: Currencies
    rates: Array
    """By asset, what one quoted unit is worth: at the close before the first bar, and then at each bar's."""
    quotes: Array
    """The local prices or returns, less those that no rate converts."""

    @classmethod
    def of(
        cls, axes: Axes, quotes: Array, are_prices: bool, currencies: Currencies, fx: object, check_age: bool
    ) -> "Exchange":
        """Join the rates in `fx` to the bars. Bars from before any asset can be converted are dropped."""
        before = axes.dates[:1] - pd.offsets.BDay() if axes.periods_per_year == 252 else axes.opens[:1]
        closes = Calendar(before.append(axes.dates), axes.periods_per_year, 0)
        rates = np.tile([1 / major_unit(code)[1] for code in currencies.quoted], (len(closes.dates), 1))
        quoted = quotes == quotes
        for code, legs in _chains(currencies.base, set(currencies.codes), fx).items():
            own, oldest = np.equal(currencies.codes, code), np.zeros(len(rates))
            for values, ages in (leg.on(closes) for leg in legs):
                rates[:, own] *= values[:, None]
                oldest = np.maximum(oldest, ages)
            if check_age:
                _check_age(axes, code, oldest[1:] * quoted[:, own].any(axis=1))
        early = np.isnan(rates[1:] if are_prices else rates[:-1])  # A return needs the rate at its start too.
        for asset in np.flatnonzero((quoted & early).any(axis=0)):
            detail = (
                f"It is left out until there is a rate from {currencies.codes[asset]} to {currencies.base}."
            )
            axes.note(
                axes.dates[quoted[:, asset].argmax()], "no_exchange_rate", axes.assets.names[asset], detail
            )
        usable = np.flatnonzero((quoted & ~early).any(axis=1))
        if len(usable) < 2:
            raise DataError("The exchange rates start too late for the market's dates. Give earlier ones.")
        first = usable[0] - (axes.first_return and not are_prices)
        quotes = np.where(early, np.nan, quotes)[first:]
        return cls(replace(axes, dates=axes.dates[first:]), currencies, rates[first:], quotes)

    def _moves(self, level: Array, listings: Listings) -> Array:
        """The change in `level`, laid out as `rates`, since each asset's last quote. Zero between quotes."""
        quoted = listings.priced | (listings.delisted & (self.quotes == self.quotes))
        goes_on = listings.resumed.copy()
        goes_on[1:] |= (listings.observed & ~listings.delisted)[:-1]
        last = pd.DataFrame(np.where(quoted, level[1:], np.nan), copy=False).ffill().shift().to_numpy()
        return np.where(quoted & listings.observed, level[1:] / np.where(goes_on, last, level[:-1]) - 1, 0.0)

    def unhedged(self, listings: Listings) -> Listings:
        """`listings`, with their returns in the base currency."""
        local = listings.returns
        return listings._replace(returns=local + self._moves(self.rates, listings) * (1 + local))

    def worth(self, unit: str | None, what: str) -> Array | None:
        """Bar by asset, the worth of one `unit` of the "caps" or "volumes". None if they are converted."""
        scales = np.array([major_unit(code)[1] for code in self.currencies.quoted])
        if unit in (None, "value") and scales[asset := scales.argmax()] > 1:
            raise DataError(
                f"{self.axes.assets.names[asset]!r} is quoted in {self.currencies.quoted[asset]}, and its "
                f'{what} may be in that or in whole units. Give {what}_in="quoted", "whole" or "base".'
            )
        return None if unit == "base" else self.rates[1:] * (scales if unit == "whole" else 1)

    def convert(
        self, listings: Listings, cash: Array, foreign_rates: object, guess: bool
    ) -> tuple[Array, Array, Array | None]:
        """Put the returns of `listings` in the base currency, in place, and give `Panel`'s record of that.

        A hedge sells forward its share of the position's value, at each quote until the next. The rest of
        the position, and the gain meanwhile, move with the currency.
        """
        local, hedge, carry = listings.returns.copy(), np.array(self.currencies.hedge), None
        returns = local + self._moves(self.rates, listings) * (1 + local - hedge)
        if hedge.any():
            carry = hedge * self._moves(self._forward_premiums(cash, foreign_rates, guess), listings)
            returns += carry
        # An asset that is lost stays so, and one that is not keeps some value, whatever its hedge did.
        listings.returns[:] = np.where(local > -1, np.maximum(returns, _LEAST_VALUE - 1), -1.0)
        return np.where(listings.observed | listings.priced, self.rates[1:], np.nan), local, carry

    def _forward_premiums(self, cash: Array, foreign_rates: object, guess: bool) -> Array:
        """Laid out as `rates`: the growth of cash at home over that of cash in each hedged currency."""
        given = {name.upper(): each for name, each in _named_series(foreign_rates, RATES)}
        codes, growth = np.array(self.currencies.codes), np.ones(self.rates.shape)
        for code in np.unique(codes[np.array(self.currencies.hedge) > 0]).tolist():
            if code not in given:
                raise ConfigError(
                    f"A hedge of {code} pays the gap between its cash rate and the base currency's. "
                    f'Give an annual rate, as in foreign_cash_rates={{"{code}": 0.02}}.'
                )
            with within(f"The cash rate of {code}"):
                abroad = cash_from_rate(given[code], self.axes, guess, "foreign_cash_rates")[0]
            growth[1:, codes == code] = ((1 + cash) / (1 + abroad))[:, None]
        return growth.cumprod(axis=0)

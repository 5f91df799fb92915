"""The interval in which each row of a forecast table holds, and the views that hold on a date."""

from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.errors import DataError
from blresearch.core.spans import default_window, is_daily, split
from blresearch.io.forecast_columns import ForecastSettings
from blresearch.io.forecast_rows import ForecastRow, ForecastRows, each_row
from blresearch.io.phrases import Terms
from blresearch.market import History, Panel
from blresearch.market.as_of import as_of
from blresearch.views.forecasts.baskets import Baskets
from blresearch.views.forecasts.conventions import check_not_demeaned, check_not_percent
from blresearch.views.forecasts.topics import Topics, group_codes
from blresearch.views.forecasts.views import Statement, Views, stack

SHORTEST_HISTORY = "1y"
"""The history that an asset needs before a compound return can be turned into a mean."""
_LONG_TERM = 5  # Years. Assumptions for so long are usually published as annual rates.
_CashRates = Callable[[Positions], Array]


def years_in(span: int | str, periods_per_year: float) -> float:
    """A span's length, not rounded to whole bars."""
    if isinstance(span, int):
        return span / periods_per_year
    count, unit = split(span)
    days = periods_per_year if is_daily(periods_per_year) else 252
    return count / {"d": days, "w": 52, "m": 12, "y": 1}[unit]


class Schedule:
    """One model's rows, matched to a market.

    A row holds from its date until a later row replaces it, it expires, or it reaches its horizon.
    """

    def __init__(self, rows: ForecastRows, settings: ForecastSettings, panel: Panel) -> None:
        self._rows, self._settings, self._assets = rows, settings, panel.assets
        self._over_prior = settings.units == "alpha"
        self._topics = topics = Topics(rows, settings, panel)
        self.outside = topics.outside
        """The names that the market lacks."""
        self.staggered = False
        """Whether, with no setting to say so, the dates were read as updates and not as full lists."""
        self._frame = frame = topics.frame
        self._days, self._horizons = frame["day"].to_numpy(), frame["horizon"].array.codes
        self._numbers = {name: frame[name].to_numpy() for name in frame if frame[name].dtype.kind in "fM"}
        spans = [span or settings.horizon or "1y" for span in frame["horizon"].array.categories]
        self._lives = [settings.max_age or span for span in spans]
        lengths = np.array([years_in(span, panel.periods_per_year) for span in spans])
        period = "1y" if settings.annualised else rows.period
        self._years = np.array([years_in(period or span, panel.periods_per_year) for span in spans])
        """For each distinct horizon, the time over which its values are earned."""
        valued, closed = ~np.isnan(self._numbers["value"]), frame["closed"].to_numpy()
        if "horizon" in rows.labels:
            self._check_horizons(lengths[self._horizons], valued, panel.periods_per_year)
        self._quotes = topics.quotes_cash[topics.codes]
        """Whether each row is the table's own cash rate."""
        if settings.units != "total" or isinstance(settings.cash, float):
            remedy = (
                "Leave out cash=." if settings.units == "total" else 'Give units="total", or drop the row.'
            )
            wrong = self._quotes & (np.abs(self._numbers["value"]) > 0)
            self._refuse(wrong, "asset", f"gives a return on cash, which would not be used. {remedy}")
        if rows.stated:
            self._sheet = list(each_row(frame))
            until, holds = self._restated(lengths[self._horizons], closed), ~closed
        else:
            self._check_forecasts()
            until, holds = self._updated(valued | closed), valued & topics.inside[topics.codes]
        self._until = self._days + 1 if settings.complete else until
        """For each row, the date of the one that replaces it."""
        # Rows are searched in classes of like duration, so that a few lasting ones do not slow every date.
        classes = np.where(holds, np.frexp(self._until - self._days)[1], 0)
        members = {2**size: np.flatnonzero(classes == size) for size in range(1, classes.max(initial=1) + 1)}
        self._classes = [(most, own, self._days[own].astype(np.intp)) for most, own in members.items()]
        self._join(panel)

    def _join(self, panel: Panel) -> None:
        """Find the first bar of each date, and the bar on which it is too old for each life."""
        joined = [as_of(self._rows.dates, panel, life=life) for life in self._lives]
        self._bars = panel.dates
        self._starts = np.append(joined[0].start, len(panel.dates))
        self._stops = np.array([each.stop for each in joined])

    def _interval(self, rows: Positions) -> tuple[Positions, Positions]:
        """The first bar on which each of some rows holds, and the first on which it no longer does."""
        days = self._days[rows]
        stop = self._stops[self._horizons[rows], days]
        if "expires" in self._numbers:  # An expiry takes the place of a horizon, but not of `max_age`.
            last = self._numbers["expires"][rows]
            expired = self._bars.to_numpy().searchsorted(last, "right")
            expired = np.minimum(expired, stop) if self._settings.max_age else expired
            stop = np.where(np.isnat(last), stop, expired)
        return self._starts[days], np.minimum(stop, self._starts[self._until[rows]])

    @property
    def first_bar(self) -> int:
        """The first bar on which any row holds; the number of bars if none does."""
        intervals = (self._interval(rows) for _, rows, _ in self._classes)
        return min(int(start[start < stop].min(initial=len(self._bars))) for start, stop in intervals)

    @property
    def late(self) -> int:
        """How many views are dated after the last bar."""
        return sum(int((self._starts[days] == len(self._bars)).sum()) for _, _, days in self._classes)

    def views(self, history: History) -> Views | None:
        """The views that hold at the close of `history.date`."""
        if history.row >= len(self._bars):  # Users' code sees a market that grows from date to date.
            self._join(history.market)
        today = self._starts.searchsorted(history.row, "right")
        recent = [own[slice(*days.searchsorted([today - most, today]))] for most, own, days in self._classes]
        rows = np.concatenate([own[self._until[own] >= today] for own in recent])
        rows = rows[history.row < self._interval(rows)[1]]
        quotes = rows[self._quotes[rows]]
        if len(quotes):  # A fund of bills may be both the cash rate and an asset.
            rows = rows[~self._quotes[rows] | (self._topics.positions[self._topics.codes[rows]] >= 0)]
        if not len(rows):
            return None
        cash = partial(self._cash_rates, quotes, history)
        positions, roles = self._topics.positions[self._topics.codes[rows]], self._rows.labels
        by_asset, stated = "name" not in roles and (positions >= 0).all(), self._rows.stated
        if not stated:
            if by_asset and "versus" not in roles:
                return self._on_assets(rows, positions, history, cash)
            return self._on_portfolios(rows, history, cash)
        views = stack(self._statements(rows, history, cash), self._assets, over_prior=self._over_prior)
        if not views.statements:
            return None
        return views.by_asset() if by_asset and not np.isnan(views.values).any() else views

    def _cash_rates(self, quotes: Positions, history: History, rows: Positions) -> Array:
        """The annual return of cash that is in each row's value.

        It is that of its author's row among `quotes`, over the same horizon if there is one; or else the
        setting's; or else the market's.
        """
        if self._settings.units != "total":
            return np.zeros(len(rows))
        given = self._settings.cash
        rates = np.full(len(rows), given if isinstance(given, float) else history.past.cash_rates[-1])
        for exact, quote in product((False, True), quotes):
            authors, horizon = self._frame["author"].to_numpy(), self._horizons[quote]
            own = (authors[rows] == authors[quote]) & ((self._horizons[rows] == horizon) | (not exact))
            rates[own] = self._numbers["value"][quote] / self._years[horizon]
        return rates

    def _on_assets(self, rows: Positions, positions: Positions, history: History, cash: _CashRates) -> Views:
        """A model's forecasts for single assets, as annual means."""
        years, spread = self._years[self._horizons[rows]], {}
        for name, power in (("value", 1), ("variance", 2), ("confidence", 0)):
            if name in self._numbers:
                spread[name] = np.full(len(self._assets), np.nan)
                spread[name][positions] = self._numbers[name][rows] / years**power
        spread["value"][positions] -= cash(rows)
        values = spread["value"] + _half_variances(history) if self._settings.geometric else spread["value"]
        return Views(values, None, (), spread.get("variance"), spread.get("confidence"), self._over_prior)

    def _on_portfolios(self, rows: Positions, history: History, cash: _CashRates) -> Views | None:
        """A model's forecasts for spreads, baskets and categories, as annual means."""
        topics, settings = self._topics, self._settings
        # A wide table's views keep the order of its columns. That of a long table's rows means nothing.
        codes = topics.codes[rows]
        rows = rows[np.argsort(topics.titles[codes] if self._rows.labels else codes)]
        codes, years = topics.codes[rows], self._years[self._horizons[rows]]
        legs, values = topics.legs.take(codes), self._numbers["value"][rows] / years
        values -= cash(rows) * legs.sums(legs.weights)
        if settings.geometric:
            values += [_variance_drag(topics.terms(code), history) for code in codes]
            if (young := np.isnan(values)).any():
                return self._on_portfolios(rows[~young], history, cash)
        picks = np.zeros((len(rows), len(self._assets)))
        direct = legs.columns < len(self._assets)
        picks[legs.owners[direct], legs.columns[direct]] = legs.weights[direct]
        # A strategy gives a sheet's categories their weights. A model's are the same for all strategies.
        baskets = Baskets.of_market(history)
        for at in np.flatnonzero(topics.grouped[codes]):
            weights = baskets.weights(topics.terms(codes[at]))
            picks[at], values[at] = (0.0, np.nan) if weights is None else (weights, values[at])
        if np.isnan(values).all():
            return None
        variances, confidences = (
            None
            if name not in self._numbers or np.isnan(own := self._numbers[name][rows]).all()
            else own / scale
            for name, scale in (("variance", years**2), ("confidence", 1.0))
        )
        return Views(values, picks, tuple(topics.titles[codes]), variances, confidences, self._over_prior)

    def _statements(self, rows: Positions, history: History, cash: _CashRates) -> list[Statement]:
        """Some rows of a sheet as statements, whose returns are annual means over cash."""
        found, rows = [], rows[self._topics.codes[rows].argsort()]
        for at, rate in zip(rows.tolist(), cash(rows).tolist(), strict=True):
            row = self._sheet[at]
            kind, subjects, name = self._topics.distinct[self._topics.codes[at]]
            years = self._years[self._horizons[at]] if kind in ("return", "factor") else 1.0
            shift = self._shift(subjects[0], history, rate) if kind == "return" else 0.0
            if np.isnan(shift):
                continue
            value, low, high = (float(each / years + shift) for each in (row.value, row.low, row.high))
            numbers = (value, float(row.variance / years**2), row.confidence, low, high)
            name += f", {row.horizon or '1y'}" if self._twins[at] else ""
            said = Statement(kind, name, subjects, *numbers, row.author or None, self._rows.dates[row.day])
            found.append(said._replace(typed=self._as_typed(row, said)))
        return sorted(found, key=lambda each: (each.made, each.title))

    def _as_typed(self, row: ForecastRow, said: Statement) -> str:
        """A row's cells as one phrase. Empty if its figure is spread over several cells."""
        if said.kind != "ranking" and (not row.typed or (row.low < row.high and "low" in self._rows.labels)):
            return ""
        subject = said.subject if row.versus or row.kind or not np.isnan(row.weight) else row.asset
        value = "" if said.kind == "ranking" else f": {row.typed}"
        horizon = f" over {row.horizon}" if row.horizon else ""
        return f"{subject}{value}{horizon}" + (f", {row.conviction} conviction" if row.conviction else "")

    def _shift(self, terms: Terms, history: History, cash_rate: float) -> float:
        """What turns a portfolio's annual return as stated into a mean over cash."""
        cash = cash_rate * sum(terms.values())
        return float((_variance_drag(terms, history) if self._settings.geometric else 0.0) - cash)

    def _restated(self, years: Array, closed: Mask) -> Positions:
        """For each row of a sheet, the next date on which its author restates or closes it."""
        topics = [self._topics.distinct[code] for code in self._topics.codes]
        # A - B, B - A and A > B are one subject.
        subjects = [f"{each.kind.replace('ranking', 'return')} {sorted(each.names)}" for each in topics]
        frame = self._frame.assign(
            subject=subjects, title=[each.name for each in topics], years=years.round(2)
        )
        named, count = (frame["name"] != "").to_numpy(), len(self._rows.dates) + 1
        by_name, by_subject, by_horizon, by_title = (
            group_codes(frame, ["author", *fields])
            for fields in (["name"], ["subject"], ["subject", "years"], ["day", "title"])
        )
        self._refuse_repeats(np.where(named, by_name, len(frame) + by_horizon))
        self._twins = np.bincount(by_title, ~closed)[by_title] > 1
        until, closes = [], np.zeros(len(frame), bool)
        # A named view leaves alone those on its subject over other horizons.
        for keys, ends in ((by_name, named), (by_subject, ~named), (by_horizon, named & ~closed)):
            until.append(self._next_day(keys, ends))
            closes |= ends & np.isin(keys * count + self._days, (keys * count + until[-1])[~closed])
        problem = "closes no earlier view of its name or subject, by its author."
        self._refuse(closed & ~closes, "value", problem)
        return np.min(until, axis=0)

    def _updated(self, given: Mask) -> Positions:
        """For each row of a model's table, the next date that updates it, or leaves it out of a full list."""
        settings, roles = self._settings, self._rows.labels
        keys, views = pd.factorize(self._topics.titles)
        keys = keys.astype(np.min_scalar_type(len(views)))[self._topics.codes]  # Small keys sort faster.
        if roles or len(views) < len(self._topics.titles):
            self._refuse_repeats(keys)
        timed = settings.horizon or settings.max_age or roles.keys() & {"horizon", "expires"}
        if timed or settings.complete is not None:
            return self._next_day(keys, given)
        self.staggered = self._is_staggered(self._days[given], keys[given], len(views))
        return self._next_day(keys, given) if self.staggered else self._days + 1

    def _next_day(self, keys: Positions, ends: Mask) -> Positions:
        """For each row, the next date on which a row among `ends` has its key; or else one past the last."""
        count, order = len(self._rows.dates), np.argsort(keys, kind="stable")
        origins = keys[order] * np.int64(count)
        cells = origins + self._days[order]
        later = np.append(cells[ends[order]], np.iinfo(np.int64).max)
        until = np.empty_like(self._days)
        until[order] = np.minimum(later[later.searchsorted(cells, "right")] - origins, count)
        return until

    def _refuse(self, wrong: Mask | pd.Series, role: str, problem: str) -> None:
        self._rows.refuse(self._frame, wrong, role, problem)

    def _refuse_repeats(self, keys: Positions) -> None:
        repeated = pd.Index(keys * np.int64(len(self._rows.dates)) + self._days).duplicated()
        self._refuse(repeated, "name", "appears more than once on that date. Keep one row, or rename one.")

    def _is_staggered(self, days: Positions, keys: Positions, views: int) -> bool:
        """Whether dates update a few forecasts each, and are not full lists.

        The two readings agree until a date leaves a forecast out, and that date settles which it is. If it
        could be of either kind, or a later one is of the other, it is an error.
        """
        used = np.flatnonzero(counts := np.bincount(days))
        cells = (np.cumsum(counts > 0) * views)[days] + keys
        restated, counts = np.bincount(days, np.isin(cells + views, cells))[used], counts[used]
        dates = self._rows.dates[used]
        omits = (restated < counts)[:-1] & (dates[1:] < dates[:-1] + pd.DateOffset(years=1))
        few = omits & (restated < np.clip(counts / 4, 2, counts))[:-1]
        for at in np.flatnonzero(few)[:1]:
            after_blank = used[at + 1] - used[0] > at + 1
            if counts[at + 1] < max(counts[at] / 4, 2) and np.array_equal(few, omits) and not after_blank:
                return True
            raise DataError(
                f"On {self._rows.dates[used[at + 1]]:%Y-%m-%d}, {self._rows.what} restates {restated[at]:g} "
                f"of its {counts[at]} forecasts. Give ForecastTable complete=False if the others still hold, "
                "or complete=True if each date lists all that do."
            )
        return False

    def _check_horizons(self, years: Array, valued: Mask, periods_per_year: float) -> None:
        """The setting serves the rows that state no horizon. If every row does, it must agree with them."""
        own = (self._frame["horizon"] != "").to_numpy()
        if (setting := self._settings.horizon) and own[valued].all():
            remedy = "Leave the setting out, or list the column in ignore=."
            wrong = np.abs(years / years_in(setting, periods_per_year) - 1) > 0.1
            self._refuse(own & wrong, "horizon", f"differs from the setting, which is {setting!r}. {remedy}")
        if self._rows.period is None and self._settings.annualised is None:
            remedy = "Give annualised=True, or annualised=False if each value is earned over its horizon."
            wrong = own & valued & (years >= _LONG_TERM)
            self._refuse(wrong, "horizon", f"is so long that the value could be an annual rate. {remedy}")

    def _check_forecasts(self) -> None:
        """Refuse a model's values if they look like percent, or like alphas without saying so."""
        values, what = self._numbers["value"], self._rows.what
        if np.isnan(values).all():
            raise DataError(f"Every value in {what} is missing. Check what was saved or selected.")
        self._refuse(np.isinf(values), "value", "is infinite. Correct it or leave it blank.")
        if not self._rows.unit_stated:
            strays = check_not_percent(values, self._years.max(), what) | self._frame.get("unclear", False)
            remedy = "Write 0.06 or 6%, or give percent=True (or False, if it is right)."
            self._refuse(strays, "value", f"looks like percent among decimals. {remedy}")
        if self._settings.units is None and not self._rows.labels.keys() & {"name", "versus"}:
            step = len(self._rows.dates) // 256 + 1
            some = np.flatnonzero(self._days % step == 0)
            table = np.full((257, len(self._topics.titles)), np.nan)
            annual = values[some] / self._years[self._horizons[some]]
            table[self._days[some] // step, self._topics.codes[some]] = annual
            check_not_demeaned(table, what)


def _variance_drag(terms: Terms, history: History) -> float:
    """A portfolio's mean less its compound return. A spread's is its long side's less its short side's."""
    drag = 0.0
    for sign in (1, -1):
        if side := {name: sign * weight for name, weight in terms.items() if sign * weight > 0}:
            weights = Baskets.of_market(history).weights(side)
            if weights is None:
                return np.nan
            if weights.any():  # Any cash in the side dilutes its risk.
                drag += sign * _half_variances(history, weights)[0] * weights.sum() ** 2 / sum(side.values())
    return drag


def _half_variances(history: History, weights: Array | None = None) -> Array:
    """Half the annual variance of each asset, or of one long portfolio, over the default window.

    It is NaN with too short a history. A portfolio is of those of its assets that each bar has.
    """
    returns = history.window(history.bars(default_window(history.periods_per_year)))
    listed = np.arange(len(returns))[::-1, None] < history.age
    returns = np.ma.masked_array(returns, ~listed)
    if weights is not None:
        returns = np.ma.average(returns, axis=1, weights=weights, keepdims=True)
    enough = returns.count(axis=0) >= max(history.bars(SHORTEST_HISTORY), 2)
    return np.where(enough, returns.var(axis=0, ddof=1).filled(np.nan) * history.periods_per_year / 2, np.nan)

"""The rows of a views sheet as statements about a market, and which of them stand on each date."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from blresearch.data.market import History, Panel
from blresearch.data.market.calendar import known_dates
from blresearch.errors import DataError
from blresearch.views.factors import series_names
from blresearch.views.forecasts.columns import Reading
from blresearch.views.forecasts.lookup import is_fresh, years_in
from blresearch.views.forecasts.phrases import Vocabulary, difference
from blresearch.views.forecasts.sheet import Row, Sheet
from blresearch.views.forecasts.statements import Kind, Statement, Terms, category_names, describe
from blresearch.views.forecasts.views import Views, stack

_NEVER = np.datetime64("9999-12-31", "us")
_LARGEST_WEIGHT, _WHOLE = 10, 99  # Weights past both, singly and in all, are percent without the sign.


class Agenda:
    """One model's rows of a sheet, matched to a market.

    A view stands until it expires or reaches its horizon, or until its author restates or closes it.
    """

    def __init__(self, sheet: Sheet, rows: Sequence[Row], reading: Reading, panel: Panel) -> None:
        self._sheet, self._reading, self._periods = sheet, reading, panel.periods_per_year
        self._assets = panel.assets
        holdings = [*panel.assets.names, *category_names(panel.category_labels)]
        self._vocabulary = Vocabulary(holdings, series_names(panel))
        entries = [self._entry(legs) for legs in self._baskets(rows)]
        entries.sort(
            key=lambda entry: (entry[0].made, entry[1].title, entry[1].subject, str(entry[0].horizon))
        )
        replaced = self._replaced(entries)
        kept = [at for at, (row, _) in enumerate(entries) if not row.closed]
        self._rows = [entries[at][0] for at in kept]
        self._statements = _told_apart([entries[at] for at in kept])
        made = pd.DatetimeIndex([row.made for row, _ in entries])
        known = known_dates(made, panel.dates, self._periods).to_numpy()
        self.days = known[kept]
        """The day from which each view may be used."""
        self._ends = np.append(known, _NEVER)[replaced[kept]]
        self._expiries = pd.DatetimeIndex([row.expires for row in self._rows]).to_numpy()
        spans = [reading.max_age or row.horizon or reading.horizon or "1y" for row in self._rows]
        self._span_codes, self._spans = pd.factorize(pd.Index(spans, dtype=object))
        # Views on single assets, one at a time, can also serve as a prior.
        self._by_asset = "name" not in sheet.labels and all(
            each.kind == "return" and each.name in self._assets for each in self._statements
        )

    def views(self, history: History) -> Views | None:
        """The views that stand at the close of `history.date`."""
        live = np.flatnonzero((self.days <= history.day) & (history.day < self._ends))
        fresh = np.zeros(len(live), bool)
        for code in np.unique(self._span_codes[live]):
            own = self._span_codes[live] == code
            fresh[own] = is_fresh(self.days[live[own]], self._spans[code], history)
        last, uncapped = self._expiries[live], self._reading.max_age is None
        live = live[np.where(np.isnat(last), fresh, (history.day <= last) & (fresh | uncapped))]
        if not len(live):
            return None
        statements = [self._statements[at] for at in live]
        if self._reading.units == "total":
            statements = [_over_cash(each, history.past.cash_rates[-1]) for each in statements]
        views = stack(statements, self._assets, over_prior=self._reading.units == "alpha")
        return views.by_asset() if self._by_asset else views

    def _baskets(self, rows: Iterable[Row]) -> list[list[Row]]:
        """Each view's rows. With a column of weights, rows that share a date, author and name are one."""
        baskets: dict[Hashable, list[Row]] = {}
        for row in rows:
            shared = row.name and not np.isnan(row.weight)
            baskets.setdefault((row.made, row.author, row.name) if shared else row.number, []).append(row)
        return list(baskets.values())

    def _entry(self, legs: list[Row]) -> tuple[Row, Statement]:
        row = self._merged(legs)
        if row.closed and not row.subject:
            return row, Statement("return", row.name, [], author=row.author or None)
        kind, subjects = self._subjects(legs[0])
        if not np.isnan(row.weight):
            subjects = [self._basket(legs)]
        stated = not np.isnan(row.low)
        if kind in (None, "return", "ranking") and len(subjects) == 2 and stated:
            kind, subjects = "return", [difference(*subjects)]  # "A beats B" by so much.
        kind = kind or ("ranking" if len(subjects) > 1 else "return")
        self._check_shape(row, kind, subjects)
        if kind != "ranking" and not row.closed:
            self._check_value(row, kind)
        years = self._earned_in(row) if kind in ("return", "factor") else 1.0
        low, high = (row.low / years, row.high / years) if row.low < row.high else (np.nan, np.nan)
        value, variance = (row.low + row.high) / 2 / years, row.variance / years**2
        name, author = row.name or describe(kind, subjects), row.author or None
        return row, Statement(
            kind, name, subjects, value, variance, row.confidence, low, high, author, row.made
        )

    def _years(self, row: Row) -> float:
        return years_in(row.horizon or self._reading.horizon or "1y", self._periods)

    def _earned_in(self, row: Row) -> float:
        period = self._sheet.period
        return self._years(row) if period is None else years_in(period, self._periods)

    def _subjects(self, row: Row) -> tuple[Kind | None, list[Terms]]:
        if not row.subject:
            raise self._sheet.error(row, "subject", "names no asset. Say what the view is about.")
        role = "subject"
        try:
            kind, subjects = self._vocabulary.read(row.subject, row.kind)
            role = "versus"
            other = self._vocabulary.portfolio(row.versus) if row.versus else None
        except DataError as error:
            raise self._sheet.error(row, role, str(error)) from None
        if other is None:
            return kind, subjects
        if len(subjects) > 1 or kind == "factor":
            raise self._sheet.error(row, role, "cannot be added to this view. Leave it blank.")
        if other.keys() & subjects[0].keys():
            raise self._sheet.error(row, role, "names an asset more than once in its view. Name it once.")
        paired = kind in ("correlation", "ranking")
        return kind, [subjects[0], other] if paired else [difference(subjects[0], other)]

    def _merged(self, legs: list[Row]) -> Row:
        """A basket's numbers may stand on one of its rows, or alike on all."""
        merged = legs[0]
        for leg in legs[1:]:
            for field in ("low", "high", "variance", "confidence", "horizon", "expires"):
                first, own = getattr(merged, field), getattr(leg, field)
                if pd.isna(first):
                    merged = merged._replace(**{field: own})
                elif not pd.isna(own) and own != first:
                    raise self._sheet.error(leg, "name", "has rows with different values. Give it one.")
        # Errors about the value must point at the row that has it.
        return merged._replace(number=next((leg for leg in legs if not np.isnan(leg.low)), merged).number)

    def _basket(self, legs: list[Row]) -> Terms:
        basket: Terms = {}
        for leg in legs:
            kind, subjects = self._subjects(leg)
            if len(subjects) > 1 or kind == "factor":
                raise self._sheet.error(leg, "weight", "cannot weigh this kind of view. Leave it blank.")
            if basket.keys() & subjects[0].keys():
                raise self._sheet.error(leg, "name", "names an asset more than once. Keep one row for each.")
            basket |= {name: leg.weight * weight for name, weight in subjects[0].items()}
        return basket

    def _check_shape(self, row: Row, kind: Kind, subjects: list[Terms]) -> None:
        problem = None
        sizes = [np.abs(list(terms.values())) for terms in subjects]
        if not all(each.any() for each in sizes):
            problem = "holds nothing. Give its assets weights."
        elif any(each.max() > _LARGEST_WEIGHT and each.sum() >= _WHOLE for each in sizes):
            problem = "has weights that look like percent. Write 60% or 0.6."
        elif row.relative and min(subjects[0].values()) > 0 and self._reading.units != "alpha":
            problem = 'is marked as relative, but not to what. Write it like "A - B".'
        elif kind == "ranking" and len(subjects) < 2:
            problem = "is not a ranking. Write one like A > B > C."
        elif len({frozenset(terms.items()) for terms in subjects}) < len(subjects):
            problem = "names the same thing twice. Name it once."
        elif kind == "correlation" and len(subjects) != 2:
            problem = 'must name two things, as in "correlation of A and B".'
        elif kind not in ("ranking", "correlation") and len(subjects) > 1:
            problem = f"is a ranking, and its row's kind is {kind}. Correct one of them."
        if problem:
            raise self._sheet.error(row, "subject", problem)
        if kind == "ranking" and not np.isnan(row.low):
            raise self._sheet.error(row, "value", "stands beside a ranking, which has no value. Clear it.")
        if kind != "return" and not np.isnan(row.variance):
            raise self._sheet.error(row, "value", f"has a range or an error. Give a {kind} a conviction.")

    def _check_value(self, row: Row, kind: Kind) -> None:
        amounts, size, years = self._sheet.amounts, max(abs(row.low), abs(row.high)), self._earned_in(row)
        bare, problem = amounts.bare[row.number], None
        if np.isnan(size):
            problem = f'gives {row.subject!r} no value. Fill it in, or write "closed" to end the view.'
            problem += " If a model made the table, and a blank is no view, give stated=False."
        elif kind == "correlation":
            scaled = not bare and not amounts.signed[row.number] and 0 < size <= 0.01
            if size >= 1 or scaled:
                problem = "must be a correlation between -1 and 1, in its column's unit. Write it like 30%."
        elif kind == "return" and row.low < 0 and row.high <= 0 and self._vocabulary.lags(row.subject):
            problem = f"is a double negative beside {row.subject!r}. Give the margin with no sign."
        elif kind == "volatility" and row.low <= 0:
            problem = "must be a volatility above zero."
        elif kind == "factor":
            pass  # Its unit is that of its series, which is checked when the series is read.
        elif bare and size >= (1 if kind == "volatility" else 0.75 * max(years, years**0.5, 0.5)):
            problem = "looks like percent. Type its % sign, or give percent=True (or False, if it is right)."
        elif kind == "return" and amounts.unclear[row.number]:
            problem = "has no % or bp, as others there do. Type its unit, or give percent=True or False."
        if problem:
            raise self._sheet.error(row, "value", problem)

    def _replaced(self, entries: list[tuple[Row, Statement]]) -> Any:
        """For each entry, the position of the first later one that restates or closes it, or one past all."""
        replaced = np.full(len(entries), len(entries))
        standing: dict[Hashable, list[int]] = {}
        seen: set[Hashable] = set()
        for at, (row, statement) in enumerate(entries):
            topic, name = (row.author, _topic(statement)), (row.author, row.name)
            timed = (topic, round(self._years(row), 2))
            # A named view leaves alone those on its subject over other horizons.
            ends = [name, timed] if row.name and not row.closed else [name if row.name else topic]
            earlier = {
                each for key in ends for each in standing.get(key, ()) if entries[each][0].made < row.made
            }
            if row.closed and not earlier:
                raise self._sheet.error(
                    row, "value", "closes no earlier view of its name or subject, by its author."
                )
            for key in ends:
                standing[key] = [each for each in standing.get(key, ()) if each not in earlier]
            replaced[list(earlier)] = np.minimum(replaced[list(earlier)], at)
            if (identity := (row.made, name if row.name else timed)) in seen:
                role = "name" if row.name else "subject"
                raise self._sheet.error(
                    row, role, "appears more than once on that date. Keep one row, or rename one."
                )
            seen.add(identity)
            for key in () if row.closed else (name, topic, timed) if row.name else (topic, timed):
                standing.setdefault(key, []).append(at)
        return replaced


def _topic(statement: Statement) -> Hashable:
    """What a view is about, whichever way round it was put: A - B, B - A and A > B are one topic."""
    named = frozenset(name for terms in statement.subjects for name in terms)
    return "return" if statement.kind == "ranking" else statement.kind, named


def _told_apart(entries: list[tuple[Row, Statement]]) -> list[Statement]:
    """Unnamed views that differ only in their horizon take it into their names."""
    counts = Counter((row.made, statement.title) for row, statement in entries)
    return [
        each._replace(name=f"{each.name}, {row.horizon or '1y'}")
        if counts[row.made, each.title] > 1
        else each
        for row, each in entries
    ]


def _over_cash(statement: Statement, rate: float) -> Statement:
    if statement.kind != "return":
        return statement
    cash = rate * sum(statement.subjects[0].values())
    return statement._replace(
        value=statement.value - cash, low=statement.low - cash, high=statement.high - cash
    )

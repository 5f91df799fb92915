"""What each row of a forecast table is about in a market, and whether its value suits that."""

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.assets import Assets
from blresearch.core.errors import DataError, suggestion
from blresearch.io import names
from blresearch.io.forecast_columns import ForecastSettings, refuse_misplaced, which_kind
from blresearch.io.forecast_rows import ForecastRow, ForecastRows, each_row
from blresearch.io.phrases import KINDS, LARGEST_BARE, Kind, Terms, Vocabulary, difference
from blresearch.market import Panel
from blresearch.views.factors import series_names
from blresearch.views.forecasts.baskets import CASH, category_names
from blresearch.views.forecasts.conventions import locate_known
from blresearch.views.forecasts.views import describe

_SHARED = ("value", "low", "high", "variance", "confidence", "horizon", "expires")
_NO_WEIGHTS = "lacks weights. Give each of its assets one."
_LARGEST_WEIGHT, _WHOLE = 10, 99  # Weights past both, singly and in all, are percent without the sign.


class Topic(NamedTuple):
    """What a view is about."""

    kind: Kind
    subjects: Sequence[Terms]
    """As in a `Statement`. A row that closes a view by its name has none."""
    name: str
    """The row's, or else what it is about, in words."""

    @property
    def names(self) -> frozenset[str]:
        """The assets and categories in it."""
        return frozenset(name for terms in self.subjects for name in terms)


def group_codes(frame: pd.DataFrame, fields: list[str]) -> Positions:
    """A number for each row, shared by the rows that agree in the `fields`."""
    return frame.groupby(fields, sort=False).ngroup().to_numpy()


class Legs(NamedTuple):
    """Portfolios as compressed sparse rows. Each keeps the order of its terms, and its zeros."""

    bounds: Positions
    """Where each portfolio's legs start, and where the last one's end."""
    columns: Positions
    """The position of each leg's name among the market's assets, and then the table's other names."""
    weights: Array

    @classmethod
    def of(cls, portfolios: Sequence[Terms], labels: Sequence[str]) -> "Legs":
        """The legs of `portfolios`, whose names are all among `labels`."""
        places = {label: at for at, label in enumerate(labels)}
        columns = np.array([places[name] for terms in portfolios for name in terms], np.intp)
        weights = np.array([weight for terms in portfolios for weight in terms.values()], float)
        return cls(np.cumsum([0, *map(len, portfolios)]), columns, weights)

    @property
    def owners(self) -> Positions:
        """The portfolio of each leg."""
        return np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))

    def sums(self, values: Array | Mask) -> Array:
        """For each portfolio, the sum of its legs' `values`."""
        return np.bincount(self.owners, values, len(self.bounds) - 1).astype(float)

    def take(self, codes: Positions) -> "Legs":
        """Some of the portfolios."""
        sizes = self.bounds[1:][codes] - self.bounds[codes]
        bounds = np.append(0, sizes.cumsum())
        legs = np.arange(bounds[-1]) + np.repeat(self.bounds[codes] - bounds[:-1], sizes)
        return Legs(bounds, self.columns[legs], self.weights[legs])


class Topics:
    """A table's rows as views on a market, with the rows of each basket made one.

    A sheet's cells are phrases, in which an unknown name is an error. A model's cells are names.
    """

    def __init__(self, rows: ForecastRows, settings: ForecastSettings, panel: Panel) -> None:
        self._rows, self._settings = rows, settings
        categories = category_names(panel.category_labels)
        known, series = [*panel.assets.names, *categories], series_names(panel)
        self._vocabulary = words = Vocabulary(known, series)
        self._cash = () if words.name(CASH[0]) else CASH
        quoted = (
            [words.name(settings.cash) or settings.cash] if isinstance(settings.cash, str) else self._cash
        )
        if rows.stated:
            self._vocabulary = Vocabulary([*known, *self._cash[:1], *quoted[:1]], series)
        frame = rows.frame
        if rows.stated or rows.labels.keys() & {"versus", "name"}:
            fields = [
                "asset",
                "versus",
                "kind",
                "closed",
                "valued",
                *["name"] * (rows.stated or "weight" not in frame),
            ]
            self.codes = group_codes(frame.assign(valued=frame["value"].notna()), fields)
            distinct = list(each_row(frame.iloc[np.unique(self.codes, return_index=True)[1]]))
        else:
            self.codes = frame["asset"].array.codes
            distinct = [ForecastRow(0, name, np.nan) for name in frame["asset"].array.categories]
        if "weight" in frame and not rows.stated:  # The legs of all baskets share their topics.
            distinct = [row._replace(name="") for row in distinct]
        self.distinct = [self._topic(row) for row in distinct]
        """The topics. A model's baskets are too many to be among them, and are only in `legs`."""
        named = sorted({name for topic in self.distinct for name in topic.names})
        self.outside = (
            () if rows.stated else self._outside(named, panel.assets, {*categories, *self._cash, *quoted})
        )
        """The names in a model's table that the market lacks."""
        self.titles = np.array([topic.name for topic in self.distinct], object)
        """The name of each topic. `codes` has the topic of each row of `frame`."""
        self._names = list(dict.fromkeys([*panel.assets.names, *named]))
        self.legs = Legs.of([next(iter(topic.subjects), {}) for topic in self.distinct], self._names)
        """The portfolio of each topic."""
        self.frame = self._join_baskets(frame) if "weight" in frame else frame
        """A row for each view."""
        bounds, columns, weights = legs = self.legs
        self.inside = legs.sums(pd.Index(self._names).isin(self.outside)[columns]) == 0
        """Whether the market has all that each topic names."""
        self.grouped = legs.sums(columns >= len(panel.assets)) > 0
        """Whether each topic names anything but assets."""
        single = (np.diff(bounds) == 1) & (legs.sums(weights) == 1)
        if rows.stated:
            single &= np.array([len(topic.subjects) == 1 for topic in self.distinct])
        self.quotes_cash = single & (legs.sums(pd.Index(self._names).isin(quoted)[columns]) > 0)
        """Whether each topic is the table's own cash rate."""
        if isinstance(settings.cash, str) and not self.quotes_cash.any():
            hint = suggestion(settings.cash, named)
            raise DataError(f"No row of {rows.what} is about {settings.cash!r}, which cash= names. {hint}")
        self.positions = np.where(single & ~self.grouped, np.append(columns, -1)[bounds[:-1]], -1)
        """The one asset that each topic is about, or -1."""
        if rows.stated:
            for row, code in zip(each_row(self.frame), self.codes, strict=True):
                if row.asset:
                    self._check_shape(row, self.distinct[code])
                if not row.closed and self.distinct[code].kind != "ranking":
                    self._check_value(row, self.distinct[code].kind)

    def terms(self, code: int) -> Terms:
        """The portfolio of one topic."""
        own = slice(*self.legs.bounds[code : code + 2])
        held = (self._names[at] for at in self.legs.columns[own])
        return dict(zip(held, self.legs.weights[own].tolist(), strict=True))

    def _topic(self, row: ForecastRow) -> Topic:
        if not row.asset:
            if row.closed and self._rows.stated:
                return Topic("return", [], row.name)
            raise self._rows.error(row, "asset", "names no asset. Say what the view is about.")
        kind, subjects = self._subjects(row)
        if kind in (None, "return", "ranking") and len(subjects) == 2 and not np.isnan(row.value):
            kind, subjects = "return", [difference(*subjects)]  # "A beats B" by so much.
        kind = kind or ("ranking" if len(subjects) > 1 else "return")
        return Topic(kind, subjects, row.name or describe(kind, subjects))

    def _subjects(self, row: ForecastRow) -> tuple[Kind | None, list[Terms]]:
        """The kind of view, if the row says, and the portfolios that it names."""
        kind, role, words = KINDS.get(names.plain(row.kind)), "asset", self._vocabulary
        if self._rows.stated:
            try:
                kind, subjects = words.read(row.asset, kind)
                role = "versus"
                other = words.portfolio(row.versus) if row.versus else {}
            except DataError as error:
                raise self._rows.error(row, role, str(error)) from None
        else:
            subjects = [{words.name(row.asset) or row.asset: 1.0}]
            other = {words.name(row.versus) or row.versus: 1.0} if row.versus else {}
        if not other:
            return kind, subjects
        if len(subjects) > 1 or kind == "factor":
            raise self._rows.error(row, "versus", "cannot be added to this view. Leave it blank.")
        if other.keys() & subjects[0].keys():
            raise self._rows.error(row, "versus", "names an asset more than once in its view. Name it once.")
        paired = kind in ("correlation", "ranking")
        return kind, [subjects[0], other] if paired else [difference(subjects[0], other)]

    def _outside(self, named: list[str], assets: Assets, categories: Container[str]) -> tuple[str, ...]:
        """A model may cover more than the market, but what is outside must not be a misread sheet."""
        known = Assets(
            [*assets.names, *(name for name in named if name in categories and name not in assets)]
        )
        outside, what = [name for name in named if name not in known], self._rows.what
        if not self._rows.labels:
            refuse_misplaced(outside, what)
        elif self._settings.stated is None:
            for phrase in filter(self._vocabulary.is_phrase, outside):
                raise which_kind(f"{phrase!r} in {what} reads as a view, and not as the name of an asset.")
        return locate_known(named, known, what)[1]

    def _join_baskets(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Rows with one date, name and author are a basket. Its numbers stand on one row, or alike on all."""
        alone = np.where(frame["name"] == "", np.arange(len(frame)), -1)
        groups = group_codes(frame.assign(alone=alone), ["day", "name", "author", "alone"])
        numbers = frame[frame.columns.intersection(_SHARED)]
        numbers = numbers.assign(horizon=numbers["horizon"].mask(numbers["horizon"] == "")).groupby(groups)
        differ = (numbers.nunique() > 1).any(axis=1).to_numpy()
        self._rows.refuse(frame, differ[groups], "name", "has rows with different values. Give it one.")
        unweighted = (np.bincount(groups, frame["weight"].isna()) > 0) & (np.bincount(groups) > 1)
        self._rows.refuse(frame, unweighted[groups], "name", _NO_WEIGHTS)
        # An error about a basket's value must quote the row that has it.
        order = np.lexsort((frame["value"].isna(), groups))
        heads = np.unique(groups[order], return_index=True)[1]
        views = frame.iloc[order[heads]].reset_index(drop=True)
        views = views.assign(**numbers.first().fillna(views))
        self._weigh(views, self.codes[order], frame["weight"].to_numpy()[order], heads)
        return views

    def _weigh(self, views: pd.DataFrame, codes: Positions, weights: Array, heads: Positions) -> None:
        """Give each view a topic of its own. Its legs start at its place in `heads`, among these `codes`."""
        refuse, weighted = self._rows.refuse, views["weight"].notna().to_numpy()
        unfit = np.array([len(each.subjects) != 1 or each.kind == "factor" for each in self.distinct])[codes]
        problem = "cannot have a weight. Leave its weight blank."
        refuse(views, weighted & np.logical_or.reduceat(unfit, heads), "asset", problem)
        parts = self.legs.take(codes)
        shares = parts.weights * np.nan_to_num(weights, nan=1.0)[parts.owners]
        self.legs = legs = Legs(parts.bounds[np.append(heads, len(codes))], parts.columns, shares)
        repeats = pd.Index(legs.owners * len(self._names) + legs.columns).duplicated()
        refuse(views, legs.sums(repeats) > 0, "name", "names an asset more than once. Keep one row for each.")
        refuse(views, weighted & (legs.sums(shares != 0) == 0), "name", _NO_WEIGHTS)
        firsts, named = codes[heads], (views["name"] != "").to_numpy()
        self.codes, self.titles = np.arange(len(views)), np.where(named, views["name"], self.titles[firsts])
        for at in np.flatnonzero(weighted & ~named).tolist():
            self.titles[at] = describe(self.distinct[firsts[at]].kind, [self.terms(at)])
        if self._rows.stated:
            self.distinct = [
                Topic(topic.kind, [self.terms(at)], self.titles[at]) if weighted[at] else topic
                for at, topic in enumerate(self.distinct[code] for code in firsts)
            ]

    def _check_shape(self, row: ForecastRow, topic: Topic) -> None:
        (kind, subjects, _), problem = topic, None
        sizes = [np.abs(list(terms.values())) for terms in subjects]
        relative = names.plain(row.kind) == "relative" and self._settings.units != "alpha"
        if not all(each.any() for each in sizes):
            problem = "holds nothing. Give its assets weights."
        elif any(each.max() > _LARGEST_WEIGHT and each.sum() >= _WHOLE for each in sizes):
            problem = "has weights that look like percent. Write 60% or 0.6."
        elif relative and min(subjects[0].values()) > 0:
            problem = 'is marked as relative, but not to what. Write it like "A - B".'
        elif kind in ("volatility", "correlation") and any(
            set(terms) <= set(self._cash) for terms in subjects
        ):
            problem = "is about the risk of cash, which has none. Name an asset."
        elif kind == "ranking" and len(subjects) < 2:
            problem = "is not a ranking. Write one like A > B > C."
        elif len({frozenset(terms.items()) for terms in subjects}) < len(subjects):
            problem = "names the same thing twice. Name it once."
        elif kind == "correlation" and len(subjects) != 2:
            problem = 'must name two things, as in "correlation of A and B".'
        elif kind not in ("ranking", "correlation") and len(subjects) > 1:
            problem = f"is a ranking, and its row's kind is {kind}. Correct one of them."
        if problem:
            raise self._rows.error(row, "asset", problem)
        if kind == "ranking" and not np.isnan(row.value):
            raise self._rows.error(row, "value", "stands beside a ranking, which has no value. Clear it.")
        if kind != "return" and not np.isnan(row.variance):
            raise self._rows.error(row, "value", f"has a range or an error. Give a {kind} a conviction.")

    def _check_value(self, row: ForecastRow, kind: Kind) -> None:
        low, high = np.fmin(row.low, row.value), np.fmax(row.high, row.value)
        size, problem = max(-low, high), None
        if np.isnan(size):
            problem = f'gives {row.asset!r} no value. Fill it in, or write "closed" to end the view.'
            problem += " If a model made the table, and a blank is no view, give stated=False."
        elif kind == "correlation":
            if size >= 1 or (0 < size <= 0.01 and not row.bare and "%" not in row.typed):
                problem = "must be a correlation between -1 and 1, in its column's unit. Write it like 30%."
        elif kind == "return" and low < 0 and high <= 0 and self._vocabulary.lags(row.asset):
            problem = f"is a double negative beside {row.asset!r}. Give the margin with no sign."
        elif kind == "volatility" and low <= 0:
            problem = "must be a volatility above zero."
        elif kind == "factor":
            pass  # Its unit is that of its series, which is checked when the series is read.
        elif row.bare and size >= (1 if kind == "volatility" else LARGEST_BARE):
            problem = "looks like percent. Type its % sign, or give percent=True (or False, if it is right)."
        elif kind == "return" and row.unclear:
            problem = "has no % or bp, as others there do. Type its unit, or give percent=True or False."
        if problem:
            raise self._rows.error(row, "value", problem)

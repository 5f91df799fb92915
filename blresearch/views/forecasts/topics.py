"""What each row of a forecast table is about in a market, and whether its value suits that."""

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.arrays import Positions
from blresearch.assets import Assets
from blresearch.data.market import Panel
from blresearch.data.reading import names
from blresearch.data.reading.forecast_columns import ForecastSettings, refuse_misplaced, which_kind
from blresearch.data.reading.forecast_rows import ForecastRow, ForecastRows, each_row
from blresearch.data.reading.phrases import KINDS, LARGEST_BARE, Kind, Terms, Vocabulary, difference
from blresearch.errors import DataError
from blresearch.views.factors import series_names
from blresearch.views.forecasts.conventions import locate_known
from blresearch.views.forecasts.statements import category_names, describe

_SHARED = ("value", "low", "high", "variance", "confidence", "horizon", "expires")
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

    def position(self, assets: Assets) -> int:
        """The position of the one asset that it is about, or -1."""
        terms = [term for each in self.subjects for term in each.items()]
        position = assets.position(terms[0][0]) if len(terms) == 1 and terms[0][1] == 1 else None
        return -1 if position is None else position


def group_codes(frame: pd.DataFrame, fields: list[str]) -> Positions:
    """A number for each row, shared by the rows that agree in the `fields`."""
    return frame.groupby(fields, sort=False).ngroup().to_numpy()


class Topics:
    """A table's rows as views on a market, with the rows of each basket made one.

    A sheet's cells are phrases, in which an unknown name is an error. A model's cells are names.
    """

    def __init__(self, rows: ForecastRows, settings: ForecastSettings, panel: Panel) -> None:
        self._rows, self._settings = rows, settings
        categories = category_names(panel.category_labels)
        self._vocabulary = Vocabulary([*panel.assets.names, *categories], series_names(panel))
        frame = rows.frame
        if rows.stated or rows.labels.keys() & {"versus", "name"}:
            fields = ["asset", "versus", "kind", "name", "closed", "valued"]
            self.codes = group_codes(frame.assign(valued=frame["value"].notna()), fields)
            distinct = list(each_row(frame.iloc[np.unique(self.codes, return_index=True)[1]]))
        else:
            self.codes = frame["asset"].array.codes
            distinct = [ForecastRow(0, name, np.nan) for name in frame["asset"].array.categories]
        self.distinct = [self._topic(row) for row in distinct]
        """The topics. `codes` has the position among them of each row of `frame`."""
        self.outside = () if rows.stated else self._outside(panel.assets, categories)
        """The names in a model's table that the market lacks."""
        self.frame = self._join_baskets(frame) if "weight" in frame else frame
        """A row for each view."""
        outside = set(self.outside)
        self.inside = np.array([outside.isdisjoint(topic.names) for topic in self.distinct], bool)
        self.positions = np.array([topic.position(panel.assets) for topic in self.distinct], np.intp)
        if rows.stated:
            for row, code in zip(each_row(self.frame), self.codes, strict=True):
                if row.asset:
                    self._check_shape(row, self.distinct[code])
                if not row.closed and self.distinct[code].kind != "ranking":
                    self._check_value(row, self.distinct[code].kind)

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

    def _outside(self, assets: Assets, categories: Container[str]) -> tuple[str, ...]:
        """A model may cover more than the market, but what is outside must not be a misread sheet."""
        named = sorted({name for topic in self.distinct for name in topic.names})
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
        problems = {
            "has rows with different values. Give it one.": (numbers.nunique() > 1).any(axis=1).to_numpy(),
            "lacks weights. Give each of its assets one.": (
                (np.bincount(groups, frame["weight"].isna()) > 0) & (np.bincount(groups) > 1)
            ),
        }
        for problem, wrong in problems.items():
            for row in each_row(frame[wrong[groups]].head(1)):
                raise self._rows.error(row, "name", problem)
        # An error about a basket's value must quote the row that has it.
        order = np.lexsort((frame["value"].isna(), groups))
        heads = np.unique(groups[order], return_index=True)[1]
        views = frame.iloc[order[heads]].reset_index(drop=True)
        views = views.assign(**numbers.first().fillna(views))
        weights, codes, self.codes = frame["weight"].to_numpy(), self.codes, self.codes[order[heads]]
        for at, (row, legs) in enumerate(zip(each_row(views), np.split(order, heads[1:]), strict=True)):
            if not np.isnan(row.weight):
                self.codes[at] = len(self.distinct)
                self.distinct.append(self._basket(row, codes[legs].tolist(), weights[legs].tolist()))
        return views

    def _basket(self, row: ForecastRow, codes: list[int], weights: list[float]) -> Topic:
        basket: Terms = {}
        for code, weight in zip(codes, weights, strict=True):
            kind, subjects, _ = self.distinct[code]
            if len(subjects) != 1 or kind == "factor":
                raise self._rows.error(row, "asset", "cannot have a weight. Leave its weight blank.")
            if not basket.keys().isdisjoint(subjects[0]):
                raise self._rows.error(row, "name", "names an asset more than once. Keep one row for each.")
            for name, share in subjects[0].items():
                basket[name] = weight * share
        if not any(basket.values()):
            raise self._rows.error(row, "name", "lacks weights. Give each of its assets one.")
        kind = self.distinct[codes[0]].kind
        return Topic(kind, [basket], row.name or describe(kind, [basket]))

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

"""A model's IC within groups of assets, such as sectors, or of dates, such as regimes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array, Positions
from blresearch.core.errors import ConfigError, DataError, suggestion
from blresearch.io.dates import to_days
from blresearch.io.file import Options
from blresearch.market import Panel
from blresearch.market.as_of import as_of
from blresearch.results.skill import ForecastScores, ForwardReturns, Skill
from blresearch.views.information import FEWEST_ASSETS, Ordering, cosines, newey_west

_MOST_GROUPS = 200
_THIRDS = ("low", "middle", "high")
COLUMNS = {"model": "str", "horizon": "str", "group": "str"}
COLUMNS |= dict.fromkeys(("rank_correlation", "standard_error", "t_statistic"), "float64") | {
    "periods": "int64"
}


class Groups(NamedTuple):
    """Positions among the `labels`, or -1 for none: by date and asset, or by date alone."""

    codes: Positions
    labels: tuple[str, ...]

    def rows(
        self, bets: ForecastScores, outcomes: ForwardReturns, skill: Skill
    ) -> Iterator[dict[str, object]]:
        """The figures of each group in which a model has an IC at one horizon."""
        for code, label in enumerate(self.labels):
            mean = newey_west(self._information(self.codes == code, bets, outcomes, skill), outcomes.overlap)
            if mean.dates:
                figures = {"rank_correlation": mean.value, "standard_error": mean.error}
                yield {"group": label, "t_statistic": mean.t_statistic, "periods": mean.dates} | figures

    @staticmethod
    def _information(
        inside: np.ndarray, bets: ForecastScores, outcomes: ForwardReturns, skill: Skill
    ) -> Array:
        blank = np.full(len(inside), np.nan)
        if inside.ndim == 1:
            return np.where(inside, next((part.series for part in skill.parts.values()), blank), np.nan)
        if not bets.ranks_assets or not (assets := inside.any(axis=0)).any():
            return blank
        scored = (inside & bets.known & outcomes.known)[:, assets]
        scored &= scored.sum(axis=1, keepdims=True) >= FEWEST_ASSETS
        tables = bets.calls.values, outcomes.returns
        return cosines(*(Ordering(np.where(scored, each[:, assets], np.nan)).ranks() for each in tables))


def groups_of(by: object, panel: Panel, rows: Positions) -> Groups:
    """The groups that `evaluate`'s `by` stands for, as they were known on each of the `rows`."""
    groups = _regimes(by, panel, rows) if isinstance(by, pd.Series) else _named(by, panel, rows)
    if len(groups.labels) > _MOST_GROUPS:
        raise ConfigError(
            f"by has {len(groups.labels):,} labels, and the limit is {_MOST_GROUPS}. Put numbers into a few "
            "groups first, as with pandas.qcut."
        )
    if (groups.codes < 0).all():
        raise DataError(f"by has no label from {panel.day(rows[0])} to {panel.day(rows[-1])}.")
    return groups


def _named(name: object, panel: Panel, rows: Positions) -> Groups:
    known = [*panel.categories, *panel.signals, *["caps"] * (panel.caps is not None)]
    if not isinstance(name, str) or name not in known:
        given = (
            f"{name!r}. {suggestion(name, known)}" if isinstance(name, str) else f"a {type(name).__name__}."
        )
        raise ConfigError(
            f'by must be a dated Series, or name a category, a signal or the market\'s "caps", not {given}'
        )
    if known.count(name) > 1:
        raise ConfigError(f"by={name!r} could mean two things in this market. Rename one of them.")
    if name in panel.categories:
        codes, labels = panel.category(name)
        return Groups(codes[rows], labels)
    if name not in panel.signals:
        assert panel.caps is not None
        return Groups(
            _thirds(np.where(panel.tradable[rows], panel.caps[rows], np.nan)), ("small", "mid", "large")
        )
    values, columns = panel.signal(name)
    if columns.equals(panel.assets.index):
        return Groups(_thirds(np.where(panel.tradable[rows], values[rows], np.nan)), _THIRDS)
    if len(columns) > 1:
        raise ConfigError(f"The signal {name!r} has several columns of its own. Give by= one, as a Series.")
    return Groups(_thirds(values[rows].T)[0], _THIRDS)


def _thirds(table: Array) -> Positions:
    """The third of its row that each cell is in. Ties stay together."""
    frame = pd.DataFrame(table)
    shares = (frame.rank(axis=1) - 0.5).div(frame.count(axis=1), axis=0)
    return np.floor(3 * shares).fillna(-1).to_numpy(np.intp)


def _regimes(series: pd.Series, panel: Panel, rows: Positions) -> Groups:
    """Each label holds from its date until the next."""
    days = to_days(series.index, Options(), "by")[0]
    if days.hasnans or days.has_duplicates:
        raise DataError("A Series for by= needs one label for each date. Give labels by asset as a category.")
    codes, labels = pd.factorize(series.iloc[days.argsort()], sort=True)
    return Groups(np.append(codes, -1)[as_of(days.sort_values(), panel).rows[rows]], tuple(map(str, labels)))

"""Placebos: forecasts that keep their values and their persistence, but have no link to returns.

They may use later rows, so they serve as a test and never as a strategy.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.components import key
from blresearch.market import History, Panel
from blresearch.protocols import Forecaster
from blresearch.views.forecasts.base import ForecastModel
from blresearch.views.forecasts.signal import own_columns
from blresearch.views.forecasts.views import Views

FEWEST_PERMUTED = 10  # Fewer assets are seldom interchangeable, and have few orders.
# What is shifted round the end comes from the future. From the near future, a trailing mean would hold the
# very returns that it is to forecast.
_LONGEST_SHIFT = 0.75
Tape = list[dict[int, Array] | None]
"""The inputs of a model in the order first read: by row, asset by column. None for one made from others."""


class Placebo:
    """One order of the assets and one shift in time. All models get the same, so that they stay as alike."""

    def __init__(self, panel: Panel, seed: int, number: int) -> None:
        random, by_name = np.random.default_rng([seed, number]), np.argsort(panel.assets.names)
        self._tradable, self._donors = panel.tradable, np.empty(len(by_name), np.intp)
        self._donors[by_name] = random.permutation(by_name)
        self._shift = random.uniform(0, _LONGEST_SHIFT)

    def forecasts(self, made: Mapping[int, Views | None]) -> dict[int, Views | None]:
        """A model's finished forecasts, scrambled. Views on portfolios, and stated ones, are only shifted."""
        given = {row: views for row, views in sorted(made.items()) if views is not None}
        rows, listed = list(given), list(given.values())
        if not listed or any(views.picks is not None or views.statements for views in listed):
            return dict(zip(rows, (listed[at] for at in self._rolled(np.arange(len(rows)))), strict=True))
        values, cells = self._scrambled(np.array([views.values for views in listed]), rows, signed=True)
        moved = {"values": values}
        for name in ("variances", "confidences"):
            own = [getattr(views, name) for views in listed]
            if any(each is not None for each in own):
                blank = np.full(values.shape[1], np.nan)
                moved[name] = np.array([blank if each is None else each for each in own])[cells]
        return {
            row: replace(given[row], **{name: table[at] for name, table in moved.items()})
            for at, row in enumerate(rows)
        }

    def inputs(self, read: Mapping[int, Array]) -> tuple[Positions, Array]:
        """The rows of one input of a `Tape`, and its scrambled values: row by asset by column."""
        rows = sorted(read)
        tables = np.array([read[row] for row in rows], float).transpose(2, 0, 1)
        columns = [self._scrambled(table, rows, signed=bool((table < 0).any()))[0] for table in tables]
        return np.array(rows), np.stack(columns, axis=2)

    def _scrambled(
        self, table: Array, rows: Sequence[int], signed: bool
    ) -> tuple[Array, tuple[Positions, Positions]]:
        """A table of row by asset, and the cells that its values came from. Its blanks stay where they are.

        Permuting leaves the average across the assets, which is a timing call, so that is shifted. If the
        values are not `signed`, they may be codes or weights, and are left whole.
        """
        known = ~np.isnan(table) & self._tradable[rows]
        dates, assets = map(np.asarray, np.indices(table.shape))
        counts = known.sum(axis=1)
        dated = np.flatnonzero(counts)
        if not len(dated):
            return table, (dates, assets)
        first = table[dated, known[dated].argmax(axis=1)]
        if ((table[dated] == first[:, None]) | ~known[dated]).all():  # One value for all the assets.
            values = table.copy()
            values[dated] = np.where(known[dated], self._rolled(first)[:, None], table[dated])
            return values, (dates, assets)
        if np.median(counts[dated]) < FEWEST_PERMUTED:
            for asset in np.flatnonzero(known.any(axis=0)):
                dates[known[:, asset], asset] = self._rolled(np.flatnonzero(known[:, asset]))
            return table[dates, assets], (dates, assets)
        assets = self._donors_among(known)
        values = table[dates, assets]
        if signed:
            means = table[dated].mean(axis=1, where=known[dated])
            values[dated] += known[dated] * (self._rolled(means) - means)[:, None]
        return values, (dates, assets)

    def _rolled(self, series: np.ndarray) -> np.ndarray:
        return np.roll(series, int(np.ceil(self._shift * len(series))))

    def _donors_among(self, known: Mask) -> Positions:
        """Row by asset: whose value each takes. If its donor has none, that donor's donor, and so on."""
        donors = np.where(known, self._donors, np.arange(known.shape[1]))
        rows, assets = known.nonzero()
        while (lacking := ~known[rows, donors[rows, assets]]).any():
            rows, assets = rows[lacking], assets[lacking]
            donors[rows, assets] = self._donors[donors[rows, assets]]
        return donors


class Recorder:
    """A tap on a model's inputs, which writes them to `tape`."""

    def __init__(self) -> None:
        self.tape: Tape = []
        self._numbers: dict[Hashable, int] = {}
        self._reads = 0

    def __call__(self, source: Forecaster | ForecastModel, history: History) -> Array:
        number = self._numbers.setdefault(key(source), len(self.tape))
        if number == len(self.tape):
            self.tape.append({})
        reads = self._reads = self._reads + 1
        columns = own_columns(source, history)
        if self._reads > reads:
            self.tape[number] = None
        elif (read := self.tape[number]) is not None:
            read[history.row] = columns.copy()
        return columns


class Player:
    """A tap that gives a model the scrambled inputs of its `tape`. What is made from them is made anew."""

    def __init__(self, tape: Tape, placebo: Placebo) -> None:
        self._inputs = [None if read is None else placebo.inputs(read) for read in tape]
        self._numbers: dict[Hashable, int] = {}

    def __call__(self, source: Forecaster | ForecastModel, history: History) -> Array:
        taped = self._inputs[self._numbers.setdefault(key(source), len(self._numbers))]
        if taped is None:
            return own_columns(source, history)
        rows, values = taped
        return values[max(int(rows.searchsorted(history.row, "right")) - 1, 0)].copy()

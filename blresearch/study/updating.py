"""Updating a saved run: what must not be lost, which forecasts can be used again, and what changed.

A stored forecast is reused only if the model is the same, the market is the same up to its date, and the
model still gives the stored answer on a few dates that are computed again. The last check catches what no
digest shows, such as a database that the model queries or a random draw without a seed.
"""

import dataclasses
import warnings
from collections.abc import Hashable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from blresearch.backtest.execute import state_of
from blresearch.backtest.packing import pack, unpack
from blresearch.backtest.plan import Plan
from blresearch.backtest.stores import Store
from blresearch.core.arrays import Positions, alike
from blresearch.core.components.fingerprint import Fingerprint, file_digest
from blresearch.core.components.identity import json_digest
from blresearch.core.errors import Error, StorageError, listing
from blresearch.market import History, Panel
from blresearch.results.digests import MarketDigests, restated
from blresearch.results.folder import FORECASTS
from blresearch.study.changes import compared, restatements
from blresearch.study.manifest import versions
from blresearch.study.result import Result
from blresearch.views.forecasts.base import ForecastModel
from blresearch.views.forecasts.calling import fresh, is_built_in, may_keep_state, views_of
from blresearch.views.forecasts.views import Views

Forecasts = dict[int, Views | None]
"""One model's views, by row."""
_Memo = dict[Hashable, object]
_TOLERANCE = 1e-12  # A running total and a fresh sum differ by rounding.
_MOST_REPLAYED = 1 / 8  # Of a model's dates, in search of the state that it was left in.
_MOST_AFTER_CHECKS = 12  # More new dates than this are left to the workers.


class Reuse(NamedTuple):
    """What an update did about one model."""

    reused: int
    computed: int
    reason: str | None
    """Why stored forecasts went unused, if any did."""


class _Reusable(NamedTuple):
    views: Forecasts
    reused: int
    """How many of the views were stored."""
    forecaster: ForecastModel
    """In the state from which to go on."""
    reason: str | None


class _UnusableError(Exception):
    """None of a model's stored forecasts can be used. The message gives the reason."""


def refuse_losses(old: Result, plan: Plan) -> None:
    """Raise if the new run is no extension of the old one, so that results would be lost."""
    data, panel = old.manifest["data"], plan.panel
    if dropped := [name for name in old.strategies if name not in plan.jobs]:
        loss = f"the study no longer has {listing(dropped)}"
    elif gone := [name for name in map(str, old.assets) if name not in panel.assets]:
        # A vendor that drops a delisted name would otherwise rewrite the history with survivors only.
        loss = f"the market no longer has {listing(gone)}"
    elif panel.day(-1) < data["end"]:
        loss = f"it reaches {data['end']}, and the new run ends on {panel.day(-1)}"
    elif (first := panel.day(plan.setup.first_trade + 1)) > (start := _start(old) or first):
        loss = f"its returns start on {start}, and the new run's on {first}"
    else:
        return
    raise StorageError(
        f"An update would lose part of the run in {old.folder}: {loss}. Use another folder, or add "
        "--overwrite (overwrite=True) to update it all the same."
    )


def _start(run: Result) -> str | None:
    """The date of a run's first return, unless its summary is damaged."""
    try:
        return f"{run.summary().start.min():%Y-%m-%d}"
    except StorageError:
        return None


def update_record(old: Result, new: Result, panel: Panel, reuse: dict[str, Reuse]) -> dict[str, object]:
    """The manifest's record of an update. Restated data are also a warning."""
    try:
        found = compared(old, new, restated(old, new, panel))
        changes, lines = str(found), restatements(found.restated)
    except StorageError:
        changes, lines = "The earlier run's tables were damaged, so the runs cannot be compared.", []
    if lines:
        warnings.warn(f"The earlier run's data were {'; '.join(lines)}.", stacklevel=5)
    return {
        "previous_run": old.manifest["run"],
        "previous_end": old.manifest["data"]["end"],
        "forecasts": {name: outcome._asdict() for name, outcome in reuse.items()},
        "changes": changes,
    }


def model_keys(plan: Plan) -> list[str]:
    """For each model, a digest of its settings, code, files and libraries. Take it before the model runs."""
    keys = []
    for model in plan.models:
        found, bars = Fingerprint(model.forecaster), [plan.panel.periods_per_year, plan.panel.first_return]
        parts = [found.digest, found.source_digest, found.files_in_texts(), sorted(found.libraries.items())]
        keys.append(json_digest([parts, bars]))
    return keys


def save_forecasts(folder: Path, keys: list[str], store: Store) -> str:
    """Write every model's forecasts and final state, and return the digest of the file."""
    models = {
        key: (store.forecasts.get(model, {}), store.states.get(model)) for model, key in enumerate(keys)
    }
    pack(folder / FORECASTS, models)
    return file_digest(folder / FORECASTS)


def reuse_forecasts(
    old: Result, plan: Plan, keys: list[str], store: Store, digests: MarketDigests
) -> dict[str, Reuse]:
    """Put into `store` the forecasts of `old` that still hold, and say by model what was done.

    A model that keeps state is replaced in the plan by a copy in the state that it was left in.
    """
    earlier, outcomes = _EarlierRun(old, plan.panel, digests), {}
    for number, (model, key) in enumerate(zip(plan.models, keys, strict=True)):
        try:
            views, reused, forecaster, reason = earlier.forecasts(key, model.forecaster, model.rows.tolist())
        except _UnusableError as error:
            reused, reason = 0, str(error)
        else:
            plan.models[number] = model._replace(forecaster=forecaster)
            store.hold_forecasts(number, views, state_of(forecaster))
        outcomes[plan.setup.names[number]] = Reuse(reused, len(model.rows) - reused, reason)
    return outcomes


class _EarlierRun:
    """The forecasts of a saved run, set against a market that may have grown or been restated."""

    def __init__(self, old: Result, panel: Panel, digests: MarketDigests) -> None:
        self._old, self._panel, self._digests = old, panel, digests
        before, names = old.assets.astype(str), panel.assets.names
        # For each of today's assets, its position in the earlier run, or -1.
        self._positions = None if list(before) == names else before.get_indexer(names)

    @cached_property
    def _stored(self) -> tuple[dict[str, tuple[Forecasts, str | None]], int]:
        """Each model's forecasts and final state, by its key; and the number of bars that are unchanged."""
        assert self._old.folder is not None
        manifest, path = self._old.manifest, self._old.folder / FORECASTS
        if FORECASTS not in manifest["files"]:
            raise _UnusableError("the folder's format keeps no forecasts for updates")
        if changed := [name for name, now in versions().items() if manifest["versions"].get(name) != now]:
            raise _UnusableError(f"the version of {listing(changed)} has changed")
        try:
            if file_digest(path) != manifest["forecasts_sha256"]:
                raise ValueError(path)
            return unpack(path), self._digests.unchanged_bars(self._old)
        except (OSError, ValueError, Error):
            raise _UnusableError("the stored files are damaged") from None

    def forecasts(self, key: str, forecaster: ForecastModel, rows: list[int]) -> _Reusable:
        """What can be had of a model's views on `rows` without running it from the start."""
        models, unchanged = self._stored
        if key not in models:
            raise _UnusableError("it is new, or its settings, code, files or libraries have changed")
        stored, state = models[key]
        usable = [row for row in rows if row in stored and row < unchanged]
        reason = None
        if max(stored, default=-1) >= unchanged:
            reason = f"the data differ from {self._panel.day(min(unchanged, len(self._panel.days) - 1))} on"
        if not usable:
            raise _UnusableError(reason or "none of its dates was stored")
        kept = {row: _on_assets(stored[row], self._positions) for row in usable}
        if state == state_of(forecaster):  # It ended as it began, so each forecast stands alone.
            later = [row for row in rows if row > usable[-1]]
            return _Reusable(kept | self._check(forecaster, kept, later), len(kept), forecaster, reason)
        if usable == sorted(stored) == rows[: len(usable)]:
            count = 1
            while count <= max(_MOST_REPLAYED * len(usable), 1):
                replayed, views = self._replay(forecaster, usable[-count:])
                if state_of(replayed) == state:
                    self._confirm(views, kept[usable[-1]], usable[-1])
                    return _Reusable(kept, len(kept), replayed, None)
                count *= 2
        raise _UnusableError("it carries state from date to date, which only a run from the start restores")

    def _check(self, forecaster: ForecastModel, kept: Forecasts, later: list[int]) -> Forecasts:
        """Compute some of the `kept` views again, and return any `later` ones that come cheaply after that.

        A user's model starts each check with an empty memo, which shows whether it depends on that. Our own
        models do not, and fill theirs by going over their training window, so they go straight on with it.
        """
        rows, ours = list(kept), is_built_in(forecaster) and not may_keep_state(forecaster)
        memo: _Memo | None = {} if ours else None
        for row in sorted({*rows[-2:], *(rows[:1] if self._positions is not None else ())}):
            self._confirm(self._replay(forecaster, [row], memo)[1], kept[row], row)
        if not ours or len(later) > _MOST_AFTER_CHECKS:
            return {}
        try:
            return {row: views_of(forecaster, History(self._panel, row, memo)) for row in later}
        except Error:  # The run will meet it too, and name the strategies that it stops.
            return {}

    def _replay(
        self, forecaster: ForecastModel, rows: list[int], memo: _Memo | None = None
    ) -> tuple[ForecastModel, Views | None]:
        """A new copy of a forecaster after it has seen these rows, and its views on the last."""
        try:
            copy = fresh(forecaster)
            return copy, [views_of(copy, History(self._panel, row, memo)) for row in rows][-1]
        except Error:
            raise _UnusableError(f"it cannot start on {self._panel.day(rows[0])}") from None

    def _confirm(self, views: Views | None, stored: Views | None, row: int) -> None:
        if not alike(views, stored, _TOLERANCE, relative=_TOLERANCE):
            raise _UnusableError(
                f"it no longer gives the forecast that was stored for {self._panel.day(row)}"
            )


def _on_assets(views: Views | None, positions: Positions | None) -> Views | None:
    """Views over another list of assets. An asset that is new has no view, and is in no portfolio."""
    if views is None or positions is None:
        return views
    # Portfolios have the assets on their second axis. Without portfolios, every array is by asset.
    axes, blank = (1, np.nan) if views.picks is None else (2, 0.0)
    moved = {
        field.name: np.where(
            positions >= 0, value[..., positions], blank if value.dtype.kind == "f" else False
        )
        for field in dataclasses.fields(views)
        if isinstance(value := getattr(views, field.name), np.ndarray) and value.ndim == axes
    }
    return dataclasses.replace(views, **moved)  # type: ignore[arg-type]

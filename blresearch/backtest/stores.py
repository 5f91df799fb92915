"""Where finished work waits: in memory, or in files that survive a crash."""

import uuid
from pathlib import Path

from blresearch.backtest.packing import SUFFIX, pack, unpack
from blresearch.backtest.record import BacktestRecord
from blresearch.views.forecasts.views import Views


class Store:
    """Finished work, in memory."""

    keeps_states = False
    """Whether it needs the state that each model ends in. Only a later update reads that."""

    def __init__(self) -> None:
        self.forecasts: dict[int, dict[int, Views | None]] = {}
        """By model, then by row."""
        self.states: dict[int, str | None] = {}
        """By model: a digest of the state that its last forecast left it in, or None if it is frozen."""
        self._backtests: dict[str, BacktestRecord] = {}

    def add_forecasts(self, model: int, views: dict[int, Views | None], state: str | None) -> None:
        self.hold_forecasts(model, views, state)

    def hold_forecasts(self, model: int, views: dict[int, Views | None], state: str | None) -> None:
        """Add forecasts without writing them, as they can be had again after a crash."""
        known = self.forecasts.setdefault(model, {})
        if max(views) >= max(known, default=0):
            self.states[model] = state
        known.update(views)

    def add_backtests(self, backtests: dict[str, BacktestRecord]) -> None:
        self._backtests.update(backtests)

    def finished(self) -> list[str]:
        """The strategies that are done, in the order that is quickest to read."""
        return list(self._backtests)

    def backtest(self, name: str) -> BacktestRecord:
        return self._backtests[name]


class DiskStore(Store):
    """Writes each finished task to a folder, and starts from what is there. Holds one task's backtests."""

    keeps_states = True

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._files: dict[str, Path] = {}
        folder.mkdir(exist_ok=True)
        for path in sorted(folder.glob(f"*{SUFFIX}")):
            try:
                model, work, state = unpack(path)
            except ValueError:
                path.unlink()  # Damaged, so the task runs again.
                continue
            if model is None:
                self._files |= dict.fromkeys(work, path)
            else:
                self.hold_forecasts(model, work, state)

    def add_forecasts(self, model: int, views: dict[int, Views | None], state: str | None) -> None:
        pack(self._folder / f"forecasts-{uuid.uuid4().hex}{SUFFIX}", [model, views, state])
        self.hold_forecasts(model, views, state)

    def add_backtests(self, backtests: dict[str, BacktestRecord]) -> None:
        path = self._folder / f"backtests-{uuid.uuid4().hex}{SUFFIX}"
        pack(path, [None, backtests, None])
        self._files |= dict.fromkeys(backtests, path)
        self._backtests = backtests

    def finished(self) -> list[str]:
        return list(self._files)

    def backtest(self, name: str) -> BacktestRecord:
        if name not in self._backtests:
            self._backtests = unpack(self._files[name])[1]
        return self._backtests[name]

"""Where finished work waits: in memory, or in files that survive a crash."""

import uuid
from pathlib import Path

from blresearch.engine.packing import SUFFIX, pack, unpack
from blresearch.engine.track import Track
from blresearch.forecasts.views import Views


class Store:
    """Finished work, in memory."""

    def __init__(self) -> None:
        self.forecasts: dict[int, dict[int, Views | None]] = {}
        """By model, then by row."""
        self._tracks: dict[str, Track] = {}

    def add_forecasts(self, model: int, views: dict[int, Views | None]) -> None:
        self.forecasts.setdefault(model, {}).update(views)

    def add_tracks(self, tracks: dict[str, Track]) -> None:
        self._tracks.update(tracks)

    def finished(self) -> list[str]:
        """The strategies that are done, in the order that is quickest to read."""
        return list(self._tracks)

    def track(self, name: str) -> Track:
        return self._tracks[name]


class DiskStore(Store):
    """Writes each finished task to a folder, and starts from what is there. Holds one task's tracks."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._files: dict[str, Path] = {}
        folder.mkdir(exist_ok=True)
        for path in sorted(folder.glob(f"*{SUFFIX}")):
            try:
                model, work = unpack(path)
            except ValueError:
                path.unlink()  # Damaged, so the task runs again.
                continue
            if model is None:
                self._files |= dict.fromkeys(work, path)
            else:
                super().add_forecasts(model, work)

    def add_forecasts(self, model: int, views: dict[int, Views | None]) -> None:
        pack(self._folder / f"forecasts-{uuid.uuid4().hex}{SUFFIX}", [model, views])
        super().add_forecasts(model, views)

    def add_tracks(self, tracks: dict[str, Track]) -> None:
        path = self._folder / f"tracks-{uuid.uuid4().hex}{SUFFIX}"
        pack(path, [None, tracks])
        self._files |= dict.fromkeys(tracks, path)
        self._tracks = tracks

    def finished(self) -> list[str]:
        return list(self._files)

    def track(self, name: str) -> Track:
        if name not in self._tracks:
            self._tracks = unpack(self._files[name])[1]
        return self._tracks[name]

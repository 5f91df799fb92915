"""A run folder, which is either complete or plainly marked as not.

Work goes into the subfolder `unfinished`. Only when every file is there do they move up, the manifest
last, so an earlier run stays whole until the new one is.
"""

import json
import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from blresearch.backtest.packing import SUFFIX
from blresearch.errors import StorageError, listing
from blresearch.results.schemas import FORMAT_VERSION, SCHEMAS
from blresearch.storage import DRAFT, put, sync

MANIFEST = "manifest.json"
UNFINISHED = "unfinished"
COMPARISON, REPORT, ORDERS = "comparison.parquet", "report.html", "orders.parquet"
FILES = (*(f"{name}.parquet" for name in SCHEMAS), COMPARISON, REPORT)
"""What every run writes. Orders are saved on request."""
_STATE = "state.json"
_LOCK = ".blresearch.lock"
_MANIFEST_START = b'{\n "format": "blresearch"'
_DAMAGED_MANIFEST = "The manifest in {} is damaged. Run the study again with --overwrite (overwrite=True)."
_PARTS = {
    "study": "the study",
    "data": "the data",
    "code": "your code or a file that it names",
    "version": "blresearch",
}


def write_json(path: Path, content: dict[str, Any]) -> None:
    """Write a file that is whole or absent."""
    put({path: json.dumps(content, indent=1).encode()})


def run_of(path: Path) -> str | None:
    """The run that a parquet file belongs to, if it is one of ours."""
    import pyarrow.parquet as pq

    try:
        return (pq.read_metadata(path).metadata or {}).get(b"run", b"").decode(errors="replace") or None
    except (OSError, pa.ArrowException, UnicodeDecodeError):
        return None


def damaged_files(folder: Path, manifest: dict[str, Any]) -> list[str]:
    """The files of a run that are missing, cut short, corrupt or another run's. Every table is read."""
    return [name for name in manifest["files"] if not _is_whole(folder / name, manifest["run"])]


def _is_whole(path: Path, run: str) -> bool:
    import pyarrow.parquet as pq

    try:
        if path.name == REPORT:
            return path.read_bytes().rstrip().endswith(b"</html>")
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            for group in range(file.num_row_groups):
                file.read_row_group(group)
    except (OSError, pa.ArrowException, UnicodeDecodeError):
        return False
    return run_of(path) == run


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other writers out of a run folder."""
    from filelock import FileLock, Timeout

    try:
        with FileLock(folder / _LOCK, timeout=0):
            yield
    except Timeout:
        raise StorageError(f"Another run is writing to {folder}. Wait, or use another folder.") from None


def _read_ours(path: Path) -> dict[str, Any] | None:
    """The contents of a JSON file, if we wrote it."""
    try:
        content = json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    return content if isinstance(content, dict) and content.get("format") == "blresearch" else None


def _has_damaged_manifest(folder: Path) -> bool:
    """Whether the manifest is what is left of one of ours, beside a table of ours."""
    path = folder / MANIFEST
    if not path.is_file() or run_of(folder / FILES[0]) is None:
        return False
    return _MANIFEST_START.startswith(path.read_bytes()[: len(_MANIFEST_START)].rstrip(b"\0"))


def read_manifest(folder: Path) -> dict[str, Any]:
    """The manifest of a complete run."""
    manifest = _read_ours(folder / MANIFEST)
    if manifest is not None:
        if manifest["format_version"] > FORMAT_VERSION:
            raise StorageError(f"{folder} was written by a newer blresearch. Upgrade to read it.")
        return manifest
    if (partial := _read_ours(folder / UNFINISHED / MANIFEST)) and partial["failures"]:
        raise StorageError(
            f"The run in {folder} is not complete, as {listing(partial['failures'])} failed. "
            f"The other strategies' results are in {folder / UNFINISHED}."
        )
    if _read_ours(folder / UNFINISHED / _STATE):
        raise StorageError(f"The run in {folder} is not complete. Run the study again with --resume.")
    if _has_damaged_manifest(folder):
        raise StorageError(_DAMAGED_MANIFEST.format(folder))
    raise StorageError(f"{folder} is not a run folder: it has no {MANIFEST} of ours.")


class RunFolder:
    """A folder claimed for one run. `fingerprint` says which run that is."""

    def __init__(self, path: Path, fingerprint: dict[str, str]) -> None:
        self.path, self.fingerprint = path, fingerprint
        self.staging = path / UNFINISHED
        self.tasks = self.staging / "tasks"
        self.complete = False
        """The folder already holds this very run, and was to be resumed."""

    @contextmanager
    def claimed(self, resume: bool, overwrite: bool) -> Iterator[None]:
        """Keep other runs out, and make the folder ready. Faults of the disk become `StorageError`."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            with locked(self.path):
                self._prepare(resume, overwrite)
                yield
        except OSError as error:
            kept = " Finished work is kept: put it right, then resume." if self.tasks.is_dir() else ""
            raise StorageError(f"Cannot write to {self.path}: {error}.{kept}") from error

    def _prepare(self, resume: bool, overwrite: bool) -> None:
        earlier, state = _read_ours(self.path / MANIFEST), _read_ours(self.staging / _STATE)
        if earlier is None and _has_damaged_manifest(self.path):
            if not overwrite:
                raise StorageError(_DAMAGED_MANIFEST.format(self.path))
            earlier = {"files": FILES}
        self._refuse_foreign_files(earlier, state)
        if resume and (state or earlier):
            self._refuse_changes((state or earlier or {})["fingerprint"])
            if state is not None:
                return
            damaged = damaged_files(self.path, earlier or {})
            self.complete = not damaged
            if self.complete:
                return
            warnings.warn(
                f"{self.path} has no whole {listing(damaged)}, so the study runs again.", stacklevel=2
            )
        if not overwrite:
            if earlier and earlier["fingerprint"] != self.fingerprint:
                raise StorageError(
                    f"{self.path} holds the results of a different run. Use another folder, or replace "
                    "them with --overwrite (overwrite=True)."
                )
            if state and not state["failed"] and any(self.tasks.glob(f"*{SUFFIX}")):
                raise StorageError(
                    f"{self.path} holds an interrupted run. Finish it with --resume (resume=True), or start "
                    "again with --overwrite (overwrite=True)."
                )
        self._clear()
        self.staging.mkdir(exist_ok=True)
        self._state(failed=False, moving=bool(state and state["moving"]))

    def _refuse_foreign_files(self, earlier: dict[str, Any] | None, state: dict[str, Any] | None) -> None:
        ours = [MANIFEST, *earlier["files"]] if earlier else FILES if state and state["moving"] else ()
        foreign = [
            name for name in (*FILES, MANIFEST) if name not in ours and os.path.lexists(self.path / name)
        ]
        if (
            state is None
            and self.staging.exists()
            and any(file.suffix != DRAFT for file in self.staging.iterdir())
        ):
            foreign.append(UNFINISHED)
        if foreign:
            raise StorageError(
                f"{self.path} holds {listing(foreign)}, which blresearch did not write and will not "
                "replace. Move them, or use another folder."
            )

    def _refuse_changes(self, before: dict[str, str]) -> None:
        for part, words in _PARTS.items():
            if before.get(part) != self.fingerprint[part]:
                raise StorageError(
                    f"Cannot resume the run in {self.path}, as {words} has changed since it began. Undo the "
                    "change, or start again with --overwrite (overwrite=True)."
                )

    def _state(self, *, failed: bool, moving: bool) -> None:
        state = {"format": "blresearch", "fingerprint": self.fingerprint, "failed": failed, "moving": moving}
        write_json(self.staging / _STATE, state)

    def _clear(self) -> None:
        """Remove our own files from the staging folder, but for its state."""
        for path in [*(self.staging / name for name in (MANIFEST, *FILES)), *self.staging.glob(f".*{DRAFT}")]:
            path.unlink(missing_ok=True)
        if self.tasks.exists():
            shutil.rmtree(self.tasks)

    def give_up(self) -> None:
        """Mark the run as ended by errors, so that a corrected study may take its place."""
        state = _read_ours(self.staging / _STATE)
        self._state(failed=True, moving=bool(state and state["moving"]))

    def commit(self) -> None:
        """Move the staged files into place."""
        for name in FILES:
            sync(self.staging / name)
        self._state(failed=False, moving=True)
        (self.path / MANIFEST).unlink(missing_ok=True)
        if run_of(self.path / ORDERS) not in (None, run_of(self.staging / FILES[0])):
            (self.path / ORDERS).unlink()
        for name in (*FILES, MANIFEST):
            (self.staging / name).replace(self.path / name)
        self._clear()
        (self.staging / _STATE).unlink()
        if not any(self.staging.iterdir()):
            self.staging.rmdir()

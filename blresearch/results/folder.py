"""A run folder, which is either complete or plainly marked as not.

Work goes into the subfolder `unfinished`. Only when every file is there do they take the place of an earlier
run's, through `storage.write_folder`.
"""

import json
import os
import shutil
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from blresearch.core.components.fingerprint import file_digest
from blresearch.core.errors import StorageError, listing
from blresearch.core.storage import (
    DRAFT,
    LOCK,
    MANIFEST,
    READY,
    claimed,
    not_ours,
    parquet_metadata,
    put,
    write_folder,
)
from blresearch.results.schemas import FORMAT_VERSION, SCHEMAS, Manifest, completed_manifest

UNFINISHED = "unfinished"
COMPARISON, REPORT, ORDERS = "comparison.parquet", "report.html", "orders.parquet"
FORECASTS = "forecasts.arrow"
FILES = (*(f"{name}.parquet" for name in SCHEMAS), FORECASTS, COMPARISON, REPORT)
"""What every run writes. Orders are saved on request."""
_Json = dict[str, Any]
_STATE, _TASKS = "state.json", "tasks"
_MANIFEST_START = b'{\n "format": "blresearch"'
_DAMAGED_MANIFEST = "The manifest in {} is damaged. Run the study again with --overwrite (overwrite=True)."
_PARTS = {
    "study": "the study",
    "data": "the data",
    "code": "your code or a file that it names",
    "source": "your code",
}


def write_json(path: Path, content: Mapping[str, object]) -> None:
    """Write a file that is whole or absent."""
    put(path, json.dumps(content, indent=1).encode())


def run_of(path: Path) -> str | None:
    """The run that a parquet file belongs to, if it is one of ours."""
    return parquet_metadata(path).get("run") or None


def damaged_files(folder: Path, manifest: Manifest) -> list[str]:
    """The files of a run that are missing, cut short, corrupt or another run's. Every table is read."""
    return [name for name in manifest["files"] if not _is_whole(folder / name, manifest)]


def _is_whole(path: Path, manifest: Manifest) -> bool:
    import pyarrow.parquet as pq

    try:
        if path.name == REPORT:
            return path.read_bytes().rstrip().endswith(b"</html>")
        if path.name == FORECASTS:
            return file_digest(path) == manifest["forecasts_sha256"]
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            for group in range(file.num_row_groups):
                file.read_row_group(group)
    except (OSError, pa.ArrowException, UnicodeDecodeError):
        return False
    return run_of(path) == manifest["run"]


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other writers out of a run folder, and finish a move that was cut short."""
    with claimed(folder):
        if _was_left_moving(folder):
            commit(folder)
        _drop_old_orders(folder)
        yield


def _read_ours(path: Path) -> _Json | None:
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


def read_manifest(folder: Path) -> Manifest:
    """The manifest of a complete run."""
    if (folder / READY).exists() or _was_left_moving(folder):
        with suppress(OSError), locked(folder):
            pass
    manifest = _read_ours(folder / MANIFEST)
    if manifest is not None:
        if manifest["format_version"] > FORMAT_VERSION:
            raise StorageError(f"{folder} was written by a newer blresearch. Upgrade to read it.")
        return completed_manifest(manifest)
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


def _was_left_moving(folder: Path) -> bool:
    """Whether a run of 0.2.0 or before was killed while its finished files moved into place."""
    return bool((_read_ours(folder / UNFINISHED / _STATE) or {}).get("moving"))


def commit(folder: Path) -> None:
    """Move the staged files into place, and remove what only served to make them."""
    staging = folder / UNFINISHED
    write_folder(folder, {name: staging / name for name in (MANIFEST, *FILES) if (staging / name).exists()})
    _drop_old_orders(folder)
    _clear(staging)
    (staging / _STATE).unlink()
    if not any(staging.iterdir()):
        staging.rmdir()


def _drop_old_orders(folder: Path) -> None:
    manifest = _read_ours(folder / MANIFEST)
    if manifest is not None and run_of(folder / ORDERS) not in (None, manifest["run"]):
        (folder / ORDERS).unlink()


def _clear(staging: Path) -> None:
    """Remove our own files from a staging folder, but for its state."""
    for path in [*(staging / name for name in (MANIFEST, *FILES, LOCK)), *staging.glob(f".*{DRAFT}")]:
        path.unlink(missing_ok=True)
    if (staging / _TASKS).exists():
        shutil.rmtree(staging / _TASKS)


class RunFolder:
    """A folder claimed for one run. `fingerprint` says which run that is."""

    def __init__(self, path: Path, fingerprint: dict[str, str]) -> None:
        self.path, self.fingerprint = path, fingerprint
        self.staging = path / UNFINISHED
        self.tasks = self.staging / _TASKS

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other runs out. Faults of the disk become `StorageError`."""
        try:
            with locked(self.path):
                yield
        except OSError as error:
            kept = " Finished work is kept: put it right, then resume." if self.tasks.is_dir() else ""
            raise StorageError(f"Cannot write to {self.path}: {error}.{kept}") from error

    def has_run(self) -> bool:
        """Whether the folder holds a complete run."""
        return _read_ours(self.path / MANIFEST) is not None

    def prepare(self, *, resume: bool, update: bool, overwrite: bool) -> bool:
        """Make the folder ready for work. False if there is none, as the run to resume is there and whole."""
        earlier, state = _read_ours(self.path / MANIFEST), _read_ours(self.staging / _STATE)
        if earlier is None and _has_damaged_manifest(self.path):
            if not overwrite:
                raise StorageError(_DAMAGED_MANIFEST.format(self.path))
            earlier = {"files": FILES}
        self._refuse_foreign_files(earlier, state)
        if state and resume and not earlier and self._is_outdated(state["fingerprint"]):
            warnings.warn(
                f"Another version of blresearch began {self.path}, so it starts again.", stacklevel=4
            )
            state = None
        if state and (resume or (update and state["fingerprint"] == self.fingerprint)):
            self._refuse_changes(state["fingerprint"])
            return True
        if earlier and resume:
            self._refuse_changes(earlier["fingerprint"])
            if not (damaged := damaged_files(self.path, earlier)):
                return False
            warnings.warn(
                f"{self.path} has no whole {listing(damaged)}, so the study runs again.", stacklevel=4
            )
        elif not overwrite and not (update and earlier):
            self._refuse_other_runs(earlier, state)
        _clear(self.staging)
        self.record_state(failed=False)
        return True

    def _refuse_other_runs(self, earlier: Manifest | None, state: _Json | None) -> None:
        if earlier and earlier["fingerprint"] != self.fingerprint:
            raise StorageError(
                f"{self.path} holds the results of a different run. Use another folder, extend them with "
                "--update (update=True), or replace them with --overwrite (overwrite=True)."
            )
        if state and not state["failed"] and any(self.tasks.glob("[!.]*")):
            raise StorageError(
                f"{self.path} holds an interrupted run. Finish it with --resume (resume=True), or start "
                "again with --overwrite (overwrite=True)."
            )

    def _refuse_foreign_files(self, earlier: Manifest | None, state: _Json | None) -> None:
        ours = [MANIFEST, *earlier["files"]] if earlier else ()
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
            raise not_ours(self.path, foreign)

    def _is_outdated(self, before: dict[str, str]) -> bool:
        """Whether a fingerprint is another version's, whose digests say nothing about this run."""
        return before.keys() != self.fingerprint.keys() or before["version"] != self.fingerprint["version"]

    def _refuse_changes(self, before: dict[str, str]) -> None:
        if self._is_outdated(before):
            raise StorageError(
                f"Cannot resume the run in {self.path}, as blresearch has changed since it began. Compute it "
                "again with --update (update=True)."
            )
        for part, words in _PARTS.items():
            if before.get(part) != self.fingerprint[part]:
                raise StorageError(
                    f"Cannot resume the run in {self.path}, as {words} has changed since it began. Undo the "
                    "change, or start again with --overwrite (overwrite=True)."
                )

    def record_state(self, *, failed: bool) -> None:
        """Say which run is under way. A corrected study may take the place of one that has `failed`."""
        state = {"format": "blresearch", "fingerprint": self.fingerprint, "failed": failed}
        write_json(self.staging / _STATE, state)

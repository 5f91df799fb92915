"""Writing files and folders so that a kill loses nothing, and over no file but our own.

The files of a folder are first written to a hidden subfolder, while the earlier ones stay untouched. One
rename marks the new set as whole, and only then does it move into place. A move that was cut short is
finished by whoever claims the folder next.
"""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

import pandas as pd
import pyarrow as pa

from blresearch.core.errors import StorageError, listing

DRAFT = ".part"
"""The suffix of a file that is being written. Only a kill leaves one behind."""
MANIFEST = "manifest.json"
"""The file that says that a run is complete, so it is the first to go and the last to arrive."""
LOCK, READY = ".blresearch.lock", "unfinished-save"
_WRITING = ".blresearch.writing"
_CSV_DIGEST = "csv_sha256"  # A CSV file has no room for a mark, so its table vouches for it.
_PAGE_MARK = b'<meta name="generator" content="blresearch">'


def put(path: Path, content: bytes) -> None:
    """Replace one file in one step."""
    with draft_of(path) as draft:
        draft.write_bytes(content)


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` if the block ends without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}{DRAFT}")
    try:
        yield draft
        _sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other writers out of a folder, and finish a move that was cut short. Claims may nest."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder.resolve() / LOCK, timeout=0, is_singleton=True) as lock:
            try:
                _move_in(folder)
                yield
            finally:
                if lock.lock_counter == 1:
                    with suppress(OSError):  # Windows keeps a file that is open.
                        (folder / LOCK).unlink()
    except Timeout:
        raise StorageError(f"Another run is writing to {folder}. Wait, or use another folder.") from None


def write_folder(folder: Path, files: Mapping[str, bytes | Path]) -> None:
    """Replace files that belong together, given by name. A `Path` is a finished file, which is moved."""
    if len(files) == 1 and isinstance(content := next(iter(files.values())), bytes):
        put(folder / next(iter(files)), content)  # One file needs no claim on a folder that others may use.
        return
    writing = folder / _WRITING
    with claimed(folder):
        shutil.rmtree(writing, ignore_errors=True)
        writing.mkdir()
        try:
            for name, content in files.items():
                if isinstance(content, Path):
                    content.replace(writing / name)
                else:
                    (writing / name).write_bytes(content)
                _sync(writing / name)
            writing.replace(folder / READY)
            _move_in(folder)
        finally:
            shutil.rmtree(writing, ignore_errors=True)
            _move_in(folder)  # Ctrl-C does not leave a move half done.


def _move_in(folder: Path) -> None:
    """Move into place whichever of the new files are left. It can be cut short and called again."""
    ready = folder / READY
    if not ready.is_dir() or ready.is_symlink():
        return
    if (ready / MANIFEST).exists():
        (folder / MANIFEST).unlink(missing_ok=True)
    for path in sorted(ready.iterdir(), key=lambda path: path.name == MANIFEST):
        path.replace(folder / path.name)
    ready.rmdir()


def _sync(path: Path) -> None:
    """Make sure that a file's contents would survive a power loss."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


def save_tables(
    folder: Path,
    kind: str,
    tables: Mapping[str, pd.DataFrame | None],
    pages: Mapping[str, str],
    lists: Mapping[str, str] | None = None,
    *,
    version: int,
    overwrite: bool,
) -> None:
    """Save a result that is not a run, such as an allocation or an evaluation.

    Parameters
    ----------
    folder : Path
        Where to write. Files of other names are left alone.
    kind : str
        What the result is called. Each table's metadata hold `version` under "blresearch.<kind>".
    tables : mapping
        Frames by name, each written without its index to <name>.parquet. None removes an earlier one.
    pages : mapping
        HTML by file name.
    lists : mapping, optional
        For some of the tables, the text of <name>.csv.
    version : int
        The version of the tables' format.
    overwrite : bool
        Whether to replace a different result of this kind. No other file is ever replaced.
    """
    files, texts, absent = {}, {name: page_bytes(html) for name, html in pages.items()}, []
    for name, frame in tables.items():
        mark = {f"blresearch.{kind}": str(version)}
        if lists and name in lists:
            texts[f"{name}.csv"] = content = page_bytes(lists[name])
            mark[_CSV_DIGEST] = sha256(content).hexdigest()
        if frame is None:
            absent += [folder / f"{name}.csv", folder / f"{name}.parquet"]
        else:
            files[f"{name}.parquet"] = frame_bytes(frame, mark)
    try:
        with claimed(folder):
            refuse_foreign_files(folder, kind, [*files, *texts])
            stale = [path for path in absent if _kind_of(path) == kind]
            if not overwrite and (stale or any(_differs(folder / name, new) for name, new in files.items())):
                raise StorageError(
                    f"{folder} holds a different {kind}. Use another folder, or replace it with "
                    "--overwrite (overwrite=True)."
                )
            write_folder(folder, files | texts)
            for path in stale:
                path.unlink()
    except OSError as error:
        raise StorageError(f"Cannot write to {folder}: {error}. Choose another folder.") from None


def _differs(path: Path, content: bytes) -> bool:
    """Whether there is a table at `path`, other than the one in `content`."""
    import pyarrow.parquet as pq

    if not path.exists():
        return False
    try:
        # If one of Arrow's threads lets go of Python's bytes while Python exits, the process aborts.
        files = (pq.ParquetFile(pa.BufferReader(each)) for each in (path.read_bytes(), content))
        earlier, new = (file.read(use_threads=False) for file in files)
    except (OSError, pa.ArrowException):
        return True
    return not earlier.equals(new)


def refuse_foreign_files(folder: Path, kind: str, names: Iterable[str]) -> None:
    """Raise if any of these files is there, and is neither a page of ours nor a table of this kind."""
    found = {name: _kind_of(folder / name) for name in names if os.path.lexists(folder / name)}
    if foreign := [name for name, each in found.items() if each is None]:
        raise not_ours(folder, foreign)
    if others := sorted({each for each in found.values() if each} - {kind, "page"}):
        article = "an" if others[0][0] in "aeiou" else "a"
        raise StorageError(f"{folder} holds the tables of {article} {others[0]}. Save the {kind} elsewhere.")


def not_ours(folder: Path, names: Iterable[str]) -> StorageError:
    """The error for files that stand where ours would go."""
    return StorageError(
        f"{folder} holds {listing(names)}, which blresearch did not write and will not replace. "
        "Move them, or write elsewhere."
    )


def _kind_of(path: Path) -> str | None:
    """What a file of ours belongs to: "page", "run", or a kind of `save_tables`. None for any other file."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(256)
    if not head or _PAGE_MARK in head:  # An empty file has nothing to lose.
        return "page"
    if path.suffix == ".csv":
        table = path.with_suffix(".parquet")
        vouched = parquet_metadata(table).get(_CSV_DIGEST) == sha256(path.read_bytes()).hexdigest()
        return _kind_of(table) if vouched else None
    metadata = parquet_metadata(path) if path.suffix == ".parquet" else {}
    if run := metadata.get("run"):
        return run if run in ("evaluation", "capacity") else "run"  # As 0.2.0 marked these two.
    return next((key.partition(".")[2] for key in metadata if key.startswith("blresearch.")), None)


def parquet_metadata(path: Path) -> dict[str, str]:
    """The keys and values in a parquet file's footer. Empty if it cannot be read."""
    import pyarrow.parquet as pq

    try:
        found = pq.read_metadata(path).metadata or {}
        return {key.decode(): value.decode(errors="replace") for key, value in found.items()}
    except (OSError, pa.ArrowException, UnicodeDecodeError):
        return {}


def page_bytes(html: str) -> bytes:
    """A page as the contents of a file. It may quote a file name that is not valid Unicode."""
    return html.encode(errors="replace")


def frame_bytes(frame: pd.DataFrame, metadata: Mapping[str, str]) -> bytes:
    """A frame without its index, as the contents of a parquet file."""
    return parquet_bytes(pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata(metadata))


def parquet_bytes(table: pa.Table) -> bytes:
    """An Arrow table, with its schema's metadata, as the contents of a parquet file."""
    import pyarrow.parquet as pq

    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, write_page_checksum=True)
    return sink.getvalue().to_pybytes()

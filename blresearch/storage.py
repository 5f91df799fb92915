"""Writing files so that a reader, or a crash, finds the old one or the new one and never half."""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

DRAFT = ".part"
"""The suffix of a file that is being written. Only a kill leaves one behind."""


def put(files: Mapping[Path, bytes]) -> None:
    """Replace files that belong together. A crash may leave the later ones absent, but never out of date."""
    with drafts_of(*files) as drafts:
        for draft, content in zip(drafts, files.values(), strict=True):
            draft.write_bytes(content)


@contextmanager
def drafts_of(*paths: Path) -> Iterator[list[Path]]:
    """Paths to write to, which take the place of `paths` if the block ends without an error."""
    drafts = [path.with_name(f".{uuid.uuid4().hex}{DRAFT}") for path in paths]
    try:
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        yield drafts
        for draft in drafts:
            sync(draft)
        for path in paths[1:]:
            path.unlink(missing_ok=True)
        for draft, path in zip(drafts, paths, strict=True):
            draft.replace(path)
    finally:
        for draft in drafts:
            if os.path.lexists(draft):
                draft.unlink()


def parquet_bytes(table: Any) -> bytes:
    """An Arrow table, with its schema's metadata, as the contents of a parquet file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, write_page_checksum=True)
    return sink.getvalue().to_pybytes()


def sync(path: Path) -> None:
    """Make sure that a file's contents would survive a power loss."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())

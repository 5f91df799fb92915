"""Writing files so that a reader, or a crash, finds the old one or the new one and never half."""

import os
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path

DRAFT = ".part"
"""The suffix of a file that is being written. Only a kill leaves one behind."""


def put(files: Mapping[Path, bytes | Iterable[bytes | memoryview]]) -> None:
    """Replace files that belong together. A crash may leave the later ones absent, but never out of date."""
    drafts = {path: path.with_name(f".{uuid.uuid4().hex}{DRAFT}") for path in files}
    try:
        for path, content in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with drafts[path].open("wb") as file:
                file.writelines([content] if isinstance(content, bytes) else content)
            sync(drafts[path])
        for path in list(files)[1:]:
            path.unlink(missing_ok=True)
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            if os.path.lexists(draft):
                draft.unlink()


def sync(path: Path) -> None:
    """Make sure that a file's contents would survive a power loss."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())

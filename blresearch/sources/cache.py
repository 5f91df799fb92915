"""The folder that keeps downloads, and writes that never leave half a file in it."""

import os
from pathlib import Path

import platformdirs

from blresearch.core.errors import StorageError
from blresearch.core.storage import put


def cache_folder(source: str) -> Path:
    """The folder of one source, under `BLRESEARCH_CACHE` or else the user's cache folder."""
    chosen = os.environ.get("BLRESEARCH_CACHE")
    root = Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("blresearch")
    return root / source


def store(path: Path, content: bytes) -> None:
    """Replace `path` in one step, so that any reader finds either the old file or the new one."""
    try:
        put(path, content)
    except OSError as error:
        raise unwritable(path.parent, error) from None


def unwritable(folder: Path, error: OSError) -> StorageError:
    """The error for a cache folder that refuses a write."""
    return StorageError(
        f"Cannot write to the cache in {folder}: {error.strerror or error}. "
        "Set BLRESEARCH_CACHE to a folder that has room and that you may write to."
    )

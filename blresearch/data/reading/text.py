"""The contents of a text file, unpacked and in UTF-8."""

import bz2
import gzip
import io
import lzma
import zipfile
from pathlib import Path
from typing import Any

from blresearch.data.reading import limits
from blresearch.errors import DataError

PACKED: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# Excel's CSV UTF-8, Unicode text and CSV, in order of preference. A table has too few words to tell more.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BLOCK_BYTES = 1 << 25


def utf8_contents(path: Path, most_bytes: int | None = None) -> bytes:
    """The text of a file that may be compressed, as UTF-8 with no byte-order mark."""
    from charset_normalizer import from_bytes

    # A table is not prose, so no sample of it is judged by its looks: the first encoding that fits is used.
    text = from_bytes(
        _unpacked(path, most_bytes),
        steps=1,
        chunk_size=1,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if text is None:
        raise DataError(f"{path.name} is not Unicode or Windows-1252 text. Save it as CSV UTF-8 or Excel.")
    return text.output()


def _unpacked(path: Path, most_bytes: int | None) -> bytes:
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            inside = [
                m for m in archive.infolist() if not m.is_dir() and not Path(m.filename).name.startswith(".")
            ]
            if len(inside) != 1:
                raise DataError(
                    f"{path.name} holds {len(inside)} files. Unpack it, and name one or the folder."
                )
            limits.check_bytes(inside[0].file_size, path.name, most_bytes)
            return archive.read(inside[0])
    if suffix not in PACKED:
        return path.read_bytes()
    data = io.BytesIO()
    with PACKED[suffix](path) as file:
        while block := file.read(_BLOCK_BYTES):
            data.write(block)
            limits.check_bytes(data.tell(), path.name, most_bytes)
    return data.getvalue()

"""The contents of a text file, unpacked and in UTF-8."""

import bz2
import gzip
import io
import lzma
import math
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
    data = _unpacked(path, most_bytes)
    if data.isascii():  # Most large files are, and need no copy.
        return data
    from charset_normalizer import from_bytes

    # Figures and currency signs are not prose, so no reading is rejected or ranked by how it looks.
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    if not readings:
        raise DataError(f"{path.name} is not Unicode or Windows-1252 text. Save it as CSV UTF-8 or Excel.")
    return min(readings, key=lambda reading: _ENCODINGS.index(reading.encoding)).output()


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

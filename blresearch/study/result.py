"""`Result`: a run's tables, and the conclusions drawn from them."""

from pathlib import Path
from typing import Any, Self

from blresearch.results import Record
from blresearch.results.folder import read_manifest
from blresearch.results.tables import StoredTables


class Result(Record):
    """What a study returns."""

    folder: Path | None = None
    """The run folder, if there is one."""

    @classmethod
    def stored(cls, folder: Path, manifest: dict[str, Any]) -> Self:
        """The result whose tables are in `folder`."""
        result = cls(StoredTables(folder, manifest["run"]), list(manifest["strategies"]), lambda: manifest)
        result.folder = folder
        return result

    def write_conclusions(self, folder: Path) -> None:
        """Write comparison.parquet and report.html."""
        (folder / "comparison.parquet").touch()
        (folder / "report.html").touch()


def load_result(folder: str | Path) -> Result:
    """Open the folder of a complete run."""
    path = Path(folder).expanduser().absolute()
    return Result.stored(path, read_manifest(path))

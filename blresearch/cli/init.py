"""`blresearch init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

_STARTER = Path(__file__).with_name("starter.toml")


def init(
    path: Annotated[
        Path, typer.Argument(metavar="[STUDY.toml]", help="The file to write, or a folder for study.toml.")
    ] = Path("study.toml"),
) -> None:
    """Write a commented starter study that runs offline. Never overwrites a file."""
    from blresearch.errors import ConfigError, StorageError

    path = path.expanduser()
    if path.is_dir() or not path.suffix:
        path /= "study.toml"
    if path.suffix.lower() != ".toml":
        raise ConfigError(f"A study file ends in .toml. Try {path.with_suffix('.toml')}.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:
            file.write(_STARTER.read_bytes())
    except FileExistsError as error:
        raise StorageError(f"{error.filename} already exists, and is unchanged. Give another name.") from None
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}. Choose another folder.") from None
    typer.echo(f"Wrote {path}. Run it with: blresearch run {shlex.quote(path.as_posix())}")

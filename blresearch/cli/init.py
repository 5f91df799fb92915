"""`blresearch init`."""

import io
import shlex
from datetime import date
from pathlib import Path
from typing import Annotated

import typer

_HEADINGS = ("Date", "Name", "Author", "View", "Value", "Conviction", "Horizon", "Expires", "Notes")
_VIEWS = [
    (
        date(2005, 3, 16),
        "Rotation",
        "Strategy desk",
        "Sector 1 - Sector 2",
        "2% to 4%",
        "low",
        "2y",
        None,
        None,
    ),
    (date(2005, 3, 16), "Order", "Equity desk", "S3 > S1 > S2", None, "high", "1y", None, None),
    (date(2006, 6, 21), "Pair", "Equity desk", "S4 vs S5", "150bp", "medium", "6m", None, "3% a year."),
    (
        date(2007, 3, 21),
        "Rotation",
        "Strategy desk",
        "Sector 1 - Sector 2",
        "-1%",
        "medium",
        "2y",
        None,
        None,
    ),
    (
        date(2007, 9, 19),
        "Basket",
        "Equity desk",
        "50% S1 + 50% S2",
        "4%",
        "low",
        "1y",
        date(2008, 6, 30),
        None,
    ),
    (
        date(2008, 6, 18),
        "Rotation",
        "Strategy desk",
        None,
        "closed",
        None,
        None,
        None,
        "Ends the view early.",
    ),
    (date(2009, 3, 18), "Order", "Equity desk", "S2 > S3 > S1", None, "medium", "1y", None, None),
    (date(2009, 9, 16), "Recovery", "Strategy desk", "S6", "5% to 9%", "medium", "1y", None, None),
]
_HELP = [
    ("Date", "When the view was stated. It is first used on the bar of that date, or the next."),
    ("Name", "Optional. A later row with the same name and author replaces the view."),
    ("Author", "Optional. The scorecard sums up each author's views."),
    ("View", "An asset or a category; A - B; 60% A + 40% B; a ranking, A > B > C; or: inflation surprise."),
    (
        "Value",
        "The return over cash, or of A over B: 3%, 150bp or 2% to 4%. Blank for a ranking. Or: closed.",
    ),
    ("Conviction", "very low (10%), low (25%), medium (50%), high (75%), very high (90%) or certain."),
    ("Horizon", "The time over which the value is earned, such as 6m. If blank, a year."),
    ("Expires", "The last day on which the view holds. If blank, it holds for its horizon."),
    ("Notes", "Anything. It is not read."),
]


def init(
    path: Annotated[
        Path, typer.Argument(metavar="[STUDY.toml]", help="The file to write, or a folder for study.toml.")
    ] = Path("study.toml"),
    views: Annotated[
        bool, typer.Option("--views", help="Write a committee's study, with its sheet of views, views.xlsx.")
    ] = False,
) -> None:
    """Write a commented starter study that runs offline. Never overwrites a file."""
    from blresearch.errors import ConfigError, StorageError

    path = path.expanduser()
    if path.is_dir() or not path.suffix:
        path /= "study.toml"
    if path.suffix.lower() != ".toml":
        raise ConfigError(f"A study file ends in .toml. Try {path.with_suffix('.toml')}.")
    files = {path: Path(__file__).with_name("starter_views.toml" if views else "starter.toml").read_bytes()}
    if views:
        files[path.with_name("views.xlsx")] = _sheet()
    try:
        for each in filter(Path.exists, files):  # Neither is written if one is there.
            raise StorageError(f"{each} already exists, and is unchanged. Give another name or folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        for each, content in files.items():
            with each.open("xb") as file:
                file.write(content)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}. Choose another folder.") from None
    written = " and ".join(map(str, files))
    typer.echo(f"Wrote {written}. Run it with: blresearch run {shlex.quote(path.as_posix())}")


def _sheet() -> bytes:
    """A workbook with a few views of each kind, and a tab that explains the columns."""
    from openpyxl import Workbook
    from openpyxl.styles import Font

    book = Workbook()
    book.remove(book.active)
    for title, rows in (("Views", [_HEADINGS, *_VIEWS]), ("Help", [("Column", "What to type"), *_HELP])):
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for column in sheet.columns:
            column[0].font = Font(bold=True)
            width = max(len(str(cell.value or "")) for cell in column)
            sheet.column_dimensions[column[0].column_letter].width = width + 3
        sheet.freeze_panes = "A2"
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()

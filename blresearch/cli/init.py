"""`blresearch init`."""

import io
import shlex
from datetime import date
from pathlib import Path
from typing import Annotated

import typer

_HEADINGS = ("Date", "Name", "Author", "View", "Value", "Conviction", "Horizon", "Expires", "Notes")
_VIEWS = [
    (date(2020, 3, 18), "Premium", "Strategy desk", "Equities - Bonds", "2% to 6%", "low", "1y"),
    (date(2020, 3, 18), "Regions", "Equity desk", "Emerging > US > Europe", None, "high", "1y"),
    (date(2021, 6, 16), "Spread", "Bond desk", "Credit vs Treasuries", "75bp", "medium", "6m"),
    (date(2022, 3, 16), "Premium", "Strategy desk", "Equities - Bonds", "-1%", "medium", "2y"),
    (date(2022, 9, 21), "Abroad", "Equity desk", "50% Europe + 50% Emerging", "4%", "low", "1y"),
    (date(2023, 6, 21), "Premium", "Strategy desk", None, "closed", None, None, None, "Ends the view early."),
    (date(2024, 3, 20), "Regions", "Equity desk", "Europe > US", None, "medium", "1y", date(2025, 1, 31)),
    (date(2024, 9, 18), "Gold", "Strategy desk", "Gold", "2% to 6%", "medium", "1y"),
]
# The sample funds' annual loadings on an equity factor and a bond factor, and their specific volatilities.
_FUNDS = {
    "US": (0.15, 0.0, 0.04),
    "Europe": (0.15, 0.0, 0.08),
    "Emerging": (0.17, 0.0, 0.12),
    "Treasuries": (-0.01, 0.055, 0.01),
    "Credit": (0.03, 0.05, 0.02),
    "Gold": (0.01, 0.04, 0.14),
}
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
        bool,
        typer.Option("--views", help="Write a committee's study, with views.xlsx and sample_returns.csv."),
    ] = False,
) -> None:
    """Write a commented starter study that runs offline. Never overwrites a file."""
    from blresearch.core.errors import ConfigError, StorageError

    path = path.expanduser()
    if path.is_dir() or not path.suffix:
        path /= "study.toml"
    if path.suffix.lower() != ".toml":
        raise ConfigError(f"A study file ends in .toml. Try {path.with_suffix('.toml')}.")
    files = {path: Path(__file__).with_name("starter_views.toml" if views else "starter.toml").read_bytes()}
    if views:
        files[path.with_name("views.xlsx")] = _sheet()
        files[path.with_name("sample_returns.csv")] = _returns()
    try:
        for each in filter(Path.exists, files):  # None is written if one is there.
            raise StorageError(f"{each} already exists, and is unchanged. Give another name or folder.")
        path.parent.mkdir(parents=True, exist_ok=True)
        for each, content in files.items():
            with each.open("xb") as file:
                file.write(content)
    except OSError as error:
        raise StorageError(f"Cannot write {path}: {error.strerror}. Choose another folder.") from None
    written = ", ".join(map(str, files))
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


def _returns() -> bytes:
    """Fifteen years of simulated monthly returns: 2% on cash, and a Sharpe ratio of 0.3 on each factor."""
    import numpy as np
    import pandas as pd

    dates = pd.date_range("2010-01", "2024-12-31", freq="ME", name="date")
    equity, bonds, specific = np.array(list(_FUNDS.values())).T
    draws = np.random.default_rng(0).standard_normal((len(dates), 2 + len(_FUNDS))) / 12**0.5
    factors = draws[:, :2] + 0.3 / 12
    returns = 0.02 / 12 + factors @ [equity, bonds] + draws[:, 2:] * specific
    return pd.DataFrame(returns, dates, list(_FUNDS)).round(4).to_csv(lineterminator="\n").encode()

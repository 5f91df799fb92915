"""`blresearch report`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from blresearch.core.errors import ConfigError, StorageError, listing

if TYPE_CHECKING:
    from blresearch.study import Result

Orders = Annotated[
    list[str] | None,
    typer.Option(
        metavar="STRATEGY", help="Also save this strategy's orders in orders.parquet. May be repeated."
    ),
]
Excel = Annotated[Path | None, typer.Option(metavar="FILE.xlsx", help="Also write a formatted workbook.")]


def report(
    folder: Annotated[Path, typer.Argument(metavar="RUN", help="The run folder.", show_default=False)],
    baseline: Annotated[
        str | None,
        typer.Option(metavar="STRATEGY", help="Compare with this strategy, not the study's baseline."),
    ] = None,
    feature: Annotated[
        list[str] | None,
        typer.Option(
            metavar="STRATEGY", help="Also draw this strategy, named in full or as shown. May be repeated."
        ),
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(
            metavar="sharpe|information_ratio",
            help="Lead with this ratio. By default, the information ratio where the mandate is relative.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out", "-o", metavar="FILE.html", help="Write the report here, and keep the folder's own."
        ),
    ] = None,
    earlier: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="RUN", help="Count this run folder's strategies as trials too. May be repeated."
        ),
    ] = None,
    orders: Orders = None,
    excel: Excel = None,
) -> None:
    """Rebuild the report and the comparison of a run folder, without running the study again."""
    from blresearch.analysis.inference.comparison import active_comparison, compare
    from blresearch.present.report import write_conclusions, write_report
    from blresearch.present.verdict import findings
    from blresearch.results.folder import REPORT
    from blresearch.study.result import load_result, with_earlier

    folder = folder.expanduser()
    result = with_earlier(load_result(folder), earlier or ())
    for name in (*(feature or ()), *(orders or ())):
        result.check(name)
    elsewhere = None if out is None else _destination(out.expanduser(), folder)
    comparison = compare(result, baseline)
    active = active_comparison(result, comparison.baseline.iloc[0], metric)
    words = findings(result, comparison, active).headline
    if elsewhere is None:
        with _locked(result):
            write_conclusions(result, comparison, folder, feature or (), metric)
    else:
        write_report(result, comparison, elsewhere, feature or (), metric)
    typer.echo("\n\n".join([*words, f"Wrote {elsewhere or folder / REPORT}."]))
    if excel is not None:
        from blresearch.present.workbook import write_run

        write_run(excel, result, comparison, feature or None)
        typer.echo(f"Wrote {excel}.")
    save_orders(result, orders or ())


def _destination(out: Path, folder: Path) -> Path | None:
    """The file that `out` means; None if that is the folder's own report."""
    from blresearch.results.folder import COMPARISON, REPORT

    path = out / REPORT if out.is_dir() else out
    if path.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(
            f"--out is the report's file or an existing folder, and {out} does not end in .html."
        )
    if path.name.lower() == REPORT and (path.parent / COMPARISON).exists():
        if path.parent.samefile(folder):
            return None
        raise ConfigError(f"{path} is the report of another run. Give --out another name.")
    return path


@contextmanager
def _locked(result: "Result") -> Iterator[Path]:
    """The result's folder, with other writers kept out of it."""
    from blresearch.results.folder import UNFINISHED, locked, read_manifest

    folder = result.folder
    if folder is None:
        raise ConfigError("This result has no run folder. Run the study with out=, or use result.orders().")
    partial = folder.name == UNFINISHED and result.manifest["failures"]
    with locked(folder.parent if partial else folder):
        if read_manifest(folder)["run"] != result.manifest["run"]:
            raise StorageError(f"{folder} now holds another run. Try again.")
        yield folder


def save_orders(result: "Result", strategies: Iterable[str]) -> None:
    """Add these strategies' orders to orders.parquet in the run folder, and say so."""
    names = list(dict.fromkeys(map(result.check, strategies)))
    if not names:
        return
    import pandas as pd

    from blresearch.analysis.replay import orders
    from blresearch.present.report.page import write_orders
    from blresearch.results.folder import ORDERS, run_of

    if result.manifest["failures"]:
        raise ConfigError(
            f"Orders are saved for a complete run, and {listing(result.manifest['failures'])} failed in this "
            "one. Mend the study and run it again, or use result.orders() in Python."
        )
    with _locked(result) as folder:
        path = folder / ORDERS
        ledgers = [orders(result, name) for name in names]
        for name, ledger in zip(names, ledgers, strict=True):
            ledger.insert(1, "strategy", name)
        if run_of(path) == result.manifest["run"]:
            earlier = pd.read_parquet(path)
            ledgers.insert(0, earlier[~earlier.strategy.isin(names)])
        write_orders(result, pd.concat(ledgers), folder)
    typer.echo(f"Saved the orders of {listing(names)} in {path}.")

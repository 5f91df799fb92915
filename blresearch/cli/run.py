"""`blresearch run`."""

from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

from blresearch.cli.report import Orders, save_orders

StudyPath = Annotated[Path, typer.Argument(metavar="STUDY.toml", help="The study file.", show_default=False)]
Out = Annotated[
    Path | None, typer.Option("--out", "-o", help="The run folder. By default, a new one under runs/.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace a different run in the folder.")]


def run(
    study: StudyPath,
    out: Out = None,
    jobs: Annotated[int, typer.Option("--jobs", "-j", help="Worker processes; -1 for one a core.")] = 1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish an interrupted run.")] = False,
    overwrite: Overwrite = False,
    orders: Orders = None,
) -> None:
    """Run a study file, print its summary, and save its tables and report."""
    run_file(study, out, orders or [], n_jobs=jobs, scheduler=scheduler, resume=resume, overwrite=overwrite)


def run_file(path: Path, out: Path | None, orders: list[str], **options: Any) -> None:
    """Run a study file with `Study.run`'s options, and print what came of it."""
    from blresearch.cli.display import show_result
    from blresearch.errors import Error
    from blresearch.study import load_study

    study, source = load_study(path)
    for name in orders:
        study.check(name)
    if out is None:
        out = default_folder(path.stem, reuse=bool(options.get("resume") or options.get("overwrite")))
    try:
        result = study.run(source, out, progress=True, **options)
    except KeyboardInterrupt:
        typer.echo(f"Interrupted. Finished work is kept: add --out {out} --resume to go on.", err=True)
        raise typer.Exit(130) from None
    except Error as error:
        if error.result is not None:
            show_result(error.result)
        raise
    show_result(result)
    typer.echo(f"\nSaved in {out}. Open {out / 'report.html'} for the charts.")
    save_orders(result, orders)


def default_folder(name: str, reuse: bool) -> Path:
    """The first free one of runs/name, runs/name-2 and so on; or, to `reuse` one, the last that is taken."""
    taken = None
    for number in count(1):
        folder = Path("runs") / (name if number == 1 else f"{name}-{number}")
        if not folder.exists():
            break
        taken = folder
    return taken if reuse and taken else folder

"""`blresearch run` and `blresearch demo`."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

from blresearch.cli.report import Orders, save_orders
from blresearch.core.errors import Error, listing

StudyPath = Annotated[Path, typer.Argument(metavar="STUDY.toml", help="The study file.", show_default=False)]
Out = Annotated[
    Path | None, typer.Option("--out", "-o", help="The folder to save in. By default, a new one under runs/.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace different results in the folder.")]
StrategyName = Annotated[str | None, typer.Option(metavar="NAME", help="Which of the study's strategies.")]
Jobs = Annotated[int, typer.Option("--jobs", "-j", help="Worker processes; -1 for one a core.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on the Dask cluster at this address.")
]
_STUDY = Path(__file__).parents[1] / "demo" / "demo.toml"


def run(
    study: StudyPath,
    out: Out = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish an interrupted run.")] = False,
    update: Annotated[
        bool, typer.Option("--update", help="Extend the folder's run with new data, reusing its forecasts.")
    ] = False,
    overwrite: Overwrite = False,
    orders: Orders = None,
) -> None:
    """Run a study file, print its summary, and save its tables and report."""
    modes = {"resume": resume, "update": update, "overwrite": overwrite}
    run_file(study, out, orders or [], n_jobs=jobs, scheduler=scheduler, **modes)


def run_file(path: Path, out: Path | None, orders: list[str], **options: Any) -> None:
    """Run a study file with `Study.run`'s options, and print what came of it."""
    from blresearch.cli.display import show_result
    from blresearch.study import load_study

    study, source = load_study(path)
    for name in orders:
        study.check(name)
    if out is None:
        out = default_folder(path.stem, reuse=any(map(options.get, ("resume", "update", "overwrite"))))
    try:
        result = study.run(source, out, progress=True, **options)
    except KeyboardInterrupt:
        again = "run the same command" if options.get("update") else f"add --out {out} --resume"
        typer.echo(f"Interrupted. Finished work is kept: {again} to go on.", err=True)
        raise typer.Exit(130) from None
    except Error as error:
        if error.result is not None:
            show_result(error.result)
        raise
    show_result(result)
    if options.get("update") and "update" in result.manifest:
        typer.echo("\n".join(_update_lines(result.manifest["update"])))
    typer.echo(f"\nSaved in {out}. Open {out / 'report.html'} for the charts.")
    save_orders(result, orders)


def _update_lines(update: dict[str, Any]) -> Iterator[str]:
    yield f"\nChanges since the run to {update['previous_end']}"
    yield update["changes"]
    models = update["forecasts"]
    if models:
        reused, computed = (sum(model[part] for model in models.values()) for part in ("reused", "computed"))
        yield f"Forecasts: {reused:,} reused and {computed:,} computed."
    for reason in dict.fromkeys(model["reason"] for model in models.values() if model["reason"]):
        yield f"  {listing(name for name in models if models[name]['reason'] == reason)} ran again: {reason}."


def default_folder(name: str, reuse: bool, parent: str = "runs") -> Path:
    """The first free one of runs/name, runs/name-2 and so on; or, to `reuse` one, the last that is taken."""
    taken = None
    for number in count(1):
        folder = Path(parent) / (name if number == 1 else f"{name}-{number}")
        if not folder.exists():
            break
        taken = folder
    return taken if reuse and taken else folder


def demo(out: Out = None, overwrite: Overwrite = False) -> None:
    """Run a small offline study on a simulated market, to see what blresearch does."""
    typer.echo("This demo uses a simulated market, in which one of the forecasts is pure noise.\n")
    run_file(_STUDY, out, [], overwrite=overwrite)

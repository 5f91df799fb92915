"""`blresearch robustness`."""

from pathlib import Path
from typing import Annotated

import typer

from blresearch.cli.run import Jobs, Overwrite, Scheduler, StrategyName, StudyPath


def robustness(
    study: StudyPath,
    strategy: StrategyName = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="The folder. By default, a new one under robustness/."),
    ] = None,
    check: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="rebalance_day, delay, costs, universe, period, regime or placebo. May be repeated. "
            "By default, all.",
        ),
    ] = None,
    placebos: Annotated[int, typer.Option(help="How many placebos to run.")] = 99,
    retrain: Annotated[bool, typer.Option(help="Train the models again for each placebo.")] = True,
    category: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose labels to leave out in turn. [default: sector]")
    ] = None,
    metric: Annotated[
        str | None, typer.Option(metavar="sharpe|information_ratio", help="The ratio to judge by.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Seeds the placebos.")] = 0,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Try to break a strategy's result with other days, costs, universes and periods, and with placebos."""
    from blresearch.cli.display import console, show_table
    from blresearch.cli.run import default_folder
    from blresearch.core.storage import refuse_foreign_files
    from blresearch.present.columns import RANGES, SUMMARY
    from blresearch.present.robustness import ranges
    from blresearch.study import load_study
    from blresearch.study.robustness import PAGE

    settings, source = load_study(study)
    folder = (out or default_folder(study.stem, overwrite, "robustness")).expanduser()
    refuse_foreign_files(folder, "robustness", [PAGE, "robustness.parquet"])
    checks = settings.robustness(
        source,
        strategy,
        checks=check,
        placebos=placebos,
        retrain=retrain,
        category=category,
        metric=metric,
        seed=seed,
        n_jobs=jobs,
        scheduler=scheduler,
        progress=True,
    )
    screen = console()
    show_table(ranges(checks), RANGES, f"{SUMMARY[checks.metric].heading} of {checks.strategy}")
    for name, reason in checks.skipped.items():
        screen.print(f"Not checked: {name}. {reason}")
    screen.print("\nVerdict", style="bold")
    screen.print(checks.verdict(), width=min(screen.width, 110))
    checks.save(folder, overwrite=overwrite)
    typer.echo(f"\nSaved in {folder}. Open {folder / PAGE} for the charts.")

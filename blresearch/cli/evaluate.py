"""`blresearch evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from blresearch.cli.report import Excel
from blresearch.cli.run import Overwrite, StudyPath

_SHOWN = ("status", "rank_correlation", "t_statistic", "timing_t_statistic", "spread", "turnover", "coverage")
_MOST_ROWS = 20


def evaluate(
    study: StudyPath,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="The folder. By default, evaluations/ and the study's name."),
    ] = None,
    horizon: Annotated[
        list[str] | None,
        typer.Option(metavar="SPAN", help="A horizon, such as 5d. Repeat it for more. [default: 1m 3m 12m]"),
    ] = None,
    every: Annotated[
        str | None,
        typer.Option(metavar="SPAN", help="The time between forecasts. By default, the study's rebalance."),
    ] = None,
    quantiles: Annotated[int, typer.Option(help="How many groups the assets are sorted into.")] = 5,
    by: Annotated[
        str | None, typer.Option(metavar="NAME", help="Also give ICs by a category, a signal or the caps.")
    ] = None,
    overwrite: Overwrite = False,
    excel: Excel = None,
) -> None:
    """Measure how well a study's models predict returns, and save the tables and a page of charts."""
    import blresearch as bl
    from blresearch.cli.display import console, show_table
    from blresearch.core.storage import refuse_foreign_files
    from blresearch.present.columns import EVALUATION
    from blresearch.present.evaluation import horizon_label, scope
    from blresearch.study.evaluation import HORIZONS, PAGE, TABLES

    settings, source = bl.load_study(study)
    models = [each for strategy in settings.strategies.values() for each in strategy.view_models()]
    if not (models := [model for model in models if not model.is_stated()]):
        raise bl.ConfigError(f"{study.name} has no model to evaluate. Give a strategy views or forecasts.")
    folder, screen = (out or Path("evaluations") / study.stem).expanduser(), console()
    refuse_foreign_files(folder, "evaluation", [PAGE, *(f"{name}.parquet" for name in TABLES)])
    with screen.status("Evaluating"):
        evaluation = bl.evaluate(
            models,
            source,
            [span for each in horizon or HORIZONS for span in each.split(",")],
            every=every or settings.rebalance,
            lag=settings.lag,
            quantiles=quantiles,
            start=settings.start,
            end=settings.end,
            by=by,
        )
        evaluation.save(folder, overwrite=overwrite)
    screen.print("\n".join(scope(evaluation)), soft_wrap=True)
    for span, rows in evaluation.summary.groupby("horizon", sort=False):
        shown = rows.set_index("model").sort_values("t_statistic", ascending=False).head(_MOST_ROWS)
        title = f"Over {horizon_label(str(span))}" + f", the best {_MOST_ROWS}" * (len(rows) > _MOST_ROWS)
        show_table(shown, {name: EVALUATION[name] for name in _SHOWN}, title)
    screen.print("\nVerdict", style="bold")
    screen.print(evaluation.verdict(), width=min(screen.width, 110))
    typer.echo(f"\nSaved in {folder}. Open {folder / PAGE} for the charts.")
    if excel is not None:
        evaluation.to_excel(excel)
        typer.echo(f"Wrote {excel}.")

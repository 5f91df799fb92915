"""The report: its sections, its page and files, and the summary that a notebook shows.

To add a section, write a function of the `FeaturedRun`, and list it in `SECTIONS`.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from blresearch.analysis.inference.comparison import active_figures
from blresearch.analysis.inference.risk import notable
from blresearch.analysis.performance import grids_of
from blresearch.core.storage import frame_bytes, page_bytes
from blresearch.present import document
from blresearch.present.columns import BENCHMARK, NOTABLE, RATIOS, RISK_RATIOS, SHOWN_ACTIVE
from blresearch.present.document import Block, Callout, Facts, Section, TableBlock, Text, figure
from blresearch.present.report import details, grids, history, periods, run_tables, standings
from blresearch.present.report.featured import FeaturedRun
from blresearch.present.report.weights import holdings_widget
from blresearch.present.tables import Table, count, frame_table
from blresearch.present.verdict import p_value
from blresearch.present.verdict import verdict as verdict_words
from blresearch.results import Record
from blresearch.results.folder import COMPARISON, ORDERS, REPORT

_MOST_HEATMAPS = 12
_DRAWDOWNS = 3
_NOTEBOOK_ROWS = 20


def verdict(run: FeaturedRun) -> Section:
    """What the comparison comes to."""
    notes = []
    if len(kinds := run.events.kind[run.events.strategy.isna()].unique()):
        found = ", ".join(periods.kind_in_words(kind).lower() for kind in kinds)
        notes.append(f"Before you trust this, read the section Events: {found}.")
    if keys := run.record.names.keys:
        notes.append(f"Short names list a grid's settings in order: {'; '.join(keys)}.")
    paragraphs = verdict_words(run.record, run.comparison, run.active)
    return Section("verdict", "", [Callout(paragraphs, notes)], "Verdict")


def failures(run: FeaturedRun) -> Section | None:
    """The strategies that did not finish."""
    failed = run.record.manifest["failures"]
    if not failed:
        return None
    opening = f"{len(failed):,} of the study's strategies failed, and this report leaves them out."
    return Section("failures", "", [Callout([opening, *(f"{name}: {why}" for name, why in failed.items())])])


def comparison(run: FeaturedRun) -> Section:
    """Each strategy against the baseline."""
    overall, tests = run.comparison.iloc[0].dropna(), []
    if "spa_pvalue" in overall:
        pvalue = p_value(overall.spa_pvalue, overall.level)
        tests.append(
            f"One-sided test that no strategy beats the baseline (superior predictive ability): {pvalue}."
        )
    if "overfitting_probability" in overall:
        tests.append(f"Probability of backtest overfitting: {overall.overfitting_probability:.0%}.")
    caption = (
        "Annual figures, after costs. Leads are over the baseline, and CE is the certainty equivalent. Each "
        "p allows for the number of strategies tried, and is bold where luck is an unlikely cause; the "
        "intervals make no such allowance. “Beats cash” is the deflated Sharpe ratio, which can be high "
        "while a lead over the baseline is luck. Click a name for its details, or a heading to sort."
    )
    blocks: list[Block | None] = [
        TableBlock(run_tables.comparison_table(run, run.comparison), "", caption, "comparison"),
        Text(" ".join(tests)),
        figure(standings.differences, run),
        figure(standings.subperiods, run),
    ]
    return Section("comparison", "Comparison", blocks, "Comparison")


def performance(run: FeaturedRun) -> Section:
    """Wealth and risk through time."""
    far = notable(run.risks, len(run.record.dates))
    notes = [
        f"{len(run.featured)} strategies are drawn by name, and the rest in grey." * run.crowded,
        "One line may cover another: click a name in a legend to hide it. Drag the mouse to zoom.",
        "The ruined are left out of the charts of risk, turnover and costs." * bool(len(run.outliers)),
    ]
    blocks: list[Block | None] = [
        Text(" ".join(filter(None, notes))),
        figure(history.wealth, run),
        figure(history.drawdown, run),
        figure(history.rolling_sharpe, run),
        figure(standings.risk_return, run),
        figure(standings.risk_calibration, run),
        TableBlock(
            frame_table(far.rename(index=run.record.names.labels), "Strategy", RISK_RATIOS),
            NOTABLE,
            "A limit binds the claimed figure. By default it is tightened as realised risk is seen to run "
            "higher, which takes time. A breach is an excess over the limit that chance does not explain. "
            "Tracking errors here are against each strategy's own benchmark.",
            "risk_ratios",
        ),
    ]
    return Section("performance", "Performance", blocks, "Performance")


def years_and_crises(run: FeaturedRun) -> Section:
    """Returns by calendar year and by crisis, and the deepest falls."""
    crises = "From a month-end peak of US stocks to their trough. Compound returns, after costs."
    if (run.record.manifest["data"]["source"] or {}).get("kind") == "Simulated":
        crises += " This market is simulated, so it shares only the dates of these crises."
    blocks: list[Block | None] = [
        Text(periods.extreme_years(run), plain=True),
        TableBlock(
            periods.calendar_table(run), "Calendar years", "Compound returns, after costs.", "calendar"
        ),
        TableBlock(periods.crisis_table(run), "Crises", crises, "crises"),
        TableBlock(
            periods.drawdown_table(run, run.featured, _DRAWDOWNS),
            "Deepest drawdowns",
            "Each runs from a peak until wealth is back at that peak.",
            "drawdowns",
        ),
    ]
    return Section("periods", "Years, crises and drawdowns", blocks, "Years and crises")


def trading(run: FeaturedRun) -> Section:
    """Turnover, costs and concentration."""
    blocks: list[Block | None] = [
        figure(history.turnover, run),
        figure(standings.costs, run),
        figure(history.concentration, run),
    ]
    return Section("trading", "Trading", blocks, "Trading")


def holdings(run: FeaturedRun) -> Section:
    """What each strategy held on a date that the reader picks."""
    return Section("holdings", "Holdings on a date", [holdings_widget(run)], "Holdings")


def strategies(run: FeaturedRun) -> Section:
    """The inside of each strategy."""
    briefs = details.briefs(run)
    note = Text("For any other strategy, click its name in the comparison.") if briefs else None
    return Section("strategies", "Inside each strategy", [note, details.tabs(run), briefs], "Strategies")


def grid_settings(run: FeaturedRun) -> Section | None:
    """Which settings matter. Room goes to each grid's first map, then to each one's second, and so on."""
    found, metric = grids_of(run.record), run.metric
    if not found:
        return None
    pairs = {grid: grids.axis_pairs(run, points, metric) for grid, points in found.items()}
    turns = [(turn, grid) for grid in found for turn in range(len(pairs[grid]))]
    kept = set(sorted(turns, key=lambda each: each[0])[:_MOST_HEATMAPS])
    blocks: list[Block | None] = [
        Text(
            "These differences are not tested, and may be luck. A cell is blank where a strategy was "
            "ruined or failed."
        )
    ]

    def heading(grid: str, *paths: str | None) -> str:
        return f"{grid}: {' and '.join(run.record.names.axes[grid][path] for path in paths if path)}"

    for grid, points in found.items():
        averaged = ", averaged over the other settings" if points.shape[1] > 2 else ""
        caption = f"The {RATIOS[metric]}{averaged}. Trust a dark region more than one dark cell."
        blocks.append(Text(grids.what_matters(run, grid, points), plain=True))
        blocks += [
            figure(grids.heatmap, run, points, x, y, metric, caption=caption, heading=heading(grid, x, y))
            for turn, (x, y) in enumerate(pairs[grid])
            if (turn, grid) in kept
        ]
    return Section("grids", "Grids", blocks, "Grids")


def events(run: FeaturedRun) -> Section:
    """The events."""
    blocks: list[Block | None] = [
        Text("The data checks found nothing, and every strategy traded as planned.")
    ]
    if len(run.events):
        blocks = [
            Text("What the data checks found, and what happened to the strategies."),
            figure(periods.timeline, run),
            TableBlock(periods.events_table(run), name="events"),
        ]
    return Section("events", "Events", blocks, "Events")


def assumptions(run: FeaturedRun) -> Section:
    """The data and the settings."""
    blocks: list[Block | None] = [
        Text("Every figure above rests on these. The run's manifest has all the settings of every strategy."),
        Facts(run_tables.assumptions(run.record.manifest)),
        TableBlock(run_tables.settings_table(run), name="settings"),
    ]
    return Section("assumptions", "Assumptions", blocks, "Assumptions")


def _active_table(run: FeaturedRun, shared: bool) -> Table:
    """Under a relative mandate, the tests of every strategy. Otherwise, the figures of the leading ones."""
    columns = SHOWN_ACTIVE | ({} if shared else BENCHMARK)
    if run.active is None:
        figures = active_figures(run.record).join(run.comparison[["same_as", "level"]])
        columns = {key: column for key, column in columns.items() if key in figures}
        return run_tables.comparison_table(run, figures, columns, len(run.detailed))
    if pd.isna(run.active.information_ratio[run.baseline]):  # A lead over it would repeat the ratio.
        del columns["information_ratio_difference"], columns["information_ratio_pvalue_adjusted"]
    return run_tables.comparison_table(run, run.active, columns)


def against_benchmark(run: FeaturedRun) -> Section | None:
    """Active return and tracking error, and under a relative mandate the tests of the information ratio."""
    if run.summary.information_ratio.isna().all():
        return None
    benchmarks = run.summary.benchmark.dropna()
    against, shared = "the benchmark in each row", benchmarks.nunique() == 1
    if shared:
        held = run.holdings.benchmark_strategy(benchmarks.index[0])
        against = repr(run.labels.get(benchmarks.iloc[0], benchmarks.iloc[0]))
        if held not in (None, benchmarks.iloc[0]):
            against += f", which {run.labels[held]!r} holds"
    caption = (
        f"Annual figures after costs, against {against}. Active "
        "return is a mean, so it differs from the gap between compound returns."
    )
    if run.active is not None:
        caption += " Each p allows for the number of strategies tried, and is bold where luck is unlikely."
    blocks: list[Block | None] = [
        TableBlock(_active_table(run, shared), "", caption, "against_benchmark"),
        figure(history.active_return, run),
        figure(history.tracking_error, run),
    ]
    return Section("benchmark", "Against the benchmark", blocks, "Benchmark")


SECTIONS: tuple[Callable[[FeaturedRun], Section | None], ...] = (
    verdict,
    failures,
    lambda run: None if run.active is None else against_benchmark(run),
    comparison,
    performance,
    lambda run: against_benchmark(run) if run.active is None else None,
    years_and_crises,
    trading,
    holdings,
    strategies,
    grid_settings,
    events,
    assumptions,
)
"""The report, from top to bottom. A section that does not apply to a run gives None.

The section on the benchmark has two places: under a relative mandate it comes before the comparison.
"""


def _scope(run: FeaturedRun) -> str:
    summary, assets = run.summary, run.record.manifest["data"]["assets"]
    return (
        f"{count(len(summary), 'strategy', 'strategies')} on {count(len(assets), 'asset')}, "
        f"{summary.start.min():%Y-%m-%d} to {summary.end.max():%Y-%m-%d}"
    )


def page_html(
    record: Record, comparison: pd.DataFrame, feature: Iterable[str] = (), metric: str | None = None
) -> str:
    """The whole report, with Plotly inside it."""
    run = FeaturedRun(record, comparison=comparison, metric=metric)
    run.feature([feature] if isinstance(feature, str) else feature)
    source = run_tables.data_source(record.manifest)
    origin = (record.manifest["data"]["description"].rstrip("."), source and f"Source: {source}")
    return document.render_page(
        _scope(run), ". ".join(filter(None, origin)), (make(run) for make in SECTIONS)
    )


def summary_html(record: Record) -> str:
    """The summary as a fragment of HTML with no script, for a notebook."""
    run = FeaturedRun(record)
    return document.template("summary.html").render(
        scope=_scope(run),
        manifest=record.manifest,
        keys=record.names.keys,
        summary=run_tables.summary_table(run, _NOTEBOOK_ROWS),
    )


def write_report(
    record: Record,
    comparison: pd.DataFrame,
    path: str | Path,
    feature: Iterable[str] = (),
    metric: str | None = None,
) -> None:
    """Write the report as one offline file. `feature` names strategies to draw beside the usual few."""
    document.write_page(path, page_html(record, comparison, feature, metric))


def write_conclusions(
    record: Record,
    comparison: pd.DataFrame,
    folder: Path,
    feature: Iterable[str] = (),
    metric: str | None = None,
) -> None:
    """Write a run folder's comparison.parquet and report.html, which never disagree."""
    table = _parquet_of(record, comparison.rename_axis("strategy").reset_index())
    document.write_files(
        folder, {COMPARISON: table, REPORT: page_bytes(page_html(record, comparison, feature, metric))}
    )


def write_orders(record: Record, orders: pd.DataFrame, folder: Path) -> None:
    """Write a run folder's orders.parquet."""
    document.write_files(folder, {ORDERS: _parquet_of(record, orders)})


def _parquet_of(record: Record, frame: pd.DataFrame) -> bytes:
    return frame_bytes(frame, {"run": record.manifest["run"]})

"""The report: its sections, its page and files, and the summary that a notebook shows.

To add a section, write a function of the `FeaturedRun`, and list it in `SECTIONS`.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from blresearch.analysis.crises import is_simulated
from blresearch.analysis.inference.comparison import active_figures
from blresearch.analysis.performance import grids_of
from blresearch.core.storage import frame_bytes, page_bytes
from blresearch.present import document
from blresearch.present.columns import BENCHMARK, NOTABLE, RATIOS, SHOWN_ACTIVE
from blresearch.present.document import Block, Callout, Facts, Section, TableBlock, Text, figure
from blresearch.present.report import details, grids, history, periods, run_tables, standings
from blresearch.present.report.featured import FeaturedRun
from blresearch.present.report.weights import holdings_widget
from blresearch.present.tables import Table, count
from blresearch.present.verdict import p_value
from blresearch.results import Record
from blresearch.results.folder import COMPARISON, ORDERS, REPORT

_MOST_HEATMAPS = 12
_DRAWDOWNS = 3
_NOTEBOOK_ROWS = 20


def overview(run: FeaturedRun) -> Section:
    """The first screen. With the trailing returns and the terms, it prints as a fact sheet."""
    notes = []
    if len(kinds := run.events.kind[run.events.strategy.isna()].unique()):
        found = ", ".join(periods.kind_in_words(kind).lower() for kind in kinds)
        notes.append(f"Before you trust this, read the section Events: {found}.")
    facts = {
        **details.in_short(run, run.opening),
        "Terms": run_tables.terms(run.record.manifest),
        "Names": run.record.names.keys
        and f"Brackets list a grid's settings: {'; '.join(run.record.names.keys)}.",
        "Basis": "A backtest. These returns are hypothetical, and are not the record of a real fund.",
    }
    blocks: list[Block | None] = [
        Callout(run.findings.headline, notes),
        figure(history.wealth, run, 100, 320, heading="Growth of 100"),
        run_tables.headline_table(run),
        periods.trailing_table(run),
        Facts({name: text for name, text in facts.items() if text}),
    ]
    return Section("overview", "", blocks, "Overview")


def verdict(run: FeaturedRun) -> Section | None:
    """What the first screen leaves of the verdict."""
    rest = [Text(text, plain=True) for text in run.findings.rest]
    return Section("verdict", "The rest of the verdict", rest, "Verdict") if rest else None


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
    leads = (
        f"Leads are over the baseline, {run.labels[run.baseline]!r}. Each p allows for the number of "
        "strategies tried, and is bold where luck is an unlikely cause; the intervals make no such allowance."
    )
    if run.comparison.ruined[run.baseline]:
        leads = "The baseline was ruined, so no lead over it is measured."
    caption = (
        f"Annual figures, after costs. {leads} “Beats cash” is the deflated Sharpe ratio, which says nothing "
        "of the baseline. Click a name for its details, or a heading to sort."
    )
    blocks: list[Block | None] = [
        TableBlock(run_tables.comparison_table(run, run.comparison), "", caption, "comparison"),
        Text(" ".join(tests)),
        figure(standings.differences, run),
        figure(standings.subperiods, run),
    ]
    return Section("comparison", "Comparison", blocks, "Comparison")


def performance(run: FeaturedRun) -> Section:
    """Risk, and the return for it."""
    notes = [
        f"{len(run.featured)} strategies are drawn by name, and the rest in grey." * run.crowded,
        "One line may cover another: click a name in a legend to hide it. Drag the mouse to zoom.",
        "The ruined are left out of the charts of risk, turnover and costs." * bool(len(run.outliers)),
    ]
    blocks: list[Block | None] = [
        Text(" ".join(filter(None, notes))),
        figure(history.drawdown, run),
        figure(history.rolling_sharpe, run),
        figure(standings.risk_return, run),
        figure(standings.risk_calibration, run),
        TableBlock(
            run_tables.risk_table(run),
            NOTABLE,
            "A limit binds the ex-ante figure. By default it is tightened as realised risk is seen to run "
            "higher, which takes time. A strategy may be over its limit by chance; a breach is more than "
            "that. Tracking errors here are against the benchmark in each row, which is the strategy's own.",
            "risk_ratios",
        ),
    ]
    return Section("performance", "Risk", blocks, "Risk")


def years_and_crises(run: FeaturedRun) -> Section:
    """Returns by calendar year and by crisis, and the deepest falls."""
    blocks: list[Block | None] = [
        Text(periods.extreme_years(run), plain=True),
        periods.calendar_table(run),
        periods.crisis_table(run),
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
    note = Text("For any other strategy, use the menu at the top." * (len(run.detailed) < len(run.ranked)))
    blocks: list[Block | None] = [note, details.tabs(run), details.choice(run)]
    return Section("strategies", "Inside each strategy", blocks, "Strategies")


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
            Text(
                "What the data checks found, and what happened to the strategies. A remedy is for the "
                "researcher, and names the setting to change."
            ),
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
        *(Text(f"For the researcher: {text}") for text in run.findings.advice),
    ]
    return Section("assumptions", "Assumptions", blocks, "Assumptions")


def _active_table(run: FeaturedRun) -> Table:
    """Under a relative mandate, the tests of every strategy. Otherwise, the figures of the leading ones."""
    columns = dict(SHOWN_ACTIVE)
    if run.benchmarks.nunique() > 1:  # Beating a weak benchmark of its own, a strategy may trail the rest.
        common = columns["active_return"]._replace(heading=f"Active return against {run.benchmark_label}")
        columns |= BENCHMARK | {"market_lead": common}
    if run.active is None:
        figures = active_figures(run.record).join(run.comparison[["same_as", "level"]])
        columns = {key: column for key, column in columns.items() if key in (*figures, "market_lead")}
        return run_tables.comparison_table(run, figures, columns, len(run.detailed))
    if pd.isna(run.active.information_ratio[run.baseline]):  # A lead over it would repeat the ratio.
        del columns["information_ratio_difference"], columns["information_ratio_pvalue_adjusted"]
    return run_tables.comparison_table(run, run.active, columns)


def against_benchmark(run: FeaturedRun) -> Section | None:
    """Active return and tracking error, and under a relative mandate the tests of the information ratio."""
    if run.summary.information_ratio.isna().all():
        return None
    caption = (
        f"Annual figures after costs, against {run_tables.against(run)}. Active "
        "return is a mean, so it differs from the gap between compound returns."
    )
    if run.active is not None:
        caption += " Each p allows for the number of strategies tried, and is bold where luck is unlikely."
    blocks: list[Block | None] = [
        TableBlock(_active_table(run), "", caption, "against_benchmark"),
        figure(history.active_return, run),
        figure(history.tracking_error, run),
    ]
    return Section("benchmark", "Against the benchmark", blocks, "Benchmark")


SECTIONS: tuple[Callable[[FeaturedRun], Section | None], ...] = (
    overview,
    failures,
    verdict,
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
    dates, assets = run.record.dates, run.record.manifest["data"]["assets"]
    return (
        f"{count(len(run.summary), 'strategy', 'strategies')} on {count(len(assets), 'asset')}, "
        f"{dates[0]:%Y-%m-%d} to {run.summary.end.max():%Y-%m-%d}"
    )


def heading(run: FeaturedRun) -> tuple[str, str]:
    """The study's title, or else its scope; and under it, where the data came from."""
    manifest = run.record.manifest
    description = manifest["data"]["description"]
    title, source = manifest["study"].get("title"), run_tables.data_source(manifest)
    origin = (
        title and _scope(run),
        description.rstrip("."),
        "" if is_simulated(description) else source and f"Source: {source}",
    )
    return title or _scope(run), ". ".join(filter(None, origin))


def page_html(
    record: Record, comparison: pd.DataFrame, feature: Iterable[str] = (), metric: str | None = None
) -> str:
    """The whole report, with Plotly inside it."""
    run = FeaturedRun(record, comparison=comparison, metric=metric)
    run.feature([feature] if isinstance(feature, str) else feature)
    return document.render_page(*heading(run), (make(run) for make in SECTIONS))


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

"""The section on returns against the benchmark."""

import numpy as np
import pandas as pd

from blresearch.analysis.inference.comparison import active_figures
from blresearch.core.spans import Span
from blresearch.present.columns import ACTIVE, Column
from blresearch.present.document import Block, Section, Sheet
from blresearch.present.report.figures import figure
from blresearch.present.report.history import trailing_bars, wealth_axis, years_in_words
from blresearch.present.report.run_tables import comparison_table
from blresearch.present.report.series import strategies_as_lines, through_time
from blresearch.present.report.subject import NothingToDrawError, Subject
from blresearch.present.style import Chart, axis
from blresearch.present.tables import Table
from blresearch.results.measures import volatility

_BENCHMARK = Column("Benchmark", "", "What the figures in its row are measured against.")


def _against_benchmark(subject: Subject) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The returns of the strategies to draw, and of their benchmarks. NaN for one with no active risk."""
    departing = subject.summary.information_ratio.notna()
    if not departing[subject.featured].any():
        raise NothingToDrawError("None of these strategies departs from a benchmark.")
    names = subject.record.strategies if subject.crowded else subject.featured
    returns = subject.record.returns[names]
    returns.loc[:, ~departing[names]] = np.nan
    return returns, returns - subject.record.active_returns[names]


def active_return(subject: Subject) -> Chart:
    """Each strategy's wealth over its benchmark's."""
    returns, benchmarks = _against_benchmark(subject)
    relative = ((1 + returns) / (1 + benchmarks).where(benchmarks > -1)).cumprod()
    traces = strategies_as_lines(subject, relative.where(relative > 0))
    return through_time(
        "Active return", traces, wealth_axis("Wealth over the benchmark's, log scale", traces)
    )


def tracking_error(subject: Subject, window: Span | None = None) -> Chart:
    """The annual standard deviation of active returns over a trailing window."""
    (returns, benchmarks), periods = _against_benchmark(subject), subject.record.periods_per_year
    # A year of monthly returns is too few for a standard deviation.
    bars = trailing_bars(subject, window or ("1y" if periods > 26 else None), "tracking error")
    errors = volatility((returns - benchmarks).rolling(bars), periods).iloc[bars - 1 :]
    title = f"Tracking error over {years_in_words(bars / periods)}"
    y = axis(title, tickformat=",~%", hoverformat=".2%", rangemode="tozero")
    return through_time("Tracking error", strategies_as_lines(subject, errors), y)


def _table(subject: Subject, shared: bool) -> Table:
    """Under a relative mandate, the tests of every strategy. Otherwise, the figures of the leading ones."""
    columns = ACTIVE | ({} if shared else {"benchmark": _BENCHMARK})
    if subject.active is None:
        figures = active_figures(subject.record).join(subject.comparison[["same_as", "level"]])
        columns = {key: column for key, column in columns.items() if key in figures}
        return comparison_table(subject, figures, columns, len(subject.detailed))
    if pd.isna(subject.active.information_ratio[subject.baseline]):  # A lead over it would repeat the ratio.
        del columns["information_ratio_difference"], columns["information_ratio_pvalue_adjusted"]
    return comparison_table(subject, subject.active, columns)


def against_benchmark(subject: Subject) -> Section | None:
    """Active return and tracking error, and under a relative mandate the tests of the information ratio."""
    if subject.summary.information_ratio.isna().all():
        return None
    benchmarks = subject.summary.benchmark.dropna()
    against, shared = "the benchmark in each row", benchmarks.nunique() == 1
    if shared:
        held = subject.holdings.benchmark_strategy(benchmarks.index[0])
        against = repr(subject.labels.get(benchmarks.iloc[0], benchmarks.iloc[0]))
        if held not in (None, benchmarks.iloc[0]):
            against += f", which {subject.labels[held]!r} holds"
    caption = (
        f"Annual figures after costs, against {against}. Active "
        "return is a mean, so it differs from the gap between compound returns."
    )
    if subject.active is not None:
        caption += " Each p allows for the number of strategies tried, and is bold where luck is unlikely."
    blocks: list[Block | None] = [
        Sheet(_table(subject, shared), "", caption, "against_benchmark"),
        figure(
            active_return,
            subject,
            heading="Cumulative active return",
            caption="A line rises while the strategy beats its benchmark. At 1.2, it has 20% more wealth.",
        ),
        figure(
            tracking_error,
            subject,
            heading="Tracking error",
            caption="The annual standard deviation of the return less the benchmark's, as it turned out.",
        ),
    ]
    return Section("benchmark", "Against the benchmark", blocks, "Benchmark")

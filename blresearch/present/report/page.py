"""The report's page, and the summary that a notebook shows."""

from collections.abc import Callable, Iterable

import pandas as pd

from blresearch.present.document import Section, render_page, template
from blresearch.present.report import sections
from blresearch.present.report.active import against_benchmark
from blresearch.present.report.assumptions import data_source
from blresearch.present.report.run_tables import summary_table
from blresearch.present.report.subject import Subject
from blresearch.present.tables import count
from blresearch.results import Record

SECTIONS: tuple[Callable[[Subject], Section | None], ...] = (
    sections.verdict,
    sections.failures,
    lambda subject: None if subject.active is None else against_benchmark(subject),
    sections.comparison,
    sections.performance,
    lambda subject: against_benchmark(subject) if subject.active is None else None,
    sections.years_and_crises,
    sections.trading,
    sections.holdings,
    sections.strategies,
    sections.grid_settings,
    sections.happenings,
    sections.assumptions,
)
"""The report, from top to bottom. A section that does not apply to a run gives None.

The section on the benchmark has two places: under a relative mandate it comes before the comparison.
"""
_NOTEBOOK_ROWS = 20


def _scope(subject: Subject) -> str:
    summary, assets = subject.summary, subject.record.manifest["data"]["assets"]
    return (
        f"{count(len(summary), 'strategy', 'strategies')} on {count(len(assets), 'asset')}, "
        f"{summary.start.min():%Y-%m-%d} to {summary.end.max():%Y-%m-%d}"
    )


def page_html(
    record: Record, comparison: pd.DataFrame, feature: Iterable[str] = (), metric: str | None = None
) -> str:
    """The whole report, with Plotly inside it."""
    subject = Subject(record, comparison=comparison, metric=metric)
    subject.feature([feature] if isinstance(feature, str) else feature)
    source = data_source(record.manifest)
    origin = (record.manifest["data"]["description"].rstrip("."), source and f"Source: {source}")
    return render_page(_scope(subject), ". ".join(filter(None, origin)), (make(subject) for make in SECTIONS))


def summary_html(record: Record) -> str:
    """The summary as a fragment of HTML with no script, for a notebook."""
    subject = Subject(record)
    return template("summary.html").render(
        scope=_scope(subject),
        manifest=record.manifest,
        keys=record.names.keys,
        summary=summary_table(subject, _NOTEBOOK_ROWS),
    )

"""The report's tables of strategies and models."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from blresearch.present.columns import COMPARISON, SUMMARY, Column
from blresearch.present.report.subject import Subject
from blresearch.present.tables import BLANK, Cell, Row, Table, cells_of, number

MOST_STRATEGIES = 2_000
_SETTINGS = {
    "kind": "Kind",
    "covariance": "Covariance",
    "prior": "Prior or holding",
    "models": "Models",
    "confidence": "Confidence",
    "constraints": "Constraints",
}


def strategy_row(subject: Subject, name: str, cells: list[Cell], *tags: str) -> Row:
    """A row that is headed by a strategy's label, colour and `tags`."""
    label, spelt = subject.labels[name], subject.record.names.spelt[name]
    return Row(name, cells, subject.colours.get(name), tags, label, None if spelt == label else spelt, True)


def _tags(subject: Subject, name: str) -> list[str]:
    return [*subject.roles(name), *(["ruined"] if pd.notna(subject.summary.ruined[name]) else [])]


def comparison_table(
    subject: Subject,
    comparison: pd.DataFrame,
    columns: Mapping[str, Column] = COMPARISON,
    most: int = MOST_STRATEGIES,
) -> Table:
    """The featured strategies, then the rest from the best down. What is blank in every row is left out."""
    joined = comparison.join(subject.summary.drop(columns=comparison.columns, errors="ignore"))
    if "mcs_pvalue" in columns and joined.in_confidence_set[joined.mcs_pvalue.notna()].all():
        joined["mcs_pvalue"] = float("nan")  # A set that rules out nothing is no evidence of equality.
    rows = []
    for name, record in joined.loc[subject.leading(most)].to_dict("index").items():
        cells = [_compared(record, key, column, name == subject.baseline) for key, column in columns.items()]
        copy = [f"same as {subject.labels[record['same_as']]}"] if pd.notna(record["same_as"]) else []
        rows.append(strategy_row(subject, name, cells, *_tags(subject, name), *copy))
    interval = f"{100 * joined.level.iloc[0]:g}% interval"
    headings = [
        column._replace(heading=interval, exports=(f"{interval}, low", f"{interval}, high"))
        if key.endswith("_low")
        else column
        for key, column in columns.items()
    ]
    filled = [at for at in range(len(columns)) if any(row.cells[at].text != BLANK for row in rows)]
    rows = [row._replace(cells=[row.cells[at] for at in filled]) for row in rows]
    return Table("Strategy", [headings[at] for at in filled], rows, len(joined) - len(rows))


def _compared(record: Mapping[str, Any], key: str, column: Column, baseline: bool) -> Cell:
    """One cell of a strategy's row of a comparison."""
    value = record[key]
    cell = (
        Cell(BLANK, exports=(None,))
        if baseline and key.endswith("_difference")
        else number(value, column.spec)
    )
    if key.endswith("_low"):
        if cell.value is None or (baseline and value == record[key.replace("_low", "_high")] == 0):
            return Cell(BLANK, exports=(None, None))
        high = number(record[key.replace("_low", "_high")], column.spec)
        return cell._replace(text=f"{cell.text} to {high.text}", exports=(cell.value, high.value))
    if cell.value is None:
        return cell
    if key.endswith("_pvalue_adjusted"):
        return Cell("<0.001" if value < 0.001 else cell.text, cell.value, value < 1 - record["level"])
    if key == "mcs_pvalue":
        answer = "yes" if record["in_confidence_set"] else "no"
        return cell._replace(text=answer, exports=(answer,))
    return cell._replace(text=">99%") if key == "deflated_sharpe" and value > 0.99 else cell


def summary_table(subject: Subject, most: int) -> Table:
    """The main figures of the `most` leading strategies."""
    hidden = ("excess_return", "sortino", "leverage")
    columns = {name: column for name, column in SUMMARY.items() if name not in hidden}
    rows = [
        strategy_row(subject, name, list(cells_of(record, columns).values()), *_tags(subject, name))
        for name, record in subject.summary.loc[subject.leading(most)].to_dict("index").items()
    ]
    return Table("Strategy", list(columns.values()), rows, len(subject.ranked) - len(rows))


def settings_of(subject: Subject, name: str) -> dict[str, str]:
    """A strategy's settings in words, by heading. Those that it does not have are left out."""
    outline = subject.outlines[name]
    outline = {"prior": outline["benchmark"] if outline["passive"] else None} | outline
    outline["constraints"] = (outline["constraints"] or "").replace("_", " ").replace("=", " ")
    found = {heading: outline.get(part) for part, heading in _SETTINGS.items()}
    return {
        heading: "; ".join(each) if isinstance(each, list) else each
        for heading, each in found.items()
        if each
    }


def settings_table(subject: Subject) -> Table:
    """The settings of the featured strategies."""
    rows = []
    for name in subject.featured:
        settings = settings_of(subject, name)
        rows.append(
            strategy_row(subject, name, [number(settings.get(each), "") for each in _SETTINGS.values()])
        )
    return Table("Strategy", [Column(heading, "") for heading in _SETTINGS.values()], rows, numeric=False)

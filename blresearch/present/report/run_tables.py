"""The report's tables of strategies, and the data and settings that they rest on, in words."""

from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

import pandas as pd

from blresearch.analysis.inference.comparison import significance
from blresearch.core.errors import listing
from blresearch.core.spans import split
from blresearch.present.columns import PERFORMANCE, SHOWN_COMPARISON, Column, Columns
from blresearch.present.report.featured import FeaturedRun
from blresearch.present.tables import BLANK, Cell, Row, Table, cells_of, count, number

MOST_STRATEGIES = 2_000
_INTERVAL = "Where the true figure is likely to lie, with no allowance for the number of strategies tried."
_SETTINGS = {
    "kind": "Kind",
    "covariance": "Covariance",
    "prior": "Prior or holding",
    "models": "Models",
    "confidence": "Confidence",
    "constraints": "Constraints",
}
_VENDORS = {
    "Yahoo": "Yahoo Finance",
    "French": "Kenneth French's data library",
    "Simulated": "Simulated by blresearch",
    "Files": "The researcher's own files",
}


def strategy_row(run: FeaturedRun, name: str, cells: list[Cell], *tags: str) -> Row:
    """A row that is headed by a strategy's label, colour and `tags`."""
    label, spelt = run.labels[name], run.record.names.spelt[name]
    return Row(name, cells, run.colours.get(name), tags, label, None if spelt == label else spelt, True)


def _tags(run: FeaturedRun, name: str) -> list[str]:
    return [*run.roles(name), *(["ruined"] if pd.notna(run.summary.ruined[name]) else [])]


def comparison_table(
    run: FeaturedRun,
    comparison: pd.DataFrame,
    columns: Columns = SHOWN_COMPARISON,
    most: int = MOST_STRATEGIES,
) -> Table:
    """The featured strategies, then the rest from the best down. What is blank in every row is left out."""
    joined = comparison.join(run.summary.drop(columns=comparison.columns, errors="ignore"))
    if "mcs_pvalue" in columns and joined.in_confidence_set[joined.mcs_pvalue.notna()].all():
        joined["mcs_pvalue"] = float("nan")  # A set that rules out nothing is no evidence of equality.
    rows = []
    for name, record in joined.loc[run.leading(most)].to_dict("index").items():
        cells = [_compared(record, key, column, name == run.baseline) for key, column in columns.items()]
        copy = [f"same as {run.labels[record['same_as']]}"] if pd.notna(record["same_as"]) else []
        rows.append(strategy_row(run, name, cells, *_tags(run, name), *copy))
    interval = f"{100 * joined.level.iloc[0]:g}% interval"
    headings = [
        column._replace(
            heading=interval, meaning=_INTERVAL, exports=(f"{interval}, low", f"{interval}, high")
        )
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
        return Cell(
            "<0.001" if value < 0.001 else cell.text, cell.value, value < significance(record["level"])
        )
    if key == "mcs_pvalue":
        answer = "yes" if record["in_confidence_set"] else "no"
        return cell._replace(text=answer, exports=(answer,))
    return cell._replace(text=">99%") if key == "deflated_sharpe" and value > 0.99 else cell


def summary_table(run: FeaturedRun, most: int) -> Table:
    """The main figures of the `most` leading strategies."""
    hidden = ("excess_return", "sortino", "leverage")
    columns = {name: column for name, column in PERFORMANCE.items() if name not in hidden}
    rows = [
        strategy_row(run, name, list(cells_of(record, columns).values()), *_tags(run, name))
        for name, record in run.summary.loc[run.leading(most)].to_dict("index").items()
    ]
    return Table("Strategy", list(columns.values()), rows, len(run.ranked) - len(rows))


def settings_of(run: FeaturedRun, name: str) -> dict[str, str]:
    """A strategy's settings in words, by heading. Those that it does not have are left out."""
    outline = run.outlines[name]
    outline = {"prior": outline["benchmark"] if outline["passive"] else None} | outline
    outline["constraints"] = (outline["constraints"] or "").replace("_", " ").replace("=", " ")
    found = {heading: outline.get(part) for part, heading in _SETTINGS.items()}
    return {
        heading: "; ".join(each) if isinstance(each, list) else each
        for heading, each in found.items()
        if each
    }


def settings_table(run: FeaturedRun) -> Table:
    """The settings of the featured strategies."""
    rows = []
    for name in run.featured:
        settings = settings_of(run, name)
        rows.append(strategy_row(run, name, [number(settings.get(each), "") for each in _SETTINGS.values()]))
    return Table("Strategy", [Column(heading) for heading in _SETTINGS.values()], rows, numeric=False)


def data_source(manifest: dict[str, Any]) -> str:
    """The vendor or the files that the data came from. Nothing, if only its description says that."""
    source = manifest["data"]["source"]
    if source is None:
        return "" if manifest["data"]["description"] else "Not recorded, as the market has no description"
    files = _files(source)
    detail = listing(dict.fromkeys(files), most=12) if files else source.get("dataset", "").replace("_", " ")
    return _VENDORS.get(source["kind"], source["kind"]) + (f": {detail}" if detail else "")


def _files(settings: object) -> list[str]:
    """The files that some described settings name. Folders are left off, as a page is passed around."""
    if not isinstance(settings, dict):
        return []
    if settings.get("kind") == "File":
        return [PureWindowsPath(settings["path"]).name]  # This class splits at both kinds of slash.
    return [name for part in settings.values() for name in _files(part)]


def assumptions(manifest: dict[str, Any]) -> dict[str, str]:
    """The study's settings, by heading."""
    study, data = manifest["study"], manifest["data"]
    lag, cash = study["lag"], data["mean_cash_rate"]
    found = {
        "Data": data["description"],
        "Source": data_source(manifest),
        "History": "{start} to {end}: {bars:,} bars, {periods_per_year:g} a year".format(**data),
        "Benchmark": _index(study["benchmark"]),
        "Decisions": f"Every {_length(study['rebalance'])}"
        + (f", {count(offset, 'bar')} before its last" if (offset := study["rebalance_offset"]) else ""),
        "Trades": f"At the close, {count(lag, 'bar')} after the decision"
        if lag
        else "At the decision's own close",
        "Trading cost": f"{basis_points(study['cost_bps'])}, on what is traded",
        "Market impact": _impact(study),
        "Fees": study["fee_bps"] and f"{basis_points(study['fee_bps'])} a year, on long positions",
        "Borrow fee": f"{basis_points(study['borrow_bps'])} a year, on short positions",
        "Financing": f"{basis_points(study['financing_bps'])} a year over cash, on borrowed money",
        "Cash": f"Earns {cash:.2%} a year on average" if cash else "Earns nothing",
        "Risk aversion": f"{study['risk_aversion']:g}, in certainty equivalents",
        "Run on": manifest["created"][:10],
        "Data digest": data["digest"][:16],
        "Versions": ", ".join(f"{name} {version}" for name, version in manifest["versions"].items()),
    }
    return {name: text for name, text in found.items() if text}


def _index(benchmark: object) -> str:
    if not isinstance(benchmark, dict):
        return ""
    return f"An index{''.join(f' from {name!r}' for name in _files(benchmark))}, which pays no costs"


def _length(span: int | str) -> str:
    number, unit = (span, "") if isinstance(span, int) else split(span)
    word = {"": "bar", "d": "day", "w": "week", "m": "month", "y": "year"}[unit]
    return word if number == 1 else f"{number:g} {word}s"


def _impact(study: dict[str, Any]) -> str:
    capital, scale = study.get("capital"), study.get("impact")
    if capital is None or scale == 0:
        return ""
    return f"Square-root law with a coefficient of {scale or 1:g}, for a constant capital of {capital:,.0f}"


def basis_points(value: Any) -> str:
    """A fee as the manifest describes it: one number, a number by asset, or a table or file."""
    if not isinstance(value, dict):
        return f"{value:g} bp"
    if not all(isinstance(each, int | float) for each in value.values()):
        return "A table of bp"
    low, high = min(value.values()), max(value.values())
    return f"{low:g} bp by asset" if low == high else f"{low:g} to {high:g} bp by asset"

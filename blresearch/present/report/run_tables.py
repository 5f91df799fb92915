"""The report's tables of strategies, and the data and settings that they rest on, in words."""

from collections.abc import Mapping
from pathlib import PureWindowsPath
from typing import Any

import pandas as pd

from blresearch.analysis import performance
from blresearch.analysis.inference.comparison import significance
from blresearch.analysis.inference.risk import KINDS, notable
from blresearch.core.errors import listing
from blresearch.core.spans import split
from blresearch.present import wording
from blresearch.present.columns import (
    KEY_FIGURES,
    PERFORMANCE,
    RISK_RATIOS,
    SHOWN_COMPARISON,
    Column,
    Columns,
    filled,
    pick,
)
from blresearch.present.document import SparseMatrix, TableBlock
from blresearch.present.report.featured import MOST_STRATEGIES, FeaturedRun
from blresearch.present.tables import BLANK, Cell, Row, Table, cells_of, frame_table, number

_INTERVAL = "Where the true figure is likely to lie, with no allowance for the number of strategies tried."
_SETTINGS = {
    "kind": "Method",
    "covariance": "Risk model",
    "prior": "Prior or holding",
    "models": "Models",
    "confidence": "Confidence",
    "constraints": "Mandate",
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


def joining(figures: pd.DataFrame, specs: list[str], as_column: bool = False) -> dict[str, object] | None:
    """What a table gains when one of `run.others` is chosen: its row of `figures`, in the formats `specs`."""
    values = SparseMatrix(figures.to_numpy(float))
    return None if figures.empty else {"values": values, "specs": specs, "column": as_column}


def headline_table(run: FeaturedRun) -> TableBlock:
    """The key figures. Those against a benchmark are there only if all the strategies have the same."""
    figures, names = run.figures, "annual_return volatility sharpe max_drawdown market_beta"
    caption = "Annual figures, after costs."
    if figures.market_beta.notna().any():
        caption += f" Beta is to {run.benchmark_label.removesuffix(' (benchmark)')!r}."
    if run.benchmarks.nunique() == 1 and figures.information_ratio.notna().any():
        names += " tracking_error information_ratio"
        caption += f" Tracking error and information ratio are against {against(run)}."
    if ((figures[["leverage", "net_exposure"]] - 1).abs() > 0.005).any(axis=None):
        names += " leverage net_exposure"
    columns = filled(figures, pick(KEY_FIGURES, f"{names} one_way_turnover"))
    rows = [
        strategy_row(run, name, list(cells_of(record, columns).values()), *_tags(run, name))
        for name, record in figures.loc[run.featured].to_dict("index").items()
    ]
    if len(run.outside_benchmark) == len(run.record.returns):
        index = dict.fromkeys(columns) | performance.index_figures(run.record, run.outside_benchmark)
        rows.append(Row(run.benchmark_label, list(cells_of(index, columns).values())))
    others = joining(figures.loc[run.others, list(columns)], [column.spec for column in columns.values()])
    return TableBlock(Table("Strategy", list(columns.values()), rows), "", caption, "key_figures", others)


def against(run: FeaturedRun, several: str = "the benchmark in each row") -> str:
    """The benchmark of all the strategies, if they have one in common, and the strategy that holds it."""
    if run.benchmarks.nunique() != 1:
        return several
    name, label = next(iter(run.benchmarks.dropna().items()))
    held = run.labels.get(run.holdings.benchmark_strategy(name) or "", label)
    return repr(label) + f", which {held!r} holds" * (held != label)


def risk_table(run: FeaturedRun) -> Table:
    """The survivors whose risk was far from its forecast, or over its limit."""
    risks = run.risks.drop(run.summary.ruined.dropna().index, errors="ignore")
    tags = pd.Series("", risks.index)
    for kind in KINDS:
        tags[risks[f"realised_{kind}"] > risks[f"max_{kind}"]] = "over its limit"
    tags[risks[[f"{kind}_breached" for kind in KINDS]].any(axis=1)] = "limit breached"
    far = risks[risks.index.isin(notable(risks, len(run.record.dates)).index) | (tags != "")]
    benchmarks = far.benchmark.map(lambda name: wording.benchmark(run.record, name), na_action="ignore")
    table = frame_table(far.assign(benchmark=benchmarks), "Strategy", RISK_RATIOS)
    rows = [strategy_row(run, name, cells, *filter(None, [tags[name]])) for name, cells, *_ in table.rows]
    return table._replace(rows=rows)


def comparison_table(
    run: FeaturedRun,
    comparison: pd.DataFrame,
    columns: Columns = SHOWN_COMPARISON,
    most: int = MOST_STRATEGIES,
) -> Table:
    """The featured strategies, then the rest from the best down. What is blank in every row is left out."""
    joined = comparison.join(run.figures.drop(columns=comparison.columns, errors="ignore"))
    joined["benchmark"] = run.benchmarks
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
    kept = [at for at in range(len(columns)) if any(row.cells[at].text != BLANK for row in rows)]
    rows = [row._replace(cells=[row.cells[at] for at in kept]) for row in rows]
    return Table("Strategy", [headings[at] for at in kept], rows, len(joined) - len(rows))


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


def _in_words(run: FeaturedRun, name: str) -> dict[str, str]:
    """A strategy's `_SETTINGS`. Those that it does not have are empty."""
    outline = run.outlines[name]
    outline = {"prior": outline["benchmark"] if outline["passive"] else None} | outline
    limits = (outline["constraints"] or "").split(", ")
    # That setting ties the net exposure to the benchmark's, which may be none, or more than the wealth.
    if "long-short" in limits or abs(run.figures.net_exposure[name] - 1) > 0.005:
        limits = [each for each in limits if each != "fully invested"]
    found = {part: wording.component(outline.get(part) or "") for part in ("kind", "covariance", "prior")}
    found["confidence"] = "; ".join(map(wording.component, outline.get("confidence") or ()))
    found["constraints"] = ", ".join(map(wording.limit, limits))
    return found | {"models": "; ".join(map(wording.model, outline["models"]))}


def settings_of(run: FeaturedRun, name: str) -> dict[str, str]:
    """A strategy's settings in words, by heading. Those that it does not have are left out."""
    found = _in_words(run, name)
    return {
        heading: found[part] if part == "models" else wording.capitalised(found[part])
        for part, heading in _SETTINGS.items()
        if found[part]
    }


def method(run: FeaturedRun, name: str) -> str:
    """In a line: what a strategy is, what it starts from, and what it may hold."""
    found = _in_words(run, name)
    headings = {"prior": "Holds" if run.outlines[name]["passive"] else "Prior"}
    parts = [
        f" {headings.get(part, _SETTINGS[part])}: {found[part]}."
        for part in ("prior", "models", "constraints")
        if found[part]
    ]
    return f"{run.labels[name]!r} is {found['kind']}.{''.join(parts)}"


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
    lag, cash, bar = study["lag"], data["mean_cash_rate"], wording.bar(data["periods_per_year"])
    found = {
        "Data": data["description"],
        "Source": data_source(manifest),
        "History": f"{data['start']} to {data['end']}: {wording.length(data['bars'], bar)}, "
        f"{data['periods_per_year']:g} a year",
        "Benchmark": _index(study["benchmark"]),
        "Decisions": f"Every {_length(study['rebalance'], bar)}"
        + (
            f", {wording.length(offset, bar)} before its last"
            if (offset := study["rebalance_offset"])
            else ""
        ),
        "Trades": f"At the close, {wording.length(lag, bar)} after the decision"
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


def terms(manifest: dict[str, Any]) -> str:
    """In a line, how the strategies traded and what they paid."""
    found = assumptions(manifest)
    charged = [key for key in ("Borrow fee", "Financing") if not found[key].startswith("0 bp")]
    keys = ("Decisions", "Trades", "Trading cost", "Market impact", "Fees", *charged, "Cash")
    return " ".join(f"{key}: {found[key][0].lower()}{found[key][1:]}." for key in keys if key in found)


def _index(benchmark: object) -> str:
    if not isinstance(benchmark, dict):
        return ""
    return f"An index{''.join(f' from {name!r}' for name in _files(benchmark))}, which pays no costs"


def _length(span: int | str, bar: str) -> str:
    return wording.length(*((span, bar) if isinstance(span, int) else split(span))).removeprefix("1 ")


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

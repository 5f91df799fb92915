"""The registry of columns agrees with itself, with the tables that it describes, and with the manual.

Run this file to write the manual's tables of columns from the registry.
"""

import re
from pathlib import Path

import pytest

import blresearch as bl
from blresearch.present import columns
from blresearch.present.columns import Column

GROUPS = {
    name: group
    for name, group in vars(columns).items()
    if name.isupper()
    and not name.startswith("_")
    and isinstance(group, dict)
    and isinstance(next(iter(group.values())), Column)
}
DOCS = Path(__file__).parents[2] / "docs"
PAGES = [DOCS / f"{name}.md" for name in ("outputs", "inference", "evaluate", "allocate", "attribution")]
TABLE = re.compile(r"<!-- columns: (\w+)(?: less (\w+))? -->\n(?:\|.*\n)*")


def with_registry(text):
    """A page with the table under each `<!-- columns: NAME -->` written afresh; "less X" omits repeats."""

    def table(match):
        known = GROUPS.get(match[2], {})
        rows = [
            f"| `{name}` | {column.heading} | {column.unit or ''} | {column.meaning} |\n"
            for name, column in GROUPS[match[1]].items()
            if known.get(name) != column
        ]
        marker = match[0].partition("\n")[0]
        return f"{marker}\n| Column | Shown as | Unit | Meaning |\n| --- | --- | --- | --- |\n{''.join(rows)}"

    return TABLE.sub(table, text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manual_has_the_registrys_columns(page):
    text = page.read_text(encoding="utf-8")
    assert TABLE.search(text)
    assert text == with_registry(text), "Run: python tests/report/test_columns.py"


def test_a_column_shows_its_unit_and_no_signed_zero():
    lead = columns.COMPARISON["ce_difference"]
    assert lead.explanation == "The certainty equivalent less the baseline's. In percent a year."
    assert [lead.text(value) for value in (0.0123, -0.0123, -1e-9)] == ["+1.2%", "-1.2%", "0.0%"]


@pytest.mark.parametrize("group", GROUPS)
def test_each_figure_has_a_unit_and_only_decimals_are_shown_as_percentages(group):
    for name, column in GROUPS[group].items():
        assert column.meaning, name
        assert (column.unit is None) == (column.spec == ""), name
        assert column.spec.endswith("%") == (column.unit in ("decimal", "decimal a year")), name


def test_each_column_is_in_its_table():
    """A page leaves out a column that it cannot find, so a renamed one would vanish in silence."""
    market = bl.Simulated(assets=10, years=6, frequency="monthly").load()
    blend = bl.BlackLitterman(prior=bl.EqualWeight(), views=[bl.View({"S01": 1, "S02": -1}, 0.03)])
    study = bl.Study({"equal": bl.Hold(bl.EqualWeight()), "bl": blend})
    result, today = study.run(market), study.allocate(market, "bl", {"S01": 1e6})
    whole = {
        "ALLOCATION": today.table,
        "VIEWS": today.views,
        "LIMITS": today.limits,
        "STRESS": today.stress,
        "SUMMARY": result.summary(),
        "COMPARISON": result.compare(),
        "ACTIVE": result.compare(metric="information_ratio"),
        "SCORECARD": result.scorecard,
        "VIEW_SCORECARD": result.table("view_scorecard"),
        "EVALUATION": bl.evaluate(["analyst"], market, "1m").summary,
    }
    assert {group: set(GROUPS[group]) for group in whole} == {group: set(whole[group]) for group in whole}
    tables = [
        (result.risk_ratios(), "RISK_RATIOS"),
    ]
    missing = {group: set(GROUPS[group]) - set(table) for table, groups in tables for group in groups.split()}
    assert {group: names for group, names in missing.items() if names} == {}


if __name__ == "__main__":
    for each in PAGES:
        each.write_text(with_registry(each.read_text(encoding="utf-8")), encoding="utf-8")

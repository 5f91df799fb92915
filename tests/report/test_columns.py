"""The registry of columns agrees with itself, and with the tables that it describes."""

import pytest

import blresearch as bl
from blresearch.present import columns
from blresearch.present.columns import Column

GROUPS = {
    name: group
    for name, group in vars(columns).items()
    if name.isupper() and isinstance(group, dict) and isinstance(next(iter(group.values())), Column)
}


@pytest.mark.parametrize("group", GROUPS)
def test_each_figure_has_a_unit_and_only_decimals_are_shown_as_percentages(group):
    for name, column in GROUPS[group].items():
        assert (column.unit is None) == (column.spec == ""), name
        assert column.spec.endswith("%") == (column.unit in ("decimal", "decimal a year")), name


def test_each_column_is_in_its_table():
    """A page leaves out a column that it cannot find, so a renamed one would vanish in silence."""
    market = bl.Simulated(assets=10, years=6, frequency="monthly").load()
    blend = bl.BlackLitterman(prior=bl.EqualWeight(), views=[bl.View({"S01": 1, "S02": -1}, 0.03)])
    study = bl.Study({"equal": bl.Hold(bl.EqualWeight()), "bl": blend})
    result, today = study.run(market), study.allocate(market, "bl", {"S01": 1e6})
    tables = [
        (result.summary(), "SUMMARY TERMINAL_SUMMARY"),
        ([*result.compare(), *result.summary()], "COMPARISON"),
        (result.risk_ratios(), "RISK_RATIOS"),
        (result.scorecard, "STATUS SKILL FORECASTING WORTH TERMINAL_SCORECARD"),
        (result.table("view_scorecard"), "STATED"),
        (bl.evaluate(["analyst"], market, "1m").summary, "STATUS EVALUATION"),
        (today.table, "EXPECTED RISK_SHARES WEIGHTS TRADES"),
        (today.limits, "LIMITS"),
        (today.stress, "STRESS"),
    ]
    missing = {group: set(GROUPS[group]) - set(table) for table, groups in tables for group in groups.split()}
    assert {group: names for group, names in missing.items() if names} == {}

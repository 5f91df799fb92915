"""Units in headings, and numbers typed in percent."""

import numpy as np
import pytest

import blresearch as bl
from blresearch.core.units import check_decimal, check_typical, split_heading


@pytest.mark.parametrize(
    ("label", "name", "divisor"),
    [
        ("Value (%)", "Value", 100),
        ("Weight%", "Weight", 100),
        ("Yield [% p.a.]", "Yield", 100),
        ("Return, in percent", "Return", 100),
        ("ret_pct", "ret", 100),
        ("% of assets", "of assets", 100),
        ("Fund 2030 (%)", "Fund 2030", 100),
        ("Spread (bp)", "Spread", 10_000),
        ("cost_bps", "cost", 10_000),
        ("Alpha in basis points", "Alpha", 10_000),
        ("%", "", 100),
    ],
)
def test_a_heading_states_its_unit(label, name, divisor):
    assert split_heading(label) == (name, divisor)


@pytest.mark.parametrize(
    "label", ["BP", "bp", "BP plc (BP)", "PureCycle (PCT)", "EURGBP", "Price (GBp)", "Gilt 4.25%", "OAT 2 %"]
)
def test_a_name_is_not_a_unit(label):
    assert split_heading(label) == (label, None)


def test_a_setting_in_percent_is_refused():
    check_decimal("limit", [0.99, -np.inf, np.nan])
    check_decimal("limit", None)
    with pytest.raises(bl.ConfigError, match=r"limit is a decimal\. For -25%, write -0\.25\.$"):
        check_decimal("limit", [0.1, -25])


def test_data_are_judged_by_their_typical_size():
    check_typical("the means", [0.05, 0.02, 4, np.nan])
    with pytest.raises(bl.DataError, match=r"The means look like percent.*write 0\.04"):
        check_typical("the means", [5, -2, 4, np.nan])

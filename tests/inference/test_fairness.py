import pytest

import blresearch as bl
from blresearch.inference import compare, verdict


@pytest.mark.parametrize(
    ("baseline", "rival", "study", "warned"),
    [
        ({}, {}, {}, True),
        ({"trading_costs": False}, {}, {}, True),
        ({"trading_costs": 0.3}, {}, {}, False),
        ({}, {"confidence": bl.Idzorek(0.1)}, {}, False),
        ({}, {"trading_costs": False}, {}, False),
        ({}, {}, {"cost_bps": 0}, False),
        ({}, {}, {"capital": 1e7, "impact": 1.0}, False),
    ],
)
def test_the_verdict_says_when_only_the_baseline_ignores_costs(baseline, rival, study, warned):
    strategies = {
        "plug-in": bl.MeanVariance(bl.Sample("1y"), **baseline),
        "bl": bl.BlackLitterman(bl.Sample("1y"), views=[bl.Momentum()], **rival),
    }
    result = bl.Study(strategies, **study).run(bl.Simulated(assets=4, years=2, volumes=True))
    text = " ".join(verdict(result, compare(result)))
    cost = result.summary().cost["plug-in"]
    assert (f"'plug-in' trades with no regard to costs, which took {cost:.2%} a year" in text) == warned
    assert "no regard" not in " ".join(verdict(result, compare(result, "bl")))


def test_financing_is_not_counted_as_the_cost_of_trading():
    limits = bl.Constraints(long_only=False, max_leverage=3)
    strategies = {
        "plug-in": bl.MeanVariance(bl.Sample("1y"), constraints=limits),
        "bl": bl.BlackLitterman(bl.Sample("1y"), views=[bl.Momentum()]),
    }
    result = bl.Study(strategies, borrow_bps=300).run(bl.Simulated(assets=4, years=3, frequency="monthly"))
    paid = 12 * result.table("returns", "plug-in")[["cost", "financing"]].mean()
    assert paid.financing > 0.01 and f"which took {paid.cost:.2%} a year" in result.verdict()


def test_a_ruin_by_gearing_is_not_blamed_on_costs():
    strategies = {
        "plug-in": bl.MeanVariance(bl.Sample(12), constraints=bl.Constraints(long_only=False)),
        "bl": bl.BlackLitterman(bl.Sample(12), views=[bl.Momentum()]),
    }
    result = bl.Study(strategies).run(bl.Simulated(assets=10, years=4, frequency="monthly"))
    leverage, text = result.table("diagnostics", "plug-in").leverage.iloc[-1], result.verdict()
    assert leverage > 20 and f"positions of {leverage:,.1f} times its wealth" in text
    assert "cost" not in text.replace("a year, before costs.", "")  # That is said of a model's share.
    with pytest.raises(bl.ConfigError, match="was ruined"):
        result.plot.attribution("plug-in")

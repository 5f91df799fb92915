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

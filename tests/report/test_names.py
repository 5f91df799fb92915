"""How a grid's strategies and axes are called."""

import pytest
from markets import random_prices

import blresearch as bl

MARKET = bl.Market(random_prices(assets=3, bars=30))


def names_of(views, axes):
    base = bl.BlackLitterman(covariance=bl.Sample(24), prior=bl.EqualWeight(), views=views)
    return bl.Study(bl.grid("g", base, axes)).run(MARKET)


@pytest.mark.parametrize(
    ("views", "path", "values", "title"),
    [
        ([bl.Reversal(), bl.Momentum()], "views.1.lookback", ["6m", "9m"], "Momentum lookback"),
        ([bl.Reversal(), bl.Momentum()], "views.Momentum.lookback", ["6m", "9m"], "Momentum lookback"),
        ([bl.Momentum(name="trend")], "views.0.skip", [0, 1], "trend skip"),
        ([bl.Momentum("3m"), bl.Momentum()], "views.1.skip", [0, 1], "Momentum 2 skip"),
        ([bl.Momentum()], "views.0", [bl.Momentum(), bl.Reversal()], "view 1"),
        ([], "risk_aversion", [2, 3], "risk aversion"),
    ],
)
def test_an_axis_is_called_by_its_model(views, path, values, title):
    assert names_of(views, {path: values}).names.axes == {"g": {path: title}}


def test_a_strategy_is_found_by_any_of_its_names():
    result = names_of([bl.Momentum()], {"views.0.lookback": ["6m", "12m"], "risk_aversion": [2, 8]})
    stored = "g[views.0.lookback=12m, risk_aversion=8]"
    for name in (stored, "g[12m, 8]", "g[12m,8]", "g[Momentum lookback=12m, risk aversion=8]"):
        assert result.check(name) == stored
    assert "views.0" not in result.verdict() and "'g[" in result.verdict()
    with pytest.raises(bl.ConfigError, match=r"Did you mean 'g\[12m, 8\]'"):
        result.check("g[12m, 88]")


def test_a_path_names_one_item_once():
    base = bl.BlackLitterman(views=[bl.Reversal(), bl.Momentum()])
    (changed,) = bl.grid("g", base, {"views.Momentum.skip": [0]}).values()
    assert changed == bl.BlackLitterman(views=[bl.Reversal(), bl.Momentum(skip=0)])
    with pytest.raises(bl.ConfigError, match="two axes set"):
        bl.grid("g", base, {"views.Momentum.skip": [0], "views.1.skip": [1]})
    with pytest.raises(bl.ConfigError, match="Did you mean 'Momentum'"):
        bl.grid("g", base, {"views.Momentun.skip": [0]})
    with pytest.raises(bl.ConfigError, match="any of the items 0, 1"):
        bl.grid(
            "g", bl.BlackLitterman(views=[bl.Momentum("3m"), bl.Momentum()]), {"views.Momentum.skip": [0]}
        )

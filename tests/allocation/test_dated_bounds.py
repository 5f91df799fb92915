"""Bounds of groups, exposures and assets that change with the date, and clashes on dates with halts."""

import numpy as np
import pandas as pd
import pytest
from markets import random_prices, run_one
from numpy.testing import assert_allclose

import blresearch as bl

PRICES = random_prices(3, 6, 72)
NAMES, DAYS = list(PRICES), pd.to_datetime(["2004-06-15", "2005-06-15", "2006-03-15"])
SECTORS = dict(zip(NAMES, ["Oil", "Tech", "Banks"] * 2, strict=True))
GLIDE = pd.Series([0.9, 0.05, np.nan], DAYS)
MARKET = bl.Market(
    PRICES,
    categories={"sector": pd.Series(SECTORS)},
    signals={"glide": GLIDE.dropna(), "score": PRICES.pct_change()},
)


def weights_under(market=MARKET, **limits):
    return run_one(bl.MeanVariance(bl.Sample(24), constraints=bl.Constraints(**limits)), market).weights["s"]


def test_each_date_has_the_weights_of_its_own_fixed_bounds():
    def pinned(size):
        return weights_under(groups=bl.Group(NAMES[:2], min_weight=size, max_weight=size))

    expected = weights_under()
    expected.loc["2004-06":"2005-05"], expected.loc["2005-06":"2006-02"] = pinned(0.9), pinned(0.05)
    assert_allclose(pinned(GLIDE), expected, atol=1e-10)
    exposure = bl.Exposure(dict.fromkeys(NAMES[:2], 10), low=10 * GLIDE, high=10 * GLIDE.to_frame("years"))
    assert_allclose(weights_under(exposures={"duration": exposure}), expected, atol=1e-10)
    assert_allclose(pinned("glide")[:"2006-02"], expected[:"2006-02"], atol=1e-10)


@pytest.mark.parametrize("sectors", [SECTORS, "sector"])
def test_a_table_bounds_the_sectors_that_it_names_and_a_series_bounds_all(sectors):
    table = pd.DataFrame({"Oil": [0.6, np.nan, 0.3], "Tech": [0.4, 1.0, 0.7]}, DAYS)
    totals = weights_under(groups=bl.Group(sectors, min_weight=table)).T.groupby(SECTORS).sum().T
    assert_allclose(
        totals.loc["2004-06":, table.columns], table.fillna(0).asof(totals["2004-06":].index), 0, 1e-10
    )
    evenly = bl.Group(sectors, max_weight=pd.Series([1 / 3], DAYS[:1]))
    assert_allclose(weights_under(groups=evenly)["2004-06":].T.groupby(SECTORS).sum(), 1 / 3)


def test_a_study_file_reads_a_dated_bound_from_beside_it(tmp_path):
    GLIDE.rename("floor").rename_axis("date").to_csv(tmp_path / "glide.csv")
    PRICES.to_csv(tmp_path / "prices.csv")
    (tmp_path / "study.toml").write_text(
        '[market]\nkind = "Files"\nprices = "prices.csv"\n'
        '[strategies.s]\nkind = "MeanVariance"\ncovariance = { kind = "Sample", window = 24 }\n'
        'constraints.groups.Risky = { assets = ["A0", "A1"], min_weight = "glide.csv" }\n'
    )
    study, market = bl.load_study(tmp_path / "study.toml")
    weights = study.run(market, out=tmp_path / "run").weights["s"]
    assert_allclose(weights, weights_under(groups=bl.Group(NAMES[:2], min_weight=GLIDE)), atol=1e-9)


def test_a_limit_by_asset_may_be_a_series_by_date_or_cover_a_wider_universe():
    assert_allclose(weights_under(max_weight=pd.Series([1 / 6], DAYS[:1]))["2004-06":], 1 / 6)
    wider = pd.Series(np.linspace(0.15, 0.3, 7), ["Gone", *NAMES[::-1]])
    expected = weights_under(max_weight=wider[NAMES])
    assert_allclose(weights_under(max_weight=wider), expected)
    assert_allclose(weights_under(max_weight=pd.DataFrame([wider], PRICES.index[:1])), expected)
    with pytest.raises(bl.Error, match="Unknown assets in max_weight: 'Gone'"):
        weights_under(max_weight=wider[:-1])


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        ({"groups": bl.Group(NAMES[:2], max_weight=100 * GLIDE)}, r"For 90%, write 0\.9"),
        ({"groups": bl.Group(NAMES[:2], min_weight=GLIDE, max_weight=0.5)}, "2004-06-30.*A0.*is above max_w"),
        ({"groups": bl.Group(NAMES[:2], max_weight="score")}, "a signal with one column"),
        ({"groups": bl.Group(NAMES[:2], max_weight=PRICES)}, "one number on each date"),
        ({"groups": bl.Group(SECTORS, max_weight=GLIDE.to_frame("Teck"))}, "Did you mean 'Tech'"),
        ({"groups": bl.Group("sector", max_weight=GLIDE.to_frame("Teck"))}, "Did you mean 'Tech'"),
        ({"groups": bl.Group("sector", max_weight=GLIDE.rename("Tech"))}, "to_frame"),
        ({"exposures": bl.Exposure("beta", low=9 * GLIDE, high=5)}, r"beta: low \(8.1\) is above high"),
        ({"max_weight": GLIDE.rename("A1")}, "to_frame"),
        ({"max_trade": -GLIDE.to_frame("A1")}, "negative for 'A1'"),
    ],
)
def test_a_dated_bound_that_cannot_be_meant_is_refused(limits, message):
    with pytest.raises(bl.Error, match=message):
        weights_under(**limits)


def test_a_halt_on_every_date_does_not_hide_a_clash_that_it_did_not_cause():
    prices = random_prices(3, 6, 160, "B")
    for number, day in enumerate(prices.index[prices.index.is_month_end | (prices.index.day_of_week == 4)]):
        prices.loc[day, NAMES[number % 6]] = np.nan
    strategy = bl.MeanVariance(bl.Sample(40), constraints=bl.Constraints(max_weight=0.1))
    with pytest.raises(bl.InfeasibleError, match=r"max_weight=0\.1") as caught:
        run_one(strategy, bl.Market(prices))
    assert "halt" not in str(caught.value)

"""`evaluate(by=)`, against plain pandas."""

import numpy as np
import pandas as pd
import pytest
from markets import random_prices

import blresearch as bl

PRICES = random_prices(3, 30, 60)
RANDOM = np.random.default_rng(0)
AHEAD = PRICES.pct_change().shift(-1)
SECTORS = pd.Series(np.where(np.arange(30) < 12, "<Banks>", "Mines"), PRICES.columns)
NOISE = pd.DataFrame(RANDOM.normal(0, 0.05, PRICES.shape), PRICES.index, PRICES.columns)
MODEL = (NOISE + AHEAD.fillna(0) * (SECTORS == "Mines")).mask(RANDOM.random(PRICES.shape) < 0.1)
CAPS = PRICES * RANDOM.lognormal(0, 1, 30)
RATE = pd.Series(RANDOM.normal(size=len(PRICES)), PRICES.index)
REGIMES = pd.Series(["calm", "storm", "calm"], PRICES.index[[5, 20, 41]] - pd.Timedelta(days=3), name="mood")
MARKET = bl.Market(PRICES, caps=CAPS, categories={"sector": SECTORS}, signals={"noise": NOISE, "rate": RATE})


def everywhere(labels):
    """A label for each date and asset, from those by asset or by date."""
    if labels.index.equals(PRICES.columns):
        return pd.DataFrame([labels] * len(PRICES), PRICES.index)
    return pd.DataFrame(dict.fromkeys(PRICES, labels.reindex(PRICES.index, method="ffill")))


def thirds(frame, names):
    return frame.apply(lambda row: pd.qcut(row, 3, labels=names).astype(str), axis=1)


CASES = {
    "sector": ("sector", everywhere(SECTORS)),
    "caps": ("caps", thirds(CAPS, ["small", "mid", "large"])),
    "signal": ("noise", thirds(NOISE, ["low", "middle", "high"])),
    "regimes": (REGIMES, everywhere(REGIMES)),
}


@pytest.mark.parametrize("case", CASES)
def test_each_groups_ic_is_pandas(case):
    by, labels = CASES[case]
    found = bl.evaluate({"m": MODEL}, MARKET, 1, by=by).groups.set_index("group")
    assert set(found.index) == set(labels.stack().dropna())
    for group, row in found.iterrows():
        inside = MODEL.where(labels == group).iloc[:-1].dropna(how="all")
        ics = inside.corrwith(AHEAD, axis=1, method="spearman", drop=True)
        assert (row.rank_correlation, row.periods) == pytest.approx((ics.mean(), ics.count()))


def test_it_finds_the_sector_with_skill_and_saves_its_table_and_chart(tmp_path):
    evaluation = bl.evaluate({"m": MODEL}, MARKET, 1, by="sector")
    banks, mines = evaluation.groups.t_statistic
    assert abs(banks) < 2 < 10 < mines
    assert list(evaluation.plot.groups().data[0].x) == evaluation.groups.rank_correlation.tolist()
    evaluation.save(tmp_path)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "groups.parquet"), evaluation.groups)
    page = (tmp_path / "evaluation.html").read_text(encoding="utf-8")
    assert "IC by group" in page and "<Banks>" not in page
    bl.evaluate({"m": MODEL}, MARKET, 1).save(tmp_path, overwrite=True)
    assert not (tmp_path / "groups.parquet").exists()


def test_a_signal_with_one_value_a_date_splits_the_dates():
    evaluation = bl.evaluate({"m": MODEL}, MARKET, 1, by="rate")
    groups = evaluation.groups
    assert groups.group.tolist() == ["low", "middle", "high"] and np.ptp(groups.periods) <= 2
    mean = np.average(groups.rank_correlation, weights=groups.periods)
    assert mean == pytest.approx(evaluation.summary.rank_correlation.item())


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("sectr", "sector"),
        (SECTORS, "category"),
        (REGIMES.shift(9000, freq="D"), "no label"),
        (CAPS, "Series"),
    ],
)
def test_refusals_name_the_cause(by, message):
    with pytest.raises(bl.Error, match=message):
        bl.evaluate({"m": MODEL}, MARKET, 1, by=by)

"""`Study.robustness`: each row is the study that it stands for, work is shared, and the verdict is true."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markets import market_of, random_prices, with_holes

import blresearch as bl
from blresearch.analysis.robustness import loss_pvalue
from blresearch.cli import main
from blresearch.risk import estimates
from blresearch.views.forecasts.placebo import Placebo

CALLS = Counter()
SURE = bl.Idzorek(0.3)


class Smoothed:
    """A forecaster whose answers depend on the dates that it has seen."""

    units, level = "alpha", 0.0

    def forecast(self, history):
        CALLS["forecast"] += 1
        self.level = 0.5 * self.level + history.signal("x").iloc[-1]
        return 0.01 * self.level


class Remembering:
    """A risk model that does the same."""

    warmup, calls = 12, 0

    def covariance(self, history):
        CALLS["covariance"] += 1
        self.calls += 1
        sample = history.returns.tail(12).fillna(0).cov() * history.periods_per_year
        return sample + np.eye(len(sample)) * 0.01 * (1 + 1 / self.calls)


class Line:
    """Least squares, as a regressor."""

    def get_params(self, deep=True):
        return {}

    def set_params(self):
        return self

    def fit(self, features, labels):
        CALLS["fit"] += 1
        self.slopes_ = np.linalg.lstsq(np.asarray(features), labels)[0]
        return self

    def predict(self, features):
        return np.asarray(features) @ self.slopes_


def noise(prices, seed=1):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=prices.shape), prices.index, prices.columns)


def sectors(prices):
    return pd.Series({name: ["Banks", "Energy", "<Tech>"][int(name[1:]) % 3] for name in prices})


def world(prices, signal=None, **options):
    signals = {"x": noise(prices) if signal is None else signal}
    return market_of(prices, signals=signals, categories={"sector": sectors(prices)}, **options)


def assert_row(row, result, name="s"):
    expected = result.summary().loc[name]
    pd.testing.assert_series_equal(
        row[expected.index], expected, check_names=False, check_dtype=False, rtol=0, atol=1e-10
    )


def separate_study(row, strategies, options, prices, **data):
    """The run that a row stands for, from its name alone."""
    words, changes = row.variant.split(), {}
    if row.check == "rebalance_day":
        changes = {"rebalance_offset": int(words[1])}
    elif row.check == "delay":
        changes = {"lag": int(words[1])}
    elif row.check == "costs":
        changes = {
            name: 2 * options[name] for name in ("cost_bps", "borrow_bps", "impact") if name in options
        }
    elif row.check == "period":
        changes = {"start": words[0], "end": words[2]}
    elif row.check == "universe":
        caps = world(prices).caps.where(prices.notna())
        if words[0] == "without":
            data["members"] = (prices.fillna(1) > 0) & (sectors(prices) != words[1])
        else:
            data["members"] = (caps.gt if words[0] == "large" else caps.le)(caps.median(axis=1), axis=0)
    return bl.Study(strategies, **options | changes).run(world(prices, **data))


LEARNER = bl.Regression(Line(), ["x"], horizon=2, window=14, refit=6, relative=True)
CASES = {
    "daily, with holes and impact": (
        {"s": bl.BlackLitterman(bl.Sample(40), views=[bl.Score("x", window=20)], confidence=SURE)},
        {
            "rebalance": "1w",
            "rebalance_offset": 1,
            "cost_bps": 10,
            "capital": 1e7,
            "impact": 1,
            "start": "2000-06",
        },
    ),
    "parts that keep state": (
        {"s": bl.BlackLitterman(Remembering(), views=[Smoothed(), LEARNER])},
        {"rebalance": "3m", "cost_bps": 10},
    ),
    "measured against another's benchmark": (
        {
            "s": bl.MeanVariance(
                bl.FactorRisk(window=18), constraints=bl.Constraints(long_only=False, max_leverage=2)
            ),
            "slow": bl.BlackLitterman(bl.LedoitWolf(25), risk_aversion=4),
        },
        {"rebalance": 2, "cost_bps": 10, "borrow_bps": 50},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_row_equals_its_separate_study(case):
    strategies, options = CASES[case]
    daily = case.startswith("daily")
    prices = with_holes(random_prices(2, 9, 190, "B")) if daily else random_prices(2, 9, 54)
    if daily:
        options = options | {"start": prices.index[110]}
    data = {"volumes": 1e4 * prices, "volumes_in": "value"} if daily else {}
    checks = ["rebalance_day", "delay", "costs", "universe", "period"]
    table = bl.Study(strategies, **options).robustness(world(prices, **data), "s", checks=checks).table
    assert table.check.unique().tolist() == ["base", *checks] and table.failure.isna().all()
    assert table.annual_return.is_unique
    for _, row in table.iterrows():
        assert_row(row, separate_study(row, strategies, options, prices, **data))


def test_regimes_are_the_months_in_which_the_benchmark_beat_cash_and_the_others():
    market, study = (
        world(random_prices(1, 5, 200, "B")),
        bl.Study({"s": bl.BlackLitterman(bl.Sample(30), views=bl.Momentum(20, 0), confidence=SURE)}),
    )
    table = study.robustness(market, checks="regime").table.set_index("variant")
    bars = study.run(market).table("returns").set_index("date")
    cash, month = bars["return"] - bars.excess_return, bars.index.to_period("M")
    rising = (1 + bars.benchmark_return).groupby(month).transform("prod") > (1 + cash).groupby(
        month
    ).transform("prod")
    for variant, part in (("rising markets", bars[rising]), ("falling markets", bars[~rising])):
        active = part["return"] - part.benchmark_return
        assert table.information_ratio[variant] == pytest.approx(252**0.5 * active.mean() / active.std())
        assert table.final_wealth[variant] == pytest.approx((1 + part["return"]).prod())


def test_a_placebo_is_the_study_trained_again_on_a_permuted_signal():
    prices = random_prices(3, 10, 44)
    signal = noise(prices).abs()
    blend = bl.Combine([LEARNER, bl.Score("x", window=6)], "ic", window=8, volatility_window=6)
    study = bl.Study({"s": bl.BlackLitterman(bl.LedoitWolf(24), views=[LEARNER, blend], confidence=SURE)})
    checks = study.robustness(world(prices, signal), checks="placebo", placebos=19, seed=5)
    for number in (1, 19):
        donors = np.random.default_rng([5, number]).permutation(sorted(prices))
        permuted = signal[donors].set_axis(sorted(prices), axis=1)
        assert_row(checks.table.iloc[number], study.run(world(prices, permuted)))
    ratios = checks.table.information_ratio
    assert checks.pvalue == (ratios >= ratios[0]).mean()


def test_a_benchmark_that_uses_the_same_model_keeps_the_real_forecasts():
    strategies = {
        name: bl.BlackLitterman(bl.Sample(24), views=bl.Score("x"), confidence=bl.Idzorek(level))
        for name, level in (("s", 0.3), ("other", 0.1))
    }
    study, market = bl.Study(strategies, benchmark="other"), world(random_prices(bars=32))
    table = study.robustness(market, "s", checks="placebo", placebos=19).table
    of_benchmark = table.excess_return - table.information_ratio * table.tracking_error
    assert np.ptp(of_benchmark) < 1e-12 < np.ptp(table.excess_return)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.sampled_from([1, 3, 40]), st.sampled_from([0, 0.3]), st.booleans())
def test_scrambling_keeps_blanks_spreads_and_codes_whatever_the_order_of_columns(seed, assets, blanks, codes):
    prices, random = random_prices(0, assets, 14), np.random.default_rng(seed)
    table = (noise(prices, seed).abs().round() if codes else noise(prices, seed)).mask(
        random.random(prices.shape) < blanks
    )

    def scrambled(order):
        read = dict(enumerate(table[order].to_numpy()[:, :, None]))
        values = Placebo(bl.Market(prices[order]).panel, seed, 1).inputs(read)[1][:, :, 0]
        return pd.DataFrame(values, table.index, order)[table.columns]

    mixed = scrambled(list(prices))
    pd.testing.assert_frame_equal(mixed, scrambled(list(random.permutation(list(prices)))))
    assert mixed.isna().equals(table.isna()) and not mixed.equals(table)
    if codes or assets < 10:
        assert np.array_equal(np.sort(mixed, axis=None), np.sort(table, axis=None), equal_nan=True)
    else:
        assert np.allclose(mixed.std(axis=1), table.std(axis=1))
        assert np.allclose(np.sort(mixed.mean(axis=1)), np.sort(table.mean(axis=1)))
        assert not np.allclose(mixed.mean(axis=1), table.mean(axis=1))


def calls(action):
    CALLS.clear()
    action()
    return dict(CALLS)


def test_forecasts_and_covariances_that_still_hold_are_made_once(monkeypatch):
    market, names = world(random_prices(bars=30)), ["delay", "costs", "regime", "placebo"]
    study = bl.Study({"s": bl.BlackLitterman(Remembering(), views=bl.Score(Smoothed()), confidence=SURE)})
    once = calls(lambda: study.run(market))
    assert calls(lambda: study.robustness(market, checks=names, placebos=19)) == once
    monkeypatch.setattr(estimates, "_MOST_BYTES", 0)
    assert calls(lambda: study.robustness(market, checks="costs"))["covariance"] == 2 * once["covariance"]


def test_a_learner_is_trained_for_each_placebo_but_not_for_each_day():
    market = world(random_prices(bars=48))
    study = bl.Study({"s": bl.BlackLitterman(bl.Sample(12), views=LEARNER, confidence=SURE)}, rebalance="6m")
    fits = calls(lambda: study.run(market))["fit"]
    assert calls(lambda: study.robustness(market, checks="placebo", placebos=19))["fit"] == 20 * fits
    quick = {"checks": ["placebo", "rebalance_day"], "placebos": 19, "retrain": False}
    assert calls(lambda: study.robustness(market, **quick))["fit"] <= 2 * fits + 1


def foresight(prices, bars=1):
    return 20 * prices.pct_change().shift(-bars).fillna(0) + noise(prices)


def verdict_of(prices, signal, checks, **options):
    strategy = bl.BlackLitterman(bl.LedoitWolf(12), bl.EqualWeight(), bl.Score("x"), confidence=SURE)
    return bl.Study({"s": strategy}, **options).robustness(world(prices, signal), checks=checks, placebos=19)


def test_the_verdict_names_planted_weaknesses_and_no_others():
    prices = random_prices(4, 12, 84)
    checks = verdict_of(prices, foresight(prices), ["delay", "costs", "period"])
    assert checks.depends_on == {"delay": ["lag 1"]}
    assert "It depends on prompt trading.\nIt falls to" in checks.verdict()

    signal = foresight(prices)
    signal.iloc[60:] = noise(prices).iloc[60:]
    checks = verdict_of(prices, signal, ["costs", "period"])
    assert checks.depends_on == {"period": [checks.table.variant.iloc[-1]]}

    checks = verdict_of(prices, -foresight(prices), ["delay"])
    assert not checks.depends_on and "no gain to explain" in checks.verdict()


def test_foresight_beats_every_placebo_and_a_constant_view_cannot_be_tested():
    prices = random_prices(4, 4, 36)
    assert "0 of 19 did (p = 0.05)" in verdict_of(prices, foresight(prices), "placebo").verdict()
    study = bl.Study({"s": bl.BlackLitterman(bl.Sample(30), views=bl.View({"A0": 1, "A1": -1}, 0.03))})
    checks = study.robustness(world(prices), checks="placebo", placebos=19)
    assert checks.pvalue == 1 and "The placebos change nothing" in checks.verdict()


def test_a_variant_that_fails_is_a_row_and_a_check_that_does_not_apply_says_why(tmp_path):
    prices = random_prices(bars=30)
    least = bl.MinimumVariance(bl.Sample(12), constraints=bl.Constraints(max_weight=0.3))
    checks = bl.Study({"s": least}, cost_bps=0).robustness(world(prices))
    assert checks.metric == "sharpe" and set(checks.skipped) == {"rebalance_day", "costs", "placebo"}
    assert checks.table.dropna(subset="failure").variant.tolist() == ["large caps", "small caps"]
    assert "2 variants could not run" in checks.verdict()
    checks.save(tmp_path)
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "robustness.parquet").drop(columns="strategy"), checks.table
    )
    page = (tmp_path / "robustness.html").read_text(encoding="utf-8")
    assert "without &lt;Tech&gt;" in page and "<Tech>" not in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"checks": "dealy"}, "no check 'dealy'.*delay"),
        ({"placebos": 5}, "placebos.*19"),
        ({"category": "sectors"}, "no category 'sectors'"),
        ({"category": "sector", "checks": "delay"}, "category is for"),
        ({"metric": "information_ratio"}, "has no information ratio"),
    ],
)
def test_bad_requests_are_refused(options, message):
    with pytest.raises(bl.Error, match=message):
        bl.Study({"s": bl.Hold(bl.EqualWeight())}).robustness(world(random_prices(bars=14)), **options)


def test_the_command_prints_the_verdict_and_saves_the_page(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "s.toml").write_text(
        'rebalance_offset = 3\n[market]\nkind = "Simulated"\nassets = 4\nyears = 1\n'
        '[strategies.equal]\nkind = "Hold"\nbenchmark.kind = "EqualWeight"\n'
    )
    with pytest.raises(SystemExit) as stopped:
        main(["robustness", "s.toml", "--check", "costs", "--check", "placebo"])
    shown = capsys.readouterr()
    assert stopped.value.code == 0, shown.err
    assert "The Sharpe ratio of equal is" in shown.out and "Not checked: placebo" in shown.out
    assert (tmp_path / "robustness/s/robustness.html").exists()


def test_half_of_the_assets_are_not_blamed_for_their_lower_breadth():
    bets = pd.DataFrame(np.random.default_rng(0).normal(0.002, 0.02, (2000, 40)))
    whole, half = bets.mean(axis=1), bets.iloc[:, :20].mean(axis=1)
    assert loss_pvalue(whole, half) < 0.001 < 0.05 < loss_pvalue(whole, half, breadth=0.5)
    assert loss_pvalue(whole, half - 0.001, breadth=0.5) < 0.001

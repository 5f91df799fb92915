"""Comparing by information ratio, and leading with it where the mandate is relative."""

import html

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import blresearch as bl
from blresearch.analysis.inference.comparison import ACTIVE_COLUMNS
from blresearch.analysis.inference.differences import differences
from blresearch.inference import leading_metric, verdict
from blresearch.present.report.featured import FeaturedRun
from blresearch.present.report.page import page_html

ALPHAS = {"index": 0, "steady": 0.002, "bold": 0.003, "poor": -0.002}
ERRORS = {"index": 0, "steady": 0.004, "bold": 0.03, "poor": 0.004}


def funds(bars=240):
    """An index, and funds that have exactly these mean monthly active returns."""
    random = np.random.default_rng(0)
    noise = random.normal(size=(bars + 1, len(ALPHAS)))
    active = (noise - noise[1:].mean(axis=0)) * list(ERRORS.values()) + list(ALPHAS.values())
    dates = pd.date_range("1990-01-31", periods=bars + 1, freq="ME")
    return pd.DataFrame(random.normal(0.006, 0.04, (bars + 1, 1)) + active, dates, list(ALPHAS))


def run(returns, names=tuple(ALPHAS), extra=None, **options):
    strategies = {name: bl.Hold(bl.FixedWeights({name: 1})) for name in names} | (extra or {})
    return bl.Study(strategies, cost_bps=0, **options).run(bl.Market(returns=returns))


@pytest.fixture(scope="module")
def result():
    return run(funds(), benchmark="index")


def test_the_table_agrees_with_the_summary_and_with_the_test_of_a_pair(result):
    table, summary = result.compare("bold", metric="information_ratio"), result.summary()
    assert table.dtypes.astype(str).to_dict() == ACTIVE_COLUMNS and table.trials.eq(3).all()
    assert_allclose(table.active_return, 12 * np.array(list(ALPHAS.values())), atol=1e-12)
    assert_allclose(
        table[["information_ratio", "tracking_error"]], summary[["information_ratio", "tracking_error"]]
    )
    assert_allclose(table.benchmark_difference, summary.information_ratio)
    active = result.returns.sub(result.returns["index"], axis=0)
    pair, row = bl.sharpe_test(active.steady, active.bold), table.loc["steady"]
    assert row[
        [f"information_ratio_{part}" for part in ("difference", "low", "high", "pvalue")]
    ].tolist() == (pytest.approx([pair.difference, *pair.interval, pair.pvalue]))
    assert table.benchmark_pvalue_adjusted.lt(0.05).tolist() == [False, True, False, True]
    assert table.in_confidence_set.tolist() == [False, True, False, False]


def test_the_error_of_one_ratio_is_lo_s_and_its_test_has_the_right_size():
    """For independent normal returns the variance is (1 + ratio²/2)/T (Lo 2002)."""
    shocks = np.random.default_rng(1).normal(size=(600, 240))
    skilled = differences(0.01 * (shocks + 1), np.zeros(240), riskless=0.0)[0]
    assert skilled.error.mean() == pytest.approx(np.sqrt(1.5 / 240), rel=0.03)
    assert np.mean(differences(0.01 * shocks, np.zeros(240), riskless=0.0)[0].pvalue < 0.05) == pytest.approx(
        0.05, abs=0.025
    )


def test_a_relative_verdict_leads_with_the_information_ratio(result):
    first, *rest = result.verdict().split("\n")
    assert first.startswith("'steady', the best of 3 that depart from the benchmark 'index', beat it by more")
    assert f"information ratio of {result.summary().information_ratio.steady:+.2f}" in first
    assert "an active return of +2.40% a year" in first and rest[1].startswith("Judged by the Sharpe ratio")
    assert "information ratio" not in result.verdict("sharpe")
    against = verdict(result, result.compare("bold", metric="information_ratio"))[2]
    assert "for the baseline 'bold'" in against and against.endswith("more than luck would explain.")
    assert (
        run(funds(), ("index", "poor"), benchmark="index")
        .verdict()
        .startswith("No strategy beat the benchmark")
    )


@pytest.mark.parametrize(
    ("limits", "metric"),
    [
        ({"max_weight": 0.5}, "sharpe"),
        ({"groups": bl.Group(["bold"], max_weight=0.5)}, "sharpe"),
        ({"max_tracking_error": 0.01}, "information_ratio"),
        ({"max_active_weight": 0.1}, "information_ratio"),
        ({"groups": bl.Group(["bold"], max_weight=0.1, relative=True)}, "information_ratio"),
    ],
)
def test_a_limit_against_the_benchmark_makes_a_mandate_relative(limits, metric):
    views, limits = [bl.View({"bold": 1}, 0.1)], bl.Constraints(**limits)
    strategy = bl.BlackLitterman(
        covariance=bl.Sample(24), prior=bl.EqualWeight(), views=views, constraints=limits
    )
    assert leading_metric(run(funds(40), (), {"bl": strategy})) == metric


def test_short_ruined_and_passive_studies_get_words_and_a_page(tmp_path):
    crashed = funds(60)
    crashed.iloc[40, 2] = -0.6
    levered = {"levered": bl.Hold(bl.FixedWeights({"bold": 3, "index": -2}))}
    cases = {
        "too few to tell": run(funds(10), benchmark="index"),
        "'levered' lost everything": run(crashed, extra=levered, benchmark="index", baseline="levered"),
        "and that both survive": run(crashed, extra=levered, benchmark="levered"),
        "No strategy has an information ratio": run(funds(30), ("index",), benchmark="index"),
    }
    for words, result in cases.items():
        text = result.verdict("information_ratio")
        assert words in text and "nan" not in text
        result.report(tmp_path / "report.html", metric="information_ratio")


def test_mistakes_are_named(result):
    with pytest.raises(bl.ConfigError, match="Did you mean 'information_ratio'"):
        result.compare(metric="information ratio")
    alone = run(funds(40), (), {"minimum": bl.MinimumVariance(bl.Sample(24))})
    with pytest.raises(bl.ConfigError, match="no benchmark"):
        alone.compare(metric="information_ratio")


def test_the_charts_hold_the_active_figures(result):
    lines = {trace.name: trace.y for trace in result.plot.active_return().data}
    wealth = result.summary().final_wealth
    assert set(lines) == {"steady", "bold", "poor"}
    assert lines["poor"][-1] == pytest.approx(wealth.poor / wealth["index"])
    (line,) = result.plot.tracking_error("bold", window="5y").data
    assert line.y[-1] == pytest.approx(np.sqrt(12) * (funds().bold - funds()["index"]).iloc[-60:].std())


FUNDS = ("steady", "bold", "poor")


def test_an_index_s_returns_measure_as_holding_it_does(result):
    indexed = run(funds(), FUNDS, benchmark=funds()["index"].rename("S&P 500"))
    columns = ["tracking_error", "information_ratio"]
    assert_allclose(indexed.summary()[columns], result.summary().loc[list(FUNDS), columns])
    assert indexed.verdict().startswith("'steady', the best of 3 that depart from the benchmark 'S&P 500'")
    assert indexed.comparison.benchmark.eq("S&P 500").all() and indexed.holdings("bold").active.isna().all()
    (line,) = indexed.plot.wealth().select_traces({"name": "S&amp;P 500 (benchmark)"})
    assert line.y[-1] == pytest.approx(result.summary().final_wealth["index"])


@pytest.mark.parametrize("form", ["returns", "percent", "levels", "bars"])
def test_a_daily_index_in_a_file_compounds_into_monthly_bars(form, tmp_path):
    days = pd.bdate_range("1990-01-29", "1992-03-15", name="Date")
    daily = pd.Series(np.random.default_rng(2).normal(0, 0.01, len(days)), days, name="SPX")
    levels = 400 * (1 + daily).cumprod()
    bars = pd.DataFrame(
        dict.fromkeys(["Open", "High", "Low", "Close"], levels + 50) | {"Adj Close": levels, "Volume": 0}
    )
    table = {"returns": daily, "percent": (100 * daily).rename("Return (%)"), "levels": levels, "bars": bars}
    table[form].to_csv(tmp_path / "spx.csv")
    funds(24).to_csv(tmp_path / "funds.csv")
    (tmp_path / "study.toml").write_text(
        'benchmark = "spx.csv"\n[market]\nkind = "Files"\nreturns = "funds.csv"\n'
        '[strategies.equal]\nkind = "Hold"\nbenchmark = { kind = "EqualWeight" }'
    )
    study, source = bl.load_study(tmp_path / "study.toml")
    result = study.run(source, tmp_path / "run" if form == "returns" else None)
    expected = levels.resample("ME").last().pct_change()[result.returns.index]
    assert_allclose(result.table("returns").benchmark_return, expected, atol=1e-12)
    assert result.summary().benchmark.item() == "spx"


@pytest.mark.parametrize(
    ("benchmark", "message"),
    [
        (funds(24)["index"].iloc[:-2], "no index return in the index for '1991-12-31'"),
        (funds(24)["index"].iloc[3:], "no index return"),
        (funds(24)["index"].drop(pd.Timestamp("1991-06-30")), "1991-06-30"),
        (pd.Series(0.001, pd.bdate_range("1990-01", "1992-01-28")), "run from 1990-01-01 to 1992-01-28"),
        (100 * funds(24)["index"], "percent"),
        (1 + funds(24)["index"], "like prices or 1"),
        (funds(24), "one series"),
        (funds(24)["index"].iloc[::3], "days apart"),
        (bl.MarketCap(), "add Hold"),
        ("bolt", "Did you mean 'bold'"),
        ("absent.csv", "absent.csv"),
    ],
)
def test_an_index_that_cannot_serve_is_refused(benchmark, message):
    with pytest.raises(bl.Error, match=message):
        run(funds(24), FUNDS, benchmark=benchmark)


@pytest.fixture(scope="module")
def three_models():
    models = [bl.Momentum(lookback) for lookback in ("3m", "6m", "12m")]
    limited = bl.BlackLitterman(
        bl.Sample(24),
        bl.EqualWeight(),
        [*models, bl.View("bold", 0.2, confidence=0.5)],
        constraints=bl.Constraints(max_tracking_error=0.01),
    )
    result = run(funds(60), (), {"limited": limited, "equal": bl.Hold(bl.EqualWeight())})
    return html.unescape(page_html(result, result.compare()))


def test_the_verdict_and_the_table_give_the_benchmark_one_name(three_models):
    assert "the benchmark 'equal weights'" in three_models
    assert "against 'equal weights', which 'equal' holds. Active return is a mean" in three_models


def test_the_verdict_and_the_scorecard_ask_for_the_same_t_statistic(three_models):
    assert "skill takes a t-statistic of 2.39" in three_models
    assert "skill takes a t of 2.39" in three_models


@pytest.mark.parametrize("benchmark", [None, "policy"])
def test_a_hold_that_drifts_from_its_own_benchmark_is_no_trial_and_does_not_lead(benchmark):
    policy = bl.FixedWeights({"steady": 0.5, "index": 0.5})
    holds = {"policy": bl.Hold(policy), "drifting": bl.Hold(policy, buy_and_hold=True)}
    view = bl.View({"poor": 1, "steady": -1}, 0.05, confidence=0.5)
    strategies = holds | {"wrong": bl.BlackLitterman(bl.Sample(24), policy, [view])}
    result = run(funds(), (), strategies, benchmark=benchmark)
    ratios, table = result.summary().information_ratio, result.compare(metric="information_ratio")
    assert ratios["drifting"] > 0 > ratios["wrong"]
    assert table.trials.eq(1).all() and table.tracking_error["drifting"] > 0
    assert "'wrong' has an information ratio" in verdict(result, table)[0]
    assert FeaturedRun(result, metric="information_ratio").ranked[0] == "wrong"
    alone = run(funds(), (), holds, benchmark=benchmark).compare(metric="information_ratio")
    assert alone.information_ratio["drifting"] > 0

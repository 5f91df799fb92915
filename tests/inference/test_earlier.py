import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import blresearch as bl
from blresearch.cli import app

DATES = pd.date_range("1990-01-31", periods=241, freq="ME")


def world(seed=0, lead=0.0025):
    """A base, and 20 variants of it without skill, apart from the first one's exact `lead` a month."""
    random = np.random.default_rng(seed)
    own = random.normal(0, 0.015, (len(DATES), 20))
    if lead:
        own[:, 0] += lead - own[1:, 0].mean()
    returns = random.normal(0.002, 0.04, (len(DATES), 1)) + np.column_stack([np.zeros(len(DATES)), own])
    return pd.DataFrame(returns, DATES, ["base", *map(str, range(20))])


def run(returns, names, out=None):
    strategies = {str(name): bl.Hold(bl.FixedWeights({str(name): 1})) for name in ["base", *names]}
    return bl.Study(strategies, cost_bps=0, benchmark="base").run(bl.Market(returns=returns), out)


@pytest.fixture(scope="module")
def runs():
    returns = world()
    return run(returns, [0]), run(returns, range(1, 10)), run(returns, range(8, 20)), run(returns, range(20))


@pytest.mark.parametrize(
    ("metric", "pvalue", "deflated"),
    [
        ("sharpe", "sharpe_pvalue_adjusted", "deflated_sharpe"),
        ("information_ratio", "benchmark_pvalue_adjusted", "deflated_information_ratio"),
    ],
)
def test_a_project_split_into_runs_is_judged_as_one_study_of_it_all(runs, metric, pvalue, deflated):
    last, first, second, whole = runs
    split = last.compare(metric=metric, earlier=[first, second]).loc["0"]
    together, alone = (each.compare(metric=metric).loc["0"] for each in (whole, last))
    assert split.earlier_trials == 19 and split.trials == alone.trials and alone.earlier_trials == 0
    assert split[deflated] == pytest.approx(together[deflated], abs=1e-12)
    assert split[pvalue] == pytest.approx(together[pvalue], abs=0.02)
    assert alone[pvalue] < 0.05 < split[pvalue]


def test_a_rerun_on_more_data_is_no_new_trial(runs):
    before = run(world().iloc[:-12], [0])
    pd.testing.assert_frame_equal(runs[0].compare(earlier=[before, runs[0]]), runs[0].compare())


@pytest.mark.parametrize("dates", [DATES - pd.DateOffset(years=30), pd.bdate_range("2000", periods=241)])
def test_runs_on_other_dates_or_bars_count_as_independent_trials(runs, dates):
    other = run(world(1).set_axis(dates), range(20))
    found = runs[0].compare(metric="information_ratio", earlier=other).loc["0"]
    assert found.earlier_trials == 20
    assert_allclose(found.benchmark_pvalue_adjusted, 1 - (1 - found.benchmark_pvalue) ** 21, atol=0.06)


def test_the_verdict_and_the_command_say_that_earlier_runs_count(tmp_path):
    returns = world()
    last = run(returns, [0], tmp_path / "last")
    run(returns, range(1, 20), tmp_path / "march")
    assert "by more than luck would explain" in last.verdict().splitlines()[0]
    words = last.verdict(earlier=tmp_path / "march")
    assert "could be luck" in words.splitlines()[0] and "19 further strategies of earlier runs" in words
    assert not last.earlier and last.comparison.earlier_trials.eq(0).all()
    command = ["report", str(tmp_path / "last"), "--earlier", str(tmp_path / "march")]
    assert "could be luck" in CliRunner().invoke(app, command).output
    assert "19 further strategies" in (tmp_path / "last/report.html").read_text(encoding="utf-8")
    assert bl.load_result(tmp_path / "last").comparison.earlier_trials.eq(19).all()
    with pytest.raises(bl.StorageError, match="april"):
        last.compare(earlier=[tmp_path / "april"])

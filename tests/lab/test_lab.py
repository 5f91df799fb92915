import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.covariance import OAS
from textbook import FIVE_COVARIANCE, FIVE_MEANS, MARKET, THREE, THREE_COVARIANCE, VIEWS, single_index

import blresearch as bl
from blresearch import lab

close = np.testing.assert_allclose
THREE_ASSETS = (THREE_COVARIANCE, MARKET, VIEWS)


def test_intervals_match_students_t_over_each_assets_own_history():
    dates = pd.bdate_range("2020", periods=300)
    returns = pd.DataFrame(np.random.default_rng(0).normal(0.001, 0.01, (300, 4)), dates, list("ABCD"))
    returns.iloc[:100, 0] = returns.iloc[200:, 1] = np.nan
    table = lab.intervals(returns, level=0.9)
    for asset, column in returns.items():
        interval = stats.ttest_1samp(column.dropna(), 0).confidence_interval(0.9)
        close(table.loc[asset, ["mean_low", "mean_high"]], 252 * np.array(interval))
    close(table.volatility, returns.std() * 252**0.5)
    close(table.years, returns.count() / 252)


def test_intervals_cover_the_truth_with_fat_tails():
    draws = np.random.default_rng(1).laplace(0.0004, 0.01 / 2**0.5, (1000, 1500))
    table = lab.intervals(pd.DataFrame(draws), periods_per_year=252)
    for name, truth in (("mean", 0.0004 * 252), ("volatility", 0.01 * 252**0.5)):
        covered = (table[f"{name}_low"] < truth) & (truth < table[f"{name}_high"])
        assert covered.mean() == pytest.approx(0.95, abs=0.02)  # The normal formula would cover 78%.


@given(st.floats(0.01, 1), st.floats(0.001, 0.2), st.sampled_from([12, 252]))
def test_the_years_needed_give_the_precision_asked_for(volatility, precision, periods):
    years = lab.years_needed(volatility, precision, periods_per_year=periods, level=0.9).iloc[0]
    for name in ("mean", "volatility"):
        errors = lab.standard_errors(
            volatility, years[f"years_for_{name}"], periods_per_year=periods, level=0.9
        )
        close(errors[f"{name}_margin"], precision)


def test_constrained_sensitivity_matches_cvxpy_whatever_the_order_of_labels():
    limits = bl.Constraints(max_weight=0.4)
    table = lab.weight_sensitivity(FIVE_MEANS[::-1], FIVE_COVARIANCE, -0.01, constraints=limits)
    for asset, found in table["weights"].iterrows():
        weights, mean = cp.Variable(5), FIVE_MEANS - 0.01 * (FIVE_MEANS.index == asset)
        utility = mean.to_numpy() @ weights - 1.25 * cp.quad_form(weights, FIVE_COVARIANCE.to_numpy())
        cp.Problem(cp.Maximize(utility), [weights >= 0, weights <= 0.4, cp.sum(weights) == 1]).solve()
        close(found, weights.value, atol=1e-5)


@given(st.integers(0, 1000), st.integers(1, 8))
def test_amplification_is_how_far_an_error_moves_the_weights(seed, size):
    covariance = single_index(seed, size)
    table = lab.eigenportfolios(covariance)
    moves = np.linalg.norm(np.linalg.solve(covariance, table["weights"].T), axis=0)
    close(table["amplification"], moves / moves[0])
    close(table["weights"].T @ np.diag(table["volatility"] ** 2) @ table["weights"].to_numpy(), covariance)


def test_a_copied_asset_amplifies_without_limit():
    table = lab.eigenportfolios(pd.DataFrame(np.full((2, 2), 0.04)))
    assert table["amplification"].tolist() == [1, np.inf]
    assert "without limit" in lab.plot(table).layout.title.text


def test_plug_in_weights_have_the_bias_of_an_inverse_wishart():
    table = lab.simulated_weights(10 * FIVE_MEANS, FIVE_COVARIANCE, 30, draws=4000)
    best = np.linalg.solve(FIVE_COVARIANCE, 10 * FIVE_MEANS) / 2.5
    close(table["best_weights"].iloc[-1], best)
    assert (abs(table["weights"].mean() - best * 29 / (30 - 5 - 2)) < 3.5 * table["weights"].sem()).all()
    assert table["claimed_sharpe"].mean() > table["best_sharpe"].max() > table["true_sharpe"].max()


def test_sample_minimum_variance_follows_its_known_law():
    """Over the best, claimed variance is χ²(T − N)/(T − 1); true variance averages (T − 2)/(T − N − 1)."""
    row = lab.minimum_variance_risk(single_index(size=10), 40, estimators=bl.Sample(), draws=2000).iloc[0]
    close(row.claimed_volatility / row.best_volatility, stats.chi(30).mean() / 39**0.5, rtol=0.01)
    close(row.true_volatility / row.best_volatility, (38 / 29) ** 0.5, rtol=0.01)


def test_the_seed_alone_fixes_the_histories():
    def run(bars, seed=0):
        return lab.minimum_variance_risk(FIVE_COVARIANCE, bars, draws=5, seed=seed).loc[24]

    close(run([12, 24]), run(24))
    assert not np.allclose(run(24), run(24, seed=1))


def test_the_shrinkage_sweep_starts_at_the_sample():
    covariance = single_index(size=8)
    sweep = lab.shrinkage_sweep(covariance, [12, 36], intensities=[0, 0.5], draws=20)
    estimators = {"none": bl.Sample(), "half": bl.ConstantCorrelation(shrinkage=0.5)}
    fixed = lab.minimum_variance_risk(covariance, [12, 36], estimators=estimators, draws=20)
    close(sweep.true_volatility, fixed.true_volatility)
    free = lab.minimum_variance_risk(covariance, [12, 36], estimators=bl.ConstantCorrelation(), draws=20)
    close(sweep.estimated_intensity, free.shrinkage.repeat(2))


def test_every_estimator_runs_on_more_assets_than_bars():
    estimators = [bl.Sample(), bl.LedoitWolf(), bl.SingleIndex(), bl.Nonlinear(), bl.Exponential(), OAS()]
    table = lab.minimum_variance_risk(single_index(), 15, estimators=estimators, draws=3)
    singular = table.true_volatility.isna()
    assert singular.tolist() == [True, False, False, False, True, False]
    assert (table.true_volatility > table.best_volatility)[~singular].all()
    assert (table.claimed_volatility[singular] == 0).all()


def test_sweeps_run_from_the_market_to_the_plug_in():
    view = bl.View("Property", 0.02, standard_error=0.01)
    prior = 2.5 * THREE_COVARIANCE @ MARKET
    certain = MARKET + (MARKET.index == "Property") * (0.02 - prior.Property) / (2.5 * 0.0324)
    by_confidence = lab.confidence_sweep(THREE_COVARIANCE, MARKET, view, confidences=[0, 0.25, 1])
    close(by_confidence["weights"], [MARKET, 0.75 * MARKET + 0.25 * certain, certain])
    by_size = lab.view_sweep(THREE_COVARIANCE, MARKET, view, values=[prior.Property, 0.02])
    plugged = np.linalg.solve(THREE_COVARIANCE, prior.mask(prior.index == "Property", 0.02)) / 2.5
    close(by_size["plug_in_weights"], [MARKET, plugged])
    close(by_size["weights"].iloc[0], MARKET)


@pytest.mark.parametrize("view", [1, "Global equities - Government bonds", VIEWS[1]])
def test_a_sweep_passes_through_the_stated_views(view):
    options = {"constraints": bl.Constraints(max_weight=0.6), "market_premium": 0.03}
    middle = lab.view_sweep(*THREE_ASSETS, view=view, **options).iloc[10]
    stated = lab.compare_views(*THREE_ASSETS, **options)
    close(middle["weights"], stated.weight, atol=1e-9)
    close(middle["plug_in_weights"], stated.plug_in_weight, atol=1e-9)
    assert stated.plug_in_weight.max() == pytest.approx(0.6)


def test_plugged_in_views_hold_when_they_share_their_long_side():
    views = [
        bl.View({THREE[0]: 1, other: -1}, value) for other, value in zip(THREE[1:], [0.06, 0.01], strict=True)
    ]
    mean = lab.compare_views(THREE_COVARIANCE, MARKET, views).plug_in_mean
    close(mean.iloc[0] - mean.iloc[1:], [0.06, 0.01])


BAD = {
    "For 16%, write 0.16": lambda: lab.standard_errors(16),
    "years should be greater than 0": lambda: lab.standard_errors(0.16, [10, 0]),
    "For 95%, write 0.95": lambda: lab.years_needed(0.16, level=95),
    "periods_per_year": lambda: lab.intervals(pd.Series([0.01, 0.02, 0.0, -0.01])),
    "look like percent": lambda: lab.weight_sensitivity(100 * FIVE_MEANS, FIVE_COVARIANCE),
    "No value in the means": lambda: lab.weight_sensitivity(FIVE_MEANS[1:], FIVE_COVARIANCE),
    "no tangency": lambda: lab.weight_sensitivity(-FIVE_MEANS, FIVE_COVARIANCE, risk_aversion="tangency"),
    "singular covariance": lambda: lab.simulated_weights(FIVE_MEANS, FIVE_COVARIANCE, 5),
    "draws should be less": lambda: lab.simulated_weights(FIVE_MEANS, FIVE_COVARIANCE, draws=10**9),
    "Use fewer bars": lambda: lab.minimum_variance_risk(FIVE_COVARIANCE, 10**9),
    "Drop its window": lambda: lab.minimum_variance_risk(FIVE_COVARIANCE, estimators=bl.Sample("3y")),
    "has none": lambda: lab.shrinkage_sweep(FIVE_COVARIANCE, constraints=bl.Constraints(max_turnover=0.1)),
    "no free intensity": lambda: lab.shrinkage_sweep(FIVE_COVARIANCE, estimator=bl.Nonlinear()),
    "which view": lambda: lab.view_sweep(*THREE_ASSETS),
    "Did you mean 'Property'": lambda: lab.confidence_sweep(*THREE_ASSETS, view="propety"),
    "Did you mean 'tau'": lambda: lab.compare_views(*THREE_ASSETS, tua=0.1),
    "one of the lab's frames": lambda: lab.plot(FIVE_COVARIANCE),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_explained(message):
    with pytest.raises(bl.Error, match=message):
        BAD[message]()


# Each function, and figures that its chart must draw.
CHARTS = {
    "standard_errors": ((0.16,), lambda frame: frame.mean_margin),
    "years_needed": ((0.16,), lambda frame: frame.years_for_mean),
    "intervals": ((bl.Simulated(4, 1).load(),), lambda frame: frame["mean"].sort_values()),
    "weight_sensitivity": ((FIVE_MEANS, FIVE_COVARIANCE), lambda frame: frame["change"]),
    "eigenportfolios": ((FIVE_COVARIANCE,), lambda frame: frame["amplification"]),
    "simulated_weights": ((FIVE_MEANS, FIVE_COVARIANCE), lambda frame: frame["weights"].median()),
    "minimum_variance_risk": ((FIVE_COVARIANCE,), lambda frame: frame.true_volatility.iloc[1::2]),
    "shrinkage_sweep": ((FIVE_COVARIANCE,), lambda frame: frame.claimed_volatility),
    "compare_views": (THREE_ASSETS, lambda frame: frame.plug_in_weight),
    "view_sweep": ((*THREE_ASSETS[:2], VIEWS[0]), lambda frame: frame["plug_in_weights"].Property),
    "confidence_sweep": ((*THREE_ASSETS[:2], VIEWS[0]), lambda frame: frame["weights"].Property),
}


@pytest.mark.parametrize("name", sorted(set(lab.__all__) - {"plot"}))
def test_each_frame_has_a_chart_even_after_saving(name, tmp_path):
    arguments, figures = CHARTS[name]
    frame = getattr(lab, name)(*arguments)
    frame.to_parquet(tmp_path / "frame.parquet")
    wanted, traces = figures(frame).to_numpy(), lab.plot(pd.read_parquet(tmp_path / "frame.parquet")).data
    drawn = [np.array(trace[part]) for trace in traces for part in ("x", "y", "z", "median") if part in trace]
    assert any(
        each.shape == wanted.shape and each.dtype.kind == "f" and np.allclose(each, wanted) for each in drawn
    )


def test_names_stay_text_and_cannot_clash_with_columns():
    names = ["<b>A</b>", "turnover", "2020"]
    covariance = pd.DataFrame(THREE_COVARIANCE.to_numpy(), names, names)
    table = lab.weight_sensitivity(dict.fromkeys(names, 0.03), covariance)
    close(table["turnover"], table["change"].abs().sum(axis=1))
    figure = lab.plot(table)
    assert figure.data[0].x[0] == "&lt;b&gt;A&lt;/b&gt;" and figure.layout.xaxis.type == "category"

import json

import numpy as np
import pandas as pd
import plain
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markets import ESTIMATORS, awkward_returns, market_of, random_prices, run_one, with_holes
from numpy.testing import assert_allclose
from sklearn.covariance import OAS, GraphicalLasso, ledoit_wolf

import blresearch as bl
from blresearch.backtest.dates import contexts
from blresearch.risk.covariance import DenseCovariance, condition_number


@pytest.mark.parametrize("case", ["T120_p10", "T60_p49", "T24_p30"])
@pytest.mark.parametrize(
    ("name", "estimator"),
    [("covCor", bl.ConstantCorrelation()), ("covMarket", bl.SingleIndex()), ("QIS", bl.Nonlinear())],
)
def test_the_authors_own_outputs(shared, case, name, estimator):
    published = json.loads((shared / "published" / "ledoit_wolf_shrinkage.json").read_text())["cases"][case]
    ours = bl.estimate_covariance(pd.DataFrame(published["X"]), estimator, periods_per_year=12) / 12
    assert_allclose(ours, published["outputs"][name], rtol=1e-10, atol=1e-15)


def single_index(returns):
    """The estimator of Ledoit and Wolf (2003), with each term of their appendix as a full array."""
    y = returns - returns.mean(axis=0)
    n, index = len(y) - 1, y.mean(axis=1)
    sample, loads, variance = y.T @ y / n, y.T @ index / n, index @ index / n
    off = ~np.eye(len(sample), dtype=bool)
    target = np.where(off, np.outer(loads, loads) / variance, sample)
    pi = np.einsum("ti,tj->ij", y**2, y**2) / n - sample**2
    first = np.einsum("ti,tj,t->ij", y**2, y, index) / n - loads[:, None] * sample
    second = np.einsum("ti,tj,t->ij", y, y, index**2) / n - variance * sample
    rho = (
        np.trace(pi)
        + (2 * first * loads / variance - second * np.outer(loads, loads) / variance**2)[off].sum()
    )
    share = np.clip((pi.sum() - rho) / ((target - sample) ** 2).sum() / n, 0, 1)
    return share * target + (1 - share) * sample


@pytest.mark.parametrize(
    ("estimator", "reference"),
    [
        (bl.LedoitWolf(60), lambda x: ledoit_wolf(x)[0]),
        (bl.Sample(60), lambda x: np.cov(x.T)),
        (bl.ConstantCorrelation(60), plain.constant_correlation),
        (bl.SingleIndex(60), single_index),
        (bl.Exponential(60, halflife=10), lambda x: np.cov(x.T, aweights=0.5 ** (np.arange(60)[::-1] / 10))),
        (bl.ScikitLearn(OAS(), window=60), lambda x: OAS().fit(x).covariance_),
    ],
)
def test_every_date_of_a_long_run_with_a_changing_universe(estimator, reference):
    prices = with_holes(random_prices(1, 8, 1500, "B"))
    prices.iloc[500:, 5] *= 30  # Once this leaves the window, running sums have lost digits.
    market = market_of(prices)
    excess = market.history().excess_returns
    for context in contexts(market.panel, estimator, np.arange(60, 1500, 3)):
        window = excess.loc[: context.history.date].iloc[-60:, context.assets].fillna(0).to_numpy()
        expected = 252 * reference(window)
        assert_allclose(context.risk.matrix, expected, rtol=1e-10, atol=1e-12 * expected.max())


def test_ledoit_wolf_equals_scikit_learn_on_every_month_of_the_real_stocks(shared):
    returns = pd.read_csv(shared / "data/panels/sp500_returns.csv.gz", index_col=0, parse_dates=True).iloc[
        :, :150
    ]
    panel = bl.Market(returns=returns).panel
    for context in contexts(panel, bl.LedoitWolf(756), np.arange(755, len(returns), 21)):
        expected, intensity = ledoit_wolf(returns.loc[: context.history.date].iloc[-756:])
        assert_allclose(context.risk.matrix, 252 * expected, rtol=0, atol=1e-12)
        assert context.risk.shrinkage == pytest.approx(intensity, abs=1e-12)


def test_expanding_window_uses_all_history():
    market = market_of(random_prices())
    excess = market.history().excess_returns
    for context in contexts(market.panel, bl.Sample("expanding", min_history=20), np.arange(20, 90)):
        assert_allclose(context.risk.matrix, 12 * excess.loc[: context.history.date].cov(), atol=1e-14)


def test_fixed_intensity_runs_from_the_sample_to_the_target():
    returns = random_prices().pct_change()
    none, half, full = (
        bl.estimate_covariance(returns, bl.ConstantCorrelation(shrinkage=d)) for d in (0, 0.5, 1)
    )
    assert_allclose(none, 12 * returns.cov())
    assert_allclose(half, (none + full) / 2)
    correlations = (full / np.sqrt(np.outer(np.diag(full), np.diag(full)))).to_numpy()[np.triu_indices(6, 1)]
    assert_allclose(correlations, returns.corr().to_numpy()[np.triu_indices(6, 1)].mean())


@given(awkward_returns(bars=(8, 40)), st.sampled_from(ESTIMATORS))
def test_estimates_are_symmetric_semidefinite_and_blind_to_column_order(returns, kind):
    covariance = bl.estimate_covariance(returns, kind())
    assert_allclose(covariance, covariance.T, atol=1e-15)
    assert np.linalg.eigvalsh(covariance)[0] > -1e-12
    assert_allclose(
        bl.estimate_covariance(returns.iloc[:, ::-1], kind()).iloc[::-1, ::-1], covariance, atol=1e-9
    )


@pytest.mark.parametrize("kind", [bl.Sample, bl.ConstantCorrelation])
def test_a_young_asset_keeps_its_own_volatility_and_its_correlation(kind):
    full = random_prices(3, 5, 757, "B").pct_change()
    young = full.copy()
    young.iloc[:-250, 0] = np.nan
    covariance = bl.estimate_covariance(young, kind(min_history=200))
    assert covariance.iloc[0, 0] == pytest.approx(252 * young["A0"].var())
    assert_allclose(covariance.iloc[0], 252 * full.cov().iloc[0], rtol=0.3)
    assert np.linalg.eigvalsh(covariance)[0] > 0
    with pytest.raises(bl.DataError, match=r"'A0' lack 756 .* min_history"):
        bl.estimate_covariance(young, kind())


def test_min_history_admits_an_asset_sooner():
    market = market_of(with_holes(random_prices(1, 6, 400, "B")))
    weights = run_one(bl.Hold(bl.InverseVolatility(), bl.Sample(200, min_history=40)), market).weights["s"]
    first = market.panel.dates.get_loc(weights.index[weights["A0"] > 0][0])
    assert 70 + 40 <= first < 70 + 40 + 23


def test_bad_input_is_named():
    returns = random_prices().pct_change()
    with pytest.raises(bl.DataError, match="periods_per_year"):
        bl.estimate_covariance(returns.reset_index(drop=True))
    with pytest.raises(bl.EstimationError, match="'Cash' never change"):
        bl.estimate_covariance(returns.dropna().assign(Cash=0.001))
    with pytest.raises(bl.ConfigError, match=r"Call it: Sample\(\)"):
        bl.estimate_covariance(returns, bl.Sample)


@pytest.mark.parametrize("assets", [5, 650])
def test_condition_number(assets):
    covariance = bl.estimate_covariance(random_prices(0, assets, 300, "B").pct_change()).to_numpy()
    assert condition_number(DenseCovariance(covariance)) == pytest.approx(
        np.linalg.cond(covariance), rel=0.02
    )


def test_young_twins_stay_twins():
    returns = random_prices(4, 30, 757, "B").pct_change()
    noise = np.random.default_rng(0).normal(0, 5e-4, (757, 2))
    returns[["A1", "A3"]] = returns[["A0", "A2"]].to_numpy() + noise
    for asset, age in {"A0": 260, "A1": 252, "A3": 200}.items():
        returns.loc[returns.index[:-age], asset] = np.nan
    covariance = bl.estimate_covariance(returns, bl.Sample(min_history=100))
    correlation = covariance / np.sqrt(np.outer(np.diag(covariance), np.diag(covariance)))
    assert min(correlation.A0.A1, correlation.A2.A3) > 0.99


def test_graphical_lasso_penalises_correlations_whatever_the_units():
    returns = random_prices(2, 7, 300, "B").pct_change().dropna() * np.geomspace(0.02, 2, 7)
    covariance = bl.estimate_covariance(returns, GraphicalLasso(alpha=0.05)).to_numpy()
    assert_allclose(covariance.diagonal(), 252 * returns.var())
    # The condition that defines it: no correlation moves by more than the penalty, and some move that far.
    moved = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal())) - returns.corr()
    assert np.abs(moved.to_numpy()).max() == pytest.approx(0.05, abs=1e-4)


def test_an_estimator_that_gives_no_covariance_is_refused():
    class Pairwise(OAS):
        def fit(self, returns):
            self.covariance_ = np.array([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]]) / 1000
            return self

    with pytest.raises(bl.EstimationError, match="Pairwise gives some portfolio a negative variance"):
        bl.estimate_covariance(random_prices(0, 3).pct_change(), Pairwise())

"""scikit-learn's pipelines and searches as models, covariances and benchmarks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.covariance import EmpiricalCovariance, GraphicalLasso, LedoitWolf, ShrunkCovariance
from sklearn.decomposition import PCA
from sklearn.feature_selection import VarianceThreshold
from sklearn.linear_model import LassoCV, Ridge
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV, ShuffleSplit
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import ExtraTreeRegressor

import blresearch as bl
from blresearch.core.estimators import seeded_clone

RETURNS = pd.DataFrame(
    np.random.default_rng(0).normal(0, [0.01, 0.03, 0.05, 0.08], (40, 4)),
    pd.date_range("2010-01-31", periods=40, freq="ME"),
    [4, 3, 2, 1],
)
MARKET = bl.Market(returns=RETURNS)


@pytest.mark.parametrize(
    "model",
    [
        LassoCV(cv=KFold(3, shuffle=True)),
        GridSearchCV(Pipeline([("last", Ridge())]), {"last": [ExtraTreeRegressor()]}, cv=2),
        RandomizedSearchCV(Ridge(), [{"alpha": range(1, 99)}], n_iter=2, cv=ShuffleSplit(2)),
    ],
)
def test_seeds_reach_splitters_and_grids_and_leave_the_users_model_alone(model):
    (features, new), before = np.random.default_rng(0).normal(size=(2, 30, 5)), repr(model)
    fits = [seeded_clone(model, seed).fit(features, features[:, 0] + new[:, 0]) for seed in (1, 1, 2)]
    one, same, other = (fit.predict(new) for fit in fits)
    assert (one == same).all() and (one != other).any() and repr(model) == before


class Spoiler(RegressorMixin, BaseEstimator):
    def fit(self, features, labels):
        self.ridge_ = Ridge().fit(features, labels)
        features[:], labels[:] = 0, 0
        return self

    def predict(self, features):
        predicted = self.ridge_.predict(features)
        features[:] = 0
        return predicted


@pytest.mark.parametrize("pooled", [True, False])
def test_a_model_that_works_in_place_spoils_no_later_fit(pooled):
    def forecasts(model):
        settings = {"window": 12, "refit": 3, "residual_variance": True, "pooled": pooled}
        learner = bl.Regression(model, [bl.Momentum(3, 0)], **settings)
        strategy = bl.MeanVariance(forecasts=[learner], covariance=bl.Sample(12))
        return bl.Study({"it": strategy}).run(MARKET).forecasts

    pd.testing.assert_frame_equal(forecasts(Spoiler()), forecasts(Ridge()))


def covariance(estimator):
    return bl.estimate_covariance(MARKET, bl.ScikitLearn(estimator, window=40)) / 12


def test_a_covariance_from_a_pipeline_or_a_search_is_in_the_units_of_returns():
    sizes = RETURNS.std(ddof=0).to_numpy()
    expected = LedoitWolf().fit(RETURNS / sizes).covariance_ * np.outer(sizes, sizes)
    scaled = make_pipeline(StandardScaler(copy=False), LedoitWolf())
    assert_allclose(covariance(scaled), expected)
    assert_allclose(covariance(GridSearchCV(scaled, {"ledoitwolf__block_size": [9]}, cv=2)), expected)
    search = GridSearchCV(ShrunkCovariance(), {"shrinkage": [0.01, 0.9]})
    assert_allclose(covariance(search), search.fit(RETURNS).best_estimator_.covariance_)
    clipped = make_pipeline(FunctionTransformer(lambda x: x.clip(-0.1, 0.1)), EmpiricalCovariance())
    assert_allclose(covariance(clipped), RETURNS.clip(-0.1, 0.1).cov(ddof=0))


@pytest.mark.parametrize("step", [PCA(2), PCA(), FunctionTransformer(np.sign)])
def test_a_pipeline_that_loses_the_units_of_returns_is_refused(step):
    with pytest.raises(bl.EstimationError, match="units of returns"):
        covariance(make_pipeline(step, LedoitWolf()))


def test_a_lasso_whose_penalty_is_for_correlations_is_not_fitted_to_returns():
    search = GridSearchCV(GraphicalLasso(), {"alpha": [0.05]}, cv=2)
    with pytest.raises(bl.EstimationError, match="StandardScaler"):
        covariance(search)
    assert_allclose(
        covariance(make_pipeline(StandardScaler(), search)), covariance(GraphicalLasso(0.05)), rtol=0.03
    )


class Inverse(BaseEstimator):
    def __init__(self, power=1):
        self.power = power

    def fit(self, returns, y=None):
        inverse = np.std(np.asarray(returns), axis=0) ** -self.power
        self.weights_ = inverse / inverse.sum()
        return self

    def score(self, returns, y=None):
        return self.power


@pytest.mark.parametrize(
    ("estimator", "kept"),
    [
        (make_pipeline(VarianceThreshold(0.0003), Inverse(2)), [3, 2, 1]),
        (GridSearchCV(Inverse(), {"power": [1, 2]}, cv=2), [4, 3, 2, 1]),
    ],
)
def test_a_benchmark_from_a_pipeline_or_a_search(estimator, kept):
    weights = bl.Study({"it": bl.Hold(bl.Fitted(estimator, 36))}).run(MARKET).weights["it"].iloc[0]
    inverse = 1 / RETURNS[kept][:36].var()
    assert_allclose(
        weights.reindex(RETURNS.columns), (inverse / inverse.sum()).reindex(RETURNS.columns).fillna(0)
    )

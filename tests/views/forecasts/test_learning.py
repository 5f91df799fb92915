"""`Regression` on a panel: purged folds, early stopping, labels, weights, blanks, categories, importances."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMRanker, LGBMRegressor
from markets import market_of, random_prices, run_one
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.ensemble import (
    AdaBoostRegressor,
    BaggingRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    StackingRegressor,
    VotingRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LassoCV, LinearRegression, LogisticRegression, Ridge, RidgeCV, SGDRegressor
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.tree import DecisionTreeRegressor

import blresearch as bl
from blresearch.core.estimators import all_parts, on_blanks

PRICES = random_prices(3, 10, 62)
RANDOM = np.random.default_rng(0)


def table(values):
    return pd.DataFrame(values + np.zeros(PRICES.shape), PRICES.index, PRICES.columns)


def later(horizon=1, lag=0):
    growth = PRICES.shift(-horizon - lag) / PRICES.shift(-lag)
    return (growth - (1 + 0.02 / 12) ** horizon) * 12 / horizon


def z(frame):
    return frame.sub(frame.mean(axis=1), axis=0).div(frame.std(axis=1, ddof=0), axis=0)


NOISE, SIZE = table(RANDOM.normal(size=PRICES.shape)), table(RANDOM.uniform(1, 9, PRICES.shape))
GOOD = z(later()).fillna(0) + table(RANDOM.normal(size=PRICES.shape))
HOLES = NOISE.assign(A1=NOISE.A1.iloc[30:], A4=np.nan, A5=NOISE.A5.iloc[:20])
SECTORS = pd.Series(list("yxz" * 4)[:10], PRICES.columns)
SIGNALS = {
    "noise": NOISE,
    "size": SIZE,
    "good": GOOD,
    "holes": HOLES,
    "late": SIZE.iloc[50:].reindex(PRICES.index),
}
SIGNALS["bar"] = table(np.arange(62.0)[:, None])  # Tells a spy the date of each sample.
MARKET = market_of(PRICES, signals=SIGNALS, categories={"sector": SECTORS})
TODAY = MARKET.history()
SMALL = {"n_estimators": 8, "min_child_samples": 5, "verbose": -1, "n_jobs": 1}
SEEN = []


def learner(model, features="good", **settings):
    """It is refitted on every bar, so on the last it has the labels that ended in the last 36."""
    return bl.Regression(model, features, **{"window": 36, "refit": 1} | settings)


def window(frame, end=1):
    return frame.iloc[-36 - end : -end].to_numpy().ravel()


class Spy(RegressorMixin, BaseEstimator):
    """Predicts the first feature, and notes it. `cv` makes it one that cross-validates."""

    def __init__(self, cv="none"):
        self.cv = cv

    def fit(self, X, y, sample_weight=None):
        self.X_, self.y_, self.weights_ = X, y, sample_weight
        bars = np.asarray(X)[:, 0]
        SEEN.extend([] if self.cv == "none" else [(bars[train], bars[test]) for train, test in self.cv])
        return self

    def predict(self, X):
        bars = np.asarray(X)[:, 0]
        if 1 < len(set(bars)) < 20 and not set(bars) & set(np.asarray(self.X_)[:, 0]):
            SEEN.append((np.asarray(self.X_)[:, 0], bars))
        return bars


def search(estimator, grid=None, cv=3, **settings):
    return GridSearchCV(estimator, grid or {}, cv=cv, **settings)


@pytest.mark.parametrize(
    ("model", "splits"),
    [
        (Spy(None), 5),
        (search(Spy()), 3),
        ([SimpleImputer(), search(Spy(4))], 3 + 4 * 4),
        (search(make_pipeline(SimpleImputer(), Ridge()), {"ridge": [Spy(4)]}), 3 + 4 * 4),
        (StackingRegressor([("spy", Spy())]), 5),
        ([SimpleImputer(), StackingRegressor([("spy", Spy(4))], Spy(2), cv=3)], 3 + 4 * 4 + 2),
        (VotingRegressor([("one", TransformedTargetRegressor(Spy(3))), ("other", Ridge())]), 3),
    ],
)
def test_no_fold_at_any_depth_trains_on_a_label_that_overlaps_a_tested_one(model, splits):
    SEEN.clear()
    fitted = learner(model, "bar", horizon=3).fitted(MARKET.history())
    assert len(SEEN) == splits
    assert {np.abs(train[:, None] - test).min() for train, test in SEEN} <= set(range(3, 20))
    assert min(np.abs(train[:, None] - test).min() for train, test in SEEN) == 3
    # What is left is plain: it can be pickled, and its classes are the user's.
    assert not any(hasattr(part, "_given") for part in all_parts(pickle.loads(pickle.dumps(fitted))))


def test_on_overlapping_noise_the_inner_score_averages_zero_where_plain_folds_find_skill():
    purged, plain = [], []
    for seed in range(12):
        random, dates = np.random.default_rng(seed), pd.date_range("2000-01-31", periods=72, freq="ME")
        frames = [pd.DataFrame(random.normal(0, 0.05, (72, 30)), dates).rename(columns=str) for _ in range(2)]
        market = bl.Market(returns=frames[0], signals={"slow": frames[1].iloc[0] + 0.001 * frames[1]})
        for scores, cv in ((purged, 5), (plain, KFold(5))):
            tuned = search(DecisionTreeRegressor(min_samples_leaf=20), cv=cv, scoring="ic")
            scores.append(bl.Regression(tuned, "slow", "12m").fitted(market.history()).best_score_)
    error = np.std(purged, ddof=1) / 12**0.5
    assert abs(np.mean(purged)) < 3 * error < np.mean(plain)


def test_scikit_learns_own_estimators_take_the_folds():
    X, y, bars = window(GOOD, 3)[:, None], window(later(3), 3), window(SIGNALS["bar"], 3)
    blocks = np.array_split(np.unique(bars), 5)
    gaps = [np.abs(bars[:, None] - block).min(axis=1) for block in blocks]
    folds = [(np.flatnonzero(gap >= 3), np.flatnonzero(gap == 0)) for gap in gaps]
    lasso, ridge, stack = (
        learner(model, horizon=3).fitted(TODAY)
        for model in (LassoCV(alphas=4), RidgeCV([1]), StackingRegressor([("ridge", Ridge())]))
    )
    assert_allclose(lasso.mse_path_, LassoCV(alphas=4, cv=folds).fit(X, y).mse_path_)
    assert ridge.best_score_ == pytest.approx(cross_val_score(Ridge(), X, y, cv=folds).mean())
    expected = StackingRegressor([("ridge", Ridge())], RidgeCV(cv=folds), cv=folds).fit(X, y)
    assert_allclose(stack.final_estimator_.coef_, expected.final_estimator_.coef_)


@pytest.mark.parametrize("splitter", [KFold(3), GroupKFold(3)])
def test_a_users_splitter_is_kept_and_gets_dates_as_groups(splitter):
    groups = window(SIGNALS["bar"]) if isinstance(splitter, GroupKFold) else None
    scores = cross_val_score(Ridge(), window(GOOD)[:, None], window(later()), groups=groups, cv=splitter)
    fitted = learner(search(Ridge(), cv=splitter)).fitted(TODAY)
    assert fitted.best_score_ == pytest.approx(scores.mean()) and type(fitted.cv) is type(splitter)


@pytest.mark.parametrize("share", [0.2, 0.25])
def test_early_stopping_is_by_the_last_dates_after_a_purge(share):
    X, y, held = window(GOOD, 3)[:, None], window(later(3), 3), 10 * int(np.ceil(36 * share))
    early = slice(-held - 20)
    if share == 0.2:
        model = LGBMRegressor(early_stopping_rounds=2, **SMALL)
        expected = copy.copy(model).fit(X[early], y[early], eval_X=X[-held:], eval_y=y[-held:])
        assert (
            learner([SimpleImputer(), model], horizon=3).fitted(TODAY)[-1].evals_result_
            == expected.evals_result_
        )
    else:
        model = HistGradientBoostingRegressor(max_iter=5, early_stopping=True, validation_fraction=share)
        expected = copy.copy(model).fit(X[early], y[early], X_val=X[-held:], y_val=y[-held:])
        assert_allclose(learner(model, horizon=3).fitted(TODAY).validation_score_, expected.validation_score_)


def test_estimators_that_would_validate_at_random_are_stopped_by_the_last_dates():
    X, y = window(GOOD)[:, None], window(later())
    whole = GradientBoostingRegressor(n_estimators=40, random_state=0).fit(X[:-40], y[:-40])
    errors = np.array([np.mean((each - y[-40:]) ** 2) for each in whole.staged_predict(X[-40:])])[1::2]
    fitted = learner(GradientBoostingRegressor(n_iter_no_change=2, tol=0)).fitted(TODAY)
    assert len(fitted.estimators_) == 2 * (np.argmax(np.diff(errors) >= 0) + 1)
    descent = learner(SGDRegressor(early_stopping=True)).fitted(TODAY)
    assert (descent.t_ - 1) % 320 == 0 and descent.coef_[0] > 0


@pytest.mark.parametrize("lag", [0, 2])
@pytest.mark.parametrize("labels", ["return", "rank", "zscore", "volatility"])
def test_labels_and_the_forecasts_that_they_give(labels, lag):
    returns, volatility = later(1, lag), (PRICES.pct_change().rolling(12).std() * 12**0.5)
    target = {"return": returns, "rank": z(returns.rank(axis=1)), "zscore": z(returns)}.get(labels)
    y = window(returns / volatility if target is None else target, 1 + lag)
    scale = volatility.iloc[-1] if target is None else 1
    if across := labels in ("rank", "zscore"):
        scale = np.polyfit(y, window(returns.sub(returns.mean(axis=1), axis=0), 1 + lag), 1)[0]
    views = learner(LinearRegression(), labels=labels, lag=lag).views(TODAY)
    assert_allclose(views.values, scale * np.polyval(np.polyfit(window(GOOD, 1 + lag), y, 1), GOOD.iloc[-1]))
    assert views.over_prior == across


def test_labels_start_at_the_lag_of_the_study_or_the_evaluation():
    def models(**lag):
        blend = bl.Combine(["good", "noise", "size"], "ic", window=12, name="blend", **lag)
        return [bl.Score(learner(None, refit=9, **lag), name="score"), blend]

    def forecasts(views, lag):
        strategy = bl.BlackLitterman(bl.Sample(12), views=views, confidence=bl.Idzorek(0.5))
        return run_one(strategy, MARKET, lag=lag).table("forecasts")

    pd.testing.assert_frame_equal(forecasts(models(), 1), forecasts(models(lag=1), 1))
    assert not forecasts(models(), 1).equals(forecasts(models(lag=0), 1))
    one, other = (bl.evaluate(each, MARKET, 1, lag=1).ic for each in (models(), models(lag=1)))
    pd.testing.assert_frame_equal(one, other)
    ics = [
        each.corrwith(later(1, 1), axis=1, method="spearman").iloc[-14:-2].mean()
        for each in (GOOD, NOISE, SIZE)
    ]
    assert_allclose(models(lag=1)[1].weights(TODAY), np.maximum(ics, 0) / np.maximum(ics, 0).sum())


def test_on_daily_bars_a_label_starts_a_day_later():
    prices = random_prices(0, 3, 40, "B")
    spy = bl.Regression(Spy(), bl.Reversal(1), 1, 10, 1).fitted(bl.Market(prices).history())
    assert_allclose(spy.y_, 252 * prices.pct_change().iloc[-10:].to_numpy().ravel())
    assert_allclose(spy.X_.Reversal, -252 * prices.pct_change().iloc[-12:-2].to_numpy().ravel())


def test_weights_reach_the_estimator_inside_a_search():
    caps, age = MARKET.caps.div(MARKET.caps.sum(axis=1), axis=0), 0.5 ** ((61 - SIGNALS["bar"]) / 6)
    tuned = search(make_pipeline(StandardScaler(), Spy()))
    spy = learner(tuned, sample_weight=["caps", "age", "size"], halflife=6).fitted(TODAY).best_estimator_[-1]
    expected = window(caps * age * SIZE)
    assert_allclose(spy.weights_, expected / expected.mean())
    assert len(learner(Spy(), sample_weight="late").fitted(TODAY).y_) == 110


def test_a_classifier_forecasts_the_mean_return_of_its_classes():
    X, y = window(GOOD)[:, None], window(later())
    chances = LogisticRegression().fit(X, y > 0).predict_proba(GOOD.iloc[-1].to_numpy()[:, None])
    assert_allclose(
        learner(LogisticRegression()).forecast(TODAY), chances @ [y[y <= 0].mean(), y[y > 0].mean()]
    )


def test_a_ranker_learns_the_quintiles_of_each_date():
    X, grades = window(GOOD)[:, None], window((later().rank(axis=1) - 1) // 2)
    scores = LGBMRanker(**SMALL).fit(X, grades, group=[10] * 36).predict(GOOD.iloc[-1].to_numpy()[:, None])
    spread = window(later().sub(later().mean(axis=1), axis=0)).std() / 12**0.5
    views = learner(LGBMRanker(**SMALL)).views(TODAY)
    assert views.over_prior
    assert_allclose(views.values, 0.1 * spread * (scores - scores.mean()) / scores.std())
    tuned = search(LGBMRanker(early_stopping_rounds=2, **SMALL), {"num_leaves": [2, 4]}, error_score="raise")
    assert 0.3 < learner(tuned, sample_weight="age").fitted(TODAY).best_score_ < 1


TREES = HistGradientBoostingRegressor(max_iter=3)
FILLED = make_pipeline(StandardScaler(), SimpleImputer(), Ridge())


@pytest.mark.parametrize(
    ("model", "copes"),
    [
        (Ridge(), False),
        (make_pipeline(StandardScaler(), Ridge()), False),
        (AdaBoostRegressor(DecisionTreeRegressor(), n_estimators=2), False),
        (VotingRegressor([("a", FILLED), ("b", Ridge())]), False),
        (search(make_pipeline(DecisionTreeRegressor()), {"decisiontreeregressor": [Ridge()]}), False),
        (TREES, True),
        (search(FILLED, {"ridge": [LinearRegression()]}), True),
        (StackingRegressor([("a", FILLED), ("b", DecisionTreeRegressor())], Ridge(), cv=2), True),
    ],
)
def test_blanks_go_to_a_model_that_can_take_them(model, copes):
    assert (on_blanks(model) != "fails") == copes
    forecast = learner(model, ["good", "holes"], standardise="rank").forecast(TODAY)
    assert forecast.count() == (10 if copes else HOLES.iloc[-1].count()) and HOLES.iloc[-1].count() < 10


def test_the_default_model_takes_a_blank_as_average_and_does_not_wait_for_a_late_feature():
    features, early = ["holes", "good", "late", bl.Momentum(45)], MARKET.history(PRICES.index[40])
    assert_allclose(learner(None, features).forecast(TODAY), learner(FILLED, features).forecast(TODAY))
    assert_allclose(learner(None, features).forecast(early), learner(None, features[:2]).forecast(early))
    assert learner(None, features, missing="drop").forecast(TODAY).isna().all()


def test_a_category_is_categorical_where_the_model_reads_that_and_else_indicators():
    features = ["sector", bl.Momentum(6, 0), bl.Momentum(3, 0)]
    X = learner(Spy(), features).fitted(TODAY).X_
    assert X.columns[:4].tolist() == ["sector=x", "sector=y", "sector=z", "Momentum(lookback=6_skip=0)"]
    assert_allclose(X.iloc[:10, :3], pd.get_dummies(SECTORS))
    assert learner(LGBMRegressor(**SMALL), features).fitted(TODAY).booster_.pandas_categorical == [
        list("xyz")
    ]
    assert learner(TREES, features).fitted(TODAY).is_categorical_.tolist() == [True, False, False]
    encoded = [make_column_transformer((OneHotEncoder(), ["sector"]), remainder="passthrough"), Ridge()]
    assert_allclose(
        learner(encoded, features, missing="drop").forecast(TODAY), learner(Ridge(), features).forecast(TODAY)
    )
    assert len(learner([TargetEncoder(), Ridge()], "sector").fitted(TODAY)[0].cv) == 5


def test_importances_are_stored_for_each_fit_and_through_wrappers(tmp_path):
    model = learner(Ridge(), ["good", "noise", "sector"], refit=12, name="it")
    views = [model, bl.Score(model), bl.Bagged(model, 2), bl.Combine([model, "size"])]
    study = bl.Study({"s": bl.BlackLitterman(bl.Sample(12), views=views, confidence=bl.Idzorek(0.5))})
    result = study.run(MARKET, out=tmp_path / "run")
    found = result.table("importances").pivot(index=["model", "date"], columns="feature", values="importance")
    assert set(found.index.levels[0]) == {"it", "Score", "Bagged", "Combine: it"}
    assert found.loc["it"].index.tolist() == PRICES.index[[36, 48, 60]].tolist()
    assert_allclose(found.sum(axis=1), 1)
    assert_allclose(found.loc["Combine: it"], found.loc["it"])
    # Both features are about normal, so shuffling one moves a linear forecast by its slope times its spread.
    good, noise = np.abs(model.fitted(TODAY).coef_[:2]) * [GOOD.stack().std(), NOISE.stack().std()]
    assert found.loc["it"].noise.iloc[-1] / found.loc["it"].good.iloc[-1] == pytest.approx(
        noise / good, rel=0.2
    )


OPTIONS = st.fixed_dictionaries(
    {
        "model": st.sampled_from([None, LogisticRegression(), LassoCV(alphas=2, cv=3), LGBMRanker(**SMALL)]),
        "labels": st.sampled_from(["return", "rank", "zscore", "volatility"]),
        "sample_weight": st.sampled_from([None, "caps", "age", "size"]),
        "standardise": st.sampled_from([None, "rank"]),
        "lag": st.integers(0, 2),
        "horizon": st.integers(1, 3),
        "residual_variance": st.booleans(),
    }
)


@settings(max_examples=15)
@given(OPTIONS, st.integers(44, 60), st.permutations(list(PRICES)))
def test_no_option_reads_a_later_row_or_the_order_of_the_columns(options, row, order):
    late = ["late"] if isinstance(options["model"], LGBMRanker | None) else []
    model = learner(features=["holes", "sector", bl.Reversal(), *late], window=24, refit=7, **options)
    prices, date = PRICES.copy(), PRICES.index[row]
    prices.iloc[:30, 1] = prices.iloc[40:, 2] = np.nan
    inputs = {"signals": SIGNALS, "categories": {"sector": SECTORS}, "caps": SIZE}
    whole = bl.Market(prices, **inputs).history()
    model.views(whole.at(row - 8))
    cut = model.forecast(bl.Market(prices.loc[:date, order], **inputs).history())
    assert cut.count() >= 7
    assert_allclose(cut[PRICES.columns], model.forecast(whole.at(row)), atol=1e-10)


def test_the_audit_passes_with_every_option():
    features, slow = ["holes", "late", "sector", bl.Reversal()], {"refit": 30, "horizon": 2, "window": 24}
    views = [
        learner(LGBMRanker(early_stopping_rounds=2, **SMALL), features, sample_weight="caps", **slow),
        learner(search(FILLED, scoring="ic"), features, labels="rank", sample_weight=["age", "size"], **slow),
        learner(LogisticRegression(), ["noise", "sector"], labels="zscore", **slow),
        learner(None, features, labels="volatility", residual_variance=True, **slow),
        bl.Combine(["noise", "size"], weights={"noise": 2, "size": 1}),
        bl.Combine(["noise", "size"], "stacked", window=12),
    ]
    signals = {name: SIGNALS[name] for name in ("holes", "late", "noise", "size")}
    market = market_of(PRICES, signals=signals, categories={"sector": SECTORS})
    strategy = bl.BlackLitterman(bl.Sample(12), views=views, confidence=bl.Idzorek(0.5))
    audit = bl.Study({"s": strategy}, lag=1).audit(market, dates=2, replay=False)
    assert audit.passed and not audit.unchecked, audit


def test_fixed_weights_in_a_blend():
    blend = bl.Combine(["good", "noise", "size"], weights={"noise": 1, "good": 3, "size": 0})
    assert_allclose(blend.forecast(TODAY), bl.Combine(["good"] * 3 + ["noise"]).forecast(TODAY))
    assert pickle.loads(pickle.dumps(blend)).weights(TODAY).tolist() == [0.75, 0.25, 0]
    (swept,) = bl.grid("g", blend, {"weights.size": [4]}).values()
    assert swept.weights(TODAY)["size"] == 0.5 and swept != blend == copy.deepcopy(blend)


def test_unnamed_scores_take_their_signals_names_where_those_are_free():
    def names(*views):
        return bl.evaluate(views, MARKET, 1).summary.model.tolist()

    assert names(bl.Score("good"), bl.Score("noise")) == ["good", "noise"]
    assert names(bl.Score("good"), bl.Score("noise"), "good")[1:] == ["noise", "good"]


@pytest.mark.parametrize("base", [bl.Momentum, bl.HistoricalMean, bl.BayesStein, bl.FactorModel])
def test_a_subclass_of_a_built_in_may_state_its_warmup(base):
    class Patient(base):
        warmup = "15m"

    settings = {"lookback" if base is bl.Momentum else "window": 12}
    result = run_one(bl.MeanVariance(bl.Sample(12), Patient(**settings)), MARKET)
    assert result.weights["s"].index[0] >= PRICES.index[15]
    assert_allclose(Patient(**settings).forecast(TODAY), base(**settings).forecast(TODAY))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: learner(search(RidgeCV(cv=2), cv=4), horizon=12), "none is left once labels"),
        (lambda: learner(BaggingRegressor(RidgeCV())), "RidgeCV needs the dates"),
        (lambda: learner(search(KNeighborsRegressor()), sample_weight="age"), "takes no sample_weight"),
        (lambda: learner(None, sample_weight="noise"), "0 or more"),
        (lambda: learner(None, sample_weight="sise"), "Did you mean 'size'"),
        (lambda: learner(None, halflife=3), "no effect"),
        (lambda: learner(LGBMRanker(), pooled=False), "pooled=True"),
        (lambda: learner([StandardScaler()]), "scikit-learn regressor"),
        (lambda: learner(None, window=99).fitted(TODAY), "No model is fitted by"),
        (lambda: bl.Combine(["good", "size"], weights={"good": 1}), "its models are 'good', 'size'"),
        (lambda: bl.Combine(["good"], "ic", weights={"good": 1}), "no method that learns"),
        (lambda: bl.Combine(["good"], weights={"good": -1}), "greater than or equal to 0"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(bl.Error, match=message):
        run_one(bl.MeanVariance(bl.Sample(12), make()), MARKET)

"""Users' forecasters, written in the ways that people write them."""

import dataclasses
import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from markets import market_of, random_prices, run_one
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

import blresearch as bl
from blresearch.core.components.fingerprint import Fingerprint

MARKET = market_of(random_prices(bars=90))


def plugged(forecaster):
    return bl.MeanVariance(forecasts=[forecaster])


class Smoothed:
    name = "smooth"
    warmup = None

    def __init__(self):
        self.level = 0.0

    def forecast(self, history):
        self.level = 0.9 * self.level + 1.2 * history.excess_returns.iloc[-1]
        return self.level


def test_state_never_outlives_a_run_and_is_not_split_between_workers():
    study = bl.Study({"s": plugged(Smoothed())})
    first = study.run(MARKET)
    assert first.forecasts.model.unique().tolist() == ["smooth"]
    for again in (study.run(MARKET), study.run(MARKET, n_jobs=2)):
        assert_allclose(again.forecasts.value, first.forecasts.value)


class Scaled(bl.Momentum):
    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def forecast(self, history):
        return self.scale * super().forecast(history)


@dataclasses.dataclass
class Hidden:
    given: dataclasses.InitVar[float]
    fitted: float = dataclasses.field(init=False)

    def __post_init__(self, given):
        self.scale = given

    def forecast(self, history):
        return self.scale * bl.Momentum().forecast(history)


@pytest.mark.parametrize("kind", [Scaled, Hidden])
def test_forecasters_that_differ_outside_their_fields_are_not_merged(kind):
    means = bl.Study({"up": plugged(kind(1)), "down": plugged(kind(-1))}).run(MARKET).expected_returns
    assert_allclose(
        means.posterior[means.strategy == "up"], -means.posterior[means.strategy == "down"], atol=1e-15
    )


class Unhashable(Scaled):
    def __eq__(self, other):
        return isinstance(other, Unhashable) and self.scale == other.scale


def test_a_subclass_of_a_built_in_needs_no_hash():
    found, expected = (run_one(plugged(kind(0.5)), MARKET).forecasts.value for kind in (Unhashable, Scaled))
    assert len(found)
    assert_allclose(found, expected)


def test_a_failure_inside_a_users_forecaster_names_both_models():
    class Inner:
        def forecast(self, history):
            raise KeyError("yield")

    class Outer:
        def forecast(self, history):
            return bl.Score(Inner()).forecast(history)

    with pytest.raises(bl.ForecasterError, match=r"Outer failed on .* Inner failed on .* KeyError: 'yield'"):
        run_one(plugged(Outer()), MARKET)


@pytest.mark.parametrize("assets", [("A2",), ("A2", "A0"), ("A2", "A2")])
def test_each_view_of_a_sheet_keeps_its_own_confidence(assets):
    rows = list(zip(assets, (0.08, 0.01), (0.9, 0.2), ("Ann", "Bo"), strict=False))
    sheet = pd.DataFrame(rows, columns=["asset", "value", "confidence", "author"])
    table = bl.ForecastTable(sheet.assign(date=MARKET.returns.index[0]), stated=True, max_age="20y")
    views = [bl.View(asset, value, confidence=share) for asset, value, share, _ in rows]
    found, expected = (
        run_one(bl.BlackLitterman(prior=bl.EqualWeight(), views=each), MARKET).expected_returns
        for each in (table, views)
    )
    assert not np.allclose(found.posterior, found.prior)
    assert_allclose(found.posterior, expected.posterior, atol=1e-12)


@bl.component
class Holder:
    held: object

    def forecast(self, history):
        return self.held


@pytest.mark.parametrize(
    "make",
    [
        lambda n: datetime.date(2000 + n, 1, 1),
        lambda n: LinearRegression().fit([[0], [1]], [0, n]),
        lambda n: pd.Index([n]),
        lambda n: pd.Series([[n]]),
        range,
        np.random.default_rng,
    ],
)
def test_the_fingerprint_sees_what_a_forecaster_holds(make):
    one, same, other = (Fingerprint(Holder(make(n))).digest for n in (1, 1, 2))
    assert one == same != other


@pytest.mark.parametrize("forecast", [{"A0": 6, "A1": 4}, [bl.View("A0", 6)]])
def test_forecasts_in_percent_are_refused(forecast):
    with pytest.raises(bl.ForecasterError, match=r"usually forecasts [56]00% a year.*divide percent by 100"):
        run_one(plugged(Holder(forecast)), MARKET)


def test_mistakes_with_components_are_explained():
    @bl.component
    class Fitting:
        def forecast(self, history):
            self.model = 1

    with pytest.raises(bl.ForecasterError, match=r"history\.memo"):
        run_one(plugged(Fitting()), MARKET)
    with pytest.raises(bl.ConfigError, match="without @dataclass"):
        bl.component(Smoothed)
    with pytest.raises(bl.ConfigError, match="needs @component"):
        bl.grid("g", plugged(Smoothed()), {"forecasts.0.level": [1]})
    with pytest.raises(bl.ConfigError, match=r"views\.0\.lookback"):
        bl.grid("g", bl.BlackLitterman(views=[bl.Momentum()]), {"views.lookback": [6]})


def test_a_result_can_be_pickled_and_is_not_changed_through_its_frames(tmp_path):
    study = bl.Study({"s": plugged(bl.Momentum())})
    for result in (study.run(MARKET), study.run(MARKET, tmp_path)):
        mine = result.returns
        mine.iloc[:] = 0
        assert result.returns.s.std() > 0
        pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).summary(), result.summary())


def test_settings_keep_a_users_forecaster_as_it_was_given():
    own = Smoothed()
    variants = bl.ablate("s", bl.BlackLitterman(views=[own, bl.Momentum()]))
    assert variants["s"].views[0] is own and variants["s without Momentum"].views == (own,)


@bl.component
class Alternating:
    def decide(self, history, holdings):
        history.memo["calls"] = history.memo.get("calls", 0) + 1
        return {holdings.index[history.memo["calls"] % 2]: 1.0}


def test_equal_policies_do_not_share_a_memo():
    weights = bl.Study({"a": Alternating(), "b": Alternating()}).run(MARKET).weights
    for name in "ab":
        assert weights[name].iloc[:4, 0].tolist() == [0, 1, 0, 1]

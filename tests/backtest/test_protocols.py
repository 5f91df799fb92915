"""Users' risk models, benchmarks and policies, and optimisers from other libraries."""

import sys
from textwrap import dedent

import numpy as np
import pandas as pd
import pytest
from markets import market_of, random_prices, run_one
from numpy.testing import assert_allclose
from skfolio.optimization import HierarchicalRiskParity

import blresearch as bl

PRICES = random_prices(7, 6, 84)
PRICES.iloc[:40, 5] = np.nan
MARKET = market_of(PRICES)
RETURNS = PRICES.pct_change()
OWN = """
    import pandas as pd

    import blresearch as bl


    @bl.component
    class Plain:
        window: int = 24

        def covariance(self, history):
            returns = history.excess_returns.tail(self.window).dropna(axis=1)
            return returns.cov() * history.periods_per_year


    class InverseVariance:
        normalize = True

        def weights(self, history, covariance):
            return pd.Series({name: 1 / covariance.loc[name, name] for name in covariance})


    class Winners:
        warmup = "12m"

        def decide(self, history, holdings):
            past = history.returns.tail(12)[history.universe].sum()
            return (past.rank(ascending=False) <= 2) / 2
"""
STUDY = """
    start = "2004"

    [market]
    kind = "Files"
    prices = "prices.csv"

    [strategies.least]
    kind = "MinimumVariance"
    covariance = { kind = "own_parts:Plain" }
    grid = { "covariance.window" = [24, 30] }

    [strategies.prior]
    kind = "BlackLitterman"
    covariance = { kind = "own_parts:Plain" }
    prior = { kind = "own_parts:InverseVariance" }

    [strategies.winners]
    kind = "own_parts:Winners"

    [strategies.hrp]
    kind = "Hold"
    benchmark.kind = "Fitted"
    benchmark.window = 30
    benchmark.estimator = { kind = "skfolio.optimization:HierarchicalRiskParity" }
"""


@pytest.fixture(scope="module")
def from_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    (folder / "own_parts.py").write_text(dedent(OWN))
    (folder / "study.toml").write_text(dedent(STUDY))
    PRICES[:60].to_csv(folder / "prices.csv")
    study, source = bl.load_study(folder / "study.toml")
    yield study, source, study.run(source)
    del sys.modules["own_parts"]


def test_each_part_gives_what_its_code_says(from_file):
    weights = from_file[2].weights
    date = weights["prior"].index[-1]
    past = RETURNS[:date]
    inverse = 1 / past.tail(24).dropna(axis=1).var()
    assert_allclose(weights["prior"].loc[date, inverse.index], inverse / inverse.sum())
    assert set(weights["winners"].loc[date].nlargest(2).index) == set(past.tail(12).sum().nlargest(2).index)
    window = past.tail(30).dropna(axis=1)
    assert_allclose(weights["hrp"].loc[date, window.columns], HierarchicalRiskParity().fit(window).weights_)
    built_in = run_one(bl.MinimumVariance(bl.Sample(30)), bl.Market(PRICES[:60]), start="2004").weights["s"]
    assert_allclose(weights["least[covariance.window=30]"], built_in, atol=1e-9)


def test_they_run_in_workers_and_are_saved(from_file, tmp_path):
    study, source, result = from_file
    saved = study.run(source, tmp_path / "run", n_jobs=2)
    assert_allclose(saved.returns, result.returns, rtol=0, atol=1e-12)
    assert saved.manifest["strategies"]["winners"]["kind"] == "Winners"
    assert saved.manifest["strategies"]["prior"]["covariance"] == "Plain"


def test_they_pass_the_audit_and_allocate_as_they_ran(from_file):
    study, source, result = from_file
    assert study.audit(source, dates=1, replay=False).passed
    date = result.weights["prior"].index[-2]
    for name in ("prior", "winners", "hrp"):
        today = study.allocate(source, name, date=date).weights
        assert_allclose(today, result.weights[name].loc[date].reindex(today.index).fillna(0), atol=1e-12)


class Random:
    """Each of the three protocols, and unrepeatable."""

    def covariance(self, history):
        return pd.DataFrame(
            np.diag(np.random.default_rng().uniform(0.01, 0.1, 6)), PRICES.columns, PRICES.columns
        )

    def weights(self, history, covariance):
        return pd.Series(np.random.default_rng().uniform(0, 0.1, len(covariance)), covariance.index)

    def decide(self, history, holdings):
        return {"A0": np.random.default_rng().uniform()}


@pytest.mark.parametrize(
    "strategy", [bl.MinimumVariance(Random()), bl.Hold(Random(), bl.Sample(24)), Random()]
)
def test_the_audit_watches_each_of_them(strategy):
    audit = bl.Study({"s": strategy}, start="2007").audit(MARKET, dates=1, replay=False)
    assert audit.findings.kind.tolist() == ["unrepeatable"]


class Vandal:
    """Writes on all that it is given, and notes the last row that it can reach."""

    def weights(self, history, covariance):
        assert history.returns.index[-1] == history.date and len(history._panel.excess) == history.row + 1
        names = covariance.index
        covariance.iloc[:] = 0.0
        return pd.Series(1.0, names)


def test_a_users_code_sees_no_later_row_and_cannot_change_what_others_see():
    least = bl.MinimumVariance(bl.Sample(24))
    both = bl.Study({"vandal": bl.Hold(Vandal(), bl.Sample(24)), "s": least}).run(MARKET)
    assert_allclose(both.returns["s"], run_one(least, MARKET).returns["s"], rtol=0, atol=1e-15)


class Counting:
    def __init__(self):
        self.calls = 0

    def decide(self, history, holdings):
        self.calls += 1
        return {"A0": 0.5, "A1": 0.5} if self.calls == 1 else None


def test_a_policy_keeps_its_state_within_a_run_and_may_keep_its_holdings():
    policy = Counting()
    for _ in range(2):
        result = run_one(policy, MARKET, cost_bps=0)
        growth = PRICES.iloc[-1, :2] / PRICES.iloc[0, :2]
        assert result.summary().final_wealth["s"] == pytest.approx(growth.mean())
    assert policy.calls == 0


class OneFactor:
    warmup = "2y"

    def __init__(self, dense):
        self.dense = dense

    def covariance(self, history):
        returns = history.returns.tail(24).dropna(axis=1)
        market = returns.mean(axis=1)
        betas = returns.apply(market.cov) / market.var()
        specific = 12 * (returns - np.outer(market, betas)).var()
        common = pd.DataFrame({"market": {"market": 12 * market.var()}})
        factored = bl.FactorCovariance(betas.to_frame("market"), common, specific)
        return factored.to_frame() if self.dense else factored


@pytest.mark.parametrize("rule", [bl.Idzorek(0.2), bl.Haesen(0.2)])
@pytest.mark.parametrize("risk", ["covariance", "predictive"])
def test_a_factor_covariance_gives_what_its_matrix_does(rule, risk, monkeypatch):
    monkeypatch.setattr("blresearch.allocation.solvers.hessian.DENSE_UP_TO", 0)
    views = [bl.Momentum(), bl.HistoricalMean(30), bl.View({"A0": 1, "A1": -1}, 0.02)]
    strategies = {
        name: bl.BlackLitterman(OneFactor(name == "dense"), bl.RiskParity(), views, rule, risk=risk)
        for name in ("dense", "factored")
    }
    weights = bl.Study(strategies, start="2006").run(MARKET).weights
    assert_allclose(weights["factored"], weights["dense"], rtol=0, atol=1e-8)


class Faulty:
    def __init__(self, answer):
        self.answer = answer

    def covariance(self, history):
        return self.answer

    def weights(self, history, covariance):
        return self.answer

    def decide(self, history, holdings):
        return self.answer if self.answer is not None else 1 / 0


NAMES = PRICES.columns[:2]


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (
            bl.MinimumVariance(Faulty(np.eye(6))),
            "Risk model Faulty failed. Give the covariance as a DataFrame",
        ),
        (bl.MinimumVariance(Faulty(pd.DataFrame([[1, 2], [2, 1]], NAMES, NAMES))), "negative variance"),
        (bl.Hold(Faulty({"B0": 1}), bl.Sample(24)), "Benchmark Faulty failed. Unknown assets in its weights"),
        (Faulty({"A5": 1}), "'A5', which cannot be held on this date"),
        (Faulty({"A0": 60, "A1": 40}), "For 60%, write 0.6"),
        (Faulty(None), "Strategy 's' on 2001-01-31: Policy Faulty failed. ZeroDivisionError"),
    ],
)
def test_a_bad_answer_is_named(strategy, message):
    with pytest.raises(bl.Error, match=message):
        run_one(strategy, MARKET)


def test_the_protocols_can_be_derived_from_and_tested_for():
    @bl.component
    class Half(bl.Policy):
        asset: str = "A0"

        def decide(self, history, holdings):
            return {self.asset: 0.5}

    result = bl.Study(bl.grid("half", Half(), {"asset": ["A1", "A2"]})).run(MARKET)
    assert result.weights["half[asset=A2]"].A2.eq(0.5).all()
    assert isinstance(Random(), bl.RiskModel) and not isinstance(Half(), bl.Benchmark)

import numpy as np
import pytest
from markets import industries, market_of, random_prices
from sklearn.covariance import OAS

import blresearch as bl
from blresearch.analysis import replay
from blresearch.cli import main
from blresearch.views.forecasts.base import BuiltInForecaster
from blresearch.views.forecasts.views import Views
from blresearch.views.priors.base import BenchmarkRule

PRICES = random_prices(3, 8, 110)
COMING = PRICES.pct_change().shift(-1)


def findings(strategy, market=None, **options):
    audit = bl.Study({"s": strategy}).audit(market or market_of(PRICES), **{"replay": False} | options)
    return audit.findings[["kind", "component"]].to_numpy().tolist()


def viewing(*models):
    return bl.BlackLitterman(views=models, confidence=bl.Idzorek(0.1))


def every_built_in(signal):
    regression = bl.Regression(features=[bl.Momentum(), *signal], window=24)
    models = [
        *(bl.Momentum(), bl.Reversal(), bl.HistoricalMean(), bl.HistoricalMean("expanding"), bl.BayesStein()),
        *(bl.FactorModel(), bl.Score(bl.Momentum()), bl.Score(bl.Reversal(), basket=0.2), regression),
        *(bl.Bagged(bl.Momentum(), 3), *map(bl.Signal, signal)),
    ]
    covariances = [
        bl.LedoitWolf(),
        bl.Exponential(),
        bl.SingleIndex(),
        bl.Nonlinear(),
        OAS(),
        bl.Sample("expanding"),
    ]
    rules = [None, bl.ForecastError(), bl.HeLitterman(), bl.Haesen(0.1)]
    priors = [bl.MarketCap(), bl.RiskParity(), bl.InverseVolatility(), bl.EqualWeight()]
    return {
        **bl.grid("rules", bl.BlackLitterman(views=models), {"confidence": rules}),
        **bl.grid("covariances", bl.MinimumVariance(), {"covariance": covariances}),
        **bl.grid("held", bl.Hold(priors[0]), {"benchmark": priors}),
        "resampled": bl.Resampled(draws=3),
        "best": bl.BestOf("held"),
    }


def test_every_built_in_passes():
    market = bl.Simulated(assets=10, years=12, frequency="monthly", listings=0.2).load()
    audit = bl.Study(every_built_in(["analyst"])).audit(market, replay=False)
    assert audit.passed, audit
    assert len(set(audit.dates)) == 3 and not audit.unchecked


@pytest.mark.slow
def test_every_built_in_passes_on_the_industries(shared):
    audit = bl.Study(every_built_in([]), end="1990").audit(industries(shared), dates=1, replay=False)
    assert audit.passed, audit


def test_a_table_shifted_by_one_period_is_flagged():
    assert findings(viewing(bl.ForecastTable(COMING.shift(), horizon="1m"))) == []
    assert findings(viewing(bl.ForecastTable(COMING, horizon="1m", name="mine"))) == [["too_good", "mine"]]


@pytest.mark.parametrize(
    "leak",
    [
        PRICES.pct_change(12).shift(-12),
        COMING + np.random.default_rng(0).normal(0, 0.08, COMING.shape),
        COMING.mean(axis=1).rename("macro"),
    ],
)
def test_a_signal_that_holds_the_coming_return_is_flagged(leak):
    assert findings(bl.MeanVariance(), market_of(PRICES, signals={"x": leak})) == [["too_good", "signal 'x'"]]


def test_a_forecaster_with_its_own_copy_of_the_future_is_flagged():
    class Closure:
        def forecast(self, history):
            return COMING.loc[history.date]

    assert findings(viewing(Closure())) == [["too_good", "Closure"]]


@bl.component
class WholeSampleMean(BuiltInForecaster):
    def views(self, history):
        return Views(12 * history._panel.excess.mean(axis=0))


@bl.component
class FinalCaps(BenchmarkRule):
    def portfolio(self, context):
        return self.fully_invested(context.assets, context.history._panel.caps[-1, context.assets])


def test_a_component_that_reads_later_rows_is_named_with_its_first_date():
    strategies = {
        "view": viewing(WholeSampleMean()),
        "prior": bl.BlackLitterman(prior=FinalCaps()),
        "fine": viewing(),
    }
    audit = bl.Study(strategies).audit(market_of(PRICES), replay=False)
    assert audit.findings.iloc[:, :4].to_numpy().tolist() == [
        ["look_ahead", "WholeSampleMean", "view", PRICES.index[60]],
        ["look_ahead", "prior or covariance", "prior", PRICES.index[60]],
    ]
    assert "- look_ahead: WholeSampleMean in 'view' on 2006-01-31" in repr(audit)


def test_randomness_is_not_called_look_ahead():
    class Dice:
        def forecast(self, history):
            return {"A0": np.random.default_rng().normal(0, 0.05)}

    assert findings(viewing(Dice()))[0] == ["unrepeatable", "Dice"]


def test_the_command_replays_in_vectorbt_and_fails_on_a_finding(tmp_path, capsys, monkeypatch):
    study = tmp_path / "study.toml"
    study.write_text('market = { kind = "Simulated", years = 5 }\nstrategies.s = { kind = "MeanVariance" }')
    with pytest.raises(SystemExit, match="0"):
        main(["audit", str(study)])
    assert "vectorbt's wealth differs from ours by at most" in capsys.readouterr().out
    monkeypatch.setattr(replay, "replay_gap", lambda *_: 1e-3)
    with pytest.raises(SystemExit, match="1"):
        main(["audit", str(study)])
    assert "accounting: ledger in 's'" in capsys.readouterr().out

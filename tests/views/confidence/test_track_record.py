from typing import Any

import numpy as np
import pandas as pd
import pytest
from markets import FREE, industries

import blresearch as bl


@bl.component
class Told:
    """Gives the row of `table` for the date; with `basket`, as a view on one column less the other."""

    name: str
    table: Any
    basket: bool = False
    warmup = 1
    units = "excess"

    def forecast(self, history):
        row = self.table.loc[history.date]
        if self.basket:
            return [bl.View({row.index[0]: 1, row.index[1]: -1}, row.iloc[0] - row.iloc[1])]
        return row


class World:
    """Returns whose means are drawn afresh every `spell` bars, and forecasts of them."""

    def __init__(self, seed=0, assets=6, years=14, per_year=12, spell=1, alpha=0.15):
        self.random, self.per_year, self.spell = np.random.default_rng(seed), per_year, spell
        dates = pd.date_range(
            "2001", periods=years * per_year, freq={12: "ME", 252: "B"}[per_year], unit="us"
        )
        self.blank = pd.DataFrame(0.0, dates, [f"A{number}" for number in range(assets)])
        self.means = self.noise(alpha)
        shocks = self.random.normal(0, 0.2, self.blank.shape) + self.random.normal(0, 0.1, (len(dates), 1))
        self.returns = (0.04 + self.means.shift(fill_value=0)) / per_year + shocks / per_year**0.5

    def noise(self, size=0.15):
        draws = self.random.normal(0, size, self.blank.shape)
        return self.blank + draws.repeat(self.spell, axis=0)[: len(draws)]

    def forecast(self, error=0.15):
        return 0.04 + self.means + self.noise(error)

    def run(self, views, rule=None, covariance=None, returns=None, prior=None, settings=None, **options):
        covariance = covariance or bl.LedoitWolf("2y")
        strategies = {
            name: bl.BlackLitterman(
                covariance=covariance,
                prior=prior or Told("prior", self.blank + 0.04),
                views=models,
                confidence=rule,
                **{"constraints": FREE, "risk_aversion": 25} | (settings or {}),
            )
            for name, models in (views if isinstance(views, dict) else {"s": views}).items()
        }
        market = bl.Market(returns=self.returns if returns is None else returns)
        return bl.Study(strategies, **options).run(market)


def confidence(result, name="s"):
    return result.table("confidence", name).pivot(index="date", columns="model", values="confidence")


def test_evidence_starts_before_the_covariance_does():
    world = World(years=6, assets=20, alpha=0.3)
    table = world.forecast()
    tables = {
        "with a record": table,
        "without": table.mask(table.index.to_series() < table.index[47], axis=0),
    }
    result = world.run({name: [Told(name, each)] for name, each in tables.items()}, None, bl.LedoitWolf("4y"))
    recorded, fresh = (confidence(result, name)[name] for name in tables)
    assert recorded.index[0] == world.returns.index[47]
    assert recorded.iloc[0] > 3 * fresh.iloc[0] > 0


def test_the_early_record_is_measured_against_cash_if_that_is_the_prior():
    world = World(years=6, assets=20, alpha=0.3)
    models = [Told("good", world.forecast() - 0.04)]
    late, soon = (
        confidence(world.run(models, covariance=bl.LedoitWolf(window), prior=bl.Cash(), cost_bps=0)).good
        for window in ("4y", "1y")
    )
    assert 0 < late.iloc[0] < 1
    assert late.mean() == pytest.approx(soon[late.index].mean(), rel=0.25)


def test_each_model_waits_for_its_own_record():
    world = World(assets=20, years=10, alpha=0.4)
    late = world.forecast(0.1)
    late.iloc[:60] = np.nan
    models = [Told("early", world.forecast(0.1)), Told("late", late)]
    for rule, months in [
        (bl.TrackRecord(min_record="3y"), 36),
        (bl.TrackRecord(min_periods=15), 15),
    ]:
        found = confidence(world.run(models, rule))
        assert (found.late > 0).idxmax() == world.returns.index[60 + months]
        assert (found.early["2004-01":] > 0).all()


def active_returns(result, name="s"):
    returns = result.table("returns", name)
    return returns["return"] - returns["benchmark_return"]


def test_the_first_bet_is_small_however_many_models_there_are():
    world = World(assets=20, years=3)
    for count in (1, 40):
        models = [Told(f"noise {number}", world.noise()) for number in range(count)]
        for model in models:
            model.table.iloc[:30] = np.nan
        result = world.run(models, prior=bl.Cash(), settings={"risk_aversion": 2.5}, cost_bps=0)
        risk = result.diagnostics.set_index("date").claimed_volatility
        assert risk[world.returns.index[29]] < 1e-9
        assert 0.02 / 2.5 < risk[world.returns.index[30]] < 0.25 / 2.5


def test_useless_models_are_held_at_a_small_size():
    risks = []
    for seed in range(6):
        world = World(seed, assets=20, years=12)
        models = [Told(f"noise {number}", world.noise()) for number in range(4)]
        risks.append(25 * world.run(models, prior=bl.Cash(), cost_bps=0).diagnostics.claimed_volatility)
    # A useless bet that is sized for a Sharpe ratio s loses s² / 2δ: under 0.6 points a year at δ = 2.5.
    assert np.mean(np.square(risks)) / 5 < 0.006


def test_a_model_that_loses_is_dropped_and_the_strategy_holds_its_prior():
    world = World(assets=20, years=8, alpha=0.3)
    result = world.run([Told("wrong", 0.08 - world.forecast())], prior=bl.EqualWeight())
    assert result.summary().loc["s", "no_model_share"] == 1
    assert active_returns(result).abs().max() < 1e-12
    assert pd.isna(result.summary().loc["s", "information_ratio"])


def test_a_fully_invested_strategy_gives_no_credit_for_timing_that_it_cannot_do():
    world = World(assets=8, years=8, alpha=0.0)
    call = world.noise(0.3).A0
    world.returns = world.returns.add(call.shift(fill_value=0) / 12, axis=0)
    models = [Told("timer", world.blank.add(0.04 + call, axis=0))]
    free, invested = (
        confidence(world.run(models, settings={"constraints": limits})).timer
        for limits in (FREE, bl.Constraints(long_only=False))
    )
    assert free.iloc[-24:].min() > 0.05 and not invested.any()


def test_a_stated_belief_counts_from_the_first_date_and_the_record_overturns_it():
    world = World(assets=20, years=16, alpha=0.2)
    tables = {"wrong": 0.08 - world.forecast(0.4), "other": 0.04 + world.noise()}
    for table in tables.values():
        table.iloc[:30] = np.nan
    models, first = [Told(*each) for each in tables.items()], world.returns.index[30]
    rule = bl.TrackRecord(prior_sharpe={"wrong": 0.7})
    result = world.run({"s": models, "alone": models[:1]}, rule, prior=bl.EqualWeight(), cost_bps=0)
    risk = result.table("diagnostics", "alone").set_index("date").claimed_tracking_error
    assert risk[first] == pytest.approx(0.7 / 25, rel=0.02)
    found = confidence(result)
    assert found.wrong[first] > found.other[first] and found.wrong.iloc[-1] == 0


def test_a_belief_must_name_a_model_and_leaves_with_it_in_an_ablation():
    market = bl.Simulated(assets=5, years=6, frequency="monthly")
    models = [bl.Momentum(), bl.Reversal()]
    with pytest.raises(bl.ConfigError, match=r"prior_sharpe names.*Value.*Momentum"):
        rule = bl.TrackRecord(prior_sharpe={"Value": 0.4})
        bl.Study({"bl": bl.BlackLitterman(views=models, confidence=rule)}).run(market)
    with pytest.raises(bl.ConfigError, match="needs a belief"):
        bl.TrackRecord(prior_years=5)
    rule = bl.TrackRecord(prior_sharpe={"Momentum": 0.4}, prior_years=5)
    variants = bl.ablate("bl", bl.BlackLitterman(views=models, confidence=rule))
    assert variants["bl without Momentum"].confidence == bl.TrackRecord()
    assert variants["bl without Reversal"].confidence == rule
    assert len(bl.Study(variants).run(market).strategies) == 3


def test_opposite_models_cancel():
    world = World(years=4)
    table = world.noise()
    table.iloc[:30] = np.nan
    models = [Told("up", 0.04 + table), Told("down", 0.04 - table)]
    result = world.run({"s": models, "plain": []}, cost_bps=0)
    assert np.isfinite(result.weights["s"]).all(axis=None)
    first = world.returns.index[30]
    np.testing.assert_allclose(result.weights["s"].loc[first], result.weights["plain"].loc[first], atol=1e-9)


@pytest.mark.parametrize("kind", ["one asset", "basket", "hedged basket"])
def test_a_single_view_earns_its_place_and_moves_only_its_assets(kind):
    world = World(years=14, alpha=0.35)
    if kind == "hedged basket":  # Two near twins, whose difference the market model takes to be far riskier.
        world.returns["A1"] = world.returns.A0 + (world.returns.A1 - world.returns.A0) / 20
    held = ["A0"] if kind == "one asset" else ["A0", "A1"]
    tables = {"good": world.forecast(0.1)[held], "noise": world.noise()[held]}
    models = [Told(name, table, kind != "one asset") for name, table in tables.items()]
    result = world.run({"s": models, "plain": []}, covariance=bl.Sample("3y"), cost_bps=0)
    found = confidence(result).iloc[-60:].mean()
    assert found.good > 5 * found.noise
    moved = (result.weights["s"] - result.weights["plain"]).abs().max()
    assert moved.index[moved > 1e-9].tolist() == held
    gain = result.table("returns", "s")["return"].to_numpy() - result.table("returns", "plain")["return"]
    assert gain.mean() / gain.std() * 12**0.5 > 0.5


def test_a_single_views_confidence_is_the_share_of_the_way_that_it_moves_the_prior():
    world = World(years=20, alpha=0.25)
    table = world.forecast(0.25)[["A0"]]
    result = world.run([Told("good", table)])
    found = confidence(result).good
    mean = result.table("expected_returns", "s").query("asset == 'A0'").set_index("date").posterior
    partial = (found > 0.05) & (found < 1)
    assert partial.sum() > 60
    np.testing.assert_allclose((mean - 0.04)[partial], (found * (table.A0 - 0.04))[partial.index][partial])


def test_a_market_of_one_asset_can_be_timed():
    world = World(assets=1, years=20, alpha=0.3)
    result = world.run([Told("timer", world.forecast(0.1))])
    assert confidence(result).timer.iloc[-60:].min() > 0.02


def test_a_price_level_does_not_pass_for_skill_on_random_walks():
    world = World(assets=8, years=12, alpha=0.0)
    world.returns -= 0.04 / 12
    cheapness = -np.log1p(world.returns).cumsum() / 5
    models = {name: [Told(name, cheapness[[name]])] for name in cheapness}
    risks = 25 * world.run(models, prior=bl.Cash(), cost_bps=0).diagnostics.claimed_volatility
    assert np.mean(risks**2) / 5 < 0.006


def test_a_factored_covariance_gives_the_weights_of_its_matrix():
    world = World(assets=12, years=6, alpha=0.3)
    names = world.returns.columns
    exposures = pd.DataFrame(world.random.normal(0.5, 0.5, (12, 2)), names, ["f", "g"])
    factors, specific = pd.DataFrame(0.01 * np.eye(2), ["f", "g"], ["f", "g"]), pd.Series(0.04, names)

    @bl.component
    class Fixed:
        factored: bool

        def covariance(self, history):
            if self.factored:
                return bl.FactorCovariance(exposures, factors, specific)
            return exposures @ factors @ exposures.T + np.diag(specific)

    models = [Told(f"m{gap}", world.forecast().drop(columns=names[gap])) for gap in range(3)]
    dense, factored = (world.run(models, covariance=Fixed(each), cost_bps=0) for each in (False, True))
    assert confidence(dense).iloc[-1].min() > 0
    np.testing.assert_allclose(factored.weights["s"], dense.weights["s"], atol=1e-8)


def test_an_asset_that_no_model_covers_keeps_its_weight():
    world = World(assets=10, years=6, alpha=0.3)
    models = [Told(name, world.forecast().drop(columns=["A0", name])) for name in ("A1", "A2")]
    weights = world.run(models, prior=bl.EqualWeight(), cost_bps=0).weights["s"]
    np.testing.assert_allclose(weights.A0, 0.1)
    assert (weights.A1 - 0.1).abs().max() > 0.01


def test_skill_is_measured_before_costs_and_the_blend_pays_them_once():
    world = World(assets=12, years=10, alpha=0.2)
    models = [Told("fast", world.forecast())]
    free, dear = (world.run(models, cost_bps=cost) for cost in (0, 200))
    pd.testing.assert_frame_equal(confidence(free), confidence(dear))
    careless = world.run(models, cost_bps=200, settings={"trading_costs": False})
    np.testing.assert_allclose(careless.weights["s"], free.weights["s"], atol=1e-9)
    prior, dear, careless = (each.summary().excess_return.s for each in (world.run([]), dear, careless))
    assert dear > prior > careless


def test_costs_are_spread_over_the_time_that_the_forecasts_last(monkeypatch):
    monkeypatch.setattr("blresearch.views.confidence.track_record._LARGEST_SIZE", np.inf)
    world = World(assets=20, years=8, spell=4, alpha=0.15)
    models = [Told("slow", world.forecast(0.1))]
    multiples = (None, 1 - 0.75**2, 0.2, 0.8)  # The forecasts' autocorrelation is 0.75.
    default, *stated = (
        world.run(models, cost_bps=100, start="2005", settings={"trading_costs": multiple})
        .summary()
        .turnover.s
        for multiple in multiples
    )
    assert stated[2] < default < stated[1]
    assert default == pytest.approx(stated[0], rel=0.05)


def test_dear_trading_favours_the_slow_model_of_two_equally_good_ones():
    world = World(assets=30, years=12, spell=12, alpha=0.06)
    quick = world.blank + world.random.normal(0, 0.06, world.blank.shape)
    world.returns += quick.shift(fill_value=0) / 12
    models = [Told("slow", world.means), Told("fast", quick)]
    free, dear = (
        confidence(world.run(models, prior=Told("prior", world.blank), cost_bps=cost)).iloc[-48:].mean()
        for cost in (0, 100)
    )
    assert dear.fast / dear.slow < free.fast / free.slow / 2


def test_stated_confidences_leave_costs_out_of_the_objective():
    world = World(years=4)
    models = [Told("m", world.forecast())]
    free, dear = (world.run(models, bl.Idzorek(0.2), cost_bps=cost).weights["s"] for cost in (0, 100))
    pd.testing.assert_frame_equal(free, dear)


def test_the_record_uses_the_years_before_the_start():
    world = World(alpha=0.4)
    models = [Told("good", world.forecast())]
    later = confidence(world.run(models, start="2009-02"))
    assert later.iloc[0, 0] > 0
    pd.testing.assert_frame_equal(later, confidence(world.run(models)).loc["2009-02":])


@pytest.mark.parametrize("scale", [1, 0.05])
def test_copies_share_one_confidence(scale):
    world = World(1, alpha=0.3)
    table = 0.04 + scale * (world.forecast(0.3) - 0.04)
    others = [Told("other", world.forecast(0.3)), Told("kin", table + world.noise(0.03 * scale))]
    copies = [Told(f"copy {number}", table) for number in range(3)]
    near = Told("near", table + world.noise(0.001 * scale))
    sets = {"one": [copies[0], *others], "three": [*others, *copies], "near": [copies[0], near, *others]}
    result = world.run(sets)
    one, three = confidence(result, "one"), confidence(result, "three")
    assert one["copy 0"].iloc[-1] > 0.02
    np.testing.assert_allclose(result.weights["three"], result.weights["one"], atol=1e-9)
    np.testing.assert_allclose(three.filter(like="copy"), one[["copy 0"] * 3] / 3, atol=1e-9)
    assert np.abs(result.weights["near"] - result.weights["one"]).max(axis=None) < 0.02
    np.testing.assert_allclose(*confidence(result, "near")[["near", "copy 0"]].T.to_numpy(), rtol=0.1)


def test_a_copy_takes_over_while_the_other_is_silent():
    world = World(alpha=0.3)
    table = world.forecast()
    stopped = table.copy()
    stopped.iloc[-12:] = np.nan
    result = world.run({"one": [Told("a", table)], "two": [Told("a", table), Told("b", stopped)]})
    np.testing.assert_allclose(
        confidence(result, "two").a[-11:], confidence(result, "one").a[-11:], rtol=0.02
    )


def test_the_order_of_assets_and_models_does_not_matter():
    world = World(2, alpha=0.3)
    models = [Told(name, world.forecast(0.3)) for name in "abc"]
    result = world.run(models)
    turned = world.run(models[::-1], returns=world.returns.iloc[:, ::-1])
    assert (confidence(result).iloc[-1] > 0).all()
    np.testing.assert_allclose(turned.weights["s"][world.returns.columns], result.weights["s"], atol=1e-9)


@pytest.mark.parametrize("lag", [0, 1, 7])
def test_later_returns_change_nothing(lag):
    world = World(years=4, per_year=252, spell=63, alpha=0.8)
    models, rule = [Told("good", world.forecast())], bl.TrackRecord(min_record="6m")
    before = confidence(world.run(models, rule, rebalance=5, lag=lag))
    # The cut falls on a review, the only date on which a result could be used too soon.
    cut = before.index[13 * 5 + -(-lag // 5)]
    changed = world.returns.copy()
    changed.loc[changed.index > cut] *= -1
    after = confidence(world.run(models, rule, returns=changed, rebalance=5, lag=lag))
    assert before.loc[cut, "good"] > 0
    pd.testing.assert_frame_equal(after.loc[:cut], before.loc[:cut], check_exact=True)
    assert after.good.iloc[-1] < before.good.iloc[-1] / 2


def test_views_equal_to_the_prior_earn_nothing_and_disturb_nothing():
    world = World(alpha=0.3)
    flat, good = world.blank + 0.04, Told("good", world.forecast())
    result = world.run({"alone": [good], "s": [Told("echo", flat + 1e-15), good]}, prior=Told("prior", flat))
    assert not confidence(result).echo.any()
    np.testing.assert_allclose(result.weights["s"], result.weights["alone"], atol=1e-12)


def test_a_tiny_tilt_stays_tiny_and_a_wild_one_is_reined_in():
    world = World(alpha=0.3)
    table = world.forecast(0.3)
    table.iloc[-6] = 0.04 + 1e-4 * world.means.iloc[-6]
    table.iloc[-3] *= 1000
    result = world.run([Told("good", table)])
    found, leverage = confidence(result).good, result.weights["s"].abs().sum(axis=1)
    assert 0 < found[table.index[-6]] < 1.5 * found[table.index[-18:-6]].max() < 1
    assert leverage[table.index[-3]] < 1.5 * leverage[table.index[-18:-6]].max()


def test_one_wild_date_does_not_silence_a_model():
    world = World(alpha=0.3)
    plain = world.forecast(0.3)
    wild = plain.copy()
    wild.iloc[-40] *= 1e4
    weights = world.run({"plain": [Told("plain", plain)], "wild": [Told("wild", wild)]}, cost_bps=0).weights
    sizes = {name: (table - table.mean()).iloc[-16:].abs().mean(axis=None) for name, table in weights.items()}
    assert sizes["wild"] > 0.85 * sizes["plain"]


def test_the_scale_of_a_forecast_does_not_change_the_weights():
    world = World(alpha=0.3)
    table = world.forecast(0.3) - 0.04
    sets = {"a": [Told("a", 0.04 + table)], "b": [Told("b", 0.04 + 4 * table)]}
    sets["timid"] = [Told("timid", 0.04 + table / 100)]
    result = world.run(sets)
    assert confidence(result, "a").a.max() > 0
    np.testing.assert_allclose(result.weights["a"], result.weights["b"], atol=1e-9)
    np.testing.assert_allclose(result.weights["a"], result.weights["timid"], atol=1e-9)
    assert confidence(result, "timid").timid.max() == pytest.approx(1)


def test_a_strong_model_that_dies_loses_four_fifths_of_its_confidence_within_four_years():
    shares = []
    for seed in range(8):
        world = World(seed, assets=30, years=14, alpha=0.15)  # A Sharpe ratio of about 3.
        table = world.forecast()
        table.iloc[120:] = 0.04 + world.noise(0.15 * 2**0.5).iloc[120:]
        found = confidence(world.run([Told("m", table)], cost_bps=0)).m
        shares.append(found.iloc[-1] / found["2010"].mean())
    assert np.median(shares) < 0.2  # Now and then a dead model has four lucky years.


def test_a_half_life_limits_the_evidence_for_a_weak_model():
    world = World(years=30, alpha=0.1)
    models, rules = [Told("m", world.forecast(0.1))], (None, bl.TrackRecord(half_life="1y"))
    lasting, fading = (confidence(world.run(models, rule, cost_bps=0)).m[-120:].mean() for rule in rules)
    assert 0 < fading < 0.7 * lasting


def test_a_singular_covariance_gives_finite_confidence():
    world = World(assets=12, alpha=0.4)
    result = world.run(
        [Told("good", world.forecast())], covariance=bl.Sample(8), prior=bl.EqualWeight(), cost_bps=0
    )
    assert np.isfinite(result.weights["s"]).all(axis=None)
    assert 0 < confidence(result).good.iloc[-1] <= 1


def test_it_beats_the_prior_on_the_industries(shared):
    views = [bl.Momentum(), bl.Reversal(), bl.HistoricalMean()]
    strategies = {
        "prior": bl.Hold(bl.MarketCap()),
        "long": bl.BlackLitterman(views=views),
        "free": bl.BlackLitterman(views=views, constraints=FREE),
    }
    scores = bl.Study(strategies).run(industries(shared)).summary()["certainty_equivalent"]
    assert min(scores["long"], scores["free"]) > scores["prior"]

from typing import Any

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markets import FREE, industries
from scipy.optimize import nnls
from scipy.stats import norm

import blresearch as bl
from blresearch.views.confidence.skill import Verdict, expected_sharpes, stakes


@bl.component
class Told:
    """Gives the row of `table` for the date; with `basket`, as a view on one column less the other."""

    name: str
    table: Any
    basket: bool = False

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

    def run(self, views, rule=None, covariance=None, returns=None, prior=None, **options):
        covariance = covariance or bl.Sample("2y")
        strategies = {
            name: bl.BlackLitterman(
                covariance=covariance,
                prior=prior or bl.EqualWeight(),
                views=models,
                confidence=rule,
                constraints=FREE,
                risk_aversion=25,
            )
            for name, models in (views if isinstance(views, dict) else {"s": views}).items()
        }
        market = bl.Market(returns=self.returns if returns is None else returns)
        return bl.Study(strategies, **options).run(market)


def confidence(result, name="s"):
    return result.table("confidence", name).pivot(index="date", columns="model", values="confidence")


def plain_chances(sharpes, years, correlations):
    """The chance that each model works, by Bayes's rule over the share of models that do."""
    ratios = norm.pdf(sharpes, 0.5, np.sqrt(1 / 9 + 1 / years)) / norm.pdf(sharpes, 0, np.sqrt(1 / years))
    parts = 1 / (correlations**16).sum(axis=1)
    counts = parts / (correlations**2 @ parts)
    chances, total = 0, 0
    for share, belief in {0: 0.5, 0.1: 0.1, 0.3: 0.1, 0.5: 0.1, 0.7: 0.1, 0.9: 0.1}.items():
        belief *= np.prod((1 - share + share * ratios) ** counts)
        chances, total = chances + belief * share * ratios / (1 - share + share * ratios), total + belief
    return chances / total


def plain_verdict(ended, per_year, rule):
    """By model: the Sharpe ratio to count on, volatility and years; and the correlations."""
    ended = pd.DataFrame(ended)
    ages = (ended.batch_end.max() - ended.batch_end) / per_year
    ended["weight"] = 0.5 ** (ages / (float(rule.half_life[:-1]) if rule.half_life else np.inf))
    ended["fresh"] = 0.5**ages
    facts, series, weights = {}, {}, {}
    for model, rows in ended.groupby("model"):
        on = rows[rows.claimed > 0]
        if on.bars.sum() < int(rule.min_record[:-1]) * per_year or len(on) < rule.min_periods:
            continue
        series[model] = pd.concat(list(on.by_bar))
        weights[model] = pd.Series(np.repeat(on.weight, on.bars).to_numpy(), series[model].index)
        bars, earned, squares = on.weight @ on.bars, on.weight @ on.earned, on.by_bar.map(lambda x: x @ x)
        years = bars / per_year
        variance = max(
            (on.weight @ squares - earned**2 / bars) / years,
            on.weight @ (on.earned - earned / on.weight.sum()) ** 2 / years,
            np.average(on.claimed, weights=on.weight * on.bars),
        )
        recent = on.fresh @ squares / (on.fresh @ on.bars) * per_year
        facts[model] = (rows.weight @ rows.net / years / variance**0.5, max(variance, recent) ** 0.5, years)
    facts = pd.DataFrame(facts, ["sharpe", "volatility", "years"], dtype=float).T
    correlations = pd.DataFrame(0.0, facts.index, facts.index)
    for one in series:
        for other in series:
            x, y, w = pd.concat([series[one], series[other], weights[one]], axis=1, join="inner").T.to_numpy()
            correlations.loc[one, other] = w @ (x * y) / np.sqrt((w @ x**2) * (w @ y**2))
    if len(facts):
        chances = plain_chances(facts.sharpe.to_numpy(), facts.years.to_numpy(), correlations.to_numpy())
        if_working = (facts.years * facts.sharpe + 4.5) / (facts.years + 9)
        facts["sharpe"] = np.minimum(np.maximum(1.5 * chances - 0.5, 0) * if_working, facts.sharpe)
    return facts[facts.sharpe > 0], correlations


def plain_confidences(facts, correlations, scales):
    facts = facts[facts.index.isin(scales)]
    if facts.empty:
        return {}
    alike = correlations.loc[facts.index, facts.index].clip(0).to_numpy()
    parts = 1 / (alike**16).sum(axis=1)
    lower = np.linalg.cholesky(alike + np.diag(9 / facts.years / parts))
    mix = nnls(lower.T, np.linalg.solve(lower, facts.sharpe))[0]
    mix *= mix @ facts.sharpe / (mix @ alike @ mix)
    wanted = np.minimum(mix / facts.volatility / pd.Series(scales)[facts.index], parts)
    return dict(wanted / max(wanted.sum(), 1))


def plain_rule(world, models, rows, lag, cost, holding_years, rule):
    """The documented method, with every period kept and every sum taken afresh."""
    returns, per_year, window = world.returns, world.per_year, 2 * world.per_year
    tilts, roots, counts, ended, answers, reviewed, verdict = [], {}, {}, [], {}, 0, None
    for row in rows:
        known = sum(later + lag <= row for later in rows[1:])
        if rows[known] - rows[reviewed] >= 0.24 * per_year:
            for number in range(reviewed, known):
                bars = returns.iloc[rows[number] + lag + 1 : rows[number + 1] + lag + 1].fillna(0)
                for model, (tilt, claimed, expected) in tilts[number].items():
                    earned = tilt @ ((1 + bars).prod() - 1)
                    traded = (tilt - (tilts[number - 1][model][0] if number else 0)).abs().sum()
                    net = earned - expected * len(bars) / per_year - cost * traded
                    ended.append(
                        {"model": model, "bars": len(bars), "claimed": claimed, "earned": earned, "net": net}
                        | {"by_bar": bars @ tilt, "batch_end": rows[known]}
                    )
            reviewed, verdict = known, plain_verdict(ended, per_year, rule)
        past = returns.iloc[row + 1 - window : row + 1].dropna(axis=1)
        covariance = past.cov() * per_year
        prior, scales = 25 * covariance.mean(axis=1), {}
        tilts.append({model.name: (world.blank.iloc[0], 0, 0) for model in models})
        for model in models:
            values = model.table.iloc[row].reindex(past.columns).dropna()
            picks = pd.DataFrame(np.eye(len(prior)), prior.index, prior.index).loc[values.index].to_numpy()
            if model.basket:
                picks, values = picks[:1] - picks[1:], values.iloc[:1] - values.iloc[1]
            if len(values):
                pull = picks.T @ np.linalg.solve(picks @ covariance @ picks.T, values - picks @ prior)
                size, name = np.sqrt(pull @ covariance @ pull), model.name
                counts[name] = counts.get(name, 0) + 1
                step = max(1 / counts[name], holding_years)
                roots[name] = (1 - step) * roots.get(name, 0) + step * size**0.5
                scales[name] = max(size, roots[name] ** 2)
                tilt = pd.Series(pull / scales[name], prior.index)
                whole = tilt.reindex(returns.columns, fill_value=0)
                tilts[-1][name] = (whole, tilt @ covariance @ tilt, tilt @ prior)
        earned = plain_confidences(*verdict, scales) if verdict else {}
        answers[returns.index[row]] = dict.fromkeys(scales, 0.0) | earned
    return pd.DataFrame(answers).T


@pytest.mark.parametrize(
    ("per_year", "rebalance", "lag", "rule"),
    [
        (12, 1, 0, bl.TrackRecord()),
        (12, 1, 2, bl.TrackRecord(half_life="6y")),
        (252, 15, 1, bl.TrackRecord(min_record="2y", min_periods=40)),
    ],
)
def test_it_follows_the_documented_method(per_year, rebalance, lag, rule):
    world = World(3, years=12 if per_year == 12 else 8, per_year=per_year, spell=per_year // 4, alpha=0.3)
    world.returns.iloc[: 3 * per_year, -1] = np.nan
    gappy, late = world.forecast(0.3), world.forecast(0.3).iloc[:, 2:]
    gappy.iloc[6 * per_year : 13 * per_year // 2] = late.iloc[: 3 * per_year] = np.nan
    models = [
        Told("gappy", gappy),
        Told("late", late),
        Told("basket", world.forecast(0.05).iloc[:, :2], basket=True),
        Told("useless", world.noise()),
    ]
    found = confidence(world.run(models, rule, rebalance=rebalance, lag=lag, cost_bps=20))
    rows = world.returns.index.get_indexer(found.index).tolist()
    wanted = plain_rule(world, models, rows, lag, 0.002, rebalance / per_year, rule)
    assert (wanted[["gappy", "late", "basket"]].max() > 0.01).all()
    np.testing.assert_allclose(found, wanted[found.columns], atol=1e-9)


def test_each_model_waits_for_its_own_record():
    world = World(alpha=0.4)
    late = world.forecast(0.1)
    late.iloc[:59] = np.nan
    models = [Told("early", world.forecast(0.1)), Told("late", late)]
    found = confidence(world.run(models))
    assert (found > 0).to_numpy().argmax(axis=0).tolist() == [36, 36 + 36]
    twice_a_year = confidence(world.run(models[:1], rebalance="6m", cost_bps=0))
    assert not twice_a_year.iloc[:12].to_numpy().any()
    assert twice_a_year.iloc[12:].to_numpy().any()


def test_the_record_uses_the_years_before_the_start():
    world = World(alpha=0.4)
    models = [Told("good", world.forecast())]
    later = confidence(world.run(models, start="2009-02"))
    assert later.iloc[0, 0] > 0
    pd.testing.assert_frame_equal(later, confidence(world.run(models)).loc["2009-02":])


@pytest.mark.parametrize("scale", [1, 0.05])
def test_copies_share_one_confidence(scale):
    world = World(1, alpha=0.3)
    prior = Told("prior", world.blank + 0.04)
    table = 0.04 + scale * (world.forecast(0.3) - 0.04)
    others = [Told("other", world.forecast(0.3)), Told("kin", table + world.noise(0.03 * scale))]
    copies = [Told(f"copy {number}", table) for number in range(3)]
    near = Told("near", table + world.noise(0.001 * scale))
    sets = {"one": [copies[0], *others], "three": [*others, *copies], "near": [copies[0], near, *others]}
    result = world.run(sets, prior=prior)
    one, three = confidence(result, "one"), confidence(result, "three")
    assert one["copy 0"].iloc[-1] > 0.02
    np.testing.assert_allclose(result.weights["three"], result.weights["one"], atol=1e-9)
    np.testing.assert_allclose(three.filter(like="copy"), one[["copy 0"] * 3] / 3, atol=1e-9)
    assert np.abs(result.weights["near"] - result.weights["one"]).max(axis=None) < 0.02
    np.testing.assert_allclose(*confidence(result, "near")[["near", "copy 0"]].T.to_numpy(), atol=0.005)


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
    result = world.run([Told("good", table)], prior=Told("prior", world.blank + 0.04))
    found, leverage = confidence(result).good, result.weights["s"].abs().sum(axis=1)
    assert 0 < found[table.index[-6]] < 1.5 * found[table.index[-18:-6]].max() < 1
    assert leverage[table.index[-3]] < 1.5 * leverage[table.index[-18:-6]].max()


def test_the_scale_of_a_forecast_does_not_change_the_weights():
    world = World(alpha=0.3)
    table = world.forecast(0.3) - 0.04
    sets = {"a": [Told("a", 0.04 + table)], "b": [Told("b", 0.04 + 4 * table)]}
    result = world.run(sets, prior=Told("prior", world.blank + 0.04))
    assert 0 < confidence(result, "a").a.max() < 1
    np.testing.assert_allclose(result.weights["a"], result.weights["b"], atol=1e-9)


def test_costs_take_away_the_confidence_of_a_fast_model():
    world = World(alpha=0.3)
    models = [Told("fast", world.forecast())]
    free, dear = (confidence(world.run(models, cost_bps=cost)).fast for cost in (0, 300))
    assert free.iloc[-1] > 0.1
    assert not dear.any()


def test_a_half_life_drops_a_model_that_stopped_working():
    world = World(years=30, alpha=0.3)
    table = world.forecast()
    table.iloc[12 * 12 :] = world.noise(0.3).iloc[12 * 12 :]
    rules = (None, bl.TrackRecord(half_life="3y"))
    lasting, fading = (confidence(world.run([Told("m", table)], rule, cost_bps=0)).m for rule in rules)
    assert fading["2012"].min() > 0.1
    assert fading[-60:].mean() < lasting[-60:].mean() / 2


def test_a_singular_covariance_gives_finite_confidence():
    world = World(assets=12, alpha=0.4)
    result = world.run([Told("good", world.forecast())], covariance=bl.Sample(8), cost_bps=0)
    assert np.isfinite(result.weights["s"]).all(axis=None)
    assert 0 < confidence(result).good.iloc[-1] <= 1


def test_a_lucky_model_among_many_failures_is_doubted():
    def expected(others):
        sharpes = np.array([0.6, *others])
        return expected_sharpes(sharpes, np.full(len(sharpes), 10.0), np.eye(len(sharpes)))[0]

    assert expected([0.0] * 20) < expected([0.0]) < expected([]) < expected([0.8]) < 0.6
    assert expected([0.0] * 20) == 0


@settings(max_examples=100)
@given(st.integers(0, 2**32), st.integers(1, 12))
def test_stakes_are_bounded_and_blind_to_copies_for_any_record(seed, size):
    random = np.random.default_rng(seed)
    # Correlations over unequal records need not form a valid matrix.
    upper = np.triu(random.choice([-0.99, 0.0, 0.4, 0.99], (size, size)), 1)
    correlations = upper + upper.T + np.eye(size)
    sharpes, years = random.normal(0.5, 3, size), random.uniform(1, 200, size)

    def staked(order):
        alike = correlations[np.ix_(order, order)]
        expected = expected_sharpes(sharpes[order], years[order], alike)
        verdict = Verdict(order, expected, np.ones(len(order)), years[order], alike)
        kept = np.flatnonzero(expected > 0)
        return np.bincount(order[kept], stakes(verdict, kept)[0], size)

    once = staked(np.arange(size))
    assert (once >= 0).all()
    assert not once[sharpes <= 0].any()
    assert once.sum() <= 2 * sharpes.clip(0).sum()
    np.testing.assert_allclose(staked(random.permutation([*range(size), 0, 0, size - 1])), once, atol=1e-8)


def test_it_beats_the_prior_on_the_industries(shared):
    views = [bl.Momentum(), bl.Reversal(), bl.HistoricalMean()]
    strategies = {
        "prior": bl.Hold(bl.MarketCap()),
        "long": bl.BlackLitterman(views=views),
        "free": bl.BlackLitterman(views=views, constraints=FREE),
    }
    scores = bl.Study(strategies).run(industries(shared)).summary()["certainty_equivalent"]
    assert min(scores["long"], scores["free"]) > scores["prior"]

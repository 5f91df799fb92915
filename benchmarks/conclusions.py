"""How often each conclusion about a model is drawn, in simulated worlds where the truth is known.

    python benchmarks/conclusions.py [--runs 300] [WORLD ...]

Each world returns some conclusions. One that starts with "false" is wrong there, and the others are right.
docs/conclusions.md has the results.
"""

import argparse
import warnings
import zlib

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import blresearch as bl

WORLDS = {}


def world(play):
    WORLDS[play.__name__] = play
    return play


def dated(values):
    values = np.reshape(values, (len(values), -1))
    dates = pd.date_range("1960-01-31", periods=len(values), freq="ME")
    return pd.DataFrame(values, dates).add_prefix("S")


def slow(random, months, assets=1, persistence=0.7):
    """An autoregression with a variance of 1."""
    shocks = random.standard_normal((months, assets))
    shocks[1:] *= np.sqrt(1 - persistence**2)
    return dated(lfilter([1], [1, -persistence], shocks, axis=0))


def shocks(random, months, assets=1):
    """Fat tails, and volatility that comes in spells. The variance is about 1."""
    spells = np.exp(0.3 * slow(random, months, 1, 0.9).to_numpy() - 0.09)
    return dated(spells * random.standard_t(5, (months, assets)) * np.sqrt(0.6))


def stocks(random, skill, common=0.0):
    """Returns with a premium and unequal betas. `skill` and `common` are ICs with the next month."""
    months, assets = skill.shape
    market = 0.007 + 0.04 * (shocks(random, months) + (common + 0 * skill[["S0"]]).shift().fillna(0))
    own = 0.06 * (skill.shift().fillna(0) + shocks(random, months, assets))
    return (own + 0.007 + (market.to_numpy() - 0.007) * random.uniform(0.6, 1.4, assets)).clip(-0.9)


def index(random, months, skill=0.0):
    skill = (skill + dated(np.zeros(months))).shift().fillna(0)
    return (0.008 + 0.04 * (skill + shocks(random, months))).clip(-0.9)


def on_all(call, returns):
    return pd.DataFrame(dict.fromkeys(returns.columns, call["S0"]))


def evaluated(returns, horizons="1m", **models):
    return bl.evaluate(models, bl.Market(returns=returns), horizons).strongest()


def scored(returns, **forecasts):
    """The scorecard of a study that takes the `forecasts` as excess returns."""
    views = [bl.Signal(name, units="excess") for name in forecasts]
    free = bl.Constraints(long_only=False)
    strategy = bl.BlackLitterman(
        bl.LedoitWolf(36), bl.EqualWeight(), views, bl.Idzorek(0.01), constraints=free
    )
    return (
        bl.Study({"s": strategy})
        .run(bl.Market(returns=returns, signals=forecasts))
        .scorecard.set_index("model")
    )


def alarms(rows):
    """For models that are all useless: whether each sentence is said of any of them."""
    return {
        "false earned or redundant": rows.status.isin(["earned", "redundant"]).any(),
        "false faded": (rows.status == "faded").any(),
        "false wrong way": (rows.t_statistic <= -rows.required_t).any(),
        "false too good": rows.too_good.any(),
    }


def statuses(row, right):
    wrong = [each for each in ("earned", "redundant", "faded") if each != right]
    return {right: row.status == right} | {f"false {each}": row.status == each for each in wrong}


@world
def trend(random):
    return alarms(evaluated(index(random, 480), model=dated(np.arange(480.0) ** 2)))


@world
def random_walk(random):
    return alarms(evaluated(index(random, 480), model=shocks(random, 480).cumsum()))


def valuation_ratio(random, months, horizons):
    returns = index(random, months)
    return alarms(evaluated(returns, horizons, model=(0.007 - np.log1p(returns)).cumsum()))


WORLDS["valuation"] = lambda random: valuation_ratio(random, 480, "1m")
WORLDS["valuation_short"] = lambda random: valuation_ratio(random, 96, "1m")
WORLDS["valuation_overlapping"] = lambda random: valuation_ratio(random, 480, "12m")


@world
def noise_short(random):
    return alarms(evaluated(stocks(random, dated(np.zeros((36, 20)))), model=slow(random, 36, 20)))


@world
def noise_in_both_parts(random):
    signal = slow(random, 180, 6) + shocks(random, 180).cumsum().to_numpy()
    return alarms(evaluated(stocks(random, 0 * signal), model=signal))


@world
def noise_on_a_pair(random):
    returns = stocks(random, dated(np.zeros((240, 2))))
    return alarms(evaluated(returns, model=-np.log1p(returns).cumsum()))


@world
def twenty_noises(random):
    """Half are flags, and a quarter start late."""
    models = [slow(random, 144, 20) for _ in range(20)]
    models = [(each > 0.8) * 1.0 if at % 2 else each.iloc[at % 4 * 40 :] for at, each in enumerate(models)]
    returns = stocks(random, dated(np.zeros((144, 20))))
    return alarms(evaluated(returns, **{f"m{at}": each for at, each in enumerate(models)}))


@world
def unpriced_factor(random):
    """A lasting exposure to a factor that earns nothing, at three horizons."""
    exposure = slow(random, 240, 30, 0.99)
    returns = stocks(random, 0.4 * exposure * shocks(random, 240).to_numpy())
    return alarms(evaluated(returns, ["1m", "3m", "12m"], model=exposure))


@world
def noise_against_a_wrong_prior(random):
    """In a study. The prior rewards beta and the market does not, so a flat forecast is nearer the truth."""
    noise = 0.05 + 0.003 * slow(random, 180, 20)
    return alarms(scored(stocks(random, 0 * noise), model=noise))


@world
def selection(random):
    signal = slow(random, 180, 40)
    rows = evaluated(stocks(random, 0.06 * signal), model=signal, reverse=-signal)
    return statuses(rows.loc["model"], "earned") | {
        "reverse points the wrong way": rows.t_statistic["reverse"] <= -rows.required_t["reverse"],
        "false too good": rows.too_good.any(),
    }


@world
def late_flag(random):
    """A 0/1 flag with the last eight years only, beside a longer record."""
    flag, other = (slow(random, 240, 40) > 0.5) * 1.0, slow(random, 240, 40)
    rows = evaluated(stocks(random, 0.2 * (flag - 0.3) + 0.06 * other), model=flag.iloc[144:], other=other)
    return statuses(rows.loc["model"], "earned")


@world
def drifting_timing(random):
    call = slow(random, 480)
    row = evaluated(index(random, 480, 0.2 * call), model=call + dated(np.linspace(0, 8, 480))).loc["model"]
    return statuses(row, "earned") | {"false too good": row.too_good}


@world
def slow_timing(random):
    """A call with a half-life of three years, strong enough for a t-statistic of 3 if its mean were known."""
    call = slow(random, 720, 1, 0.98)
    return statuses(evaluated(index(random, 720, 0.11 * call), model=call).loc["model"], "earned")


@world
def one_long_cycle(random):
    """As strong, but most of the call is one rise and fall over the whole history, as with interest rates."""
    call = 0.4 * slow(random, 720, 1, 0.98) - 1.3 * dated(np.cos(np.linspace(0, 2 * np.pi, 720)))
    return statuses(evaluated(index(random, 720, 0.11 * call), model=call).loc["model"], "earned")


@world
def one_call_on_eight(random):
    """In a study, with noise between the assets."""
    call = slow(random, 300)
    returns = stocks(random, dated(np.zeros((300, 8))), 0.3 * call)
    row = scored(returns, model=0.05 + 0.03 * (on_all(call, returns) + 0.5 * slow(random, 300, 8))).loc[
        "model"
    ]
    return statuses(row, "earned") | {"false too good": row.too_good}


@world
def noisy_copy(random):
    signal = slow(random, 240, 40)
    rows = evaluated(stocks(random, 0.08 * signal), good=signal, model=signal + 0.8 * slow(random, 240, 40))
    return statuses(rows.loc["model"], "redundant") | {"the original earned": rows.status["good"] == "earned"}


@world
def late_copy(random):
    signal = slow(random, 240, 40)
    copy = (signal + 0.5 * slow(random, 240, 40)).iloc[120:]
    return statuses(
        evaluated(stocks(random, 0.08 * signal), good=signal, model=copy).loc["model"], "redundant"
    )


@world
def timing_copy(random):
    call = slow(random, 600)
    rows = evaluated(index(random, 600, 0.22 * call), good=call, model=call + 0.6 * slow(random, 600))
    return {
        "one is kept": (rows.status == "earned").sum() == 1,
        "false both earned": (rows.status == "earned").all(),
    }


@world
def related_but_distinct(random):
    """Two signals that correlate 0.5, and that each have skill of their own."""
    first = slow(random, 240, 40)
    second = 0.5 * first + np.sqrt(0.75) * slow(random, 240, 40)
    rows = evaluated(stocks(random, 0.05 * (first + second)), first=first, second=second)
    return {
        "both earned": (rows.status == "earned").all(),
        "false redundant": (rows.status == "redundant").any(),
    }


def dying(random, dead_years, skill):
    signal, end = slow(random, 300, 40), 300 - 12 * dead_years
    row = evaluated(stocks(random, skill * signal * (np.arange(300) < end)[:, None]), model=signal).loc[
        "model"
    ]
    found = statuses(row, "faded")
    if row.status == "faded":
        found["dated within two years"] = abs((row.faded_since - signal.index[end]).days) <= 731
    return found


WORLDS["dead_ten_years"] = lambda random: dying(random, 10, 0.1)
WORLDS["dead_three_years"] = lambda random: dying(random, 3, 0.1)
WORLDS["weak_and_dead_ten_years"] = lambda random: dying(random, 10, 0.05)


@world
def growing_universe(random):
    """Steady skill, among 8 assets and later 60."""
    signal = slow(random, 240, 60)
    model = signal.mask((np.arange(240) < 100)[:, None] & (np.arange(60) >= 8))
    return statuses(evaluated(stocks(random, 0.05 * signal), model=model).loc["model"], "earned")


@world
def years_needed(random):
    """A weak model that is unproven after ten years. Is it proven after the further years that were named?"""
    signal = slow(random, 840, 20)
    returns = stocks(random, 0.03 * signal)
    wait = evaluated(returns.iloc[:120], model=signal.iloc[:120]).years_needed["model"]
    if not wait <= 60:
        return {}
    months = 120 + max(round(12 * wait), 1)
    return {
        "proven by then": evaluated(returns.iloc[:months], model=signal.iloc[:months]).status["model"]
        == "earned"
    }


def ablated(random, skill, confidence):
    """The t-statistics of what three models add, over the bar. Only the first may have skill."""
    signals = {name: slow(random, 156, 20) for name in ("first", "second", "third")}
    views = [bl.Score(name, name=name) for name in signals]
    limits = bl.Constraints(long_only=False, max_tracking_error=0.02)
    blend = bl.BlackLitterman(bl.LedoitWolf(36), bl.EqualWeight(), views, confidence, constraints=limits)
    strategies = {name: each for name, each in bl.ablate("s", blend).items() if len(each.views) > 1}
    market = bl.Market(returns=stocks(random, skill * signals["first"]), signals=signals)
    rows = bl.Study(strategies, cost_bps=0).run(market).table("scorecard", "s")
    return rows.adds_t_statistic / rows.required_t


def nothing_added(random, confidence):
    ratios = ablated(random, 0.0, confidence)
    return {"false adds": (ratios >= 1).any(), "false subtracts": (ratios <= -1).any()}


WORLDS["nothing_added_stated"] = lambda random: nothing_added(random, bl.Idzorek(0.1))
WORLDS["nothing_added_learnt"] = lambda random: nothing_added(random, bl.TrackRecord())
WORLDS["added"] = lambda random: {"adds": ablated(random, 0.08, bl.TrackRecord()).iloc[0] >= 1}


@world
def look_ahead(random):
    """Five years of next month's returns under noise as large as they are, and of their average."""
    returns = stocks(random, dated(np.zeros((61, 10))))
    coming = returns.shift(-1)
    call = on_all(dated(coming.mean(axis=1).to_numpy()), returns)
    rows = evaluated(returns, each=coming + 0.06 * slow(random, 61, 10), call=call)
    return {"each asset's flagged": rows.too_good["each"], "the same call flagged": rows.too_good["call"]}


def decaying(random, years):
    signal = slow(random, 240, 100, 0.5 ** (1 / 12 / years))
    row = evaluated(stocks(random, signal * random.normal(0.05, 0.05, (240, 1))), model=signal).loc["model"]
    return {
        "within a factor of two": years / 2 < row.half_life < 2 * years,
        "in its interval": row.half_life_low <= years <= row.half_life_high,
    }


WORLDS["half_life_two_months"] = lambda random: decaying(random, 1 / 6)
WORLDS["half_life_one_year"] = lambda random: decaying(random, 1.0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", help=", ".join(WORLDS))
    parser.add_argument("--runs", type=int, default=300)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.worlds or WORLDS:
        random = np.random.default_rng(zlib.crc32(name.encode()))
        rates = pd.DataFrame([WORLDS[name](random) for _ in range(arguments.runs)]).astype(float).mean()
        print(f"{name}: " + "; ".join(f"{what} {rate:.1%}" for what, rate in rates.items()), flush=True)


if __name__ == "__main__":
    main()

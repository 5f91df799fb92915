"""Seeded, sensible combinations of features, each on a small and awkward market."""

import numpy as np
import pandas as pd
from markets import ESTIMATORS, hedged_returns

import blresearch as bl
from blresearch.risk.spiked import factored_correlation

WINDOW = 24
CATEGORY = ["Energy", "Banks", "Tech"]


@bl.component
class FactoredDefault(bl.ShrunkCorrelation):
    """What the default risk model is on many assets, but on few."""

    def estimate(self, moments, periods_per_year):
        return factored_correlation(moments, periods_per_year, self.factors)


RISK_MODELS = [*ESTIMATORS, bl.ShrunkCorrelation, "SuppliedRisk", *["FactorRisk", FactoredDefault] * 2]


class Dice:
    """Draws by name, so that a choice does not depend on the choices that were made before it."""

    def __init__(self, seed):
        self.seed, self.chosen = seed, {}

    def random(self, name):
        return np.random.default_rng([self.seed, *name.encode()])

    def pick(self, name, *options):
        self.chosen[name] = options[self.random(name).integers(len(options))]
        return self.chosen[name]

    def chance(self, name, probability):
        happens = self.random(name).random() < probability
        if happens:
            self.chosen[name] = True
        return happens


class Case:
    """One market and one study. `build` gives them as they are, or with their inputs changed."""

    def __init__(self, seed):
        self.dice = dice = Dice(seed)
        self.risk_model = dice.pick("covariance", *RISK_MODELS)
        # Under a vendor's model, scenarios wait for a year of bars, which would make the market long.
        frequencies = ["ME"] if self.risk_model == "SuppliedRisk" else ["ME", "ME", "W-FRI", "B"]
        self.frequency = dice.pick("frequency", *frequencies)
        schedules = {
            "ME": [("1m", 44), ("1m", 56), ("3m", 70), (2, 56)],
            "W-FRI": [("1w", 44), ("1m", 90)],
            "B": [(1, 42), ("1w", 90), ("1m", 200)],
        }
        self.rebalance, bars = dice.pick("rebalance", *schedules[self.frequency])
        returns = hedged_returns(
            seed,
            dice.pick("assets", 5, 6, 8),
            bars,
            self.frequency,
            hedges=dice.pick("hedges", 0.0, 0.2, 0.4),
            spread=dice.pick("spread", 0.2, 1.0),
            tails=dice.pick("tails", 3, 30),
            crash=dice.chance("crash", 0.3),
        )
        self.names, self.dates = list(returns), returns.index
        self.tables = self._tables(returns.clip(-0.6, 0.6))

    def __repr__(self):
        return f"Case({self.dice.seed}): {self.dice.chosen}"

    def _tables(self, returns):
        """Every dated input. The first three assets always have prices."""
        dice, random, bars = self.dice, self.dice.random("tables"), len(returns)
        whole = 50 * (1 + returns).cumprod()

        def noise(index, mean, deviation):
            return pd.DataFrame(
                random.normal(mean, deviation, (len(index), len(self.names))), index, self.names
            )

        prices, volumes, members = whole.copy(), 1e7 * np.exp(noise(self.dates, 0, 0.5)), whole > 0
        for column, name in enumerate(self.names[3:], 3):
            row = int(random.integers(WINDOW - 8, bars - 4))
            fate = dice.pick(name, None, "lists", "delists", "halts", "gap", "no volume", "joins", "leaves")
            holes = {
                "lists": (0, row),
                "delists": (row, bars),
                "halts": (row, row + 1),
                "gap": (row, row + 7),
            }
            prices.iloc[slice(*holes.get(fate, (0, 0))), column] = np.nan
            volumes.iloc[row if fate == "no volume" else bars :, column] = 0.0
            members.iloc[slice(*{"joins": (0, row), "leaves": (row, bars)}.get(fate, (0, 0))), column] = False
        # Calendar month ends, some of which are Sundays.
        months = pd.date_range(self.dates[0] - pd.offsets.MonthEnd(), self.dates[-1], freq="ME")
        forecasts = noise(self.dates, 0.05, 0.06)
        return {
            "prices": prices,
            "caps": (prices * random.uniform(1e7, 5e7, len(self.names))),
            "volumes": volumes.where(prices.notna()),
            "members": members,
            "cash_rate": pd.Series(random.uniform(0.01, 0.04, len(months)), months),
            "signal": noise(self.dates, 0, 0.02).cumsum() / 4 + 0.05,
            "forecasts": forecasts.where(random.random(forecasts.shape) > 0.15),
            "max_weight": noise(months, 0.6, 0.05),
            "cost_bps": noise(months, 15, 2).abs(),
            "exposures": noise(months, 1, 0.4),
            "specific": noise(months, 0, 0.1).rpow(np.e) * 12 * returns.iloc[:WINDOW].var(),
            "fx": np.exp(noise(self.dates, 0, 0.01).cumsum())["A0"],
        }

    def build(self, *, until=None, order=None, scales=1.0, views=True):
        """The study and the market.

        `until` drops every input's later rows, `order` is that of all columns and dicts, and `scales`
        multiplies the prices. Without `views` it has none, and no limit that could keep it from its prior.
        """
        dice, names = self.dice, order or self.names
        tables = {name: table.loc[:until] for name, table in self.tables.items()}
        tables["prices"] = tables["prices"] * scales
        tables = {name: table[names] if table.ndim == 2 else table for name, table in tables.items()}
        conversion = {
            "currencies": {name: ["USD", "EUR"][int(name[1:]) % 2] for name in names},
            "base_currency": "EUR",
            "fx": {"EURUSD": tables["fx"]},
            "hedge": dice.pick("hedge", 0, 1, {"USD": 0.5, "A0": 1}),
            "foreign_cash_rates": {"USD": 2 * tables["cash_rate"]},
        }
        market = bl.Market(
            tables["prices"],
            caps=tables["caps"],
            volumes=tables["volumes"],
            volumes_in="value",
            members=tables["members"],
            cash_rate=tables["cash_rate"],
            signals={"signal": tables["signal"]},
            categories={"sector": {name: CATEGORY[int(name[1:]) % 3] for name in names}},
            delisting_returns=dice.pick("delisting_returns", None, -0.3),
            **(conversion if dice.chance("currencies", 0.2) else {}),
        )
        capital = dice.pick("capital", None, None, 1e4, 2e7)
        settings = {
            "rebalance": self.rebalance,
            "rebalance_offset": dice.pick("offset", 0, 0, 1) if self.rebalance in ("3m", 2) else 0,
            "lag": dice.pick("lag", 0, 0, 1, 2),
            "cost_bps": {"none": 0, "flat": 10, "dated": tables["cost_bps"]}[
                dice.pick("cost_bps", "none", "flat", "dated")
            ],
            "capital": capital,
            **dice.pick("fees", {}, {}, {"borrow_bps": 50, "financing_bps": 80}),
        }
        return bl.Study(self._strategies(tables, names, capital, views), **settings), market

    def _strategies(self, tables, names, capital, has_views):
        dice, risk = self.dice, self._risk(tables)
        kind = dice.pick("kind", *["blend"] * 6, "pooled", "plug-in", "plug-in", "least variance", "hold")
        prior, band = self._prior(names, kind), dice.pick("band", None, None, 0.02)
        flat = isinstance(prior, bl.Cash)
        if not has_views:
            kind = kind if kind == "pooled" else "blend"
        if kind == "hold":
            return {"it": bl.Hold(prior, risk, band=band)}
        limits = self._budget(flat, has_views) | (self._limits(tables, capital, flat) if has_views else {})
        if not has_views and dice.chance("max_tracking_error", 0.25):
            limits["max_tracking_error"] = 0.03
        goal = {} if kind == "least variance" else self._goal(limits, flat, has_views)
        caps_risk = "target_volatility" in goal or {"max_volatility", "max_cvar"} & limits.keys()
        if caps_risk and "fully_invested" not in limits and not flat and dice.chance("cash for risk", 0.7):
            limits.setdefault("min_cash", 0)
        resampled = has_views and kind != "least variance" and "objective" not in goal
        resampled = resampled and dice.chance("resampled", 0.1)
        settings = {"constraints": bl.Constraints(**limits), "on_failure": "hold", **goal}
        resampled = resampled and not settings["constraints"].discrete
        settings["band"] = None if resampled else band
        if kind == "blend":
            views = self._views(tables) if has_views else []
            if views:
                settings["confidence"] = self._confidence()
            risk_kind = dice.pick("risk", "covariance", "covariance", "predictive") if views else "covariance"
            strategy = bl.BlackLitterman(risk, prior, views, risk=risk_kind, **settings)
        elif kind == "pooled":
            views = [bl.View({"A0": 1, "A1": -1}, 0.01, confidence=0.5)] if has_views else []
            strategy = bl.EntropyPooling(risk, prior, views, **settings)
        elif kind == "plug-in":
            strategy = bl.MeanVariance(risk, self._views(tables)[:1], benchmark=prior, **settings)
        else:
            strategy = bl.MinimumVariance(risk, benchmark=prior, **settings)
        if resampled:
            strategy = bl.Resampled(strategy, draws=3, band=band)
        return {"it": strategy} | ({} if has_views else {"prior": bl.Hold(prior, risk, band=band)})

    def _risk(self, tables):
        kind = self.risk_model
        if kind == "FactorRisk":
            factors = self.dice.pick("factors", {}, {"categories": ["sector"]}, {"styles": ["signal"]})
            return bl.FactorRisk(
                window=WINDOW, statistical=self.dice.pick("statistical", 0, 2, 15), **factors
            )
        if kind == "SuppliedRisk":
            exposures = tables["exposures"].stack().rename_axis(["date", "asset"]).rename("market")
            common = pd.DataFrame({"date": tables["exposures"].index, "factor": "market", "market": 0.01})
            return bl.SuppliedRisk(
                exposures.reset_index(), common, specific_variance=tables["specific"], periods_per_year=1
            )
        return kind(window=WINDOW, min_history=self.dice.pick("min_history", None, 14))

    def _prior(self, names, kind):
        weights = {"A0": 0.4, "A1": 0.3, "A2": 0.2}
        priors = {
            "caps": bl.MarketCap(),
            "equal": bl.EqualWeight(),
            "parity": bl.RiskParity(),
            "inverse volatility": bl.InverseVolatility(),
            "policy": bl.FixedWeights({name: weights[name] for name in names if name in weights}),
            "levered": bl.Levered(bl.RiskParity(), 0.05, max_leverage=1.5),
        }
        if kind in ("blend", "plug-in"):
            priors["cash"] = bl.Cash()
        return priors[self.dice.pick("prior", "caps", "equal", *priors)]

    def _budget(self, flat, has_views):
        levered = self.dice.chosen["prior"] == "levered"
        if flat:
            return self.dice.pick("budget", {"long_only": False, "max_leverage": 2}, {"min_cash": 0})
        room = {"min_cash": -0.5 if levered else 0}
        free = {"long_only": False, "fully_invested": False, "max_leverage": 3}
        return self.dice.pick("budget", {}, {}, room, room, {"long_only": False, "max_leverage": 2}, free)

    def _limits(self, tables, capital, flat):
        options = {
            "max_weight": tables["max_weight"] if self.dice.chance("dated", 0.5) else 0.5,
            "max_active_weight": 0.15,
            "groups": bl.Group("sector", min_weight=-0.1, max_weight=0.1, relative=True),
            "exposures": {"beta": bl.Exposure("beta", low=-0.1, high=0.1, relative=True)},
            "max_turnover": 0.15,
            "max_trade": 0.06,
            "max_tracking_error": 0.03,
            "max_volatility": 0.1,
            "max_cvar": 0.08,
        }
        if capital:
            options |= {"max_participation": 0.3, "max_ownership": 0.05}
        limits = {name: value for name, value in options.items() if self.dice.chance(name, 0.2)}
        discrete = {"max_assets": 4, "min_position": 0.07, "min_trade": 0.02}
        limits |= {name: value for name, value in discrete.items() if self.dice.chance(name, 0.07)}
        if "max_tracking_error" in limits or "max_volatility" in limits:
            limits["calibrate"] = self.dice.pick("calibrate", None, None, True, False)
        return limits

    def _goal(self, limits, flat, has_views):
        goals = [{}, {}, {}, {"trading_costs": True}, {"trading_costs": 0.25}, {"objective": "max_sharpe"}]
        if has_views:
            goals += [{"target_volatility": 0.08}] + [{"objective": "min_cvar"}] * ("max_cvar" not in limits)
        return self.dice.pick("goal", *goals)

    def _views(self, tables):
        complete = self.dice.pick("complete", True, False)
        options = {
            "momentum": lambda: bl.Momentum(12, 1),
            "reversal": lambda: bl.Reversal(3),
            "signal": lambda: bl.Signal("signal", units="excess"),
            "score": lambda: bl.Score("signal", window=12),
            "table": lambda: bl.ForecastTable(tables["forecasts"], units="excess", complete=complete),
            "long table": lambda: bl.ForecastTable(
                _long(tables["forecasts"].iloc[::3]),
                units="excess",
                complete=complete,
            ),
            "view": lambda: bl.View({"A0": 1, "A3": -1}, 0.03),
            "sector view": lambda: bl.View("Banks", 0.08, confidence=0.4),
            "sheet": lambda: bl.ForecastTable(_sheet(tables["forecasts"]), stated=True),
            "regression": lambda: bl.Regression(features=["signal"], horizon=1, window=18, refit=6),
            "combined": lambda: bl.Combine([bl.Momentum(6, 1), "signal"], volatility_window=12),
        }
        chosen = [self.dice.pick("views", *options), self.dice.pick("more views", *options, *[None] * 9)]
        return [options[name]() for name in dict.fromkeys(chosen) if name]

    def _confidence(self):
        rules = {
            "HeLitterman": bl.HeLitterman(),
            "Idzorek": bl.Idzorek(0.3),
            "Proportional": bl.Proportional(0.2),
        }
        if not {self.dice.chosen["views"], self.dice.chosen["more views"]} & {"view", "sector view", "sheet"}:
            rules |= {"TrackRecord": bl.TrackRecord(min_record=6, min_periods=4), "Haesen": bl.Haesen(0.2)}
        return (rules | {None: None})[self.dice.pick("confidence", None, *rules)]


def _sheet(table):
    """A committee that meets now and then, and states a conviction only at its later meetings."""
    values = table["A1"].iloc[::7].fillna(0.02)
    convictions = [None if meeting < 4 else "high" for meeting in range(len(values))]
    return pd.DataFrame(
        {"date": values.index, "asset": "A1 - A2", "value": values.array, "conviction": convictions}
    )


def _long(table):
    return table.stack().dropna().rename_axis(["date", "asset"]).rename("value").reset_index()

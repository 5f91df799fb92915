"""A run's settings in the field's words, for readers who know no class or argument of the library."""

import re

import pandas as pd

from blresearch.results import Record

_COMPONENTS = {
    "BayesStein": "Bayes-Stein means",
    "BestOf": "the recent best of other strategies",
    "BlackLitterman": "Black-Litterman",
    "Cash": "cash",
    "ConstantCorrelation": "constant-correlation shrinkage",
    "EntropyPooling": "entropy pooling",
    "EqualWeight": "equal weights",
    "Exponential": "exponentially weighted covariance",
    "FactorModel": "factor premia",
    "FactorRisk": "factor model",
    "Fitted": "an outside optimiser's weights",
    "FixedWeights": "fixed weights",
    "ForecastError": "from each view's past errors",
    "Given": "stated variances",
    "Haesen": "a fixed ratio of views to prior",
    "HeLitterman": "each view as certain as the prior",
    "Hold": "passive",
    "Idzorek": "imposed",
    "Index": "an index",
    "InverseVolatility": "inverse-volatility weights",
    "LedoitWolf": "Ledoit-Wolf shrinkage",
    "Levered": "levered",
    "MarketCap": "market-cap weights",
    "MeanVariance": "mean-variance",
    "MinimumVariance": "minimum variance",
    "Nonlinear": "nonlinear shrinkage",
    "NonlinearCorrelation": "nonlinear shrinkage of correlations",
    "Proportional": "in proportion to each view's variance",
    "Resampled": "resampled optimisation",
    "RiskParity": "risk parity",
    "Sample": "sample covariance",
    "ScikitLearn": "a scikit-learn estimator",
    "ShrunkCorrelation": "shrunk correlations",
    "SingleIndex": "single-index shrinkage",
    "SuppliedRisk": "a supplied risk model",
    "TrackRecord": "earned from each model's track record",
}
_LIMITS = {
    "band": "no-trade band",
    "calibrate": "risk limits calibrated to realised risk",
    "cvar_horizon": "CVaR over a set horizon",
    "cvar_level": "CVaR level",
    "exposures": "limits on exposures",
    "groups": "limits on groups",
    "long_only": "no short sales",
    "max_assets": "maximum number of positions",
    "max_cvar": "maximum CVaR",
    "max_leverage": "maximum gross exposure",
    "max_ownership": "maximum share of a company",
    "max_participation": "maximum share of daily volume",
    "max_turnover": "maximum two-way turnover",
}
_UNITS = {"d": "day", "w": "week", "m": "month", "y": "year"}
# A class begins a label, or follows a sign. What stands within braces is the user's own.
_PARTS = re.compile(r"(\{[^{}]*\})|(?:^|(?<=[=+])|(?<= under ))([A-Z]\w+)|(\w+)=|(?<==)([\d.]+)([dwmy])\b|\(")
_MODEL = re.compile(r"(?:^|(?<=, ))[A-Z]\w+\(\w+=(?:[^()]|\([^()]*\))*\)(?=$|, )")
_WEIGHT = re.compile(r": (-?\d[\d.]*(?:e-\d+)?)(?=$|, )")


def component(label: str) -> str:
    """ "Sample(window=5y)" as "sample covariance (window 5 years)". A user's class keeps its name."""

    def words(part: re.Match[str]) -> str:
        own, kind, setting, number, unit = part.groups()
        if kind:
            return _COMPONENTS.get(kind, kind)
        if setting:
            return "" if setting == "weights" else f"{setting.replace('_', ' ')} "
        if own and label.endswith("weights=", 0, part.start()):
            return _WEIGHT.sub(lambda size: f" {_percent(size[1])}", own[1:-1])
        return length(float(number), _UNITS[unit]) if unit else own[1:-1] if own else " ("

    if imposed := re.fullmatch(r"Idzorek\(confidence=([\d.e-]+)\)", label):
        return f"imposed, at {_percent(imposed[1])}"
    return _PARTS.sub(words, label)


def model(names: str) -> str:
    """ "Momentum(lookback=6m)" as "Momentum (lookback 6 months)", in a list too. Others stay as typed."""
    return _MODEL.sub(lambda name: component(name[0]), names)


def scorecard(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of a scorecard by model, with each model's name in words."""
    return rows.rename(index=model).assign(held_by=rows.held_by.map(model, na_action="ignore").to_numpy())


def limit(name: str) -> str:
    """ "max_weight=0.2" as "maximum weight 20%". The name of a group or an exposure stays as it is."""
    if not (found := re.fullmatch(r"([a-z_]+)(?:=([-+.\de]+))?( exceeded)?", name)):
        return name
    setting, size, exceeded = found.groups("")
    words = _LIMITS.get(setting) or re.sub("^(max|min)_", r"\1imum ", setting).replace("_", " ")
    return words + (f" {_percent(size)}" if size else "") + exceeded


def _percent(decimal: str) -> str:
    return f"{100 * float(decimal):g}%"


def benchmark(record: Record, name: str) -> str:
    """What readers see for an entry of the summary's `benchmark`: a strategy, an index or a rule."""
    if name in record.names.labels or isinstance(record.manifest["study"]["benchmark"], dict):
        return record.names.labels.get(name, name)
    return component(name)


def length(number: float, unit: str) -> str:
    """Such as "1 year" and "2.5 years". `unit` may be the letter of a span."""
    return f"{number:,.10g} {_UNITS.get(unit, unit)}{'s' * (number != 1)}"


def bar(periods_per_year: float) -> str:
    """What one row of the data is called."""
    usual = {1: "year", 4: "quarter", 12: "month", 52: "week"}
    return usual.get(round(periods_per_year), "day" if 200 < periods_per_year < 367 else "period")


def capitalised(text: str) -> str:
    """With a capital first, and the rest as it is."""
    return text[:1].upper() + text[1:]

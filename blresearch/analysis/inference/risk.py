"""Realised risk against its claim and its limit: which gaps are more than chance would explain."""

from typing import Any

import numpy as np
import pandas as pd

from blresearch.analysis.inference.differences import NOISE_BLOCKS, Differences, block_sums, cosine_variance
from blresearch.analysis.inference.multiple import adjusted_pvalues
from blresearch.core.arrays import Array, Mask
from blresearch.market.clocks import overlapping
from blresearch.results import Record
from blresearch.results.measures import overlap_of
from blresearch.results.strategy_tables import NO_CLAIM, ratio_columns

KINDS = {"volatility": "rms_excess_return", "tracking_error": "rms_active_return"}
"""The kinds of risk, each with its root mean square in `diagnostics`."""
_FAR = 1.15
_COSINES = 8
_LEVEL = 0.05


def risk_table(record: Record) -> pd.DataFrame:
    """By strategy: the table `risk_ratios`, the limits on risk, their benchmark, and any breach."""
    summary, study = record.summary(), record.manifest["study"]
    table = record.table("risk_ratios").set_index("strategy")
    if table.empty or (table.realised_volatility - summary.volatility).abs().max() > 1e-12:
        table = _restated(record).reindex(columns=table.columns)
    for limit in (f"max_{kind}" for kind in KINDS):
        limits = {name: constraints_of(settings).get(limit) for name, settings in study["strategies"].items()}
        table[limit] = pd.Series(limits, dtype=float)
    # Limits and claims refer to a strategy's own benchmark, even if the study measures it against another.
    own = pd.Series({name: outline["benchmark"] for name, outline in record.manifest["strategies"].items()})
    alike = (table.realised_tracking_error - summary.tracking_error).abs() < 1e-12
    names = summary.benchmark.where(alike, own).where(table.realised_tracking_error.notna())
    breached = {f"{kind}_breached": table.index.isin(_breaching(record, table, kind)) for kind in KINDS}
    return table.assign(benchmark=names, **breached)


def notable(table: pd.DataFrame, bars: int) -> pd.DataFrame:
    """The strategies of a `risk_table` that breached a limit, or that have a ratio 15% or more from 1.

    In a short study a ratio must also be two standard errors from 1.
    """
    distances = np.abs(np.log(table[[f"{kind}_ratio" for kind in KINDS]].clip(lower=1e-9)))
    # A sample volatility of n normal returns has a relative error of 1 / √(2n).
    far = (distances > max(np.log(_FAR), 2 / np.sqrt(2 * max(bars, 1)))).any(axis=1)
    return table[far | table[[f"{kind}_breached" for kind in KINDS]].any(axis=1)]


def over_limit(ratios: Array, squares: Array) -> Mask:
    """Which `ratios` of realised risk to its limit are above 1 by more than chance, for the number tried.

    `squares` are the squared returns behind each, as series by bar. The test is of the log of the variance.
    """
    terms = squares / squares.mean(axis=1, keepdims=True) - 1
    if not (cosines := min(_COSINES, terms.shape[1] - 1)):
        return np.zeros(len(ratios), bool)
    errors = np.sqrt(cosine_variance(terms, cosines) / terms.shape[1])
    freedom = np.full(len(ratios), float(cosines))
    found = Differences(2 * np.log(ratios), errors, block_sums(terms, NOISE_BLOCKS), freedom)
    return (ratios > 1) & (adjusted_pvalues(found, 0) < _LEVEL)


def _breaching(record: Record, table: pd.DataFrame, kind: str) -> pd.Index:
    """The surviving strategies that breached their limit on one kind of risk."""
    ratios = table[f"realised_{kind}"] / table[f"max_{kind}"]
    ratios = ratios[(ratios > 0) & record.summary().ruined.isna()]
    if not (ratios > 1).any():
        return ratios.index[:0]
    if kind == "tracking_error" and record.manifest["study"]["benchmark"] is not None:
        sizes = record.wide(KINDS[kind], "diagnostics")  # The returns are measured from another benchmark.
    else:
        returns = record.returns if kind == "volatility" else record.active_returns
        sizes = overlapping(returns - returns.mean(), overlap_of(record.manifest))
    return ratios.index[over_limit(ratios.to_numpy(), sizes[ratios.index].dropna().to_numpy().T ** 2)]


def _restated(record: Record) -> pd.DataFrame:
    """The figures of a folder that lacks them, or that stored root mean squares as the realised risk."""
    summary = record.summary()
    columns: dict[str, pd.Series] = {}
    for kind, held in KINDS.items():
        claims, by_period = (record.wide(column, "diagnostics") for column in (f"claimed_{kind}", held))
        claimed = np.sqrt((claims.where(by_period.notna()) ** 2).mean())
        known = claimed > NO_CLAIM
        # Such a folder has the returns of a strategy's own benchmark only if the study has none.
        if kind == "volatility" or record.manifest["study"]["benchmark"] is None:
            columns |= ratio_columns(kind, claimed.where(known), summary[kind].where(known))
    return pd.DataFrame(columns)


def constraints_of(settings: dict[str, Any]) -> dict[str, Any]:
    """Those of a strategy as the manifest describes it, or of the strategy that it resamples."""
    inner = settings["strategy"] if settings.get("kind") == "Resampled" else settings
    constraints = inner.get("constraints")
    return constraints if isinstance(constraints, dict) and constraints.get("kind") == "Constraints" else {}

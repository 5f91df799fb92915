"""Stated views through a run: what each said and did on each date, and how it and its author turned out."""

import numpy as np
import pandas as pd

from blresearch.backtest.record import FIGURES, BacktestRecord, Call
from blresearch.core.arrays import Array
from blresearch.results.contributions import contributions
from blresearch.results.run import Run
from blresearch.results.schemas import Columns, Rows
from blresearch.views.forecasts.views import Views
from blresearch.views.information import newey_west

_ON_RISK = ("volatility", "correlation")
_RANKING_BET = 0.01  # Only its sign matters.
_MOMENTS = ["first_square", "second_square", "product"]
"""For a view on risk: annual mean squares and products of its portfolios' returns, around zero."""


def _entries(run: Run, name: str, backtest: BacktestRecord) -> pd.DataFrame:
    """A row for each stated view on each decision. The outcomes are NaN until a holding period follows."""
    record = backtest.views
    assert record is not None
    calls = pd.DataFrame(list(record.calls), columns=Call._fields)
    calls["model"] = [run.setup.names[run.view_models(name)[source]] for source in calls["source"]]
    table = calls.take(record.call).reset_index(names="call").assign(decision=record.decision)
    table[list(FIGURES)] = record.figures
    count, ended = len(backtest.weights), min(len(backtest.weights), len(run.trades))
    excess, years = np.full((count, len(run.panel.assets)), np.nan), np.full(count, np.nan)
    excess[:ended] = run.period_excess[:ended]
    elapsed = np.cumsum(run.panel.years)
    years[:ended] = (elapsed[run.ends] - elapsed[run.trades])[:ended]
    outcomes = excess[record.decision[record.entry], record.asset]

    def summed(cells: Array) -> np.ndarray:
        return np.bincount(record.entry, cells, len(table))

    table = table.assign(
        date=run.decision_days[record.decision],
        made=table["made"].astype("datetime64[us]"),
        years=years[record.decision],
        gross_tilt=summed(np.abs(record.tilt)),
        realised=summed(record.weight * outcomes) / years[record.decision] + record.offset,
        tilt_return=summed(record.tilt * outcomes),
    )
    table[_MOMENTS] = np.nan
    for entry in np.flatnonzero(table["kind"].isin(_ON_RISK) & table["years"].notna()):
        cells, period = slice(*record.entry.searchsorted([entry, entry + 1])), record.decision[entry]
        bars = run.panel.excess[run.trades[period] + 1 : run.ends[period] + 1, record.asset[cells]]
        first, second = bars @ record.weight[cells], bars @ record.partner[cells]
        table.loc[entry, _MOMENTS] = (
            np.array([first @ first, second @ second, first @ second]) / years[period]
        )
    return table.assign(realised=_realised(table))


def _realised(table: pd.DataFrame) -> pd.Series:
    """The realised return or, where there are `_MOMENTS`, the volatility or the correlation."""
    first, second, product = (table[name] for name in _MOMENTS)
    risk = (product / np.sqrt(first * second)).where(second > 0, np.sqrt(first))
    return risk.where(first.notna(), table["realised"])


def _columns(table: pd.DataFrame) -> dict[str, object]:
    return {label: cells.to_numpy() for label, cells in table.items()}


def views(run: Run, name: str, backtest: BacktestRecord) -> Columns:
    return {} if backtest.views is None else _columns(_entries(run, name, backtest))


def view_weights(run: Run, name: str, backtest: BacktestRecord) -> Columns:
    if (record := backtest.views) is None:
        return {}
    columns = _columns(_entries(run, name, backtest).take(record.entry))
    return columns | {"asset": run.assets(record.asset), "weight": record.weight, "tilt": record.tilt}


def resolved_views(run: Run, name: str, backtest: BacktestRecord, model: int) -> list[Views | None]:
    """A model's stated views on returns at each decision, as the strategy turned them into portfolios.

    A ranking states no figure. It counts as a bet that its first place beats its last by more than the prior.
    """
    found: list[Views | None] = [None] * len(backtest.weights)
    if (record := backtest.views) is None:
        return found
    source, figures = run.view_models(name).index(model), dict(zip(FIGURES, record.figures.T, strict=True))
    wanted = np.array([call.source == source and call.kind not in _ON_RISK for call in record.calls])[
        record.call
    ]
    stated = np.where(np.isnan(figures["stated"]), figures["prior"] + _RANKING_BET, figures["stated"])
    bounds = record.entry.searchsorted(np.arange(len(wanted) + 1))
    for decision in np.unique(record.decision[wanted]).tolist():
        entries = np.flatnonzero(wanted & (record.decision == decision))
        picks = np.zeros((len(entries), len(run.panel.assets)))
        for pick, first, last in zip(picks, bounds[entries], bounds[entries + 1], strict=True):
            pick[record.asset[first:last]] = record.weight[first:last]
        labels = tuple(record.calls[call].view for call in record.call[entries])
        found[decision] = Views((stated - record.offset)[entries], picks, labels)
    return found


def _earning_entries(run: Run, name: str, backtest: BacktestRecord) -> pd.DataFrame:
    """The entries, each with its share of the active return."""
    return run.once(
        (_earning_entries, name),
        lambda: _entries(run, name, backtest).assign(contribution=contributions(run, name, backtest).entries),
    )


def view_calls(run: Run, name: str, backtest: BacktestRecord) -> Rows:
    """A row for each time that a view was stated, and then stood for a period."""
    if backtest.views is None:
        return []
    entries = _earning_entries(run, name, backtest)
    groups = entries.groupby("call")
    labels = groups[["model", "view", "author", "kind", "made", "subject"]].first()
    calls = _calls(entries).join(labels).assign(contribution=groups["contribution"].sum())
    return calls.astype(object).where(calls.notna(), None).to_dict("records")


def view_scorecard(run: Run, name: str, backtest: BacktestRecord) -> Rows:
    """A row for each view, and then one for each author, which has no view."""
    if backtest.views is None:
        return []
    table = _earning_entries(run, name, backtest)
    by_view = table.groupby(["model", "author", "view"], dropna=False, sort=False)
    rows = [_score(own) | _describe(own) for _, own in by_view]
    return rows + [_score(own) | {"author": author} for author, own in table.groupby("author")]


def _averages(entries: pd.DataFrame, by: str) -> pd.DataFrame:
    """The returns that each group expected and realised, averaged over the periods that have ended."""
    ended = entries.dropna(subset="years")
    figures = ended[["stated", "prior", "posterior", "realised", *_MOMENTS]].mul(ended["years"], axis=0)
    means = figures.groupby(ended[by]).sum(min_count=1).div(ended["years"].groupby(ended[by]).sum(), axis=0)
    return means.assign(realised=_realised(means))


def _describe(entries: pd.DataFrame) -> dict[str, object]:
    """One view's labels and, if its calls all took one side of one subject, its average figures."""
    row = entries.iloc[-1][["model", "view", "author", "kind"]].to_dict()
    calls = _averages(entries, "call")
    surprise = calls["stated"] - calls["prior"]
    one_sided = entries["subject"].nunique() == 1 and not surprise.min() < 0 < surprise.max()
    if one_sided or (entries["kind"] == "ranking").all():
        row |= _averages(entries, "model").mean().to_dict()
    return row


def _calls(entries: pd.DataFrame) -> pd.DataFrame:
    """Each call's averages, and whether it was `right`. One that only repeats the prior is neither.

    A call is right if the outcome fell on its side of the prior, or a ranking's first beat its last.
    """
    calls = _averages(entries, "call")
    surprise = calls["stated"] - calls["prior"]
    gain = (surprise * (calls["realised"] - calls["prior"])).where(surprise.notna(), calls["realised"])
    return calls.assign(right=(gain > 0).astype("boolean").mask(surprise == 0))


def _score(entries: pd.DataFrame) -> dict[str, object]:
    calls = _calls(entries)
    earned = entries.dropna(subset="years").groupby("decision")["contribution"].sum()
    return {
        "start": entries["date"].min(),
        "end": entries["date"].max(),
        "calls": len(calls),
        "periods": len(earned),
        "hit_rate": calls["right"].mean() if calls["right"].count() else None,
        "mean_confidence": entries["confidence"].mean(),
        "contribution": earned.sum(),
        "t_statistic": newey_west(earned.to_numpy()).t_statistic,
    }

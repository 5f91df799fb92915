"""Charts that set strategies against each other over the whole study."""

from typing import Any

import numpy as np
import pandas as pd

from blresearch.analysis.inference.comparison import subperiods as by_period
from blresearch.present import charts
from blresearch.present.charts import Chart, NothingToDrawError, Trace, axis, chart, escape
from blresearch.present.report.subject import Subject

_MOST_INTERVALS = 15
_LEAST_PERIOD = 4


def differences(subject: Subject) -> Chart:
    table = subject.comparison
    tested = table.sharpe_low.notna()
    names = [name for name in subject.ranked if tested[name] and name != subject.baseline]
    others = [name for name in names if name not in subject.colours] if subject.whole else []
    kept = {*subject.featured, *others[: max(_MOST_INTERVALS - len(subject.featured), 0)]}
    names = [name for name in names if name in kept]
    if not names:
        raise NothingToDrawError("No strategy here could be tested against the baseline.")
    traces = []
    for position, name in enumerate(names):
        row = table.loc[name]
        figures = np.array([[row.sharpe_difference], [row.sharpe_low], [row.sharpe_high]])
        words = "{:+.2f} ({:+.2f} to {:+.2f})".format(*figures[:, 0])
        if pd.notna(row.sharpe_pvalue_adjusted):
            words += f", adjusted p = {row.sharpe_pvalue_adjusted:.3f}"
        hover = {"hovertext": f"{escape(name)}<br>{words}", "hoverinfo": "text", "y": [position]}
        traces.append(
            charts.intervals(
                figures[0], figures[1], figures[2], subject.colours.get(name, charts.GREY), **hover
            )
        )
    x = axis(f"Sharpe ratio less that of {subject.label(subject.baseline)}", rangemode="tozero")
    x |= {"zerolinecolor": charts.ORANGE, "zerolinewidth": 2}
    y = charts.rows_axis([subject.label(name) for name in names])
    return chart(
        "Lead over the baseline", traces, x, y, showlegend=False, height=charts.rows_height(len(names) - 1)
    )


def _dots(subject: Subject, x: pd.Series, y: pd.Series, words: str) -> list[Trace]:
    """A dot for each strategy: the crowd in grey, and the featured in their colours."""
    known = x.index[x.notna() & y.notna()]

    def trace(names: list[str], label: str, marker: dict[str, Any]) -> Trace:
        return {"x": x[names].to_numpy(), "y": y[names].to_numpy(), "name": label, "marker": marker} | {
            "mode": "markers",
            "hovertext": [escape(name) for name in names],
            "hovertemplate": f"%{{hovertext}}<br>{words}<extra></extra>",
        }

    crowd = [name for name in known if name not in subject.colours] if subject.whole else []
    traces = [trace(crowd, f"{len(crowd):,} others", {"color": charts.GREY, "size": 6, "opacity": 0.7})]
    for rank, name in reversed(list(enumerate(subject.featured, 1))):
        marker = {"color": subject.colours[name], "size": 12, "line": {"color": "white", "width": 1}}
        if name == subject.benchmark:  # Hollow, as a strategy that follows its prior lies right under it.
            marker |= {"symbol": "circle-open", "size": 15, "line": {"width": 2}}
        traces.append(
            trace([name] if name in known else [], subject.label(name), marker) | {"legendrank": rank}
        )
    traces = [each for each in traces if len(each["x"])]
    if not traces:
        raise NothingToDrawError("None of these strategies has the figures for this chart.")
    return traces


def risk_return(subject: Subject) -> Chart:
    alive = subject.summary[subject.summary.ruined.isna()]
    traces = _dots(subject, alive.volatility, alive.excess_return, "%{y:.1%} over cash, volatility %{x:.1%}")
    x, y = charts.percent_axis("Volatility"), charts.percent_axis("Mean return over cash, a year")
    return chart("Risk and return", traces, x, y, showlegend=True)


def costs(subject: Subject) -> Chart:
    rows = subject.summary.loc[subject.featured].dropna(subset="cost").drop(subject.outliers, errors="ignore")
    if rows.empty:
        raise NothingToDrawError("A ruined strategy has no annual cost. Choose one that survived.")
    net = rows.excess_return.to_numpy()
    ends = {"before costs": net + rows.cost.to_numpy(), "after costs": net}
    traces = charts.dumbbells(rows.index, ends, [subject.colours[name] for name in rows.index])
    y = charts.rows_axis([f"{subject.label(name)}  <b>{cost:.2%}</b>" for name, cost in rows.cost.items()])
    x = charts.percent_axis("Mean return over cash, a year")
    return chart("Costs", traces, x, y, showlegend=True, height=charts.rows_height(len(rows)))


def risk_calibration(subject: Subject) -> Chart:
    risks = subject.risks.drop(subject.outliers)
    x, y = risks.claimed_volatility, risks.realised_volatility
    traces = _dots(subject, x, y, "Claimed %{x:.1%}, realised %{y:.1%}")
    values = np.concatenate([trace[side] for trace in traces for side in "xy"])
    ends = np.array([0.95 * values.min(), 1.05 * values.max()])
    diagonal = {"x": ends, "y": ends, "mode": "lines", "hoverinfo": "skip", "showlegend": False}
    traces.insert(0, diagonal | {"line": {"color": charts.GREY, "width": 1}})
    axes = charts.percent_axis("Claimed volatility"), charts.percent_axis("Realised volatility")
    return chart("Claimed against realised risk", traces, *axes, showlegend=True)


def subperiods(subject: Subject) -> Chart:
    if len(subject.record.excess_returns) < 3 * _LEAST_PERIOD:
        raise NothingToDrawError(f"A study of under {3 * _LEAST_PERIOD} bars is too short to split in three.")
    table = by_period(subject.record, subject.baseline)
    spans = [
        f"{row.start:%Y-%m-%d}<br>to {row.end:%Y-%m-%d}"
        for row in table.drop_duplicates("period").itertuples()
    ]
    sharpe = table.pivot(index="period", columns="strategy", values="sharpe")[subject.featured]
    if sharpe.isna().all(axis=None):
        raise NothingToDrawError("None of these strategies has a Sharpe ratio.")
    traces = [
        {"type": "bar", "x": spans, "y": sharpe[name].to_numpy(), "name": subject.label(name)}
        | {"marker": {"color": subject.colours[name]}}
        for name in subject.featured
    ]
    x, y = axis(type="category", showgrid=False), axis("Sharpe ratio", hoverformat=".2f")
    return chart(
        "Sub-periods", traces, x, y, bargap=0.3, bargroupgap=0.08, showlegend=True, hovermode="x unified"
    )

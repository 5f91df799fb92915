"""Charts that set strategies against each other over the whole study."""

import numpy as np
import pandas as pd

from blresearch.analysis.inference.comparison import subperiods as by_period
from blresearch.present import charts
from blresearch.present.charts import Chart, NothingToDrawError, Settings, Trace, axis, chart, escape
from blresearch.present.document import captioned
from blresearch.present.report.featured import FeaturedRun

_MOST_INTERVALS = 15
_LEAST_PERIOD = 4


@captioned("A whisker that crosses the orange line could be luck, even for a single trial.")
def differences(run: FeaturedRun) -> Chart:
    table = run.comparison
    tested = table.sharpe_low.notna()
    names = [name for name in run.ranked if tested[name] and name != run.baseline]
    others = [name for name in names if name not in run.colours] if run.whole else []
    kept = {*run.featured, *others[: max(_MOST_INTERVALS - len(run.featured), 0)]}
    names = [name for name in names if name in kept]
    if not names:
        raise NothingToDrawError("No strategy here could be tested against the baseline.")
    traces = []
    for position, name in enumerate(names):
        row = table.loc[name]
        lead, low, high = row.sharpe_difference, row.sharpe_low, row.sharpe_high
        words = f"{lead:+.2f} ({low:+.2f} to {high:+.2f})"
        if pd.notna(row.sharpe_pvalue_adjusted):
            words += f", adjusted p = {row.sharpe_pvalue_adjusted:.3f}"
        trace = charts.intervals([lead], [low], [high], [position], run.colours.get(name, charts.GREY))
        traces.append(trace | {"hovertext": f"{escape(name)}<br>{words}", "hoverinfo": "text"})
    x = axis(f"Sharpe ratio less that of {run.label(run.baseline)}", rangemode="tozero")
    x |= {"zerolinecolor": charts.ORANGE, "zerolinewidth": 2}
    labels = [run.label(name) for name in names]
    return charts.by_row("Lead over the baseline", traces, x, labels, len(names) - 1, showlegend=False)


def _dots(run: FeaturedRun, x: pd.Series, y: pd.Series, words: str) -> list[Trace]:
    """A dot for each strategy: the crowd in grey, and the featured in their colours."""
    known = x.index[x.notna() & y.notna()]

    def trace(names: list[str], label: str, marker: Settings) -> Trace:
        hover = {
            "hovertext": charts.escaped(names),
            "hovertemplate": f"%{{hovertext}}<br>{words}<extra></extra>",
        }
        return charts.dots(x[names].to_numpy(), y[names].to_numpy(), marker, name=label) | hover

    crowd = [name for name in known if name not in run.colours] if run.whole else []
    traces = [trace(crowd, f"{len(crowd):,} others", {"color": charts.GREY, "size": 6, "opacity": 0.7})]
    for rank, name in reversed(list(enumerate(run.featured, 1))):
        marker = {"color": run.colours[name], "size": 12, "line": {"color": "white", "width": 1}}
        if name == run.benchmark:  # Hollow, as a strategy that follows its prior lies right under it.
            marker |= {"symbol": "circle-open", "size": 15, "line": {"width": 2}}
        traces.append(trace([name] if name in known else [], run.label(name), marker) | {"legendrank": rank})
    traces = [each for each in traces if len(each["x"])]
    if not traces:
        raise NothingToDrawError("None of these strategies has the figures for this chart.")
    if run.others:
        at = {side: values.reindex(run.others).to_numpy()[:, None] for side, values in (("x", x), ("y", y))}
        chosen = charts.dots([], [], {"color": charts.CHOSEN, "size": 12}, hovertemplate=words)
        traces.append(charts.joining(chosen, **at))
    return traces


@captioned("Higher and further left is better.")
def risk_return(run: FeaturedRun) -> Chart:
    alive = run.summary[run.summary.ruined.isna()]
    traces = _dots(run, alive.volatility, alive.excess_return, "%{y:.1%} over cash, volatility %{x:.1%}")
    x, y = charts.percent_axis("Volatility"), charts.percent_axis("Mean return over cash, a year")
    return chart("Risk and return", traces, x, y, showlegend=True)


@captioned("The gap is what trading, borrowing and financing took each year.")
def costs(run: FeaturedRun) -> Chart:
    rows = run.summary.loc[run.featured].dropna(subset="cost").drop(run.outliers, errors="ignore")
    if rows.empty:
        raise NothingToDrawError("A ruined strategy has no annual cost. Choose one that survived.")
    net = rows.excess_return.to_numpy()
    ends = {"before costs": net + rows.cost.to_numpy(), "after costs": net}
    traces = charts.dumbbells(rows.index, ends, [run.colours[name] for name in rows.index])
    labels = [f"{run.label(name)}  <b>{cost:.2%}</b>" for name, cost in rows.cost.items()]
    x = charts.percent_axis("Mean return over cash, a year")
    return charts.by_row("Costs", traces, x, labels, showlegend=True)


@captioned("Above the line, a strategy took more risk than its risk model forecast.")
def risk_calibration(run: FeaturedRun) -> Chart:
    risks = run.risks.drop(run.outliers)
    x, y = risks.claimed_volatility, risks.realised_volatility
    traces = _dots(run, x, y, "Ex-ante %{x:.1%}, realised %{y:.1%}")
    values = np.concatenate([trace[side] for trace in traces for side in "xy"])
    ends = np.array([0.95 * values.min(), 1.05 * values.max()])
    diagonal = {"x": ends, "y": ends, "mode": "lines", "hoverinfo": "skip", "showlegend": False}
    traces.insert(0, diagonal | {"line": {"color": charts.GREY, "width": 1}})
    axes = charts.percent_axis("Ex-ante volatility"), charts.percent_axis("Realised volatility")
    return chart("Ex-ante against realised risk", traces, *axes, showlegend=True)


@captioned("A lead that is real tends to show in each third of the history.")
def subperiods(run: FeaturedRun) -> Chart:
    if len(run.record.excess_returns) < 3 * _LEAST_PERIOD:
        raise NothingToDrawError(f"A study of under {3 * _LEAST_PERIOD} bars is too short to split in three.")
    table = by_period(run.record, run.baseline)
    spans = [
        f"{row.start:%Y-%m-%d}<br>to {row.end:%Y-%m-%d}"
        for row in table.drop_duplicates("period").itertuples()
    ]
    sharpe = table.pivot(index="period", columns="strategy", values="sharpe")
    if sharpe[run.featured].isna().all(axis=None):
        raise NothingToDrawError("None of these strategies has a Sharpe ratio.")
    traces = [
        charts.bars(spans, sharpe[name].to_numpy(), run.label(name), run.colours[name])
        for name in run.featured
    ]
    if run.others:
        chosen = charts.bars(spans, [], "", charts.CHOSEN)
        traces.append(charts.joining(chosen, y=sharpe[run.others].to_numpy().T))
    x, y = axis(type="category", showgrid=False), axis("Sharpe ratio", hoverformat=".2f")
    return chart(
        "Sub-periods", traces, x, y, bargap=0.3, bargroupgap=0.08, showlegend=True, hovermode="x unified"
    )

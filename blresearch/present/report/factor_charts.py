"""Charts of a strategy under a factor model: its exposures, and the sources of its active return and risk."""

import re
from typing import Any

import numpy as np
import pandas as pd

from blresearch.core.errors import ConfigError, suggestion
from blresearch.present import style
from blresearch.present.document import Block
from blresearch.present.report.figures import figure
from blresearch.present.report.series import columns_as_lines, through_time
from blresearch.present.report.standings import rows_axis, rows_height
from blresearch.present.report.strategy_charts import labels_of, title_of
from blresearch.present.report.subject import NothingToDrawError, Subject
from blresearch.present.style import Chart, axis, chart
from blresearch.results.attribution import COSTS, SPECIFIC

_MOST_BARS = 14
_MOST_LINES = 8
_STATISTICAL = "statistical"
_DUST = 1e-9


def factor_blocks(subject: Subject, name: str) -> list[Block | None]:
    """These charts for the tab of one strategy. They are None unless it has a factor model."""
    relative = subject.table("factor_exposures", name).benchmark_exposure.any()
    less = " less its own benchmark's" if relative else ""
    charts = [
        (
            attribution,
            "Factor attribution",
            "Against the strategy's own benchmark, or cash if it has none. The bars sum to the totals. "
            "Specific is what the factors do not explain: the choice of assets.",
        ),
        (exposures, "Factor exposures", f"The portfolio's exposure{less}, for the largest bets."),
        (category_exposures, "Category exposures", f"The portfolio's weight{less}, for the largest bets."),
    ]
    return [
        figure(draw, subject, name, heading=heading, caption=caption, wide=draw is attribution)
        for draw, heading, caption in charts
    ]


def _rows(subject: Subject, table: str, name: str) -> pd.DataFrame:
    rows = subject.table(table, name)
    if rows.empty:
        raise NothingToDrawError(
            f"The strategy {name!r} has no factor model. Give it covariance=FactorRisk()."
        )
    return rows


def _family(factor: str) -> str:
    """The category of a factor such as "sector: Energy". Any other but a statistical one stands alone."""
    return _STATISTICAL if re.fullmatch(rf"{_STATISTICAL} \d+", factor) else factor.partition(": ")[0]


def _by_family(rows: pd.DataFrame, years: float, realised_risk: float) -> pd.DataFrame:
    """Each family's annual active return, and its part of the claimed and the realised tracking error.

    The realised parts are shares of `realised_risk`, in the proportions that the holding periods show.
    """
    families = rows.factor.map({factor: _family(factor) for factor in rows.factor.unique()})
    returns, risks = (
        rows.groupby([rows.date, families], sort=False)[column].sum().unstack(fill_value=0.0)
        for column in ("active_return", "active_risk")
    )
    # A part of a deviation is its covariance with the whole, over the whole's deviation.
    claimed = risks.mul(risks.sum(axis=1), axis=0).mean()
    surprises = returns - returns.mean()
    realised = surprises.mul(surprises.sum(axis=1), axis=0).sum()
    parts = pd.DataFrame({"return": returns.sum() / years, "claimed": claimed, "realised": realised})
    parts["claimed"] /= np.sqrt(max(claimed.sum(), _DUST**2))
    parts["realised"] *= realised_risk / max(realised.sum(), _DUST**2)
    factors = parts.drop([SPECIFIC, COSTS])
    factors = factors.loc[factors.abs().sum(axis=1).sort_values(ascending=False, kind="stable").index]
    if len(factors) > _MOST_BARS:
        minor = factors.iloc[_MOST_BARS - 1 :]
        factors = pd.concat(
            [factors.iloc[: _MOST_BARS - 1], minor.sum().to_frame(f"{len(minor)} other factors").T]
        )
    return pd.concat([factors, parts.loc[[SPECIFIC, COSTS]], parts.sum().to_frame("total").T])


def attribution(subject: Subject, name: str) -> Chart:
    """Active return beside active risk, by family of factors."""
    years = subject.record.returns[name].count() / subject.record.periods_per_year
    relative = _rows(subject, "factor_exposures", name).benchmark_exposure.any()
    realised = subject.risks.loc[name, "realised_tracking_error" if relative else "realised_volatility"]
    parts = _by_family(_rows(subject, "factor_attribution", name), years, realised)
    if parts.abs().max(axis=None) < _DUST:
        raise NothingToDrawError(f"The strategy {name!r} holds its benchmark. Choose another.")
    labels = labels_of(parts.index)
    over, risk = ("its own benchmark", "tracking error") if relative else ("cash", "volatility")

    def bars(column: str, legend: str, colour: str, **settings: Any) -> dict[str, Any]:
        return {
            "type": "bar",
            "orientation": "h",
            "x": parts[column].to_numpy(),
            "y": np.arange(len(parts)),
            "name": legend,
            "marker": {"color": colour},
            "hovertext": labels,
            "hovertemplate": "%{hovertext}: %{x:.2%}",
        } | settings

    traces = [
        bars("return", "active return", style.GREEN, width=0.6, offset=-0.3),
        bars("claimed", "claimed risk", style.BLUE, xaxis="x2", width=0.35, offset=-0.35),
        bars("realised", "realised risk", style.RED, xaxis="x2", width=0.35, offset=0),
    ]
    return chart(
        title_of(subject, name, "Factor attribution"),
        traces,
        axis(f"Mean return a year over {over}", tickformat=",~%", domain=[0, 0.47]),
        rows_axis(labels),
        xaxis2=axis(f"Part of the {risk}", tickformat=",~%", domain=[0.53, 1], anchor="y"),
        barmode="overlay",
        showlegend=True,
        height=rows_height(len(parts) + 6),
    )


def exposures(subject: Subject, name: str, factors: list[str] | None = None) -> Chart:
    """Active exposures to some `factors`: by default, the largest to the market and the styles."""
    frame = _active(subject, name)
    if factors is None:
        frame = _largest(frame[[factor for factor in frame if _family(factor) == factor]], name)
    else:
        for unknown in (factor for factor in factors if factor not in frame):
            raise ConfigError(
                f"The strategy {name!r} has no factor {unknown!r}. {suggestion(unknown, frame)}"
            )
        frame = frame[factors]
    y = axis("Active exposure", hoverformat=".3f", rangemode="tozero")
    return through_time(title_of(subject, name, "Factor exposures"), _lines(frame, frame.columns), y)


def category_exposures(subject: Subject, name: str) -> Chart:
    """The largest active weights in categories, such as sectors."""
    frame = _active(subject, name)
    frame = _largest(frame[[factor for factor in frame if ": " in factor]], name)
    alone = len(set(map(_family, frame))) == 1
    labels = [factor.partition(": ")[2] if alone else factor for factor in frame]
    y = axis("Active weight", tickformat=",~%", hoverformat=".1%", rangemode="tozero")
    return through_time(title_of(subject, name, "Category exposures"), _lines(frame, labels), y)


def _active(subject: Subject, name: str) -> pd.DataFrame:
    rows = _rows(subject, "factor_exposures", name)
    return rows.pivot(index="date", columns="factor", values="active_exposure")[rows.factor.unique()]


def _largest(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    sizes = frame.abs().mean()
    if not (sizes > _DUST).any():
        raise NothingToDrawError(f"The strategy {name!r} has no such active exposures. Choose another.")
    return frame[sizes.nlargest(_MOST_LINES).index]


def _lines(frame: pd.DataFrame, labels: Any) -> list[dict[str, Any]]:
    return columns_as_lines(frame, labels_of(labels), [style.colour(at) for at in range(frame.shape[1])])

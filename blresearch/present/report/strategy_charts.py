"""Charts of one strategy: what it believed, what came of that, and its exposures under a factor model."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from blresearch.analysis import performance
from blresearch.core.errors import ConfigError, suggestion
from blresearch.present import charts, wording
from blresearch.present.charts import Chart, NothingToDrawError, Trace, axis, chart
from blresearch.present.document import Block, captioned, figure
from blresearch.present.report.featured import FeaturedRun
from blresearch.present.report.history import years_in_words
from blresearch.present.tables import largest, number
from blresearch.results.attribution import COSTS, SPECIFIC

_MOST_MODELS = 10
_MOST_LEARNERS = 4
_DUST = 1e-9
_LEAST_SHOWN = 5e-5  # A smaller annual return would be written as 0.00%.
_MOST_BARS = 14
_MOST_LINES = 14
_NO_FACTORS = "factor model. Give it covariance=FactorRisk()."


def title_of(run: FeaturedRun, name: str, words: str) -> str:
    """The title of a chart of one strategy."""
    return f"{words}: {run.label(name)}"


def _rows(run: FeaturedRun, table: str, name: str, lacks: str) -> pd.DataFrame:
    rows = run.table(table, name)
    if rows.empty:
        raise NothingToDrawError(f"The strategy {name!r} has no {lacks}")
    return rows


def _check_survived(run: FeaturedRun, name: str) -> None:
    if pd.notna(run.summary.ruined[name]):  # Its last period's parts can be any size, and of any sign.
        raise NothingToDrawError(f"The strategy {name!r} was ruined, so it has no annual return to split.")


def prior_posterior(run: FeaturedRun, name: str, date: pd.Timestamp | None = None, top: int = 16) -> Chart:
    rows = _rows(run, "expected_returns", name, "expected returns. Choose another.").dropna(
        subset="posterior"
    )
    shift = (rows.posterior - rows.prior.fillna(rows.posterior)).abs()
    if date is None:
        dates = rows.date[shift > _DUST] if (shift > _DUST).any() else rows.date
    else:
        dates = rows.date[rows.date <= date]
    if dates.empty:
        when = "" if date is None else f" by {date:%Y-%m-%d}. Give a later date"
        raise (ConfigError if when else NothingToDrawError)(
            f"The strategy {name!r} had no expected returns{when}."
        )
    today = rows[rows.date == dates.max()]
    moves = shift[today.index]
    sizes = moves if (moves > _DUST).any() else (today.posterior - today.posterior.median()).abs()
    shown = today.iloc[largest(sizes, top)].sort_values("posterior", ascending=False)
    plugged = shown.prior.isna().all()
    ends = {
        "prior": shown.prior.to_numpy(),
        "mean plugged in" if plugged else "posterior": shown.posterior.to_numpy(),
    }
    traces = charts.dumbbells(shown.asset, ends, charts.BLUE)
    some = f" ({len(shown)} of {len(today):,} assets)" if len(shown) < len(today) else ""
    x = charts.percent_axis(f"Expected excess return a year, on {dates.max():%Y-%m-%d}{some}")
    title = title_of(run, name, "Expected returns" if plugged else "Prior against posterior")
    return charts.by_row(title, traces, x, charts.labels_of(shown.asset), len(shown) - 2, showlegend=True)


@captioned("The share of the way from the prior to each model's view. At zero it is ignored.")
def confidence(run: FeaturedRun, name: str) -> Chart:
    rows = _rows(run, "confidence", name, "views. Choose another.")
    frame = rows.pivot(index="date", columns="model", values="confidence")[rows.model.unique()]
    frame = frame.iloc[:, largest(frame.mean().fillna(0), _MOST_MODELS)]
    traces = charts.columns_as_lines(
        frame, charts.labels_of(map(wording.model, frame)), [run.model_colours[model] for model in frame]
    )
    most = max(frame.fillna(0).max(axis=None), 0.01)
    y = charts.percent_axis("Confidence", hoverformat=".1%", range=[-0.03 * most, 1.1 * most])
    return charts.through_time(title_of(run, name, "Confidence"), traces, y)


def learners(run: FeaturedRun, name: str) -> list[str]:
    """The strategy's first few models that were fitted to features. A member follows its model's name."""
    own = [f"{model}: " for model in run.outlines[name]["models"]]
    fitted = run.importances.model.unique() if own else []
    return [model for model in fitted if f"{model}: ".startswith(tuple(own))][:_MOST_LEARNERS]


@captioned("Each feature's share of what moves the model's forecasts, at each fit. It need not be a help.")
def importances(run: FeaturedRun, model: str | None = None) -> Chart:
    rows = run.importances
    models = rows.model.unique()
    if not len(models):
        raise NothingToDrawError("No model of this study was fitted to features, as a Regression is.")
    model = models[0] if model is None else model
    if model not in list(models):
        raise ConfigError(f"No model named {model!r} has importances. {suggestion(model, models)}")
    frame = rows[rows.model == model].pivot_table("importance", "date", "feature", observed=True)
    frame = frame[frame.mean().nlargest(_MOST_MODELS).index]
    colours = [charts.colour(position) for position in range(frame.shape[1])]
    traces = charts.columns_as_lines(frame, charts.labels_of(map(wording.model, frame)), colours)
    y = charts.percent_axis("Importance", hoverformat=".1%", rangemode="tozero")
    return charts.through_time(f"What {charts.escape(wording.model(model))} relies on", traces, y)


@captioned("Whiskers are two standard errors, with no allowance for the number of models.")
def scorecard(run: FeaturedRun, name: str) -> Chart:
    rows = wording.scorecard(run.scores(name)).dropna(subset="rank_correlation")
    if rows.empty:
        raise NothingToDrawError(
            f"The strategy {name!r} has no forecasts that could be scored. Choose another."
        )
    rows = rows.sort_values("rank_correlation", ascending=False, kind="stable")
    rows = rows.iloc[largest(rows.rank_correlation.abs(), 3 * _MOST_MODELS)]
    hover = {
        "hovertext": charts.escaped(rows.index),
        "hovertemplate": "%{hovertext}: %{x:.3f}<extra></extra>",
    }
    trace = (
        charts.two_errors(rows.rank_correlation, rows.standard_error, np.arange(len(rows)), charts.BLUE)
        | hover
    )
    x = axis("Rank correlation with later returns", rangemode="tozero", zerolinewidth=2)
    title, labels = title_of(run, name, "Forecast skill"), charts.labels_of(rows.index)
    return charts.by_row(title, [trace], x, labels, len(rows) + 1, least=0, showlegend=False)


def _sources(run: FeaturedRun, name: str) -> list[tuple[str, float]]:
    """The mean annual return by source, with the scorecard's figure for each model and the summary's costs.

    The stored attribution has each model's tilt before constraints, which can be many times its share.
    """
    stored = performance.mean_by_source(
        _rows(run, "attribution", name, "attribution. Choose another."), run.years[name]
    )
    shares = wording.scorecard(run.scores(name)).contribution.dropna()
    major = shares.index[largest(shares.abs(), _MOST_MODELS)]
    models = list(shares[major].items())
    if len(major) < len(shares):
        models.append((f"{len(shares) - len(major)} other models", shares.drop(major).sum()))
    last = [("unfilled orders", stored["unfilled"])] if "unfilled" in stored else []
    last.append(("costs", -run.summary.cost[name]))
    first, base = ("prior portfolio" if "prior" in stored else "portfolio"), stored.iloc[0]
    rest = stored.sum() - base - sum(amount for _, amount in [*models, *last])
    if not models and "prior" in stored and len(run.scores(name)):  # One of a large study's many.
        return [(first, base), ("all models, constraints", rest), *last]
    if not models or abs(rest) < _LEAST_SHOWN:
        return [(first, base + rest), *models, *last]
    return [(first, base), *models, ("constraints, other", rest), *last]


@captioned(
    "A model's bar is its share of the active return, as in the scorecard. The last bar is the Return "
    "of the comparison."
)
def attribution(run: FeaturedRun, name: str) -> Chart:
    _check_survived(run, name)
    sources, parts = zip(*_sources(run, name), strict=True)
    mean, compound = sum(parts), run.summary.annual_return[name]
    amounts = np.array([*parts, mean, compound - mean, compound])
    names = [*sources, "mean return", "compounding", "compound return"]
    measures = ["relative"] * len(parts) + ["total", "relative", "total"]
    trace = {
        "type": "waterfall",
        "orientation": "h",
        "x": amounts,
        "y": np.arange(len(amounts)),
        "measure": measures,
        "hoverinfo": "skip",
        "connector": {"line": {"color": charts.GREY, "width": 1}},
        "increasing": {"marker": {"color": charts.GREEN}},
        "decreasing": {"marker": {"color": charts.RED}},
        "totals": {"marker": {"color": charts.MUTED}},
    }
    # The figures stand beside the names, as a bar may be too thin for one or end at the chart's edge.
    figures = (number(amount, "+.2%").text for amount in amounts)
    y = charts.rows_axis(
        [f"{label}  <b>{text}</b>" for label, text in zip(charts.labels_of(names), figures, strict=True)]
    )
    x = charts.percent_axis("Return a year")
    return chart(title_of(run, name, "Attribution"), [trace], x, y, showlegend=False)


@captioned("Where realised stays above ex-ante, the risk model understates the risk.", "Risk through time")
def risk(run: FeaturedRun, name: str) -> Chart:
    returns, periods = run.record.returns[name].dropna(), run.record.periods_per_year
    claims = run.claims[name][returns.index]
    if claims.isna().all():
        raise NothingToDrawError(f"The strategy {name!r} estimates no covariance. Choose another.")
    bars = max(min(round(periods), len(returns) // 2), 2)
    if len(both := performance.rolling_risk(claims, returns, bars, periods)) < 2:
        raise NothingToDrawError(
            f"The strategy {name!r} has too few returns to follow its risk through time."
        )
    traces = charts.columns_as_lines(both, ["ex-ante", "realised"], [charts.BLUE, charts.ORANGE])
    title = f"Volatility over {years_in_words(bars / periods)}"
    y = charts.percent_axis(title, hoverformat=".1%", rangemode="tozero")
    return charts.through_time(title_of(run, name, "Ex-ante against realised risk"), traces, y)


@captioned(
    "Gross is the longs plus the shorts, and net is the longs less the shorts.", "Gross and net exposure"
)
def gross_and_net(run: FeaturedRun, name: str) -> Chart:
    weights = run.holdings.weights(name)
    frame = pd.DataFrame({"gross": weights.abs().sum(axis=1), "net": weights.sum(axis=1)})
    if np.allclose(frame, frame.iloc[0, 0], atol=_LEAST_SHOWN):
        raise NothingToDrawError(f"The strategy {name!r} has no shorts, and its exposure never changes.")
    traces = charts.columns_as_lines(frame, list(frame), [charts.BLUE, charts.GREEN])
    y = charts.percent_axis("Target, as a share of wealth", hoverformat=",.0%", rangemode="tozero")
    return charts.through_time(title_of(run, name, "Exposure"), traces, y)


def factor_blocks(run: FeaturedRun, name: str) -> list[Block | None]:
    """These charts for the tab of one strategy. They are None unless it has a factor model."""
    less = " less its own benchmark's" if _is_relative(run, name) else ""
    return [
        figure(factor_attribution, run, name),
        figure(exposures, run, name, caption=f"The portfolio's exposure{less}."),
        figure(category_exposures, run, name, caption=f"The portfolio's net weight{less}."),
    ]


def _is_relative(run: FeaturedRun, name: str) -> bool:
    """Whether a benchmark's exposures are subtracted from the strategy's."""
    return bool(run.table("factor_exposures", name).benchmark_exposure.any())


def _with_minor_factors_summed(parts: pd.DataFrame) -> pd.DataFrame:
    """The largest families of factors first; then the specific part, the costs and the total."""
    factors = parts.drop([SPECIFIC, COSTS])
    factors = factors.loc[factors.abs().sum(axis=1).sort_values(ascending=False, kind="stable").index]
    if len(factors) > _MOST_BARS:
        minor = factors.iloc[_MOST_BARS - 1 :]
        factors = pd.concat(
            [factors.iloc[: _MOST_BARS - 1], minor.sum().to_frame(f"{len(minor)} other factors").T]
        )
    return pd.concat([factors, parts.loc[[SPECIFIC, COSTS]], parts.sum().to_frame("total").T])


@captioned(
    "Against the strategy's own benchmark, or cash if it has none. The bars sum to the totals. Specific"
    " is what the factors do not explain: the choice of assets.",
    wide=True,
)
def factor_attribution(run: FeaturedRun, name: str) -> Chart:
    """Active return beside active risk, by family of factors."""
    _check_survived(run, name)
    years, relative = run.years[name], _is_relative(run, name)
    realised = run.risks.loc[name, "realised_tracking_error" if relative else "realised_volatility"]
    parts = _with_minor_factors_summed(
        performance.by_family(_rows(run, "factor_attribution", name, _NO_FACTORS), years, realised)
    )
    if parts.abs().max(axis=None) < _DUST:
        raise NothingToDrawError(f"The strategy {name!r} holds its benchmark. Choose another.")
    labels = charts.labels_of(parts.index)
    over, risk = ("its own benchmark", "tracking error") if relative else ("cash", "volatility")

    def bars(column: str, legend: str, colour: str, **settings: object) -> Trace:
        hover = {"hovertext": labels, "hovertemplate": "%{hovertext}: %{x:.2%}", "orientation": "h"}
        return charts.bars(parts[column].to_numpy(), np.arange(len(parts)), legend, colour) | hover | settings

    signs = [charts.RED if amount < 0 else charts.GREEN for amount in parts["return"]]
    traces = [
        bars(
            "return",
            "active return",
            charts.GREEN,
            width=0.6,
            offset=-0.3,
            marker={"color": signs},
            showlegend=False,
        ),
        bars("claimed", "ex-ante risk", charts.BLUE, xaxis="x2", width=0.35, offset=-0.35),
        bars("realised", "realised risk", charts.ORANGE, xaxis="x2", width=0.35, offset=0),
    ]
    left = charts.percent_axis(f"Mean return a year over {over}", domain=[0, 0.47])
    right = charts.percent_axis(f"Part of the {risk}", domain=[0.53, 1], anchor="y")
    title, room = title_of(run, name, "Factor attribution"), len(parts) + 6
    return charts.by_row(title, traces, left, labels, room, xaxis2=right, barmode="overlay", showlegend=True)


def exposures(run: FeaturedRun, name: str, factors: list[str] | None = None) -> Chart:
    """Active exposures to some `factors`: by default, the largest to the market and the styles."""
    frame, some = _active(run, name), ""
    if factors is None:
        frame, some = _largest_exposures(
            frame[[each for each in frame if performance.family(each) == each]], name
        )
    else:
        for unknown in (factor for factor in factors if factor not in frame):
            raise ConfigError(
                f"The strategy {name!r} has no factor {unknown!r}. {suggestion(unknown, frame)}"
            )
        frame = frame[factors]
    y = axis(
        ("Active exposure" if _is_relative(run, name) else "Exposure") + some,
        hoverformat=".3f",
        rangemode="tozero",
    )
    return charts.through_time(title_of(run, name, "Factor exposures"), _lines(frame, frame.columns), y)


def category_exposures(run: FeaturedRun, name: str) -> Chart:
    """The largest active weights in categories, such as sectors."""
    frame = _active(run, name)
    frame, some = _largest_exposures(frame[[factor for factor in frame if ": " in factor]], name)
    family, *others = dict.fromkeys(map(performance.family, frame))
    labels = [factor if others else factor.partition(": ")[2] for factor in frame]
    weight = "Active weight" if _is_relative(run, name) else "Net weight"
    y = charts.percent_axis(weight + some, hoverformat=".1%", rangemode="tozero")
    title = "Category" if others else wording.capitalised(charts.escape(family))
    return charts.through_time(title_of(run, name, f"{title} exposures"), _lines(frame, labels), y)


def _active(run: FeaturedRun, name: str) -> pd.DataFrame:
    rows = _rows(run, "factor_exposures", name, _NO_FACTORS)
    return rows.pivot(index="date", columns="factor", values="active_exposure")[rows.factor.unique()]


def _largest_exposures(frame: pd.DataFrame, name: str) -> tuple[pd.DataFrame, str]:
    """The columns to draw, and the words that say so if some are left out."""
    sizes = frame.abs().mean()
    if not (sizes > _DUST).any():
        raise NothingToDrawError(f"The strategy {name!r} has no such active exposures. Choose another.")
    some = f", the {_MOST_LINES} largest of {len(sizes)}" if len(sizes) > _MOST_LINES else ""
    return frame[sizes.nlargest(_MOST_LINES).index], some


def _lines(frame: pd.DataFrame, labels: Iterable[str]) -> list[Trace]:
    return charts.columns_as_lines(
        frame, charts.labels_of(labels), [charts.colour(at) for at in range(frame.shape[1])]
    )

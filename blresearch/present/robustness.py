"""The verdict and the page of a strategy's robustness."""

import numpy as np
import pandas as pd

from blresearch.analysis.robustness import CHECKS, LEVEL, SAMPLED, RobustnessFigures
from blresearch.core.errors import listing
from blresearch.present import charts
from blresearch.present.columns import RATIOS, ROBUSTNESS, SUMMARY
from blresearch.present.document import Callout, Section, TableBlock, captioned, figure, render_page
from blresearch.present.tables import count, frame_table

_SUBJECTS = {
    "rebalance_day": "the rebalance day",
    "delay": "prompt trading",
    "costs": "low costs",
    "universe": "the universe",
    "period": "the period",
    "regime": "the market's direction",
}
_MOST_NAMED = 3


def findings(checks: RobustnessFigures) -> list[str]:
    """The verdict's paragraphs."""
    depends, days = checks.depends_on, checks.ratios("rebalance_day")
    ran = [check for check in CHECKS[:-1] if len(checks.ratios(check))]
    lead = f"The {RATIOS[checks.metric]} of {checks.strategy} is {checks.base:.2f}"
    if np.isinf(checks.base):
        lead = f"{checks.strategy} was ruined, so there is no gain to explain."
    elif checks.base <= 0:
        lead += ", so there is no gain to explain."
    elif depends:
        lead += f". It depends on {_joined([_SUBJECTS[check] for check in depends])}."
    elif ran:
        lead += f". Nothing shows that it depends on {_joined([_SUBJECTS[check] for check in ran], 'or')}."
    else:
        lead += "."
    lines = [lead]
    losses = [_variants(checks, check, names) for check, names in depends.items() if check != "rebalance_day"]
    if losses:
        lines.append(f"It falls to {'; '.join(losses)}.")
    if len(days):
        low, high = _ratio(days.min()), _ratio(days.max())
        spread = f"runs from {low} to {high}, with a median of {_ratio(days.median())}"
        lines.append(
            f"On {count(len(days), 'other rebalance day')} it {spread if len(days) > 1 else f'is {low}'}."
        )
    chance = {check: checks.weak(check).index.drop(depends.get(check, [])).tolist() for check in SAMPLED}
    if doubts := [_variants(checks, check, names) for check, names in chance.items() if names]:
        lines.append(f"Chance could explain why it is only {'; '.join(doubts)}.")
    if placebos := len(checks.ratios("placebo")):
        meaning = (
            "Forecasts with no link to returns seldom do so well"
            if checks.pvalue <= LEVEL
            else "Forecasts with no link to returns could have done as well"
        )
        if np.ptp(np.nan_to_num([*checks.ratios("placebo"), checks.base], neginf=-1e9)) < 1e-9:
            meaning = "The placebos change nothing, as the forecasts are constant or unused"
        lines.append(f"{meaning}: {checks.placebos_as_good} of {placebos} did (p = {checks.pvalue:.3g}).")
    if len(failed := checks.table.dropna(subset="failure")):
        names = listing(failed.check + ": " + failed.variant, most=_MOST_NAMED)
        lines.append(f"{count(len(failed), 'variant')} could not run, and may hide a weakness: {names}.")
    return lines


def _joined(words: list[str], last: str = "and") -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else words[0]


def _ratio(value: float) -> str:
    return "ruin" if not np.isfinite(value) else SUMMARY["sharpe"].text(value)


def _variants(checks: RobustnessFigures, check: str, names: list[str]) -> str:
    """Such as "0.12 without Energy and 0.15 in small caps"."""
    pattern = {"delay": "at {}", "costs": "with costs {}", "period": "from {}"}.get(check, "in {}")
    ratios = checks.ratios(check)
    words = [
        f"{_ratio(ratios[name])} {name if name.startswith('without ') else pattern.format(name)}"
        for name in names[:_MOST_NAMED]
    ]
    return _joined(words + [f"under half in {len(names) - _MOST_NAMED} more"] * (len(names) > _MOST_NAMED))


def ranges(checks: RobustnessFigures) -> pd.DataFrame:
    """By check: the number of variants that ran, and their lowest, median and highest ratio."""
    ratios = {check: each for check in ("base", *CHECKS) if len(each := checks.ratios(check))}
    rows = [(len(each), each.min(), each.median(), each.max()) for each in ratios.values()]
    return pd.DataFrame(
        rows, pd.Index(list(ratios), name="check"), ["variants", "lowest", "median", "highest"]
    )


def _base_line(checks: RobustnessFigures) -> list[charts.Settings]:
    place = {"x0": checks.base, "x1": checks.base, "y0": 0, "y1": 1, "yref": "paper"}
    line = {"type": "line", "line": {"color": charts.INK, "width": 1.5, "dash": "dash"}}
    return [line | place] if np.isfinite(checks.base) else []


@captioned("The dashed line is the unchanged strategy. Red marks what it depends on.", "Each variant")
def _each_variant(checks: RobustnessFigures) -> charts.Chart:
    labels, traces, depends = list[str](), [], checks.depends_on
    for check in CHECKS[:-1]:
        ratios = checks.ratios(check).replace(-np.inf, np.nan)
        names, together = charts.escaped(ratios.index), check == "rebalance_day"
        rows = len(labels) + np.arange(len(ratios)) * (not together)
        labels += (
            ["other rebalance days"][: len(ratios)] if together else [f"{check}: {each}" for each in names]
        )
        colours = np.where(ratios.index.isin(depends.get(check, [])), charts.RED, charts.BLUE).tolist()
        hover = {"hovertext": names, "hovertemplate": "%{hovertext}: %{x:.2f}<extra></extra>"}
        traces.append(
            charts.dots(ratios.to_numpy(), rows, {"color": colours, "size": 9, "opacity": 0.8}) | hover
        )
    if not labels:
        raise charts.NothingToDrawError("No variant ran.")
    across = charts.axis(SUMMARY[checks.metric].heading, rangemode="tozero")
    return charts.by_row("", traces, across, labels, showlegend=False, shapes=_base_line(checks))


@captioned(
    "The whole strategy on forecasts with no link to returns. The dashed line is the real one.", "Placebos"
)
def _placebos(checks: RobustnessFigures) -> charts.Chart:
    ratios = checks.ratios("placebo")
    if not len(ratios := ratios[np.isfinite(ratios)]):
        raise charts.NothingToDrawError("No placebo ran.")
    bars = {"type": "histogram", "x": ratios.to_numpy(), "nbinsx": 20, "histnorm": "probability"}
    bars["marker"] = {"color": charts.GREY}
    across, up = charts.axis(SUMMARY[checks.metric].heading), charts.percent_axis("Share of the placebos")
    return charts.chart("", [bars], across, up, bargap=0.05, shapes=_base_line(checks))


def page_html(checks: RobustnessFigures) -> str:
    """The verdict, the charts and the table, as one page."""
    table = checks.table[checks.table.check != "placebo"]
    table = table.set_axis(table.check.str.replace("_", " ").str.capitalize())
    notes = [f"Not checked: {check}. {reason}" for check, reason in checks.skipped.items()]
    blocks = [
        Callout(findings(checks), notes),
        figure(_each_variant, checks),
        figure(_placebos, checks),
        TableBlock(frame_table(table, "Check", ROBUSTNESS), "Variants", name="robustness"),
    ]
    return render_page(
        f"Robustness of {checks.strategy}", checks.description, [Section("checks", "", blocks)]
    )

"""The registry of columns: the heading, unit, format and meaning of each, for every table that is shown.

The terminal, the report, the memo, the evaluation and a notebook's summary all take their columns from here.
"""

from collections.abc import Mapping
from functools import partial
from typing import Literal, NamedTuple

import pandas as pd

Unit = Literal["decimal a year", "decimal", "ratio", "bp", "months", "years", "count", "money"]


class Column(NamedTuple):
    """How one column of a table is shown."""

    heading: str
    spec: str
    """Its format. It is empty for texts and dates."""
    meaning: str = ""
    exports: tuple[str, ...] = ()
    """Its headings in a CSV file, if it has several there."""
    unit: Unit | None = None
    """That of its values, which a CSV file keeps: a decimal is 0.05 where 5% is shown. Texts have none."""


Columns = Mapping[str, Column]
"""Columns by their names in a frame, in the order that they are shown."""


def filled(frame: pd.DataFrame, columns: Columns) -> dict[str, Column]:
    """Those of the `columns` that the frame has, and that hold any value there."""
    counts = frame.count()
    return {name: column for name, column in columns.items() if counts.get(name)}


_annual = partial(Column, unit="decimal a year")
_share = partial(Column, unit="decimal")
_ratio = partial(Column, unit="ratio")
_bp = partial(Column, unit="bp")
_months = partial(Column, unit="months")
_years = partial(Column, unit="years")
_count = partial(Column, unit="count")
_money = partial(Column, unit="money")

# A run.
SUMMARY = {
    "annual_return": _annual("Return", ".1%", "Compound annual growth, after costs."),
    "excess_return": _annual("Excess return", ".1%", "Mean annual return over cash."),
    "volatility": _annual("Volatility", ".1%", "Annual standard deviation of returns."),
    "sharpe": _ratio("Sharpe", ".2f", "Mean excess return over its standard deviation, annualised."),
    "sortino": _ratio("Sortino", ".2f", "Mean excess return over its downside deviation, annualised."),
    "max_drawdown": _share("Worst fall", ".1%", "The largest fall from a peak."),
    "certainty_equivalent": _annual(
        "Certainty equivalent", ".1%", "Excess return less the price of its risk."
    ),
    "turnover": _ratio("Turnover", ".1f", "Purchases plus sales a year, as a multiple of wealth."),
    "cost": _annual("Costs", ".2%", "Trading costs, borrow fees and financing a year."),
    "leverage": _ratio("Leverage", ".2f", "Mean sum of absolute weights."),
    "tracking_error": _annual("Tracking error", ".2%", "Annual deviation from the benchmark."),
    "information_ratio": _ratio("Information ratio", ".2f", "Return over the benchmark, per tracking error."),
    "final_wealth": _ratio("Final wealth", ",.2f", "What 1 grew to."),
}
RATIOS = {"sharpe": "Sharpe ratio", "information_ratio": "information ratio"}
"""The columns that strategies can be ranked by, as a sentence names them."""
_ADJUSTED = "The chance of so large a gap by luck alone, allowing for the number of strategies tried."
_INTERVAL = "Where the true lead is likely to lie, with no allowance for the number of strategies tried."
COMPARISON = {
    "sharpe": SUMMARY["sharpe"],
    "sharpe_difference": _ratio("Lead", "+.2f", "The Sharpe ratio less the baseline's."),
    "sharpe_low": _ratio("Interval", "+.2f", _INTERVAL),
    "sharpe_pvalue_adjusted": _ratio("p", ".3f", _ADJUSTED),
    "ce_difference": _annual("CE lead", "+.1%", "The annual certainty equivalent less the baseline's."),
    "ce_pvalue_adjusted": _ratio("CE p", ".3f", _ADJUSTED),
    "deflated_sharpe": _share(
        "Beats cash",
        ".0%",
        "The deflated Sharpe ratio: the confidence that the strategy beats cash by more than the luckiest of "
        "so many trials would. It says nothing of the baseline.",
    ),
    "mcs_pvalue": _ratio(
        "Could be best",
        ".3f",
        "Whether it is in the model confidence set, which is slower than p to rule a strategy out.",
    ),
    "break_even_cost_bps": _bp(
        "Break-even bp", ",.0f", "The trading cost at which it is level with the baseline."
    ),
} | {name: SUMMARY[name] for name in ("annual_return", "volatility", "max_drawdown", "turnover")}
ACTIVE = {
    "active_return": _annual("Active return", "+.2%", "The mean annual return less the benchmark's."),
    "tracking_error": SUMMARY["tracking_error"],
    "information_ratio": SUMMARY["information_ratio"],
    "benchmark_low": _ratio("Interval", "+.2f", "Where the true information ratio is likely to lie."),
    "benchmark_pvalue_adjusted": _ratio("p", ".3f", _ADJUSTED),
    "information_ratio_difference": _ratio("Lead over baseline", "+.2f", "In the information ratio."),
    "information_ratio_pvalue_adjusted": _ratio("p of lead", ".3f", _ADJUSTED),
    "mcs_pvalue": COMPARISON["mcs_pvalue"],
}
DRAWDOWNS = {
    "depth": _share("Fall", ".1%", "From the peak to the trough, after costs."),
    "peak": Column("Peak", "", "The last close before the fall."),
    "trough": Column("Trough", "", "The lowest close."),
    "recovery": Column("Recovery", "", "The first close at or above the peak."),
    "months_down": _months("Months to trough", ",.0f"),
    "months_under": _months("Months to recovery", ",.0f", "From the peak."),
}
RISK_RATIOS = {
    "claimed_volatility": _annual(
        "Claimed vol", ".1%", "The volatility of its weights under its covariance."
    ),
    "realised_volatility": SUMMARY["volatility"],
    "volatility_ratio": _ratio("Ratio", ".2f", "Realised over claimed volatility."),
    "max_volatility": _annual("Vol limit", ".1%", "The mandate's limit on volatility."),
    "claimed_tracking_error": _annual("Claimed TE", ".2%", "Its tracking error under its covariance."),
    "realised_tracking_error": SUMMARY["tracking_error"],
    "tracking_error_ratio": _ratio("TE ratio", ".2f", "Realised over claimed tracking error."),
    "max_tracking_error": _annual("TE limit", ".2%", "The mandate's limit on tracking error."),
    "benchmark": Column("Benchmark", "", "What the figures in its row are measured against."),
}
NOTABLE = "Realised over claimed risk, where it is far from 1 or a limit was breached"
"""The heading of a table of `RISK_RATIOS`."""
CAPACITY = {
    "gross_return": _annual("Before costs", ".2%", "Compound annual growth, had the same trades been free."),
    "annual_return": SUMMARY["annual_return"]._replace(heading="After costs", spec=".2%"),
    **{name: SUMMARY[name] for name in ("cost", "sharpe", "tracking_error", "information_ratio", "turnover")},
}

# Models and stated views.
STATUS = {
    "status": Column(
        "Status",
        "",
        "Earned: it has skill that the other kept models lack. Redundant: they hold its skill. Faded: its "
        "skill has fallen away. Unproven: the data cannot tell it from luck.",
    ),
    "held_by": Column("Held by", "", "The kept models that hold a redundant model's skill."),
    "faded_since": Column("Faded since", "", "The likeliest date from which its skill was gone."),
    "years_needed": _years("Years needed", ",.0f", "The further years to prove it, at its present strength."),
}
SKILL = {
    "rank_correlation": _ratio("IC", ".3f", "The rank correlation of its forecasts with later returns."),
    "t_statistic": _ratio("t", ".2f", "The stronger of selection and timing, allowing for the look at both."),
}
PARTS = {
    "selection_t_statistic": _ratio("Selection t", ".1f", "For telling which assets will beat the others."),
    "timing_t_statistic": _ratio("Timing t", ".1f", "For telling when the assets will do well together."),
}
FORECASTING = PARTS | {
    "hit_rate": _share("Hit rate", ".0%", "The share of bets against the prior that had the right sign."),
    "calibration_slope": _ratio("Calibration", ".2f", "1 is calibrated, and 0.1 is ten times too bold."),
    "mean_correlation": _ratio(
        "Like the others", ".2f", "The mean correlation of its bets with other models'."
    ),
    "mean_confidence": _share(
        "Confidence", ".1%", "The mean share of the way from the prior to its views. Timid views get more."
    ),
    "share_used": _share("Dates used", ".0%", "The share of decisions on which it had any confidence."),
}
WORTH = {
    "contribution": _annual(
        "Share of active return", "+.2%", "Its share of the return from all the views, a year, before costs."
    ),
    "adds": _annual("Adds a year", "+.2%", "The return with it less the return without it, after costs."),
}
STATED = {
    "author": Column("Author", ""),
    "calls": _count("Calls", "d", "The number of times that it was stated, and then stood for a period."),
    "hit_rate": _share("Right", ".0%", "The share of calls whose outcome fell on their side of the prior."),
    "stated": _annual("Stated", ".1%", "Its average while it stood. A ranking states no figure."),
    "prior": _annual(
        "Prior", ".1%", "What the prior expected. For a ranking, of its first place less its last."
    ),
    "realised": _annual("Realised", ".1%", "What followed while it stood, annualised."),
    "mean_confidence": _share("Confidence", ".0%", "The average share of the way that it moved the prior."),
    "contribution": WORTH["contribution"],
    "t_statistic": _ratio("t of share", ".1f", "That share over its standard error. Below 2 may be luck."),
}
EVALUATION = {
    **SKILL,
    **PARTS,
    "share_positive": _share("Positive", ".0%", "The share of dates with an IC above zero."),
    "added_rank_correlation": _ratio("Residual IC", ".3f", "The IC of what the other models do not explain."),
    "added_t_statistic": _ratio("Residual t", ".1f", "That over its standard error."),
    "spread": _annual("Spread", "+.1%", "The highest quantile less the lowest, a year, before costs."),
    "spread_t_statistic": _ratio("Spread t", ".1f", "That over its standard error."),
    "turnover": _share("Turnover", ".0%", "The share of those two quantiles that is replaced on each date."),
    "coverage": _share("Coverage", ".0%", "The share of the tradable assets that have a forecast."),
    "periods": _count("Dates", ",.0f", "The number of dates with an IC."),
}
HALF_LIFE = Column(
    "Half-life", "", "The years of delay that halve the IC, with a 95% interval. ∞ is no decay."
)

# The memo.
EXPECTED = {"prior": _annual("Prior", "z.2%"), "posterior": _annual("Posterior", "z.2%")}
RISK_SHARES = {
    "volatility_contribution": _annual("To volatility", "z.2%", "Its contribution to the volatility."),
    "tracking_error_contribution": _annual("To tracking", "z.2%", "Its contribution to the tracking error."),
}
WEIGHTS = {"benchmark": _share("Benchmark", "z.1%"), "weight": _share("Weight", "z.1%")}
TRADES = {
    "held": _share("Held", "z.1%"),
    "trade": _share("Trade", "+z.1%"),
    "trade_value": _money("Trade value", "+z,.2f"),
}
VIEWS = {
    "subject": Column("On", ""),
    "prior": Column("Prior", ""),
    "stated": Column("Stated", ""),
    "posterior": Column("Posterior", ""),
    "confidence": _share("Confidence", ".0%"),
    "gross_effect": _share("Moves", ".1%", "The buys and sales that it would take to drop this view alone."),
    "largest": Column("Largest effects", ""),
}
LIMITS = {
    "cost": _bp(
        "Cost (bp)", "z,.2f", "The return that it gives up, net of the price of the risk that it avoids."
    ),
    "expected_return": _annual("Return", "+z.2%"),
    "volatility": _annual("Volatility", "+z.2%"),
    "turnover": _share("Trades", ".1%"),
}
STRESS = {
    "portfolio": _share("Portfolio", "+z.1%"),
    "benchmark": _share("Benchmark", "+z.1%"),
    "active": _share("Gap", "+z.1%"),
}

# The terminal, where headings are shorter and figures have fewer digits.
TERMINAL_SUMMARY = {
    "annual_return": SUMMARY["annual_return"],
    "volatility": SUMMARY["volatility"]._replace(heading="Vol"),
    "sharpe": SUMMARY["sharpe"],
    "max_drawdown": SUMMARY["max_drawdown"]._replace(heading="Max DD", spec=".0%"),
    "certainty_equivalent": SUMMARY["certainty_equivalent"]._replace(heading="CE"),
    "turnover": SUMMARY["turnover"],
    "tracking_error": SUMMARY["tracking_error"]._replace(heading="TE", spec=".1%"),
    "information_ratio": SUMMARY["information_ratio"]._replace(heading="IR"),
    "final_wealth": SUMMARY["final_wealth"]._replace(heading="Wealth", spec=".4g"),
}
TERMINAL_SCORECARD = {
    "status": STATUS["status"],
    **SKILL,
    **{name: FORECASTING[name] for name in ("mean_confidence", "share_used")},
    "contribution": WORTH["contribution"]._replace(spec=".2%"),
}

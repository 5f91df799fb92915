"""How the columns of the run's tables are headed, formatted and explained."""

from typing import NamedTuple


class Column(NamedTuple):
    """A column of a table on the page."""

    heading: str
    spec: str
    """A format that Python and Plotly read alike. It is empty for texts and dates."""
    meaning: str = ""
    exports: tuple[str, ...] = ()
    """Its headings in a CSV file, if it has several there."""


SUMMARY = {
    "annual_return": Column("Return", ".1%", "Compound annual growth, after costs."),
    "excess_return": Column("Excess return", ".1%", "Mean annual return over cash."),
    "volatility": Column("Volatility", ".1%", "Annual standard deviation of returns."),
    "sharpe": Column("Sharpe", ".2f", "Mean excess return over its standard deviation, annualised."),
    "sortino": Column("Sortino", ".2f", "Mean excess return over its downside deviation, annualised."),
    "max_drawdown": Column("Worst fall", ".1%", "The largest fall from a peak."),
    "certainty_equivalent": Column(
        "Certainty equivalent", ".1%", "Excess return less the price of its risk."
    ),
    "turnover": Column("Turnover", ".1f", "Purchases plus sales a year, as a multiple of wealth."),
    "cost": Column("Costs", ".2%", "Trading costs, borrow fees and financing a year."),
    "leverage": Column("Leverage", ".2f", "Mean sum of absolute weights."),
    "tracking_error": Column("Tracking error", ".2%", "Annual deviation from the benchmark."),
    "information_ratio": Column("Information ratio", ".2f", "Return over the benchmark, per tracking error."),
    "final_wealth": Column("Final wealth", ",.2f", "What 1 grew to."),
}
RATIOS = {"sharpe": "Sharpe ratio", "information_ratio": "information ratio"}
"""The columns that strategies can be ranked by, as a sentence names them."""
_ADJUSTED = "The chance of so large a gap by luck alone, allowing for the number of strategies tried."
_INTERVAL = "Where the true lead is likely to lie, with no allowance for the number of strategies tried."
COMPARISON = {
    "sharpe": SUMMARY["sharpe"],
    "sharpe_difference": Column("Lead", "+.2f", "The Sharpe ratio less the baseline's."),
    "sharpe_low": Column("Interval", "+.2f", _INTERVAL),
    "sharpe_pvalue_adjusted": Column("p", ".3f", _ADJUSTED),
    "ce_difference": Column("CE lead", "+.1%", "The annual certainty equivalent less the baseline's."),
    "ce_pvalue_adjusted": Column("CE p", ".3f", _ADJUSTED),
    "deflated_sharpe": Column(
        "Beats cash",
        ".0%",
        "The deflated Sharpe ratio: the confidence that the strategy beats cash by more than the luckiest of "
        "so many trials would. It says nothing of the baseline.",
    ),
    "mcs_pvalue": Column(
        "Could be best",
        ".3f",
        "Whether it is in the model confidence set, which is slower than p to rule a strategy out.",
    ),
    "break_even_cost_bps": Column(
        "Break-even bp", ",.0f", "The trading cost at which it is level with the baseline."
    ),
} | {name: SUMMARY[name] for name in ("annual_return", "volatility", "max_drawdown", "turnover")}
ACTIVE = {
    "active_return": Column("Active return", "+.2%", "The mean annual return less the benchmark's."),
    "tracking_error": SUMMARY["tracking_error"],
    "information_ratio": SUMMARY["information_ratio"],
    "benchmark_low": Column("Interval", "+.2f", "Where the true information ratio is likely to lie."),
    "benchmark_pvalue_adjusted": Column("p", ".3f", _ADJUSTED),
    "information_ratio_difference": Column("Lead over baseline", "+.2f", "In the information ratio."),
    "information_ratio_pvalue_adjusted": Column("p of lead", ".3f", _ADJUSTED),
    "mcs_pvalue": COMPARISON["mcs_pvalue"],
}
DRAWDOWNS = {
    "depth": Column("Fall", ".1%", "From the peak to the trough, after costs."),
    "peak": Column("Peak", "", "The last close before the fall."),
    "trough": Column("Trough", "", "The lowest close."),
    "recovery": Column("Recovery", "", "The first close at or above the peak."),
    "months_down": Column("Months to trough", ",.0f"),
    "months_under": Column("Months to recovery", ",.0f", "From the peak."),
}
STATUS = {
    "status": Column(
        "Status",
        "",
        "Earned: it has skill that the other kept models lack. Redundant: they hold its skill. Faded: its "
        "skill has fallen away. Unproven: the data cannot tell it from luck.",
    ),
    "held_by": Column("Held by", "", "The kept models that hold a redundant model's skill."),
    "faded_since": Column("Faded since", "", "The likeliest date from which its skill was gone."),
    "years_needed": Column("Years needed", ",.0f", "The further years to prove it, at its present strength."),
}
SKILL = {
    "rank_correlation": Column("IC", ".3f", "The rank correlation of its forecasts with later returns."),
    "t_statistic": Column("t", ".2f", "The stronger of selection and timing, allowing for the look at both."),
}
PARTS = {
    "selection_t_statistic": Column("Selection t", ".1f", "For telling which assets will beat the others."),
    "timing_t_statistic": Column("Timing t", ".1f", "For telling when the assets will do well together."),
}
FORECASTING = PARTS | {
    "hit_rate": Column("Hit rate", ".0%", "The share of bets against the prior that had the right sign."),
    "calibration_slope": Column("Calibration", ".2f", "1 is calibrated, and 0.1 is ten times too bold."),
    "mean_correlation": Column(
        "Like the others", ".2f", "The mean correlation of its bets with other models'."
    ),
    "mean_confidence": Column(
        "Confidence", ".1%", "The mean share of the way from the prior to its views. Timid views get more."
    ),
    "share_used": Column("Dates used", ".0%", "The share of decisions on which it had any confidence."),
}
WORTH = {
    "contribution": Column(
        "Share of active return", "+.2%", "Its share of the return from all the views, a year, before costs."
    ),
    "adds": Column("Adds a year", "+.2%", "The return with it less the return without it, after costs."),
}
RISK_RATIOS = {
    "claimed_volatility": Column("Claimed vol", ".1%", "The volatility of its weights under its covariance."),
    "realised_volatility": SUMMARY["volatility"],
    "volatility_ratio": Column("Ratio", ".2f", "Realised over claimed volatility."),
    "max_volatility": Column("Vol limit", ".1%", "The mandate's limit on volatility."),
    "claimed_tracking_error": Column("Claimed TE", ".2%", "Its tracking error under its covariance."),
    "realised_tracking_error": SUMMARY["tracking_error"],
    "tracking_error_ratio": Column("TE ratio", ".2f", "Realised over claimed tracking error."),
    "max_tracking_error": Column("TE limit", ".2%", "The mandate's limit on tracking error."),
    "benchmark": Column("Benchmark", "", "What the figures in its row are measured against."),
}

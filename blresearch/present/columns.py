"""The registry of columns: the heading, unit, format and meaning of each.

The terminal, the pages, a notebook's summary and the manual's tables all take their columns from here. First
come whole tables, as the library returns them, and then the selections that the pages and the terminal show.
"""

from collections.abc import Mapping
from functools import partial
from typing import Literal, NamedTuple

import pandas as pd

Unit = Literal["decimal a year", "decimal", "ratio", "bp", "months", "years", "count", "money"]
_SHOWN_IN: dict[Unit | None, str] = {
    "decimal a year": "In percent a year.",
    "decimal": "In percent.",
    "bp": "In basis points.",
    "months": "In months.",
    "years": "In years.",
    "money": "In money.",
}


class Column(NamedTuple):
    """What one column of a table holds, and how it is shown."""

    heading: str
    spec: str = ""
    """Its format, as `format` takes it. It is empty for texts, dates and flags."""
    meaning: str = ""
    exports: tuple[str, ...] = ()
    """Its headings in a CSV file, if it has several there."""
    unit: Unit | None = None
    """That of its values, which a CSV file keeps: a decimal is 0.05 where 5% is shown. Texts have none."""

    @property
    def explanation(self) -> str:
        """Its meaning, and the unit that it is shown in."""
        return f"{self.meaning} {_SHOWN_IN.get(self.unit, '')}".strip()

    def text(self, value: object) -> str:
        """A value that is not missing, as it is shown. A figure that rounds to zero has no sign."""
        if not self.spec:
            return f"{value:%Y-%m-%d}" if isinstance(value, pd.Timestamp) else str(value)
        text = format(value, self.spec).replace("inf", "∞")
        return text if text.strip("+-0.%") else text.lstrip("+-")


Columns = Mapping[str, Column]
"""Columns by their names in a frame, in the order that they are shown."""


def pick(columns: Columns, names: str) -> dict[str, Column]:
    """Some of the `columns`, by their names with spaces between."""
    return {name: columns[name] for name in names.split()}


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


def _text(heading: str, meaning: str) -> Column:
    return Column(heading, "", meaning)


def _test(prefix: str, lead: Column, p: str = "p") -> dict[str, Column]:
    """The five columns of the test of a `lead`. `p` heads its adjusted p-value."""
    interval = "end of the interval for that, with no allowance for the number of strategies tried."
    luck = "The two-sided chance of so large a gap by luck alone"
    return {
        f"{prefix}_difference": lead,
        f"{prefix}_low": lead._replace(heading="Low", meaning=f"The low {interval}"),
        f"{prefix}_high": lead._replace(heading="High", meaning=f"The high {interval}"),
        f"{prefix}_pvalue": _ratio(f"{p} alone", ".3f", f"{luck}, had no other strategy been tried."),
        f"{prefix}_pvalue_adjusted": _ratio(
            p, ".3f", f"{luck}, allowing for the number of strategies tried."
        ),
    }


def _thirds(prefix: str, what: str) -> dict[str, Column]:
    return {
        f"{prefix}_{n}": _ratio(f"Third {n}", "+.2f", f"{what} in third {n} of the study.") for n in (1, 2, 3)
    }


# A run.
PERFORMANCE = {
    "annual_return": _annual("Return", ".1%", "Compound annual growth, after costs."),
    "excess_return": _annual("Excess return", ".1%", "The mean net return over cash."),
    "volatility": _annual("Volatility", ".1%", "The standard deviation of net returns."),
    "sharpe": _ratio(
        "Sharpe", ".2f", "Mean over standard deviation (ddof 1) of net excess returns, times √(bars a year)."
    ),
    "sortino": _ratio(
        "Sortino", ".2f", "That mean over the root mean square, on all bars, of the negative excess returns."
    ),
    "max_drawdown": _share("Maximum drawdown", ".1%", "The largest fall from a peak, as a negative number."),
    "certainty_equivalent": _annual(
        "Certainty equivalent", ".1%", "Excess return − (δ/2) × variance, with the study's risk aversion δ."
    ),
    "turnover": _ratio("Two-way turnover", ".1f", "Purchases plus sales a year, as a multiple of wealth."),
    "cost": _annual("Costs", ".2%", "Trading costs, fees on long and short positions, and financing."),
    "leverage": _ratio("Gross exposure", ".2f", "The mean sum of absolute target weights."),
    "tracking_error": _annual("Tracking error", ".2%", "The standard deviation of the active return."),
    "information_ratio": _ratio("Information ratio", ".2f", "Mean active return over tracking error."),
    "final_wealth": _ratio("Final wealth", ",.2f", "What 1 grew to."),
    "cvar": _share("CVaR", ".2%", "The mean net loss in one bar, over the worst 5% of the bars."),
    "beta": _ratio("Beta", ".2f", "The slope of its net excess returns on those of the benchmark."),
}
BENCHMARK = {"benchmark": _text("Benchmark", "What the figures in its row are measured against.")}
SUMMARY = {
    **PERFORMANCE,
    **BENCHMARK,
    "no_model_share": _share("No model", ".0%", "The share of decisions on which no model had confidence."),
    "ruined": _text("Ruined", "The date on which its wealth fell to zero, if it did."),
    "start": _text("Start", "The date of the first return."),
    "end": _text("End", "The date of the last return."),
}
_TRIALS = {
    "baseline": _text("Baseline", "The strategy that the differences refer to."),
    "mcs_pvalue": _ratio(
        "Could be best",
        ".3f",
        "The test of the model confidence set, which is slower than p to rule a strategy out.",
    ),
    "in_confidence_set": _text("In the set", "Whether it could have the highest true ratio."),
    "same_as": _text("Same as", "The strategy whose returns this one repeats, to 1e-9."),
    "ruined": _text("Ruined", "Whether its wealth fell to zero."),
    "spa_pvalue": _ratio(
        "SPA p", ".3f", "For the study: the one-sided p-value of “no strategy's ratio beats the baseline's”."
    ),
    "overfitting_probability": _share(
        "Overfitting",
        ".0%",
        "For the study: how often the winner of half the history is below the median in the other half. "
        "Noise gives 0.5 on average.",
    ),
    "trials": _count("Trials", ",d", "For the study: the number of distinct strategies."),
    "earlier_trials": _count(
        "Earlier trials", ",d", "The further distinct strategies of the `earlier` runs."
    ),
    "bars": _count("Bars", ",d", "The number of bars in the study."),
    "level": _share("Level", ".0%", "The confidence level of the intervals."),
}
_DEFLATED = "The confidence that the true ratio is above the best that luck would give in so many trials."
COMPARISON = {
    **pick(SUMMARY, "sharpe"),
    **_test("sharpe", _ratio("Sharpe lead", "+.2f", "The Sharpe ratio less the baseline's.")),
    **pick(SUMMARY, "certainty_equivalent"),
    **_test(
        "ce",
        _annual("Certainty equivalent lead", "+.1%", "The certainty equivalent less the baseline's."),
        "p of that lead",
    ),
    "probabilistic_sharpe": _share("Above zero", ".0%", "The confidence that the true ratio is above zero."),
    "deflated_sharpe": _share("Beats cash", ".0%", f"{_DEFLATED} It says nothing of the baseline."),
    "break_even_cost_bps": _bp(
        "Break-even cost, bp",
        ",.0f",
        "The lowest trading cost, paid by both, at which the Sharpe ratio equals the baseline's. Above it, "
        "the one that trades less leads. Blank if the same one leads from 0 to 1,000 bp.",
    ),
    **_thirds("sharpe_difference", "The lead"),
    "benchmark": _text("Benchmark", "The study's benchmark, else its first Hold, else the best strategy's."),
    "benchmark_sharpe_difference": _ratio("Lead over it", "+.2f", "The Sharpe ratio less that benchmark's."),
    "benchmark_pvalue_adjusted": _ratio("p of that", ".3f", "The adjusted p-value of that lead."),
    **_TRIALS,
}
ACTIVE = {
    **BENCHMARK,
    "active_return": _annual("Active return", "+.2%", "The mean return less the benchmark's."),
    **pick(SUMMARY, "tracking_error information_ratio"),
    **_test("benchmark", _ratio("Over zero", "+.2f", "The information ratio, as it is tested against zero.")),
    **_test(
        "information_ratio",
        _ratio("Lead over baseline", "+.2f", "The ratio less the baseline's. To hold the benchmark is zero."),
        "p of lead",
    ),
    **_thirds("information_ratio", "The ratio"),
    "deflated_information_ratio": _share("Deflated", ".0%", _DEFLATED),
    **_TRIALS,
    "trials": _count("Trials", ",d", "The number of distinct strategies that depart from the benchmark."),
}
"""A comparison by information ratio."""
DRAWDOWNS = {
    "depth": _share("Drawdown", ".1%", "From the peak to the trough, after costs."),
    "peak": _text("Peak", "The last close before the fall."),
    "trough": _text("Trough", "The lowest close."),
    "recovery": _text("Recovery", "The first close at or above the peak."),
    "months_down": _months("Months to trough", ",.0f", "From the peak."),
    "months_under": _months("Months to recovery", ",.0f", "From the peak."),
}
RISK_RATIOS = {
    "claimed_volatility": _annual(
        "Ex-ante volatility", ".1%", "The volatility that its risk model forecast."
    ),
    "realised_volatility": SUMMARY["volatility"],
    "volatility_ratio": _ratio("Ratio", ".2f", "Realised over ex-ante volatility."),
    "max_volatility": _annual("Volatility limit", ".1%", "The mandate's limit on volatility."),
    "claimed_tracking_error": _annual(
        "Ex-ante tracking error", ".2%", "The tracking error that its risk model forecast."
    ),
    "realised_tracking_error": SUMMARY["tracking_error"],
    "tracking_error_ratio": _ratio("Tracking ratio", ".2f", "Realised over ex-ante tracking error."),
    "max_tracking_error": _annual("Tracking limit", ".2%", "The mandate's limit on tracking error."),
    **BENCHMARK,
}
NOTABLE = "Realised over ex-ante risk, where it is far from 1 or a limit was passed"
"""The heading of a table of `RISK_RATIOS`."""
CAPACITY = {
    "gross_return": _annual("Before costs", ".2%", "Compound annual growth, had the same trades been free."),
    "annual_return": SUMMARY["annual_return"]._replace(heading="After costs", spec=".2%"),
    **pick(SUMMARY, "cost sharpe tracking_error information_ratio turnover"),
}
ROBUSTNESS = {
    "variant": _text("Variant", "What was changed."),
    **pick(
        SUMMARY, "information_ratio sharpe annual_return tracking_error max_drawdown turnover cost ruined"
    ),
    "loss_pvalue": _ratio(
        "p of loss",
        ".3f",
        "The chance of so low a ratio in some part of the data, if all are as good as the whole.",
    ),
    "failure": _text("Failure", "Why the variant could not run."),
}
RANGES = {"variants": _count("Variants", ".0f", "How many ran.")} | {
    name: _ratio(name.capitalize(), ".2f", f"Their {name} ratio.") for name in ("lowest", "median", "highest")
}
HOLDINGS = {
    "weight": _share("Weight", ".2%", "The target that was decided on this date."),
    "benchmark": _share("Benchmark", ".2%", "The weight that the active weight is measured from."),
    "active": _share("Active", "+.2%", "The weight less the benchmark's."),
    "prior": _annual("Prior", ".2%", "The expected return over cash, before the views."),
    "posterior": _annual("Posterior", ".2%", "The expected return over cash that the optimiser was given."),
    "trade": _share("Trade", "+.2%", "The weight after the trade, less what the position had drifted to."),
}
CURRENCIES = {
    "weight": _share("Weight", ".1%", "The net share of wealth in the currency's assets."),
    "hedged": _share("Hedged", ".1%", "The share of wealth that is sold forward against them."),
    "local_return": _annual("Local return", "+.2%", "What they earned in their own currency."),
    "currency_return": _annual("Currency", "+.2%", "What the exchange rate added, net of the hedge."),
    "carry": _annual("Carry", "+.2%", "What the hedge earned from the gap between the cash rates."),
    "total": _annual("Total", "+.2%", "The sum of those three."),
}
BRINSON = {
    "weight": _share("Weight", ".1%", "Its mean weight after the trades."),
    "benchmark": _share("Benchmark", ".1%", "Its mean weight in the benchmark."),
    "allocation": _annual("Allocation", "+.2%", "What holding more or less of it than the benchmark earned."),
    "selection": _annual("Selection", "+.2%", "What the choice of assets earned, at the benchmark's weight."),
    "interaction": _annual("Interaction", "+.2%", "What that choice earned on the active weight."),
    "total": _annual("Total", "+.2%", "The sum of the three."),
}
SIDES = {
    "positions": _count("Positions", ",.0f", "Their mean number after the trades."),
    "exposure": _share("Exposure", ".0%", "The mean sum of their weights."),
    "earned": _annual("Contribution", "+.2%", "What they added to the mean return over cash, before costs."),
}

# Models and stated views.
STATUS = {
    "status": _text(
        "Status",
        "Earned: it has skill that the other kept models lack. Redundant: they hold its skill. Faded: its "
        "skill has fallen away. Unproven: the data cannot tell it from luck.",
    ),
    "held_by": _text("Held by", "The kept models that hold a redundant model's skill, separated by commas."),
    "proven_since": _text("Proven since", "The date since which its t-statistic so far has been enough."),
    "faded_since": _text("Faded since", "The likeliest date from which its skill was gone."),
    "years_needed": _years("Years needed", ",.0f", "The further time to prove it, at its present strength."),
}
_SKILL = {
    **STATUS,
    "required_t": _ratio("Required t", ".2f", "The t-statistic that skill takes, for the number tried."),
    "unique_t_statistic": _ratio("Unique t", ".2f", "The evidence of skill beyond the kept models'."),
    "rank_correlation": _ratio("IC", ".3f", "The mean rank correlation of its forecasts with later returns."),
    "standard_error": _ratio("Error", ".3f", "The Newey-West standard error of the IC."),
    "t_statistic": _ratio("t", ".2f", "The stronger of selection and timing, allowing for the look at both."),
    "selection_correlation": _ratio("Selection IC", ".3f", "The IC across assets. Blank if it has none."),
    "selection_t_statistic": _ratio("Selection t", ".1f", "For telling which assets will beat the others."),
    "timing_correlation": _ratio("Timing IC", ".3f", "The IC through time. Blank if it has none."),
    "timing_t_statistic": _ratio("Timing t", ".1f", "For telling when the assets will do well together."),
    "too_good": _text("Too good", "Whether its IC is too good to be true."),
}
_MODEL = {"model": _text("Model", "The model's name.")}
_STRATEGY = {"strategy": _text("Strategy", "The strategy's name.")}
SCORECARD = {
    **_STRATEGY,
    **_MODEL,
    "periods": _count("Periods", ",.0f", "The number of holding periods with a view."),
    **_SKILL,
    "earned": _text("Earned", "Whether its status is earned."),
    "hit_rate": _share("Hit rate", ".0%", "The share of bets with the sign of the return less the prior."),
    "calibration_slope": _ratio(
        "Calibration",
        ".2f",
        "The slope of the return less the prior on the bet. 1 is right, 0.1 ten times too bold.",
    ),
    "skill": _ratio("Skill", ".3f", "1 − its squared error over the prior's. Below 0, the prior is better."),
    "mean_correlation": _ratio(
        "Like the others", ".2f", "The mean correlation of its bets with the others'."
    ),
    "mean_confidence": _share(
        "Confidence", ".1%", "The mean share of the way from the prior to its views. Timid views get more."
    ),
    "share_used": _share("Dates used", ".0%", "The share of decisions on which it had any confidence."),
    "used_since": _text("First used", "The first decision on which it had any confidence."),
    "last_used": _text("Last used", "The last such decision."),
    "contribution": _annual(
        "Share of active return",
        "+.2%",
        "Its share of the return from all views, after limits, before costs.",
    ),
    "adds": _annual("Adds a year", "+.2%", "The compound return with it less that without it, after costs."),
    "adds_t_statistic": _ratio("t of adds", ".1f", "The t-statistic of that gap, in log returns."),
}
VIEW_SCORECARD = {
    **_STRATEGY,
    "model": _text("Model", "The view itself, or its sheet."),
    "view": _text("View", "The view's name."),
    "author": _text("Author", "Who stated it."),
    "kind": _text("Kind", "What it is on: a return, ranking, factor, volatility or correlation."),
    "start": _text("Start", "Its first decision."),
    "end": _text("End", "Its last decision."),
    "periods": SCORECARD["periods"],
    "calls": _count("Calls", "d", "The number of times that it was stated, and then stood for a period."),
    "hit_rate": _share("Right", ".0%", "The share of calls whose outcome fell on their side of the prior."),
    "stated": _annual(
        "Stated", ".1%", "Its average while it stood. Blank for a ranking, and if its calls took both sides."
    ),
    "prior": _annual("Prior", ".1%", "What the prior expected. For a ranking, first place less last."),
    "realised": _annual("Realised", ".1%", "What followed while it stood."),
    "mean_confidence": _share("Confidence", ".0%", "The average share of the way that it moved the prior."),
    "contribution": SCORECARD["contribution"],
    "t_statistic": _ratio("t of share", ".1f", "That share over its Newey-West error. Below 2 may be luck."),
}
CALLS = {
    **pick(VIEW_SCORECARD, "strategy model view author kind"),
    "made": _text("Date", "The date of its row in the sheet."),
    "subject": _text("On", "What the view is about."),
    "stated": _annual("Stated", ".1%", "What the call expected. A ranking states no figure."),
    **pick(VIEW_SCORECARD, "prior"),
    "posterior": _annual("Posterior", ".1%", "What was expected after all the views."),
    **pick(VIEW_SCORECARD, "realised"),
    "right": _text("Right", "Whether the outcome fell on its side of the prior."),
    **pick(VIEW_SCORECARD, "contribution"),
}
"""Each time that a view was stated."""
EVENTS = {
    "date": _text("Date", "When it happened."),
    **_STRATEGY,
    "asset": _text("Asset", "The asset that it concerns."),
    "detail": _text("Detail", "What happened."),
}
EVALUATION = {
    **_MODEL,
    "horizon": _text("Horizon", "The length of the returns that follow each forecast."),
    **_SKILL,
    "ic_ratio": _ratio("IC ratio", ".2f", "The IC's mean over its standard deviation from date to date."),
    "share_positive": _share("Positive", ".0%", "The share of dates with an IC above zero."),
    "added_rank_correlation": _ratio(
        "Residual IC",
        ".3f",
        "The IC of what is left of its ranks after a regression on all the other models'.",
    ),
    "added_t_statistic": _ratio("Residual t", ".1f", "That over its standard error."),
    "spread": _annual("Spread", "+.1%", "The highest quantile's return less the lowest's, equally weighted."),
    "spread_t_statistic": _ratio("Spread t", ".1f", "That over its standard error."),
    "turnover": _share(
        "Turnover",
        ".0%",
        "The mean share of those two quantiles that is new on a date. Each counts for half.",
    ),
    "coverage": _share("Coverage", ".0%", "The mean share of the tradable assets that have a forecast."),
    "autocorrelation": _ratio(
        "Persistence", ".2f", "The mean correlation of its ranks with the last date's."
    ),
    "half_life": _years("Half-life", ".2f", "The delay that halves the IC. ∞ is no decay."),
    "half_life_low": _years("Low", ".2f", "The low end of its 95% interval."),
    "half_life_high": _years("High", ".2f", "The high end of its 95% interval."),
    "periods": _count("Dates", ",.0f", "The number of dates with an IC."),
}
_DATE = {"date": _text("Date", "The date of the forecast.")}
DATED_IC = {
    **_DATE,
    **pick(EVALUATION, "horizon"),
    "rank_correlation": _ratio("IC", ".3f", "The rank correlation of the date's forecasts with returns."),
    **pick(EVALUATION, "spread"),
}
QUANTILES = {
    **pick(EVALUATION, "horizon"),
    "quantile": _count("Quantile", "d", "The group, from 1 for the lowest forecasts."),
    "return": _annual("Return", "+.1%", "Its mean return over the average asset's."),
    "standard_error": _annual("Error", ".1%", "The Newey-West standard error of that."),
}
DECAY = {
    "delay": _count("Delay", "d", "How many dates late the forecasts are used."),
    "years": _years("In years", ".2f", "The same delay."),
    **pick(EVALUATION, "rank_correlation standard_error"),
}
COVERAGE = {
    **_DATE,
    "views": _count("Views", ",d", "The number of forecasts."),
    "coverage": _share("Coverage", ".0%", "The share of the tradable assets that have one."),
    "turnover": _share("Turnover", ".0%", "The share of the highest and lowest quantiles that is new."),
    "autocorrelation": _ratio("Persistence", ".2f", "The correlation of its ranks with the last date's."),
}
CORRELATIONS = {
    "other": _text("Other", "The model that it is compared with."),
    "correlation": _ratio("Correlation", ".2f", "Of their ranks, on the dates that they share."),
}
GROUPS = {
    **pick(EVALUATION, "horizon"),
    "group": _text("Group", "The label of the assets, or of the dates, within which the IC is measured."),
    **pick(EVALUATION, "rank_correlation standard_error"),
    "t_statistic": _ratio("t", ".1f", "The IC over its error, with no allowance for the number of groups."),
    **pick(EVALUATION, "periods"),
}

# The memo.
ALLOCATION = {
    "held": _share("Held", "z.1%", "The weight before the trades."),
    "weight": _share("Target", "z.1%", "The weight after them."),
    "trade": _share("Trade", "+z.1%", "The target less the holding."),
    "held_value": _money("Held value", "z,.2f", "The holding, if the holdings are in money or shares."),
    "trade_value": _money("Trade value", "+z,.2f", "The trade, with room left to pay the costs."),
    "benchmark": HOLDINGS["benchmark"]._replace(spec="z.1%"),
    "active": HOLDINGS["active"]._replace(spec="+z.1%"),
    **pick(HOLDINGS, "prior posterior"),
    "volatility_contribution": _annual("To volatility", "z.2%", "Its part of the ex-ante volatility."),
    "tracking_error_contribution": _annual("To tracking", "z.2%", "Its part of the ex-ante tracking error."),
    "unconstrained": _share("Unconstrained", "z.1%", "The weight before limits and costs."),
    "previous": _share("Backtest then", "z.1%", "The weight at the backtest's last decision."),
    "implied": _annual("Implied", "z.2%", "The excess return at which the holding would be optimal."),
}
FRONTIER = {
    "expected_return": _annual("Expected return", "z.2%", "Over cash, before costs."),
    "volatility": _annual("Volatility", ".2%", "Ex-ante."),
    "sharpe": _ratio("Sharpe", "z.2f", "The expected return over the volatility."),
    "tracking_error": _annual("Tracking error", ".2%", "Ex-ante, if there is a benchmark."),
}
ORDERS = {
    "held_shares": _count("Held", ",.12g", "The number of shares before the order."),
    "shares": _count("Order", "+,.12g", "The number of shares to buy, or if negative to sell."),
    "price": _money("Price", ",.8g", "Of one share, in the asset's own currency."),
    "value": _money("Value", "+z,.2f", "Of the order before costs, in the currency of the holdings."),
}
FORWARDS = {
    "weight": _share("Share of the fund", "z.1%", "What is sold forward, as a share of wealth."),
    "amount": _money("Amount", "z,.0f", "The same, in the currency that is sold."),
}
VIEWS = {
    "author": VIEW_SCORECARD["author"],
    "made": _text("Date", "The date of its row in the sheet."),
    "words": _text("As stated", "The view in its author's own words and units."),
    "kind": _text("Kind", "A model, or a view on a return, ranking, factor, volatility or correlation."),
    "subject": _text("On", "What the view is about."),
    "prior": _annual("Prior", "z.2%", "What the prior expects of that."),
    "stated": _annual("View", "z.2%", "What the view expects of it. A ranking has no figure."),
    "posterior": _annual("Posterior", "z.2%", "What is expected of it after all the views."),
    "confidence": _share("Confidence", ".0%", "The share of the way that it alone would move the prior."),
    "tilt": _share("Tilt", "+z.1%", "How much of its portfolio it adds, before limits."),
    "gross_tilt": _share(
        "Gross tilt", ".1%", "The sum of its absolute changes to the unconstrained weights."
    ),
    "gross_effect": _share("Gross effect", ".1%", "The buys and sales that it would take to drop it alone."),
}
_part = partial(_share, spec="+z.2%")
MOVES = {
    "prices": _part("Prices", meaning="The drift of the last decision's weights."),
    "holdings": _part("Your holdings differ", meaning="Your holdings less those drifted weights."),
    "rebalancing": _part("Rebalancing", meaning="What the last decision's beliefs would trade today."),
    "prior": _part("Prior", meaning="The change in the benchmark or prior, less what merely follows prices."),
    "risk": _part("Risk estimates", meaning="The new covariance and betas, and newly eligible assets."),
    "view": _part("View", meaning="A view that is new, revised or expired, or a model's new forecasts."),
    "confidence": _part("Track records", meaning="What the confidence rule has learnt since."),
    "limits": _part("Limits", meaning="Changes in the limits and costs themselves."),
    "band": _part("Band", meaning="What a band holds back."),
    "resampling": _part("Resampling", meaning="The change in what resampling adds to the plain optimum."),
    "strategy": _part("Its rule", meaning="Under a rule of your own, all but prices and holdings."),
}
"""The parts of the change since the last decision. Each view has a column of its own."""
LIMITS = {
    "level": _text("Level", "Where the limit stands."),
    "cost": _bp("Cost, bp", "z,.2f", "The return that it gives up a year, net of the price of risk."),
    "expected_return": _annual("Return without", "+z.2%", "The change in expected return without it."),
    "volatility": _annual("Volatility without", "+z.2%", "The change in volatility without it."),
    "turnover": _share("Weight it holds back", ".1%", "The buys and sales that dropping it would set off."),
    "multiplier": _ratio("Multiplier", "z.4f", "The annual gain in utility from raising it by one unit."),
}
STRESS = {
    "portfolio": _share("Portfolio", "+z.1%", "The return of today's weights."),
    "benchmark": _share("Benchmark", "+z.1%", "The return of the benchmark's."),
    "active": _share("Gap", "+z.1%", "The portfolio's return less the benchmark's."),
    "kind": _text("Kind", "A stated shock, or history."),
    "estimated": _share("Estimated", ".0%", "The share of the positions that had no history then."),
}

# What the pages show of the larger tables.
RATIOS = {"sharpe": "Sharpe ratio", "information_ratio": "information ratio"}
"""The columns that strategies can be ranked by, as a sentence names them."""
KEY_FIGURES = {
    **SUMMARY,
    "one_way_turnover": _annual("One-way turnover", ",.0%", "Half of the purchases plus sales, over wealth."),
    "leverage": _share("Gross exposure", ",.0%", "The mean of the longs plus the shorts."),
    "net_exposure": _share("Net exposure", ",.0%", "The mean of the longs less the shorts."),
    "market_beta": SUMMARY["beta"],
}
SHOWN_COMPARISON = pick(
    COMPARISON | KEY_FIGURES,
    "annual_return volatility max_drawdown one_way_turnover cost sharpe sharpe_difference sharpe_low "
    "sharpe_pvalue_adjusted ce_difference ce_pvalue_adjusted deflated_sharpe mcs_pvalue break_even_cost_bps",
)
SHOWN_ACTIVE = pick(
    ACTIVE,
    "active_return tracking_error information_ratio benchmark_low benchmark_pvalue_adjusted "
    "information_ratio_difference information_ratio_pvalue_adjusted mcs_pvalue",
)
SHOWN_SCORECARD = {
    "status": STATUS["status"],
    "since": _text("Since", "When its skill was proven, or when it faded."),
    **pick(SCORECARD, "held_by years_needed rank_correlation t_statistic contribution adds"),
}
SHOWN_FORECASTING = pick(
    SCORECARD,
    "selection_t_statistic timing_t_statistic hit_rate calibration_slope mean_correlation mean_confidence "
    "share_used",
)
STATED = pick(
    VIEW_SCORECARD, "author calls hit_rate stated prior realised mean_confidence contribution t_statistic"
)
SHOWN_EVALUATION = pick(
    EVALUATION,
    "rank_correlation t_statistic selection_t_statistic timing_t_statistic share_positive "
    "added_rank_correlation added_t_statistic spread spread_t_statistic turnover coverage periods",
)

# The terminal, where headings are narrower and figures have fewer digits.
TERMINAL_SUMMARY = {
    **pick(SUMMARY, "annual_return volatility sharpe"),
    "max_drawdown": SUMMARY["max_drawdown"]._replace(heading="Maximum\ndrawdown", spec=".0%"),
    "one_way_turnover": KEY_FIGURES["one_way_turnover"]._replace(heading="One-way\nturnover"),
    "tracking_error": SUMMARY["tracking_error"]._replace(heading="Tracking\nerror", spec=".1%"),
    "information_ratio": SUMMARY["information_ratio"]._replace(heading="Information\nratio"),
}
TERMINAL_SCORECARD = {
    **pick(SHOWN_SCORECARD, "status since"),
    **pick(SCORECARD, "rank_correlation t_statistic mean_confidence share_used"),
    "contribution": SCORECARD["contribution"]._replace(spec=".2%"),
}

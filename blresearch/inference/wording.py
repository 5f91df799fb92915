"""The comparison in plain words."""

from typing import Any

import pandas as pd

from blresearch.errors import listing
from blresearch.inference.active_wording import active_findings
from blresearch.inference.differences import MIN_BARS
from blresearch.inference.fairness import unequal_care
from blresearch.inference.model_wording import model_findings
from blresearch.inference.phrases import bracketed, estimate, name_of, p_value
from blresearch.results import Record

_MOST_NAMES = 3


def verdict(record: Record, comparison: pd.DataFrame, active: pd.DataFrame | None = None) -> list[str]:
    """What a comparison shows, as a few short paragraphs of plain text, the main finding first.

    `comparison` is by either metric. If a comparison by information ratio is given as `active` too, it leads.
    Strategies are called as the report and the terminal show them.
    """
    summary = record.summary().rename(index=record.names.labels)
    caveat = unequal_care(record, comparison.baseline.iloc[0])
    comparison = _labelled(record, comparison)
    if "information_ratio" in comparison:
        found = active_findings(comparison)
    elif active is None:
        found = _sharpe_findings(comparison, summary)
    else:
        by_sharpe = " ".join(filter(None, _sharpe_findings(comparison, summary)))
        found = [
            *active_findings(_labelled(record, active)),
            f"Judged by the Sharpe ratio instead: {by_sharpe}",
        ]
    found += [
        caveat,
        _ruin(summary, comparison.baseline.iloc[0]),
        _copies(comparison),
        *model_findings(record),
    ]
    return [text for text in found if text]


def _labelled(record: Record, comparison: pd.DataFrame) -> pd.DataFrame:
    labels = record.names.labels
    names = {
        column: comparison[column].map(lambda name: labels.get(name, name))
        for column in ("baseline", "same_as", "benchmark")
    }
    return comparison.assign(**names).rename(index=labels)


def _sharpe_findings(comparison: pd.DataFrame, summary: pd.DataFrame) -> list[str]:
    ranked = comparison[~comparison.ruined & comparison.sharpe.notna()]
    distinct = ranked[ranked.same_as.isna()].sort_values("sharpe", ascending=False, kind="stable")
    found = [_finding(comparison, distinct, summary)]
    if len(distinct):
        found += [_benchmark(distinct.iloc[0]), _selection(ranked, distinct)]
    return found


def _finding(comparison: pd.DataFrame, distinct: pd.DataFrame, summary: pd.DataFrame) -> str:
    baseline = comparison.loc[comparison.baseline.iloc[0]]
    if distinct.empty:
        if comparison.ruined.all():
            return "No strategy survived, so there is nothing to compare."
        return "No strategy has a Sharpe ratio: the returns never vary, or there is only one bar."
    best = distinct.iloc[0]
    if baseline.trials == 1:
        which = "is the only strategy" if len(comparison) == 1 else "and all the others are one strategy"
        return f"{name_of(best)} {which}, so there is no comparison. Its Sharpe ratio is {best.sharpe:.2f}."
    if baseline.ruined:
        ended = (
            f"The baseline {name_of(baseline)} lost everything on {summary.ruined[baseline.name]:%Y-%m-%d}."
        )
        leader = f"Of the survivors, {name_of(best)} has the highest Sharpe ratio, {best.sharpe:.2f}."
        until = (
            f"Until that date, the difference from the baseline was {_gap(best)}." if _tested(best) else ""
        )
        return f"{ended} {leader} {until}".strip()
    if pd.isna(baseline.sharpe):
        return (
            f"The baseline {name_of(baseline)} takes no risk, so it has no Sharpe ratio to beat. "
            f"{name_of(best)} has the highest, {best.sharpe:.2f}, and its certainty equivalent differs from "
            f"the baseline's by {best.ce_difference:+.1%} a year{bracketed(best.ce_pvalue_adjusted)}."
        )
    rivals = distinct.drop(baseline.name)
    if rivals.empty:
        return f"No strategy is left to compare with the baseline {name_of(baseline)}."
    return _contest(rivals.iloc[0], baseline, int(baseline.trials) - 1)


def _contest(rival: Any, baseline: Any, rivals: int) -> str:
    """The best of the `rivals` against the baseline."""
    name, against = name_of(rival), f"the baseline {name_of(baseline)}"
    digits = 2 if abs(rival.sharpe_difference) >= 0.01 else 3
    ratios = f"a Sharpe ratio of {rival.sharpe:.{digits}f} against {baseline.sharpe:.{digits}f}"
    if not _tested(rival):
        return (
            f"{rival.bars} bars are too few to tell skill from luck: the tests need {MIN_BARS}. "
            f"{name} has {ratios} for {against}."
        )
    figures = f"{ratios}, a difference of {_gap(rival)}"
    if rival.sharpe_difference <= 0:
        luck = "is more than luck would explain" if _real(rival) else "could be luck"
        closest = "The closest is" if rivals > 1 else "Its rival is"
        return f"No strategy beat {against}. {closest} {name}, with {figures}. That gap {luck}."
    if rivals > 1:
        name, against = f"{name}, the best of {rivals:,} rivals to {against},", "it"
    if _real(rival):
        opening = f"{name} beat {against} by more than luck would explain: {figures}."
    else:
        opening = f"{name} is ahead of {against}, but that could be luck: {figures}."
        if rival.sharpe_pvalue < 1 - rival.level:
            opening += (
                f" Had it been the only one tried, it would have passed ({p_value(rival.sharpe_pvalue)})."
            )
    return opening + _caveats(rival)


def _caveats(rival: Any) -> str:
    text = ""
    if rival.ce_difference < 0:
        text += (
            f" Its certainty equivalent is lower than the baseline's, by {-rival.ce_difference:.2%} a year."
        )
    thirds = sum(rival[f"sharpe_difference_{part}"] > 0 for part in (1, 2, 3))
    text += f" It led in {('none', 'one', 'two', 'each')[thirds]} of the three sub-periods"
    if pd.notna(rival.break_even_cost_bps):
        text += f", and the two are level at a trading cost of {rival.break_even_cost_bps:,.0f} bp"
    return text + "."


def _benchmark(best: Any) -> str:
    lead, pvalue = best.benchmark_sharpe_difference, best.benchmark_pvalue_adjusted
    if pd.isna(lead) or best.benchmark == best.baseline:
        return ""
    held = f"holding the benchmark {str(best.benchmark)!r}"
    if lead == 0:
        return f"No strategy has a higher Sharpe ratio than {held}, at {best.sharpe:.2f}."
    text = (
        f"Against {held}, the Sharpe ratio of {name_of(best)} is "
        f"{abs(lead):.{2 if abs(lead) >= 0.01 else 3}f} {'higher' if lead > 0 else 'lower'}"
    )
    if pd.notna(pvalue):
        text += ", more than luck would explain" if pvalue < 1 - best.level else ", which could be luck"
    return f"{text}{bracketed(pvalue)}."


def _selection(ranked: pd.DataFrame, distinct: pd.DataFrame) -> str:
    best = distinct.iloc[0]
    if len(distinct) < 3 or pd.isna(best.overfitting_probability):
        return ""
    close, entered = int(ranked.in_confidence_set.sum()), int(ranked.mcs_pvalue.count())
    if close == entered:
        # The confidence set has less power than the tests of pairs, so it adds nothing once one has passed.
        pvalues = ranked[["sharpe_pvalue_adjusted", "benchmark_pvalue_adjusted"]]
        apart = (pvalues < 1 - best.level).any(axis=None)
        rivals = "" if apart else f"The data cannot rule out any of the {entered:,} strategies as the best."
    elif close == 1:
        rivals = (
            f"The data rules out all but {name_of(ranked[ranked.in_confidence_set].iloc[0])} as the best."
        )
    else:
        rivals = f"Any of {close:,} of the {entered:,} strategies could be the best."
    return (
        f"{rivals} The winner on one half of the history falls below the median on the other half "
        f"{best.overfitting_probability:.0%} of the time; picking at random would give 50%."
    ).lstrip()


def _ruin(summary: pd.DataFrame, baseline: str) -> str:
    dates = summary.ruined.dropna().sort_values(kind="stable")
    told = dates.index.tolist() == [baseline] and summary.sharpe.drop(baseline).notna().any()
    if dates.empty or told:
        return ""
    when = f"{'the first ' if len(dates) > 1 else ''}on {dates.iloc[0]:%Y-%m-%d}"
    return f"Ruin: {listing(dates.index, _MOST_NAMES)} lost everything, {when}."


def _copies(comparison: pd.DataFrame) -> str:
    copies = comparison.same_as.dropna()
    if copies.empty or comparison.trials.iloc[0] == 1:
        return ""
    pair = f"{str(copies.index[0])!r} has the same returns as {str(copies.iloc[0])!r}"
    if len(copies) == 1:
        return f"{pair}, so they count as one."
    return f"{len(copies):,} strategies repeat another and are not counted twice. For one, {pair}."


def _tested(row: Any) -> bool:
    return bool(pd.notna(row.sharpe_pvalue_adjusted))


def _real(row: Any) -> bool:
    return bool(row.sharpe_pvalue_adjusted < 1 - row.level)


def _gap(row: Any) -> str:
    return estimate(row, "sharpe", row.trials - 1)

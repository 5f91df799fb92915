"""The comparison by information ratio in plain words."""

from typing import Any

import pandas as pd

from blresearch.inference.differences import MIN_BARS
from blresearch.inference.phrases import estimate, name_of, p_value


def active_findings(comparison: pd.DataFrame) -> list[str]:
    """The best information ratio against the benchmark, and then against the baseline's."""
    ranked = comparison[comparison.information_ratio.notna() & comparison.same_as.isna()]
    if ranked.empty:
        return ["No strategy has an information ratio: none that survived differs from its benchmark."]
    ranked = ranked.sort_values("information_ratio", ascending=False, kind="stable")
    several = (
        "Each strategy is measured against its own benchmark. Give the Study a benchmark to use one for all."
    )
    return [
        _against_benchmark(ranked.iloc[0]),
        _against_baseline(ranked),
        several * (ranked.benchmark.nunique() > 1),
    ]


def _against_benchmark(best: Any) -> str:
    name, benchmark = name_of(best), f"the benchmark {str(best.benchmark)!r}"
    sizes = (
        f"an active return of {best.active_return:+.2%} a year and a tracking error of "
        f"{best.tracking_error:.2%}"
    )
    if pd.isna(best.benchmark_pvalue_adjusted):
        return (
            f"{name} has an information ratio of {best.information_ratio:+.2f} against {benchmark}, from "
            f"{sizes}. {best.bars} bars are too few to tell skill from luck: the tests need {MIN_BARS}."
        )
    figures = f"an information ratio of {estimate(best, 'benchmark', best.trials)}, from {sizes}"
    real = best.benchmark_pvalue_adjusted < 1 - best.level
    if best.information_ratio <= 0:
        who = f"The closest is {name}, with" if best.trials > 1 else f"{name} has"
        luck = "is more than luck would explain" if real else "could be luck"
        return f"No strategy beat {benchmark}. {who} {figures}. That shortfall {luck}."
    if best.trials > 1:
        name, benchmark = f"{name}, the best of {best.trials:,} that depart from {benchmark},", "it"
    if real:
        text = f"{name} beat {benchmark} by more than luck would explain: {figures}."
    else:
        text = f"{name} is ahead of {benchmark}, but that could be luck: {figures}."
        if best.benchmark_pvalue < 1 - best.level:
            text += (
                f" Had it been the only one tried, it would have passed ({p_value(best.benchmark_pvalue)})."
            )
    thirds = sum(best[f"information_ratio_{third}"] > 0 for third in (1, 2, 3))
    return f"{text} It led in {('none', 'one', 'two', 'each')[thirds]} of the three sub-periods."


def _against_baseline(ranked: pd.DataFrame) -> str:
    """Nothing if the baseline holds the benchmark, as that has been said."""
    baseline = ranked.baseline.iloc[0]
    if baseline not in ranked.index or len(ranked) < 2:
        return ""
    rival = ranked.drop(baseline).iloc[0]
    if pd.isna(rival.information_ratio_pvalue_adjusted):
        return ""
    gap = estimate(rival, "information_ratio", len(ranked) - 1)
    real = rival.information_ratio_pvalue_adjusted < 1 - rival.level
    return (
        f"The baseline {baseline!r} has an information ratio of {ranked.information_ratio[baseline]:+.2f}. "
        f"That of {name_of(rival)} differs from it by {gap}, "
        f"which {'is more than luck would explain' if real else 'could be luck'}."
    )

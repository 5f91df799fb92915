"""The verdict: a comparison in plain words. docs/inference.md lists the sentences and their error rates.

A `row` is one strategy's row of a comparison, under the name that readers see.
"""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from blresearch.analysis.inference.comparison import significance
from blresearch.analysis.inference.differences import MIN_BARS
from blresearch.analysis.inference.risk import KINDS, risk_table
from blresearch.analysis.performance import leverage_before, trading_cost
from blresearch.core.errors import listing
from blresearch.present import wording
from blresearch.present.model_verdict import model_findings
from blresearch.results import Record

_HEADLINE = 3
_MOST_NAMES = 3
_MOST_DECIMALS = 10
_LEVEL = 1e-6  # A smaller difference between two annual ratios is rounding.
_GEARED = 1.05  # Positions that are larger than this, as a multiple of wealth, are worth a mention.
_ALLOWANCE = " after allowing for the number tried"
_COUNTS = ("none", "one", "two", "each")
_EQUAL_CARE = (
    "To make the baseline weigh its trading costs too, set trading_costs=True on it, or a fraction such as "
    "0.3 if its forecasts last."
)
_ONE_BENCHMARK = "Give the Study a benchmark to measure all the strategies against one."


class Findings(NamedTuple):
    """A verdict in three parts, each a list of paragraphs."""

    headline: list[str]
    """At most three sentences: the main finding, then any alarm, then what else matters most."""
    rest: list[str]
    advice: list[str]
    """On the study's settings. Only this part names arguments."""
    judged: str | None
    """The strategy whose models the verdict judges."""


def verdict(record: Record, comparison: pd.DataFrame, active: pd.DataFrame | None = None) -> list[str]:
    """What a comparison shows, as a few short paragraphs of plain text, the main finding first.

    `comparison` is by either metric. If a comparison by information ratio is given as `active` too, it leads.
    Strategies are called as the report and the terminal show them.
    """
    found = findings(record, comparison, active)
    return [*found.headline, *found.rest, *found.advice]


def findings(record: Record, comparison: pd.DataFrame, active: pd.DataFrame | None = None) -> Findings:
    """`verdict`, in its parts."""
    table, holding, several = _labelled(record, comparison), "", ""
    if "information_ratio" in table:
        main, more, several = _by_information_ratio(table)
    elif active is None:
        main, holding, more = _by_sharpe_ratio(table)
    else:
        main, more, several = _by_information_ratio(_labelled(record, active))
        first, second, others = _by_sharpe_ratio(table)
        more.append(" ".join(filter(None, ["Judged by the Sharpe ratio instead:", first, *others, second])))
    models, care = model_findings(record), _unequal_care(record, comparison.baseline.iloc[0])
    alarms = [_ruin(record), *_breaches(record), *models.alarms]
    leading = [text for text in (main, *alarms, holding, models.kept) if text]
    rest = [*more, *leading[_HEADLINE:], care, _copies(table), _earlier(table), *models.rest]
    advice = [several, care and _EQUAL_CARE, models.advice]
    return Findings(
        leading[:_HEADLINE], list(filter(None, rest)), list(filter(None, advice)), models.strategy
    )


def _labelled(record: Record, comparison: pd.DataFrame) -> pd.DataFrame:
    labels = record.names.labels
    names = {column: comparison[column].map(labels) for column in ("baseline", "same_as")}
    benchmarks = comparison.benchmark.map(lambda name: wording.benchmark(record, name), na_action="ignore")
    return comparison.assign(**names, benchmark=benchmarks).rename(index=labels)


def _ranked(comparison: pd.DataFrame, ratio: str) -> pd.DataFrame:
    """The distinct strategies that have the `ratio`, from the best down."""
    distinct = comparison[comparison[ratio].notna() & comparison.same_as.isna()]
    return distinct.sort_values(ratio, ascending=False, kind="stable")


def _by_sharpe_ratio(comparison: pd.DataFrame) -> tuple[str, str, list[str]]:
    """A sentence against the baseline, one against holding the benchmark, and the other paragraphs."""
    ranked = _ranked(comparison, "sharpe")
    if comparison.ruined.all():
        return "No strategy survived, so there is nothing to compare.", "", []
    if ranked.empty:
        return "No strategy that survived has a Sharpe ratio, which takes two returns that differ.", "", []
    main, more = _against_baseline(comparison, ranked)
    return main, _against_holding(ranked), [more, _selection(ranked)]


def _against_baseline(comparison: pd.DataFrame, ranked: pd.DataFrame) -> tuple[str, str]:
    """One sentence, and what there is to add."""
    baseline, best = comparison.loc[comparison.baseline.iloc[0]], ranked.iloc[0]
    against, rivals = f"the baseline {_name(baseline)}", int(baseline.trials) - 1
    highest = f"{best.sharpe:z.2f}"
    if not rivals:
        which = "is the only strategy" if len(comparison) == 1 else "and all the others are one strategy"
        return f"{_name(best)} {which}, so there is no comparison: its Sharpe ratio is {highest}.", ""
    if baseline.ruined:
        return (
            f"The baseline {_name(baseline)} was ruined, so no lead over it is measured; of the survivors, "
            f"{_name(best)} has the highest Sharpe ratio, {highest}."
        ), ""
    if pd.isna(baseline.sharpe):
        return (
            f"The baseline {_name(baseline)} takes no risk, so it has no Sharpe ratio to beat; "
            f"{_name(best)} has the highest, {highest}, and its certainty equivalent differs from "
            f"the baseline's by {_figure(best.ce_difference, '+.{}%')} a year."
        ), ""
    if len(ranked) == 1:
        return f"No strategy is left to compare with {against}.", ""
    rival = ranked.drop(baseline.name).iloc[0]
    if rival.sharpe_difference == 0:
        return f"No strategy beat {against}: {_name(rival)} has the same Sharpe ratio, {highest}.", ""
    ratios = f"a Sharpe ratio of {_apart(rival.sharpe, baseline.sharpe)}"
    if pd.isna(rival.sharpe_pvalue):
        return f"{_name(rival)} has {ratios} for {against}, {_too_few(rival)}.", ""
    figures = f"{ratios} ({_evidence(rival, 'sharpe', rivals, ' for the difference')})"
    if rival.sharpe_difference < 0:
        return _behind(rival, "sharpe", against, figures, rivals), ""
    field = f"the best of {rivals:,} rivals to {against}" if rivals > 1 else ""
    more = _record_of(rival, "sharpe", "sharpe_difference")
    if rival.ce_difference < 0:
        shortfall = _figure(-rival.ce_difference, ".{}%")
        more += f" Its certainty equivalent is lower than the baseline's, by {shortfall} a year."
    if pd.notna(cost := rival.break_even_cost_bps):
        more += f" It is level with the baseline at a trading cost of {_figure(cost, ',.{}f', 0)} bp."
    return _ahead(rival, "sharpe", "it" if field else against, figures, field), more


def _against_holding(ranked: pd.DataFrame) -> str:
    """The best Sharpe ratio against that of a passive portfolio, unless that is the baseline."""
    best = ranked.iloc[0]
    lead, held = best.benchmark_sharpe_difference, f"holding {str(best.benchmark)!r}"
    if pd.isna(lead) or best.benchmark == best.baseline:
        return ""
    if lead == 0:
        return f"No strategy has a higher Sharpe ratio than {held}, at {best.sharpe:z.2f}."
    side = "higher" if lead > 0 else "lower"
    text = f"Against {held}, the Sharpe ratio of {_name(best)} is {_figure(abs(lead), '.{}f')} {side}"
    if pd.notna(pvalue := best.benchmark_pvalue_adjusted):
        allowance = _ALLOWANCE if (ranked.benchmark_sharpe_difference != 0).sum() > 1 else ""
        text += f", which {_luck(best, 'benchmark')} ({p_value(pvalue, best.level)}{allowance})"
    return f"{text}."


def _selection(ranked: pd.DataFrame) -> str:
    """Which strategies cannot be the best, and how well a winner holds up.

    The confidence set keeps much that is worse than the best, so nothing is said of what it keeps.
    """
    overfitting = ranked.overfitting_probability.iloc[0]
    if len(ranked) < 3 or pd.isna(overfitting):
        return ""
    kept, entered, text = ranked[ranked.in_confidence_set], ranked.mcs_pvalue.count(), ""
    if len(kept) == 1:
        text = f"A test of each against all the others rules out all but {_name(kept.iloc[0])} as the best. "
    elif len(kept) < entered:
        dropped = listing(ranked.mcs_pvalue.dropna().index.difference(kept.index, sort=False), _MOST_NAMES)
        text = (
            f"A test of each against all the others rules out {entered - len(kept):,} of {entered:,} "
            f"strategies as the best: {dropped}. "
        )
    return (
        f"{text}The winner on one half of the history falls below the median on the other half "
        f"{overfitting:.0%} of the time; picking at random would give 50%."
    )


def _by_information_ratio(comparison: pd.DataFrame) -> tuple[str, list[str], str]:
    """A sentence on the best information ratio, the other paragraphs, and any advice."""
    ranked = _ranked(comparison, "information_ratio")
    if ranked.empty:
        needs = "a strategy and a benchmark that differ and that both survive"
        return f"No strategy has an information ratio, which takes {needs}.", [], ""
    shared = comparison.benchmark[comparison.information_ratio.notna() | comparison.ruined].nunique() == 1
    main, more = _against_benchmark(ranked.iloc[0], shared)
    if shared:
        return main, [more, _between_ratios(ranked)], ""
    several = (
        "The strategies have different benchmarks, so a higher information ratio need not be the better "
        "portfolio."
    )
    return main, [more, _between_ratios(ranked), several], _ONE_BENCHMARK


def _against_benchmark(best: pd.Series, shared: bool) -> tuple[str, str]:
    """One sentence, and what there is to add. `shared` says that all strategies have this benchmark."""
    benchmark = f"{'the' if shared else 'its'} benchmark {str(best.benchmark)!r}"
    ratio = f"an information ratio of {_figure(best.information_ratio, '+.{}f')}"
    sizes = (
        f"from an active return of {_figure(best.active_return, '+.{}%')} a year and a tracking error of "
        f"{_figure(best.tracking_error, '.{}%')}"
    )
    if pd.isna(best.benchmark_pvalue):
        return f"{_name(best)} has {ratio} against {benchmark}, {sizes}, {_too_few(best)}.", ""
    whose = "" if shared else f" against {str(best.benchmark)!r}"
    evidence = _evidence(best, "benchmark", best.trials)
    if best.information_ratio <= 0:
        figures = f"{ratio}{whose} ({evidence}), {sizes}"
        return _behind(
            best, "benchmark", benchmark if shared else "its own benchmark", figures, best.trials
        ), ""
    field = f"the best of {best.trials:,} that depart from {benchmark if shared else 'their benchmarks'}"
    against = "it" if shared and best.trials > 1 else benchmark
    text = _ahead(best, "benchmark", against, f"{ratio} ({evidence}), {sizes}", field * bool(best.trials > 1))
    # It has no ratio for a third in which it held the benchmark.
    return text, _record_of(best.fillna(0.0), "benchmark", "information_ratio")


def _between_ratios(ranked: pd.DataFrame) -> str:
    """Nothing if the baseline holds the benchmark, as that has been said."""
    baseline = ranked.baseline.iloc[0]
    if baseline not in ranked.index or len(ranked) < 2:
        return ""
    rival = ranked.drop(baseline).iloc[0]
    if pd.isna(rival.information_ratio_pvalue):
        return ""
    ratios = _apart(rival.information_ratio, ranked.information_ratio[baseline])
    evidence = _evidence(rival, "information_ratio", len(ranked) - 1, " for the difference")
    return (
        f"{_name(rival)} has an information ratio of {ratios} for the baseline {baseline!r} ({evidence}). "
        f"That gap {_luck(rival, 'information_ratio')}."
    )


def _unequal_care(record: Record, baseline: str) -> str:
    """A warning, if an optimised baseline ignores trading costs that a rival weighs by default."""
    outlines, labels, own = record.manifest["strategies"], record.names.labels, record.summary().loc[baseline]
    careful = [labels[name] for name, outline in outlines.items() if outline.get("trading_costs") == "spread"]
    setting = outlines[baseline].get("trading_costs", "not an optimiser")
    weighs_costs = record.manifest["study"].get("impact") if setting is None else setting
    if weighs_costs or not careful or pd.notna(own.ruined) or not own.cost > 0:
        return ""
    # The summary's cost includes financing, which every optimiser weighs.
    if not (cost := trading_cost(record, baseline)) > 0:
        return ""
    return (
        f"The baseline {labels[baseline]!r} trades with no regard to costs, which took "
        f"{_figure(cost, '.{}%')} a year from it, whereas costs are in "
        f"the objective of {listing(careful, _MOST_NAMES)}."
    )


def _ruin(record: Record) -> str:
    dates = record.summary().ruined.dropna().sort_values(kind="stable")
    if dates.empty:
        return ""
    names = dates.rename(record.names.labels).index
    leverage = leverage_before(record, dates.index[0], dates.iloc[0])
    when = f"{'the first ' if len(dates) > 1 else ''}on {dates.iloc[0]:%Y-%m-%d}"
    geared = f", after taking positions of {leverage:,.1f} times its wealth" if leverage > _GEARED else ""
    return f"Ruin: {listing(names, _MOST_NAMES)} lost everything, {when}{geared}."


def _breaches(record: Record) -> list[str]:
    """For each kind of limit on risk, the strategy that breached it by most."""
    table, found = risk_table(record).rename(index=record.names.labels), []
    for kind in KINDS:
        if not (breached := table[f"{kind}_breached"]).any():
            continue
        realised, limit = (table[f"{part}_{kind}"][breached] for part in ("realised", "max"))
        worst, others = (realised / limit).idxmax(), len(limit) - 1
        risk = f"a volatility of {realised[worst]:.1%}"
        if kind == "tracking_error":
            against = wording.benchmark(record, table.benchmark[worst])
            risk = f"a tracking error of {realised[worst]:.2%} against {against!r}"
        more = f"; {others:,} more breached such a limit" if others else ""
        above = f"above its limit of {100 * limit[worst]:g}% by more than chance would explain"
        found.append(f"{worst!r} realised {risk}, {above}{more}.")
    return found


def _copies(comparison: pd.DataFrame) -> str:
    copies = comparison.same_as.dropna()
    if copies.empty or len(copies) == len(comparison) - 1:
        return ""
    pair = f"{str(copies.index[0])!r} has the same returns as {str(copies.iloc[0])!r}"
    if len(copies) == 1:
        return f"{pair}, so they count as one."
    return f"{len(copies):,} strategies repeat another and are not counted twice. For one, {pair}."


def _earlier(comparison: pd.DataFrame) -> str:
    if not (trials := comparison.earlier_trials.iloc[0]):
        return ""
    which = "one further strategy" if trials == 1 else f"{trials:,} further strategies"
    return f"The number tried includes {which} of earlier runs."


# The sentences that every test shares. `test` begins the names of its columns.


def _ahead(row: pd.Series, test: str, against: str, figures: str, field: str) -> str:
    """`field` says what the strategy is the best of, if it had rivals."""
    name = f"{_name(row)}, {field}," if field else _name(row)
    if _real(row, test):
        return f"{name} beat {against} by more than luck would explain: {figures}."
    return f"{name} is ahead of {against}, but that could be luck: {figures}."


def _behind(row: pd.Series, test: str, against: str, figures: str, tried: int) -> str:
    who = f"the closest is {_name(row)}, with" if tried > 1 else f"{_name(row)} has"
    return f"No strategy beat {against}: {who} {figures}, and that shortfall {_luck(row, test)}."


def _evidence(row: pd.Series, test: str, tried: int, of: str = "") -> str:
    """The p-value, with the interval if only one was tried: that of the best of many misses too often."""
    pvalue = p_value(row[f"{test}_pvalue_adjusted"], row.level)
    if tried > 1 or row[f"{test}_pvalue_adjusted"] != row[f"{test}_pvalue"]:
        return pvalue + _ALLOWANCE
    low, high = (_figure(row[f"{test}_{end}"], "+.{}f") for end in ("low", "high"))
    return f"{100 * row.level:g}% interval{of} {low} to {high}; {pvalue}"


def _record_of(row: pd.Series, test: str, prefix: str) -> str:
    """How a leader did in the thirds of the study, whose columns begin with `prefix`."""
    leads = [row[f"{prefix}_{third}"] for third in (1, 2, 3)]
    ahead, level = sum(lead > _LEVEL for lead in leads), sum(abs(lead) <= _LEVEL for lead in leads)
    ties = f", and was level in {_COUNTS[level]}" if level else ""
    text = f"{_name(row)} led in {_COUNTS[ahead]} of the three sub-periods{ties}."
    if not _real(row, test) and (alone := row[f"{test}_pvalue"]) < significance(row.level):
        text += f" Had it been the only one tried, it would have passed ({p_value(alone, row.level)})."
    return text


def _too_few(row: pd.Series) -> str:
    return f"but {row.bars} returns are too few to tell skill from luck: the tests need {MIN_BARS}"


def _real(row: pd.Series, test: str) -> bool:
    return bool(row[f"{test}_pvalue_adjusted"] < significance(row.level))


def _luck(row: pd.Series, test: str) -> str:
    return "is more than luck would explain" if _real(row, test) else "could be luck"


def _name(row: pd.Series) -> str:
    return repr(str(row.name))


# Figures, each with enough decimals not to contradict the words round it.


def p_value(pvalue: float, level: float) -> str:
    """Such as "p = 0.27" and "p < 0.001". It is never rounded onto the bar, 1 − `level`."""
    bar = significance(level)
    if pvalue < 0.001 <= bar:
        return "p < 0.001"
    decimals = _decimals(3 if pvalue < 0.1 else 2, lambda places: round(pvalue, places) not in (0, bar))
    return f"p = {pvalue:.{decimals}f}"


def _figure(value: float, spec: str, least: int = 2) -> str:
    """A figure that does not read as zero unless it is. `spec` has braces in place of the decimals."""
    shown = 100 * value if spec.endswith("%") else value
    return format(value, spec.format(_decimals(least, lambda places: round(shown, places) != 0)))


def _apart(one: float, other: float) -> str:
    """Two ratios that do not read as equal unless they are."""
    decimals = _decimals(2, lambda places: round(one, places) != round(other, places))
    return f"{one:z.{decimals}f} against {other:z.{decimals}f}"


def _decimals(least: int, enough: Callable[[int], bool]) -> int:
    return next(filter(enough, range(least, _MOST_DECIMALS)), least)

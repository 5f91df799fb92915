"""Each model's status: earned, redundant, faded or unproven. docs/conclusions.md has the error rates.

It rests on the forecasts and the returns alone, so it does not depend on how a strategy weighs its models.
"""

import math
from collections.abc import Mapping, Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from blresearch.core.arrays import Array
from blresearch.results.skill import Part, Skill
from blresearch.views.information import cosines, newey_west

Status = Literal["earned", "redundant", "faded", "unproven"]
_LEVEL = 0.05
_FEWEST_DATES, _TRIMMED = 12, 0.05  # A break leaves this many dates, and this share, on either side.
_FALL = 2.9  # About the 95% point of the largest t-statistic of a fall, over all such dates.
_SEARCH = 0.75  # What the search for the end of a model's good years adds to their t-statistic by luck.
_STILL_SKILLED = 2.0
_RELATED = 3.0  # Payoffs are related if their correlation is this many standard errors above zero.


class Judgement(NamedTuple):
    """What is concluded of one model. The fields are columns of the scorecard and of an evaluation."""

    status: Status
    required_t: float
    """The t-statistic that shows skill, given the number of tests."""
    unique_t_statistic: float = math.nan
    """Of a model with skill: the t-statistic of what the other kept models leave of its payoff."""
    held_by: str | None = None
    """Of a redundant model: the kept models that hold its skill, the one that holds most first."""
    proven_since: pd.Timestamp | None = None
    """Of a model with skill: the date since which the evidence so far has stayed above the bar."""
    faded_since: pd.Timestamp | None = None
    years_needed: float = math.nan
    """Of an unproven model with a positive t-statistic: the further years until that reaches the bar."""


class _Claim(NamedTuple):
    """A part of a model, at the horizon by which it is judged."""

    part: Part
    horizon: int
    overlap: int

    @property
    def strength(self) -> float:
        """Its plain t-statistic. Newey and West's error is too noisy to choose between near copies."""
        mean = self.part.mean
        return mean.value / float(np.nanstd(self.part.series)) * math.sqrt(mean.dates / (self.overlap + 1))


class _Spanning(NamedTuple):
    t_statistic: float
    holders: list[str]
    """Empty unless they hold the skill."""


def required_t(tests: int) -> float:
    """The size that luck gives to any of so many t-statistics 5% of the time at most (Bonferroni's rule)."""
    return NormalDist().inv_cdf(1 - _LEVEL / 2 / max(tests, 1))


def judge(
    skills: Mapping[str, Sequence[Skill]], dates: pd.DatetimeIndex, dates_per_year: float, tests: int
) -> dict[str, Judgement]:
    """The status of each of some models that compete for a place.

    Parameters
    ----------
    skills
        Each model's scores, at the same horizons, the shortest first. Of two exact copies, the first is kept.
    dates, dates_per_year
        The dates of the scores, and how many of them make a year.
    tests
        The number of models that were tried, times the number of horizons.
    """
    bar, found = required_t(tests), {}
    live: dict[str, list[_Claim]] = {}
    for name, horizons in skills.items():
        if any(skill.too_good for skill in horizons):
            found[name] = Judgement("unproven", bar)
            continue
        claims = _claims(horizons, bar)
        ends = [_faded_from(claim, bar) for claim in claims]
        lasting = [
            claim
            for claim, end in zip(claims, ends, strict=True)
            if end is None and claim.part.evidence >= bar
        ]
        if lasting:
            live[name] = lasting
        elif any(ends):
            found[name] = Judgement("faded", bar, faded_since=dates[max(filter(None, ends))])
        else:
            found[name] = Judgement(
                "unproven", bar, years_needed=_years_needed(horizons, bar, dates_per_year)
            )
    for name, judgement in _keep(live, skills, bar).items():
        since = min(_proven_from(claim, bar, max(int(dates_per_year / 12), 1)) for claim in live[name])
        found[name] = judgement._replace(proven_since=dates[min(since, len(dates) - 1)])
    return found


def _proven_from(claim: _Claim, bar: float, step: int) -> int:
    """The date since which a part's known payoffs have stayed above the bar, looking every `step` dates."""
    part, count = claim.part, int(np.flatnonzero(~np.isnan(claim.part.series))[-1]) + 1
    while (
        count > step
        and part.discounted(newey_west(part.series[: count - step], claim.overlap).t_statistic) >= bar
    ):
        count -= step
    return count + claim.overlap


def _claims(horizons: Sequence[Skill], bar: float) -> list[_Claim]:
    """Each part at the first horizon where it reaches the bar, or else comes closest.

    The shortest horizon has the most independent dates, with which to see fading and redundancy.
    """
    tested = [
        _Claim(part, at, skill.overlap)
        for at, skill in enumerate(horizons)
        for part in skill.parts.values()
        if not math.isnan(part.evidence)
    ]
    ordered = sorted(tested, key=lambda each: (min(each.part.evidence, bar), -each.horizon))
    return list({each.part.kind: each for each in ordered}.values())


def _years_needed(horizons: Sequence[Skill], bar: float, dates_per_year: float) -> float:
    """At its present strength, a t-statistic grows with the root of the years."""
    parts = [skill.leading for skill in horizons if skill.leading is not None]
    best = max(parts, key=lambda part: abs(part.evidence), default=None)
    if best is None or best.evidence <= 0:
        return math.nan
    return best.mean.dates / dates_per_year * ((bar / best.evidence) ** 2 - 1)


def _faded_from(claim: _Claim, bar: float) -> int | None:
    """The date from which a part's skill is gone, if it is: a sup-Wald test of a fall in its mean payoff."""
    dated = np.flatnonzero(~np.isnan(claim.part.series))
    payoffs, count = claim.part.series[dated], len(dated)
    least = max(_FEWEST_DATES, math.ceil(_TRIMMED * count), 3 * (claim.overlap + 1))
    if count < 2 * least:
        return None
    sizes = np.arange(least, count - least + 1)
    surplus = np.cumsum(payoffs - payoffs.mean())[sizes - 1]
    split = int(sizes[np.argmax(surplus / np.sqrt(sizes * (count - sizes)))])
    before, after = (newey_west(each, claim.overlap) for each in np.split(payoffs, [split]))
    # A short stretch may look calm by chance, so its error is never less than the whole history implies.
    levels = np.repeat([before.value, after.value], [before.dates, after.dates])
    noise = newey_west(payoffs - levels, claim.overlap).error * math.sqrt(count)
    early, late = (max(each.error, noise / math.sqrt(each.dates)) for each in (before, after))
    if not noise > 0:
        return None
    had_skill = claim.part.evidence >= bar or claim.part.discounted(before.value / early) >= bar + _SEARCH
    fell = before.value - after.value >= _FALL * math.hypot(early, late)
    return int(dated[split]) if had_skill and fell and not after.t_statistic >= _STILL_SKILLED else None


def _keep(
    live: Mapping[str, list[_Claim]], skills: Mapping[str, Sequence[Skill]], bar: float
) -> dict[str, Judgement]:
    """Keep each model, from the strongest, unless those kept hold it. Then drop any that later ones hold.

    Only the `live` models are tested against each other, so their number sets the bar of those tests.
    """

    def against(name: str, kept: list[str]) -> _Spanning:
        """The model's least spanned part."""
        others = {other: skills[other] for other in kept if other != name}
        tests = [_span(claim, others, required_t(len(live) - 1)) for claim in live[name]]
        return max(tests, key=lambda test: (not test.holders, test.t_statistic))

    order = sorted(live, key=lambda name: -round(max(claim.strength for claim in live[name]), 6))
    kept: list[str] = []
    for name in order:
        if not against(name, kept).holders:
            kept.append(name)
    for name in kept[::-1]:
        if against(name, kept).holders:
            kept.remove(name)
    # A model whose holder has since been dropped may be needed after all.
    while needed := next(
        (each for each in order if each not in kept and not against(each, kept).holders), ""
    ):
        kept.append(needed)
    tests = {name: against(name, kept) for name in order}
    return {
        name: Judgement("earned", bar, test.t_statistic)
        if name in kept
        else Judgement("redundant", bar, test.t_statistic, ", ".join(test.holders))
        for name, test in tests.items()
    }


def _span(claim: _Claim, kept: Mapping[str, Sequence[Skill]], bar: float) -> _Spanning:
    """Regress a part's payoffs on the related payoffs of the `kept` models, and test the intercept.

    They hold it if the intercept does not reach the `bar`, and they explain at least half of its mean payoff.
    """
    own, names, columns = claim.part.series, [], []
    shared = ~np.isnan(own)
    for name, horizons in kept.items():
        for part in horizons[claim.horizon].parts.values():
            if _related(np.where(shared, own, np.nan), part.series, claim.overlap):
                names.append(name)
                columns.append(part.series)
                shared = shared & ~np.isnan(part.series)
    count = np.count_nonzero(shared)
    if not columns or count <= len(columns) + 1:
        return _Spanning(claim.part.mean.t_statistic, [])
    payoffs, design = own[shared], np.column_stack([np.ones(len(own)), *columns])[shared]
    inverse = np.linalg.pinv(design, rcond=1e-9)
    coefficients = inverse @ payoffs
    residuals = payoffs - design @ coefficients
    t_statistic = 0.0
    if residuals.std() > 1e-6 * payoffs.std():
        # Each date's influence on the intercept allows for the error in the slopes.
        error = newey_west(count * inverse[0] * residuals, claim.overlap).error
        t_statistic = coefficients[0] / error * math.sqrt(1 - len(columns) / count)
    explained = pd.Series(coefficients[1:] * design[:, 1:].mean(axis=0)).groupby(names, sort=False).sum()
    if t_statistic >= bar or explained.sum() < max(coefficients[0], 0):
        return _Spanning(t_statistic, [])
    main = explained[explained >= 0.2 * explained.max()].sort_values(ascending=False, kind="stable")
    return _Spanning(t_statistic, main.index.tolist())


def _related(own: Array, other: Array, overlap: int) -> bool:
    """Whether `other` moves with a model's payoffs, and goes on for about as long as they do."""
    both = np.flatnonzero(~np.isnan(own) & ~np.isnan(other))
    if len(both) < 3 * (overlap + 1) or np.count_nonzero(~np.isnan(own[both[-1] + 1 :])) > _FEWEST_DATES:
        return False
    correlation = cosines(own[both] - own[both].mean(), other[both] - other[both].mean())
    # Fisher's transformation, on the number of dates that do not overlap.
    return bool(correlation > math.tanh(_RELATED / math.sqrt(len(both) / (overlap + 1))))

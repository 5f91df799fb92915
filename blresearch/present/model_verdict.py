"""In plain words: which of a strategy's models earned their place."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import pandas as pd

from blresearch.core.errors import listing
from blresearch.present import wording
from blresearch.present.tables import count, listed
from blresearch.results import Record

_MOST_NAMES = 4
_CENTURY = 100
_MOSTLY = 0.5
_IMPOSE = (
    "To impose a confidence in place of earning one, type confidence=bl.Idzorek(0.1) in BlackLitterman(...), "
    'or confidence = { kind = "Idzorek", confidence = 0.1 } in its table of the study file.'
)


class ModelFindings(NamedTuple):
    """What a verdict says of the models. `alarms` and `kept` are single sentences."""

    alarms: list[str]
    kept: str
    rest: list[str]
    advice: str = ""
    strategy: str | None = None
    """The strategy whose models these are."""


def model_findings(record: Record) -> ModelFindings:
    """Of one strategy: the best, by Sharpe ratio, of those that blend the most models."""
    summary, outlines, labels = record.summary(), record.manifest["strategies"], record.names.labels
    blending = summary.dropna(subset="no_model_share").sort_values("sharpe", ascending=False, kind="stable")
    if blending.empty:
        return ModelFindings([], "", [])
    name = max(blending.index, key=lambda each: len(outlines[each]["models"]))
    rows = wording.scorecard(record.table("scorecard", name).set_index("model"))
    suspects = _too_good(rows)
    kept, *rest = [text for text in _of_strategy(rows, record, name) if text and text != suspects] or [""]
    alarms, idle = [suspects], blending.no_model_share[name]
    if unused := idle == 1 or (idle >= _MOSTLY and bool(kept) and not rows.earned.eq(True).any()):
        stated = idle < 1 and bool(_stated(record, name))
        when = "every date" if idle == 1 else f"{_share(idle)} of dates"
        held = "held its prior, with its stated views," if stated else "held its prior"
        alarms.append(f"{labels[name]!r} {held} on {when}.")
    if others := [labels[each] for each in blending.index[blending.no_model_share == 1] if each != name]:
        rest.append(f"{listing(others, _MOST_NAMES)} used no model on any date, and held the prior.")
    return ModelFindings(alarms, kept, rest, _IMPOSE if unused or others else "", name)


def _of_strategy(rows: pd.DataFrame, record: Record, name: str) -> list[str]:
    label = record.names.labels[name]
    if len(rows) and rows.status.isna().all():
        return [f"This run was saved before models had a status: run it again to judge those of {label!r}."]
    # A person's view is there by their choice, so it is named only if something is concluded of it.
    stated = rows.index.isin(_stated(record, name))
    rows = rows[
        ~stated | (rows.status != "unproven") | rows.too_good | (rows.t_statistic <= -rows.required_t)
    ]
    if rows.empty:
        return []
    decisions = record.trade_dates.index
    if pd.notna(ruin := record.summary().ruined[name]):
        decisions = decisions[decisions < ruin]
    uses = {str(row.name): _use(row, decisions) for _, row in rows[rows.status == "earned"].iterrows()}
    return [*statuses(rows, uses, "models", label), _used_anyway(rows, label, decisions), _adds(rows)]


def _stated(record: Record, name: str) -> set[str]:
    """The models of a strategy that are a person's views."""
    views = record.table("view_scorecard")
    return set(map(wording.model, views.model[views.strategy == name].dropna()))


def statuses(
    rows: pd.DataFrame, notes: Mapping[str, str], tried: str, strategy: str | None = None
) -> list[str]:
    """A paragraph for each status that some model has, from rows of a scorecard or an evaluation by model.

    `notes` go into the brackets after a model's name, and `tried` says what the bar allows for.
    """
    bar, suspects = rows.required_t.iloc[0], _too_good(rows)
    rows = rows[~rows.too_good.astype(bool)].sort_values("t_statistic", ascending=False, kind="stable")
    digits = _digits(rows.t_statistic, bar)

    def scored(row: pd.Series, *more: str) -> str:
        figures = [f"t = {row.t_statistic:.{digits}f}{_part(row)}", notes.get(row.name), *more]
        return f"{row.name!r} ({', '.join(filter(None, figures))})"

    def holders(row: pd.Series) -> str:
        return listing([name for name in earned.index if f", {name}, " in f", {row.held_by}, "], _MOST_NAMES)

    earned, redundant, faded, unproven = (
        rows[rows.status == status] for status in ("earned", "redundant", "faded", "unproven")
    )
    wrong, luck = unproven[unproven.t_statistic <= -bar], unproven[unproven.t_statistic > -bar]
    untested = unproven.index[unproven.t_statistic.isna()]
    found = [suspects]
    if len(earned):
        place = f"{_joined(earned, scored)} earned {_number(earned, 'its', 'their')} place."
        found.append(place if strategy is None else f"In {strategy!r}, {place}")
    elif len(rows):
        found.append("No model earned its place" + ("." if strategy is None else f" in {strategy!r}."))
    if len(redundant):
        named = _joined(redundant, lambda row: scored(row, f"held by {holders(row)}"))
        is_, has = _number(redundant, "is", "are"), _number(redundant, "it has", "they have")
        found.append(f"{named} {is_} redundant: {has} skill, but none to be seen beyond the kept models'.")
    if len(faded):
        named = _joined(faded, lambda row: f"{row.name!r} (since about {row.faded_since:%Y-%m})")
        found.append(f"{named} {_number(faded, 'has', 'have')} faded: the earlier skill has fallen away.")
    if len(wrong):
        found.append(f"{_joined(wrong[::-1], scored)} {_number(wrong, 'points', 'point')} the wrong way.")
    if len(luck):
        found.append(
            f"{_joined(luck, lambda row: scored(row, _wait(row.years_needed)))} {_number(luck, 'is', 'are')} "
            f"unproven. For the number of {tried} tried, skill takes a t-statistic of {bar:.{digits}f}."
        )
    if len(untested):
        found.append(f"{listing(untested, _MOST_NAMES)} had too few dates, or too little variety, to test.")
    return [text for text in found if text]


def _digits(t_statistics: pd.Series, bar: float) -> int:
    """Enough decimals that no t-statistic is printed on the wrong side of the bar."""
    sizes = t_statistics.abs().dropna()
    return next((n for n in range(1, 6) if all(f"{t:.{n}f}" != f"{bar:.{n}f}" for t in sizes)), 6)


def _too_good(rows: pd.DataFrame) -> str:
    """A warning about the models whose IC no honest forecast reaches; nothing if there are none."""
    if not len(names := rows.index[rows.too_good.eq(True)]):
        return ""
    return (
        f"The IC of {listing(names, _MOST_NAMES)} is too good to be true, which usually means a table "
        "dated by its target: each forecast must carry the date on which it could have been made."
    )


def _part(row: pd.Series) -> str:
    """Says so if the t-statistic is from timing, and would mislead if it were taken for that of selection."""
    timing, selection = abs(row.timing_t_statistic), abs(row.selection_t_statistic)
    alone = pd.isna(selection) and pd.notna(timing)
    opposed = row.t_statistic * row.selection_t_statistic < 0
    return " for timing" if alone or opposed or abs(row.t_statistic) > max(selection, 2) else ""


def _wait(years: float) -> str:
    if pd.isna(years):
        return ""
    if years > _CENTURY:
        return "needs over a century at this strength"
    return f"needs about {count(max(round(years), 1), 'more year')} at this strength"


def _use(row: pd.Series, decisions: pd.Index) -> str:
    """When the strategy gave a model any confidence."""
    if not row.share_used:
        return "never used"
    first, used = f"{row.used_since:%Y-%m}", round(row.share_used * len(decisions))
    if used >= (since := (decisions >= row.used_since).sum()):
        return f"used since {first}"
    return f"used on {_share(used / since)} of the dates since {first}"


def _used_anyway(rows: pd.DataFrame, strategy: str, decisions: pd.Index) -> str:
    """The models that had some confidence without having earned a place, and what they paid."""
    if (used := rows[(rows.status != "earned") & (rows.share_used > 0)]).empty:
        return ""
    used = used.sort_values("contribution", key=abs, ascending=False, kind="stable")
    share, still = used.contribution.sum(skipna=False), int((used.last_used >= decisions.max()).sum())
    also = "also " if rows.share_used[rows.status == "earned"].any() else ""
    whose = _number(used, "That model's", "Their")
    paid = f" {whose} share of the active return was {share:+z.2%} a year, before costs." * pd.notna(share)
    if len(used) == 1:
        latest = "it was still used" if still else "it was not used"
    else:
        number = "all" if still == len(used) else still or "none"
        latest = f"{number} of them {'were' if still > 1 else 'was'} still used"
    return (
        f"A status does not decide what is held: {strategy!r} {also}used {listing(used.index, _MOST_NAMES)}."
        f"{paid} On the last date, {latest}."
    )


def _adds(rows: pd.DataFrame) -> str:
    """What the study's ablations measured: the largest gaps first, of either sign."""
    if (rows := rows.dropna(subset="adds").sort_values("adds", key=abs, ascending=False)).empty:
        return ""
    bar = rows.required_t.iloc[0]
    digits = _digits(rows.adds_t_statistic, bar)

    def words(row: pd.Series) -> str:
        t = "" if pd.isna(row.adds_t_statistic) else f" (t = {row.adds_t_statistic:z.{digits}f})"
        return f"{row.name!r} adds {row.adds:+z.2%} a year{t}"

    return (
        f"Against the same strategy without it, and after costs, {_joined(rows, words, 2 * _MOST_NAMES)}. "
        f"For the number of models tried, a gap whose t-statistic is within ±{bar:.{digits}f} could be luck."
    )


def _share(share: float) -> str:
    """A share that is neither none nor all, and is not rounded to either."""
    return f"{min(max(share, 0.01), 0.99):.0%}"


def _number(rows: pd.DataFrame, one: str, many: str) -> str:
    return one if len(rows) == 1 else many


def _joined(rows: pd.DataFrame, words: Callable[[pd.Series], str], most: int = _MOST_NAMES) -> str:
    """The first few rows, each in `words`, as a list in a sentence."""
    parts = [words(row) for _, row in rows.head(most).iterrows()]
    parts += [f"{len(rows) - most} more"] * (len(rows) > most)
    return listed(parts)

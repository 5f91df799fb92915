"""In plain words: which of a strategy's models earned their place."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from blresearch.errors import listing
from blresearch.results import Record
from blresearch.views.information import required_t

_MOST_NAMES = 4
_IMPOSE = (
    "To impose a confidence in place of earning one, type confidence=bl.Idzorek(0.1) in BlackLitterman(...), "
    'or confidence = { kind = "Idzorek", confidence = 0.1 } in its table of the study file.'
)


def model_findings(record: Record) -> list[str]:
    """Paragraphs about one strategy: the best, by Sharpe ratio, of those that blend the most models."""
    summary, outlines, labels = record.summary(), record.manifest["strategies"], record.names.labels
    blending = summary.dropna(subset="no_model_share").sort_values("sharpe", ascending=False, kind="stable")
    if blending.empty:
        return []
    name = max(blending.index, key=lambda each: len(outlines[each]["models"]))
    rows = record.table("scorecard", name).set_index("model")
    judged, idle = rows.dropna(subset="earned"), blending.no_model_share[name]
    earned = judged[judged.earned.astype(bool)].sort_values("contribution", ascending=False)
    found = [too_good(rows.index[rows.too_good.eq(True)].tolist())]
    if len(earned):
        found.append(
            f"In {labels[name]!r}, {_earned(earned, record)}{_not_earned(judged.drop(earned.index), judged)}"
        )
    elif len(judged) or idle == 1:
        held = "held its prior" if len(judged) in (0, len(rows)) else "held its prior, with its stated views,"
        text = f"No model earned its place in {labels[name]!r}."
        if idle > 0:
            when = "every date" if idle == 1 else f"{min(max(idle, 0.01), 0.99):.0%} of dates"
            text += f" It {held} on {when}."
        found.append(text + _not_earned(judged, judged) + f" {_IMPOSE}" * bool(idle > 0))
    others = [labels[each] for each in blending.index[blending.no_model_share == 1] if each != name]
    if others:
        advice = "" if any(_IMPOSE in text for text in found) else f" {_IMPOSE}"
        found.append(f"{listing(others, _MOST_NAMES)} used no model on any date, and held the prior.{advice}")
    return found


def too_good(names: Sequence[str]) -> str:
    """A warning about the models whose IC no honest forecast reaches; nothing if there are none."""
    if not names:
        return ""
    return (
        f"The IC of {listing(names, _MOST_NAMES)} is too good to be true. That usually means a table "
        "dated by its target: each forecast must carry the date on which it could have been made."
    )


def _earned(rows: pd.DataFrame, record: Record) -> str:
    last = record.trade_dates.index[-1]

    def words(row: Any) -> str:
        period = f"since {row.used_since:%Y-%m}"
        if row.last_used < last - pd.DateOffset(years=1):
            period = f"from {row.used_since:%Y-%m} to {row.last_used:%Y-%m}"
        return (
            f"{row.Index!r} (used {period}, t = {row.t_statistic:.1f}, adding {row.contribution:.2%} a year)"
        )

    return f"{joined(rows, words)} earned {'its' if len(rows) == 1 else 'their'} place."


def _not_earned(rows: pd.DataFrame, judged: pd.DataFrame) -> str:
    """Why not: no skill beyond luck, or skill that added nothing."""
    rows = rows[~rows.too_good.eq(True)].sort_values("t_statistic", ascending=False)
    bar = required_t(len(judged))
    skilled, text = rows.t_statistic >= bar, ""

    def words(row: Any) -> str:
        figures = ["no t-statistic" if pd.isna(row.t_statistic) else f"t = {row.t_statistic:.1f}"]
        figures.append(f"{row.contribution:+.2%} a year" if row.share_used else "never used")
        return f"{row.Index!r} ({', '.join(figures)})"

    if not skilled.all():
        text += (
            f" {joined(rows[~skilled], words)} did not show skill, which takes a t-statistic of {bar:.1f}."
        )
    if skilled.any():
        text += f" {joined(rows[skilled], words)} showed skill, but added nothing to the portfolio."
    return text


def joined(rows: pd.DataFrame, words: Callable[[Any], str]) -> str:
    """The first few rows, each in `words`, as a list in a sentence."""
    parts = [words(row) for row in rows.head(_MOST_NAMES).itertuples()]
    parts += [f"{len(rows) - _MOST_NAMES} more"] * (len(rows) > _MOST_NAMES)
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))

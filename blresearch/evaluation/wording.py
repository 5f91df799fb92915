"""An evaluation in plain words."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from blresearch.errors import listing
from blresearch.inference.model_wording import joined, too_good
from blresearch.views.information import required_t

if TYPE_CHECKING:
    from blresearch.evaluation.evaluation import Evaluation

_MOST_NAMES = 6


def strongest(summary: pd.DataFrame) -> pd.DataFrame:
    """Each model's row at the horizon with its largest t-statistic, of either sign, the largest first."""
    order = summary.t_statistic.abs().sort_values(ascending=False, kind="stable").index
    return summary.loc[order].drop_duplicates("model").set_index("model")


def findings(evaluation: "Evaluation") -> list[str]:
    """A few short paragraphs, the main finding first."""
    summary = evaluation.summary
    suspects = summary.model[summary.too_good].unique().tolist()
    best, bar = strongest(summary).drop(suspects), required_t(2 * len(summary))
    right, wrong = best[best.t_statistic >= bar], best[best.t_statistic <= -bar]
    rest = best.drop([*right.index, *wrong.index])
    found = [too_good(suspects)]
    if len(right):
        found.append(f"{_with_figures(right)} {'predicts' if len(right) == 1 else 'predict'} returns.")
    if len(wrong):
        found.append(f"{_with_figures(wrong)} {'points' if len(wrong) == 1 else 'point'} the wrong way.")
    if len(tested := rest.dropna(subset="t_statistic")):
        found.append(
            f"{listing(tested.index, _MOST_NAMES)} could be luck at every horizon. For the number of models "
            f"and horizons tried, the bar is a t-statistic of {bar:.1f}."
        )
    if len(untested := rest.drop(tested.index)):
        found.append(
            f"{listing(untested.index, _MOST_NAMES)} had too few dates, or too little variety, to test."
        )
    compared = right.dropna(subset="added_t_statistic")
    adds = compared.added_t_statistic >= 2
    if adds.any():
        found.append(f"{listing(compared.index[adds], _MOST_NAMES)} had skill that the other models lack.")
    if not adds.all():
        found.append(
            f"The other models together explain the skill of {listing(compared.index[~adds], _MOST_NAMES)}. "
            "Of models that repeat each other, keep one."
        )
    return [text for text in found if text]


def _with_figures(rows: pd.DataFrame) -> str:
    def words(row: Any) -> str:
        horizon = horizon_label(row.horizon)
        return f"{row.Index!r} (IC {row.rank_correlation:.3f} over {horizon}, t = {row.t_statistic:.1f})"

    return joined(rows, words)


def horizon_label(horizon: str) -> str:
    """A horizon that was given as a number is one of bars."""
    return f"{horizon} bar{'s' * (horizon != '1')}" if horizon.isdecimal() else horizon

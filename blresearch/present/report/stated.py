"""How a strategy's stated views, and their authors, turned out."""

import pandas as pd

from blresearch.present.columns import WORTH, Column
from blresearch.present.document import Block, Sheet
from blresearch.present.report.subject import Subject
from blresearch.present.tables import frame_table

STATED = {
    "author": Column("Author", ""),
    "calls": Column("Calls", "d", "The number of times that it was stated, and then stood for a period."),
    "hit_rate": Column("Right", ".0%", "The share of calls whose outcome fell on their side of the prior."),
    "stated": Column("Stated", ".1%", "Its average while it stood. A ranking states no figure."),
    "prior": Column(
        "Prior", ".1%", "What the prior expected. For a ranking, of its first place less its last."
    ),
    "realised": Column("Realised", ".1%", "What followed while it stood, annualised."),
    "mean_confidence": Column("Confidence", ".0%", "The average share of the way that it moved the prior."),
    "contribution": WORTH["contribution"],
    "t_statistic": Column("t of share", ".1f", "That share over its standard error. Below 2 may be luck."),
}


def stated_views(subject: Subject, name: str) -> list[Block | None]:
    """A table of the views, and one of their authors. Neither has rows if the strategy has no such views."""
    card = subject.record.table("view_scorecard", name).sort_values("contribution", ascending=False)
    views = card[card["view"].notna()].set_index("view").astype({"author": object})
    views["author"] = views["author"].fillna("") if views["author"].notna().any() else pd.NA
    authors = card[card["view"].isna()].set_index("author")
    return [
        Sheet(
            frame_table(views, "View", STATED),
            "How each view turned out",
            "A call is right if the outcome over its whole life fell on the same side of the prior as the "
            "view. The scorecard's hit rate counts each holding period.",
            name="views",
        ),
        Sheet(frame_table(authors, "Author", STATED), "How each author turned out", name="authors"),
    ]

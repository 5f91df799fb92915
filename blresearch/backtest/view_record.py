"""The record of a strategy's stated views: an entry for each view on each decision."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.arrays import Array, Positions
from blresearch.views.effects import ViewEffect

FIGURES = ("stated", "low", "high", "prior", "posterior", "confidence")


class Call(NamedTuple):
    """One statement, such as a row of a sheet. It may stand for many decisions."""

    source: int
    """The place of its model among the strategy's."""
    view: str
    author: str | None
    kind: str
    subject: str
    made: pd.Timestamp | None


class ViewRecord(NamedTuple):
    """The first arrays are by entry. The last five list the assets that each entry is about or tilts."""

    calls: Sequence[Call]
    call: Positions
    decision: Positions
    figures: Array
    """Entry by `FIGURES`."""
    offset: Array
    """What turns the return of an entry's portfolio into the terms of its figures."""
    entry: Positions
    asset: Positions
    weight: Array
    tilt: Array
    partner: Array
    """The weight in a correlation's second portfolio."""


def record_views(views: Sequence[Sequence[ViewEffect]], assets: Sequence[Positions]) -> ViewRecord:
    """The record of each decision's views, given the assets of each decision."""
    numbers: dict[tuple[int, str, pd.Timestamp | None], int] = {}
    calls: list[Call] = []
    rows, cells = [], []
    for decision, effects in enumerate(views):
        for each in effects:
            statement = each.statement
            call = numbers.setdefault((each.source, statement.title, statement.made), len(calls))
            if call == len(calls):
                labels = (statement.name, statement.author, statement.kind, statement.subject, statement.made)
                calls.append(Call(each.source, *labels))
            moved = each.stated - statement.value  # By the prior, if the view is on top of it.
            ends = (statement.low + moved, statement.high + moved)
            rows.append(
                (call, decision, each.offset, each.stated, *ends, each.prior, each.posterior, each.confidence)
            )
            cells.append(
                (
                    assets[decision],
                    each.portfolio,
                    each.tilt,
                    0 * each.tilt if each.partner is None else each.partner,
                )
            )
    table = np.array(rows)
    entry = np.repeat(np.arange(len(rows)), [len(cell[0]) for cell in cells])
    asset, weight, tilt, partner = map(np.concatenate, zip(*cells, strict=True))
    kept = (weight != 0) | (tilt != 0) | (partner != 0)
    call, decision = table[:, :2].T.astype(np.intp)
    listed = (each[kept] for each in (entry, asset, weight, tilt, partner))
    return ViewRecord(calls, call, decision, table[:, 3:].copy(), table[:, 2].copy(), *listed)

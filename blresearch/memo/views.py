"""Each view on today's date: what was stated, what is now believed, and what it does to the weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from blresearch.arrays import Array
from blresearch.views.beliefs import Beliefs
from blresearch.views.forecasts.views import ViewSet

_FIGURES = ["prior", "stated", "posterior", "confidence", "tilt"]


def view_name(title: str, source: str, among: int) -> str:
    """A view that is its source's only one, and is named after it, takes the source's unique name."""
    return source if among == 1 and source.startswith(title) else title


def view_table(
    models: Mapping[str, ViewSet | None], beliefs: Beliefs | None, size: int
) -> tuple[pd.DataFrame, Array]:
    """A row and a tilt for each stated view that holds today and each other model, on `size` assets."""
    rows: dict[str, list[Any]] = {}
    tilts = []
    if beliefs is not None and beliefs.tilts is not None:
        assert beliefs.prior is not None and beliefs.confidence is not None
        for source, (model, views) in enumerate(models.items()):
            effects = [each for each in beliefs.views if each.source == source]
            for each in effects:
                name = view_name(each.statement.title, model, len(effects))
                if name in rows or (name != model and name in models):
                    name = f"{model}: {name}"
                figures = [each.prior, each.stated, each.posterior, each.confidence, each.size]
                rows[name if name not in rows else f"{name} #{len(rows) + 1}"] = [
                    *figures,
                    each.statement.kind,
                    each.statement.subject,
                ]
                tilts.append(each.tilt)
            if not effects:
                tilt, row = beliefs.tilts[source], [np.nan] * 3 + [beliefs.confidence[source], np.nan]
                if views is not None and len(views.values) == 1:
                    portfolio = views.picks.spread(np.ones(1))
                    prior = float(portfolio @ beliefs.prior)
                    row[:3] = prior, prior + views.surprise(beliefs.prior)[0], float(portfolio @ beliefs.mean)
                    row[4] = tilt @ portfolio / (portfolio @ portfolio)
                rows[model] = [*row, "model", None]
                tilts.append(tilt)
    index = pd.Index(list(rows), "str", name="view")
    table = pd.DataFrame(list(rows.values()), index, [*_FIGURES, "kind", "subject"])
    table = table.astype(dict.fromkeys(_FIGURES, float) | {"kind": "str", "subject": "str"})
    stacked = np.reshape(tilts, (len(tilts), size))
    table.insert(len(_FIGURES), "gross_tilt", np.abs(stacked).sum(axis=1))
    return table, stacked

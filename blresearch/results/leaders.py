"""Which strategies of a large study have their active return shared out among their models."""

import numpy as np

from blresearch.results.performance import summary
from blresearch.results.run import Run

# Sharing out takes about four times as long as the strategy's own run.
_ALL_UP_TO = 32
_LEADERS = 4


def has_contributions(run: Run, name: str) -> bool:
    """Whether a strategy's scorecard says what each model added."""
    return name not in run.once(_left_out, lambda: _left_out(run))


def _left_out(run: Run) -> set[str]:
    """Where many strategies blend several models: all of those but the best, which the report shows."""
    sizes = {
        name: len(models)
        for name in run.names
        if len(models := set(run.view_models(name))) > 1
        and not any(run.setup.stated[model] for model in models)
        and run.plan.jobs[name].strategy.optimizing().has_prior()
    }
    if len(sizes) <= _ALL_UP_TO:
        return set()
    rows = {
        name: summary(run, name, run.store.backtest(name)).to_pylist()[0]
        for name in run.storage_order
        if name in sizes
    }
    kept: set[str] = set()
    for metric in ("sharpe", "information_ratio"):
        scores = np.array([rows[name][metric] for name in sizes], float)
        ranked = np.array(list(sizes))[np.argsort(-scores, kind="stable")].tolist()
        # The verdict speaks of the best of those with the most models.
        kept |= {*ranked[:_LEADERS], max(ranked, key=sizes.__getitem__)}
    return sizes.keys() - kept

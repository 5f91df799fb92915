"""Findings about a study's design that only its results can show."""

from collections.abc import Hashable

import numpy as np

from blresearch.backtest.plan import Plan
from blresearch.backtest.stores import Store
from blresearch.core.components import fields_of, key
from blresearch.core.errors import listing
from blresearch.market import Event


def tau_notes(plan: Plan, store: Store) -> list[Event]:
    """A note if some strategies differ only in τ, and τ made no difference to them."""
    settings = {name: fields_of(plan.jobs[name].strategy) or {} for name in store.finished()}
    if len({key(each["tau"]) for each in settings.values() if "tau" in each}) < 2:
        return []
    seen: dict[Hashable, tuple[str, Hashable, np.ndarray]] = {}
    alike: dict[str, None] = {}
    for name, each in settings.items():
        tau, returns = key(each.pop("tau", None)), store.backtest(name).account.returns.copy()
        first, first_tau, first_returns = seen.setdefault(key(each), (name, tau, returns))
        same = returns.shape == first_returns.shape and np.allclose(
            returns, first_returns, rtol=0, atol=1e-10
        )
        if tau != first_tau and same:
            alike |= dict.fromkeys((first, name))
    if not alike:
        return []
    detail = (
        f"tau cancels out of {listing(alike, most=4)}: their confidence rule scales Ω with it. Sweep the "
        'confidence instead; tau matters under Proportional, given variances or risk="predictive".'
    )
    return [Event(None, "tau_cancels", None, detail)]

"""A source's `Views` as the `ViewSet` that a posterior takes: portfolios of one date's eligible assets.

A model's forecasts only lose what cannot be held (`resolve_forecasts`). A person's statements also take their
meaning from the strategy's benchmark, prior and risk model (`Resolver`).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from blresearch.context import DecisionContext
from blresearch.core.arrays import Array, Mask, Positions
from blresearch.core.errors import ConfigError, listing, suggestion
from blresearch.core.units import check_decimal
from blresearch.risk.covariance import Covariance
from blresearch.views import factors
from blresearch.views.forecasts.baskets import Baskets
from blresearch.views.forecasts.views import Statement, Views, labels_and_errors, needs_entropy_pooling
from blresearch.views.picks import Picks
from blresearch.views.posterior import certain_tilt
from blresearch.views.priors.equilibrium import Prior


class ResolvedView(NamedTuple):
    """One stated view on one date. Figures are annual, and arrays follow the date's assets.

    They are expected returns or, for a view on risk, its volatility or correlation. The fields from `source`
    on tell what the view did, and are filled in by the posterior.
    """

    statement: Statement
    portfolio: Array
    """What it is about. For a ranking, the first place less the last; for a factor, what mimics it."""
    stated: float
    """NaN for a ranking."""
    offset: float = 0.0
    """What turns the portfolio's return into the statement's terms. Only a factor has one."""
    gaps: Array | None = None
    """For a ranking, each place less the next. The posterior drops it, as it is too large to keep."""
    partner: Array | None = None
    """For a correlation, the second portfolio."""
    source: int = 0
    """The place of its model among the strategy's."""
    prior: float = np.nan
    posterior: float = np.nan
    confidence: float = np.nan
    tilt: Array = np.empty(0)
    """What it adds to the unconstrained weights. The tilts of a model's views sum to the model's."""

    def under(self, mean: Array) -> float:
        """Its value under some expected returns."""
        return float(self.portfolio @ mean) + self.offset

    @property
    def size(self) -> float:
        """How much of its portfolio the tilt adds."""
        return float(self.tilt @ self.portfolio / (self.portfolio @ self.portfolio))


@dataclass(slots=True, eq=False)
class ViewSet:
    """One source's views on a date's assets: P and Q. There is at least one view."""

    picks: Picks
    values: Array
    """Q or, if `over_prior`, Q − PΠ. A ranking has NaN."""
    rows: Positions
    """Each view's place in the next three fields. For views on single assets, it is that in the market."""
    labels: Sequence[str]
    """Empty for views on single assets."""
    variances: Array | None
    confidences: Array | None
    over_prior: bool = False
    stated_views: Sequence[ResolvedView] = ()
    """One for each view, if a person stated them."""

    @classmethod
    def of_stated(cls, view: ResolvedView, risk: Covariance) -> "ViewSet":
        """One stated view, under the covariance that shapes the prior's uncertainty."""
        picks, values = Picks(risk, weights=view.portfolio[None]), np.array([view.stated - view.offset])
        return cls(picks, values, np.arange(1), *labels_and_errors([view.statement]), stated_views=[view])

    def surprise(self, prior: Array) -> Array:
        """Q − PΠ."""
        return self.values if self.over_prior else self.values - self.picks.of(prior)

    def certain_tilt(self, prior: Prior) -> Array:
        """Σ⁻¹(μ − Π) were these views certain. Call it through `prior.cache.shared` to solve it once."""
        return certain_tilt(prior.cache, self.picks, self.surprise(prior.mean))

    def only(self, kept: Mask | list[bool]) -> "ViewSet | None":
        """Some of these views, if any."""
        if False not in kept:
            return self
        if True not in kept:
            return None
        own = (self.labels, self.variances, self.confidences, self.over_prior)
        stated = list(compress(self.stated_views, kept))
        return ViewSet(self.picks.only(np.asarray(kept)), self.values[kept], self.rows[kept], *own, stated)

    def label(self, row: int, assets: list[str]) -> str:
        """The name of one view, given the names of all of the market's assets."""
        return (self.labels or assets)[self.rows[row]]


def resolve_forecasts(views: Views, context: DecisionContext, source: str) -> ViewSet | None:
    """Those of a model's views that the date's assets can express. The others are noted as an event."""
    assets, closed, values = context.assets, context.closed_to_views, views.values
    usable = assets if closed is None else assets[~closed]
    if views.picks is not None:
        rows, weights = views.portfolios(usable)
        if closed is not None:
            weights, trading = np.zeros((len(rows), len(assets))), weights
            weights[:, ~closed] = trading
        picks = Picks(context.risk, weights=weights)
    elif len(usable) == len(values):
        rows = (values == values).nonzero()[0]
        picks = Picks(context.risk, rows)
    else:
        given = (values == values)[assets]
        present = (given if closed is None else given & ~closed).nonzero()[0]
        rows, picks = assets[present], Picks(context.risk, present)
    if len(rows) < len(values):
        dropped = values == values
        dropped[rows], values = False, values[rows]
        if len(lost := dropped.nonzero()[0]):
            if views.picks is not None:
                lost = np.setdiff1d(np.flatnonzero(views.picks[lost].any(axis=0)), usable)
            _note_dropped(context, source, [context.history.assets.names[asset] for asset in lost])
    if not len(rows):
        return None
    return ViewSet(picks, values, rows, views.labels, views.variances, views.confidences, views.over_prior)


def _note_dropped(context: DecisionContext, source: str, closed: list[str], subject: str = "") -> None:
    """Record that views were dropped: for the `closed` assets that they name, or else on a `subject`."""
    cause = (
        f"{listing(closed)}, ineligible or halted" if closed else f"{subject}, for want of assets or history"
    )
    detail = f"{source}: dropped its views on {cause}."
    context.note("view_dropped", closed[0] if len(closed) == 1 else None, detail)


class Resolver(NamedTuple):
    """Turns statements into portfolios of one date. `risk` and `prior` follow the assets of `baskets`."""

    baskets: Baskets
    risk: Covariance
    prior: Array
    context: DecisionContext | None = None
    """In a study: it holds the signals, and takes the events."""
    uncertainty: Covariance | None = None
    """That of the prior, if it is not in proportion to `risk`."""
    about_risk: bool = False
    """Whether views on volatility and correlation can be used."""

    def resolve_all(self, views: Views, source: str) -> ViewSet | None:
        """The statements that can be expressed today. The others are noted as events of the `source`."""
        found: dict[int, ResolvedView] = {}
        for row, statement in enumerate(views.statements):
            if (resolved := self.resolve(statement, views.over_prior)) is not None:
                found[row] = resolved
            elif self.context is not None:
                whose = source if statement.title in source else f"{source}, {statement.title}"
                closed = self.baskets.closed_among(statement.subjects)
                _note_dropped(self.context, whose, closed, statement.subject)
        if not found:
            return None
        stated, rows = list(found.values()), np.array(list(found))
        picks = Picks(self.risk, weights=np.array([view.portfolio for view in stated]))
        values = np.array([view.stated - view.offset for view in stated])
        return ViewSet(picks, values, rows, *views.by_statement(), stated_views=stated)

    def resolve(self, statement: Statement, over_prior: bool = False) -> ResolvedView | None:
        """None if today's assets cannot express the statement."""
        if statement.about_risk and not self.about_risk:
            raise ConfigError(needs_entropy_pooling(statement))
        if statement.kind == "factor":
            return self._factor(statement, over_prior)
        places = [each for terms in statement.subjects if (each := self.baskets.weights(terms)) is not None]
        if statement.kind == "ranking":
            if len(places) < 2 or not (spread := places[0] - places[-1]).any():
                return None
            return ResolvedView(statement, spread, np.nan, 0.0, np.subtract(places[:-1], places[1:]))
        if len(places) < len(statement.subjects):
            return None
        if statement.about_risk:
            return ResolvedView(
                statement, places[0], statement.value, partner=places[1] if places[1:] else None
            )
        base = float(places[0] @ self.prior) if over_prior else 0.0
        return ResolvedView(statement, places[0], statement.value + base)

    def _factor(self, statement: Statement, over_prior: bool) -> ResolvedView | None:
        (betas, expected), usable = self._betas(statement), self.baskets.open
        if betas is None or not usable.any():
            return None
        risk = self.risk if self.uncertainty is None else self.uncertainty
        mimic = factors.mimicking(betas[usable], risk if usable.all() else risk.subset(usable.nonzero()[0]))
        if mimic is None:
            return None
        portfolio = np.zeros(len(usable))
        portfolio[usable] = mimic
        stated = statement.value + over_prior * expected
        return ResolvedView(statement, portfolio, stated, expected - float(portfolio @ self.prior))

    def _betas(self, statement: Statement) -> tuple[Array | None, float]:
        """The assets' betas to a statement's factor, and the value that the prior expects of it."""
        name, assets, context = next(iter(statement.subjects[0])), self.baskets.assets, self.context
        if statement.betas is not None:
            return self.baskets.market.vector(statement.betas, f"the betas to {name}", 0.0)[assets], 0.0
        if found := factors.model_factor(name, self.risk, self.prior):
            if statement.window is not None:
                raise ConfigError(f"{name!r} is a factor of the risk model, so its view takes no window.")
            check_decimal(f"The view on {name}", statement.value)
            return found
        series = {} if context is None else factors.series_names(context.history.past)
        if context is None or name not in series:
            known = [*factors.factor_names(self.risk), *series]
            hint = suggestion(name, known) if known else "Use a factor model, add the signal, or give betas=."
            raise ConfigError(
                f"{name!r} is neither a factor of the risk model nor a series among the signals. {hint}"
            )
        window = statement.window or factors.WINDOW
        betas = context.shared(factors.series_betas, name, statement.value, context.history, window)
        return None if betas is None else betas[assets], 0.0

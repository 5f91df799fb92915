"""Stated views as portfolios of one date's assets, under one strategy's benchmark and risk model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from blresearch.context import DecisionContext
from blresearch.core.arrays import Array
from blresearch.core.errors import ConfigError, listing, suggestion
from blresearch.core.units import check_decimal
from blresearch.risk.covariance import Covariance
from blresearch.views import factors
from blresearch.views.forecasts.baskets import Baskets
from blresearch.views.forecasts.statements import Statement, needs_entropy_pooling
from blresearch.views.forecasts.views import Views, ViewSet
from blresearch.views.picks import Picks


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


class StatedSet(NamedTuple):
    """One model's statements that hold on a date's assets. There is at least one."""

    views: Sequence[ResolvedView]
    baskets: Baskets

    def about_means(self) -> "StatedSet | None":
        """Without the views on risk."""
        views = [view for view in self.views if not view.statement.about_risk]
        return StatedSet(views, self.baskets) if views else None

    def as_view_set(self, views: Sequence[ResolvedView], risk: Covariance) -> ViewSet | None:
        """Some of them, none a ranking, in the form that a confidence rule takes."""
        if not views:
            return None
        weights = np.array([view.portfolio for view in views])
        picks = np.zeros((len(views), len(self.baskets.market)))
        picks[:, self.baskets.assets] = weights
        values = np.array([view.stated - view.offset for view in views])
        origin = Views.of_statements([view.statement for view in views], values, picks)
        return ViewSet(origin, np.arange(len(views)), Picks(risk, weights=weights), values)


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

    def resolve_all(self, views: Views, source: str) -> StatedSet | None:
        """The statements that can be expressed today. The others are noted as events of the `source`."""
        found = []
        for statement in views.statements:
            if (resolved := self.resolve(statement, views.over_prior)) is not None:
                found.append(resolved)
            elif self.context is not None:
                closed = self.baskets.closed_among(statement.subjects)
                whose = source if statement.title in source else f"{source}, {statement.title}"
                cause = (
                    f"{listing(closed)}, ineligible or halted"
                    if closed
                    else f"{statement.subject}, for want of assets or history"
                )
                detail = f"{whose}: dropped its views on {cause}."
                self.context.note("view_dropped", closed[0] if len(closed) == 1 else None, detail)
        return StatedSet(found, self.baskets) if found else None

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

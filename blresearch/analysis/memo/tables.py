"""From one decision to the memo's tables: its weights and orders, its views, its risk and its limits."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from blresearch.allocation import Optimizer, Problem
from blresearch.allocation.efficient import OpportunitySet
from blresearch.analysis.crises import CRISES, is_simulated
from blresearch.analysis.memo.orders import PART_OF_THE_OBJECTIVE, orders_in_shares, trades_after_costs
from blresearch.analysis.memo.stress import RiskInputs, Shocks, stress
from blresearch.core.arrays import Array
from blresearch.core.assets import Assets
from blresearch.core.errors import ConfigError, Error
from blresearch.costs import CostRates
from blresearch.io.holdings import Held
from blresearch.market import Panel
from blresearch.market.currencies import major_unit
from blresearch.strategies import Decision
from blresearch.views.beliefs import Beliefs
from blresearch.views.forecasts.baskets import Categories
from blresearch.views.forecasts.views import Statement
from blresearch.views.resolve import ViewSet

MOST_EFFECTS, MOST_PRICED = 50, 12
"""Each view's effect and each limit's cost takes one more decision, so only the largest are found."""
VIEW = "view: "
"""What the name of a view's part of the moves starts with."""
UNCLASSIFIED = "(none)"
_RISKS = ("volatility_contribution", "tracking_error_contribution")
_SUMMED = ("benchmark", "held", "weight", "trade", *_RISKS, "active")
_VIEW_FIGURES = ["prior", "stated", "posterior", "confidence", "tilt"]
_STATED = {"subject": "str", "author": "str", "made": "datetime64[us]", "words": "str"}
_LIMIT_FIGURES = ["multiplier", "cost", "expected_return", "volatility", "turnover"]
_MISTYPED = 0.005  # Of wealth. Rounded weights may pass their total by less.
_ROUNDING = 1e-10  # A smaller risk, gain or implied alpha is what is left of subtracting equal numbers.


def view_name(title: str, source: str, among: int) -> str:
    """The name of one `among` a source's stated views. A lone one named after it takes its unique name."""
    return source if among == 1 and source.startswith(title) else title


@dataclass(frozen=True, eq=False, repr=False)
class MemoTables:
    """The tables and totals of an `Allocation`, which describes them."""

    table: pd.DataFrame
    views: pd.DataFrame
    tilts: pd.DataFrame
    cost: float
    wealth: float | None
    binding: str
    risk_aversion: float
    strategy: str | None = None
    date: pd.Timestamp | None = None
    notes: list[str] = field(default_factory=list)
    effects: pd.DataFrame = field(kw_only=True)
    moves: pd.DataFrame = field(kw_only=True)
    categories: pd.DataFrame = field(kw_only=True)
    limits: pd.DataFrame = field(kw_only=True)
    stress: pd.DataFrame = field(kw_only=True)
    since: pd.Timestamp | None = field(default=None, kw_only=True)
    from_holdings: bool = field(default=False, kw_only=True)
    ended_views: tuple[str, ...] = field(default=(), kw_only=True)
    orders: pd.DataFrame | None = field(default=None, kw_only=True)
    forwards: pd.DataFrame | None = field(default=None, kw_only=True)
    cash_left: float | None = field(default=None, kw_only=True)
    breaches: dict[str, float] = field(default_factory=dict, kw_only=True)
    title: str | None = field(default=None, kw_only=True)
    source: str = field(default="", kw_only=True)
    currency: str | None = field(default=None, kw_only=True)
    doubts: tuple[str, ...] = field(default=(), kw_only=True)
    untracked: float = field(default=0.0, kw_only=True)
    _allowed: OpportunitySet | None = field(default=None, kw_only=True)

    @property
    def has_trades(self) -> bool:
        """Whether the trades start from a portfolio: the holdings, or else the backtest's last decision."""
        return self.from_holdings or self.since is not None

    @property
    def weights(self) -> pd.Series:
        """The targets."""
        return self.table["weight"]

    @property
    def trades(self) -> pd.Series:
        """The targets less the holdings."""
        return self.table["trade"]

    @property
    def implied_returns(self) -> pd.Series:
        """δΣh: the expected excess returns under which the holdings would be optimal with no limits."""
        return self.table["implied"]

    @property
    def cash(self) -> float:
        """The share of wealth that the targets leave in cash."""
        return 1 - float(self.weights.sum())

    @property
    def turnover(self) -> float:
        """Buys plus sells."""
        return float(self.trades.abs().sum())

    @property
    def volatility(self) -> float:
        """The ex-ante annual volatility of the targets."""
        return float(self.table["volatility_contribution"].sum(min_count=1))

    @property
    def tracking_error(self) -> float:
        """The ex-ante annual volatility of the targets less the benchmark; NaN if there is none."""
        return float(self.table["tracking_error_contribution"].sum(min_count=1)) + self.untracked


class MemoInputs(NamedTuple):
    """A decision, with what is needed to explain it. Weights cover all of `assets`."""

    assets: Assets
    decision: Decision
    weights: Array
    benchmark: Array | None
    held: Array
    account: Held
    """The holdings as they were given. `held` counts those that have no price as cash."""
    costs: CostRates
    sources: Sequence[tuple[str, ViewSet | None]]
    """The name and the views of each source, in the order of the beliefs' tilts."""
    without_view: Callable[[int, Statement | None], Array]
    """The weights without one statement of a source or, for None, without the whole source."""
    optimizer: Optimizer | None
    without_limit: Callable[[str], Array]
    """The optimum without one limit."""
    categories: Categories
    risk: RiskInputs | None
    """None if there is no covariance."""
    source: str
    """A line on where the data came from."""
    panel: Panel | None = None
    previous: Array | None = None
    """The last decision's weights. None on a first decision."""
    moves: dict[str, Array] | None = None
    """The parts of the change since `previous`."""


class _ViewRow(NamedTuple):
    """A stated view, or a whole source that has none. `tilt` follows the decision's assets."""

    source: int
    statement: Statement | None
    figures: Sequence[float]
    tilt: Array


def assemble(memo: MemoInputs, shocks: Shocks, notes: list[str]) -> MemoTables:
    """The memo of a decision. What it cannot show is added to `notes`."""
    decision, weights, benchmark, held = memo.decision, memo.weights, memo.benchmark, memo.held
    beliefs, index = decision.beliefs, memo.assets.index
    blank = np.full(len(index), np.nan)

    def spread(values: Array | None, fill: float) -> Array:
        if values is None:
            return blank
        full = np.full(len(index), fill)
        full[decision.assets] = values
        return full

    rows = _view_rows(memo.sources, beliefs)
    tilts = np.reshape([spread(row.tilt, 0.0) for row in rows.values()], (len(rows), len(index)))
    effects = _effects(memo, list(rows.values()), notes)
    views = _view_table(rows, tilts, effects)
    anchor = spread(None if beliefs is None else beliefs.anchor, 0.0)
    trades, wealth = trades_after_costs(weights, held, memo.costs), memo.account.wealth
    orders, cash_left, breaches = None, None, dict[str, float]()
    if memo.account.quotes is not None:
        orders, cash_left, breaches = orders_in_shares(
            memo.assets, memo.account, weights, trades, memo.costs, memo.optimizer, decision.problem
        )
    doubts = _doubts(memo, breaches)
    columns = {
        "prior": spread(None if beliefs is None else beliefs.prior, np.nan),
        "posterior": spread(None if beliefs is None else beliefs.mean, np.nan),
        "benchmark": blank if benchmark is None else benchmark,
        "unconstrained": anchor + tilts.sum(axis=0),
        "weight": weights,
        "held": held,
        "trade": weights - held,
    }
    if wealth is not None:
        columns |= {"held_value": wealth * held, "trade_value": wealth * trades}
    columns["active"] = weights - columns["benchmark"]
    columns["previous"] = blank if memo.previous is None else memo.previous
    residual = memo.risk.residual.variance if memo.risk and memo.risk.residual else 0.0
    columns["volatility_contribution"] = _contributions(memo.risk, weights)[0]
    columns["tracking_error_contribution"], untracked = _contributions(memo.risk, columns["active"], residual)
    if untracked:
        notes.append(f"Of the tracking error, {untracked:.2%} is from what no asset explains of the index.")
    columns["implied"] = blank if beliefs is None else beliefs.risk_aversion * _covariances(memo.risk, held)

    moves = memo.moves
    if moves is None and anchor is blank:
        moves = {"strategy": weights}
    elif moves is None:
        moves = {"prior": anchor} | {VIEW + name: tilt for name, tilt in zip(rows, tilts, strict=True)}
        moves["limits"] = weights - columns["unconstrained"]
    scenarios = stress(weights, benchmark, shocks, memo.risk, memo.panel, notes)
    if is_simulated(memo.source):
        scenarios = scenarios.drop([name for name in CRISES if name not in shocks], errors="ignore")
    return MemoTables(
        pd.DataFrame(columns, index),
        views,
        pd.DataFrame(tilts.T, index, views.index),
        float(memo.costs.of_trades(trades).sum()),
        wealth,
        decision.binding,
        np.nan if beliefs is None else beliefs.risk_aversion,
        notes=list(dict.fromkeys([*doubts, *notes])),
        effects=pd.DataFrame(effects.T, index, views.index),
        moves=pd.DataFrame(moves, index).rename_axis(columns="part"),
        categories=_by_category({name: columns[name] for name in _SUMMED}, memo.categories),
        limits=_limit_table(memo),
        stress=scenarios,
        orders=orders,
        forwards=_forwards(memo, orders),
        cash_left=cash_left,
        breaches=breaches,
        source=memo.source,
        currency=memo.panel.currencies.base if memo.panel and memo.panel.currencies else None,
        doubts=tuple(doubts),
        untracked=untracked,
        _allowed=_opportunities(memo),
    )


def _opportunities(memo: MemoInputs) -> OpportunitySet | None:
    """What the mandate allows today, if the strategy ranks portfolios by their expected returns."""
    optimizer, problem = memo.optimizer, memo.decision.problem
    if optimizer is None or problem is None or not len(problem.assets) or not optimizer.uses_views:
        return None
    try:
        allowed = optimizer.opportunities(problem)
    except Error:  # A strategy may hold on when its limits clash.
        return None
    if memo.benchmark is None or not memo.benchmark.any() or np.delete(memo.benchmark, problem.assets).any():
        return allowed
    benchmark, residual = memo.benchmark[problem.assets], None if memo.risk is None else memo.risk.residual
    return allowed._replace(problem=allowed.problem._replace(benchmark=benchmark, residual=residual))


def _exceeded(decision: Decision) -> list[str]:
    """The limits on trading that gave way to the others."""
    return [name for each in decision.binding.split(", ") if (name := each.removesuffix(" exceeded")) != each]


def _doubts(memo: MemoInputs, breaches: Mapping[str, float]) -> list[str]:
    """What to settle before acting on the trades."""
    doubts, total = [], memo.account.weights.sum()
    if missed := ", ".join(f"{name} by {100 * excess:.2g}%" for name, excess in breaches.items()):
        doubts.append(f"In whole lots and after costs, the orders miss {missed}.")
    if exceeded := " and ".join(_exceeded(memo.decision)):
        doubts.append(f"The trades exceed {exceeded}, as the other limits cannot be met with less.")
    if memo.account.wealth is None and total > 1 + _MISTYPED >= memo.weights.sum():
        doubts.append(
            f"Check the holdings: they total {total:.1%}. Has the fund borrowed {total - 1:.1%}? The trades "
            "assume so, and repay it."
        )
    return doubts


def _forwards(memo: MemoInputs, orders: pd.DataFrame | None) -> pd.DataFrame | None:
    """By currency, the sale that hedges the positions after the orders, or else the targets."""
    panel, wealth = memo.panel, memo.account.wealth or np.nan
    if panel is None or panel.currencies is None or panel.exchange_rates is None:
        return None
    currencies, weights = panel.currencies, memo.weights
    if orders is not None:
        weights = memo.held + orders["value"].reindex(memo.assets.index, fill_value=0.0).to_numpy() / wealth
    sold = weights * currencies.hedge
    rates = panel.exchange_rates[-1] * [major_unit(code)[1] for code in currencies.quoted]
    by_asset = pd.DataFrame({"currency": currencies.codes, "weight": sold, "amount": wealth * sold / rates})
    table = by_asset[np.abs(sold) > _ROUNDING].groupby("currency").sum(min_count=1)
    return None if table.empty else table


def _view_rows(sources: Sequence[tuple[str, ViewSet | None]], beliefs: Beliefs | None) -> dict[str, _ViewRow]:
    """By a name of its own, each stated view that holds today, and each source that has none."""
    if beliefs is None or beliefs.tilts is None:
        return {}
    assert beliefs.prior is not None and beliefs.confidence is not None
    rows: dict[str, _ViewRow] = {}
    models = {model for model, _ in sources}

    def add(name: str, row: _ViewRow) -> None:
        rows[name if name not in rows else f"{name} #{len(rows) + 1}"] = row

    for source, (model, views) in enumerate(sources):
        stated = [each for each in beliefs.views if each.source == source]
        for each in stated:
            name = view_name(each.statement.title, model, len(stated))
            if name in rows or (name != model and name in models):
                name = f"{model}: {name}"
            figures = [each.prior, each.stated, each.posterior, each.confidence, each.size]
            add(name, _ViewRow(source, each.statement, figures, each.tilt))
        if stated:
            continue
        tilt, prior, value, posterior, size = beliefs.tilts[source], np.nan, np.nan, np.nan, np.nan
        if views is not None and len(views.values) == 1:
            portfolio = views.picks.spread(np.ones(1))
            prior, posterior = float(portfolio @ beliefs.prior), float(portfolio @ beliefs.mean)
            value, size = prior + views.surprise(beliefs.prior)[0], tilt @ portfolio / (portfolio @ portfolio)
        add(model, _ViewRow(source, None, [prior, value, posterior, beliefs.confidence[source], size], tilt))
    return rows


def _effects(memo: MemoInputs, rows: Sequence[_ViewRow], notes: list[str]) -> Array:
    """View by asset: the weights less those without the view. NaN if there is no portfolio without it."""
    effects = np.full((len(rows), len(memo.weights)), np.nan)
    for at in np.argsort([-np.abs(row.tilt).sum() for row in rows], kind="stable")[:MOST_EFFECTS]:
        with suppress(Error):
            effects[at] = memo.weights - memo.without_view(rows[at].source, rows[at].statement)
    if len(rows) > MOST_EFFECTS:
        notes.append(
            f"Effects are given for the {MOST_EFFECTS} views with the largest tilts, of {len(rows):,}."
        )
    return effects


def _view_table(rows: Mapping[str, _ViewRow], tilts: Array, effects: Array) -> pd.DataFrame:
    index, statements = pd.Index(list(rows), "str", name="view"), [row.statement for row in rows.values()]
    return pd.DataFrame([row.figures for row in rows.values()], index, _VIEW_FIGURES, float).assign(
        gross_tilt=np.abs(tilts).sum(axis=1),
        gross_effect=np.abs(effects).sum(axis=1),
        kind=pd.array(["model" if each is None else each.kind for each in statements], "str"),
        **{
            name: pd.array([None if each is None else getattr(each, name) for each in statements], kind)
            for name, kind in _STATED.items()
        },
    )


def _contributions(model: RiskInputs | None, weights: Array, residual: float = 0.0) -> tuple[Array, float]:
    """Euler's parts of a volatility σ: wᵢ(Σw)ᵢ / σ for the assets, and that of a `residual` variance.

    The assets' are NaN without a covariance or weights.
    """
    if model is None or np.isnan(weights).any():
        return np.full(len(weights), np.nan), 0.0
    parts, assets = np.zeros(len(weights)), model.baskets.assets
    parts[assets] = weights[assets] * (model.risk @ weights[assets])
    if (variance := parts.sum() + residual) <= _ROUNDING**2:
        return np.zeros(len(weights)), 0.0
    return parts / np.sqrt(variance), float(residual / np.sqrt(variance))


def _covariances(model: RiskInputs | None, weights: Array) -> Array:
    """Each asset's covariance with a portfolio. NaN where that cannot be estimated."""
    found = np.full(len(weights), np.nan)
    if model is not None:
        assets, risk = np.union1d(model.baskets.assets, np.flatnonzero(weights)), model.risk
        with suppress(Error):
            if model.context is not None and len(assets) > len(model.baskets.assets):
                risk = model.context.including(assets := np.union1d(model.context.assets, assets)).risk
            found[assets] = risk @ weights[assets]
    return found


def _by_category(columns: Mapping[str, Array], categories: Categories) -> pd.DataFrame:
    """The sums of some columns over the assets, with a row for each label of each category."""
    rows, sums = [], []
    for category, (codes, labels) in categories.items():
        places = np.where(codes < 0, len(labels), codes).astype(np.intp)
        used = np.unique(places)
        rows += [(category, labels[place] if place < len(labels) else UNCLASSIFIED) for place in used]
        sums.append(np.column_stack([np.bincount(places, column)[used] for column in columns.values()]))
    names = pd.DataFrame(rows, columns=["category", "label"], dtype="str")
    values = np.vstack([np.empty((0, len(columns))), *sums])
    return pd.DataFrame(values, pd.MultiIndex.from_frame(names), list(columns))


def _limit_table(memo: MemoInputs) -> pd.DataFrame:
    """A row for each binding limit, dearest first: what would change if it alone were dropped."""
    optimizer, problem, rows = memo.optimizer, memo.decision.problem, {}
    levels: dict[str, str] = {}
    if optimizer is not None and problem is not None and len(problem.assets):
        with suppress(ConfigError):  # The lowest CVaR has no expected returns to price its limits in.
            found, exceeded = optimizer.sensitivity(problem), _exceeded(memo.decision)
            levels = {limit.name: limit.level() for limit in found.limits} | {
                limit.name: f"{limit.level()}, exceeded"
                for limit in optimizer.limits(problem)
                if limit.name in exceeded
            }
            # A weight may rest on a limit that it would not cross anyway, which then has no implied alpha.
            pulls = {name: np.abs(alphas).sum() for name, alphas in found.implied.items()}
            binding = [
                name for name in pulls if pulls[name] > _ROUNDING and name not in PART_OF_THE_OBJECTIVE
            ]
            binding.sort(key=pulls.__getitem__, reverse=True)
            rows = {name: [found.multipliers[name], *[np.nan] * 4] for name in binding}
            for name in binding[:MOST_PRICED]:
                with suppress(Error):  # Without it, no portfolio may be best.
                    both = np.array([found.weights, memo.without_limit(name)[problem.assets]])
                    rows[name][1:] = _gains(optimizer, problem, found.risk_aversion, both)
    index = pd.Index(list(rows), "str", name="limit")
    table = pd.DataFrame(list(rows.values()), index, _LIMIT_FIGURES, float)
    table["level"] = pd.array([levels.get(name) for name in rows], "str")
    return table.sort_values(["cost", "turnover"], ascending=False, kind="stable")


def _gains(optimizer: Optimizer, problem: Problem, risk_aversion: float, both: Array) -> list[float]:
    """From the first of two portfolios to the second: the changes in utility, return and risk; the trades."""
    variances = np.maximum(problem.risk.quadratic(both), 0)
    gain = np.nan
    if optimizer.seeks_return:
        gain = optimizer.net_return(problem, both[1]) - optimizer.net_return(problem, both[0])
    utility = gain - risk_aversion / 2 * (variances[1] - variances[0])
    # A higher Sharpe ratio may have less of the utility that stands in for it.
    utility = max(utility, 0.0) if utility > -_ROUNDING else np.nan
    return [utility, gain, np.diff(np.sqrt(variances)).item(), np.abs(both[1] - both[0]).sum()]

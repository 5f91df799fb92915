"""The compact record of one strategy's run, from which every table is built."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from blresearch.arrays import Array, Mask
from blresearch.backtest.ledger import Account
from blresearch.backtest.plan import Setup
from blresearch.data.market import Event, Panel
from blresearch.strategies import Decision


class Journal(NamedTuple):
    """What a strategy has decided and noted so far."""

    decisions: list[Decision]
    events: list[Event]


@dataclass
class BacktestRecord:
    """Arrays over decisions stop at ruin. *Cells* are the true entries of `universe`, row after row."""

    universe: Mask
    """Decision by asset: eligible."""
    weights: Array
    """Decision by asset: the targets."""
    account: Account
    benchmark_returns: Array | None
    shrinkage: Array
    claimed_volatility: Array
    binding: list[str]
    events: list[Event]
    mean: Array | None = None
    """Over cells, as are `prior`, `anchor` and `frictionless`. `Beliefs` and `Decision` give the meanings."""
    prior: Array | None = None
    anchor: Array | None = None
    frictionless: Array | None = None
    tilts: Array | None = None
    """Model by cell."""
    confidence: Array | None = None
    """Decision by model."""
    risk_aversion: Array | None = None
    tau: Array | None = None

    @property
    def ruined(self) -> bool:
        return bool(self.account.returns[-1] <= -1)

    def dense(self, cells: Array, fill: float = 0.0) -> Array:
        """Values over cells, as decision by asset."""
        values = np.full(self.universe.shape, fill)
        values[self.universe] = cells
        return values


class RecordMaker:
    """Makes the tracks of one task. What its strategies shared on every date, their tracks share too."""

    def __init__(self, panel: Panel, setup: Setup, universe: Mask, shrinkage: Array) -> None:
        self._panel, self._universe, self._shrinkage = panel, universe, shrinkage
        self._decisions, self._trades = setup.decisions, setup.decisions + setup.trading.lag
        self._joined: dict[tuple[int, ...], Array] = {}

    def backtest(
        self, journal: Journal, targets: Array, variances: Array, account: Account, benchmark: Array | None
    ) -> BacktestRecord:
        last_row = self._trades[0] + len(account.returns)
        count = int(np.count_nonzero(self._decisions < last_row))
        decisions, last_date = journal.decisions[:count], self._panel.dates[last_row]
        events = [event for event in journal.events if event.date < last_date]
        backtest = BacktestRecord(
            self._universe if count == len(self._universe) else self._universe[:count],
            targets[:count].copy(),
            account,
            benchmark,
            self._shrinkage[:count],
            np.sqrt(np.maximum(variances[:count], 0)),
            [decision.binding for decision in decisions],
            events,
        )
        events += self._unfilled(backtest)
        if backtest.ruined:
            events.append(Event(last_date, "ruin", None, "Wealth fell to zero, and the strategy stopped."))
        all_beliefs = [decision.beliefs for decision in decisions if decision.beliefs is not None]
        if all_beliefs:
            means, aversions, priors, anchors, tilts, confidences, taus = zip(*all_beliefs, strict=True)
            backtest.mean, backtest.risk_aversion, backtest.tau = (
                self._join(means),
                np.array(aversions),
                np.array(taus),
            )
            if priors[0] is not None:
                backtest.prior, backtest.anchor, backtest.tilts = (
                    self._join(priors),
                    self._join(anchors),
                    self._join(tilts),
                )
                backtest.confidence = np.array(confidences)
        if any(decision.frictionless is not None for decision in decisions):
            backtest.frictionless = np.concatenate(
                [
                    weights[members] if decision.frictionless is None else decision.frictionless
                    for decision, weights, members in zip(
                        decisions, backtest.weights, backtest.universe, strict=True
                    )
                ]
            )
        return backtest

    def _join(self, parts: Sequence[Array]) -> Array:
        identity = tuple(map(id, parts))
        if identity not in self._joined:
            self._joined[identity] = np.concatenate(parts, axis=-1)
        return self._joined[identity]

    def _unfilled(self, backtest: BacktestRecord) -> list[Event]:
        panel, events = self._panel, []
        trades, assets = backtest.account.fills[:, :2].astype(int).T
        unpriced = ~panel.priced[self._trades[trades], assets]
        for trade, asset, weight in zip(
            trades[unpriced], assets[unpriced], backtest.account.fills[unpriced, 2], strict=True
        ):
            if panel.priced[
                self._decisions[trade], asset
            ]:  # Otherwise it was frozen, and no order was given.
                detail = (
                    f"With no price, it stayed at {weight:.2%}, not {backtest.weights[trade, asset]:.2%}."
                )
                events.append(
                    Event(panel.dates[self._trades[trade]], "unfilled", panel.assets.names[asset], detail)
                )
        return events

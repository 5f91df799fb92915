"""Covariances that one run leaves for later runs on the same market."""

from collections.abc import Hashable

from blresearch.core.arrays import Positions
from blresearch.core.components import key
from blresearch.market import History, Panel
from blresearch.risk.base import CovarianceModel, RiskWalk
from blresearch.risk.covariance import Covariance
from blresearch.risk.moments import Moments

_MOST_BYTES = 500_000_000
_Known = dict[Hashable, tuple[Positions, Covariance | None]]


class Estimates:
    """Each risk model's answers by date, up to a limit of memory."""

    def __init__(self) -> None:
        self._known: dict[Hashable, _Known] = {}
        self.room = _MOST_BYTES

    def start(self, model: CovarianceModel, panel: Panel, rows: Positions, first: int) -> RiskWalk:
        """The model's walk through `rows`. No asset is eligible before row `first`."""
        walk, stateful = model.start(panel.periods_per_year), model.keeps_state()
        # One that keeps state must see all of its dates or none, and other dates change its answers.
        if stateful and 16 * len(rows) * len(panel.assets) ** 2 > self.room:
            return walk
        identity = (key(model), rows.tobytes(), first) if stateful else key(model)
        return _Recalled(walk, self._known.setdefault(identity, {}), self, stateful)


class _Recalled(RiskWalk):
    """Asks `walk` only for what is not `known`. If `whole`, it keeps every answer whatever the room."""

    def __init__(self, walk: RiskWalk, known: _Known, estimates: Estimates, whole: bool) -> None:
        self._walk, self._known, self._estimates, self._whole = walk, known, estimates, whole
        self.why_uncovered = walk.why_uncovered
        self._risk: Covariance | None = None

    def covered(self, history: History, candidates: Positions) -> Positions:
        date = (history.row, candidates.tobytes())
        if date in self._known:
            assets, self._risk = self._known[date]
            return assets
        assets, self._risk = self._walk.covered(history, candidates), None
        if self._whole or self._estimates.room > 0:
            try:
                self._risk = self._walk.covariance(history, assets) if len(assets) else None
            except Exception:  # It is raised again for any strategy that needs the covariance.
                return assets
            self._known[date] = assets, self._risk
            self._estimates.room -= 0 if self._risk is None else self._risk.nbytes
        return assets

    def covariance(self, history: History, assets: Positions) -> Covariance:
        if self._risk is None or not len(assets):  # `covered` is not asked on a date with no candidate.
            return self._walk.covariance(history, assets)
        return self._risk

    def window(self, history: History, assets: Positions) -> Moments:
        return self._walk.window(history, assets)

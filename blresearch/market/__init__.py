"""Market data aligned to one calendar, and the view of it that ends at a decision date."""

from blresearch.market.history import History
from blresearch.market.market import Market
from blresearch.market.panel import Event, Panel

__all__ = ["Event", "History", "Market", "Panel"]

"""Market data aligned to one calendar, and the view of it that ends at a decision date."""

from blresearch.data.market.history import History
from blresearch.data.market.market import Market
from blresearch.data.market.panel import Event, Panel

__all__ = ["Event", "History", "Market", "Panel"]

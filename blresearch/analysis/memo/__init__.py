"""Today's portfolio: its weights and trades, and the reasons for them."""

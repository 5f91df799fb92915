"""The walk through time: forecasts first, then decisions and their accounting."""

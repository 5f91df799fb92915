"""Forecasters: whatever turns a `History` into views on annualised excess returns."""

"""Words, tables, charts and pages, of the numbers in `results` and `analysis`."""

"""The report, and the same charts for notebooks. See docs/report.md."""

"""The report, and the same charts for notebooks. See docs/report.md."""

from blresearch.present.report.page import summary_html, write_conclusions, write_report
from blresearch.present.report.plots import Plots

__all__ = ["Plots", "summary_html", "write_conclusions", "write_report"]

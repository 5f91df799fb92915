"""The report, and the same charts for notebooks. See docs/report.md."""

from blresearch.report.files import write_conclusions, write_report
from blresearch.report.page import summary_html
from blresearch.report.plots import Plots

__all__ = ["Plots", "summary_html", "write_conclusions", "write_report"]

"""Self-contained HTML reports of fits and comparisons, with tables and a methods paragraph."""

from hierbandit.reporting.contents import build_comparison_report, build_fit_report
from hierbandit.reporting.page import Report

__all__ = ["Report", "build_comparison_report", "build_fit_report"]

"""report.html: one page with no script and no outside asset."""

from ser_plugins.evaluation.report.page import render_report, render_unlabelled_report

__all__ = ["render_report", "render_unlabelled_report"]

"""`report.html` and the status page: one file that needs no network."""

from baserate.outputs.report.page import render_report

__all__ = ["render_report"]

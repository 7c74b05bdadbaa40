"""One self-contained, printable HTML page about a run or an audit."""

from fairrec.report.page import CONTENT_SECURITY_POLICY, render_report

__all__ = ["CONTENT_SECURITY_POLICY", "render_report"]

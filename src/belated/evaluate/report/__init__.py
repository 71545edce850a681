"""A replay's findings as one offline page, and as a table in a notebook.

`Report` reads each segment of the stream into `Rows`, and hands those to the `questions`. Each of
these ends in a `Section`, of words, tables and chart data, which `page` sets in HTML.
"""

from belated.evaluate.report.report import Report, report_for
from belated.evaluate.report.summary import summary_html

__all__ = ["Report", "report_for", "summary_html"]

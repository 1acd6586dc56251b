"""Every chart, defined once for files, notebooks, the report and the dashboard."""

from rocmonitor.errors import needs_extra

with needs_extra("charts", "Drawing a chart"):
    from rocmonitor.report.charts.chart import Chart
    from rocmonitor.report.charts.curves import roc_chart

__all__ = ["Chart", "roc_chart"]

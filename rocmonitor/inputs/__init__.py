"""Files and frames in, checked rows out."""

from rocmonitor.inputs.rows import MISSING_SEGMENT, NO_TIME, Labels, Rows, Segment

__all__ = ["MISSING_SEGMENT", "NO_TIME", "Labels", "Rows", "Segment"]

"""Files and frames in, checked rows out."""

from rocmonitor.inputs.chunks import find_column
from rocmonitor.inputs.reader import is_path, read_labels, read_scores
from rocmonitor.inputs.rows import MISSING_SEGMENT, NO_TIME, Labels, Rows, Segment

__all__ = [
    "MISSING_SEGMENT",
    "NO_TIME",
    "Labels",
    "Rows",
    "Segment",
    "find_column",
    "is_path",
    "read_labels",
    "read_scores",
]

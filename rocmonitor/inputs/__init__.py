"""Files and frames in, checked rows out."""

from rocmonitor.inputs.reader import is_path, label_columns, read_labels, read_scores, score_columns
from rocmonitor.inputs.rows import MISSING_SEGMENT, NO_TIME, Labels, Rows, Segment

__all__ = [
    "MISSING_SEGMENT",
    "NO_TIME",
    "Labels",
    "Rows",
    "Segment",
    "is_path",
    "label_columns",
    "read_labels",
    "read_scores",
    "score_columns",
]

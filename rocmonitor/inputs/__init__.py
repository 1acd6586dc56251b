"""Files and frames in, checked rows out."""

from rocmonitor.inputs.reader import is_path, label_columns, read_labels, read_scores, score_columns
from rocmonitor.inputs.rows import NO_TIME, Labels, Rows

__all__ = ["NO_TIME", "Labels", "Rows", "is_path", "label_columns", "read_labels", "read_scores", "score_columns"]

"""What all charts share, and the ROC plot. It imports no statistics, so that `Roc.plot` can import it."""

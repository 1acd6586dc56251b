"""How a score is written, alike in plots, on pages and in the terminal."""


def show_score(value: float | None) -> str:
    """Write four digits, or more for a large score and for a probability that would otherwise round to 1."""
    if value is None:
        return ""
    return f"{value:.10g}" if 0.9995 < value < 1 or abs(value) >= 1e4 else f"{value:.4g}"

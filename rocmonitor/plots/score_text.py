"""How a score is written, alike in plots, on pages and in the terminal."""


def show_score(value: float | None) -> str:
    """Write four digits. Write more for points, for a short number such as 12.345, and where 1 would be shown."""
    if value is None:
        return ""
    if 0.9995 < value < 1 or abs(value) >= 1e4:
        return f"{value:.10g}"
    six_digits = f"{value:.6g}"
    return six_digits if abs(value) >= 100 or float(six_digits) == value else f"{value:.4g}"


def exact_score(value: float) -> str:
    """Write every digit, for a threshold that someone gave or is about to copy."""
    return repr(float(value)).removesuffix(".0")

"""A source cannot be read."""

from rocmonitor.alerts.rules.base import Present, PresentRule
from rocmonitor.errors import escaped

MOST_ERRORS = 5


class SourceError(PresentRule):
    """Fires while the pull of any source fails."""

    name = "source_error"

    @classmethod
    def check(cls, present: Present) -> str | None:
        errors = present.source_errors
        if not errors:
            return None
        more = f" And {len(errors) - MOST_ERRORS:,} more." if len(errors) > MOST_ERRORS else ""
        return escaped(f"A source cannot be read. {' '.join(errors[:MOST_ERRORS])}{more}")  # a path is any bytes

import pytest

from rocmonitor.periods import Calendar


@pytest.mark.parametrize(
    ("period", "start", "end", "name"),
    [
        ("day", "2026-08-01", "2026-08-02", "2026-08-01"),
        ("day", "2026-08-01", "2026-09-01", "2026-08-01 to 2026-08-31"),
        ("week", "2026-08-03", "2026-08-17", "2026-08-03 to 2026-08-16"),
        ("month", "2026-08-01", "2026-09-01", "Aug 2026"),
        ("month", "2026-08-01", "2027-01-01", "Aug to Dec 2026"),
        ("month", "2026-08-01", "2027-02-01", "Aug 2026 to Jan 2027"),
        ("quarter", "2026-04-01", "2027-01-01", "Q2 to Q4 2026"),
        ("year", "2024-01-01", "2027-01-01", "2024 to 2026"),
        ("hour", "2026-08-01T09:00", "2026-08-01T10:00", "2026-08-01 09:00"),
        ("hour", "2026-08-01T09:00", "2026-08-01T12:00", "2026-08-01 09:00 to 2026-08-01 12:00"),
    ],
)
def test_a_span_is_named_by_all_that_it_holds(period, start, end, name):
    calendar = Calendar(period, "Asia/Tokyo")
    assert calendar.show_span(calendar.moment(start), calendar.moment(end)) == name

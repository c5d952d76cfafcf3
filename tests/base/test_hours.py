from datetime import datetime

import pytest

from marvin_watch.base.times import SECOND, next_within, parse_hours

BERLIN, KATHMANDU = "CET-1CEST,M3.5.0,M10.5.0/3", "NPT-5:45"


@pytest.mark.parametrize(
    ("place", "hours", "now", "opens"),
    [
        (BERLIN, "22:00-07:00", "2026-06-01T06:59:59+02", "2026-06-01T06:59:59+02"),
        (BERLIN, "22:00-07:00", "2026-06-01T07:00:00+02", "2026-06-01T22:00:00+02"),
        (BERLIN, "00:00-24:00", "2026-06-01T23:59:59+02", "2026-06-01T23:59:59+02"),
        (BERLIN, "9:07-17:00", "2026-03-28T17:00:30+01", "2026-03-29T09:07:00+02"),
        (BERLIN, "02:30-04:00", "2026-03-29T01:00:00+01", "2026-03-29T03:00:00+02"),  # 02:30 is skipped.
        (BERLIN, "02:10-02:20", "2026-03-29T01:00:00+01", "2026-03-30T02:10:00+02"),
        (BERLIN, "02:10-02:20", "2026-10-25T02:30:00+02", "2026-10-25T02:10:00+01"),  # That hour comes twice.
        (KATHMANDU, "22:00-07:00", "2026-06-01T12:00:00+05:45", "2026-06-01T22:00:00+05:45"),
    ],
)
def test_the_next_instant_within_the_hours(place, hours, now, opens, zone):
    now, opens = (int(datetime.fromisoformat(text).timestamp()) * SECOND for text in (now, opens))
    zone(place)
    assert next_within(hours, now) == opens


@pytest.mark.parametrize("text", ["", "22-07", "22:00", "07:00-07:00", "24:00-01:00", "22:60-07:00", "01:00-25:00"])
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="22:00-07:00"):
        parse_hours(text)

import time
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marvin_watch.agents.errors.wording import reset_time
from marvin_watch.base.times import DAY, MINUTE, SECOND
from tests.endings.samples import MADRID, NOW, at

quick = settings(derandomize=True, max_examples=200, deadline=None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("resets 2:30pm", "2026-12-25 14:30"),
        ("Resets at 5 a.m.", "2026-12-26 05:00"),
        ("resets 12am", "2026-12-26 00:00"),
        ("resets at noon", "2026-12-25 12:00"),
        ("resets for your plan at 17:05", "2026-12-25 17:05"),
        ("resets tomorrow at 3pm", "2026-12-26 15:00"),
        ("resets 9am tomorrow", "2026-12-26 09:00"),
        ("resets Mon 9am", "2026-12-28 09:00"),
        ("resets on Friday at 9am", "2027-01-01 09:00"),
        ("resets Friday, 9pm", "2026-12-25 21:00"),
        ("resets Jan 2 at 10am", "2027-01-02 10:00"),
        ("resets January 1", "2027-01-01 00:00"),
        ("available again on Mon, 28 Dec 2026 11:38:00 GMT", "2026-12-28 11:38"),
        ("blocked until 2026-12-26T08:00:00.000+05:30", "2026-12-26 02:30"),
        ("resets_at=2026-12-26T08:00:00Z", "2026-12-26 08:00"),
        ("resets 5pm PT", "2026-12-26 01:00"),
        ("resets 5pm (UTC-3)", "2026-12-25 20:00"),
        ("resets 5pm (Etc/GMT+5)", "2026-12-25 22:00"),
        ("resets 5pm (America/Argentina/Buenos_Aires)", "2026-12-25 20:00"),
        ("resets 5pm (Mars/Olympus)", "2026-12-25 17:00"),
        ("try again in 2 days, 3 hours and 5 minutes.", "2026-12-27 14:45"),
        ("try again in about an hour", "2026-12-25 12:40"),
        ("Please wait 1.5h", "2026-12-25 13:10"),
        ("retry in 2000ms", "2026-12-25 11:40:02"),
        ('"resetsAt":1798205400000', "2026-12-25 13:30"),
        ("│ \x1b[31mresets\x1b[0m \x1b[1m2:30pm │\r\n│ (Europe/\nMadrid)\x1b[0m", "2026-12-25 13:30"),
        ("2026-12-25 11:39:00 ERROR Please try again later. It resets 3pm", "2026-12-25 15:00"),
        ("resets 11:38am", "2026-12-25 11:40"),
        ("resets Dec 25, 11:30am", "2026-12-25 11:40"),
        ("resets 10am", "2026-12-26 10:00"),
    ],
)
def test_kinds_of_time(text, expected):
    assert reset_time(text, NOW, UTC) == at(expected)


@pytest.mark.parametrize(
    "text",
    [
        "try again later. Logged at 12:00",
        "your 5-hour limit, since 11:00",
        "resets Feb 30",
        "resets 25:61",
        "resets Dec 20, 9am",
        "resets in 999999999 weeks",
        "resets 9999-12-31 23:59 -23:00",
        "resets 5pm +99",
    ],
)
def test_no_time_to_believe(text):
    assert reset_time(text, NOW, UTC) is None


def test_a_time_just_before_midnight_has_just_passed_after_it():
    now = at("2027-01-01 00:02")
    assert reset_time("resets 11:59pm", now, UTC) == reset_time("resets Dec 31, 11:59pm", now, UTC) == now


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="The local zone cannot be changed here.")
@pytest.mark.parametrize(
    ("now", "text", "expected"),
    [
        ("2027-03-27 20:00+01", "resets 9am", "2027-03-28 09:00+02"),
        ("2027-03-27 20:00+01", "resets 2:30am", "2027-03-28 03:30+02"),
        ("2026-10-25 02:10+01", "resets 2:30am", "2026-10-25 02:30+01"),
    ],
)
def test_the_local_zone_follows_a_change_of_the_clocks(now, text, expected):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "Europe/Madrid")
            time.tzset()
            assert reset_time(text, at(now)) == reset_time(text, at(now), MADRID) == at(expected)
    finally:
        time.tzset()


@quick
@given(st.integers(0, 40 * 24 * 60), st.sampled_from(["%b %d, %I:%M%p", "%A %d %B %Y %H:%M", "%Y-%m-%d %H:%M"]))
def test_a_written_time_reads_back(minutes, form):
    instant = NOW + minutes * MINUTE
    written = datetime.fromtimestamp(instant // SECOND, MADRID).strftime(form)
    assert reset_time(f"resets {written} (Europe/Madrid)", NOW, UTC) == instant


WORDS = ["resets", "Feb", "29", "0", "pm", "99:99", "23:59", "0000-00-00", "+24", "ſat", "K", "٣", "a/b", "Z"]  # noqa: RUF001


@quick
@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=4)))
def test_odd_words_give_nothing_or_a_time_ahead(words):
    found = reset_time(" ".join(["resets", *words]), NOW)
    assert found is None or NOW <= found <= NOW + 62 * DAY

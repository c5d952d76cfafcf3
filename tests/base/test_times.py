import pytest
from hypothesis import given
from hypothesis import strategies as st

from marvin_watch.base.times import DAY, HOUR, LONGEST, MINUTE, SECOND, format_duration, parse_duration

SPELLINGS = {
    90 * MINUTE: ["1h30m", "1h 30m", "1H30M", "1.5h", "90 min", "90 Minutes", "1h, 30m", "1 hour and 30 minutes"],
    30 * SECOND: ["30s", " 30 s ", "30\u00a0secs", "30", 30, 30.0, "0.5m"],
    SECOND // 2: ["0.5s", ".5s", "500ms", 0.5, "0.5"],
    9 * DAY: ["1w2d", "9 days"],
    0: ["0s", 0],
}


@pytest.mark.parametrize(("text", "duration"), [(t, d) for d, texts in SPELLINGS.items() for t in texts])
def test_durations_as_people_type_them(text, duration):
    assert parse_duration(text) == duration


@pytest.mark.parametrize(
    "text",
    [
        *["", "m", "soon", "1:30", "1h30", "1,5h", "1,500s", "1.2.3s", ".s", "5mm", "1mo", "-5m", "1h-5m", "400d"],
        *["nan", "inf", "1e999", -1, True, None, ["30m"], pytest.param("1h" + " " * 99 + "x", id="spaces")],
    ],
)
def test_what_could_be_misread_is_refused(text):
    with pytest.raises(ValueError, match='like "90s"'):
        parse_duration(text)


@given(st.text("0123456789.,+-e smhdw", max_size=12) | st.text() | st.floats() | st.integers())
def test_any_value_gives_a_duration_in_range_or_the_remedy(value):
    try:
        assert 0 <= parse_duration(value) <= LONGEST
    except ValueError as error:
        assert "write it like" in str(error)


@pytest.mark.parametrize(
    ("duration", "words"),
    [(-5, "0s"), (SECOND // 2, "0.5s"), (45 * SECOND, "45s"), (90 * MINUTE + 1, "1h 30m"), (49 * HOUR, "2d 1h")],
)
def test_span(duration, words):
    assert format_duration(duration) == words

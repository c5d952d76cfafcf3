from hypothesis import given
from hypothesis import strategies as st

from marvin_watch.alerts.outbox import GIVE_UP_AFTER, Contents, Outbox, destinations
from marvin_watch.alerts.wording import Notification, compose
from marvin_watch.base.times import HOUR, SECOND, format_time
from marvin_watch.policy.state import Alert
from marvin_watch.project.settings import Alerts

ONE, TWO = destinations(Alerts(urls=["json://127.0.0.1/1", "json://127.0.0.1/2"]))


def notification(kind, at=0):
    return Notification(kind, f"{kind}:{at}", at, "title", "body")


def test_a_letter_stays_until_each_destination_has_it():
    outbox, gone = Outbox(Contents(), [ONE, TWO]), notification("gone")
    outbox.add([gone], 0)
    outbox.mark_sent(gone, ONE)
    assert (outbox.pending(ONE), outbox.pending(TWO)) == ([], [gone])
    outbox.mark_sent(gone, TWO)
    assert outbox.contents == Contents((), (gone.key,))


def test_other_watchers_are_told_of_a_letter_only_until_it_has_failed_everywhere():
    outbox, gone = Outbox(Contents(), [ONE, TWO]), notification("gone")
    outbox.add([gone], 0)
    outbox.mark_failed(gone, ONE)
    assert (outbox.sending(), outbox.is_failing()) == ((gone.key,), False)
    outbox.mark_failed(gone, TWO)
    assert (outbox.sending(), outbox.is_failing()) == ((), True)


def test_an_outage_keeps_the_alert_and_only_the_latest_reminder_for_a_week():
    outbox = Outbox(Contents(), [ONE])
    for hour, kind in enumerate(["gone", "reminder", "reminder", "reminder"]):
        outbox.add([notification(kind, hour * HOUR)], hour * HOUR)
    assert outbox.pending(ONE) == [notification("gone"), notification("reminder", 3 * HOUR)]
    outbox.add([], GIVE_UP_AFTER)
    assert outbox.pending(ONE) == [notification("reminder", 3 * HOUR)]


def about(key, kind):
    return Notification(kind, key, 0, "title", "body")


GONE, CLEAR, AGAIN = about("gone:1", "gone"), about("gone:1:all-clear", "all-clear"), about("gone:2", "gone")


def test_an_all_clear_is_outdated_by_its_own_matter_alone():
    outbox, blind = Outbox(Contents(), [ONE]), about("blind:1", "blind")
    outbox.add([GONE, about("gone:1:reminder 1", "reminder"), CLEAR, blind], 0)
    assert outbox.pending(ONE) == [GONE, CLEAR, blind]
    outbox.add([AGAIN], 0)
    assert outbox.pending(ONE) == [GONE, blind, AGAIN]


def test_a_letter_that_later_news_has_overtaken_is_dropped_at_that_destination():
    outbox, stale = Outbox(Contents(), [ONE, TWO]), notification("stale")
    outbox.add([stale, GONE, CLEAR], 0)
    outbox.mark_sent(CLEAR, ONE)
    assert (outbox.pending(ONE), outbox.pending(TWO)) == ([stale], [stale, GONE, CLEAR])


def test_a_letter_that_some_targets_have_has_reached_the_human():
    outbox, stale = Outbox(Contents(), [ONE]), notification("stale")
    outbox.add([GONE, stale], 0)
    outbox.mark_failed(GONE, ONE, ("first",))
    assert (outbox.sending(), outbox.is_failing(), outbox.contents.delivered) == ((stale.key,), False, (GONE.key,))
    assert Outbox(outbox.contents, [ONE]).reached(GONE, ONE) == ("first",)
    outbox.mark_failed(stale, ONE, ("first",))
    assert outbox.pending(ONE) == [stale]


def test_a_late_letter_says_when_it_happened():
    gone = notification("gone", 1_800_000_000 * SECOND)
    assert gone.body_at(gone.at + SECOND) == "body"
    assert format_time(gone.at) in gone.body_at(gone.at + HOUR)


texts = st.builds(lambda text, times: text * times, st.text(st.characters(), max_size=8), st.integers(0, 2000))


@given(texts, texts, texts, texts, texts)
def test_any_text_fits_a_phone_and_adds_no_line(reason, next_step, objective, waiting, project):
    made = compose(Alert("gone", "key", 0, reason, reason, next_step), project, objective, waiting)
    body = made.body_at(400 * HOUR)
    assert len(body) <= 1024
    assert len((made.title + body).encode()) <= 4096
    assert len(body.splitlines()) <= 5
    assert "\x1b" not in body
    assert "\n" not in made.title

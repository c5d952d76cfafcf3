"""Whether a watcher runs, and whether its saved state is sound."""

from collections.abc import Iterator

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.text import count
from marvin_watch.base.times import MINUTE, format_duration
from marvin_watch.doctor.finding import Finding, fault, ok, warning
from marvin_watch.project.home import Home
from marvin_watch.state import store
from marvin_watch.state.lock import is_watched
from marvin_watch.system import awake

_OVERDUE_AFTER = MINUTE


def check_watcher(home: Home, now: int) -> Iterator[Finding]:
    if is_watched(home):
        yield ok("A watcher is running.")
    else:
        remedy = "Start your agent with `marvin-watch run --watch`, or run `marvin-watch service install`."
        yield warning("No watcher is running on this machine, so it will not notice a death.", remedy)
    yield _check_sleep()
    saved = store.load(home.database)
    ages = [now - item.notification.at for item in saved.outbox.items] if saved else []
    if overdue := [age for age in ages if age > _OVERDUE_AFTER]:
        text = f"{count(len(overdue), 'alert')} undelivered, for up to {format_duration(max(overdue))}."
        yield fault(text, "`marvin-watch test-alert` shows which destination fails. A running watcher keeps trying.")


def _check_sleep() -> Finding:
    try:
        awake.release(awake.inhibit())
    except MarvinError as error:
        remedy = "If it ever sleeps by itself, switch that off in its power settings for the night."
        return warning(f"The watcher cannot keep this machine awake: {str(error).rstrip('.')}.", remedy)
    return ok(
        "While a task is open, the watcher keeps this machine from idling to sleep. A closed lid still sleeps it."
    )

"""Whether a watcher runs, and whether its saved state is sound."""

from collections.abc import Iterator

from marvin_watch.base.errors import MarvinError
from marvin_watch.base.text import count
from marvin_watch.base.times import MINUTE, format_duration
from marvin_watch.doctor.finding import Finding, fault, ok, warning
from marvin_watch.project.home import Home
from marvin_watch.project.presence import flaw_of_watcher, is_wanted
from marvin_watch.state import store
from marvin_watch.state.lock import is_watched
from marvin_watch.system import awake

_OVERDUE_AFTER = MINUTE


def check_watcher(home: Home, now: int) -> Iterator[Finding]:
    if flaw := flaw_of_watcher(home):
        yield fault(
            f"The watcher cannot be relied on: {flaw}.", "`marvin-watch run --watch` replaces it, or restart it."
        )
    elif is_watched(home):
        yield ok("A watcher is running.")
    elif is_wanted(home) and home.starting_watcher.exists():
        yield fault("A hook has started a watcher, which has not come up.", f"Its log is {home.watcher_log}.")
    elif is_wanted(home):
        yield warning(
            "No watcher is running now.", "Your agent's next hook starts one, and so does `marvin-watch run`."
        )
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

"""The page's buttons. Each is one call of the Python API, and returns the sentence to show."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime

from marvin_watch import Marvin, phrases

Form = Mapping[str, str]


def _ack(marvin: Marvin, _: Form) -> str:
    done = marvin.ack()
    words = (
        "Acknowledged. You get no more reminders of this trouble."
        if done.incidents
        else "No alert is waiting to be acknowledged."
    )
    return words + _if_local(done.unshared)


def _pause(marvin: Marvin, form: Form) -> str:
    done = marvin.pause(form["duration"]) if "duration" in form else marvin.pause()
    return _paused(done.paused_until) + _if_local(done.unshared)


def _unpause(marvin: Marvin, _: Form) -> str:
    return _paused(None) + _if_local(marvin.unpause().unshared)


def _stop(marvin: Marvin, _: Form) -> str:
    done = marvin.stop()
    ended = f"Stopped {', '.join(done.successors)}." if done.successors else "No successor was at work on this machine."
    if done.elsewhere:
        ended += f" {done.elsewhere} is still in charge: a successor elsewhere ends when the folder has synced,"
        ended += " and a session that a person started is left alone."
    return f"{ended} {_paused(done.paused_until)}{_if_local(done.unshared)}"


def _tell(marvin: Marvin, form: Form) -> str:
    return marvin.tell(form.get("text", "").replace("\r\n", "\n")).message


def _paused(until: datetime | None) -> str:
    if until is None:
        return "The pause is over."
    return f"No successor is launched and no death is reported until {phrases.clock(until, datetime.now(UTC))}."


def _if_local(why: str | None) -> str:
    return f" Other machines will not hear of it: {why}" if why else ""


ACTIONS: dict[str, Callable[[Marvin, Form], str]] = {
    "ack": _ack,
    "pause": _pause,
    "unpause": _unpause,
    "stop": _stop,
    "tell": _tell,
}

"""The page's buttons. Each is one call of the Python API, and returns the sentence to show."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from hashlib import sha256

from marvin_watch import Marvin, phrases
from marvin_watch.base.errors import UsageError
from marvin_watch.base.secrets import masked
from marvin_watch.steering.undo import Undo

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
    text = _text(form)
    told = marvin.tell(text)
    if told.delivered:
        words = "Sent, and the agent has heard it."
    elif told.holder:
        words = "Sent. The agent hears it at its next step, and so does every successor."
    else:
        words = "Sent. No agent is at work, so the next one hears it when it starts."
    if masked(text) != text:
        words += " What looked like a key was masked."
    return words


def _queue(marvin: Marvin, form: Form) -> str:
    if "drop" not in form:
        queue = marvin.queue(_text(form))
        return f"Queued as task {queue.added}. {queue.waits_for or ''}".strip()
    if not (form["drop"].isdecimal() and len(form["drop"]) < 19):
        raise UsageError("drop: give the number of a task.")
    marvin.queue(drop=int(form["drop"]))
    return f"Task {form['drop']} is dropped."


def _hand_over(marvin: Marvin, _: Form) -> str:
    done = marvin.hand_over()
    return f"Task {done.task.id} is handed over. {done.message}"


def _wake(marvin: Marvin, form: Form) -> str:
    woken = marvin.wake(form.get("name"))
    return f"No longer resting: {', '.join(woken)}." if woken else "No successor was resting."


def _undo(marvin: Marvin, form: Form) -> str:
    if "plan" not in form:
        raise UsageError("Nothing was undone.", "Open this address in a browser, which shows what would change.")
    done = marvin.undo(form.get("run") or None, confirm=lambda undo: fingerprint(undo) == form["plan"])
    if done.name:
        return phrases.undone(done)
    if done.is_needed:
        raise UsageError("Nothing was undone, because it is no longer what you were shown.", "Look at it again.")
    return "There is nothing to undo."


def fingerprint(undo: Undo) -> str:
    """An undo is done only as it was shown. Sent twice, it would otherwise take itself back."""
    return sha256(repr(undo).encode()).hexdigest()


def _text(form: Form) -> str:
    text = form.get("text", "").replace("\r\n", "\n")
    if not text.strip():
        raise UsageError("Nothing was sent, because the text is blank.")
    return text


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
    "queue": _queue,
    "hand-over": _hand_over,
    "wake": _wake,
    "undo": _undo,
}
